//! Files that a repair has planned and not yet written. A scan reads them in place of those on the disk.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use super::entry::EntryKind;
use crate::store::FileVersion;

/// By path on this machine.
#[derive(Clone, Default)]
pub struct Overlay(pub BTreeMap<PathBuf, FileVersion>);

impl Overlay {
    /// The folders above a planned file exist too.
    pub(super) fn kind(&self, local: &Path) -> Option<EntryKind> {
        match self.0.get(local) {
            Some(planned) if planned.is_link => Some(EntryKind::Link),
            Some(_) => Some(EntryKind::File),
            None => self.below(local).next().map(|_| EntryKind::Folder),
        }
    }

    pub(super) fn entries(&self, folder: &Path) -> impl Iterator<Item = (OsString, EntryKind)> {
        let names = self.below(folder).filter_map(|path| path.iter().next());
        names.filter_map(|name| Some((name.to_owned(), self.kind(&folder.join(name))?)))
    }

    fn below(&self, local: &Path) -> impl Iterator<Item = &Path> {
        let from_there = self.0.range(local.to_owned()..);
        from_there.map_while(move |(path, _)| path.strip_prefix(local).ok())
    }
}

/// The content is left out, since it may be a key.
impl fmt::Debug for Overlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}
