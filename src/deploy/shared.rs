//! What the threads that work on nodes share, and the steps that they take and tell of.

use indicatif::ProgressBar;

use super::access::Access;
use super::goal::Goal;
use super::node::{Node, Part, Stop};
use super::operator::{Operator, Settings};
use super::result::NodeStatus;
use crate::supervisor::Service;
use crate::wording::{counted, listed};

pub(super) struct Shared<'g> {
    pub goal: &'g Goal<'g>,
    pub access: &'g Access,
    pub operator: &'g dyn Operator,
    pub settings: Settings,
    /// Whether there is a cluster to bring up. Otherwise kubeadm, or the operator, has yet to install one.
    pub may_start: bool,
    /// In a cluster that is down there is nothing to protect, and a lone member would wait for the others.
    pub is_all_at_once: bool,
    pub bar: ProgressBar,
}

impl Shared<'_> {
    pub fn tell(&self, text: impl AsRef<str>) {
        self.bar.suspend(|| self.operator.tell(text.as_ref()));
    }

    pub fn install(&self, node: &mut Node<'_>, part: Part) -> Result<Vec<Service>, Stop> {
        let before = node.result.written.len();
        let restarts = node.install(part, self.may_start)?;
        match node.result.written.len() - before {
            0 => {}
            count => self.tell(format!(
                "{}: wrote {}.",
                node.own.name(),
                counted(count, "file")
            )),
        }
        Ok(restarts)
    }

    pub fn restart(&self, node: &mut Node<'_>, services: &[Service]) -> Result<Vec<Service>, Stop> {
        if services.is_empty() {
            return Ok(Vec::new());
        }
        let verb = match services.iter().any(|service| service.process.is_some()) {
            true => "restarting",
            false => "starting",
        };
        self.tell(format!(
            "{}: {verb} {}.",
            node.own.name(),
            listed(services.iter().map(Service::describe))
        ));
        node.restart(services, self.settings.timeout, self.is_all_at_once)
    }

    /// Ends the work on the node. If files were put back, it gives the programs that must restart on them.
    pub fn put_files_back(&self, node: &mut Node<'_>, stop: Stop) -> Option<Vec<Service>> {
        let is_unhealthy = matches!(stop, Stop::Unhealthy(_));
        self.tell(format!("{}: {stop}.", node.own.name()));
        node.end_with(stop);
        match is_unhealthy.then(|| node.restore())? {
            Ok(None) => None,
            Ok(affected) => {
                self.tell(format!("{}: put the old files back.", node.own.name()));
                affected
            }
            Err(stop) => {
                node.note(format!("Its old files could not be put back: {stop}."));
                None
            }
        }
    }

    pub fn end_rollback(&self, node: &mut Node<'_>, restarted: Result<(), Stop>) {
        match restarted {
            Ok(()) => node.result.status = NodeStatus::RolledBack,
            Err(stop) => node.note(format!("Its old files are back, but {stop}.")),
        }
    }
}
