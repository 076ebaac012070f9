//! The names of things in Vault.

use std::num::NonZeroU32;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::macros::text_newtype;
use crate::wording::{is_plain, printable, quoted};

/// A key's name, or the prefix of one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Segment(String);
text_newtype!(Segment);

impl FromStr for Segment {
    type Err = Error;

    /// The rule is that of `GenericNameRegex`, in Vault's sdk/framework/path.go.
    fn from_str(text: &str) -> Result<Self> {
        let is_end = |c: char| c.is_ascii_alphanumeric() || c == '_';
        if is_plain(text, "-_.") && text.starts_with(is_end) && text.ends_with(is_end) {
            return Ok(Self(text.to_owned()));
        }
        let cause = format!("{} cannot be a part of a key's name in Vault", quoted(text));
        Err(Error::new(cause).help("use letters, digits and _, with - or . only between them"))
    }
}

/// A mount, which may have slashes of its own, and perhaps a prefix below it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TransitPath(String);
text_newtype!(TransitPath);

impl FromStr for TransitPath {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const EXAMPLE: &str = "give MOUNT or MOUNT/PREFIX, such as transit/prod";
        let path = text.trim().trim_matches('/');
        let refusal = |what: &str, variable: &str| {
            let cause = format!("expected a path in Vault, but this is {what}, which is not shown");
            Err(Error::new(cause).help(format!("put it in {variable}, and {EXAMPLE}")))
        };
        if path.split('/').any(is_token) {
            return refusal("a token", "VAULT_TOKEN");
        }
        if path.contains("://") {
            return refusal("an address", "VAULT_ADDR");
        }
        if path.is_empty() {
            return Err(Error::new("the path in Vault is empty").help(EXAMPLE));
        }
        let is_unusable = |part: &str| matches!(part.trim(), "" | "." | "..");
        if path.split('/').any(is_unusable) || printable(path) != path || path != path.trim() {
            return Err(
                Error::new(format!("{} is not a path in Vault", quoted(path))).help(EXAMPLE),
            );
        }
        Ok(Self(path.to_owned()))
    }
}

/// A token is a letter or three for its kind, a dot, and at least 24 random characters.
pub(super) fn is_token(text: &str) -> bool {
    text.split_once('.').is_some_and(|(kind, rest)| {
        ["hvs", "hvb", "hvr", "s", "b", "r"].contains(&kind)
            && rest.len() >= 24
            && rest.contains(char::is_uppercase)
    })
}

/// One version of a transit key. A rotation in Vault adds a version, and leaves this one as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyVersion {
    pub mount: TransitPath,
    pub key: Segment,
    pub version: NonZeroU32,
}

impl KeyVersion {
    /// As `vault read` takes it.
    pub fn path(&self) -> String {
        format!("{}/keys/{}", self.mount, self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_cannot_leave_its_mount() {
        let parsed = |text: &str| text.parse::<TransitPath>().map(|path| path.0).ok();
        assert_eq!(parsed("/team/transit/").as_deref(), Some("team/transit"));
        for bad in ["", "/", "a//b", "a/../sys", "a/./b", "a\u{1b}b"] {
            assert_eq!(parsed(bad), None, "{bad}");
        }
    }
}
