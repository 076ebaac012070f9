//! Keys, certificates, chains, CSRs and CRLs: the only importer of the crypto crates.
//!
//! The consumers are written in Go, so every judgement follows Go's `crypto/x509`.
//! Everything is parsed once into owned values that are cheap to clone and share between threads.

mod certificate;
mod chain;
mod constraints;
mod crl;
mod csr;
mod der;
mod domain;
mod encrypted;
mod extend;
mod extensions;
mod found_key;
mod issuer;
mod jws;
mod key_parts;
mod key_search;
mod material;
mod name;
mod p256_table;
mod pem;
mod pkcs11;
mod policies;
mod private_key;
mod public_key;
mod raw_extensions;
mod refusal;
mod renew;
mod serial;
mod server;
mod signature;
mod template;

pub use certificate::{Certificate, bundle_pem};
pub use chain::{Chain, ChainFault, verify_chain};
pub use crl::{Crl, Revocation};
pub use csr::{Csr, ca_csr};
pub use encrypted::Passphrase;
pub use extend::{extend_ca, stand_in};
pub use extensions::{ExtendedUsage, KeyUsage};
pub use found_key::FoundKey;
pub use issuer::{Issuer, self_signed_ca};
pub use jws::check_jws;
pub use key_parts::KeyEncoding;
pub use key_search::{
    certificates_in, count_pem_starts, is_key_alone, private_keys_in, usable_key_in,
};
pub use material::{Block, Container, Damage, Item, Material, ReadError};
pub use name::Name;
pub use pem::{DamageKind, Hidden, replace_certificate};
pub use pkcs11::{LoginFailure, Token, TokenKey, TokenUri};
pub use private_key::PrivateKey;
pub use public_key::{Fingerprint, KeyKind, PublicKey};
pub use refusal::{Refusal, Since};
pub use renew::SanChanges;
pub use serial::Serial;
pub use server::ServerFault;
pub use signature::{Signature, Signer};
pub use template::Term;
