//! What the CA signs for a node that is read over SSH. A worker that was taken over can show any manifest and any
//! name, so its own files prove nothing: only the CA's key on it does, or the inventory.

use std::path::Path;

use super::exchange::is_of_worker;
use super::mend::{Action, Outcome};
use super::obstacle::Obstacle;
use super::planner::Planner;
use super::signers::{Authority, CaKey};
use crate::inventory::Node;
use crate::principal::Role;
use crate::rules::MASTERS;
use crate::topology::CheckedNode;

impl Planner<'_> {
    /// The mend for an action that a CA signs.
    pub(super) fn signed(
        &self,
        node: &CheckedNode<'_>,
        file: &Path,
        mut action: Action,
    ) -> Outcome {
        let is_open = node.source.remote.is_none() || self.is_entitled(node, &action);
        let (false, Some(Authority { certificate, key })) = (is_open, authority(&mut action))
        else {
            return node.mend(file, action);
        };
        // A file can claim to be that key. Signing with it shows whether it is.
        *key = CaKey::find(node, certificate.public_key()).ok_or(Obstacle::NotEntitled)?;
        node.mend(file, action)
    }

    fn is_entitled(&self, node: &CheckedNode<'_>, action: &Action) -> bool {
        let listed = node.listed.filter(|_| node.source.is_identified);
        let catalog = self.cluster.context.catalog;
        let is_own = |name: &str, listed: &Node| {
            let mut prefixes = catalog.programs.iter().flat_map(|one| one.node_prefix());
            prefixes.any(|prefix| name.strip_prefix(prefix) == Some(listed.name.as_str()))
        };
        match action {
            _ if listed.is_some_and(|it| it.has(Role::ControlPlane) || it.has(Role::Etcd)) => true,
            // Only --replace-address removes a name, and what it adds is the operator's choice.
            Action::Renew { sans, .. } if !sans.add.is_empty() && sans.remove.is_empty() => false,
            Action::Renew {
                old, new_key: None, ..
            } => {
                let is_master = old.subject().organizations().contains(&MASTERS);
                is_of_worker(catalog, old) || listed.is_some() && !is_master
            }
            Action::Renew { old, .. } => {
                let name = old.subject().common_name().zip(listed);
                is_of_worker(catalog, old) && name.is_some_and(|(name, it)| is_own(name, it))
            }
            Action::Issue(leaf) => {
                !leaf.usages.server
                    && listed.is_some_and(|it| is_own(&leaf.subject.common_name, it))
            }
            _ => true,
        }
    }
}

fn authority(action: &mut Action) -> Option<&mut Authority> {
    match action {
        Action::Renew { authority, .. } => Some(authority),
        Action::Issue(leaf) => Some(&mut leaf.authority),
        _ => None,
    }
}
