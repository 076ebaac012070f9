//! Finds a node's files, and tells each one's kind from its name and content.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::command::{self, program_named};
use super::paths::Shape;
use super::reader::{Reader, Reference, Want, label};
use super::settings::Variable;
use super::{Config, Pair, Program, config_files, kubeconfig};
use crate::finding::Finding;
use crate::finding::catalogue::files::FILE_UNREADABLE;
use crate::formats::env::Dialect;
use crate::formats::kubeconfig::is_kubeconfig;
use crate::formats::text::Text;
use crate::formats::unit::Unit;
use crate::formats::yaml::{self, DuplicateKeys};
use crate::formats::{flags, manifest};
use crate::names::Location;

const DEEPEST: usize = 6;
const MOST_FILES: usize = 20_000;

/// Where the known layouts keep things below a root, and how deep to look. Earlier units override later ones.
const LOCATIONS: &[(&str, usize)] = &[
    ("/etc/kubernetes", DEEPEST),
    ("/etc/etcd", 3),
    ("/etc/ssl/etcd", 3),
    ("/etc/calico", 3),
    ("/etc/flannel", 2),
    ("/etc/cni/net.d", 2),
    ("/etc/rancher/k3s", 1),
    ("/var/lib/kubelet", 1),
    ("/var/lib/kubelet/pki", 1),
    ("/var/lib/kube-proxy", 1),
    ("/var/lib/kubernetes", 2),
    ("/var/lib/rancher/k3s/server/tls", 2),
    ("/var/lib/rancher/k3s/server/cred", 1),
    ("/var/lib/rancher/k3s/agent", 1),
    ("/var/lib/rancher/k3s/server/db/etcd", 1),
    ("/run/flannel", 1),
];
/// Shared with the rest of the system, so only files with telling names count.
const SHARED_LOCATIONS: &[(&str, usize)] = &[
    ("/etc/systemd/system", 2),
    ("/run/systemd/system", 2),
    ("/usr/local/lib/systemd/system", 2),
    ("/usr/lib/systemd/system", 2),
    ("/lib/systemd/system", 2),
    ("/etc", 1),
    ("/etc/default", 1),
    ("/etc/sysconfig", 1),
];
const MATERIAL: &[&str] = &["crt", "cert", "cer", "pem", "der", "key", "pub", "crl"];

fn name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

fn extension(path: &Path) -> String {
    name(path)
        .rsplit_once('.')
        .map_or("", |(_, extension)| extension)
        .to_ascii_lowercase()
}

pub fn is_material(path: &Path) -> bool {
    MATERIAL.contains(&extension(path).as_str())
}

/// Backups, and the certificates that a kubelet has since replaced.
fn is_leftover(name: &str) -> bool {
    let is_dated = ["kubelet-client-2", "kubelet-server-2"]
        .iter()
        .any(|prefix| name.starts_with(prefix));
    is_dated
        || name.starts_with('.')
        || name.ends_with('~')
        || ["tmp", "retired.crt", "temporary-certs", "pods", "plugins"].contains(&name)
        || ["backup", ".bak", ".old", "-old", ".orig", ".save"]
            .iter()
            .any(|mark| name.contains(mark))
        || name
            .chars()
            .rev()
            .take_while(|c| c.is_ascii_digit() || "-_.".contains(*c))
            .filter(char::is_ascii_digit)
            .count()
            >= "250131".len()
}

/// Paths on the node, in the order in which they count.
pub fn files(reader: &mut Reader<'_>) -> Vec<PathBuf> {
    let mut walk = Walk {
        found: Vec::new(),
        visited: HashSet::new(),
    };
    match reader.source.shape.clone() {
        Shape::File(file) => return vec![file],
        Shape::Folder { mount, is_certain } if mount != Path::new("/etc") => {
            walk.folder(reader, &mount, DEEPEST, &|_| true);
            if let Some(real) =
                install_dir(reader, &walk.found).filter(|real| !is_certain && *real != mount)
            {
                reader.tree.move_to(real.clone());
                return walk
                    .found
                    .iter()
                    .filter_map(|path| Some(real.join(path.strip_prefix(&mount).ok()?)))
                    .collect();
            }
        }
        _ => {
            LOCATIONS.iter().for_each(|(folder, depth)| {
                walk.folder(reader, Path::new(folder), *depth, &|_| true)
            });
            let is_telling = |name: &str| {
                ["kube", "etcd", "calico", "flannel", "environment"]
                    .iter()
                    .any(|word| name.contains(word))
                    && !name.ends_with(".wants")
                    || name.ends_with(".conf")
            };
            SHARED_LOCATIONS.iter().for_each(|(folder, depth)| {
                walk.folder(reader, Path::new(folder), *depth, &|name| {
                    is_telling(name)
                        && (*depth > 1 || !name.ends_with(".conf") || name.contains("etcd"))
                })
            });
            let hostname = reader.peek(Path::new("/etc/hostname")).ok();
            reader.site.hostname = hostname
                .map(|opened| {
                    String::from_utf8_lossy(&opened.content.bytes)
                        .trim()
                        .to_lowercase()
                })
                .filter(|name| !name.is_empty());
        }
    }
    walk.found
}

