//! What a repair did, or would do.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;

use crate::catalog::Service;
use crate::error::Result;
use crate::finding::{Finding, Repair, Severity};
use crate::repair::restart::{Need, Outcome, Restart};
use crate::repair::{Change, ManualStep, Refusal};
use crate::workflow::verify::Verdict;

#[derive(Default)]
pub struct Repaired {
    pub dry_run: bool,
    pub is_undo: bool,
    pub changes: Vec<Change>,
    pub backups: Vec<PathBuf>,
    pub restarts: Vec<RestartReport>,
    pub steps: IndexSet<ManualStep>,
    pub refusals: Vec<Refusal>,
    /// Of the files afterwards. A dry run of an undo has none.
    pub verdict: Option<Verdict>,
}

impl Repaired {
    /// An undo is meant to bring the old faults back.
    pub fn has_fault(&self) -> bool {
        // A group may well be meant to read a secret.
        let is_left = |one: &Finding| {
            one.severity == Severity::Error
                || one.mending.is_some() && !matches!(one.repair, Repair::SetMode(_))
        };
        let mut findings = self
            .verdict
            .iter()
            .flat_map(|verdict| &verdict.checked.findings);
        let mut outcomes = self.restarts.iter().flat_map(|restart| &restart.outcome);
        !self.refusals.is_empty()
            || !self.is_undo && findings.any(is_left)
            || outcomes.any(|one| matches!(one, Outcome::Failed(_)))
    }
}

/// How a long run shows where it is.
pub trait Progress {
    /// The files are written, and the restarts come next.
    fn written(&self, repaired: &Repaired) -> Result<()>;
    fn step(&self, text: &str);
}

pub struct RestartReport {
    pub node: Arc<str>,
    pub is_remote: bool,
    pub program: &'static str,
    pub need: Need,
    /// Whether its health depends on etcd's quorum.
    pub needs_quorum: bool,
    pub files: Vec<PathBuf>,
    pub commands: Vec<String>,
    /// `None` unless `--restart` came to it.
    pub outcome: Option<Outcome>,
}

impl RestartReport {
    pub fn new(restart: &Restart<'_>) -> Self {
        Self {
            node: Arc::clone(&restart.daemon.node),
            is_remote: restart.daemon.remote.is_some(),
            program: restart.daemon.program.id.as_str(),
            need: restart.need,
            needs_quorum: restart
                .daemon
                .program
                .servers
                .iter()
                .any(|one| matches!(one.service, Service::Api | Service::Etcd)),
            files: restart.files.iter().map(PathBuf::from).collect(),
            commands: restart.commands(),
            outcome: None,
        }
    }
}
