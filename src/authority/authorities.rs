//! Everything under `ca/`: the CAs, the service-account key and the revocations.

use std::collections::BTreeMap;
use std::sync::Arc;

use time::OffsetDateTime;

use super::backend::{Backend, EncryptedFiles, PlainFiles};
use super::ca::{Ca, Generation};
use super::files::{self, Folder, Stored};
use super::key::SigningKey;
use super::revocations::Revocations;
use super::rotation::{Phase, Rotation, ServiceAccountKey};
use super::secrets::Secrets;
use crate::error::{Error, Result};
use crate::formats::text::from_json;
use crate::identity::CaName;
use crate::paths::{RelPath, Secrecy};
use crate::plan::Content;
use crate::principal::Principal;
use crate::store::{FolderEdit, Store};
use crate::x509::{PublicKey, Signature};

const REVOCATIONS: &str = "revocations.json";
const RESTORE_REVOCATIONS: &str = r#"restore it from a backup; or write {"held": [], "serials": {}} into it, which takes the serials from the CRLs, and revoke each revoked node and user again"#;

pub struct Authorities {
    cas: BTreeMap<CaName, Ca>,
    pub service_account: ServiceAccountKey,
    pub revocations: Revocations,
    /// Whether `ca/` differs from what was read.
    changed: bool,
}

/// What a CA and the service-account key have in common, for code that handles both alike.
pub struct Authority<'a> {
    pub name: CaName,
    pub phase: Phase,
    pub since: Option<OffsetDateTime>,
    pub signer: &'a SigningKey,
    pub other: Option<&'a SigningKey>,
    /// `None` for the service-account key.
    pub ca: Option<&'a Ca>,
}

/// The new generation that `start` or `recover` brings in.
pub enum Successor {
    Ca(Generation),
    ServiceAccount(SigningKey),
}

impl<'a> Authority<'a> {
    fn new<G: Stored>(name: CaName, of: &'a Rotation<G>, ca: Option<&'a Ca>) -> Self {
        Self {
            name,
            phase: of.phase,
            since: of.since,
            signer: of.signer.key(),
            other: of.other.as_ref().map(G::key),
            ca,
        }
    }

    /// The keys that are trusted now, the signer first.
    pub fn keys(&self) -> impl Iterator<Item = &'a SigningKey> + use<'a> {
        std::iter::once(self.signer).chain(self.other)
    }

    pub fn public_keys(&self) -> impl Iterator<Item = &'a PublicKey> + use<'a> {
        self.keys().map(|key| &key.public_key)
    }

    /// `None` for the service-account key, which does not expire.
    pub fn not_after(&self) -> Option<OffsetDateTime> {
        self.ca.map(|ca| ca.signer().not_after())
    }
}

impl Authorities {
    pub fn new(service_account: SigningKey) -> Self {
        Self {
            cas: BTreeMap::new(),
            service_account: Rotation::new(service_account),
            revocations: Revocations::default(),
            changed: true,
        }
    }

    pub fn load(store: &Store) -> Result<Self> {
        let mut cas = BTreeMap::new();
        let listed = store.authority_names()?.into_iter();
        let parse = |text: String| text.parse().ok().filter(|ca: &CaName| ca.as_str() == text);
        for name in CaName::STANDARD.into_iter().chain(listed.filter_map(parse)) {
            if name != CaName::SERVICE_ACCOUNT && !cas.contains_key(&name) {
                cas.insert(name.clone(), Folder { store, name: &name }.ca()?);
            }
        }
        let name = &CaName::SERVICE_ACCOUNT;
        Ok(Self {
            service_account: Folder { store, name }.rotation()?,
            revocations: read_revocations(store, &cas)?,
            cas,
            changed: false,
        })
    }

    /// The writes and removals that bring `ca/` up to date. An unchanged file is not written again.
    pub fn edit(&self, store: &Store) -> Result<FolderEdit> {
        let mut edit = FolderEdit::default();
        if !self.changed {
            return Ok(edit);
        }
        self.cas().try_for_each(|ca| ca.stage(&mut edit))?;
        let name = &CaName::SERVICE_ACCOUNT;
        files::stage(name, &self.service_account, Vec::new(), &mut edit)?;
        let path = REVOCATIONS.parse()?;
        if !self.revocations.is_empty() || store.read_authority(&path)?.is_some() {
            let mut json = serde_json::to_vec(&self.revocations).map_err(Error::new)?;
            json.push(b'\n');
            edit.writes.push((path, json.into(), Secrecy::Public));
        }
        let stored = |path: &RelPath| store.read_authority(path).ok().flatten();
        edit.writes.retain(|(path, bytes, secrecy)| {
            stored(path).is_none_or(|file| file.bytes != *bytes || secrecy.is_too_open(file.mode))
        });
        edit.removes.retain(|path| stored(path).is_some());
        Ok(edit)
    }

