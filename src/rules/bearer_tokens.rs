//! Tokens in kubeconfigs and installers' settings. No message quotes one.

use super::cluster::Cluster;
use super::record::{Report, checked_rules};
use super::tokens::SA_KEY_MISMATCH;
use super::values::SETTING_DIFFERS;
use crate::catalog::{Meaning, Service};
use crate::finding::{Next, ServerKind, log};
use crate::scan::{CaPin, Config, File, Jwt, Pinned, Token, TokenKind};
use crate::topology::Connection;
use crate::wording::{quoted, timestamp};
use crate::x509::{Certificate, Fingerprint, Signature};

checked_rules! {
    TOKEN_EXPIRED = "token-expired", Error, check expired {
        cause: "A kubeconfig's token has expired. In a file that no known program reads and that does not dial this cluster, this is a warning.",
        symptom: "the API server answers 401 Unauthorized; a CNI plugin then starts no pod",
        fix: "Put a new token there, or restart the program that is meant to refresh it.",
        logs: &[
            log("Token has expired").at(&[ServerKind::Api, ServerKind::Unknown]),
            log("token is expired").at(&[ServerKind::Api, ServerKind::Unknown]),
            log("error getting ClusterInformation: connection is unauthorized"),
            log("network for sandbox …: Unauthorized{end}").or(&[&TOKEN_REFUSED]),
            log("could not find a JWS signature in the cluster-info ConfigMap").then(Next::NewJoinToken),
            log("token id \"…\" is invalid for this cluster").then(Next::NewJoinToken),
        ],
    }
    TOKEN_REFUSED = "token-refused", Error, check refused {
        cause: "A service-account token is not signed by any key that the API servers verify with, or is from another issuer, or a bootstrap token meets an API server that accepts none.",
        symptom: "the API server answers 401 Unauthorized",
        fix: "Put a token of this cluster there, or restart the program that is meant to refresh it.",
        logs: &[
            log("invalid bearer token{end}").or(&[&SA_KEY_MISMATCH, &SETTING_DIFFERS, &TOKEN_EXPIRED]),
            log("token audiences … is invalid for the target audiences").or(&[&SETTING_DIFFERS]),
        ],
    }
    TOKEN_PINS_OTHER_CA = "token-pins-other-ca", Error, check pins_other_ca {
        cause: "A join token or a discovery hash is for a CA other than the one that the API server's certificate is from.",
        symptom: "the node cannot join, or cannot start again",
        fix: "Take the current token or hash from a control-plane node.",
        logs: &[
            log("token CA hash does not match the Cluster CA certificate hash"),
            log("none of the public keys … are pinned").then(Next::NewJoinToken),
            log("cluster CA found in cluster-info ConfigMap is invalid").then(Next::NewJoinToken),
        ],
    }
}

/// A client certificate is tried first, and the token then decides nothing.
fn tokens<'a>(cluster: &'a Cluster<'_>) -> impl Iterator<Item = (&'a Connection<'a>, &'a Token)> {
    let all = cluster
        .topology
        .connections
        .iter()
        .filter(|one| one.client.pair.is_none());
    all.filter_map(|one| Some((one, one.client.token.as_deref()?)))
}

fn expiry(cluster: &Cluster<'_>, jwt: &Jwt) -> Option<String> {
    jwt.expires
        .filter(|end| *end <= cluster.context.now)
        .map(timestamp)
}

fn expired(cluster: &Cluster<'_>, report: &mut Report) {
    for (one, token) in tokens(cluster) {
        if let TokenKind::Jwt(jwt) = &token.kind
            && let Some(end) = expiry(cluster, jwt)
        {
            let raised = report.add(token.place.clone(), format!("expired at {end}"));
            raised.error_if(one.is_attached || one.node.source.is_lone_file());
        }
    }
}

fn refused(cluster: &Cluster<'_>, report: &mut Report) {
    for (connection, token) in tokens(cluster).filter(|(one, _)| one.is_attached) {
        match &token.kind {
            TokenKind::Jwt(jwt) if jwt.is_of_service_account && expiry(cluster, jwt).is_none() => {
                let problem = unknown_signer(cluster, jwt).or_else(|| unknown_issuer(cluster, jwt));
                if let Some(problem) = problem {
                    report.add(token.place.clone(), problem);
                }
            }
            TokenKind::Jwt(_) => {}
            // A bootstrap kubeconfig is often left behind after the node has joined.
            TokenKind::Bootstrap if connection.client.program.is_none() => {}
            TokenKind::Bootstrap => bootstrap_tokens_off(cluster, token, report),
        }
    }
}

