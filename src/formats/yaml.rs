//! YAML and JSON as a tree that keeps each value's line and exact text, so `01` and `no` stay names.

mod reader;

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use itertools::Itertools;

pub use reader::{first_document, parse, parse_inline, parse_with_duplicate};

use crate::error::Error;
use crate::location::Location;
use crate::wording::is_plain;

pub const MAX_DEPTH: usize = 64;

#[derive(Debug, Clone, PartialEq)]
pub struct Yaml {
    pub line: u32,
    pub value: Value,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    /// Unquoted text, which a consumer may take for a number or a boolean.
    Plain(Arc<str>),
    Quoted(Arc<str>),
    /// An Ansible `!vault` value, whose content is not kept.
    Vault,
    List(Arc<[Yaml]>),
    Map(Arc<[Entry]>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    pub key: Arc<str>,
    pub line: u32,
    pub value: Yaml,
}

/// Never quotes the source, which may be a kubeconfig with a key in it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct YamlError {
    pub line: u32,
    pub cause: String,
}

impl YamlError {
    pub fn in_file(self, file: &Location) -> Error {
        Error::new(self.cause).at(&file.on_line(self.line))
    }
}

impl Yaml {
    pub fn map(line: u32, entries: Vec<Entry>) -> Self {
        let value = Value::Map(entries.into());
        Self { line, value }
    }

    /// The value of a key, spelt exactly, if this is a mapping.
    pub fn get(&self, key: &str) -> Option<&Yaml> {
        let entry = self.entries().iter().find(|entry| &*entry.key == key)?;
        Some(&entry.value)
    }

    /// The value at a path of keys.
    pub fn at(&self, keys: &[&str]) -> Option<&Yaml> {
        keys.iter().try_fold(self, |parent, key| parent.get(key))
    }

    pub fn text_at(&self, keys: &[&str]) -> Option<&str> {
        self.at(keys)?.text()
    }

    pub fn list_at(&self, keys: &[&str]) -> &[Yaml] {
        self.at(keys).map(Yaml::items).unwrap_or_default()
    }

    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Plain(text) | Value::Quoted(text) => Some(text),
            _ => None,
        }
    }

    /// A list's items; nothing for any other value.
    pub fn items(&self) -> &[Yaml] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    /// A list's items, or any other value alone.
    pub fn one_or_more(&self) -> &[Yaml] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    /// Equal for values that differ only in layout, comments and the order of keys.
    pub fn digest(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        let entries = self
            .entries()
            .iter()
            .map(|one| (&one.key, one.value.digest()));
        let items = Vec::from_iter(self.items().iter().map(Self::digest));
        (self.text(), items, Vec::from_iter(entries.sorted())).hash(&mut hasher);
        hasher.finish()
    }

    /// A mapping's entries, merge keys applied; nothing for any other value.
    pub fn entries(&self) -> &[Entry] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }
}

/// One scalar that YAML 1.1 and 1.2 readers both take as exactly this text.
pub fn scalar(text: &str) -> String {
    const NOT_TEXT: [&str; 9] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let plain = text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '/')
        && !text.ends_with(':')
        && is_plain(text, "-_./:@")
        && !NOT_TEXT.iter().any(|word| word.eq_ignore_ascii_case(text));
    if plain {
        text.to_owned()
    } else {
        serde_json::Value::from(text).to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_that_yaml_would_retype_is_quoted() {
        assert_eq!(scalar("system:node:cp1"), "system:node:cp1");
        assert_eq!(scalar("no"), "\"no\"");
        assert_eq!(scalar("01"), "\"01\"");
        assert_eq!(scalar("a: b #c"), "\"a: b #c\"");
    }
}
