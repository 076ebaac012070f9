//! Finds and opens a program's configuration file, its drop-ins, and the files that hold further settings.

use std::rc::Rc;

use super::config::{Config, Setting, Via};
use super::faults::ReadFault;
use super::names::{has_extension, is_personal};
use super::opened::Opened;
use super::reader::{Reader, Reference};
use super::{cni, config_keys};
use crate::catalog::{Format, Meaning, Program};
use crate::formats::yaml::{self, Value, Yaml};
use crate::host::Absence;

/// Adds what the program's files say to what its command line does.
pub fn follow(reader: &mut Reader<'_>, config: &mut Config) {
    let spec = &config.program.config;
    let prefix = spec.prefix.as_deref().unwrap_or_default();
    let written = spec.setting.iter().flat_map(|name| config.each(name));
    let named = written.filter_map(|one| Some(one.with_value(one.value.strip_prefix(prefix)?)));
    let named = named.last();
    let main = match &named {
        Some(setting) => reader.locate(config, setting),
        None => spec.default.as_deref().map(Reference::found),
    };
    let drop_ins = reader.operator_files(|reader| drop_ins(reader, config, main.as_ref()));
    let main = main.filter(|one| named.is_some() || reader.host.exists(&one.path));
    config.is_complete &= named.is_none() || main.is_some();

    let mut others = std::mem::take(&mut config.settings);
    let mut is_read = main.is_some();
    for file in main.iter().chain(&drop_ins) {
        is_read &= read(reader, config, file).is_some();
    }
    if is_read {
        let settings = &config.program.settings;
        others.retain(|one| {
            settings
                .get(&*one.name)
                .is_none_or(|it| !it.ignored_with_file)
        });
    }
    match named.filter(|_| is_read && spec.replaces_flags) {
        Some(setting) => replace_flags(reader, config, &setting, others),
        None => config.settings.extend(others),
    }
    reader.operator_files(|reader| follow_nested(reader, config));
}

fn replace_flags(reader: &mut Reader<'_>, config: &mut Config, by: &Setting, all: Vec<Setting>) {
    config.is_complete = true;
    let matters = |name: &str| name.ends_with("-file") || name.ends_with("-urls");
    let ignored = all.into_iter();
    let ignored = ignored.filter(|other| other.name != by.name && matters(&other.name));
    let (program, ignored) = (
        config.program,
        Vec::from_iter(ignored.map(|one| one.spelled)),
    );
    if !ignored.is_empty() {
        let cause = ReadFault::Overrides { program, ignored };
        reader.record(config.place(by), cause).is_fatal = false;
    }
    config.settings.push(by.clone());
}

/// In the order of their names (`mergeKubeletConfigurations` in Kubernetes' cmd/kubelet/app/server.go).
fn drop_ins(
    reader: &mut Reader<'_>,
    config: &mut Config,
    main: Option<&Reference>,
) -> Vec<Reference> {
    let Some(spec) = &config.program.config.drop_ins else {
        return Vec::new();
    };
    let folder = match (
        config.optional(&spec.setting).cloned(),
        spec.suffix.as_ref().zip(main),
    ) {
        (Some(setting), _) => {
            let folder = reader.locate(config, &setting);
            let folder = folder.filter(|folder| reader.find_folder(folder));
            config.is_complete &= folder.is_some();
            folder.map(|folder| folder.path)
        }
        (None, Some((suffix, main))) => Some(format!("{}{suffix}", main.path.display()).into()),
        (None, None) => None,
    };
    let extensions = Vec::from_iter(spec.extensions.iter().map(String::as_str));
    let paths = folder.iter().flat_map(|folder| reader.host.entries(folder));
    let paths = paths.filter(|path| has_extension(path, &extensions));
    paths.map(|path| Reference::found(&path)).collect()
}

fn read(reader: &mut Reader<'_>, config: &mut Config, file: &Reference) -> Option<()> {
    let was_complete = std::mem::take(&mut config.is_complete);
    if config.program.config.format == Format::Openssl {
        let (text, opened) = reader.text(file, false)?;
        config_keys::add_lines(config, &text.content, &opened);
    } else {
        let (documents, opened) = documents(reader, file, config.program.installer)?;
        check_kind(reader, config.program, &documents, &opened);
        add_documents(reader, config, &documents, &opened);
    }
    config.is_complete = was_complete;
    Some(())
}

/// Kubernetes' decoder needs both to choose a type (`Decode` in k8s.io/apimachinery's pkg/runtime/serializer/json/json.go).
fn check_kind(reader: &mut Reader<'_>, program: &'static Program, all: &[Yaml], opened: &Opened) {
    if let (Some(kind), Some(first), false) = (&program.config.kind, all.first(), program.installer)
        && (first.text_at(&["kind"]) != Some(kind) || first.text_at(&["apiVersion"]).is_none())
    {
        let cause = format!("{program} needs an apiVersion and `kind: {kind}` in it");
        reader.record(
            reader.place(opened, Some(first.line)),
            ReadFault::Syntax { cause },
        );
    }
}

