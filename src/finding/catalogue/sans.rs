//! The names and addresses in serving certificates.

rules! {
    CERT_OF_OTHER_NODE = "cert-of-other-node", Error {
        cause: "A node serves a certificate that was issued for another node.",
        symptom: "whoever dials this node by its own address refuses it",
        repair: "Copy this node's own files to it.",
    }
    SAN_MISSING = "san-missing", Error {
        cause: "A serving certificate lacks a name or address that is dialled. Where the files leave open whether it is dialled, this is a warning.",
        symptom: "clients that dial it refuse the server",
        repair: "Issue the certificate again with that name. Under kubeadm, add it to certSANs first.",
        logs: ["x509: certificate is valid for", "doesn't contain any IP SANs"],
    }
    SAN_ONLY_IN_CN = "san-only-in-cn", Error {
        cause: "The name that is dialled is only the certificate's common name, which Go ignores.",
        symptom: "clients refuse the server",
        repair: "Issue the certificate again with the name as a SAN.",
        logs: ["certificate relies on legacy Common Name field"],
    }
    SAN_MALFORMED = "san-malformed", Error {
        cause: "A DNS SAN is an IP address, or has a trailing dot, port, space or scheme, so it matches nothing. If nothing dials it, this is a warning.",
        symptom: "clients refuse the server, with a message that seems to list the very name",
        repair: "Issue the certificate again with the bare name, or with the address as an IP SAN.",
    }
}
