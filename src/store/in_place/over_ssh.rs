//! The steps of a repair as scripts for a node's shell. They leave the same files as those on the node itself do.

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use rustix::fs::FileType;
use zeroize::Zeroizing;

use super::backend::{
    APPLYING, Backend, STAGING, Staged, changed_meanwhile, temporary, unfinished,
};
use super::files::{FileChange, FileVersion, Permissions};
use super::journal::{self, Entry, Journal, State};
use crate::error::{Error, Result};
use crate::remote::{Remote, path_word};
use crate::ssh::print_command;
use crate::store::FileKind;
use crate::store::dir::{failure, wrong_kind};
use crate::store::layout::NODE_DIR;

pub(super) struct OverSsh(pub Arc<Remote>);

/// Lines for a shell that has the functions of over_ssh.sh. They may contain keys.
#[derive(Default)]
struct Script(Vec<Zeroizing<String>>);

fn name_word(path: &Path) -> String {
    path_word(Path::new(path.file_name().unwrap_or_default()))
}

impl Script {
    /// No lock is held between two scripts, so the journal in `folder` may by now be another run's.
    fn of_journal(backups: &Path, folder: &str, id: u64) -> Self {
        let (mut script, file) = (Self::default(), journal::FILE);
        let check = format!("grep -qs '\"id\": {id},' {folder}/{file} || busy");
        script.enter(backups).add(check);
        script
    }

    fn add(&mut self, line: impl Into<String>) -> &mut Self {
        self.0.push(line.into().into());
        self
    }

    fn enter(&mut self, folder: &Path) -> &mut Self {
        let folder = PathBuf::from_iter(Path::new("/").join(folder).components());
        self.add(format!("enter {}", path_word(&folder)))
    }

    fn enter_parent(&mut self, path: &Path) -> &mut Self {
        self.enter(path.parent().unwrap_or(path))
    }

    fn enter_backups(&mut self, backups: &Path) -> &mut Self {
        let name = name_word(backups);
        let make = format!("[ -d ./{name} ] || mkdir ./{name}");
        self.enter_parent(backups).add(make).enter(backups)
    }

    /// Leaves the file open.
    fn create(&mut self, name: &Path, bytes: &[u8]) -> &mut Self {
        self.add(format!("create {}\n{{", name_word(name)));
        self.0.push(print_command(bytes));
        self.add("} >&4")
    }

    fn sync_file(&mut self) -> &mut Self {
        self.add("sync /proc/self/fd/4 .")
    }

    /// The new version of a file, under a hidden name in the current folder.
    fn successor(&mut self, temporary: &str, new: &FileVersion, old: Option<&str>) {
        if new.is_link {
            let target = path_word(Path::new(std::ffi::OsStr::from_bytes(&new.bytes)));
            self.add(format!("ln -sn -- {target} {temporary}\nsync ."));
            return;
        }
        let Permissions { uid, gid, mode } = new.permissions;
        self.create(Path::new(temporary), &new.bytes);
        self.add(format!("chown {uid}:{gid} /proc/self/fd/4"));
        if let Some(name) = old {
            self.add(format!("keep_attributes {name}"));
        }
        // A journal may come from anywhere, so it must not be able to make a setuid file.
        self.add(format!("chmod {:04o} /proc/self/fd/4", mode & 0o777));
        self.sync_file();
    }

    fn remove_if_empty(&mut self, folder: &Path) {
        let remove = format!("rmdir ./{} 2>/dev/null || true", name_word(folder));
        self.enter_parent(folder).add(remove);
    }
}

impl OverSsh {
    fn run(&self, script: &Script) -> Result<()> {
        let lines = script.0.iter().map(|line| line.as_str());
        let lines = Vec::from_iter([include_str!("over_ssh.sh")].into_iter().chain(lines));
        let result = self.0.change(&Zeroizing::new(lines.join("\n")));
        result.map_err(|cause| Error::new(format!("cannot write: {cause}")).in_file(self.path()))
    }

    /// `None` if it is missing.
    fn found<T>(&self, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
        self.0.check()?;
        match result {
            Ok(found) => Ok(Some(found)),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(failure("read", &self.path().join(path), cause)),
        }
    }

