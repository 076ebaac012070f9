//! Requests to Vault, each repeated a bounded number of times.

use std::fmt;
use std::io::ErrorKind;
use std::thread::sleep;
use std::time::{Duration, Instant};

use http::header::{LOCATION, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::environment::{Address, Environment, Token};
use super::reply::{Errors, Success};
use crate::error::{Error, Result};
use crate::https::Settings;
use crate::wording::{counted, quoted, shown_without};

/// These two are the `vault` command's defaults.
const TIMEOUT: Duration = Duration::from_secs(60);
const RETRIES: u32 = 2;
/// A rate limit passes by itself, so it is worth a longer wait.
const RATE_LIMIT_RETRIES: u32 = 8;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(5);
/// No retry begins later than this after the first try.
const PATIENCE: Duration = Duration::from_secs(60);
const MAX_RESPONSE_BYTES: u64 = 16 << 20;
const ESCAPED_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'/')
    .remove(b'-')
    .remove(b'_')
    .remove(b'.');
/// Any token that has some right under a mount may read its description here.
pub(super) const MOUNTS: &str = "sys/internal/ui/mounts/";

pub struct Client {
    agent: ureq::Agent,
    environment: Environment,
    address: Address,
    namespace: Option<String>,
    max_retries: Option<u32>,
}

/// Vault's refusal of a request, or a fault that came before any answer.
pub(super) struct Failure {
    pub status: Option<StatusCode>,
    pub error: Error,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let status = None;
        Self { status, error }
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        failure.error
    }
}

struct Call<'a> {
    method: Method,
    path: &'a str,
    body: String,
    token: Option<Token>,
}

type Answer = Result<Response<Vec<u8>>, ureq::Error>;

impl Client {
    /// Opens no connection.
    pub fn from_environment() -> Result<Self> {
        let environment = Environment::of_process()?;
        let (address, server_name) = (environment.address()?, environment.server_name());
        let (trusted, pair) = (environment.trusted()?, environment.client_pair()?);
        let settings = Settings {
            trusted: Some(&trusted),
            credential: pair.as_ref().map(|(chain, key)| (&chain[..], key)),
            server_name: server_name.as_deref(),
            sends_sni: true,
            via: None,
            timeout: TIMEOUT,
            connect_timeout: Some(CONNECT_TIMEOUT),
        };
        Ok(Self {
            agent: settings.agent()?,
            namespace: environment.namespace()?,
            max_retries: environment.max_retries()?,
            address,
            environment,
        })
    }

    pub(super) fn read<T: DeserializeOwned>(&self, path: &str) -> Result<T, Failure> {
        self.data(path, &self.send(Method::GET, path, String::new())?)
    }

    pub(super) fn write<T: DeserializeOwned>(
        &self,
        path: &str,
        body: &Value,
    ) -> Result<T, Failure> {
        self.data(path, &self.send(Method::POST, path, body.to_string())?)
    }

    /// For a write to which only some releases give an answer.
    pub(super) fn create(&self, path: &str, body: &Value) -> Result<(), Failure> {
        self.send(Method::POST, path, body.to_string()).map(drop)
    }

    /// serde's message is left out, since it would quote the answer.
    fn data<T: DeserializeOwned>(&self, path: &str, body: &[u8]) -> Result<T, Failure> {
        let error = || {
            let cause =
                format!("{self} gave an answer for {path} that is not the transit engine's");
            Error::new(cause).help("check that VAULT_ADDR is the address of Vault's API")
        };
        let success: Success<T> = serde_json::from_slice(body).map_err(|_| error())?;
        Ok(success.data)
    }

    /// All of kpki's requests are safe to repeat: creating a key that exists changes nothing.
    fn send(&self, method: Method, path: &str, body: String) -> Result<Vec<u8>, Failure> {
        let token = self.environment.token()?;
        let call = Call {
            method,
            path,
            body,
            token,
        };
        let (start, mut retries) = (Instant::now(), 0);
        loop {
            let answer = match self.follow(&call) {
                Ok(response) if response.status().is_success() => return Ok(response.into_body()),
                failed => failed,
            };
            let pause = self.pause(&answer, retries);
            match pause.filter(|pause| *pause < PATIENCE.saturating_sub(start.elapsed())) {
                Some(pause) => sleep(pause),
                None => return Err(self.failure(&call, answer, retries + 1)),
            }
            retries += 1;
        }
    }

    /// A standby server may redirect to the active one. As in api/client.go, that is followed once, and never
    /// from HTTPS to HTTP.
    fn follow(&self, call: &Call<'_>) -> Answer {
        let path = utf8_percent_encode(call.path, ESCAPED_IN_PATH);
        let response = self.exchange(&format!("{}/v1/{path}", self.address), call)?;
        let is_redirect = response.status() == StatusCode::TEMPORARY_REDIRECT;
        let target = response.headers().get(LOCATION).filter(|_| is_redirect);
        match target.and_then(|target| Address::parse(target.to_str().ok()?)) {
            Some(target) if target.is_tls() || !self.address.is_tls() => {
                self.exchange(&target.to_string(), call)
            }
            _ => Ok(response),
        }
    }

