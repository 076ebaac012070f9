//! Kubelets' certificate signing requests, and what the inventory says of each.

mod policy;
mod queue;
mod refusal;
mod request;

pub use policy::{Grant, Policy, Verdict};
pub use queue::Queue;
pub use refusal::Refusal;
pub use request::{Closure, Purpose, SigningRequest, State, last_refused};
