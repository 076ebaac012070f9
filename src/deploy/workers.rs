//! The second pass: the control plane's kubelets one at a time, and then the workers in parallel.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use super::cluster::nodes::heartbeat;
use super::node::{Node, Part, Stop};
use super::performer::Performer;
use super::poll;
use super::result::{NodeStatus, StepResult, StepStatus};
use super::rollout::{Recorder, Rollout};
use super::shared::Shared;
use crate::catalog::ProgramId;
use crate::error::{Error, Result};
use crate::kube;
use crate::principal::{Principal, Role};
use crate::runbook::{Runbook, Task};
use crate::ssh::in_parallel;
use crate::supervisor::Request;
use crate::wording::listed;

/// Long enough for a load balancer to find its API servers.
const ENDPOINT_PATIENCE: Duration = Duration::from_secs(20);

impl Rollout<'_> {
    /// Returns whether the deploy can go on.
    pub(super) fn deploy_kubelets(&mut self, record: Recorder<'_>) -> Result<bool> {
        if !self.is_control_plane_ready_for_kubelets() {
            return Ok(false);
        }
        let api = self.api_for_leases();
        for index in 0..self.servers.len() {
            let node = &mut self.servers[index];
            if !node.is_due() {
                continue;
            }
            if let Err(stop) = self.shared.finish(node, api) {
                self.fail_server(index, stop);
                return Ok(false);
            }
            note_done(
                &mut self.left,
                &[Principal::Node(node.own.name().clone())],
                record,
            )?;
        }
        self.deploy_workers(api, record)
    }

    /// Returns whether none has failed.
    fn deploy_workers(&mut self, api: Option<&kube::Client>, record: Recorder<'_>) -> Result<bool> {
        // Those that an interrupted deploy has touched must prove healthy before any other is. The first files that
        // replace another tool's are tried on one worker alone.
        self.workers
            .sort_by_key(|node| (!node.was_interrupted(), !node.is_due()));
        let is_untried = self
            .workers
            .iter()
            .any(|node| node.own.tasks.contains(&Task::TakeOver));
        let first = self
            .workers
            .partition_point(Node::was_interrupted)
            .max(is_untried.into());
        let (first, others) = self.workers.split_at_mut(first);
        let has_failed = AtomicBool::new(false);
        for workers in [first, others] {
            let (shared, has_failed, (sender, done)) = (&self.shared, &has_failed, mpsc::channel());
            thread::scope(|scope| {
                let work = move || {
                    in_parallel(
                        workers.iter_mut().filter(|node| node.is_due()),
                        shared.settings.parallel,
                        |node| {
                            if !has_failed.load(Ordering::Relaxed)
                                && shared.deploy_worker(node, api, has_failed)
                            {
                                // The receiver has gone only if the record cannot be written.
                                let sent = sender.send(Principal::Node(node.own.name().clone()));
                                has_failed.fetch_or(sent.is_err(), Ordering::Relaxed);
                            }
                        },
                    )
                };
                thread::Builder::new()
                    .spawn_scoped(scope, work)
                    .map_err(Error::new)?;
                // Moved here, so that it is dropped on an error, and the workers stop.
                let done = done;
                // Whatever has finished while one record was written goes into the next.
                let mut batches = done
                    .iter()
                    .map(|first| Vec::from_iter([first].into_iter().chain(done.try_iter())));
                batches.try_for_each(|batch| note_done(&mut self.left, &batch, record))
            })?;
        }
        Ok(!has_failed.into_inner())
    }

    /// Kubelets that restart too early get certificates and tokens from the old keys, or dial a name that some API
    /// server lacks.
    fn is_control_plane_ready_for_kubelets(&mut self) -> bool {
        let goal = self.shared.goal;
        let depends = goal.is_moving_endpoint
            || goal.runbook.has(&Task::KubeletCache)
            || goal.runbook.has(&Task::PodsTokens);
        let servers = goal
            .inventory
            .with_role(Role::ControlPlane)
            .map(|node| Principal::Node(node.name.clone()));
        let is_behind = |principal: &Principal| {
            let node = self
                .servers
                .iter()
                .find(|node| Some(node.own.name()) == principal.node());
            goal.runbook
                .tasks_of(principal)
                .any(|task| *task == Task::Copy)
                && !node.is_some_and(Node::is_due)
        };
        let behind = listed(servers.filter(is_behind));
        if depends && !behind.is_empty() {
            let text = format!(
                "No kubelet was restarted, because these control-plane nodes must have their files first: {behind}."
            );
            self.results.push(StepResult {
                id: "restart".to_owned(),
                status: StepStatus::Failed,
                text,
            });
        }
        !depends || behind.is_empty()
    }
}

