//! Expiry, in every copy of every certificate (`isValid` in Go's crypto/x509/verify.go).

use std::collections::HashSet;

use time::OffsetDateTime;

use super::bearer_tokens::TOKEN_EXPIRED;
use super::cluster::Cluster;
use super::files::FILE_MISSING;
use super::identity::USAGE_WRONG;
use super::kubeconfig::{CLIENT_CERT_SUPERSEDED, KUBECONFIG_NO_USER};
use super::plan_faults::PlanFault;
use super::record::{Report, checked_rules};
use super::tokens::SA_KEY_MISMATCH;
use super::trust::ISSUER_UNKNOWN;
use crate::catalog::{Catalog, Service, folder_name_of};
use crate::finding::{Grouping, Next, Reissue, Repair, Rule, ServerKind, StoreRepair, log};
use crate::lifetime::is_expiring;
use crate::scan::{File, NodeFacts};
use crate::topology::{TrustFault, with_nodes};
use crate::wording::{day, timestamp};
use crate::x509::Certificate;
use crate::x509::ChainFault::{IssuerExpired, IssuerNotYetValid};

/// The other reasons for a 401, which never says why.
static UNAUTHORIZED: &[&Rule] = &[
    &ISSUER_UNKNOWN,
    &USAGE_WRONG,
    &TOKEN_EXPIRED,
    &KUBECONFIG_NO_USER,
    &SA_KEY_MISMATCH,
];

checked_rules! {
    CA_EXPIRED = "ca-expired", Error, check dates(State::Expired, Certificate::is_ca) {
        cause: "A CA certificate has expired. Beside a valid one, and with nothing left that it signed, this is a warning.",
        symptom: "everything that it signed is refused",
        fix: "Issue the CA certificate again with the same key and subject, or replace the CA. Then replace every copy.",
        repair: &Repair::ExtendCa,
        in_store: StoreRepair::Advice("Run kpki ca rotate recover, or kpki ca extend to keep its key, and then replace every copy."),
        grouping: Grouping::SameProblem,
    }
    CERT_EXPIRED = "cert-expired", Error, check dates(State::Expired, is_leaf) {
        cause: "A certificate has expired. One that nothing uses is a warning.",
        symptom: "clients reject such a serving certificate, and such a client certificate gets 401 Unauthorized",
        fix: "Renew each certificate, and restart the program that uses it.",
        logs: &[
            log("certificate has expired or is not yet valid: current time … is after").then(Next::Renew),
            log("certificate has expired or is not yet valid").or(&[&CERT_NOT_YET_VALID, &CA_EXPIRED]).then(Next::Renew),
            // The front proxy's CA is tried too, and it is always an unknown authority.
            log("Unable to authenticate the request…certificate has expired or is not yet valid").or(&[&CERT_NOT_YET_VALID, &CA_EXPIRED]).then(Next::Renew),
            log("certificate has expired{end}").then(Next::Renew),
            log("certificate verify failed: certificate has expired").then(Next::Renew),
            log("CertificateExpiredException").then(Next::Renew),
            log("part of the existing bootstrap client certificate …is expired").or(&[&CLIENT_CERT_SUPERSEDED]).then(Next::Renew),
            // A kubelet looks for this file only when its own certificate is unusable.
            log("unable to load bootstrap kubeconfig: stat").or(&[&CLIENT_CERT_SUPERSEDED, &FILE_MISSING]).then(Next::Renew),
            log("client certificate has expired and the server is responsive").then(Next::Renew),
            log("Current certificate is expired").then(Next::Renew),
            log("tls: expired certificate").then(Next::Renew),
            log("alert certificate expired").then(Next::Renew),
            log("You must be logged in to the server").or(UNAUTHORIZED).then(Next::CheckCredential),
            log("the server has asked for the client to provide credentials").or(UNAUTHORIZED).then(Next::CheckCredential),
            log(": Unauthorized{end}").at(&[ServerKind::Api, ServerKind::Unknown]).or(UNAUTHORIZED).then(Next::CheckCredential),
            log("err=\"Unauthorized\"").at(&[ServerKind::Api, ServerKind::Unknown]).or(UNAUTHORIZED).then(Next::CheckCredential),
            log("error=Unauthorized").at(&[ServerKind::Api, ServerKind::Unknown]).or(UNAUTHORIZED).then(Next::CheckCredential),
            log("{start}Unauthorized{end}").or(UNAUTHORIZED).then(Next::CheckCredential),
            log(": 401 Unauthorized").at(&[ServerKind::Api]).or(UNAUTHORIZED).then(Next::CheckCredential),
            log("\"message\": \"Unauthorized\"").at(&[ServerKind::Api, ServerKind::Unknown]).or(UNAUTHORIZED).then(Next::CheckCredential),
        ],
        repair: &Repair::Reissue(Reissue::NewDates),
        hides: &[&LEAF_OUTLIVES_CA],
        grouping: Grouping::List("have expired"),
    }
    CERT_NOT_YET_VALID = "cert-not-yet-valid", Error, check dates(State::NotYetValid, |_| true) {
        cause: "A certificate's validity starts in the future.",
        symptom: "clients reject such a serving certificate, and such a client certificate gets 401 Unauthorized",
        fix: "Check the clocks of this machine and of the one that issued it. If the issuer's was wrong, issue the certificate again.",
        logs: &[
            log("certificate has expired or is not yet valid: current time … is before").then(Next::CheckClock),
            log("certificate is not yet valid").then(Next::CheckClock),
        ],
        in_store: StoreRepair::RotateAfterClock,
        grouping: Grouping::List("are not yet valid"),
    }
    CA_EXPIRING = "ca-expiring", Warning, check dates(State::Expiring, Certificate::is_ca) {
        cause: "A CA certificate will expire soon.",
        symptom: "from that day everything that it signed is refused",
        fix: "Before that day, issue the CA certificate again with the same key and subject, or replace the CA.",
        repair: &Repair::ExtendCa,
        in_store: StoreRepair::Advice("Replace it with kpki ca rotate, or keep its key with kpki ca extend."),
        grouping: Grouping::SameProblem,
    }
    CERT_EXPIRING = "cert-expiring", Warning, check dates(State::Expiring, is_leaf) {
        cause: "A certificate is in its last 30 days or the last third of its life, whichever is shorter, or within --expiring.",
        symptom: "from that day its connections fail",
        fix: "Renew each certificate, and restart the program that uses it.",
        repair: &Repair::Reissue(Reissue::NewDates),
        in_store: StoreRepair::RotateExpiring,
        grouping: Grouping::List("will expire soon"),
    }
    LEAF_OUTLIVES_CA = "leaf-outlives-ca", Warning, check outlives_ca {
        cause: "A certificate expires later than its CA.",
        symptom: "it stops working before its own date, on a day that expiry checks do not show",
        fix: "Renew the CA first.",
        once_per_file: true,
    }
}

