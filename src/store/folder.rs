//! Reading the files of one folder.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use rustix::fs::{FileType, OFlags, Stat};
use zeroize::Zeroizing;

use super::dir::{Dir, Found, describe, failure};
use super::limit::{FileKind, Limit};
use crate::error::{Error, Result};
use crate::paths::RelPath;

/// A principal's folder may also hold the operator's own files, which `export` delivers whatever they are.
const MAX_FILE_SIZE: Limit = FileKind::DeployedCrl.limit();
/// Deeper than any real folder, and far from the limits of stack and open files.
pub(super) const MAX_DEPTH: usize = 32;

pub struct StoredFile {
    pub bytes: Zeroizing<Vec<u8>>,
    /// Permission bits, such as 0o600.
    pub mode: u32,
}

/// What is at a path.
pub enum Entry {
    Missing,
    File(StoredFile),
    /// Something that kpki never writes, in words such as "a symbolic link".
    /// Staging a write to the path replaces it.
    Irregular(&'static str),
}

impl Entry {
    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Self::File(file) => Some(&file.bytes),
            Self::Missing | Self::Irregular(_) => None,
        }
    }
}

type Visitor<'a> = dyn FnMut(&Path, &[u8]) + 'a;

/// An open folder of the store, which need not exist.
pub struct Folder(pub(super) Found<Dir>);

impl Folder {
    pub fn read(&self, path: &RelPath) -> Result<Entry> {
        read_below(&self.0, path.as_str(), MAX_FILE_SIZE)
    }

    /// Gives `visit` each regular file, whatever its name, with its path from this
    /// folder. It goes on past what it cannot read, and returns those errors.
    pub fn read_all(&self, visit: &mut Visitor<'_>) -> Vec<Error> {
        let mut errors = Vec::new();
        if let Found::Expected(dir) = &self.0 {
            let result = read_all_below(dir, Path::new(""), visit, &mut errors);
            errors.extend(result.err());
        }
        errors
    }

    /// Every entry that is not a folder, in order. A name that is no `RelPath`
    /// is not kpki's, and is left out.
    pub fn list(&self) -> Result<Vec<RelPath>> {
        let mut paths = Vec::new();
        if let Found::Expected(dir) = &self.0 {
            list_into(dir, "", 0, &mut paths)?;
        }
        paths.sort();
        Ok(paths)
    }
}

pub(super) fn read_below(dir: &Found<Dir>, path: &str, limit: Limit) -> Result<Entry> {
    match (dir, path.split_once('/')) {
        (Found::Missing, _) => Ok(Entry::Missing),
        (Found::Other(FileType::Symlink), _) => Ok(Entry::Irregular("behind a symbolic link")),
        (Found::Other(_), _) => Ok(Entry::Irregular("inside something that is not a folder")),
        (Found::Expected(dir), Some((first, rest))) => {
            read_below(&dir.find_dir(first)?, rest, limit)
        }
        (Found::Expected(dir), None) => read_entry(dir, path, limit),
    }
}

fn read_all_below(
    dir: &Dir,
    at: &Path,
    visit: &mut Visitor<'_>,
    errors: &mut Vec<Error>,
) -> Result<()> {
    check_depth(dir, at.components().count())?;
    for (name, kind) in dir.entries()? {
        let path = at.join(&name);
        let result = match kind {
            FileType::Directory => dir
                .existing_child(&name)
                .and_then(|child| read_all_below(&child, &path, visit, errors)),
            FileType::RegularFile => read_entry(dir, &name, MAX_FILE_SIZE)
                .map(|entry| entry.bytes().map_or((), |bytes| visit(&path, bytes))),
            _ => Ok(()),
        };
        errors.extend(result.err());
    }
    Ok(())
}

pub(super) fn read_entry(dir: &Dir, name: impl AsRef<OsStr>, limit: Limit) -> Result<Entry> {
    let name = name.as_ref();
    let (file, stat) = match dir.find_file(name, OFlags::RDONLY)? {
        Found::Expected(opened) => opened,
        Found::Missing => return Ok(Entry::Missing),
        Found::Other(kind) => return Ok(Entry::Irregular(describe(kind))),
    };
    let size = stat.st_size.unsigned_abs();
    if size > limit.bytes() {
        let what = "far larger than any file that kpki writes";
        return Ok(Entry::Irregular(what));
    }
    // Sized once, so that growing leaves no copy of a key in freed memory.
    let mut bytes = Zeroizing::new(vec![0; size as usize]);
    let read = (&file).read_exact(&mut bytes);
    read.map_err(|cause| failure("read", &dir.path().join(name), cause))?;
    let mode = permission_bits(&stat);
    Ok(Entry::File(StoredFile { bytes, mode }))
}

/// Reads an open certificate, key or kubeconfig outside the store. `path` is for messages.
pub(super) fn read_deployed(file: File, stat: &Stat, path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    let (size, limit) = (stat.st_size.unsigned_abs(), FileKind::Deployed.limit());
    if size > limit.bytes() {
        return Err(Error::new(format!("larger than the limit of {limit}")).in_file(path));
    }
    let mut bytes = Zeroizing::new(Vec::with_capacity(size as usize));
    let read = file.take(size).read_to_end(&mut bytes);
    read.map_err(|cause| failure("read", path, cause))?;
    Ok(bytes)
}

pub(super) fn permission_bits(stat: &Stat) -> u32 {
    // `st_mode` is 16 bits wide on macOS and 32 on Linux.
    (u64::from(stat.st_mode) & 0o7777) as u32
}

pub(super) fn check_depth(dir: &Dir, depth: usize) -> Result<()> {
    if depth > MAX_DEPTH {
        let error = Error::new(format!("folders are nested more than {MAX_DEPTH} deep"));
        return Err(error.in_file(dir.path()).help("move them out of the store"));
    }
    Ok(())
}

fn list_into(dir: &Dir, prefix: &str, depth: usize, paths: &mut Vec<RelPath>) -> Result<()> {
    check_depth(dir, depth)?;
    for (name, kind) in dir.entries()? {
        let Some(name) = name.to_str() else { continue };
        if kind == FileType::Directory {
            let child = dir.existing_child(name)?;
            list_into(&child, &format!("{prefix}{name}/"), depth + 1, paths)?;
        } else {
            paths.extend(format!("{prefix}{name}").parse::<RelPath>().ok());
        }
    }
    Ok(())
}
