//! Who can get in: each certificate that a trusted CA signed, how much it can do, and what became of it.

mod benchmark;
mod claims;
mod credential;
mod dials;
mod filter;
mod history;
mod inferred;
mod limits;
mod rank;
mod scanned;
mod summary;
mod trust;

pub use benchmark::recommendations;
pub use claims::{Basis, Claims};
pub use credential::{Credential, Holders, State};
pub use dials::{Check, Diagram, Group, ServiceDials};
pub use filter::Filter;
pub use history::{IssuingRun, history};
pub use inferred::inferred;
pub use limits::Limit;
pub use rank::Rank;
pub use scanned::{KeyHolders, Scanned};
pub use summary::{Section, identity, sections};
pub use trust::{Acceptors, TrustedCa};
