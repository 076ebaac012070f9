//! The forms in which a store keeps a runbook.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::task::{Stage, Task};
use crate::catalog::ProgramId;
use crate::paths::RelPath;
use crate::principal::{NodeName, Principal, UserName};

/// The tasks are a list, since the keys of a JSON object must be strings.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Saved {
    pub tasks: Vec<(Task, BTreeSet<Principal>)>,
    pub all_at_once: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum AnyFormat {
    Typed(Saved),
    First(FirstFormat),
}

/// What an interrupted run of the first release left behind.
#[derive(Deserialize)]
pub(super) struct FirstFormat {
    copy: BTreeSet<NodeName>,
    restart: BTreeMap<ProgramId, BTreeSet<NodeName>>,
    delete: BTreeMap<RelPath, BTreeSet<NodeName>>,
    users: BTreeSet<UserName>,
    manual: Vec<(Stage, String, String)>,
    all_at_once: bool,
}

impl From<AnyFormat> for Saved {
    fn from(saved: AnyFormat) -> Self {
        match saved {
            AnyFormat::Typed(saved) => saved,
            AnyFormat::First(old) => Self {
                all_at_once: old.all_at_once,
                tasks: old.into_tasks().into_iter().collect(),
            },
        }
    }
}

impl FirstFormat {
    fn into_tasks(self) -> BTreeMap<Task, BTreeSet<Principal>> {
        let nodes = |names: BTreeSet<NodeName>| names.into_iter().map(Principal::Node).collect();
        let users: BTreeSet<_> = self.users.into_iter().map(Principal::User).collect();
        let mut tasks = BTreeMap::from([(Task::Copy, nodes(self.copy)), (Task::HandOver, users)]);
        for (program, names) in self.restart {
            tasks.insert(Task::Restart(program), nodes(names));
        }
        for (path, names) in self.delete {
            tasks.insert(Task::Delete { dir: None, path }, nodes(names));
        }
        tasks.retain(|_, principals| !principals.is_empty());
        for (stage, id, text) in self.manual {
            tasks.insert(Task::Verbatim { stage, id, text }, BTreeSet::new());
        }
        tasks
    }
}
