//! Making a new store. Until its CAs are in place it counts as no store at all,
//! so a killed `init` can simply be run again.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use super::creation::{Creation, clear};
use super::dir::{Dir, Umask, failure};
use super::give_back::give_back;
use super::layout::{CREATING, GITIGNORE, META, PRIVATE_DIR, PRIVATE_FILE};
use super::lock;
use super::locked::LockedStore;
use super::read::{Store, is_initialised, open_root};
use crate::error::{Error, Result};
use crate::paths::Secrecy;

const IGNORE_EVERYTHING: &[u8] = b"# This folder holds private keys.\n*\n";

impl Store {
    /// Starts a store in a missing or empty folder. It exists once a transaction
    /// commits; if none does, it is removed again.
    pub fn create(dir: &Path) -> Result<LockedStore> {
        let creation = Creation::at(dir);
        let store = claim(dir).inspect_err(|_| creation.remove_empty_dirs(dir))?;
        let creation = Some(creation);
        let locked = LockedStore { store, creation };
        prepare(&locked).map(|()| locked)
    }
}

/// Makes the folder if it is missing, and locks it.
fn claim(dir: &Path) -> Result<Store> {
    let mut builder = DirBuilder::new();
    let made = builder.recursive(true).mode(PRIVATE_DIR).create(dir);
    made.map_err(|cause| failure("create the store", dir, cause))?;
    let vanished = Error::new("another kpki run removed the folder").in_file(dir);
    let vanished = vanished.help("run the command again");
    let mut root = open_root(dir)?.ok_or_else(|| vanished.clone())?;
    check_vacant(&root)?;
    root.owner = root.other_owner()?;
    let meta = root.ensure_dir(META)?;
    let lock = lock::exclusive(&meta)?.ok_or(vanished)?;
    check_vacant(&root)?;
    Ok(Store::new(root, meta, Some(lock)))
}

/// Clears what an interrupted `init` left, and marks the store as unfinished.
fn prepare(Store { root, meta, .. }: &Store) -> Result<()> {
    root.set_mode(PRIVATE_DIR)?;
    meta.set_mode(PRIVATE_DIR)?;
    clear(root, meta)?;
    give_back(root)?;
    meta.make_file(CREATING.as_ref(), b"", PRIVATE_FILE, Umask::Unknown)?;
    let public = Secrecy::Public.mode();
    let file = root.make_file(
        GITIGNORE.as_ref(),
        IGNORE_EVERYTHING,
        public,
        Umask::Unknown,
    )?;
    rustix::fs::fsync(file).map_err(|errno| root.failure("sync", GITIGNORE, errno))
}

fn check_vacant(root: &Dir) -> Result<()> {
    // Listed first: another `init` that is at work makes `.kpki` before all else.
    let entries = root.entries()?;
    let meta = root.child(META)?;
    if let Some(meta) = &meta
        && is_initialised(root, meta)?
    {
        return Err(Error::new("there is already a kpki store here")
            .in_file(root.path())
            .help("kpki never replaces a CA; for a second store, name another folder with --dir"));
    }
    let harmless = |name: &std::ffi::OsStr| {
        name == META || name == "lost+found" || (name == GITIGNORE && meta.is_some())
    };
    match entries.iter().find(|(name, _)| !harmless(name)) {
        None => Ok(()),
        Some((name, _)) => Err(Error::new(format!("this folder is not empty: it holds {name:?}"))
            .in_file(root.path())
            .help("name a new or empty folder with --dir; to adopt the CAs in this one, add --from")),
    }
}
