//! What is at a path on a node, or why nothing could be read there.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::FileType;
use std::io;
use std::path::PathBuf;

use zeroize::Zeroizing;

/// What a folder contains, by name.
pub type Entries = BTreeMap<OsString, EntryKind>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EntryKind {
    File,
    Folder,
    Link,
    Special,
}

impl From<FileType> for EntryKind {
    fn from(kind: FileType) -> Self {
        match kind {
            _ if kind.is_file() => Self::File,
            _ if kind.is_dir() => Self::Folder,
            _ if kind.is_symlink() => Self::Link,
            _ => Self::Special,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Absence {
    #[error("it does not exist")]
    Missing,
    /// A link on the way leads to this, which is missing.
    #[error("it is a link to a file that does not exist")]
    Dangling(PathBuf),
    #[error("it is a link that leads out of this folder")]
    NotCopied,
    #[error("{0}")]
    Unreadable(String),
}

impl From<io::Error> for Absence {
    fn from(error: io::Error) -> Self {
        Self::Unreadable(error.kind().to_string())
    }
}

pub struct Content {
    pub bytes: Zeroizing<Vec<u8>>,
    pub mode: u32,
}
