//! What a store remembers between runs, in `.kpki/state.json`.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use time::OffsetDateTime;

use crate::address::{Endpoint, San};
use crate::error::{Error, Result};
use crate::formats::text::from_json;
use crate::identity::{KeyType, ProfileName};
use crate::inventory::{Edition, Inventory};
use crate::store::{Store, Transaction};

const RECORD: &str = "state.json";

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct State {
    /// The `cluster.name` first issued.
    pub cluster: Option<String>,
    /// `None` if the last one came from a pipe.
    pub inventory: Option<Reference>,
    /// The rules by which it is read, which are those of the first `issue`.
    pub inventory_edition: Edition,
    pub profile_folder: Option<Reference>,
    /// Every profile ever issued.
    pub profiles: BTreeSet<ProfileName>,
    /// The defaults of the inventory keys of these names.
    pub key_type: KeyType,
    pub csr_signer: bool,
    pub kubeadm: bool,
    /// Whether its CAs came from a cluster that another tool built.
    pub adopted: bool,
    /// That cluster's etcd has a CA whose key was not available to adopt.
    pub etcd_is_foreign: bool,
    /// The adopted cluster's API server SANs, until its first certificates are issued.
    pub adopted_sans: Vec<San>,
    /// The same for its etcd members.
    pub adopted_etcd_sans: Vec<San>,
    /// The server in the adopted cluster's admin kubeconfig.
    pub adopted_endpoint: Option<Endpoint>,
    /// As last issued. They are in the same record as the next field, so that an interrupted run cannot lose one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_addresses: Option<ApiAddresses>,
    /// What clients dialed before the endpoint changed, until all have moved. The inventory may still name some.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub former_endpoints: Vec<Endpoint>,
    /// Whether the workloads CA has signed a workload, so that its loss is not taken for a first use.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_workload_ca: bool,
    /// Whether `deliveries.json` was ever written.
    pub records_deliveries: bool,
    /// When the ledger was last found to lack certificates. It may lack others from before then.
    #[serde(with = "time::serde::rfc3339::option")]
    pub ledger_gap: Option<OffsetDateTime>,
    /// Digests of the CA keys that were trusted when the ledger began to name each certificate's signer. A line
    /// that names none is from one of these, or from a key that was retired before.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_ca_keys: Option<BTreeSet<u64>>,
    /// When certificates were last issued, used to detect a clock that is behind.
    #[serde(with = "time::serde::rfc3339::option")]
    pub last_issued: Option<OffsetDateTime>,
}

/// Where clients reach the API servers as a whole.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct ApiAddresses {
    pub endpoint: Endpoint,
    pub vips: Vec<Endpoint>,
}

/// A path outside the store that is still found when the store moves, alone or with it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Reference {
    from_store: PathBuf,
    pub absolute: PathBuf,
}

impl State {
    pub fn load(store: &Store) -> Result<Self> {
        read_record(store, RECORD)?
            .ok_or_else(|| lost(store, RECORD, "the store's state is missing"))
    }

    pub fn save(&self, transaction: &Transaction<'_>) -> Result<()> {
        put_record(transaction, RECORD, self)
    }
}

impl ApiAddresses {
    pub fn of(Inventory { cluster, .. }: &Inventory) -> Self {
        let vips = cluster.vips.iter();
        Self {
            endpoint: cluster.endpoint.value.clone(),
            vips: (vips.map(|vip| Endpoint::of_ip(vip.value, cluster.api_port))).collect(),
        }
    }
}

pub fn read_record<T: DeserializeOwned>(store: &Store, name: &str) -> Result<Option<T>> {
    let damaged = |cause| lost(store, name, &format!("damaged: {cause}"));
    let parse = |bytes: Vec<u8>| from_json(&bytes).map_err(damaged);
    store.read_record(name)?.map(parse).transpose()
}

fn lost(store: &Store, record: &str, cause: &str) -> Error {
    let error = Error::new(cause).in_file(store.record_path(record));
    error.help("restore it from a backup")
}

pub fn put_record(transaction: &Transaction<'_>, name: &str, value: &impl Serialize) -> Result<()> {
    let mut json = serde_json::to_vec_pretty(value).map_err(Error::new)?;
    json.push(b'\n');
    transaction.put_record(name, json);
    Ok(())
}

impl Reference {
    /// `None` for what cannot be read again, such as a pipe.
    pub fn new(path: &Path, store: &Path) -> Option<Self> {
        let is_special = path.starts_with("/dev") || path.starts_with("/proc");
        if is_special || !(path.is_file() || path.is_dir()) {
            return None;
        }
        let absolute = without_linked_folders(path).filter(|path| path.to_str().is_some())?;
        let store = store.canonicalize().ok()?;
        let pairs = store.components().zip(absolute.components());
        let shared = pairs.take_while(|(a, b)| a == b).count();
        let up = (shared..store.components().count()).map(|_| Component::ParentDir);
        Some(Self {
            from_store: up.chain(absolute.components().skip(shared)).collect(),
            absolute,
        })
    }

    /// The path is relative to the working directory if it is below it.
    pub fn find(&self, store: &Path) -> Option<PathBuf> {
        let candidates = [store.join(&self.from_store), self.absolute.clone()];
        let found = without_linked_folders(candidates.iter().find(|path| path.exists())?)?;
        match found.strip_prefix(std::env::current_dir().unwrap_or_default()) {
            Ok(below) if !below.as_os_str().is_empty() => Some(below.to_owned()),
            _ => Some(found),
        }
    }
}

/// The file itself may be a link, which the operator can point elsewhere.
fn without_linked_folders(path: &Path) -> Option<PathBuf> {
    let absolute = std::path::absolute(path).ok()?;
    match (absolute.parent(), absolute.file_name()) {
        (Some(folder), Some(name)) => Some(folder.canonicalize().ok()?.join(name)),
        _ => absolute.canonicalize().ok(),
    }
}
