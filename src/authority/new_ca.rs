//! Creates a CA's key and certificate, self-signed or under a parent.

use time::{Duration, OffsetDateTime};

use super::backend::{Backend, KeyRequest};
use super::ca::{Ca, Generation};
use super::key::SigningKey;
use super::parent::Parent;
use super::secrets::Secrets;
use crate::error::Result;
use crate::identity::{CaName, KeyType};
use crate::lifetime::Lifetime;
use crate::x509::{Certificate, Fingerprint, self_signed_ca};

pub struct CaBuilder<'a> {
    pub backend: &'a Backend,
    pub parent: Option<&'a Parent>,
    pub key_type: KeyType,
    pub validity: Lifetime,
    pub now: OffsetDateTime,
    pub secrets: &'a Secrets,
}

impl CaBuilder<'_> {
    /// `previous` is the CA as it is now, if this generation is to succeed it.
    pub fn build(&self, name: &CaName, previous: Option<&Ca>) -> Result<Generation> {
        let request = KeyRequest {
            ca: name,
            key_type: self.key_type,
            history: previous.map(history_fingerprint),
        };
        let key = self.backend.generate(&request, self.secrets)?;
        let key = SigningKey::new(self.backend.clone(), key);
        let (mut start, end) = self.validity.term_from(self.now);
        // These are kubeadm's names.
        let mut subject = match *name == CaName::CLUSTER {
            true => "kubernetes".to_owned(),
            // With a successor's tag, that makes the 64 characters that RFC 5280 allows.
            false => format!("{:.52}-ca", name.as_str()),
        };
        if let Some(previous) = previous {
            // Servers announce the CAs that they trust by name alone, so a successor needs its own.
            subject = format!("{subject}-{}", key.public_key.fingerprint().tag());
            // A later start date shows in any copy of the two which is newer.
            let starts = previous.trusted().map(Certificate::not_before);
            let latest = starts.max().map_or(start, |old| old + Duration::SECOND);
            start = start.max(latest).min(self.now);
        }
        let certificate = match self.parent {
            Some(parent) => parent.sign(&subject, &key.public_key, (start, end))?,
            None => self_signed_ca(&subject, (start, end), key.unlock(self.secrets)?)?,
        };
        Ok(Generation {
            key,
            certificate,
            parents: self.parent.map_or(Vec::new(), |own| own.chain.clone()),
        })
    }
}

fn history_fingerprint(ca: &Ca) -> Fingerprint {
    Fingerprint::of(&Vec::from_iter(
        ca.history().flat_map(Certificate::der).copied(),
    ))
}
