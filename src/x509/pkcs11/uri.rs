//! PKCS#11 URIs (RFC 7512).

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use itertools::Itertools;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::error::{Error, Result};
use crate::wording::quoted;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const ESCAPED_IN_QUERY: &AsciiSet = &ESCAPED.remove(b'/').remove(b':');
const PATH_ATTRIBUTES: [&str; 13] = [
    "library-description",
    "library-manufacturer",
    "library-version",
    "token",
    "serial",
    "manufacturer",
    "model",
    "slot-description",
    "slot-manufacturer",
    "slot-id",
    "id",
    "object",
    "type",
];
const QUERY_ATTRIBUTES: [&str; 3] = ["module-name", "module-path", "pin-source"];

/// Names a token, and perhaps its module and a key. It never holds a PIN. All values but `id` are UTF-8.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenUri(BTreeMap<&'static str, Vec<u8>>);

impl TokenUri {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        str::from_utf8(self.0.get(name)?).ok()
    }

    /// The key's `CKA_LABEL`.
    pub fn object(&self) -> Option<&str> {
        self.get("object").filter(|label| !label.is_empty())
    }

    /// The key's `CKA_ID`.
    pub fn id(&self) -> Option<&[u8]> {
        let id = self.0.get("id").filter(|id| !id.is_empty());
        id.map(Vec::as_slice)
    }

    /// As in the URIs that p11tool prints for keys. `object` alone is a prefix for labels.
    pub fn names_a_key(&self) -> bool {
        self.id().is_some() || self.object().and(self.get("type")).is_some()
    }

    /// The key with this label in the same token.
    pub fn with_object(&self, label: String) -> Self {
        self.with_key(label, Vec::new())
    }

    pub(super) fn with_key(&self, label: String, id: Vec<u8>) -> Self {
        let mut uri = self.clone();
        uri.0.remove("type");
        for (name, value) in [("object", label.into_bytes()), ("id", id)] {
            match value.is_empty() {
                true => uri.0.remove(name),
                false => uri.0.insert(name, value),
            };
        }
        uri
    }

    pub fn pin_file(&self) -> Option<PathBuf> {
        let source = self.get("pin-source")?;
        let path = source.strip_prefix("file://");
        Some(
            path.or(source.strip_prefix("file:"))
                .unwrap_or(source)
                .into(),
        )
    }

    fn insert(&mut self, attribute: &str) -> Result<()> {
        let pair = attribute.split_once('=');
        let (name, value) = pair.ok_or_else(|| malformed("has a part without ="))?;
        let name = name.trim().to_ascii_lowercase();
        if name == "pin-value" {
            let fault = "holds a PIN, which other users could see and the store would keep";
            let help = "use pin-source=FILE, --passphrase-file or the prompt";
            return Err(refusal(fault).help(help));
        }
        let known = PATH_ATTRIBUTES.into_iter().chain(QUERY_ATTRIBUTES);
        let found = known.clone().find(|known| *known == name);
        let name = found.ok_or_else(|| Error::unknown("PKCS#11 attribute", &name, known))?;
        let mut value: Vec<u8> = percent_decode_str(value).collect();
        if name == "type" {
            value.make_ascii_lowercase();
        }
        if name != "id" && str::from_utf8(&value).is_err() {
            return Err(refusal(&format!("has a {name} that is not UTF-8")));
        }
        match self.0.insert(name, value) {
            Some(_) => Err(refusal(&format!("sets {name} twice"))),
            None => Ok(()),
        }
    }

    fn validate(&self) -> Result<()> {
        let module = self.get("module-path").map(Path::new);
        // The store keeps the URI, so it must mean the same from any folder.
        if module.is_some_and(Path::is_relative) {
            return Err(malformed("needs an absolute module-path"));
        }
        if self.pin_file().is_some_and(|file| file.is_relative()) {
            return Err(refusal("needs an absolute pin-source"));
        }
        if module.is_some() && self.get("module-name").is_some() {
            return Err(refusal("sets both module-name and module-path").help("keep one of them"));
        }
        match self.get("type") {
            None | Some("private" | "public" | "cert") => Ok(()),
            Some(other) => {
                let fault = format!("has type {}, which is no part of a key pair", quoted(other));
                Err(refusal(&fault).help("a CA's key has type=private"))
            }
        }
    }
}