    /// `None` if it, or a folder above it, is missing.
    fn kind(&self, path: &Path) -> Result<Option<FileType>> {
        let is_name = |part| matches!(part, Component::Normal(_));
        if !path.components().all(is_name) {
            let cause = "this path leads out of the node's folder";
            return Err(Error::new(cause).in_file(self.path().join(path)));
        }
        let steps = Vec::from_iter(path.ancestors());
        let kind = |step: &&Path| self.0.kind(&Path::new("/").join(step));
        let kinds = self.0.gather(|| Vec::from_iter(steps.iter().map(kind)));
        let mut last = None;
        for (step, kind) in steps.into_iter().zip(kinds).rev() {
            last = self.found(step, kind)?;
            match last {
                None => break,
                Some(kind) if step != path => self.expect(step, kind, FileType::Directory)?,
                Some(_) => {}
            }
        }
        Ok(last)
    }

    fn expect(&self, path: &Path, found: FileType, wanted: FileType) -> Result<()> {
        let refusal = || wrong_kind(&self.path().join(path), found, wanted);
        (found == wanted).then_some(()).ok_or_else(refusal)
    }

    fn has_folder(&self, path: &Path) -> Result<bool> {
        let kind = self.kind(path)?;
        let checked = kind.map(|kind| self.expect(path, kind, FileType::Directory));
        Ok(checked.transpose()?.is_some())
    }

    fn has_parent(&self, path: &Path) -> Result<bool> {
        self.kind(path)?;
        self.has_folder(path.parent().unwrap_or(path))
    }

    /// Runs `each` on all items in few round trips.
    fn gather<'a, T, R>(
        &self,
        all: &'a [T],
        each: impl Fn(usize, &'a T) -> Result<R>,
    ) -> Result<Vec<R>> {
        let results = || Vec::from_iter(all.iter().enumerate().map(|(at, one)| each(at, one)));
        self.0.gather(results).into_iter().collect()
    }
}

impl Backend for OverSsh {
    fn path(&self) -> &Path {
        self.0.url()
    }

    fn read(&self, path: &Path) -> Result<Option<FileVersion>> {
        let on_node = Path::new("/").join(path);
        match self.kind(path)? {
            None => return Ok(None),
            Some(FileType::Symlink) => {
                let target = self.found(path, self.0.read_link(&on_node))?;
                return Ok(target.map(|target| FileVersion::link(target.as_os_str().as_bytes())));
            }
            Some(kind) => self.expect(path, kind, FileType::RegularFile)?,
        }
        let check = |size, _: &[u8]| match size > FileKind::Deployed.limit().bytes() {
            true => Err(ErrorKind::FileTooLarge.into()),
            false => Ok(()),
        };
        let file = self.found(path, self.0.read(&on_node, check))?;
        Ok(file.map(|(bytes, stat)| FileVersion {
            bytes,
            permissions: stat.into(),
            is_link: false,
        }))
    }

    fn folder_permissions(&self, path: &Path) -> Result<Option<Permissions>> {
        if !self.has_folder(path)? {
            return Ok(None);
        }
        let stat = self.0.stat(&Path::new("/").join(path));
        Ok(self.found(path, stat)?.map(Permissions::from))
    }

    fn names(&self, folder: &Path) -> Result<Vec<OsString>> {
        if !self.has_folder(folder)? {
            return Ok(Vec::new());
        }
        let listing = self.found(folder, self.0.list(&Path::new("/").join(folder)))?;
        Ok(listing.iter().flat_map(|all| all.keys().cloned()).collect())
    }

