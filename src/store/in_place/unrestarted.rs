//! Which changes the programs have not yet been restarted for.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::{Journal, NodeFolder};
use crate::error::Result;

/// An empty file in a backup.
const RESTARTED: &str = "restarted";
/// An undo removes its backup, so its files are listed beside the backups.
const UNDONE: &str = "undone.json";

/// Each file, with the time of its last change as a journal's id.
type Files = BTreeMap<PathBuf, u64>;

fn noticed(journal: &Journal, time: u64) -> impl Iterator<Item = (PathBuf, u64)> {
    journal
        .paths()
        .filter(|(_, is_noticed)| *is_noticed)
        .map(move |(path, _)| (path.to_owned(), time))
}

impl NodeFolder {
    /// A later change of a file comes after an earlier one.
    pub fn unrestarted(&self) -> Result<Vec<(PathBuf, u64)>> {
        let mut all = Vec::from_iter(self.undone()?);
        for id in self.unrestarted_ids()? {
            all.extend(
                self.journal(id)?
                    .iter()
                    .flat_map(|journal| noticed(journal, id)),
            );
        }
        all.sort_by_key(|(_, time)| *time);
        Ok(all)
    }

    pub fn note_undone(&self, journal: &Journal, time: u64) -> Result<()> {
        let mut files = self.undone()?;
        files.extend(noticed(journal, time));
        let text = serde_json::json!(files).to_string();
        (self.files).write_note(self.backups, Path::new(UNDONE), text.as_bytes())
    }

    pub fn set_restarted(&self) -> Result<()> {
        if !self.has_folder(self.backups)? {
            return Ok(());
        }
        for id in self.unrestarted_ids()? {
            let mark = Path::new(&id.to_string()).join(RESTARTED);
            self.files.write_note(self.backups, &mark, b"")?;
        }
        self.files.remove_note(self.backups, UNDONE)
    }

    fn unrestarted_ids(&self) -> Result<Vec<u64>> {
        let mut ids = self.backup_ids()?;
        let mark = |id: &u64| self.backups.join(id.to_string()).join(RESTARTED);
        ids.retain(|id| !matches!(self.read(&mark(id)), Ok(Some(_))));
        Ok(ids)
    }

    /// A list that a crash cut short counts as none, since its undo had not begun.
    fn undone(&self) -> Result<Files> {
        let file = self.read(&self.backups.join(UNDONE))?;
        Ok(file
            .and_then(|file| serde_json::from_slice(&file.bytes).ok())
            .unwrap_or_default())
    }
}
