//! What every check of one repair needs, and the last of those checks.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use time::OffsetDateTime;

use super::repaired::Repaired;
use crate::error::Result;
use crate::finding::Severity;
use crate::host::Overlay;
use crate::repair::restart::{Daemon, daemons};
use crate::repair::{Draft, Mend, Obstacle, Planner, Refusal, Requests, Supplied};
use crate::workflow::Context;
use crate::workflow::verify::PathCheck;
use crate::x509::Certificate;

/// Why the last mend of a file failed.
pub type Failures = HashMap<PathBuf, Obstacle>;

/// What every check of one run needs.
pub struct Run<'a> {
    pub context: &'a Context,
    pub check: &'a PathCheck<'a>,
    pub supplied: &'a Supplied,
    pub requests: &'a Requests,
    pub failures: Failures,
    /// The certificates that it has signed.
    pub made: HashSet<Certificate>,
    /// Whether a refused option keeps it from changing or restarting anything.
    pub is_stopped: bool,
}

impl Run<'_> {
    /// Gives each fault that is left its reason, and finds the programs.
    pub fn verify_again(
        &self,
        now: OffsetDateTime,
        overlay: Option<Arc<Overlay>>,
        repaired: &mut Repaired,
    ) -> Result<Vec<Daemon>> {
        let (mut programs, mut refusals) = (Vec::new(), Vec::new());
        self.check.nodes.prefetch(self.context.catalog);
        let verdict = self.check.run(now, overlay, &mut |cluster, findings| {
            programs.extend(daemons(cluster));
            let planner = Planner::new(cluster, self.supplied);
            refusals.extend(self.refusals(&planner, &self.made));
            for finding in findings.iter_mut().filter(|_| !repaired.is_undo) {
                let obstacle = match planner.mends(finding) {
                    Some(Ok(mends)) => mends.first().map(|mend| self.failure(mend)),
                    Some(Err(obstacle)) => Some(obstacle),
                    None => {
                        (finding.severity == Severity::Error).then_some(Obstacle::NeedsDecision)
                    }
                };
                finding.mending = obstacle.map(Into::into);
            }
        })?;
        if !self.is_stopped {
            repaired.refusals = refusals;
        }
        repaired.verdict = (!repaired.is_undo || !self.context.dry_run).then_some(verdict);
        Ok(programs)
    }

    /// The names and addresses that servers would still lack if the draft were written.
    pub fn stopping_refusals(&self, draft: &Draft<'_>) -> Result<Vec<Refusal>> {
        let mut refusals = Vec::new();
        if self.requests.changes_names() {
            let overlay = Some(Arc::new(draft.overlay.clone()));
            self.check
                .run(self.context.now, overlay, &mut |cluster, _| {
                    let planner = Planner::new(cluster, self.supplied);
                    refusals.extend(self.refusals(&planner, &draft.signing.made));
                })?;
        }
        refusals.retain(|refusal| refusal.stops_repair);
        Ok(refusals)
    }

    /// A mend that the options still ask for after the last round has failed.
    fn refusals(&self, planner: &Planner<'_>, made: &HashSet<Certificate>) -> Vec<Refusal> {
        let (failed, mut refusals) = self.requests.plan(planner, made);
        refusals.extend(
            failed
                .iter()
                .map(|mend| Refusal::of(mend, self.failure(mend))),
        );
        refusals
    }

    fn failure(&self, mend: &Mend) -> Obstacle {
        match self.failures.get(&mend.file) {
            Some(obstacle) => obstacle.clone(),
            None if self.is_stopped => Obstacle::Stopped,
            None => Obstacle::NotCured,
        }
    }
}
