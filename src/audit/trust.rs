//! The CAs that are trusted, and the servers that accept each one's clients.

use std::collections::{BTreeSet, HashMap};

use indexmap::IndexSet;
use time::OffsetDateTime;

use crate::authority::Authorities;
use crate::catalog::{Domain, Service};
use crate::identity::CaName;
use crate::ledger::LedgerEntry;
use crate::rules::Cluster;
use crate::x509::{Certificate, Name, Signature};

/// One generation of a CA.
#[derive(Clone)]
pub struct TrustedCa {
    /// The store's name for it, else that of the usual CA whose place it has, else its common name.
    pub name: String,
    pub certificate: Certificate,
}

impl TrustedCa {
    pub fn all_in(authorities: &Authorities) -> Vec<Self> {
        let generations = authorities.cas().flat_map(|ca| {
            ca.trusted().map(|certificate| Self {
                name: ca.name.to_string(),
                certificate: certificate.clone(),
            })
        });
        generations.collect()
    }

    pub fn not_after(&self) -> OffsetDateTime {
        self.certificate.not_after()
    }

    pub(super) fn key_id(&self) -> String {
        LedgerEntry::key_id(self.certificate.public_key())
    }
}

/// A kind of server, and the only common names that it accepts if there are any.
type Acceptor = (Domain, Vec<String>);

/// By the [`LedgerEntry::key_id`] of a CA.
#[derive(Default)]
pub struct Acceptors(HashMap<String, BTreeSet<Acceptor>>);

const USUAL: [(CaName, Domain); 3] = [
    (CaName::CLUSTER, Domain::Cluster),
    (CaName::ETCD, Domain::Etcd),
    (CaName::FRONT_PROXY, Domain::FrontProxy),
];

impl Acceptors {
    /// Adds what the store's CAs are for, where no server's files have said more of that key and purpose.
    pub fn add_store(&mut self, authorities: &Authorities) {
        for (name, domain) in USUAL {
            for ca in authorities
                .ca(&name)
                .into_iter()
                .flat_map(|ca| ca.trusted())
            {
                let own = self.of_mut(ca);
                if own.iter().all(|(known, _)| *known != domain) {
                    own.insert((domain, Vec::new()));
                }
            }
        }
    }

    fn of_mut(&mut self, ca: &Certificate) -> &mut BTreeSet<Acceptor> {
        let key_id = LedgerEntry::key_id(ca.public_key());
        self.0.entry(key_id).or_default()
    }

    /// The servers that take a client of this CA key. A list of allowed names counts only where the CA is also
    /// the cluster's: a CA of its own has no other purpose, and not every server of its kind need have the list.
    pub fn domains(&self, signer: &str, common_name: Option<&str>) -> Vec<Domain> {
        let all = || self.0.get(signer).into_iter().flatten();
        let is_shared = all().any(|(domain, _)| *domain == Domain::Cluster);
        let admits = |names: &[String]| {
            names.is_empty() || common_name.is_none_or(|own| names.iter().any(|name| name == own))
        };
        let accepting = all().filter(|(_, names)| !is_shared || admits(names));
        accepting.map(|(domain, _)| *domain).collect()
    }

    fn usual_name(&self, ca: &Certificate) -> Option<CaName> {
        let domains = self.domains(&LedgerEntry::key_id(ca.public_key()), None);
        let mut usual = USUAL.into_iter();
        usual.find_map(|(name, domain)| domains.contains(&domain).then_some(name))
    }
}

/// What one cluster's files trust.
pub(super) struct Trust {
    pub cas: Vec<TrustedCa>,
    pub acceptors: Acceptors,
    /// Whether the files show which clients the API server accepts.
    pub is_whole: bool,
}

impl Trust {
    pub fn of(cluster: &Cluster<'_>) -> Self {
        let (mut trusted, mut acceptors) = (IndexSet::new(), Acceptors::default());
        let (mut served, mut seen) = (BTreeSet::new(), IndexSet::new());
        for server in cluster.servers() {
            for ca in server.client_ca.iter().flat_map(|file| &file.certificates) {
                served.insert(server.service());
                seen.insert((ca, server.service().domain(), &server.allowed_names[..]));
            }
        }
        // Where a server's files were not given, its clients' CA stands in for the one that it trusts.
        let attached = cluster.topology.connections.iter();
        for client in attached.filter_map(|one| one.is_attached.then_some(one.client)) {
            let domain = client.service().domain();
            let cas = client.ca.iter().flat_map(|file| &file.certificates);
            match served.iter().any(|service| service.domain() == domain) {
                true => trusted.extend(cas),
                false => seen.extend(cas.map(|ca| (ca, domain, &[][..]))),
            }
        }
        for (ca, domain, names) in seen {
            trusted.insert(ca);
            acceptors.of_mut(ca).insert((domain, names.to_vec()));
        }
        add_intermediates(cluster, &mut trusted, &mut acceptors);
        let stored = cluster.context.authorities.map(TrustedCa::all_in);
        let named = |ca: &Certificate| TrustedCa {
            name: name_of(ca, stored.as_deref().unwrap_or_default(), &acceptors),
            certificate: ca.clone(),
        };
        let mut cas = Vec::from_iter(trusted.into_iter().map(named));
        cas.sort_by_key(|ca| (ca.name.clone(), std::cmp::Reverse(ca.not_after())));
        Self {
            cas,
            acceptors,
            is_whole: served.contains(&Service::Api),
        }
    }

    /// Among copies of one CA with different dates, the latest.
    pub fn signer_of(&self, leaf: &Certificate) -> Option<&TrustedCa> {
        let mut cas = self.cas.iter();
        cas.find(|ca| ca.certificate == *leaf || has_signed(&ca.certificate, leaf))
    }

    pub fn name_of(&self, certificate: &Certificate) -> Option<&str> {
        let mut cas = self.cas.iter();
        let found = cas.find(|ca| ca.certificate.public_key() == certificate.public_key());
        found.map(|ca| ca.name.as_str())
    }
}

/// A signature that kpki cannot check may be good.
fn has_signed(ca: &Certificate, certificate: &Certificate) -> bool {
    certificate.signed_by(ca) != Signature::Invalid
}

/// A CA below a trusted one is accepted wherever that is, since a client can send it.
fn add_intermediates<'a>(
    cluster: &Cluster<'a>,
    trusted: &mut IndexSet<&'a Certificate>,
    acceptors: &mut Acceptors,
) {
    let is_below_another = |ca: &&Certificate| !ca.is_self_issued();
    let candidates = Vec::from_iter(cluster.cas().filter(is_below_another));
    let mut position = 0;
    while let Some(&parent) = trusted.get_index(position) {
        for &ca in candidates.iter().filter(|ca| has_signed(parent, ca)) {
            let inherited = acceptors.of_mut(parent).clone();
            acceptors.of_mut(ca).extend(inherited);
            trusted.insert(ca);
        }
        position += 1;
    }
}

fn name_of(ca: &Certificate, stored: &[TrustedCa], acceptors: &Acceptors) -> String {
    let is_it = |own: &&TrustedCa| own.certificate.public_key() == ca.public_key();
    let in_store = stored.iter().find(is_it).map(|own| own.name.clone());
    let usual = || acceptors.usual_name(ca).map(|name| name.to_string());
    in_store
        .or_else(usual)
        .unwrap_or_else(|| short_name(ca.subject()))
}

pub(super) fn short_name(name: &Name) -> String {
    name.common_name()
        .map_or_else(|| name.to_string(), str::to_owned)
}
