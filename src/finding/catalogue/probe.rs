//! What `probe` sees on the network.

rules! {
    UNREACHABLE = "unreachable", Error {
        cause: "An address from the inventory gives no TLS handshake in time.",
        symptom: "the server is down or out of reach from here, and its state is unknown",
        repair: "Start it, or run the probe from a machine that reaches it.",
    }
    SERVED_NAME_MISSING = "served-name-missing", Error {
        cause: "A server's certificate does not cover the name or address that was dialled.",
        symptom: "clients that dial it refuse the server",
        repair: "Run kpki issue, and copy the node's folder to it.",
    }
    SERVED_CERT_DIFFERS = "served-cert-differs", Error {
        cause: "A server shows a certificate that is not the store's, or one that has expired.",
        symptom: "it runs on old files, and the next phase of a rotation cuts it off",
        repair: "Copy the node's folder to it, and restart the server.",
    }
    CA_NOT_TRUSTED = "ca-not-trusted", Error {
        cause: "A running server does not take a CA or service-account key that the store trusts.",
        symptom: "it refuses whatever that one signs",
        repair: "Copy the node's folder to it, and restart the server.",
    }
    OLD_CA_TRUSTED = "old-ca-trusted", Error {
        cause: "A running server still takes a CA or service-account key that the store has dropped.",
        symptom: "old certificates and tokens still work",
        repair: "Copy the node's folder to it, and restart the server.",
    }
    NOT_RESTARTED = "not-restarted", Error {
        cause: "An API server has run since before the last step of a rotation. It reads its etcd CA, kubelet CA and token keys only at start.",
        symptom: "in the next phase it loses etcd or the kubelets",
        repair: "Copy the node's folder to it, and restart the API server.",
    }
    PROBE_THROTTLED = "probe-throttled", Note {
        cause: "A limit on open files, threads or memory kept the probe from dialling every server at once.",
        symptom: "every server is still probed, but silent ones take several time-outs in all",
        repair: "Raise that limit, or give a shorter --timeout.",
    }
    NOT_VISIBLE = "not-visible", Note {
        cause: "Something cannot be seen from outside, such as what a client process has loaded.",
        symptom: "a skipped restart there shows only in the next phase",
        repair: "Follow the whole runbook, and run kpki verify on the nodes' files.",
    }
}
