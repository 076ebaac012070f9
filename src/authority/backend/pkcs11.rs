//! Keys in a PKCS#11 token. The store has each key's URI.

use std::sync::Arc;

use super::key_backend::{
    Backend, Custody, DEFAULT_PREFIX, KeyBackend, KeyFile, KeyRequest, NewKey,
};
use crate::authority::secrets::Secrets;
use crate::error::{Error, Result};
use crate::formats::text::Text;
use crate::identity::CaName;
use crate::wording::quoted;
use crate::x509::{Signer, Token, TokenKey, TokenUri};

pub(super) const CUSTODY: Custody = Custody {
    id: "pkcs11",
    place: "in a PKCS#11 token",
    ending: ".pkcs11",
    can_leave: false,
    is_guarded: true,
};

pub struct Pkcs11 {
    /// Its `object` is the prefix of each key's label, unless it names one key.
    pub uri: TokenUri,
    /// The CA that gets the key which the URI names, if it names one.
    pub key_owner: Option<CaName>,
}

impl Pkcs11 {
    pub(super) fn read(bytes: &[u8], ca: &CaName) -> Result<Option<Backend>> {
        let uri = uri_in(bytes)?;
        let uri = uri.with_object(prefix_beside(&uri, ca).to_owned());
        let key_owner = None;
        Ok(Some(Arc::new(Self { uri, key_owner })))
    }
}

fn uri_in(bytes: &[u8]) -> Result<TokenUri> {
    Text::decode(bytes).map_err(Error::new)?.content.parse()
}

/// The prefix for the keys that follow this key of `ca`, or go with it.
fn prefix_beside<'a>(key: &'a TokenUri, ca: &CaName) -> &'a str {
    (key.object()).map_or(DEFAULT_PREFIX, |label| prefix_of(label, ca))
}

fn key_at(token: &Token, uri: &TokenUri) -> Result<TokenKey> {
    let gone = || Error::new(format!("the PKCS#11 token no longer holds {uri}"));
    token.find_key(uri)?.ok_or_else(gone)
}

impl KeyBackend for Pkcs11 {
    fn custody(&self) -> &'static Custody {
        &CUSTODY
    }

    fn generate(&self, request: &KeyRequest<'_>, secrets: &Secrets) -> Result<NewKey> {
        let token = secrets.token(&self.uri)?;
        let named = token.resolve_key(&self.uri)?;
        let prefix = match &named {
            Some(uri) if self.key_owner.as_ref() == Some(request.ca) => {
                return Ok(NewKey::new(&format!("{uri}\n"), key_at(&token, uri)?));
            }
            Some(uri) => prefix_beside(uri, &CaName::CLUSTER),
            None => self.uri.object().unwrap_or(DEFAULT_PREFIX),
        };
        // The label is derived from the store, so a rerun finds the key of an interrupted run.
        let mut label = format!("{prefix}-{}", request.ca);
        if let Some(history) = request.history {
            label = format!("{label}-{}", history.tag());
        }
        let key = match token.find(&label)? {
            Some(key) if request.history.is_none() => {
                secrets.warn(format!(
                    "The PKCS#11 token already had a key labelled {}, and the {} CA uses it. If another cluster uses that key too, each will accept the other's certificates: then start again with another object= in the URI.",
                    quoted(&label),
                    request.ca
                ));
                key
            }
            Some(key) => key,
            None => token.generate(&label, request.key_type)?,
        };
        Ok(NewKey::new(
            &format!("{}\n", self.uri.with_object(label)),
            key,
        ))
    }

    fn open(&self, file: &KeyFile, secrets: &Secrets) -> Result<Box<dyn Signer>> {
        let uri = uri_in(&file.bytes)?;
        let key = key_at(&secrets.token(&uri)?, &uri);
        Ok(Box::new(key.map_err(|error| error.in_file(&file.path))?))
    }

    fn has(&self, file: &KeyFile) -> bool {
        let token = |uri: &TokenUri| uri.with_object(String::new());
        let wanted_id = self.key_owner.as_ref().and(self.uri.id());
        let is_wanted_key = |stored: &TokenUri| match (wanted_id, stored.id()) {
            (None, _) => true,
            (Some(wanted), Some(id)) => wanted == id,
            (Some(_), None) => stored.object() == self.uri.object(),
        };
        uri_in(&file.bytes).is_ok_and(|uri| token(&uri) == token(&self.uri) && is_wanted_key(&uri))
    }

    fn key_name(&self, file: &KeyFile) -> Option<String> {
        uri_in(&file.bytes).ok()?.object().map(str::to_owned)
    }
}

/// The prefix in a key's label, which is `PREFIX-CA`, or that and a dash and eight hex digits.
fn prefix_of<'a>(name: &'a str, ca: &CaName) -> &'a str {
    let is_tag = |tag: &str| tag.len() == 8 && tag.bytes().all(|byte| byte.is_ascii_hexdigit());
    let untagged = name.rsplit_once('-').filter(|(_, tag)| is_tag(tag));
    let mut candidates = untagged.map(|(rest, _)| rest).into_iter().chain([name]);
    let prefix = candidates.find_map(|name| name.strip_suffix(&format!("-{ca}")));
    prefix.unwrap_or(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_prefix_is_found_whatever_the_ca_is_called() {
        for (name, ca, prefix) in [
            ("prod-etcd", "etcd", "prod"),
            ("my-etcd-etcd-0a1b2c3d", "etcd", "my-etcd"),
            ("kpki-a-a1b2c3d4", "a", "kpki"),
            ("kpki-deadbeef", "deadbeef", "kpki"),
            ("other", "cluster", "other"),
        ] {
            assert_eq!(prefix_of(name, &ca.parse().unwrap()), prefix);
        }
    }
}