    fn exchange(&self, url: &str, call: &Call<'_>) -> Answer {
        let mut request = Request::builder().method(&call.method).uri(url);
        // Vault Proxy can be set to require this header.
        request = request.header("X-Vault-Request", "true");
        request = request.header("Content-Type", "application/json");
        if let Some(token) = &call.token {
            request = request.header("X-Vault-Token", token.value.as_str());
        }
        if let Some(namespace) = &self.namespace {
            request = request.header("X-Vault-Namespace", namespace);
        }
        let (head, body) = self.agent.run(request.body(&call.body)?)?.into_parts();
        let body = body.into_with_config().limit(MAX_RESPONSE_BYTES);
        Ok(Response::from_parts(head, body.read_to_vec()?))
    }

    /// The wait before the next try, if one may help. The statuses are those of `DefaultRetryPolicy` in api/client.go.
    fn pause(&self, answer: &Answer, retries: u32) -> Option<Duration> {
        let usual = match answer.as_ref().map(|response| response.status().as_u16()) {
            Ok(429) => RATE_LIMIT_RETRIES,
            Ok(412 | 500 | 502..) | Err(_) => RETRIES,
            Ok(_) => return None,
        };
        let asked = answer.as_ref().ok().and_then(|response| {
            let seconds = response.headers().get(RETRY_AFTER)?.to_str().ok()?;
            seconds.parse().ok().map(Duration::from_secs)
        });
        let own = MAX_PAUSE.min(FIRST_PAUSE * 2u32.saturating_pow(retries));
        (retries < self.max_retries.unwrap_or(usual)).then(|| own.max(asked.unwrap_or_default()))
    }

    fn failure(&self, call: &Call<'_>, answer: Answer, tries: u32) -> Failure {
        let after = match tries {
            1 => String::new(),
            _ => format!(", after {}", counted(tries as usize, "attempt")),
        };
        let response = match answer {
            Ok(response) => response,
            Err(cause) => {
                let help = match &cause {
                    // The handshake's faults come as these.
                    ureq::Error::Io(io)
                        if matches!(
                            io.kind(),
                            ErrorKind::Other | ErrorKind::InvalidData | ErrorKind::BrokenPipe
                        ) =>
                    {
                        "check the scheme in VAULT_ADDR; set VAULT_CACERT for a private CA, VAULT_TLS_SERVER_NAME for another name, or VAULT_CLIENT_CERT and VAULT_CLIENT_KEY if the server wants a client certificate; kpki ignores VAULT_SKIP_VERIFY"
                    }
                    _ => "check VAULT_ADDR, and that the server runs",
                };
                let cause = format!(
                    "{self} cannot be reached{after}: {}",
                    call.shown(&cause.to_string())
                );
                return Error::new(cause).help(help).into();
            }
        };
        let (status, path) = (response.status(), call.path);
        let errors: Errors = serde_json::from_slice(response.body()).unwrap_or_default();
        let reason = match errors.sentence() {
            sentence if sentence.is_empty() => {
                status.canonical_reason().unwrap_or("no reason").into()
            }
            sentence => call.shown(&sentence),
        };
        let code = status.as_u16();
        let cause = format!("{self} refused {path} with status {code}{after}: {reason}");
        Failure {
            status: Some(status),
            error: Error {
                help: call.help(status),
                ..Error::new(cause)
            },
        }
    }

    /// A server's words for a message.
    pub(super) fn shown(&self, text: &str) -> String {
        let token = self.environment.token().ok().flatten();
        shown_without(text, token.as_ref().map(|token| token.value.as_str()))
    }
}

impl Call<'_> {
    fn shown(&self, text: &str) -> String {
        shown_without(text, self.token.as_ref().map(|token| token.value.as_str()))
    }

    fn help(&self, status: StatusCode) -> Option<String> {
        let capability = if self.method == Method::GET {
            "read"
        } else {
            "update"
        };
        Some(match (status.as_u16(), &self.token) {
            (401 | 403, None) => "there is no token: set VAULT_TOKEN, or run `vault login`; if Vault Proxy adds one, check its policy".into(),
            (403, Some(Token { source, .. })) if self.path.starts_with(MOUNTS) => format!(
                "the token in {source} has expired, is not valid, or has no rights under that mount, or nothing is mounted there; see `vault token lookup` and `vault secrets list`"
            ),
            (401 | 403, Some(Token { source, .. })) => format!(
                "the token in {source} has expired, is not valid, or lacks the {capability} capability on that path; check it with `vault token lookup`, and check that its policy covers this key's prefix"
            ),
            (429, _) => {
                "wait and run the command again, or have Vault's rate limit quota raised".into()
            }
            (503, _) => "run `vault status`, and if it is sealed, run `vault operator unseal`".into(),
            (300..400, _) => "set VAULT_ADDR to the active server's https:// address".into(),
            (400, _) if self.method == Method::GET => {
                "check that VAULT_ADDR has the right scheme, http:// or https://".into()
            }
            _ => return None,
        })
    }
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Vault at {}", self.address)?;
        (self.namespace.iter()).try_for_each(|name| write!(f, " (namespace {})", quoted(name)))
    }
}
