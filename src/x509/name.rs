//! Distinguished names.

use std::borrow::Cow;
use std::fmt::{self, Write};

use itertools::Itertools;
use x509_parser::asn1_rs::{FromDer, Tag};
use x509_parser::x509::{AttributeTypeAndValue, X509Name};

use super::der;
use crate::identity::Subject;

const COMMON_NAME: &[u8] = b"\x55\x04\x03";
const ORGANIZATION: &[u8] = b"\x55\x04\x0a";

const ABBREVIATIONS: [(&[u8], &str); 10] = [
    (COMMON_NAME, "CN"),
    (ORGANIZATION, "O"),
    (b"\x55\x04\x0b", "OU"),
    (b"\x55\x04\x06", "C"),
    (b"\x55\x04\x07", "L"),
    (b"\x55\x04\x08", "ST"),
    (b"\x55\x04\x09", "street"),
    (b"\x55\x04\x05", "serialNumber"),
    (b"\x09\x92\x26\x89\x93\xf2\x2c\x64\x01\x19", "DC"),
    (b"\x2a\x86\x48\x86\xf7\x0d\x01\x09\x01", "emailAddress"),
];

/// A subject or an issuer. Two names are equal only when their bytes are, as in Go.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Name {
    der: Box<[u8]>,
    /// What `der` holds: each value, after its abbreviation or else its dotted OID.
    attributes: Box<[(Cow<'static, str>, String)]>,
}

impl Name {
    fn new(der: &[u8]) -> Self {
        let attributes = attributes(der).flatten().map(|attribute| {
            let oid = attribute.attr_type();
            let known = ABBREVIATIONS.iter().find(|(id, _)| *id == oid.as_bytes());
            let kind =
                known.map_or_else(|| oid.to_id_string().into(), |(_, short)| Cow::from(*short));
            (kind, text_of(&attribute))
        });
        Self {
            der: der.into(),
            attributes: attributes.collect(),
        }
    }

    /// A name in the `document` that it was parsed from. x509-parser ends a name without an error at an empty RDN,
    /// where Go reads on and may find another common name or group (`parseName` in crypto/x509/parser.go).
    pub(super) fn within(document: &[u8], parsed: &X509Name<'_>) -> Option<Self> {
        let start = (parsed.as_raw().as_ptr().addr()).checked_sub(document.as_ptr().addr())?;
        Self::from_der(document.get(start..)?)
    }

    /// The name at the start of `der`.
    pub fn from_der(der: &[u8]) -> Option<Self> {
        let (rest, _) = X509Name::from_der(der).ok()?;
        Some(Self::new(&der[..der.len() - rest.len()]))
    }

    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// Whether OpenSSL takes them for one name, whatever their string types, letter case and spacing.
    pub(super) fn reads_as(&self, other: &Self) -> bool {
        let words = |text: &str| Vec::from_iter(text.split_whitespace().map(str::to_lowercase));
        let mut pairs = self.attributes.iter().zip(&other.attributes);
        self.attributes.len() == other.attributes.len()
            && pairs.all(|(a, b)| a.0 == b.0 && words(&a.1) == words(&b.1))
    }

    /// `PrintableString, UTF8String`.
    pub fn string_types(&self) -> String {
        let attributes = attributes(&self.der).flatten();
        let types = attributes.map(|attribute| match attribute.attr_value().tag() {
            Tag::Utf8String => "UTF8String",
            Tag::PrintableString => "PrintableString",
            Tag::Ia5String => "IA5String",
            Tag::T61String => "T61String",
            Tag::BmpString => "BMPString",
            _ => "another type",
        });
        types.unique().join(", ")
    }

    /// Of several common names, Go keeps the last.
    pub fn common_name(&self) -> Option<&str> {
        self.values("CN").last()
    }

    /// Each `O`, which Kubernetes reads as one group.
    pub fn organizations(&self) -> Vec<&str> {
        self.values("O").collect()
    }

    /// Whether it has this user name and these groups, and nothing else.
    pub fn is_exactly(&self, subject: &Subject) -> bool {
        self.common_name() == Some(&subject.common_name)
            && self.organizations() == subject.groups
            && self.attributes.len() == subject.groups.len() + 1
    }

    fn values(&self, wanted: &'static str) -> impl Iterator<Item = &str> {
        let matching = (self.attributes.iter()).filter(move |(kind, _)| kind == wanted);
        matching.map(|(_, value)| value.as_str())
    }
}

/// Each attribute, or `None` where one is malformed.
pub(super) fn attributes(name: &[u8]) -> impl Iterator<Item = Option<AttributeTypeAndValue<'_>>> {
    let all = || {
        let rdns = der::fields(name)?.into_iter();
        let sets = rdns.map(|rdn| der::elements(rdn.content(der::SET)?));
        Some(sets.collect::<Option<Vec<_>>>()?.concat())
    };
    let encoded = all().map_or(vec![None], |all| all.into_iter().map(Some).collect());
    (encoded.into_iter()).map(|one| Some(AttributeTypeAndValue::from_der(one?.raw).ok()?.1))
}

fn text_of(attribute: &AttributeTypeAndValue<'_>) -> String {
    let bytes = attribute.as_slice();
    match attribute.attr_value().tag() {
        Tag::BmpString => {
            let (pairs, _) = bytes.as_chunks();
            let units: Vec<u16> = pairs.iter().copied().map(u16::from_be_bytes).collect();
            String::from_utf16_lossy(&units)
        }
        Tag::T61String => bytes.iter().copied().map(char::from).collect(),
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

/// A name with one `O` for each group. rcgen's own names keep only the last.
pub(super) fn encode(common_name: &str, groups: &[String]) -> Vec<u8> {
    let part = |oid: &[u8], value: &str| {
        let kind = der::encode(der::OID, &[oid]);
        let value = der::encode(der::UTF8_STRING, &[value.as_bytes()]);
        der::encode(der::SET, &[&der::sequence(&[&kind, &value])])
    };
    let groups = groups.iter().flat_map(|group| part(ORGANIZATION, group));
    let mut parts: Vec<u8> = groups.collect();
    parts.extend(part(COMMON_NAME, common_name));
    der::sequence(&[&parts])
}

/// `O=system:nodes, CN=system:node:w1`, with commas and control characters escaped.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.attributes.is_empty() {
            return f.write_str("(empty name)");
        }
        for (index, (kind, value)) in self.attributes.iter().enumerate() {
            let separator = if index == 0 { "" } else { ", " };
            write!(f, "{separator}{kind}=")?;
            for c in value.chars() {
                match c {
                    ',' => f.write_str("\\,")?,
                    '"' | '\'' => f.write_char(c)?,
                    _ => write!(f, "{}", c.escape_debug())?,
                }
            }
        }
        Ok(())
    }
}
