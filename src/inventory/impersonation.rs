//! The names of the cluster's own servers, which no worker or workload may claim.

use std::collections::HashSet;

use super::{Inventory, Node, Workload};
use crate::address::San;
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::location::Location;
use crate::principal::Role;

/// The names and addresses in a node's own certificates.
pub(super) fn node_sans(node: &Node) -> impl Iterator<Item = (San, &Location)> {
    let ips = node.ips.iter().map(|ip| (San::Ip(ip.value), &ip.at));
    let names = node.hostnames.iter();
    let names = names.map(|san| (san.value.clone(), &san.at));
    let all = itertools::chain!([(node.name.san().clone(), &None)], ips, names);
    all.map(|(san, at)| (san, at.as_ref().unwrap_or(&node.at)))
}

/// The names and addresses by which clients reach the API server.
pub fn api_server_sans(inventory: &Inventory) -> Result<HashSet<San>> {
    let cluster = &inventory.cluster;
    let mut sans: HashSet<San> = cluster.kubernetes_names()?.into_iter().collect();
    sans.extend(San::loopback());
    sans.insert(cluster.endpoint.value.host.clone());
    sans.extend(cluster.vips.iter().map(|vip| San::Ip(vip.value)));
    sans.extend(cluster.service_ips().map(|ip| San::Ip(ip.value)));
    sans.extend(cluster.extra_sans.iter().map(|san| san.value.clone()));
    let control_plane = inventory.with_role(Role::ControlPlane);
    sans.extend(control_plane.flat_map(node_sans).map(|(san, _)| san));
    Ok(sans)
}

/// One of `reserved` that a certificate with this SAN would be valid for.
fn claimed<'a>(reserved: &'a HashSet<San>, san: &San) -> Option<&'a San> {
    fn parent_domain(san: &San) -> Option<&str> {
        match san {
            San::Dns(name) => Some(name.as_str().split_once('.')?.1),
            San::Ip(_) => None,
        }
    }
    match san {
        San::Dns(name) if name.is_wildcard() => {
            let is_covered = |other: &&San| parent_domain(other) == parent_domain(san);
            reserved.iter().filter(is_covered).min()
        }
        _ => reserved.get(san),
    }
}

/// A kubelet's serving certificate comes from the cluster CA, so with one of the API server's SANs
/// it could impersonate the API server.
pub(super) fn check_nodes(inventory: &Inventory) -> Result<()> {
    let reserved = api_server_sans(inventory)?;
    let nodes = inventory.nodes.iter();
    for node in nodes.filter(|node| !node.has(Role::ControlPlane)) {
        for (san, at) in node_sans(node) {
            if let Some(taken) = claimed(&reserved, &san) {
                let cause = format!(
                    "node {} is not on the control plane, and claims {taken}, which belongs to the API server",
                    node.name
                );
                let help = "with that SAN in its certificate, it could impersonate the API server";
                return Err(Error::new(cause).at(at).help(help));
            }
        }
    }
    Ok(())
}

/// The cluster's programs would take such a workload for one of their own servers.
pub(super) fn check_workloads(inventory: &Inventory) -> Result<()> {
    // An adopted cluster may have one CA under all three names, so each counts as trusted for every server.
    let is_trusted = |it: &&Workload| it.usages().server && CaName::STANDARD.contains(&it.ca());
    let mut trusted = inventory.workloads.iter().filter(is_trusted).peekable();
    if trusted.peek().is_none() {
        return Ok(());
    }
    let mut reserved = api_server_sans(inventory)?;
    reserved.extend((inventory.nodes.iter().flat_map(node_sans)).map(|(san, _)| san));
    reserved.extend((inventory.etcd.extra_sans.iter()).map(|san| san.value.clone()));
    trusted.try_for_each(|workload| check_workload(workload, &reserved))
}

fn check_workload(workload: &Workload, reserved: &HashSet<San>) -> Result<()> {
    let mut sans = workload.sans();
    let Some((san, taken)) = sans.find_map(|san| Some((san, claimed(reserved, &san.value)?)))
    else {
        return Ok(());
    };
    let (name, ca) = (workload.name(), workload.ca());
    let cause = format!(
        "workload {name} claims {taken} from the {ca} CA, so it could impersonate the API server, etcd or a kubelet"
    );
    let help = "remove that name, or leave ca out for a CA that no node trusts";
    Err(san.error(cause).help(help))
}
