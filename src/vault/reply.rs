//! The parts of Vault's answers that kpki reads.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;

use crate::x509::{Material, PublicKey};

#[derive(Deserialize)]
pub struct Success<T> {
    pub data: T,
}

#[derive(Deserialize, Default)]
pub struct Errors {
    errors: Vec<String>,
}

impl Errors {
    /// On one line. Vault joins several errors into a list with a bullet for each.
    pub fn sentence(&self) -> String {
        let lines = self.errors.iter().flat_map(|error| {
            let bullets = Vec::from_iter(error.split("\n\t* ").skip(1));
            let whole = bullets.is_empty().then_some(error.as_str());
            bullets.into_iter().chain(whole).map(str::trim)
        });
        Vec::from_iter(lines).join("; ")
    }
}

#[derive(Deserialize)]
pub struct Mount {
    /// With a slash at its end.
    pub path: String,
    #[serde(rename = "type")]
    pub engine: String,
}

#[derive(Deserialize)]
pub struct Key {
    /// By version. A symmetric key has only a time here.
    keys: BTreeMap<String, Value>,
    pub latest_version: NonZeroU32,
    /// It also applies to signing.
    pub min_encryption_version: u32,
}

impl Key {
    pub fn public_key(&self, version: NonZeroU32) -> Option<PublicKey> {
        let pem = self.keys.get(&version.to_string())?["public_key"].as_str()?;
        Material::read(pem.as_bytes()).public_keys().next().cloned()
    }
}

#[derive(Deserialize)]
pub struct Batch {
    pub batch_results: Vec<Signed>,
}

/// The status is 200 even if every item has failed.
#[derive(Deserialize)]
pub struct Signed {
    signature: Option<String>,
    pub error: Option<String>,
}

impl Signed {
    /// Vault writes `vault:vVERSION:BASE64`.
    pub fn signature(&self) -> Option<Vec<u8>> {
        let (_, encoded) = self.signature.as_ref()?.rsplit_once(':')?;
        BASE64_STANDARD.decode(encoded).ok()
    }
}
