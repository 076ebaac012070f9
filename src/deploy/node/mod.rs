//! One node during a deploy: its connection, what is seen on it, and the changes to it.

mod changes;
mod connection;
mod files;
mod foreign_file;
#[cfg(any(fuzzing, test))]
mod fuzzing;
mod health;
mod identity;
mod kubeadm;
mod kubelet;
mod lock;
mod obstacle;
mod state;
mod stop;
mod work;

pub use connection::Node;
#[cfg(any(fuzzing, test))]
pub use fuzzing::fuzz;
pub use kubelet::{Kubelet, key_id_of};
pub use state::State;
pub use stop::Stop;
pub use work::{Part, Work, is_newer_than, signs_with_bundle};

use std::time::Duration;

/// For a script that only reads or writes a few files.
const TIMEOUT: Duration = Duration::from_secs(120);
/// In the node's folder, while a deploy is under way. It holds the lock and the files that were replaced.
const WORK_FOLDER: &str = ".kpki-deploy";
