//! Nodes and their leases.

use std::collections::HashMap;

use time::{Duration, OffsetDateTime};

use crate::error::Result;
use crate::kube::{Client, Failure, items, text, time_of};
use crate::principal::NodeName;
use crate::wording::listed;

const LEASES: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases";
/// The kubelet's default nodeLeaseDurationSeconds. It renews its lease four times as often.
pub const LEASE_DURATION: Duration = Duration::seconds(40);

/// When the kubelet last renewed its lease, by its own clock.
pub fn lease_time(api: &Client, node: &NodeName) -> Result<Option<OffsetDateTime>, Failure> {
    let lease = api.get(&format!("{LEASES}/{node}"))?;
    Ok(lease.and_then(|lease| time_of(&lease["spec"]["renewTime"])))
}

/// When the kubelet last wrote to the API, by its own clock. A new one has no lease until 10 s after it has
/// registered (`newLease` in k8s.io/component-helpers/apimachinery/lease waits for the Node), so then its Node tells.
pub fn heartbeat(api: &Client, node: &NodeName) -> Result<Option<OffsetDateTime>, Failure> {
    if let Some(time) = lease_time(api, node)? {
        return Ok(Some(time));
    }
    let node = api.get(&format!("/api/v1/nodes/{node}"))?;
    let conditions = node
        .iter()
        .flat_map(|it| items(&it["status"]["conditions"]));
    let times = conditions.filter_map(|it| time_of(&it["lastHeartbeatTime"]));
    // These are cut to whole seconds, and a kubelet may register in the second in which it starts.
    Ok(times
        .max()
        .map(|time| time.saturating_add(Duration::SECOND)))
}

pub fn lease_times(api: &Client) -> Result<HashMap<String, OffsetDateTime>, Failure> {
    let leases = api.list(LEASES, |lease| {
        Some((
            text(&lease["metadata"]["name"]).to_owned(),
            time_of(&lease["spec"]["renewTime"])?,
        ))
    })?;
    Ok(leases.into_iter().collect())
}

/// A kubelet that still runs would register again, so its Node is left for a person.
pub fn delete_stopped(api: &Client, nodes: &[NodeName]) -> Result<Option<String>> {
    let mut running = Vec::new();
    for node in nodes {
        match lease_time(api, node)?
            .is_some_and(|time| OffsetDateTime::now_utc() - time < LEASE_DURATION)
        {
            true => running.push(node),
            false => api.delete(&format!("/api/v1/nodes/{node}"))?,
        }
    }
    Ok((!running.is_empty()).then(|| format!("The kubelet still runs on {}. Drain the node and stop its kubelet. Then delete the Node, or deploy again a minute later.", listed(running))))
}
