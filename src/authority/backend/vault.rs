//! Keys in the transit engine of Vault or OpenBao. The store has each key's mount, name and version. It has no
//! address, so that a store from elsewhere cannot say where the operator's token is sent.

use std::sync::Arc;

use super::key_backend::{
    Backend, Custody, DEFAULT_PREFIX, KeyBackend, KeyFile, KeyRequest, NewKey,
};
use crate::authority::secrets::Secrets;
use crate::error::{Error, Result};
use crate::formats::text::from_json;
use crate::identity::CaName;
use crate::vault::{KeyVersion, Segment, TransitKey, TransitPath};
use crate::x509::Signer;

pub(super) const CUSTODY: Custody = Custody {
    id: "vault",
    place: "in Vault",
    ending: ".vault",
    can_leave: false,
    is_guarded: true,
};

/// After the prefix in a key's name. With one dash, a policy for `prod-*` would cover the keys of `prod-eu` too.
const SEPARATOR: &str = "--";

/// `MOUNT[/PREFIX]`.
pub struct Vault(pub TransitPath);

impl Vault {
    pub(super) fn read(bytes: &[u8], _: &CaName) -> Result<Option<Backend>> {
        let key = key_in(bytes)?;
        let path = format!("{}/{}", key.mount, prefix_of(&key));
        Ok(Some(Arc::new(Self(path.parse()?))))
    }
}

fn prefix_of(key: &KeyVersion) -> &str {
    let parts = key.key.as_str().split_once(SEPARATOR);
    parts.map_or(DEFAULT_PREFIX, |(prefix, _)| prefix)
}

fn key_in(bytes: &[u8]) -> Result<KeyVersion> {
    from_json(bytes).map_err(|cause| Error::new(format!("damaged: {cause}")))
}

impl KeyBackend for Vault {
    fn custody(&self) -> &'static Custody {
        &CUSTODY
    }

    /// The name ends in a random tag. Two clusters with one prefix would otherwise share their CAs' keys, and
    /// each would accept the other's administrators.
    fn generate(&self, request: &KeyRequest<'_>, secrets: &Secrets) -> Result<NewKey> {
        let client = secrets.vault()?;
        let (mount, prefix) = client.find_mount(&self.0)?;
        let prefix = prefix.as_ref().map_or(DEFAULT_PREFIX, Segment::as_str);
        if prefix.contains(SEPARATOR) {
            let cause = format!(
                "the prefix {prefix} has two dashes in a row, which in a key's name mark the prefix's end"
            );
            return Err(Error::new(cause));
        }
        let tag = getrandom::u32().map_err(Error::new)?;
        let name = format!("{prefix}{SEPARATOR}{}-{tag:08x}", request.ca).parse()?;
        let key = TransitKey::generate(client, mount, name, request.key_type)?;
        let json = serde_json::to_string(&key.pinned).map_err(Error::new)?;
        Ok(NewKey::new(&format!("{json}\n"), key))
    }

    fn open(&self, file: &KeyFile, secrets: &Secrets) -> Result<Box<dyn Signer>> {
        let key = TransitKey::open(secrets.vault()?, key_in(&file.bytes)?)?;
        key.warning()
            .into_iter()
            .for_each(|text| secrets.warn(text));
        Ok(Box::new(key))
    }

    fn has(&self, file: &KeyFile) -> bool {
        key_in(&file.bytes).is_ok_and(|key| match self.0 == key.mount {
            true => prefix_of(&key) == DEFAULT_PREFIX,
            false => self.0.as_str() == format!("{}/{}", key.mount, prefix_of(&key)),
        })
    }

    fn key_name(&self, file: &KeyFile) -> Option<String> {
        Some(key_in(&file.bytes).ok()?.path())
    }
}
