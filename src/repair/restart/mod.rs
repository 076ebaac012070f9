//! Which programs must restart for the files that changed, and how.

mod commands;
mod local;
mod outcome;
mod over_ssh;
mod plan;
mod processes;
mod reads;
mod systemd;

pub use local::run;
pub use outcome::Outcome;
pub use over_ssh::{observe, run_over_ssh};
pub use plan::{Daemon, Restart, arrange, daemons, keeps_running};
pub use processes::started;
pub use reads::Need;
