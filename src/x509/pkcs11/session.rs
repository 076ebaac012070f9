//! Logging in to a token.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cryptoki::error::{Error as TokenError, RvError};
use cryptoki::mechanism::MechanismType;
use cryptoki::session::{Session, SessionState, UserType};
use cryptoki::types::RawAuthPin;

use super::errors::failure;
use super::{TokenUri, slot};
use crate::error::{Error, Result};
use crate::x509::Passphrase;

/// A session that has logged in. One signature is made at a time.
#[derive(Clone)]
pub struct Token {
    session: Arc<Mutex<Session>>,
    /// Smart cards and the module for AWS KMS sign only a finished hash.
    pub(super) hashes_for_rsa: bool,
}

pub enum LoginFailure {
    /// A token locks after a few of these, so the PIN must not be tried again.
    PinRefused(Error),
    Other(Error),
}

impl From<Error> for LoginFailure {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

impl Token {
    /// Asks for the PIN only once the token is found.
    pub fn open(
        uri: &TokenUri,
        pin: impl FnOnce() -> Result<Passphrase>,
    ) -> Result<Self, LoginFailure> {
        use RvError::{PinIncorrect, PinInvalid, PinLenRange, PinLocked};
        let (module, slot) = slot::find(uri)?;
        let session = module.open_rw_session(slot);
        let session = session.or_else(|_| module.open_ro_session(slot));
        let session = session.map_err(failure("open a session"))?;
        let pin = RawAuthPin::new(Box::new(pin()?.as_bytes().to_vec()));
        match session.login_with_raw(UserType::User, &pin) {
            Ok(()) | Err(TokenError::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => {}
            Err(
                cause @ TokenError::Pkcs11(PinIncorrect | PinInvalid | PinLenRange | PinLocked, _),
            ) => {
                return Err(LoginFailure::PinRefused(failure("log in")(cause)));
            }
            Err(cause) => return Err(failure("log in")(cause).into()),
        }
        let mechanisms = module.get_mechanism_list(slot).unwrap_or_default();
        Ok(Self {
            session: Arc::new(Mutex::new(session)),
            hashes_for_rsa: mechanisms.contains(&MechanismType::SHA256_RSA_PKCS),
        })
    }

    /// A network HSM drops a session that is idle, or when it restarts.
    pub fn is_logged_in(&self) -> bool {
        let state = self
            .session()
            .get_session_info()
            .map(|info| info.session_state());
        matches!(state, Ok(SessionState::RoUser | SessionState::RwUser))
    }

    pub(super) fn session(&self) -> MutexGuard<'_, Session> {
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
