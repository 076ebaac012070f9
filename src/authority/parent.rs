//! The CA that signs the store's CAs when they are intermediates.

use std::path::Path;

use time::OffsetDateTime;

use super::backend::read_key;
use super::secrets::read_secret;
use crate::error::{Error, Result};
use crate::formats::text::read_small_file;
use crate::wording::day;
use crate::x509::{self, Certificate, Issuer, Material, PrivateKey, PublicKey, Term};

/// The CA above the store's. Its key is only ever in memory.
pub struct Parent {
    /// `None` in a dry run.
    key: Option<PrivateKey>,
    /// Its own certificate first.
    pub chain: Vec<Certificate>,
}

impl Parent {
    pub fn load(
        file: &Path,
        key_file: &Path,
        passphrase_file: Option<&Path>,
        now: OffsetDateTime,
    ) -> Result<Self> {
        let what = "passphrase of the parent's key";
        let ask = || read_secret(what, "--parent-passphrase-file", passphrase_file, false);
        Self::read(file, key_file, now, || {
            read_key(&Material::read(&read_small_file(key_file)?), key_file, ask).map(Some)
        })
    }

    /// Needs no passphrase. If the key cannot be read, the lowest CA in the file is taken as the parent.
    pub fn for_dry_run(file: &Path, key_file: &Path, now: OffsetDateTime) -> Result<Self> {
        let key = || PrivateKey::from_pem(&read_small_file(key_file).ok()?).ok();
        let Self { chain, .. } = Self::read(file, key_file, now, || Ok(key()))?;
        Ok(Self { key: None, chain })
    }

    fn read(
        file: &Path,
        key_file: &Path,
        now: OffsetDateTime,
        key: impl FnOnce() -> Result<Option<PrivateKey>>,
    ) -> Result<Self> {
        let (mut all, key) = (read_certificates(file)?, key()?);
        let is_lowest = |ca: &Certificate| {
            (all.iter()).all(|other| other == ca || other.issuer() != ca.subject())
        };
        let own = match &key {
            Some(key) => (all.iter()).position(|ca| ca.public_key() == key.public_key()),
            None => all.iter().position(is_lowest).or(Some(0)),
        };
        let mismatch = Error::new(format!("this is not the key of {}", file.display()));
        let mut chain = vec![all.remove(own.ok_or_else(|| mismatch.in_file(key_file))?)];
        let above = Self::chain_above(&chain[0], &all, 1, now);
        chain.extend(above.map_err(|error| error.in_file(file))?);
        Ok(Self { key, chain })
    }

    /// The certificates above `ca` among `candidates`, if all of them and `ca` allow `below` more CAs under it.
    pub fn chain_above(
        ca: &Certificate,
        candidates: &[Certificate],
        below: u32,
        now: OffsetDateTime,
    ) -> Result<Vec<Certificate>> {
        let candidates = candidates.iter().cloned();
        let (roots, intermediates): (Vec<_>, Vec<_>) =
            candidates.partition(Certificate::is_self_signed);
        let mut path = x509::verify_chain(ca, &intermediates, &roots, now).path;
        for (certificate, under) in path.iter().zip(below..) {
            let name = certificate.quoted_subject();
            let fault = if !certificate.can_be_root() || !certificate.allows_cert_sign() {
                "is not a CA that may sign certificates".to_owned()
            } else if certificate.not_after() <= now {
                format!("expired on {}", day(certificate.not_after()))
            } else if certificate.not_before() > now {
                format!("is not valid until {}", day(certificate.not_before()))
            } else if let Some(allowed) = certificate.path_len().filter(|allowed| *allowed < under)
            {
                format!("has a path length of {allowed}, so it allows no further CA below it")
            } else {
                continue;
            };
            return Err(Error::new(format!("{name} {fault}")));
        }
        path.remove(0);
        Ok(path)
    }

    pub(super) fn sign(&self, subject: &str, key: &PublicKey, term: Term) -> Result<Certificate> {
        let no_key = || Error::new("a dry run cannot sign with the parent's key");
        let issuer = Issuer::new(&self.chain[0], self.key.as_ref().ok_or_else(no_key)?)?;
        issuer.sign_ca(subject, key, (term.0, self.capped(term.1)))
    }

    /// Signs `ca` again, with a new expiry date.
    pub fn extend(&self, ca: &Certificate, end: OffsetDateTime) -> Result<Certificate> {
        let (parent, end) = (&self.chain[0], self.capped(end));
        match &self.key {
            Some(key) => Issuer::new(parent, key)?.extend(ca, end),
            None => x509::stand_in(ca, end, Some(parent)),
        }
    }

    fn capped(&self, end: OffsetDateTime) -> OffsetDateTime {
        let ends = self.chain.iter().map(Certificate::not_after);
        ends.fold(end, OffsetDateTime::min)
    }
}

pub fn read_certificates(file: &Path) -> Result<Vec<Certificate>> {
    Certificate::all_from_pem(&read_small_file(file)?)
        .map_err(|cause| Error::new(cause).in_file(file))
}
