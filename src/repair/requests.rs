//! The mends that options ask for, and that no finding shows.

use std::collections::{BTreeMap, HashSet};
use std::net::UdpSocket;
use std::path::Path;

use itertools::Itertools;

use super::address::{AddressChange, Scope, replace};
use super::mend::{Action, Mend};
use super::node::Job;
use super::obstacle::Obstacle;
use super::planner::Planner;
use crate::address::San;
use crate::catalog::{Catalog, Meaning, Service, name_of};
use crate::error::{Error, Result};
use crate::location::Location;
use crate::place::Place;
use crate::scan::File;
use crate::topology::{CheckedNode, with_nodes};
use crate::wording::shown;
use crate::x509::{Certificate, SanChanges};

#[derive(Default)]
pub struct Requests {
    pub renews_all: bool,
    pub sans: Vec<San>,
    pub addresses: Vec<AddressChange>,
}

/// A request that cannot be carried out.
pub struct Refusal {
    pub place: Place,
    pub option: String,
    pub obstacle: Obstacle,
    /// Whether a server cannot get a name or address that was asked for. Then the repair changes nothing.
    pub stops_repair: bool,
}

/// The options that have found a file to act on, or to show that they are already carried out.
#[derive(Default)]
pub struct MatchedOptions {
    takes_sans: bool,
    addresses: Vec<AddressChange>,
}

impl Refusal {
    pub fn of(mend: &Mend, obstacle: Obstacle) -> Self {
        let place = Place::new(
            &mend.node,
            shown(name_of(&mend.file)),
            Location::file(&mend.file),
        );
        Self {
            place,
            option: mend.reason.clone(),
            obstacle,
            stops_repair: mend.changes_sans(),
        }
    }
}

impl Requests {
    pub fn changes_names(&self) -> bool {
        !self.sans.is_empty() || !self.addresses.is_empty()
    }

    /// `made` are the certificates that this repair has already signed.
    pub fn plan(
        &self,
        planner: &Planner<'_>,
        made: &HashSet<Certificate>,
    ) -> (Vec<Mend>, Vec<Refusal>) {
        let (mut mends, mut refusals) = self.of_certificates(planner, made, &self.addresses);
        refusals.extend(self.of_listeners(planner));
        if refusals.iter().any(|one| one.stops_repair) {
            // Clients must not be sent to an address that a server's certificate lacks.
            (mends, _) = self.of_certificates(planner, made, &[]);
        } else if !self.addresses.is_empty() {
            for node in planner.cluster.nodes {
                self.of_settings(
                    node,
                    planner.cluster.context.catalog,
                    &mut mends,
                    &mut refusals,
                );
            }
        }
        (mends, refusals)
    }

    /// For the files as they are after all mends. An option that applies to no file is probably a mistake.
    pub fn check_matched(&self, matched: &MatchedOptions) -> Result<()> {
        if !self.sans.is_empty() && !matched.takes_sans {
            return Err(Error::new("--add-san found no serving certificate of an API server or of etcd, so nothing was changed").help("run it on a control-plane node, or give the certificate's file as the PATH"));
        }
        match self
            .addresses
            .iter()
            .find(|one| !matched.addresses.contains(one))
        {
            Some(AddressChange { old, .. }) => Err(Error::new(format!(
                "no certificate or setting here has the address {old}, so nothing was changed"
            ))),
            None => Ok(()),
        }
    }

    /// Adds what one cluster has for the options to act on, or shows to be done.
    pub fn note_matched(&self, planner: &Planner<'_>, matched: &mut MatchedOptions) {
        let cluster = planner.cluster;
        let mut files =
            with_nodes(cluster.nodes, |facts| &facts.files).filter(|_| !self.sans.is_empty());
        matched.takes_sans |= files.any(|(node, file)| Self::takes_sans(planner, node, file));
        for change in &self.addresses {
            let back = AddressChange {
                old: change.new.clone(),
                new: change.old.clone(),
            };
            let both = [change.clone(), back];
            let mut leaves = cluster.files().flat_map(|file| &file.certificates);
            let mut configured = cluster.nodes.iter().flat_map(|node| {
                scopes(node, cluster.context.catalog)
                    .into_iter()
                    .map(move |one| (node, one))
            });
            let is_matched = leaves
                .any(|leaf| both.iter().any(|one| leaf.sans().contains(&one.old)))
                || configured.any(|(node, (path, scope))| mentions(node, path, &both, &scope));
            matched.addresses.extend(is_matched.then(|| change.clone()));
        }
    }

    /// The API servers, or on nodes that have none, etcd. A file that is given alone is meant itself.
    fn takes_sans(planner: &Planner<'_>, node: &CheckedNode<'_>, file: &File) -> bool {
        let has_api = planner
            .cluster
            .servers()
            .any(|one| one.service() == Service::Api);
        let service = if has_api { Service::Api } else { Service::Etcd };
        let mut served = node.facts.served();
        served.any(|(server, pair)| server.service() == service && pair.chain.is(file))
            || node.source.is_lone_file() && !file.is_embedded()
    }

