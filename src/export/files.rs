//! A folder's files, with the owner and mode that each has on its node.

use zeroize::Zeroizing;

use crate::delivery::Present;
use crate::drift::misplaced_key;
use crate::error::{Error, Result};
use crate::inventory::KeyPlace;
use crate::paths::{RelPath, Secrecy};
use crate::plan::{Artifact, Content, FolderPlan};

pub struct File {
    pub path: RelPath,
    pub bytes: Zeroizing<Vec<u8>>,
    pub mode: u32,
    pub owner: String,
}

impl File {
    /// Its owner, if that is given as a number.
    pub(super) fn uid(&self) -> Option<u32> {
        self.owner.parse().ok()
    }
}

pub const ROOT: &str = "root";

/// The planned files, and if `is_whole` the operator's own too.
pub fn read_files(present: Present<'_>, folder: &FolderPlan, is_whole: bool) -> Result<Vec<File>> {
    let (store, plan, principal) = (present.store, present.plan, &folder.principal);
    let mut paths = store.list(principal)?;
    let in_store = |path: &RelPath| store.path_of(principal).join(path.as_str());
    if let Some(path) = missing_file(folder, &paths) {
        let error = Error::new("this file is missing").in_file(in_store(path));
        return Err(error.help("run `kpki issue`"));
    }
    paths.retain(|path| is_whole || folder.file(path).is_some());
    let mut files = Vec::new();
    for path in paths {
        let Some(file) = store.read_file(principal, &path)? else {
            continue;
        };
        let planned = folder.file(&path);
        let content = planned.map(|(artifact, _)| &artifact.content);
        if !matches!(content, Some(Content::SignerKey(_)))
            && let Some(found) = misplaced_key(plan, present.authorities, principal, &file.bytes)
        {
            let key = match found.ca {
                Some(ca) => format!("the {} CA's private key", ca.name),
                None => "the service-account key".to_owned(),
            };
            let cause = format!("this file contains {key}, which {principal} must not have");
            let error = Error::new(cause).in_file(in_store(&path));
            return Err(error.help("remove the key from the folder"));
        }
        let owner = match planned {
            Some((own, Secrecy::Secret)) if own.owned_by_etcd => &plan.inventory.etcd.owner,
            _ => ROOT,
        };
        files.push(File {
            path,
            bytes: file.bytes,
            mode: planned.map_or(file.mode & 0o777, |(_, secrecy)| secrecy.mode()),
            owner: owner.to_owned(),
        });
    }
    Ok(files)
}

/// A planned file that the store lacks. A node that makes its own keys may lack its certificates.
fn missing_file<'a>(folder: &'a FolderPlan, present: &[RelPath]) -> Option<&'a RelPath> {
    let is_required =
        |artifact: &&Artifact| folder.keys == KeyPlace::Store || artifact.identity().is_none();
    let required = folder.artifacts.iter().filter(is_required);
    let mut paths = required.flat_map(Artifact::files).map(|(path, _)| path);
    paths.find(|path| !present.contains(path))
}
