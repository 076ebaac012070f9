//! How a program restarts, and how it shows that it is healthy.

use serde::Deserialize;

use super::release::Release;
use crate::address::{San, Url};
use crate::location::Located;

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Restart {
    /// Programs restart from the lowest number to the highest.
    pub order: u32,
    /// Whether it restarts on one node at a time, before any program that does not.
    pub control_plane: bool,
    pub pace: Option<String>,
    /// The settings whose files it reads again without a restart.
    pub reloads: Vec<Located<String>>,
    /// An earlier release reloads none of them.
    pub reloads_from: Option<Release>,
    /// The usual name of its systemd unit, for a copy that does not have the unit.
    pub unit: Option<String>,
    pub health: Option<Health>,
}

impl Restart {
    /// For a program that says nothing, or has no file.
    pub const LAST: Self = Self {
        order: 100,
        control_plane: false,
        pace: None,
        reloads: Vec::new(),
        reloads_from: None,
        unit: None,
        health: None,
    };
}

impl Default for Restart {
    fn default() -> Self {
        Self::LAST
    }
}

/// Where a running program says that it is healthy, unless its pod has a probe.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Health {
    /// The default, which the settings below change.
    pub url: String,
    pub address: Option<String>,
    pub port: Option<String>,
    /// Lists of URLs. The first that is set gives the scheme, the address and the port.
    #[serde(default)]
    pub listens: Vec<String>,
}

impl Health {
    /// `setting` gives the value of each setting that the program has.
    pub fn url_with<'a>(&self, setting: impl Fn(&str) -> Option<&'a str>) -> Option<String> {
        let usual: http::Uri = self.url.parse().ok()?;
        let listens = self.listens.iter().find_map(|name| setting(name));
        let mut listens = listens
            .into_iter()
            .flat_map(|all| all.split(','))
            .filter_map(Url::parse);
        let mut url = listens
            .find(|url| !url.is_socket())
            .or_else(|| Url::parse(&self.url))?;
        let named = |name: &Option<String>| setting(name.as_ref()?);
        url.host = named(&self.address).map_or(url.host, str::to_owned);
        let port = named(&self.port).map_or(url.port, |port| port.parse().ok());
        let port = port.filter(|port| *port != 0)?;
        let host = match url.host.parse().ok()? {
            San::Ip(ip) if ip.is_unspecified() => usual.host()?.to_owned(),
            host => San::url_host(&host),
        };
        Some(format!(
            "{}://{host}:{port}{}",
            url.scheme?,
            usual.path_and_query()?
        ))
    }
}
