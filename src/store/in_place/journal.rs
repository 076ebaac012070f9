//! What one repair changed in one folder.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::files::{FileVersion, Permissions};
use crate::x509::Fingerprint;

pub(super) const FILE: &str = "journal.json";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    /// The time in microseconds since 1970. All folders of one run have the same.
    pub id: u64,
    /// Whether it undoes the repair with that id.
    pub is_undo: bool,
    pub(super) files: Vec<Entry>,
    /// Those that the repair made, from the top down.
    pub(super) folders: Vec<PathBuf>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub path: PathBuf,
    pub old: Option<State>,
    pub new: Option<State>,
    pub is_noticed: bool,
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct State {
    pub sha256: String,
    #[serde(flatten)]
    pub permissions: Permissions,
}

impl State {
    pub fn of(file: &FileVersion) -> Self {
        let sha256 = Fingerprint::of(&file.bytes).to_string();
        Self {
            sha256,
            permissions: file.permissions,
        }
    }

    pub fn same_content(a: &Option<Self>, b: &Option<Self>) -> bool {
        a.as_ref().map(|a| &a.sha256) == b.as_ref().map(|b| &b.sha256)
    }
}

impl Journal {
    /// Each file, and whether a running program may have to read it again.
    pub fn paths(&self) -> impl Iterator<Item = (&Path, bool)> {
        let all = self.files.iter();
        all.map(|entry| (&*entry.path, entry.is_noticed))
    }
}

pub(super) fn backup_name(index: usize, path: &Path) -> String {
    const MAX_CHARACTERS: usize = 60;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    format!("{index}-{name:.MAX_CHARACTERS$}")
}