struct Walk {
    found: Vec<PathBuf>,
    visited: HashSet<PathBuf>,
}

impl Walk {
    fn folder(
        &mut self,
        reader: &mut Reader<'_>,
        path: &Path,
        depth: usize,
        wanted: &dyn Fn(&str) -> bool,
    ) {
        let Ok((folder, _)) = reader.tree.resolve(path) else {
            return;
        };
        if depth == 0 || !self.visited.insert(folder.clone()) {
            return;
        }
        let listing = match reader.tree.list(&folder) {
            Ok(listing) => listing,
            Err(error)
                if matches!(error.kind(), ErrorKind::NotADirectory | ErrorKind::NotFound) =>
            {
                return;
            }
            Err(error) => {
                let at = reader
                    .tree
                    .local(&folder)
                    .map(|local| Location::file(&local));
                return reader.report(
                    Finding::new(
                        &FILE_UNREADABLE,
                        label(&folder),
                        format!("cannot be listed: {}", error.kind()),
                    )
                    .at(at),
                );
            }
        };
        for (name, kind) in listing
            .iter()
            .filter_map(|(name, kind)| Some((name.to_str()?, kind)))
        {
            if is_leftover(name) || !wanted(name) || self.found.len() >= MOST_FILES {
                continue;
            }
            let path = folder.join(name);
            if kind.is_dir()
                || kind.is_symlink()
                    && reader
                        .tree
                        .resolve(&path)
                        .is_ok_and(|(_, kind)| kind.is_none_or(|kind| kind.is_dir()))
            {
                self.folder(reader, &path, depth - 1, wanted);
            } else {
                self.found.push(path);
            }
        }
    }
}

/// kpki's own flag and env files tell where their folder lands.
fn install_dir(reader: &mut Reader<'_>, found: &[PathBuf]) -> Option<PathBuf> {
    let mount = reader.tree.mount.clone();
    let own = found.iter().find(|path| {
        path.parent() == Some(&mount) && (extension(path) == "flags" || name(path) == "etcdctl.env")
    })?;
    let (resolved, kind) = reader.tree.resolve(own).ok()?;
    let text = Text::decode(&reader.tree.read(&resolved, kind).ok()?.bytes).ok()?;
    let folders = text
        .content
        .lines()
        .filter_map(|line| Some(line.split_once('=')?.1.split_once("/pki/")?.0));
    let folders: HashSet<&str> = folders
        .filter(|folder| folder.starts_with('/') && !folder.contains(".."))
        .collect();
    folders
        .iter()
        .next()
        .filter(|_| folders.len() == 1)
        .map(PathBuf::from)
}

/// Units and pods come first, since they say how the files that they name are read.
pub fn configs(reader: &mut Reader<'_>, found: &[PathBuf]) -> Vec<Config> {
    let mut configs = units(reader, found);
    let candidates = found
        .iter()
        .filter(|path| !is_material(path) && unit_name(path).is_none());
    let (pods, others): (Vec<_>, Vec<_>) = candidates.partition(|path| {
        path.parent()
            .is_some_and(|folder| folder.ends_with("manifests"))
    });
    for path in pods.into_iter().chain(others) {
        if !reader.is_claimed(path) {
            configs.extend(standalone(reader, path));
        }
    }
    configs.retain(|config| {
        !config.settings.is_empty() || config.is_complete && config.program == Program::ApiServer
    });
    configs
}

/// The unit that a file is, or is a drop-in of.
fn unit_name(path: &Path) -> Option<&str> {
    let as_drop_in = || {
        name(path.parent()?)
            .strip_suffix(".service.d")
            .filter(|_| extension(path) == "conf")
    };
    name(path).strip_suffix(".service").or_else(as_drop_in)
}

