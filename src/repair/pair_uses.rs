//! Each place where a program takes a certificate and its key, whether or not they exist, and what the catalog
//! says belongs there.

use std::path::Path;

use super::mend::PemPlace;
use crate::address::San;
use crate::catalog::{Catalog, LeafSpec, Meaning, PairSpec, Program, Service, name_of};
use crate::formats::kubeconfig::edit::Field;
use crate::identity::{Subject, Usages};
use crate::principal::Role;
use crate::scan::{Client, Config, File};
use crate::topology::CheckedNode;

pub struct PairUse<'a> {
    /// `None` for a kubeconfig that nothing shows to be a program's.
    pub program: Option<&'static Program>,
    pub origin: Origin<'a>,
    pub service: Service,
    pub usages: Usages,
    pub certificate: PemPlace,
    pub key: PemPlace,
    /// What the same end of the connection trusts.
    pub own_ca: Option<&'a File>,
}

#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// The catalog's name of the certificate's setting.
    Setting(&'static str),
    Kubeconfig(&'a Path),
}

pub struct Definition {
    pub subject: Subject,
    pub sans: &'static [San],
}

pub const CLIENT: Usages = Usages {
    server: false,
    client: true,
};

pub fn of<'a>(node: &'a CheckedNode<'_>, catalog: &'static Catalog) -> Vec<PairUse<'a>> {
    let of_configs = node
        .facts
        .configs
        .iter()
        .flat_map(|config| of_config(node, config));
    let of_clients = node
        .facts
        .clients
        .iter()
        .filter_map(|client| of_kubeconfig(node, client, catalog));
    of_configs.chain(of_clients).collect()
}

fn of_config<'a>(node: &'a CheckedNode<'_>, config: &'a Config) -> Vec<PairUse<'a>> {
    let (program, facts) = (config.program, &node.facts);
    let place = |name: &str| {
        let setting = config.reference_to(config.get(name)?);
        let named = facts
            .named_files
            .iter()
            .find(|one| one.setting == setting)?;
        Some(PemPlace::File(named.path.clone()))
    };
    let pair_use = |spec: &'static PairSpec, service, usages, own_ca| {
        Some(PairUse {
            program: Some(program),
            origin: Origin::Setting(&spec.certificate),
            service,
            usages,
            certificate: place(&spec.certificate)?,
            key: place(&spec.key)?,
            own_ca,
        })
    };
    let mut uses = Vec::new();
    for server in facts
        .servers
        .iter()
        .filter(|one| one.program.id == program.id)
    {
        let usages = Usages {
            server: true,
            client: server.spec.gateway_certificate.is_some(),
        };
        let pair = server.spec.pair.iter();
        uses.extend(pair.filter_map(|pair| {
            pair_use(pair, server.service(), usages, server.client_ca.as_ref())
        }));
    }
    for spec in &program.clients {
        let client = facts
            .clients
            .iter()
            .find(|one| one.spec.is_some_and(|own| std::ptr::eq(own, spec)));
        let own_ca = client.and_then(|client| client.ca.as_ref());
        let mut pairs = spec.preferred_pair.iter().chain(&spec.pair);
        uses.extend(pairs.find_map(|pair| pair_use(pair, spec.service, CLIENT, own_ca)));
    }
    uses
}

fn of_kubeconfig<'a>(
    node: &'a CheckedNode<'_>,
    client: &'a Client,
    catalog: &'static Catalog,
) -> Option<PairUse<'a>> {
    let path = client.kubeconfig.as_deref()?;
    let place = |field: Field| {
        let mut named = node.facts.named_files.iter();
        let named =
            named.find(|one| *one.setting.at.file == *path && one.setting.name == field.path_key());
        named.map_or_else(
            || PemPlace::InKubeconfig(path.to_owned()),
            |one| PemPlace::File(one.path.clone()),
        )
    };
    // A scan also guesses the program from the file's content, which anyone can write.
    let is_named = node
        .settings_naming(path)
        .any(|one| one.setting.program.is_some());
    let by_name = catalog.kubeconfig_reader(path, catalog.possible_distros(&node.facts.distros));
    let is_sure = (is_named || by_name.is_some()) && !client.is_bootstrap && !node.is_in_home(path);
    Some(PairUse {
        program: client.program.filter(|_| is_sure),
        origin: Origin::Kubeconfig(path),
        service: Service::Api,
        usages: CLIENT,
        certificate: place(Field::Certificate),
        key: place(Field::Key),
        own_ca: client.ca.as_ref(),
    })
}

