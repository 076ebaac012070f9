//! Whose playbooks an inventory is for, and the variables that they would not see.

use std::collections::BTreeMap;

use super::groups::{CLUSTER, CONTROL_PLANE, Hosts, OLD_CONTROL_PLANE, Variable};
use crate::address::parse_cidr;
use crate::error::Error;
use crate::finding::Finding;
use crate::finding::inventory::{VALUE_GUESSED, VARIABLE_IGNORED};
use crate::inventory::other_formats::FROM_NODES;
use crate::location::Location;
use crate::wording::{listed, quoted, shown};

pub const SERVICE_RANGE: &str = "kube_service_addresses";
pub const BALANCER: &str = "loadbalancer_apiserver";

/// Kubespray's variables that kpki reads, and that other playbooks have no reason to use.
const DISTINCTIVE: [&str; 14] = [
    SERVICE_RANGE,
    BALANCER,
    "access_ip",
    "access_ip6",
    "apiserver_loadbalancer_domain_name",
    "enable_dual_stack_networks",
    "etcd_access_address",
    "etcd_cert_alt_ips",
    "etcd_cert_alt_names",
    "kube_override_hostname",
    "kube_service_addresses_ipv6",
    "loadbalancer_apiserver_localhost",
    "loadbalancer_apiserver_port",
    "supplementary_addresses_in_ssl_keys",
];
/// The others that kpki reads.
const COMMON: [&str; 11] = [
    "cluster_name",
    "dns_domain",
    "etcd_address",
    "ip",
    "ip6",
    "ipv4_stack",
    "ipv6_stack",
    "kube_apiserver_port",
    "kube_vip_address",
    "kube_vip_controlplane_enabled",
    "kube_vip_enabled",
];
const KUBEASZ: [&str; 4] = [
    "k8s_nodename",
    "CLUSTER_DNS_DOMAIN",
    "SECURE_PORT",
    "EX_APISERVER_VIP",
];

