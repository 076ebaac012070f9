//! The HTTP client, set up in one way for all its uses.

mod provider;
mod transport;
mod verifier;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::client::{Resumption, WantsClientCert};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ConfigBuilder};
use rustls_pki_types::PrivatePkcs8KeyDer;
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver};
use ureq::unversioned::transport::{Connector, NextTimeout, TcpConnector, time};

pub use self::verifier::Verifier;

use self::provider::provider;
use self::transport::TlsConnector;
use crate::error::{Error, Result};
use crate::x509::{Certificate, PrivateKey};

#[derive(Default)]
pub struct Settings<'a> {
    /// With `None` the server is not verified.
    pub trusted: Option<&'a [Certificate]>,
    /// A client certificate's chain, and its key.
    pub credential: Option<(&'a [Certificate], &'a PrivateKey)>,
    /// The name to ask for and to verify, in place of a URL's host.
    pub server_name: Option<&'a str>,
    pub sends_sni: bool,
    /// Where to connect, whichever host a URL names.
    pub via: Option<SocketAddr>,
    /// For the whole of each request.
    pub timeout: Duration,
    pub connect_timeout: Option<Duration>,
}

impl Settings<'_> {
    pub fn agent(&self) -> Result<ureq::Agent> {
        let tls = tls_config(Arc::new(Verifier::new(self.trusted)));
        let tls = tls.map_err(Error::new)?;
        let mut tls = match self.credential {
            Some((chain, key)) => tls.with_client_cert_resolver(Arc::new(client_cert(chain, key)?)),
            None => tls.with_no_client_auth(),
        };
        tls.enable_sni = self.sends_sni;
        // Each connection is verified anew.
        tls.resumption = Resumption::disabled();
        let connector = ().chain(TcpConnector::default()).chain(TlsConnector {
            config: Arc::new(tls),
            server_name: self.server_name.map(str::to_owned),
        });
        let config = Config::builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(self.timeout))
            .timeout_connect(self.connect_timeout)
            .user_agent("kpki");
        Ok(ureq::Agent::with_parts(
            config.build(),
            connector,
            SameThread(self.via),
        ))
    }
}

pub fn tls_config(
    verifier: Arc<Verifier>,
) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>, rustls::Error> {
    Ok(ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(verifier))
}

/// The CAs that this machine trusts. `SSL_CERT_FILE` and `SSL_CERT_DIR` name others, as for Go.
pub fn system_cas() -> Vec<Certificate> {
    let found = rustls_native_certs::load_native_certs().certs;
    Vec::from_iter(found.iter().filter_map(|der| Certificate::from_der(der)))
}

fn client_cert(chain: &[Certificate], key: &PrivateKey) -> Result<SingleCertAndKey> {
    if chain.first().map(Certificate::public_key) != Some(key.public_key()) {
        return Err(Error::new(
            "the client key is not the client certificate's key",
        ));
    }
    let ders = chain.iter().map(|one| one.der().to_vec().into()).collect();
    let der = PrivatePkcs8KeyDer::from(key.pkcs8_der()).clone_key();
    let key = provider().key_provider.load_private_key(der.into());
    Ok(CertifiedKey::new(ders, key.map_err(Error::new)?).into())
}

/// ureq times a lookup in a new thread, and panics if there is none to be had. The probe may have used them all.
#[derive(Debug)]
struct SameThread(Option<SocketAddr>);

impl Resolver for SameThread {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        if let Some(via) = self.0 {
            let mut addresses = self.empty();
            addresses.push(via);
            return Ok(addresses);
        }
        let after = time::Duration::NotHappening;
        DefaultResolver::default().resolve(uri, config, NextTimeout { after, ..timeout })
    }
}