    fn of_certificates(
        &self,
        planner: &Planner<'_>,
        made: &HashSet<Certificate>,
        addresses: &[AddressChange],
    ) -> (Vec<Mend>, Vec<Refusal>) {
        let (mut mends, mut refusals) = (Vec::new(), Vec::new());
        for (node, file) in with_nodes(planner.cluster.nodes, |facts| &facts.files) {
            let Some(old) = file
                .certificates
                .first()
                .filter(|one| !one.can_be_root() || !one.is_self_signed() && !one.is_ca())
            else {
                continue;
            };
            let (is_new, mut sans, mut options) =
                (made.contains(old), SanChanges::default(), Vec::new());
            let lacks = |san: &San| !old.sans().contains(san);
            for change @ AddressChange { old, new } in
                addresses.iter().filter(|one| !is_new && !lacks(&one.old))
            {
                sans.remove.push(old.clone());
                sans.add.extend(Some(new.clone()).filter(lacks));
                options.push(option_for(change));
            }
            for san in self
                .sans
                .iter()
                .filter(|san| lacks(san) && Self::takes_sans(planner, node, file))
            {
                sans.add.push(san.clone());
                options.push(format!("--add-san {san}"));
            }
            sans.add = sans.add.into_iter().unique().collect();
            options.extend((self.renews_all && !is_new).then(|| "--all".to_owned()));
            let (option, stops_repair) = (options.join(" "), sans != SanChanges::default());
            match (!options.is_empty()).then(|| planner.renewal(node, file, old, sans)) {
                Some(Ok(mend)) => mends.push(Mend {
                    reason: option.clone(),
                    ..mend
                }),
                Some(Err(obstacle)) if node.facts.may_use(file) && !node.is_from_home(file) => {
                    refusals.push(Refusal {
                        place: file.place(),
                        option,
                        obstacle,
                        stops_repair,
                    });
                }
                _ => {}
            }
        }
        (mends, refusals)
    }

    /// A server that is told to listen on an address of another machine does not start.
    fn of_listeners(&self, planner: &Planner<'_>) -> Option<Refusal> {
        let lacks = |node: &CheckedNode<'_>, new: &San| match (new, &node.source.remote) {
            (San::Ip(ip), Some(remote)) => remote.lacks_address(*ip),
            (San::Ip(ip), None) => UdpSocket::bind((*ip, 0)).is_err(),
            _ => false,
        };
        let nodes = planner
            .cluster
            .nodes
            .iter()
            .filter(|node| !self.addresses.is_empty() && node.source.is_running());
        let mut listeners = nodes.flat_map(|node| {
            node.facts
                .servers
                .iter()
                .flat_map(move |server| server.listens.iter().map(move |dial| (node, server, dial)))
        });
        listeners.find_map(|(node, server, dial)| {
            let host = dial.host.parse::<San>().ok()?;
            let change = self
                .addresses
                .iter()
                .find(|one| one.old == host)
                .filter(|one| lacks(node, &one.new))?;
            Some(Refusal {
                place: Place::new(&node.facts.name, dial.label(), dial.setting.at.clone()),
                option: option_for(change),
                obstacle: Obstacle::NotOwnAddress {
                    program: server.program.id.as_str(),
                    old: host,
                    new: change.new.clone(),
                },
                stops_repair: true,
            })
        })
    }

    fn of_settings(
        &self,
        node: &CheckedNode<'_>,
        catalog: &'static Catalog,
        mends: &mut Vec<Mend>,
        refusals: &mut Vec<Refusal>,
    ) {
        let option = self.addresses.iter().map(option_for).join(" ");
        for (path, scope) in scopes(node, catalog) {
            if !mentions(node, path, &self.addresses, &scope) {
                continue;
            }
            let is_generated = scope.is_urls_only;
            let allowed = if is_generated {
                node.check_distribution(path, Job::AddSan)
            } else {
                Ok(())
            };
            match allowed.and_then(|()| {
                node.mend(
                    path,
                    Action::ReplaceAddresses(self.addresses.clone(), scope),
                )
            }) {
                Ok(mend) => mends.push(Mend {
                    reason: option.clone(),
                    ..mend
                }),
                Err(obstacle) => {
                    let (label, at) = (shown(name_of(path)), Location::file(path));
                    refusals.push(Refusal {
                        place: Place::new(&node.facts.name, label, at),
                        option: option.clone(),
                        obstacle,
                        stops_repair: false,
                    });
                }
            }
        }
    }
}

fn mentions(node: &CheckedNode<'_>, path: &Path, changes: &[AddressChange], scope: &Scope) -> bool {
    node.text_of(path)
        .is_some_and(|text| replace(&text, changes, scope) != text)
}

fn option_for(AddressChange { old, new }: &AddressChange) -> String {
    format!("--replace-address {old}={new}")
}

/// Each file that configures a program on the node.
fn scopes<'a>(node: &'a CheckedNode<'_>, catalog: &'static Catalog) -> BTreeMap<&'a Path, Scope> {
    let kept = catalog
        .programs
        .iter()
        .flat_map(|program| &program.identifiers);
    let kept = Vec::from_iter(kept.map(String::as_str));
    let (mut scopes, new) = (BTreeMap::new(), || Scope {
        kept: kept.clone(),
        ..Scope::default()
    });
    for config in &node.facts.configs {
        for setting in config.settings.iter().filter(|one| !one.is_implied()) {
            scopes.entry(&*config.at.file).or_insert_with(new);
            let scope = scopes.entry(&*setting.at.file).or_insert_with(new);
            if let Some(Meaning::ApiNames | Meaning::EtcdNames | Meaning::EtcdPeerNames) =
                config.program.meaning_of(&setting.name)
            {
                scope.of_hosts.extend(setting.at.line);
            }
        }
    }
    for path in node
        .facts
        .clients
        .iter()
        .flat_map(|client| &client.kubeconfig)
    {
        scopes.entry(path).or_insert_with(new).is_urls_only = true;
    }
    scopes
}
