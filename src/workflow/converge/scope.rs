//! What a command asks of a convergence: which folders must match, and which work it adds.

use std::collections::BTreeSet;

use crate::drift::Renewal;
use crate::identity::ProfileName;
use crate::principal::Principal;
use crate::runbook::Runbook;

/// Which part of the store is to match the inventory.
pub struct Scope {
    pub profiles: BTreeSet<ProfileName>,
    /// `None` for all.
    pub principals: Option<Vec<Principal>>,
    pub renewal: Renewal,
    pub prune: bool,
}

impl Scope {
    /// Whether it has every folder, and all of these profiles.
    pub fn covers(&self, profiles: &BTreeSet<ProfileName>) -> bool {
        self.principals.is_none() && profiles.is_subset(&self.profiles)
    }
}

/// What a command knows of the work on the nodes, beyond the files that it changes.
#[derive(Default)]
pub struct Work {
    /// The operator's confirmation that all earlier work is done.
    pub is_deployed: bool,
    /// Tasks that this command causes.
    pub new: Runbook,
    /// Tasks that are printed again, whether or not they are still pending.
    pub repeated: Runbook,
}

impl From<Runbook> for Work {
    fn from(new: Runbook) -> Self {
        Self {
            new,
            ..Self::default()
        }
    }
}
