//! Signing keys that stay in a PKCS#11 token.

mod uri;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error as TokenError, RvError};
use cryptoki::mechanism::Mechanism;
use cryptoki::object::{self, Attribute, AttributeType, ObjectClass, ObjectHandle};
use cryptoki::session::{Session, UserType};
use cryptoki::slot::Slot;
use cryptoki::types::RawAuthPin;
use ring::digest::{SHA256, SHA384, digest};

pub use uri::TokenUri;

use super::der;
use super::encrypted::Passphrase;
use super::found_key::UnusableKey;
use super::public_key::{Algorithm, KeyKind, P256, P384, PublicKey};
use super::signature::{Hash, Signature, SignatureAlgorithm, Signer};
use crate::error::{Error, Result};
use crate::identity::KeyType;
use crate::wording::{listed, quoted};

/// A session that has logged in. One signature is made at a time.
#[derive(Clone)]
pub struct Token(Arc<Mutex<Session>>);

pub struct TokenKey {
    token: Token,
    handle: ObjectHandle,
    public_key: PublicKey,
}

fn token_error(fault: String) -> Error {
    Error::new(format!("the PKCS#11 token {fault}"))
}

fn failure(action: &str) -> impl Fn(TokenError) -> Error {
    move |cause| token_error(format!("could not {action}: {}", describe(&cause)))
}

/// The crate's own text is a paragraph of the standard.
fn describe(error: &TokenError) -> String {
    use RvError::{PinIncorrect, PinLenRange, PinLocked};
    match error {
        TokenError::Pkcs11(PinIncorrect | PinLenRange, _) => "the PIN is wrong".to_owned(),
        TokenError::Pkcs11(PinLocked, _) => "the PIN is locked".to_owned(),
        TokenError::Pkcs11(code, function) => format!("{code:?} in {function:?}"),
        other => other.to_string(),
    }
}

impl Token {
    /// Asks for the PIN only once the token is found.
    pub fn open(uri: &TokenUri, pin: impl FnOnce() -> Result<Passphrase>) -> Result<Self> {
        let unloadable = |cause: &str| Error::new(cause).in_file(uri.module());
        // A static glibc would load the module, and then crash in it.
        if cfg!(target_feature = "crt-static") {
            let error = unloadable("a static build of kpki cannot load a PKCS#11 module");
            return Err(error.help("use an ordinary build on the machine that holds the token"));
        }
        let module = Pkcs11::new(uri.module())
            .map_err(|cause| unloadable(&format!("cannot load the PKCS#11 module: {cause}")))?;
        match module.initialize(CInitializeArgs::new(CInitializeFlags::OS_LOCKING_OK)) {
            Ok(()) | Err(TokenError::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => {}
            Err(cause) => return Err(failure("start")(cause)),
        }
        let slot = find_slot(&module, uri)?;
        let session = module.open_rw_session(slot);
        let session = session.or_else(|_| module.open_ro_session(slot));
        let session = session.map_err(failure("open a session"))?;
        let pin = RawAuthPin::new(Box::new(pin()?.as_bytes().to_vec()));
        match session.login_with_raw(UserType::User, &pin) {
            Ok(()) | Err(TokenError::Pkcs11(RvError::UserAlreadyLoggedIn, _)) => {
                Ok(Self(Arc::new(Mutex::new(session))))
            }
            Err(cause) => Err(failure("log in")(cause)),
        }
    }

    fn session(&self) -> MutexGuard<'_, Session> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn object(&self, class: ObjectClass, label: &str) -> Result<Option<ObjectHandle>> {
        let wanted = [Attribute::Class(class), Attribute::Label(label.into())];
        let found = self.session().find_objects(&wanted);
        let found = found.map_err(failure("list its keys"))?;
        if found.len() > 1 {
            let label = quoted(label);
            return Err(token_error(format!("holds several keys labelled {label}")));
        }
        Ok(found.first().copied())
    }

    /// The key pair with this label.
    pub fn find(&self, label: &str) -> Result<Option<TokenKey>> {
        let Some(handle) = self.object(ObjectClass::PRIVATE_KEY, label)? else {
            return Ok(None);
        };
        let public = self.object(ObjectClass::PUBLIC_KEY, label)?;
        self.key(handle, public.unwrap_or(handle), label).map(Some)
    }

    /// The key pair that the URI names.
    pub fn find_key(&self, uri: &TokenUri) -> Result<Option<TokenKey>> {
        self.find(uri.object().unwrap_or_default())
    }

    /// A key pair whose private half can never be read.
    pub fn generate(&self, label: &str, key_type: KeyType) -> Result<TokenKey> {
        use Attribute::{EcParams, Extractable, Id, Label, Private, Sensitive, Sign, Verify};
        // An interrupted run may have left only the public key.
        if let Some(stray) = self.object(ObjectClass::PUBLIC_KEY, label)? {
            let removed = self.session().destroy_object(stray);
            removed.map_err(failure("remove a public key that has no private half"))?;
        }
        let mut public = vec![
            Label(label.into()),
            Id(label.into()),
            Attribute::Token(true),
        ];
        let mut private = public.clone();
        private.extend([Sign(true), Private(true)]);
        private.extend([Sensitive(true), Extractable(false)]);
        public.extend([Verify(true), Private(false)]);
        let mechanism = match key_type.into() {
            KeyKind::Rsa { bits } => {
                let bits = Attribute::ModulusBits(bits.try_into().map_err(failure("make a key"))?);
                public.extend([bits, Attribute::PublicExponent(vec![1, 0, 1])]);
                Mechanism::RsaPkcsKeyPairGen
            }
            kind => {
                let curve = if kind == KeyKind::P384 { P384 } else { P256 };
                public.push(EcParams(curve.into()));
                Mechanism::EccKeyPairGen
            }
        };
        let pair = (self.session()).generate_key_pair(&mechanism, &public, &private);
        let (public, private) = pair.map_err(failure("make a key"))?;
        self.key(private, public, label)
    }

