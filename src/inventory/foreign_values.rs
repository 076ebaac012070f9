//! Values in other tools' YAML files. Those tools are written in Go, where an empty string is no value.

use std::net::IpAddr;

use super::ExternalEtcd;
use super::values::{Parser, Setting};
use crate::address::San;
use crate::error::Result;
use crate::formats::fields::{Field, parse_boolean};
use crate::location::Located;

pub fn set<'a>(parent: Field<'a>, path: &[&str]) -> Option<Field<'a>> {
    parent.find(path).filter(|field| !field.is(""))
}

pub fn is_true(parent: Field<'_>, path: &[&str]) -> bool {
    set(parent, path).and_then(|field| parse_boolean(field.yaml.text()?)) == Some(true)
}

pub fn optional<T>(parent: Field<'_>, path: &[&str], parse: Parser<T>) -> Result<Setting<T>> {
    let field = set(parent, path);
    field.map(|field| field.located(parse)).transpose()
}

pub fn items<'a>(parent: Field<'a>, path: &[&str]) -> impl Iterator<Item = Field<'a>> + use<'a> {
    set(parent, path).into_iter().flat_map(Field::items)
}

pub fn list<T>(parent: Field<'_>, path: &[&str], parse: Parser<T>) -> Result<Vec<Located<T>>> {
    let items = set(parent, path).map(Field::list).transpose()?;
    let items = items.into_iter().flatten().filter(|item| !item.is(""));
    items.map(|item| item.located(parse)).collect()
}

pub fn comma_separated<T>(field: Option<Field<'_>>, parse: Parser<T>) -> Result<Vec<Located<T>>> {
    let Some(field) = field else {
        return Ok(Vec::new());
    };
    let parts = field.text()?.split(',').map(str::trim);
    parts.map(|part| field.located(|_| parse(part))).collect()
}

/// `keys` are the tool's names for the paths of the CA, the client certificate and its key.
pub fn external_etcd_in(parent: Field<'_>, keys: [&str; 3]) -> Result<Located<ExternalEtcd>> {
    let endpoints = list(parent, &["endpoints"], str::parse)?.into_iter();
    let [ca, cert, key] = keys.map(|key| set(parent, &[key]).map(Field::parse).transpose());
    let etcd = ExternalEtcd {
        endpoints: endpoints.map(|url| url.value).collect(),
        ca_file: ca?,
        cert_file: cert?,
        key_file: key?,
    };
    Ok(Located::new(etcd, parent.at()))
}

pub fn split_sans(
    sans: impl IntoIterator<Item = Located<San>>,
    ips: &mut Vec<Located<IpAddr>>,
    names: &mut Vec<Located<San>>,
) {
    for san in sans {
        match san.value {
            San::Ip(ip) => ips.push(san.with(ip)),
            San::Dns(_) => names.push(san),
        }
    }
}
