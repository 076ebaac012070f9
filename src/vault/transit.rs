//! Signing keys that stay in the transit engine.

use std::num::NonZeroU32;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::StatusCode;
use serde_json::json;

use super::client::{Client, Failure, MOUNTS};
use super::path::{KeyVersion, Segment, TransitPath};
use super::reply;
use crate::error::{Error, Result};
use crate::identity::KeyType;
use crate::wording::quoted;
use crate::x509::{KeyKind, PublicKey, Signer};

/// Far below Vault's default limits on a request's size and on the length of a JSON array.
const MAX_BATCH: usize = 500;

pub struct TransitKey {
    client: Arc<Client>,
    pub pinned: KeyVersion,
    latest_version: NonZeroU32,
    age: Age,
    batch_size: AtomicUsize,
    public_key: PublicKey,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Age {
    /// Made in this run.
    New,
    Old,
}

impl Age {
    /// A standby server that answers by itself learns of a new key a moment after the active one. Until then it
    /// answers a read with 404, and a request for a signature with 400.
    fn ask<T>(self, request: impl Fn() -> Result<T, Failure>) -> Result<T, Failure> {
        let is_unknown = |failure: &Failure| {
            matches!(
                failure.status,
                Some(StatusCode::NOT_FOUND | StatusCode::BAD_REQUEST)
            )
        };
        for milliseconds in [100, 400, 1500, 3000] {
            match request() {
                Err(failure) if self == Self::New && is_unknown(&failure) => {
                    sleep(Duration::from_millis(milliseconds))
                }
                answer => return answer,
            }
        }
        request()
    }
}

impl Client {
    /// Splits a path into the transit engine's mount and the prefix below it, if there is one. `vault kv` finds its
    /// mount in the same way.
    pub fn find_mount(&self, path: &TransitPath) -> Result<(TransitPath, Option<Segment>)> {
        let mount: reply::Mount = self.read(&format!("{MOUNTS}{path}"))?;
        let root: TransitPath = mount.path.parse()?;
        if mount.engine != "transit" {
            let cause = format!("{root} in {self} is a {} engine", quoted(&mount.engine));
            return Err(Error::new(cause)
                .help("name a transit engine; `vault secrets enable transit` makes one"));
        }
        if root == *path {
            return Ok((root, None));
        }
        match path
            .as_str()
            .strip_prefix(&format!("{root}/"))
            .map(str::parse)
        {
            Some(Ok(prefix)) => Ok((root, Some(prefix))),
            _ => Err(
                Error::new(format!("{path} is not the mount {root} and one prefix")).help(format!(
                    "give {root}/PREFIX, and put a namespace in VAULT_NAMESPACE"
                )),
            ),
        }
    }
}

impl TransitKey {
    /// By Vault's defaults, the key cannot be exported, backed up in plain text or deleted.
    pub fn generate(
        client: Arc<Client>,
        mount: TransitPath,
        key: Segment,
        key_type: KeyType,
    ) -> Result<Self> {
        let version = NonZeroU32::MIN;
        let pinned = KeyVersion {
            mount,
            key,
            version,
        };
        // kpki's names for the key types are Vault's too.
        client.create(&pinned.path(), &json!({"type": key_type}))?;
        Self::read(client, pinned, Age::New)
    }

    pub fn open(client: Arc<Client>, pinned: KeyVersion) -> Result<Self> {
        Self::read(client, pinned, Age::Old)
    }

    fn read(client: Arc<Client>, pinned: KeyVersion, age: Age) -> Result<Self> {
        let (path, version) = (pinned.path(), pinned.version);
        let key: reply::Key = age.ask(|| client.read(&path)).map_err(|failure| match failure.status {
            Some(StatusCode::NOT_FOUND) if age == Age::Old => Error::new(format!("{client} has no key {path}"))
                .help("check VAULT_ADDR and VAULT_NAMESPACE; if the engine was moved, change the mount in the store's .vault files; if the key is lost, replace the CA with `kpki ca rotate run`"),
            _ => failure.error,
        })?;
        let latest_version = key.latest_version;
        let public_key = key.public_key(version);
        let Some(public_key) = public_key.filter(|_| key.min_encryption_version <= version.get())
        else {
            return Err(unusable(&pinned, latest_version));
        };
        Ok(Self {
            client,
            pinned,
            latest_version,
            age,
            batch_size: MAX_BATCH.into(),
            public_key,
        })
    }

