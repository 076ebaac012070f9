//! Arranges certificates under the CAs that signed them.

mod issuers;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use self::issuers::IssuerIndex;
use crate::location::Location;
use crate::x509::{Certificate, Name};

/// One copy of a certificate.
pub struct Sighting {
    pub cluster: Arc<str>,
    pub node: String,
    pub label: String,
    pub at: Option<Location>,
    pub certificate: Certificate,
    /// Known only of the store's.
    pub is_revoked: bool,
}

/// A CA and what it signed. A leaf whose CA was not found is listed under that CA's name.
pub struct Branch {
    pub cluster: Arc<str>,
    pub name: Name,
    /// Every copy of the CA's certificate.
    pub copies: Vec<Sighting>,
    pub leaves: Vec<Sighting>,
    pub below: Vec<Branch>,
}

impl Branch {
    fn named(cluster: &Arc<str>, name: &Name) -> Self {
        Self {
            cluster: Arc::clone(cluster),
            name: name.clone(),
            copies: Vec::new(),
            leaves: Vec::new(),
            below: Vec::new(),
        }
    }

    pub fn sightings(&self) -> Vec<&Sighting> {
        let below = self.below.iter().flat_map(Self::sightings);
        (self.copies.iter().chain(&self.leaves).chain(below)).collect()
    }

    fn soonest(&self) -> Option<time::OffsetDateTime> {
        let all = self.sightings().into_iter();
        all.map(|sighting| sighting.certificate.not_after()).min()
    }
}

pub(super) fn tree(cluster: &Arc<str>, mut sightings: Vec<Sighting>) -> Vec<Branch> {
    sightings.sort_by_key(|sighting| sighting.certificate.not_after());
    let (cas, leaves): (Vec<_>, Vec<_>) =
        (sightings.into_iter()).partition(|each| each.certificate.is_ca());
    let mut known: IndexMap<Certificate, Branch> = IndexMap::new();
    for ca in cas {
        let new = || Branch::named(cluster, ca.certificate.subject());
        let branch = known.entry(ca.certificate.clone()).or_insert_with(new);
        branch.copies.push(ca);
    }
    let cas: Vec<&Certificate> = known.keys().collect();
    let index = IssuerIndex::new(&cas, cas.len() + leaves.len());
    let issuer_of = |leaf: &Sighting| index.issuer_of(&leaf.certificate);
    let issuers: Vec<Option<usize>> = leaves.par_iter().map(issuer_of).collect();
    let parent_of = |ca: &&Certificate| (!ca.is_self_signed()).then(|| index.issuer_of(ca))?;
    let mut parents: Vec<Option<usize>> = cas.par_iter().map(parent_of).collect();
    let mut unknown: IndexMap<Name, Branch> = IndexMap::new();
    for (leaf, issuer) in leaves.into_iter().zip(issuers) {
        let name = leaf.certificate.issuer().clone();
        let branch = match issuer {
            Some(position) => &mut known[position],
            None => unknown
                .entry(name)
                .or_insert_with_key(|name| Branch::named(cluster, name)),
        };
        branch.leaves.push(leaf);
    }
    let branches = known.into_values().chain(unknown.into_values());
    let mut branches: Vec<Option<Branch>> = branches.map(Some).collect();
    parents.resize(branches.len(), None);
    let links = parents.iter().enumerate();
    let children = links.map(|(child, up)| (*up, child)).into_group_map();
    // CAs that sign each other have no top, so whatever is left over becomes one.
    let tops = children.get(&None).into_iter().flatten().copied();
    let mut roots: Vec<Branch> = (tops.chain(0..parents.len()))
        .filter_map(|position| assemble(position, &mut branches, &children, 0))
        .collect();
    roots.sort_by_cached_key(Branch::soonest);
    roots
}

fn assemble(
    position: usize,
    branches: &mut [Option<Branch>],
    children: &HashMap<Option<usize>, Vec<usize>>,
    depth: usize,
) -> Option<Branch> {
    const MAX_DEPTH: usize = 10;
    let mut branch = branches[position].take()?;
    branch.below = (children.get(&Some(position)).into_iter().flatten())
        .filter(|_| depth < MAX_DEPTH)
        .filter_map(|child| assemble(*child, branches, children, depth + 1))
        .collect();
    branch.below.sort_by_cached_key(Branch::soonest);
    Some(branch)
}
