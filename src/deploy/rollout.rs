//! A deploy as its list of steps, and the record of how far it has come.

use std::time::Instant;

use indicatif::ProgressBar;

use super::access::Access;
use super::goal::Goal;
use super::node::{Node, Part};
use super::operator::{Operator, Settings};
use super::performer::Performer;
use super::result::{NodeResult, NodeStatus, Notice, StepResult, StepStatus};
use super::shared::Shared;
use crate::catalog::ProgramId;
use crate::error::Result;
use crate::principal::{Principal, Role};
use crate::progress;
use crate::runbook::{Runbook, Step, Task};
use crate::wording::listed;

/// Takes the tasks that are left, and the principals that now have their files.
pub type Recorder<'a> = &'a dyn Fn(&Runbook, &[Principal]) -> Result<()>;

pub struct Rollout<'g> {
    pub(super) shared: Shared<'g>,
    /// The control plane and etcd.
    pub(super) servers: Vec<Node<'g>>,
    pub(super) workers: Vec<Node<'g>>,
    pub(super) steps: &'g [Step],
    pub(super) left: Runbook,
    pub(super) results: Vec<StepResult>,
    pub notices: Vec<Notice>,
    /// When an API server last became ready.
    pub(super) api_ready: Option<Instant>,
}

impl<'g> Rollout<'g> {
    /// Checks every node, and changes nothing. `steps` are those of the goal's runbook.
    pub fn prepare(
        goal: &'g Goal<'g>,
        access: &'g Access,
        steps: &'g [Step],
        operator: &'g dyn Operator,
        settings: Settings,
    ) -> Result<Self> {
        let nodes = Node::check_all(goal, access, goal.nodes.iter().collect(), settings.parallel);
        Node::ensure_none_refused(&nodes)?;
        let (mut servers, workers): (Vec<_>, Vec<_>) =
            nodes.into_iter().partition(|node| node.own.is_server());
        servers.sort_by_key(turn);
        let may_start = may_start(&servers);
        let is_all_at_once = is_all_at_once(goal, access, &servers);
        let shared = Shared {
            goal,
            access,
            operator,
            settings,
            may_start,
            is_all_at_once,
            bar: ProgressBar::hidden(),
        };
        let left = goal.runbook.clone();
        Ok(Self {
            shared,
            servers,
            workers,
            steps,
            left,
            results: Vec::new(),
            notices: Vec::new(),
            api_ready: None,
        })
    }

