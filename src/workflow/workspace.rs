//! An open store with its CAs, and the one path by which every change reaches it.

use std::collections::{BTreeSet, HashSet};

use super::{Context, Outcome, standings};
use crate::authority::Authorities;
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::catalogue::issuing::{FOLDER_ORPHANED, HOLDER_REVOKED};
use crate::names::{Holder, KeyType, Location, ProfileName};
use crate::plan::{Artifact, Plan};
use crate::progress;
use crate::project::{Project, State, put_record, read_record};
use crate::reconcile::{Change, FolderWork, Reconciler, Renewal, Runbook, Stage, Work};
use crate::store::{LockedStore, Store, Transaction};

/// The runbook of a run that has not yet told it.
const UNTOLD: &str = "untold.json";

enum Access {
    Reading(Store),
    Writing(LockedStore),
}

pub struct Workspace {
    access: Access,
    pub authorities: Authorities,
}

/// Which part of the store is to match the inventory.
pub struct Scope {
    pub profiles: BTreeSet<ProfileName>,
    /// `None` for all.
    pub holders: Option<Vec<Holder>>,
    pub renewal: Renewal,
    pub prune: bool,
}

impl Scope {
    /// All that was ever issued.
    pub fn issued(project: &Project) -> Self {
        Self {
            profiles: project.state.profiles.clone(),
            holders: None,
            renewal: Renewal::Expiring,
            prune: false,
        }
    }
}

impl Workspace {
    pub fn open(context: &Context, read_only: bool) -> Result<Self> {
        let access = match read_only {
            true => Access::Reading(Store::open(&context.store)?),
            false => Access::Writing(Store::lock(&context.store)?),
        };
        let mut workspace = Self {
            access,
            authorities: Authorities::empty(),
        };
        workspace.authorities = Authorities::load(workspace.store())?;
        Ok(workspace)
    }

    pub(super) fn of_new_store(store: LockedStore, authorities: Authorities) -> Self {
        Self {
            access: Access::Writing(store),
            authorities,
        }
    }

