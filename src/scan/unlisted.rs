//! Settings that the catalog does not list. Each is named, and one that names a certificate, a key or a kubeconfig
//! still gets the checks that hold for any program.

use std::path::Path;

use itertools::Itertools;

use super::config::{Config, Setting, Via};
use super::facts::{File, Pair};
use super::faults::{ExpectedContent, ReadFault};
use super::kubeconfig::{self, Purpose};
use super::names::{has_extension, is_material};
use super::reader::{Reader, Reference};
use crate::catalog::Service;
use crate::host::EntryKind;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Kind {
    Kubeconfig,
    Authority,
    Certificate,
    Key,
    Other,
}

/// The words of `--tls-key`, `TLS_KEY` or `tls.clientCAFile`, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let letters = [' '].into_iter().chain(name.chars()).chain([' ']);
    for (before, letter, after) in letters.tuple_windows() {
        if letter.is_uppercase() && (before.is_lowercase() || after.is_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(letter.to_ascii_lowercase());
    }
    let parts = spaced.split(|c: char| !c.is_alphanumeric());
    parts
        .filter(|part| !part.is_empty())
        .map(str::to_owned)
        .collect()
}

fn kind_by_name(name: &str) -> Option<Kind> {
    let words = words(name.rsplit('.').next()?);
    let has = |parts: &[&str]| {
        let is_it = |word: &String, part: &&str| {
            ["", "file", "path"]
                .iter()
                .any(|end| word.ends_with(&[part, *end].concat()))
        };
        words
            .iter()
            .cartesian_product(parts)
            .any(|(word, part)| is_it(word, part))
    };
    let is_ca =
        |word: &String| word == "ca" || word.ends_with("cafile") || word.ends_with("cacert");
    match () {
        _ if words.concat().contains("kubeconfig") => Some(Kind::Kubeconfig),
        _ if has(&["pub", "public", "crl", "ssh", "prefix"]) => None,
        _ if has(&["key"]) => Some(Kind::Key),
        _ if words.iter().any(is_ca) || has(&["authority"]) => Some(Kind::Authority),
        _ => has(&["cert", "crt", "certificate"]).then_some(Kind::Certificate),
    }
}

/// What the file is for, and whether the setting's name says so. The file's own name is weaker evidence.
fn kind_of(name: &str, value: &str) -> Option<(Kind, bool)> {
    let path = Path::new(value);
    let is_written_to = |word: &String| {
        [
            "dir",
            "directory",
            "folder",
            "out",
            "keyout",
            "output",
            "write",
        ]
        .contains(&&**word)
    };
    if !path.is_absolute()
        || value.contains([',', ':', ' ', '\n'])
        || words(name).iter().any(is_written_to)
    {
        return None;
    }
    let by_value = || match () {
        _ if value.ends_with("kubeconfig") => Some(Kind::Kubeconfig),
        _ => is_material(path).then_some(Kind::Other),
    };
    // Anything else may be a secret that starts with a slash, or a file in a form that Go does not read.
    let is_file = |kind: &Kind| match path.extension() {
        _ if *kind == Kind::Kubeconfig || is_material(path) => true,
        None => words(name)
            .last()
            .is_some_and(|last| last.ends_with("file") || last == "path"),
        Some(_) => false,
    };
    let by_name = kind_by_name(name).filter(is_file).map(|kind| (kind, true));
    by_name.or_else(|| Some((by_value()?, false)))
}

pub fn names_a_file(name: &str, value: &str) -> bool {
    kind_of(name, value).is_some()
}

/// A name for a key that no setting of the catalog can have.
pub fn name_for(key: &str, container: Option<&str>) -> String {
    format!("{}.{key}", container.unwrap_or_default())
}

pub fn check(reader: &mut Reader<'_>, config: &Config) {
    let program = config.program;
    let is_in_force = |setting: &Setting| {
        let last = || config.get(&setting.name);
        setting.via == Via::File || last().is_some_and(|last| last.value == setting.value)
    };
    let all = config.settings.iter();
    let mut loaded = Vec::new();
    for setting in all.filter(|one| !program.knows(&one.name) && is_in_force(one)) {
        // A key of a nested file is left out of the catalog on purpose.
        let is_nested = setting.name.find('.').is_some_and(|start| start > 0);
        if program.unrelated.is_some() && !is_nested {
            let cause = ReadFault::UnknownSetting(program);
            reader.record(config.place(setting), cause).is_fatal = false;
        }
        loaded.extend(check_file(reader, config, setting));
    }
    let certificates = loaded.iter().filter(|one| one.kind == Kind::Certificate);
    let pairs = certificates.filter_map(|one| with_key(config, one, &loaded));
    reader.facts.other_pairs.extend(pairs);
}

