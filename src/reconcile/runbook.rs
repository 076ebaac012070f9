//! What must happen outside the store, in order.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Action, FolderWork, Reason};
use crate::names::{Component, Holder, NodeName, NodePath, RelPath, Role, UserName, listed};
use crate::plan::{Artifact, Plan};

/// Kept in the store while folders change, so that the rerun of a killed command still tells all of it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Runbook {
    copy: BTreeSet<NodeName>,
    restart: BTreeMap<Component, BTreeSet<NodeName>>,
    delete: BTreeMap<RelPath, BTreeSet<NodeName>>,
    users: BTreeSet<UserName>,
    manual: Vec<(Stage, String, String)>,
    /// The cluster is down, and a lone etcd member would wait for the others.
    pub all_at_once: bool,
}

/// When a manual step is due.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    BeforeCopy,
    BeforeRestart,
    Last,
}

#[derive(Debug, Clone, Serialize)]
#[serde(
    tag = "action",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Step {
    Copy {
        nodes: Vec<NodeName>,
        text: String,
    },
    Restart {
        component: Component,
        nodes: Vec<NodeName>,
        one_at_a_time: bool,
        text: String,
    },
    Manual {
        id: String,
        text: String,
    },
}

impl Step {
    pub fn text(&self) -> &str {
        match self {
            Self::Copy { text, .. } | Self::Restart { text, .. } | Self::Manual { text, .. } => {
                text
            }
        }
    }
}

impl Runbook {
    pub fn absorb(&mut self, other: Self) {
        let Self {
            copy,
            restart,
            delete,
            users,
            manual,
            all_at_once,
        } = other;
        self.copy.extend(copy);
        restart.into_iter().for_each(|(component, nodes)| {
            self.restart.entry(component).or_default().extend(nodes)
        });
        delete
            .into_iter()
            .for_each(|(path, nodes)| self.delete.entry(path).or_default().extend(nodes));
        self.users.extend(users);
        manual
            .into_iter()
            .for_each(|(stage, id, text)| self.add_manual(stage, &id, text));
        self.all_at_once |= all_at_once;
    }

    pub fn add_manual(&mut self, stage: Stage, id: &str, text: impl Into<String>) {
        let step = (stage, id.to_owned(), text.into());
        if !self.manual.contains(&step) {
            self.manual.push(step);
        }
    }

    pub fn add_delivery(&mut self, holder: &Holder) {
        match holder {
            Holder::Node(node) if !self.copy.contains(node) => drop(self.copy.insert(node.clone())),
            Holder::Node(_) => {}
            Holder::User(user) => drop(self.users.insert(user.clone())),
        }
    }

    /// A file that a running program already has is replaced.
    pub fn add_replacement(&mut self, holder: &Holder, artifact: &Artifact) {
        self.add_delivery(holder);
        if let Some(node) = holder.node() {
            for component in &artifact.restart {
                self.restart
                    .entry(*component)
                    .or_default()
                    .insert(node.clone());
            }
        }
    }

    /// `is_running` tells of a file that is new to the store whether the node runs on another tool's already.
    pub fn add_work(
        &mut self,
        plan: &Plan<'_>,
        work: &FolderWork,
        is_running: impl Fn(&Artifact) -> bool,
    ) {
        for task in work.writes() {
            match (task.action, &task.reason) {
                (Action::Replace, Reason::Harmless(_)) => self.add_delivery(&work.holder),
                (Action::Create, _) if !is_running(&task.artifact) => {
                    self.add_delivery(&work.holder)
                }
                _ => self.add_replacement(&work.holder, &task.artifact),
            }
        }
        if let Some(node) = work.holder.node() {
            for path in &work.obsolete {
                self.delete
                    .entry(path.clone())
                    .or_default()
                    .insert(node.clone());
            }
        }
        self.add_membership(plan, work);
    }

    fn copy_command(&self, store: &str, plan: &Plan<'_>) -> String {
        let quoted =
            |text: &str| shlex::try_quote(text).map_or_else(|_| text.to_owned(), Into::into);
        let has_etcd = self
            .copy
            .iter()
            .filter_map(|name| plan.node(name))
            .any(|node| node.has(Role::Etcd));
        // rsync would hand etcd's keys to root, and etcd reads them at every handshake.
        if has_etcd && plan.inventory.etcd.owner != "root" {
            return format!(
                "kpki export NODE --dir {} | ssh root@NODE tar -x -C /",
                quoted(store)
            );
        }
        let (from, to) = (
            quoted(&format!("{store}/nodes/NODE/")),
            &plan.inventory.cluster.install_dir,
        );
        format!(
            "rsync -ac --delay-updates --chown=root:root --keep-dirlinks {from} root@NODE:{to}/"
        )
    }

    fn deletions(&self, target: &NodePath) -> impl Iterator<Item = Step> {
        let mut by_nodes: BTreeMap<&BTreeSet<NodeName>, Vec<&str>> = BTreeMap::new();
        self.delete
            .iter()
            .for_each(|(path, nodes)| by_nodes.entry(nodes).or_default().push(path.as_str()));
        by_nodes
            .into_iter()
            .map(move |(nodes, paths)| Step::Manual {
                id: "delete-file".to_owned(),
                text: format!(
                    "On {}, stop whatever still reads these in {target}, and delete them: {}.",
                    listed(nodes),
                    paths.join(", ")
                ),
            })
    }

    /// `source` is the store's folder.
    pub fn steps(&self, source: &str, plan: &Plan<'_>) -> Vec<Step> {
        let manual = |wanted: Stage| {
            let due = self
                .manual
                .iter()
                .filter(move |(stage, ..)| *stage == wanted);
            due.map(|(_, id, text)| Step::Manual {
                id: id.clone(),
                text: text.clone(),
            })
        };
        let mut steps: Vec<Step> = manual(Stage::BeforeCopy).collect();
        if !self.copy.is_empty() {
            let text = format!(
                "Copy to {}: {}",
                listed(&self.copy),
                self.copy_command(source, plan)
            );
            steps.push(Step::Copy {
                nodes: self.copy.iter().cloned().collect(),
                text,
            });
        }
        steps.extend(manual(Stage::BeforeRestart));
        for (&component, nodes) in &self.restart {
            let one_at_a_time = !self.all_at_once && component <= Component::Scheduler;
            let pace = match (one_at_a_time && nodes.len() > 1, component) {
                (true, Component::Etcd) => ", one member at a time, waiting until each is healthy",
                (true, Component::ApiServer) => {
                    ", one at a time: drain it at the load balancer, and wait until it is ready"
                }
                (true, _) => ", one at a time",
                (false, _) => "",
            };
            let text = format!("Restart {component} on {}{pace}.", listed(nodes));
            steps.push(Step::Restart {
                component,
                nodes: nodes.iter().cloned().collect(),
                one_at_a_time,
                text,
            });
        }
        if !self.users.is_empty() {
            let text = format!(
                "Hand the kubeconfig in {source}/users/NAME to {}.",
                listed(&self.users)
            );
            steps.push(Step::Manual {
                id: "user-kubeconfigs".to_owned(),
                text,
            });
        }
        steps
            .extend(manual(Stage::Last).chain(self.deletions(&plan.inventory.cluster.install_dir)));
        steps
    }
}
