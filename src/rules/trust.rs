//! Who trusts whom.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::iter::repeat;

use indexmap::IndexMap;
use itertools::Itertools;

use super::cluster::{Cluster, Scope};
use super::dates::CERT_EXPIRED;
use super::identity::USAGE_WRONG;
use super::kubeconfig::KUBECONFIG_INDENT;
use super::plan_faults::PlanFault;
use super::record::{Report, checked_rules};
use super::refused::ISSUER_ENCODING;
use super::sans::SAN_MISSING;
use super::settings::{SETTING_MISSING, SETTING_WRONG_NAME};
use super::tokens::SA_KEY_MISMATCH;
use crate::catalog::Domain;
use crate::finding::live::{CABUNDLE_MISMATCH, CABUNDLE_UNUSABLE};
use crate::finding::{Grouping, Next, Reissue, Repair, Rule, ServerKind, StoreRepair, cis, log};
use crate::identity::CaName;
use crate::place::Place;
use crate::scan::{File, NodeFacts};
use crate::topology::{Bundle, Lag, StoreLag, TrustFault};
use crate::wording::quoted;
use crate::x509::Certificate;
use crate::x509::ChainFault::NameConstraint;

/// Go sends this one alert for most reasons to refuse a certificate.
static BAD_CERTIFICATE: &[&Rule] = &[
    &SAN_MISSING,
    &CERT_EXPIRED,
    &USAGE_WRONG,
    &KUBECONFIG_INDENT,
];