/// A file that an unlisted setting names.
struct Loaded<'a> {
    setting: &'a Setting,
    kind: Kind,
    file: File,
}

fn check_file<'a>(
    reader: &mut Reader<'_>,
    config: &Config,
    setting: &'a Setting,
) -> Option<Loaded<'a>> {
    let (kind, is_certain) = kind_of(&setting.spelled, &setting.value)?;
    let expected = match kind {
        Kind::Authority | Kind::Certificate => ExpectedContent::Certificates,
        // Another key may be a shared secret in any form.
        Kind::Key if partner(config, setting).is_some() => ExpectedContent::PrivateKey,
        _ => ExpectedContent::Anything,
    };
    let (program, faults_before) = (config.program, reader.facts.faults.len());
    let is_certain = is_certain && !program.installer;
    let file = reader.warn_unless(is_certain, |it| load(it, config, setting, kind, expected));
    // A program that has nothing to do with a cluster may read other formats.
    if program.is_unknown {
        use ReadFault::{Der, NeitherPemNorDer, WrongKind};
        for fault in &mut reader.facts.faults[faults_before..] {
            fault.is_fatal &= !matches!(fault.cause, NeitherPemNorDer | Der | WrongKind { .. });
        }
    }
    file.map(|file| Loaded {
        setting,
        kind,
        file,
    })
}

fn with_key(config: &Config, certificate: &Loaded<'_>, all: &[Loaded<'_>]) -> Option<Pair> {
    let is_it =
        |one: &Setting| one.at == certificate.setting.at && one.name == certificate.setting.name;
    let mut keys = all.iter().filter(|one| one.kind == Kind::Key);
    let key = keys.find(|key| partner(config, key.setting).is_some_and(is_it))?;
    Pair::new(Some(certificate.file.clone()), Some(key.file.clone()))
}

/// The certificate whose setting is named as this key's is, as in `--tls-cert-file` and `--tls-private-key-file`.
fn partner<'a>(config: &'a Config, key: &Setting) -> Option<&'a Setting> {
    let stem = |setting: &Setting| {
        let all = words(&setting.spelled).concat();
        let parts = [
            "certificate",
            "cert",
            "crt",
            "private",
            "key",
            "file",
            "path",
            "data",
        ];
        parts.iter().fold(all, |rest, part| rest.replace(part, ""))
    };
    let is_partner = |one: &&Setting| {
        kind_by_name(&one.spelled) == Some(Kind::Certificate) && stem(one) == stem(key)
    };
    let distance = |one: &&Setting| one.at.line.unwrap_or(0).abs_diff(key.at.line.unwrap_or(0));
    config
        .settings
        .iter()
        .filter(is_partner)
        .min_by_key(distance)
}

fn load(
    reader: &mut Reader<'_>,
    config: &Config,
    setting: &Setting,
    kind: Kind,
    expected: ExpectedContent,
) -> Option<File> {
    let reference = locate(reader, config, setting)?;
    let is_other_key = kind == Kind::Key && expected == ExpectedContent::Anything;
    match kind {
        _ if matches!(
            reader.host.resolve(&reference.path),
            Ok((_, EntryKind::Folder))
        ) =>
        {
            None
        }
        Kind::Kubeconfig => {
            let purpose = match config.program.serves(Service::Api) {
                true => Purpose::Webhook,
                false => Purpose::Client(None),
            };
            kubeconfig::follow(reader, &reference, purpose, false);
            None
        }
        _ if is_other_key && !has_extension(&reference.path, &["pem"]) => {
            reader.open(&reference, expected);
            None
        }
        _ => reader.load(reference, expected),
    }
}

/// A path outside a container's volumes may be in its image, unless the node has a file there.
fn locate(reader: &mut Reader<'_>, config: &Config, setting: &Setting) -> Option<Reference> {
    let is_system_bundle = ["/etc/ssl/certs/", "/etc/pki/tls/certs/"]
        .iter()
        .any(|it| setting.value.starts_with(it));
    let is_on_node = reader.host.exists(Path::new(&setting.value)) && !is_system_bundle;
    if !is_on_node && matches!(config.path_of(setting), Err(ReadFault::NotMounted { .. })) {
        let value = setting.value.clone();
        reader.record(config.place(setting), ReadFault::Unresolved { value });
        return None;
    }
    reader.locate(config, setting)
}
