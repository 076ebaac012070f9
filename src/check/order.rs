//! Puts causes first, and drops what repeats or merely follows from another finding.

use std::collections::{HashMap, HashSet};

use crate::finding::catalogue::{self, certificates, files, issuing, sans, store, trust};
use crate::finding::{Finding, Rule, Severity};

/// About one thing on one node, the first of these says all that the others would.
static HIDES: &[(&Rule, &[&Rule])] = &[
    (
        &issuing::CSR_AWAITED,
        &[&trust::ROTATION_BEHIND, &store::FILE_OUTDATED],
    ),
    (
        &certificates::IDENTITY_TOO_STRONG,
        &[&certificates::IDENTITY_WRONG],
    ),
    (&certificates::USAGE_WRONG, &[&certificates::IDENTITY_WRONG]),
    (&certificates::CERT_EXPIRED, &[&trust::LEAF_OUTLIVES_CA]),
    (
        &sans::CERT_OF_OTHER_NODE,
        &[&sans::SAN_MISSING, &certificates::IDENTITY_WRONG],
    ),
    (
        &trust::CA_DIFFERS,
        &[
            &trust::TRUST_MISMATCH,
            &trust::CA_SHARED,
            &trust::ROTATION_BEHIND,
        ],
    ),
    (&trust::CA_SHARED, &[&trust::TRUST_MISMATCH]),
    (
        &trust::ROTATION_BEHIND,
        &[&trust::TRUST_MISMATCH, &trust::SA_KEY_MISMATCH],
    ),
];

/// Two rules can reach one of these by different roads, and one telling is enough.
static ONCE_FOR_EACH_FILE: &[&Rule] = &[
    &trust::CA_DIFFERS,
    &trust::TRUST_MISMATCH,
    &trust::ISSUER_UNKNOWN,
    &trust::INTERMEDIATE_MISSING,
    &trust::ROTATION_BEHIND,
    &trust::LEAF_OUTLIVES_CA,
    &trust::CA_SHARED,
    &trust::SA_KEY_MISMATCH,
    &certificates::IDENTITY_WRONG,
    &certificates::USAGE_WRONG,
    &files::CA_KEY_ON_WORKER,
    &files::SA_KEY_ON_WORKER,
];

pub fn arrange(mut findings: Vec<Finding>) -> Vec<Finding> {
    let ranks: HashMap<&str, usize> = catalogue::all()
        .enumerate()
        .map(|(rank, rule)| (rule.id, rank))
        .collect();
    findings.sort_by_cached_key(|finding| (finding.severity, ranks.get(finding.rule.id).copied()));
    let key = |finding: &Finding, rule: &'static Rule| {
        (rule.id, finding.node.clone(), finding.subject.clone())
    };
    let hiders = findings.iter().flat_map(|finding| {
        let hidden = HIDES
            .iter()
            .filter(|(rule, _)| finding.is(rule))
            .flat_map(|(_, hidden)| hidden.iter());
        hidden.map(|rule| (key(finding, rule), finding.severity))
    });
    // Reversed, so that the gravest hider is the one that stays.
    let hidden: HashMap<_, Severity> = hiders.rev().collect();
    let faulty: HashSet<_> = findings
        .iter()
        .filter(|finding| !finding.is(&store::FILE_OUTDATED) && finding.severity == Severity::Error)
        .flat_map(|finding| {
            finding
                .file()
                .into_iter()
                .chain(finding.at.as_ref().map(|at| &*at.file))
                .map(std::path::Path::to_owned)
        })
        .collect();
    // The rightful owner of a copied pair is not at fault.
    let copied: HashSet<String> = findings
        .iter()
        .filter(|finding| finding.is(&sans::CERT_OF_OTHER_NODE))
        .map(|finding| finding.subject.clone())
        .collect();
    findings.retain(|finding| {
        !(finding.is(&certificates::KEY_SHARED) && copied.contains(&finding.subject))
    });
    let mut arranged: Vec<Finding> = Vec::new();
    let mut positions = HashMap::new();
    for finding in findings {
        let own = key(&finding, finding.rule);
        let is_hidden = hidden
            .get(&own)
            .is_some_and(|hider| *hider <= finding.severity);
        if is_hidden
            || finding.is(&store::FILE_OUTDATED)
                && finding.file().is_some_and(|file| faulty.contains(file))
        {
            continue;
        }
        let problem = (!ONCE_FOR_EACH_FILE.iter().any(|rule| finding.is(rule)))
            .then(|| finding.problem.clone());
        let place = finding.file().map(std::path::Path::to_owned);
        let position = *positions
            .entry((own, problem, place))
            .or_insert(arranged.len());
        match arranged.get_mut(position) {
            Some(first) => {
                let more: Vec<String> = finding
                    .needed_by
                    .into_iter()
                    .filter(|reason| !first.needed_by.contains(reason))
                    .collect();
                first.needed_by.extend(more);
            }
            None => arranged.push(finding),
        }
    }
    arranged
}