fn api_servers<'a>(cluster: &Cluster<'a>) -> impl Iterator<Item = &'a Config> {
    let all = cluster.configs();
    all.filter(|one| one.program.serves(Service::Api) && one.is_complete)
}

/// `AuthenticateToken` in Kubernetes' pkg/serviceaccount/jwt.go, which also checks the issuer.
fn unknown_signer(cluster: &Cluster<'_>, jwt: &Jwt) -> Option<String> {
    let verifiers = cluster.facts().flat_map(|facts| &facts.token_verifiers);
    let mut files = verifiers.flatten().peekable();
    let first = *files.peek()?;
    let mut keys = files.flat_map(|file| &file.verifying_keys);
    let is_unknown = keys.all(|key| jwt.signed_by(key) == Signature::Invalid);
    is_unknown.then(|| format!("is not signed by a key in {}", first.place()))
}

fn unknown_issuer(cluster: &Cluster<'_>, jwt: &Jwt) -> Option<String> {
    const LEGACY_ISSUER: &str = "kubernetes/serviceaccount";
    let issuer = jwt.issuer.as_ref().filter(|own| *own != LEGACY_ISSUER)?;
    let accepted = api_servers(cluster).flat_map(|one| one.all(Meaning::TokenIssuer));
    let mut accepted = accepted.peekable();
    accepted.peek()?;
    let is_known = accepted.any(|one| one.value == *issuer || one.is_unexpanded());
    let issuer = quoted(issuer);
    (!is_known).then(|| format!("is from the issuer {issuer}, which no API server accepts"))
}

fn bootstrap_tokens_off(cluster: &Cluster<'_>, token: &Token, report: &mut Report) {
    for config in api_servers(cluster) {
        let (program, node) = (config.program, &config.node);
        let switches = program.settings_for(Meaning::BootstrapTokenAuth);
        for name in switches.filter(|name| !config.is_on(name)) {
            let problem = format!("is a bootstrap token, and {program} on {node} accepts none");
            let raised = report.add(token.place.clone(), problem);
            // A static token file may list a token of the same form.
            let raised = raised.error_if(config.first(Meaning::SecretFile).is_none());
            raised.fix(format!("Set --{name}=true on each API server."));
        }
    }
}

fn pins_other_ca(cluster: &Cluster<'_>, report: &mut Report) {
    for facts in cluster.facts().filter(|facts| !facts.ca_pins.is_empty()) {
        let served = cluster
            .servers()
            .filter(|one| one.service() == Service::Api);
        let leaves = Vec::from_iter(served.flat_map(|one| &one.pair).map(|pair| &pair.leaf));
        let has_issued = |ca: &Certificate| {
            leaves
                .iter()
                .any(|leaf| leaf.signed_by(ca) == Signature::Valid)
        };
        let mut cas = Vec::from_iter(cluster.files().filter(|file| {
            file.certificates.first().is_some_and(Certificate::is_ca)
                && file.certificates.iter().any(has_issued)
        }));
        if leaves.is_empty() {
            let clients = facts
                .clients
                .iter()
                .filter(|one| one.identified_as().is_some());
            cas.extend(
                clients
                    .filter(|one| one.service() == Service::Api)
                    .flat_map(|one| &one.ca),
            );
        }
        for pin in &facts.ca_pins {
            if let Some(ca) = cas
                .first()
                .filter(|_| !cas.iter().any(|file| is_pinned(file, pin)))
            {
                let problem = format!("has the hash of a CA other than {}", ca.place());
                // kubeadm reads its hashes only once, when the node joins.
                let is_read = pin.of == Pinned::File
                    || facts
                        .clients
                        .iter()
                        .all(|one| one.identified_as().is_none());
                report.add(pin.place.clone(), problem).error_if(is_read);
            }
        }
    }
}

fn is_pinned(file: &File, pin: &CaPin) -> bool {
    let certificates = file.certificates.iter();
    let hashes: Vec<Fingerprint> = match pin.of {
        Pinned::PublicKey => certificates
            .map(|ca| ca.public_key().fingerprint())
            .collect(),
        Pinned::File => certificates
            .map(Certificate::fingerprint)
            .chain(file.digest.as_deref().copied())
            .collect(),
    };
    hashes
        .iter()
        .any(|hash| pin.hashes.contains(&hash.to_string()))
}
