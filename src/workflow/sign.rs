//! `sign`: certificates for keys that are made elsewhere. Of a CSR only the public key is used.

use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::{Context, Outcome, Workspace, destination};
use crate::authority::Authority;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::catalogue::issuing::{CSR_AWAITED, CSR_TRIMMED, VALIDITY_CAPPED};
use crate::formats::kubeconfig::{Kubeconfig, Source};
use crate::formats::text::{Text, read_small_file};
use crate::inventory::KeyPlace;
use crate::names::{CaName, Holder, Location, Secrecy, day, listed, quoted};
use crate::plan::{Artifact, Content, FolderPlan, Identity, Plan};
use crate::reconcile::{Action, Change, LedgerEntry, Runbook, kubeconfig, read_ledger};
use crate::store::{Entry, FolderEdit, create_folder, write_private_file, write_public_file};
use crate::x509::{Certificate, Csr, ExtendedUsage, Material, Signature};

pub struct Request {
    /// A CSR, or a folder from `kubeadm certs generate-csr`.
    pub path: PathBuf,
    pub certificate: Option<String>,
    pub holder: super::issue::Selection,
    pub out: Option<PathBuf>,
}

/// A file to write outside the store.
type Output = (PathBuf, Zeroizing<Vec<u8>>, Secrecy);

struct Signing<'a> {
    context: &'a Context,
    workspace: &'a Workspace,
    plan: &'a Plan<'a>,
    folder: &'a FolderPlan,
    signed: Vec<(&'a Artifact, &'a Identity, Certificate)>,
    outputs: Vec<Output>,
    outcome: Outcome,
}

pub fn sign(context: &Context, request: &Request) -> Result<Outcome> {
    let workspace = Workspace::open(context, false)?;
    let project = workspace.project(context)?;
    let plan = project.plan(&project.all_profiles(), Some(&workspace.authorities))?;
    let holder = request.holder.holders(&plan)?.into_iter().flatten().next();
    let holder =
        holder.ok_or_else(|| Error::new("say whose certificate this is, with --node or --user"))?;
    if workspace.authorities.revocations.held.contains(&holder) {
        return Err(
            Error::new(format!("{holder} is revoked, and gets nothing new"))
                .help("once it is rebuilt, run `kpki rotate` with its name"),
        );
    }
    request
        .out
        .iter()
        .try_for_each(|out| destination::check(out, &context.store, &project.inventory))?;
    let folder = plan.folder(&holder)?;
    let mut signing = Signing {
        context,
        workspace: &workspace,
        plan: &plan,
        folder: &folder,
        signed: Vec::new(),
        outputs: Vec::new(),
        outcome: workspace.outcome(),
    };
    match (request.path.is_dir(), &request.certificate, &request.out) {
        (true, None, None) => signing.complete_folder(&request.path)?,
        (true, ..) => {
            return Err(Error::new(
                "a folder is completed in place, so --as and --out do not apply",
            )
            .in_file(&request.path));
        }
        (false, None, _) => {
            return Err(Error::new("say which certificate this is for, with --as")
                .help(format!("{holder} has: {}", names(&folder).join(", "))));
        }
        (false, _, None) if folder.keys == KeyPlace::Store => {
            return Err(Error::new(format!("the store makes the keys of {holder}, so this certificate has no place in its folder")).help("name a file with --out, or set `keys: external`"));
        }
        (false, Some(name), out) => signing.one(&request.path, name, out.as_deref())?,
    }
    signing.commit(&holder)
}

fn names(folder: &FolderPlan) -> Vec<&str> {
    folder
        .artifacts
        .iter()
        .filter_map(Artifact::identity)
        .map(|identity| identity.name.as_str())
        .collect()
}

