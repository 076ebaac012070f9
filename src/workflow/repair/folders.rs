//! All the folders of one run: locked together, and written only once each is prepared.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use time::OffsetDateTime;

use super::repaired::Repaired;
use crate::catalog::name_of;
use crate::error::{Error, Result};
use crate::host::Source;
use crate::repair::{Change, Draft};
use crate::ssh::{Client, in_parallel};
use crate::store::{FileChange, Journal, NodeFolder};

/// The changed files that a running program may have to read again, by their paths on this machine.
pub type Changed = HashSet<PathBuf>;

struct Folder {
    files: NodeFolder,
    is_running: bool,
    is_remote: bool,
    node: Arc<str>,
    real: PathBuf,
    /// The names of the PATHs in it, if they are all single files.
    only: Option<Vec<PathBuf>>,
}

pub struct Folders(Vec<Folder>);

/// One folder's part of a repair or an undo.
struct Part<'a> {
    folder: &'a Folder,
    changes: Vec<FileChange>,
    undone: Option<Journal>,
}

impl Folder {
    fn change(&self, path: &Path, action: &str, reason: &str) -> Change {
        Change {
            node: Arc::clone(&self.node),
            path: self.files.path().join(path),
            action: action.to_owned(),
            reason: reason.to_owned(),
            rule: None,
        }
    }
}

/// As a journal's id.
fn now() -> u64 {
    u64::try_from(OffsetDateTime::now_utc().unix_timestamp_nanos() / 1000).unwrap_or(0)
}

fn overlap(path: &Path) -> Error {
    Error::new("two of the PATHs lead here, so nothing was changed")
        .in_file(path)
        .help("give only one of them")
}

/// Remote nodes are worked on side by side. Folders of this machine come first, in order, up to the first error.
fn each<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    is_remote: impl Fn(&T) -> bool,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let (remote, local): (Vec<_>, Vec<_>) = items.into_iter().partition(is_remote);
    let local: Vec<R> = local.into_iter().map(&work).try_collect()?;
    let remote = in_parallel(remote, Client::USUAL_PARALLEL, work);
    local.into_iter().map(Ok).chain(remote).collect()
}

impl Folders {
    /// Every run takes its locks in the same order, so none waits for another that waits for it.
    pub fn lock(sources: &[Source]) -> Result<Self> {
        let mut by_real: BTreeMap<PathBuf, &Source> = BTreeMap::new();
        for source in sources {
            if source.store.is_some() {
                let error =
                    Error::new("this is part of a kpki store, which repair does not change")
                        .in_file(source.given());
                return Err(error.help("`kpki issue` renews and mends a store's files"));
            }
            let real = match source.remote {
                Some(_) => Ok(source.path().to_owned()),
                None => Path::new(".").join(source.path()).canonicalize(),
            };
            let real = real.map_err(|cause| Error::unreadable(cause).in_file(source.path()))?;
            if by_real
                .insert(real, source)
                .is_some_and(|other| other.path() != source.path())
            {
                return Err(overlap(source.path()));
            }
        }
        let lone = |source: &Source| {
            source
                .is_lone_file()
                .then(|| PathBuf::from(name_of(&source.given())))
        };
        let by_folder = sources.iter().into_group_map_by(|source| source.path());
        let lock = |(real, source): (PathBuf, &Source)| {
            let files = match &source.remote {
                Some(remote) => NodeFolder::over_ssh(remote),
                None => NodeFolder::lock(source.path())?,
            };
            Ok(Folder {
                files,
                is_running: source.is_running(),
                is_remote: source.remote.is_some(),
                node: source.name.as_str().into(),
                real,
                only: by_folder[source.path()].iter().copied().map(lone).collect(),
            })
        };
        each(by_real, |(_, source)| source.remote.is_some(), lock).map(Self)
    }

    fn each<'a, R: Send>(
        &'a self,
        work: impl Fn(&'a Folder) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        each(&self.0, |folder| folder.is_remote, work)
    }

    /// Works on the folders whose files a machine's programs read.
    pub fn each_running<R: Send>(
        &self,
        work: impl Fn(&NodeFolder) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let running = self.0.iter().filter(|folder| folder.is_running);
        each(running, |folder| folder.is_remote, |one| work(&one.files))
    }

    pub fn by_path(&self) -> HashMap<PathBuf, &NodeFolder> {
        self.0
            .iter()
            .map(|one| (one.files.path().to_owned(), &one.files))
            .collect()
    }