    fn key(&self, handle: ObjectHandle, public: ObjectHandle, label: &str) -> Result<TokenKey> {
        let read = |wanted: &[AttributeType]| {
            let attributes = self.session().get_attributes(public, wanted);
            attributes.map_err(failure("read a public key"))
        };
        let is_rsa = read(&[AttributeType::KeyType])? == [Attribute::KeyType(object::KeyType::RSA)];
        let attributes = read(&match is_rsa {
            true => [AttributeType::Modulus, AttributeType::PublicExponent],
            false => [AttributeType::EcParams, AttributeType::EcPoint],
        })?;
        let missing = || token_error(format!("has no public key labelled {}", quoted(label)));
        let public_key = public_key(&attributes).ok_or_else(missing)?;
        if public_key.key_type().is_none() {
            return Err(Error::new(UnusableKey::Kind(public_key.kind())));
        }
        Ok(TokenKey {
            token: self.clone(),
            handle,
            public_key,
        })
    }
}

fn public_key(attributes: &[Attribute]) -> Option<PublicKey> {
    match attributes {
        [Attribute::Modulus(n), Attribute::PublicExponent(e)] => {
            PublicKey::from_parts(Algorithm::Rsa, &integers(n, e))
        }
        // The standard wraps the point in an OCTET STRING, and some tokens do not.
        [Attribute::EcParams(curve), Attribute::EcPoint(point)] => {
            let wrapped = der::Element::parse(point).filter(|_| ![65, 97].contains(&point.len()));
            let bare = wrapped.and_then(|element| element.content(der::OCTET_STRING));
            PublicKey::from_parts(Algorithm::Ec { curve }, bare.unwrap_or(point))
        }
        _ => None,
    }
}

fn integers(first: &[u8], second: &[u8]) -> Vec<u8> {
    der::sequence(&[&der::unsigned(first), &der::unsigned(second)])
}

fn find_slot(module: &Pkcs11, uri: &TokenUri) -> Result<Slot> {
    let (mut matching, mut labels) = (Vec::new(), Vec::new());
    let fits = |name, fact: &str| uri.get(name).is_none_or(|wanted| wanted == fact);
    let slots = module.get_slots_with_initialized_token();
    for slot in slots.map_err(failure("be listed"))? {
        let token = module.get_token_info(slot);
        let token = token.map_err(failure("describe itself"))?;
        let is_match = fits("token", token.label())
            && fits("serial", token.serial_number())
            && fits("manufacturer", token.manufacturer_id())
            && fits("model", token.model())
            && fits("slot-id", &slot.id().to_string());
        matching.extend(is_match.then_some(slot));
        labels.push(quoted(token.label()));
    }
    labels.extend(labels.is_empty().then(|| "none".to_owned()));
    match matching[..] {
        [only] => Ok(only),
        [] => Err(Error::new(format!("no PKCS#11 token matches {uri}"))
            .help(format!("tokens present: {}", listed(labels)))),
        _ => {
            Err(Error::new(format!("several PKCS#11 tokens match {uri}"))
                .help("add token= or serial="))
        }
    }
}

impl Signer for TokenKey {
    fn public_key(&self) -> &PublicKey {
        &self.public_key
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>> {
        use SignatureAlgorithm::{Ecdsa, Rsa};
        let failed = |why: &str| token_error(format!("failed to sign: {why}"));
        let sign = |mechanism: Mechanism<'_>, data: &[u8]| {
            let signed = self.token.session().sign(&mechanism, self.handle, data);
            signed.map_err(|cause| failed(&describe(&cause)))
        };
        // A token gives ECDSA's two numbers side by side.
        let ecdsa = |hash| -> Result<_> {
            let raw = sign(Mechanism::Ecdsa, digest(hash, message).as_ref())?;
            let (r, s) = raw.split_at(raw.len() / 2);
            Ok(integers(r, s))
        };
        let (algorithm, signature) = match self.public_key.kind() {
            KeyKind::P256 => (Ecdsa(Hash::Sha256), ecdsa(&SHA256)?),
            KeyKind::P384 => (Ecdsa(Hash::Sha384), ecdsa(&SHA384)?),
            _ => (Rsa(Hash::Sha256), sign(Mechanism::Sha256RsaPkcs, message)?),
        };
        // Only a label ties the two halves together.
        let mismatch = "its signature does not match the public key of the same label";
        match algorithm.check(message, &signature, &self.public_key) {
            Signature::Valid => Ok(signature),
            _ => Err(failed(mismatch)),
        }
    }
}
