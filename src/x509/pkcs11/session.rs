//! Logging in to a token.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cryptoki::error::{Error as TokenError, RvError};
use cryptoki::mechanism::MechanismType;
use cryptoki::session::{Session, UserType};
use cryptoki::types::RawAuthPin;

use super::errors::failure;
use super::{TokenUri, slot};
use crate::error::Result;
use crate::x509::Passphrase;

/// A session that has logged in. One signature is made at a time.
#[derive(Clone)]
pub struct Token {
    session: Arc<Mutex<Session>>,
    /// Smart cards and the module for AWS KMS sign only a finished hash.
    pub(super) hashes_for_rsa: bool,
}

impl Token {
    /// Asks for the PIN only once the token is found.
    pub fn open(uri: &TokenUri, pin: impl FnOnce() -> Result<Passphrase>) -> Result<Self> {
        let (module, slot) = slot::find(uri)?;
        let session = module.open_rw_session(slot);
        let session = session.or_else(|_| module.open_ro_session(slot));
        let session = session.map_err(failure("open a session"))?;
        let pin = RawAuthPin::new(Box::new(pin()?.as_bytes().to_vec()));
        match session.login_with_raw(UserType::User, &pin) {
            Ok(()) | Err(TokenError::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => {}
            Err(cause) => return Err(failure("log in")(cause)),
        }
        let mechanisms = module.get_mechanism_list(slot).unwrap_or_default();
        Ok(Self {
            session: Arc::new(Mutex::new(session)),
            hashes_for_rsa: mechanisms.contains(&MechanismType::SHA256_RSA_PKCS),
        })
    }

    pub(super) fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