    /// Finishes what a crash interrupted. Gives its id if that was an undo.
    pub fn recover(
        &self,
        dry_run: bool,
        repaired: &mut Repaired,
        changed: &mut Changed,
    ) -> Result<Option<u64>> {
        let mut undone = None;
        let recover = |folder: &Folder| {
            let interrupted = folder.files.interrupted()?;
            if dry_run && interrupted.is_some() {
                let error = Error::new("an earlier repair was interrupted here")
                    .in_file(folder.files.path());
                return Err(
                    error.help("run the command without --dry-run, which first finishes that one")
                );
            } else if !dry_run {
                folder.files.recover()?;
            }
            Ok(interrupted)
        };
        for (folder, interrupted) in self.each(|folder| Ok((folder, recover(folder)?)))? {
            let Some(journal) = interrupted else { continue };
            for (path, is_noticed) in journal.paths() {
                repaired.changes.push(folder.change(
                    path,
                    "put in place",
                    "an earlier run was interrupted",
                ));
                changed.extend(is_noticed.then(|| folder.files.path().join(path)));
            }
            match journal.is_undo {
                true => undone = Some(journal.id),
                false => repaired.backups.push(folder.files.backup_path(journal.id)),
            }
        }
        Ok(undone)
    }

    pub fn write(
        &self,
        draft: &Draft<'_>,
        dry_run: bool,
        repaired: &mut Repaired,
        changed: &mut Changed,
    ) -> Result<()> {
        let part = |folder| Part {
            folder,
            changes: draft.file_changes(&folder.files),
            undone: None,
        };
        let parts = Vec::from_iter(
            self.0
                .iter()
                .map(part)
                .filter(|part: &Part<'_>| !part.changes.is_empty()),
        );
        // An undo goes by the order of these ids, whatever the clock has done.
        let id = now().max(self.last_id()?.map_or(0, |last| last.saturating_add(1)));
        let backups = parts.iter().map(|part| part.folder.files.backup_path(id));
        repaired.backups.extend(backups.filter(|_| !dry_run));
        commit(id, &parts, dry_run, changed)
    }

    fn last_id(&self) -> Result<Option<u64>> {
        let last = self.each(|folder| Ok(folder.files.backup_ids()?.pop()))?;
        Ok(last.into_iter().flatten().max())
    }

    /// Undoes the last run, in those folders that it changed.
    pub fn undo(
        &self,
        resumed: Option<u64>,
        dry_run: bool,
        repaired: &mut Repaired,
        changed: &mut Changed,
    ) -> Result<()> {
        let nothing = || {
            Error::new("there is no repair to undo")
                .help("give the same PATH that the repair was given")
        };
        let (id, mut parts) = (resumed.or(self.last_id()?).ok_or_else(nothing)?, Vec::new());
        for folder in &self.0 {
            let Some(journal) = folder.files.journal(id)? else {
                continue;
            };
            let is_outside = |(path, _): &(&Path, bool)| {
                folder
                    .only
                    .iter()
                    .any(|names| !names.iter().any(|name| name == path))
            };
            if let Some((path, _)) = journal.paths().find(is_outside) {
                let error = Error::new(
                    "the last repair here changed this file, which is none of the PATHs, so nothing was undone",
                );
                return Err(error
                    .in_file(folder.files.path().join(path))
                    .help("undo that repair first, with the PATH that it was given"));
            }
            let changes = folder.files.reversal(&journal)?;
            if folder.is_running && !dry_run {
                folder.files.note_undone(&journal, now())?;
            }
            for FileChange { path, new, .. } in &changes {
                let action = if new.is_some() { "restored" } else { "removed" };
                repaired.changes.push(folder.change(path, action, "--undo"));
            }
            parts.push(Part {
                folder,
                changes,
                undone: Some(journal),
            });
        }
        commit(id, &parts, dry_run, changed)
    }
}

fn commit(id: u64, parts: &[Part<'_>], dry_run: bool, changed: &mut Changed) -> Result<()> {
    let mut owners = HashMap::new();
    for Part {
        folder, changes, ..
    } in parts
    {
        for FileChange {
            path, is_noticed, ..
        } in changes
        {
            let real = folder.real.join(path.parent().unwrap_or(path));
            if owners
                .insert(real.clone(), &folder.real)
                .is_some_and(|other| *other != folder.real)
            {
                return Err(overlap(&real));
            }

            changed.extend(is_noticed.then(|| folder.files.path().join(path)));
        }
    }
    if dry_run {
        return Ok(());
    }
    let prepare = |part: &Part<'_>| {
        part.folder
            .files
            .prepare(id, &part.changes, part.undone.as_ref())
    };
    if let Err(error) = each(parts, |part| part.folder.is_remote, prepare) {
        // What cannot be removed now, the next run removes.
        parts
            .iter()
            .for_each(|part| drop(part.folder.files.recover()));
        return Err(error);
    }
    let commit = |part: &Part<'_>| part.folder.files.commit(id);
    each(parts, |part| part.folder.is_remote, commit).map(drop)
}
