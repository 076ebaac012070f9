//! The control: if this fails, the fault is in the harness or the machine, and not in kpki.

use crate::harness::{Cluster, Component, FULL, checks, kubeadm, sealed};

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn the_harness_runs_a_cluster_on_kubeadms_own_files() {
    sealed(|| {
        let mut cluster = Cluster::new(FULL);
        kubeadm::provision(&cluster);
        cluster.boot();
        checks::cluster_works(&cluster);
        for component in [
            Component::Etcd,
            Component::KubeApiserver,
            Component::KubeControllerManager,
            Component::KubeScheduler,
            Component::Kubelet,
        ] {
            for node in cluster.nodes_of(component) {
                cluster.restart(component, &[node]);
            }
        }
        checks::cluster_works(&cluster);
    });
}
