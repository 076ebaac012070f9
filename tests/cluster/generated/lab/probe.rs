//! Single requests, and telling a refusal from a program that is only slow.
//!
//! A refusal always needs positive evidence: a status, or a TLS error in a reply or a log. Anything else is
//! pending, and is tried again.

use std::process::Command;

use serde_json::Value;

use crate::generated::outcome::Outcome;
use crate::generated::pki::{self, API_SERVER, WEBHOOK};
use crate::harness::Host;

/// How Go, and OpenSSL behind curl, report a handshake that the other end or its certificate ruled out.
const TLS_ERRORS: [&str; 8] = [
    "tls: ",
    "x509: ",
    "HTTP response to HTTPS client",
    "HTTP request to an HTTPS server",
    "SSL certificate problem",
    "no alternative certificate subject name",
    " alert ",
    "wrong version number",
];

/// Why an observation ends early.
#[derive(Debug)]
pub enum Stop {
    Seen(Outcome),
    Pending(String),
}

pub fn refusal(connection: &str, evidence: &str) -> Stop {
    Stop::Seen(Outcome::Refusal {
        connection: connection.to_owned(),
        evidence: format!(
            "{:.500}",
            evidence.split_whitespace().collect::<Vec<_>>().join(" ")
        ),
    })
}

pub fn is_timeout(text: &str) -> bool {
    // Kubernetes' clients print their URLs, with this parameter.
    let text = text.replace("timeout=", "");
    ["timeout", "timed out", "deadline exceeded"]
        .iter()
        .any(|words| text.contains(words))
}

pub fn is_tls_error(text: &str) -> bool {
    TLS_ERRORS.iter().any(|words| text.contains(words)) && !is_timeout(text)
}

/// Whether a Kubernetes client's message shows that it and the API server do not accept each other.
pub fn is_api_refusal(text: &str) -> bool {
    let refusals = [
        "Unauthorized",
        "forbidden",
        "provide credentials",
        // To plain http it answers 400 and resets the connection, and the client reports whichever comes first.
        "rejected our request",
        "unexpected error when reading response body",
    ];
    is_tls_error(text) || refusals.iter().any(|words| text.contains(words))
}

/// Fails with the first line of a log that shows a refusal.
pub fn no_refusal_in(
    log: &str,
    connection: &str,
    shows: impl Fn(&str) -> bool,
) -> Result<(), Stop> {
    let line = log.lines().find(|line| shows(line));
    line.map_or(Ok(()), |line| Err(refusal(connection, line)))
}

pub struct Request(Command);

pub struct Reply {
    /// 0 if no answer came.
    pub status: u16,
    /// The body, or curl's error.
    pub text: String,
}

impl Request {
    /// With no certificate, and whatever the server's is.
    pub fn new(host: &Host, url: &str) -> Self {
        Self::verifying(host, url, "").with(&["--insecure"])
    }

    pub fn verifying(host: &Host, url: &str, ca: &str) -> Self {
        let request = Self(host.command("curl")).with(&[
            "-sS",
            "--http1.1",
            "--max-time",
            "30",
            "--write-out",
            "\n%{http_code}",
            url,
        ]);
        // Loading the system's CAs would take longer than the request.
        let ca = if ca.is_empty() {
            &pki::path("pki/ca.crt")
        } else {
            ca
        };
        request.with(&["--cacert", ca, "--capath", "/nonexistent"])
    }

    pub fn admin(host: &Host, path: &str) -> Self {
        Self::new(host, &format!("{API_SERVER}{path}")).holding("probe/admin")
    }

    pub fn with(mut self, arguments: &[&str]) -> Self {
        self.0.args(arguments);
        self
    }

    /// Presents the sound pair with this stem.
    pub fn holding(self, stem: &str) -> Self {
        let [cert, key] = ["crt", "key"].map(|ending| pki::path(&format!("{stem}.{ending}")));
        self.with(&["--cert", &cert, "--key", &key])
    }

    pub fn post(self, body: &Value) -> Self {
        self.with(&["--json", &body.to_string()])
    }

    pub fn delete(self) -> Self {
        self.with(&["--request", "DELETE"])
    }

    pub fn send(mut self) -> Result<Reply, Stop> {
        const TIMED_OUT: i32 = 28;
        let output = self.0.output().unwrap();
        let [body, error] =
            [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        if output.status.code() == Some(TIMED_OUT) {
            return Err(Stop::Pending(error.into_owned()));
        }
        let (body, status) = body.rsplit_once('\n').unwrap();
        Ok(Reply {
            status: status.parse().unwrap(),
            text: format!("{body}{error}"),
        })
    }

    /// The body of the answer that a peer needs.
    pub fn accepted(self, connection: &str) -> Result<String, Stop> {
        let Reply { status, text } = self.send()?;
        match status {
            200..300 => Ok(text),
            // Only the webhook could have allowed it, and that is never up.
            500 if text.contains(WEBHOOK) => Err(refusal(connection, &text)),
            _ if matches!(status, 401 | 403) || is_tls_error(&text) => {
                Err(refusal(connection, &format!("{status} {text}")))
            }
            _ => Err(Stop::Pending(format!("{connection}: {status} {text}"))),
        }
    }

    pub fn json(self, connection: &str) -> Result<Value, Stop> {
        Ok(serde_json::from_str(&self.accepted(connection)?).unwrap())
    }

    pub fn shut_out(self, who: &str) -> Result<(), Stop> {
        match self.send()?.status {
            200 => Err(Stop::Seen(Outcome::Admits(who.to_owned()))),
            _ => Ok(()),
        }
    }

    /// A change that the test makes, which an earlier attempt may have made already.
    pub fn done(self) -> Result<(), Stop> {
        let is_delete = self.0.get_args().any(|argument| argument == "DELETE");
        match self.send()? {
            Reply {
                status: 200..300 | 409,
                ..
            } => Ok(()),
            Reply { status: 404, .. } if is_delete => Ok(()),
            Reply { status, text } => Err(Stop::Pending(format!("{status} {text}"))),
        }
    }
}

/// Asks a server that is up for something private, with no certificate and with one of an unknown CA.
pub fn no_stranger_gets(host: &Host, url: &str) -> Result<(), Stop> {
    let request = || {
        let claims = [
            "--header",
            "X-Remote-User: admin",
            "--header",
            "X-Remote-Group: system:masters",
        ];
        Request::new(host, url).with(&claims)
    };
    let mut strangers = vec![("a stranger with no certificate", request())];
    if url.starts_with("https:") {
        strangers.push((
            "a stranger of another CA",
            request().holding("probe/stranger"),
        ));
    }
    for (stranger, request) in strangers {
        request.shut_out(&format!("{stranger} at {url}"))?;
    }
    Ok(())
}