checked_rules! {
    CA_DIFFERS = "ca-differs", Error, check ca_differs {
        cause: "One node has a different CA from the rest of the cluster.",
        symptom: "this node and the others refuse each other",
        fix: "Copy the cluster's CA to this node. If the wrong CA signed any certificate, issue that again.",
        hides: &[&TRUST_MISMATCH, &CA_SHARED, &ROTATION_BEHIND],
        once_per_file: true,
        grouping: Grouping::SameProblem,
    }
    TRUST_MISMATCH = "trust-mismatch", Error, check mismatch {
        cause: "One end of a connection is given a CA that did not sign the other end's certificate.",
        symptom: "the client rejects the server, or the server answers with 401 Unauthorized or \"bad certificate\"",
        fix: "Give this end the CA that signed the other end's certificate.",
        logs: &[
            log("certificate signed by unknown authority").or(&[&ISSUER_UNKNOWN, &CA_DIFFERS, &INTERMEDIATE_MISSING, &ISSUER_ENCODING]).then(Next::CompareCas),
            // A client whose kubeconfig reads as empty, and whose server comes from a flag, has no CA.
            log("certificate signed by unknown authority").at(&[ServerKind::Api]).or(&[&ISSUER_UNKNOWN, &CA_DIFFERS, &KUBECONFIG_INDENT]).then(Next::CompareCas),
            // Calico and flannel take the system's CAs if their variable for the CA is unset.
            log("certificate signed by unknown authority").at(&[ServerKind::Etcd]).or(&[&SETTING_WRONG_NAME, &ISSUER_UNKNOWN, &CA_DIFFERS]).then(Next::CompareCas),
            log("x509: … certificate is not trusted").or(&[&ISSUER_UNKNOWN]).then(Next::CompareCas),
            log("certificate signed by unknown authority").at(&[ServerKind::Workload]).or(&[&CABUNDLE_MISMATCH, &CABUNDLE_UNUSABLE]).then(Next::CompareCas),
            // A kubelet refuses the API server's client certificate.
            log("unable to upgrade connection: Unauthorized").or(&[&CERT_EXPIRED, &ISSUER_UNKNOWN]),
            log("the server has asked for the client to provide credentials ( pods/log").or(&[&CERT_EXPIRED, &ISSUER_UNKNOWN]),
            log("remote error: tls: bad certificate").or(BAD_CERTIFICATE).then(Next::AskPeer),
            // Before TLS 1.3, etcd also sends it to a client that presents no certificate.
            log("remote error: tls: bad certificate").at(&[ServerKind::Etcd]).or(&[&SAN_MISSING, &CERT_EXPIRED, &USAGE_WRONG, &SETTING_MISSING]).then(Next::AskPeer),
            // The server that logs it may be a webhook.
            log("TLS handshake error from …remote error: tls: bad certificate").or(&[&SAN_MISSING, &CERT_EXPIRED, &CABUNDLE_MISMATCH, &KUBECONFIG_INDENT]).then(Next::AskPeer),
            log("gnutls_handshake() failed: Certificate is bad").or(BAD_CERTIFICATE).then(Next::AskPeer),
            log("remote error: bad certificate").or(BAD_CERTIFICATE).then(Next::AskPeer),
            log("alert bad certificate").or(BAD_CERTIFICATE).then(Next::AskPeer),
            log("tls: unknown certificate").or(&[&ISSUER_UNKNOWN, &CA_DIFFERS]).then(Next::AskPeer),
            log("alert unknown ca").or(&[&ISSUER_UNKNOWN, &CA_DIFFERS]).then(Next::AskPeer),
            log("unable to get local issuer certificate").or(&[&INTERMEDIATE_MISSING]).then(Next::CompareCas),
            log("certificate verify failed").or(&[&ISSUER_UNKNOWN, &CERT_EXPIRED]).then(Next::CompareCas),
            // A pager or systemctl status has cut off the reason.
            log("failed to verify certificate").or(&[&CERT_EXPIRED, &SAN_MISSING]).then(Next::CompareCas),
            log("SSL certificate problem: self…signed certificate").or(&[&ISSUER_UNKNOWN]).then(Next::CompareCas),
            log("signed certificate in certificate chain").or(&[&ISSUER_UNKNOWN]).then(Next::CompareCas),
            log("Peer's Certificate issuer").or(&[&ISSUER_UNKNOWN]).then(Next::CompareCas),
            log("PKIX path building failed").or(&[&ISSUER_UNKNOWN]).then(Next::CompareCas),
        ],
        once_per_file: true,
    }
    ISSUER_UNKNOWN = "issuer-unknown", Error, check issuer_unknown {
        cause: "A certificate is from a CA that its peers do not trust, perhaps one with the same name as theirs. Where no peer's files were given, this may be a warning.",
        symptom: "its peers refuse it",
        fix: "Issue it again from the CA that its peers trust.",
        logs: &[
            log("verification error\" while trying to verify candidate authority certificate").or(&[&CA_DIFFERS, &TRUST_MISMATCH]).then(Next::CompareCas),
            log("verification failure\" while trying to verify candidate authority certificate").or(&[&CA_DIFFERS, &TRUST_MISMATCH]).then(Next::CompareCas),
            log("crypto/rsa: verification error").or(&[&CA_DIFFERS]).then(Next::CompareCas),
            log("ECDSA verification failure").or(&[&CA_DIFFERS]).then(Next::CompareCas),
            log("certificate signature failure").or(&[&CA_DIFFERS]).then(Next::CompareCas),
            log("Unable to authenticate the request…signed by unknown authority").or(&[&TRUST_MISMATCH, &CA_DIFFERS]).then(Next::CompareCas),
            log("not signed by CA certificate").or(&[&CA_DIFFERS]),
            log("has got the wrong CA cert").or(&[&CA_DIFFERS]),
        ],
        once_per_file: true,
    }
    INTERMEDIATE_MISSING = "intermediate-missing", Error, check intermediate_missing {
        cause: "The CA between a certificate and the trusted root is neither sent nor trusted.",
        symptom: "its peers refuse it",
        fix: "Trust the intermediate in place of the root, or append it to the certificate's file.",
        logs: &[
            log("unable to verify the first certificate").or(&[&TRUST_MISMATCH]).then(Next::CompareCas),
            log("unable to get issuer certificate").or(&[&TRUST_MISMATCH]).then(Next::CompareCas),
        ],
        once_per_file: true,
    }
    NAME_CONSTRAINT = "name-constraint", Error, check name_constraint {
        cause: "A certificate contains a name or address that its CA may not sign for.",
        symptom: "its peers refuse it, whichever name they dial",
        fix: "Leave the name out, or have the CA's constraints widened.",
        logs: &[
            log("is not authorized to sign for this name"),
            log("permitted subtree violation"),
        ],
        in_store: StoreRepair::Same,
    }
    CA_SHARED = "ca-shared", Error, check ca_shared {
        cause: "etcd or the front proxy trusts the cluster CA. It is a warning where allowed names narrow it, or where the store adopted it so.",
        symptom: "any kubelet's certificate can read all of etcd, or speak for any user",
        fix: "Give etcd and the front proxy each a CA of its own.",
        repair: &Repair::use_file("a CA of its own, and issue its clients' certificates from that CA"),
        in_store: StoreRepair::Advice("Give each its own CA: kpki ca rotate start etcd front-proxy."),
        hides: &[&TRUST_MISMATCH],
        once_per_file: true,
        cis: &[cis::ETCD_OWN_CA],
    }
    ROTATION_BEHIND = "rotation-behind", Warning, check rotation_behind {
        cause: "A node's files are from an earlier phase of a CA rotation. If a connection already fails because of it, this is an error.",
        symptom: "the next phase cuts this node off",
        fix: "Give the node the files of the rotation's current phase, and restart the programs that read them.",
        hides: &[&TRUST_MISMATCH, &SA_KEY_MISMATCH],
        once_per_file: true,
        grouping: Grouping::SameProblem,
    }
}

