//! From a program's settings to its cases.

use itertools::Itertools;

use super::catalog::{Kind, Setting};
use super::pki::{self, NODE, Pki, UNCOVERED};
use super::program::{Form, Id, Program, Setup};

/// A file's contents matter the same in every form, so only flags get the other faults of a file.
const FILE_FAULTS_IN_EVERY_FORM: [&str; 2] = ["missing", "other-ca"];

#[derive(Clone)]
pub struct Case {
    /// `PROGRAM/FORM/SETTING/FAULT`, or `PROGRAM/FORM/sound/VARIANT`.
    pub name: String,
    /// What the fault was put into.
    pub sound: Setup,
    pub setup: Setup,
}

impl Case {
    /// In a pattern, `*` is any text and `{a,b}` is either.
    pub fn matches(&self, pattern: &str) -> bool {
        matches(pattern, &self.name)
    }
}

fn matches(pattern: &str, name: &str) -> bool {
    let (literal, special) = pattern.split_at(pattern.find(['*', '{']).unwrap_or(pattern.len()));
    let Some(name) = name.strip_prefix(literal) else {
        return false;
    };
    if let Some(rest) = special.strip_prefix('*') {
        (0..=name.len()).any(|skipped| matches(rest, &name[skipped..]))
    } else if let Some(rest) = special.strip_prefix('{') {
        let (choices, rest) = rest.split_once('}').expect("the brace is closed");
        let mut choices = choices.split(',');
        choices.any(|choice| matches(&format!("{}{rest}", choice.trim()), name))
    } else {
        name.is_empty()
    }
}

/// The first case is the base with no fault.
pub fn generate(program: &Program, pki: &Pki) -> Vec<Case> {
    let mut cases = Vec::new();
    for form in forms(program) {
        let mut add = |setting: &str, fault: &str, sound: &Setup, setup| {
            let name = [program.id.name(), form.name(), setting, fault].join("/");
            let sound = sound.clone();
            cases.push(Case { name, sound, setup });
        };
        for (variant, setup) in program.sound_setups(form) {
            if !setup
                .settings
                .keys()
                .any(|name| is_ignored(program, name, form))
            {
                add("sound", variant, &setup, setup.clone());
            }
        }
        for (name, setting) in &program.catalog.settings {
            let is_tested = !program.is_excluded(name) && has_form(program, name, setting, form);
            let Some(sound) = program.setup_with(name, form).filter(|_| is_tested) else {
                continue;
            };
            if is_ignored(program, name, form) {
                let base = program.base(form);
                add(
                    name,
                    "ignored",
                    &base,
                    base.clone().with(name, sound.get(name)),
                );
                continue;
            }
            let target = Target {
                program,
                name,
                setting,
                sound: &sound,
            };
            for (fault, setup) in target.faults(pki) {
                add(name, &fault, &sound, setup);
            }
        }
    }
    cases
}

fn forms(program: &Program) -> Vec<Form> {
    let variables = program.catalog.variable("").map(|_| Form::Variables);
    let file = program.catalog.config.as_ref().map(|_| Form::File);
    [Some(Form::Flags), variables, file]
        .into_iter()
        .flatten()
        .collect()
}

fn is_ignored(program: &Program, name: &str, form: Form) -> bool {
    let setting = program.catalog.settings.get(name);
    form == Form::File && setting.is_some_and(|setting| setting.is_not_in_file)
}

fn has_form(program: &Program, name: &str, setting: &Setting, form: Form) -> bool {
    form != Form::File
        || setting.key.is_some()
        || program.catalog.config_replaces_flags
        || program.catalog.config.as_deref() == Some(name)
        || program.catalog.drop_ins.as_deref() == Some(name)
}

/// A setting in a configuration that works.
struct Target<'a> {
    program: &'a Program,
    name: &'a str,
    setting: &'a Setting,
    sound: &'a Setup,
}

type Fault = (String, Setup);

