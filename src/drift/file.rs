//! Compares a file that holds no leaf certificate.

use super::comparison::Comparison;
use super::difference::Difference;
use super::model::{Remedy, Verdict};
use crate::authority::Ca;
use crate::error::Result;
use crate::identity::CaName;
use crate::plan::{Artifact, Content, Text};
use crate::store::Entry;
use crate::x509::{Certificate, Material, PrivateKey};

impl Comparison<'_> {
    pub(super) fn file(&self, artifact: &Artifact, entry: &Entry) -> Result<Verdict> {
        let found = entry.bytes().unwrap_or_default();
        let (difference, remedy) = match &artifact.content {
            Content::SignerKey(ca) => (self.signer_key(ca, found)?, Remedy::CopyFromAuthority),
            // Only a run that writes signs the new CRL.
            Content::Crl(ca) if self.stale_crls.contains(ca) => {
                (Some(Difference::Crl), Remedy::CopyFromAuthority)
            }
            content => {
                let wanted = self.inputs.authorities.content_of(content)?;
                if entry.bytes() == Some(&wanted) {
                    return Ok(None);
                }
                let difference = match (content, artifact.authority()) {
                    (Content::Text(text), _) => settings(text, found),
                    (Content::Crl(_), _) | (_, None) => Difference::Crl,
                    (_, Some(ca)) => self.trust(ca, found)?,
                };
                (Some(difference), Remedy::Write(vec![wanted.into()]))
            }
        };
        Ok(difference.map(|difference| (vec![absence(entry).unwrap_or(difference)], remedy)))
    }

    fn signer_key(&self, ca: &CaName, found: &[u8]) -> Result<Option<Difference>> {
        let key = PrivateKey::from_pem(found).ok();
        let public = key.as_ref().map(PrivateKey::public_key);
        let mut trusted = self.inputs.authorities.get(ca)?.public_keys();
        let position = trusted.position(|own| public == Some(own));
        let (ca, is_foreign) = (ca.clone(), position.is_none());
        Ok(match key.filter(|_| position == Some(0)) {
            Some(key) => (key.to_pem().as_bytes() != found).then_some(Difference::Encoding),
            None => Some(Difference::SignerKey { ca, is_foreign }),
        })
    }

    /// For a bundle that is not the one which the store trusts.
    pub(super) fn trust(&self, ca: &CaName, found: &[u8]) -> Result<Difference> {
        let authority = self.inputs.authorities.get(ca)?.ca;
        let is_known = |present: &Certificate| {
            let mut known = authority.into_iter().flat_map(Ca::history);
            known.any(|own| own.public_key() == present.public_key())
        };
        let present = Material::read(found).certificates();
        Ok(Difference::Trust {
            ca: ca.clone(),
            is_foreign: !present.is_empty() && !present.iter().any(is_known),
        })
    }
}

pub(super) fn absence(entry: &Entry) -> Option<Difference> {
    match entry {
        Entry::Missing => Some(Difference::Missing),
        Entry::Irregular(what) => Some(Difference::Irregular(what)),
        Entry::File(_) => None,
    }
}

fn settings(wanted: &Text, found: &[u8]) -> Difference {
    let found = String::from_utf8_lossy(found);
    let in_force = wanted.read_at_every_start(&found);
    if in_force.eq(wanted.read_at_every_start(&wanted.content)) {
        return Difference::FirstStartSettings;
    }
    let added = (wanted.content.lines()).filter(|line| !found.lines().any(|known| known == *line));
    let names = added.map(|line| Some(line.split_once('=')?.0.to_owned()));
    Difference::Settings(names.collect::<Option<_>>().unwrap_or_default())
}
