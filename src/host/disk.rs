//! The few calls by which a node's files are read, on this machine or over SSH. None follows a link at a path's end.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FileType, Mode, OFlags};
use zeroize::Zeroizing;

use super::entry::{Absence, Content, Entries, EntryKind};
use crate::remote::{MAX_ENTRIES, Remote};
use crate::store::{FileKind, Permissions};

pub(super) enum Disk {
    Local,
    /// Takes `ssh://HOST/PATH`.
    Remote(Arc<Remote>),
}

fn on_node(remote: &Remote, url: &Path) -> io::Result<PathBuf> {
    Ok(remote.path_in(url).ok_or(ErrorKind::NotFound)?)
}

fn entry_kind(kind: FileType) -> EntryKind {
    match kind {
        FileType::RegularFile => EntryKind::File,
        FileType::Directory => EntryKind::Folder,
        FileType::Symlink => EntryKind::Link,
        _ => EntryKind::Special,
    }
}

impl Disk {
    pub fn kind(&self, path: &Path) -> io::Result<EntryKind> {
        match self {
            Self::Local => Ok(fs::symlink_metadata(path)?.file_type().into()),
            Self::Remote(remote) => remote.kind(&on_node(remote, path)?).map(entry_kind),
        }
    }

    pub fn permissions(&self, path: &Path) -> io::Result<Permissions> {
        match self {
            Self::Local => Ok(Permissions::of(&fs::symlink_metadata(path)?)),
            Self::Remote(remote) => Ok(remote.stat(&on_node(remote, path)?)?.into()),
        }
    }

    pub fn has_acl(&self, path: &Path) -> bool {
        const NAME: &str = "system.posix_acl_access";
        match self {
            Self::Local => rustix::fs::lgetxattr(path, NAME, &mut [0_u8; 0]).is_ok(),
            Self::Remote(remote) => on_node(remote, path).is_ok_and(|path| remote.has_acl(&path)),
        }
    }

    pub fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        match self {
            Self::Local => fs::read_link(path),
            Self::Remote(remote) => remote.read_link(&on_node(remote, path)?),
        }
    }

    pub fn list(&self, folder: &Path) -> io::Result<Entries> {
        if let Self::Remote(remote) = self {
            let listing = remote.list(&on_node(remote, folder)?)?;
            let entries = listing.iter();
            return Ok((entries.map(|(name, kind)| (name.clone(), entry_kind(*kind)))).collect());
        }
        let entries = fs::read_dir(folder)?.take(MAX_ENTRIES).flatten();
        let entry = |one: fs::DirEntry| Some((one.file_name(), one.file_type().ok()?.into()));
        Ok(entries.filter_map(entry).collect())
    }

    pub fn read(&self, path: &Path) -> Result<Content, Absence> {
        if let Self::Remote(remote) = self {
            let (bytes, stat) = remote.read(&on_node(remote, path)?, check_size)?;
            let mode = stat.mode;
            return Ok(Content { bytes, mode });
        }
        let flags =
            OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let mut file =
            File::from(rustix::fs::open(path, flags, Mode::empty()).map_err(io::Error::from)?);
        let metadata = file.metadata()?;
        check_kind(metadata.file_type().into())?;
        // Only a CRL may be large, so only a large file needs a look at its start.
        if metadata.len() > FileKind::Deployed.limit().bytes() {
            let mut head = [0; FileKind::HEAD_BYTES];
            file.read_exact_at(&mut head, 0)?;
            check_size(metadata.len(), &head)?;
        }
        let mut bytes = Zeroizing::new(vec![0; metadata.len() as usize]);
        file.read_exact(&mut bytes)?;
        Ok(Content {
            bytes,
            mode: metadata.mode() & 0o7777,
        })
    }
}

pub(super) fn check_kind(kind: EntryKind) -> Result<(), Absence> {
    let what = match kind {
        EntryKind::File => return Ok(()),
        EntryKind::Folder => "a folder",
        EntryKind::Link | EntryKind::Special => "a FIFO, socket or device",
    };
    Err(Absence::Unreadable(format!("it is {what}")))
}

fn check_size(size: u64, head: &[u8]) -> Result<(), Absence> {
    let limit = FileKind::deployed(head).limit();
    if size > limit.bytes() {
        return Err(Absence::Unreadable(format!(
            "it is larger than the limit of {limit}"
        )));
    }
    Ok(())
}
