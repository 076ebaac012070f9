//! The variables and the token file that the `vault` and `bao` commands read too (api/client.go in both).

use std::path::{Path, PathBuf};
use std::{env, fmt};

use http::Uri;
use zeroize::Zeroizing;

use super::path::is_token;
use crate::address::Url;
use crate::error::{Error, Result};
use crate::formats::text::{Text, read_small_file};
use crate::https::system_cas;
use crate::wording::quoted;
use crate::x509::{Certificate, Material, PrivateKey};

pub struct Environment {
    /// The variables' prefixes, the one that wins first.
    families: [&'static str; 2],
}

struct Variable {
    name: String,
    value: Zeroizing<String>,
}

/// A server's URL, without a slash at its end.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Address(String);

pub struct Token {
    pub value: Zeroizing<String>,
    /// The variable or the file, for messages.
    pub source: String,
}

impl Environment {
    pub fn of_process() -> Result<Self> {
        let [vault, bao] = ["VAULT", "BAO"].map(|family| variable(family, "ADDR"));
        let families = match (vault, bao) {
            (Some(vault), Some(bao)) if vault.value != bao.value => {
                let error = Error::new("VAULT_ADDR and BAO_ADDR name different servers");
                return Err(error.help("unset one of them"));
            }
            (_, Some(_)) => ["BAO", "VAULT"],
            (_, None) => ["VAULT", "BAO"],
        };
        Ok(Self { families })
    }

    fn get(&self, name: &str) -> Option<Variable> {
        (self.families.iter()).find_map(|family| variable(family, name))
    }

    pub fn address(&self) -> Result<Address> {
        const HELP: &str = "set it to the server's URL, such as https://vault.example.test:8200";
        let unset = || Error::new("this command needs Vault, and VAULT_ADDR is not set").help(HELP);
        let Variable { name, value } =
            (self.get("AGENT_ADDR").or_else(|| self.get("ADDR"))).ok_or_else(unset)?;
        // The value is not shown, since it may have a password in it, or be a token.
        let invalid = || Error::new(format!("{name} is not a plain http:// or https:// URL"));
        let address = Address::parse(&value).ok_or_else(|| invalid().help(HELP))?;
        let mut path = address.0.split('/').skip(3);
        match path.clone().next() == Some("ui") || path.any(|part| part == "v1") {
            true => Err(Error::new(format!(
                "{name} has the path of Vault's web interface or API in it"
            ))
            .help(HELP)),
            false => Ok(address),
        }
    }

    pub fn namespace(&self) -> Result<Option<String>> {
        let checked = |Variable { name, value }| match value.chars().all(|c| c.is_ascii_graphic())
            && !is_token(&value)
        {
            true => Ok(value.to_string()),
            false => Err(Error::new(format!("{name} is not a namespace's path"))),
        };
        self.get("NAMESPACE").map(checked).transpose()
    }

    pub fn server_name(&self) -> Option<String> {
        Some(self.get("TLS_SERVER_NAME")?.value.to_string())
    }

    pub fn max_retries(&self) -> Result<Option<u32>> {
        let number = |Variable { name, value }| {
            let cause = || format!("{name} is {}, which is not a number", quoted(&value));
            value.parse().map_err(|_| Error::new(cause()))
        };
        self.get("MAX_RETRIES").map(number).transpose()
    }

    /// The file is read for each request, because Vault Agent replaces it before the token expires.
    /// Without a token a request is still sent, since Vault Proxy can add one.
    pub fn token(&self) -> Result<Option<Token>> {
        let file = env::home_dir().map(|home| home.join(".vault-token"));
        let (value, source) = match (self.get("TOKEN"), file.filter(|file| file.exists())) {
            (Some(Variable { name, value }), _) => (value, name),
            (None, Some(file)) => {
                let text = Zeroizing::new(Text::read(&file)?.content);
                (text.trim().to_owned().into(), file.display().to_string())
            }
            (None, None) => return Ok(None),
        };
        if value.starts_with('{') {
            let cause =
                format!("{source} has JSON in it, as Vault Agent writes for a wrapped token");
            return Err(Error::new(cause).help("put the unwrapped token there"));
        }
        if !value.chars().all(|c| c.is_ascii_graphic()) {
            let cause = format!(
                "{source} has a space, a second line or another character that no Vault token has"
            );
            return Err(Error::new(cause).help("leave only the token in it"));
        }
        Ok((!value.is_empty()).then_some(Token { value, source }))
    }

