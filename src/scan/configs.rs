//! Reads the files that configure a program, telling each one's kind from its name and content.

use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::config::Config;
use super::faults::{ExpectedContent, ReadFault};
use super::launch::{Launch, Starter};
use super::names::{has_extension, is_leftover, is_material, name_of, unit_name};
use super::opened::Opened;
use super::pods::{self, Pods};
use super::reader::{Reader, Reference};
use super::variables::Variable;
use super::{arguments, config_files, defaults, distros, env_files, units};
use crate::catalog::{Meaning, Program};
use crate::formats::flags::{self, Word};
use crate::formats::kubeconfig::is_kubeconfig;
use crate::formats::yaml::{self, Yaml};

/// Units and pods come first, since they say how the files that they name are read. Their settings may add to
/// `found`.
pub fn read(reader: &mut Reader<'_>, found: &mut Vec<PathBuf>) -> Vec<Config> {
    let listed = Vec::from_iter(
        found
            .iter()
            .filter(|path| unit_name(path).is_some())
            .cloned(),
    );
    let services = units::read(reader, &listed).into_iter();
    let (known, unknown): (Vec<_>, Vec<_>) =
        services.partition(|it| it.may_start_known_program(reader));
    let mut configs = Vec::from_iter(known.iter().flat_map(|service| service.configs(reader)));
    configs.extend(of_flag_folders(reader, found));
    for program in reader.catalog.programs.iter().filter(|one| one.installer) {
        if !reader.source.is_in_store() && configs.iter().all(|one| one.program.id != program.id) {
            configs.extend(config_files::by_default(reader, program));
        }
    }
    configs.iter_mut().for_each(defaults::settle);
    distros::follow_folders(reader, &configs, found);

    let (settled, mut pods) = (configs.len(), Pods::default());
    for path in candidates(reader, found) {
        if !reader.is_claimed(path) {
            let faults_before = reader.facts.faults.len();
            let more = standalone(reader, path, &mut pods).unwrap_or_default();
            match !more.is_empty() && more.iter().all(|one| is_unused(one, &configs)) {
                true => reader.facts.faults.truncate(faults_before),
                false => configs.extend(more),
            }
        }
    }
    configs.extend(unknown.iter().flat_map(|service| service.configs(reader)));
    configs[settled..].iter_mut().for_each(defaults::settle);
    // A program that verifies tokens is at fault even with no settings at all.
    configs.retain(|config| {
        config.settings.iter().any(|setting| !setting.is_implied())
            || config.program.installer
            || config.is_complete && config.program.has(Meaning::TokenVerifyingKeys)
    });
    configs
}

/// A node runs each of the cluster's own programs once, so where its whole command is known, it reads no file that the
/// command does not name.
fn is_unused(config: &Config, known: &[Config]) -> bool {
    let program = config.program;
    let is_running = |other: &Config| other.program.id == program.id && other.is_whole_command();
    (program.role.is_some() || program.identity.is_some())
        && config.view.is_none()
        && known.iter().any(is_running)
}

/// Static pods, then what looks like their backups, and then all other files.
fn candidates<'a>(reader: &Reader<'_>, found: &'a [PathBuf]) -> Vec<&'a PathBuf> {
    let is_candidate = |path: &&PathBuf| !is_material(path) && unit_name(path).is_none();
    let mut paths = Vec::from_iter(found.iter().filter(is_candidate));
    paths.sort_by_cached_key(|path| match (reader.is_in_manifests(path), name_of(path)) {
        (true, name) => (false, is_leftover(name, reader.catalog), name.len()),
        (false, _) => (true, false, 0),
    });
    paths
}

