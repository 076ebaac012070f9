//! The places where a CA's key can be kept. A new one is a file here and a row in [`READERS`].

mod encrypted;
mod file;
mod key_backend;
mod pkcs11;
mod vault;

pub use encrypted::EncryptedFiles;
pub use file::{PlainFiles, read_key};
pub use key_backend::{Backend, Custody, KeyBackend, KeyFile, KeyRequest, NewKey, RESTORE};
pub use pkcs11::Pkcs11;
pub use vault::Vault;

use crate::error::Result;
use crate::identity::CaName;

/// From a key's file in the store to the backend that has the key. `None` if the file is another backend's.
type Reader = fn(&[u8], &CaName) -> Result<Option<Backend>>;

/// The first that has a file decides.
pub const READERS: [(&Custody, Reader); 4] = [
    (&vault::CUSTODY, Vault::read),
    (&pkcs11::CUSTODY, Pkcs11::read),
    (&encrypted::CUSTODY, EncryptedFiles::read),
    (&file::CUSTODY, PlainFiles::read),
];
