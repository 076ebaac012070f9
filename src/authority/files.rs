//! The files of one folder under `ca/`. docs/store.md lists them.

use std::fmt::Display;
use std::path::PathBuf;

use itertools::Itertools;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use zeroize::Zeroizing;

use super::backend::{KeyFile, READERS, RESTORE};
use super::ca::{Ca, Generation};
use super::key::{SigningKey, StoredKey};
use super::rotation::{Phase, Rotation};
use crate::error::{Error, Result};
use crate::formats::text::Text;
use crate::identity::CaName;
use crate::paths::Secrecy;
use crate::store::{FolderEdit, Store};
use crate::wording::timestamp;
use crate::x509::{Certificate, Crl, Material, PublicKey, bundle_pem};

const PHASE: &str = "phase";
const RETIRED: &str = "retired.crt";
const CRL: &str = "ca.crl";
/// What follows a generation's stem in the names of its public files.
const PUBLIC_ENDINGS: [&str; 3] = [".crt", ".pub", "-parents.crt"];
const OTHER_STEMS: [&str; 2] = ["next", "previous"];

fn other_stem(phase: Phase) -> &'static str {
    OTHER_STEMS[usize::from(phase == Phase::Promoted)]
}

/// A file's name and content.
type File = (String, Zeroizing<Vec<u8>>);

fn text_file(name: impl Into<String>, text: String) -> File {
    (name.into(), text.into_bytes().into())
}

fn bundle_file(name: String, certificates: &[Certificate]) -> Option<File> {
    (!certificates.is_empty()).then(|| text_file(name, bundle_pem(certificates)))
}

/// A generation, as the files that share one stem.
pub(super) trait Stored: Sized {
    const SIGNER_STEM: &str;
    /// The ending of the file that has the public key.
    const PUBLIC: &str;
    fn read(folder: &Folder<'_>, stem: &str) -> Result<Self>;
    fn key(&self) -> &SigningKey;
    /// All but the private key's.
    fn public_files(&self, stem: &str) -> Vec<File>;
}

/// A key with no certificate is the service-account key.
impl Stored for SigningKey {
    const SIGNER_STEM: &str = "sa";
    const PUBLIC: &str = ".pub";

    fn read(folder: &Folder<'_>, stem: &str) -> Result<Self> {
        let public_key = folder.required(&format!("{stem}.pub"), |bytes| {
            let first = Material::read(bytes).public_keys().next().cloned();
            first.ok_or("expected a public key")
        })?;
        folder.key(stem, public_key)
    }

    fn key(&self) -> &SigningKey {
        self
    }

    fn public_files(&self, stem: &str) -> Vec<File> {
        vec![text_file(format!("{stem}.pub"), self.public_key.to_pem())]
    }
}

impl Stored for Generation {
    const SIGNER_STEM: &str = "ca";
    const PUBLIC: &str = ".crt";

    fn read(folder: &Folder<'_>, stem: &str) -> Result<Self> {
        let file = format!("{stem}.crt");
        let certificate = folder.required(&file, Certificate::from_pem)?;
        let claims_self_signed = certificate.issuer() == certificate.subject()
            && (certificate.authority_key_id())
                .is_none_or(|id| Some(id) == certificate.subject_key_id());
        if !certificate.can_be_root() || claims_self_signed && !certificate.is_self_signed() {
            return Err(folder.damaged(&file, "this is not a valid CA certificate"));
        }
        Ok(Self {
            key: folder.key(stem, certificate.public_key().clone())?,
            certificate,
            parents: folder.bundle(&format!("{stem}-parents.crt"))?,
        })
    }

    fn key(&self) -> &SigningKey {
        &self.key
    }

    fn public_files(&self, stem: &str) -> Vec<File> {
        let mut files = vec![text_file(format!("{stem}.crt"), self.certificate.to_pem())];
        files.extend(bundle_file(format!("{stem}-parents.crt"), &self.parents));
        files
    }
}

impl Ca {
    /// The files below `ca/` that have its trusted certificates, the signer's first.
    pub fn certificate_files(&self) -> impl Iterator<Item = String> {
        let stems = [Generation::SIGNER_STEM, other_stem(self.rotation.phase)];
        let trusted = stems.into_iter().zip(self.trusted());
        trusted.map(|(stem, _)| format!("{}/{stem}.crt", self.name))
    }