/// A file with more CAs than this is the system's bundle, in which some CAs have always expired.
const MAX_OWN_CAS: usize = 10;

#[derive(Clone, Copy, PartialEq)]
enum State {
    Expired,
    NotYetValid,
    Expiring,
}

fn outlives_ca(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(&cluster.plan_faults, |cause| {
        matches!(cause, PlanFault::OutlivesCa).then(|| "outlives its CA".into())
    });
    report.faults(&cluster.topology.trust_faults, |cause| match cause {
        TrustFault::Outlives(end) => {
            Some(format!("outlives its CA, which expires on {}", day(*end)))
        }
        _ => None,
    });
}

fn is_leaf(certificate: &Certificate) -> bool {
    !certificate.is_ca()
}

fn dates(
    cluster: &Cluster<'_>,
    report: &mut Report,
    state: State,
    applies: fn(&Certificate) -> bool,
) {
    let (context, faults) = (&cluster.context, cluster.plan_faults.iter());
    let short_lived = faults.filter(|fault| matches!(fault.cause, PlanFault::ShortLived(_)));
    let short_lived: HashSet<_> = short_lived.flat_map(|fault| &fault.place.at).collect();
    for (node, file) in with_nodes(cluster.nodes, |facts| &facts.files) {
        let (now, window) = match context.store().filter(|_| short_lived.contains(&file.at)) {
            Some(store) => (store.comparison.inputs.now, None),
            None => (context.now, context.expiring),
        };
        let is_in_state = |one: &Certificate| match (one.not_before(), one.not_after()) {
            (_, end) if end <= now => state == State::Expired,
            (start, _) if start > now => state == State::NotYetValid,
            (start, end) => state == State::Expiring && is_expiring(start, end, now, window),
        };
        let all = &file.certificates;
        for one in all.iter().filter(|_| all.len() <= MAX_OWN_CAS) {
            if !applies(one) || !is_in_state(one) || ends_with_its_ca(&node.facts, one, now) {
                continue;
            }
            // A program never renews the pair that it generated, and usually nobody verifies it.
            let is_generated = file.is_self_generated(context.catalog);
            if is_generated && *one != all[0] {
                continue;
            }
            let is_current = |ca: &Certificate| (ca.not_before()..ca.not_after()).contains(&now);
            let is_spare = one.is_ca() && all.iter().any(is_current);
            let raised = report.add(file, problem(state, one, all.len() == 1));
            if state != State::Expiring {
                let is_used = node.facts.may_use(file) && !is_for_other_cluster(cluster, file);
                let raised = raised.error_if(is_used && !is_spare && !is_generated);
                if let Some(repair) = own_renewal(context.catalog, file, is_generated)
                    .filter(|_| state == State::Expired)
                {
                    raised.repair(repair);
                } else if is_spare {
                    raised.repair(Repair::Advice);
                }
            } else if is_spare && all.iter().any(|other| other.not_after() > one.not_after()) {
                raised.fix("Finish the CA rotation before that day.");
            }
        }
    }
    // A CA that something in use depends on is an error even beside a valid one.
    report.faults(&cluster.topology.trust_faults, |cause| {
        let issuer = match (state, cause) {
            (State::Expired, TrustFault::Issuer(IssuerExpired { issuer })) => issuer,
            (State::NotYetValid, TrustFault::Issuer(IssuerNotYetValid { issuer })) => issuer,
            _ => return None,
        };
        applies(issuer).then(|| problem(state, issuer, true))
    });
}

