//! Compares whole folders, one artifact after another.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::comparison::Comparison;
use super::difference::Difference;
use super::model::{ArtifactDrift, FolderDrift, Remedy, Surplus, Unrecorded, Verdict};
use super::stored::StoredIdentity;
use crate::error::Result;
use crate::inventory::KeyPlace;
use crate::paths::RelPath;
use crate::plan::{Artifact, FolderPlan};
use crate::principal::Principal;
use crate::scan::Contents;
use crate::store::{Entry, Folder, StoredFile};

impl Comparison<'_> {
    /// The folders that differ, in the order given.
    pub fn folders(&self, principals: &[Principal]) -> Result<Vec<FolderDrift>> {
        let compare =
            |principal| self.folder(&self.inputs.plan.folder(principal)?, &Contents::default());
        let compared = principals.par_iter().map(compare);
        let differing = compared.filter(|drift| !drift.as_ref().is_ok_and(FolderDrift::is_empty));
        // Collected first, so that of several errors the same one is always reported.
        differing.collect::<Vec<_>>().into_iter().collect()
    }

    /// What is in `scanned` is not read or parsed again, so each key and signature is checked once.
    pub fn folder(&self, plan: &FolderPlan, scanned: &Contents) -> Result<FolderDrift> {
        let (store, principal) = (self.inputs.store, &plan.principal);
        let (present, folder) = self.list(principal, scanned)?;
        let install_dir = &self.inputs.plan.inventory.cluster.install_dir;
        let read = |path: &RelPath| match (&folder, scanned.file(install_dir.join(path).as_str())) {
            (Some(folder), _) => folder.read(path),
            (None, None) => store.folder(principal)?.read(path),
            (None, Some(file)) => Ok(Entry::File(StoredFile {
                bytes: file.bytes.clone(),
                mode: file.mode,
            })),
        };
        let mut drift = self.unplanned(plan, &present, &read)?;
        let is_chosen = |artifact: &&Artifact| {
            let mut profiles = artifact.profiles.iter();
            profiles.any(|profile| self.inputs.profiles.contains(profile))
        };
        for artifact in plan.artifacts.iter().filter(is_chosen) {
            let paths = || artifact.files().map(|(path, _)| path);
            let entries = paths().map(read).collect::<Result<Vec<_>>>()?;
            let (verdict, certificate) = if let Some(identity) = artifact.identity() {
                let stored = StoredIdentity::read(&artifact.content, &entries, scanned);
                let verdict = self.identity(artifact, identity, &stored, &entries, plan.keys)?;
                if plan.keys == KeyPlace::External && stored.key.is_some() {
                    let removed = paths().map(|path| (path.clone(), Surplus::KeyOnNode));
                    drift.surplus.extend(removed);
                }
                if let Some(certificate) = &stored.certificate
                    && self.is_unrecorded(identity, certificate)
                {
                    drift.unrecorded.push(Unrecorded {
                        path: artifact.path.clone(),
                        identity: identity.clone(),
                        certificate: certificate.clone(),
                    });
                }
                (verdict, stored.certificate)
            } else {
                (self.file(artifact, &entries[0])?, None)
            };
            if let Some((differences, remedy)) = with_modes(verdict, artifact, &entries)
                && let [difference, also @ ..] = &differences[..]
            {
                drift.artifacts.push(ArtifactDrift {
                    artifact: artifact.clone(),
                    difference: difference.clone(),
                    also: also.to_vec(),
                    remedy,
                    exists: entries.iter().any(|entry| !matches!(entry, Entry::Missing)),
                    certificate,
                });
            }
        }
        Ok(drift)
    }

    /// The folder's files, and the open folder if the scan has not listed them.
    fn list(
        &self,
        principal: &Principal,
        scanned: &Contents,
    ) -> Result<(BTreeSet<RelPath>, Option<Folder>)> {
        let store = self.inputs.store;
        // The scan follows a link to the folder, and the store does not.
        if let Some(paths) = scanned.paths().filter(|_| store.has_folder(principal)) {
            let paths = paths.iter().filter_map(|path| path.parse().ok());
            return Ok((paths.collect(), None));
        }
        let folder = store.folder(principal)?;
        Ok((folder.list()?.into_iter().collect(), Some(folder)))
    }
}

/// Adds each secret that others can read, and each file that they can write.
fn with_modes(verdict: Verdict, artifact: &Artifact, entries: &[Entry]) -> Verdict {
    let files = artifact.files().zip(entries);
    let too_open = files.filter_map(|((path, secrecy), entry)| match entry {
        Entry::File(file) if secrecy.is_too_open(file.mode) => Some(Difference::Permissions {
            path: path.clone(),
            mode: file.mode,
        }),
        _ => None,
    });
    let too_open: Vec<Difference> = too_open.collect();
    match verdict {
        Some((differences, remedy)) => Some(([differences, too_open].concat(), remedy)),
        None if too_open.is_empty() => None,
        None => {
            let same = entries.iter().filter_map(Entry::bytes);
            let same = same.map(|bytes| bytes.to_vec().into());
            Some((too_open, Remedy::Write(same.collect())))
        }
    }
}
