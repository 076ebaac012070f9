//! An entry of a profile's `files`, and how it is written.

use std::fmt;
use std::sync::Arc;

use itertools::Itertools;
use serde::Deserialize;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Condition, Template};
use crate::catalog::ProgramId;
use crate::error::Result;
use crate::formats::own_yaml;
use crate::identity::CaName;
use crate::location::Location;
use crate::macros::serde_error;
use crate::paths::RelPath;

#[derive(Debug, Deserialize)]
#[serde(try_from = "FileEntry")]
pub struct FileSpec {
    pub path: RelPath,
    pub at: Location,
    pub when: Vec<Condition>,
    pub kind: FileKind,
    pub restart: Vec<ProgramId>,
    pub first_start_only: Arc<[String]>,
}

#[derive(Debug, Clone)]
pub enum FileKind {
    Trust(CaName),
    SignerCertificate(CaName),
    SignerKey(CaName),
    PublicKeys(CaName),
    Crl(CaName),
    Env(Vec<Piece>),
    Flags(Vec<Piece>),
    Text(Vec<Piece>),
}

/// A variable, a flag or a stretch of text.
#[derive(Debug, Clone)]
pub struct Piece {
    pub when: Vec<Condition>,
    pub name: String,
    pub value: Template,
}

pub fn ca_with_certificate<'de, D: Deserializer<'de>>(input: D) -> Result<CaName, D::Error> {
    let refusal = || serde_error("service-account is a key pair, and has no certificate");
    let ca = Some(CaName::deserialize(input)?).filter(|ca| *ca != CaName::SERVICE_ACCOUNT);
    ca.ok_or_else(refusal)
}

#[derive(Deserialize)]
struct Ca(#[serde(deserialize_with = "ca_with_certificate")] CaName);

/// A file as it is written, with a key for each kind.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FileEntry {
    #[serde(rename = "@")]
    at: Location,
    path: RelPath,
    #[serde(default)]
    when: Vec<Condition>,
    #[serde(default)]
    restart: Vec<ProgramId>,
    #[serde(default, deserialize_with = "setting_names")]
    first_start_only: Vec<String>,
    trust: Option<Ca>,
    signer_certificate: Option<Ca>,
    signer_key: Option<CaName>,
    public_keys: Option<CaName>,
    crl: Option<Ca>,
    #[serde(default, deserialize_with = "named_pieces")]
    env: Option<Vec<Piece>>,
    #[serde(default, deserialize_with = "named_pieces")]
    flags: Option<Vec<Piece>>,
    text: Option<Pieces>,
}

impl TryFrom<FileEntry> for FileSpec {
    type Error = &'static str;

    fn try_from(file: FileEntry) -> Result<Self, Self::Error> {
        let kinds = [
            file.trust.map(|Ca(ca)| FileKind::Trust(ca)),
            (file.signer_certificate).map(|Ca(ca)| FileKind::SignerCertificate(ca)),
            file.signer_key.map(FileKind::SignerKey),
            file.public_keys.map(FileKind::PublicKeys),
            file.crl.map(|Ca(ca)| FileKind::Crl(ca)),
            file.env.map(FileKind::Env),
            file.flags.map(FileKind::Flags),
            file.text.map(|Pieces(pieces)| FileKind::Text(pieces)),
        ];
        let refusal = "a file needs exactly one of: trust, signerCertificate, signerKey, publicKeys, crl, env, flags, text";
        Ok(Self {
            path: file.path,
            at: file.at,
            when: file.when,
            kind: kinds.into_iter().flatten().exactly_one().or(Err(refusal))?,
            restart: file.restart,
            first_start_only: file.first_start_only.into(),
        })
    }
}

fn named_pieces<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Vec<Piece>>, D::Error> {
    let Pieces(pieces) = Pieces::deserialize(input)?;
    let refusal = || serde_error("env and flags take a mapping of names to values");
    let are_named = pieces.iter().all(|piece| !piece.name.is_empty());
    are_named.then_some(Some(pieces)).ok_or_else(refusal)
}

fn setting_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    fn split(text: &str) -> Vec<&str> {
        let names = text.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';'));
        names.filter(|name| !name.is_empty()).collect()
    }
    own_yaml::text_list(deserializer, split, |name| Ok(name.to_owned()))
}

/// Bare text, a mapping whose `when` covers its other keys, or a list of those.
#[derive(Default)]
struct Pieces(Vec<Piece>);

impl<'de> Deserialize<'de> for Pieces {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de> Visitor<'de> for Pieces {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a mapping or a list")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        let value = text.parse().map_err(serde_error)?;
        let (when, name) = Default::default();
        Ok(Self(vec![Piece { when, name, value }]))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self, A::Error> {
        let (mut when, mut values) = (Vec::new(), Vec::<(String, Template)>::new());
        while let Some(name) = entries.next_key::<String>()? {
            match name.eq_ignore_ascii_case("when") {
                true => when.extend(entries.next_value::<Vec<Condition>>()?),
                false => values.push((name, entries.next_value()?)),
            }
        }
        let pieces = values.into_iter().zip(std::iter::repeat(when));
        let pieces = pieces.map(|((name, value), when)| Piece { when, name, value });
        Ok(Self(pieces.collect()))
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut blocks: A) -> Result<Self, A::Error> {
        while let Some(block) = blocks.next_element::<Option<Self>>()? {
            self.0.extend(block.unwrap_or_default().0);
        }
        Ok(self)
    }
}
