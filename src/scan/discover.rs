//! Finds a node's files.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::faults::ReadFault;
use super::names::{is_leftover, is_manifest_folder, name_of, unit_name};
use super::reader::Reader;
use super::unread::speaks_of_cluster;
use crate::formats::text::Text;
use crate::host::{EntryKind, Shape};

pub const MAX_DEPTH: usize = 6;
pub const MAX_FILES: usize = 20_000;

/// An earlier one overrides a later one (systemd.unit(5), "Unit File Load Path").
const UNIT_FOLDERS: [&str; 5] = [
    "/etc/systemd/system",
    "/run/systemd/system",
    "/usr/local/lib/systemd/system",
    "/usr/lib/systemd/system",
    "/lib/systemd/system",
];
const ENV_FOLDERS: [&str; 3] = ["/etc", "/etc/default", "/etc/sysconfig"];

/// Paths on the node, in the order in which they count.
pub fn files(reader: &mut Reader<'_>) -> Vec<PathBuf> {
    let mut walk = Walk::default();
    match &reader.source.shape {
        Shape::File(file) => return vec![file.clone()],
        Shape::Folder { mount, is_certain } if mount != Path::new("/etc") => {
            walk.folder(reader, mount, MAX_DEPTH, &|_| true);
            if !is_certain
                && let Some(real) = install_dir(reader, &walk.found)
                && real != *mount
            {
                let moved = |path: &PathBuf| Some(real.join(path.strip_prefix(mount).ok()?));
                walk.found = walk.found.iter().filter_map(moved).collect();
                reader.host.move_to(real);
            }
        }
        _ => {
            walk.root(reader);
            let hostname = reader.peek_text(Path::new("/etc/hostname"));
            let hostname = hostname.map(|(text, _)| text.trim().to_lowercase());
            reader.facts.hostname = hostname.filter(|name| !name.is_empty());
        }
    }
    walk.found
}

pub fn files_in(reader: &mut Reader<'_>, folder: &Path, depth: usize) -> Vec<PathBuf> {
    let mut walk = Walk::default();
    walk.folder(reader, folder, depth, &|_| true);
    walk.found
}

/// Whether a file's or a folder's name is worth a look.
type Filter<'a> = &'a dyn Fn(&str) -> bool;

#[derive(Default)]
struct Walk {
    found: Vec<PathBuf>,
    visited: BTreeSet<OsString>,
}

impl Walk {
    fn root(&mut self, reader: &mut Reader<'_>) {
        let catalog = reader.catalog;
        for (pattern, depth) in catalog.folders() {
            for path in reader.host.matching(pattern) {
                match reader.host.resolve(&path) {
                    Ok((_, EntryKind::File)) if !is_leftover(name_of(&path), catalog) => {
                        self.found.push(path)
                    }
                    _ => self.folder(reader, &path, depth, &|_| true),
                }
            }
        }
        // The rest of the system shares these folders, so only files with telling names count.
        let hints = || catalog.files().flat_map(|files| &files.hints);
        let has_hint = |name: &str| hints().any(|hint| name.contains(hint));
        for folder in UNIT_FOLDERS {
            // Any unit that the administrator wrote may name a certificate.
            let is_unit = |name: &str| {
                let is_service = name.ends_with(".service") || name.ends_with(".service.d");
                let is_wanted =
                    folder == UNIT_FOLDERS[0] || has_hint(name) || speaks_of_cluster(catalog, name);
                is_service && is_wanted || name.ends_with(".conf")
            };
            self.folder(reader, Path::new(folder), 2, &is_unit);
        }
        let words = || catalog.env_files().flat_map(|(_, env)| &env.fallback_path);
        let is_env_file = |name: &str| match name.ends_with(".conf") {
            true => words().any(|word| name.contains(word)),
            false => has_hint(name) || name.contains("environment"),
        };
        for folder in ENV_FOLDERS {
            self.folder(reader, Path::new(folder), 1, &is_env_file);
        }
    }

    fn folder(&mut self, reader: &mut Reader<'_>, path: &Path, depth: usize, is_wanted: Filter) {
        let Ok((folder, _)) = reader.host.resolve(path) else {
            return;
        };
        if depth == 0 || !self.visited.insert(folder.clone().into()) {
            return;
        }
        let listing = match reader.host.list(&folder).map_err(|error| error.kind()) {
            Ok(listing) => listing,
            Err(ErrorKind::NotADirectory | ErrorKind::NotFound) => return,
            Err(kind) => {
                reader.record(reader.place_of(&folder), ReadFault::Unlistable(kind));
                return;
            }
        };
        for (name, &kind) in listing.iter() {
            // The kubelet runs a backup too, and systemd reads one.
            let is_run = |name: &str| {
                let is_read = is_manifest_folder(&folder)
                    || name.ends_with(".conf") && unit_name(&folder.join(name)).is_some();
                kind == EntryKind::File && is_read && !name.starts_with('.')
            };
            let counts =
                |name| is_wanted(name) && (is_run(name) || !is_leftover(name, reader.catalog));
            if !name.to_str().is_some_and(counts) || self.found.len() >= MAX_FILES {
                continue;
            }
            let path = folder.join(name);
            let is_folder = kind == EntryKind::Folder
                || kind == EntryKind::Link
                    && matches!(reader.host.resolve(&path), Ok((_, EntryKind::Folder)));
            match is_folder {
                true => self.folder(reader, &path, depth - 1, is_wanted),
                false => self.found.push(path),
            }
        }
    }
}

/// Where a copied folder lies on its node, if the paths in its own flag or env file agree on that.
fn install_dir(reader: &Reader<'_>, found: &[PathBuf]) -> Option<PathBuf> {
    let (catalog, host) = (reader.catalog, &reader.host);
    let patterns = || catalog.files().flat_map(|files| &files.install_dir_in);
    let own = found.iter().find(|path| {
        path.parent() == Some(host.mount()) && patterns().any(|one| one.matches(name_of(path)))
    })?;
    let (resolved, kind) = host.resolve(own).ok()?;
    let text = Text::decode(&host.read(&resolved, kind).ok()?.bytes).ok()?;
    let lines = text.content.lines();
    let folders = lines.filter_map(|line| Some(line.split_once('=')?.1.split_once("/pki/")?.0));
    let mut folders = folders.filter(|folder| folder.starts_with('/') && !folder.contains(".."));
    let first = folders.next()?;
    folders.all(|other| other == first).then(|| first.into())
}