impl<'g> Rollout<'g> {
    fn api_for_leases(&self) -> Option<&'g kube::Client> {
        let has_kubelet = |node: &Node<'_>| {
            node.service(&ProgramId::KUBELET)
                .is_some_and(|it| it.is_supervised())
        };
        if !self.shared.may_start || !self.chosen().any(has_kubelet) {
            return None;
        }
        let tell = |error: &Error| {
            self.shared.tell(format!(
                "Kubelets are checked only by their health port, because {}.",
                error.cause
            ))
        };
        self.shared.access.reachable_api().inspect_err(tell).ok()
    }
}

fn note_done(left: &mut Runbook, nodes: &[Principal], record: Recorder<'_>) -> Result<()> {
    for node in nodes {
        let done = Vec::from_iter(
            left.tasks_of(node)
                .filter(|task| Performer::of(task) == Performer::Node)
                .cloned(),
        );
        done.iter()
            .for_each(|task| left.remove_task(task, Some(node)));
    }
    record(left, nodes)
}

impl Shared<'_> {
    /// Returns whether it is done. One that is unreachable or waits for a person does not hold the others up.
    fn deploy_worker(
        &self,
        node: &mut Node<'_>,
        api: Option<&kube::Client>,
        has_failed: &AtomicBool,
    ) -> bool {
        if let Err(stop) = node.lock().and_then(|()| self.finish(node, api)) {
            let is_harmless = match stop {
                // The change itself may have cut it off.
                Stop::Unreachable(_) => node.result.status == NodeStatus::Planned,
                _ => matches!(stop, Stop::Waiting(_)),
            };
            has_failed.fetch_or(!is_harmless, Ordering::Relaxed);
            if let Some(affected) = self.put_files_back(node, stop) {
                let restarted = self.restart(node, &affected).map(drop);
                self.end_rollback(node, restarted);
            }
        }
        node.unlock();
        node.disconnect_if_many();
        node.result.status == NodeStatus::Done
    }

    /// All that the first pass has left on a node, which for a worker is everything.
    fn finish(&self, node: &mut Node<'_>, api: Option<&kube::Client>) -> Result<(), Stop> {
        node.look()?;
        self.check_endpoint(node)?;
        let (own, id) = (node.own, &ProgramId::KUBELET);
        // A kubelet shows by its lease that it works, and its health port may be closed.
        let unproven = node
            .service(id)
            .filter(|_| node.unproven(Part::Rest).contains(id))
            .cloned();
        let restarts = self.install(node, Part::Rest)?;
        let last_heard =
            |api| heartbeat(api, own.name()).map_err(|cause| Stop::Failed(cause.to_string()));
        // A kubelet that was never heard from, and is not new, does not register under the node's name.
        let mut api = api.filter(|_| {
            restarts
                .iter()
                .chain(&unproven)
                .any(|service| service.id == *id)
        });
        if let Some(client) = api.filter(|_| !own.new_programs.contains(id)) {
            api = last_heard(client).ok().flatten().and(api);
        }
        let running = self.restart(node, &restarts)?;
        let kubelet = running
            .iter()
            .chain(&unproven)
            .find(|service| service.id == *id)
            .and_then(|it| it.process.as_ref());
        if let (Some(api), Some(kubelet)) = (api, kubelet) {
            // The kubelet writes the time by its own node's clock.
            let is_renewed =
                || Ok::<_, Stop>(last_heard(api)?.is_some_and(|time| time >= kubelet.start));
            if !poll(self.settings.timeout, is_renewed, |result| {
                !matches!(result, Ok(false))
            })? {
                let seconds = self.settings.timeout.as_secs();
                return Err(Stop::Unhealthy(format!(
                    "the kubelet did not renew its lease within {seconds} s, so it does not reach the API"
                )));
            }
        }
        node.commit()?;
        self.bar.inc(1);
        Ok(())
    }

    /// A kubelet that moves to an endpoint which does not answer is NotReady within a minute.
    fn check_endpoint(&self, node: &mut Node<'_>) -> Result<(), Stop> {
        let is_running = node
            .service(&ProgramId::KUBELET)
            .is_some_and(|it| it.process.is_some());
        let Some(server) = node
            .own
            .api_server
            .as_ref()
            .filter(|_| self.goal.is_moving_endpoint && is_running)
        else {
            return Ok(());
        };
        let (url, ca) = (
            server.url() + "/livez",
            format!("{}/pki/ca.crt", self.goal.dir()),
        );
        let request = Request {
            pin: None,
            url: &url,
            body: None,
            ca: Some(&ca),
            credentials: &[None],
        };
        let session = node.session()?;
        let answer = poll(
            ENDPOINT_PATIENCE.min(self.settings.timeout),
            || request.send(session),
            Result::is_ok,
        );
        answer.map(drop).map_err(|why| {
            Stop::Failed(format!(
                "the kubelet stays on the former endpoint, because from this node {why}"
            ))
        })
    }
}
