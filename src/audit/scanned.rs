//! What the audit takes from the files that `verify` has read.

use std::collections::{BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};
use itertools::{Either, Itertools};
use rayon::prelude::*;

use super::claims::Claims;
use super::credential::{Credential, Holders, State};
use super::dials::Diagram;
use super::rank::Rank;
use super::trust::{Acceptors, Trust, TrustedCa, short_name};
use crate::finding::Finding;
use crate::identity::CaName;
use crate::location::Location;
use crate::rules::{Cluster, token_keys};
use crate::scan::{NodeFacts, Sighting};
use crate::x509::{Certificate, PublicKey, Serial, Signature};

/// Where one signing key lies.
pub struct KeyHolders {
    /// A CA's name, or that of the service-account key.
    pub authority: String,
    pub nodes: IndexSet<String>,
    pub paths: IndexSet<String>,
    /// Only in a run over several clusters.
    pub cluster: Option<String>,
}

/// One cluster.
pub struct Scanned {
    pub cas: Vec<TrustedCa>,
    pub acceptors: Acceptors,
    pub keys: Vec<KeyHolders>,
    pub diagram: Diagram,
    /// Empty for the store, whose ledger knows more.
    pub credentials: Vec<Credential>,
    /// Unexpired certificates from a CA that nothing here trusts.
    pub untrusted: usize,
}

impl Scanned {
    pub fn of(cluster: &Cluster<'_>, findings: &[Finding]) -> Self {
        let trust = Trust::of(cluster);
        let (credentials, untrusted) = match cluster.context.store() {
            Some(_) => Default::default(),
            None => credentials(cluster, &trust),
        };
        Self {
            keys: key_holders(cluster, &trust),
            diagram: Diagram::of(cluster, &trust, findings),
            credentials,
            untrusted,
            cas: trust.cas,
            acceptors: trust.acceptors,
        }
    }

    pub fn name_cluster(&mut self, name: &str) {
        let of_keys = self.keys.iter_mut().map(|key| &mut key.cluster);
        let of_credentials = self.credentials.iter_mut().map(|one| &mut one.cluster);
        for cluster in (of_keys.chain(of_credentials)).chain([&mut self.diagram.cluster]) {
            *cluster = Some(name.to_owned());
        }
    }
}

/// Each leaf once, with its copies.
fn leaves<'a>(cluster: &Cluster<'a>) -> Vec<(&'a Certificate, Vec<Sighting<'a>>)> {
    let mut leaves: IndexMap<&Certificate, Vec<Sighting<'_>>> = IndexMap::new();
    for sighting in cluster.facts().flat_map(NodeFacts::leaves) {
        leaves.entry(sighting.leaf).or_default().push(sighting);
    }
    leaves.into_iter().collect()
}

/// Each with its CA's name, since two CAs may use the same serial.
fn revoked<'a>(cluster: &Cluster<'a>, trust: &'a Trust) -> BTreeSet<(&'a str, &'a Serial)> {
    let mut revoked = BTreeSet::new();
    for crl in cluster.files().filter_map(|file| file.crl.as_ref()) {
        let has_signed = |ca: &&TrustedCa| crl.signed_by(&ca.certificate) == Signature::Valid;
        for ca in trust.cas.iter().filter(has_signed) {
            revoked.extend(crl.serials.iter().map(|serial| (&*ca.name, serial)));
        }
    }
    let stores = cluster.context.authorities.into_iter();
    let stored = stores.flat_map(|store| &store.revocations.serials);
    revoked.extend(stored.map(|(serial, entry)| (entry.ca.as_str(), serial)));
    revoked
}

