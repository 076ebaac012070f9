//! The files that `sign` writes outside the store, once the ledger has their serials.

use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use crate::error::Result;
use crate::names::{Secrecy, listed};
use crate::store::{create_folder, write_private_file, write_public_file};
use crate::x509::Certificate;

#[derive(Default)]
pub struct Outputs(pub Vec<(PathBuf, Zeroizing<Vec<u8>>, Secrecy)>);

impl Outputs {
    /// The file that `--out` names.
    pub fn add_certificate(&mut self, path: &Path, certificate: &Certificate) -> Result<()> {
        let pem = certificate.to_pem().into_bytes().into();
        self.0.push((path.to_owned(), pem, Secrecy::Public));
        Ok(())
    }

    /// Writes the files, and says which if there are any.
    pub fn write(&self) -> Result<Option<String>> {
        for (path, bytes, secrecy) in &self.0 {
            if let Some(folder) = path.parent().filter(|_| self.0.len() > 1) {
                create_folder(folder)?;
            }
            match secrecy {
                Secrecy::Secret => write_private_file(path, bytes)?,
                Secrecy::Public => write_public_file(path, bytes)?,
            }
        }
        let paths = self.0.iter().map(|(path, ..)| path.display());
        Ok((!self.0.is_empty()).then(|| format!("Wrote {}.", listed(paths))))
    }
}
