//! Server addresses as Go programs take them.

use std::net::IpAddr;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Url {
    /// In lower case; `None` if it was left out.
    pub scheme: Option<String>,
    /// In lower case, without brackets. It may be empty.
    pub host: String,
    pub port: Option<u16>,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = match text.split_once("://") {
            Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
            None => (None, text),
        };
        let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
        let (host, port) = match authority.strip_prefix('[') {
            Some(inside) => inside
                .split_once(']')
                .map(|(host, after)| (host, after.trim_start_matches(':')))?,
            None => authority.split_once(':').unwrap_or((authority, "")),
        };
        let port = if port.is_empty() {
            None
        } else {
            Some(port.parse().ok()?)
        };
        let is_host = host.len() <= 253
            && host
                .chars()
                .all(|c| c.is_alphanumeric() || "-_.:%".contains(c));
        // One address has many spellings, and they must compare equal.
        let host = host.parse::<IpAddr>().map_or_else(
            |_| host.to_ascii_lowercase(),
            |ip| ip.to_canonical().to_string(),
        );
        is_host.then_some(Self { scheme, host, port })
    }

    pub fn is_socket(&self) -> bool {
        matches!(self.scheme.as_deref(), Some("unix" | "unixs"))
    }

    pub fn is_loopback(host: &str) -> bool {
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}
