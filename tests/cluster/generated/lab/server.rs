//! A running program, and waiting until it shows what it does.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use itertools::Itertools;

use super::probe::Stop;
use crate::generated::outcome::Outcome;
use crate::generated::program::Id;
use crate::generated::render::Launch;
use crate::harness::{Host, Process};
use crate::programs::{self, Release};

/// Reaching it fails the case as unclear. It never counts as a refusal.
const DEADLINE: Duration = Duration::from_secs(120);

/// It is killed when it is dropped.
pub struct Server(Option<Process>);

impl Server {
    pub fn start(host: &Host, launch: &Launch) -> Self {
        let name = launch.id.name();
        let binary = match launch.id {
            Id::Etcd => Release::NewEtcd.path(name),
            _ => programs::path(name),
        };
        // Without its settings, etcd keeps its data in the working folder.
        let mut command = host.command("env");
        command
            .arg("--chdir=/var/lib")
            .arg(binary)
            .args(&launch.flags);
        command.envs(launch.variables.iter().cloned());
        Self::run(&format!("{}-{name}", host.node.name), &mut command)
    }

    pub fn run(name: &str, command: &mut Command) -> Self {
        Self(Some(Process::start(name, command)))
    }

    pub fn log(&self) -> String {
        self.0.as_ref().unwrap().log()
    }

    /// From now on, its log starts here.
    pub fn forget_log(&mut self) {
        self.0.as_mut().unwrap().forget_log();
    }

    pub fn has_exited(&mut self) -> bool {
        self.0.as_mut().unwrap().has_exited()
    }

    /// Repeats `attempt`, which gets the log so far, until it is no longer pending or the program has exited.
    pub fn until<T>(
        &mut self,
        mut attempt: impl FnMut(&str) -> Result<T, Stop>,
    ) -> Result<T, Stop> {
        let start = Instant::now();
        loop {
            let began = Instant::now();
            let result = attempt(&self.log());
            if self.has_exited() {
                return Err(Stop::Seen(Outcome::Exits(last_words(&self.log()))));
            }
            match result {
                // The pause leaves the program at least half of the time.
                Err(Stop::Pending(_)) if start.elapsed() < DEADLINE => {
                    thread::sleep(
                        (began.elapsed() * 2)
                            .clamp(Duration::from_millis(20), Duration::from_millis(300)),
                    );
                }
                result => return result,
            }
        }
    }

    pub fn await_line(&mut self, text: &str) -> Result<(), Stop> {
        self.until(|log| has_line(log, text))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.0.take().unwrap().kill();
    }
}

pub fn has_line(log: &str, text: &str) -> Result<(), Stop> {
    let pending = || {
        Stop::Pending(format!(
            "the log has no {text:?}, and ends in {}",
            last_words(log)
        ))
    };
    log.contains(text).then_some(()).ok_or_else(pending)
}

/// The line that most likely says why a program ended: usage text or a stack may follow it.
fn last_words(log: &str) -> String {
    let reasons = [
        "command failed",
        "Error: ",
        "\"level\":\"fatal\"",
        "panic: ",
        "invalid ",
        "flag provided",
        "failed to verify flags",
    ];
    let is_reason = |line: &&str| {
        line.starts_with('F') && !line.starts_with("Flag")
            || reasons.iter().any(|reason| line.contains(reason))
    };
    let lines: Vec<_> = log.lines().collect();
    let start = lines
        .iter()
        .rposition(is_reason)
        .unwrap_or(lines.len().saturating_sub(1));
    // klog puts a long error on the next line.
    let count = if lines.get(start).is_some_and(|line| line.ends_with("=<")) {
        2
    } else {
        1
    };
    format!("{:.500}", lines[start..].iter().take(count).join(""))
}
