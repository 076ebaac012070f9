//! TLS Secrets, one at a time. Of a key, only its public half is looked at.

use serde_json::Value;

use super::ca_bundles::CaBundle;
use super::pem::{as_go_reads, certificates};
use super::reader::{Reader, Resource, Scope};
use crate::finding::Finding;
use crate::finding::live::{SECRET_CA_MISMATCH, SECRET_UNUSABLE};
use crate::formats::secret::TLS_SECRET;
use crate::kube::{decoded, name_of};
use crate::probe::clock::Clock;
use crate::rules::KEY_MISMATCH;
use crate::x509::ChainFault::{IssuerExpired, IssuerNotYetValid, NotChecked};
use crate::x509::{Certificate, verify_chain};

const SECRETS: Resource = Resource {
    noun: "TLS Secret",
    group: "/api/v1",
    plural: "secrets",
    scope: Scope::OfType(TLS_SECRET),
};

/// Also shows each Secret to the caBundles. Returns whether all Secrets were read.
pub fn check(
    reader: &mut Reader<'_>,
    bundles: &mut [CaBundle],
    clock: Clock,
    findings: &mut Vec<Finding>,
) -> bool {
    reader.each(&SECRETS, |object| {
        let secret = Secret {
            label: format!("the Secret {}", name_of(object)),
            data: &object["data"],
        };
        let chain = certificates(&decoded(&secret.data["tls.crt"]));
        let Some((leaf, intermediates)) = chain.split_first() else {
            return findings.push(secret.lacks("tls.crt", "certificate"));
        };
        findings.extend(secret.check_key(leaf, intermediates));
        findings.extend(secret.check_chain(leaf, intermediates, clock));
        for bundle in bundles.iter_mut() {
            bundle.compare(object, leaf, intermediates, clock.now);
        }
    })
}

struct Secret<'a> {
    label: String,
    data: &'a Value,
}

impl Secret<'_> {
    /// Charts create empty ones for a controller to fill in.
    fn lacks(&self, key: &str, content: &str) -> Finding {
        let found = |problem: String| Finding::new(&SECRET_UNUSABLE, &self.label, problem);
        match decoded(&self.data[key]).is_empty() {
            true => found(format!("has an empty {key}")).into_warning(),
            false => found(format!("has a {key} that contains no {content} in PEM")),
        }
    }

    /// `X509KeyPair` in Go's crypto/tls/tls.go.
    fn check_key(&self, leaf: &Certificate, others: &[Certificate]) -> Option<Finding> {
        let material = as_go_reads(&decoded(&self.data["tls.key"]));
        let Some(key) = material.private_keys().next() else {
            return Some(self.lacks("tls.key", "unencrypted private key"));
        };
        let public = leaf.public_key();
        let may_match = (key.public_key()).map_or(key.kind() == public.kind(), |own| own == public);
        let found = |problem| Finding::new(&KEY_MISMATCH, &self.label, problem);
        let is_later = (others.iter()).any(|other| key.public_key() == Some(other.public_key()));
        (!may_match).then(|| match is_later {
            true => found("has a tls.crt in the wrong order").fix(
                "Put the certificate that belongs to tls.key first, and its issuers after it.",
            ),
            false => found("has a tls.key that is not the key of its tls.crt"),
        })
    }

    fn check_chain(
        &self,
        leaf: &Certificate,
        intermediates: &[Certificate],
        clock: Clock,
    ) -> Vec<Finding> {
        let bytes = decoded(&self.data["ca.crt"]);
        let cas = certificates(&bytes);
        let chain = verify_chain(leaf, intermediates, &cas, clock.now);
        let mut findings = Vec::from_iter(clock.check_leaf(&self.label, leaf));
        findings.extend(clock.check_issuers(&self.label, chain.issuers()));
        let mut faults = chain.faults.iter();
        let fault = faults.find(|it| {
            !matches!(
                it,
                IssuerExpired { .. } | IssuerNotYetValid { .. } | NotChecked(..)
            )
        });
        findings.extend(match fault {
            _ if bytes.is_empty() => None,
            _ if cas.is_empty() => Some(self.lacks("ca.crt", "certificate")),
            fault => fault.map(|fault| {
                let problem = format!("has a ca.crt that does not verify its tls.crt: {fault}");
                Finding::new(&SECRET_CA_MISMATCH, &self.label, problem)
            }),
        });
        findings
    }
}
