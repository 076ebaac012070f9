//! CA certificates that cannot do their job, and CA files that contain too much.

use indexmap::IndexMap;
use itertools::Itertools;

use super::cluster::Cluster;
use super::record::{Report, checked_rules};
use crate::catalog::{Presenter, Service};
use crate::finding::{Repair, StoreRepair, log};
use crate::scan::{File, NodeFacts};
use crate::topology::TrustFault;
use crate::wording::listed;
use crate::x509::{Certificate, Signature};

checked_rules! {
    CA_UNFIT = "ca-unfit", Error, check unfit {
        cause: "An issuer lacks CA:TRUE or keyCertSign, exceeds a path length, or has an extension that Go refuses. One with no key usage at all is a warning, since only stricter clients refuse it.",
        symptom: "what it signed is refused",
        fix: "Issue the CA certificate again with CA:TRUE and keyCertSign.",
        logs: &[
            log("parent certificate cannot sign this kind of certificate"),
            log("CA cert does not include key usage extension"),
            log("certificate is not authorized to sign other certificates"),
            log("too many intermediates for path length constraint"),
            log("x509: unhandled critical extension"),
            log("invalid CA certificate{end}"),
        ],
        in_store: StoreRepair::Advice("Issue the CA again with CA:TRUE and keyCertSign; kpki ca extend adds a missing key usage."),
    }
    ROOT_TRUSTED = "root-trusted", Error, check root_trusted {
        cause: "A client CA file contains the issuer of the cluster's own CA.",
        symptom: "any other CA under that root can issue a certificate for system:masters",
        fix: "Leave only the cluster's own intermediate in the file.",
        repair: &Repair::use_file("a file with only the cluster's own intermediate CA"),
    }
    SIGNER_BUNDLE = "signer-bundle", Error, check signer_bundle {
        cause: "The controller manager's signing certificate file contains more than one certificate.",
        symptom: "kube-controller-manager exits at start",
        fix: "Give the controller manager a file with only the signing CA.",
        logs: &[log("expected 1 certificate, found")],
        repair: &Repair::use_file("a file with only the signing CA"),
    }
    SIGNER_UNTRUSTED = "signer-untrusted", Error, check signer_untrusted {
        cause: "The controller manager signs certificate requests with a CA that the API server does not trust for that purpose.",
        symptom: "a node that joins or renews its certificate gets one that the API server refuses",
        fix: "Sign with a CA that is in the API server's CA file.",
        once_per_file: true,
    }
}

/// `CheckSignatureFrom` in Go's crypto/x509/x509.go, and `isValid` in verify.go beside it.
fn unfit(cluster: &Cluster<'_>, report: &mut Report) {
    for signer in cluster.facts().flat_map(NodeFacts::signers) {
        if signer.chain.certificates.len() == 1 && !signer.leaf.can_be_root() {
            let problem = "is not a CA, and the controller manager signs with it";
            report.add(signer, problem);
        }
    }
    report.faults(&cluster.topology.trust_faults, |cause| match cause {
        TrustFault::UnfitIssuer(why) => Some(format!("fails as an issuer: {why}")),
        TrustFault::NoKeyUsage => {
            Some("has no key usage, which strict clients such as Python 3.13 refuse".into())
        }
        _ => None,
    });
}

/// One root above several CAs is one finding on each node.
fn root_trusted(cluster: &Cluster<'_>, report: &mut Report) {
    let cas = cluster.cas().chain(cluster.context.stored_cas());
    let intermediates: Vec<_> = cas.filter(|ca| !ca.is_self_issued()).collect();
    for facts in cluster.facts().filter(|_| !intermediates.is_empty()) {
        // Who may use a service that kpki does not know is not for it to say.
        let known = facts.servers.iter().filter(|one| !one.service().is_other());
        let mut by_root: IndexMap<&Certificate, (&Certificate, Vec<&File>)> = IndexMap::new();
        for file in known.flat_map(|server| &server.client_ca) {
            let issued_by = |root: &Certificate| {
                let issued = intermediates
                    .iter()
                    .filter(|ca| ca.signed_by(root) == Signature::Valid);
                issued
                    .min_by_key(|ca| (!file.certificates.contains(ca), ca.der()))
                    .copied()
            };
            let parents = file
                .certificates
                .iter()
                .filter_map(|root| Some((root, issued_by(root)?)));
            if let Some((root, ca)) = parents.max_by_key(|(root, _)| root.is_self_issued()) {
                by_root.entry(root).or_insert((ca, Vec::new())).1.push(file);
            }
        }
        for (root, (ca, files)) in by_root {
            let [root, ca] = [root, ca].map(|ca| ca.quoted_subject());
            let problem = format!("is a client CA file, and contains {root}, the issuer of {ca}");
            let others = files.iter().map(|file| &file.label).unique().skip(1);
            let others = Vec::from_iter(others);
            let also = (!others.is_empty()).then(|| format!(" (so do {})", listed(others)));
            report.add(files[0], problem + &also.unwrap_or_default());
        }
    }
}

fn signer_untrusted(cluster: &Cluster<'_>, report: &mut Report) {
    let signers = cluster.facts().flat_map(|facts| &facts.csr_signers);
    for (signer, presenters) in signers.filter(|(signer, _)| signer.leaf.can_be_root()) {
        for presenter in *presenters {
            let verifiers: Vec<&File> = match presenter {
                Presenter::ApiClient => {
                    let servers = cluster
                        .servers()
                        .filter(|one| one.service() == Service::Api);
                    servers.flat_map(|one| &one.client_ca).collect()
                }
                Presenter::KubeletServer => {
                    let clients = cluster.facts().flat_map(|facts| &facts.clients);
                    clients
                        .filter(|one| one.service() == Service::Kubelet)
                        .flat_map(|one| &one.ca)
                        .collect()
                }
            };
            // A signed certificate comes without its chain. A CA file that is wrong has its own finding.
            let faults = &cluster.topology.trust_faults;
            let is_sound = |file: &&File| {
                faults
                    .iter()
                    .all(|fault| fault.place.at.as_ref() != Some(&file.at))
            };
            let is_trusted = verifiers
                .iter()
                .any(|file| file.shares_a_key_with(&signer.chain.certificates));
            if let Some(file) = verifiers
                .iter()
                .copied()
                .find(is_sound)
                .filter(|_| !is_trusted)
            {
                let problem = format!("signs certificate requests, and is not in {}", file.place());
                let repair =
                    Repair::UseFile(format!("a CA that is in {}, with its key", file.label).into());
                report
                    .add(signer, problem)
                    .repair(repair)
                    .needed_by(&file.setting);
            }
        }
    }
}

/// `setCA` in Kubernetes' pkg/controller/certificates/signer/ca_provider.go.
fn signer_bundle(cluster: &Cluster<'_>, report: &mut Report) {
    for signer in cluster.facts().flat_map(NodeFacts::signers) {
        if let count @ 2.. = signer.chain.certificates.len() {
            let problem =
                format!("contains {count} certificates, and the controller manager signs with it");
            report.add(signer, problem);
        }
    }
}
