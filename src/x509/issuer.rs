//! Signs certificates. Nothing is left to rcgen's defaults.

use rcgen::ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
use rcgen::KeyUsagePurpose::{CrlSign, DigitalSignature, KeyCertSign, KeyEncipherment};
use rcgen::{BasicConstraints, CertificateParams, IsCa, SanType};

use super::certificate::Certificate;
use super::constraints::NameConstraints;
use super::name;
use super::public_key::{KeyKind, PublicKey};
use super::signature::Signer;
use super::template::{Template, Term, Unsigned};
use crate::address::San;
use crate::error::{Error, Result};
use crate::identity::{Subject, Usages};

pub(super) const NO_FURTHER_CA: &str = "has a path length of 0, so it may not sign another CA";

/// A CA certificate together with the key that belongs to it. What it signs ends no later than it does.
pub struct Issuer<'a> {
    pub(super) ca: &'a Certificate,
    pub(super) signer: &'a dyn Signer,
}

impl<'a> Issuer<'a> {
    /// Checks that the certificate may sign and that the key is its own. Costs no arithmetic.
    pub fn new(ca: &'a Certificate, signer: &'a dyn Signer) -> Result<Self> {
        if ca.public_key() != signer.public_key() {
            let name = ca.subject();
            let cause = format!("the key does not belong to the certificate of \"{name}\"");
            return Err(Error::new(cause));
        }
        if !ca.can_be_root() {
            return Err(refusal(ca, "is not a CA: it lacks CA:TRUE"));
        }
        if !ca.allows_cert_sign() {
            let fault = "may not sign certificates: its key usage lacks keyCertSign";
            return Err(refusal(ca, fault));
        }
        Ok(Self { ca, signer })
    }

    pub fn sign_leaf(
        &self,
        subject: &Subject,
        sans: &[San],
        usages: Usages,
        key: &PublicKey,
        term: Term,
    ) -> Result<Certificate> {
        self.leaf(subject, sans, usages, key, term)?
            .sign(self.signer)
    }

    pub fn sign_all(&self, unsigned: &[Unsigned]) -> Result<Vec<Certificate>> {
        let messages = Vec::from_iter(unsigned.iter().map(Unsigned::message));
        let signatures = self.signer.sign_all(&messages)?;
        let signed = unsigned.iter().zip(signatures);
        signed
            .map(|(one, signature)| one.certificate(&signature))
            .collect()
    }

    pub fn leaf(
        &self,
        subject: &Subject,
        sans: &[San],
        Usages { server, client }: Usages,
        key: &PublicKey,
        term: Term,
    ) -> Result<Unsigned> {
        let subject = name::encode(&subject.common_name, &subject.groups);
        let mut template = Template::new(&subject, key, self.capped(term)?)?;
        let params = &mut template.params;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = match key.kind() {
            KeyKind::Rsa { .. } => vec![DigitalSignature, KeyEncipherment],
            _ => vec![DigitalSignature],
        };
        let usages = &mut params.extended_key_usages;
        usages.extend(server.then_some(ServerAuth));
        usages.extend(client.then_some(ClientAuth));
        if usages.is_empty() {
            return Err(Error::new(
                "a certificate needs the server or the client usage: with neither, it allows every use",
            ));
        }
        for san in sans {
            self.check_san(san)?;
            params.subject_alt_names.push(match san {
                San::Dns(name) => SanType::DnsName(name.as_str().try_into()?),
                San::Ip(address) => SanType::IpAddress(*address),
            });
        }
        template.encode(self.ca.subject().der(), self.ca.key_id(), self.signer)
    }

    /// An intermediate that can sign only leaves.
    /// It repeats this CA's name constraints, since nodes trust it without seeing its parent.
    pub fn sign_ca(&self, common_name: &str, key: &PublicKey, term: Term) -> Result<Certificate> {
        if self.ca.path_len() == Some(0) {
            return Err(refusal(self.ca, NO_FURTHER_CA));
        }
        let subject = name::encode(common_name, &[]);
        let mut template = Template::new(&subject, key, self.capped(term)?)?;
        make_ca(&mut template.params, BasicConstraints::Constrained(0));
        let constraints = self.ca.name_constraints();
        template.params.name_constraints = constraints.map(NameConstraints::to_rcgen);
        template.sign(self.ca.subject().der(), self.ca.key_id(), self.signer)
    }

    pub(super) fn check_san(&self, san: &San) -> Result<()> {
        let refuse = |why| refusal(self.ca, &format!("may not sign this certificate: {why}"));
        self.ca.permits(san).map_err(refuse)
    }

    pub(super) fn capped(&self, (start, end): Term) -> Result<Term> {
        let limit = self.ca.not_after();
        if limit <= start {
            return Err(refusal(self.ca, &format!("expired on {}", limit.date())));
        }
        Ok((start, end.min(limit)))
    }
}

pub fn self_signed_ca(common_name: &str, term: Term, signer: &dyn Signer) -> Result<Certificate> {
    let (name, key) = (name::encode(common_name, &[]), signer.public_key());
    let mut template = Template::new(&name, key, term)?;
    make_ca(&mut template.params, BasicConstraints::Unconstrained);
    template.sign(&name, key.identifier(), signer)
}

fn make_ca(params: &mut CertificateParams, constraints: BasicConstraints) {
    params.is_ca = IsCa::Ca(constraints);
    params.key_usages = vec![DigitalSignature, KeyCertSign, CrlSign];
}

pub(super) fn refusal(ca: &Certificate, fault: &str) -> Error {
    Error::new(format!("\"{}\" {fault}", ca.subject()))
}
