//! What opens the keys: passphrases, PINs and sessions. None is an argument, and each is got only when needed.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use zeroize::Zeroizing;

use crate::error::{Error, Result};
use crate::formats::text::Text;
use crate::vault;
use crate::x509::{LoginFailure, Passphrase, Token, TokenUri};

const MAX_FILE_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Secrets {
    file: Option<PathBuf>,
    /// Read once: the file may be a pipe.
    passphrase: Mutex<Option<Passphrase>>,
    has_encrypted_keys: AtomicBool,
    tokens: Mutex<Vec<Login>>,
    vault: Mutex<Option<Arc<vault::Client>>>,
    warnings: Mutex<BTreeSet<String>>,
}

/// How the last login to a PKCS#11 token went.
struct Login {
    uri: TokenUri,
    /// With the PIN, for when the session is lost. Only a refusal of the PIN is kept as an error.
    result: Result<(Token, Option<Passphrase>)>,
}

impl Secrets {
    pub fn new(file: Option<PathBuf>) -> Self {
        Self {
            file,
            ..Self::default()
        }
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    pub fn passphrase(&self) -> Result<Passphrase> {
        self.read_once("passphrase of the CA keys", false)
    }

    /// For keys that have none yet, so a prompt asks twice.
    pub fn new_passphrase(&self) -> Result<Passphrase> {
        self.read_once("new passphrase of the CA keys", true)
    }

    pub fn token(&self, uri: &TokenUri) -> Result<Token> {
        let uri = uri.with_object(String::new());
        let mut tokens = self.tokens.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = tokens.iter().find(|login| login.uri == uri);
        let mut pin = match earlier.map(|login| login.result.clone()).transpose()? {
            Some((token, _)) if token.is_logged_in() => return Ok(token),
            earlier => earlier.and_then(|(_, pin)| pin),
        };
        let ask = || {
            let given = pin.take().map_or_else(|| self.pin(&uri), Ok)?;
            Ok(pin.insert(given).clone())
        };
        let result = match Token::open(&uri, ask) {
            Ok(token) => Ok((token, pin)),
            Err(LoginFailure::PinRefused(error)) => Err(error),
            Err(LoginFailure::Other(error)) => return Err(error),
        };
        tokens.retain(|login| login.uri != uri);
        let token = result.clone().map(|(token, _)| token);
        tokens.push(Login { uri, result });
        token
    }

    /// In a store that is on its way from encrypted files to a PKCS#11 token, the passphrase is not the PIN.
    pub fn note_encrypted_keys(&self) {
        self.has_encrypted_keys.store(true, Ordering::Relaxed);
    }

    fn pin(&self, uri: &TokenUri) -> Result<Passphrase> {
        const WHAT: &str = "PIN of the PKCS#11 token";
        let is_file_free = self.has_file() && !self.has_encrypted_keys.load(Ordering::Relaxed);
        match uri.pin_file() {
            Some(file) if !is_file_free => first_line(&file),
            _ if self.has_file() => self.read_once(WHAT, false),
            _ => read_secret(WHAT, "--passphrase-file", None, false),
        }
    }

    pub fn vault(&self) -> Result<Arc<vault::Client>> {
        let mut known = self.vault.lock().unwrap_or_else(PoisonError::into_inner);
        match &*known {
            Some(client) => Ok(client.clone()),
            None => Ok(known
                .insert(vault::Client::from_environment()?.into())
                .clone()),
        }
    }

    /// Tells the operator of something that opening a key has shown, once for each run and where a prompt would be.
    pub fn warn(&self, warning: String) {
        let mut told = self.warnings.lock().unwrap_or_else(PoisonError::into_inner);
        if told.insert(warning.clone()) {
            let _ = writeln!(std::io::stderr(), "warning: {warning}");
        }
    }

    fn read_once(&self, what: &str, confirm: bool) -> Result<Passphrase> {
        let mut known = (self.passphrase.lock()).unwrap_or_else(PoisonError::into_inner);
        if let Some(passphrase) = &*known {
            return Ok(passphrase.clone());
        }
        let passphrase = read_secret(what, "--passphrase-file", self.file.as_deref(), confirm)?;
        Ok(known.insert(passphrase).clone())
    }
}

/// From `file` if `flag` named one, else from the terminal.
pub fn read_secret(
    what: &str,
    flag: &str,
    file: Option<&Path>,
    confirm: bool,
) -> Result<Passphrase> {
    if let Some(file) = file {
        return first_line(file);
    }
    let cause = format!("the {what} is needed, and there is no terminal to ask on");
    let needed = || Error::new(&cause).help(format!("give {flag} FILE"));
    if !std::io::stdin().is_terminal() && !std::io::stderr().is_terminal() {
        return Err(needed());
    }
    let ask = |prompt: &str| rpassword::prompt_password(prompt).map_err(|_| needed());
    let secret = Passphrase::new(ask(&format!("Enter the {what}: "))?);
    if secret.is_empty() {
        return Err(Error::new(format!("the {what} is empty")));
    }
    if confirm && Passphrase::new(ask("Enter it again: ")?) != secret {
        return Err(Error::new("the two passphrases differ"));
    }
    Ok(secret)
}

fn first_line(path: &Path) -> Result<Passphrase> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(MAX_FILE_BYTES + 1));
    let read = |file: File| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes);
    let read = File::open(path).and_then(read);
    read.map_err(|cause| Error::unreadable(cause).in_file(path))?;
    let text = Text::decode(&bytes).map_err(|cause| Error::new(cause).in_file(path))?;
    let text = Zeroizing::new(text.content);
    let line = text.lines().next().filter(|line| !line.is_empty());
    let empty =
        || Error::new("the first line is empty, and should be the passphrase or PIN").in_file(path);
    line.map(Passphrase::new).ok_or_else(empty)
}
