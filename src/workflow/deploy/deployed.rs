//! What a deploy did, or would do.

use std::collections::HashMap;

use itertools::Itertools;

use super::options::Options;
use crate::deploy::{NodeResult, NodeStatus, StepResult, StepStatus};
use crate::finding::{Finding, Severity};
use crate::runbook::Step;

#[derive(Default)]
pub struct Deployed {
    pub dry_run: bool,
    pub messages: Vec<String>,
    pub nodes: Vec<NodeResult>,
    pub steps: Vec<StepResult>,
    /// Errors in the store, or at a gate of a rotation.
    pub findings: Vec<Finding>,
    /// What `pending` lists afterwards.
    pub runbook: Vec<Step>,
    pub is_declined: bool,
    /// The operator does not want the next step of a rotation yet.
    pub is_paused: bool,
    /// The command that goes on from here.
    pub next: Option<String>,
}

impl Deployed {
    /// Whether all that was asked for is done, or in a dry run could be.
    pub fn is_complete(&self) -> bool {
        let is_fine = |node: &NodeResult| {
            node.status == NodeStatus::Done || self.dry_run && node.problem.is_none()
        };
        !self.is_declined
            && !self.is_paused
            && self.nodes.iter().all(is_fine)
            && self.steps.iter().all(|it| it.status != StepStatus::Failed)
            && self
                .findings
                .iter()
                .all(|finding| finding.severity != Severity::Error)
            && (self.dry_run || self.runbook.is_empty())
    }

    /// The ids of the steps that this deploy came to, and that a person has not confirmed.
    pub fn awaited(&self) -> Vec<&str> {
        let has_run = !self.dry_run && !self.is_declined;
        let steps = self.steps.iter();
        let waiting = steps.filter(|step| has_run && step.status == StepStatus::Waiting);
        waiting.map(|step| step.id.as_str()).unique().collect()
    }

    pub fn go_on_with(&mut self, command: &str, options: &Options) {
        let mut next = options.repeated(command);
        if let ids @ [_, ..] = &self.awaited()[..] {
            next += &format!(" --confirm {}", ids.join(","));
        }
        self.next = Some(next);
    }

    /// Adds a later deploy, whose result for a node replaces the earlier one.
    pub fn append(&mut self, mut later: Self) {
        let mut earlier =
            HashMap::<_, _>::from_iter(self.nodes.drain(..).map(|node| (node.node.clone(), node)));
        for node in &mut later.nodes {
            earlier
                .remove(&node.node)
                .into_iter()
                .for_each(|before| node.include(before));
        }
        later.nodes.extend(earlier.into_values());
        later.nodes.sort_by(|a, b| a.node.cmp(&b.node));
        later.steps.splice(0..0, self.steps.drain(..));
        let messages = self.messages.drain(..).chain(later.messages);
        later.messages = messages.unique().collect();
        *self = later;
    }
}
