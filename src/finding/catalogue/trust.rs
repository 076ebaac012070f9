//! Who trusts whom.

rules! {
    CA_DIFFERS = "ca-differs", Error {
        cause: "One node holds another CA than the rest of the cluster does.",
        symptom: "this node and the others refuse each other",
        repair: "Copy the cluster's CA to this node, and issue again whatever the stray CA signed.",
        logs: ["certificate signed by unknown authority"],
    }
    TRUST_MISMATCH = "trust-mismatch", Error {
        cause: "One end of a connection is given a CA that did not sign the other end's certificate.",
        symptom: "a client refuses its server, or gets a bare 401 or \"bad certificate\" from it",
        repair: "Point this setting at the CA that signed the other end.",
        logs: ["certificate signed by unknown authority", "remote error: tls: bad certificate", "tls: unknown certificate authority"],
    }
    ISSUER_UNKNOWN = "issuer-unknown", Error {
        cause: "A certificate is from another CA than the one that its peers trust, perhaps one of the same name. Where no peer's files were given, this may be a warning.",
        symptom: "its peers refuse it",
        repair: "Issue it again from the CA that its peers trust.",
        logs: ["certificate signed by unknown authority", "crypto/rsa: verification error", "ECDSA verification failure"],
    }
    INTERMEDIATE_MISSING = "intermediate-missing", Error {
        cause: "The CA between a certificate and the trusted root is neither sent nor trusted.",
        symptom: "its peers refuse it",
        repair: "Trust the intermediate in place of the root, or append it to the certificate's file.",
        logs: ["unable to get local issuer certificate"],
    }
    CA_UNFIT = "ca-unfit", Error {
        cause: "An issuer lacks CA:TRUE or keyCertSign, exceeds a path length, or has an extension that Go refuses. One with no key usage at all is a warning, since only stricter clients mind.",
        symptom: "what it signed is refused",
        repair: "Issue the CA again with CA:TRUE and keyCertSign; kpki ca extend adds a missing key usage.",
        logs: ["parent certificate cannot sign this kind of certificate", "CA cert does not include key usage extension"],
    }
    NAME_CONSTRAINT = "name-constraint", Error {
        cause: "A certificate holds a name or address that its CA may not sign for.",
        symptom: "its peers refuse it, whichever name they dial",
        repair: "Leave the name out, or have the CA's constraints widened.",
        logs: ["is not authorized to sign for this name"],
    }
    ROTATION_BEHIND = "rotation-behind", Warning {
        cause: "A node's files are from an earlier phase of a CA rotation. If a connection already fails for it, this is an error.",
        symptom: "the next phase cuts this node off",
        repair: "Copy the node's current files to it, and restart what reads them.",
    }
    CA_SHARED = "ca-shared", Error {
        cause: "etcd or the front proxy trusts the cluster CA. It is a warning where allowed names narrow it, or the store adopted it so.",
        symptom: "any kubelet's certificate can read all of etcd, or speak for any user",
        repair: "Give each its own CA: kpki ca rotate start etcd front-proxy.",
    }
    ROOT_TRUSTED = "root-trusted", Error {
        cause: "A client CA file holds a root that stands above the cluster's own CA.",
        symptom: "any other CA under that root can mint system:masters",
        repair: "Leave only the cluster's own intermediate in the file.",
    }
    SIGNER_BUNDLE = "signer-bundle", Error {
        cause: "The controller manager's signing certificate file holds more than one certificate.",
        symptom: "kube-controller-manager exits at start",
        repair: "Point the flag at a file with the signer alone, such as pki/ca-signer.crt.",
        logs: ["expected 1 certificate, found 2"],
    }
    LEAF_OUTLIVES_CA = "leaf-outlives-ca", Warning {
        cause: "A certificate ends later than its CA.",
        symptom: "it stops working before its own date, on a day that expiry checks do not show",
        repair: "Renew the CA first.",
    }
    SA_KEY_UNSET = "sa-key-unset", Error {
        cause: "The API server has no key to sign or to verify service-account tokens with.",
        symptom: "kube-apiserver exits at start, or pods get no working token",
        repair: "Set --service-account-key-file and --service-account-signing-key-file.",
        logs: ["--service-account-signing-key-file and --service-account-issuer are required flags"],
    }
    SA_KEY_REFUSED = "sa-key-refused", Error {
        cause: "A service-account key is of a type or encoding that the API server does not take.",
        symptom: "kube-apiserver exits at start",
        repair: "Use an RSA or ECDSA key, and write the public half with openssl pkey -pubout.",
        logs: ["data does not contain any valid RSA or ECDSA public keys", "unknown private key type"],
    }
    SA_KEY_MISMATCH = "sa-key-mismatch", Error {
        cause: "A key that signs service-account tokens is not among those that some API server verifies with.",
        symptom: "the API server reports ready, and pods get 401, always or on some requests",
        repair: "Give every control-plane node the same sa.key and sa.pub.",
        logs: ["invalid bearer token", "error in cryptographic primitive"],
    }
}
