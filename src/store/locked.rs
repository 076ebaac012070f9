//! A store that is open for writing.

use std::ops::Deref;
use std::path::Path;

use super::creation::Creation;
use super::dir::Dir;
use super::give_back::give_back;
use super::layout::{CREATING, LOCK};
use super::read::{Store, check_format, no_store, open_dirs};
use super::{lock, swap};
use crate::error::{Error, Result};

/// A store that no other run reads or writes until this is dropped.
pub struct LockedStore {
    pub(super) store: Store,
    /// Set by `Store::create`.
    pub(super) creation: Option<Creation>,
}

impl Store {
    /// Opens a store for writing, and tidies up after an interrupted run.
    pub fn lock(dir: &Path) -> Result<LockedStore> {
        let (mut root, mut meta) = open_dirs(dir)?;
        // A store may be in a mount point that root owns.
        root.owner = root.other_owner()?.or(meta.other_owner()?);
        meta.owner = root.owner;
        if !meta.has(LOCK)? {
            // Not even a lock file is added to a store that will be refused.
            check_format(&root, &meta)?;
        }
        let lock = lock::exclusive(&meta)?.ok_or_else(|| no_store(dir))?;
        check_format(&root, &meta)?;
        swap::settle(&root, &meta)?;
        give_back(&root)?;
        if meta.has(CREATING)? {
            root.sync()?;
            meta.delete(CREATING)?;
        }
        let (store, creation) = (Store::new(root, meta, Some(lock)), None);
        Ok(LockedStore { store, creation })
    }
}

/// While this lives, no other deploy runs from the store. Other commands still do.
pub struct DeployLock {
    _folder: Dir,
}

impl Store {
    pub fn lock_for_deploy(dir: &Path) -> Result<DeployLock> {
        let (_, meta) = open_dirs(dir)?;
        match lock::try_folder(&meta)? {
            true => Ok(DeployLock { _folder: meta }),
            false => Err(Error::new("another deploy is running from this store")
                .in_file(dir)
                .help("wait until it has ended")),
        }
    }
}

impl Deref for LockedStore {
    type Target = Store;

    fn deref(&self) -> &Store {
        &self.store
    }
}

impl Drop for LockedStore {
    fn drop(&mut self) {
        if let Some(creation) = &self.creation {
            creation.undo_if_unfinished(&self.store.root, &self.store.meta);
        }
    }
}
