//! Which distributions a node runs, and what their installers pass on to its programs.

use std::path::{Path, PathBuf};

use super::config::{Config, Setting, Via};
use super::reader::Reader;
use super::{arguments, discover};
use crate::catalog::{Distro, Meaning, Program, match_marker};
use crate::formats::flags::{self, Word};

fn is_found(marker: &str, found: &[PathBuf]) -> bool {
    found
        .iter()
        .any(|path| match_marker(marker, path).is_some())
}

/// Notes the distributions whose markers are there, and drops the files that they have turned off.
pub fn detect(reader: &mut Reader<'_>, found: &mut Vec<PathBuf>) {
    if reader.source.is_in_store() {
        return;
    }
    let is_shown = |distro: &&Distro| distro.markers.iter().any(|one| is_found(one, found));
    let shown = Vec::from_iter(reader.catalog.distros.iter().filter(is_shown));
    let is_replaced = |distro: &Distro| shown.iter().any(|one| one.replaces(distro));
    reader.facts.distros = shown
        .iter()
        .copied()
        .filter(|one| !is_replaced(one))
        .collect();
    for idle in reader.facts.distros.iter().flat_map(|distro| &distro.idle) {
        if is_found(&idle.marker, found) {
            let is_idle = |path: &mut PathBuf| {
                idle.files
                    .iter()
                    .any(|one| match_marker(one, path).is_some())
            };
            reader.idle.extend(found.extract_if(.., is_idle));
        }
    }
}

impl Reader<'_> {
    pub(super) fn possible_distros(&self) -> impl Iterator<Item = &'static Distro> + Clone {
        self.catalog.possible_distros(&self.facts.distros)
    }

    pub(super) fn kubeconfig_reader(&self, path: &Path) -> Option<&'static Program> {
        self.catalog
            .kubeconfig_reader(path, self.possible_distros())
    }
}

/// Adds the files in the folders that a unit's settings name.
pub fn follow_folders(reader: &mut Reader<'_>, configs: &[Config], found: &mut Vec<PathBuf>) {
    for config in configs {
        for setting in config
            .all(Meaning::DataFolder)
            .filter(|one| !one.is_implied())
        {
            let usual = config.program.settings[&*setting.name].default.as_deref();
            if let Some(folder) = reader.locate(config, setting) {
                move_data(reader, usual.map(Path::new), &folder.path, found);
            }
        }
        for setting in config.all(Meaning::ManifestFolder) {
            if let Ok(Ok((folder, _))) = config.path_of(setting).map(|it| reader.host.resolve(&it))
            {
                let mut paths = reader.host.entries(&folder);
                paths.retain(|path| !found.contains(path));
                found.extend(paths);
                reader.manifest_folders.push(folder);
            }
        }
    }
}

/// The catalog's folders below `usual` are below `folder` on this node.
fn move_data(
    reader: &mut Reader<'_>,
    usual: Option<&Path>,
    folder: &Path,
    found: &mut Vec<PathBuf>,
) {
    let Some(usual) = usual.filter(|usual| *usual != folder) else {
        return;
    };
    found.retain(|path| !path.starts_with(usual));
    for (known, depth) in reader.catalog.folders() {
        if let Ok(below) = known.strip_prefix(usual) {
            found.extend(discover::files_in(reader, &folder.join(below), depth));
        }
    }
    detect(reader, found);
}

/// Gives each program the settings that its installer passes on. One whose whole configuration was found has them already.
pub fn pass_on(reader: &mut Reader<'_>, configs: &mut [Config]) {
    let mut passed = Vec::new();
    for installer in configs
        .iter()
        .filter(|config| config.program.installer && !config.is_draft)
    {
        for (name, spec) in &installer.program.settings {
            for to in &spec.becomes {
                passed.extend(
                    installer
                        .each(name)
                        .map(|setting| (&to.value, setting.clone())),
                );
            }
        }
    }
    // Whole flags are added last, so they win.
    passed.sort_by_key(|(to, _)| to.setting.is_none());
    for (to, setting) in passed {
        let is_its = |config: &&mut Config| config.program.id == to.program && !config.is_complete;
        for config in configs.iter_mut().filter(is_its) {
            match &to.setting {
                Some(name)
                    if setting.via == Via::Default
                        && config.written(name).is_some_and(|it| !it.is_implied()) => {}
                Some(name) => config.settings.push(Setting {
                    name: name.into(),
                    ..setting.clone()
                }),
                None => arguments::add(reader, config, flags::parse(&words_of(&setting))),
            }
        }
    }
}

/// `NAME=VALUE`, or a whole command line.
fn words_of(setting: &Setting) -> Vec<Word> {
    match setting.value.starts_with("--") {
        true => flags::words(&setting.value, &setting.at),
        false => vec![Word::new(format!("--{}", setting.value), &setting.at)],
    }
}
