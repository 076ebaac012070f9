//! Restarts this machine's programs one at a time, each healthy before the next.

use std::thread::sleep;
use std::time::Duration;

use itertools::Itertools;
use rustix::io::Errno;
use rustix::process::{Signal, kill_process};
use time::OffsetDateTime;

use super::outcome::{Outcome, POD_REPLACEMENT, gave_up, holds_within, until};
use super::plan::{Daemon, Restart};
use super::processes::{self, Process};
use super::reads::Need;
use super::systemd::{property, systemctl};
use crate::error::{Error, Result};
use crate::formats::text::read_small_file;
use crate::probe::health::HealthCheck;
use crate::scan::Supervisor;
use crate::x509::usable_key_in;

/// Before 1.23 the API server looks for a new certificate once a minute.
const RELOAD: Duration = Duration::from_secs(70);
/// A pod's usual grace period.
const GRACE: Duration = Duration::from_secs(30);
/// How long a unit with no health check must stay up.
const SETTLING: Duration = Duration::from_secs(3);

/// Gives an outcome for each of `restarts`. `daemons` are all of this machine's, and `timeout` is for each.
pub fn run(
    restarts: &[&Restart<'_>],
    daemons: &[&Daemon],
    timeout: Duration,
    tell: &dyn Fn(&str),
) -> Vec<Outcome> {
    let has_pods = restarts.iter().any(|one| one.daemon.is_static_pod());
    let kubelet = daemons
        .iter()
        .copied()
        .find(|one| has_pods && one.runs_static_pods());
    let runner = Runner {
        kubelet,
        timeout,
        tell,
    };
    let old_processes = |one: &&Restart<'_>| {
        Vec::from_iter(
            processes::of(one.daemon)
                .into_iter()
                .filter(|process| process.start < one.changed_at),
        )
    };
    let old = Vec::from_iter(restarts.iter().map(old_processes));
    // A kubelet does not start with an expired certificate, and without it no static pod does.
    let is_down =
        |daemon: &&Daemon| check(daemon).map_or(!is_running(daemon), |check| check.run().is_err());
    let early = kubelet.filter(is_down).map(|_| {
        runner
            .restart_kubelet()
            .map_or_else(failed, |()| Outcome::Restarted)
    });
    let mut has_failed = matches!(early, Some(Outcome::Failed(_)));
    let mut outcomes = Vec::new();
    for (restart, old) in restarts.iter().zip(old) {
        let (daemon, need) = (restart.daemon, restart.need);
        let outcome = match (&early, need) {
            (Some(outcome), _) if kubelet.is_some_and(|own| std::ptr::eq(own, daemon)) => {
                Ok(outcome.clone())
            }
            (Some(Outcome::Failed(why)), _) if outcomes.is_empty() => Ok(Outcome::Failed(format!(
                "the kubelet, which runs it, is down: {why}"
            ))),
            _ if has_failed => Ok(Outcome::NotTried),
            (_, Need::Recreate) => runner.replace_pod(daemon, &old).map(|()| Outcome::Current),
            (_, Need::Reload) if is_running(daemon) && has_reloaded(daemon) => {
                runner.wait(daemon).map(|()| Outcome::Current)
            }
            _ => runner.restart(daemon, need, restart.changed_at),
        };
        has_failed |= outcome.is_err();
        outcomes.push(outcome.unwrap_or_else(failed));
    }
    outcomes
}

fn failed(error: Error) -> Outcome {
    Outcome::Failed(error.to_string())
}

fn check(daemon: &Daemon) -> Option<HealthCheck> {
    let credential = daemon.credential.as_ref().and_then(|(chain, file)| {
        let key = usable_key_in(&read_small_file(file).ok()?, chain[0].public_key())?;
        Some((&chain[..], key))
    });
    HealthCheck::new(daemon.health_url.as_ref()?, credential).ok()
}

fn is_running(daemon: &Daemon) -> bool {
    !processes::of(daemon).is_empty() || check(daemon).is_some_and(|check| check.run().is_ok())
}

fn has_reloaded(daemon: &Daemon) -> bool {
    match check(daemon).zip(daemon.served.as_ref()) {
        Some((check, served)) => holds_within(RELOAD, || check.serves(served)),
        None => true,
    }
}

/// Ends those of its processes as the kubelet would.
fn stop(daemon: &Daemon, is_old: impl Fn(&Process) -> bool) -> Result<()> {
    let old = || processes::of(daemon).into_iter().filter(&is_old);
    for signal in [Signal::TERM, Signal::KILL] {
        for process in old() {
            match kill_process(process.id, signal) {
                Ok(()) | Err(Errno::SRCH) => {}
                Err(cause) => {
                    return Err(Error::new(format!("cannot stop its container: {cause}")));
                }
            }
        }
        if holds_within(GRACE, || old().next().is_none()) {
            return Ok(());
        }
    }
    Err(Error::new("its container does not stop"))
}

