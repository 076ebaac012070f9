//! Repairs what `drift` found: checks that it may, lists the changes, and makes the new files.

mod change;
mod notices;
mod reconciler;
mod stage;

pub use change::{Action, Change};
pub use notices::dropped_by_adoption;
pub use reconciler::{Reconciler, key_cannot_leave};
