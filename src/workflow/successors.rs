//! The new CAs and keys that `ca rotate start` and `recover` make.

use std::sync::Arc;

use rayon::prelude::*;

use super::custody::{ExternalKeys, check_no_node_needs};
use super::new_ca::NewCa;
use super::workspace::Workspace;
use crate::authority::{Authority, Backend, Ca, PlainFiles, SigningKey, Successor};
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::project::Project;

#[derive(clap::Args)]
pub struct Replacement {
    #[command(flatten)]
    pub(super) ca: NewCa,
    /// Make the new CA self-signed although the old one is an intermediate, permanently or until `kpki ca install`
    #[arg(long, conflicts_with = "parent_cert")]
    self_signed: bool,
    #[command(flatten)]
    external: ExternalKeys,
    /// Keep the new CA keys in the store, though the old ones are in Vault or a PKCS#11 token
    #[arg(long, conflicts_with_all = ["pkcs11", "vault"])]
    key_files: bool,
}

impl Replacement {
    /// The options, for a printed command.
    pub(super) fn repeated(&self) -> Vec<String> {
        let flags = [
            (self.self_signed, "--self-signed"),
            (self.key_files, "--key-files"),
        ];
        let flags = flags.into_iter().filter(|(is_given, _)| *is_given);
        let flags = flags.map(|(_, flag)| flag.to_owned());
        itertools::chain!(self.ca.repeated(), self.external.repeated(), flags).collect()
    }

    /// Refuses to go on with a rotation whose new keys were made somewhere other than the options say.
    pub(super) fn check_under_way(&self, workspace: &Workspace, names: &[CaName]) -> Result<()> {
        for name in names {
            let Some(ca) = workspace.authorities.get(name)?.ca else {
                continue;
            };
            let new = &ca.rotation.newest().key;
            let flag = match self.external.backend_among(name, names)? {
                Some(wanted) if !new.is_in(wanted.as_ref()) => self.external.flag(),
                None if self.key_files && new.external_place().is_some() => "--key-files",
                _ => continue,
            };
            let place = new
                .place()
                .map_or("lost".to_owned(), |place| place.to_string());
            let cause =
                format!("a rotation of the {name} CA is under way, and its new key is {place}");
            let help = format!(
                "complete that rotation without {flag}, or abort it; then begin another with {flag}"
            );
            return Err(Error::new(cause).help(help));
        }
        Ok(())
    }

    /// One for each of `names`, in that order.
    pub(super) fn successors(
        &self,
        workspace: &Workspace,
        project: Option<&Project>,
        names: &[CaName],
    ) -> Result<Vec<Successor>> {
        let context = workspace.context;
        let all = names.iter().map(|name| workspace.authorities.get(name));
        let all = all.collect::<Result<Vec<_>>>()?;
        let cas = Vec::from_iter(all.iter().filter_map(|authority| authority.ca));
        self.check(workspace, project, &cas)?;
        // A dry run's CAs are thrown away, so they need no passphrase, device, server or parent.
        let is_real = !context.dry_run && !cas.is_empty();
        let backend = |authority: &Authority<'_>| match authority.ca.filter(|_| is_real) {
            Some(ca) => self.backend(workspace, ca, names),
            None => Ok(Arc::new(PlainFiles) as Backend),
        };
        let backends = all.iter().map(backend).collect::<Result<Vec<_>>>()?;
        let parent = is_real.then(|| self.ca.parent.load(context));
        let parent = parent.transpose()?.flatten();
        let successor = |(authority, backend): (&Authority<'_>, &Backend)| {
            let key_type = authority.signer.public_key.key_type();
            let builder = self.ca.builder(context, backend, parent.as_ref(), key_type);
            match authority.ca {
                Some(ca) => {
                    let generation = builder.build(&ca.name, Some(ca))?;
                    check_key_is_new(workspace, &ca.name, &generation.key)?;
                    Ok(Successor::Ca(generation))
                }
                None => SigningKey::generate_plain(builder.key_type).map(Successor::ServiceAccount),
            }
        };
        all.par_iter().zip(&backends).map(successor).collect()
    }

    fn check(&self, workspace: &Workspace, project: Option<&Project>, cas: &[&Ca]) -> Result<()> {
        let intermediate = cas.iter().find(|ca| !ca.certificate().is_self_signed());
        if let Some(ca) = intermediate.filter(|_| !self.ca.parent.is_given() && !self.self_signed) {
            return Err(Error::new(format!("the {} CA is an intermediate", ca.name))
                .help("give --parent-cert and --parent-key; for an offline root give --self-signed, then `kpki ca csr` and `kpki ca install`"));
        }
        let names = Vec::from_iter(cas.iter().map(|ca| ca.name.clone()));
        let backend = names
            .first()
            .map(|ca| self.external.backend_among(ca, &names));
        let (Some(backend), Some(project)) = (backend.transpose()?.flatten(), project) else {
            return Ok(());
        };
        // Only `promote` would give nodes the new key, and by then they all trust the new CA.
        check_no_node_needs(&workspace.issued_plan(project)?, &names, backend.custody())
    }

    /// Refuses a place for keys when no key would go there.
    pub(super) fn check_names(&self, names: &[CaName]) -> Result<()> {
        if names == [CaName::SERVICE_ACCOUNT] && self.external.backend(None)?.is_some() {
            let cause = "every API server needs the service-account key as a file";
            return Err(
                Error::new(cause).help(format!("leave {} out, or name a CA", self.external.flag()))
            );
        }
        Ok(())
    }

    fn backend(&self, workspace: &Workspace, ca: &Ca, names: &[CaName]) -> Result<Backend> {
        let (authorities, secrets) = (&workspace.authorities, &workspace.context.secrets);
        match self.external.backend_among(&ca.name, names)? {
            Some(backend) => Ok(backend),
            None if self.key_files => authorities.file_backend(secrets),
            None => authorities.successor_backend(ca, secrets),
        }
    }
}

/// A key that already exists, such as one that a PKCS#11 URI names, may have signed for this store before.
fn check_key_is_new(workspace: &Workspace, name: &CaName, key: &SigningKey) -> Result<()> {
    let has_had = |ca: &&Ca| ca.history().any(|it| *it.public_key() == key.public_key);
    match workspace.authorities.cas().find(has_had) {
        Some(Ca { name: other, .. }) => {
            let cause =
                format!("the new key for the {name} CA is or was the key of the {other} CA");
            Err(Error::new(cause).help("a rotation needs a key that this store has never used"))
        }
        None => Ok(()),
    }
}
