//! The steps inside the cluster. Each does no harm when it is done twice.

pub mod ca_bundles;
pub mod config_maps;
pub mod nodes;
pub mod pods;
pub mod rbac;
pub mod secrets;
pub mod tls_secrets;

use serde_json::Value;
use time::OffsetDateTime;

use crate::kube::{items, time_of};

/// By the API server's clock. An object that does not say counts as written now.
fn written_at(object: &Value) -> OffsetDateTime {
    let times =
        items(&object["metadata"]["managedFields"]).filter_map(|entry| time_of(&entry["time"]));
    times.max().unwrap_or_else(OffsetDateTime::now_utc)
}
