//! `ca encrypt` and `ca decrypt`.

use std::path::{Path, PathBuf};

use super::init::LEFT_PLAIN;
use super::{Context, Outcome, Workspace};
use crate::authority::{SigningKey, read_secret};
use crate::error::{Error, Result};
use crate::x509::Passphrase;

pub enum Protection {
    /// The file of the new passphrase, if it is not to be asked for.
    Encrypt(Option<PathBuf>),
    Decrypt,
}

/// Adds, changes or removes the passphrase of every CA key in the store, in one swap.
pub fn protect(context: &Context, protection: &Protection) -> Result<Outcome> {
    let mut workspace = Workspace::open(context, false)?;
    let names = Vec::from_iter(workspace.authorities.cas().map(|ca| ca.name.clone()));
    let keys = keys_in_store(&workspace)?;
    let keys = || keys.iter().copied();
    let (secrets, is_encrypted) = (&context.secrets, keys().any(SigningKey::is_encrypted));
    let from_file = match protection {
        Protection::Encrypt(Some(file)) => Some(read_new_passphrase(Some(file))?),
        _ => None,
    };
    let unchanged = "The CA keys are already under that passphrase.";
    // The rerun of an interrupted change finds the new passphrase in place.
    if (from_file.as_ref()).is_some_and(|new| keys().all(|key| key.opens_with(new))) {
        return Ok(workspace.outcome().saying(unchanged));
    }
    keys().try_for_each(|key| key.unlock(secrets).map(drop))?;
    let passphrase = match protection {
        Protection::Decrypt => None,
        Protection::Encrypt(Some(_)) => from_file,
        Protection::Encrypt(None) if !is_encrypted => Some(secrets.new_passphrase()?),
        Protection::Encrypt(None) if !secrets.has_file() => Some(read_new_passphrase(None)?),
        Protection::Encrypt(None) => {
            let message = format!("{unchanged} To change it, add --new-passphrase-file.");
            return Ok(workspace.outcome().saying(message));
        }
    };
    for name in names {
        let ca = workspace.authorities.ca_mut(&name)?;
        for generation in ca
            .rotation
            .generations_mut()
            .filter(|it| is_in_store(&it.key))
        {
            generation.key.protect(secrets, passphrase.as_ref())?;
        }
    }
    workspace.commit(|_| Ok(()))?;
    let outcome = workspace.outcome();
    Ok(match passphrase {
        Some(_) => outcome
            .saying("The CA keys are encrypted. Earlier backups still hold them as they were.")
            .saying(LEFT_PLAIN),
        None => outcome.saying("The CA keys are plain files."),
    })
}

fn read_new_passphrase(file: Option<&Path>) -> Result<Passphrase> {
    let what = "new passphrase of the CA keys";
    read_secret(what, "--new-passphrase-file", file, true)
}

fn is_in_store(key: &SigningKey) -> bool {
    key.external_place().is_none()
}

/// There must be at least one.
fn keys_in_store<'w>(workspace: &'w Workspace) -> Result<Vec<&'w SigningKey>> {
    let (own, external): (Vec<_>, Vec<_>) =
        (workspace.authorities.ca_keys()).partition(|key| is_in_store(key));
    match external.first().and_then(|key| key.external_place()) {
        Some(place) if own.is_empty() => {
            let place = place.custody.place;
            let cause = format!("the CA keys are {place}, so they have no passphrase");
            Err(Error::new(cause).in_file(&workspace.context.store))
        }
        _ => Ok(own),
    }
}
