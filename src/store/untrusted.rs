//! A folder whose content someone else controls. Paths below it are opened a name at a time, so that
//! nothing put there, even while kpki runs, can lead a read or a write out of it or into the store.

use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, FileType, OFlags, Stat};
use rustix::io::Errno;
use zeroize::Zeroizing;

use super::dir::{Dir, Umask, failure, wrong_kind};
use super::folder::read_deployed;
use super::output::{delete_abandoned, replace_in};
use super::read::Store;
use crate::error::{Error, Result};
use crate::paths::Secrecy;

pub struct UntrustedFolder {
    dir: Dir,
    store: Stat,
}

impl Store {
    /// `path` itself is the operator's choice, and may lead through links.
    pub fn open_untrusted(&self, path: &Path) -> Result<UntrustedFolder> {
        let dir = Dir::open(path).map_err(|cause| failure("read", path, cause))?;
        let store = self.root.stat()?;
        match lies_within(&dir, &store)? {
            true => Err(inside_store(path)),
            false => Ok(UntrustedFolder { dir, store }),
        }
    }
}

impl UntrustedFolder {
    pub fn has_folder(&self, name: &str) -> Result<bool> {
        Ok(self.subfolder(&self.dir, name)?.is_some())
    }

    /// `None` if the file, or a folder above it, is missing.
    pub fn read(&self, below: &str) -> Result<Option<Zeroizing<Vec<u8>>>> {
        self.read_in(&self.dir, below)
    }

    fn read_in(&self, dir: &Dir, name: &str) -> Result<Option<Zeroizing<Vec<u8>>>> {
        if let Some((folder, rest)) = name.split_once('/') {
            let next = self.subfolder(dir, folder)?;
            return next.map_or(Ok(None), |next| self.read_in(&next, rest));
        }
        let refuse = |kind| refusal(dir, name, kind, FileType::RegularFile);
        let Some((file, stat)) = dir.find_file(name, OFlags::RDONLY)?.or_refuse(refuse)? else {
            return Ok(None);
        };
        read_deployed(file, &stat, &dir.path().join(name)).map(Some)
    }

    /// Writes or replaces a file, and makes the folders above it.
    pub fn write(&self, below: &str, bytes: &[u8], secrecy: Secrecy) -> Result<()> {
        self.write_in(&self.dir, below, bytes, secrecy)
    }

    fn write_in(&self, dir: &Dir, name: &str, bytes: &[u8], secrecy: Secrecy) -> Result<()> {
        if let Some((folder, rest)) = name.split_once('/') {
            // The umask is left to apply, since a chmod by name would follow a link.
            let make = || dir.make_dir(folder, 0o755, Umask::Harmless);
            let next = self.subfolder(dir, folder)?.map_or_else(make, Ok)?;
            return self.write_in(&next, rest, bytes, secrecy);
        }
        delete_abandoned(dir);
        replace_in(dir, name.as_ref(), &dir.path().join(name), bytes, secrecy)
    }

    fn subfolder(&self, above: &Dir, name: &str) -> Result<Option<Dir>> {
        let refuse = |kind| refusal(above, name, kind, FileType::Directory);
        match above.find_dir(name)?.or_refuse(refuse)? {
            Some(dir) if is_same(&dir.stat()?, &self.store) => Err(inside_store(dir.path())),
            found => Ok(found),
        }
    }
}

fn is_same(one: &Stat, other: &Stat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

/// Climbs from the open folder, so the answer is about that folder whatever becomes of its path.
fn lies_within(dir: &Dir, outer: &Stat) -> Result<bool> {
    let (mut current, mut up) = (dir.stat()?, PathBuf::new());
    while !is_same(&current, outer) {
        up.push("..");
        match rustix::fs::statat(dir.fd(), &up, AtFlags::empty()) {
            Ok(above) if !is_same(&above, &current) => current = above,
            // The root, or a folder that is closed to us, which no folder of an open store is.
            Ok(_) | Err(Errno::ACCESS) => return Ok(false),
            Err(errno) => return Err(dir.failure("read", &up, errno)),
        }
    }
    Ok(true)
}

fn inside_store(path: &Path) -> Error {
    Error::new("this folder is part of the store")
        .in_file(path)
        .help("keep the requester's files in a folder of their own, outside the store")
}

fn refusal(dir: &Dir, name: &str, found: FileType, wanted: FileType) -> Error {
    wrong_kind(&dir.path().join(name), found, wanted)
        .help("replace it, or remove it; kpki follows no link in a requester's folder")
}
