//! A certificate by itself: its key, dates, usage and subject.

rules! {
    KEY_MISMATCH = "key-mismatch", Error {
        cause: "A private key is not the one that its certificate was issued for.",
        symptom: "the program exits at start, or fails every handshake",
        repair: "Copy the certificate and its key together, or issue a new pair.",
        logs: ["private key does not match public key"],
    }
    CA_EXPIRED = "ca-expired", Error {
        cause: "A CA certificate has expired. Beside a valid one, and with nothing left that it signed, this is a warning.",
        symptom: "everything that it signed is refused",
        repair: "Run kpki ca rotate recover, or kpki ca extend to keep its key, then replace every copy.",
    }
    CERT_EXPIRED = "cert-expired", Error {
        cause: "A certificate has expired. One that nothing uses is a warning.",
        symptom: "clients refuse a server; a client gets a bare 401",
        repair: "Issue a new certificate.",
        logs: ["certificate has expired or is not yet valid", "You must be logged in to the server (Unauthorized)"],
    }
    CERT_NOT_YET_VALID = "cert-not-yet-valid", Error {
        cause: "A certificate starts in the future.",
        symptom: "clients refuse a server; a client gets a bare 401",
        repair: "Set the clock of the machine that issued it, or of this one, and issue it again.",
        logs: ["certificate has expired or is not yet valid"],
    }
    CA_EXPIRING = "ca-expiring", Warning {
        cause: "A CA certificate is near its end.",
        symptom: "on that day everything that it signed is refused",
        repair: "Replace it with kpki ca rotate, or keep its key with kpki ca extend.",
    }
    CERT_EXPIRING = "cert-expiring", Warning {
        cause: "A certificate is in its last 30 days or the last third of its life, whichever is shorter, or within --expiring.",
        symptom: "on that day its connections fail",
        repair: "Issue a new certificate.",
    }
    USAGE_WRONG = "usage-wrong", Error {
        cause: "A serving certificate is used as a client's, or the reverse. etcd's need both usages; a server certificate of etcd without the client usage is a warning.",
        symptom: "clients refuse a server; a client gets a bare 401; etcd's peers find no quorum",
        repair: "Use a certificate that was issued for this purpose.",
        logs: ["certificate specifies an incompatible key usage"],
    }
    IDENTITY_WRONG = "identity-wrong", Error {
        cause: "A client certificate's common name or group is not the one that Kubernetes gives this component's rights to.",
        symptom: "the component is known, and forbidden: a node never registers",
        repair: "Issue it again with the right subject.",
        logs: ["is not allowed to modify node", "cannot create resource \"nodes\"", "is not in the allowed list"],
    }
    IDENTITY_TOO_STRONG = "identity-too-strong", Error {
        cause: "A node's identity is in the group system:masters, which no authorizer checks.",
        symptom: "whoever takes this node owns the cluster",
        repair: "Issue it again without that group, and rotate the CA: the old one cannot be revoked.",
    }
    CERT_REVOKED = "cert-revoked", Error {
        cause: "A certificate in use is on a revocation list.",
        symptom: "etcd closes the connection",
        repair: "Issue a new certificate.",
        logs: ["transport: certificate serial"],
    }
    SIGNATURE_WEAK = "signature-weak", Error {
        cause: "A certificate is signed with SHA-1 or MD5.",
        symptom: "every Go program refuses it",
        repair: "Issue it again with SHA-256.",
        logs: ["insecure algorithm SHA1-RSA"],
    }
    KEY_WEAK = "key-weak", Warning {
        cause: "An RSA key is shorter than 2048 bits. Below 1024 this is an error.",
        symptom: "it can be broken, and stricter clients refuse it",
        repair: "Issue a pair with an ECDSA key, or RSA of 2048 bits or more.",
        logs: ["ee key too small"],
    }
    KEY_SHARED = "key-shared", Warning {
        cause: "Two nodes serve with one private key.",
        symptom: "whoever takes one node can pose as the other",
        repair: "Issue each node its own pair.",
    }
}