    /// What it would do on each node that it would touch or cannot.
    pub fn planned_nodes(&self) -> Vec<NodeResult> {
        let planned = |node: &Node<'_>| {
            let mut result = node.result.clone();
            if let Some(work) = node.work(self.shared.may_start).filter(|_| node.is_due()) {
                result.restarted = work
                    .restarts
                    .iter()
                    .map(|service| service.id.clone())
                    .collect();
                result.removed = work.removals.iter().map(|file| file.path.clone()).collect();
                result.notes.clone_from(&work.notes);
                let (removed, written): (Vec<_>, Vec<_>) = work
                    .into_changes(node.own, Part::Rest)
                    .into_iter()
                    .partition(|it| it.is_removal());
                result.written = written.into_iter().map(|change| change.path).collect();
                result
                    .removed
                    .extend(removed.into_iter().map(|change| change.path));
            }
            result
        };
        self.chosen().map(planned).collect()
    }

    /// The steps that are not a node's own.
    pub fn planned_steps(&self) -> Vec<StepResult> {
        let first_rbac = self
            .is_first()
            .then_some(&Task::Rbac)
            .filter(|task| !self.left.has(task));
        let first_rbac = first_rbac.and_then(|task| {
            Some((
                task,
                Performer::of(task).title()?.to_owned(),
                StepStatus::Planned,
            ))
        });
        let planned = self
            .chosen_steps()
            .filter_map(|step| match Performer::of(&step.task) {
                Performer::Node => None,
                Performer::Kpki(title) => {
                    Some((&step.task, titled(title, step), StepStatus::Planned))
                }
                Performer::Person => Some((&step.task, step.summary.clone(), StepStatus::Waiting)),
                Performer::Nobody => None,
            });
        let result = |(task, text, status)| StepResult::new(task, status, text);
        first_rbac.into_iter().chain(planned).map(result).collect()
    }

    /// What the operator should know before agreeing. With `restarts_all`, later deploys restart every program.
    pub fn warnings(&self, restarts_all: bool) -> Vec<String> {
        let restarts = |id: &ProgramId| {
            let works = self
                .servers
                .iter()
                .filter(|node| node.is_due())
                .filter_map(|node| node.work(true));
            restarts_all
                || works
                    .flat_map(|work| work.restarts)
                    .any(|it| it.id == *id && it.process.is_some())
        };
        let count = |role| self.shared.goal.inventory.with_role(role).count();
        if self.shared.is_all_at_once {
            let is_any = restarts(&ProgramId::ETCD) || restarts(&ProgramId::API_SERVER);
            return Vec::from_iter(is_any.then(|| "The cluster is down, or its CAs were replaced in one step. So all of the control plane restarts at once, and no file is put back after a failure.".to_owned()));
        }
        let mut api_servers = self
            .servers
            .iter()
            .filter_map(|node| node.service(&ProgramId::API_SERVER));
        let is_undrained = api_servers
            .any(|it| it.process.is_some() && it.setting("shutdown-delay-duration").is_none());
        let warnings = [
            (
                is_undrained && count(Role::ControlPlane) > 1 && restarts(&ProgramId::API_SERVER),
                "An API server without --shutdown-delay-duration stops before the load balancer notices, so clients must retry the connections that were just being opened.",
            ),
            (
                count(Role::Etcd) < 3 && restarts(&ProgramId::ETCD),
                "etcd has fewer than three members, so the API stops while one restarts.",
            ),
            (
                count(Role::ControlPlane) < 2 && restarts(&ProgramId::API_SERVER),
                "There is one API server, so the API stops while it restarts.",
            ),
        ];
        warnings
            .into_iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, text)| text.to_owned())
            .collect()
    }

    /// Goes on as far as it safely can. An error means that nothing more could be recorded.
    pub fn run(&mut self, record: Recorder<'_>) -> Result<()> {
        for node in self.servers.iter_mut().filter(|node| node.state.is_some()) {
            if let Err(stop) = node.lock() {
                node.end_with(stop);
            }
        }
        Node::ensure_none_refused(&self.servers)
            .map_err(|error| error.help("nothing was changed; wait until that deploy has ended"))?;
        let turns = self.chosen().count()
            + self
                .servers
                .iter()
                .filter(|node| node.own.is_chosen)
                .count();
        self.shared.bar = progress::bar("Deploying", turns, true);
        let is_first = self.is_first();
        let goes_on = self.first_steps(record)?
            && self.deploy_control_plane()
            && self.apply_rbac(is_first)
            && self.deploy_kubelets(record)?;
        self.shared.bar.finish_and_clear();
        if self.left.all_at_once != self.shared.goal.runbook.all_at_once {
            record(&self.left, &[])?;
        }
        if goes_on {
            self.last_steps(record)?;
        }
        Ok(())
    }

    pub fn into_results(mut self) -> (Vec<NodeResult>, Vec<StepResult>) {
        let steps = std::mem::take(&mut self.results);
        (
            self.chosen().map(|node| node.result.clone()).collect(),
            steps,
        )
    }

    pub(super) fn succeed(&mut self, task: &Task, text: String) {
        self.results
            .push(StepResult::new(task, StepStatus::Done, text));
    }

    pub(super) fn fail(&mut self, task: &Task, text: String) {
        self.results
            .push(StepResult::new(task, StepStatus::Failed, text));
    }

    pub(super) fn chosen(&self) -> impl Iterator<Item = &Node<'g>> {
        self.servers
            .iter()
            .chain(&self.workers)
            .filter(|node| node.own.is_chosen)
    }

    /// With `--node`, only the steps for those nodes.
    pub(super) fn chosen_steps(&self) -> impl Iterator<Item = &'g Step> + use<'g> {
        let (goal, is_whole) = (self.shared.goal, self.shared.settings.is_whole);
        let is_chosen = move |name| {
            goal.nodes
                .iter()
                .any(|own| own.is_chosen && own.name() == name)
        };
        self.steps
            .iter()
            .filter(move |step| is_whole || step.nodes.iter().any(is_chosen))
    }

    /// Whether this deploy starts an API server on its first files.
    fn is_first(&self) -> bool {
        let id = &ProgramId::API_SERVER;
        let mut servers = self.servers.iter().filter(|node| node.is_due());
        servers.any(|node| {
            node.own.new_programs.contains(id)
                && node.service(id).is_some_and(|it| it.is_supervised())
        })
    }

    /// The nodes with a runbook's work that are not done.
    pub(super) fn behind(&self, is_meant: impl Fn(&Node<'_>) -> bool) -> String {
        let nodes = self
            .servers
            .iter()
            .chain(&self.workers)
            .filter(|node| is_meant(node));
        let is_behind = |node: &&Node<'_>| match node.own.is_chosen {
            true => node.stop.is_some() || node.result.status == NodeStatus::Planned,
            false => node.own.tasks.contains(&Task::Copy),
        };
        listed(nodes.filter(is_behind).map(|node| node.own.name()))
    }
}

/// A node that was left half done, or whose member is down, comes first: the others need it back.
fn turn(server: &Node<'_>) -> impl Ord + use<> {
    let (own, healthy) = (server.own, &server.was_healthy);
    let mut tasks = own.tasks.iter();
    let is_joining = tasks.any(|task| matches!(task, Task::EtcdMemberAdd { .. }));
    let is_up = own.node.has(Role::Etcd) == healthy.contains(&ProgramId::ETCD);
    (
        !server.was_interrupted(),
        is_joining,
        is_up,
        own.node.has(Role::ControlPlane),
        healthy.len(),
    )
}

/// See [`Shared::may_start`].
fn may_start(servers: &[Node<'_>]) -> bool {
    let all = servers.iter();
    let api_servers = Vec::from_iter(all.filter_map(|node| node.service(&ProgramId::API_SERVER)));
    api_servers.is_empty()
        || api_servers
            .iter()
            .any(|it| it.is_supervised() || it.is_wanted())
}

/// See [`Shared::is_all_at_once`].
fn is_all_at_once(goal: &Goal<'_>, access: &Access, servers: &[Node<'_>]) -> bool {
    // The API has the last word, in case the nodes' programs are set up so that no health check works.
    let is_down = || {
        servers.iter().all(|node| node.was_healthy.is_empty()) && access.reachable_api().is_err()
    };
    // The runbook may have been followed by hand, and not recorded.
    let must_rejoin = |node: &Node<'_>| {
        node.work(true)
            .is_some_and(|work| work.restarts.iter().any(|it| it.is_control_plane()))
    };
    servers.iter().any(Node::is_due)
        && (goal.runbook.all_at_once && servers.iter().any(must_rejoin) || is_down())
}

/// `Delete the Node object (w2).`
pub(super) fn titled(title: &str, step: &Step) -> String {
    match step.principals.is_empty() || step.task == Task::Rbac {
        true => format!("{title}."),
        false => format!("{title} ({}).", listed(&step.principals)),
    }
}
