//! The settings in kubeadm's files that must name other files than kubeadm gave them.

use zeroize::Zeroizing;

use super::files::{Change, Content};
use super::foreign_file::ForeignFile;
use crate::catalog::ProgramId;
use crate::formats::text::edited;
use crate::formats::yaml_edit::{Document, Node};
use crate::paths::NodePath;
use crate::ssh::{Failure, Session};
use crate::supervisor::{Service, Services, Supervisor};

const MANIFEST: &str = "/etc/kubernetes/manifests/kube-controller-manager.yaml";

pub fn read_manifest(
    session: &mut Session,
    services: &Services,
) -> Result<Option<ForeignFile>, Failure> {
    let manager = services.get(&ProgramId::CONTROLLER_MANAGER);
    match MANIFEST
        .parse()
        .ok()
        .filter(|_| manager.is_some_and(|it| it.supervisor == Supervisor::StaticPod))
    {
        Some(path) => ForeignFile::read(session, path),
        None => Ok(None),
    }
}

/// The controller manager's settings that take one certificate. It exits on a file with two, as ca.crt has in a
/// rotation, but only once it is the leader, so no health check shows that.
pub fn signer_settings(manager: &Service) -> impl Iterator<Item = &str> {
    manager
        .program
        .iter()
        .flat_map(|program| &program.csr_signers)
        .map(|pair| pair.certificate.as_str())
}

pub fn is_bundle(path: &str) -> bool {
    path.ends_with("/pki/ca.crt") || path.ends_with("/ssl/ca.crt")
}

/// `None` unless the manifest signs with ca.crt.
pub fn with_own_signer(
    manifest: &ForeignFile,
    manager: &Service,
    dir: &NodePath,
) -> Option<Change> {
    change(manifest, |text| {
        let document = Document::parse(text)?;
        let flags = document.root.scalars().into_iter().filter_map(|node| {
            let (name, path) = node.text()?.strip_prefix("--")?.split_once('=')?;
            let signs = is_bundle(path) && signer_settings(manager).any(|own| own == name);
            signs.then(|| (node, format!("--{name}={dir}/pki/ca-signer.crt").into()))
        });
        let flags = Vec::from_iter(flags);
        document.replace(&flags).filter(|_| !flags.is_empty())
    })
}

/// Empties the settings of each signer whose key is about to go, as kubeadm does where the CA is external. With
/// them the controller manager would exit at its next start. `None` if there is no such signer.
pub fn without_signer(
    manifest: &ForeignFile,
    manager: &Service,
    is_removed: impl Fn(&str) -> bool,
) -> Option<Change> {
    change(manifest, |text| {
        let document = Document::parse(text)?;
        let scalars = document.root.scalars();
        let flag = |name: &str| {
            let prefix = format!("--{name}=");
            let mut all = scalars.iter();
            all.find_map(|node| Some((*node, node.text()?.strip_prefix(&prefix)?)))
        };
        let signers = (manager.program.iter()).flat_map(|program| &program.csr_signers);
        let lost = signers.filter(|pair| flag(&pair.key).is_some_and(|(_, key)| is_removed(key)));
        let names = lost.flat_map(|pair| [&pair.certificate, &pair.key]);
        let emptied = names.filter_map(|name| Some((flag(name)?.0, format!("--{name}=").into())));
        let emptied = Vec::from_iter(emptied);
        document.replace(&emptied).filter(|_| !emptied.is_empty())
    })
}

/// A kubelet serves a self-signed certificate until it is given another, or asks for one. `None` if it does either.
pub fn with_serving_pair(
    config: &ForeignFile,
    certificate: &NodePath,
    key: &NodePath,
) -> Option<Change> {
    let set = |text: &str, name, path: &NodePath| {
        let document = Document::parse(text)?;
        document.set(&document.root, name, path.as_str(), None)
    };
    change(config, |text| {
        let root = Document::parse(text)?.root;
        let value = |name| root.get(name).and_then(Node::text).unwrap_or_default();
        (value("tlsCertFile").is_empty() && value("serverTLSBootstrap") != "true").then_some(())?;
        set(
            &set(text, "tlsCertFile", certificate)?,
            "tlsPrivateKeyFile",
            key,
        )
    })
}

fn change(
    file: &ForeignFile,
    edit: impl FnOnce(&str) -> Option<Zeroizing<String>>,
) -> Option<Change> {
    let (bytes, mode, owner) = (edited(&file.bytes, edit)?, file.mode, "root".to_owned());
    Some(Change {
        path: file.path.clone(),
        content: Content::File { bytes, mode, owner },
    })
}
