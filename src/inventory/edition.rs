//! A store rereads another tool's inventory at every run, so an upgrade must not change its meaning.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::{Draft, to_yaml};
use crate::error::Result;
use crate::finding::inventory::INVENTORY_AS_BEFORE;
use crate::finding::{Finding, Severity};
use crate::location::Location;

/// The rules by which other tools' inventories are read. A store keeps those of its first `issue`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Edition {
    /// Every Ansible inventory is Kubespray's, without its local balancer and its balancer's default
    /// name, and `group_vars` match a group in any spelling.
    #[default]
    First,
    Second,
}

impl Edition {
    pub const LATEST: Self = Self::Second;

    /// A warning that the first edition did not give must not fail `verify --strict` there.
    pub(super) fn since_second(self, mut warning: Finding) -> Finding {
        if self == Self::First {
            warning.severity = Severity::Note;
        }
        warning
    }
}

/// Adds notes about what the latest edition makes of the same file.
pub(super) fn note_changes(first: &mut Draft, latest: Result<Draft>, file: &Location) {
    let problem = match latest {
        Err(error) => Some(format!("is refused for a new store: {}", error.cause)),
        Ok(mut latest) => {
            let known: HashSet<String> = first.warnings.iter().map(Finding::message).collect();
            let added = std::mem::take(&mut latest.warnings).into_iter();
            let added = added.filter(|warning| !known.contains(&warning.message()));
            (first.warnings).extend(added.map(|warning| Edition::First.since_second(warning)));
            let problem = "gives other names or addresses to a new store";
            (to_yaml(first) != to_yaml(&latest)).then(|| problem.to_owned())
        }
    };
    let note = |problem| {
        let problem = format!("is read as when this store was first issued, but {problem}");
        Finding::new(&INVENTORY_AS_BEFORE, "the inventory", problem).at(file.clone())
    };
    first.warnings.extend(problem.map(note));
}
