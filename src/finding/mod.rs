//! What kpki has to say about a file, a setting or an inventory, under a stable id.
//!
//! The rules here are raised by a command as it works. Those of `verify` are in `rules`, with their checks.

pub mod cis;
pub mod inventory;
pub mod issuing;
pub mod live;
mod log;
mod model;
pub mod probe;
pub mod remote;
mod repair;
mod rule;

pub use log::{Next, Piece, ServerKind, Slot};
pub use model::{Finding, Mending};
pub use repair::{KubeconfigEdit, Reissue, Repair};
pub(crate) use rule::rules;
pub use rule::{Grouping, LogPattern, Rule, Severity, StoreRepair, log};
