//! What files are by their names, where no program's configuration says so.

use std::path::Path;

use super::files::Files;
use crate::identity::CaName;
use crate::scan::name_of;
use crate::x509::{Certificate, Material};

const ETCD_FOLDERS: [&str; 3] = ["etcd", "etcd/ssl", "etcd/pki"];
const SERVICE_ACCOUNT_KEYS: [&str; 6] = [
    "sa.key",
    "sa-key.pem",
    "service-accounts.key",
    "service-account.key",
    "service-account-key.pem",
    "service-accounts-key.pem",
];

pub fn service_account_keys<'a>(files: &'a Files) -> impl Iterator<Item = &'a Path> {
    (files.paths()).filter(|path| SERVICE_ACCOUNT_KEYS.contains(&name_of(path)))
}

/// The files that are named like the certificate of this CA.
pub fn ca_files<'a>(files: &'a Files, name: &CaName) -> Vec<&'a Path> {
    let is_named = |path: &&Path| role_of(files, path).as_ref() == Some(name);
    let named = Vec::from_iter(files.paths().filter(is_named));
    if !named.is_empty() || *name != CaName::CLUSTER {
        return named;
    }
    let is_ca = |material: &Material| {
        material
            .certificates()
            .first()
            .is_some_and(Certificate::is_ca)
    };
    let cas = files.materials().filter(|(_, material)| is_ca(material));
    match Vec::from_iter(cas)[..] {
        [(only, _)] if role_of(files, only).is_none() => vec![only],
        _ => Vec::new(),
    }
}

fn role_of(files: &Files, path: &Path) -> Option<CaName> {
    let (stem, extension) = name_of(path).rsplit_once('.')?;
    let is_of_etcd = |folder: &Path| {
        let mut siblings = files.paths().filter(|it| it.parent() == Some(folder));
        ETCD_FOLDERS.iter().any(|end| folder.ends_with(end))
            || siblings.any(|sibling| name_of(sibling).starts_with("member-"))
    };
    match stem {
        _ if !["crt", "cert", "cer", "pem", "der"].contains(&&*extension.to_lowercase()) => None,
        // The last two are minikube's and kOps's.
        "front-proxy-ca" | "requestheader-ca" | "proxy-client-ca" | "apiserver-aggregator-ca" => {
            Some(CaName::FRONT_PROXY)
        }
        "etcd-ca" | "etcd-clients-ca" => Some(CaName::ETCD),
        "ca" if path.parent().is_some_and(is_of_etcd) => Some(CaName::ETCD),
        "ca" | "kubernetes-ca" | "cluster-ca" => Some(CaName::CLUSTER),
        _ => None,
    }
}
