//! How far a server's settings turn TLS on.

use crate::address::Url;
use crate::catalog::ServerSpec;
use crate::scan::{Config, Setting};

/// How far a server's TLS settings go.
pub enum Tls {
    Off,
    NoPair,
    /// It is to ask for client certificates, and has no CA for them.
    NoCa,
    On,
}

/// `ServerConfig` in etcd's client/pkg/transport/listener.go.
pub fn tls_of(config: &Config, spec: &ServerSpec) -> Tls {
    let has_pair = has_pair(config, spec);
    let is_tls = match urls(config, &spec.listens).next() {
        Some(_) => urls(config, &spec.listens).any(|url| is_https(&url)),
        None => has_pair,
    };
    let wants_ca = is_on(config, &spec.client_auth) || is_written(config, &spec.client_ca);
    if !is_tls {
        Tls::Off
    } else if !has_pair && !is_on(config, &spec.auto_tls) {
        Tls::NoPair
    } else if wants_ca && config.optional(&spec.client_ca).is_none() {
        Tls::NoCa
    } else {
        Tls::On
    }
}

pub fn has_pair(config: &Config, spec: &ServerSpec) -> bool {
    let mut names = spec.pair.iter().flat_map(|it| [&it.certificate, &it.key]);
    names.any(|name| config.get(name).is_some())
}

fn is_on(config: &Config, name: &Option<String>) -> bool {
    name.as_ref().is_some_and(|name| config.is_on(name))
}

pub fn is_written(config: &Config, name: &Option<String>) -> bool {
    let setting = name.as_ref().and_then(|name| config.written(name));
    setting.is_some_and(|setting| !setting.is_implied())
}

/// The URLs in a setting, other than those of sockets.
pub fn urls(config: &Config, name: &Option<String>) -> impl Iterator<Item = Url> {
    let all = config.optional(name).into_iter().flat_map(Setting::list);
    all.filter_map(Url::parse).filter(|url| !url.is_socket())
}

pub fn is_https(url: &Url) -> bool {
    url.scheme.as_deref() == Some("https")
}