    pub fn cas(&self) -> impl Iterator<Item = &Ca> {
        self.cas.values()
    }

    pub fn ca(&self, name: &CaName) -> Result<&Ca> {
        self.cas.get(name).ok_or_else(|| no_such_ca(name))
    }

    /// The CAs and the service-account key, in order of name.
    pub fn iter(&self) -> impl Iterator<Item = Authority<'_>> {
        let cas = (self.cas()).map(|ca| Authority::new(ca.name.clone(), &ca.rotation, Some(ca)));
        let key = Authority::new(CaName::SERVICE_ACCOUNT, &self.service_account, None);
        let mut all: Vec<_> = cas.chain([key]).collect();
        all.sort_by(|a, b| a.name.cmp(&b.name));
        all.into_iter()
    }

    pub fn get(&self, name: &CaName) -> Result<Authority<'_>> {
        let found = self.iter().find(|authority| authority.name == *name);
        found.ok_or_else(|| no_such_ca(name))
    }

    /// Resolves a name from the command line.
    pub fn named(&self, name: &str) -> Result<CaName> {
        let names = || self.iter().map(|authority| authority.name);
        let found = names().find(|known| known.as_str().eq_ignore_ascii_case(name));
        found.ok_or_else(|| Error::unknown("CA", name, names().map(|known| known.to_string())))
    }

    /// Leaves out the revoked nodes and users.
    pub fn served(&self, mut principals: Vec<Principal>) -> Vec<Principal> {
        principals.retain(|principal| !self.is_revoked(principal));
        principals
    }

    pub fn is_revoked(&self, principal: &Principal) -> bool {
        self.revocations.principals.contains(principal)
    }

    /// When any of them last changed its phase.
    pub fn last_step(&self) -> Option<OffsetDateTime> {
        self.iter().filter_map(|authority| authority.since).max()
    }

    /// Reports a lost or damaged key now, and not on the day that it is needed.
    pub fn check_keys(&self) -> Result<()> {
        self.iter().try_for_each(|each| each.signer.check())
    }

    /// The keys of every trusted generation of every CA.
    pub fn ca_keys(&self) -> impl Iterator<Item = &SigningKey> {
        let generations = self.cas().flat_map(|ca| ca.rotation.generations());
        generations.map(|generation| &generation.key)
    }

    /// Where the key of an added CA goes: outside the store if any CA's newest key is there.
    pub fn key_backend(&self, secrets: &Secrets) -> Result<Backend> {
        let mut backends = self
            .cas()
            .filter_map(|ca| ca.rotation.newest().key.backend());
        match backends.find(|backend| !backend.custody().can_leave) {
            Some(external) => Ok(external.clone()),
            None => self.file_backend(secrets),
        }
    }

    /// Where the next key of a CA goes, unless the operator says otherwise.
    pub fn successor_backend(&self, ca: &Ca, secrets: &Secrets) -> Result<Backend> {
        match ca.signer().key.backend() {
            Some(own) if !own.custody().can_leave => Ok(own.clone()),
            Some(_) => self.file_backend(secrets),
            None => self.key_backend(secrets),
        }
    }

    /// Encrypted files if the store has any. The passphrase is checked before a new key is encrypted with it.
    pub fn file_backend(&self, secrets: &Secrets) -> Result<Backend> {
        match self.ca_keys().find(|key| key.is_encrypted()) {
            Some(key) => key
                .unlock(secrets)
                .map(|_| Arc::new(EncryptedFiles) as Backend),
            None => Ok(Arc::new(PlainFiles)),
        }
    }

    /// The content of a file that has no secret and no leaf certificate.
    pub fn content_of(&self, content: &Content) -> Result<Vec<u8>> {
        Ok(match content {
            Content::Trust(name) => self.ca(name)?.bundle_pem().into(),
            Content::SignerCertificate(name) => self.ca(name)?.certificate().to_pem().into(),
            Content::PublicKeys(name) => {
                let pems = self.get(name)?.public_keys().map(PublicKey::to_pem);
                pems.collect::<String>().into()
            }
            Content::Text(text) => text.content.clone().into(),
            Content::Crl(name) => {
                let cause =
                    format!("the {name} CA has no CRL, since none of its certificates is revoked");
                let crl = self.ca(name)?.crl.as_ref();
                crl.ok_or_else(|| Error::new(cause))?.der().into()
            }
            Content::Pair { .. } | Content::Kubeconfig { .. } | Content::SignerKey(_) => {
                return Err(Error::new("this file holds a secret"));
            }
        })
    }

    pub fn ca_mut(&mut self, name: &CaName) -> Result<&mut Ca> {
        self.changed = true;
        self.cas.get_mut(name).ok_or_else(|| no_such_ca(name))
    }

    pub fn revocations_mut(&mut self) -> &mut Revocations {
        self.changed = true;
        &mut self.revocations
    }

    pub fn add(&mut self, name: CaName, signer: Generation) {
        self.changed = true;
        let ca = Ca {
            name: name.clone(),
            rotation: Rotation::new(signer),
            retired: Vec::new(),
            crl: None,
        };
        self.cas.insert(name, ca);
    }

    /// Takes a CA or the service-account key into the next phase of its rotation.
    pub fn enter(&mut self, name: &CaName, to: Phase, new: Option<Successor>, now: OffsetDateTime) {
        self.changed = true;
        let (generation, key) = match new {
            Some(Successor::Ca(generation)) => (Some(generation), None),
            Some(Successor::ServiceAccount(key)) => (None, Some(key)),
            None => (None, None),
        };
        if let Some(ca) = self.cas.get_mut(name) {
            let dropped = ca.rotation.enter(to, generation, now).into_iter();
            ca.retired.extend(dropped.map(|old| old.certificate));
        } else if *name == CaName::SERVICE_ACCOUNT {
            self.service_account.enter(to, key, now);
        }
    }

    /// The date of a CRL that was signed while the clock was ahead, and so dropped serials too early.
    pub fn future_crl(&self, now: OffsetDateTime) -> Option<OffsetDateTime> {
        let crls = self.cas().flat_map(|ca| &ca.crl);
        let latest = crls.map(|crl| crl.this_update).max();
        latest.filter(|date| *date > now)
    }

    /// The CAs whose CRL does not list exactly the revoked serials, or was signed by an earlier key.
    pub fn stale_crls(&self) -> Vec<CaName> {
        let is_current = |ca: &Ca| {
            let revoked = self.revocations.of(&ca.name).map(|entry| entry.serial);
            ca.crl.as_ref().is_some_and(|crl| {
                revoked.eq(crl.serials.iter().cloned())
                    && crl.signed_by(ca.certificate()) == Signature::Valid
            })
        };
        let stale =
            (self.cas()).filter(|ca| self.revocations.has_any_of(&ca.name) && !is_current(ca));
        stale.map(|ca| ca.name.clone()).collect()
    }

    /// etcd matches serials alone, so one CRL serves every generation of a CA.
    pub fn renew_crls(&mut self, now: OffsetDateTime, secrets: &Secrets) -> Result<()> {
        for name in self.stale_crls() {
            let revoked: Vec<_> = self.revocations.of(&name).collect();
            self.ca_mut(&name)?.renew_crl(&revoked, now, secrets)?;
        }
        Ok(())
    }
}

