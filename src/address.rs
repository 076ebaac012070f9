//! Host names, IP addresses, networks, URLs and endpoints.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use http::uri::Authority;
use ipnet::IpNet;

use crate::error::{Error, Result};
use crate::macros::{serde_as_text, text_newtype};
use crate::wording::{is_number, is_plain, quoted, stray_character};

const MAX_NAME_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

/// A lower-case host name without a trailing dot. The first label may be `*`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DnsName(String);
text_newtype!(DnsName);

impl DnsName {
    pub fn is_wildcard(&self) -> bool {
        self.0.starts_with("*.")
    }

    /// This name in the letter case of `text` and with its trailing dot, if it is this name. The result is only for
    /// writing into a certificate, since it no longer compares equal.
    pub fn spelled_as(&self, text: &str) -> Option<Self> {
        let name = text.strip_suffix('.').unwrap_or(text);
        (name.eq_ignore_ascii_case(&self.0)).then(|| Self(text.to_owned()))
    }
}

impl FromStr for DnsName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let trimmed = text.trim_matches([' ', '\t']);
        let name = trimmed.strip_suffix('.').unwrap_or(trimmed);
        let Some(fault) = host_name_fault(name) else {
            return Ok(Self(name.to_ascii_lowercase()));
        };
        Err(is_not(text, format!("a host name: {fault}")))
    }
}

fn is_not(text: &str, what: impl fmt::Display) -> Error {
    Error::new(format!("{} is not {what}", quoted(text)))
}

fn host_name_fault(name: &str) -> Option<String> {
    let fixed = name.strip_prefix("*.").unwrap_or(name);
    let labels = || fixed.split('.');
    let fault = if name.is_empty() {
        "it is empty"
    } else if !name.is_ascii() {
        "it is not ASCII; write its xn-- (punycode) form"
    } else if name.contains("://") {
        "it has a scheme"
    } else if matches!(name.rsplit_once(':'), Some((_, port)) if is_number(port)) {
        "it has a port"
    } else if let Some(stray) = stray_character(fixed, "-_.") {
        return Some(format!("it contains {stray:?}"));
    } else if name.len() > MAX_NAME_LENGTH {
        "it is longer than 253 characters"
    } else if labels().any(str::is_empty) {
        "it has an empty label"
    } else if labels().any(|label| label.len() > MAX_LABEL_LENGTH) {
        "a label is longer than 63 characters"
    } else if labels().any(|label| label.starts_with('-') || label.ends_with('-')) {
        "a label starts or ends with '-'"
    } else {
        return None;
    };
    Some(fault.to_owned())
}

/// A subject alternative name.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum San {
    Dns(DnsName),
    Ip(IpAddr),
}
serde_as_text!(San);

impl San {
    pub fn loopback() -> [Self; 3] {
        [
            Self::Dns(DnsName("localhost".to_owned())),
            Self::Ip(Ipv4Addr::LOCALHOST.into()),
            Self::Ip(Ipv6Addr::LOCALHOST.into()),
        ]
    }

    /// As it is written in a URL: an IPv6 address in brackets.
    pub fn url_host(&self) -> String {
        match self {
            Self::Ip(IpAddr::V6(ip)) => format!("[{ip}]"),
            other => other.to_string(),
        }
    }
}

impl FromStr for San {
    type Err = Error;

    /// What looks like an IP address must be one, or `192.0.2.256` would pass as a name.
    fn from_str(text: &str) -> Result<Self> {
        let address = text.trim().split('/').next().unwrap_or_default();
        let like_v4 =
            address.contains('.') && address.trim_end_matches('.').split('.').all(is_number);
        let like_v6 = address.matches(':').count() > 1;
        if like_v4 || like_v6 {
            parse_ip(text).map(Self::Ip)
        } else {
            text.parse().map(Self::Dns)
        }
    }
}

impl fmt::Display for San {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dns(name) => name.fmt(f),
            Self::Ip(ip) => ip.fmt(f),
        }
    }
}

/// Reads an address, naming the cause where the text is ambiguous. `::ffff:a.b.c.d` is IPv4, as in Go.
pub fn parse_ip(text: &str) -> Result<IpAddr> {
    let trimmed = text.trim_matches([' ', '\t']);
    let in_brackets = || trimmed.strip_prefix('[')?.strip_suffix(']');
    let bare = in_brackets().unwrap_or(trimmed);
    if let Ok(ip) = bare.parse::<IpAddr>() {
        return Ok(ip.to_canonical());
    }
    let zero_padded = |part: &str| part.len() > 1 && part.starts_with('0') && is_number(part);
    let fault = if bare.parse::<IpNet>().is_ok() {
        ": it has a prefix length; write the address alone"
    } else if bare.parse::<std::net::SocketAddr>().is_ok() {
        ": it has a port"
    } else if !bare.contains(':') && bare.split('.').any(zero_padded) {
        ": a leading zero is octal to some programs and decimal to others"
    } else if bare.contains('%') {
        ": a certificate cannot contain a zone"
    } else {
        ""
    };
    Err(is_not(text, format!("an IP address{fault}")))
}

