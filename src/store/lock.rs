//! One writer or many readers. The kernel drops a lock when its process ends,
//! so none is ever stale.

use std::fs::File;
use std::io::Write;
use std::ops::Deref;
use std::path::Path;

use rustix::fs::{AtFlags, FlockOperation, OFlags};
use rustix::io::{Errno, retry_on_intr};

use super::create::Creation;
use super::dir::{Dir, Found, mode};
use super::folder::permission_bits;
use super::layout::{CREATING, LOCK, PRIVATE_FILE};
use super::owner::{self, Owner};
use super::read::{Store, check_format, no_store, open_dirs};
use super::swap;
use super::transaction::Transaction;
use crate::error::Error;

/// A store that no other run reads or writes until this is dropped.
pub struct LockedStore {
    pub(super) store: Store,
    /// Set by `Store::create`.
    pub(super) creation: Option<Creation>,
}

impl Store {
    /// Opens a store for writing, and tidies up after a run that was cut short.
    pub fn lock(dir: &Path) -> Result<LockedStore, Error> {
        let (root, meta) = open_dirs(dir)?;
        let owner = match Owner::other_than_root(&root)? {
            // A store may lie in a mount point of root's.
            None => Owner::other_than_root(&meta)?,
            owner => owner,
        };
        let (root, meta) = (root.owned_by(owner), meta.owned_by(owner));
        if !meta.has(LOCK)? {
            // Not even a lock file is added to a store that will be refused.
            check_format(&root, &meta)?;
        }
        let lock = exclusive(&meta)?.ok_or_else(|| no_store(dir))?;
        check_format(&root, &meta)?;
        swap::settle(&root, &meta)?;
        owner::mend(&root)?;
        if meta.has(CREATING)? {
            root.sync()?;
            meta.delete(CREATING)?;
        }
        let store = Store {
            root,
            meta,
            displaced: None,
            _lock: Some(lock),
        };
        Ok(LockedStore {
            store,
            creation: None,
        })
    }
}

impl LockedStore {
    /// Starts a change. Only one may be open at a time.
    pub fn begin(&self) -> Transaction<'_> {
        Transaction::new(self)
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

/// `None` where there is no lock to take, as on a backup or some network mounts.
pub(super) fn shared(meta: &Dir) -> Result<Option<File>, Error> {
    let Found::Expected((file, _)) = meta.find_file(LOCK, OFlags::RDONLY)? else {
        return Ok(None);
    };
    let taken = take(
        meta,
        &file,
        FlockOperation::NonBlockingLockShared,
        FlockOperation::LockShared,
    );
    Ok(taken.is_ok().then_some(file))
}

/// `None` if the run that we waited for was a failed `init`, which took the store away.
pub(super) fn exclusive(meta: &Dir) -> Result<Option<File>, Error> {
    let Some((file, held)) = meta.file(LOCK, OFlags::RDWR | OFlags::CREATE)? else {
        return Ok(None);
    };
    meta.give_if_roots(LOCK, &file, &held)?;
    let failed = |errno| meta.failure("lock the store", LOCK, errno);
    if permission_bits(&held) & PRIVATE_FILE != PRIVATE_FILE {
        rustix::fs::fchmod(&file, mode(PRIVATE_FILE)).map_err(failed)?;
    }
    take(
        meta,
        &file,
        FlockOperation::NonBlockingLockExclusive,
        FlockOperation::LockExclusive,
    )
    .map_err(failed)?;
    match rustix::fs::statat(meta.fd(), LOCK, AtFlags::SYMLINK_NOFOLLOW) {
        Ok(current) => Ok((current.st_ino == held.st_ino).then_some(file)),
        Err(Errno::NOENT) => Ok(None),
        Err(errno) => Err(failed(errno)),
    }
}

fn take(
    meta: &Dir,
    file: &File,
    at_once: FlockOperation,
    waiting: FlockOperation,
) -> rustix::io::Result<()> {
    match rustix::fs::flock(file, at_once) {
        Err(Errno::WOULDBLOCK) => {
            let store = meta.path().parent().unwrap_or(meta.path());
            // A closed standard error is no reason to stop.
            let _ = writeln!(
                std::io::stderr(),
                "waiting for another kpki run to finish with {store:?}"
            );
            retry_on_intr(|| rustix::fs::flock(file, waiting))
        }
        result => result,
    }
}
