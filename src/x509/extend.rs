//! A CA's certificate again, with a new end date. Its key, raw name, start date and extensions stay,
//! so what it has issued is still valid, and it may sign nothing that it could not before.

use time::OffsetDateTime;

use super::certificate::Certificate;
use super::der;
use super::issuer::{Issuer, NO_FURTHER_CA, refusal};
use super::private_key::PrivateKey;
use super::raw_extensions::RawExtensions;
use super::signature::{Signature, Signer};
use super::template::{EXTENSIONS, SERIAL, Template, malformed};
use crate::error::{Error, Result};
use crate::identity::KeyType;

/// Extends a self-signed CA.
pub fn extend_ca(ca: &Certificate, end: OffsetDateTime, key: &dyn Signer) -> Result<Certificate> {
    Issuer::new(ca, key)?;
    reissue(ca, end, None, key)
}

impl Issuer<'_> {
    /// Extends `ca` under this CA, which need not be the one that signed it before.
    pub fn extend(&self, ca: &Certificate, end: OffsetDateTime) -> Result<Certificate> {
        reissue(ca, end, Some(self.ca), self.signer)
    }
}

/// What a dry run uses in place of the extended CA. A throwaway key signs it, so it is valid nowhere.
pub fn stand_in(
    ca: &Certificate,
    end: OffsetDateTime,
    parent: Option<&Certificate>,
) -> Result<Certificate> {
    reissue(ca, end, parent, &PrivateKey::generate(KeyType::EcdsaP256)?)
}

fn reissue(
    ca: &Certificate,
    end: OffsetDateTime,
    parent: Option<&Certificate>,
    signer: &dyn Signer,
) -> Result<Certificate> {
    let mut extensions = RawExtensions::of_ca(ca)?;
    if let Some(parent) = parent {
        inherit(&mut extensions, ca, parent)?;
    } else if !ca.is_self_signed() {
        let fault = "is not self-signed, so only its issuer can extend it";
        let help =
            "give --parent-cert and --parent-key, or use `kpki ca csr` and `kpki ca install`";
        return Err(refusal(ca, fault).help(help));
    }
    let issuer = parent.unwrap_or(ca);
    extensions.set_authority_key_id(&issuer.key_id());
    let extensions = extensions.to_certificate_field();
    let (_, parsed) = x509_parser::parse_x509_certificate(ca.der()).map_err(|_| malformed())?;
    let serial = der::encode(der::INTEGER, &[parsed.raw_serial()]);
    let end = parent.map_or(end, |parent| end.min(parent.not_after()));
    let mut template = Template::new(ca.subject().der(), ca.public_key(), (ca.not_before(), end))?;
    template.raw.push((EXTENSIONS, &extensions));
    // OpenSSL holds a leaf to the serial in its AKI (X509_check_akid). A parent's serials are not ours to repeat.
    if parent.is_none() {
        template.raw.push((SERIAL, &serial));
    }
    template.sign(issuer.subject().der(), issuer.key_id(), signer)
}

/// Nodes trust the CA without seeing its parent, so it repeats the parent's limits.
fn inherit(extensions: &mut RawExtensions, ca: &Certificate, parent: &Certificate) -> Result<()> {
    if ca.signed_by(parent) == Signature::Invalid {
        extensions.remove_issuer_specific();
    }
    match parent.path_len() {
        Some(0) => return Err(refusal(parent, NO_FURTHER_CA)),
        Some(allowed) if ca.path_len().is_none_or(|own| own >= allowed) => {
            extensions.set_path_len(allowed - 1);
        }
        _ => {}
    }
    let Some(inherited) = parent.name_constraints() else {
        return Ok(());
    };
    let own = ca.name_constraints().cloned().unwrap_or_default();
    let both = own.intersection(inherited).map_err(|kind| {
        let names = format!("\"{}\" and of \"{}\"", ca.subject(), parent.subject());
        let cause = format!("the name constraints of {names} permit no {kind} in common");
        Error::new(cause)
    })?;
    if both == own {
        return Ok(());
    }
    extensions.set_name_constraints(&both).ok_or_else(malformed)
}
