//! A program that needs its rights before `kubeadm init` has granted them.

use super::clients::is_master;
use super::cluster::Cluster;
use super::record::Report;
use crate::catalog::{Meaning, Service, name_of};
use crate::scan::{Client, NodeFacts, Pair, ReadFault};

/// `kubeadm init` binds its administrators' group through the cluster's address (`EnsureAdminClusterRoleBinding` in
/// Kubernetes' cmd/kubeadm/app/phases/kubeconfig/kubeconfig.go), so what announces that address needs its rights earlier.
pub fn check(cluster: &Cluster<'_>, report: &mut Report) {
    for facts in cluster.facts() {
        let configs = facts.configs.iter();
        let announcers =
            configs.filter(|one| !one.program.installer && one.first(Meaning::ApiNames).is_some());
        for config in announcers.filter(|_| is_in_first_start(facts)) {
            let is_its = |client: &Client| {
                client
                    .program
                    .is_some_and(|one| one.id == config.program.id)
            };
            let own = api_pairs(facts).find(|(client, pair)| is_its(client) && !is_master(pair));
            let master = api_pairs(facts).find(|(_, pair)| is_master(pair));
            if let Some(((_, own), (_, master))) = own.zip(master) {
                let (program, master) = (config.program, name_of(&master.chain.at.file));
                let problem = format!(
                    "gives {program} no rights until kubeadm init has finished, and the kubelet's kubeconfig suggests that it has not"
                );
                report
                    .add(own, problem)
                    .warning()
                    .symptom(format!("{program} cannot take its lease and announce the API address, so kubeadm init times out"))
                    .fix(format!("Give {program} {master} until kubeadm init has finished."));
            }
        }
    }
}

fn api_pairs(facts: &NodeFacts) -> impl Iterator<Item = (&Client, &Pair)> {
    let all = facts.presented();
    all.filter(|(client, _)| client.service() == Service::Api)
}

/// One of init's last phases, kubelet-finalize, takes the certificate out of kubelet.conf. kpki's own files keep it there.
fn is_in_first_start(facts: &NodeFacts) -> bool {
    let is_embedded = api_pairs(facts)
        .any(|(client, pair)| client.node_prefix().is_some() && pair.chain.is_embedded());
    let mut faults = facts.faults.iter();
    (is_embedded || faults.any(|one| matches!(one.cause, ReadFault::Superseded { .. })))
        && !facts.is_self_describing
}
