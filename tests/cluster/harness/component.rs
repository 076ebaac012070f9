//! How each server is started from its host's files, and how it says that it is ready.
//!
//! Every certificate, key and address comes from the host's folder: from a static pod's manifest where
//! kubeadm left one, else from kpki's env or flags file. What is added here has nothing to do with TLS.

use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

use super::host::Host;
use super::topology::Role;
use crate::programs;

const CONTAINERD_CONFIG: &str = r#"
version = 2
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri".containerd]
snapshotter = "native"
[plugins."io.containerd.grpc.v1.cri".cni]
conf_dir = "/run/cni"
"#;

const KUBELET_CONFIG: &str = "
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}}
authorization: {mode: Webhook, webhook: {cacheUnauthorizedTTL: 1s}}
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
localStorageCapacityIsolation: false
makeIPTablesUtilChains: false
evictionHard: {memory.available: 1Mi}
imageGCHighThresholdPercent: 100
oomScoreAdj: 0
volumePluginDir: /var/lib/kubelet/volume-plugins
";

/// What a runbook can ask to restart, in the order in which a cluster boots.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd)]
#[serde(rename_all = "kebab-case")]
pub enum Component {
    Etcd,
    KubeApiserver,
    KubeControllerManager,
    KubeScheduler,
    Kubelet,
    // These three would change the machine's network, so the checks use their files instead.
    KubeProxy,
    Calico,
    Flannel,
}

impl Component {
    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::KubeApiserver => "kube-apiserver",
            Self::KubeControllerManager => "kube-controller-manager",
            Self::KubeScheduler => "kube-scheduler",
            Self::Kubelet => "kubelet",
            Self::KubeProxy => "kube-proxy",
            Self::Calico => "calico",
            Self::Flannel => "flannel",
        }
    }

    pub(super) fn belongs_on(self, host: &Host) -> bool {
        match self {
            Self::Etcd => host.node.has(Role::Etcd),
            Self::KubeApiserver | Self::KubeControllerManager | Self::KubeScheduler => {
                host.node.has(Role::ControlPlane)
            }
            Self::Kubelet | Self::KubeProxy | Self::Calico | Self::Flannel => {
                host.node.has(Role::ControlPlane) || host.node.has(Role::Worker)
            }
        }
    }

    pub(super) fn command(self, host: &Host) -> Command {
        let mut command = host.command(self.name());
        let mut flags = Vec::new();
        let mut variables = Vec::new();
        match (self.manifest_flags(host), self) {
            (Some(from_manifest), _) => flags = from_manifest,
            (None, Self::Etcd) => variables = host.env_file("etcd.env"),
            (None, _) => flags.extend(
                host.read(&format!("{}.flags", self.name()))
                    .lines()
                    .map(str::to_owned),
            ),
        }
        if self == Self::Kubelet {
            host.write("/run/kubelet.yaml", KUBELET_CONFIG);
        }
        for flag in self.defaults() {
            let (name, _) = flag.split_once('=').unwrap();
            if !flags
                .iter()
                .any(|given| given.starts_with(&format!("{name}=")))
            {
                command.arg(flag);
            }
        }
        command.envs(variables).args(flags);
        if matches!(self, Self::KubeControllerManager | Self::KubeScheduler) {
            // A restart would wait for the last lease to run out, and a busy machine would lose it.
            command.arg("--leader-elect=false");
        }
        command
    }

    /// Asks the server's own health endpoint, without credentials and whatever its certificate says.
    pub(super) fn check_ready(self, host: &Host) -> Result<String, String> {
        let url = match self {
            Self::Etcd => "http://127.0.0.1:2381/health",
            Self::KubeApiserver => "https://127.0.0.1:6443/readyz",
            Self::KubeControllerManager => "https://127.0.0.1:10257/healthz",
            Self::KubeScheduler => "https://127.0.0.1:10259/readyz",
            Self::Kubelet => "http://127.0.0.1:10248/healthz",
            Self::KubeProxy | Self::Calico | Self::Flannel => unreachable!("never started"),
        };
        programs::try_stdout(host.command("curl").args([
            "-sS",
            "--fail-with-body",
            "--insecure",
            "--max-time",
            "20",
            url,
        ]))
    }

    fn defaults(self) -> &'static [&'static str] {
        match self {
            Self::Etcd => &[
                "--data-dir=/var/lib/etcd",
                "--listen-metrics-urls=http://127.0.0.1:2381",
                // Slow enough that a busy machine causes no election.
                "--heartbeat-interval=250",
                "--election-timeout=4000",
            ],
            Self::KubeApiserver => &[
                "--authorization-mode=Node,RBAC",
                "--enable-admission-plugins=NodeRestriction",
                "--kubelet-preferred-address-types=InternalIP",
                // Without these, open watches hold up a stop for a minute.
                "--shutdown-send-retry-after=true",
                "--shutdown-watch-termination-grace-period=1s",
            ],
            Self::KubeControllerManager => &["--flex-volume-plugin-dir=/var/lib/volume-plugins"],
            Self::Kubelet => &["--config=/run/kubelet.yaml"],
            _ => &[],
        }
    }

    fn manifest_flags(self, host: &Host) -> Option<Vec<String>> {
        let file = format!("manifests/{}.yaml", self.name());
        host.folder().join(&file).exists().then(|| {
            let pod: Value = serde_saphyr::from_str(&host.read(&file)).unwrap();
            let command = Vec::deserialize(&pod["spec"]["containers"][0]["command"]).unwrap();
            command[1..].to_vec()
        })
    }
}

/// The container runtime, without which a kubelet does not start. It never runs a container.
pub(super) fn containerd(host: &Host) -> Command {
    host.write("/run/containerd.toml", CONTAINERD_CONFIG);
    let mut command = host.command("containerd");
    command.arg("--config=/run/containerd.toml");
    command
}
