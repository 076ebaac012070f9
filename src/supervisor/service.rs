//! One program on one node.

use time::OffsetDateTime;

use crate::catalog::{Program, ProgramId};
use crate::formats::flags::Flag;

#[derive(Debug, Clone)]
pub struct Service {
    pub id: ProgramId,
    /// `None` if the catalog has no file for it.
    pub program: Option<&'static Program>,
    pub supervisor: Supervisor,
    /// The oldest, if it has several.
    pub process: Option<Process>,
    /// By the node's clock.
    pub(super) seen_at: OffsetDateTime,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Supervisor {
    Unit {
        name: String,
        /// Whether it runs, or has failed. Otherwise someone has stopped it, or never started it.
        is_wanted: bool,
        /// When it last became active, in microseconds since the boot.
        active_since: Option<u64>,
    },
    StaticPod,
    /// A pod of the API, such as a DaemonSet's, with the folders of the node that it mounts.
    Pod {
        mounts: Vec<String>,
    },
    /// If it runs, something started it that kpki does not know.
    Unknown,
}

impl Supervisor {
    pub fn is_active_unit(&self) -> bool {
        matches!(self, Self::Unit { active_since, .. } if active_since.is_some())
    }
}

#[derive(Debug, Clone)]
pub struct Process {
    pub id: u32,
    /// By the node's clock. It may be a little late, and is never early.
    pub start: OffsetDateTime,
    pub(super) flags: Vec<Flag>,
    pub(super) variables: Vec<(String, String)>,
}

impl Service {
    /// From the process's flags or, for etcd, its variables. A configuration file is not read.
    pub fn setting(&self, name: &str) -> Option<&str> {
        let process = self.process.as_ref()?;
        let flag = process.flags.iter().rfind(|flag| flag.name == name);
        let variable = format!("{}_{name}", self.id)
            .to_uppercase()
            .replace('-', "_");
        let in_variable = || process.variables.iter().find(|(own, _)| *own == variable);
        let value = flag
            .map(|flag| &flag.value)
            .or_else(|| Some(&in_variable()?.1));
        value.map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Whether it runs, or is meant to.
    pub fn is_wanted(&self) -> bool {
        match self.supervisor {
            Supervisor::Unit { is_wanted, .. } => is_wanted,
            Supervisor::StaticPod => true,
            Supervisor::Pod { .. } | Supervisor::Unknown => self.process.is_some(),
        }
    }

    /// Whether it is a pod of the API that mounts nothing below `dir`, as kubeadm's kube-proxy is.
    pub fn is_pod_without(&self, dir: &str) -> bool {
        matches!(&self.supervisor, Supervisor::Pod { mounts } if mounts.iter().all(|mount| !mount.contains(dir)))
    }

    /// Whether kpki can start and stop it.
    pub fn is_supervised(&self) -> bool {
        matches!(
            self.supervisor,
            Supervisor::Unit { .. } | Supervisor::StaticPod
        )
    }

    pub fn is_control_plane(&self) -> bool {
        self.program
            .is_some_and(|program| program.restart.control_plane)
    }

    /// `etcd (static pod)`.
    pub fn describe(&self) -> String {
        match &self.supervisor {
            Supervisor::Unit { name, .. } => format!("{} ({name})", self.id),
            Supervisor::StaticPod => format!("{} (static pod)", self.id),
            Supervisor::Pod { .. } | Supervisor::Unknown => self.id.to_string(),
        }
    }
}
