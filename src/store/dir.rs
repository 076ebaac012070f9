//! An open directory. Work is done relative to one, a name at a time, so that
//! no link inside a store is ever followed.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::FileType::{self, Directory, RegularFile};
use rustix::fs::{AtFlags, Mode, OFlags, RawMode, Stat};
use rustix::io::Errno;

use super::layout::{PRIVATE_DIR, PRIVATE_FILE};
use super::owner::{self, Owner, is_roots};
use super::sys;
use crate::error::{Error, Result};

const DIRECTORY: OFlags = OFlags::RDONLY
    .union(OFlags::DIRECTORY)
    .union(OFlags::CLOEXEC);
/// Opening a FIFO must not wait, nor a terminal become ours.
const CAREFUL: OFlags = OFlags::NOFOLLOW
    .union(OFlags::NONBLOCK)
    .union(OFlags::NOCTTY)
    .union(OFlags::CLOEXEC);

/// "cannot `action`: cause", with the usual remedy.
pub fn failure(action: &str, path: &Path, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    let error = Error::new(format!("cannot {action}: {cause}")).in_file(path);
    match cause.kind() {
        ErrorKind::StorageFull | ErrorKind::QuotaExceeded => {
            error.help("free some space, then run the command again")
        }
        ErrorKind::ReadOnlyFilesystem => error.help("mount it for writing, or work on a copy"),
        ErrorKind::PermissionDenied => {
            let usual = || "check its owner and mode, and those of the folders above it".to_owned();
            error.help(owner::advice(path).unwrap_or_else(usual))
        }
        _ => error,
    }
}

pub fn describe(kind: FileType) -> &'static str {
    match kind {
        RegularFile => "a file",
        Directory => "a folder",
        FileType::Symlink => "a symbolic link",
        FileType::Fifo => "a FIFO",
        FileType::Socket => "a socket",
        FileType::CharacterDevice | FileType::BlockDevice | FileType::Unknown => "a device",
    }
}

pub fn wrong_kind(path: &Path, found: FileType, wanted: FileType) -> Error {
    let (found, wanted) = (describe(found), describe(wanted));
    Error::new(format!("this is {found}, where {wanted} belongs")).in_file(path)
}

pub fn mode(bits: u32) -> Mode {
    Mode::from_bits_truncate(bits as RawMode)
}

/// What a name in a directory refers to.
pub enum Found<T> {
    Missing,
    Expected(T),
    Other(FileType),
}

impl<T> Found<T> {
    pub fn expected(self) -> Option<T> {
        match self {
            Self::Expected(entry) => Some(entry),
            Self::Missing | Self::Other(_) => None,
        }
    }

    /// For an entry that may be missing, but may not be of another kind.
    pub fn or_refuse(self, refusal: impl FnOnce(FileType) -> Error) -> Result<Option<T>> {
        match self {
            Self::Other(kind) => Err(refusal(kind)),
            found => Ok(found.expected()),
        }
    }
}

pub struct Dir {
    fd: OwnedFd,
    path: PathBuf,
    /// The account that gets what is created in and below it, if that is not the running one.
    pub owner: Option<Owner>,
}

impl Dir {
    /// Opens a path that the user gave, which may lead through links.
    pub fn open(path: &Path) -> io::Result<Self> {
        let fd = rustix::fs::open(path, DIRECTORY, Mode::empty())?;
        let (path, owner) = (path.to_owned(), None);
        Ok(Self { fd, path, owner })
    }

    /// The same under the path that messages give.
    pub fn named(self, path: &Path) -> Self {
        let path = path.to_owned();
        Self { path, ..self }
    }

    /// The account that gets what root creates here, if that is not root itself.
    pub fn other_owner(&self) -> Result<Option<Owner>> {
        match rustix::process::geteuid().is_root() {
            true => Ok(Owner::other_than_root(&self.stat()?)),
            false => Ok(None),
        }
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn failure(&self, action: &str, name: impl AsRef<OsStr>, errno: Errno) -> Error {
        failure(action, &self.path.join(name.as_ref()), errno)
    }

    pub fn misplaced(&self, name: impl AsRef<OsStr>, found: FileType, wanted: FileType) -> Error {
        let (found, wanted) = (describe(found), describe(wanted));
        Error::new(format!("this is {found}, where the store needs {wanted}"))
            .in_file(self.path.join(name.as_ref()))
            .help(
                "move it away, and put back what belongs here; kpki follows no link inside a store",
            )
    }

    pub fn kind(&self, name: impl AsRef<OsStr>) -> Result<Option<FileType>> {
        match rustix::fs::statat(&self.fd, name.as_ref(), AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(FileType::from_raw_mode(stat.st_mode))),
            Err(Errno::NOENT) => Ok(None),
            Err(errno) => Err(self.failure("read", name, errno)),
        }
    }

