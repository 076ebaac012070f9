//! Every connection, resolved once: who dials whom by which name, presenting and trusting what.

mod api_dials;
mod clusters;
mod connections;
mod node;
mod own_names;
mod required_sans;
mod rotation;
mod served_names;
mod trust;

use std::collections::HashSet;

use time::OffsetDateTime;

pub use clusters::{cluster_names, split_clusters};
pub use connections::Connection;
pub use node::{CheckedNode, with_nodes};
pub use required_sans::RequiredName;
pub use rotation::{Bundle, Lag, StoreLag};
pub use served_names::ServedNames;
pub use trust::TrustFault;

use crate::authority::Authorities;
use crate::inventory::Inventory;
use crate::location::Location;
use crate::place::Fault;

pub struct Topology<'a> {
    /// One for each client.
    pub connections: Vec<Connection<'a>>,
    pub served_names: Vec<ServedNames<'a>>,
    pub trust_faults: Vec<Fault<TrustFault>>,
    pub lags: Vec<Fault<Lag>>,
}

impl<'a> Topology<'a> {
    /// `foreign` are files that the store already shows to be from another CA.
    pub fn resolve(
        nodes: &'a [CheckedNode<'a>],
        inventory: Option<&Inventory>,
        authorities: Option<&Authorities>,
        foreign: HashSet<Location>,
        now: OffsetDateTime,
    ) -> Self {
        let connections = connections::resolve(nodes);
        let trust = || {
            let lags = rotation::lags(nodes, authorities);
            // The store says which end is behind, and a vote among the nodes could only get that wrong.
            let is_behind = |lag: &&Fault<Lag>| matches!(lag.cause, Lag::BehindStore { .. });
            let behind = lags.iter().filter(is_behind);
            let behind = behind.filter_map(|lag| lag.place.node.as_deref()).collect();
            let faults = trust::faults(nodes, &connections, &behind, foreign, now);
            (faults, lags)
        };
        let names = || served_names::resolve(nodes, &connections, inventory);
        let ((trust_faults, lags), served_names) = rayon::join(trust, names);
        Self {
            connections,
            served_names,
            trust_faults,
            lags,
        }
    }
}
