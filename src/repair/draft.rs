//! All that a repair has changed so far, in memory.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;

use super::signing::Signing;
use crate::finding::Rule;
use crate::host::Overlay;
use crate::scan::is_manifest_folder;
use crate::store::{FileChange, FileVersion, NodeFolder};

/// What was done to one file.
pub struct Change {
    pub node: Arc<str>,
    pub path: PathBuf,
    pub action: String,
    pub reason: String,
    pub rule: Option<&'static Rule>,
}

pub struct Draft<'a> {
    pub(super) folders: &'a HashMap<PathBuf, &'a NodeFolder>,
    pub signing: Signing,
    pub overlay: Overlay,
    pub changes: Vec<Change>,
    /// The files that a running program may have to read again.
    pub(super) noticed: HashSet<PathBuf>,
    /// Each planned file's folder, and what was on the disk when it was read.
    pub(super) originals: HashMap<PathBuf, (&'a NodeFolder, Option<FileVersion>)>,
}

impl<'a> Draft<'a> {
    pub fn new(folders: &'a HashMap<PathBuf, &'a NodeFolder>, signing: Signing) -> Self {
        Self {
            folders,
            signing,
            overlay: Overlay::default(),
            changes: Vec::new(),
            noticed: HashSet::new(),
            originals: HashMap::new(),
        }
    }

    /// What to write in one folder. The kubelet acts on a manifest at once, so those come last.
    pub fn file_changes(&self, folder: &NodeFolder) -> Vec<FileChange> {
        let below = self.overlay.0.range(folder.path().to_owned()..);
        let own = below.take_while(|(path, _)| path.starts_with(folder.path()));
        let changes = own.filter_map(|(path, new)| {
            let (own_folder, old) = &self.originals[path];
            let change = FileChange {
                path: path.strip_prefix(folder.path()).ok()?.to_owned(),
                old: old.clone(),
                new: Some(new.clone()),
                is_noticed: self.noticed.contains(path),
            };
            (std::ptr::eq(*own_folder, folder) && change.old != change.new).then_some(change)
        });
        let is_manifest =
            |change: &FileChange| change.path.parent().is_some_and(is_manifest_folder);
        changes.sorted_by_key(is_manifest).collect()
    }
}
