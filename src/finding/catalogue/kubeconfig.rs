//! Kubeconfigs, as kubectl and client-go read them.

rules! {
    KUBECONFIG_INDENT = "kubeconfig-indent", Error {
        cause: "One line of a kubeconfig starts with a stray space. On the first line the file reads as empty; elsewhere it is a YAML error, often blamed on another line.",
        symptom: "the client dials localhost:8080 or exits, and a node never registers",
        repair: "Delete the space. Do not run kubectl config on the file first: it would overwrite it and lose the key.",
        logs: ["did not find expected key", "mapping values are not allowed in this context", "no configuration has been provided"],
    }
    KUBECONFIG_INVALID = "kubeconfig-invalid", Error {
        cause: "A kubeconfig is not valid YAML, has a value of the wrong type, bad base64, one name twice, or both a path and embedded data for one thing.",
        symptom: "the client exits at start",
        repair: "Correct that line. Do not paste the client's own message anywhere: for a duplicate name it prints the private key.",
        logs: ["error loading config file", "illegal base64 data", "are both specified", "duplicate name"],
    }
    KUBECONFIG_NO_CONTEXT = "kubeconfig-no-context", Error {
        cause: "A kubeconfig has no current context, or names a context or cluster that it does not define.",
        symptom: "the client dials localhost:8080 or exits",
        repair: "Set current-context to a context whose cluster is defined.",
        logs: ["The connection to the server localhost:8080 was refused", "context was not found for specified context"],
    }
    KUBECONFIG_NO_USER = "kubeconfig-no-user", Error {
        cause: "The current context names no user, or one that is not defined or has no credentials.",
        symptom: "the client is anonymous: kubectl asks for a user name, and a node never appears",
        repair: "Name the user in the context, and give that user a client certificate and key, a token or an exec plugin.",
        logs: ["Please enter Username", "User \"system:anonymous\" cannot"],
    }
    DATA_ENCODED_TWICE = "data-encoded-twice", Error {
        cause: "Embedded data is base64 of base64, where base64 of PEM belongs.",
        symptom: "the client exits at start",
        repair: "Decode the value once.",
        logs: ["unable to parse bytes as PEM block"],
    }
    SERVER_UNVERIFIED = "server-unverified", Error {
        cause: "A client skips the check of its server's certificate. One that names no CA, and so trusts the system's, is a warning.",
        symptom: "anyone on the path can pose as the server, or the client refuses the real one",
        repair: "Give the client the cluster's CA, and remove insecure-skip-tls-verify.",
        logs: ["specifying a root certificates file with the insecure flag is not allowed"],
    }
}
