//! All that nodes, users and the cluster still lack, and the operator's word that they have it.

use std::collections::{BTreeSet, HashSet};

use rayon::prelude::*;

use super::holding::Holding;
use super::{Deliveries, Present, difference};
use crate::error::Result;
use crate::inventory::KeyPlace;
use crate::names::Holder;
use crate::plan::FolderPlan;
use crate::runbook::{Runbook, Task};

/// Where a holder stands with the inventory.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Served,
    /// Revoked, or no longer listed and not yet pruned. Nothing is delivered to it.
    Suspended,
    Departed,
}

impl Deliveries {
    /// For these holders, or with `None` for all and for the cluster.
    pub fn pending(&self, present: Present<'_>, only: Option<&[Holder]>) -> Result<Runbook> {
        let mut runbook = match only {
            None => self.owed.for_cluster(),
            Some(_) => Runbook::default(),
        };
        runbook.all_at_once = self.owed.all_at_once;
        let standings = self.standings(present, only)?;
        let tasks =
            (standings.par_iter()).map(|(holder, standing)| self.tasks(present, holder, *standing));
        for ((holder, _), tasks) in standings.iter().zip(tasks.collect::<Vec<_>>()) {
            tasks?
                .into_iter()
                .for_each(|task| runbook.add(task, holder));
        }
        Ok(runbook)
    }

    /// Stops at the first task. A folder that cannot be read counts, since `pending` then has something to say.
    pub fn is_any_pending(&self, present: Present<'_>) -> bool {
        let is_done = |(holder, standing): &(Holder, Standing)| {
            (self.tasks(present, holder, *standing)).is_ok_and(|tasks| tasks.is_empty())
        };
        !self.owed.for_cluster().is_empty()
            || !(self.standings(present, None)).is_ok_and(|all| all.par_iter().all(is_done))
    }

    /// Records that these holders have their folders as they are now; with `None`, that all work is done.
    pub fn record_done(&mut self, present: Present<'_>, only: Option<&[Holder]>) -> Result<()> {
        let standings = self.standings(present, only)?;
        let holdings = standings.par_iter().map(|(holder, standing)| {
            let read = || self.holding(present.store, &present.plan.folder(holder)?);
            (*standing == Standing::Served).then(read).transpose()
        });
        let holdings = holdings.collect::<Result<Vec<Option<Holding>>>>()?;
        for ((holder, standing), holding) in standings.iter().zip(holdings) {
            if *standing == Standing::Departed {
                self.holders.remove(holder);
            } else if let Some(holding) =
                holding.filter(|holding| !holding.files.is_empty() || self.has_given(holder))
            {
                self.holders.entry(holder.clone()).or_default().given = Some(holding);
            }
        }
        match only {
            None => self.owed = Runbook::default(),
            Some(holders) => holders.iter().for_each(|holder| self.owed.remove(holder)),
        }
        self.owed.all_at_once &= !self.pending(present, None)?.is_empty();
        Ok(())
    }

    fn has_given(&self, holder: &Holder) -> bool {
        (self.holders.get(holder)).is_some_and(|record| record.given.is_some())
    }

    fn standings(
        &self,
        present: Present<'_>,
        only: Option<&[Holder]>,
    ) -> Result<Vec<(Holder, Standing)>> {
        let listed: HashSet<Holder> = present.plan.holders().into_iter().collect();
        let stored: HashSet<Holder> = present.store.holders()?.into_iter().collect();
        let holders: BTreeSet<&Holder> = match only {
            Some(holders) => holders.iter().collect(),
            None => (listed
                .iter()
                .chain(self.holders.keys())
                .chain(self.owed.holders()))
            .collect(),
        };
        let standing = |holder: &Holder| match (listed.contains(holder), stored.contains(holder)) {
            (true, _) if !present.authorities.revocations.held.contains(holder) => Standing::Served,
            (false, false) => Standing::Departed,
            _ => Standing::Suspended,
        };
        Ok((holders.into_iter())
            .map(|holder| (holder.clone(), standing(holder)))
            .collect())
    }

    fn tasks(
        &self,
        present: Present<'_>,
        holder: &Holder,
        standing: Standing,
    ) -> Result<Vec<Task>> {
        let owed = self.owed.tasks_of(holder).cloned();
        if standing != Standing::Served {
            let departure =
                (standing == Standing::Departed).then(|| self.departure(present, holder));
            return Ok(owed
                .filter(Task::outlasts_holder)
                .chain(departure.unwrap_or_default())
                .collect());
        }
        let plan = present.plan.folder(holder)?;
        let current = self.holding(present.store, &plan)?;
        let given = self
            .holders
            .get(holder)
            .and_then(|record| record.given.as_ref());
        let mut tasks = difference::tasks(
            &plan,
            given.unwrap_or(&Holding::empty(&self.placement)),
            &current,
        );
        tasks.extend(owed.filter(|task| difference::still_applies(task, &plan, &current)));
        tasks.extend(self.has_lost_files(present, &plan)?.then_some(Task::Issue));
        Ok(tasks)
    }

    fn has_lost_files(&self, present: Present<'_>, plan: &FolderPlan) -> Result<bool> {
        let stored = present.store.list(&plan.holder)?;
        let written = self
            .holders
            .get(&plan.holder)
            .into_iter()
            .flat_map(|record| &record.written);
        let mut lost = written
            .filter(|path| !stored.contains(path))
            .filter_map(|path| plan.file(path));
        Ok(lost.any(|(artifact, _)| plan.keys == KeyPlace::Store || artifact.identity().is_none()))
    }
}