/// Names `other` in a message about `here`, with its node only if that is another one.
fn seen_from(here: &Place, other: &Place) -> String {
    match other.node == here.node {
        true => other.label.clone(),
        false => other.to_string(),
    }
}

fn ca_differs(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(&cluster.plan_faults, |cause| match cause {
        PlanFault::ForeignCa(ca) => Some(format!("is not the store's {ca} CA")),
        _ => None,
    });
    let readers = LazyCell::new(|| {
        let files = cluster.facts().flat_map(NodeFacts::bundles);
        let settings = files.filter_map(|file| Some((&file.at, file.setting.as_deref()?)));
        settings
            .filter(|(_, one)| one.program.is_some())
            .into_group_map()
    });
    for fault in &cluster.topology.trust_faults {
        if let TrustFault::DiffersFromTwin(Place {
            node: Some(node), ..
        }) = &fault.cause
        {
            let raised = report.fault(fault, format!("differs from the CA on {node}"));
            let settings = fault
                .place
                .at
                .iter()
                .filter_map(|at| readers.get(at))
                .flatten();
            let raised = raised.needed_by(settings.map(ToString::to_string).unique());
            raised.fix(format!("Replace it with the CA from {node}. If the wrong CA signed any certificate, issue that again."));
        }
    }
    if let Scope::Paths = cluster.context.scope {
        unconnected_cas(cluster, report);
    }
}

/// CA files whose role is not known: those of one name and subject on different nodes should be one CA.
fn unconnected_cas(cluster: &Cluster<'_>, report: &mut Report) {
    let mut groups: IndexMap<_, Vec<&File>> = IndexMap::new();
    for facts in cluster.facts() {
        let is_connected = |file: &File| {
            facts
                .bundles()
                .any(|one| one.shares_a_key_with(&file.certificates))
        };
        for file in facts.files.iter().filter(|file| !is_connected(file)) {
            if let Some(ca) = file.certificates.first().filter(|first| first.is_ca()) {
                groups
                    .entry((&file.label, ca.subject()))
                    .or_default()
                    .push(file);
            }
        }
    }
    for files in groups.values() {
        let counts = files
            .iter()
            .map(|file| file.certificates[0].public_key())
            .counts();
        let usual = files
            .iter()
            .rev()
            .max_by_key(|file| counts[file.certificates[0].public_key()]);
        for (usual, file) in usual.into_iter().cartesian_product(files) {
            if file.node != usual.node && !file.shares_a_key_with(&usual.certificates) {
                let problem = format!("differs from the CA of the same name on {}", usual.node);
                report.add(*file, problem).warning();
            }
        }
    }
}

/// `buildChains` in Go's crypto/x509/verify.go, which also decides the next two rules.
fn mismatch(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in &cluster.topology.trust_faults {
        let (problem, right) = match &fault.cause {
            TrustFault::Refuses(leaf) => (
                format!("does not verify {leaf}"),
                format!("the CA that signed {}", leaf.label),
            ),
            TrustFault::DiffersFrom(other) => {
                let other = seen_from(&fault.place, other);
                let right = format!("a copy of {other}");
                (format!("differs from {other}"), right)
            }
            _ => continue,
        };
        let repair = Repair::UseFile(right.into());
        report.fault(fault, problem).repair(repair);
    }
}

fn issuer_unknown(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(&cluster.plan_faults, |cause| match cause {
        PlanFault::ForeignIssuer(ca) => Some(format!("is not from the store's {ca} CA")),
        _ => None,
    });
    for fault in &cluster.topology.trust_faults {
        if let TrustFault::UnknownIssuer {
            issuer,
            verifier,
            has_namesake,
        } = &fault.cause
        {
            let issuer = quoted(&issuer.to_string());
            let file = seen_from(&fault.place, &verifier.containing_file());
            let problem = match has_namesake {
                true => format!("is issued by a CA named {issuer} that is not the one in {file}"),
                false => format!("is issued by {issuer}, which is not in {file}"),
            };
            let setting = verifier.setting.iter().filter(|one| one.program.is_some());
            let raised = report.fault(fault, problem).reissue(Reissue::FromCa(file));
            raised.needed_by(setting);
        }
    }
}

