//! etcd keeps its members in its own data, so a change to them needs a command as well as files.

use super::notices::ETCD_ENV;
use super::{Action, FolderWork, Runbook, Stage};
use crate::inventory::{EtcdState, Node};
use crate::names::{Holder, RelPath};
use crate::plan::Plan;

impl Runbook {
    pub(super) fn add_membership(&mut self, plan: &Plan<'_>, work: &FolderWork) {
        self.add_departure(&work.holder, &work.obsolete);
        let task = work
            .writes()
            .find(|task| task.artifact.path.as_str() == ETCD_ENV);
        let (Some(task), Some(node)) = (task, work.holder.node().and_then(|name| plan.node(name)))
        else {
            return;
        };
        let changes = |variable: &str| task.settings.iter().any(|name| name == variable);
        if node.etcd_state == EtcdState::Existing
            && (task.action == Action::Create || changes("ETCD_INITIAL_CLUSTER_STATE"))
        {
            self.add_joining_member(plan, node);
        } else if changes("ETCD_INITIAL_ADVERTISE_PEER_URLS") {
            let text = format!(
                "If etcd runs, run `etcdctl member update ID --peer-urls={}` for {}; `etcdctl member list` gives its ID.",
                peer_url(plan, node),
                node.name
            );
            self.add_manual(Stage::BeforeRestart, "etcd-member-update", text);
        }
    }

    pub fn add_joining_member(&mut self, plan: &Plan<'_>, node: &Node) {
        let (name, url) = (&node.name, peer_url(plan, node));
        let text = format!(
            "On a running member, with etcdctl.env in the environment, run `etcdctl member add {name} --peer-urls={url}` unless {name} is a member already. Then start etcd on {name}, with etcdState: existing and no data."
        );
        self.add_manual(Stage::BeforeRestart, "etcd-member-add", text);
    }

    /// `removed` are the files that the holder loses.
    pub fn add_departure(&mut self, holder: &Holder, removed: &[RelPath]) {
        if removed.iter().any(|path| path.as_str() == ETCD_ENV) {
            let text = format!(
                "Take {holder} out of etcd with `etcdctl member remove`, and stop etcd there. Until then it counts towards the quorum."
            );
            self.add_manual(Stage::Last, "etcd-member-remove", text);
        }
    }
}

fn peer_url(plan: &Plan<'_>, node: &Node) -> String {
    node.endpoint(plan.inventory.etcd.peer_port).url()
}
