//! Reads the kubeconfigs, certificates and keys that no configuration names, and pairs them by name.

use super::configs::unit_name;
use super::discover::{is_material, keys_beside};
use std::path::PathBuf;

use super::paths::Shape;
use super::reader::{Reader, Reference};
use super::want::Want;
use super::{Pair, kubeconfig};
use crate::formats::kubeconfig::is_kubeconfig;
use crate::formats::text::Text;

pub fn read(reader: &mut Reader<'_>, found: &[PathBuf], expected: &[PathBuf]) {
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
        let held = reader
            .site
            .seen
            .get(path)
            .and_then(|seen| seen.held.clone());
        reader
            .site
            .planned_keys
            .extend(held.filter(|held| !held.private_keys.is_empty()));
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
        let beside = keys_beside(path);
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
