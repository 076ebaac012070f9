//! Which folder of a node a folder is a copy of, by what it holds. Its name only breaks a tie.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use indexmap::IndexMap;

use super::listing::{Listing, is_certificate_or_key};
use super::source::usual_mount;
use crate::catalog::{Catalog, name_of};

const ROOT: &str = "/";
/// Any of these makes a root, unless the folder is clearly something else.
const TOP_FOLDERS: [&str; 8] = ["etc", "var", "srv", "opt", "lib", "usr", "home", "root"];
const SYSTEM_FOLDERS: [&str; 5] = [
    "/etc/default",
    "/etc/sysconfig",
    "/etc/systemd/system",
    "/lib/systemd/system",
    "/usr/lib/systemd/system",
];
/// A file in its place says more than the folders above it can.
const FILE_WEIGHT: usize = 6;

/// The entries of a copy that speak for one place on the node.
#[derive(Default)]
pub struct Evidence {
    pub files: BTreeSet<PathBuf>,
    pub folders: BTreeSet<PathBuf>,
}

impl Evidence {
    pub fn weight(&self) -> usize {
        let depths = self.folders.iter().map(|path| path.iter().count());
        self.files.len() * FILE_WEIGHT + depths.max().unwrap_or(0)
    }
}

pub struct Recognized {
    pub listing: Listing,
    pub mount: PathBuf,
    pub evidence: Evidence,
    /// Whether it has an entry that the catalog takes for the mark of one node's files.
    pub has_node_marker: bool,
}

impl Recognized {
    pub fn is_root(&self) -> bool {
        self.mount == Path::new(ROOT)
    }

    /// A root that has more to show than a folder called `etc` or `opt`.
    pub fn is_sure_root(&self) -> bool {
        self.is_root() && self.evidence.weight() > 1
    }

    /// A folder with `lib` or `opt` in it may be anything, if it has no certificate.
    pub fn is_doubtful_root(&self) -> bool {
        let has_usual = TOP_FOLDERS[..2]
            .iter()
            .any(|own| self.listing.has_folder(Path::new(own)));
        self.is_root()
            && !self.is_sure_root()
            && !has_usual
            && !self.listing.has_certificate_or_key()
    }

    /// Whether its files show it to be a program's own folder, in which containers' roots may lie.
    pub fn is_data_folder(&self) -> bool {
        !self.evidence.files.is_empty()
            && self.mount.starts_with("/var")
            && self.mount.iter().count() > 3
    }

    /// Whether files of a node lie directly in it.
    pub fn has_own_files(&self) -> bool {
        let is_own =
            |path: &Path| is_certificate_or_key(path) || self.evidence.files.contains(path);
        self.listing.top().any(|(path, _)| is_own(path))
    }
}

/// What the catalog knows of the places on a node.
pub struct Recognizer<'a> {
    pub catalog: &'a Catalog,
    /// The folders that may be copied alone. An earlier one wins a tie.
    mounts: Vec<PathBuf>,
    folders: Vec<&'a Path>,
}

impl<'a> Recognizer<'a> {
    pub fn new(catalog: &'a Catalog) -> Self {
        let copied = catalog.files().flat_map(|files| &files.copied_folders);
        let copied = copied.map(|folder| PathBuf::from(folder.as_str()));
        let mut mounts = vec![usual_mount()];
        mounts.extend([ROOT, "/etc", "/var", "/var/lib"].map(PathBuf::from));
        // Of two distributions with the same files, the one with the lower order comes first.
        mounts.extend(copied);
        let searched = catalog.folders().map(|(folder, _)| folder);
        let folders = searched.chain(SYSTEM_FOLDERS.map(Path::new)).collect();
        Self {
            catalog,
            mounts,
            folders,
        }
    }

    /// Whether every node may have a folder of this name.
    pub fn is_usual_name(&self, name: &str) -> bool {
        let mut parts = self.mounts.iter().flatten();
        parts.any(|part| part == name) || self.catalog.is_subfolder(name)
    }

