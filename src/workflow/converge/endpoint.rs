//! Stages a change of the endpoint: the API servers get both names, the clients move, and then the old name goes.

use itertools::Itertools;

use super::scope::{Scope, Work};
use crate::address::Endpoint;
use crate::delivery::{Deliveries, FolderChange, Present};
use crate::drift::{Comparison, FolderDrift};
use crate::error::Result;
use crate::finding::issuing::SAN_DROPPED;
use crate::ledger::Serials;
use crate::plan::Plan;
use crate::project::{ApiAddresses, Project, State};
use crate::runbook::{Runbook, Task};
use crate::wording::listed;
use crate::workflow::{Outcome, Workspace};

impl Workspace<'_> {
    /// Gives the plan the former endpoints that clients may still dial, and notes them in the state. Also returns
    /// those that this run retires.
    pub(super) fn stage_endpoint<'p>(
        &self,
        project: &Project,
        plan: Plan<'p>,
        deliveries: &Deliveries,
        (scope, work): (&Scope, &Work),
        state: &mut State,
    ) -> Result<(Plan<'p>, Vec<Endpoint>)> {
        state.api_addresses = Some(ApiAddresses::of(plan.inventory));
        state.former_endpoints = self.former_endpoints(project, &plan, deliveries);
        let plan = plan.with_former_endpoints(&state.former_endpoints)?;
        if state.former_endpoints.is_empty()
            || !self.has_everyone_moved(project, &plan, deliveries, scope, work)?
        {
            return Ok((plan, Vec::new()));
        }
        let retired = plan.former_endpoints().to_vec();
        state.former_endpoints.clear();
        Ok((plan.with_former_endpoints(&[])?, retired))
    }

    /// Those of the state, and what the inventory has given up since it was last issued from.
    pub(in crate::workflow) fn former_endpoints(
        &self,
        project: &Project,
        plan: &Plan<'_>,
        deliveries: &Deliveries,
    ) -> Vec<Endpoint> {
        let (now, mut former) = (
            ApiAddresses::of(plan.inventory),
            project.state.former_endpoints.clone(),
        );
        if deliveries.is_in_use(self.present(plan))
            && let Some(last) = self.last_addresses(project)
            && (last.endpoint.host != now.endpoint.host || !former.is_empty())
        {
            former.push(last.endpoint);
            former.extend(last.vips.into_iter().filter(|vip| !now.vips.contains(vip)));
        }
        former.retain(|each| each.host != now.endpoint.host);
        former
            .into_iter()
            .unique_by(|each| each.host.clone())
            .collect()
    }

    fn last_addresses(&self, Project { state, .. }: &Project) -> Option<ApiAddresses> {
        if state.profiles.is_empty() {
            let (endpoint, vips) = (state.adopted_endpoint.clone()?, Vec::new());
            return Some(ApiAddresses { endpoint, vips });
        }
        // An earlier version's state lacks them.
        let from_copy = || {
            Some(ApiAddresses::of(
                &Project::as_issued(self.store()).ok()??.inventory,
            ))
        };
        state.api_addresses.clone().or_else(from_copy)
    }

    /// Whether every client is known to dial the plan's endpoint: no work is pending, and this run adds none.
    fn has_everyone_moved(
        &self,
        project: &Project,
        plan: &Plan<'_>,
        deliveries: &Deliveries,
        scope: &Scope,
        work: &Work,
    ) -> Result<bool> {
        let issued = &project.state.profiles;
        let has_just_changed = (self.last_addresses(project))
            .is_none_or(|last| last.endpoint != plan.inventory.cluster.endpoint.value);
        if has_just_changed
            || !scope.covers(issued)
            || !work.new.is_empty()
            || deliveries.is_any_undelivered(self.present(plan))
        {
            return Ok(false);
        }
        // Nothing is pending for a folder that a run for some nodes or profiles has left on the old endpoint.
        let (ledger, profiles) = (Serials::read(self.store())?, &scope.profiles & issued);
        let inputs = self.subject(plan, &ledger, &profiles, scope.renewal);
        let principals = self.authorities.served(plan.principals());
        let folders = Comparison::new(inputs, deliveries).folders(&principals)?;
        Ok(folders.iter().all(FolderDrift::is_empty))
    }
}

/// Says which names stay, and which were `retired` by this run.
pub(super) fn report(plan: &Plan<'_>, retired: &[Endpoint], outcome: &mut Outcome) {
    let hosts = |endpoints: &[Endpoint]| listed(endpoints.iter().map(|each| &each.host));
    if !retired.is_empty() {
        // Such a run changes nothing else, so no other name is dropped.
        (outcome.findings).retain(|finding| finding.rule.id != SAN_DROPPED.id);
        let hosts = hosts(retired);
        outcome.say(format!(
            "All other work is done, so the API servers' certificates lose {hosts}."
        ));
    } else if !plan.former_endpoints().is_empty() {
        let hosts = hosts(plan.former_endpoints());
        outcome.say(format!(
            "The API servers' certificates keep {hosts} until all other work is done."
        ));
    }
}

/// Adds to the runbook of a run that changes the endpoint what `pending` derives, before and after it.
pub(super) fn with_stages(
    runbook: &Runbook,
    present: Present<'_>,
    deliveries: &Deliveries,
    changes: &[FolderChange<'_>],
) -> Result<Runbook> {
    let mut runbook = runbook.clone();
    if !runbook.has(&Task::ManualEndpoint) {
        return Ok(runbook);
    }
    for principal in deliveries.lacking_endpoint(present, changes)? {
        runbook.add(Task::Issue, &principal);
    }
    if !present.plan.former_endpoints().is_empty() {
        runbook.add_for_cluster(Task::FormerEndpoint);
    }
    Ok(runbook)
}
