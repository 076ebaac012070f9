//! A TLS Secret for each pair, Calico's etcd Secret, and a Secret with a user's kubeconfig.

use super::buffer::{Output, buffer_for, push_base64};
use super::files::File;
use crate::error::{Error, Result};
use crate::formats::secret::TLS_SECRET;
use crate::formats::yaml::scalar;
use crate::paths::RelPath;
use crate::plan::{Artifact, Content, FolderPlan};
use crate::principal::{Principal, WorkloadName};

const OPAQUE: &str = "Opaque";
const TLS_KEYS: [&str; 3] = ["tls.crt", "tls.key", "ca.crt"];
const CALICO_KEYS: [&str; 3] = ["etcd-cert", "etcd-key", "etcd-ca"];

struct Secret<'a> {
    name: String,
    kind: &'static str,
    data: Vec<(&'static str, &'a [u8])>,
}

pub fn secrets(folder: &FolderPlan, files: &[File], namespace: &str) -> Result<Output> {
    let (mut text, artifacts) = (buffer_for(files), folder.artifacts.iter());
    let labels = folder.principal.workload().map_or(String::new(), |_| {
        let (label, value) = WorkloadName::LABEL;
        format!("  labels:\n    {label}: {value}\n")
    });
    for Secret { name, kind, data } in artifacts.filter_map(|it| secret(folder, it, files)) {
        let (name, namespace) = (scalar(&name), scalar(namespace));
        let head = format!(
            "---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n  namespace: {namespace}\n{labels}type: {kind}\ndata:\n"
        );
        text.extend_from_slice(head.as_bytes());
        for (key, bytes) in data {
            push_base64(&mut text, &format!("  {key}: "), bytes, "\n");
        }
    }
    match text.is_empty() {
        true => Err(Error::new(format!(
            "the selected files of {} include no certificate with its key",
            folder.principal
        ))),
        false => Ok(text),
    }
}

fn secret<'a>(folder: &FolderPlan, artifact: &Artifact, files: &'a [File]) -> Option<Secret<'a>> {
    let bytes_of = |path: &RelPath| Some(&files.iter().find(|file| file.path == *path)?.bytes[..]);
    let (principal, own) = (&folder.principal, bytes_of(&artifact.path)?);
    let Content::Pair { identity, key } = &artifact.content else {
        let identity = principal.user().and(artifact.identity())?;
        return Some(Secret {
            name: name_of(principal, identity.name.as_str()),
            kind: OPAQUE,
            data: vec![("kubeconfig", own)],
        });
    };
    let wanted = Content::Trust(identity.ca.clone());
    let trust = (folder.artifacts.iter()).find(|other| other.content == wanted);
    let ca = trust.and_then(|trust| bytes_of(&trust.path));
    // Calico's manifests mount the Secret by this name, with these keys.
    let (name, kind, keys) = match identity.name.as_str() {
        "calico" => ("calico-etcd-secrets".to_owned(), OPAQUE, CALICO_KEYS),
        other => (name_of(principal, other), TLS_SECRET, TLS_KEYS),
    };
    let values = [own, bytes_of(key)?].into_iter().chain(ca);
    let data = keys.into_iter().zip(values).collect();
    Some(Secret { name, kind, data })
}

fn name_of(principal: &Principal, certificate: &str) -> String {
    let joined = format!("{}-{certificate}", principal.name());
    match principal {
        Principal::Node(_) => joined.replace('_', "-"),
        // A user's name may have any character, and a Secret's may not.
        Principal::User(_) => {
            let plain = joined.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
            plain.trim_matches('-').to_ascii_lowercase()
        }
        Principal::Workload(name) => name.secret().to_owned(),
    }
}