impl<'a> Signing<'a> {
    fn one(&mut self, path: &Path, name: &str, out: Option<&Path>) -> Result<()> {
        let named = self
            .folder
            .identities()
            .find(|(_, identity)| identity.name.as_str().eq_ignore_ascii_case(name));
        let (artifact, identity) = named.ok_or_else(|| {
            Error::unknown(
                &format!("certificate of {}", self.folder.holder),
                name,
                names(self.folder),
            )
        })?;
        let certificate = self.sign(path, artifact, identity)?;
        self.outputs.extend(out.map(|out| {
            (
                out.to_owned(),
                certificate.to_pem().into_bytes().into(),
                Secrecy::Public,
            )
        }));
        Ok(())
    }

    fn sign(
        &mut self,
        path: &Path,
        artifact: &'a Artifact,
        identity: &'a Identity,
    ) -> Result<Certificate> {
        let refusal = |cause: String| Error::new(cause).in_file(path);
        let csr =
            Csr::from_pem(&read_small_file(path)?).map_err(|cause| refusal(cause.to_string()))?;
        let kind = csr.public_key().kind();
        if kind.key_type().is_none() {
            return Err(refusal(format!("its key is {kind}"))
                .help("use ECDSA P-256 or P-384, or RSA of 2048, 3072 or 4096 bits"));
        }
        if csr.signature() != Signature::Valid {
            return Err(refusal(format!(
                "its signature ({}) does not prove that the requester holds the key",
                csr.signature_algorithm()
            )));
        }
        let revoked = &self.workspace.authorities.revocations.serials;
        let key = LedgerEntry::key_id(csr.public_key());
        if !revoked.is_empty()
            && read_ledger(self.workspace.store())?.iter().any(|entry| {
                entry.key.as_ref() == Some(&key) && revoked.contains_key(&entry.serial)
            })
        {
            return Err(
                refusal("its key is that of a revoked certificate".to_owned())
                    .help("make a new key"),
            );
        }
        let authority = self.workspace.authorities.get(&identity.ca)?;
        let certificate = authority.issue(
            identity,
            csr.public_key(),
            self.context.now,
            &self.context.secrets,
        )?;
        let about = |rule, problem: String| {
            Finding::new(rule, path.display(), problem).at(Location::file(path))
        };
        let left_out = left_out(&csr, identity);
        if !left_out.is_empty() {
            self.outcome.findings.push(about(
                &CSR_TRIMMED,
                format!(
                    "asks for {}, which {} does not get",
                    left_out.join(", "),
                    identity.name
                ),
            ));
        }
        if certificate.not_after() < identity.validity.term_from(self.context.now).1 {
            self.outcome.findings.push(about(
                &VALIDITY_CAPPED,
                format!(
                    "gets a certificate that ends with its CA on {}",
                    day(certificate.not_after())
                ),
            ));
        }
        self.outcome.news.push(format!(
            "Signed {} as \"{}\", until {}.",
            identity.name,
            certificate.subject(),
            day(certificate.not_after())
        ));
        self.signed.push((artifact, identity, certificate.clone()));
        Ok(certificate)
    }

