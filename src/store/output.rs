//! Single files outside the store, written whole or not at all.

use std::ffi::OsStr;
use std::path::Path;

use rustix::fs::{AtFlags, FileType};
use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};

use super::dir::{Dir, Umask, describe, failure};
use super::sys;
use crate::error::Error;
use crate::names::Secrecy;

/// Followed by the id of the process that writes it.
const TEMPORARY: &str = ".kpki-tmp-";

/// Writes or replaces a file that only its owner can ever read.
pub fn write_private_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace_file(path, bytes, Secrecy::Secret)
}

/// Writes or replaces a file of mode 0644.
pub fn write_public_file(path: &Path, bytes: &[u8]) -> Result<(), Error> {
    replace_file(path, bytes, Secrecy::Public)
}

/// Writes a file unless something has that name, and tells whether it did.
pub fn create_file(path: &Path, bytes: &[u8], secrecy: Secrecy) -> Result<bool, Error> {
    let (dir, name) = open_parent(path)?;
    if dir.kind(name)?.is_some() {
        return Ok(false);
    }
    via_temporary(&dir, path, bytes, secrecy, |temporary| {
        match sys::supported(rustix::fs::linkat(
            dir.fd(),
            temporary,
            dir.fd(),
            name,
            AtFlags::empty(),
        )) {
            Ok(true) => Ok(true),
            Err(Errno::EXIST) => Ok(false),
            // Without hard links, the look above has to do.
            Ok(false) | Err(Errno::PERM) => dir.rename(temporary, &dir, name).map(|()| true),
            Err(errno) => Err(failure("write", path, errno)),
        }
    })
}

fn replace_file(path: &Path, bytes: &[u8], secrecy: Secrecy) -> Result<(), Error> {
    let (dir, name) = open_parent(path)?;
    // Renaming over /dev/stdout or /dev/null would break the machine.
    if let Some(kind) = dir
        .kind(name)?
        .filter(|kind| *kind != FileType::RegularFile)
    {
        return Err(
            Error::new(format!("cannot write: this is {}", describe(kind)))
                .in_file(path)
                .help("name a regular file, or a new one"),
        );
    }
    via_temporary(&dir, path, bytes, secrecy, |temporary| {
        dir.rename(temporary, &dir, name)
    })
}

fn open_parent(path: &Path) -> Result<(Dir, &OsStr), Error> {
    let names_folder = path.as_os_str().as_encoded_bytes().ends_with(b"/");
    let name = path
        .file_name()
        .filter(|_| !names_folder)
        .ok_or_else(|| failure("write", path, Errno::ISDIR))?;
    let parent = path
        .parent()
        .filter(|parent| !parent.as_os_str().is_empty());
    let dir = Dir::open(parent.unwrap_or(Path::new(".")))
        .map_err(|cause| failure("write", path, cause))?;
    delete_abandoned(&dir);
    Ok((dir, name))
}

fn via_temporary<T>(
    dir: &Dir,
    path: &Path,
    bytes: &[u8],
    secrecy: Secrecy,
    publish: impl FnOnce(&str) -> Result<T, Error>,
) -> Result<T, Error> {
    let temporary = format!("{TEMPORARY}{}", std::process::id());
    dir.delete(&temporary)?;
    let result = dir
        .make_file(&temporary, bytes, secrecy.mode(), Umask::Unknown)
        .map_err(|error| error.in_file(path))
        .and_then(|file| rustix::fs::fsync(file).map_err(|errno| failure("sync", path, errno)))
        .and_then(|()| publish(&temporary));
    let deleted = dir.delete(&temporary);
    let value = result?;
    deleted?;
    dir.sync()?;
    Ok(value)
}

/// A run that was killed while writing may have left a secret here.
fn delete_abandoned(dir: &Dir) {
    for (name, kind) in dir.entries().unwrap_or_default() {
        let writer = name
            .to_str()
            .and_then(|name| name.strip_prefix(TEMPORARY)?.parse::<u32>().ok());
        let writer = writer.and_then(|id| Pid::from_raw(i32::try_from(id).ok()?));
        if kind == FileType::RegularFile
            && writer.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
        {
            // It may be another user's, and is then theirs to delete.
            let _ = dir.delete(name);
        }
    }
}

/// Makes a folder outside the store, with any that are missing above it.
pub fn create_folder(folder: &Path) -> Result<(), Error> {
    std::fs::create_dir_all(folder)
        .map_err(|cause| Error::new(format!("cannot create: {cause}")).in_file(folder))
}
