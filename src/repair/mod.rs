//! Mends a node's own files, with no store: from findings and requests to mends, and from mends to new files.
//!
//! One fault hides another, so a repair goes in rounds. Each round verifies the files as they would be, and plans
//! more. Nothing is written until no round finds anything to do.

mod address;
mod apply;
mod cas;
mod draft;
mod edit;
mod entitlement;
mod exchange;
mod leaves;
mod mend;
mod node;
mod obstacle;
mod pair_uses;
mod planner;
mod renewals;
mod requests;
pub mod restart;
mod settings;
mod signers;
mod signing;
mod slot;
mod steps;
mod summary;

pub use address::AddressChange;
pub use draft::{Change, Draft};
pub use exchange::{answer, wanted};
pub use mend::Mend;
pub use obstacle::Obstacle;
pub use planner::Planner;
pub use requests::{MatchedOptions, Refusal, Requests};
pub use signers::Supplied;
pub use signing::Signing;
pub use steps::{ManualStep, manual_steps};