    pub fn has(&self, name: &str) -> Result<bool> {
        Ok(self.kind(name)?.is_some())
    }

    /// `inspect` gets the entry if it opens. One that `flags` creates is at most 0600.
    fn open_as<T>(
        &self,
        name: &OsStr,
        flags: OFlags,
        inspect: impl FnOnce(OwnedFd) -> Result<Found<T>>,
    ) -> Result<Found<T>> {
        let writing = flags.intersects(OFlags::WRONLY | OFlags::RDWR);
        let wanted = if flags == DIRECTORY {
            Directory
        } else {
            RegularFile
        };
        match rustix::fs::openat(&self.fd, name, flags | CAREFUL, mode(PRIVATE_FILE)) {
            Ok(fd) => inspect(fd),
            Err(Errno::NOENT) => Ok(Found::Missing),
            // Systems disagree on the error for a link or a socket, so look.
            Err(errno) => match self.kind(name) {
                Ok(Some(kind)) if kind != wanted => Ok(Found::Other(kind)),
                _ => Err(self.failure(if writing { "write" } else { "read" }, name, errno)),
            },
        }
    }

    pub fn find_dir(&self, name: impl AsRef<OsStr>) -> Result<Found<Dir>> {
        let (name, owner) = (name.as_ref(), self.owner);
        self.open_as(name, DIRECTORY, |fd| {
            let path = self.path.join(name);
            Ok(Found::Expected(Dir { fd, path, owner }))
        })
    }

    /// A folder that may be missing, but may not be anything else.
    pub fn child(&self, name: impl AsRef<OsStr>) -> Result<Option<Dir>> {
        (self.find_dir(&name)?).or_refuse(|kind| self.misplaced(name, kind, Directory))
    }

    pub fn existing_child(&self, name: impl AsRef<OsStr>) -> Result<Dir> {
        self.child(&name)?
            .ok_or_else(|| self.failure("read", name, Errno::NOENT))
    }

    /// Opens a regular file.
    pub fn find_file(&self, name: impl AsRef<OsStr>, flags: OFlags) -> Result<Found<(File, Stat)>> {
        self.open_as(name.as_ref(), flags, |fd| {
            let stat =
                rustix::fs::fstat(&fd).map_err(|errno| self.failure("read", &name, errno))?;
            Ok(match FileType::from_raw_mode(stat.st_mode) {
                RegularFile => Found::Expected((fd.into(), stat)),
                kind => Found::Other(kind),
            })
        })
    }

    /// A file that may be missing, but may not be anything else.
    pub fn file(&self, name: impl AsRef<OsStr>, flags: OFlags) -> Result<Option<(File, Stat)>> {
        (self.find_file(&name, flags)?).or_refuse(|kind| self.misplaced(name, kind, RegularFile))
    }

