//! Signs of a cluster that the scan has not understood, so that a root is never passed in silence.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::config::Config;
use super::faults::ReadFault;
use super::names::{is_leftover, is_material, is_personal, name_of};
use super::reader::Reader;
use crate::catalog::{Catalog, Program};
use crate::host::EntryKind;
use crate::location::Location;
use crate::place::Place;

const SEARCHED: [&str; 7] = [
    "/etc",
    "/opt",
    "/srv",
    "/usr/local/etc",
    "/var/lib",
    "/var/snap",
    "/data",
];
const MAX_DEPTH: usize = 6;
const MAX_FOLDERS: usize = 5_000;
/// These hold packages, images and workloads' data.
const SKIPPED: &str = "apt containerd containers dpkg docker node_modules overlay overlay2 rpm share snapshots src testdata";

/// The program of a cluster that a name or path speaks of.
pub fn program_in<'a>(catalog: &'a Catalog, text: &str) -> Option<&'a Program> {
    let text = text.replace("api-server", "apiserver");
    let mut essential = catalog.programs.iter().filter(|program| program.essential);
    essential.find(|program| program.binaries.iter().any(|name| text.contains(name)))
}

pub fn speaks_of_cluster(catalog: &Catalog, text: &str) -> bool {
    text.contains("kube") || text.contains("k8s") || program_in(catalog, text).is_some()
}

/// Certificates, keys and kubeconfigs with telling names, outside the folders that were searched.
pub fn find(reader: &mut Reader<'_>, found: &[PathBuf]) -> Vec<PathBuf> {
    let catalog = reader.catalog;
    let mut waiting: VecDeque<_> = SEARCHED.iter().map(|one| (PathBuf::from(one), 0)).collect();
    let (mut signs, mut listed) = (Vec::new(), 0);
    while let Some((folder, depth)) = waiting.pop_front().filter(|_| listed < MAX_FOLDERS) {
        let is_known = catalog.folders().any(|(known, _)| known == folder)
            || (reader
                .facts
                .distros
                .iter()
                .flat_map(|distro| &distro.files.copied_folders))
            .any(|own| folder == Path::new(own.as_str()));
        let is_real = reader
            .host
            .resolve(&folder)
            .is_ok_and(|(real, _)| real == folder);
        let Some(Ok(listing)) = (is_real && !is_known).then(|| reader.host.list(&folder)) else {
            continue;
        };
        listed += 1;
        for (name, kind) in listing.iter() {
            let (path, name) = (folder.join(name), name.to_string_lossy());
            let is_telling = || is_material(&path) || name.contains("kubeconfig");
            match kind {
                _ if is_leftover(&name, catalog) || SKIPPED.split(' ').any(|one| one == name) => {}
                EntryKind::Folder if depth < MAX_DEPTH => waiting.push_back((path, depth + 1)),
                EntryKind::File
                    if is_telling() && speaks_of_cluster(catalog, &path.to_string_lossy()) =>
                {
                    signs.extend(
                        (!found.contains(&path) && !reader.is_claimed(&path)).then_some(path),
                    );
                }
                _ => {}
            }
        }
    }
    signs
}

/// Records each folder of `signs`, and the node itself if no program was understood there.
pub fn record(reader: &mut Reader<'_>, found: &[PathBuf], signs: &[PathBuf], configs: &[Config]) {
    let catalog = reader.catalog;
    let of_clients = reader
        .facts
        .clients
        .iter()
        .filter_map(|client| client.identified_as());
    let known: Vec<_> = configs
        .iter()
        .map(|one| one.program)
        .chain(of_clients)
        .collect();
    let is_understood = |program: Option<&Program>| match program {
        Some(program) => known
            .iter()
            .any(|one| one.id == program.id || one.is_client_of(program)),
        None => known.iter().any(|one| !one.is_unknown),
    };
    let mut folders: IndexMap<&Path, bool> = IndexMap::new();
    for path in signs {
        let program = program_in(catalog, name_of(path));
        *folders.entry(path.parent().unwrap_or(path)).or_default() |= !is_understood(program);
    }
    for fault in &mut reader.facts.faults {
        if let ReadFault::UnknownProgram { suggests } = fault.cause {
            fault.is_fatal = suggests.is_some_and(|program| !is_understood(program));
        }
    }
    let has_files = found
        .iter()
        .any(|path| is_material(path) && !is_personal(path));
    if has_files && signs.is_empty() && !is_understood(None) {
        let at = Location::file(reader.source.path());
        let place = Place::new(&reader.facts.name, "the folder", at);
        let is_root = reader.source.is_root();
        reader.record(place, ReadFault::NoProgram).is_fatal = is_root;
    }
    for (folder, is_fatal) in folders {
        let mut place = reader.place_of(folder);
        place.label = crate::wording::shown(&folder.to_string_lossy());
        reader.record(place, ReadFault::UnknownFolder).is_fatal = is_fatal;
    }
}