/// Those that a trusted CA signed or may have signed, and the number of other unexpired ones.
fn credentials(cluster: &Cluster<'_>, trust: &Trust) -> (Vec<Credential>, usize) {
    let (revoked, now) = (revoked(cluster, trust), cluster.context.now);
    let found = leaves(cluster).into_par_iter().map(|(leaf, copies)| {
        let signer = trust.signer_of(leaf);
        if signer.is_none() && (trust.is_whole || !leaf.allows_client()) {
            return Either::Right(usize::from(leaf.not_after() > now));
        }
        let ca = signer.map_or_else(|| short_name(leaf.issuer()), |ca| ca.name.clone());
        let end = signer.map_or(leaf.not_after(), |ca| ca.not_after().min(leaf.not_after()));
        let is_used = copies.iter().any(|copy| copy.is_used);
        let states = State::those_of([
            (end <= now, State::Expired),
            (revoked.contains(&(&*ca, leaf.serial())), State::Revoked),
            (is_used, State::Deployed),
            (!is_used, State::Unused),
        ]);
        let claims = Claims::of(leaf);
        let name = claims.common_name.as_deref();
        let domains = signer.map(|ca| trust.acceptors.domains(&ca.key_id(), name));
        Either::Left(Credential {
            rank: Rank::of(&claims, domains.as_deref()),
            states,
            holders: holders(&copies),
            name: cluster.context.catalog.label(&copies[0].at.file),
            claims,
            ca,
            is_trust_certain: signer.is_some(),
            serial: leaf.serial().clone(),
            not_after: leaf.not_after(),
            issuance: None,
            cluster: None,
        })
    });
    let (credentials, untrusted): (_, Vec<usize>) = found.partition_map(|either| either);
    (credentials, untrusted.into_iter().sum())
}

fn holders(copies: &[Sighting<'_>]) -> Holders {
    Holders::Found {
        nodes: copies
            .iter()
            .map(|copy| copy.node)
            .dedup()
            .map_into()
            .collect(),
        paths: copies.iter().map(|copy| copy.at.to_string()).collect(),
    }
}

fn key_holders(cluster: &Cluster<'_>, trust: &Trust) -> Vec<KeyHolders> {
    let token_key = CaName::SERVICE_ACCOUNT.to_string();
    let tokens = token_keys(cluster).into_iter().map(|key| (key, &token_key));
    let cas = trust.cas.iter();
    let cas = cas.map(|ca| (ca.certificate.public_key(), &ca.name));
    let signing: HashMap<&PublicKey, &String> = tokens.chain(cas).collect();
    let mut holders: IndexMap<&String, KeyHolders> = IndexMap::new();
    for facts in cluster.facts() {
        for (key, path) in private_keys(facts) {
            let Some(name) = signing.get(key) else {
                continue;
            };
            let own = holders.entry(name).or_insert_with(|| KeyHolders::of(name));
            own.nodes.insert(facts.name.to_string());
            own.paths.extend(path.map(ToString::to_string));
        }
    }
    holders
        .sorted_by(|a, _, b, _| a.cmp(b))
        .map(|(_, own)| own)
        .collect()
}

/// The public half of each, and where it is. Backups count.
fn private_keys(facts: &NodeFacts) -> impl Iterator<Item = (&PublicKey, Option<&Location>)> {
    let files = facts.files.iter();
    let read = files.flat_map(|file| file.public_halves().map(|key| (key, Some(&file.at))));
    let stray = facts.stray_keys.iter();
    read.chain(stray.map(|(place, key)| (key, place.at.as_ref())))
}

impl KeyHolders {
    pub fn of(authority: &str) -> Self {
        Self {
            authority: authority.to_owned(),
            nodes: IndexSet::new(),
            paths: IndexSet::new(),
            cluster: None,
        }
    }

    /// `the key of the etcd CA`.
    pub fn key_in_words(&self) -> String {
        let of_cluster = self.cluster.iter().map(|name| format!(" of {name}"));
        let of_cluster: String = of_cluster.collect();
        match self.authority == CaName::SERVICE_ACCOUNT.as_str() {
            true => format!("the service-account key{of_cluster}"),
            false => format!("the key of the {} CA{of_cluster}", self.authority),
        }
    }
}
