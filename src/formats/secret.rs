//! Kubernetes Secrets and ConfigMaps in YAML or JSON: one, a List, or several documents.

use std::io::Read;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use encoding_rs::UTF_8;
use indexmap::IndexMap;
use zeroize::Zeroizing;

use super::text::read_limited;
use super::yaml::{self, Yaml, YamlError};
use crate::error::Result;

pub const TLS_SECRET: &str = "kubernetes.io/tls";

/// Also a ConfigMap, which has no `kind`.
#[derive(Default)]
pub struct Secret {
    pub namespace: Option<String>,
    pub name: Option<String>,
    pub kind: Option<String>,
    pub line: u32,
    pub entries: IndexMap<String, Entry>,
}

pub struct Entry {
    pub line: u32,
    /// `None` if it is not base64.
    pub bytes: Option<Zeroizing<Vec<u8>>>,
    pub is_spaced: bool,
}

/// Whether the text is meant to hold Secrets, even if it is not valid YAML.
pub fn has_secrets(text: &str) -> bool {
    has_kind(text, "secret") || is_json(text) && text.contains("\"tls.crt\"")
}

pub fn has_config_maps(text: &str) -> bool {
    has_kind(text, "configmap")
}

fn has_kind(text: &str, wanted: &str) -> bool {
    let is_mark = |c: char| c.is_whitespace() || "\"':".contains(c);
    let is_wanted = |kind: &str| {
        kind.get(..wanted.len())
            .is_some_and(|it| it.eq_ignore_ascii_case(wanted))
    };
    let mut kinds = text.split("kind").skip(1);
    kinds.any(|rest| is_wanted(rest.trim_start_matches(is_mark)))
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with(['{', '['])
}

pub fn documents(text: &str) -> Result<Vec<Yaml>, YamlError> {
    // jq and `kubectl --output json` write one object after another, with no marker between them.
    match is_json(text) {
        true => yaml::parse(&Zeroizing::new(text.replace("}\n{", "}\n--- {"))),
        false => yaml::parse(text),
    }
}

pub fn read(documents: &[Yaml]) -> Vec<Secret> {
    let objects = documents.iter().flat_map(Yaml::one_or_more);
    objects.flat_map(secrets_in).collect()
}

pub fn config_maps(documents: &[Yaml]) -> Vec<Secret> {
    let objects = documents.iter().flat_map(Yaml::one_or_more);
    objects.flat_map(config_maps_in).collect()
}

fn config_maps_in(object: &Yaml) -> Vec<Secret> {
    let items = object.list_at(&["items"]).iter();
    let read = |object: &Yaml| Secret::with_entries(object, "binaryData", "data");
    match object.text_at(&["kind"]).map(str::to_lowercase).as_deref() {
        Some("configmap") => vec![read(object)],
        Some("configmaplist") => items.map(read).collect(),
        _ => items.flat_map(config_maps_in).collect(),
    }
}

fn secrets_in(object: &Yaml) -> Vec<Secret> {
    let items = object.list_at(&["items"]).iter();
    let kind = object.text_at(&["kind"]).map(str::to_lowercase);
    match kind.as_deref() {
        Some("secret") => vec![Secret::new(object)],
        // The API leaves out the kind of its lists' items.
        Some("secretlist") => items.map(Secret::new).collect(),
        // What `--output jsonpath={.data}` prints.
        None if object.get("tls.crt").is_some() => vec![Secret {
            line: object.line,
            entries: entries(Some(object), decode).collect(),
            ..Secret::default()
        }],
        _ => items.flat_map(secrets_in).collect(),
    }
}

impl Secret {
    fn new(object: &Yaml) -> Self {
        Self::with_entries(object, "data", "stringData")
    }

    fn with_entries(object: &Yaml, in_base64: &str, in_text: &str) -> Self {
        let text = |keys: &[&str]| object.text_at(keys).map(str::to_owned);
        let data = entries(object.get(in_base64), decode);
        let as_written = |text: &str| Some(text.as_bytes().to_vec().into());
        Self {
            namespace: text(&["metadata", "namespace"]),
            name: text(&["metadata", "name"]),
            kind: text(&["type"]),
            line: object.line,
            // The API server lets stringData win (`Convert_v1_Secret_To_core_Secret`).
            entries: (data.chain(entries(object.get(in_text), as_written))).collect(),
        }
    }
}

fn entries(
    map: Option<&Yaml>,
    bytes: fn(&str) -> Option<Zeroizing<Vec<u8>>>,
) -> impl Iterator<Item = (String, Entry)> {
    map.into_iter().flat_map(Yaml::entries).map(move |entry| {
        let text = entry.value.text().unwrap_or_default();
        let (line, bytes, is_spaced) = (entry.line, bytes(text), is_spaced(text));
        (
            entry.key.to_string(),
            Entry {
                line,
                bytes,
                is_spaced,
            },
        )
    })
}

/// Whether it is base64 with spaces, which is what YAML makes of a wrapped value. Go's decoder skips only line ends.
pub fn is_spaced(text: &str) -> bool {
    text.contains([' ', '\t']) && decode(text).is_some()
}

/// Base64, which may be wrapped.
pub fn decode(text: &str) -> Option<Zeroizing<Vec<u8>>> {
    let digits: Zeroizing<String> = Zeroizing::new(text.split_whitespace().collect());
    STANDARD.decode(&*digits).ok().map(Zeroizing::new)
}

/// As [`read_small_file`](super::text::read_small_file), but a list of Secrets, of ConfigMaps or of objects with
/// caBundles may be as large as any other output of kubectl.
pub fn read_material_or_secrets(source: impl Read, path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    // The API groups of webhook configurations, APIServices and CRDs.
    const WITH_CA_BUNDLES: [&str; 2] = ["registration.k8s.io/", "apiextensions.k8s.io/"];
    read_limited(source, path, |start| {
        let start = UTF_8.decode(start).0;
        has_secrets(&start)
            || has_config_maps(&start)
            || WITH_CA_BUNDLES.iter().any(|group| start.contains(group))
    })
}
