//! The ledger: one JSON line for each certificate ever issued, and for those that an adoption found.

mod entry;
mod read;
mod revoked;

pub use entry::{Content, Issuance, Kept, LedgerEntry, Run};
pub use read::{Serials, read_ledger, read_lines, self_renewing_kubelets, signs_for_kubelets};
pub use revoked::RevokedCredentials;
