//! What the inventory's servers are compared with.

use std::collections::HashSet;
use std::time::Duration;

use time::OffsetDateTime;

use crate::authority::Authorities;
use crate::inventory::Inventory;
use crate::store::Store;
use crate::x509::Serial;

pub struct Prober<'a> {
    pub store: &'a Store,
    pub inventory: &'a Inventory,
    pub authorities: &'a Authorities,
    /// The ledger's serials, but for those that kubelets requested for themselves.
    pub issued: HashSet<Serial>,
    pub timeout: Duration,
    pub now: OffsetDateTime,
}
