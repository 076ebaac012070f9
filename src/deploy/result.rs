//! What a deploy did, or would do.

use itertools::Itertools;
use serde::Serialize;

use super::performer::Performer;
use crate::catalog::ProgramId;
use crate::paths::NodePath;
use crate::principal::NodeName;
use crate::runbook::Task;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum NodeStatus {
    /// Nothing was changed yet.
    Planned,
    /// It has its files, and some restarts are still to come.
    Unfinished,
    Done,
    Unreachable,
    /// A step for a person must come first.
    Waiting,
    Failed,
    RolledBack,
}

#[derive(Debug, Clone, Serialize)]
pub struct NodeResult {
    pub node: NodeName,
    pub status: NodeStatus,
    pub written: Vec<NodePath>,
    pub removed: Vec<NodePath>,
    pub restarted: Vec<ProgramId>,
    /// Why it is not done.
    pub problem: Option<String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum StepStatus {
    Planned,
    Done,
    /// A person has said that it is done.
    Confirmed,
    /// For a person.
    Waiting,
    Failed,
}

#[derive(Debug, Clone, Serialize)]
pub struct StepResult {
    /// As in the runbook.
    pub id: String,
    pub status: StepStatus,
    pub text: String,
}

/// Something that a person may want to do, and that holds nothing up.
pub enum Notice {
    /// Pods that started before their Secret changed.
    OldPods(String),
    /// An APIService that does not verify its workload.
    Unverified(String),
}

impl NodeResult {
    /// Adds what an earlier deploy did on the node.
    pub fn include(&mut self, earlier: Self) {
        fn join<T: Clone + Eq + std::hash::Hash>(later: &mut Vec<T>, earlier: Vec<T>) {
            *later = earlier
                .into_iter()
                .chain(later.drain(..))
                .unique()
                .collect();
        }
        join(&mut self.written, earlier.written);
        join(&mut self.removed, earlier.removed);
        join(&mut self.restarted, earlier.restarted);
        join(&mut self.notes, earlier.notes);
    }
}

impl StepResult {
    pub fn new(task: &Task, status: StepStatus, text: String) -> Self {
        let id = task.id().to_owned();
        Self { id, status, text }
    }

    pub fn done(task: &Task) -> Self {
        let text = format!("{}.", Performer::of(task).title().unwrap_or_default());
        Self::new(task, StepStatus::Done, text)
    }
}
