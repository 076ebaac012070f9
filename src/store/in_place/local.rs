//! The steps of a repair in a folder of this machine.

use std::collections::HashMap;
use std::ffi::OsString;
use std::os::fd::AsFd;
use std::path::Path;

use indexmap::IndexSet;
use rustix::fs::AtFlags;

use super::backend::{
    APPLYING, Backend, STAGING, Staged, changed_meanwhile, temporary, unfinished,
};
use super::files::{FileChange, FileVersion, Permissions, Tree, write_private, write_successor};
use super::journal::{Entry, Journal, State};
use crate::error::{Error, Result};
use crate::store::dir::{Dir, Umask};
use crate::store::layout::{NODE_DIR, PRIVATE_DIR};
use crate::store::sys;

impl Backend for Tree {
    fn path(&self) -> &Path {
        self.0.path()
    }

    fn read(&self, path: &Path) -> Result<Option<FileVersion>> {
        Tree::read(self, path)
    }

    fn folder_permissions(&self, path: &Path) -> Result<Option<Permissions>> {
        let stat = self.folder(path)?.map(|dir| dir.stat()).transpose()?;
        Ok(stat.as_ref().map(Permissions::of_stat))
    }

    fn names(&self, folder: &Path) -> Result<Vec<OsString>> {
        let entries = self.folder(folder)?.map(|dir| dir.entries()).transpose()?;
        Ok(entries
            .into_iter()
            .flatten()
            .map(|(name, _)| name)
            .collect())
    }

    fn stage(&self, backups: &Path, staged: &Staged<'_>) -> Result<()> {
        let backups = self.make_backups(backups)?;
        let staging = backups.make_dir(STAGING, PRIVATE_DIR, Umask::Harmless)?;
        for (name, bytes) in staged.saved {
            write_private(&staging, name.as_ref(), bytes)?;
        }
        staging.sync()?;
        backups.sync()?;
        for folder in staged.missing {
            let (above, name) = self.existing_parent(folder)?;
            above.make_dir(name, NODE_DIR, Umask::Harmless)?;
            above.sync()?;
        }
        self.write_successors(staged.changes)?;
        self.sync_folders(staged.journal)
    }

    fn commit(&self, backups: &Path, _: u64) -> Result<()> {
        let backups = self.make_backups(backups)?;
        backups.rename(STAGING.as_ref(), &backups, APPLYING.as_ref())?;
        backups.sync().map_err(unfinished)
    }

    fn finish(&self, backups: &Path, journal: &Journal) -> Result<()> {
        let (backups, id) = (self.make_backups(backups)?, journal.id.to_string());
        self.apply(journal)?;
        if journal.is_undo {
            backups.delete(&id)?;
        }
        let name = if journal.is_undo { STAGING } else { &id };
        backups.rename(APPLYING.as_ref(), &backups, name.as_ref())?;
        backups.sync()
    }

    fn discard(&self, backups: &Path, journal: Option<&Journal>) -> Result<()> {
        if let Some(journal) = journal {
            for (index, entry) in journal.files.iter().enumerate() {
                if let Some((dir, _)) = self.parent(&entry.path)? {
                    dir.delete(temporary(index))?;
                }
            }
            self.remove_empty(&journal.folders)?;
        }
        let dir = self.make_backups(backups)?;
        dir.delete(STAGING)?;
        match dir.entries()?.is_empty() {
            true => self.remove_empty(&[backups.to_owned()]),
            false => Ok(()),
        }
    }

    fn write_note(&self, backups: &Path, name: &Path, bytes: &[u8]) -> Result<()> {
        self.make_backups(backups)?;
        let path = backups.join(name);
        let (dir, name) = self.existing_parent(&path)?;
        dir.delete(name)?;
        write_private(&dir, name, bytes)
    }

    fn remove_note(&self, backups: &Path, name: &str) -> Result<()> {
        self.make_backups(backups)?.delete(name)?;
        self.remove_empty(&[backups.to_owned()])
    }
}

impl Tree {
    fn make_backups(&self, backups: &Path) -> Result<Dir> {
        let (above, name) = self.existing_parent(backups)?;
        if let Some(backups) = self.folder(backups)? {
            return Ok(backups);
        }
        let backups = above.make_dir(name, PRIVATE_DIR, Umask::Harmless)?;
        above.sync().map(|()| backups)
    }

    fn write_successors(&self, changes: &[FileChange]) -> Result<()> {
        let mut by_inode: HashMap<_, usize> = HashMap::new();
        for (index, FileChange { path, old, new, .. }) in changes.iter().enumerate() {
            let shown = self.path().join(path);
            if self.read(path)? != *old {
                return Err(changed_meanwhile(&shown));
            }
            let Some(version) = new else { continue };
            let ((dir, _), name) = (
                self.existing_parent(path)?,
                OsString::from(temporary(index)),
            );
            dir.delete(&name)?;
            let (file, stat) = self.open(path)?.unzip();
            if file
                .as_ref()
                .is_some_and(|file| sys::is_pinned(file.as_fd()))
            {
                let cause = "this file is a mount point or is immutable, so nothing was changed";
                return Err(Error::new(cause)
                    .in_file(shown)
                    .help("unmount it, or run chattr -ia on it"));
            }
            let first =
                stat.map(|stat| *by_inode.entry((stat.st_dev, stat.st_ino)).or_insert(index));
            let written = match first.filter(|first| *first < index && changes[*first].new == *new)
            {
                // Hard links to one file stay that.
                Some(first) => {
                    let (from, _) = self.existing_parent(&changes[first].path)?;
                    rustix::fs::linkat(
                        from.fd(),
                        temporary(first),
                        dir.fd(),
                        &name,
                        AtFlags::empty(),
                    )
                    .map_err(|errno| dir.failure("link", &name, errno))
                }
                None => write_successor(&dir, &name, version, file.as_ref()),
            };
            written.map_err(|error| error.in_file(shown))?;
        }
        Ok(())
    }

    fn sync_folders(&self, journal: &Journal) -> Result<()> {
        let folders: IndexSet<&Path> = journal
            .files
            .iter()
            .flat_map(|entry| entry.path.parent())
            .collect();
        let sync = |folder| self.folder(folder)?.map_or(Ok(()), |dir| dir.sync());
        folders.into_iter().try_for_each(sync)
    }

    /// A file that someone has changed since a crash stays as it is.
    fn apply(&self, journal: &Journal) -> Result<()> {
        for (index, Entry { path, old, new, .. }) in journal.files.iter().enumerate() {
            let Some((dir, name)) = self.parent(path)? else {
                continue;
            };
            let is_due = State::same_content(&self.read(path)?.as_ref().map(State::of), old);
            let successor = OsString::from(temporary(index));
            match new {
                None if is_due => dir.delete(name)?,
                Some(_) if is_due && dir.kind(&successor)?.is_some() => {
                    dir.rename(&successor, &dir, name)?
                }
                _ => dir.delete(&successor)?,
            }
        }
        self.sync_folders(journal)
    }
}
