//! Keys in the transit engine of Vault or OpenBao. The store has each key's mount, name and version. It has no
//! address, so that a store from elsewhere cannot say where the operator's token is sent.

use std::sync::Arc;

use super::key_backend::{
    Backend, Custody, DEFAULT_PREFIX, KeyBackend, KeyFile, KeyRequest, NewKey, prefix_of,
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

/// `MOUNT[/PREFIX]`.
pub struct Vault(pub TransitPath);

impl Vault {
    pub(super) fn read(bytes: &[u8], ca: &CaName) -> Result<Option<Backend>> {
        let KeyVersion { mount, key, .. } = key_in(bytes)?;
        let path = format!("{mount}/{}", prefix_of(key.as_str(), ca));
        Ok(Some(Arc::new(Self(path.parse()?))))
    }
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
        let tag = getrandom::u32().map_err(Error::new)?;
        let name = format!("{prefix}-{}-{tag:08x}", request.ca).parse()?;
        let key = TransitKey::generate(client, mount, name, request.key_type)?;
        let json = serde_json::to_string(&key.pinned).map_err(Error::new)?;
        Ok(NewKey::new(&format!("{json}\n"), key))
    }

    fn open(&self, file: &KeyFile, secrets: &Secrets) -> Result<Box<dyn Signer>> {
        Ok(Box::new(TransitKey::open(
            secrets.vault()?,
            key_in(&file.bytes)?,
        )?))
    }

    fn has(&self, file: &KeyFile) -> bool {
        key_in(&file.bytes).is_ok_and(|KeyVersion { mount, key, .. }| {
            let start = match self.0 == mount {
                true => format!("{mount}/{DEFAULT_PREFIX}-"),
                false => format!("{}-", self.0),
            };
            format!("{mount}/{key}").starts_with(&start)
        })
    }

    fn key_name(&self, file: &KeyFile) -> Option<String> {
        Some(key_in(&file.bytes).ok()?.path())
    }
}
