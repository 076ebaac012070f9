//! The CA of the workloads that name none, which is made at its first use.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use super::{NewCa, Workspace};
use crate::authority::PlainFiles;
use crate::error::{Error, Result};
use crate::identity::{CaName, ProfileName};
use crate::plan::Plan;
use crate::principal::Principal;
use crate::project::State;
use crate::wording::day;

impl Workspace<'_> {
    /// Adds the CA if these principals need it under these profiles, and returns what the operator should be told.
    /// It reaches the store with the next commit, and a workspace that only reads throws it away.
    pub(super) fn provide_workload_ca(
        &mut self,
        plan: &Plan<'_>,
        (profiles, principals): (&BTreeSet<ProfileName>, &[Principal]),
        state: &mut State,
    ) -> Result<Option<String>> {
        let (name, context) = (CaName::WORKLOADS, self.context);
        let is_issued = (plan.active()).any(|it| it.workloads && profiles.contains(&it.name));
        let principals = HashSet::<_>::from_iter(principals.iter().filter_map(Principal::workload));
        let workloads = plan.inventory.workloads.iter();
        let (signed, others): (Vec<_>, Vec<_>) = workloads
            .filter(|it| is_issued && principals.contains(&it.name()))
            .partition(|it| it.ca() == name);
        for ca in others.iter().filter_map(|workload| workload.ca.as_ref()) {
            let found = self.authorities.ca(&ca.value);
            found.map_err(|error| Error {
                at: ca.at.clone(),
                ..error
            })?;
        }
        if signed.is_empty() {
            return Ok(None);
        }
        let was_used = std::mem::replace(&mut state.has_workload_ca, true);
        if self.authorities.get(&name).is_ok() {
            let message = "The store already has a CA called workloads. It signs the workloads that name no other.";
            return Ok((!was_used).then(|| message.to_owned()));
        }
        if was_used {
            let help = "restore it from a backup; or make a new one with `kpki ca add workloads`, which every client of the workloads must then be given";
            return Err(Error::new("the workloads CA is missing")
                .in_file(self.store().authority_path(name.as_str()))
                .help(help));
        }
        let backend = match self.is_writing() {
            true => self.authorities.key_backend(&context.secrets)?,
            false => Arc::new(PlainFiles),
        };
        let builder = NewCa::default().builder(context, &backend, None, Some(state.key_type));
        let generation = builder.build(&name, None)?;
        let verb = if context.dry_run {
            "Would make"
        } else {
            "Made"
        };
        let until = day(generation.not_after());
        self.authorities.add(name, generation);
        Ok(Some(format!(
            "{verb} the workloads CA, until {until}. No node trusts it."
        )))
    }
}
