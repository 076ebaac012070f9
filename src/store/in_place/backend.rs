//! What a repair needs of the place where a node's files are: this machine, or one that is reached over SSH.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::files::{FileVersion, Permissions};
use super::{FileChange, Journal};
use crate::error::{Error, Result};

pub(super) const STAGING: &str = "staging";
pub(super) const APPLYING: &str = "applying";

/// Every path that it takes starts at the node's folder, and may lead through no link. `backups` is the folder that
/// contains `staging`, `applying` and the backup of each repair.
pub(super) trait Backend: Send + Sync {
    fn path(&self) -> &Path;
    fn read(&self, path: &Path) -> Result<Option<FileVersion>>;
    /// `None` if the folder, or one above it, is missing.
    fn folder_permissions(&self, path: &Path) -> Result<Option<Permissions>>;
    fn names(&self, folder: &Path) -> Result<Vec<OsString>>;

    fn stage(&self, backups: &Path, staged: &Staged<'_>) -> Result<()>;
    /// Renames `staging` to `applying`.
    fn commit(&self, backups: &Path, id: u64) -> Result<()>;
    /// Puts the files of `applying` in place, and makes it a backup. That of an undo becomes `staging`.
    fn finish(&self, backups: &Path, journal: &Journal) -> Result<()>;
    /// Removes `staging`, what its journal has made, and `backups` if that is then empty.
    fn discard(&self, backups: &Path, journal: Option<&Journal>) -> Result<()>;

    /// Writes a private file into `backups` or one of its backups, in place of any that is there.
    fn write_note(&self, backups: &Path, name: &Path, bytes: &[u8]) -> Result<()>;
    /// Also removes `backups` if that is then empty.
    fn remove_note(&self, backups: &Path, name: &str) -> Result<()>;
}

/// All that is written before any file of the node changes.
pub(super) struct Staged<'a> {
    pub journal: &'a Journal,
    /// The files of `staging`, the journal first.
    pub saved: &'a [(String, &'a [u8])],
    /// The folders to make, from the top down.
    pub missing: &'a [PathBuf],
    pub changes: &'a [FileChange],
}

/// The kubelet and systemd ignore a name that starts with a dot.
pub(super) fn temporary(index: usize) -> String {
    format!(".kpki-new-{index}")
}

pub(super) fn changed_meanwhile(path: &Path) -> Error {
    Error::new("something else changed this file during the repair, so nothing was changed")
        .in_file(path)
        .help("run the command again")
}

pub(super) fn unfinished(error: Error) -> Error {
    error.help("the repair is not finished: remove the cause, and run the command again")
}
