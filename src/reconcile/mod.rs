//! Plan + disk → changes. `assess` decides and needs no key; `stage` makes the bytes.

mod assess;
mod ledger;
mod membership;
mod notices;
mod runbook;
mod stage;
mod stored;

use std::collections::BTreeSet;

use rayon::prelude::*;
use time::OffsetDateTime;
use zeroize::Zeroizing;

pub use ledger::{LedgerEntry, read_ledger};
pub use notices::dropped_by_adoption;
pub use runbook::{Runbook, Stage, Step};
pub use stage::kubeconfig;

use crate::authority::Authorities;
use crate::error::Result;
use crate::finding::Finding;
use crate::names::{Holder, Lifetime, ProfileName, RelPath, San, keyword_enum};
use crate::plan::{Artifact, Plan};
use crate::store::Store;

/// Which certificates that are otherwise right count as stale.
#[derive(Debug, Clone, Copy)]
pub enum Renewal {
    /// Those near their end, by the default rule.
    Expiring,
    Within(Lifetime),
    All,
}

pub struct Reconciler<'a> {
    pub store: &'a Store,
    pub plan: &'a Plan<'a>,
    pub authorities: &'a Authorities,
    /// Only these profiles' files change.
    pub profiles: &'a BTreeSet<ProfileName>,
    pub renewal: Renewal,
    pub now: OffsetDateTime,
}

/// What one folder needs.
pub struct FolderWork {
    pub holder: Holder,
    pub tasks: Vec<Task>,
    /// Files that a profile once wrote and no longer calls for.
    pub obsolete: Vec<RelPath>,
    /// Files with a key that is now to be made on the node. The node runs on its copies until then.
    pub surrendered: Vec<RelPath>,
}

pub struct Task {
    pub artifact: Artifact,
    pub work: Work,
    pub action: Action,
    pub reason: Reason,
    /// SANs of the old certificate that the new one will lack.
    pub dropped: Vec<San>,
    /// The variables or flags of a text file that get another value.
    pub settings: Vec<String>,
}

pub enum Work {
    /// The content of each of the artifact's files.
    Write(Vec<Zeroizing<Vec<u8>>>),
    /// A new key and certificate, which lasts until then.
    Issue(OffsetDateTime),
    /// A copy of what only the CA's key can give.
    CopyFromAuthority,
    /// The key is made on the node, so `sign` must bring the certificate. Meanwhile these bytes, if any, are written.
    AwaitCsr(Vec<Zeroizing<Vec<u8>>>),
}

keyword_enum! {
    pub enum Action as "action" {
        Create = "create",
        Replace = "replace",
        Remove = "remove",
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reason {
    /// The file does not match the CA's phase, so no node that holds it does.
    BehindCa(&'static str),
    /// Nothing that a running program reads has changed.
    Harmless(&'static str),
    Other(String),
}

impl Reason {
    pub fn as_str(&self) -> &str {
        match self {
            Self::BehindCa(text) | Self::Harmless(text) => text,
            Self::Other(text) => text,
        }
    }
}

/// One file that changes.
#[derive(Debug, Clone)]
pub struct Change {
    pub holder: Holder,
    /// `None` for the whole folder.
    pub path: Option<RelPath>,
    pub action: Action,
    pub reason: String,
    /// The end of the certificate in it.
    pub not_after: Option<OffsetDateTime>,
    /// The key beside a certificate that is listed too.
    pub is_key_of_pair: bool,
}

impl Reconciler<'_> {
    /// The folders that need anything, in the order given.
    pub fn assess(&self, holders: &[Holder]) -> Result<Vec<FolderWork>> {
        let assessed = holders.par_iter().map(|holder| self.assess_folder(holder));
        let needed = assessed.filter(
            |work| !matches!(work, Ok(work) if work.tasks.is_empty() && work.obsolete.is_empty()),
        );
        // Collected first, so that of several errors it is always the same one that is told.
        needed.collect::<Vec<_>>().into_iter().collect()
    }

    /// `adopted` are the SANs of an adopted cluster's API server.
    pub fn findings(&self, work: &[FolderWork], adopted: &[San]) -> Vec<Finding> {
        let mut findings = notices::findings(self, work);
        if work.iter().any(FolderWork::writes_api_server) {
            findings.extend(dropped_by_adoption(self.plan, adopted));
        }
        findings
    }
}

impl FolderWork {
    pub fn writes_api_server(&self) -> bool {
        self.writes()
            .filter_map(|task| task.artifact.identity())
            .any(|identity| identity.name.as_str() == "apiserver")
    }

    /// The tasks that write something.
    pub fn writes(&self) -> impl Iterator<Item = &Task> {
        self.tasks
            .iter()
            .filter(|task| !matches!(&task.work, Work::AwaitCsr(files) if files.is_empty()))
    }

    pub fn changes(&self) -> impl Iterator<Item = Change> {
        let written = self.writes().flat_map(|task| {
            let count = match &task.work {
                Work::Write(files) | Work::AwaitCsr(files) => files.len(),
                Work::Issue(_) | Work::CopyFromAuthority => usize::MAX,
            };
            task.artifact
                .files()
                .take(count)
                .enumerate()
                .map(|(index, (path, _))| Change {
                    holder: self.holder.clone(),
                    path: Some(path.clone()),
                    action: task.action,
                    reason: task.reason.as_str().to_owned(),
                    not_after: match task.work {
                        Work::Issue(not_after) if index == 0 => Some(not_after),
                        _ => None,
                    },
                    is_key_of_pair: index > 0,
                })
        });
        let removed = self.obsolete.iter().map(|path| {
            Change::removal(
                &self.holder,
                Some(path),
                "the inventory no longer calls for it here",
            )
        });
        let surrendered = self.surrendered.iter().map(|path| {
            Change::removal(
                &self.holder,
                Some(path),
                "its key is to be made on the node",
            )
        });
        written.chain(removed).chain(surrendered)
    }
}

impl Change {
    pub fn removal(holder: &Holder, path: Option<&RelPath>, reason: &str) -> Self {
        Self {
            holder: holder.clone(),
            path: path.cloned(),
            action: Action::Remove,
            reason: reason.to_owned(),
            not_after: None,
            is_key_of_pair: false,
        }
    }
}
