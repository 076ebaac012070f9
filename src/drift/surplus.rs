//! Files that a folder must not hold. All other files that no profile calls for are the operator's.

use std::collections::BTreeSet;

use super::comparison::Comparison;
use super::model::{FolderDrift, Surplus};
use crate::authority::{Authorities, Authority};
use crate::error::Result;
use crate::identity::CaName;
use crate::paths::RelPath;
use crate::plan::{FolderPlan, Plan};
use crate::principal::{Principal, Role};
use crate::profile::Profile;
use crate::store::Entry;
use crate::x509::{is_key_alone, private_keys_in};

impl Comparison<'_> {
    fn is_obsolete(&self, principal: &Principal, path: &RelPath, is_written: bool) -> bool {
        let names_it = |profiles: &[&Profile]| {
            let kind = principal.kind();
            let mut paths = profiles.iter().flat_map(|profile| profile.paths(kind));
            paths.any(|known| known == path)
        };
        names_it(&self.compared) || is_written && !names_it(&self.spared)
    }

    pub(super) fn unplanned(
        &self,
        plan: &FolderPlan,
        present: &BTreeSet<RelPath>,
        read: &dyn Fn(&RelPath) -> Result<Entry>,
    ) -> Result<FolderDrift> {
        let principal = &plan.principal;
        let is_unplanned = |path: &&RelPath| plan.file(path).is_none();
        let written = self.history.written(principal);
        let mut surplus = Vec::new();
        for path in present.iter().filter(is_unplanned) {
            let is_written = written.is_some_and(|written| written.contains(path));
            if self.is_obsolete(principal, path, is_written) {
                surplus.push((path.clone(), Surplus::Obsolete));
            } else if let Some(name) = self.lone_authority_key(principal, read(path)) {
                surplus.push((path.clone(), Surplus::AuthorityKey(name)));
            }
        }
        let vanished = written.into_iter().flatten().filter(is_unplanned);
        let vanished = vanished
            .filter(|path| !present.contains(path) && self.is_obsolete(principal, path, true));
        Ok(FolderDrift {
            principal: principal.clone(),
            artifacts: Vec::new(),
            surplus,
            vanished: vanished.cloned().collect(),
            unrecorded: Vec::new(),
        })
    }

    fn lone_authority_key(&self, principal: &Principal, entry: Result<Entry>) -> Option<CaName> {
        // An operator's file that cannot be read is no reason to stop, and `verify` names it.
        let entry = entry.ok()?;
        let bytes = entry.bytes()?;
        let authority = misplaced_key(self.inputs.plan, self.inputs.authorities, principal, bytes)?;
        let is_kept = authority.keys().all(|key| key.check().is_ok());
        (is_key_alone(bytes) && is_kept).then_some(authority.name)
    }
}

/// The CA whose private key is in a file, if this principal has no need of that key.
pub fn misplaced_key<'a>(
    plan: &Plan<'_>,
    authorities: &'a Authorities,
    principal: &Principal,
    bytes: &[u8],
) -> Option<Authority<'a>> {
    let node = principal.node().and_then(|name| plan.node(name));
    let has = |role| node.is_some_and(|node| node.has(role));
    // Some tools keep etcd's CA on its members.
    let may_hold = |ca: &CaName| has(Role::ControlPlane) || has(Role::Etcd) && *ca == CaName::ETCD;
    let keys = private_keys_in(bytes);
    authorities.iter().find(|authority| {
        !may_hold(&authority.name) && authority.public_keys().any(|own| keys.contains(own))
    })
}
