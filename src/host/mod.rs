//! Where a node's files are read: this machine, another over SSH, or a copy of part of one. Nothing here writes.

mod disk;
mod entry;
mod left_out;
mod listing;
mod node_names;
mod overlay;
mod recognize;
mod source;
mod sources;
mod tree;

pub use entry::{Absence, Content, EntryKind};
pub use left_out::{LeftOut, left_out};
pub use overlay::Overlay;
pub use source::{Shape, Source};
pub use sources::find_sources;
pub use tree::{Host, read_remote_file};
