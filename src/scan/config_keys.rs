//! From the keys of a configuration file to settings, including keys that the program does not read.

use std::path::Path;

use super::config::{Config, Via};
use super::faults::ReadFault;
use super::opened::Opened;
use super::reader::Reader;
use super::unlisted;
use crate::catalog::{Pattern, Program, SettingSpec};
use crate::formats::text::numbered_lines;
use crate::formats::yaml::{Value, Yaml};
use crate::place::{Fault, Place};
use crate::wording::shown;

/// `container` is the setting that names the file, unless it is the program's own configuration file.
pub fn add(
    reader: &mut Reader<'_>,
    config: &mut Config,
    document: &Yaml,
    opened: &Opened,
    container: Option<&str>,
) {
    let (spec, start) = (&config.program.config, config.settings.len());
    let mut keys = Keys {
        reader,
        config,
        opened,
        document,
        container,
    };
    if container.is_none() && (spec.flags_as_keys || !spec.sections.is_empty()) {
        keys.section(None, document);
        for name in spec.sections.keys() {
            document
                .get(name)
                .into_iter()
                .for_each(|it| keys.section(Some(name), it));
        }
    } else {
        keys.tree("", document);
    }
    let (program, folder) = (
        config.program,
        opened.path.parent().unwrap_or(Path::new("/")),
    );
    // `ReadAdmissionConfiguration` in k8s.io/apiserver's pkg/admission/config.go does the same for nested files.
    let starts_at_file = program.config.paths_from_file || container.is_some();
    for setting in config.settings[start..]
        .iter_mut()
        .filter(|_| starts_at_file)
    {
        if program.names_a_file(&setting.name) {
            setting.value = folder.join(&setting.value).to_string_lossy().into_owned();
        }
    }
}

/// OpenSSL's `KEY = value` lines.
pub fn add_lines(config: &mut Config, text: &str, opened: &Opened) {
    for (line, text) in numbered_lines(text) {
        // OpenSSL's config(5): a comment may follow a value, and a value may have quotes.
        let text = text.split('#').next().unwrap_or_default();
        let Some((key, value)) = text.split_once('=') else {
            continue;
        };
        let (key, mut all) = (key.trim(), config.program.settings.iter());
        let has_key = |spec: &SettingSpec| {
            spec.key
                .iter()
                .any(|own| Pattern::from(&**own).matches(key))
        };
        if let Some((name, _)) = all.find(|(_, spec)| has_key(spec)) {
            let value = value.trim().replace(['"', '\''], "");
            config.set(name, shown(key), value, opened.at.on_line(line), Via::File);
        }
    }
}

/// A scalar, a list's scalars, or a map's as `KEY=value`. Sample files list every key, so an empty one is left out.
fn values_of(yaml: &Yaml) -> Vec<String> {
    let pairs = yaml.entries().iter();
    let pairs = pairs.filter_map(|one| Some(format!("{}={}", one.key, one.value.text()?)));
    let named = |item: &Yaml| {
        Some(format!(
            "{}={}",
            item.text_at(&["name"])?,
            item.text_at(&["value"])?
        ))
    };
    let item = |item: &Yaml| item.text().map(str::to_owned).or_else(|| named(item));
    let all = yaml.one_or_more().iter().filter_map(item).chain(pairs);
    all.filter(|value| !value.is_empty()).collect()
}

struct Keys<'a, 'b> {
    reader: &'a mut Reader<'b>,
    config: &'a mut Config,
    opened: &'a Opened,
    document: &'a Yaml,
    container: Option<&'a str>,
}