fn intermediate_missing(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in &cluster.topology.trust_faults {
        if let TrustFault::MissingIntermediate(ca, verifier) = &fault.cause {
            let (ca, file) = (
                quoted(&ca.to_string()),
                seen_from(&fault.place, &verifier.containing_file()),
            );
            let problem =
                format!("is issued by {ca}, which is neither in its own file nor in {file}");
            report.fault(fault, problem);
        }
    }
}

/// `Verify` in Go's crypto/x509/verify.go applies a CA's constraints to every name, not only the one that is dialed.
fn name_constraint(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(&cluster.topology.trust_faults, |cause| match cause {
        TrustFault::Leaf(why @ NameConstraint { .. }) => Some(format!("is refused {why}")),
        _ => None,
    });
}

fn ca_shared(cluster: &Cluster<'_>, report: &mut Report) {
    let client_cas = || {
        cluster
            .servers()
            .flat_map(|it| repeat(it).zip(&it.client_ca))
    };
    let of_cluster = client_cas().filter(|(one, _)| one.service().domain() == Domain::Cluster);
    // A parent of the cluster's CA has its own finding.
    let sound = of_cluster.filter(|(_, file)| !cluster.has_wrong_ca(file));
    let cluster_cas = sound.flat_map(|(_, file)| file.without_parents());
    let mut cluster_keys: Vec<_> = cluster_cas.map(Certificate::public_key).collect();
    cluster_keys.dedup();
    let cluster_keys: HashSet<_> = cluster_keys.into_iter().collect();
    let is_cluster_ca = |ca: &Certificate| cluster_keys.contains(ca.public_key());
    for (server, file) in client_cas() {
        let (name, result) = match server.service().domain() {
            Domain::Etcd => (CaName::ETCD, "etcd accepts any certificate of the cluster"),
            Domain::FrontProxy => (
                CaName::FRONT_PROXY,
                "any certificate of the cluster can pass for the front proxy",
            ),
            Domain::Cluster | Domain::Other(_) => continue,
        };
        if file.certificates.iter().any(is_cluster_ca) {
            let is_adopted_so = cluster.context.stored_as(&name).any(is_cluster_ca);
            let raised = report.add(file, format!("contains the cluster CA, so {result}"));
            raised.error_if(server.allowed_names.is_empty() && !is_adopted_so);
        }
    }
}

fn rotation_behind(cluster: &Cluster<'_>, report: &mut Report) {
    const BEHIND_STORE: &str = "is from an earlier phase of a rotation than the store";
    report.faults(&cluster.plan_faults, |cause| {
        matches!(cause, PlanFault::FormerIssuer).then(|| BEHIND_STORE.into())
    });
    for fault in &cluster.topology.trust_faults {
        if let TrustFault::Incomplete { complete, refused } = &fault.cause {
            let complete = complete.containing_file();
            let problem =
                format!("lacks a CA that is in {complete}, and does not verify {refused}");
            let raised = report.fault(fault, problem).error_if(fault.is_fatal);
            raised.fix(format!(
                "Add that CA from {complete}, and restart the programs that read the file."
            ));
        }
    }
    for lag in &cluster.topology.lags {
        let raised = match &lag.cause {
            Lag::BehindStore { name, phase, how } => {
                let reason = format!("{name}, which is {phase} ({})", describe_lag(*how));
                report.fault(lag, BEHIND_STORE).needed_by([reason])
            }
            Lag::BehindNode {
                own,
                leader,
                latest,
            } => {
                let [own, latest] = [*own, *latest].map(describe);
                let problem = format!(
                    "is behind in a rotation: it contains {own}, and {leader} has {latest}"
                );
                report.fault(lag, problem)
            }
        };
        if lag.is_fatal {
            let symptom = "this node and the nodes that are up to date refuse each other";
            raised.error_if(true).symptom(symptom);
        }
    }
}

fn describe(bundle: Bundle) -> &'static str {
    match bundle {
        Bundle::Old => "only the old CA",
        Bundle::OldThenNew => "both CAs, the old one first",
        Bundle::NewThenOld => "both CAs, the new one first",
        Bundle::New => "only the new CA",
    }
}

fn describe_lag(lag: StoreLag) -> &'static str {
    match lag {
        StoreLag::LacksTrusted => "the file lacks one that the store trusts",
        StoreLag::HasUntrusted => "the file contains one that the store does not trust",
        StoreLag::OldOrder => "the file is from before the signer changed",
        StoreLag::EarlierCertificate => "the file contains an earlier certificate of the same key",
        StoreLag::FromFormerSigner => "the certificate is not from the CA that signs now",
        StoreLag::FromRetired => "the certificate is from a CA that was retired",
        StoreLag::IsFormerSigner => "the key is not the one that signs now",
    }
}
