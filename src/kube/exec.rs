//! Runs a kubeconfig's credential plugin (`refreshCredsLocked` in client-go's plugin/pkg/client/auth/exec/exec.go).

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use zeroize::Zeroizing;

use super::context::Context;
use super::fields::text;
use crate::error::{Error, Result};
use crate::formats::fields::parse_boolean;
use crate::formats::yaml::Yaml;
use crate::wording::{printable, quoted};
use crate::x509::{Certificate, Material, bundle_pem};

const GROUP: &str = "client.authentication.k8s.io";

/// The `exec` of a user.
pub struct Plugin<'a>(pub &'a Yaml);

/// What a plugin prints: a token, a pair, or both.
pub struct ExecCredential {
    pub token: Option<Zeroizing<String>>,
    /// The certificate, and the key.
    pub pair: Option<(Material, Material)>,
}

impl Plugin<'_> {
    /// In quotes. Its arguments and variables may hold a secret, also where they were written into `command`.
    pub fn name(&self) -> String {
        let command = self.setting("command").trim();
        match command.split_once(|c: char| c.is_whitespace() || c == '=') {
            Some((program, _)) => quoted(&format!("{program} …")),
            None => quoted(command),
        }
    }

    fn setting(&self, key: &str) -> &str {
        self.0.text_at(&[key]).unwrap_or_default()
    }

    /// An error reads as what follows the plugin's name.
    pub fn run(&self, context: &Context, trusted: &[Certificate]) -> Result<ExecCredential> {
        let is_interactive = self.is_interactive()?;
        let mut command = match self.setting("command") {
            "" => return Err(Error::new("has no command")),
            path if path.contains('/') => Command::new(context.beside(path)),
            name => Command::new(name),
        };
        command.args(self.0.list_at(&["args"]).iter().filter_map(Yaml::text));
        for variable in self.0.list_at(&["env"]) {
            let part = |key| variable.text_at(&[key]).unwrap_or_default();
            command.env(part("name"), part("value"));
        }
        let request = self.request(context, trusted, is_interactive);
        command.env("KUBERNETES_EXEC_INFO", request.to_string());
        if is_interactive {
            command.stdin(Stdio::inherit());
        }
        let output = command.stderr(Stdio::inherit()).output();
        let output = output.map_err(|cause| self.not_started(&cause))?;
        let printed = Zeroizing::new(output.stdout);
        match output.status.success() {
            true => self.credential_in(&printed),
            false => Err(Error::new(format!("failed with {}", output.status))),
        }
    }

    /// `validateAuthInfo` in client-go's tools/clientcmd/validation.go. Only v1beta1 has a default mode.
    fn is_interactive(&self) -> Result<bool> {
        let version = self.setting("apiVersion").strip_prefix(GROUP);
        let has_terminal = io::stdin().is_terminal();
        let cause = match (version, self.setting("interactiveMode")) {
            (Some("/v1" | "/v1beta1"), mode) => match mode {
                "Never" => return Ok(false),
                "IfAvailable" => return Ok(has_terminal),
                "" if version == Some("/v1beta1") => return Ok(has_terminal),
                "Always" if has_terminal => return Ok(true),
                "Always" => "needs a terminal, and standard input is not one".to_owned(),
                _ => "needs an interactiveMode of Never, IfAvailable or Always".to_owned(),
            },
            _ => format!("needs the apiVersion {GROUP}/v1 or {GROUP}/v1beta1"),
        };
        Err(Error::new(cause))
    }

    fn request(&self, context: &Context, trusted: &[Certificate], is_interactive: bool) -> Value {
        let mut spec = json!({"interactive": is_interactive});
        if parse_boolean(self.setting("provideClusterInfo")) == Some(true) {
            let cluster = &context.cluster;
            let ca = cluster.ca.as_ref().map(|_| bundle_pem(trusted));
            spec["cluster"] = json!({
                "server": context.server,
                "tls-server-name": cluster.server_name,
                "insecure-skip-tls-verify": cluster.skips_verification.is_some(),
                "certificate-authority-data": ca.map(|pem| BASE64_STANDARD.encode(pem)),
                "config": cluster.exec_config.as_ref().map(as_json),
            });
        }
        json!({"kind": "ExecCredential", "apiVersion": self.setting("apiVersion"), "spec": spec})
    }

    fn not_started(&self, cause: &io::Error) -> Error {
        let hint = Some(self.setting("installHint").trim()).filter(|hint| !hint.is_empty());
        Error {
            help: hint.map(|hint| printable(hint).into_owned()),
            ..Error::new(format!("cannot be started: {cause}"))
        }
    }

    pub fn credential_in(&self, printed: &[u8]) -> Result<ExecCredential> {
        let answer: Value = serde_json::from_slice(printed).unwrap_or_default();
        if answer["kind"] != "ExecCredential" {
            return Err(Error::new("did not print an ExecCredential in JSON"));
        }
        let (version, wanted) = (text(&answer["apiVersion"]), self.setting("apiVersion"));
        if version != wanted {
            let cause = format!("answered in {}, and not in {wanted}", quoted(version));
            return Err(Error::new(cause));
        }
        let field = |key: &str| answer["status"][key].as_str().filter(|it| !it.is_empty());
        let pem = |key| field(key).map(|pem| Material::read(pem.as_bytes()));
        let token = field("token").map(|token| token.to_owned().into());
        match pem("clientCertificateData").zip(pem("clientKeyData")) {
            None if token.is_none() => Err(Error::new(
                "printed neither a token nor a certificate with its key",
            )),
            pair => Ok(ExecCredential { token, pair }),
        }
    }
}

fn as_json(yaml: &Yaml) -> Value {
    use crate::formats::yaml::Value::{List, Map, Null, Plain, Quoted, Vault};
    match &yaml.value {
        Null | Vault => Value::Null,
        Plain(text) => serde_json::from_str(text).unwrap_or_else(|_| json!(text)),
        Quoted(text) => json!(text),
        List(items) => items.iter().map(as_json).collect(),
        Map(entries) => (entries.iter())
            .map(|entry| (&*entry.key, as_json(&entry.value)))
            .collect(),
    }
}
