//! The record in the store of what each node and user was last given.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::snapshot::{ETCD_ENV, Placement, Snapshot, Version};
use super::trust::TrustState;
use crate::address::Endpoint;
use crate::authority::Authorities;
use crate::drift::History;
use crate::error::{Error, Result};
use crate::identity::ProfileName;
use crate::paths::RelPath;
use crate::plan::{FolderPlan, Plan};
use crate::principal::Principal;
use crate::project::{State, read_record};
use crate::runbook::Runbook;
use crate::store::{Entry, Store, Transaction};

const RECORD: &str = "deliveries.json";
/// The runbook of a run that has not yet printed it.
pub const UNPRINTED: &str = "untold.json";

#[derive(Debug, Serialize, Deserialize)]
pub struct Deliveries {
    /// As of the last run that covered every folder.
    pub(super) placement: Placement,
    /// The CAs and the endpoint whose tasks are in `owed`, or done.
    pub(super) trust: TrustState,
    pub(super) endpoint: Option<Endpoint>,
    pub(super) owed: Runbook,
    #[serde(rename = "holders")]
    pub(super) principals: BTreeMap<Principal, PrincipalRecord>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PrincipalRecord {
    pub(super) written: BTreeSet<RelPath>,
    /// `None` until a delivery is recorded. The node may have been given its files all the same.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) given: Option<Snapshot>,
    /// On an adopted node, the profiles whose programs still run on another tool's files.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) foreign: BTreeSet<ProfileName>,
}

/// The store as it is now.
#[derive(Clone, Copy)]
pub struct Present<'a> {
    pub store: &'a Store,
    pub plan: &'a Plan<'a>,
    pub authorities: &'a Authorities,
}

impl Deliveries {
    /// `None` for a store that has kept no record so far.
    pub fn load(store: &Store) -> Result<Option<Self>> {
        read_record(store, RECORD).map_err(|error| {
            error.help("restore it from a backup, or delete it, after which every node's files count as not deployed")
        })
    }

    /// Saves the state with it, so that a later loss of the record shows.
    pub fn save(&self, mut state: State, transaction: &Transaction<'_>) -> Result<()> {
        state.records_deliveries = true;
        state.save(transaction)?;
        self.put(transaction)
    }

    pub fn put(&self, transaction: &Transaction<'_>) -> Result<()> {
        let mut json = serde_json::to_vec(self).map_err(Error::new)?;
        json.push(b'\n');
        transaction.put_record(RECORD, json);
        Ok(())
    }

    pub fn principals(&self) -> impl Iterator<Item = &Principal> {
        self.principals.keys()
    }

    /// What the folder holds. A planned file that it has lost counts as what the node has.
    pub(super) fn snapshot(&self, store: &Store, plan: &FolderPlan) -> Result<Snapshot> {
        let folder = store.folder(&plan.principal)?;
        let mut snapshot = Snapshot::empty(&self.placement);
        for path in folder.list()? {
            if let Entry::File(file) = folder.read(&path)? {
                snapshot.put(plan, &path, &file.bytes, Some(file.mode));
            }
        }
        let Some(record) = self.principals.get(&plan.principal) else {
            return Ok(snapshot);
        };
        let given = record.given.as_ref();
        for path in &record.written {
            if plan.file(path).is_some() && !snapshot.files.contains_key(path) {
                let version = given.and_then(|given| given.files.get(path).copied());
                let version = version.unwrap_or(Version::UNKNOWN);
                snapshot.files.insert(path.clone(), version);
                if path.as_str() == ETCD_ENV {
                    snapshot.member = given.and_then(|given| given.member.clone());
                }
            }
        }
        Ok(snapshot)
    }
}

impl History for Deliveries {
    fn written(&self, principal: &Principal) -> Option<&BTreeSet<RelPath>> {
        self.principals.get(principal).map(|record| &record.written)
    }
}

impl Present<'_> {
    /// The inventory's principals that are not revoked.
    pub(super) fn served(&self) -> Vec<Principal> {
        self.authorities.served(self.plan.principals())
    }
}
