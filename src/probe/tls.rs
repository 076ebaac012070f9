//! One fresh TLS connection, with a deadline for all of it.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use rustls::client::{ResolvesClientCert, Resumption};
use rustls::sign::CertifiedKey;
use rustls::{ClientConnection, SignatureScheme};
use rustls_pki_types::ServerName;
use time::OffsetDateTime;

use crate::address::{DnsName, Endpoint};
use crate::https::{Verifier, tls_config};
use crate::x509::{Certificate, Chain, Name, verify_chain};

/// What a server shows to anyone.
#[derive(Clone)]
pub struct Greeting {
    pub leaf: Certificate,
    pub intermediates: Vec<Certificate>,
    /// The CAs whose client certificates it accepts. `None` if it asks for no certificate.
    pub client_cas: Option<Vec<Name>>,
}

impl Greeting {
    pub fn chain(&self) -> impl Iterator<Item = &Certificate> {
        std::iter::once(&self.leaf).chain(&self.intermediates)
    }

    pub fn path_to(&self, roots: &[Certificate], now: OffsetDateTime) -> Chain {
        verify_chain(&self.leaf, &self.intermediates, roots, now)
    }

    pub fn names_client_ca(&self, name: &Name) -> bool {
        self.client_cas.iter().flatten().any(|own| own == name)
    }
}

/// Presents no certificate, and only records the request for one.
#[derive(Debug, Default)]
struct Observer(OnceLock<Vec<Name>>);

impl ResolvesClientCert for Observer {
    fn resolve(&self, accepted_cas: &[&[u8]], _: &[SignatureScheme]) -> Option<Arc<CertifiedKey>> {
        let names = accepted_cas.iter().filter_map(|der| Name::from_der(der));
        self.0.get_or_init(|| names.collect());
        None
    }

    fn has_certs(&self) -> bool {
        true
    }
}

/// A handshake that presents no certificate and sends no data.
pub fn greet(server: &Endpoint, sni: Option<&DnsName>, timeout: Duration) -> io::Result<Greeting> {
    let observer = Arc::new(Observer::default());
    let verifier = Arc::new(Verifier::new(None));
    let mut config = tls_config(verifier.clone())
        .map_err(io::Error::other)?
        .with_client_cert_resolver(observer.clone());
    config.resumption = Resumption::disabled();
    let mut socket = Timed::connect(server, timeout)?;
    // With an address as the name, no SNI is sent.
    let by_address = ServerName::from(socket.stream.peer_addr()?.ip());
    let name = sni.and_then(|name| ServerName::try_from(name.to_string()).ok());
    let connection = ClientConnection::new(Arc::new(config), name.unwrap_or(by_address));
    let mut connection = connection.map_err(io::Error::other)?;
    let ended = connection.complete_io(&mut socket);
    let shown = verifier.first_chain().and_then(<[_]>::split_first);
    // etcd ends the handshake with an alert when it gets no certificate, after it has shown all that matters. Under
    // TLS 1.2 the connection may be gone before the rest of the client's answer is written, and the alert is never read.
    let is_refusal = |error: &io::Error| {
        let inner = error.get_ref().and_then(|inner| inner.downcast_ref());
        matches!(inner, Some(rustls::Error::AlertReceived(_)))
            || error.kind() == io::ErrorKind::ConnectionReset
            || error.kind() == io::ErrorKind::BrokenPipe && observer.0.get().is_some()
    };
    match (ended, shown) {
        (Err(error), shown) if shown.is_none() || !is_refusal(&error) => Err(error),
        (_, None) => Err(io::Error::other("it showed no certificate")),
        (_, Some((leaf, intermediates))) => Ok(Greeting {
            leaf: leaf.clone(),
            intermediates: intermediates.to_vec(),
            client_cas: observer.0.get().cloned(),
        }),
    }
}

/// The status with which a server answers a request without TLS, if it speaks HTTP.
pub fn plain_http_status(server: &Endpoint, timeout: Duration) -> Option<u16> {
    let mut socket = Timed::connect(server, timeout).ok()?;
    let request = format!("GET / HTTP/1.1\r\nHost: {server}\r\nConnection: close\r\n\r\n");
    socket.write_all(request.as_bytes()).ok()?;
    let mut start = [0; "HTTP/1.1 200".len()];
    socket.read_exact(&mut start).ok()?;
    let (_, status) = str::from_utf8(start.strip_prefix(b"HTTP/")?)
        .ok()?
        .split_once(' ')?;
    status.parse().ok()
}

/// A socket that has one deadline for everything, however slowly the other end sends.
struct Timed {
    stream: TcpStream,
    deadline: Instant,
}

impl Timed {
    fn connect(endpoint: &Endpoint, timeout: Duration) -> io::Result<Self> {
        let mut failure = io::Error::other("its name resolves to no address");
        for address in (endpoint.host.to_string(), endpoint.port).to_socket_addrs()? {
            let deadline = Instant::now() + timeout;
            match TcpStream::connect_timeout(&address, timeout) {
                Ok(stream) => return Ok(Self { stream, deadline }),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Gives one read or write the time that is left.
    fn in_time(&mut self, call: impl FnOnce(&TcpStream) -> io::Result<usize>) -> io::Result<usize> {
        let left = self.deadline.saturating_duration_since(Instant::now());
        if left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        self.stream.set_read_timeout(Some(left))?;
        self.stream.set_write_timeout(Some(left))?;
        call(&self.stream).map_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock => io::ErrorKind::TimedOut.into(),
            _ => error,
        })
    }
}

impl Read for Timed {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.in_time(|mut stream| stream.read(buffer))
    }
}

impl Write for Timed {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.in_time(|mut stream| stream.write(buffer))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.stream.flush()
    }
}
