//! A client of the transit engine of Vault and OpenBao.

mod client;
mod environment;
mod path;
mod reply;
mod transit;

pub use client::Client;
pub use path::{KeyVersion, Segment, TransitPath};
pub use transit::TransitKey;