    /// `real` is the folder's path without links.
    pub fn recognize(&self, folder: &Path, real: &Path) -> Recognized {
        let listing = Listing::of(folder, self.catalog);
        let mut all: IndexMap<PathBuf, Evidence> = IndexMap::new();
        for mount in &self.mounts {
            all.insert(mount.clone(), self.by_names(&listing, mount));
        }
        let markers = self.node_markers().map(Path::new);
        let markers: Vec<_> = markers.filter(|one| listing.kind(one).is_some()).collect();
        for marker in &markers {
            let usual = all.entry(usual_mount()).or_default();
            match listing.has_file(marker) {
                true => usual.files.insert(marker.into()),
                false => usual.folders.insert(marker.into()),
            };
        }
        // The scan finds out where one of kpki's own folders lies.
        match self.kpki_marker(&listing) {
            Some(file) => {
                all.truncate(1);
                all[0].files.insert(file.to_owned());
            }
            None => add_own_paths(&listing, &mut all),
        }
        if all.values().all(|one| one.files.is_empty()) && listing.is_of_pods() {
            let pods = all.entry(usual_mount().join("manifests")).or_default();
            pods.files
                .extend(listing.top().map(|(path, _)| path.to_owned()));
        }
        let support = |(mount, evidence): &(PathBuf, Evidence)| {
            // Not all of `/` or `/etc` is searched, so a name alone must not choose such a folder.
            let is_possible = evidence.weight() > 0 || mount.iter().count() > 2;
            (evidence.weight(), is_possible, shared_ending(mount, real))
        };
        let (mount, evidence) = all
            .into_iter()
            .rev()
            .max_by_key(support)
            .unwrap_or_default();
        Recognized {
            listing,
            mount,
            evidence,
            has_node_marker: !markers.is_empty(),
        }
    }

    fn node_markers(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let markers = self.catalog.files().flat_map(|files| &files.node_markers);
        markers.map(String::as_str)
    }

    /// The file that shows a folder to be one that kpki wrote.
    fn kpki_marker<'l>(&self, listing: &'l Listing) -> Option<&'l Path> {
        let patterns = || self.catalog.files().flat_map(|files| &files.install_dir_in);
        let mut names = listing.top().map(|(path, _)| path);
        let own = names.find(|path| patterns().any(|one| one.matches(name_of(path))));
        own.filter(|_| listing.has_folder(Path::new("pki")))
    }

    /// The catalog's landmarks and folders that the copy has, if it lies at `mount`.
    fn by_names(&self, listing: &Listing, mount: &Path) -> Evidence {
        let below = |path: &'a Path| path.strip_prefix(mount).ok();
        let landmarks = self.catalog.files().flat_map(|files| &files.landmarks);
        let files = landmarks.filter_map(|path| below(Path::new(path.as_str())));
        let files = files.filter(|path| listing.has_file(path));
        // Many folders have a `pki` or `manifests`.
        let is_telling = |path: &&Path| {
            !path.starts_with("etc/pki") && !self.node_markers().any(|own| path.starts_with(own))
        };
        let mut folders: Vec<&Path> = self.folders.iter().copied().filter_map(below).collect();
        if mount == Path::new(ROOT) {
            let has_certificate_or_key = listing.top().any(|(path, _)| is_certificate_or_key(path));
            let count = if has_certificate_or_key {
                2
            } else {
                TOP_FOLDERS.len()
            };
            folders.extend(TOP_FOLDERS[..count].iter().map(Path::new));
        }
        let folders = folders.into_iter().filter(is_telling);
        let folders = folders.filter(|path| listing.has_folder(path));
        Evidence {
            files: files.map(Path::to_owned).collect(),
            folders: folders.map(Path::to_owned).collect(),
        }
    }
}

/// An absolute path that ends in one of the copy's own files tells where the copy lies.
fn add_own_paths(listing: &Listing, all: &mut IndexMap<PathBuf, Evidence>) {
    for path in listing.named_paths() {
        if path.components().any(|part| part == Component::ParentDir) {
            continue;
        }
        for mount in path.ancestors().skip(1) {
            let file = path.strip_prefix(mount).unwrap_or(&path);
            let is_too_short = mount == Path::new(ROOT) && file.iter().count() == 1;
            if !is_too_short && listing.has_file(file) {
                let evidence = all.entry(mount.to_owned()).or_default();
                evidence.files.insert(file.to_owned());
            }
        }
    }
}

/// How many of their last names two paths have in common.
pub fn shared_ending(a: &Path, b: &Path) -> usize {
    let pairs = a.iter().rev().zip(b.iter().rev());
    pairs.take_while(|(a, b)| a == b && *a != ROOT).count()
}
