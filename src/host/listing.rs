//! A bounded look into a folder whose place on its node is not known yet. No link is followed.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use super::entry::EntryKind;
use super::source::Source;
use super::tree::Host;
use crate::catalog::{Catalog, name_of};
use crate::formats::kubeconfig::is_kubeconfig;
use crate::formats::text::Text;

const MAX_DEPTH: usize = 5;
const MAX_ENTRIES: usize = 1_000;
const MAX_TEXTS: usize = 100;
const MAX_TEXT_BYTES: u64 = 64 * 1024;

/// Entries by their paths from the folder. The limits leave out the deepest ones first.
pub struct Listing {
    pub folder: PathBuf,
    entries: BTreeMap<PathBuf, EntryKind>,
}

impl Listing {
    pub fn of(folder: &Path, catalog: &Catalog) -> Self {
        let volumes = || catalog.files().flat_map(|files| &files.volumes);
        let is_volume = |name: &str| volumes().any(|one| one.folders.iter().any(|own| own == name));
        let (mut entries, mut waiting) = (BTreeMap::new(), VecDeque::from([PathBuf::new()]));
        while let Some(below) = waiting.pop_front().filter(|_| entries.len() < MAX_ENTRIES) {
            let found = fs::read_dir(folder.join(&below)).into_iter().flatten();
            let found = found.flatten().filter_map(|entry| {
                let kind = EntryKind::from(entry.file_type().ok()?);
                Some((below.join(entry.file_name()), kind))
            });
            for (path, kind) in found.collect::<BTreeMap<_, _>>() {
                let is_entered = kind == EntryKind::Folder
                    && path.iter().count() < MAX_DEPTH
                    && !is_volume(name_of(&path))
                    && !is_set_aside(&path);
                waiting.extend(is_entered.then(|| path.clone()));
                entries.insert(path, kind);
            }
        }
        let folder = folder.to_owned();
        Self { folder, entries }
    }

    /// It also answers for an entry that lies beyond the bounds of the listing.
    pub fn kind(&self, path: &Path) -> Option<EntryKind> {
        let listed = self.entries.get(path).copied();
        if listed.is_some() || self.entries.len() < MAX_ENTRIES && path.iter().count() <= MAX_DEPTH
        {
            return listed;
        }
        let parent = path.parent().filter(|parent| *parent != Path::new(""))?;
        (self.kind(parent)? == EntryKind::Folder).then_some(())?;
        let metadata = fs::symlink_metadata(self.folder.join(path)).ok()?;
        Some(metadata.file_type().into())
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.kind(path) == Some(EntryKind::Folder)
    }

    /// A link to a folder, such as Kubespray's `pki`, is told from one to a file only by its name.
    pub fn has_file(&self, path: &Path) -> bool {
        match self.kind(path) {
            Some(EntryKind::Link) => path.extension().is_some(),
            kind => kind == Some(EntryKind::File),
        }
    }

    pub fn top(&self) -> impl Iterator<Item = (&Path, EntryKind)> {
        let all = self.entries.iter().map(|(path, kind)| (&**path, *kind));
        all.filter(|(path, _)| path.parent() == Some(Path::new("")))
    }

    pub fn has_certificate_or_key(&self) -> bool {
        self.entries.keys().any(|path| is_certificate_or_key(path))
    }

    pub fn has_kubeconfig(&self) -> bool {
        self.texts().any(|text| is_kubeconfig(&text))
    }

    /// The absolute paths that its links and text files name.
    pub fn named_paths(&self) -> BTreeSet<PathBuf> {
        let links = self
            .entries
            .iter()
            .filter(|(_, kind)| **kind == EntryKind::Link);
        let targets = links.filter_map(|(path, _)| fs::read_link(self.folder.join(path)).ok());
        let mut paths: BTreeSet<_> = targets.filter(|target| target.is_absolute()).collect();
        self.texts().for_each(|text| paths.extend(paths_in(&text)));
        paths
    }

    /// Whether it holds pods, and none of the files that they name.
    pub fn is_of_pods(&self) -> bool {
        let is_plain = |(path, kind)| kind == EntryKind::File && !is_certificate_or_key(path);
        self.top().all(is_plain) && self.texts().any(|text| is_pod(&text))
    }

    fn texts(&self) -> impl Iterator<Item = zeroize::Zeroizing<String>> {
        let host = Host::new(&Source::copied(String::new(), self.folder.clone()));
        let is_small = |path| fs::metadata(path).is_ok_and(|it| it.len() <= MAX_TEXT_BYTES);
        let files = self.entries.iter().filter(move |(path, kind)| {
            **kind == EntryKind::File
                && !is_certificate_or_key(path)
                && is_small(self.folder.join(path))
        });
        files.take(MAX_TEXTS).filter_map(move |(path, kind)| {
            let content = host.read(&host.mount().join(path), *kind).ok()?;
            Some(Text::decode(&content.bytes).ok()?.content.into())
        })
    }
}

/// The text of a regular file, unless it is large.
pub fn small_text(path: &Path) -> Option<zeroize::Zeroizing<String>> {
    let metadata = fs::metadata(path).ok()?;
    (metadata.is_file() && metadata.len() <= MAX_TEXT_BYTES).then_some(())?;
    let bytes = zeroize::Zeroizing::new(fs::read(path).ok()?);
    Some(Text::decode(&bytes).ok()?.content.into())
}

pub fn is_certificate_or_key(path: &Path) -> bool {
    let extension = path.extension().unwrap_or_default();
    ["crt", "pem", "key"]
        .iter()
        .any(|own| extension.eq_ignore_ascii_case(own))
}

/// Hidden folders and kubeadm's `tmp` say nothing of the folder that they lie in.
pub fn is_set_aside(path: &Path) -> bool {
    name_of(path).starts_with('.') || name_of(path) == "tmp"
}

fn is_pod(text: &str) -> bool {
    text.contains("containers") && text.contains("Pod")
}

/// A path in a pod is the container's, and counts only below one of the pod's host paths.
fn paths_in(text: &str) -> Vec<PathBuf> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'=,:[]".contains(c));
    let words = words.map(|word| word.trim_start_matches(['{', '-']).trim_end_matches('}'));
    let words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    let after_path = words.windows(2).filter(|pair| pair[0] == "path");
    let host_paths: Vec<&str> = after_path.map(|pair| pair[1]).collect();
    let is_contained = is_pod(text) && !host_paths.is_empty();
    let is_absolute = |word: &&&str| word.starts_with('/') && !word.starts_with("//");
    let paths = words.iter().filter(is_absolute).map(PathBuf::from);
    paths
        .filter(|path| !is_contained || host_paths.iter().any(|own| path.starts_with(own)))
        .collect()
}