/// Reads a network and masks it, as Go's `ParseCIDR` does.
pub fn parse_cidr(text: &str) -> Result<IpNet> {
    let refusal = |fault: &str| is_not(text, format!("a CIDR: {fault}"));
    let Some((address, length)) = text.trim().split_once('/') else {
        return Err(refusal("it has no prefix length, such as /12"));
    };
    let address = parse_ip(address).map_err(|error| refusal(&error.cause))?;
    match length.parse().map(|length| IpNet::new(address, length)) {
        Ok(Ok(network)) if is_number(length) => Ok(network.trunc()),
        _ => Err(refusal("the prefix length is out of range")),
    }
}

/// The address of the `kubernetes` Service: network + 1, if the network has room for it.
pub fn service_ip(network: IpNet) -> Option<IpAddr> {
    let first: IpAddr = match network.network() {
        IpAddr::V4(base) => Ipv4Addr::from_bits(base.to_bits().checked_add(1)?).into(),
        IpAddr::V6(base) => Ipv6Addr::from_bits(base.to_bits().checked_add(1)?).into(),
    };
    network.contains(&first).then_some(first)
}

pub fn parse_port(text: &str) -> Result<u16> {
    let port = text.trim().parse().ok().filter(|port| *port != 0);
    port.ok_or_else(|| is_not(text, "a port from 1 to 65535"))
}

/// A server's address in a program's settings. The scheme, the host and the port are all optional.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Url {
    /// In lower case.
    pub scheme: Option<String>,
    /// In lower case and without brackets; an IP address is canonical. Empty in `http://:8080`.
    pub host: String,
    pub port: Option<u16>,
}

impl Url {
    pub fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = split_scheme(text);
        let authority = rest.split(['/', '?', '#']).next()?.rsplit('@').next()?;
        let (host, port) = split_port(authority)?;
        let host = host.trim_matches(['[', ']']);
        if host.len() > MAX_NAME_LENGTH || !is_plain(host, "-_.:%") {
            return None;
        }
        let port = port.filter(|port| !port.is_empty());
        Some(Self {
            scheme,
            // One address has many spellings, and they must compare equal.
            host: match host.parse::<IpAddr>() {
                Ok(ip) => ip.to_canonical().to_string(),
                Err(_) => host.to_ascii_lowercase(),
            },
            port: port.map(str::parse).transpose().ok()?,
        })
    }

    pub fn is_socket(&self) -> bool {
        matches!(self.scheme.as_deref(), Some("unix" | "unixs"))
    }

    /// Whether a host stands for every address of the machine.
    pub fn is_unspecified(host: &str) -> bool {
        ["", "0.0.0.0", "::"].contains(&host)
    }

    pub fn is_loopback(host: &str) -> bool {
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    }
}

/// The scheme in lower case, and the rest. `http::Uri` would refuse `unix:///path`.
fn split_scheme(text: &str) -> (Option<String>, &str) {
    match text.split_once("://") {
        Some((scheme, rest)) => (Some(scheme.to_ascii_lowercase()), rest),
        None => (None, text),
    }
}

/// The host and the port as written, since `Authority::port` takes a bad port for a missing one.
fn split_port(authority: &str) -> Option<(&str, Option<&str>)> {
    if authority.is_empty() {
        return Some(("", None));
    }
    let host_length = authority.parse::<Authority>().ok()?.host().len();
    match authority.split_at_checked(host_length)? {
        (host, "") => Some((host, None)),
        (host, rest) => Some((host, Some(rest.strip_prefix(':')?))),
    }
}

/// A TLS server's host and port.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub host: San,
    pub port: u16,
}

impl Endpoint {
    pub fn of_ip(ip: IpAddr, port: u16) -> Self {
        let host = San::Ip(ip);
        Self { host, port }
    }

    /// Reads `host`, `host:port` or an `https` URL.
    pub fn parse(text: &str, default_port: u16) -> Result<Self> {
        if text.contains('@') {
            return Err(Error::new("an endpoint takes no user name or password"));
        }
        let refusal = |fault: &str| Error::new(format!("endpoint {} {fault}", quoted(text)));
        let (scheme, rest) = split_scheme(text.trim());
        if scheme.is_some_and(|scheme| scheme != "https") {
            return Err(refusal("is not https"));
        }
        let authority = rest.trim_end_matches('/');
        if authority.contains('/') {
            return Err(refusal("has a path or a prefix length"));
        }
        // What does not split is an IPv6 address without brackets, or a bad host that `San` explains.
        let (host, port) = split_port(authority).unwrap_or((authority, None));
        let port = port.map_or(Ok(default_port), parse_port)?;
        match host.parse()? {
            San::Dns(name) if name.is_wildcard() => Err(refusal("is a wildcard")),
            host => Ok(Self { host, port }),
        }
    }