    pub fn store(&self) -> &Store {
        match &self.access {
            Access::Reading(store) => store,
            Access::Writing(store) => store,
        }
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self.access, Access::Reading(_))
    }

    pub fn project(&self, context: &Context) -> Result<Project> {
        Project::load(Some(self.store()), &context.inputs)
    }

    /// `None` while nothing is issued, when a CA can change without any inventory.
    pub fn issued_project(&self, context: &Context) -> Result<Option<Project>> {
        let is_issued = !State::load(self.store())?.profiles.is_empty();
        is_issued.then(|| self.project(context)).transpose()
    }

    /// Commits the CAs, and whatever `add` stages. In a dry run it does nothing.
    pub fn commit(&self, add: impl FnOnce(&Transaction<'_>) -> Result<()>) -> Result<()> {
        let Access::Writing(store) = &self.access else {
            return Ok(());
        };
        let transaction = store.begin();
        transaction.stage_authorities(self.authorities.edit(store)?)?;
        add(&transaction)?;
        transaction.commit()
    }

    /// Commits a change to the CAs with all that follows from it.
    pub fn settle(
        &mut self,
        context: &Context,
        project: Option<&Project>,
        runbook: Runbook,
    ) -> Result<Outcome> {
        match project {
            Some(project) => self.converge(context, project, &Scope::issued(project), runbook),
            None => {
                self.commit(|_| Ok(()))?;
                Ok(self.outcome())
            }
        }
    }

    pub fn outcome(&self) -> Outcome {
        Outcome {
            dry_run: self.is_dry_run(),
            authorities: standings(&self.authorities),
            ..Outcome::default()
        }
    }

    pub fn reconciler<'a>(
        &'a self,
        context: &Context,
        plan: &'a Plan<'a>,
        scope: &'a Scope,
    ) -> Reconciler<'a> {
        Reconciler {
            store: self.store(),
            plan,
            authorities: &self.authorities,
            profiles: &scope.profiles,
            renewal: scope.renewal,
            now: context.now,
        }
    }

    /// Those that are not revoked.
    pub fn served(&self, mut holders: Vec<Holder>) -> Vec<Holder> {
        holders.retain(|holder| !self.authorities.revocations.held.contains(holder));
        holders
    }

    /// Makes the folders in `scope` match the plan. `runbook` holds the steps that are known already.
    pub fn converge(
        &mut self,
        context: &Context,
        project: &Project,
        scope: &Scope,
        mut runbook: Runbook,
    ) -> Result<Outcome> {
        if !self.is_dry_run() {
            self.authorities
                .renew_lists(context.now, &context.secrets)?;
        }
        let plan = project.plan(
            &(&project.state.profiles | &scope.profiles),
            Some(&self.authorities),
        )?;
        let listed = plan.holders();
        let reconciler = self.reconciler(context, &plan, scope);
        let work = reconciler
            .assess(&self.served(scope.holders.clone().unwrap_or_else(|| listed.clone())))?;

        let mut outcome = self.outcome();
        outcome.findings = [
            project.inventory.warnings.clone(),
            reconciler.findings(&work, &project.state.adopted_sans),
            self.held(&listed),
        ]
        .concat();
        let mut pruned = if scope.holders.is_none() {
            self.orphans(&listed)?
        } else {
            Vec::new()
        };
        if !scope.prune {
            outcome
                .findings
                .extend(pruned.drain(..).map(|holder| self.orphan_finding(&holder)));
        }
        outcome.changes = work.iter().flat_map(FolderWork::changes).collect();
        outcome.changes.extend(
            pruned
                .iter()
                .map(|holder| Change::removal(holder, None, "the inventory does not list it")),
        );
        let is_taken_over = |artifact: &Artifact| {
            project.state.adopted
                && artifact
                    .profiles
                    .iter()
                    .all(|profile| !project.state.profiles.contains(profile))
        };
        if work
            .iter()
            .flat_map(FolderWork::writes)
            .any(|task| is_taken_over(&task.artifact))
        {
            runbook.add_manual(Stage::BeforeCopy, "take-over", "These files replace those of a running cluster. Do the steps below on one node first, and go on only once it is healthy.");
        }
        for holder in &pruned {
            runbook.add_departure(holder, &self.store().list(holder)?);
        }
        for folder in &work {
            runbook.add_work(&plan, folder, is_taken_over);
            let awaited = folder
                .tasks
                .iter()
                .filter(|task| matches!(task.work, Work::AwaitCsr(_)));
            outcome.awaited.extend(awaited.filter_map(|task| {
                Some((
                    folder.holder.clone(),
                    task.artifact.identity()?.name.clone(),
                    task.artifact.path.clone(),
                ))
            }));
        }
        runbook.absorb(read_record(self.store(), UNTOLD)?.unwrap_or_default());
        outcome.runbook = self.steps(&runbook, &plan);

        let mut state = project.state.clone();
        state.profiles.extend(
            plan.active()
                .filter(|profile| plan.calls_for(profile))
                .map(|profile| profile.name.clone()),
        );
        if work.iter().any(FolderWork::writes_api_server) {
            state.adopted_sans.clear();
        }
        self.commit(|transaction| {
            reconciler.unlock(&work, &context.secrets)?;
            if !outcome.changes.is_empty() {
                put_record(transaction, UNTOLD, &runbook)?;
            }
            transaction.clear_record_when_done(UNTOLD);
            let bar = progress_bar(&work);
            reconciler.stage(work, transaction, &context.secrets, &|| bar.inc(1))?;
            pruned.iter().for_each(|holder| transaction.remove(holder));
            project.save(&state, transaction)
        })?;
        Ok(outcome)
    }

    pub fn steps(&self, runbook: &Runbook, plan: &Plan<'_>) -> Vec<crate::reconcile::Step> {
        runbook.steps(&self.store().root().to_string_lossy(), plan)
    }

    pub fn held(&self, listed: &[Holder]) -> Vec<Finding> {
        let held = self
            .authorities
            .revocations
            .held
            .iter()
            .filter(|holder| listed.contains(holder));
        held.map(|holder| {
            self.about_folder(
                Finding::new(
                    &HOLDER_REVOKED,
                    "the folder",
                    "is left as it is, since its holder is revoked",
                ),
                holder,
            )
        })
        .collect()
    }

    pub fn orphans(&self, listed: &[Holder]) -> Result<Vec<Holder>> {
        let listed: HashSet<&Holder> = listed.iter().collect();
        let mut holders = self.store().holders()?;
        holders.retain(|holder| !listed.contains(holder));
        Ok(holders)
    }

    pub fn orphan_finding(&self, holder: &Holder) -> Finding {
        self.about_folder(
            Finding::new(
                &FOLDER_ORPHANED,
                "the folder",
                "belongs to nobody in the inventory",
            ),
            holder,
        )
    }

    fn about_folder(&self, finding: Finding, holder: &Holder) -> Finding {
        finding
            .on(holder)
            .at(Location::file(&self.store().path_of(holder)))
    }
}

fn progress_bar(work: &[FolderWork]) -> indicatif::ProgressBar {
    let issued = || {
        work.iter()
            .flat_map(|folder| &folder.tasks)
            .filter(|task| matches!(task.work, Work::Issue(_)))
            .filter_map(|task| task.artifact.identity())
    };
    // Roughly what a key and its certificate cost, in tenths of a millisecond.
    let cost = |key_type| match key_type {
        KeyType::EcdsaP256 => 1,
        KeyType::EcdsaP384 => 10,
        KeyType::Rsa2048 | KeyType::Rsa3072 | KeyType::Rsa4096 => 2_000,
    };
    progress::bar(
        "Signing",
        issued().count(),
        issued()
            .map(|identity| cost(identity.key_type))
            .sum::<usize>()
            > 5_000,
    )
}
