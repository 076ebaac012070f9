//! Restarts the programs of nodes that are reached over SSH, one at a time, each healthy before the next.

use std::time::Duration;

use itertools::Itertools;
use time::OffsetDateTime;

use super::outcome::{Outcome, POD_REPLACEMENT, gave_up, holds_within, until};
use super::plan::{Daemon, Observed, Restart};
use super::reads::Need;
use crate::catalog::{Catalog, ProgramId, Service as Served};
use crate::error::{Error, Result};
use crate::invocation::shell_word;
use crate::paths::NodePath;
use crate::remote::Remote;
use crate::scan;
use crate::ssh::{Client, Failure, in_parallel};
use crate::supervisor::{Check, RestartError, Restarter, Service, Supervisor, Unhealthy, discover};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);

/// Asks each remote node when its programs started. A node that is lost has a finding of its own.
pub fn observe(daemons: &mut [Daemon], catalog: &'static Catalog) {
    let remote = daemons.iter_mut().filter(|one| one.remote.is_some());
    let by_node = remote.into_group_map_by(|one| one.folder.clone());
    in_parallel(by_node.into_values(), Client::USUAL_PARALLEL, |own| {
        let remote = own.first()?.remote.clone()?;
        let ids = Vec::from_iter(own.iter().map(|one| one.program.id.clone()));
        let seen = find(&remote, catalog, &ids).ok()?;
        for daemon in own {
            let its = seen.iter().find(|(one, _)| one.id == daemon.program.id);
            daemon.observed = its?.1;
        }
        Some(())
    });
}

fn find(
    remote: &Remote,
    catalog: &'static Catalog,
    ids: &[ProgramId],
) -> Result<Vec<(Service, Observed)>, Failure> {
    remote.with_session(|session| {
        // Taken before the node reads its clock, so that an old process never seems new.
        let asked = OffsetDateTime::now_utc();
        let services = discover(session, catalog, ids)?;
        let skew = asked - services.now;
        let observed = |service: Service| {
            let start = (service.process.as_ref()).and_then(|one| one.start.checked_add(skew));
            (service, Observed { start, skew })
        };
        Ok(services.all.into_iter().map(observed).collect())
    })
}

/// Gives an outcome for each of `restarts`, which are all on remote nodes. `timeout` is for each.
pub fn run_over_ssh(
    restarts: &[&Restart<'_>],
    daemons: &[Daemon],
    catalog: &'static Catalog,
    timeout: Duration,
    tell: &dyn Fn(&str),
) -> Vec<Outcome> {
    let runners = restarts.iter().filter_map(|restart| {
        let Restart { daemon, .. } = restart;
        let is_alike =
            |one: &&Daemon| one.folder == daemon.folder && one.program.id == daemon.program.id;
        Some(Runner {
            restart,
            remote: daemon.remote.as_ref()?,
            has_twin: daemons.iter().filter(is_alike).count() > 1,
            catalog,
            timeout,
            tell,
        })
    });
    let (mut outcomes, mut has_failed) = (Vec::new(), false);
    for (_, runners) in &runners.chunk_by(|one| &one.restart.daemon.program.id) {
        let runners = Vec::from_iter(runners);
        let begun = Vec::from_iter(runners.iter().map(|one| !has_failed && one.begin_if_down()));
        for (runner, is_begun) in runners.iter().zip(begun) {
            let outcome = match is_begun {
                _ if has_failed => Ok(Outcome::NotTried),
                true => runner.wait().map(|()| Outcome::Restarted),
                false => runner.run(),
            };
            has_failed |= outcome.is_err();
            outcomes.push(outcome.unwrap_or_else(|error| Outcome::Failed(error.to_string())));
        }
    }
    outcomes
}

struct Runner<'a> {
    restart: &'a Restart<'a>,
    remote: &'a Remote,
    /// Whether the node runs the same program twice, as kOps does etcd.
    has_twin: bool,
    catalog: &'static Catalog,
    timeout: Duration,
    tell: &'a dyn Fn(&str),
}

