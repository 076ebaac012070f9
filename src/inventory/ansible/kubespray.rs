//! What Kubespray's groups and variables mean.

use std::str::FromStr;

use super::groups::{CLUSTER, CONTROL_PLANE, ETCD, Host, Hosts};
use super::playbooks::BALANCER;
use super::roles;
use super::template::{Scope, Text, Unknown, default_of, parsed};
use crate::address::{Endpoint, San, parse_cidr, parse_ip, parse_port};
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::inventory::VALUE_GUESSED;
use crate::formats::fields::parse_boolean;
use crate::inventory::draft::{DEFAULT_API_PORT, DEFAULT_DNS_DOMAIN};
use crate::inventory::foreign_values::split_sans;
use crate::inventory::lists::remove_repeats;
use crate::inventory::values::{Parser, parse_domain, parse_endpoint};
use crate::inventory::workload::service_names;
use crate::inventory::{Draft, Node};
use crate::location::Located;
use crate::principal::{NodeName, Role};
use crate::wording::quoted;

type Parsed<T> = Result<Located<T>>;

const BALANCER_NAME: &str = "apiserver_loadbalancer_domain_name";
/// In every API server's certificate until Kubespray 2.30, which uses the balancer's address instead.
const DEFAULT_BALANCER_NAME: &str = "lb-apiserver.kubernetes.local";

/// `with_balancers` adds the balancer's default name and the local balancer, which only Kubespray itself sets up.
pub fn draft(hosts: &Hosts, with_balancers: bool) -> Result<Draft> {
    let mut draft = Draft::of_cluster();
    let mut sets_etcd_names = false;
    for host in hosts.iter() {
        let scope = Scope { hosts, host };
        sets_etcd_names |= hosts.is_in(host, ETCD) && scope.is_set("etcd_cert_alt_names");
        let draft = &mut draft;
        let read = Reader {
            scope,
            draft,
            with_balancers,
        }
        .host();
        // Past the limit, variables appear to be unset, so this error takes precedence.
        hosts.check_steps(host)?;
        read?;
    }
    // The workers' variables decide, or with no plain worker the control plane's.
    let has_kubelet = |host: &&Host| hosts.is_in(host, CLUSTER);
    let nodes = hosts.iter().filter(has_kubelet);
    if let Some(host) = nodes
        .min_by_key(|host| hosts.is_in(host, CONTROL_PLANE))
        .filter(|_| with_balancers)
    {
        let (scope, draft) = (Scope { hosts, host }, &mut draft);
        Reader {
            scope,
            draft,
            with_balancers,
        }
        .local_balancer()?;
    }
    remove_repeats(&mut draft.cluster.vips);
    remove_repeats(&mut draft.cluster.extra_sans);
    remove_repeats(&mut draft.etcd.extra_sans);
    let has_role = |role| draft.nodes.iter().any(|node| node.has(role));
    if !sets_etcd_names && has_role(Role::Etcd) {
        let domain = draft.cluster.dns_domain();
        let names = service_names("etcd", "kube-system", domain)?.into_iter();
        draft.etcd.extra_sans.extend(names.map(Located::by_default));
    }
    Ok(draft)
}

/// Adds one host's variables to the draft.
struct Reader<'a> {
    scope: Scope<'a>,
    draft: &'a mut Draft,
    with_balancers: bool,
}

