//! Changes to a node's own files, which lie in no store. docs/repair.md has the guarantees.
//!
//! A repair writes a journal and the old files to `staging`, and each new file under a hidden name beside its
//! target. Renaming `staging` to `applying` commits it. The next run removes a repair that was not committed, and
//! finishes one that was.

mod backend;
mod commit;
mod files;
mod journal;
mod local;
mod node_folder;
mod over_ssh;
mod unrestarted;

pub use files::{FileChange, FileVersion, Permissions};
pub use journal::Journal;
pub use node_folder::NodeFolder;
