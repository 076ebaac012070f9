//! `audit`: who can get in, by the store's ledger or by the files at any PATHs.

mod issued;
mod stored;

use std::path::PathBuf;

use itertools::Itertools;
use time::OffsetDateTime;

use super::Context;
use super::verify::{self, verify_reviewed};
use crate::audit::{
    Credential, Diagram, Filter, IssuingRun, KeyHolders, Limit, Scanned, TrustedCa, history,
};
use crate::error::Result;
use crate::finding::Finding;
use crate::identity::CaName;
use crate::runbook::Step;
use crate::wording::listed;

pub struct Request {
    pub paths: Vec<PathBuf>,
    /// The time as of which dates are judged.
    pub at: OffsetDateTime,
    pub filter: Filter,
}

#[derive(Default)]
pub struct Audit {
    /// The cluster's name, or the PATHs.
    pub subject: String,
    /// Those that the filter lists, the most powerful first.
    pub credentials: Vec<Credential>,
    /// How many still work, whatever the filter.
    pub valid: usize,
    pub is_filtered: bool,
    /// About names in the filter that nothing has.
    pub messages: Vec<String>,
    /// Also of certificates that have ended.
    pub history: Vec<IssuingRun>,
    pub cas: Vec<TrustedCa>,
    pub keys: Vec<KeyHolders>,
    pub diagrams: Vec<Diagram>,
    /// `None` for PATHs, which have no record of it.
    pub pending: Option<Vec<Step>>,
    pub findings: Vec<Finding>,
    pub limits: Vec<Limit>,
}

pub fn audit(context: &Context, request: &Request) -> Result<Audit> {
    let mut audit = match request.paths.is_empty() {
        true => stored::audit(context, request.at)?,
        false => of_paths(context, request)?,
    };
    audit.add_general_limits();
    if request.at < context.now {
        audit.credentials.retain(|one| {
            let issued = one.issuance.as_ref().map(|issuance| issuance.time);
            (issued.or(one.claims.not_before)).is_none_or(|time| time <= request.at)
        });
    }
    audit.apply(&request.filter)?;
    Ok(audit)
}

/// Runs `verify`, and keeps what the audit needs of each cluster that it reads.
fn scan(
    context: &Context,
    paths: &[PathBuf],
    at: OffsetDateTime,
) -> Result<(verify::Verdict, Vec<Scanned>)> {
    let request = verify::Request {
        paths: paths.to_vec(),
        deployed: false,
        node: None,
        at,
        expiring: None,
    };
    let mut clusters = Vec::new();
    let verdict = verify_reviewed(context, &request, &mut |cluster, findings| {
        clusters.push(Scanned::of(cluster, findings));
    })?;
    for (scanned, named) in clusters.iter_mut().zip(&verdict.checked.clusters) {
        scanned.name_cluster(&named.name);
    }
    Ok((verdict, clusters))
}

fn of_paths(context: &Context, request: &Request) -> Result<Audit> {
    let (verdict, clusters) = scan(context, &request.paths, request.at)?;
    let mut audit = Audit {
        subject: listed(request.paths.iter().map(|path| path.display())),
        findings: verdict.checked.findings,
        limits: vec![Limit::NoLedger],
        ..Audit::default()
    };
    let untrusted = clusters.iter().map(|scanned| scanned.untrusted).sum();
    (audit.limits).extend((untrusted > 0).then_some(Limit::Untrusted(untrusted)));
    let unread = verdict
        .gaps
        .into_iter()
        .chain(verdict.not_understood)
        .join("; ");
    (audit.limits).extend((!unread.is_empty()).then_some(Limit::Unread(unread)));
    for scanned in clusters {
        audit.credentials.extend(scanned.credentials);
        audit.cas.extend(scanned.cas);
        audit.keys.extend(scanned.keys);
        audit.diagrams.push(scanned.diagram);
    }
    Ok(audit)
}

impl Audit {
    fn add_general_limits(&mut self) {
        let is_ca = |key: &&KeyHolders| key.authority != CaName::SERVICE_ACCOUNT.as_str();
        let nodes = self.keys.iter().filter(is_ca).flat_map(|key| &key.nodes);
        let nodes = Vec::from_iter(nodes.unique().cloned());
        self.limits.insert(0, Limit::Rbac);
        (self.limits).extend((!nodes.is_empty()).then_some(Limit::KeysOnNodes(nodes)));
        self.limits.push(Limit::Tokens);
    }

    fn apply(&mut self, filter: &Filter) -> Result<()> {
        let signers = self.credentials.iter().map(|one| one.ca.as_str());
        filter.check_cas(self.cas.iter().map(|ca| ca.name.as_str()).chain(signers))?;
        self.valid = self.credentials.iter().filter(|one| one.is_valid()).count();
        self.is_filtered = !filter.is_empty();
        self.messages = filter.unmatched(&self.credentials);
        self.credentials.retain(|one| filter.matches(one));
        self.history = history(&self.credentials);
        self.credentials.retain(|one| filter.lists(one));
        self.credentials.sort_by_cached_key(Credential::order);
        Ok(())
    }
}