    fn stage(&self, backups: &Path, staged: &Staged<'_>) -> Result<()> {
        self.0.forget();
        let inodes = self.gather(staged.changes, |_, FileChange { path, old, .. }| {
            if self.read(path)? != *old {
                return Err(changed_meanwhile(&self.path().join(path)));
            }
            let stat = || self.found(path, self.0.stat(&Path::new("/").join(path)));
            let is_file = old.as_ref().is_some_and(|old| !old.is_link);
            Ok(is_file.then(stat).transpose()?.flatten().map(|it| it.inode))
        })?;
        let mut script = Script::default();
        script.enter_backups(backups).add(format!(
            "[ ! -e {APPLYING} ] && [ ! -e {STAGING} ] || busy\nmkdir {STAGING}\nsync . .."
        ));
        script.enter(&backups.join(STAGING));
        for (name, bytes) in staged.saved {
            script.create(Path::new(name), bytes).sync_file();
        }
        for folder in staged.missing {
            let make = format!("mkdir -m {NODE_DIR:o} ./{}\nsync .", name_word(folder));
            script.enter_parent(folder).add(make);
        }
        let mut by_inode = HashMap::new();
        for (index, (change, inode)) in staged.changes.iter().zip(inodes).enumerate() {
            let Some(new) = &change.new else { continue };
            let (name, hidden) = (name_word(&change.path), temporary(index));
            script
                .enter_parent(&change.path)
                .add(format!("rm -f {hidden}"));
            if inode.is_some() {
                script.add(format!("check_replaceable {name} {hidden}"));
            }
            let first = inode.map(|inode| *by_inode.entry(inode).or_insert(index));
            match first.filter(|first| *first < index && staged.changes[*first].new == change.new) {
                // Hard links to one file stay that.
                Some(first) => {
                    let other = staged.changes[first].path.with_file_name(temporary(first));
                    let other = path_word(&Path::new("/").join(other));
                    script.add(format!("ln -n {other} {hidden}\nsync ."));
                }
                None => script.successor(&hidden, new, inode.map(|_| &*name)),
            }
        }
        self.run(&script)
    }

    fn commit(&self, backups: &Path, id: u64) -> Result<()> {
        let mut script = Script::of_journal(backups, STAGING, id);
        script.add(format!("mv -T {STAGING} {APPLYING}\nsync ."));
        self.run(&script).map_err(unfinished)
    }

    fn finish(&self, backups: &Path, journal: &Journal) -> Result<()> {
        let lines = self.gather(&journal.files, |index, Entry { path, old, new, .. }| {
            let (name, hidden) = (name_word(path), temporary(index));
            // A file that someone has changed since a crash stays as it is.
            let is_due = State::same_content(&self.read(path)?.as_ref().map(State::of), old);
            let line = match new {
                None if is_due => format!("rm -f ./{name}"),
                Some(_) if is_due => {
                    format!(
                        "if [ -e {hidden} ] || [ -L {hidden} ]; then mv -fT {hidden} ./{name}; fi"
                    )
                }
                _ => format!("rm -f {hidden}"),
            };
            Ok(self.has_parent(path)?.then_some((path, line)))
        })?;
        let id = journal.id;
        let mut script = Script::of_journal(backups, APPLYING, id);
        for (path, line) in lines.iter().flatten() {
            script.enter_parent(path).add(line);
        }
        let folders = lines.iter().flatten().flat_map(|(path, _)| path.parent());
        for folder in folders.unique() {
            script.enter(folder).add("sync .");
        }
        self.run(script.enter(backups).add(match journal.is_undo {
            true => format!("rm -rf {id}\nmv -T {APPLYING} {STAGING}\nsync ."),
            false => format!("mv -T {APPLYING} {id}\nsync ."),
        }))
    }

    fn discard(&self, backups: &Path, journal: Option<&Journal>) -> Result<()> {
        let names = self.names(backups)?;
        if !names.is_empty() && !names.contains(&STAGING.into()) {
            return Ok(());
        }
        let mut script = Script::default();
        if let Some(Journal {
            id, files, folders, ..
        }) = journal
        {
            script = Script::of_journal(backups, STAGING, *id);
            let present = self.gather(files, |_, entry| self.has_parent(&entry.path))?;
            for (index, entry) in files.iter().enumerate().filter(|(at, _)| present[*at]) {
                let remove = format!("rm -f {}", temporary(index));
                script.enter_parent(&entry.path).add(remove);
            }
            let present = self.gather(folders, |_, folder| self.has_parent(folder))?;
            let folders = folders.iter().zip(present).rev().filter(|(_, is)| *is);
            folders.for_each(|(folder, _)| script.remove_if_empty(folder));
        }
        script.enter(backups).add(format!("rm -rf {STAGING}"));
        script.remove_if_empty(backups);
        self.run(&script)
    }

    fn write_note(&self, backups: &Path, name: &Path, bytes: &[u8]) -> Result<()> {
        let mut script = Script::default();
        script
            .enter_backups(backups)
            .enter_parent(&backups.join(name));
        script.add(format!("rm -f ./{}", name_word(name)));
        self.run(script.create(name, bytes).sync_file())
    }

    fn remove_note(&self, backups: &Path, name: &str) -> Result<()> {
        let mut script = Script::default();
        script.enter(backups).add(format!("rm -f {name}"));
        script.remove_if_empty(backups);
        self.run(&script)
    }
}
