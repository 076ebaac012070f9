//! kubectl, etcdctl and curl, each holding one identity.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, path};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use tempfile::{NamedTempFile, TempDir};

use super::host::Host;
use super::seal::scratch;
use crate::programs;

pub struct Kubectl<'a> {
    host: Option<&'a Host>,
    kubeconfig: PathBuf,
}

impl<'a> Kubectl<'a> {
    /// On the operator's machine.
    pub fn with(kubeconfig: impl AsRef<Path>) -> Self {
        Self {
            host: None,
            kubeconfig: path::absolute(kubeconfig).unwrap(),
        }
    }

    /// On a host, with a kubeconfig in its `/etc/kubernetes`.
    pub fn on(host: &'a Host, kubeconfig: &str) -> Self {
        Self {
            host: Some(host),
            kubeconfig: Path::new("/etc/kubernetes").join(kubeconfig),
        }
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.host.map_or_else(
            || programs::command("kubectl"),
            |host| host.command("kubectl"),
        );
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .arg("--request-timeout=60s")
            .args(arguments);
        command
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        programs::stdout(&mut self.command(arguments))
    }

    pub fn try_run(&self, arguments: &[&str]) -> Result<String, String> {
        programs::try_stdout(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.run(&[arguments, &["--output=json"]].concat())).unwrap()
    }

    /// Creates the objects in a YAML or JSON text.
    #[track_caller]
    pub fn create(&self, manifest: &str) {
        let mut file = NamedTempFile::new_in(scratch()).unwrap();
        file.write_all(manifest.as_bytes()).unwrap();
        programs::stdout(
            self.command(&["create", "--validate=false", "--filename"])
                .arg(file.path()),
        );
    }

    /// The `username` and `groups` that the API server takes this identity for.
    #[track_caller]
    pub fn whoami(&self) -> Value {
        self.json(&["auth", "whoami"])["status"]["userInfo"].take()
    }
}

pub struct Etcdctl<'a> {
    host: &'a Host,
    variables: Vec<(String, String)>,
}

impl<'a> Etcdctl<'a> {
    /// With nothing but the host's `etcdctl.env`.
    pub fn on(host: &'a Host) -> Self {
        Self {
            host,
            variables: host.env_file("etcdctl.env"),
        }
    }

    /// Paths are as the host sees them.
    pub fn new(host: &'a Host, endpoints: &str, ca: &str, cert: &str, key: &str) -> Self {
        let variables = Vec::new();
        Self { host, variables }
            .set("ENDPOINTS", endpoints)
            .set("CACERT", ca)
            .set("CERT", cert)
            .set("KEY", key)
    }

    /// Sets `ETCDCTL_<name>`: etcdctl refuses a flag whose variable is set too.
    pub fn set(mut self, name: &str, value: &str) -> Self {
        self.variables
            .push((format!("ETCDCTL_{name}"), value.to_owned()));
        self
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        programs::stdout(self.command("60s").args(arguments))
    }

    /// etcdctl repeats a refused handshake until its time is up, so this gives it only a few seconds.
    pub fn try_run(&self, arguments: &[&str]) -> Result<String, String> {
        programs::try_stdout(self.command("3s").args(arguments))
    }

    fn command(&self, timeout: &str) -> Command {
        let mut command = self.host.command("etcdctl");
        command.envs(self.variables.iter().cloned()).args([
            "--dial-timeout",
            timeout,
            "--command-timeout",
            timeout,
        ]);
        command
    }
}

/// A copy of a client's CA and secret, for single requests with curl: a new connection each, and no retry.
pub struct Credentials {
    folder: TempDir,
    token: Option<String>,
}

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    pub body: String,
}

impl Credentials {
    /// Each argument is PEM text.
    pub fn certificate(ca: &str, cert: &str, key: &str) -> Self {
        let credentials = Self::trusting(ca, None);
        fs::write(
            credentials.folder.path().join("identity"),
            format!("{cert}\n{key}"),
        )
        .unwrap();
        credentials
    }

    pub fn token(ca: &str, token: &str) -> Self {
        Self::trusting(ca, Some(token.trim().to_owned()))
    }

    /// What the first cluster and user of a kubeconfig embed.
    pub fn from_kubeconfig(path: impl AsRef<Path>) -> Self {
        let config: Value = serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap();
        let pem = |data: &Value| {
            String::from_utf8(BASE64_STANDARD.decode(data.as_str().unwrap()).unwrap()).unwrap()
        };
        let user = &config["users"][0]["user"];
        Self::certificate(
            &pem(&config["clusters"][0]["cluster"]["certificate-authority-data"]),
            &pem(&user["client-certificate-data"]),
            &pem(&user["client-key-data"]),
        )
    }

    /// The same secret with another CA, to tell a server's refusal of the client from the reverse.
    pub fn with_ca(self, ca: &str) -> Self {
        fs::write(self.folder.path().join("ca"), ca).unwrap();
        self
    }

    /// Sends one request from the operator's machine. An error is a failure to connect, in curl's words.
    pub fn request(&self, url: &str, curl_arguments: &[&str]) -> Result<Response, String> {
        let mut curl = programs::command("curl");
        curl.current_dir(self.folder.path()).args([
            "-sS",
            // Over HTTP/2 the API server drops the connection with a 401, at times before the body is out.
            "--http1.1",
            "--max-time",
            "90",
            "--write-out",
            "\n%{http_code}",
            "--cacert",
            "ca",
        ]);
        match &self.token {
            Some(token) => curl.args(["--oauth2-bearer", token]),
            None => curl.args(["--cert", "./identity"]),
        };
        let output = programs::try_stdout(curl.args(curl_arguments).arg(url))?;
        let (body, status) = output.rsplit_once('\n').unwrap();
        Ok(Response {
            status: status.parse().unwrap(),
            body: body.to_owned(),
        })
    }

    fn trusting(ca: &str, token: Option<String>) -> Self {
        Self {
            folder: TempDir::new_in(scratch()).unwrap(),
            token,
        }
        .with_ca(ca)
    }
}
