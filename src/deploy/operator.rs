//! What the operator decides: the settings of a deploy, and whether a manual step is done.

use std::time::Duration;

/// Whoever runs the deploy.
pub trait Operator: Sync {
    fn tell(&self, text: &str);
    /// Whether a step for a person is done.
    fn is_done(&self, id: &str, text: &str) -> bool;
}

#[derive(Clone, Copy)]
pub struct Settings {
    pub parallel: usize,
    /// For each wait.
    pub timeout: Duration,
    pub restarts_workloads: bool,
    /// With `--node`, the steps for the whole cluster are left.
    pub is_whole: bool,
}
