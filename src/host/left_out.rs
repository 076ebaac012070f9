//! What lies beside the nodes in a folder of nodes, and is read as none of them.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::listing::{is_certificate_or_key, small_text};
use super::source::Source;
use crate::catalog::name_of;
use crate::formats::kubeconfig::is_kubeconfig;

const ARCHIVES: [&str; 10] = [
    "tar", "tgz", "gz", "tbz2", "bz2", "txz", "xz", "zst", "zip", "7z",
];

/// Why something was not read.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum LeftOut {
    Empty,
    Unreadable,
    Archive,
    Link,
    /// A certificate, key or kubeconfig in no node's folder.
    Loose,
    NothingKnown,
}

impl LeftOut {
    /// Of a folder or file in which nothing was found to check.
    pub fn of(path: &Path) -> Self {
        match entries(path) {
            _ if is_archive(path) => Self::Archive,
            _ if !path.is_dir() => Self::NothingKnown,
            None => Self::Unreadable,
            Some(all) if all.is_empty() => Self::Empty,
            Some(all) if all.iter().any(|one| is_archive(one)) => Self::Archive,
            Some(_) => Self::NothingKnown,
        }
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Empty => "empty",
            Self::Unreadable => "not readable",
            Self::Archive => "archived; unpack it first",
            Self::Link => "a link; give it as a PATH",
            Self::Loose => "in no node's folder; give it as a PATH",
            Self::NothingKnown => "nothing to check",
        }
    }
}

/// `sources` are those of `paths`.
pub fn left_out(paths: &[PathBuf], sources: &[Source]) -> Vec<(PathBuf, LeftOut)> {
    let whole = |source: &Source| source.store.as_deref().map_or(source.given(), Into::into);
    let read = sources.iter().map(whole).unique();
    let read: HashSet<PathBuf> = read.filter_map(|path| path.canonicalize().ok()).collect();
    let above: HashSet<&Path> = read.iter().flat_map(|path| path.ancestors()).collect();
    let mut waiting: Vec<PathBuf> = paths.iter().rev().cloned().collect();
    let (mut seen, mut found) = (HashSet::new(), Vec::new());
    while let Some(path) = waiting.pop() {
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        if real.ancestors().any(|one| read.contains(one)) || !seen.insert(real.clone()) {
            continue;
        }
        if above.contains(&*real) && (paths.contains(&path) || !path.is_symlink()) {
            let visible = |path: &PathBuf| !name_of(path).starts_with('.');
            waiting.extend(entries(&path).into_iter().flatten().filter(visible).rev());
        } else if let Some(reason) = reason(&path) {
            found.push((path, reason));
        }
    }
    found
}

/// `None` for a file that has nothing to do with a node, such as notes or the inventory.
fn reason(path: &Path) -> Option<LeftOut> {
    let is_loose =
        || is_certificate_or_key(path) || small_text(path).is_some_and(|it| is_kubeconfig(&it));
    match path.is_dir() {
        true if path.is_symlink() => Some(LeftOut::Link),
        true => Some(LeftOut::of(path)),
        false if is_archive(path) => Some(LeftOut::Archive),
        false => is_loose().then_some(LeftOut::Loose),
    }
}

fn entries(folder: &Path) -> Option<Vec<PathBuf>> {
    let all = fs::read_dir(folder).ok()?.flatten();
    Some(all.map(|entry| entry.path()).sorted().collect())
}

fn is_archive(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    path.is_file() && (ARCHIVES.iter()).any(|own| extension.eq_ignore_ascii_case(own))
}
