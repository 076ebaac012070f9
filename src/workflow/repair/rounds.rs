//! Verifies and mends in memory, until a round finds nothing more to do.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexSet;
use itertools::Itertools;

use super::run::Run;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::repair::{Draft, ManualStep, MatchedOptions, Mend, Planner, manual_steps};
use crate::rules::arrange;

/// Far more than the longest chain of faults that hide each other.
const MAX_ROUNDS: usize = 20;

pub struct Rounds<'r, 'a, 'd> {
    pub run: &'r mut Run<'a>,
    pub draft: &'r mut Draft<'d>,
    pub steps: &'r mut IndexSet<ManualStep>,
}

impl Rounds<'_, '_, '_> {
    pub fn until_done(mut self) -> Result<()> {
        let mut matched = MatchedOptions::default();
        for _ in 0..MAX_ROUNDS {
            let mut planned = self.plan(&mut matched)?;
            planned.sort_by_key(|(mend, _)| mend.stage());
            let stages = planned.into_iter().chunk_by(|(mend, _)| mend.stage());
            let outcomes = stages.into_iter().map(|(_, mends)| self.carry_out(mends));
            if outcomes.process_results(|mut all| all.all(|has_changed| !has_changed))? {
                return self.run.requests.check_matched(&matched);
            }
        }
        let last = self
            .draft
            .changes
            .last()
            .map(|change| Location::file(&change.path));
        let error = Error::new("the repairs of this file undo each other, so nothing was changed");
        Err(Error {
            at: last,
            ..error.help("`kpki verify` says how to mend it by hand")
        })
    }

    fn plan(&self, matched: &mut MatchedOptions) -> Result<Vec<(Mend, Vec<ManualStep>)>> {
        let (run, made, mut planned) = (&self.run, &self.draft.signing.made, Vec::new());
        let overlay = Some(Arc::new(self.draft.overlay.clone()));
        run.check
            .run(run.context.now, overlay, &mut |cluster, findings| {
                let planner = Planner::new(cluster, run.supplied);
                run.requests.note_matched(&planner, matched);
                let findings = arrange(findings.to_vec());
                let mends = findings
                    .iter()
                    .filter_map(|finding| planner.mends(finding)?.ok())
                    .flatten();
                for mend in mends
                    .filter(|mend| !mend.repeats(made))
                    .chain(run.requests.plan(&planner, made).0)
                {
                    let steps = manual_steps(&planner, &mend);
                    planned.push((mend, steps));
                }
            })?;
        Ok(planned)
    }

    /// Whether anything changed. A second mend of a file was planned for its old content, and waits for the next round.
    fn carry_out(&mut self, mends: impl Iterator<Item = (Mend, Vec<ManualStep>)>) -> Result<bool> {
        let mut touched = HashSet::new();
        for (mend, steps) in mends {
            if mend.files().any(|path| touched.contains(path)) {
                continue;
            }
            match self.draft.carry_out(&mend) {
                Ok(()) => {
                    touched.extend(mend.files().map(PathBuf::from));
                    self.steps.extend(steps);
                }
                Err(obstacle) if mend.replaces_address() => {
                    let cause = format!(
                        "the address cannot be replaced here, so nothing was changed. {obstacle}"
                    );
                    return Err(Error::new(cause).in_file(&mend.file));
                }
                Err(obstacle) => drop(self.run.failures.insert(mend.file, obstacle)),
            }
        }
        Ok(!touched.is_empty())
    }
}
