//! A node's file system, as far as it was copied. No path or link ever leads out of the copy.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::disk::{Disk, check_kind};
use super::entry::{Absence, Content, Entries, EntryKind};
use super::overlay::Overlay;
use super::source::{Shape, Source};
use crate::catalog::{Pattern, name_of};
use crate::error::Error;
use crate::remote::{MAX_ENTRIES, Remote};
use crate::store::{FileVersion, Permissions};

/// As `MAXSYMLINKS` in Linux.
const MAX_LINKS: usize = 40;
/// Folders that many programs share, so a copy may hold them without holding all that is below.
const SHARED: &str = "/ /etc /etc/ssl /etc/pki /etc/default /etc/sysconfig /home /opt /root /run /srv \
    /usr /usr/lib /usr/local /usr/share /var /var/lib /var/run";

/// Every path that it takes is a path on the node.
pub struct Host {
    /// The copy on this machine, or `ssh://HOST`.
    folder: PathBuf,
    /// Where the copy lies on the node.
    mount: PathBuf,
    disk: Disk,
    is_live: bool,
    overlay: Option<Arc<Overlay>>,
    listings: BTreeMap<OsString, Rc<Entries>>,
}

impl Host {
    pub fn new(source: &Source) -> Self {
        let mount = match &source.shape {
            Shape::Live | Shape::Root => Path::new("/"),
            Shape::Folder { mount, .. } => mount,
            Shape::File(file) => file.parent().unwrap_or(file),
        };
        Self {
            folder: source.path().to_owned(),
            mount: mount.to_owned(),
            disk: source.remote.clone().map_or(Disk::Local, Disk::Remote),
            is_live: source.shape == Shape::Live,
            overlay: source.overlay.clone(),
            listings: BTreeMap::new(),
        }
    }

    pub fn mount(&self) -> &Path {
        &self.mount
    }

    /// The same copy, taken to lie elsewhere on the node.
    pub fn move_to(&mut self, mount: PathBuf) {
        self.mount = mount;
        self.listings.clear();
    }

    /// Where a path is on this machine, without following links.
    pub fn local(&self, path: &Path) -> Option<PathBuf> {
        Some(self.folder.join(path.strip_prefix(&self.mount).ok()?))
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.resolve(path).is_ok()
    }

    /// Takes a path as [`Self::local`] gives it, and follows links. `None` if it is none of this node's.
    pub fn read_local(&self, local: &Path) -> Option<Result<Content, Absence>> {
        let found = self.resolve(&self.mount.join(local.strip_prefix(&self.folder).ok()?));
        Some(found.and_then(|(resolved, kind)| self.read(&resolved, kind)))
    }

    pub fn link_target(&self, path: &Path) -> Option<PathBuf> {
        self.read_link(&self.local(path)?).ok()
    }

    fn read_link(&self, local: &Path) -> io::Result<PathBuf> {
        match self.planned(local).filter(|planned| planned.is_link) {
            Some(link) => Ok(OsStr::from_bytes(&link.bytes).into()),
            None => self.disk.read_link(local),
        }
    }

    /// `resolved` contains no link.
    pub fn permissions(&self, resolved: &Path) -> Option<Permissions> {
        let local = self.local(resolved)?;
        match self.planned(&local) {
            Some(planned) => Some(planned.permissions),
            None => self.disk.permissions(&local).ok(),
        }
    }

    fn planned(&self, local: &Path) -> Option<&FileVersion> {
        self.overlay.as_ref()?.0.get(local)
    }

    fn kind_of(&self, local: &Path) -> io::Result<EntryKind> {
        match self
            .overlay
            .as_ref()
            .and_then(|overlay| overlay.kind(local))
        {
            Some(kind) => Ok(kind),
            None => self.disk.kind(local),
        }
    }

    /// Whether an access control list may grant more than the mode shows.
    pub fn has_acl(&self, resolved: &Path) -> bool {
        (self.local(resolved)).is_some_and(|local| self.disk.has_acl(&local))
    }

    /// What a folder holds, in order and without hidden names. Nothing if it cannot be listed.
    pub fn entries(&mut self, folder: &Path) -> Vec<PathBuf> {
        let resolved = self.resolve(folder).ok();
        let listing = resolved.and_then(|(resolved, _)| self.list(&resolved).ok());
        let names = listing.iter().flat_map(|listing| listing.keys());
        let visible = names.filter(|name| !name.as_encoded_bytes().starts_with(b"."));
        visible.map(|name| folder.join(name)).collect()
    }

    /// The paths that `pattern` stands for, in each part of which one `*` matches any text.
    pub fn matching(&mut self, pattern: &Path) -> Vec<PathBuf> {
        let mut paths = vec![PathBuf::new()];
        for part in pattern {
            let Some(part) = part
                .to_str()
                .filter(|part| part.contains('*'))
                .map(Pattern::from)
            else {
                paths.iter_mut().for_each(|path| path.push(part));
                continue;
            };
            paths = paths.iter().flat_map(|path| self.entries(path)).collect();
            paths.retain(|path| part.matches(name_of(path)));
        }
        paths
    }

