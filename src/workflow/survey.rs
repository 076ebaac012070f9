//! `status`: every certificate, under the CA that signed it.

use std::collections::HashMap;
use std::path::PathBuf;

use rayon::prelude::*;

use super::{Context, Workspace};
use crate::error::{Error, Result};
use crate::names::Location;
use crate::scan::{Interner, Source, sources};
use crate::x509::{Certificate, Name, Signature};

/// One copy of a certificate.
pub struct Sighting {
    pub node: String,
    pub label: String,
    pub at: Option<Location>,
    pub certificate: Certificate,
    /// Known only of the store's.
    pub is_revoked: bool,
}

/// A CA and what it signed. A leaf whose CA was not found hangs under that CA's bare name.
pub struct Branch {
    pub name: Name,
    /// Every copy of the CA's certificate.
    pub copies: Vec<Sighting>,
    pub leaves: Vec<Sighting>,
    pub below: Vec<Branch>,
}

impl Branch {
    pub fn sightings(&self) -> Vec<&Sighting> {
        self.copies
            .iter()
            .chain(&self.leaves)
            .chain(self.below.iter().flat_map(Self::sightings))
            .collect()
    }

    fn soonest(&self) -> Option<time::OffsetDateTime> {
        self.sightings()
            .into_iter()
            .map(|sighting| sighting.certificate.not_after())
            .min()
    }
}

/// The soonest expiry comes first, at every level.
pub fn survey(context: &Context, paths: &[PathBuf]) -> Result<Vec<Branch>> {
    let workspace = paths
        .is_empty()
        .then(|| Workspace::open(context, true))
        .transpose()?;
    let sources = match &workspace {
        None => sources(paths)?,
        Some(workspace) => {
            let store = workspace.store();
            let of_cas = workspace.authorities.iter().map(|ca| {
                Source::copied(
                    format!("ca/{}", ca.name),
                    store.authority_path(ca.name.as_str()),
                )
            });
            of_cas
                .chain(
                    store
                        .holders()?
                        .iter()
                        .map(|holder| Source::copied(holder.to_string(), store.path_of(holder))),
                )
                .collect()
        }
    };
    let revoked = workspace
        .as_ref()
        .map(|workspace| &workspace.authorities.revocations.serials);
    let interner = Interner::default();
    let sightings = sources.par_iter().flat_map_iter(|source| {
        let files = source.scan(&[], &interner).files.into_iter();
        files.flat_map(|(file, _)| {
            let sighting = |certificate: &Certificate| Sighting {
                node: source.name.clone(),
                label: file.label.clone(),
                at: file.at.clone(),
                certificate: certificate.clone(),
                is_revoked: revoked
                    .is_some_and(|serials| serials.contains_key(certificate.serial())),
            };
            file.certificates.iter().map(sighting).collect::<Vec<_>>()
        })
    });
    let sightings: Vec<Sighting> = sightings.collect();
    match (sightings.is_empty(), paths.first()) {
        (true, Some(path)) => Err(Error::new("there is no certificate here").in_file(path)),
        _ => Ok(tree(sightings)),
    }
}

fn tree(mut sightings: Vec<Sighting>) -> Vec<Branch> {
    sightings.sort_by_key(|sighting| sighting.certificate.not_after());
    let (cas, leaves): (Vec<_>, Vec<_>) = sightings
        .into_iter()
        .partition(|sighting| sighting.certificate.is_ca());
    let mut branches: Vec<Branch> = Vec::new();
    let mut positions: HashMap<Certificate, usize> = HashMap::new();
    let mut by_name: HashMap<Name, Vec<usize>> = HashMap::new();
    let add = |branches: &mut Vec<Branch>, name: &Name| {
        branches.push(Branch {
            name: name.clone(),
            copies: Vec::new(),
            leaves: Vec::new(),
            below: Vec::new(),
        });
        branches.len() - 1
    };
    for ca in cas {
        let position = *positions.entry(ca.certificate.clone()).or_insert_with(|| {
            let position = add(&mut branches, ca.certificate.subject());
            by_name
                .entry(ca.certificate.subject().clone())
                .or_default()
                .push(position);
            position
        });
        branches[position].copies.push(ca);
    }
    // Among copies of one CA with different dates, the latest.
    let issuer_of = |branches: &[Branch], certificate: &Certificate| {
        let mut namesakes = by_name.get(certificate.issuer())?.iter().rev().copied();
        namesakes.find(|position| {
            certificate.signed_by(&branches[*position].copies[0].certificate) != Signature::Invalid
        })
    };
    let issuers: Vec<Option<usize>> = leaves
        .par_iter()
        .map(|leaf| issuer_of(&branches, &leaf.certificate))
        .collect();
    let parent_of = |branch: &Branch| {
        Some(&branch.copies[0].certificate)
            .filter(|ca| !ca.is_self_signed())
            .and_then(|ca| issuer_of(&branches, ca))
    };
    let mut parents: Vec<Option<usize>> = branches.iter().map(parent_of).collect();
    let mut unknown: HashMap<Name, usize> = HashMap::new();
    for (leaf, issuer) in leaves.into_iter().zip(issuers) {
        let name = leaf.certificate.issuer();
        let position = issuer.unwrap_or_else(|| {
            *unknown
                .entry(name.clone())
                .or_insert_with(|| add(&mut branches, name))
        });
        branches[position].leaves.push(leaf);
    }
    parents.resize(branches.len(), None);
    let mut branches: Vec<Option<Branch>> = branches.into_iter().map(Some).collect();
    // CAs that sign each other have no top, so whatever is left over becomes one.
    let tops = (0..parents.len())
        .filter(|position| parents[*position].is_none())
        .chain(0..parents.len());
    let mut roots: Vec<Branch> = tops
        .filter_map(|position| assemble(position, &mut branches, &parents, 0))
        .collect();
    roots.sort_by_cached_key(Branch::soonest);
    roots
}

fn assemble(
    position: usize,
    branches: &mut [Option<Branch>],
    parents: &[Option<usize>],
    depth: usize,
) -> Option<Branch> {
    const DEEPEST: usize = 10;
    let mut branch = branches[position].take()?;
    let children =
        (0..parents.len()).filter(|child| parents[*child] == Some(position) && depth < DEEPEST);
    branch.below = children
        .filter_map(|child| assemble(child, branches, parents, depth + 1))
        .collect();
    branch.below.sort_by_cached_key(Branch::soonest);
    Some(branch)
}
