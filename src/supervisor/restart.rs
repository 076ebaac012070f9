//! Restarts programs in the way that their supervisor allows, and waits until they are healthy.

use std::mem;
use std::thread::sleep;
use std::time::{Duration, Instant};

use super::discover::discover;
use super::health::{Check, Unhealthy};
use super::service::{Service, Supervisor};
use crate::catalog::{Catalog, ProgramId};
use crate::invocation::shell_word;
use crate::lifetime::Lifetime;
use crate::ssh::{Failure, Session};

const POLL: Duration = Duration::from_millis(400);
/// A pod's usual grace period.
const GRACE: Duration = Duration::from_secs(30);
/// An API server stops listening at once, and then waits a minute for watches that never end. Other requests are
/// done within this time.
const API_SERVER_GRACE: Duration = Duration::from_secs(5);
/// A container that has often ended waits up to five minutes for its next start, unless the kubelet is new.
const BACK_OFF: Duration = Duration::from_secs(25);
/// How long a program with no health check must stay up.
const SETTLING: Duration = Duration::from_secs(1);
/// A kubelet that refuses its settings or its certificate has exited by then.
const KUBELET_SETTLING: time::Duration = time::Duration::seconds(3);
/// For the answer to arrive after a command's own timeout.
const MARGIN: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, thiserror::Error)]
pub enum RestartError {
    #[error("{program} was not healthy after {} s: {why}", .waited.as_secs())]
    Unhealthy {
        program: ProgramId,
        waited: Duration,
        why: String,
    },
    #[error("{0} runs, but neither as a systemd unit nor as a static pod, so restart it yourself")]
    Unsupervised(ProgramId),
    #[error(
        "the kubelet does not stay up, so no static pod was restarted: it would not start again"
    )]
    NoKubelet,
    #[error(transparent)]
    Shell(#[from] Failure),
}

pub struct Restarter<'a> {
    pub session: &'a mut Session,
    pub catalog: &'static Catalog,
    /// For each program to become healthy.
    pub timeout: Duration,
    pub is_cluster_down: bool,
}

