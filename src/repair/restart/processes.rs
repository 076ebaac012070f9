//! This machine's processes, as Linux shows them in /proc.

use std::fs;
use std::path::Path;

use rustix::process::Pid;
use rustix::time::{ClockId, clock_gettime};
use time::{Duration, OffsetDateTime};

use super::plan::Daemon;
use crate::catalog::name_of;
use crate::paths::NodePath;
use crate::scan::Supervisor;
use crate::supervisor::{STATIC_UID_DIGITS, start_ticks};

/// In an LXC container, /proc/uptime counts from another moment.
#[cfg(target_os = "linux")]
const SINCE_BOOT: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const SINCE_BOOT: ClockId = ClockId::Monotonic;

pub(super) struct Process {
    pub id: Pid,
    pub start: OffsetDateTime,
    /// The UID of its static pod.
    pub pod: Option<String>,
}

/// Those of a static pod's container, and of any other program those with its name.
pub(super) fn of(daemon: &Daemon) -> Vec<Process> {
    let process = |folder: &Path| {
        let id = Pid::from_raw(name_of(folder).parse().ok()?)?;
        let pod = match &daemon.supervisor {
            Some(Supervisor::StaticPod { container, .. }) => Some(static_pod(
                &fs::read_to_string(folder.join("mountinfo")).ok()?,
                container,
            )?),
            None if has_name(folder, daemon) && is_pod_with_own_files(folder) => return None,
            _ if has_name(folder, daemon) => None,
            _ => return None,
        };
        Some(Process {
            id,
            start: start_of(folder)?,
            pod,
        })
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| process(&entry.path())).collect()
}

/// Such as kubeadm's kube-proxy, which reads a ConfigMap and no file of the node.
fn is_pod_with_own_files(folder: &Path) -> bool {
    let mounts = fs::read_to_string(folder.join("mountinfo")).unwrap_or_default();
    mounts.contains(" /dev/termination-log ") && !mounts.contains(NodePath::kubernetes().as_str())
}

fn has_name(folder: &Path, Daemon { program, .. }: &Daemon) -> bool {
    let command = fs::read_to_string(folder.join("cmdline")).unwrap_or_default();
    let name = name_of(Path::new(command.split('\0').next().unwrap_or_default()));
    name == program.id.as_str() || program.binaries.iter().any(|binary| binary == name)
}

/// With any runtime, a container's termination log is a mount from the kubelet's `pods/UID/containers/NAME`
/// (`makeMounts` in pkg/kubelet/kuberuntime/kuberuntime_container.go).
fn static_pod(mountinfo: &str, container: &str) -> Option<String> {
    let mut roots = mountinfo.lines().filter_map(|line| line.split(' ').nth(3));
    roots.find_map(|root| {
        let uid = name_of(Path::new(
            root.split_once(&format!("/containers/{container}/"))?.0,
        ));
        let is_static =
            uid.len() == STATIC_UID_DIGITS && uid.bytes().all(|one| one.is_ascii_hexdigit());
        is_static.then(|| uid.to_owned())
    })
}

/// When the program's oldest process started. `None` if there is none.
pub fn started(daemon: &Daemon) -> Option<OffsetDateTime> {
    match daemon.remote {
        Some(_) => daemon.observed.start,
        None => of(daemon).iter().map(|process| process.start).min(),
    }
}

fn start_of(folder: &Path) -> Option<OffsetDateTime> {
    let uptime = clock_gettime(SINCE_BOOT);
    let boot = OffsetDateTime::now_utc()
        - Duration::seconds(uptime.tv_sec)
        - Duration::nanoseconds(uptime.tv_nsec);
    let stat = fs::read_to_string(folder.join("stat")).ok()?;
    let ticks = i64::try_from(start_ticks(&stat)?).ok()?;
    Some(boot + Duration::milliseconds(ticks * 10))
}

#[cfg(test)]
mod tests {
    use super::static_pod;

    #[test]
    fn only_that_container_of_a_static_pod_is_taken() {
        let uid = "0123456789abcdef0123456789abcdef";
        let pod = |root: String| {
            static_pod(
                &format!("1 0 8:1 / / rw\n2 1 8:1 {root} /dev/termination-log rw\n"),
                "etcd",
            )
        };
        assert_eq!(
            pod(format!("/var/lib/kubelet/pods/{uid}/containers/etcd/1a")).as_deref(),
            Some(uid)
        );
        assert_eq!(
            pod(format!("/{uid}/containers/etcd/1a")).as_deref(),
            Some(uid)
        );
        assert_eq!(pod(format!("/pods/{uid}/containers/etcd-events/1a")), None);
        assert_eq!(
            pod("/pods/01234567-89ab-cdef-0123-456789abcdef/containers/etcd/1a".to_owned()),
            None
        );
    }
}