fn documents(
    reader: &mut Reader<'_>,
    file: &Reference,
    may_be_empty: bool,
) -> Option<(Vec<Yaml>, Rc<Opened>)> {
    let (text, opened) = reader.text(file, true)?;
    let documents = parse(reader, &text.content, &opened)?;
    let cause = match documents.first().map(|first| &first.value) {
        None if file.setting.is_some() && !may_be_empty => ReadFault::Empty,
        None | Some(Value::Map(_)) => return Some((documents, opened)),
        Some(_) => ReadFault::Syntax {
            cause: "it is not a YAML or JSON mapping".to_owned(),
        },
    };
    let place = reader.place(&opened, Some(1)).used_by(file.setting.clone());
    reader.record(place, cause);
    None
}

/// Every document. A syntax error is recorded.
pub fn parse(reader: &mut Reader<'_>, text: &str, opened: &Opened) -> Option<Vec<Yaml>> {
    let record = |error: yaml::YamlError| {
        let (place, cause) = (reader.place(opened, Some(error.line)), error.cause);
        reader.record(place, ReadFault::Syntax { cause });
    };
    yaml::parse(text).map_err(record).ok()
}

fn add_documents(reader: &mut Reader<'_>, config: &mut Config, all: &[Yaml], opened: &Opened) {
    let spec = &config.program.config;
    let is_its = |one: &&Yaml| one.text_at(&["kind"]).is_some_and(|it| spec.has_kind(it));
    let mut own = Vec::from_iter(all.iter().filter(is_its));
    own.extend(all.first().filter(|_| own.is_empty()));
    for document in own {
        config_keys::add(reader, config, document, opened, None);
    }
}

/// The catalog lists a file's setting before those that are in it, so one pass follows them all.
fn follow_nested(reader: &mut Reader<'_>, config: &mut Config) {
    let program = config.program;
    for name in program.settings_for(Meaning::ConfigFile) {
        if let Some(usual) = &program.settings[name].default
            && config.get(name).is_none()
            && reader.host.exists(usual.as_ref())
        {
            config.set_default(name, usual);
        }
        for setting in Vec::from_iter(config.each(name).cloned()) {
            let file = reader.locate(config, &setting);
            let Some((documents, opened)) = file.and_then(|one| documents(reader, &one, false))
            else {
                continue;
            };
            config_keys::add(reader, config, &documents[0], &opened, Some(name));
            if program.settings[name].agree.is_some() {
                let digest = documents[0].digest();
                reader.facts.digests.push((setting.value.clone(), digest));
            }
        }
    }
}

/// The configuration of an installer whose unit was not found.
pub fn by_default(reader: &mut Reader<'_>, program: &'static Program) -> Option<Config> {
    let opened = reader.peek(program.config.default.as_deref()?).ok()?;
    let mut config = reader.config(program, &opened.at, false);
    follow(reader, &mut config);
    Some(config)
}

/// A file that no command names, known by its keys.
pub fn standalone(reader: &mut Reader<'_>, documents: &[Yaml], opened: &Opened) -> Vec<Config> {
    let is_its_file = |program: &&Program| {
        let spec = &program.config;
        let has = |key: &String| documents[0].get(key).is_some();
        let mut kinds = documents.iter().filter_map(|one| one.text_at(&["kind"]));
        // A file of several documents is only the input of an installer.
        (documents.len() == 1 || program.installer)
            && (kinds.any(|kind| spec.has_kind(kind))
                || spec.markers.iter().any(has)
                || !spec.all_markers.is_empty() && spec.all_markers.iter().all(has))
    };
    let Some(program) = reader.catalog.programs.iter().find(is_its_file) else {
        return cni::plugins(reader, &documents[0], opened);
    };
    let mut config = reader.config(program, &opened.at, program.config.replaces_flags);
    config.is_draft = reader.source.is_root() && is_personal(&opened.path);
    add_documents(reader, &mut config, documents, opened);
    if let Some(name) = program
        .config
        .setting
        .as_ref()
        .filter(|_| config.is_complete)
    {
        let path = opened.path.to_string_lossy().into_owned();
        config.set(
            name,
            format!("--{name}"),
            path,
            opened.at.clone(),
            Via::Flag,
        );
    }
    vec![config]
}

impl Reader<'_> {
    /// Whether a folder that a setting names is there. If not, that is recorded.
    fn find_folder(&mut self, folder: &Reference) -> bool {
        let absence = self.host.resolve(&folder.path).err();
        let record = |absence: Absence| self.record_absence(folder, absence, Default::default());
        absence.map(record).is_none()
    }
}