impl Restarter<'_> {
    /// Restarts these together, or starts those that are down, and gives them as they run afterwards.
    pub fn restart(
        &mut self,
        services: &[(&Service, Check)],
    ) -> Result<Vec<Service>, RestartError> {
        let mut has_check = Vec::new();
        for (service, check) in services {
            if !service.is_supervised() {
                return Err(RestartError::Unsupervised(service.id.clone()));
            }
            has_check.push(self.has_check(service, check));
        }
        if services
            .iter()
            .any(|(service, _)| service.supervisor == Supervisor::StaticPod)
        {
            self.ensure_kubelet()?;
        }
        let start = Instant::now();
        for (service, _) in services {
            self.begin(service)?;
        }
        let all = services.iter().zip(has_check);
        all.map(|((old, check), has_check)| self.wait(old, has_check.then_some(check), start))
            .collect()
    }

    /// A kubelet's configuration file may move or close its health port, and its flags do not show that.
    fn has_check(&mut self, service: &Service, check: &Check) -> bool {
        let is_closed = !service.is_control_plane()
            && service.supervisor.is_active_unit()
            && matches!(
                check.run(self.session, service),
                Some(Err(Unhealthy::Silent(_)))
            );
        !is_closed && check.url(service).is_some()
    }

    fn begin(&mut self, service: &Service) -> Result<(), Failure> {
        match (&service.supervisor, &service.process) {
            // An API server that has lost etcd does not stop until systemd's timeout.
            (Supervisor::Unit { name, .. }, Some(process))
                if self.is_cluster_down && service.id == ProgramId::API_SERVER =>
            {
                self.restart_unit(name)?;
                self.kill_after(process.id, API_SERVER_GRACE)
            }
            (Supervisor::Unit { name, .. }, _) => self.restart_unit(name),
            (_, Some(process)) => self.end_container(process.id, grace(service)),
            (_, None) => Ok(()),
        }
    }

    /// etcd tells systemd that it has started only once it has a quorum, so this does not wait. A unit that has
    /// failed too often refuses to start.
    fn restart_unit(&mut self, name: &str) -> Result<(), Failure> {
        let unit = shell_word(name);
        let script = format!(
            "systemctl reset-failed -- {unit} 2>/dev/null || true\nsystemctl restart --no-block -- {unit}"
        );
        self.session.run(&script, MARGIN).map(drop)
    }

    /// The kubelet starts a container again once it has ended. Moving the manifest away would leave the pod
    /// stopped if the connection were lost, and does nothing while the kubelet has not heard from the API server
    /// (`deletePod` in pkg/kubelet/kubelet.go).
    fn end_container(&mut self, id: u32, grace: Duration) -> Result<(), Failure> {
        self.session
            .run(&format!("kill {id} 2>/dev/null || true"), MARGIN)?;
        self.kill_after(id, grace)
    }

    fn kill_after(&mut self, id: u32, grace: Duration) -> Result<(), Failure> {
        let seconds = grace.as_secs();
        let script = format!(
            "left={seconds}\nwhile sleep 1; [ -e /proc/{id}/exe ]; do [ $((left -= 1)) -gt 0 ] || {{ kill -9 {id} || true; break; }}; done"
        );
        self.session.run(&script, 2 * grace + MARGIN).map(drop)
    }

    fn wait(
        &mut self,
        old: &Service,
        check: Option<&Check>,
        start: Instant,
    ) -> Result<Service, RestartError> {
        let (mut settling, mut down_since) = (None, Some(Instant::now()));
        // It may have come up while another program was waited for.
        let mut pause = POLL.saturating_sub(start.elapsed());
        loop {
            sleep(mem::replace(&mut pause, POLL));
            let new = self.find(&old.id)?;
            let why = match check {
                _ if !has_restarted(old, &new) => {
                    settling = None;
                    if old.supervisor == Supervisor::StaticPod
                        && down_since
                            .take_if(|since| since.elapsed() > BACK_OFF)
                            .is_some()
                    {
                        self.restart_kubelet()?;
                    }
                    format!("{} has not started", old.describe())
                }
                Some(check) => match check.run(self.session, &new) {
                    Some(Err(Unhealthy::Lost(failure))) => return Err(failure.into()),
                    Some(Err(why)) => why.to_string(),
                    Some(Ok(())) | None => return Ok(new),
                },
                None if new
                    .process
                    .as_ref()
                    .is_some_and(|it| new.seen_at - it.start >= SETTLING) =>
                {
                    return Ok(new);
                }
                None => match settling.take() {
                    Some((first, since)) if !has_restarted(&first, &new) => {
                        if Instant::now() >= since + SETTLING {
                            return Ok(new);
                        }
                        settling = Some((first, since));
                        continue;
                    }
                    _ => {
                        settling = Some((new, Instant::now()));
                        "it keeps starting again".to_owned()
                    }
                },
            };
            if start.elapsed() > self.timeout {
                let (program, waited) = (old.id.clone(), self.timeout);
                return Err(RestartError::Unhealthy {
                    program,
                    waited,
                    why,
                });
            }
        }
    }

    fn find(&mut self, id: &ProgramId) -> Result<Service, Failure> {
        let mut found = discover(self.session, self.catalog, std::slice::from_ref(id))?;
        Ok(found.all.remove(0))
    }

    /// Without a kubelet, a container that is ended stays so. One that is down may only lack the new files.
    fn ensure_kubelet(&mut self) -> Result<(), RestartError> {
        let (start, mut is_restarted) = (Instant::now(), false);
        loop {
            let kubelet = self.find(&ProgramId::KUBELET)?;
            match &kubelet.process {
                Some(process) if kubelet.seen_at - process.start > KUBELET_SETTLING => {
                    return Ok(());
                }
                None if !mem::replace(&mut is_restarted, true) => self.restart_kubelet()?,
                _ if start.elapsed() > BACK_OFF => return Err(RestartError::NoKubelet),
                _ => sleep(POLL),
            }
        }
    }

    fn restart_kubelet(&mut self) -> Result<(), Failure> {
        match self.find(&ProgramId::KUBELET)?.supervisor {
            Supervisor::Unit { name, .. } => self.restart_unit(&name),
            _ => Ok(()),
        }
    }
}

/// Whether `new` runs, and is another run than `old`.
fn has_restarted(old: &Service, new: &Service) -> bool {
    let id = |service: &Service| service.process.as_ref().map(|process| process.id);
    match (&old.supervisor, &new.supervisor) {
        (
            Supervisor::Unit {
                active_since: before,
                ..
            },
            Supervisor::Unit { active_since, .. },
        ) => active_since.is_some() && active_since != before,
        // Another process of the same name may have run all along.
        _ => {
            id(new) != id(old)
                && new
                    .process
                    .as_ref()
                    .is_some_and(|it| it.start >= old.seen_at - time::Duration::SECOND)
        }
    }
}

fn grace(service: &Service) -> Duration {
    if service.id != ProgramId::API_SERVER {
        return GRACE;
    }
    let delay = service
        .setting("shutdown-delay-duration")
        .and_then(|text| text.parse::<Lifetime>().ok());
    API_SERVER_GRACE + delay.map_or(Duration::ZERO, |delay| delay.duration().unsigned_abs())
}