fn units(reader: &mut Reader<'_>, found: &[PathBuf]) -> Vec<Config> {
    let mut units: BTreeMap<&str, BTreeMap<(bool, &str), &PathBuf>> = BTreeMap::new();
    for (unit, path) in found
        .iter()
        .filter_map(|path| Some((unit_name(path)?, path)))
    {
        units
            .entry(unit)
            .or_default()
            .entry((extension(path) == "conf", name(path)))
            .or_insert(path);
    }
    let mut configs = Vec::new();
    for (name, paths) in units {
        // A unit that is masked is a link to /dev/null.
        if paths.values().any(|path| {
            reader
                .tree
                .local(path)
                .and_then(|local| std::fs::read_link(local).ok())
                .is_some_and(|target| target == Path::new("/dev/null"))
        }) {
            continue;
        }
        let (mut unit, mut at) = (Unit::default(), None);
        for (text, opened) in paths
            .values()
            .filter_map(|path| reader.text(&Reference::found(path), false))
        {
            unit.apply(&text.content, &opened.at);
            at.get_or_insert(opened.at.clone());
        }
        if let Some(at) = unit.command.first().map(|word| word.at.clone()).or(at) {
            configs.extend(command::of_unit(reader, name, &unit, &at));
        }
    }
    configs
}

fn standalone(reader: &mut Reader<'_>, path: &Path) -> Vec<Config> {
    let stem = name(path).split('.').next().unwrap_or_default();
    if kubeconfig::program_by_name(path).is_some() {
        return Vec::new();
    }
    if let Some(program) = program_named(stem).filter(|_| extension(path) == "flags") {
        let Some((text, opened)) = reader.text(&Reference::found(path), false) else {
            return Vec::new();
        };
        let mut config = Config::new(program, opened.at.clone(), true);
        config.add_flags(flags::parse(&flags::read(&text.content, &opened.at)));
        config_files::follow(reader, &mut config);
        return vec![config];
    }
    let Ok(opened) = reader.peek(path) else {
        return Vec::new();
    };
    let Ok(text) = Text::decode(&opened.content.bytes) else {
        return Vec::new();
    };
    let content = zeroize::Zeroizing::new(text.content);
    let first = content
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .unwrap_or_default();
    if is_kubeconfig(&content) {
        return Vec::new();
    }
    if first
        .trim_start_matches("export ")
        .split_once('=')
        .is_some_and(|(name, _)| {
            name.trim()
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_')
        })
    {
        return env_file(reader, path, &opened.at);
    }
    let is_pod = content.contains("containers")
        && path
            .parent()
            .is_some_and(|folder| folder.ends_with("manifests"));
    let is_yaml = ["yaml", "yml", "json", "conflist"].contains(&extension(path).as_str());
    let document = match yaml::parse(&content, DuplicateKeys::LastWins).as_deref() {
        Ok([only]) => Some(only.clone()),
        Err(_)
            if is_pod
                || is_yaml
                    && ["kubelet", "etcd", "calico"]
                        .iter()
                        .any(|word| name(path).contains(word)) =>
        {
            config_files::parse(reader, &content, &opened)
        }
        _ => None,
    };
    let configs = match document {
        Some(pod) if pod.text_at(&["kind"]) == Some("Pod") => {
            let containers = manifest::containers(&pod, &opened.at).into_iter();
            containers
                .flat_map(|container| {
                    command::of_container(reader, container, &opened.at.on_line(pod.line))
                })
                .collect()
        }
        Some(document) => config_files::standalone(reader, &document, &opened),
        None => Vec::new(),
    };
    if !configs.is_empty() {
        reader.open(&Reference::found(path));
    }
    configs
}

