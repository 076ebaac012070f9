//! Flags, variables and configuration files.

rules! {
    SETTING_WRONG_NAME = "setting-wrong-name", Error {
        cause: "A variable or key is misspelt, obsolete or another program's, so its reader passes over it. If the right one is set too, this is a warning.",
        symptom: "the program sees the setting as empty: it dies, or runs without that protection",
        repair: "Rename it.",
        logs: ["unrecognized environment variable"],
    }
    SETTING_EMPTY = "setting-empty", Error {
        cause: "A TLS setting or an address is set to nothing, often by a template's unset variable.",
        symptom: "the program takes it as unset",
        repair: "Give it its value.",
    }
    SETTING_MISSING = "setting-missing", Error {
        cause: "A certificate is set without its key or the reverse, or TLS is asked for without a certificate or CA.",
        symptom: "the program exits at start, or every handshake fails",
        repair: "Add the setting.",
        logs: ["KeyFile and CertFile must both be present", "TLS key/cert (--cert-file, --key-file) must be provided"],
    }
    SETTING_CONFLICT = "setting-conflict", Error {
        cause: "etcd is given one setting as both a flag and a variable. Settings beside a configuration file, which etcd then ignores, are a warning.",
        symptom: "etcd exits at start, even if the two are equal",
        repair: "Keep one of them.",
        logs: ["is shadowed by corresponding command-line flag"],
    }
    SETTING_MISPLACED = "setting-misplaced", Error {
        cause: "A TLS key stands at the wrong level of etcd's YAML configuration.",
        symptom: "etcd passes over it, and starts without TLS or not at all",
        repair: "Move it under client-transport-security or peer-transport-security, without a peer- prefix.",
    }
    ENV_SYNTAX = "env-syntax", Error {
        cause: "An env file has quotes, an inline comment or an export that its reader takes literally. Where the reader is not known, this is a warning.",
        symptom: "the value holds the quotes or the comment, or the line is dropped",
        repair: "Write plain KEY=value, with comments on lines of their own.",
        logs: ["Ignoring invalid environment assignment"],
    }
    SERVER_URL = "server-url", Error {
        cause: "A server's address has no host or is no URL, or an API server's has no scheme or is plain http.",
        symptom: "the client never reaches the server",
        repair: "Write https://HOST:PORT.",
        logs: ["dial tcp :8080: connect: connection refused", "Client sent an HTTP request to an HTTPS server"],
    }
    ETCD_SCHEME = "etcd-scheme", Error {
        cause: "One end of an etcd connection speaks plain http and the other TLS.",
        symptom: "clients time out, or members find no quorum",
        repair: "Write https:// in every URL.",
        logs: ["first record does not look like a TLS handshake", "authentication handshake failed"],
    }
    ETCD_AUTH_OFF = "etcd-auth-off", Error {
        cause: "etcd takes clients or peers that show no certificate. With a trusted CA set it still asks for one, and this is a warning.",
        symptom: "anyone who reaches the port can read and write every Secret",
        repair: "Serve https only, with trusted-ca-file and client-cert-auth=true, and the same with peer-.",
    }
    ETCD_MEMBER_UNLISTED = "etcd-member-unlisted", Error {
        cause: "A member's own name, with its advertised peer URL, is not in its initial cluster.",
        symptom: "etcd exits at its first start",
        repair: "Add NAME=PEER_URL to the initial cluster.",
        logs: ["couldn't find local name"],
    }
    CIPHERS_UNUSABLE = "ciphers-unusable", Error {
        cause: "The list of cipher suites lacks the one that HTTP/2 demands, or has none for the server's type of key. The second is a warning, since TLS 1.3 has suites of its own.",
        symptom: "the server exits, or no TLS 1.2 handshake succeeds",
        repair: "Add TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 and TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256.",
        logs: ["missing an HTTP/2-required AES_128_GCM_SHA256 cipher", "no cipher suite supported by both client and server"],
    }
}
