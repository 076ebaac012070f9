//! Signs of a cluster that the scan has not understood, so that a root is never passed in silence.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::config::Config;
use super::faults::{ReadFault, Suggests};
use super::names::{is_leftover, is_material, name_of};
use super::reader::Reader;
use crate::catalog::{Catalog, Program, Service};
use crate::host::EntryKind;
use crate::location::Location;
use crate::place::Place;
use crate::wording::shown;
use crate::x509::{Certificate, certificates_in};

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
fn program_in<'a>(catalog: &'a Catalog, text: &str) -> Option<&'a Program> {
    let text = text.replace("api-server", "apiserver");
    let mut essential = catalog.programs.iter().filter(|program| program.essential);
    essential.find(|program| program.binaries.iter().any(|name| text.contains(name)))
}

pub fn speaks_of_cluster(catalog: &Catalog, text: &str) -> bool {
    text.contains("kube") || text.contains("k8s") || program_in(catalog, text).is_some()
}

pub fn suggested_by(catalog: &'static Catalog, name: &str) -> Suggests {
    match program_in(catalog, name) {
        Some(program) => Suggests::Program(program),
        None if speaks_of_cluster(catalog, name) => Suggests::Cluster,
        None => Suggests::Nothing,
    }
}

fn is_of_api_server(certificate: &Certificate) -> bool {
    certificate
        .dns_names()
        .iter()
        .any(|name| name.starts_with("kubernetes.default"))
}

fn is_of_cluster(certificate: &Certificate) -> bool {
    let name = certificate.subject().common_name().unwrap_or_default();
    is_of_api_server(certificate) || name.starts_with("system:")
}

/// Certificates, keys and kubeconfigs of a cluster, outside the folders that were searched.
pub fn find(reader: &mut Reader<'_>, found: &[PathBuf]) -> Vec<PathBuf> {
    let catalog = reader.catalog;
    let of_distros = reader
        .facts
        .distros
        .iter()
        .flat_map(|distro| &distro.files.copied_folders);
    let of_distros = of_distros.map(|folder| Path::new(folder.as_str()));
    let known = Vec::from_iter(
        catalog
            .folders()
            .map(|(folder, _)| folder)
            .chain(of_distros),
    );
    let mut waiting: VecDeque<_> = SEARCHED.iter().map(|one| (PathBuf::from(one), 0)).collect();
    let (mut signs, mut listed) = (Vec::new(), 0);
    while let Some((folder, depth)) = waiting.pop_front().filter(|_| listed < MAX_FOLDERS) {
        let is_real = reader
            .host
            .resolve(&folder)
            .is_ok_and(|(real, _)| real == folder);
        let is_new = is_real && !known.contains(&&*folder);
        let Some(Ok(listing)) = is_new.then(|| reader.host.list(&folder)) else {
            continue;
        };
        listed += 1;
        for (name, kind) in listing.iter() {
            let (path, name) = (folder.join(name), name.to_string_lossy());
            match kind {
                _ if is_leftover(&name, catalog) || SKIPPED.split(' ').any(|one| one == name) => {}
                EntryKind::Folder if depth < MAX_DEPTH => waiting.push_back((path, depth + 1)),
                EntryKind::File if is_sign(reader, &path) && !found.contains(&path) => {
                    signs.push(path)
                }
                _ => {}
            }
        }
    }
    signs
}

fn is_sign(reader: &Reader<'_>, path: &Path) -> bool {
    let has_certificate = |bytes: &[u8]| certificates_in(bytes).iter().any(is_of_cluster);
    let is_telling = name_of(path).contains("kubeconfig")
        || is_material(path)
            && (speaks_of_cluster(reader.catalog, &path.to_string_lossy())
                || reader.with_content(path, has_certificate) == Some(true));
    is_telling && !reader.is_claimed(path)
}

/// Records each folder of `signs`, or else the node itself, and tells which of the unknown programs may be the
/// cluster's own.
pub fn record(reader: &mut Reader<'_>, signs: &[PathBuf], configs: &[Config]) {
    let (catalog, facts) = (reader.catalog, &reader.facts);
    let of_clients = facts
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
    let has_api_server = facts.served().any(|(one, _)| one.service() == Service::Api)
        || configs
            .iter()
            .any(|one| one.program.serves(Service::Api) && one.is_complete);
    let unused = facts.files.iter().filter(|file| file.setting.is_none());
    let unused = Vec::from_iter(unused.filter(|file| !file.certificates.is_empty()));
    let is_unserved = !has_api_server
        && unused
            .iter()
            .any(|file| is_of_api_server(&file.certificates[0]));
    let shows_cluster = unused.iter().any(|file| {
        let name = name_of(&file.at.file);
        is_of_cluster(&file.certificates[0])
            || speaks_of_cluster(catalog, name)
            || ["server", "peer", "member"]
                .iter()
                .any(|word| name.contains(word))
    });
    if signs.is_empty() && (is_unserved || !unused.is_empty() && !is_understood(None)) {
        let place = Place::new(
            &facts.name,
            "the folder",
            Location::file(reader.source.path()),
        );
        let is_fatal = shows_cluster && reader.source.is_root();
        reader.record(place, ReadFault::NoProgram).is_fatal = is_fatal;
    }
    let mut folders: IndexMap<&Path, bool> = IndexMap::new();
    for path in signs {
        let is_unread = is_unserved || !is_understood(program_in(catalog, name_of(path)));
        *folders.entry(path.parent().unwrap_or(path)).or_default() |= is_unread;
    }
    for (folder, is_fatal) in folders {
        let mut place = reader.place_of(folder);
        place.label = shown(&folder.to_string_lossy());
        reader.record(place, ReadFault::UnknownFolder).is_fatal = is_fatal;
    }
    for fault in &mut reader.facts.faults {
        match fault.cause {
            ReadFault::UnknownProgram(Suggests::Cluster) => fault.is_fatal = !is_understood(None),
            ReadFault::NoSettings(program) => {
                let is_written = |one: &Config| one.settings.iter().any(|it| !it.is_implied());
                fault.is_fatal = !configs
                    .iter()
                    .any(|one| one.program.id == program.id && is_written(one));
            }
            ReadFault::UnknownProgram(Suggests::Program(program)) => {
                fault.is_fatal = !is_understood(Some(program));
            }
            _ => {}
        }
    }
}
