//! An etcd with a PKI of its own, or with none.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::NO_PORT;
use crate::address::Endpoint;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::inventory::EXTERNAL_ETCD_AUTH_OFF;
use crate::location::Located;
use crate::macros::serde_as_text;
use crate::paths::NodePath;
use crate::wording::{is_plain, listed, quoted};

// The comments on the fields appear in the JSON Schema and in kpki-inventory(5).
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ExternalEtcd {
    /// The members' client URLs. One without a scheme is https.
    #[schemars(with = "Vec<String>")]
    pub endpoints: Vec<EtcdUrl>,
    /// The path of its CA on each control-plane node.
    pub ca_file: Option<NodePath>,
    /// The path of the API server's client certificate.
    pub cert_file: Option<NodePath>,
    /// The path of that certificate's key.
    pub key_file: Option<NodePath>,
}

/// One of the API server's `--etcd-servers`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum EtcdUrl {
    Https(Endpoint),
    Http(Endpoint),
    /// What follows `unix://`, as for kine.
    Socket(String),
}
serde_as_text!(EtcdUrl);

impl FromStr for EtcdUrl {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text.trim().split_once("://").unwrap_or_default();
        match scheme.to_ascii_lowercase().as_str() {
            "http" => Endpoint::parse(rest, NO_PORT).map(Self::Http),
            "unix" if !rest.is_empty() && is_plain(rest, "-_./:") => Ok(Self::Socket(rest.into())),
            "unix" => Err(Error::new(format!("bad socket path {}", quoted(rest)))),
            _ => Endpoint::parse(text, NO_PORT).map(Self::Https),
        }
    }
}

impl fmt::Display for EtcdUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, endpoint) = match self {
            Self::Https(endpoint) => ("https", endpoint),
            Self::Http(endpoint) => ("http", endpoint),
            Self::Socket(path) => return write!(f, "unix://{path}"),
        };
        let (text, unset) = (endpoint.to_string(), format!(":{NO_PORT}"));
        write!(
            f,
            "{scheme}://{}",
            text.strip_suffix(&unset).unwrap_or(&text)
        )
    }
}

impl ExternalEtcd {
    /// Gives `port` to each endpoint that has none, and refuses the files that kubeadm would
    /// (`ValidateEtcd` in cmd/kubeadm/app/apis/kubeadm/validation).
    pub(super) fn complete(&mut self, port: u16) -> Result<(), &'static str> {
        for url in &mut self.endpoints {
            if let EtcdUrl::Https(endpoint) | EtcdUrl::Http(endpoint) = url
                && endpoint.port == NO_PORT
            {
                endpoint.port = port;
            }
        }
        Err(match (&self.ca_file, &self.cert_file, &self.key_file) {
            _ if self.endpoints.is_empty() => "\"endpoints\" is missing",
            (_, Some(_), None) => "\"keyFile\" is missing",
            (_, None, Some(_)) => "\"certFile\" is missing",
            (None, Some(_), _) => "\"caFile\" is missing",
            (_, Some(_), _) if self.is_plain() => {
                "an endpoint is not https, and a client certificate is set"
            }
            _ => return Ok(()),
        })
    }

    fn is_plain(&self) -> bool {
        (self.endpoints.iter()).any(|url| matches!(url, EtcdUrl::Http(_)))
    }
}

/// An etcd that lets the API server in without a certificate lets in everyone else too.
pub(super) fn warning(external: &Located<ExternalEtcd>) -> Option<Finding> {
    let etcd = &external.value;
    let is_local = (etcd.endpoints.iter()).all(|url| matches!(url, EtcdUrl::Socket(_)));
    let problem = match etcd.is_plain() {
        true => "is reached over plain http",
        false if etcd.cert_file.is_none() && !is_local => "is reached without a client certificate",
        false => return None,
    };
    Some(Finding::new(&EXTERNAL_ETCD_AUTH_OFF, "etcd.external", problem).at(external.at.clone()))
}

impl fmt::Display for ExternalEtcd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints = listed(&self.endpoints);
        let files = [&self.ca_file, &self.cert_file, &self.key_file];
        match listed(files.into_iter().flatten()) {
            files if files.is_empty() => f.write_str(&endpoints),
            files => write!(f, "{endpoints} with {files}"),
        }
    }
}