/// No unit names it, so its name or its variables must tell who reads it.
fn env_file(reader: &mut Reader<'_>, path: &Path, at: &Location) -> Vec<Config> {
    let variables =
        command::variables(reader, &Reference::found(path), Dialect::Unknown).unwrap_or_default();
    let has = |prefixes: &[&str]| {
        variables.iter().any(|variable| {
            prefixes
                .iter()
                .any(|prefix| variable.name.starts_with(prefix))
        })
    };
    let in_path = |word: &str| {
        name(path).contains(word)
            || path
                .parent()
                .is_some_and(|folder| name(folder).contains(word))
    };
    let is_server = has(&[
        "ETCD_NAME",
        "ETCD_LISTEN_",
        "ETCD_DATA_DIR",
        "ETCD_INITIAL_",
        "ETCD_ADVERTISE_",
        "ETCD_PEER_",
        "ETCD_CLIENT_CERT_AUTH",
        "ETCD_CONFIG_FILE",
    ]);
    let is_flannel = has(&["FLANNELD_ETCD", "FLANNEL_ETCD"]) || in_path("flannel");
    let is_etcdctl = has(&["ETCDCTL_"]);
    let is_calico = !is_server
        && (in_path("calico")
            || !in_path("flannel")
                && !in_path("etcdctl")
                && has(&["ETCD_ENDPOINTS", "ETCD_AUTHORITY", "ETCD_CA_CERT_FILE"]));
    let readers = [
        (
            Program::Etcd,
            is_server || in_path("etcd") && !is_calico && !is_etcdctl,
        ),
        (Program::Calico, is_calico),
        (Program::Flannel, is_flannel),
        (Program::Etcdctl, is_etcdctl),
    ];
    let mut configs = Vec::new();
    for (program, _) in readers.into_iter().filter(|(_, reads)| *reads) {
        // A member's own file says where it listens. Without that, flags may say the rest.
        let mut config = Config::new(
            program,
            at.clone(),
            program != Program::Etcd || has(&["ETCD_LISTEN_CLIENT_URLS"]),
        );
        let is_for_it = |variable: &&Variable| {
            program != Program::Calico || !variable.name.starts_with("FLANNEL")
        };
        config.add_variables(
            reader,
            &variables
                .iter()
                .filter(is_for_it)
                .cloned()
                .collect::<Vec<_>>(),
        );
        config_files::follow(reader, &mut config);
        configs.push(config);
    }
    let stem = name(path)
        .trim_end_matches(".env")
        .replace("kubeadm-flags", "kubelet");
    if let Some(program) = program_named(&stem).filter(|program| *program <= Program::KubeProxy) {
        let mut config = Config::new(program, at.clone(), false);
        let words: Vec<_> = variables
            .iter()
            .filter(|variable| variable.value.trim_start().starts_with("--"))
            .flat_map(|variable| flags::words(&variable.value, &variable.at))
            .collect();
        config.add_flags(flags::parse(&words));
        config_files::follow(reader, &mut config);
        configs.push(config);
    }
    configs
}

/// Reads the kubeconfigs, certificates and keys that nothing named, and pairs them by name.
pub fn leftovers(reader: &mut Reader<'_>, found: &[PathBuf], expected: &[PathBuf]) {
    for path in found.iter().filter(|path| unit_name(path).is_none()) {
        if reader.is_claimed(path) {
            continue;
        }
        let by_name = kubeconfig::program_by_name(path);
        let is_material = is_material(path);
        let is_one = |reader: &mut Reader<'_>| {
            reader.peek(path).is_ok_and(|opened| {
                Text::decode(&opened.content.bytes)
                    .is_ok_and(|text| is_kubeconfig(&zeroize::Zeroizing::new(text.content)))
            })
        };
        if by_name.is_some() || !is_material && is_one(reader) {
            kubeconfig::wire(reader, &Reference::found(path), by_name);
        } else if is_material
            || matches!(reader.source.shape, Shape::File(_))
                && reader.peek(path).ok().is_none_or(|opened| {
                    !crate::x509::Material::read(&opened.content.bytes)
                        .blocks
                        .is_empty()
                })
        {
            reader.load(&Reference::found(path), Want::Anything);
        }
    }
    for path in expected {
        if !reader.is_claimed(path) && reader.exists(path) {
            reader.open(&Reference::found(path));
        }
    }
    pair_by_name(reader);
}

fn pair_by_name(reader: &mut Reader<'_>) {
    let site = &reader.site;
    let mut pairs = Vec::new();
    for (path, chain) in site
        .seen
        .iter()
        .filter_map(|(path, seen)| Some((path, seen.held.as_ref()?)))
    {
        let Some(leaf) = chain.certificates.first() else {
            continue;
        };
        if site
            .pairs()
            .any(|pair| std::sync::Arc::ptr_eq(&pair.chain, chain))
        {
            continue;
        }
        let stem = name(path).rsplit_once('.').map_or("", |(stem, _)| stem);
        let beside = [format!("{stem}.key"), format!("{stem}-key.pem")]
            .map(|name| path.with_file_name(name));
        let key = std::iter::once(path)
            .chain(&beside)
            .filter_map(|path| site.seen.get(path)?.held.as_ref())
            .find(|held| !held.private_keys.is_empty());
        // A bundle's key may be that of any CA in it.
        let keyed = |certificate: &&crate::x509::Certificate| {
            key.is_some_and(|key| key.private_keys[0].1.as_ref() == Some(certificate.public_key()))
        };
        let leaf = chain
            .certificates
            .iter()
            .find(keyed)
            .filter(|_| leaf.is_ca())
            .unwrap_or(leaf);
        if key.is_some() || !leaf.is_ca() {
            pairs.push(Pair {
                chain: chain.clone(),
                leaf: leaf.clone(),
                key: key.cloned(),
            });
        }
    }
    reader.site.other_pairs.extend(pairs);
}
