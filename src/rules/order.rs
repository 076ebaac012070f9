//! Puts causes first, and drops what repeats or only follows from another finding.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use indexmap::IndexMap;
use indexmap::map::Entry;

use super::families;
use crate::finding::{Finding, Rule, Severity};
use crate::place::Place;

pub fn arrange(mut findings: Vec<Finding>) -> Vec<Finding> {
    let ranks: HashMap<&str, usize> = families::all().map(|rule| rule.id).zip(0..).collect();
    findings.sort_by_cached_key(|finding| (finding.severity, ranks.get(finding.rule.id).copied()));
    let key = |rule: &Rule, place: &Place| (rule.id, place.node.clone(), place.label.clone());
    let (mut hidden, mut faulty) = (HashMap::new(), HashSet::new());
    for finding in &findings {
        // The most severe of the findings that hide one comes first, and is kept.
        for rule in finding.rule.hides {
            let entry = hidden.entry(key(rule, &finding.place));
            entry.or_insert(finding.severity);
        }
        if finding.severity == Severity::Error && !finding.rule.is_last_resort {
            faulty.extend(finding.place.files().map(Path::to_owned));
        }
    }

    let mut arranged: IndexMap<_, Finding> = IndexMap::new();
    for finding in findings {
        let (rule, place) = (finding.rule, &finding.place);
        let own = key(rule, place);
        let is_hidden = hidden.get(&own).is_some_and(|by| *by <= finding.severity);
        if is_hidden || rule.is_last_resort && place.files().any(|path| faulty.contains(path)) {
            continue;
        }
        let problem = (!rule.once_per_file).then(|| finding.problem.clone());
        match arranged.entry((
            own,
            problem,
            place.file().map(Path::to_owned),
            finding.cluster.clone(),
        )) {
            Entry::Vacant(entry) => drop(entry.insert(finding)),
            Entry::Occupied(first) => {
                let (reasons, mut more) = (&mut first.into_mut().needed_by, finding.needed_by);
                more.retain(|reason| !reasons.contains(reason));
                reasons.append(&mut more);
            }
        }
    }
    arranged.into_values().collect()
}