fn no_such_ca(name: &CaName) -> Error {
    if *name == CaName::SERVICE_ACCOUNT {
        let cause = format!("{name} is a key pair, not a CA, and has no certificate");
        return Error::new(cause);
    }
    Error::new(format!("the store has no CA named {name}")).help(format!(
        "if it is new, run `kpki ca add {name}`; if it was lost, restore ca/{name} from a backup"
    ))
}

fn read_revocations(store: &Store, cas: &BTreeMap<CaName, Ca>) -> Result<Revocations> {
    let error = |cause: &str| {
        let path = store.authority_path(REVOCATIONS);
        Error::new(cause).in_file(path).help(RESTORE_REVOCATIONS)
    };
    let mut revocations = match store.read_authority(&REVOCATIONS.parse()?)? {
        Some(file) => {
            from_json(&file.bytes).map_err(|cause| error(&format!("damaged: {cause}")))?
        }
        None if cas.values().all(|ca| ca.crl.is_none()) => Revocations::default(),
        None => return Err(error("this file is missing, though the store has a CRL")),
    };
    // A file from an older backup must not shorten a CRL.
    for ca in cas.values() {
        for entry in ca.crl.iter().flat_map(|crl| &crl.revoked) {
            revocations.revoke(entry.serial.clone(), ca.name.clone(), entry.revoked_at);
        }
    }
    Ok(revocations)
}
