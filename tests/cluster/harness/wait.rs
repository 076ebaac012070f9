//! Waiting on conditions. No test waits for a fixed time.

use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant};

/// Many times what any step takes on a busy machine: only a broken cluster waits this long.
const DEADLINE: Duration = Duration::from_secs(240);

/// Repeats `attempt` until it succeeds. At the deadline the test fails with the last error.
#[track_caller]
pub fn wait_for<T>(what: &str, mut attempt: impl FnMut() -> Result<T, String>) -> T {
    let start = Instant::now();
    let mut pause = Duration::from_millis(50);
    loop {
        match attempt() {
            Ok(value) => return value,
            Err(error) if start.elapsed() > DEADLINE => {
                panic!("gave up waiting for {what}: {error}")
            }
            Err(_) => thread::sleep(pause),
        }
        pause = (pause * 2).min(Duration::from_millis(500));
    }
}

/// Says what the test is doing, so that a failure can be placed in the programs' logs.
pub fn progress(what: &str) {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    eprintln!("  [{:5.1}s] {what}", START.elapsed().as_secs_f32());
}
