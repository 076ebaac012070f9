//! The steps of a runbook that are not a node's own: those in etcd, inside the cluster, and for a person.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::cluster::{config_maps, nodes, pods, rbac, secrets};
use super::etcd::Etcd;
use super::node::{Node, Part, Stop};
use super::performer::Performer;
use super::poll;
use super::result::{StepResult, StepStatus};
use super::rollout::{Recorder, Rollout, titled};
use crate::authority::Phase;
use crate::catalog::ProgramId;
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::principal::{Principal, Role};
use crate::runbook::{Step, Task};
use crate::ssh::in_parallel;
use crate::wording::listed;

/// client-go reads a pod's token again after this time (`NewCachedFileTokenSource`).
const TOKEN_CACHE: Duration = Duration::from_secs(60);

/// What a step that kpki has done leaves for a person.
pub(super) type ManualWork = Option<String>;

impl Rollout<'_> {
    /// Those that must come before any restart. Returns whether the deploy can go on.
    pub(super) fn first_steps(&mut self, record: Recorder<'_>) -> Result<bool> {
        let is_staying = |node: &Node<'_>| node.was_healthy.contains(&ProgramId::ETCD);
        let has_staying_member = self.servers.iter().any(is_staying);
        for step in self.chosen_steps() {
            let is_first = match step.task {
                Task::EtcdMemberEvict | Task::EtcdMemberRemove => has_staying_member,
                Task::Issue | Task::InstallDirMoved { .. } => true,
                _ => false,
            };
            if is_first && !self.take(step, record)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Before any API server calls a kubelet, which caches a denial. Returns whether the deploy can go on.
    pub(super) fn apply_rbac(&mut self, is_first: bool) -> bool {
        let mut servers = self
            .servers
            .iter()
            .filter(|node| node.is_due() && (is_first || node.own.tasks.contains(&Task::Rbac)));
        let Some(file) = servers.find_map(|node| node.own.file("rbac.yaml")) else {
            return true;
        };
        if !self.shared.may_start {
            let text = "rbac.yaml was not applied, because no node runs an API server.";
            self.fail(&Task::Rbac, text.to_owned());
            return true;
        }
        let access = self.shared.access;
        let api = access.super_admin.as_ref().map_or_else(|| access.api(), Ok);
        if let Err(error) = api.and_then(|api| rbac::apply(api, &file.bytes)) {
            self.fail(&Task::Rbac, format!("rbac.yaml was not applied: {error}."));
            return false;
        }
        self.left.remove_task(&Task::Rbac, None);
        self.results.push(StepResult::done(&Task::Rbac));
        true
    }

    pub(super) fn last_steps(&mut self, record: Recorder<'_>) -> Result<()> {
        let is_control_plane_done = self
            .behind(|node| node.own.node.has(Role::ControlPlane))
            .is_empty();
        let are_all_done = self.behind(|_| true).is_empty();
        for step in self.chosen_steps() {
            let is_due = match step.task {
                Task::Rbac | Task::Revoke | Task::FormerEndpoint | Task::CaBundle => false,
                Task::WorkloadPods => is_control_plane_done && !self.left.has(&Task::ApplySecret),
                Task::EtcdMemberAdd { .. } | Task::EtcdMemberUpdate { .. } => false,
                Task::PodsCa | Task::PodsTokens | Task::EtcdCrlFlags => are_all_done,
                _ => is_control_plane_done && Performer::of(&step.task) != Performer::Node,
            };
            match step.task {
                _ if !is_due || !self.left.has(&step.task) => {}
                Task::ApplySecret => self.apply_secrets(record)?,
                _ => drop(self.take(step, record)?),
            }
        }
        Ok(())
    }

    /// Does a step or asks for it, and records it. Returns whether it is done.
    fn take(&mut self, step: &Step, record: Recorder<'_>) -> Result<bool> {
        let title = Performer::of(&step.task)
            .title()
            .map(|title| titled(title, step));
        title.iter().for_each(|title| self.shared.tell(title));
        if Performer::of(&step.task) == Performer::Nobody {
            self.shared.tell(&step.summary);
            self.left.remove_task(&step.task, None);
            return record(&self.left, &[]).map(|()| true);
        }
        let id = step.task.id().to_owned();
        let (status, text) = match self.perform(step) {
            Ok(None) if step.task == Task::ClusterInfo => (StepStatus::Done, self.discovery_hash()),
            Ok(None) => (
                StepStatus::Done,
                title.unwrap_or_else(|| step.summary.clone()),
            ),
            Ok(Some(rest)) => match self
                .shared
                .bar
                .suspend(|| self.shared.operator.is_done(&id, &rest))
            {
                true => (StepStatus::Confirmed, rest),
                false => (StepStatus::Waiting, rest),
            },
            Err(error) => (
                StepStatus::Failed,
                title.map_or(format!("{error}."), |title| {
                    format!("{title} That failed: {error}.")
                }),
            ),
        };
        self.results.push(StepResult { id, status, text });
        if matches!(status, StepStatus::Waiting | StepStatus::Failed) {
            return Ok(false);
        }
        self.record_done(step, record).map(|()| true)
    }

    /// With `--node`, the step stays due for the other nodes.
    fn record_done(&mut self, step: &Step, record: Recorder<'_>) -> Result<()> {
        let goal = self.shared.goal;
        let is_meant = |principal: &&Principal| {
            self.shared.settings.is_whole
                || goal
                    .nodes
                    .iter()
                    .any(|own| own.is_chosen && Some(own.name()) == principal.node())
        };
        let meant = Vec::from_iter(step.principals.iter().filter(is_meant).cloned());
        match meant.is_empty() {
            true => self.left.remove_task(&step.task, None),
            false => meant
                .iter()
                .for_each(|each| self.left.remove_task(&step.task, Some(each))),
        }
        let finished = Vec::from_iter(
            meant
                .into_iter()
                .filter(|each| self.left.tasks_of(each).next().is_none()),
        );
        record(&self.left, &finished)
    }

    fn perform(&mut self, step: &Step) -> Result<ManualWork> {
        let (goal, access, settings) = (self.shared.goal, self.shared.access, self.shared.settings);
        let (authorities, timeout) = (goal.authorities, settings.timeout);
        let (api, cluster) = (|| access.api(), authorities.ca(&CaName::CLUSTER)?);
        let for_person = || Some(step.summary.clone());
        Ok(match &step.task {
            // The CA that they lack was dropped again.
            Task::PodsCa if cluster.rotation.phase == Phase::Aborted => None,
            Task::Issue => {
                return Err(Error::new("the store lacks some files").help("run `kpki issue`"));
            }
            Task::EtcdMemberEvict | Task::EtcdMemberRemove => {
                match self.remove_members(step).map_err(Error::new)? {
                    true => None,
                    false => Some(format!(
                        "etcd has a member that is not in the inventory, and none called {}. If that is the one, remove it by its ID with `etcdctl member remove`.",
                        listed(&step.nodes)
                    )),
                }
            }
            Task::InstallDirMoved { .. } => self.copy_only(step).map(|()| for_person())?,
            Task::EtcdCrlFlags => for_person().filter(|_| !self.reads_crl()),
            Task::AuthenticationConfigMap => {
                config_maps::drop_retired_cas(api()?, authorities, timeout).map(|()| None)?
            }
            Task::ClusterInfo => config_maps::publish_cas(api()?, cluster).map(|()| None)?,
            Task::Endpoint => config_maps::move_endpoint(api()?, &goal.inventory.cluster, timeout)
                .map(|()| None)?,
            Task::PodsCa => pods::follow_ca(api()?, cluster, settings.restarts_workloads, timeout)?,
            Task::PodsTokens => self.renew_tokens()?,
            Task::ExtensionApiServers => pods::extension_api_servers(api()?)?,
            Task::WorkloadPods => self.await_pods(&step.workloads)?,
            Task::DeleteSecret => self.delete_secrets(&step.workloads)?,
            Task::DeleteNode => nodes::delete_stopped(api()?, &step.nodes)?,
            _ => for_person(),
        })
    }

    fn remove_members(&mut self, step: &Step) -> Result<bool, Stop> {
        let mut etcd = Etcd {
            inventory: &self.shared.goal.inventory,
            nodes: &mut self.servers,
        };
        let mut are_gone = true;
        for node in &step.nodes {
            are_gone &= poll(
                Duration::from_secs(10),
                || etcd.remove(node.as_str()),
                Result::is_ok,
            )?;
        }
        Ok(are_gone)
    }

    /// The units must name the new folder only once it has the files.
    fn copy_only(&mut self, step: &Step) -> Result<()> {
        let nodes = self.servers.iter_mut().chain(&mut self.workers);
        for node in nodes.filter(|node| node.is_due() && step.nodes.contains(node.own.name())) {
            let copied = node
                .lock()
                .and_then(|()| self.shared.install(node, Part::ControlPlane));
            copied
                .and_then(|_| node.forget_old_files())
                .map_err(|stop| Error::new(format!("{}: {stop}", node.own.name())))?;
            node.disconnect_if_many();
        }
        Ok(())
    }

    fn reads_crl(&self) -> bool {
        let mut members = self
            .servers
            .iter()
            .filter_map(|node| node.service(&ProgramId::ETCD));
        members.all(|etcd| {
            etcd.setting("client-crl-file").is_some() && etcd.setting("peer-crl-file").is_some()
        })
    }

    /// A kubelet that has restarted gives each of its pods a new token.
    fn renew_tokens(&mut self) -> Result<ManualWork> {
        let (shared, timeout) = (&self.shared, self.shared.settings.timeout);
        let api = shared.access.api()?;
        let nodes = self.servers.iter_mut().chain(&mut self.workers);
        let seen = in_parallel(
            nodes.filter(|node| node.is_due()),
            shared.settings.parallel,
            |node| {
                let tokens = || {
                    Ok::<_, Stop>(
                        node.look()?
                            .kubelet
                            .as_ref()
                            .map(|it| (it.has_tokens, it.stale_tokens.clone()))
                            .unwrap_or_default(),
                    )
                };
                let tokens = poll(
                    timeout,
                    tokens,
                    |result| !matches!(result, Ok((_, stale)) if !stale.is_empty()),
                );
                node.disconnect_if_many();
                tokens.map_err(|stop| Error::new(format!("{}: {stop}", node.own.name())))
            },
        );
        let (seen, renewed_at) = (
            seen.into_iter().collect::<Result<Vec<_>>>()?,
            Instant::now(),
        );
        let stale = Vec::from_iter(seen.iter().flat_map(|(_, pods)| pods.iter().cloned()));
        if !stale.is_empty() {
            return Err(Error::new(format!(
                "these pods still have a token of the old key, so delete them: {}",
                listed(pods::names(api, &stale)?)
            )));
        }
        let renewed = secrets::renew_legacy_tokens(api, shared.goal.authorities, timeout)?;
        if seen.iter().any(|(has_tokens, _)| *has_tokens) {
            shared.tell("Waiting a minute, in which the pods' clients read their new tokens.");
            sleep(TOKEN_CACHE.saturating_sub(renewed_at.elapsed()));
        }
        Ok((!renewed.is_empty()).then(|| format!("These Secrets have new tokens, and their old ones no longer work: {}. Give the new token to whatever keeps a copy, and restart pods that have it in a variable.", listed(renewed))))
    }

    /// kubeadm pins the SHA-256 of a CA's public key (cmd/kubeadm/app/util/pubkeypin).
    fn discovery_hash(&self) -> String {
        let ca = self.shared.goal.authorities.get(&CaName::CLUSTER);
        let hash = ca
            .map(|ca| ca.signer.public_key.fingerprint().to_string())
            .unwrap_or_default();
        format!(
            "Put the trusted CAs into the ConfigMap cluster-info. Nodes join with --discovery-token-ca-cert-hash sha256:{hash}."
        )
    }
}
