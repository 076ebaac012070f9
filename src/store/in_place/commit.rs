//! The steps that take a repair from nothing to finished, each of which may be the last before a crash.

use std::path::PathBuf;

use super::backend::{STAGING, Staged, unfinished};
use super::journal::{self, Entry, Journal, State, backup_name};
use super::{FileChange, NodeFolder};
use crate::error::{Error, Result};

impl NodeFolder {
    /// Writes all that can fail for lack of space or rights. No file of the node changes yet.
    pub fn prepare(&self, id: u64, changes: &[FileChange], undone: Option<&Journal>) -> Result<()> {
        let entry = |change: &FileChange| Entry {
            path: change.path.clone(),
            old: change.old.as_ref().map(State::of),
            new: change.new.as_ref().map(State::of),
            is_noticed: change.is_noticed,
        };
        let missing = self.missing_folders(changes)?;
        let journal = Journal {
            id,
            is_undo: undone.is_some(),
            files: changes.iter().map(entry).collect(),
            folders: undone.map_or(missing.clone(), |undone| undone.folders.clone()),
        };
        let text = serde_json::to_vec_pretty(&journal).map_err(Error::new)?;
        let mut saved = vec![(journal::FILE.to_owned(), &text[..])];
        // A key whose mode alone changes gets no second copy.
        for (index, (change, entry)) in changes.iter().zip(&journal.files).enumerate() {
            let is_saved = !State::same_content(&entry.old, &entry.new) && !journal.is_undo;
            let old = change.old.as_ref().filter(|_| is_saved);
            saved.extend(old.map(|old| (backup_name(index, &change.path), &old.bytes[..])));
        }
        let staged = Staged {
            journal: &journal,
            saved: &saved,
            missing: &missing,
            changes,
        };
        self.files.stage(self.backups, &staged)
    }

    fn missing_folders(&self, changes: &[FileChange]) -> Result<Vec<PathBuf>> {
        let mut missing = Vec::new();
        for folder in changes.iter().flat_map(|one| one.path.ancestors().skip(1)) {
            missing.extend((!self.has_folder(folder)?).then(|| folder.to_owned()));
        }
        missing.sort();
        missing.dedup();
        Ok(missing)
    }

    /// Puts the prepared files in place.
    pub fn commit(&self, id: u64) -> Result<()> {
        self.files.commit(self.backups, id)?;
        self.recover().map_err(unfinished)
    }

    /// Finishes a repair that was committed, and removes one that was not.
    pub fn recover(&self) -> Result<()> {
        if !self.has_folder(self.backups)? {
            return Ok(());
        }
        if let Some(journal) = self.interrupted()? {
            self.files.finish(self.backups, &journal)?;
        }
        // The journal is written first, so without a whole one there is nothing else to remove.
        let staged = self.journal_in(STAGING).ok().flatten();
        self.files.discard(self.backups, staged.as_ref())
    }
}
