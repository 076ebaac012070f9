//! Signing keys that stay in a PKCS#11 token.

mod errors;
mod key;
mod modules;
mod session;
mod slot;
mod uri;

use cryptoki::mechanism::Mechanism;
use cryptoki::object::{Attribute, AttributeType, ObjectClass, ObjectHandle};

pub use key::TokenKey;
pub use session::{LoginFailure, Token};
pub use uri::TokenUri;

use self::errors::{failure, token_error};
use super::public_key::{KeyKind, P256, P384};
use crate::error::Result;
use crate::identity::KeyType;
use crate::wording::quoted;

impl Token {
    /// The key pair with this label.
    pub fn find(&self, label: &str) -> Result<Option<TokenKey>> {
        let name = ObjectName::labelled(label);
        let private = self.object(ObjectClass::PRIVATE_KEY, &name)?;
        private.map(|key| self.pair(key, &name)).transpose()
    }

    /// The key pair with the URI's `id` and `object`.
    pub fn find_key(&self, uri: &TokenUri) -> Result<Option<TokenKey>> {
        let private = self.private_key(uri)?;
        private.map(|key| self.pair(key, &uri.into())).transpose()
    }

    /// The full URI, with id and label, of the key that a user's URI names. Without an `id`, an `object` that
    /// the token does not hold is still a prefix.
    pub fn resolve_key(&self, uri: &TokenUri) -> Result<Option<TokenUri>> {
        if !uri.names_a_key() {
            return Ok(None);
        }
        match self.private_key(uri)? {
            Some(key) => {
                let ObjectName { id, label } = self.name_of(key)?;
                Ok(Some(uri.with_key(String::from_utf8(label).unwrap_or_default(), id)))
            }
            None if uri.id().is_none() => Ok(None),
            None => Err(token_error(format!("has no private key {}", ObjectName::from(uri).describe()))
                .help("`p11tool --login --list-privkeys` prints each key's URI; without id=, kpki makes the keys")),
        }
    }

    /// A key pair whose private half can never be read.
    pub fn generate(&self, label: &str, key_type: KeyType) -> Result<TokenKey> {
        use Attribute::{EcParams, Extractable, Id, Label, Private, Sensitive, Sign, Verify};
        let name = ObjectName::labelled(label);
        // An interrupted run may have left only the public key. Its id shows that it is kpki's.
        if let Some(stray) = self.object(ObjectClass::PUBLIC_KEY, &name)? {
            if self.name_of(stray)?.id != label.as_bytes() {
                let fault = format!(
                    "has a public key {}, and no private key for it",
                    name.describe()
                );
                return Err(token_error(fault).help("remove it, or give the URI another object="));
            }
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
        // CKA_PRIVATE is left to the token. AWS CloudHSM refuses false ("Key attributes in the PKCS #11
        // library"), and YubiHSM refuses true (parse_ec_generate_template in yubihsm-shell).
        public.push(Verify(true));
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
        let name = name.describe();
        let help =
            format!("make a signing key {name} with the token's own tool, and run this again");
        let (public, private) = pair.map_err(|cause| failure("make a key")(cause).help(help))?;
        TokenKey::new(self, private, public, &name)
    }

    /// The URI may be that of the key's public half or certificate, whose label can differ.
    fn private_key(&self, uri: &TokenUri) -> Result<Option<ObjectHandle>> {
        let name = ObjectName::from(uri);
        let class = match uri.get("type") {
            Some("public") => ObjectClass::PUBLIC_KEY,
            Some("cert") => ObjectClass::CERTIFICATE,
            _ => return self.object(ObjectClass::PRIVATE_KEY, &name),
        };
        match self.object(class, &name)? {
            Some(object) => self.companion(object, ObjectClass::PRIVATE_KEY, &name),
            None => Ok(None),
        }
    }

    /// An RSA private key shows its public numbers itself.
    fn pair(&self, private: ObjectHandle, name: &ObjectName) -> Result<TokenKey> {
        let public = self.companion(private, ObjectClass::PUBLIC_KEY, name)?;
        TokenKey::new(self, private, public.unwrap_or(private), &name.describe())
    }

    /// The object of `class` that belongs to one found by `name`: it has that name, the same id or the same label.
    fn companion(
        &self,
        of: ObjectHandle,
        class: ObjectClass,
        name: &ObjectName,
    ) -> Result<Option<ObjectHandle>> {
        if let Some(found) = self.object(class, name)? {
            return Ok(Some(found));
        }
        let ObjectName { id, label } = self.name_of(of)?;
        for (id, label) in [(id, Vec::new()), (Vec::new(), label)] {
            if let [only] = self.objects(class, &ObjectName { id, label })?[..] {
                return Ok(Some(only));
            }
        }
        Ok(None)
    }

    fn object(&self, class: ObjectClass, name: &ObjectName) -> Result<Option<ObjectHandle>> {
        let found = self.objects(class, name)?;
        if found.len() > 1 {
            return Err(token_error(format!(
                "holds several keys {}",
                name.describe()
            )));
        }
        Ok(found.first().copied())
    }

    fn objects(&self, class: ObjectClass, name: &ObjectName) -> Result<Vec<ObjectHandle>> {
        let ObjectName { id, label } = name.clone();
        let mut wanted = Vec::new();
        wanted.extend((!id.is_empty()).then_some(Attribute::Id(id)));
        wanted.extend((!label.is_empty()).then_some(Attribute::Label(label)));
        if wanted.is_empty() {
            return Ok(Vec::new());
        }
        wanted.insert(0, Attribute::Class(class));
        let found = self.session().find_objects(&wanted);
        found.map_err(failure("list its keys"))
    }

    fn name_of(&self, object: ObjectHandle) -> Result<ObjectName> {
        let wanted = [AttributeType::Id, AttributeType::Label];
        let attributes = self.session().get_attributes(object, &wanted);
        let mut name = ObjectName::default();
        for attribute in attributes.map_err(failure("read a key's id and label"))? {
            match attribute {
                Attribute::Id(id) => name.id = id,
                Attribute::Label(label) => name.label = label,
                _ => {}
            }
        }
        Ok(name)
    }
}

/// An object's `CKA_ID` and `CKA_LABEL`. A search leaves out the one that is empty.
#[derive(Clone, Default)]
struct ObjectName {
    id: Vec<u8>,
    label: Vec<u8>,
}

impl ObjectName {
    fn labelled(label: &str) -> Self {
        Self {
            id: Vec::new(),
            label: label.into(),
        }
    }

    /// `labelled "a" with id %01`
    fn describe(&self) -> String {
        let label = quoted(&String::from_utf8_lossy(&self.label));
        let id = uri::escaped_id(&self.id);
        match (self.label.is_empty(), self.id.is_empty()) {
            (_, true) => format!("labelled {label}"),
            (true, false) => format!("with id {id}"),
            (false, false) => format!("labelled {label} with id {id}"),
        }
    }
}

impl From<&TokenUri> for ObjectName {
    fn from(uri: &TokenUri) -> Self {
        Self {
            id: uri.id().unwrap_or_default().into(),
            label: uri.object().unwrap_or_default().into(),
        }
    }
}
