//! Signs of a cluster that the scan has not understood, so that a root is never passed in silence.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use indexmap::IndexMap;

use super::config::Config;
use super::facts::{Client, File, NodeFacts};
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
    let understood = Understood::of(&reader.facts, configs);
    if signs.is_empty() {
        record_node(reader, &understood);
    }
    record_folders(reader, signs, &understood);
    let has_settings = |program: &Program| {
        let own = configs.iter().filter(|one| one.program.id == program.id);
        own.flat_map(|one| &one.settings).any(|it| !it.is_implied())
    };
    for fault in &mut reader.facts.faults {
        fault.is_fatal = match fault.cause {
            ReadFault::NoSettings(program) => !has_settings(program),
            ReadFault::UnknownProgram(Suggests::Cluster) => !understood.has_any(),
            ReadFault::UnknownProgram(Suggests::Program(program)) => !understood.has(program),
            _ => continue,
        };
    }
}

/// What the scan has understood of a node.
struct Understood {
    programs: Vec<&'static Program>,
    /// The node has an API server's certificate, and nothing was found that serves it.
    lacks_api_server: bool,
}

impl Understood {
    fn of(facts: &NodeFacts, configs: &[Config]) -> Self {
        let of_clients = facts.clients.iter().filter_map(Client::identified_as);
        let is_api_server = |one: &Config| one.program.serves(Service::Api) && one.is_complete;
        let has_api_server = facts.served().any(|(one, _)| one.service() == Service::Api)
            || configs.iter().any(is_api_server);
        Self {
            programs: configs
                .iter()
                .map(|one| one.program)
                .chain(of_clients)
                .collect(),
            lacks_api_server: !has_api_server
                && unused(facts).any(|(_, first)| is_of_api_server(first)),
        }
    }

    /// The program itself, or a client of it.
    fn has(&self, program: &Program) -> bool {
        let mut all = self.programs.iter();
        all.any(|one| one.id == program.id || one.is_client_of(program))
    }

    fn has_any(&self) -> bool {
        self.programs.iter().any(|one| !one.is_unknown)
    }
}

/// The files of certificates that no setting names, each with its first certificate.
fn unused(facts: &NodeFacts) -> impl Iterator<Item = (&File, &Certificate)> {
    let files = facts.files.iter().filter(|file| file.setting.is_none());
    files.filter_map(|file| Some((file, file.certificates.first()?)))
}

fn record_node(reader: &mut Reader<'_>, understood: &Understood) {
    let facts = &reader.facts;
    if understood.lacks_api_server || unused(facts).next().is_some() && !understood.has_any() {
        let shows_cluster = unused(facts).any(|(file, first)| {
            let name = name_of(&file.at.file);
            is_of_cluster(first)
                || speaks_of_cluster(reader.catalog, name)
                || ["server", "peer", "member"]
                    .iter()
                    .any(|it| name.contains(it))
        });
        let place = Place::new(
            &facts.name,
            "the folder",
            Location::file(reader.source.path()),
        );
        let is_fatal = shows_cluster && reader.source.is_root();
        reader.record(place, ReadFault::NoProgram).is_fatal = is_fatal;
    }
}

fn record_folders(reader: &mut Reader<'_>, signs: &[PathBuf], understood: &Understood) {
    let mut folders: IndexMap<&Path, bool> = IndexMap::new();
    for path in signs {
        let is_understood = match program_in(reader.catalog, name_of(path)) {
            Some(program) => understood.has(program),
            None => understood.has_any(),
        };
        let is_fatal = folders.entry(path.parent().unwrap_or(path)).or_default();
        *is_fatal |= understood.lacks_api_server || !is_understood;
    }
    for (folder, is_fatal) in folders {
        let mut place = reader.place_of(folder);
        place.label = shown(&folder.to_string_lossy());
        reader.record(place, ReadFault::UnknownFolder).is_fatal = is_fatal;
    }
}
