//! Where a program or a distribution keeps its files, and what their names tell.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use serde::Deserialize;

use crate::error::Error;
use crate::paths::NodePath;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Files {
    /// Folders to search in a node's root, and how many levels deep. One may also be a single file.
    pub folders: IndexMap<PathPattern, usize>,
    /// Folders that people copy alone. Where contents do not decide, a PATH with the last name of one is that folder.
    pub copied_folders: Vec<NodePath>,
    /// Files by which a copy of a folder above them is recognized.
    pub landmarks: Vec<NodePath>,
    /// Entries that show a folder to be one node's files.
    pub node_markers: Vec<String>,
    /// In folders that the whole system shares, only a file with one of these in its name is read.
    pub hints: Vec<String>,
    pub ignore: Vec<Pattern>,
    /// A file in a folder of this name is shown with it, as `etcd/ca.crt` is.
    pub subfolder: Option<String>,
    pub volumes: Option<Volumes>,
    /// Text in the common name of a CA that a program generates only for its own serving pair.
    #[serde(rename = "selfSignedCAs")]
    pub self_signed_cas: Vec<String>,
    /// How the names of service-account keys start, where needed after their folder's name.
    pub service_account_keys: Vec<PathBuf>,
    pub service_account_public_keys: Vec<String>,
    /// Files that show that every program's configuration is at hand, so that no layout applies.
    pub self_describing: Vec<String>,
    /// Files whose paths show where a copied folder lies on its node.
    pub install_dir_in: Vec<Pattern>,
}

/// Folders that hold workloads' data, which is not the node's own.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Volumes {
    pub folders: Vec<String>,
    /// They lie in a folder with this in its name, or beside one of these files.
    pub below: String,
    pub beside: Vec<String>,
}

/// A file name, in which one `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct Pattern(String);

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        self.capture(name).is_some()
    }

    /// The text that `*` stands for in `name`, which is empty if the pattern has no `*`.
    pub fn capture<'a>(&self, name: &'a str) -> Option<&'a str> {
        match self.0.split_once('*') {
            Some((start, end)) => name.strip_prefix(start)?.strip_suffix(end),
            None => (name == self.0).then_some(""),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Pattern {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

/// A path on a node, in each part of which one `*` stands for any text.
#[derive(Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct PathPattern(String);

impl PathPattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for PathPattern {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.replace('*', "x").parse::<NodePath>()?;
        Ok(Self(text.trim().trim_end_matches('/').to_owned()))
    }
}

/// Empty for a name that is not UTF-8, which no entry of the catalog can match.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

pub fn folder_name_of(path: &Path) -> &str {
    path.parent().map_or("", name_of)
}