impl Runner<'_> {
    fn run(&self) -> Result<Outcome> {
        let Restart { daemon, need, .. } = self.restart;
        if *need == Need::Recreate {
            (self.tell)(&format!(
                "Waiting for the kubelet on {} to replace the pod of {}.",
                daemon.node, daemon.program
            ));
            let is_over = || self.find().map_or(true, |(_, is_new)| is_new);
            if !holds_within(POD_REPLACEMENT, is_over) {
                self.shell("systemctl restart kubelet")?;
            }
        }
        let (service, is_new) = self.find()?;
        if service.process.is_some() && (*need == Need::Reload || *need == Need::Recreate && is_new)
        {
            return self.wait().map(|()| Outcome::Current);
        }
        let has_other_files =
            daemon.supervisor.is_none() && service.is_pod_without(NodePath::kubernetes().as_str());
        if has_other_files || !service.is_wanted() && !daemon.runs_static_pods() {
            return Ok(Outcome::NotRunning);
        }
        self.restart(&service, self.timeout)?.map_err(Error::new)?;
        Ok(Outcome::Restarted)
    }

    /// No member of etcd is healthy without a quorum, so those that are down start together.
    fn begin_if_down(&self) -> bool {
        let Restart { daemon, need, .. } = self.restart;
        let is_down = |service: &Service| {
            let is_due = service.process.is_none()
                || matches!(need, Need::Restart | Need::RestartWithNewUnit);
            is_due && service.is_wanted() && matches!(self.health(service), Ok(Some(Err(_))))
        };
        let found = daemon.program.serves(Served::Etcd).then(|| self.find());
        let down = found.and_then(Result::ok).filter(|(one, _)| is_down(one));
        down.is_some_and(|(service, _)| {
            let result = self.restart(&service, Duration::ZERO);
            matches!(result, Ok(Ok(()) | Err(RestartError::Unhealthy { .. })))
        })
    }

    /// The program as it runs, and whether it has started since its files changed.
    fn find(&self) -> Result<(Service, bool)> {
        let Restart {
            daemon, changed_at, ..
        } = self.restart;
        let id = std::slice::from_ref(&daemon.program.id);
        let (mut service, observed) = find(self.remote, self.catalog, id)?.remove(0);
        let mistaken = || {
            Error::new("kpki cannot tell which process is this program's, so restart it yourself")
        };
        match (&daemon.supervisor, &service.supervisor) {
            _ if self.has_twin => return Err(mistaken()),
            _ if service.process.is_some() => {}
            // Only its files show what should run a program that is down, if that has a name of its own.
            (Some(scan::Supervisor::StaticPod { .. }), _) => {
                service.supervisor = Supervisor::StaticPod
            }
            (Some(scan::Supervisor::Unit(name)), Supervisor::Unknown) => {
                let name = format!("{name}.service");
                let state = self.shell(&format!(
                    "systemctl is-active -- {} || true",
                    shell_word(&name)
                ))?;
                let (is_wanted, active_since) = (state.trim() != "inactive", None);
                service.supervisor = Supervisor::Unit {
                    name,
                    is_wanted,
                    active_since,
                };
            }
            _ => {}
        }
        Ok((
            service,
            observed.start.is_some_and(|start| start >= *changed_at),
        ))
    }

    fn restart(&self, service: &Service, timeout: Duration) -> Result<Result<(), RestartError>> {
        let Restart { daemon, need, .. } = self.restart;
        (self.tell)(&format!(
            "Restarting {} on {}.",
            service.describe(),
            daemon.node
        ));
        if *need == Need::RestartWithNewUnit {
            self.shell("systemctl daemon-reload")?;
        }
        Ok(self.remote.with_session(|session| {
            let catalog = self.catalog;
            let mut restarter = Restarter {
                is_cluster_down: false,
                session,
                catalog,
                timeout,
            };
            match restarter.restart(&[(service, self.check())]) {
                Err(RestartError::Shell(failure)) => Err(failure),
                result => Ok(result.map(drop)),
            }
        })?)
    }

    fn wait(&self) -> Result<()> {
        let daemon = self.restart.daemon;
        (self.tell)(&format!(
            "Waiting for {} on {} to be healthy.",
            daemon.program, daemon.node
        ));
        // An error, such as a lost connection, ends the wait at once.
        let attempt = || match self
            .find()
            .and_then(|(own, _)| Ok((self.health(&own)?, own)))
        {
            Err(error) => Ok(Err(error)),
            Ok((Some(Err(why)), _)) => Err(why.to_string()),
            Ok((None, own)) if own.process.is_none() => Err("it has no process".to_owned()),
            Ok(_) => Ok(Ok(())),
        };
        until(self.timeout, attempt).map_err(|why| gave_up(self.timeout, why))?
    }

    fn health(&self, service: &Service) -> Result<Option<Result<(), Unhealthy>>, Failure> {
        self.remote
            .with_session(|session| match self.check().run(session, service) {
                Some(Err(Unhealthy::Lost(failure))) => Err(failure),
                health => Ok(health),
            })
    }

    fn check(&self) -> Check {
        let daemon = self.restart.daemon;
        let (url, pair) = (daemon.health_url.clone(), daemon.pair_on_node.clone());
        Check { url, pair }
    }

    fn shell(&self, script: &str) -> Result<String, Failure> {
        (self.remote).with_session(|session| session.text(script, COMMAND_TIMEOUT))
    }
}
