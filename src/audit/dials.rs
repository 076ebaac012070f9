//! Who dials and trusts whom, with the nodes that do the same taken together.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;

use indexmap::{IndexMap, IndexSet};

use super::trust::{Trust, short_name};
use crate::catalog::Service;
use crate::finding::{Finding, Severity};
use crate::macros::keyword_enum;
use crate::rules::Cluster;
use crate::scan::{Client, Config, File, NodeFacts, Pair};

pub struct Diagram {
    /// Only in a run over several clusters.
    pub cluster: Option<String>,
    pub services: Vec<ServiceDials>,
    /// Whether it is of the settings that kpki wrote, and not of those on the nodes.
    pub is_of_store: bool,
}

pub struct ServiceDials {
    pub service: Service,
    pub clients: Vec<Group>,
    /// Empty if no server's files were read.
    pub servers: Vec<Group>,
}

/// The CA of the certificate that an end presents, and the CAs that it trusts.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct End {
    pub program: String,
    pub presents: Option<String>,
    pub trusts: BTreeSet<String>,
    /// Only for a client of the kubelets, where a CA is optional.
    pub check: Option<Check>,
}

keyword_enum! {
    /// Whether a client verifies its server.
    pub enum Check as "check" {
        Made = "made",
        Skipped = "skipped",
        /// The files do not show the settings that it runs with.
        Unknown = "unknown",
    }
}

#[derive(Default)]
pub struct Members {
    pub nodes: IndexSet<String>,
    /// The nodes on which `verify` found an error in one of this end's files.
    pub faulty: IndexSet<String>,
    /// What clients dial. Empty for servers.
    pub addresses: IndexSet<String>,
}

pub type Group = (End, Members);

struct Builder<'a> {
    trust: &'a Trust,
    errors: HashSet<&'a Path>,
}

impl Diagram {
    pub(super) fn of(cluster: &Cluster<'_>, trust: &Trust, findings: &[Finding]) -> Self {
        let errors = findings.iter().filter(|it| it.severity == Severity::Error);
        let errors = errors.filter_map(|it| it.place.file()).collect();
        let builder = Builder { trust, errors };
        let mut services: BTreeMap<Service, [IndexMap<End, Members>; 2]> = BTreeMap::new();
        let plan = cluster
            .context
            .store()
            .map(|store| store.comparison.inputs.plan);
        let has_own_settings = plan.is_some_and(|plan| plan.adopted() || plan.kubeadm());
        let connections = cluster.topology.connections.iter();
        for connection in connections.filter(|one| one.is_attached) {
            let client = connection.client;
            let [clients, _] = services.entry(client.service()).or_default();
            let (node, ends) = (connection.node.name(), (&client.pair, &client.ca));
            let check = (client.service() == Service::Kubelet).then(|| match has_own_settings {
                true => Check::Unknown,
                false => kubelet_check(client, &connection.node.facts),
            });
            let members = builder.add(clients, (client_name(client), check), node, ends);
            let dials = client.dials.iter();
            (members.addresses).extend(dials.map(|dial| address(&dial.host, dial.port)));
        }
        for facts in cluster.facts() {
            for server in &facts.servers {
                let [_, servers] = services.entry(server.service()).or_default();
                let ends = (&server.pair, &server.client_ca);
                builder.add(
                    servers,
                    (server.program.to_string(), None),
                    &facts.name,
                    ends,
                );
            }
        }
        let services = services.into_iter().map(|(service, groups)| {
            let [clients, servers] = groups.map(|groups| groups.into_iter().collect());
            ServiceDials {
                service,
                clients,
                servers,
            }
        });
        Self {
            cluster: None,
            services: services.collect(),
            is_of_store: plan.is_some(),
        }
    }
}

impl Builder<'_> {
    fn add<'g>(
        &self,
        groups: &'g mut IndexMap<End, Members>,
        (program, check): (String, Option<Check>),
        node: &str,
        (pair, ca): (&Option<Pair>, &Option<File>),
    ) -> &'g mut Members {
        let used = ca.iter().filter(|_| check != Some(Check::Unknown));
        let trusted = used.flat_map(|file| &file.certificates);
        let name = |ca| {
            self.trust
                .name_of(ca)
                .map_or_else(|| short_name(ca.subject()), str::to_owned)
        };
        let end = End {
            program,
            presents: pair.as_ref().map(|pair| self.issuer_of(pair)),
            trusts: trusted.map(name).collect(),
            check,
        };
        let members = groups.entry(end).or_default();
        members.nodes.insert(node.to_owned());
        let mut files = pair.iter().map(|pair| &pair.chain).chain(ca);
        if files.any(|file| self.errors.contains(&*file.at.file)) {
            members.faulty.insert(node.to_owned());
        }
        members
    }

    /// Each kubelet's self-signed certificate has an issuer of its own, and they must not become a group each.
    fn issuer_of(&self, pair: &Pair) -> String {
        let signer = self.trust.signer_of(&pair.leaf);
        signer.map_or(UNTRUSTED, |ca| &ca.name).to_owned()
    }
}

/// Without a CA the API server accepts any certificate from a kubelet.
fn kubelet_check(client: &Client, facts: &NodeFacts) -> Check {
    let is_own = |config: &&Config| client.program.is_some_and(|it| it.id == config.program.id);
    let config = facts.configs.iter().find(is_own).zip(client.spec);
    match config {
        _ if client.ca.is_some() => Check::Made,
        Some((config, spec)) if config.optional(&spec.ca).is_some() => Check::Made,
        Some((config, _)) if config.is_complete => Check::Skipped,
        _ => Check::Unknown,
    }
}

const UNTRUSTED: &str = "an untrusted CA";

/// Kubeconfigs that no known program reads are one group, whatever their names are.
fn client_name(client: &Client) -> String {
    let program = client.program.map(|program| program.id.as_str());
    program.unwrap_or("kubeconfig").to_owned()
}

fn address(host: &str, port: u16) -> String {
    match host.contains(':') {
        true => format!("[{host}]:{port}"),
        false => format!("{host}:{port}"),
    }
}
