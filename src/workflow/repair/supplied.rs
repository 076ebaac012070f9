//! What `--ca` and standard input give to a repair.

use std::io::Read;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::options::Request;
use crate::authority::read_key;
use crate::error::{Error, Result};
use crate::formats::text::read_small_file;
use crate::host::{Source, find_sources};
use crate::remote::is_url;
use crate::repair::Supplied;
use crate::scan::{Scanner, keys_beside};
use crate::store::{FileKind, Store};
use crate::workflow::Context;
use crate::workflow::nodes::Nodes;
use crate::x509::{Certificate, Material, PrivateKey};

pub fn read(context: &Context, request: &Request) -> Result<Supplied> {
    let mut supplied = Supplied::default();
    for path in &request.ca {
        let is_file = !path.is_dir() && !is_url(path);
        let keys_before = supplied.keys.len();
        for (file, material) in materials(context, path)? {
            supplied.cas.extend(material.certificates());
            supplied
                .keys
                .extend(key_in(context, &material, &file, is_file)?);
        }
        if supplied.keys.len() == keys_before {
            let error = Error::new("--ca found no private key here").in_file(path);
            return Err(error.help(
                "give the CA's key, its certificate with the key beside it, or their folder",
            ));
        }
    }
    if request.signed {
        supplied.signed = from_standard_input()?;
    }
    Ok(supplied)
}

/// A folder may also have keys of kinds that kpki cannot use, which are then no CA's that it needs.
fn key_in(
    context: &Context,
    material: &Material,
    file: &Path,
    is_meant: bool,
) -> Result<Option<PrivateKey>> {
    let has_key = material.private_keys().next().is_some();
    match material.encrypted_key().is_some() || has_key && is_meant {
        true => read_key(material, file, || context.secrets.passphrase()).map(Some),
        false => Ok(material.private_key().ok()),
    }
}

fn materials(context: &Context, path: &Path) -> Result<Vec<(PathBuf, Material)>> {
    if is_url(path) {
        let nodes = Nodes::read(context, &[path.to_owned()], Vec::new())?;
        let found = in_sources(context, &nodes.sources);
        return nodes.check().map(|()| found);
    }
    if !path.is_dir() {
        let beside = keys_beside(path)
            .into_iter()
            .chain([path.with_extension("crt")]);
        let beside = beside.filter(|other| other.is_file() && other != path);
        let read = |file: PathBuf| Ok((file.clone(), Material::read(&read_small_file(&file)?)));
        return [path.to_owned()]
            .into_iter()
            .chain(beside)
            .map(read)
            .collect();
    }
    let folder = if Store::exists(path) {
        path.join("ca")
    } else {
        path.to_owned()
    };
    let mut found = find_sources(std::slice::from_ref(&folder), Vec::new(), context.catalog)?;
    // A scan goes by a node's layout, and takes a folder that has `etcd` for a copy of /etc.
    if !found.iter().any(Source::is_root) {
        found.extend(Source::whole_folder(folder));
    }
    Ok(in_sources(context, &found))
}

fn in_sources(context: &Context, found: &[Source]) -> Vec<(PathBuf, Material)> {
    let scanner = Scanner::new(context.catalog);
    let all = found.iter().flat_map(|source| scanner.materials(source));
    let read = all.filter_map(|(file, material)| Some((file, material.ok()?)));
    read.unique_by(|(file, _)| file.clone()).collect()
}

/// No input at all is fine: the command before it in the pipe may have had nothing to send.
pub fn from_standard_input() -> Result<Vec<Certificate>> {
    let failed =
        |cause: &dyn std::fmt::Display| Error::new(format!("cannot read standard input: {cause}"));
    let mut bytes = zeroize::Zeroizing::new(Vec::new());
    let mut input = std::io::stdin().take(FileKind::Deployed.limit().bytes());
    input
        .read_to_end(&mut bytes)
        .map_err(|cause| failed(&cause))?;
    match bytes.trim_ascii().is_empty() {
        true => Ok(Vec::new()),
        false => Certificate::all_from_pem(&bytes).map_err(|cause| failed(&cause)),
    }
}
