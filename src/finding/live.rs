//! What `probe` finds without a store: at one server, or in a cluster through a kubeconfig.

use super::log::{Next, ServerKind};
use super::rule::{Grouping, log, rules};

/// etcd has a rule of its own, and a registry in plain HTTP is no concern of kpki.
const SPEAKS_HTTPS: &[ServerKind] = &[
    ServerKind::Api,
    ServerKind::Kubelet,
    ServerKind::Workload,
    ServerKind::Unknown,
];

const WORKLOAD: &[ServerKind] = &[ServerKind::Workload];

rules! {
    NOT_TLS = "not-tls", Error {
        cause: "A server answers in plain HTTP or another protocol, and not in TLS.",
        symptom: "every client that dials it with https fails",
        fix: "Dial the server's TLS port, or give the server a certificate and key.",
        logs: &[
            log("server gave HTTP response to HTTPS client").at(SPEAKS_HTTPS).then(Next::Probe),
            log("first record does not look like a TLS handshake").at(SPEAKS_HTTPS).then(Next::Probe),
        ],
    }
    SERVER_UNTRUSTED = "server-untrusted", Error {
        cause: "The certificate that a running server presents does not verify with the client's CA.",
        symptom: "the client refuses the server with \"x509: certificate signed by unknown authority\"",
        fix: "If the server's CA was replaced, get the new one from a source that you trust, such as the server's own disk. Otherwise check that this is the right server, and that it sends its intermediate CAs.",
    }
    CLOCK_SKEW = "clock-skew", Warning {
        cause: "The API server's clock and this machine's differ by more than a minute.",
        symptom: "a certificate or token that one of them takes for valid is expired or not yet valid to the other",
        fix: "Synchronise both clocks with NTP.",
    }
    CREDENTIAL_UNUSABLE = "credential-unusable", Error {
        cause: "A kubeconfig's certificate, key or token cannot be read, or its exec plugin gives no credential.",
        symptom: "the client fails before it sends a request",
        fix: "Correct the user's entry in the kubeconfig, or get a new kubeconfig.",
    }
    CLIENT_ISSUER_UNTRUSTED = "client-issuer-untrusted", Error {
        cause: "A client certificate is not from a CA that the running API server trusts. The CA may have the right name and another key.",
        symptom: "the API server answers 401 Unauthorized",
        fix: "Get a client certificate from the CA in the API server's --client-ca-file.",
    }
    CREDENTIAL_REFUSED = "credential-refused", Error {
        cause: "The API server refuses or ignores a credential in which no fault can be seen from outside.",
        symptom: "every request gets 401 Unauthorized, or 403 Forbidden as system:anonymous",
        fix: "Get a new credential. The API server's log gives its reason, after \"Unable to authenticate the request\".",
    }
    CSR_PENDING = "csr-pending", Warning {
        cause: "A kubelet has asked for a certificate, and nothing has approved the request or nothing has signed it.",
        symptom: "without a serving certificate, kubectl logs, kubectl exec and metrics-server fail for that node; without a client certificate, it does not join or becomes NotReady",
        fix: "Run kpki approve.",
        logs: &[
            log("no serving certificate available for the kubelet").or(&[&CSR_DENIED]).then(Next::Approve),
            log("TLS handshake error from …no certificate available").or(&[&CSR_DENIED]).then(Next::Approve),
            log("certificate request was not signed").or(&[&CSR_DENIED]).then(Next::Approve),
            log("remote error: tls: internal error").at(&[ServerKind::Kubelet]).or(&[&CSR_DENIED]).then(Next::Approve),
        ],
    }
    CSR_DENIED = "csr-denied", Warning {
        cause: "A kubelet's newest request for a certificate was denied, or its signer failed it.",
        symptom: "once it has no valid serving certificate, kubectl logs, kubectl exec and metrics-server fail for that node; without a client certificate, it does not join or becomes NotReady",
        fix: "Correct what the reason names. For kpki approve, the inventory must have the node, with each name and address that it asks for. The kubelet asks again by itself.",
        logs: &[
            log("certificate signing request is denied").then(Next::Approve),
            log("certificate signing request failed, reason").then(Next::Approve),
        ],
    }
    CABUNDLE_UNUSABLE = "cabundle-unusable", Error {
        cause: "The caBundle of a webhook, an APIService or a CRD's conversion is empty although it calls a Service, or contains no certificate in PEM.",
        symptom: "the API server cannot verify that server, so the requests that need it fail or skip the webhook",
        fix: "Set caBundle to the CA of that server's certificate. If a controller is meant to inject it, read that controller's log.",
        logs: &[
            log("unable to load root certificates: unable to parse bytes as PEM block").at(WORKLOAD).then(Next::EncodeCaBundle),
            // caBundle is the only field of these objects that is in base64.
            log("WebhookConfiguration: illegal base64 data").then(Next::EncodeCaBundle),
            log("as a APIService: illegal base64 data").then(Next::EncodeCaBundle),
            log("as a CustomResourceDefinition: illegal base64 data").then(Next::EncodeCaBundle),
            log(".caBundle): invalid type").then(Next::EncodeCaBundle),
        ],
        grouping: Grouping::SameProblem,
    }
    CABUNDLE_EXPIRED = "cabundle-expired", Error {
        cause: "No certificate in the caBundle of a webhook, an APIService or a CRD's conversion is valid now.",
        symptom: "the API server cannot verify that server, so the requests that need it fail or skip the webhook",
        fix: "Issue that server's certificate from a valid CA, and set caBundle to that CA.",
        grouping: Grouping::SameProblem,
    }
    CABUNDLE_MISMATCH = "cabundle-mismatch", Error {
        cause: "A caBundle does not verify the TLS Secret that has the name of its Service. If it verifies another such Secret, this is a warning.",
        symptom: "the API server cannot verify that server, so the requests that need it fail or skip the webhook",
        fix: "Set caBundle to the CA that issued the Secret's certificate.",
        logs: &[
            log("webhook…certificate signed by unknown authority").at(WORKLOAD).or(&[&CABUNDLE_UNUSABLE]).then(Next::CompareCas),
            // A chart that makes a new CA at each upgrade gives it the old one's name.
            log("webhook…verification error\" while trying to verify").at(WORKLOAD).then(Next::CompareCas),
            log("webhook…verification failure\" while trying to verify").at(WORKLOAD).then(Next::CompareCas),
            log("webhook…parent certificate cannot sign this kind of certificate").at(WORKLOAD).then(Next::CompareCas),
        ],
        grouping: Grouping::SameProblem,
    }
    SECRET_UNUSABLE = "secret-unusable", Error {
        cause: "A TLS Secret's tls.crt, tls.key or ca.crt is not the PEM that it should be. One that is still empty is a warning.",
        symptom: "a program that loads it exits, or serves a default certificate",
        fix: "Put the certificate and its unencrypted key into the Secret as PEM, encoded in base64 once.",
        logs: &[
            log("error creating SSL Cert: no certificate PEM data found"),
            log("error creating SSL Cert: no valid PEM formatted block found"),
        ],
        grouping: Grouping::SameProblem,
    }
    SECRET_CA_MISMATCH = "secret-ca-mismatch", Warning {
        cause: "A TLS Secret's ca.crt does not verify its tls.crt. That is intended where ca.crt is the CA of the server's clients.",
        symptom: "a client or caBundle that takes its CA from the Secret refuses the server",
        fix: "Put the issuing CA into ca.crt, and any intermediate CAs into tls.crt after the certificate.",
        grouping: Grouping::SameProblem,
    }
    NOT_READ = "not-read", Warning {
        cause: "The probe could not read some of the cluster's objects, for lack of rights, a credential or an answer.",
        symptom: "a fault there goes unnoticed",
        fix: "Correct any error above, or probe with a user that may read them.",
        grouping: Grouping::SameProblem,
    }
}