    /// Follows `..` and links as the node's kernel would. The result contains neither.
    pub fn resolve(&self, path: &Path) -> Result<(PathBuf, EntryKind), Absence> {
        if let (Some(folder), Some(name)) = (path.parent(), path.file_name())
            && let Some(listing) = self.listings.get(folder.as_os_str())
            && let Some(&kind) = listing.get(name).filter(|kind| **kind != EntryKind::Link)
        {
            return Ok((folder.join(name), kind));
        }
        self.walk(path, false)
    }

    /// The file on this machine that a write to `path` on the node would reach. It need not exist.
    pub fn destination(&self, path: &Path) -> Option<PathBuf> {
        self.local(&self.walk(path, true).ok()?.0)
    }

    fn walk(&self, path: &Path, may_be_missing: bool) -> Result<(PathBuf, EntryKind), Absence> {
        let mut waiting: Vec<OsString> = Vec::new();
        push_parts(&mut waiting, path);
        let (mut current, mut kind) = (PathBuf::from("/"), EntryKind::Folder);
        let (mut links, mut last_target) = (0, None);
        while let Some(part) = waiting.pop() {
            kind = EntryKind::Folder;
            if part == ".." {
                current.pop();
                continue;
            }
            let next = current.join(&part);
            if self.mount.starts_with(&next) {
                current = next;
                continue;
            }
            let local = self.local(&current).ok_or(Absence::NotCopied)?.join(&part);
            kind = match self.kind_of(&local) {
                Ok(kind) => kind,
                Err(error)
                    if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
                {
                    return Err(error.into());
                }
                Err(_) if self.may_be_partial(&current) => return Err(Absence::NotCopied),
                Err(error) if may_be_missing && error.kind() == ErrorKind::NotFound => {
                    EntryKind::File
                }
                Err(_) => return Err(last_target.map_or(Absence::Missing, Absence::Dangling)),
            };
            if kind != EntryKind::Link {
                current = next;
                continue;
            }
            links += 1;
            if links > MAX_LINKS {
                return Err(Absence::Unreadable("it is a loop of links".to_owned()));
            }
            let target = self.read_link(&local)?;
            last_target = waiting.is_empty().then(|| target.clone()).or(last_target);
            push_parts(&mut waiting, &target);
            if target.is_absolute() {
                current = PathBuf::from("/");
            }
            kind = EntryKind::Folder;
        }
        self.local(&current).ok_or(Absence::NotCopied)?;
        Ok((current, kind))
    }

    fn may_be_partial(&self, folder: &Path) -> bool {
        !self.is_live
            && self.mount == Path::new("/")
            && SHARED.split(' ').any(|shared| folder == Path::new(shared))
    }

    /// `resolved` contains no link.
    pub fn list(&mut self, resolved: &Path) -> io::Result<Rc<Entries>> {
        if let Some(listing) = self.listings.get(resolved.as_os_str()) {
            return Ok(Rc::clone(listing));
        }
        let local = self.local(resolved).ok_or(ErrorKind::NotFound)?;
        let planned = Vec::from_iter(self.overlay.iter().flat_map(|all| all.entries(&local)));
        let mut listing = match self.disk.list(&local) {
            Err(_) if !planned.is_empty() => Entries::new(),
            listing => listing?,
        };
        listing.extend(planned);
        let listing = Rc::new(listing);
        self.listings.insert(resolved.into(), Rc::clone(&listing));
        Ok(listing)
    }

    /// Adds what earlier listings hold. `None` if a folder was never listed, or only in part.
    pub fn listed_below(&self, folder: &Path, prefix: &str, paths: &mut Vec<String>) -> Option<()> {
        let listing = self
            .listings
            .get(folder.as_os_str())
            .filter(|listing| listing.len() < MAX_ENTRIES)?;
        for (name, kind) in listing.iter() {
            let path = [prefix, name.to_str()?].concat();
            match kind {
                EntryKind::Folder => self.listed_below(&folder.join(name), &(path + "/"), paths)?,
                _ => paths.push(path),
            }
        }
        Some(())
    }

    /// Takes what [`Host::resolve`] gave. Only a regular file is opened.
    pub fn read(&self, resolved: &Path, kind: EntryKind) -> Result<Content, Absence> {
        check_kind(kind)?;
        let local = self.local(resolved).ok_or(Absence::NotCopied)?;
        if let Some(planned) = self.planned(&local) {
            return Ok(Content {
                bytes: planned.bytes.clone(),
                mode: planned.permissions.mode,
            });
        }
        self.disk.read(&local)
    }
}

/// Takes `ssh://HOST/PATH`, and follows links.
pub fn read_remote_file(remote: &Arc<Remote>, url: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    let host = Host::new(&Source::remote(String::new(), Arc::clone(remote)));
    let content = host.read_local(url).unwrap_or(Err(Absence::Missing));
    let error = |absence| Error::unreadable(absence).in_file(url);
    content.map(|content| content.bytes).map_err(error)
}

fn push_parts(waiting: &mut Vec<OsString>, path: &Path) {
    let parts = path
        .components()
        .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir));
    waiting.extend(parts.rev().map(|part| part.as_os_str().to_owned()));
}
