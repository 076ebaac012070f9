//! Files below a node's folder. A path is opened a name at a time, so that no link leads out of the folder.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, FileType, Gid, OFlags, Stat, Uid};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use crate::error::{Error, Result};
use crate::remote;
use crate::store::dir::{Dir, Umask, failure, mode, wrong_kind};
use crate::store::folder::{permission_bits, read_deployed};
use crate::store::layout::PRIVATE_FILE;
use crate::store::sys;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Permissions {
    pub uid: u32,
    pub gid: u32,
    pub mode: u32,
}

impl Permissions {
    pub fn of(metadata: &Metadata) -> Self {
        Self {
            uid: metadata.uid(),
            gid: metadata.gid(),
            mode: metadata.mode() & 0o7777,
        }
    }

    pub(super) fn of_stat(stat: &Stat) -> Self {
        Self {
            uid: stat.st_uid,
            gid: stat.st_gid,
            mode: permission_bits(stat),
        }
    }
}

impl From<remote::Stat> for Permissions {
    fn from(remote::Stat { uid, gid, mode, .. }: remote::Stat) -> Self {
        Self { uid, gid, mode }
    }
}

#[derive(Clone, PartialEq, Eq)]
pub struct FileVersion {
    /// Of a symbolic link, its target.
    pub bytes: Zeroizing<Vec<u8>>,
    pub permissions: Permissions,
    pub is_link: bool,
}

impl FileVersion {
    pub fn link(target: &[u8]) -> Self {
        // Nothing goes by the owner or mode of a link.
        let permissions = Permissions {
            uid: 0,
            gid: 0,
            mode: 0o777,
        };
        Self {
            bytes: target.to_vec().into(),
            permissions,
            is_link: true,
        }
    }
}

/// `None` stands for no file.
pub struct FileChange {
    /// From the folder, without links.
    pub path: PathBuf,
    pub old: Option<FileVersion>,
    pub new: Option<FileVersion>,
    /// Whether a running program may have to read it again. A new mode, say, changes nothing for one.
    pub is_noticed: bool,
}

pub(super) struct Tree(pub Dir);

impl Tree {
    /// `None` if it, or a folder above it, is missing.
    pub fn folder(&self, path: &Path) -> Result<Option<Dir>> {
        let mut dir = self.0.existing_child(".")?.named(self.0.path());
        for part in path.components() {
            let Component::Normal(name) = part else {
                let cause = "this path leads out of the node's folder";
                return Err(Error::new(cause).in_file(self.0.path().join(path)));
            };
            let refuse = |kind| wrong_kind(&dir.path().join(name), kind, FileType::Directory);
            match dir.find_dir(name)?.or_refuse(refuse)? {
                Some(below) => dir = below,
                None => return Ok(None),
            }
        }
        Ok(Some(dir))
    }

    /// The folder of an entry, and its name there.
    pub fn parent<'a>(&self, path: &'a Path) -> Result<Option<(Dir, &'a OsStr)>> {
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) => Ok(self.folder(folder)?.map(|dir| (dir, name))),
            None => Err(failure("read", &self.0.path().join(path), Errno::ISDIR)),
        }
    }

    pub fn existing_parent<'a>(&self, path: &'a Path) -> Result<(Dir, &'a OsStr)> {
        let missing = || failure("write", &self.0.path().join(path), Errno::NOENT);
        self.parent(path)?.ok_or_else(missing)
    }

    pub fn open(&self, path: &Path) -> Result<Option<(File, Stat)>> {
        let Some((dir, name)) = self.parent(path)? else {
            return Ok(None);
        };
        let refuse = |kind| wrong_kind(&dir.path().join(name), kind, FileType::RegularFile);
        dir.find_file(name, OFlags::RDONLY)?.or_refuse(refuse)
    }

    pub fn read(&self, path: &Path) -> Result<Option<FileVersion>> {
        if let Some((dir, name)) = self.parent(path)?
            && let Ok(target) = rustix::fs::readlinkat(dir.fd(), name, Vec::new())
        {
            return Ok(Some(FileVersion::link(target.as_bytes())));
        }
        let Some((file, stat)) = self.open(path)? else {
            return Ok(None);
        };
        let bytes = read_deployed(file, &stat, &self.0.path().join(path))?;
        let permissions = Permissions::of_stat(&stat);
        Ok(Some(FileVersion {
            bytes,
            permissions,
            is_link: false,
        }))
    }

    /// Takes folders in the order in which they were made, and leaves any that has gained a file.
    pub fn remove_empty(&self, folders: &[PathBuf]) -> Result<()> {
        for folder in folders.iter().rev() {
            if let Some((dir, name)) = self.parent(folder)? {
                match rustix::fs::unlinkat(dir.fd(), name, AtFlags::REMOVEDIR) {
                    Ok(()) | Err(Errno::NOENT | Errno::NOTEMPTY | Errno::EXIST) => {}
                    Err(errno) => return Err(dir.failure("delete", name, errno)),
                }
            }
        }
        Ok(())
    }
}

pub(super) fn write_private(dir: &Dir, name: &OsStr, bytes: &[u8]) -> Result<()> {
    let file = dir.make_file(name, bytes, PRIVATE_FILE, Umask::Harmless)?;
    rustix::fs::fsync(file).map_err(|errno| dir.failure("sync", name, errno))
}

/// Writes a file that is to take the place of `old`. It is private until it has its owner.
pub(super) fn write_successor(
    dir: &Dir,
    name: &OsStr,
    new: &FileVersion,
    old: Option<&File>,
) -> Result<()> {
    if new.is_link {
        return rustix::fs::symlinkat(&new.bytes[..], dir.fd(), name)
            .map_err(|errno| dir.failure("link", name, errno));
    }
    let file = dir.make_file(name, &new.bytes, PRIVATE_FILE, Umask::Harmless)?;
    let Permissions {
        uid,
        gid,
        mode: bits,
    } = new.permissions;
    let finish = || {
        let own = rustix::fs::fstat(&file)?;
        if (own.st_uid, own.st_gid) != (uid, gid) {
            // -1 means "unchanged" to the system, and rustix refuses it.
            let is_valid = uid != u32::MAX && gid != u32::MAX;
            is_valid.then_some(()).ok_or(Errno::INVAL)?;
            rustix::fs::fchown(&file, Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)))?;
        }
        old.map_or(Ok(()), |old| {
            sys::copy_attributes(old.as_fd(), file.as_fd())
        })?;
        // A journal may come from anywhere, so it must not be able to make a setuid file.
        rustix::fs::fchmod(&file, mode(bits & 0o777))
    };
    finish().map_err(|errno| dir.failure("keep the owner and mode", name, errno))?;
    rustix::fs::fsync(&file).map_err(|errno| dir.failure("sync", name, errno))
}
