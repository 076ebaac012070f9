//! A store that `init` has begun, and how it is removed again.

use std::fs;
use std::path::{Path, PathBuf};

use super::dir::Dir;
use super::layout::{FORMAT, GITIGNORE, LOCK, META};
use super::read::is_initialised;
use crate::error::Result;

/// What `Store::create` made outside `.kpki`, to be removed if it fails.
pub(super) struct Creation {
    /// The root and those above it that were missing, innermost first.
    made_dirs: Vec<PathBuf>,
}

impl Creation {
    /// Call it before the store's folder is made.
    pub(super) fn at(root: &Path) -> Self {
        let is_missing =
            |path: &&Path| !path.as_os_str().is_empty() && matches!(path.try_exists(), Ok(false));
        let missing = root.ancestors().take_while(is_missing);
        let made_dirs = missing.map(Path::to_owned).collect();
        Self { made_dirs }
    }

    /// Makes the root's own name durable.
    pub(super) fn sync_parents(&self, root: &Dir) -> Result<()> {
        let above = self.made_dirs.iter().skip(1).map(PathBuf::as_path);
        let dirs = std::iter::once(root.path()).chain(above);
        // A parent that we may not list cannot be synced, and is no reason to fail.
        dirs.filter_map(|dir| Dir::open(&dir.join("..")).ok())
            .try_for_each(|parent| parent.sync())
    }

    pub(super) fn undo_if_unfinished(&self, root: &Dir, meta: &Dir) {
        // Whatever a failure leaves here, the next `init` clears.
        if matches!(is_initialised(root, meta), Ok(false))
            && clear(root, meta).is_ok()
            && meta.delete(LOCK).is_ok()
        {
            self.remove_empty_dirs(root.path());
        }
    }

    pub(super) fn remove_empty_dirs(&self, root: &Path) {
        for dir in std::iter::once(&root.join(META)).chain(&self.made_dirs) {
            let _ = fs::remove_dir(dir);
        }
    }
}

/// Deletes all that an unfinished `init` wrote, except the lock.
pub(super) fn clear(root: &Dir, meta: &Dir) -> Result<()> {
    // First, or the store would look finished once `CREATING` is gone.
    meta.delete(FORMAT)?;
    for (name, _) in meta.entries()? {
        if name != LOCK {
            meta.delete(name)?;
        }
    }
    root.delete(GITIGNORE)
}
