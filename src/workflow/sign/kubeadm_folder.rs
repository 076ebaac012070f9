//! Completes the folder that `kubeadm certs generate-csr` wrote.

use std::path::Path;

use zeroize::Zeroizing;

use super::Signing;
use crate::authority::Authority;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::catalogue::issuing::CSR_AWAITED;
use crate::formats::kubeconfig::{Kubeconfig, Source};
use crate::formats::text::{Text, read_small_file};
use crate::inventory::KeyPlace;
use crate::names::{CaName, Secrecy, listed};
use crate::plan::{Artifact, Content};
use crate::reconcile::kubeconfig;
use crate::x509::{Certificate, Material};

impl Signing<'_> {
    /// kubeadm writes `pki/NAME.csr` beside each key, and `NAME.conf.csr` beside each kubeconfig, which holds its key.
    pub(super) fn complete_folder(&mut self, folder: &Path) -> Result<()> {
        let has_pki = folder.join("pki").is_dir();
        let place = |path: &str| {
            folder.join(
                path.strip_prefix("pki/")
                    .filter(|_| !has_pki)
                    .unwrap_or(path),
            )
        };
        let mut absent = Vec::new();
        for (artifact, identity) in self.folder.identities() {
            let path = artifact.path.as_str();
            let csr = place(&format!("{}.csr", path.trim_end_matches(".crt")));
            if !csr.is_file() {
                absent.push(&identity.name);
                continue;
            }
            let certificate = self.sign(&csr, &read_small_file(&csr)?, artifact, identity)?;
            match &artifact.content {
                Content::Pair { key, .. } => {
                    let key = place(key.as_str());
                    key.is_file()
                        .then(|| check_key(&read_small_file(&key)?, &certificate, &key))
                        .transpose()?;
                    self.outputs.0.push((
                        place(path),
                        certificate.to_pem().into_bytes().into(),
                        Secrecy::Public,
                    ));
                }
                _ => self.complete_kubeconfig(&place(path), artifact, &certificate)?,
            }
        }
        if self.signed.is_empty() {
            return Err(Error::new(format!(
                "there is no CSR here for any certificate of {}",
                self.folder.holder
            ))
            .in_file(folder)
            .help("expected the output of `kubeadm certs generate-csr`"));
        }
        let authorities = &self.workspace.authorities;
        for artifact in &self.folder.artifacts {
            let (bytes, secrecy) = match &artifact.content {
                Content::Trust(_) | Content::PublicKeys(_) => (
                    authorities.content_of(&artifact.content)?.into(),
                    Secrecy::Public,
                ),
                Content::SignerKey(name) if *name == CaName::SERVICE_ACCOUNT => (
                    authorities
                        .get(name)?
                        .signer
                        .private_key(&self.context.secrets)?
                        .to_pem()
                        .as_bytes()
                        .to_vec()
                        .into(),
                    Secrecy::Secret,
                ),
                _ => continue,
            };
            let path = place(artifact.path.as_str());
            artifact
                .authority()
                .map_or(Ok(()), |name| check_is_ours(&path, authorities.get(name)?))?;
            self.outputs.0.push((path, bytes, secrecy));
        }
        if self.folder.keys == KeyPlace::External && !absent.is_empty() {
            self.outcome.findings.push(Finding::new(
                &CSR_AWAITED,
                folder.display(),
                format!("has no CSR for {}", listed(absent)),
            ));
        }
        Ok(())
    }

    fn complete_kubeconfig(
        &mut self,
        path: &Path,
        artifact: &Artifact,
        certificate: &Certificate,
    ) -> Result<()> {
        let text = path
            .is_file()
            .then(|| Text::read(path))
            .transpose()?
            .map(|text| Zeroizing::new(text.content));
        let key = match text.and_then(|text| Kubeconfig::read(&text).user?.key) {
            Some(Source::Data { bytes, .. }) => {
                Some(check_key(&bytes, certificate, path).map(|()| bytes)?)
            }
            None if !path.exists() => None,
            Some(Source::Path { .. }) => None,
            _ => {
                return Err(Error::new(
                    "cannot find the key in this kubeconfig, so it is not overwritten",
                )
                .in_file(path));
            }
        };
        let pem = key
            .as_ref()
            .map(|key| Zeroizing::new(String::from_utf8_lossy(key).into_owned()));
        let whole = kubeconfig(
            self.plan,
            &self.workspace.authorities,
            artifact,
            certificate,
            pem.as_deref().map(String::as_str),
        )?;
        // The store's kubeconfig names this file, so a later copy from the store does not cost the node its key.
        if let Some(key) = key.filter(|_| self.folder.keys == KeyPlace::External) {
            self.outputs
                .0
                .push((path.with_added_extension("key"), key, Secrecy::Secret));
        }
        self.outputs.0.push((
            path.to_owned(),
            whole.as_bytes().to_vec().into(),
            Secrecy::Secret,
        ));
        Ok(())
    }
}

/// A CA or token key that the store does not know is another cluster's, and may be its only copy.
fn check_is_ours(path: &Path, authority: &Authority) -> Result<()> {
    if !path.is_file() {
        return Ok(());
    }
    let material = Material::read(&read_small_file(path)?);
    let certificates = material.certificates();
    let mut held = certificates
        .iter()
        .map(Certificate::public_key)
        .chain(material.public_keys())
        .chain(material.private_keys().filter_map(|key| key.public_key()));
    let known = || {
        authority
            .generations()
            .map(|generation| &generation.public_key)
            .chain(authority.retired.iter().map(Certificate::public_key))
    };
    match held.any(|key| known().any(|ours| ours == key)) {
        true => Ok(()),
        false => Err(Error::new(format!(
            "this is not the store's {} key or CA, so it is not overwritten",
            authority.name
        ))
        .in_file(path)
        .help("check --dir, or move the file away")),
    }
}

fn check_key(pem: &[u8], certificate: &Certificate, path: &Path) -> Result<()> {
    match Material::read(pem).private_keys().any(|key| {
        key.public_key()
            .is_none_or(|public| public == certificate.public_key())
    }) {
        true => Ok(()),
        false => Err(Error::new("this is not the key of the CSR beside it").in_file(path)),
    }
}
