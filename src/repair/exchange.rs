//! Renews a worker's certificates on a machine that has the CA's key. A renewal keeps its key, so only
//! certificates travel, and they are public.

use indexmap::IndexSet;

use super::obstacle::Obstacle;
use super::planner::Planner;
use super::signing::Signing;
use crate::catalog::{ApiIdentity, Catalog};
use crate::topology::with_nodes;
use crate::x509::{Certificate, SanChanges};

/// The certificates that are due, and that no key here can renew.
pub fn wanted(planner: &Planner<'_>, renews_all: bool) -> IndexSet<Certificate> {
    let catalog = planner.cluster.context.catalog;
    let files = with_nodes(planner.cluster.nodes, |facts| &facts.files);
    let own = files.filter(|(node, file)| {
        node.facts.may_use(file) && !node.is_from_home(file) && !file.is_self_generated(catalog)
    });
    let all = own.flat_map(|(_, file)| &file.certificates);
    let due = all.filter(|one| planner.is_due(one) || renews_all && !one.is_ca());
    due.filter(|one| planner.signers().authority_of(one).is_err())
        .cloned()
        .collect()
}

/// The worker is not trusted, so it gets no identity but those that every worker has.
pub fn answer(
    planner: &Planner<'_>,
    signing: &mut Signing,
    old: &Certificate,
) -> Result<Certificate, Obstacle> {
    let signers = planner.signers();
    if old.is_ca() {
        let stale = || {
            Obstacle::Failed(
                "this machine has no later certificate of that CA, so repair it first".to_owned(),
            )
        };
        return signers.later_ca(old).cloned().ok_or_else(stale);
    }
    let authority = planner.authority_of(old)?;
    match is_of_worker(planner.cluster.context.catalog, old) {
        _ if planner.is_revoked(old) => Err(Obstacle::Revoked),
        true => Ok(signing.renew(old, &authority, &SanChanges::default(), old.public_key())?),
        false => Err(Obstacle::NotOfWorker),
    }
}

pub(super) fn is_of_worker(catalog: &Catalog, leaf: &Certificate) -> bool {
    let subject = leaf.subject();
    let is_it = |identity: &ApiIdentity| {
        identity.on_workers
            && subject
                .common_name()
                .is_some_and(|own| identity.has_name(own))
            && subject.organizations().iter().all(|group| {
                identity.group.as_deref() == Some(group)
                    || identity.other_groups.iter().any(|other| other == group)
            })
    };
    catalog
        .programs
        .iter()
        .flat_map(|program| &program.identity)
        .any(is_it)
}
