//! The options for a new CA, which `init`, `ca add` and `ca rotate` share.

use std::path::PathBuf;

use super::Context;
use crate::authority::{Backend, CaBuilder, Parent};
use crate::error::Result;
use crate::identity::KeyType;
use crate::invocation::shell_path;
use crate::lifetime::Lifetime;

pub const CA_VALIDITY: Lifetime = Lifetime::days(3650);

#[derive(clap::Args, Default)]
pub struct NewCa {
    /// ecdsa-p256, ecdsa-p384, rsa-2048, rsa-3072 or rsa-4096
    #[arg(long, value_name = "TYPE")]
    pub key_type: Option<KeyType>,
    /// How long a new CA lasts [default: 3650d]
    #[arg(long, value_name = "SPAN")]
    pub ca_validity: Option<Lifetime>,
    #[command(flatten)]
    pub parent: ParentFiles,
}

impl NewCa {
    /// The options, for a printed command.
    pub fn repeated(&self) -> impl Iterator<Item = String> {
        let path = |path: &Option<PathBuf>| path.as_deref().map(shell_path);
        let options = [
            ("key-type", self.key_type.map(|it| it.to_string())),
            ("ca-validity", self.ca_validity.map(|it| it.to_string())),
            ("parent-cert", path(&self.parent.parent_cert)),
            ("parent-key", path(&self.parent.parent_key)),
            (
                "parent-passphrase-file",
                path(&self.parent.parent_passphrase_file),
            ),
        ];
        (options.into_iter()).filter_map(|(name, value)| Some(format!("--{name} {}", value?)))
    }

    /// `key_type` applies if the options name none.
    pub fn builder<'a>(
        &self,
        context: &'a Context,
        backend: &'a Backend,
        parent: Option<&'a Parent>,
        key_type: Option<KeyType>,
    ) -> CaBuilder<'a> {
        CaBuilder {
            backend,
            parent,
            key_type: self.key_type.or(key_type).unwrap_or_default(),
            validity: self.ca_validity.unwrap_or(CA_VALIDITY),
            now: context.now,
            secrets: &context.secrets,
        }
    }
}

#[derive(clap::Args, Default)]
pub struct ParentFiles {
    /// The certificate of an existing CA that is to be the issuer, with its own chain
    #[arg(long, value_name = "FILE", requires = "parent_key")]
    parent_cert: Option<PathBuf>,
    /// That CA's key, which is used and not kept
    #[arg(long, value_name = "FILE", requires = "parent_cert")]
    parent_key: Option<PathBuf>,
    /// A file whose first line is that key's passphrase
    #[arg(long, value_name = "FILE", requires = "parent_key")]
    parent_passphrase_file: Option<PathBuf>,
}

impl ParentFiles {
    pub fn is_given(&self) -> bool {
        self.parent_cert.is_some()
    }

    pub fn load(&self, context: &Context) -> Result<Option<Parent>> {
        let passphrase = self.parent_passphrase_file.as_deref();
        let files = self.parent_cert.as_deref().zip(self.parent_key.as_deref());
        let load = |(certificate, key)| match context.dry_run {
            true => Parent::for_dry_run(certificate, key, context.now),
            false => Parent::load(certificate, key, passphrase, context.now),
        };
        files.map(load).transpose()
    }
}
