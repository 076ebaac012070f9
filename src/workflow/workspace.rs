//! An open store with its CAs, and the one path by which every change reaches it.

use std::collections::HashSet;

use time::OffsetDateTime;

use super::context::Context;
use super::outcome::{AuthorityStatus, Outcome};
use crate::authority::{Authorities, SigningKey};
use crate::delivery::{Deliveries, Present, TrustState};
use crate::error::Result;
use crate::finding::issuing::{FOLDER_ORPHANED, HOLDER_REVOKED};
use crate::finding::{Finding, Rule};
use crate::ledger::read_ledger;
use crate::location::Location;
use crate::plan::Plan;
use crate::principal::Principal;
use crate::probe::{self, Probed};
use crate::profile::WORKLOAD_FILES;
use crate::project::{Project, State};
use crate::runbook::{Runbook, Step, Writer};
use crate::store::{LockedStore, Store, Transaction};

pub(super) enum Access {
    Reading(Store),
    Writing(LockedStore),
}

pub struct Workspace<'c> {
    pub context: &'c Context,
    access: Access,
    pub authorities: Authorities,
    /// The CAs as they were before this run changed any.
    pub(super) opened: TrustState,
}

impl<'c> Workspace<'c> {
    pub fn open(context: &'c Context, read_only: bool) -> Result<Self> {
        let access = match read_only {
            true => Access::Reading(Store::open(&context.store)?),
            false => Access::Writing(Store::lock(&context.store)?),
        };
        let mut authorities = Authorities::load(access.store())?;
        restore_dropped_serials(access.store(), &mut authorities, context.now)?;
        if authorities.ca_keys().any(SigningKey::is_encrypted) {
            context.secrets.note_encrypted_keys();
        }
        Ok(Self::new(context, access, authorities))
    }

    pub(super) fn new(context: &'c Context, access: Access, authorities: Authorities) -> Self {
        Self {
            context,
            access,
            opened: TrustState::of(&authorities),
            authorities,
        }
    }

    pub fn store(&self) -> &Store {
        self.access.store()
    }

    pub(super) fn is_writing(&self) -> bool {
        matches!(self.access, Access::Writing(_))
    }

    pub fn project(&self) -> Result<Project> {
        self.context.project(Some(self.store()))
    }

    /// `None` while nothing is issued, when a CA can change without any inventory.
    pub fn issued_project(&self) -> Result<Option<Project>> {
        let is_issued = !State::load(self.store())?.profiles.is_empty();
        is_issued.then(|| self.project()).transpose()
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

    /// The plan of the profiles that have been issued.
    pub(super) fn issued_plan<'p>(&self, project: &'p Project) -> Result<Plan<'p>> {
        project.plan(&project.state.profiles, Some(&self.authorities))
    }

    pub fn outcome(&self) -> Outcome {
        let statuses = self.authorities.iter().map(|each| AuthorityStatus {
            not_after: each.not_after(),
            key: each.signer.place(),
            name: each.name,
            phase: each.phase,
            since: each.since,
        });
        Outcome {
            dry_run: self.context.dry_run,
            authorities: statuses.collect(),
            ..Outcome::default()
        }
    }

    pub(super) fn present<'a>(&'a self, plan: &'a Plan<'a>) -> Present<'a> {
        Present {
            store: self.store(),
            plan,
            authorities: &self.authorities,
        }
    }

    /// The record of what nodes were given, as it was before this run.
    pub(super) fn deliveries(&self, project: &Project) -> Result<Deliveries> {
        let loaded = Deliveries::load(self.store())?;
        // The copy of what was last issued from may be lost, or hold what this version refuses.
        let earlier = (loaded.is_none()).then(|| Project::as_issued(self.store()).ok().flatten());
        let project = earlier.as_ref().and_then(Option::as_ref).unwrap_or(project);
        let plan = self.issued_plan(project)?;
        let present = self.present(&plan);
        let mut deliveries = match loaded {
            Some(deliveries) => deliveries,
            None => Deliveries::baseline(present, &project.state, &self.opened)?,
        };
        deliveries.observe_trust(present, &self.opened)?;
        Ok(deliveries)
    }

    pub fn steps(&self, runbook: &Runbook, plan: &Plan<'_>) -> Vec<Step> {
        let writer = Writer {
            catalog: self.context.catalog,
            plan,
            authorities: &self.authorities,
            store: self.store().root(),
            invocation: &self.context.invocation,
        };
        writer.steps(runbook)
    }

    pub fn probe(&self, project: &Project, options: &probe::Options) -> Result<Probed> {
        let (store, now) = (self.store(), self.context.now);
        probe::probe(
            store,
            &project.inventory,
            &self.authorities,
            options,
            None,
            now,
        )
    }

    pub fn revoked_findings(&self, listed: &[Principal]) -> Vec<Finding> {
        let revoked = self.authorities.revocations.principals.iter();
        let revoked = revoked.filter(|principal| listed.contains(principal));
        let problem = "is not updated, since its node, user or workload is revoked";
        revoked
            .map(|principal| self.about_folder(&HOLDER_REVOKED, problem, principal))
            .collect()
    }

    pub fn orphans(&self, listed: &[Principal]) -> Result<Vec<Principal>> {
        let listed: HashSet<&Principal> = listed.iter().collect();
        let mut principals = self.store().principals()?;
        // Stores are older than their `workloads` folder, so one of that name may hold an operator's own files.
        let is_foreign = |principal: &Principal| {
            let has_none = |files: Vec<_>| !files.iter().any(|it| WORKLOAD_FILES.contains(it));
            principal.workload().is_some() && self.store().list(principal).is_ok_and(has_none)
        };
        principals.retain(|principal| !listed.contains(principal) && !is_foreign(principal));
        Ok(principals)
    }

    pub fn orphan_finding(&self, principal: &Principal) -> Finding {
        let problem = "is for a node, user or workload that is no longer in the inventory";
        self.about_folder(&FOLDER_ORPHANED, problem, principal)
    }

    fn about_folder(&self, rule: &'static Rule, problem: &str, principal: &Principal) -> Finding {
        Finding::new(rule, "the folder", problem)
            .on(principal)
            .at(Location::file(&self.store().path_of(principal)))
    }
}

impl Access {
    fn store(&self) -> &Store {
        match self {
            Self::Reading(store) => store,
            Self::Writing(store) => store,
        }
    }
}

/// Revokes again the serials that `revoke` dropped as expired while the clock was ahead. The revoked keys identify them.
fn restore_dropped_serials(
    store: &Store,
    authorities: &mut Authorities,
    now: OffsetDateTime,
) -> Result<()> {
    let Some(dropped_until) = authorities.future_crl(now) else {
        return Ok(());
    };
    for entry in read_ledger(store)? {
        let revocations = &authorities.revocations;
        let is_dropped = (now..dropped_until).contains(&entry.not_after)
            && !revocations.serials.contains_key(&entry.serial)
            && (entry.key.as_ref()).is_some_and(|key| revocations.is_key_revoked(key, []));
        if is_dropped {
            let revocations = authorities.revocations_mut();
            revocations.revoke(entry.serial.clone(), entry.ca, now);
            revocations.describe(&entry.serial, entry.not_after, None);
        }
    }
    Ok(())
}
