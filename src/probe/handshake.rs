//! Compares what a server shows in a handshake with the store.

use super::prober::Prober;
use super::targets::{Kind, Target};
use super::tls::Greeting;
use crate::finding::Finding;
use crate::finding::probe::{
    CA_NOT_TRUSTED, NOT_VISIBLE, OLD_CA_TRUSTED, SERVED_CERT_DIFFERS, SERVED_NAME_MISSING,
};
use crate::identity::CaName;
use crate::wording::{day, quoted};
use crate::x509::{Certificate, Signature};

impl Prober<'_> {
    pub fn check_served(&self, target: &Target, leaf: &Certificate, host: &str) -> Option<Finding> {
        let is_expected = target.expected.contains(leaf);
        let serves = |rule, what| target.finding(rule, format!("serves a certificate {what}"));
        if target.kind == Kind::Kubelet && !is_expected && self.is_kubelets_own(leaf) {
            Some(self.check_kubelets_own(target, leaf, host))
        } else if !leaf.covers(host) {
            let what = format!("that is not valid for {host}");
            Some(serves(&SERVED_NAME_MISSING, what))
        } else if !is_expected {
            let issuer = quoted(&leaf.issuer().to_string());
            let what = format!("from {issuer} that is not the store's");
            Some(serves(&SERVED_CERT_DIFFERS, what))
        } else {
            let what = format!("that expired on {}", day(leaf.not_after()));
            (leaf.not_after() <= self.now)
                .then(|| serves(&SERVED_CERT_DIFFERS, what).fix("kpki issue"))
        }
    }

    fn check_kubelets_own(&self, target: &Target, leaf: &Certificate, host: &str) -> Finding {
        const REFUSED: &str = "clients that verify kubelets, such as metrics-server, refuse it";
        let serves = |rule, what: &str| {
            target.finding(rule, format!("serves a certificate of its own{what}"))
        };
        let cluster = self.authorities.ca(&CaName::CLUSTER).ok();
        let Some(ca) = cluster.filter(|ca| !ca.rotation.phase.is_rotating()) else {
            return serves(
                &NOT_VISIBLE,
                ", so it does not show whether it has restarted",
            )
            .into_warning();
        };
        let (mut finding, symptom, fix) = if leaf.signed_by(ca.certificate()) != Signature::Valid {
            (
                serves(&NOT_VISIBLE, ", which the cluster CA did not issue").into_warning(),
                REFUSED,
                "Give it the store's kubelet.crt, or set serverTLSBootstrap: true in its configuration and run kpki approve.",
            )
        } else if leaf.not_after() <= self.now {
            (
                serves(
                    &SERVED_CERT_DIFFERS,
                    &format!(" that expired on {}", day(leaf.not_after())),
                ),
                REFUSED,
                "Look for its pending or denied CSR with kpki probe --kubeconfig FILE.",
            )
        } else if !leaf.covers(host) {
            (
                serves(
                    &SERVED_NAME_MISSING,
                    &format!(" that is not valid for {host}"),
                )
                .into_warning(),
                SERVED_NAME_MISSING.symptom,
                "A kubelet asks for the addresses of its Node. Check its --node-ip and --hostname-override against the inventory.",
            )
        } else {
            (
                serves(&NOT_VISIBLE, ", from the cluster CA"),
                "the store has no copy to compare it with",
                "Nothing needs to change. The kubelet asks for the next one by itself.",
            )
        };
        finding.symptom = Some(symptom.to_owned());
        finding.fix(fix)
    }

    /// Under kubeadm a kubelet signs its own certificate or asks the cluster for one. One from a CA that no
    /// longer signs does not count, since it is out of date too.
    fn is_kubelets_own(&self, leaf: &Certificate) -> bool {
        let has_signed = |ca: &Certificate| leaf.signed_by(ca) == Signature::Valid;
        let cluster = self.authorities.ca(&CaName::CLUSTER);
        !self.issued.contains(leaf.serial())
            && cluster.is_ok_and(|ca| !ca.history().skip(1).any(has_signed))
    }

    /// A Go server names the CAs that it accepts when it asks for a client certificate, so no credential is needed.
    pub fn check_trusted(&self, target: &Target, greeting: &Greeting) -> Vec<Finding> {
        let names = target.kind.client_cas();
        let cas = || names.iter().flat_map(|name| self.authorities.ca(name));
        let mut findings = Vec::new();
        for (ca, certificate) in cas().flat_map(|ca| ca.history().map(move |each| (ca, each))) {
            let subject = certificate.subject();
            let is_named = greeting.names_client_ca(subject);
            let trusted = cas().flat_map(|ca| ca.trusted());
            let mut namesakes = trusted.filter(|other| other.subject() == subject);
            let about = format!("the {} CA {}", ca.name, quoted(&subject.to_string()));
            if !ca.trusted().any(|own| own == certificate) {
                if is_named && namesakes.next().is_none() {
                    findings.push(target.finding(&OLD_CA_TRUSTED, format!("still trusts {about}")));
                }
            } else if !is_named {
                findings.push(target.finding(&CA_NOT_TRUSTED, format!("does not trust {about}")));
            } else if namesakes.any(|other| other.public_key() != certificate.public_key()) {
                let problem = format!("names {about}, and two CAs have that name");
                findings.push(target.finding(&NOT_VISIBLE, problem).into_warning());
            }
        }
        findings
    }
}