/// A distribution's files of flags, each named after its program.
fn of_flag_folders(reader: &mut Reader<'_>, found: &[PathBuf]) -> Vec<Config> {
    let mut configs = Vec::new();
    for spec in Vec::from_iter(
        reader
            .possible_distros()
            .flat_map(|distro| &distro.flag_files),
    ) {
        let folder = reader
            .host
            .resolve(&spec.folder)
            .ok()
            .map(|(folder, _)| folder);
        for path in found
            .iter()
            .filter(|path| path.parent() == folder.as_deref())
        {
            if reader.catalog.program_named(name_of(path)).is_some()
                && let Some((text, opened)) = reader.text(&Reference::found(path), false)
            {
                let variable = |(name, value): (&String, &String)| {
                    Variable::new(name, value, opened.at.clone())
                };
                let launch = Launch {
                    variables: spec.variables.iter().map(variable).collect(),
                    has_other_variables: true,
                    ..Launch::default()
                };
                let mut command = flags::read(&text.content, &opened.at);
                command.insert(0, Word::new(name_of(path).to_owned(), &opened.at));
                configs.extend(launch.configs(
                    reader,
                    &command,
                    Starter::Unit(name_of(path)),
                    &opened.at,
                ));
            }
        }
    }
    configs
}

fn standalone(reader: &mut Reader<'_>, path: &Path, pods: &mut Pods) -> Option<Vec<Config>> {
    if has_extension(path, &["flags"])
        && let Some((stem, _)) = name_of(path).split_once('.')
        && let Some(program) = reader.catalog.program_named(stem)
    {
        return Some(vec![of_flags(reader, program, path)?]);
    }
    let is_named_as_kubeconfig = reader.kubeconfig_reader(path).is_some();
    if is_named_as_kubeconfig && reader.source.is_in_store() {
        return None;
    }
    let (text, opened) = reader.peek_text(path)?;
    if is_kubeconfig(&text) {
        return None;
    }
    if env_files::is_env_file(&text) && !is_named_as_kubeconfig {
        return Some(env_files::read(reader, path, &opened.at));
    }
    let documents = documents(reader, path, &text, &opened)?;
    let stem = name_of(path)
        .strip_suffix(".yaml")
        .filter(|_| reader.is_in_manifests(path));
    let is_pod = |one: &Yaml| {
        !one.list_at(&["spec", "containers"]).is_empty() || one.at(&["spec", "template"]).is_some()
    };
    if stem
        .and_then(|stem| reader.catalog.program_named(stem))
        .is_some_and(|it| it.restart.control_plane)
        && !documents.iter().any(is_pod)
    {
        let cause = "it defines no pod".to_owned();
        reader.record(reader.place(&opened, None), ReadFault::Syntax { cause });
    }
    let configs = of_documents(reader, &documents, &opened, pods);
    if !configs.is_empty() {
        reader.open(&Reference::found(path), ExpectedContent::Anything);
    }
    Some(configs)
}

fn of_documents(
    reader: &mut Reader<'_>,
    documents: &[Yaml],
    opened: &Rc<Opened>,
    pods: &mut Pods,
) -> Vec<Config> {
    let of_kind = |kind| {
        documents
            .iter()
            .filter(move |one| one.text_at(&["kind"]) == Some(kind))
    };
    let mut configs = Vec::from_iter(of_kind("Pod").flat_map(|pod| pods.read(reader, pod, opened)));
    configs.extend(of_kind("DaemonSet").flat_map(|one| pods::of_daemon_set(reader, one, opened)));
    if configs.is_empty() && !documents.is_empty() {
        return config_files::standalone(reader, documents, opened);
    }
    configs
}

fn of_flags(reader: &mut Reader<'_>, program: &'static Program, path: &Path) -> Option<Config> {
    let (text, opened) = reader.text(&Reference::found(path), false)?;
    let mut config = reader.config(program, &opened.at, true);
    arguments::add(
        reader,
        &mut config,
        flags::parse(&flags::read(&text.content, &opened.at)),
    );
    config_files::follow(reader, &mut config);
    Some(config)
}

/// A file that does not parse is a fault only if its name or folder shows that a program reads it.
fn documents(
    reader: &mut Reader<'_>,
    path: &Path,
    text: &str,
    opened: &Opened,
) -> Option<Vec<Yaml>> {
    let programs = reader.catalog.programs.iter();
    let mut words = programs.flat_map(|program| &program.config.named_after);
    let is_config = has_extension(path, &["yaml", "yml", "json", "conflist"])
        && words.any(|word| name_of(path).contains(word));
    let is_pod = reader.is_in_manifests(path)
        && text.contains("containers")
        && !is_leftover(name_of(path), reader.catalog);
    match is_config || is_pod {
        true => config_files::parse(reader, text, opened),
        false => yaml::parse(text).ok(),
    }
}
