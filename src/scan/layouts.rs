//! What files mean by their names, for a program whose configuration was not found.

use std::path::{Path, PathBuf};

use super::config::{Config, Via, any_meets};
use super::names::name_of;
use super::reader::Reader;
use crate::catalog::{Condition, Distro, Layout, Meaning, match_marker};
use crate::host::Shape;
use crate::location::{Located, Location};

/// Adds what the distributions' layouts imply to the configurations that are partial or absent.
pub fn imply(reader: &Reader<'_>, found: &[PathBuf], configs: &mut Vec<Config>) {
    let (catalog, names) = (reader.catalog, || found.iter().map(|path| name_of(path)));
    let is_described = match reader.source.shape {
        Shape::File(_) => true,
        Shape::Folder { is_certain, .. } => is_certain,
        Shape::Live | Shape::Root => false,
    };
    if is_described || reader.facts.is_self_describing {
        return;
    }
    let mut node = Node {
        reader,
        found,
        name: reader
            .facts
            .hostname
            .as_deref()
            .unwrap_or(&reader.facts.name),
        matched: "",
        has_keys: names().any(|name| name.ends_with(".key") || name.ends_with("-key.pem")),
    };
    let is_worker = is_plain_worker(reader, found, configs);
    let is_on_workers = |layout: &&Layout| !catalog.restart(&layout.program.value).control_plane;
    for distro in reader.possible_distros() {
        let all = distro.layouts.iter();
        for layout in all.filter(|one| !(is_worker && distro.static_pods) || is_on_workers(one)) {
            node.apply(distro, layout, configs);
        }
    }
}

/// Its kubelet's whole command was seen, and nothing of the control plane but certificates is there.
fn is_plain_worker(reader: &Reader<'_>, found: &[PathBuf], configs: &[Config]) -> bool {
    let is_kubelet =
        |one: &Config| one.is_whole_command() && one.first(Meaning::ManifestFolder).is_some();
    let readers = found
        .iter()
        .filter_map(|path| reader.kubeconfig_reader(path));
    let mut programs = configs.iter().map(|one| one.program).chain(readers);
    configs.iter().any(is_kubelet) && programs.all(|one| !one.restart.control_plane)
}

struct Node<'a> {
    reader: &'a Reader<'a>,
    found: &'a [PathBuf],
    name: &'a str,
    /// What the `*` of the current layout's marker stands for.
    matched: &'a str,
    has_keys: bool,
}

impl<'a> Node<'a> {
    fn expand(&self, text: &str) -> String {
        text.replace("{node}", self.name)
            .replace("{match}", self.matched)
    }

    /// The folder of the first marker, unless a wildcard matches several files there.
    fn find(&mut self, layout: &Layout) -> Option<&'a Path> {
        let markers: Vec<_> = layout.markers.iter().map(|one| self.expand(one)).collect();
        let as_marker = |path: &'a PathBuf| {
            let matched = markers
                .iter()
                .find_map(|marker| match_marker(marker, path))?;
            Some((path.parent()?, matched))
        };
        let mut found = self.found.iter().filter_map(as_marker);
        let (folder, matched) = found.next()?;
        self.matched = matched;
        found
            .all(|other| other.0 != folder || other.1 == matched)
            .then_some(folder)
    }

    fn apply(&mut self, distro: &'static Distro, layout: &Layout, configs: &mut Vec<Config>) {
        let holds = |one: &Located<Condition>| {
            let id = one.value.program.as_ref().unwrap_or(&layout.program.value);
            any_meets(configs.iter().filter(|it| it.program.id == *id), &one.value) == Some(true)
        };
        if !layout.when.iter().all(holds) || layout.unless.iter().any(holds) {
            return;
        }
        let program = self.reader.catalog.program(&layout.program.value);
        let (Some(folder), Some(program)) = (self.find(layout), program) else {
            return;
        };
        let is_its = |config: &Config| config.program.id == program.id;
        let is_default = layout.default_in.iter().any(|own| folder.starts_with(own));
        if !is_default && configs.iter().any(|one| is_its(one) && one.is_complete) {
            return;
        }
        let at = Location::file(&self.reader.host.local(folder).unwrap_or_default());
        let mut implied = self.reader.config(program, &at, false);
        self.fill(&mut implied, folder, layout, distro);
        match configs.iter_mut().find(|config| is_its(config)) {
            Some(known) => {
                let mut gaps = implied.settings;
                gaps.retain(|setting| {
                    known
                        .get(&setting.name)
                        .or(known.written(&setting.name))
                        .is_none()
                });
                known.settings.extend(gaps);
            }
            None if implied.settings.is_empty() => {}
            None => configs.push(implied),
        }
    }

    fn fill(&self, config: &mut Config, folder: &Path, layout: &Layout, distro: &'static Distro) {
        let (via, is_whole) = (Via::Layout(&distro.title), !distro.partial_copies);
        let has = |file: &str| {
            let (host, path) = (&self.reader.host, folder.join(self.expand(file)));
            host.exists(&path) || host.link_target(&path).is_some()
        };
        let groups = layout
            .groups()
            .map(|group| group.values().any(|file| has(&file.value)));
        let neighbours = layout.neighbours.iter().map(|file| has(file));
        let (present, absent): (Vec<bool>, Vec<bool>) =
            groups.chain(neighbours).partition(|is| *is);
        let expected = layout.groups().enumerate().filter(|(index, group)| {
            *index < layout.required.len() && (is_whole || present.len() > absent.len())
                || group.values().take(2).any(|file| has(&file.value))
        });
        for (setting, Located { value: file, .. }) in expected.flat_map(|(_, group)| group) {
            // Whoever copies no key at all has left them out on purpose.
            if is_whole || self.has_keys || !file.contains("key") || has(file) {
                let file = self.expand(file);
                let up = Path::new(&file)
                    .iter()
                    .take_while(|part| *part == "..")
                    .count();
                let above = folder.ancestors().nth(up).unwrap_or(folder);
                let path = above.join(file.trim_start_matches("../"));
                let at = Location::file(&self.reader.host.local(&path).unwrap_or_default());
                let path = path.to_string_lossy().into_owned();
                config.set(setting, format!("--{setting}"), path, at, via);
            }
        }
        for (setting, Located { value, .. }) in &layout.values {
            let (value, at) = (self.expand(value), config.at.clone());
            config.set(setting, format!("--{setting}"), value, at, via);
        }
    }
}