    pub(super) fn stage(&self, edit: &mut FolderEdit) -> Result<()> {
        let mut files = Vec::from_iter(bundle_file(RETIRED.to_owned(), &self.retired));
        if let Some(crl) = &self.crl {
            files.push((CRL.to_owned(), crl.der().to_vec().into()));
        }
        stage(&self.name, &self.rotation, files, edit)
    }
}

/// Adds `files` and those of `rotation` to `edit`, and removes those of generations that are gone.
pub(super) fn stage<G: Stored>(
    name: &CaName,
    rotation: &Rotation<G>,
    mut files: Vec<File>,
    edit: &mut FolderEdit,
) -> Result<()> {
    let phase = rotation.phase;
    let stems = [G::SIGNER_STEM, other_stem(phase)];
    for (generation, stem) in rotation.generations().zip(stems) {
        files.extend(generation.public_files(stem));
        files.push(match &generation.key().stored {
            StoredKey::Present(backend, file) => (
                format!("{stem}{}", backend.custody().ending),
                file.bytes.clone(),
            ),
            StoredKey::Missing(_) => continue,
            StoredKey::Unreadable(error) => return Err(error.clone()),
        });
    }
    if let Some(since) = rotation.since {
        files.push(text_file(PHASE, format!("{phase} {}\n", timestamp(since))));
    }
    let path = |file: &str| format!("{name}/{file}").parse();
    let stems = [G::SIGNER_STEM].into_iter().chain(OTHER_STEMS);
    let of_keys = READERS.map(|(custody, _)| custody.ending);
    for (stem, ending) in
        stems.cartesian_product(of_keys.into_iter().chain(PUBLIC_ENDINGS).unique())
    {
        let file = format!("{stem}{ending}");
        if files.iter().all(|(written, _)| *written != file) {
            edit.removes.push(path(&file)?);
        }
    }
    for (file, bytes) in files {
        let secrecy = match file.ends_with(".key") {
            true => Secrecy::Secret,
            false => Secrecy::Public,
        };
        edit.writes.push((path(&file)?, bytes, secrecy));
    }
    Ok(())
}

type Parser<T, E> = fn(&[u8]) -> Result<T, E>;

pub(super) struct Folder<'a> {
    pub store: &'a Store,
    pub name: &'a CaName,
}

impl Folder<'_> {
    pub fn ca(&self) -> Result<Ca> {
        Ok(Ca {
            name: self.name.clone(),
            rotation: self.rotation()?,
            retired: self.bundle(RETIRED)?,
            crl: self.parsed(CRL, Crl::read)?,
        })
    }

    pub fn rotation<G: Stored>(&self) -> Result<Rotation<G>> {
        let (phase, since) = self.parsed(PHASE, parse_phase)?.unzip();
        let phase = phase.unwrap_or(Phase::Steady);
        let other = phase.is_rotating().then(|| other_stem(phase));
        for stem in OTHER_STEMS.into_iter().filter(|stem| Some(*stem) != other) {
            let file = format!("{stem}{}", G::PUBLIC);
            if self.bytes(&file)?.is_some() {
                let cause = format!("the phase is {phase}, but {file} exists");
                return Err(self.damaged(PHASE, cause));
            }
        }
        Ok(Rotation {
            signer: G::read(self, G::SIGNER_STEM)?,
            other: other.map(|stem| G::read(self, stem)).transpose()?,
            phase,
            since,
        })
    }

    fn key(&self, stem: &str, public_key: PublicKey) -> Result<SigningKey> {
        Ok(SigningKey::locked(public_key, self.stored_key(stem)?))
    }

    fn stored_key(&self, stem: &str) -> Result<StoredKey> {
        for (custody, read) in READERS {
            let name = format!("{stem}{}", custody.ending);
            let bytes = match self.bytes(&name) {
                Ok(Some(bytes)) => bytes,
                Ok(None) => continue,
                // Whoever may not read the keys can still verify the store.
                Err(error) if custody.can_leave => return Ok(StoredKey::Unreadable(error)),
                Err(error) => return Err(error),
            };
            let backend = read(&bytes, self.name).map_err(|cause| self.damaged(&name, cause))?;
            if let Some(backend) = backend {
                let path = self.path(&name);
                return Ok(StoredKey::Present(backend, KeyFile { bytes, path }));
            }
        }
        Ok(StoredKey::Missing(self.path(&format!("{stem}.key"))))
    }

    fn path(&self, file: &str) -> PathBuf {
        self.store.authority_path(&format!("{}/{file}", self.name))
    }

    fn damaged(&self, file: &str, cause: impl Display) -> Error {
        Error::new(cause).in_file(self.path(file)).help(RESTORE)
    }

    fn bytes(&self, file: &str) -> Result<Option<Zeroizing<Vec<u8>>>> {
        let path = format!("{}/{file}", self.name).parse()?;
        Ok(self.store.read_authority(&path)?.map(|file| file.bytes))
    }

    fn parsed<T, E: Display>(&self, file: &str, parse: Parser<T, E>) -> Result<Option<T>> {
        let parsed = self.bytes(file)?.map(|bytes| parse(&bytes)).transpose();
        parsed.map_err(|cause| self.damaged(file, cause))
    }

    fn required<T, E: Display>(&self, file: &str, parse: Parser<T, E>) -> Result<T> {
        let missing = || self.damaged(file, "this file of the CA is missing");
        self.parsed(file, parse)?.ok_or_else(missing)
    }

    fn bundle(&self, file: &str) -> Result<Vec<Certificate>> {
        let certificates = self.parsed(file, Certificate::all_from_pem)?;
        Ok(certificates.unwrap_or_default())
    }
}

fn parse_phase(bytes: &[u8]) -> Result<(Phase, OffsetDateTime)> {
    let text = Text::decode(bytes).map_err(Error::new)?.content;
    let words = text.trim().split_once(' ');
    let (phase, since) = words.ok_or_else(|| Error::new("expected a phase and a time"))?;
    let since = OffsetDateTime::parse(since, &Rfc3339).map_err(Error::new);
    Ok((phase.parse()?, since?))
}
