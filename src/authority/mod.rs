//! The store's CAs and its service-account key: their keys, certificates and rotation phases.

mod authorities;
mod backend;
mod ca;
mod files;
mod key;
mod new_ca;
mod parent;
mod revocations;
mod rotation;
mod secrets;

pub use authorities::{Authorities, Authority, Successor};
pub use backend::{Backend, Custody, EncryptedFiles, Pkcs11, PlainFiles, Vault, read_key};
pub use ca::{Ca, Generation};
pub use key::{KeyPlace, SigningKey};
pub use new_ca::CaBuilder;
pub use parent::{Parent, read_certificates};
pub use revocations::Revocations;
pub use rotation::Phase;
pub use secrets::{Secrets, read_secret};
