//! Keys in a PKCS#11 token. The store has each key's URI.

use std::sync::Arc;

use super::key_backend::{
    Backend, Custody, DEFAULT_PREFIX, KeyBackend, KeyFile, KeyRequest, NewKey, prefix_of,
};
use crate::authority::secrets::Secrets;
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::x509::{Signer, TokenUri};

pub(super) const CUSTODY: Custody = Custody {
    id: "pkcs11",
    place: "in a PKCS#11 token",
    ending: ".pkcs11",
    can_leave: false,
    is_guarded: true,
};

/// The URI's `object` is the prefix of each key's label.
pub struct Pkcs11(pub TokenUri);

impl Pkcs11 {
    pub(super) fn read(bytes: &[u8], ca: &CaName) -> Result<Option<Backend>> {
        let uri = uri_in(bytes)?;
        let prefix = uri
            .object()
            .map_or(DEFAULT_PREFIX, |label| prefix_of(label, ca));
        Ok(Some(Arc::new(Self(uri.with_object(prefix.to_owned())))))
    }
}

fn uri_in(bytes: &[u8]) -> Result<TokenUri> {
    String::from_utf8_lossy(bytes).parse()
}

impl KeyBackend for Pkcs11 {
    fn custody(&self) -> &'static Custody {
        &CUSTODY
    }

    fn generate(&self, request: &KeyRequest<'_>, secrets: &Secrets) -> Result<NewKey> {
        // The label is derived from the store, so a rerun finds the key of an interrupted run.
        let prefix = self.0.object().unwrap_or(DEFAULT_PREFIX);
        let mut label = format!("{prefix}-{}", request.ca);
        if let Some(history) = request.history {
            label = format!("{label}-{}", history.tag());
        }
        let token = secrets.token(&self.0)?;
        let generate = || token.generate(&label, request.key_type);
        let key = token.find(&label)?.map_or_else(generate, Ok)?;
        Ok(NewKey::new(
            &format!("{}\n", self.0.with_object(label)),
            key,
        ))
    }

    fn open(&self, file: &KeyFile, secrets: &Secrets) -> Result<Box<dyn Signer>> {
        let uri = uri_in(&file.bytes)?;
        let gone =
            || Error::new(format!("the PKCS#11 token no longer holds {uri}")).in_file(&file.path);
        Ok(Box::new(
            secrets.token(&uri)?.find_key(&uri)?.ok_or_else(gone)?,
        ))
    }

    fn has(&self, file: &KeyFile) -> bool {
        let token = |uri: &TokenUri| uri.with_object(String::new());
        uri_in(&file.bytes).is_ok_and(|uri| token(&uri) == token(&self.0))
    }

    fn key_name(&self, file: &KeyFile) -> Option<String> {
        uri_in(&file.bytes).ok()?.object().map(str::to_owned)
    }
}