    /// Every entry and its kind, by name.
    pub fn entries(&self) -> Result<Vec<(OsString, FileType)>> {
        let unreadable = |errno| failure("list", &self.path, errno);
        let mut entries = Vec::new();
        for entry in rustix::fs::Dir::read_from(&self.fd).map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            if name == "." || name == ".." {
                continue;
            }
            let kind = match entry.file_type() {
                FileType::Unknown => self.kind(name)?,
                kind => Some(kind),
            };
            entries.extend(kind.map(|kind| (name.to_owned(), kind)));
        }
        entries.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        Ok(entries)
    }

    pub fn make_dir(&self, name: impl AsRef<OsStr>, bits: u32, umask: Umask) -> Result<Dir> {
        let name = name.as_ref();
        rustix::fs::mkdirat(&self.fd, name, mode(bits))
            .and_then(|()| match umask {
                Umask::Harmless => Ok(()),
                Umask::Unknown => rustix::fs::chmodat(&self.fd, name, mode(bits), AtFlags::empty()),
            })
            .map_err(|errno| self.failure("create", name, errno))?;
        let dir = self.existing_child(name)?;
        // At once, so that a kill leaves root at most an empty folder, which the owner can delete.
        if let Some(owner) = self.owner {
            owner.take(&dir.fd, &dir.path)?;
        }
        Ok(dir)
    }

    /// Opens a private folder, making it if it is missing.
    pub fn ensure_dir(&self, name: &str) -> Result<Dir> {
        if let Some(dir) = self.child(name)? {
            return Ok(dir);
        }
        let made = self.make_dir(name, PRIVATE_DIR, Umask::Unknown);
        made.or_else(|error| {
            // Another run may be making it at this moment.
            let dir = self.child(name).ok().flatten().ok_or(error)?;
            self.give_if_roots(name.as_ref(), &dir.fd, &dir.stat()?)?;
            dir.set_mode(PRIVATE_DIR).map(|()| dir)
        })
    }

    /// Makes a file that must not exist yet. Its mode is never wider than `bits`.
    pub fn make_file(&self, name: &OsStr, bytes: &[u8], bits: u32, umask: Umask) -> Result<File> {
        let write = || -> io::Result<File> {
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            let mut file = File::from(rustix::fs::openat(&self.fd, name, flags, mode(bits))?);
            if umask == Umask::Unknown {
                rustix::fs::fchmod(&file, mode(bits))?;
            }
            file.write_all(bytes)?;
            Ok(file)
        };
        let file = write().map_err(|cause| failure("write", &self.path.join(name), cause))?;
        if let Some(owner) = self.owner {
            owner.take(&file, &self.path.join(name))?;
        }
        Ok(file)
    }

    /// For an entry that this run may not have made. A file with a second name
    /// stays root's: it could be any file of the machine, linked into the store.
    pub fn give_if_roots(&self, name: &OsStr, fd: impl AsFd, stat: &Stat) -> Result<()> {
        let has_one_name = stat.st_nlink == 1 || FileType::from_raw_mode(stat.st_mode).is_dir();
        match self.owner {
            Some(owner) if is_roots(stat) && has_one_name => owner.take(fd, &self.path.join(name)),
            _ => Ok(()),
        }
    }

    pub fn stat(&self) -> Result<Stat> {
        rustix::fs::fstat(&self.fd).map_err(|errno| failure("read", &self.path, errno))
    }

    pub fn set_mode(&self, bits: u32) -> Result<()> {
        rustix::fs::fchmod(&self.fd, mode(bits))
            .map_err(|errno| failure("set the mode", &self.path, errno))
    }

    /// Moves an entry to the same name in another folder.
    pub fn move_to(&self, name: impl AsRef<OsStr>, to: &Dir) -> Result<()> {
        self.rename(name.as_ref(), to, name.as_ref())
    }

    pub fn rename(&self, name: &OsStr, to: &Dir, to_name: &OsStr) -> Result<()> {
        rustix::fs::renameat(&self.fd, name, &to.fd, to_name)
            .map_err(|errno| to.failure("move into place", to_name, errno))
    }

    /// Makes this folder's own entries durable.
    pub fn sync(&self) -> Result<()> {
        // Some network file systems sync no folder, and need not.
        sys::supported(rustix::fs::fsync(&self.fd))
            .and_then(|_| sys::flush_drive(self.fd()))
            .map_err(|errno| failure("sync", &self.path, errno))
    }

    /// Deletes whatever is at `name`, if anything; a link, not its target.
    pub fn delete(&self, name: impl AsRef<OsStr>) -> Result<()> {
        let name = name.as_ref();
        let result = match self.kind(name)? {
            None => Ok(()),
            Some(Directory) => delete_tree(&self.path.join(name)),
            Some(_) => rustix::fs::unlinkat(&self.fd, name, AtFlags::empty()).map_err(Into::into),
        };
        result.map_err(|cause| failure("delete", &self.path.join(name), cause))
    }
}

/// Whether a new file's mode must be set again after it is made.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Umask {
    /// Known to clear no bit of 0755.
    Harmless,
    Unknown,
}

fn delete_tree(path: &Path) -> io::Result<()> {
    match fs::remove_dir_all(path) {
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => delete_closed_tree(path),
        result => result,
    }
}

/// An operator's read-only folder cannot be emptied as it is, and root's empty one cannot be listed.
fn delete_closed_tree(path: &Path) -> io::Result<()> {
    if fs::remove_dir(path).is_ok() {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(PRIVATE_DIR))?;
    for entry in fs::read_dir(path)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            delete_closed_tree(&entry.path())?;
        }
    }
    fs::remove_dir_all(path)
}
