//! Reads the ledger, whole or for one question.

use std::collections::HashSet;

use itertools::Itertools;
use rayon::prelude::*;
use time::OffsetDateTime;

use super::entry::{Kept, LedgerEntry};
use crate::error::{Error, Result};
use crate::location::Location;
use crate::principal::Principal;
use crate::store::Store;
use crate::x509::Serial;

/// A damaged line is an error in its place.
pub fn read_lines(store: &Store) -> Result<Vec<Result<LedgerEntry>>> {
    let file = Location::file(&store.ledger_path());
    let bytes = store.read_ledger()?;
    let lines: Vec<(u32, &[u8])> = (1..)
        .zip(bytes.split(|byte| *byte == b'\n'))
        .filter(|(_, line)| !line.trim_ascii().is_empty())
        .collect();
    let entry = |(number, line)| {
        let help = "repair the line, or restore the ledger from a backup";
        let damaged = |cause| file.on_line(number).error(format!("damaged: {cause}"));
        serde_json::from_slice(line).map_err(|cause| damaged(cause).help(help))
    };
    Ok(lines.into_par_iter().map(entry).collect())
}

/// Fails on the first damaged line.
pub fn read_ledger(store: &Store) -> Result<Vec<LedgerEntry>> {
    read_lines(store)?.into_iter().collect()
}

/// The ledger's serials, read past any damage: a damaged line must not stop a renewal.
pub struct Serials {
    pub serials: HashSet<Serial>,
    /// The first damaged line.
    pub damage: Option<Error>,
    /// Whether some line does not say which CA key signed its certificate.
    pub lacks_signers: bool,
}

impl Serials {
    pub fn read(store: &Store) -> Result<Self> {
        let (entries, damage): (Vec<_>, Vec<_>) = read_lines(store)?.into_iter().partition_result();
        Ok(Self {
            lacks_signers: entries.iter().any(|entry| entry.content.is_none()),
            serials: entries.into_iter().map(|entry| entry.serial).collect(),
            damage: damage.into_iter().next(),
        })
    }
}

/// Whether `approve` has signed a certificate that is still valid.
pub fn signs_for_kubelets(store: &Store, now: OffsetDateTime) -> bool {
    let mut entries = read_lines(store).into_iter().flatten().flatten();
    entries.any(|entry| entry.kept == Kept::Kubelet && entry.not_after > now)
}

/// The nodes for which `approve` has ever signed.
pub fn self_renewing_kubelets(store: &Store) -> Result<HashSet<Principal>> {
    let entries = read_lines(store)?.into_iter().flatten();
    let own = entries.filter(|entry| entry.kept == Kept::Kubelet);
    Ok(own.filter_map(|entry| entry.principal).collect())
}