impl Reader<'_> {
    fn host(&mut self) -> Result<()> {
        let roles = roles::of(self.scope.hosts, self.scope.host);
        if roles.contains(&Role::ControlPlane) {
            if self.draft.cluster.service_cidrs.is_empty() {
                self.network()?;
            }
            self.api_server_sans()?;
            if self.with_balancers {
                self.default_balancer_name()?;
            }
        }

        if roles.contains(&Role::Etcd) {
            for name in ["etcd_cert_alt_names", "etcd_cert_alt_ips"] {
                let sans = self.scope.exact(name, str::parse)?;
                self.draft.etcd.extra_sans.extend(sans);
            }
        }
        if !roles.is_empty() {
            let node = self.node(roles)?;
            self.draft.nodes.push(node);
        }
        Ok(())
    }

    /// Whether a variable is known to be set to this boolean.
    fn is(&self, name: &str, value: bool) -> bool {
        let mut texts = self.scope.texts(name).into_iter().flatten();
        texts.any(|text| parse_boolean(&text.value) == Some(value))
    }

    /// For a variable that has a default: a value that cannot be evaluated is a warning.
    fn or_default<T>(&mut self, name: &str, default: Text, parse: Parser<T>) -> Parsed<T> {
        let text = match self.scope.texts(name) {
            Ok(texts) => texts.into_iter().next().unwrap_or(default),
            Err(Unknown { at, why }) => {
                let problem = format!("{why}, so its default, {}, is assumed", default.value);
                let warning = Finding::new(&VALUE_GUESSED, name, problem);
                self.draft.warnings.push(warning.at(at));
                default
            }
        };
        parsed(name, &text, parse)
    }

    fn setting<T>(&mut self, name: &str, parse: Parser<T>) -> Parsed<T> {
        let default = default_of(name).unwrap_or_default().to_owned();
        self.or_default(name, Located::by_default(default), parse)
    }

    /// For a variable whose default is another's value.
    fn setting_or<T>(&mut self, name: &str, other: &str, parse: Parser<T>) -> Parsed<T> {
        if let Ok([text]) = self.scope.texts(name).as_deref() {
            return parsed(name, text, parse);
        }
        let default = self.setting(other, |text| Ok(text.to_owned()))?;
        self.or_default(name, default, parse)
    }

    fn network(&mut self) -> Result<()> {
        let mut cidrs = Vec::new();
        let ipv6 = self.setting_or("ipv6_stack", "enable_dual_stack_networks", boolean)?;
        if self.setting("ipv4_stack", boolean)?.value || !ipv6.value {
            cidrs.push(self.setting("kube_service_addresses", parse_cidr)?);
        }
        if ipv6.value {
            cidrs.push(self.setting("kube_service_addresses_ipv6", parse_cidr)?);
        }
        let domain = self.setting_or("dns_domain", "cluster_name", parse_domain)?;
        let port = self.setting("kube_apiserver_port", parse_port)?;
        let cluster = &mut self.draft.cluster;
        cluster.service_cidrs = cidrs;
        cluster.dns_domain =
            Some(domain).filter(|domain| domain.value.as_str() != DEFAULT_DNS_DOMAIN);
        cluster.api_port = Some(port).filter(|port| port.value != DEFAULT_API_PORT);
        Ok(())
    }

    fn api_server_sans(&mut self) -> Result<()> {
        let mut balancers = self
            .scope
            .exact("loadbalancer_apiserver.address", San::from_str)?;
        let mut others = self.scope.exact(BALANCER_NAME, San::from_str)?;
        if self.draft.cluster.endpoint.is_none()
            && self.scope.is_set(BALANCER)
            && let Some(host) = others.first().or(balancers.first())
        {
            let port = self.port_or_api_port("loadbalancer_apiserver.port")?;
            let endpoint = parse_endpoint(&format!("{}:{port}", host.value.url_host()));
            self.draft.cluster.endpoint =
                Some(host.with(endpoint.map_err(|error| host.error(error))?));
        }
        // Kubespray puts kube-vip's address in the certificate even if kube-vip is not enabled.
        let kube_vip = self.scope.exact("kube_vip_address", San::from_str)?;
        match self.is("kube_vip_enabled", true) && self.is("kube_vip_controlplane_enabled", true) {
            true => balancers.extend(kube_vip),
            false => others.extend(kube_vip),
        }
        others.extend(
            self.scope
                .exact("supplementary_addresses_in_ssl_keys", San::from_str)?,
        );
        let (cluster, mut names) = (&mut self.draft.cluster, Vec::new());
        split_sans(balancers, &mut cluster.vips, &mut names);
        names.extend(others);
        if let Some(text) = &cluster.endpoint {
            let endpoint = Endpoint::parse(&text.value, DEFAULT_API_PORT)?;
            names.retain(|san| san.value != endpoint.host);
        }
        cluster.extra_sans.extend(names);
        Ok(())
    }

    fn default_balancer_name(&mut self) -> Result<()> {
        if let Ok([text, ..]) = self.scope.texts(BALANCER).as_deref() {
            let cause = format!(
                "{BALANCER} is a single value, and Kubespray reads only its address and port"
            );
            let help = "write {address: 192.0.2.5, port: 6443}; in an INI file, put the keys and the address in quotes";
            return Err(text.error(cause).help(help));
        }
        if self.scope.is_set(BALANCER_NAME) {
            return Ok(());
        }
        if self.scope.is_set(BALANCER) && self.draft.cluster.endpoint.is_none() {
            let port = self.port_or_api_port("loadbalancer_apiserver.port")?;
            let endpoint = format!("{DEFAULT_BALANCER_NAME}:{port}");
            self.draft.cluster.endpoint = Some(Located::by_default(endpoint));
        }
        let name = Located::by_default(DEFAULT_BALANCER_NAME.parse()?);
        self.draft.cluster.extra_sans.push(name);
        Ok(())
    }

    /// `kube_apiserver_endpoint` in the role `kubespray_defaults`: an external balancer wins over the local one.
    fn local_balancer(&mut self) -> Result<()> {
        if self.scope.is_set(BALANCER)
            || !self
                .setting("loadbalancer_apiserver_localhost", boolean)?
                .value
        {
            return Ok(());
        }
        let port = self.setting_or(
            "loadbalancer_apiserver_port",
            "kube_apiserver_port",
            parse_port,
        )?;
        self.draft.cluster.local_balancer =
            Some(port.with(Endpoint::parse("localhost", port.value)?));
        Ok(())
    }

    fn port_or_api_port(&mut self, name: &str) -> Result<u16> {
        let default = Located::by_default(self.draft.cluster.api_port().to_string());
        Ok(self.or_default(name, default, parse_port)?.value)
    }

    fn node(&mut self, roles: Vec<Role>) -> Result<Node> {
        let host = self.scope.host;
        let default = Located::new(host.name.clone(), host.at.clone());
        let name = self.or_default("kube_override_hostname", default, NodeName::from_str)?;
        let mut node = Node::new(name.value, host.at.clone(), roles);
        if let Ok(alias) = host.name.parse::<San>()
            && alias != *node.name.san()
        {
            node.hostnames.push(Located::new(alias, host.at.clone()));
        }
        let (main, others) = match self.is("ipv4_stack", false) {
            false => ("ip", ["access_ip", "ip6", "access_ip6"]),
            true => ("ip6", ["access_ip6", "ip", "access_ip"]),
        };
        match self.scope.texts(main) {
            Ok(texts) if texts.is_empty() => self.guess_address(&mut node, main, "is not set")?,
            Ok(_) => node.ips = self.scope.exact(main, parse_ip)?,
            Err(unknown) => self.guess_address(&mut node, main, &unknown.why)?,
        }
        for name in others {
            node.ips.extend(self.scope.exact(name, parse_ip)?);
        }
        if node.has(Role::Etcd) {
            for name in ["etcd_address", "etcd_access_address"] {
                let addresses = self.scope.exact(name, San::from_str)?;
                split_sans(addresses, &mut node.ips, &mut node.hostnames);
            }
        }
        remove_repeats(&mut node.ips);
        remove_repeats(&mut node.hostnames);
        Ok(node)
    }

    /// Kubespray would ask the machine. The best substitute is the address that Ansible connects to.
    fn guess_address(&mut self, node: &mut Node, variable: &str, why: &str) -> Result<()> {
        let Host { name, at, .. } = self.scope.host;
        let mut ssh_hosts = self.scope.exact("ansible_host", San::from_str)?;
        if ssh_hosts.is_empty() {
            ssh_hosts = self.scope.exact("ansible_ssh_host", San::from_str)?;
        }
        ssh_hosts.extend(parse_ip(name).map(|ip| Located::new(San::Ip(ip), at.clone())));
        ssh_hosts.truncate(1);
        let mut names = Vec::new();
        split_sans(ssh_hosts, &mut node.ips, &mut names);
        if !node.ips.is_empty() {
            let problem = format!("{why}, so ansible_host is assumed");
            let warning = Finding::new(&VALUE_GUESSED, variable, problem).on(&node.name);
            self.draft.warnings.push(warning.at(at.clone()));
        } else if self.scope.is_set(variable) {
            // Without a substitute, a value that cannot be evaluated is an error.
            self.scope.exact(variable, parse_ip)?;
        } else {
            names.retain(|name| name.value != *node.name.san());
            node.hostnames.extend(names);
        }
        Ok(())
    }
}

fn boolean(text: &str) -> Result<bool> {
    parse_boolean(text).ok_or_else(|| Error::new(format!("{} is not true or false", quoted(text))))
}