    /// The server of an `https` URL, which may have a path.
    pub fn of_url(url: &str) -> Result<Self> {
        let start = url.find("://").map_or(0, |index| index + "://".len());
        let length = url[start..].find(['/', '?', '#']);
        url[..length.map_or(url.len(), |length| start + length)].parse()
    }

    pub fn url(&self) -> String {
        format!("https://{self}")
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        const HTTPS: u16 = 443;
        Self::parse(text, HTTPS)
    }
}

serde_as_text!(Endpoint);

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host.url_host(), self.port)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn san_refusal(text: &str) -> String {
        text.parse::<San>().unwrap_err().cause
    }

    #[test]
    fn names_lose_their_case_and_trailing_dot() {
        let san: San = "API.Example.TEST.".parse().unwrap();
        assert_eq!(san.to_string(), "api.example.test");
    }

    #[test]
    fn an_address_among_names_is_an_ip_and_a_bare_number_is_a_name() {
        assert!(matches!("192.0.2.5".parse(), Ok(San::Ip(_))));
        assert!(matches!("2001:DB8::1".parse(), Ok(San::Ip(_))));
        assert!(matches!("01".parse(), Ok(San::Dns(_))));
    }

    #[test]
    fn ambiguous_text_is_refused_with_its_cause() {
        assert!(san_refusal("010.0.0.1").contains("leading zero"));
        assert!(san_refusal("192.0.2.5/24").contains("prefix length"));
        assert!(san_refusal("192.0.2.256").contains("not an IP address"));
        assert!(san_refusal("bücher.test").contains("not ASCII"));
        assert!(san_refusal("api.test:6443").contains("port"));
        assert!(san_refusal("https://api.test").contains("scheme"));
        assert!(san_refusal("a\nb").contains(r"'\n'"));
        assert!(san_refusal("a\n").contains(r"'\n'"));
    }

    #[test]
    fn the_service_ip_is_one_past_the_masked_network() {
        let first = |cidr| service_ip(parse_cidr(cidr).unwrap()).map(|ip| ip.to_string());
        assert_eq!(first("10.100.3.7/12").unwrap(), "10.96.0.1");
        assert_eq!(first("fd00:10::1000/116").unwrap(), "fd00:10::1001");
        assert_eq!(first("10.96.0.0/32"), None);
    }

    #[test]
    fn endpoints_read_the_same_with_a_scheme_or_a_slash() {
        let url = |text| Endpoint::parse(text, 6443).unwrap().url();
        assert_eq!(url("API.test"), "https://api.test:6443");
        assert_eq!(url("HTTPS://api.test:8443/"), "https://api.test:8443");
        assert_eq!(url("[::1]:7443"), "https://[::1]:7443");
        assert_eq!(url("[2001:db8::5]"), "https://[2001:db8::5]:6443");
        assert_eq!(url("2001:db8::5"), "https://[2001:db8::5]:6443");
        assert!(Endpoint::parse("http://api.test", 6443).is_err());
        for bad in ["api.test:0", "api.test:", "api.test:70000", "api.test?a"] {
            assert!(Endpoint::parse(bad, 6443).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_url_may_lack_its_scheme_host_or_port() {
        let cases = [
            (
                "HTTPS://u:p@API.test:1/a?b",
                Some("https"),
                "api.test",
                Some(1),
            ),
            ("http://:8080", Some("http"), "", Some(8080)),
            (":8443", None, "", Some(8443)),
            ("api.test:", None, "api.test", None),
            ("[2001:DB8:0::1]:2379", None, "2001:db8::1", Some(2379)),
            ("[::ffff:192.0.2.1]", None, "192.0.2.1", None),
            ("[fe80::1%25eth0]:1", None, "fe80::1%25eth0", Some(1)),
            ("unix:///run/kine.sock", Some("unix"), "", None),
        ];
        for (text, scheme, host, port) in cases {
            let url = Url::parse(text).unwrap();
            let parts = (url.scheme.as_deref(), &*url.host, url.port);
            assert_eq!(parts, (scheme, host, port));
        }
        assert!(Url::parse("unixs://kine.sock").unwrap().is_socket());
        for bad in ["a:70000", "a:b", "a b", "$(HOST):1", "[::1", "2001:db8::1"] {
            assert_eq!(Url::parse(bad), None, "{bad}");
        }
    }
}
