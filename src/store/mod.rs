//! The store on disk: lock, stage, commit. It knows bytes and paths only, and is
//! the only code that writes there. docs/store.md has the layout and guarantees.

mod create;
mod creation;
mod dir;
mod folder;
mod give_back;
mod in_place;
mod layout;
mod ledger;
mod limit;
mod lock;
mod locked;
mod output;
mod owner;
mod read;
mod stage;
mod swap;
mod sys;
mod transaction;
mod untrusted;

pub use folder::{Entry, Folder, StoredFile};
pub use in_place::{FileChange, FileVersion, Journal, NodeFolder, Permissions};
pub use limit::FileKind;
pub use locked::LockedStore;
pub use output::{create_file, create_folder, write_private_file, write_public_file};
pub use read::Store;
pub use stage::FolderEdit;
pub use transaction::Transaction;

#[cfg(test)]
mod tests;
