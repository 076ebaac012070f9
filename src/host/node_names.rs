//! The name of the node whose files a folder contains.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use rustix::system::uname;

use super::recognize::{Recognized, Recognizer, shared_ending};
use super::source::{Source, usual_mount};

/// A source, and its path without links.
pub struct Found {
    pub source: Source,
    pub real: PathBuf,
}

/// A copy that still has its name from the node, as `cp1/etc/kubernetes` has, is named after the folder above.
pub fn name_of_copy(copy: &Recognized, real: &Path, recognizer: &Recognizer<'_>) -> String {
    let shared = shared_ending(&copy.mount, real);
    let is_whole = copy.mount == usual_mount() && !copy.evidence.files.is_empty();
    let above = real.ancestors().nth(shared).unwrap_or(real);
    match is_whole || shared + 1 == copy.mount.iter().count() {
        true => own_name(above),
        false => nearest_name(above, recognizer),
    }
}

/// The name of the nearest folder whose name is not one that every node has.
pub fn nearest_name(folder: &Path, recognizer: &Recognizer<'_>) -> String {
    let is_own = |path: &&Path| !recognizer.is_usual_name(&own_name(path));
    own_name(folder.ancestors().find(is_own).unwrap_or(Path::new("/")))
}

/// The name of `/` is this machine's host name.
pub fn own_name(folder: &Path) -> String {
    match folder.file_name() {
        Some(name) => name.to_string_lossy().into_owned(),
        None => uname().nodename().to_string_lossy().to_lowercase(),
    }
}

pub fn with_unique_names(mut found: Vec<Found>, remote: Vec<Source>) -> Vec<Source> {
    // Beside folders that are named after their nodes, so is one that is called `kubernetes` or `etcd`.
    let folders = || found.iter().filter(|one| !one.source.is_lone_file());
    let named = folders().filter(|one| one.source.name == own_name(&one.real));
    let parents: HashSet<PathBuf> = named
        .filter_map(|one| Some(one.real.parent()?.into()))
        .collect();
    for Found { source, real } in found.iter_mut().filter(|one| !one.source.is_lone_file()) {
        if real.parent().is_some_and(|parent| parents.contains(parent)) {
            source.name = own_name(real);
        }
    }
    let mut sources: Vec<Source> = found.into_iter().map(|one| one.source).collect();
    sources.extend(remote);
    let folders = sources.iter().filter(|source| !source.is_lone_file());
    let counts = folders.counts_by(|source| source.name.clone());
    for source in sources.iter_mut().filter(|source| !source.is_lone_file()) {
        if counts[&source.name] > 1 {
            let path = source.path().display().to_string();
            source.shared_name = Some(std::mem::replace(&mut source.name, path));
        }
    }
    sources
}
