//! The programs on a node that is reached over SSH: what runs them, whether they are healthy, and their restart.

mod discover;
mod health;
mod restart;
mod service;

#[cfg(any(fuzzing, test))]
pub use discover::fuzz;
pub use discover::{STATIC_UID_DIGITS, Services, discover, epoch_time, start_ticks};
pub use health::{Answer, Check, Pair, Request, Unhealthy};
pub use restart::{RestartError, Restarter};
pub use service::{Service, Supervisor};