/// RFC 7512, section 2.3: every byte of an id is escaped.
pub(super) fn escaped_id(id: &[u8]) -> String {
    id.iter().map(|byte| format!("%{byte:02X}")).join("")
}

fn refusal(fault: &str) -> Error {
    Error::new(format!("the PKCS#11 URI {fault}"))
}

fn malformed(fault: &str) -> Error {
    refusal(fault).help("write pkcs11:token=NAME?module-path=/path/to/module.so, or take a URL from `p11tool --list-tokens`")
}

impl FromStr for TokenUri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let parts = text.trim().split_once(':');
        let parts = parts.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("pkcs11"));
        let (_, rest) = parts.ok_or_else(|| malformed("does not start with pkcs11:"))?;
        // What follows on another line could be a PIN, and must not become part of a value.
        if rest.contains(char::is_control) {
            return Err(malformed("has a line break or another control character"));
        }
        let mut uri = Self(BTreeMap::new());
        for attribute in rest.split([';', '?', '&']).filter(|part| !part.is_empty()) {
            uri.insert(attribute)?;
        }
        uri.validate()?;
        Ok(uri)
    }
}

impl fmt::Display for TokenUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |names: &[&str], escaped: &'static AsciiSet, separator: &str| {
            let pair = |name: &&str| {
                let value = self.0.get(name)?;
                Some(match *name {
                    "id" => format!("id={}", escaped_id(value)),
                    _ => format!("{name}={}", percent_encode(value, escaped)),
                })
            };
            names.iter().filter_map(pair).join(separator)
        };
        write!(f, "pkcs11:{}", part(&PATH_ATTRIBUTES, ESCAPED, ";"))?;
        match part(&QUERY_ATTRIBUTES, ESCAPED_IN_QUERY, "&") {
            query if query.is_empty() => Ok(()),
            query => write!(f, "?{query}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_survive_a_round_trip() {
        let text = "pkcs11:token=My%20HSM%3B1;object=prod?module-path=/lib/p11.so&pin-source=file:/run/pin";
        let uri: TokenUri = text.parse().unwrap();
        assert_eq!(uri.get("token"), Some("My HSM;1"));
        assert_eq!(uri.pin_file().unwrap(), Path::new("/run/pin"));
        assert_eq!(uri.to_string(), text);
    }

    #[test]
    fn an_id_is_any_bytes() {
        let uri: TokenUri = "PKCS11:Type=PRIVATE;id=%c6%00A%3B;token=a".parse().unwrap();
        assert_eq!(uri.id().unwrap(), [0xc6, 0, 0x41, 0x3b]);
        let text = "pkcs11:token=a;id=%C6%00%41%3B;type=private";
        assert_eq!(uri.to_string(), text);
        let other = uri.with_object("b".to_owned());
        assert_eq!(other.to_string(), "pkcs11:token=a;object=b");
    }

    #[test]
    fn each_fault_is_named() {
        for (text, fault) in [
            ("token=a", "does not start with pkcs11:"),
            ("pkcs11:token", "has a part without ="),
            ("pkcs11:token=a;token=b", "sets token twice"),
            ("pkcs11:object=%FF", "that is not UTF-8"),
            ("pkcs11:?module-path=m.so", "absolute module-path"),
            ("pkcs11:?pin-source=pin", "absolute pin-source"),
            ("pkcs11:?module-path=/m.so&module-name=m", "sets both"),
            ("pkcs11:type=secret-key", "no part of a key pair"),
            ("pkcs11:library-name=a", "unknown PKCS#11 attribute"),
            ("pkcs11:token=a\n97531", "has a line break"),
        ] {
            let error = text.parse::<TokenUri>().unwrap_err();
            assert!(error.cause.contains(fault), "{text}: {error}");
        }
    }

    #[test]
    fn a_pin_is_refused_and_not_repeated() {
        for text in ["pkcs11:token=a?pin-value=97531", "pkcs11:PIN-VALUE=97531"] {
            let error = text.parse::<TokenUri>().unwrap_err().to_string();
            assert!(error.contains("holds a PIN"), "{error}");
            assert!(!error.contains("97531"), "{error}");
        }
    }
}