/// Someone's own kubeconfig on a node, which dials none of these servers.
fn is_for_other_cluster(cluster: &Cluster<'_>, file: &File) -> bool {
    let mut others = cluster
        .topology
        .connections
        .iter()
        .filter(|one| !one.is_attached);
    folder_name_of(&file.at.file) == ".kube"
        && others.any(|one| one.node.source.is_root() && one.client.files().any(|own| own.is(file)))
}

/// How to replace a certificate that its program is meant to look after.
fn own_renewal(catalog: &Catalog, file: &File, is_generated: bool) -> Option<Repair> {
    let folders = catalog
        .programs
        .iter()
        .flat_map(|program| &program.certificate_folder);
    let mut renewed = folders.flat_map(|folder| &folder.rotated_client);
    match renewed.any(|one| one.file == file.label) {
        true => Some(Repair::RenewRotated),
        false => is_generated.then_some(Repair::Regenerate),
    }
}

fn problem(state: State, certificate: &Certificate, is_alone: bool) -> String {
    let when = match state {
        State::Expired => format!("expired on {}", day(certificate.not_after())),
        State::NotYetValid => format!("is not valid until {}", timestamp(certificate.not_before())),
        State::Expiring => format!("expires on {}", day(certificate.not_after())),
    };
    let subject = certificate.quoted_subject();
    match is_alone && is_leaf(certificate) {
        true => when,
        false => format!("contains {subject}, which {when}"),
    }
}

/// Whether a leaf lasts at least as long as its CA, whose own finding then covers it.
fn ends_with_its_ca(facts: &NodeFacts, leaf: &Certificate, now: OffsetDateTime) -> bool {
    let ends_first = |ca: &Certificate| {
        ca != leaf
            && ca.subject() == leaf.issuer()
            && ca.not_after() <= leaf.not_after()
            && ca.not_before() <= leaf.not_before()
    };
    let mut cas = facts.bundles().flat_map(|bundle| &bundle.certificates);
    let is_kubelets_chain = facts.served().any(|(server, pair)| {
        server.service() == Service::Kubelet
            && pair.leaf == *leaf
            && pair.chain.certificates.len() > 1
    });
    is_leaf(leaf) && leaf.not_before() <= now && cas.any(ends_first) && !is_kubelets_chain
}
