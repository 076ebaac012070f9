//! A token's failures, in words.

use cryptoki::error::{Error as TokenError, RvError};

use crate::error::Error;

pub fn token_error(fault: String) -> Error {
    Error::new(format!("the PKCS#11 token {fault}"))
}

pub fn failure(action: &str) -> impl Fn(TokenError) -> Error {
    move |cause| token_error(format!("could not {action}: {}", describe(&cause)))
}

/// The crate's own text is a paragraph of the standard.
pub fn describe(error: &TokenError) -> String {
    use RvError::{PinIncorrect, PinLenRange, PinLocked};
    match error {
        TokenError::Pkcs11(PinIncorrect | PinLenRange, _) => "the PIN is wrong".to_owned(),
        TokenError::Pkcs11(PinLocked, _) => "the PIN is locked".to_owned(),
        TokenError::Pkcs11(RvError::UserNotLoggedIn, _) => {
            "the login has ended, or the key wants the PIN for every signature (CKA_ALWAYS_AUTHENTICATE), which kpki does not support".to_owned()
        }
        TokenError::Pkcs11(code, function) => format!("{code:?} in {function:?}"),
        other => other.to_string(),
    }
}