impl Target<'_> {
    fn faults(&self, pki: &Pki) -> Vec<Fault> {
        let own = self
            .program
            .sound
            .faults
            .get(self.name)
            .into_iter()
            .flatten();
        let own = own.map(|(fault, changes)| (fault.clone(), self.sound.clone().changed(changes)));
        let values = self.wrong_values().into_iter();
        let values = values.map(|(fault, value)| (fault, self.set(Some(&value))));
        own.chain(self.removals())
            .chain(self.wrong_files(pki))
            .chain(values)
            .unique_by(|(fault, _)| fault.clone())
            .filter(|(_, setup)| setup != self.sound)
            .unique_by(|(_, setup)| format!("{setup:?}"))
            .collect()
    }

    fn value(&self) -> &str {
        self.sound.get(self.name).unwrap()
    }

    fn set(&self, value: Option<&str>) -> Setup {
        self.sound.clone().with(self.name, value)
    }

    fn removals(&self) -> Vec<Fault> {
        let mut faults = vec![("removed".to_owned(), self.set(None))];
        if let Some(key) = &self.setting.key_setting {
            faults.push((
                "removed-with-key".to_owned(),
                self.set(None).with(key, None),
            ));
        }
        if self.sound.form == Form::Variables {
            for name in &self.setting.wrong_names {
                let renamed = self.set(None).with(name, Some(self.value()));
                faults.push((format!("named-{name}"), renamed));
            }
        }
        faults
    }

    /// Each fault of each file that the value names.
    fn wrong_files(&self, pki: &Pki) -> Vec<Fault> {
        let is_config = self.program.catalog.config.as_deref() == Some(self.name);
        let has_all = self.sound.form == Form::Flags || is_config;
        let paths = self.value().split([',', ':', '=']);
        let files = paths.filter_map(|path| Some((path, pki.faults.get(path)?)));
        let mut faults = Vec::new();
        for (index, (path, names)) in files.enumerate() {
            let prefix = if index == 0 { "" } else { "key-" };
            for name in names {
                if has_all || FILE_FAULTS_IN_EVERY_FORM.contains(name) {
                    faults.push((format!("{prefix}{name}"), self.misdirect(path, name, pki)));
                }
            }
        }
        faults
    }

    /// Points the setting at the faulty file. A certificate that comes with a key takes it along.
    fn misdirect(&self, path: &str, fault: &str, pki: &Pki) -> Setup {
        let repoint = |setup: Setup, setting: &str, path: &str| {
            let value = setup
                .get(setting)
                .map(|value| value.replace(path, &pki::faulty(path, fault)));
            setup.with(setting, value.as_deref())
        };
        let setup = repoint(self.sound.clone(), self.name, path);
        let key = path.replace(".crt", ".key");
        let is_fault_of_key = pki.faults.get(&key).is_some_and(|own| own.contains(&fault));
        if key == path || is_fault_of_key {
            return setup;
        }
        repoint(
            setup,
            self.setting.key_setting.as_deref().unwrap_or(self.name),
            &key,
        )
    }

    fn wrong_values(&self) -> Vec<(String, String)> {
        let value = self.value();
        let http = ("http", value.replace("https://", "http://"));
        let of_kind = match self.setting.kind {
            Kind::Switch => vec![
                ("flipped", (value != "true").to_string()),
                ("unknown", "maybe".to_owned()),
            ],
            Kind::CipherSuites => vec![
                ("all-listed", self.setting.values.join(",")),
                ("unknown", format!("{value},TLS_ECDHE_ECDSA_WITH_NOTHING")),
                ("openssl-name", "ECDHE-ECDSA-AES128-GCM-SHA256".to_owned()),
                (
                    "short-name",
                    format!("{value},TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305"),
                ),
                (
                    "not-for-http2",
                    "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384".to_owned(),
                ),
                (
                    "other-key",
                    "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256".to_owned(),
                ),
            ],
            Kind::TlsVersion => {
                let [own, other] = match self.program.id {
                    Id::Etcd => ["TLS1.", "VersionTLS1"],
                    _ => ["VersionTLS1", "TLS1."],
                };
                vec![
                    ("unknown", format!("{own}9")),
                    ("other-spelling", format!("{other}2")),
                    ("old", format!("{own}1")),
                ]
            }
            Kind::AllowedNames => vec![("unknown", "nobody.example.test".to_owned())],
            Kind::Listens => vec![http],
            Kind::Inline => Vec::new(),
            Kind::Dialed => vec![http, ("other-address", value.replace(NODE, UNCOVERED))],
            Kind::Other if self.setting.values.is_empty() => vec![http],
            Kind::Other => vec![("unknown", "Nonsense".to_owned())],
        };
        let listed = self
            .setting
            .values
            .iter()
            .filter(|_| self.setting.kind != Kind::CipherSuites)
            .map(|value| (format!("is-{value}"), value.clone()));
        let of_kind = of_kind
            .into_iter()
            .map(|(fault, value)| (fault.to_owned(), value));
        of_kind.chain(listed).collect()
    }
}
