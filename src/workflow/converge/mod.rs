//! Makes the folders match the plan, and keeps the work that this leaves for the nodes.

mod endpoint;
mod scope;

use std::collections::BTreeSet;

pub use self::scope::{Scope, Work};

use super::folder_leaves::FolderLeaves;
use super::{Outcome, Workspace, pending};
use crate::delivery::{Deliveries, FolderChange, TrustState, UNPRINTED};
use crate::drift::{Comparison, ComparisonInputs, Renewal};
use crate::error::Result;
use crate::finding::Finding;
use crate::identity::ProfileName;
use crate::ledger::{LedgerEntry, Serials};
use crate::location::Location;
use crate::plan::Plan;
use crate::principal::Principal;
use crate::project::{Project, State, put_record, read_record};
use crate::reconcile::{Change, Reconciler};
use crate::rules::LEDGER_INCOMPLETE;
use crate::runbook::Runbook;
use crate::wording::counted;

impl Workspace<'_> {
    /// Commits a change to the CAs with all that follows from it.
    pub fn settle(&mut self, project: Option<&Project>, work: Work) -> Result<Outcome> {
        let Some(project) = project else {
            self.commit(|_| Ok(()))?;
            return Ok(self.outcome());
        };
        let all_issued = Scope {
            profiles: project.state.profiles.clone(),
            principals: None,
            renewal: Renewal::Expiring,
            prune: false,
        };
        self.converge(project, &all_issued, work)
    }

    pub fn converge(&mut self, project: &Project, scope: &Scope, work: Work) -> Result<Outcome> {
        let context = self.context;
        if !context.dry_run {
            self.authorities.renew_crls(context.now, &context.secrets)?;
        }
        let earlier = &project.state.profiles;
        let plan = project.plan(&(earlier | &scope.profiles), Some(&self.authorities))?;
        let mut state = project.state.clone();
        let called_for = plan.active().filter(|profile| plan.calls_for(profile));
        (state.profiles).extend(called_for.map(|profile| profile.name.clone()));
        let profiles = &scope.profiles & &state.profiles;
        let mut deliveries = self.deliveries(project)?;
        let named = scope.principals.clone();
        let principals = (self.authorities).served(named.unwrap_or_else(|| plan.principals()));
        let of_ca = self.provide_workload_ca(&plan, (&profiles, &principals), &mut state)?;
        if work.is_deployed {
            deliveries.record_done(self.present(&plan), None)?;
        }
        let (plan, retired) =
            self.stage_endpoint(project, plan, &deliveries, (scope, &work), &mut state)?;
        let present = self.present(&plan);

        let ledger = Serials::read(self.store())?;
        if ledger.lacks_signers {
            (state.earlier_ca_keys).get_or_insert_with(|| self.opened.keys().collect());
        }
        let inputs = self.subject(&plan, &ledger, &profiles, scope.renewal);
        let drift = Comparison::new(inputs, &deliveries).folders(&principals)?;
        let reconciler = Reconciler { inputs, drift };
        let (mut outcome, pruned) = self.describe(&reconciler, scope, &mut state)?;
        of_ca.into_iter().for_each(|message| outcome.say(message));
        let rescued = unrecorded_leaves(&inputs, &pruned)?;
        let in_folders = reconciler.drift.iter().flat_map(|each| &each.unrecorded);
        let unrecorded = in_folders.count() + rescued.len();
        self.report_ledger_gap(unrecorded, &mut state, &mut outcome);

        endpoint::report(&plan, &retired, &mut outcome);

        let changes: Vec<_> = reconciler.drift.iter().map(FolderChange::of).collect();
        let mut runbook =
            deliveries.note_folders(present, &changes, earlier, scope.covers(earlier))?;
        deliveries.note_issued(&scope.profiles, scope.principals.as_deref());
        runbook.merge(self.beyond_folders(&plan, &mut deliveries, work, &pruned)?);
        runbook.merge(deliveries.note_endpoint(present, earlier.is_empty()));
        let printed = endpoint::with_stages(&runbook, present, &deliveries, &changes)?;
        outcome.runbook = self.steps(&printed, &plan);

        self.commit(|transaction| {
            reconciler.stage(transaction, &context.secrets, &context.run)?;
            if !outcome.changes.is_empty() {
                put_record(transaction, UNPRINTED, &runbook)?;
            }
            transaction.clear_record_when_done(UNPRINTED);
            (rescued.iter()).try_for_each(|entry| entry.append_to(transaction))?;
            pruned.iter().for_each(|each| transaction.remove(each));
            let is_current = |name: &&_| scope.principals.is_none() || !earlier.contains(*name);
            let current = profiles.iter().filter(is_current);
            project.save(self.store(), current, transaction)?;
            deliveries.save(state, transaction)
        })?;
        // A commit of its own, so that the rerun of an interrupted one still knows the files that it must remove.
        if deliveries.note_removed(&changes) {
            self.commit(|transaction| deliveries.put(transaction))?;
        }
        outcome.is_pending = match context.dry_run {
            true => pending::is_any(self),
            false => deliveries.is_any_pending(present),
        };
        Ok(outcome)
    }

    pub(super) fn subject<'a>(
        &'a self,
        plan: &'a Plan<'a>,
        ledger: &'a Serials,
        profiles: &'a BTreeSet<ProfileName>,
        renewal: Renewal,
    ) -> ComparisonInputs<'a> {
        ComparisonInputs {
            store: self.store(),
            plan,
            authorities: &self.authorities,
            ledger: &ledger.serials,
            profiles,
            renewal,
            now: self.context.now,
        }
    }

    /// The changes and findings, and the principals whose folders are pruned.
    fn describe(
        &self,
        reconciler: &Reconciler<'_>,
        scope: &Scope,
        state: &mut State,
    ) -> Result<(Outcome, Vec<Principal>)> {
        let (plan, mut outcome) = (reconciler.inputs.plan, self.outcome());
        let listed = plan.principals();
        let mut orphans = match scope.principals {
            None => self.orphans(&listed)?,
            Some(_) => Vec::new(),
        };
        outcome.changes = reconciler.changes()?;
        reconciler.note_time(state)?;
        outcome.findings = plan.inventory.warnings.clone();
        outcome.findings.extend(reconciler.findings(state));
        outcome.findings.extend(self.revoked_findings(&listed));
        if !scope.prune {
            let kept = orphans.drain(..).map(|each| self.orphan_finding(&each));
            outcome.findings.extend(kept);
        }
        let removal = |each| Change::removal(each, None, "the inventory does not list it");
        outcome.changes.extend(orphans.iter().map(removal));
        for folder in &reconciler.drift {
            for (drift, identity) in folder.awaited() {
                let (name, path) = (identity.name.clone(), drift.artifact.path.clone());
                outcome.awaited.push((folder.principal.clone(), name, path));
            }
        }
        Ok((outcome, orphans))
    }

    /// The tasks of this command that its changes to files do not show.
    fn beyond_folders(
        &self,
        plan: &Plan<'_>,
        deliveries: &mut Deliveries,
        Work { new, repeated, .. }: Work,
        pruned: &[Principal],
    ) -> Result<Runbook> {
        let (present, trust) = (self.present(plan), TrustState::of(&self.authorities));
        deliveries.owe(&new);
        let mut runbook = deliveries.observe_trust(present, &trust)?;
        for more in [new, repeated] {
            runbook.merge(more);
        }
        for principal in pruned {
            for task in deliveries.departure(present, principal) {
                runbook.add(task, principal);
            }
        }
        runbook.merge(read_record(self.store(), UNPRINTED)?.unwrap_or_default());
        Ok(runbook)
    }

    fn report_ledger_gap(&self, count: usize, state: &mut State, outcome: &mut Outcome) {
        if count == 0 {
            return;
        }
        state.ledger_gap = Some(self.context.now);
        let certificates = counted(count, "certificate");
        outcome.say(format!("The ledger gains {certificates} from the folders."));
        let problem =
            format!("lacked {certificates} of the folders, so it may lack earlier ones too");
        let finding = Finding::new(&LEDGER_INCOMPLETE, "the ledger", problem)
            .at(Location::file(&self.store().ledger_path()))
            .fix("Add the lines from a backup to it. Without them, only kpki ca rotate start invalidates the earlier certificates.");
        outcome.findings.push(finding.into_warning());
    }
}

/// What the ledger must gain before these folders go, or nothing could revoke it.
fn unrecorded_leaves(
    inputs: &ComparisonInputs<'_>,
    principals: &[Principal],
) -> Result<Vec<LedgerEntry>> {
    let mut entries = Vec::new();
    for principal in principals {
        let mut leaves = FolderLeaves::read(inputs.store, principal);
        leaves.retain(|serial| !inputs.ledger.contains(serial));
        entries.extend(leaves.entries(inputs.authorities, Some(inputs.plan))?);
    }
    let mut seen = BTreeSet::new();
    entries.retain(|entry| entry.not_after > inputs.now && seen.insert(entry.serial.clone()));
    Ok(entries)
}
