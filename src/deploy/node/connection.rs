//! One node's connection and lock, and what was last seen on it.

use super::obstacle::obstacle;
use super::state::State;
use super::stop::Stop;
use super::work::{ESSENTIAL, Part, Work};
use super::{identity, lock};
use crate::catalog::ProgramId;
use crate::deploy::access::Access;
use crate::deploy::goal::{Goal, NodeGoal};
use crate::deploy::result::{NodeResult, NodeStatus};
use crate::error::{Error, Result};
use crate::progress;
use crate::ssh::{self, Session, in_parallel};
use crate::supervisor::Service;

/// Beyond this many nodes, a worker's connection is closed between its check and its turn.
const MAX_OPEN: usize = 100;

pub struct Node<'g> {
    pub(super) goal: &'g Goal<'g>,
    access: &'g Access,
    pub own: &'g NodeGoal,
    pub(super) session: Option<Session>,
    is_locked: bool,
    /// As it was last seen.
    pub state: Option<State>,
    /// Those of etcd and the API server that were healthy when the node was checked.
    pub was_healthy: Vec<ProgramId>,
    /// Those that got their first files and had not run before.
    pub(super) never_ran: Vec<ProgramId>,
    pub stop: Option<Stop>,
    pub result: NodeResult,
}

impl<'g> Node<'g> {
    /// Looks at these nodes of the goal, and changes nothing.
    pub fn check_all(
        goal: &'g Goal<'g>,
        access: &'g Access,
        nodes: Vec<&'g NodeGoal>,
        parallel: usize,
    ) -> Vec<Self> {
        let bar = progress::bar("Checking the nodes", nodes.len(), true);
        in_parallel(nodes, parallel.min(ssh::Client::USUAL_PARALLEL), |own| {
            let mut node = Self::new(goal, access, own);
            if let Err(stop) = node.check() {
                node.end_with(stop);
            }
            node.disconnect_if_many();
            bar.inc(1);
            node
        })
    }

    /// An error if any host is not its node, is locked, or cannot take its files.
    pub fn ensure_none_refused(nodes: &[Self]) -> Result<()> {
        let refused = nodes
            .iter()
            .filter(|node| matches!(node.stop, Some(Stop::Refused(_))));
        let causes = Vec::from_iter(refused.filter_map(|node| node.result.problem.as_ref()));
        let Some((first, others)) = causes.split_first() else {
            return Ok(());
        };
        let more = Some(others.len())
            .filter(|count| *count > 0)
            .map(|count| format!("; {count} more are refused too"));
        let help = "nothing was changed on any node";
        Err(Error::new(format!("{first}{}", more.unwrap_or_default())).help(help))
    }

    fn new(goal: &'g Goal<'g>, access: &'g Access, own: &'g NodeGoal) -> Self {
        let result = NodeResult {
            node: own.name().clone(),
            status: NodeStatus::Planned,
            written: Vec::new(),
            removed: Vec::new(),
            restarted: Vec::new(),
            problem: None,
            notes: Vec::new(),
        };
        Self {
            goal,
            access,
            own,
            session: None,
            is_locked: false,
            state: None,
            was_healthy: Vec::new(),
            never_ran: Vec::new(),
            stop: None,
            result,
        }
    }

    fn check(&mut self) -> Result<(), Stop> {
        let own = self.own;
        let services = self.look()?.services.all.iter();
        let new = services.filter(|it| it.process.is_none() && own.new_programs.contains(&it.id));
        self.never_ran = new.map(|service| service.id.clone()).collect();
        for id in ESSENTIAL {
            if self.health(&id).is_some_and(|health| health.is_ok()) {
                self.was_healthy.push(id);
            }
        }
        let state = self.state.as_ref().filter(|_| own.is_chosen);
        state
            .and_then(|state| obstacle(self.goal, own, state, &self.was_healthy))
            .map_or(Ok(()), Err)
    }

    /// Connects if need be. Each new connection is checked to lead to this node.
    pub fn session(&mut self) -> Result<&mut Session, Stop> {
        let session = match self.session.take() {
            Some(session) => session,
            None => {
                let login = &self.own.login;
                let mut session = self.access.ssh.connect(login)?;
                if let Some(objection) = identity::objection(&mut session, self.goal, self.own)? {
                    return Err(Stop::Refused(format!(
                        "the host at {} {objection}",
                        login.destination
                    )));
                }
                session
            }
        };
        Ok(self.session.insert(session))
    }

    /// Closes a worker's connection, in a cluster too large to keep them all.
    pub fn disconnect_if_many(&mut self) {
        if self.goal.nodes.len() > MAX_OPEN && !self.own.is_server() {
            self.unlock();
            self.session = None;
        }
    }

    pub fn look(&mut self) -> Result<&State, Stop> {
        let (goal, own) = (self.goal, self.own);
        let state = State::read(self.session()?, goal, own)?;
        Ok(self.state.insert(state))
    }

    /// By what was last seen.
    pub fn work(&self, may_start: bool) -> Option<Work<'_>> {
        Some(Work::of(
            self.goal,
            self.own,
            self.state.as_ref()?,
            may_start,
        ))
    }

    pub fn service(&self, id: &ProgramId) -> Option<&Service> {
        self.state.as_ref()?.services.get(id)
    }

    /// By what was last seen.
    pub fn unproven(&self, part: Part) -> Vec<ProgramId> {
        let seen = self.work(true).zip(self.state.as_ref());
        seen.map(|(work, state)| work.unproven(state, part))
            .unwrap_or_default()
    }

    /// Whether an earlier deploy was cut off while it worked here.
    pub fn was_interrupted(&self) -> bool {
        self.state
            .as_ref()
            .is_some_and(|state| state.unfinished_since.is_some())
    }

    pub fn lock(&mut self) -> Result<(), Stop> {
        if self.is_locked {
            return Ok(());
        }
        let (dir, store) = (self.goal.dir(), &self.access.store);
        if let Some(holder) = lock::take(self.session()?, dir, store)? {
            return Err(Stop::Refused(format!(
                "{} is locked by a deploy from {holder}",
                self.own.name()
            )));
        }
        self.is_locked = true;
        Ok(())
    }

    pub fn unlock(&mut self) {
        if let Some(session) = self.session.as_mut().filter(|_| self.is_locked) {
            // A lock that stays is stale once its shell has ended.
            let _ = lock::release(session, self.goal.dir());
        }
        self.is_locked = false;
    }

    pub fn note(&mut self, note: String) {
        if !self.result.notes.contains(&note) {
            self.result.notes.push(note);
        }
    }

    pub fn end_with(&mut self, stop: Stop) {
        self.result.status = match stop {
            Stop::Unreachable(_) => NodeStatus::Unreachable,
            Stop::Waiting(_) => NodeStatus::Waiting,
            Stop::Refused(_) | Stop::Unhealthy(_) | Stop::Failed(_) => NodeStatus::Failed,
        };
        self.result.problem = Some(match &stop {
            Stop::Unreachable(cause) => format!("ssh {}: {cause}", self.own.login.destination),
            other => other.to_string(),
        });
        self.stop = Some(stop);
    }

    /// Whether it is to be worked on, and nothing has gone wrong.
    pub fn is_due(&self) -> bool {
        self.own.is_chosen && self.stop.is_none()
    }
}

impl Drop for Node<'_> {
    fn drop(&mut self) {
        self.unlock();
    }
}
