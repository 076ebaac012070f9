//! The roles that Kubespray's groups give, and the hosts that get none.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::groups::{
    ALL, CLUSTER, CONTROL_PLANE, ETCD, Group, GroupId, Host, Hosts, OLD_CONTROL_PLANE, WORKERS,
};
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::inventory::HOST_LEFT_OUT;
use crate::principal::Role;
use crate::wording::{listed, quoted, shown};

const ROLE_GROUPS: [(&str, Role); 4] = [
    (CONTROL_PLANE, Role::ControlPlane),
    (ETCD, Role::Etcd),
    (WORKERS, Role::Worker),
    ("calico_rr", Role::Worker),
];

pub fn of(hosts: &Hosts, host: &Host) -> Vec<Role> {
    let role = |(group, role)| hosts.is_in(host, group).then_some(role);
    ROLE_GROUPS.into_iter().filter_map(role).dedup().collect()
}

/// A near miss of a Kubespray group is a mistake if one of its hosts is left with no role, or if the
/// real group has no host. Otherwise it is the operator's own, such as `etcd2` for some of `etcd`.
pub fn refuse_misspelt_groups(hosts: &Hosts) -> Result<()> {
    let without_role: Vec<&Host> = without_role(hosts).collect();
    for (id, group) in hosts.groups() {
        let Some(meant) = near_miss(&group.name) else {
            continue;
        };
        let is_member = |host: &&Host| host.is_in(id);
        let affected = match without_role.iter().copied().find(is_member) {
            None if !has_hosts(hosts, meant) => hosts.iter().find(is_member),
            found => found,
        };
        if let Some(host) = affected {
            let (name, at) = (quoted(&group.name), group.at.as_ref().unwrap_or(&host.at));
            let host = shown(&host.name);
            let cause = format!("Kubespray has no group {name}, so it gives {host} no role");
            let help =
                format!("did you mean \"{meant}\"? If not, give the group a less similar name");
            return Err(at.error(cause).help(help));
        }
    }
    Ok(())
}

/// Stricter than a suggestion for an unknown word, since any other group name is valid.
fn near_miss(name: &str) -> Option<&'static str> {
    const LONG_NAME: usize = 10;
    let letters = |name: &str| name.replace(['_', '.', ' '], "");
    let is_near = |known: &str| {
        let known = letters(known);
        let typos = if known.len() < LONG_NAME { 1 } else { 2 };
        let name = letters(name);
        name.len().abs_diff(known.len()) <= typos && strsim::osa_distance(&name, &known) <= typos
    };
    let known = ROLE_GROUPS.map(|(group, _)| group);
    if known.contains(&name) {
        None
    } else if is_near(OLD_CONTROL_PLANE) {
        Some(CONTROL_PLANE)
    } else {
        known.into_iter().find(|known| is_near(known))
    }
}

/// One finding for the hosts of each group. A bastion, a load balancer or a spare machine belongs in a
/// correct inventory, so it is a warning only where the hosts seem to be meant as nodes.
pub fn left_out(hosts: &Hosts) -> Vec<Finding> {
    let mut by_group: BTreeMap<(GroupId, bool), Vec<&Host>> = BTreeMap::new();
    let is_own = |id: &&GroupId| ![ALL, "ungrouped"].contains(&&*hosts.group(**id).name);
    for host in without_role(hosts) {
        if let Some(id) = host.listed_in.iter().find_or_first(is_own) {
            let key = (*id, hosts.is_in(host, CLUSTER));
            by_group.entry(key).or_default().push(host);
        }
    }
    let if_filled = |(group, role)| has_hosts(hosts, group).then_some(role);
    let filled: Vec<Role> = ROLE_GROUPS.into_iter().filter_map(if_filled).collect();
    let finding = |((id, is_in_cluster), members): ((GroupId, bool), Vec<&Host>)| {
        let (group, name) = (hosts.group(id), quoted(&hosts.group(id).name));
        let names = listed(members.iter().map(|host| shown(&host.name)));
        let (subject, verb) = match members.len() {
            1 => (format!("the host {names}"), "is"),
            _ => (format!("the hosts {names}"), "are"),
        };
        let problem = format!("{verb} left out, because the group {name} gives no role");
        let finding = Finding::new(&HOST_LEFT_OUT, subject, problem).at(members[0].at.clone());
        match is_in_cluster || role_in_name(group).is_some_and(|role| !filled.contains(&role)) {
            true => finding.into_warning(),
            false => finding,
        }
    };
    by_group.into_iter().map(finding).collect()
}

/// As in `workers`, `k8s_nodes` or `etcd_servers`.
fn role_in_name(group: &Group) -> Option<Role> {
    let mut words = group.name.split('_');
    words.find_map(|word| word.trim_end_matches('s').parse().ok())
}

fn without_role(hosts: &Hosts) -> impl Iterator<Item = &Host> {
    hosts.iter().filter(|host| of(hosts, host).is_empty())
}

pub fn has_hosts(hosts: &Hosts, group: &str) -> bool {
    let id = hosts.find_group(group);
    id.is_some_and(|id| hosts.iter().any(|host| host.is_in(id)))
}
