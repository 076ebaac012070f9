//! The options that say where new CA keys go, and the refusals that follow from them.

use std::sync::Arc;

use crate::authority::{Backend, Custody, Pkcs11, Vault};
use crate::error::Result;
use crate::identity::CaName;
use crate::invocation::shell_word;
use crate::plan::{Content, Plan};
use crate::reconcile::key_cannot_leave;

/// Both are parsed here and not by clap, which would repeat a PIN or a token in its error.
#[derive(clap::Args, Default)]
pub struct ExternalKeys {
    /// Keep the new CA keys in this PKCS#11 token (RFC 7512); object= sets the prefix of their labels
    #[arg(long, value_name = "URI", conflicts_with = "vault")]
    pkcs11: Option<String>,
    /// Keep the new CA keys in this transit engine of Vault or OpenBao, which VAULT_ADDR and VAULT_TOKEN give access to
    #[arg(long, value_name = "MOUNT[/PREFIX]")]
    vault: Option<String>,
}

impl ExternalKeys {
    pub fn backend(&self) -> Result<Option<Backend>> {
        Ok(match (&self.pkcs11, &self.vault) {
            (Some(uri), _) => Some(Arc::new(Pkcs11(uri.parse()?))),
            (_, Some(path)) => Some(Arc::new(Vault(path.parse()?))),
            (None, None) => None,
        })
    }

    /// The one that was given.
    pub fn flag(&self) -> &'static str {
        self.pkcs11.as_ref().map_or("--vault", |_| "--pkcs11")
    }

    /// For a printed command.
    pub fn repeated(&self) -> Option<String> {
        let value = self.pkcs11.as_ref().or(self.vault.as_ref())?;
        Some(format!("{} {}", self.flag(), shell_word(value)))
    }
}

/// Refuses to put the keys of these CAs where the nodes that need a copy could not get one.
pub(super) fn check_no_node_needs(
    plan: &Plan<'_>,
    cas: &[CaName],
    custody: &Custody,
) -> Result<()> {
    if custody.can_leave {
        return Ok(());
    }
    for principal in plan.principals() {
        for artifact in plan.folder(&principal)?.artifacts {
            if let Content::SignerKey(ca) = &artifact.content
                && cas.contains(ca)
            {
                return Err(key_cannot_leave(plan.inventory, ca, custody));
            }
        }
    }
    Ok(())
}
