//! The set of tasks that are due.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::saved::{AnyFormat, Saved};
use super::task::Task;
use crate::principal::Principal;

/// Each task once, with the nodes or users that it concerns. One for the whole cluster has none.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(from = "AnyFormat", into = "Saved")]
pub struct Runbook {
    pub(super) tasks: BTreeMap<Task, BTreeSet<Principal>>,
    /// The cluster is down, and a lone etcd member would wait for the others.
    pub all_at_once: bool,
}

impl Runbook {
    pub fn add(&mut self, task: Task, principal: &Principal) {
        let principals = self.tasks.entry(task).or_default();
        principals.insert(principal.clone());
    }

    pub fn add_for_cluster(&mut self, task: Task) {
        self.tasks.entry(task).or_default();
    }

    pub fn merge(&mut self, other: Self) {
        for (task, principals) in other.tasks {
            self.tasks.entry(task).or_default().extend(principals);
        }
        self.all_at_once |= other.all_at_once;
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Whether a step runs kpki, so that there is other work after it than before.
    pub fn changes_store(&self) -> bool {
        self.has(&Task::Issue) || self.has(&Task::Revoke) || self.has(&Task::FormerEndpoint)
    }

    pub fn has(&self, task: &Task) -> bool {
        self.tasks.contains_key(task)
    }

    pub fn tasks_of<'a>(&'a self, principal: &'a Principal) -> impl Iterator<Item = &'a Task> {
        let tasks = self.tasks.iter();
        tasks.filter_map(|(task, principals)| principals.contains(principal).then_some(task))
    }

    /// Only the tasks for the whole cluster.
    pub fn for_cluster(&self) -> Self {
        let tasks = self.tasks.iter().filter(|(_, all)| all.is_empty());
        let tasks = tasks.map(|(task, _)| (task.clone(), BTreeSet::new()));
        Self {
            tasks: tasks.collect(),
            ..*self
        }
    }

    pub fn principals(&self) -> impl Iterator<Item = &Principal> {
        self.tasks.values().flatten()
    }

    /// For this principal, or with `None` for all that have it.
    pub fn remove_task(&mut self, task: &Task, principal: Option<&Principal>) {
        let is_empty =
            |all: &mut BTreeSet<_>| principal.is_none_or(|own| all.remove(own) && all.is_empty());
        if self.tasks.get_mut(task).is_some_and(is_empty) {
            self.tasks.remove(task);
        }
    }

    /// Drops the tasks that were `planned` and are not `left`.
    pub fn remove_done(&mut self, planned: &Self, left: &Self) {
        for (task, principals) in &planned.tasks {
            let left = left.tasks.get(task);
            if principals.is_empty() && left.is_none() {
                self.remove_task(task, None);
            }
            for principal in principals
                .iter()
                .filter(|each| left.is_none_or(|left| !left.contains(each)))
            {
                self.remove_task(task, Some(principal));
            }
        }
    }

    /// Drops all that concerns this principal alone.
    pub fn remove(&mut self, principal: &Principal) {
        self.tasks
            .retain(|_, principals| !principals.remove(principal) || !principals.is_empty());
    }
}

impl From<Runbook> for Saved {
    fn from(Runbook { tasks, all_at_once }: Runbook) -> Self {
        let tasks = tasks.into_iter().collect();
        Self { tasks, all_at_once }
    }
}

impl From<AnyFormat> for Runbook {
    fn from(saved: AnyFormat) -> Self {
        let Saved { tasks, all_at_once } = saved.into();
        let tasks = tasks.into_iter().collect();
        Self { tasks, all_at_once }
    }
}
