//! The identifier by which a certificate names the key of its CA.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyId(pub(super) Vec<u8>);

impl From<KeyId> for Vec<u8> {
    fn from(id: KeyId) -> Self {
        id.0
    }
}

/// As OpenSSL prints it, and reads it in an extension file.
impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let octets: Vec<String> = self.0.iter().map(|octet| format!("{octet:02X}")).collect();
        f.write_str(&octets.join(":"))
    }
}
