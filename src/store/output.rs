//! Single files outside the store, written whole or not at all.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use rustix::fs::AtFlags;
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::dir::{Dir, Umask, describe, failure};
use super::sys;
use crate::error::{Error, Result};
use crate::paths::Secrecy;

/// Followed by the id of the process that writes it.
const TEMPORARY: &str = ".kpki-tmp-";

/// Writes or replaces a file that only its owner can ever read.
pub fn write_private_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_file(path, bytes, Secrecy::Secret)
}

/// Writes or replaces a file of mode 0644.
pub fn write_public_file(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_file(path, bytes, Secrecy::Public)
}

/// Writes a file unless something has that name, and returns whether it did.
pub fn create_file(path: &Path, bytes: &[u8], secrecy: Secrecy) -> Result<bool> {
    let (dir, name) = open_parent(path)?;
    if dir.kind(name)?.is_some() {
        return Ok(false);
    }
    via_temporary(&dir, path, bytes, secrecy, |temporary| {
        let linked = rustix::fs::linkat(dir.fd(), temporary, dir.fd(), name, AtFlags::empty());
        match sys::supported(linked) {
            Ok(true) => Ok(true),
            Err(Errno::EXIST) => Ok(false),
            // Without hard links, the look above has to do.
            Ok(false) | Err(Errno::PERM) => dir.rename(temporary, &dir, name).map(|()| true),
            Err(errno) => Err(failure("write", path, errno)),
        }
    })
}

fn replace_file(path: &Path, bytes: &[u8], secrecy: Secrecy) -> Result<()> {
    let (dir, name) = open_parent(path)?;
    replace_in(&dir, name, path, bytes, secrecy)
}

pub(super) fn replace_in(
    dir: &Dir,
    name: &OsStr,
    path: &Path,
    bytes: &[u8],
    secrecy: Secrecy,
) -> Result<()> {
    // Renaming over /dev/stdout or /dev/null would break the machine.
    if let Some(kind) = dir.kind(name)?.filter(|kind| !kind.is_file()) {
        let error = Error::new(format!("cannot write: this is {}", describe(kind))).in_file(path);
        return Err(error.help("name a regular file, or a new one"));
    }
    let publish = |temporary: &OsStr| dir.rename(temporary, dir, name);
    via_temporary(dir, path, bytes, secrecy, publish)
}

fn open_parent(path: &Path) -> Result<(Dir, &OsStr)> {
    let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let name = path.file_name().filter(|_| !names_folder);
    let name = name.ok_or_else(|| failure("write", path, Errno::ISDIR))?;
    let parent = path.parent().filter(|above| *above != Path::new(""));
    let dir = Dir::open(parent.unwrap_or(Path::new(".")));
    let dir = dir.map_err(|cause| failure("write", path, cause))?;
    delete_abandoned(&dir);
    Ok((dir, name))
}

fn via_temporary<T>(
    dir: &Dir,
    path: &Path,
    bytes: &[u8],
    secrecy: Secrecy,
    publish: impl FnOnce(&OsStr) -> Result<T>,
) -> Result<T> {
    let temporary = OsString::from(format!("{TEMPORARY}{}", std::process::id()));
    unlink(dir, &temporary)?;
    let result = dir
        .make_file(&temporary, bytes, secrecy.mode(), Umask::Unknown)
        .map_err(|error| error.in_file(path))
        .and_then(|file| rustix::fs::fsync(file).map_err(|errno| failure("sync", path, errno)))
        .and_then(|()| publish(&temporary));
    let deleted = unlink(dir, &temporary);
    let value = result?;
    deleted?;
    dir.sync()?;
    Ok(value)
}

/// Unlike [`Dir::delete`], never goes by path, and never empties a folder that has the name.
fn unlink(dir: &Dir, name: &OsStr) -> Result<()> {
    dir.kind(name)?.map_or(Ok(()), |_| {
        rustix::fs::unlinkat(dir.fd(), name, AtFlags::empty())
            .map_err(|errno| dir.failure("delete", name, errno))
    })
}

/// A run that was killed while writing may have left a secret here.
pub(super) fn delete_abandoned(dir: &Dir) {
    let writer = |name: &OsStr| {
        let id: u32 = name.to_str()?.strip_prefix(TEMPORARY)?.parse().ok()?;
        Pid::from_raw(id.try_into().ok()?)
    };
    let has_ended = |pid| test_kill_process(pid) == Err(Errno::SRCH);
    for (name, kind) in dir.entries().unwrap_or_default() {
        if kind.is_file() && writer(&name).is_some_and(has_ended) {
            // It may be another user's, and is then theirs to delete.
            let _ = unlink(dir, &name);
        }
    }
}

/// Makes a folder outside the store, with any that are missing above it.
pub fn create_folder(folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)
        .map_err(|cause| Error::new(format!("cannot create: {cause}")).in_file(folder))
}
