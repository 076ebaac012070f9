//! A node's files, and the repairs that were made in them.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::process::{Resource, getrlimit, setrlimit};

use super::backend::{APPLYING, Backend};
use super::files::{FileChange, FileVersion, Permissions, Tree};
use super::journal::{self, Journal, State, backup_name};
use super::over_ssh::OverSsh;
use crate::error::{Error, Result};
use crate::remote::Remote;
use crate::store::dir::{Dir, failure};
use crate::store::lock;

/// The kubelet runs no manifest from a hidden folder, and the scan reads none.
const HIDDEN_BACKUPS: &str = ".kpki-repair";
const BACKUPS_IN_ROOT: &str = "var/lib/kpki-repair";

/// A node's files, locked against other repairs.
pub struct NodeFolder {
    pub(super) files: Box<dyn Backend>,
    pub(super) backups: &'static Path,
}

impl NodeFolder {
    /// `path` is the operator's choice, and may lead through links.
    pub fn lock(path: &Path) -> Result<Self> {
        // Each of thousands of folders stays open. If this fails, the open says so.
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        let _ = setrlimit(Resource::Nofile, limit);

        let opened = Dir::open(&Path::new(".").join(path));
        let root = opened
            .map_err(|cause| failure("read", path, cause))?
            .named(path);
        lock::folder(&root)?;
        Ok(Self::new(Box::new(Tree(root))))
    }

    /// A node's `/`. It is locked only while a step writes, since thousands of connections cannot stay open.
    pub fn over_ssh(remote: &Arc<Remote>) -> Self {
        Self::new(Box::new(OverSsh(Arc::clone(remote))))
    }

    fn new(files: Box<dyn Backend>) -> Self {
        let has = |folder: &str| matches!(files.folder_permissions(Path::new(folder)), Ok(Some(_)));
        let is_root = has("var/lib") && !has(HIDDEN_BACKUPS);
        let backups = Path::new(if is_root {
            BACKUPS_IN_ROOT
        } else {
            HIDDEN_BACKUPS
        });
        Self { files, backups }
    }

    pub fn path(&self) -> &Path {
        self.files.path()
    }

    pub fn read(&self, path: &Path) -> Result<Option<FileVersion>> {
        self.files.read(path)
    }

    pub(super) fn has_folder(&self, path: &Path) -> Result<bool> {
        Ok(self.files.folder_permissions(path)?.is_some())
    }

    /// Those of the nearest folder above `path` that exists.
    pub fn permissions_above(&self, path: &Path) -> Result<Permissions> {
        let mut above = path.ancestors().skip(1);
        let nearest = above.find_map(|folder| self.files.folder_permissions(folder).ok()?);
        nearest.ok_or_else(|| Error::new("cannot read this folder").in_file(self.path()))
    }

    pub fn backup_path(&self, id: u64) -> PathBuf {
        self.path().join(self.backups).join(id.to_string())
    }

    /// The repairs that can be undone, the oldest first.
    pub fn backup_ids(&self) -> Result<Vec<u64>> {
        let names = self.files.names(self.backups)?.into_iter();
        let mut ids = Vec::from_iter(names.filter_map(|name| name.to_str()?.parse::<u64>().ok()));
        ids.sort_unstable();
        Ok(ids)
    }

    pub fn journal(&self, id: u64) -> Result<Option<Journal>> {
        // A journal may come from anywhere, so its own id is not believed.
        Ok(self
            .journal_in(&id.to_string())?
            .map(|journal| Journal { id, ..journal }))
    }

    /// The repair or undo that was committed and not finished.
    pub fn interrupted(&self) -> Result<Option<Journal>> {
        self.journal_in(APPLYING)
    }

    pub(super) fn journal_in(&self, folder: &str) -> Result<Option<Journal>> {
        let path = self.backups.join(folder).join(journal::FILE);
        let damaged = |cause| {
            let error = Error::new(format!("this journal of a repair is damaged: {cause}"));
            let help = "move its folder away; that repair can then no longer be undone";
            error.in_file(self.path().join(&path)).help(help)
        };
        let parse = |file: FileVersion| serde_json::from_slice(&file.bytes).map_err(damaged);
        self.read(&path)?.map(parse).transpose()
    }

    /// The changes that undo a repair.
    pub fn reversal(&self, journal: &Journal) -> Result<Vec<FileChange>> {
        let mut changes = Vec::new();
        for (index, entry) in journal.files.iter().enumerate() {
            let current = self.read(&entry.path)?;
            let state = current.as_ref().map(State::of);
            let has_content_of = |other: &Option<State>| State::same_content(&state, other);
            if current.is_some() && !has_content_of(&entry.new) && !has_content_of(&entry.old) {
                let cause = "this file has changed since the repair, so nothing was undone";
                let error = Error::new(cause).in_file(self.path().join(&entry.path));
                return Err(error.help("move it away, and run the command again"));
            }
            let backup = self
                .backups
                .join(journal.id.to_string())
                .join(backup_name(index, &entry.path));
            let restore = |old: &State| {
                let saved = match has_content_of(&entry.old) {
                    true => current.clone(),
                    false => self.read(&backup)?,
                };
                let saved = saved.filter(|saved| State::of(saved).sha256 == old.sha256);
                let lost = || {
                    let cause = "this backup is missing or damaged, so nothing was undone";
                    Error::new(cause).in_file(self.path().join(&backup))
                };
                Ok::<_, Error>(FileVersion {
                    permissions: old.permissions,
                    ..saved.ok_or_else(lost)?
                })
            };
            let new = entry.old.as_ref().map(restore).transpose()?;
            let path = entry.path.clone();
            changes.extend((new != current).then_some(FileChange {
                path,
                old: current,
                new,
                is_noticed: entry.is_noticed,
            }));
        }
        Ok(changes)
    }
}