    /// kubeadm writes `pki/NAME.csr` beside each key, and `NAME.conf.csr` beside each kubeconfig, which holds its key.
    fn complete_folder(&mut self, folder: &Path) -> Result<()> {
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
            let certificate = self.sign(&csr, artifact, identity)?;
            match &artifact.content {
                Content::Pair { key, .. } => {
                    let key = place(key.as_str());
                    key.is_file()
                        .then(|| check_key(&read_small_file(&key)?, &certificate, &key))
                        .transpose()?;
                    self.outputs.push((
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
            self.outputs.push((path, bytes, secrecy));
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
                .push((path.with_added_extension("key"), key, Secrecy::Secret));
        }
        self.outputs.push((
            path.to_owned(),
            whole.as_bytes().to_vec().into(),
            Secrecy::Secret,
        ));
        Ok(())
    }

    /// The ledger has each serial before anyone has its certificate.
    fn commit(mut self, holder: &Holder) -> Result<Outcome> {
        let (mut edit, mut runbook) = (FolderEdit::default(), Runbook::default());
        let stored = self.workspace.store().folder(holder)?;
        for (artifact, _, certificate) in self
            .signed
            .iter()
            .filter(|_| self.folder.keys == KeyPlace::External)
        {
            let (text, secrecy) = match artifact.content {
                Content::Pair { .. } => (certificate.to_pem().into(), Secrecy::Public),
                _ => (
                    kubeconfig(
                        self.plan,
                        &self.workspace.authorities,
                        artifact,
                        certificate,
                        None,
                    )?,
                    Secrecy::Secret,
                ),
            };
            edit.writes.push((
                artifact.path.clone(),
                text.as_bytes().to_vec().into(),
                secrecy,
            ));
            edit.removes
                .extend(artifact.files().skip(1).map(|(key, _)| key.clone()));
            let action = if matches!(stored.read(&artifact.path)?, Entry::Missing) {
                Action::Create
            } else {
                Action::Replace
            };
            match action {
                Action::Create => runbook.add_delivery(holder),
                _ => runbook.add_replacement(holder, artifact),
            }
            let reason = "its CSR is signed".to_owned();
            self.outcome.changes.push(Change {
                holder: holder.clone(),
                path: Some(artifact.path.clone()),
                action,
                reason,
                not_after: Some(certificate.not_after()),
                is_key_of_pair: false,
            });
        }
        self.workspace.commit(|transaction| {
            for (_, identity, certificate) in &self.signed {
                transaction.append_ledger(&LedgerEntry::new(holder, identity, certificate).line()?);
            }
            transaction.stage(holder, edit)
        })?;
        for (path, bytes, secrecy) in &self.outputs {
            if let Some(folder) = path.parent().filter(|_| self.outputs.len() > 1) {
                create_folder(folder)?;
            }
            match secrecy {
                Secrecy::Secret => write_private_file(path, bytes)?,
                Secrecy::Public => write_public_file(path, bytes)?,
            }
        }
        if !self.outputs.is_empty() {
            self.outcome.news.push(format!(
                "Wrote {}.",
                listed(self.outputs.iter().map(|(path, ..)| path.display()))
            ));
        }
        Ok(Outcome {
            runbook: self.workspace.steps(&runbook, self.plan),
            ..self.outcome
        })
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

/// What a CSR asks for beyond what the profile gives.
fn left_out(csr: &Csr, identity: &Identity) -> Vec<String> {
    let is_given = |text: &str| {
        text.parse()
            .is_ok_and(|san| identity.sans.iter().any(|required| required.san == san))
    };
    let subject = csr.subject();
    let mut asked: Vec<String> = csr
        .asks_for_ca()
        .then(|| "CA:TRUE".to_owned())
        .into_iter()
        .collect();
    asked.extend(
        csr.key_usage()
            .filter(|usage| usage.cert_sign())
            .map(|_| "keyCertSign".to_owned()),
    );
    asked.extend(
        subject
            .common_name()
            .filter(|name| *name != identity.subject.common_name)
            .map(|name| format!("the name {}", quoted(name))),
    );
    let groups = subject
        .organizations()
        .into_iter()
        .filter(|group| !identity.subject.groups.iter().any(|given| given == group));
    asked.extend(groups.map(|group| format!("the group {}", quoted(group))));
    let sans = csr
        .dns_names()
        .iter()
        .chain(csr.other_names())
        .cloned()
        .chain(csr.ip_addresses().iter().map(ToString::to_string));
    asked.extend(
        sans.filter(|san| !is_given(san))
            .map(|san| format!("the SAN {}", quoted(&san))),
    );
    let is_granted = |usage: &&ExtendedUsage| {
        **usage == ExtendedUsage::ServerAuth && identity.usages.server
            || **usage == ExtendedUsage::ClientAuth && identity.usages.client
    };
    asked.extend(
        csr.extended_usages()
            .iter()
            .filter(|usage| !is_granted(usage))
            .map(|usage| format!("the usage {usage}")),
    );
    asked
}
