//! A small client of the Kubernetes API. Objects are JSON values.

pub mod callers;
mod client;
mod context;
mod credentials;
mod exec;
mod fields;
mod named_file;
mod pruned;
mod watch;

pub use client::{Client, Failure, Route};
pub use context::Context;
pub use credentials::Credentials;
pub use exec::Plugin;
pub use fields::{decoded, items, name_of, text, time_of};
