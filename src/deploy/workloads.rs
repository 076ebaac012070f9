//! The steps for workloads. One that fails does not hold up another.

use std::thread::sleep;

use time::OffsetDateTime;

use super::cluster::ca_bundles::{self, Callee, Caller};
use super::cluster::{pods, tls_secrets};
use super::goal::WorkloadGoal;
use super::result::Notice;
use super::rollout::{Recorder, Rollout};
use super::steps::ManualWork;
use crate::error::Result;
use crate::kube::Client;
use crate::principal::{Principal, WorkloadName};
use crate::runbook::Task;
use crate::wording::listed;

impl Rollout<'_> {
    /// Also does [`Task::CaBundle`], for each Secret just before it is applied.
    pub(super) fn apply_secrets(&mut self, record: Recorder<'_>) -> Result<()> {
        let (goal, access) = (self.shared.goal, self.shared.access);
        let cluster = (access.reachable_api()).and_then(|api| Ok((api, ca_bundles::callers(api)?)));
        let (api, callers) = match cluster {
            Ok(cluster) => cluster,
            Err(error) => {
                let names = listed(goal.workloads.iter().map(|it| &it.name));
                self.fail(
                    &Task::ApplySecret,
                    format!("The Secret of {names} was not applied: {error}."),
                );
                return Ok(());
            }
        };
        let (mut delivered, mut renewed) = (Vec::new(), Vec::new());
        for workload in &goal.workloads {
            let (name, principal) = (&workload.name, Principal::Workload(workload.name.clone()));
            match self.apply_secret(api, workload, &callers) {
                Ok(()) => {
                    self.left.remove_task(&Task::CaBundle, Some(&principal));
                    self.left.remove_task(&Task::ApplySecret, Some(&principal));
                    let has_own_step = self
                        .left
                        .tasks_of(&principal)
                        .any(|it| *it == Task::WorkloadPods);
                    renewed.extend((!has_own_step).then_some(name));
                    delivered.push(principal);
                }
                Err(error) => self.fail(
                    &Task::ApplySecret,
                    format!("The Secret {name} was not applied: {error}."),
                ),
            }
        }
        record(&self.left, &delivered)?;
        renewed
            .into_iter()
            .for_each(|name| self.follow_renewal(api, name));
        Ok(())
    }

    fn apply_secret(
        &mut self,
        api: &Client,
        workload: &WorkloadGoal,
        callers: &[Caller],
    ) -> Result<()> {
        let (name, ca) = (
            &workload.name,
            self.shared.goal.authorities.ca(&workload.ca)?,
        );
        let (callee, old) = (Callee { workload, ca }, tls_secrets::get(api, name)?);
        old.iter()
            .try_for_each(|old| old.check_replaceable(workload))?;
        let stale = Vec::from_iter(callers.iter().filter(|it| it.is_stale(callee)));
        stale.iter().try_for_each(|it| it.check_injector(callee))?;
        for caller in stale {
            caller.update(api, callee)?;
            self.succeed(
                &Task::CaBundle,
                format!(
                    "Put the CAs of {name} into the caBundle of {}.",
                    caller.title
                ),
            );
        }
        tls_secrets::apply(api, workload)?;
        for Caller { title, .. } in callers.iter().filter(|it| it.is_insecure(callee)) {
            self.notices.push(Notice::Unverified(format!(
                "The API server does not verify {name} for {title}. Once the pods serve it, remove insecureSkipTLSVerify there."
            )));
        }
        self.succeed(&Task::ApplySecret, format!("Apply the Secret {name}."));
        Ok(())
    }

    /// The old certificate stays valid, so a pod that still has it holds nothing up.
    fn follow_renewal(&mut self, api: &Client, name: &WorkloadName) {
        match self.old_pods(api, name) {
            Ok(None) => {}
            Ok(Some((_, advice))) => self.notices.push(Notice::OldPods(advice)),
            Err(error) => self.fail(
                &Task::WorkloadPods,
                format!("The pods of {name} may still have the old certificate: {error}."),
            ),
        }
    }

    /// When the Secret changed, and what to do about the pods from before then that are left.
    fn old_pods(
        &self,
        api: &Client,
        name: &WorkloadName,
    ) -> Result<Option<(OffsetDateTime, String)>> {
        let Some(since) = tls_secrets::get(api, name)?.map(|secret| secret.written_at()) else {
            return Ok(None);
        };
        let settings = self.shared.settings;
        let advice = pods::follow_secret(
            api,
            (name, since),
            settings.restarts_workloads,
            settings.timeout,
        )?;
        Ok(advice.map(|advice| (since, advice)))
    }

    /// In a rotation, the next phase cuts off a pod that still has the old files.
    pub(super) fn await_pods(&self, names: &[WorkloadName]) -> Result<ManualWork> {
        let (api, mut left) = (self.shared.access.api()?, Vec::new());
        for name in names {
            left.extend(self.old_pods(api, name)?);
        }
        let (times, advice): (Vec<_>, Vec<_>) = left.into_iter().unzip();
        let Some(last) = times.into_iter().max() else {
            return Ok(None);
        };
        let wait = (last + pods::VOLUME_DELAY - OffsetDateTime::now_utc()).min(pods::VOLUME_DELAY);
        if wait.is_positive() {
            self.shared
                .tell("Waiting until the kubelets have given the pods their new files.");
            sleep(wait.unsigned_abs());
        }
        Ok(Some(advice.join(" ")))
    }

    /// Leaves a Secret that something else has taken over, and asks about one that a pod still needs.
    pub(super) fn delete_secrets(&self, names: &[WorkloadName]) -> Result<ManualWork> {
        let (api, mut left) = (self.shared.access.reachable_api()?, Vec::new());
        for name in names {
            if tls_secrets::get(api, name)?.is_some_and(|secret| secret.is_kpkis()) {
                match listed(pods::using_secret(api, name)?) {
                    users if users.is_empty() => tls_secrets::delete(api, name)?,
                    users => left.push(format!("Nothing renews the Secret {name} any more, and these pods still use it: {users}. Delete it once they are gone.")),
                }
            }
        }
        Ok((!left.is_empty()).then(|| left.join(" ")))
    }
}