    /// For a key that someone has rotated in Vault.
    pub fn warning(&self) -> Option<String> {
        let (path, version, latest) =
            (self.pinned.path(), self.pinned.version, self.latest_version);
        (latest > version).then(|| format!(
            "{path} was rotated in Vault to version {latest}. That does not replace a CA, so kpki goes on signing with version {version}. To replace the CA, run `kpki ca rotate run`."
        ))
    }

    fn sign_batch(&self, messages: &[&[u8]]) -> Result<Vec<Vec<u8>>, Failure> {
        let KeyVersion {
            mount,
            key,
            version,
        } = &self.pinned;
        let inputs = messages
            .iter()
            .map(|it| json!({"input": BASE64_STANDARD.encode(it)}));
        let is_p384 = self.public_key.kind() == KeyKind::P384;
        let request = json!({
            "key_version": version,
            "hash_algorithm": if is_p384 { "sha2-384" } else { "sha2-256" },
            // Only RSA keys heed this. Their default is PSS.
            "signature_algorithm": "pkcs1v15",
            "batch_input": Vec::from_iter(inputs),
        });
        let (client, path) = (&self.client, format!("{mount}/sign/{key}"));
        let reply::Batch { batch_results } = self.age.ask(|| client.write(&path, &request))?;
        let wrong = |fault: &str| Error::new(format!("{client} answered {path} with {fault}"));
        if batch_results.len() != messages.len() {
            let (given, asked) = (batch_results.len(), messages.len());
            return Err(wrong(&format!("{given} signatures for {asked} messages")).into());
        }
        let checked = |(result, message): (reply::Signed, &&[u8])| match (
            &result.error,
            result.signature(),
        ) {
            (Some(cause), _) if !cause.is_empty() => {
                Err(wrong(&format!("an error: {}", client.shown(cause))))
            }
            (_, Some(signature)) if self.public_key.has_signed(message, &signature) => {
                Ok(signature)
            }
            _ => Err(wrong(&format!(
                "a signature that version {version} of the key did not make"
            ))),
        };
        let results = batch_results.into_iter().zip(messages);
        Ok(results.map(checked).collect::<Result<_>>()?)
    }
}

fn unusable(pinned: &KeyVersion, latest: NonZeroU32) -> Error {
    let (path, version) = (pinned.path(), pinned.version);
    if latest <= version {
        return Error::new(format!(
            "{path} in Vault has no signing key of version {version}"
        ))
        .help("if the key was replaced, replace the CA with `kpki ca rotate run`");
    }
    let cause = format!(
        "{path} was rotated in Vault to version {latest}, and Vault no longer signs with version {version}, which is the CA's key"
    );
    Error::new(cause).help(format!(
        "allow it again with `vault write {path}/config min_decryption_version={version} min_encryption_version={version}`; if it was trimmed, replace the CA with `kpki ca rotate run`"
    ))
}

impl Signer for TransitKey {
    fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        Ok(self.sign_batch(&[message])?.concat())
    }

    fn sign_all(&self, messages: &[&[u8]]) -> Result<Vec<Vec<u8>>> {
        let mut signatures = Vec::with_capacity(messages.len());
        while let rest @ [_, ..] = &messages[signatures.len()..] {
            let size = rest.len().min(self.batch_size.load(Ordering::Relaxed));
            match self.sign_batch(&rest[..size]) {
                Ok(batch) => signatures.extend(batch),
                // A listener's limits, or an audit device that cannot take the entry, answer so.
                Err(Failure {
                    status: Some(StatusCode::PAYLOAD_TOO_LARGE | StatusCode::INTERNAL_SERVER_ERROR),
                    ..
                }) if size > 1 => {
                    self.batch_size
                        .fetch_min(size.div_ceil(4), Ordering::Relaxed);
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        Ok(signatures)
    }
}