impl PairUse<'_> {
    /// Whether its subject decides what it may do.
    pub fn is_under_rbac(&self) -> bool {
        !self.usages.server && matches!(self.service, Service::Api | Service::Kubelet)
    }

    pub fn has_places_of(&self, other: &Self) -> bool {
        self.certificate == other.certificate && self.key == other.key
    }

    pub fn definition(
        &self,
        node: &CheckedNode<'_>,
        catalog: &'static Catalog,
    ) -> Option<Definition> {
        let (program, distros) = (self.program?, catalog.possible_distros(&node.facts.distros));
        let file = match self.origin {
            Origin::Kubeconfig(path) => path,
            Origin::Setting(_) => self.certificate.path(),
        };
        let defined = |common_name: &str, groups: Option<&String>, sans| {
            let common_name = common_name.replace("{node}", &node_name(node));
            let groups = groups.into_iter().cloned().collect();
            Definition {
                subject: Subject {
                    common_name,
                    groups,
                },
                sans,
            }
        };
        let of_leaf = |spec: &'static LeafSpec| {
            defined(
                &spec.common_name,
                group(spec, node, catalog),
                &spec.sans[..],
            )
        };
        let by_name = distros
            .clone()
            .find_map(|distro| distro.certificates.get(name_of(file)));
        match self.origin {
            // Neither a worker nor a program that borrows admin.conf is given an administrator's identity.
            _ if by_name.is_some() => {
                let role = if self.is_under_rbac() {
                    Role::ControlPlane
                } else {
                    Role::Etcd
                };
                let is_its_program = program.identity.is_none() || !self.is_under_rbac();
                by_name
                    .filter(|_| node.has_role(role) && is_its_program)
                    .map(of_leaf)
            }
            Origin::Setting(name) => Some(of_leaf(&program.certificates.get(name)?.value)),
            Origin::Kubeconfig(_) => {
                let mut own = distros.filter_map(|distro| distro.identities.get(&program.id));
                let identity = own.next().or(program.identity.as_ref())?;
                Some(defined(&identity.common_name, identity.group.as_ref(), &[]))
            }
        }
    }
}

/// kubeadm changed its administrators' group in 1.29, and an older cluster gives the new one no rights.
fn group<'a>(spec: &'a LeafSpec, node: &CheckedNode<'_>, catalog: &Catalog) -> Option<&'a String> {
    let has_same_choice = |file: &&File| {
        let mut specs = catalog
            .distros
            .iter()
            .filter_map(|one| one.certificates.get(name_of(&file.at.file)));
        specs.any(|other| other.groups == spec.groups)
    };
    let leaves = node
        .facts
        .files
        .iter()
        .filter(has_same_choice)
        .flat_map(|file| &file.certificates);
    let seen = Vec::from_iter(leaves.flat_map(|leaf| leaf.subject().organizations()));
    let mut groups = spec.groups.iter();
    groups
        .find(|group| seen.contains(&group.as_str()))
        .or(spec.groups.first())
}

/// `GetHostname` in k8s.io/component-helpers' node/util/hostname.go.
pub fn node_name(node: &CheckedNode<'_>) -> String {
    let mut settings = node
        .facts
        .configs
        .iter()
        .filter_map(|config| config.first(Meaning::NodeName));
    let set = settings
        .find(|one| !one.is_unexpanded())
        .map(|one| one.value.trim());
    let listed = node.listed.map(|listed| listed.name.as_str());
    // The running machine's name is its node's, whatever /etc/hostname says.
    let hostname = node
        .facts
        .hostname
        .as_deref()
        .filter(|_| !node.source.is_running());
    set.or(listed)
        .or(hostname)
        .unwrap_or(node.name())
        .to_lowercase()
}
