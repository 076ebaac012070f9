//! Carries out a runbook: on the nodes over SSH, and inside the cluster through the API.
//!
//! What a node needs is worked out from what is seen on it, just before each change. That is why a deploy can be
//! cut off anywhere and run again, and why the same comparison serves as the gate of a rotation.

mod access;
mod cluster;
mod control_plane;
mod etcd;
mod gate;
mod goal;
mod node;
mod operator;
mod performer;
mod result;
mod rollout;
mod shared;
mod steps;
mod workers;
mod workloads;

pub use access::{Access, given_credentials};
pub use gate::{Gate, Strictness};
pub use goal::{Choice, Goal};
#[cfg(any(fuzzing, test))]
pub use node::{fuzz, key_id_of};
pub use operator::{Operator, Settings};
pub use result::{NodeResult, NodeStatus, Notice, StepResult, StepStatus};
pub use rollout::Rollout;

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Repeats `attempt` until its result `is_final`, or the time is up.
pub fn poll<T>(
    timeout: Duration,
    mut attempt: impl FnMut() -> T,
    is_final: impl Fn(&T) -> bool,
) -> T {
    let (start, mut pause) = (Instant::now(), Duration::from_millis(200));
    loop {
        let result = attempt();
        if is_final(&result) || start.elapsed() >= timeout {
            return result;
        }
        sleep(pause);
        pause = (2 * pause).min(Duration::from_secs(3));
    }
}
