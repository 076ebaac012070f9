//! PKCS#11 URIs (RFC 7512).

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

use crate::error::{Error, Result};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');
const ESCAPED_IN_QUERY: &AsciiSet = &ESCAPED.remove(b'/').remove(b':');
const PATH_ATTRIBUTES: [&str; 6] = [
    "token",
    "serial",
    "manufacturer",
    "model",
    "slot-id",
    "object",
];
const QUERY_ATTRIBUTES: [&str; 2] = ["module-path", "pin-source"];

/// Names a module, a token in it, and perhaps a key. It never holds a PIN.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TokenUri {
    attributes: Vec<(&'static str, String)>,
}

impl TokenUri {
    pub(super) fn get(&self, name: &str) -> Option<&str> {
        let found = self.attributes.iter().find(|(known, _)| *known == name);
        found.map(|(_, value)| value.as_str())
    }

    pub fn object(&self) -> Option<&str> {
        self.get("object")
    }

    pub fn with_object(&self, label: String) -> Self {
        let mut uri = self.clone();
        uri.attributes.retain(|(name, _)| *name != "object");
        uri.attributes.push(("object", label));
        uri
    }

    pub(super) fn module(&self) -> &Path {
        Path::new(self.get("module-path").unwrap_or_default())
    }

    pub fn pin_file(&self) -> Option<PathBuf> {
        let source = self.get("pin-source")?;
        let path = source
            .strip_prefix("file://")
            .or(source.strip_prefix("file:"));
        Some(path.unwrap_or(source).into())
    }
}

impl FromStr for TokenUri {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const EXAMPLE: &str = "write pkcs11:token=NAME?module-path=/path/to/module.so";
        let refusal = |fault: &str| Error::new(format!("the PKCS#11 URI {fault}"));
        let rest = text.trim().strip_prefix("pkcs11:");
        let rest = rest.ok_or_else(|| refusal("does not start with pkcs11:").help(EXAMPLE))?;
        let mut uri = Self {
            attributes: Vec::new(),
        };
        for attribute in rest.split([';', '?', '&']).filter(|part| !part.is_empty()) {
            let (name, value) = attribute
                .split_once('=')
                .ok_or_else(|| refusal("has a part without =").help(EXAMPLE))?;
            if name == "pin-value" {
                return Err(refusal(
                    "holds a PIN, which other users could see and the store would keep",
                )
                .help("use pin-source=FILE, --passphrase-file or the prompt"));
            }
            if name == "type" || name.starts_with("library-") {
                continue;
            }
            let known = PATH_ATTRIBUTES.iter().chain(&QUERY_ATTRIBUTES);
            let name = *known
                .clone()
                .find(|known| **known == name)
                .ok_or_else(|| Error::unknown("PKCS#11 attribute", name, known))?;
            if uri.get(name).is_some() {
                return Err(refusal(&format!("sets {name} twice")));
            }
            let value = percent_decode_str(value)
                .decode_utf8()
                .map_err(|_| refusal("is not UTF-8"))?;
            uri.attributes.push((name, value.into_owned()));
        }
        // The store keeps the URI, so it must mean the same from any folder.
        if !uri.module().is_absolute() || uri.pin_file().is_some_and(|file| !file.is_absolute()) {
            return Err(refusal(
                "needs an absolute module-path, and an absolute pin-source if it has one",
            )
            .help(EXAMPLE));
        }
        Ok(uri)
    }
}

impl fmt::Display for TokenUri {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |names: &[&str], escaped: &'static AsciiSet, separator: &str| {
            let set = names.iter().filter_map(|name| {
                Some(format!(
                    "{name}={}",
                    utf8_percent_encode(self.get(name)?, escaped)
                ))
            });
            set.collect::<Vec<_>>().join(separator)
        };
        write!(
            f,
            "pkcs11:{}?{}",
            part(&PATH_ATTRIBUTES, ESCAPED, ";"),
            part(&QUERY_ATTRIBUTES, ESCAPED_IN_QUERY, "&")
        )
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
    fn a_pin_is_refused_and_not_repeated() {
        let error = "pkcs11:token=a?module-path=/m.so&pin-value=97531"
            .parse::<TokenUri>()
            .unwrap_err()
            .to_string();
        assert!(
            error.contains("holds a PIN") && !error.contains("97531"),
            "{error}"
        );
    }
}
