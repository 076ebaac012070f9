//! How a restart ends, and the waiting for that, on this machine and over SSH alike.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::error::{Error, Result};

const POLL: Duration = Duration::from_millis(250);

/// A pod's usual grace period, and the kubelet's fileCheckFrequency.
pub(super) const POD_REPLACEMENT: Duration = Duration::from_secs(50);

#[derive(Clone, PartialEq, Eq)]
pub enum Outcome {
    Restarted,
    /// It has the new files without a restart by kpki.
    Current,
    /// It is stopped on purpose, or nothing shows that it runs here.
    NotRunning,
    Failed(String),
    /// An earlier one failed.
    NotTried,
}

pub(super) fn holds_within(timeout: Duration, condition: impl Fn() -> bool) -> bool {
    until(timeout, || condition().then_some(()).ok_or(())).is_ok()
}

/// Gives the last error once the time is up.
pub(super) fn until<T, E>(timeout: Duration, attempt: impl Fn() -> Result<T, E>) -> Result<T, E> {
    let start = Instant::now();
    loop {
        match attempt() {
            Err(_) if start.elapsed() < timeout => sleep(POLL),
            result => return result,
        }
    }
}

pub(super) fn gave_up(timeout: Duration, why: String) -> Error {
    let seconds = timeout.as_secs();
    Error::new(format!("it was not healthy after {seconds} s: {why}"))
}