impl Keys<'_, '_> {
    fn program(&self) -> &'static Program {
        self.config.program
    }

    /// Each setting with a key in this file, and that key.
    fn declared(&self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let is_here =
            |spec: &SettingSpec| spec.container.as_ref().map(|it| &*it.value) == self.container;
        let all = self.program().settings.iter();
        all.filter_map(move |(name, spec)| {
            Some((&**name, spec.key.as_deref().filter(|_| is_here(spec))?))
        })
    }

    fn set(&mut self, name: &str, key: &str, yaml: &Yaml, line: u32) {
        let (spec, mut values) = (self.program().settings.get(name), values_of(yaml));
        let is_typed = self.program().flag_style.is_some() && self.container.is_none();
        match (spec.filter(|_| is_typed), &yaml.value) {
            (Some(spec), Value::Quoted(_)) if spec.switch => {
                self.record(
                    key,
                    line,
                    ReadFault::WrongType("true or false, without quotes"),
                );
            }
            (Some(spec), Value::Plain(_) | Value::Quoted(_))
                if spec.repeats && self.program().config.kind.is_some() && !key.contains("[]") =>
            {
                self.record(key, line, ReadFault::WrongType("a YAML list"));
            }
            // A drop-in may clear a value.
            (Some(_), _) if values.is_empty() => {
                self.config.settings.retain(|one| one.name != name)
            }
            _ => {}
        }
        // An item that is a whole flag may have commas of its own.
        if !spec.is_some_and(SettingSpec::holds_flags) && !values.is_empty() {
            values = vec![values.join(",")];
        }
        for value in values {
            let at = self.opened.at.on_line(line);
            self.config.set(name, shown(key), value, at, Via::File);
        }
    }

    fn record(&mut self, key: &str, line: u32, cause: ReadFault) -> &mut Fault<ReadFault> {
        let setting = self
            .config
            .reference(shown(key), &self.opened.at.on_line(line));
        self.reader
            .record(Place::of_setting(&self.config.node, setting), cause)
    }

    /// Whether it stands in for the right key. Beside that one it does no harm.
    fn record_wrong_key(&mut self, key: &str, right: &str, line: u32, cause: ReadFault) -> bool {
        let is_alone = self
            .document
            .at(&Vec::from_iter(right.split('.')))
            .is_none();
        self.record(key, line, cause).is_fatal = is_alone;
        is_alone
    }

    fn tree(&mut self, above: &str, yaml: &Yaml) {
        for entry in yaml.entries() {
            let (key, value) = ([above, &entry.key].concat(), &entry.value);
            let names = Vec::from_iter(self.declared().filter(|(_, own)| *own == key));
            for (name, _) in &names {
                self.set(name, &key, value, entry.line);
            }
            if !names.is_empty() || self.is_unrelated(&key) {
                continue;
            }
            self.tree(&format!("{key}."), value);
            for item in value.items() {
                self.tree(&format!("{key}[]."), item);
            }
            if !matches!(value.value, Value::Map(_)) && !values_of(value).is_empty() {
                self.undeclared(&key, value, entry.line);
            }
        }
    }

    fn is_unrelated(&self, key: &str) -> bool {
        let mut unrelated = self.program().unrelated.iter();
        ["apiVersion", "kind"].contains(&key)
            || self.container.is_none() && unrelated.any(|all| all.keys.contains(key))
    }

    /// Kubernetes' decoder matches keys in their exact case (`strictSerializer` and its lenient fallback in
    /// pkg/kubelet/kubeletconfig/utils/codec/codec.go).
    fn undeclared(&mut self, key: &str, yaml: &Yaml, line: u32) {
        let program = self.program();
        let is_closed = program.unrelated.is_some() && self.container.is_none();
        let last = |key: &str| key.rsplit('.').next().unwrap_or_default().to_lowercase();
        let distance =
            |own: &str| strsim::damerau_levenshtein(&own.to_lowercase(), &key.to_lowercase());
        let misspelled = self.declared().find(|(_, own)| distance(own) <= 1);
        let is_moved =
            |name: &str, own: &str| name == key || last(own) == last(key) && last(own).len() > 8;
        let misplaced = self.declared().find(|(name, own)| is_moved(name, own));
        let (name, right, cause) = match (misspelled, misplaced) {
            (Some((name, right)), _) if is_closed => (
                name,
                right,
                ReadFault::WrongName {
                    program,
                    right: right.to_owned(),
                },
            ),
            (_, Some((name, right))) if is_closed => {
                (name, right, ReadFault::Misplaced { program, right })
            }
            _ if is_closed
                || yaml
                    .text()
                    .is_some_and(|it| unlisted::names_a_file(key, it)) =>
            {
                return self.set(&unlisted::name_for(key, self.container), key, yaml, line);
            }
            _ => return,
        };
        if self.record_wrong_key(key, right, line, cause) {
            self.set(name, key, yaml, line);
        }
    }

    /// Keys that are named as flags are. One that is at the wrong level is recorded, and then taken as it was meant.
    fn section(&mut self, section: Option<&String>, yaml: &Yaml) {
        let (program, sections) = (self.program(), &self.program().config.sections);
        for entry in yaml.entries() {
            let (key, value) = (entry.key.trim_end_matches('+'), &entry.value);
            if values_of(value).is_empty() || sections.contains_key(key) {
                continue;
            }
            let spelled = section.map_or_else(|| key.to_owned(), |it| format!("{it}.{key}"));
            let starts_key = |prefix: &String| !prefix.is_empty() && key.starts_with(prefix);
            let flag = match section {
                Some(section) if !sections.values().any(starts_key) => {
                    sections[section].clone() + key
                }
                _ => key.to_owned(),
            };
            let by_key = self
                .declared()
                .find(|(_, own)| own.eq_ignore_ascii_case(&spelled));
            let known = by_key
                .map(|(name, _)| name)
                .or_else(|| Some(program.setting_called(&flag)?.0));
            let meant = || {
                Some(
                    &**program
                        .setting_meant_by(&flag)
                        .filter(|_| !self.is_unrelated(&spelled))?
                        .0,
                )
            };
            let Some(name) = known.or_else(meant) else {
                self.suggest(&spelled, entry.line);
                if !self.is_unrelated(&spelled) {
                    self.set(&flag, &spelled, value, entry.line);
                }
                continue;
            };
            let spec = &program.settings[name];
            let right = spec.key.as_deref().unwrap_or(name);
            if spec.not_in_file {
                self.record(&spelled, entry.line, ReadFault::IgnoredKey(program));
                continue;
            }
            let is_right =
                by_key.is_some() || known.is_some() && (spec.key.is_none() || sections.is_empty());
            let cause = match known {
                Some(_) => ReadFault::Misplaced { program, right },
                None => ReadFault::WrongName {
                    program,
                    right: right.to_owned(),
                },
            };
            if !is_right && !self.record_wrong_key(&spelled, right, entry.line, cause) {
                continue;
            }
            if entry.key.ends_with('+') {
                self.keep_earlier(name, entry.line);
            }
            self.set(name, &spelled, value, entry.line);
        }
    }

    /// An installer has many more keys than the catalog lists, so a near miss is only a warning.
    fn suggest(&mut self, key: &str, line: u32) {
        let program = self.program();
        let is_near = |own: &&String| {
            own.len() > 6 && strsim::damerau_levenshtein(own, &key.replace('_', "-")) <= 1
        };
        if let Some(right) = program
            .settings
            .keys()
            .find(is_near)
            .filter(|_| program.installer)
        {
            self.record(key, line, ReadFault::NearMiss { program, right })
                .is_fatal = false;
        }
    }

    /// `readConfigFile` in k3s's pkg/configfilearg/parser.go.
    fn keep_earlier(&mut self, name: &str, line: u32) {
        for mut earlier in Vec::from_iter(self.config.each(name).cloned()) {
            earlier.at = self.opened.at.on_line(line);
            self.config.settings.push(earlier);
        }
    }
}
