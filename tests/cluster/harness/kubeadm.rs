//! Fills the hosts' folders as the real kubeadm does, for a cluster that kpki has never touched.

use std::fs;

use serde_json::json;

use super::cluster::Cluster;
use super::component::Component;
use super::host::Host;
use super::topology::{Role, VIP};
use super::wait::progress;
use crate::programs;

/// Where each host's kubeadm configuration is, in its `/etc/kubernetes`.
pub const CONFIG: &str = "kubeadm-config.yaml";

/// The binding that `kubeadm init` creates once the API server is up.
const RBAC: &str = "\
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: 'kubeadm:cluster-admins'}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: 'kubeadm:cluster-admins'}]
";

const KUBELET_FLAGS: &str = "\
--kubeconfig=/etc/kubernetes/kubelet.conf
--client-ca-file=/etc/kubernetes/pki/ca.crt
";

/// What kubeadm's own file says about the kubelet's certificate, and about who may call it.
const KUBELET_CONFIG: &str = "\
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
authentication: {anonymous: {enabled: false}, webhook: {enabled: true}}
authorization: {mode: Webhook}
rotateCertificates: true
";

/// Writes certificates, kubeconfigs and static pod manifests, from which [`Cluster::boot`] then starts.
/// The first host must be on the control plane. As under kubeadm, kubelets sign their own serving certificates.
pub fn provision(cluster: &Cluster) {
    let first = &cluster.hosts()[0];
    for host in cluster.hosts() {
        progress(&format!("kubeadm on {}", host.node.name));
        let pki = host.folder().join("pki");
        fs::create_dir_all(pki.join("etcd")).unwrap();
        fs::write(host.folder().join(CONFIG), config(cluster, host)).unwrap();
        if host.node.name != first.node.name {
            for file in programs::KUBEADM_SHARED {
                fs::copy(first.folder().join("pki").join(file), pki.join(file)).unwrap();
            }
        }
        for phase in phases(host) {
            run(host, &format!("init phase {phase}"));
        }
        if host.node.has(Role::ControlPlane) {
            fs::write(host.folder().join("rbac.yaml"), RBAC).unwrap();
        } else {
            let needed = |file: &str| {
                file == "ca.crt" || (file == "etcd/ca.crt" && host.node.has(Role::Etcd))
            };
            for file in programs::KUBEADM_SHARED
                .into_iter()
                .filter(|file| !needed(file))
            {
                fs::remove_file(pki.join(file)).unwrap();
            }
        }
        if Component::Kubelet.belongs_on(host) {
            let flags = format!("{KUBELET_FLAGS}--node-ip={}\n", host.node.ip());
            fs::write(host.folder().join("kubelet.flags"), flags).unwrap();
            fs::create_dir(format!("/proc/{}/root/var/lib/kubelet", host.pid())).unwrap();
            host.write("/var/lib/kubelet/config.yaml", KUBELET_CONFIG);
        }
    }
}

/// Only a host that kubeadm provisioned has a configuration file for its kubelet.
pub(super) fn kubelet_config_flag(host: &Host) -> Option<&'static str> {
    let is_provisioned = host.folder().join(CONFIG).exists();
    is_provisioned.then_some("--config=/var/lib/kubelet/config.yaml")
}

/// What `kubeadm init` does once the API server is up: its ConfigMaps, and the bindings by which kubelets renew.
pub fn publish(cluster: &Cluster) {
    for phase in [
        "bootstrap-token",
        "upload-config kubeadm",
        "addon kube-proxy",
    ] {
        run(&cluster.hosts()[0], &format!("init phase {phase}"));
    }
}

/// kubeadm with the host's configuration.
#[track_caller]
pub fn run(host: &Host, arguments: &str) -> String {
    programs::stdout(
        host.command("kubeadm")
            .args(arguments.split(' '))
            .arg(format!("--config=/etc/kubernetes/{CONFIG}")),
    )
}

fn phases(host: &Host) -> Vec<&'static str> {
    let of_role = |role: &Role| match role {
        Role::ControlPlane => vec!["certs all", "kubeconfig all", "control-plane all"],
        Role::Etcd => vec![
            "certs etcd-ca",
            "certs etcd-server",
            "certs etcd-peer",
            "certs etcd-healthcheck-client",
            "etcd local",
        ],
        Role::Worker => vec!["kubeconfig kubelet"],
    };
    host.node.roles.iter().flat_map(of_role).collect()
}

fn config(cluster: &Cluster, host: &Host) -> String {
    let members: Vec<_> = cluster
        .with_role(Role::Etcd)
        .map(|member| format!("{}=https://{}:2380", member.node.name, member.node.ip()))
        .collect();
    let init = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "InitConfiguration",
        "nodeRegistration": {"name": host.node.name, "criSocket": "unix:///run/containerd/containerd.sock"},
        // kubeadm's kubelet.conf dials this address, and a worker has no API server of its own.
        "localAPIEndpoint": {"advertiseAddress": if host.node.has(Role::Worker) { VIP.to_owned() } else { host.node.ip() }},
    });
    let cluster = json!({
        "apiVersion": "kubeadm.k8s.io/v1beta4",
        "kind": "ClusterConfiguration",
        "kubernetesVersion": "v1.34.3",
        "controlPlaneEndpoint": format!("{VIP}:6443"),
        // The tag makes kubeadm write flags that Debian's etcd knows.
        "etcd": {"local": {"imageTag": "3.4.23-0", "extraArgs": [{"name": "initial-cluster", "value": members.join(",")}]}},
    });
    [init, cluster]
        .map(|document| serde_saphyr::to_string(&document).unwrap())
        .join("---\n")
}
