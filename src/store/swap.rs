//! Putting staged folders in place, and tidying up afterwards or after a crash.

use rayon::prelude::*;

use super::dir::{Dir, Found};
use super::layout::{AUTHORITIES, DISPLACED, HOLDER_GROUPS, STAGING, Unit};
use super::sys;
use crate::error::Error;

/// Swaps a staged unit with the live one, which ends up in `staging` or `DISPLACED`.
pub fn replace(root: &Dir, meta: &Dir, staging: &Dir, unit: &Unit) -> Result<(), Error> {
    let path = unit.path();
    if sys::exchange(staging.fd(), &path, root.fd(), &path)
        .map_err(|errno| root.failure("replace", &path, errno))?
    {
        return Ok(());
    }
    // Between these two renames, readers and `settle` find the old folder in `DISPLACED`.
    let displaced = meta.ensure_dir(DISPLACED)?;
    if let Some(group) = unit.group {
        displaced.ensure_dir(group)?;
    }
    root.rename(&path, &displaced, &path)?;
    staging.rename(&path, root, &path)
}

/// Ends a transaction, whether it committed, failed or was killed: puts back a
/// folder that was moved aside and not replaced, makes every swap durable, and
/// only then deletes the old folders with their keys.
pub fn settle(root: &Dir, meta: &Dir) -> Result<(), Error> {
    if !meta.has(STAGING)? && !meta.has(DISPLACED)? {
        return Ok(());
    }
    if let Found::Expected(displaced) = meta.find_dir(DISPLACED)? {
        restore(root, &displaced)?;
    }
    for group in HOLDER_GROUPS {
        if let Found::Expected(dir) = root.find_dir(group)? {
            dir.sync()?;
        }
    }
    root.sync()?;
    discard(meta, DISPLACED)?;
    discard(meta, STAGING)
}

fn restore(root: &Dir, displaced: &Dir) -> Result<(), Error> {
    if displaced.has(AUTHORITIES)? && !root.has(AUTHORITIES)? {
        displaced.rename(AUTHORITIES, root, AUTHORITIES)?;
    }
    for group in HOLDER_GROUPS {
        let Some(aside) = displaced.child(group)? else {
            continue;
        };
        let live = root.ensure_dir(group)?;
        for (name, _) in aside.entries()? {
            if live.kind(&name)?.is_none() {
                aside.rename(&name, &live, &name)?;
            }
        }
    }
    Ok(())
}

fn discard(meta: &Dir, name: &str) -> Result<(), Error> {
    if let Found::Expected(dir) = meta.find_dir(name)? {
        for group in HOLDER_GROUPS {
            if let Found::Expected(group) = dir.find_dir(group)? {
                group
                    .entries()?
                    .par_iter()
                    .try_for_each(|(name, _)| group.delete(name))?;
            }
        }
    }
    meta.delete(name)
}
