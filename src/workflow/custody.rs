//! The options that say where new CA keys go, and the refusals that follow from them.

use std::sync::Arc;

use itertools::Itertools;

use crate::authority::{Backend, Custody, Pkcs11, Vault};
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::invocation::shell_word;
use crate::plan::{Content, Plan};
use crate::reconcile::key_cannot_leave;
use crate::x509::TokenUri;

/// Both are parsed here and not by clap, which would repeat a PIN or a token in its error.
#[derive(clap::Args, Default)]
pub struct ExternalKeys {
    /// Keep the new CA keys in this PKCS#11 token (an RFC 7512 URI); object= sets the prefix of their labels, and the URI of an existing key gives that key to the cluster CA, or to the only CA named
    #[arg(long, value_name = "URI", conflicts_with = "vault")]
    pkcs11: Option<String>,
    /// Keep the new CA keys in this transit engine of Vault or OpenBao, which VAULT_ADDR and VAULT_TOKEN give access to
    #[arg(long, value_name = "MOUNT[/PREFIX]")]
    vault: Option<String>,
}

impl ExternalKeys {
    /// A PKCS#11 URI may name one key, and `key_owner` is then the CA that gets it.
    pub fn backend(&self, key_owner: Option<&CaName>) -> Result<Option<Backend>> {
        Ok(match (&self.pkcs11, &self.vault) {
            (Some(uri), _) => Some(Arc::new(Pkcs11 {
                uri: uri.parse()?,
                key_owner: key_owner.cloned(),
            })),
            (_, Some(path)) => Some(Arc::new(Vault(path.parse()?))),
            (None, None) => None,
        })
    }

    /// For `ca`, in a command that makes a key for each of `names`. A key that the URI names goes to the only
    /// CA among them, or else to the cluster CA.
    pub fn backend_among(&self, ca: &CaName, names: &[CaName]) -> Result<Option<Backend>> {
        let cas = names
            .iter()
            .filter(|name| **name != CaName::SERVICE_ACCOUNT);
        let owner = cas.exactly_one().cloned().unwrap_or(CaName::CLUSTER);
        if let Some(uri) = self.pkcs11.as_ref().filter(|_| !names.contains(&owner))
            && uri.parse::<TokenUri>()?.names_a_key()
        {
            let cause = "the PKCS#11 URI names one key, and each of these CAs needs its own";
            let help = "name one CA at a time, or leave id= and type= out of the URI";
            return Err(Error::new(cause).help(help));
        }
        self.backend(Some(ca).filter(|ca| **ca == owner))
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
