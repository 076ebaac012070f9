//! The first pass: etcd and the control plane, node by node.

use std::thread::sleep;
use std::time::{Duration, Instant};

use super::etcd::Etcd;
use super::node::{Node, Part, Stop, signs_with_bundle};
use super::poll;
use super::result::NodeStatus;
use super::rollout::Rollout;
use crate::catalog::ProgramId;
use crate::principal::{NodeName, Principal, Role};
use crate::runbook::Task;
use crate::ssh::in_parallel;
use crate::supervisor::Service;

/// How long a member that has just restarted, or an election, may keep the next restart waiting.
const QUORUM_PATIENCE: Duration = Duration::from_secs(20);
/// haproxy takes a server back after 4 s by default, and most others within this time.
const BALANCER_DELAY: Duration = Duration::from_secs(10);

impl Rollout<'_> {
    /// Returns whether the deploy can go on.
    pub(super) fn deploy_control_plane(&mut self) -> bool {
        if self.shared.is_all_at_once {
            return self.deploy_at_once();
        }
        for index in 0..self.servers.len() {
            if !self.servers[index].is_due() {
                continue;
            }
            if let Err(stop) = self.deploy_server(index) {
                // The others keep their quorum without it, or are not restarted.
                let goes_on = matches!(stop, Stop::Waiting(_));
                self.fail_server(index, stop);
                if !goes_on {
                    return false;
                }
            }
            self.shared.bar.inc(1);
        }
        true
    }

    fn deploy_server(&mut self, index: usize) -> Result<(), Stop> {
        let (may_start, timeout) = (self.shared.may_start, self.shared.settings.timeout);
        let node = &mut self.servers[index];
        node.look()?;
        for id in node.unproven(Part::ControlPlane) {
            node.await_health(&id, timeout)?;
        }
        // Before any file changes, since some take effect at once.
        for service in node
            .work(may_start)
            .map(|work| work.restarts_of(Part::ControlPlane))
            .unwrap_or_default()
        {
            self.check_spare(index, &service)?;
        }
        let restarts = self
            .shared
            .install(&mut self.servers[index], Part::ControlPlane)?;
        // A lone member that has moved can be told so only once it runs again.
        let early = self.change_membership(index, &restarts);
        if self.servers[index].was_healthy.contains(&ProgramId::ETCD)
            || self.servers[index]
                .own
                .new_programs
                .contains(&ProgramId::ETCD)
        {
            early.clone()?;
        }
        for service in &restarts {
            if service.id != ProgramId::ETCD {
                self.promote_member(index)?;
            }
            self.restart_with_spare(index, &service.id)?;
        }
        self.promote_member(index)?;
        early.or_else(|_| self.change_membership(index, &restarts))?;
        let (goal, node) = (self.shared.goal, &mut self.servers[index]);
        // The kubelet may have started the controller manager once more from its old manifest.
        let is_behind = || node.look().map(|state| signs_with_bundle(goal, state));
        if poll(timeout, is_behind, |result| !matches!(result, Ok(true)))? {
            return Err(Stop::Unhealthy(
                "the controller manager still signs with ca.crt".to_owned(),
            ));
        }
        node.await_essentials(timeout)
    }

    fn restart_with_spare(&mut self, index: usize, id: &ProgramId) -> Result<(), Stop> {
        // The kubelet may have started it again since it was seen, as after a change to its manifest.
        let Some(service) = self.servers[index].look()?.services.get(id).cloned() else {
            return Ok(());
        };
        self.check_spare(index, &service)?;
        if *id == ProgramId::API_SERVER {
            sleep(self.api_ready.map_or(Duration::ZERO, |since| {
                BALANCER_DELAY.saturating_sub(since.elapsed())
            }));
        }
        self.shared.restart(&mut self.servers[index], &[service])?;
        if *id == ProgramId::API_SERVER {
            self.api_ready = Some(Instant::now());
        }
        Ok(())
    }

    /// Whether the cluster can do without this process for a while.
    fn check_spare(&mut self, index: usize, service: &Service) -> Result<(), Stop> {
        let (own, inventory) = (self.servers[index].own, &self.shared.goal.inventory);
        let patience = QUORUM_PATIENCE.min(self.shared.settings.timeout);
        let nodes = &mut self.servers;
        if service.id == ProgramId::ETCD && service.process.is_some() {
            let mut etcd = Etcd { inventory, nodes };
            return poll(patience, || etcd.check_quorum(own.name()), Result::is_ok);
        }
        let is_ready = |node: &mut Node<'_>| {
            node.health(&ProgramId::API_SERVER)
                .is_some_and(|it| it.is_ok())
        };
        if service.id != ProgramId::API_SERVER
            || inventory.with_role(Role::ControlPlane).count() == 1
        {
            return Ok(());
        }
        let has_spare = || {
            (0..nodes.len()).any(|other| other != index && is_ready(&mut nodes[other]))
                || !is_ready(&mut nodes[index])
        };
        match poll(patience, has_spare, |has| *has) {
            true => Ok(()),
            false => Err(Stop::Failed(
                "the API server was not restarted, because no other one is ready".to_owned(),
            )),
        }
    }

    /// After this the old files would no longer fit etcd's own record of the member.
    fn change_membership(&mut self, index: usize, restarts: &[Service]) -> Result<(), Stop> {
        let (own, inventory) = (self.servers[index].own, &self.shared.goal.inventory);
        let will_start = restarts.iter().any(|it| it.id == ProgramId::ETCD)
            || self.servers[index].was_healthy.contains(&ProgramId::ETCD);
        for task in &own.tasks {
            let mut etcd = Etcd {
                inventory,
                nodes: &mut self.servers,
            };
            match task {
                // A member that is added and never starts counts against the quorum.
                Task::EtcdMemberAdd { .. } if !will_start => {
                    return Err(Stop::Waiting(
                        "etcd is not installed, so the member was not added".to_owned(),
                    ));
                }
                Task::EtcdMemberAdd { peer } => {
                    poll(QUORUM_PATIENCE, || etcd.add(peer), Result::is_ok)?
                }
                Task::EtcdMemberUpdate { peer } => etcd.update(own.name(), peer)?,
                _ => continue,
            }
            self.servers[index].forget_old_files()?;
            if matches!(task, Task::EtcdMemberUpdate { .. }) {
                self.left
                    .remove_task(task, Some(&Principal::Node(own.name().clone())));
            }
        }
        Ok(())
    }

    /// Once a new member runs. As a learner it would serve no API server.
    fn promote_member(&mut self, index: usize) -> Result<(), Stop> {
        let (own, inventory) = (self.servers[index].own, &self.shared.goal.inventory);
        for task in &own.tasks {
            if let Task::EtcdMemberAdd { peer } = task {
                let mut etcd = Etcd {
                    inventory,
                    nodes: &mut self.servers,
                };
                poll(
                    self.shared.settings.timeout,
                    || etcd.promote(peer),
                    Result::is_ok,
                )?;
                self.left
                    .remove_task(task, Some(&Principal::Node(own.name().clone())));
            }
        }
        Ok(())
    }

    /// Puts the node's files back if it is unhealthy on the new ones.
    pub(super) fn fail_server(&mut self, index: usize, stop: Stop) {
        let Some(affected) = self.shared.put_files_back(&mut self.servers[index], stop) else {
            return;
        };
        let results = Vec::from_iter(
            affected
                .iter()
                .map(|service| self.restart_with_spare(index, &service.id)),
        );
        self.shared
            .end_rollback(&mut self.servers[index], results.into_iter().collect());
    }

    fn deploy_at_once(&mut self) -> bool {
        let mut programs = self.install_on_all();
        let catalog = self.shared.goal.catalog;
        programs.sort_by_key(|(_, id)| catalog.restart(id).order);
        for wave in programs.chunk_by(|(_, one), (_, other)| one == other) {
            self.restart_together(wave);
        }
        for index in 0..self.servers.len() {
            if self.servers[index].is_due()
                && let Err(stop) = self.join_and_await_health(index)
            {
                self.servers[index].end_with(stop);
            }
            let is_chosen = self.servers[index].own.is_chosen;
            self.shared.bar.inc(is_chosen.into());
        }
        let is_up = self
            .servers
            .iter()
            .all(|node| node.result.status != NodeStatus::Failed);
        // A node that was unreachable must not make a later deploy restart a healthy control plane at once.
        self.left.all_at_once &= !is_up;
        is_up
    }

    /// Writes every server's files for good. Returns the programs that must restart, each with its node.
    fn install_on_all(&mut self) -> Vec<(NodeName, ProgramId)> {
        let (shared, mut programs) = (&self.shared, Vec::new());
        let install = |node: &mut Node<'_>| {
            node.look()?;
            let restarts = shared.install(node, Part::ControlPlane)?;
            node.forget_old_files().map(|()| restarts)
        };
        for node in self.servers.iter_mut().filter(|node| node.is_due()) {
            let name = node.own.name();
            match install(node) {
                Ok(all) => programs.extend(all.into_iter().map(|it| (name.clone(), it.id))),
                Err(stop) => drop(shared.put_files_back(node, stop)),
            }
        }
        programs
    }

    /// `wave` is one program, on each node where it must restart.
    fn restart_together(&mut self, wave: &[(NodeName, ProgramId)]) {
        let (shared, count) = (&self.shared, self.servers.len());
        let restart = |node: &mut Node<'_>, id: &ProgramId| {
            let service = node.look()?.services.get(id).cloned();
            shared.restart(node, service.as_slice())
        };
        let due = self.servers.iter_mut().filter(|node| node.is_due());
        in_parallel(due, count, |node| {
            if let Some((_, id)) = wave.iter().find(|(name, _)| name == node.own.name())
                && let Err(stop) = restart(node, id)
            {
                node.end_with(stop);
            }
        });
    }

    fn join_and_await_health(&mut self, index: usize) -> Result<(), Stop> {
        let etcd = self.servers[index].service(&ProgramId::ETCD);
        let etcd = etcd.filter(|it| it.is_supervised()).cloned();
        self.change_membership(index, etcd.as_slice())?;
        self.promote_member(index)?;
        self.servers[index].await_essentials(self.shared.settings.timeout)
    }
}