struct Runner<'a> {
    /// Of this machine's static pods.
    kubelet: Option<&'a Daemon>,
    timeout: Duration,
    tell: &'a dyn Fn(&str),
}

impl Runner<'_> {
    fn restart(&self, daemon: &Daemon, need: Need, changed_at: OffsetDateTime) -> Result<Outcome> {
        match &daemon.supervisor {
            None if !is_running(daemon) => return Ok(Outcome::NotRunning),
            None => {
                return Err(Error::new(
                    "no unit or manifest for it was found, so restart it yourself",
                ));
            }
            Some(Supervisor::Unit(name)) => {
                let unit = format!("{name}.service");
                let is_off = property(&unit, "ActiveState")? == "inactive"
                    && property(&unit, "UnitFileState")? != "enabled";
                if is_off && !daemon.runs_static_pods() {
                    return Ok(Outcome::NotRunning);
                }
                (self.tell)(&format!("Restarting the unit {name}."));
                if need == Need::RestartWithNewUnit {
                    systemctl(&["daemon-reload"])?;
                }
                // A unit that has failed too often refuses to start. One that is not loaded has nothing to reset.
                let _ = systemctl(&["reset-failed", "--", &unit]);
                self.restart_unit(&unit)?;
            }
            Some(Supervisor::StaticPod { .. }) => {
                return self
                    .restart_pod(daemon, changed_at)
                    .map(|()| Outcome::Restarted);
            }
        }
        self.wait(daemon).map(|()| Outcome::Restarted)
    }

    /// etcd tells systemd that it has started only once it has a quorum, which may be never.
    fn restart_unit(&self, unit: &str) -> Result<()> {
        systemctl(&["restart", "--no-block", "--", unit])?;
        until(self.timeout, || match property(unit, "Job")?.is_empty() {
            true => Ok(()),
            false => Err(gave_up(
                self.timeout,
                format!("systemd is still starting {unit}"),
            )),
        })
    }

    /// The kubelet starts a container again once it has ended. Moving the manifest away would do nothing while the
    /// kubelet has not yet heard from the API server (`deletePod` in pkg/kubelet/kubelet.go).
    fn restart_pod(&self, daemon: &Daemon, changed_at: OffsetDateTime) -> Result<()> {
        let all = processes::of(daemon);
        if all.is_empty() && is_running(daemon) || !all.iter().map(|one| &one.pod).all_equal() {
            return Err(Error::new(
                "kpki cannot tell which container is this program's, so restart it yourself",
            ));
        }
        (self.tell)(&format!("Restarting the static pod of {}.", daemon.program));
        stop(daemon, |process| process.start < changed_at)?;
        self.wait_for_container(daemon)
    }

    /// Until the old pod has gone, it is that one which answers.
    fn replace_pod(&self, daemon: &Daemon, old: &[Process]) -> Result<()> {
        let is_old = |process: &Process| old.iter().any(|one| one.pod == process.pod);
        (self.tell)(&format!(
            "Waiting for the kubelet to replace the pod of {}.",
            daemon.program
        ));
        if !holds_within(POD_REPLACEMENT, || {
            !processes::of(daemon).iter().any(is_old)
        }) {
            self.restart_kubelet()?;
            stop(daemon, is_old)?;
        }
        self.wait_for_container(daemon)
    }

    /// A container that has often failed waits up to five minutes for its next start, unless the kubelet is new.
    fn wait_for_container(&self, daemon: &Daemon) -> Result<()> {
        if !holds_within(GRACE.min(self.timeout), || is_running(daemon)) {
            self.restart_kubelet()?;
        }
        self.wait(daemon)
    }

    fn restart_kubelet(&self) -> Result<()> {
        let restart =
            |kubelet| self.restart(kubelet, Need::RestartWithNewUnit, OffsetDateTime::now_utc());
        match self.kubelet.map(restart).transpose()? {
            Some(Outcome::NotRunning) => Err(Error::new(
                "no unit for the kubelet was found, so start it yourself",
            )),
            _ => Ok(()),
        }
    }

    fn wait(&self, daemon: &Daemon) -> Result<()> {
        (self.tell)(&format!("Waiting for {} to be healthy.", daemon.program));
        let is_active =
            |name: &String| match property(&format!("{name}.service"), "ActiveState")?.as_str() {
                "active" => Ok(()),
                state => Err(Error::new(format!("its unit is {state}"))),
            };
        let check = check(daemon);
        let attempt = || match (&check, &daemon.supervisor) {
            (Some(check), _) => check.run(),
            (None, Some(Supervisor::Unit(name))) => is_active(name)
                .map(|()| sleep(SETTLING))
                .and_then(|()| is_active(name)),
            (None, _)
                if daemon.program.is_unknown && !daemon.is_static_pod() || is_running(daemon) =>
            {
                Ok(())
            }
            (None, _) => Err(Error::new("it has no process")),
        };
        until(self.timeout, attempt).map_err(|error| gave_up(self.timeout, error.cause))
    }
}