    /// The first of these that is set wins, as in go-rootcerts.
    pub fn trusted(&self) -> Result<Vec<Certificate>> {
        if let Some(file) = self.get("CACERT") {
            return file.read(Certificate::all_from_pem);
        }
        if let Some(Variable { name, value }) = self.get("CACERT_BYTES") {
            let certificates = Certificate::all_from_pem(value.as_bytes());
            return certificates.map_err(|cause| Error::new(format!("{name}: {cause}")));
        }
        match self.get("CAPATH") {
            Some(folder) => certificates_in(&folder.path()).map_err(|error| folder.blame(error)),
            None => Ok(system_cas()),
        }
    }

    pub fn client_pair(&self) -> Result<Option<(Vec<Certificate>, PrivateKey)>> {
        match (self.get("CLIENT_CERT"), self.get("CLIENT_KEY")) {
            (Some(chain), Some(key)) => Ok(Some((
                chain.read(Certificate::all_from_pem)?,
                key.read(PrivateKey::from_pem)?,
            ))),
            (None, None) => Ok(None),
            _ => Err(Error::new(
                "only one of VAULT_CLIENT_CERT and VAULT_CLIENT_KEY is set",
            )),
        }
    }
}

/// An empty variable counts as unset.
fn variable(family: &str, name: &str) -> Option<Variable> {
    let name = format!("{family}_{name}");
    let value = Zeroizing::new(env::var_os(&name)?.to_string_lossy().trim().to_owned());
    (!value.is_empty()).then_some(Variable { name, value })
}

impl Variable {
    fn path(&self) -> PathBuf {
        self.value.as_str().into()
    }

    fn read<T, E: fmt::Display>(&self, parse: fn(&[u8]) -> Result<T, E>) -> Result<T> {
        if self.value.contains("-----BEGIN") {
            let cause = format!("{} is the content of a file, and is not shown", self.name);
            return Err(Error::new(cause).help("save it to a file, and give the path of that file"));
        }
        let path = self.path();
        let parse = |bytes: &[u8]| parse(bytes).map_err(|cause| Error::new(cause).in_file(&path));
        let parsed = read_small_file(&path).and_then(|bytes| parse(&bytes));
        parsed.map_err(|error| self.blame(error))
    }

    fn blame(&self, error: Error) -> Error {
        error.help(format!("{} names this path", self.name))
    }
}

fn certificates_in(folder: &Path) -> Result<Vec<Certificate>> {
    let entries = folder.read_dir();
    let entries = entries.map_err(|error| Error::unreadable(error).in_file(folder))?;
    let mut certificates = Vec::new();
    for path in entries.flatten().map(|entry| entry.path()) {
        if path.is_file() {
            certificates.extend(Material::read(&read_small_file(&path)?).certificates());
        }
    }
    Ok(certificates)
}

impl Address {
    /// A path is kept, for a server behind a reverse proxy.
    pub fn parse(text: &str) -> Option<Self> {
        let (uri, url) = (text.parse::<Uri>().ok()?, Url::parse(text)?);
        let scheme = url.scheme.filter(|it| ["http", "https"].contains(&&**it))?;
        let (authority, path) = (uri.authority()?, uri.path().trim_end_matches('/'));
        let is_plain = !url.host.is_empty() && !text.contains(['@', '?', '#']);
        is_plain.then(|| Self(format!("{scheme}://{authority}{path}")))
    }

    pub fn is_tls(&self) -> bool {
        self.0.starts_with("https:")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_a_plain_url() {
        let parsed = |text| Address::parse(text).map(|address| address.0);
        assert_eq!(parsed("HTTPS://[::1]:8200/").unwrap(), "https://[::1]:8200");
        assert_eq!(parsed("http://a.test/v/").unwrap(), "http://a.test/v");
        for bad in [
            "a.test:8200",
            "unix:///s",
            "https://u:p@a.test",
            "https://a.test:x",
            "https://a.test?x",
        ] {
            assert_eq!(parsed(bad), None, "{bad}");
        }
    }
}
