//! What must happen outside the store, in order.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::notices::ETCD_ENV;
use super::{Action, FolderWork, Reason};
use crate::inventory::EtcdState;
use crate::names::{Component, Holder, NodeName, RelPath, UserName, listed};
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

    pub fn add_work(&mut self, plan: &Plan<'_>, work: &FolderWork) {
        for task in work.writes() {
            match (task.action, &task.reason) {
                (Action::Replace, Reason::BehindCa(_) | Reason::Other(_)) => {
                    self.add_replacement(&work.holder, &task.artifact)
                }
                _ => self.add_delivery(&work.holder),
            }
            if task.action == Action::Create && task.artifact.path.as_str() == ETCD_ENV {
                self.add_joining_member(plan, &work.holder);
            }
        }
        if let Some(node) = work.holder.node() {
            for path in &work.obsolete {
                self.copy.insert(node.clone());
                self.delete
                    .entry(path.clone())
                    .or_default()
                    .insert(node.clone());
            }
        }
    }

    fn add_joining_member(&mut self, plan: &Plan<'_>, holder: &Holder) {
        let joining = holder
            .node()
            .and_then(|name| plan.node(name))
            .filter(|node| node.etcd_state == EtcdState::Existing);
        if let Some(node) = joining {
            let (name, url) = (
                &node.name,
                node.endpoint(plan.inventory.etcd.peer_port).url(),
            );
            let text = format!(
                "On a running member, with etcdctl.env in the environment, run `etcdctl member add {name} --peer-urls={url}`. Then start etcd on {name}."
            );
            self.add_manual(Stage::BeforeRestart, "etcd-member-add", text);
        }
    }

    /// `source` is the store's folder, and `target` the folder on a node.
    pub fn steps(&self, source: &str, target: &str) -> Vec<Step> {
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
            let folder = format!("{source}/nodes/NODE/");
            let folder = shlex::try_quote(&folder).map_or_else(|_| folder.clone(), Into::into);
            let text = format!(
                "Copy to {}: rsync -ac --delay-updates --chown=root:root {folder} root@NODE:{target}/",
                listed(&self.copy)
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
        steps.extend(self.delete.iter().map(|(path, nodes)| Step::Manual {
            id: "delete-file".to_owned(),
            text: format!(
                "Delete {target}/{path} on {}: a copy deletes nothing.",
                listed(nodes)
            ),
        }));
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
        steps.extend(manual(Stage::Last));
        steps
    }
}
