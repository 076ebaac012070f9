//! Reads the kubeconfigs, certificates and keys that no configuration names, and pairs them by name.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use itertools::Itertools;

use super::facts::{File, NodeFacts, Pair};
use super::faults::ExpectedContent;
use super::kubeconfig::{self, Purpose};
use super::names::{is_material, is_personal, keys_beside, unit_name};
use super::opened::Opened;
use super::reader::{Reader, Reference};
use crate::formats::kubeconfig::is_kubeconfig;
use crate::formats::secret::TLS_SECRET;
use crate::formats::yaml;
use crate::place::SettingRef;
use crate::x509::{Certificate, Material};

pub fn read(reader: &mut Reader<'_>, found: &[PathBuf], planned: &[PathBuf]) {
    for path in found {
        if !reader.is_claimed(path) && unit_name(path).is_none() {
            reader.warn_unless(!is_personal(path) || !reader.source.is_root(), |it| {
                read_one(it, path)
            });
        }
    }
    for path in planned {
        if !reader.is_claimed(path) && reader.host.exists(path) {
            reader.open(&Reference::found(path), ExpectedContent::Anything);
        }
        let key = key_at(&reader.facts, path).cloned();
        reader.facts.planned_keys.extend(key);
    }
    let facts = &reader.facts;
    let pair = |path: &OsString| pair_by_name(facts, path.as_ref());
    let pairs: Vec<Pair> = facts.by_path.keys().filter_map(pair).collect();
    reader.facts.other_pairs.extend(pairs);
}

fn read_one(reader: &mut Reader<'_>, path: &Path) {
    let (program, is_material) = (reader.kubeconfig_reader(path), is_material(path));
    let text = (program.is_none() && !is_material)
        .then(|| reader.peek_text(path))
        .flatten();
    if program.is_some() || text.as_ref().is_some_and(|(text, _)| is_kubeconfig(text)) {
        return kubeconfig::follow(
            reader,
            &Reference::found(path),
            Purpose::Client(program),
            false,
        );
    }
    if let Some((text, opened)) = text.filter(|(text, _)| text.contains(TLS_SECRET)) {
        let pair = secret(reader, &text, &opened);
        return reader.facts.other_pairs.extend(pair);
    }
    // A file that is given alone is read whatever its name.
    let has_blocks = |bytes: &[u8]| !Material::read(bytes).blocks.is_empty();
    let may_be_material = || reader.with_content(path, has_blocks).unwrap_or(true);
    if is_material || reader.source.is_lone_file() && may_be_material() {
        reader.load(Reference::found(path), ExpectedContent::Anything);
    }
}

/// A TLS Secret, as k3s and RKE2 keep the certificate of their own listener.
fn secret(reader: &mut Reader<'_>, text: &str, opened: &Opened) -> Option<Pair> {
    let document = yaml::parse(text).ok()?.pop()?;
    let mut load = |key: &'static str, expected| {
        let data = document.at(&["data", key])?;
        let bytes = STANDARD.decode(data.text()?).ok()?.into();
        let setting = SettingRef::new(key, opened.at.on_line(data.line));
        reader.load_embedded(
            bytes,
            format!("{key} in {}", opened.label),
            setting,
            expected,
        )
    };
    let chain = load("tls.crt", ExpectedContent::Certificates);
    Pair::new(chain, load("tls.key", ExpectedContent::PrivateKey))
}

fn key_at<'a>(facts: &'a NodeFacts, path: &Path) -> Option<&'a File> {
    let file = facts.by_path.get(path.as_os_str())?.as_ref();
    file.filter(|file| !file.private_keys.is_empty())
}

fn pair_by_name(facts: &NodeFacts, path: &Path) -> Option<Pair> {
    let chain = facts.by_path[path.as_os_str()].as_ref()?;
    let first = chain.certificates.first()?;
    if facts.pairs().any(|pair| pair.chain.is(chain)) {
        return None;
    }
    // ca.key may be the key of ca.crt, and not of a ca.pem beside them.
    let is_of_other = |key: &File| {
        let matches = |file: &File| {
            file.certificates
                .iter()
                .any(|one| key.public_halves().contains(one.public_key()))
        };
        let is_twin =
            |file: &&File| file.at.file.with_extension("") == chain.at.file.with_extension("");
        !matches(chain) && facts.files.iter().filter(is_twin).any(matches)
    };
    let beside = || {
        keys_beside(path)
            .iter()
            .find_map(|key| key_at(facts, key).filter(|it| !is_of_other(it)))
    };
    let key = key_at(facts, path).or_else(beside);
    // A bundle's key may be that of any CA in it.
    let public = key.and_then(|key| key.private_keys[0].1.as_ref());
    let has_key = |ca: &&Certificate| first.is_ca() && public == Some(ca.public_key());
    let leaf = chain.certificates.iter().find(has_key).unwrap_or(first);
    (key.is_some() || !leaf.is_ca()).then(|| Pair {
        chain: chain.clone(),
        leaf: leaf.clone(),
        key: key.cloned(),
    })
}