/// By a group that only they use.
const UNREAD: [(&str, &str); 6] = [
    ("k3s_cluster", "k3s-ansible"),
    ("rke2_cluster", "an RKE2 playbook"),
    ("rke2_servers", "an RKE2 playbook"),
    ("osev3", "openshift-ansible"),
    ("microk8s_ha", "a MicroK8s playbook"),
    ("initial_controller", "k0s-ansible"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Playbooks {
    Kubespray,
    Kubeasz,
    /// The groups are like Kubespray's, and nothing else is.
    Unknown,
}

fn read_names() -> impl Iterator<Item = &'static str> {
    DISTINCTIVE.into_iter().chain(COMMON)
}

pub fn is_read(variable: &str) -> bool {
    read_names().chain(KUBEASZ).any(|name| name == variable) || variable == "ansible_host"
}

/// Each variable once, where it is first set.
pub struct Names<'a>(BTreeMap<&'a str, &'a Variable>);

impl<'a> Names<'a> {
    pub fn of(hosts: &'a Hosts) -> Self {
        let mut names = BTreeMap::new();
        for (name, variable) in hosts.variable_sets().flatten() {
            names.entry(&**name).or_insert(variable);
        }
        Self(names)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.has(name))
    }

    pub fn playbooks(&self, hosts: &Hosts) -> Playbooks {
        // Kubespray has had kube-master and kube_control_plane, and never kube_master.
        let spellings = hosts.spellings(CONTROL_PLANE);
        let is_old_with_underscore = |name: &String| name.eq_ignore_ascii_case(OLD_CONTROL_PLANE);
        let has_its_groups = !spellings.iter().all(is_old_with_underscore);
        let has_its_habits = !hosts.spellings(CLUSTER).is_empty()
            || self.has_any(&["ip", "ip6", "etcd_member_name", "kube_network_plugin"]);
        if self.has_any(&DISTINCTIVE) {
            Playbooks::Kubespray
        } else if self.has_any(&KUBEASZ) {
            Playbooks::Kubeasz
        } else if has_its_groups && has_its_habits && self.other_service_range().is_none() {
            Playbooks::Kubespray
        } else {
            Playbooks::Unknown
        }
    }

    /// A variable such as `service_cidr`, where Kubespray's own is not set.
    fn other_service_range(&self) -> Option<(&str, &Variable)> {
        let is_range = |(name, variable): &(&str, &Variable)| {
            let (name, text) = (name.to_ascii_lowercase(), variable.value.text());
            let first = text.and_then(|text| text.split(',').next());
            (name.contains("service") || name.contains("svc"))
                && !read_names().any(|known| known == name)
                && first.is_some_and(|first| parse_cidr(first).is_ok())
        };
        let mut all = self.0.iter().map(|(name, variable)| (*name, *variable));
        all.find(is_range).filter(|_| !self.has(SERVICE_RANGE))
    }

    /// Says that Kubespray's defaults were used where they may be wrong.
    pub fn range_warning(
        &self,
        playbooks: Playbooks,
        range: &str,
        file: &Location,
    ) -> Option<Finding> {
        let assumed = format!("Kubespray's service range, {range}, is assumed");
        let other = self.other_service_range();
        let unread = other.map(|(name, _)| format!("; {} is not read", shown(name)));
        let unread = unread.unwrap_or_default();
        let warning = match playbooks {
            Playbooks::Unknown => {
                let problem = format!(
                    "may not be Kubespray's, but {assumed}, with no load balancer and no local one{unread}"
                );
                Finding::new(&VALUE_GUESSED, "the inventory", problem)
            }
            _ if other.is_none() => return None,
            _ => Finding::new(
                &VALUE_GUESSED,
                SERVICE_RANGE,
                format!("is not set, so {assumed}{unread}"),
            ),
        };
        let fix = format!(
            "Set {SERVICE_RANGE} if it is Kubespray's. If not, run kpki import, and correct the cluster section of the result."
        );
        Some(
            warning
                .at(other.map_or(file.clone(), |(_, variable)| variable.at()))
                .fix(fix),
        )
    }

    /// Ansible compares names exactly, so Kubespray never sees these.
    pub fn misspelt(&self) -> Vec<Finding> {
        let ignored = |name: &str, meant: &str, at: Location| {
            let problem = format!("is ignored, because Kubespray reads only {meant}");
            Finding::new(&VARIABLE_IGNORED, shown(name), problem).at(at)
        };
        let mut warnings = Vec::new();
        for (name, variable) in &self.0 {
            let stem = name.split('.').next().unwrap_or(name).replace('-', "_");
            let meant = read_names().find(|known| known.eq_ignore_ascii_case(&stem));
            let meant = meant.filter(|meant| meant != name);
            warnings.extend(meant.map(|meant| ignored(name, meant, variable.at())));
        }
        if let Some(balancer) = self.0.get(BALANCER) {
            for entry in balancer.value.entries() {
                let meant = entry.key.to_ascii_lowercase();
                if *entry.key != meant && ["address", "port"].contains(&&*meant) {
                    let (name, at) = (
                        format!("{BALANCER}.{}", entry.key),
                        balancer.file.on_line(entry.line),
                    );
                    warnings.push(ignored(&name, &format!("{BALANCER}.{meant}"), at));
                }
            }
        }
        warnings
    }
}

/// The refusal of an inventory that is known to be for other playbooks.
pub fn of_other_playbooks(hosts: &Hosts, file: &Location) -> Option<Error> {
    let is_used = |(group, _): &(&str, &str)| hosts.find_group(group).is_some();
    let (_, playbooks) = UNREAD.into_iter().find(is_used)?;
    let cause =
        format!("kpki does not read this as an inventory: it is for {playbooks}, not Kubespray");
    Some(file.error(cause).help(FROM_NODES))
}

pub fn no_control_plane(hosts: &Hosts, file: &Location) -> Error {
    let groups = hosts.groups().filter(|(_, group)| group.at.is_some());
    let groups = listed(groups.take(10).map(|(_, group)| quoted(&group.name)));
    let help =
        format!("its groups include {groups}. If it is not Kubespray's inventory, {FROM_NODES}");
    file.error("no host is in the group kube_control_plane (or kube-master)")
        .help(help)
}
