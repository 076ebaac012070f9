//! The options of `deploy`, which `ca rotate run` takes too.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use itertools::Itertools;

use crate::deploy::Settings;
use crate::error::{Error, Result};
use crate::invocation::{shell_path, shell_word};
use crate::lifetime::Lifetime;
use crate::runbook::Task;

#[derive(clap::Args)]
pub struct Options {
    /// Only this node's steps, and none for the whole cluster; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub node: Vec<String>,
    /// Carry out the plan without asking. Manual steps still need --confirm
    #[arg(short, long)]
    pub yes: bool,
    /// Confirm that the manual step with this id is done, or with `all` that every one is
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = parse_step_id)]
    pub confirm: Vec<String>,
    /// Restart the Deployments, StatefulSets and DaemonSets whose pods started before a new CA, or before a new version of their workload's Secret
    #[arg(long)]
    pub restart_workloads: bool,
    /// How many workers are changed at once
    #[arg(long, value_name = "N", default_value = USUAL_PARALLEL)]
    pub parallel: NonZeroUsize,
    /// How long to wait for a program to be healthy, and for each step inside the cluster
    #[arg(long, value_name = "SPAN", default_value = USUAL_TIMEOUT)]
    pub timeout: Lifetime,
    /// The kubeconfig for the Kubernetes API [default: the store's admin.conf]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

pub const EVERY_STEP: &str = "all";
const USUAL_PARALLEL: &str = "10";
const USUAL_TIMEOUT: &str = "5m";
pub(super) const RESTART_WORKLOADS: &str = "--restart-workloads";

impl Options {
    /// `command` with these options, so that it does the same. What was confirmed is recorded, and is not repeated.
    pub(super) fn repeated(&self, command: &str) -> String {
        let nodes = self
            .node
            .iter()
            .map(|it| format!("--node {}", shell_word(it)));
        let others = [
            (self.kubeconfig.as_ref()).map(|file| format!("--kubeconfig {}", shell_path(file))),
            (USUAL_PARALLEL.parse() != Ok(self.parallel))
                .then(|| format!("--parallel {}", self.parallel)),
            (USUAL_TIMEOUT.parse() != Ok(self.timeout))
                .then(|| format!("--timeout {}", self.timeout)),
            self.restart_workloads.then(|| RESTART_WORKLOADS.to_owned()),
            self.yes.then(|| "--yes".to_owned()),
        ];
        itertools::chain!([command.to_owned()], nodes, others.into_iter().flatten()).join(" ")
    }

    pub(super) fn settings(&self) -> Settings {
        Settings {
            parallel: self.parallel.get(),
            timeout: self.timeout.duration().unsigned_abs(),
            restarts_workloads: self.restart_workloads,
            is_whole: self.node.is_empty(),
        }
    }
}

fn parse_step_id(text: &str) -> Result<String> {
    let known = || Task::CONFIRMABLE_IDS.into_iter().chain([EVERY_STEP]);
    let id = known().find(|id| id.eq_ignore_ascii_case(text.trim()));
    id.map(str::to_owned)
        .ok_or_else(|| Error::unknown("step", text, known()))
}
