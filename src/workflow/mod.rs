//! What each command does, as its list of steps. Nothing here prints.
//!
//! The comment on a field of a request is the help of its option.

mod adopt;
pub mod approve;
pub mod audit;
pub mod ca;
mod context;
mod converge;
mod custody;
pub mod deploy;
mod destination;
pub mod export;
mod folder_leaves;
pub mod import;
pub mod init;
pub mod issue;
pub mod kubeconfig;
pub mod lookup;
mod new_ca;
mod nodes;
mod outcome;
pub mod passphrase;
pub mod pending;
pub mod repair;
mod restrictions;
pub mod revoke;
pub mod rotation;
mod rotation_gate;
pub mod rotation_run;
mod rotation_stages;
mod selection;
pub mod sign;
pub mod status;
pub mod successors;
pub mod verify;
mod workload_ca;
mod workspace;

pub use context::Context;
pub use new_ca::NewCa;
pub use outcome::{Message, NewKey, Outcome};
pub use selection::Selection;
pub use workspace::Workspace;
