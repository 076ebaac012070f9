//! What `issue` and `rotate` point out as they work.

rules! {
    SAN_DROPPED = "san-dropped", Warning {
        cause: "A certificate is reissued without a name or address that the old one had, because the inventory does not list it.",
        symptom: "clients that still dial it fail with an x509 error once the new certificate is deployed",
        repair: "If it is still in use, add it to the inventory and run kpki issue before you deploy.",
    }
    VALIDITY_CAPPED = "validity-capped", Warning {
        cause: "The CA ends before the lifetime that was asked for, so the certificate ends with its CA.",
        symptom: "the certificate expires sooner than the inventory says",
        repair: "Replace the CA with kpki ca rotate, or keep its key with kpki ca extend.",
    }
    FOLDER_ORPHANED = "folder-orphaned", Warning {
        cause: "The store has a folder for a node or user that the inventory does not list.",
        symptom: "its keys stay in the store, and are neither renewed nor rotated",
        repair: "List it again, or delete the folder with kpki issue --prune. Its certificates stay valid until they expire.",
    }
    ETCD_ACCESS_WIDE = "etcd-access-wide", Note {
        cause: "Until etcd's own authentication is on, every client certificate from the etcd CA can read and write all of etcd.",
        symptom: "whoever takes a worker's Calico or flannel key can read every Secret",
        repair: "Give each identity a role with etcdctl, as docs/etcd.md shows.",
    }
    ETCD_MEMBER_NEW = "etcd-member-new", Warning {
        cause: "An etcd member is added as a founder, beside members whose files were issued earlier.",
        symptom: "if those already run, it starts a cluster of its own and they refuse it",
        repair: "If etcd already runs, set etcdState: existing on the node and run kpki issue again.",
        logs: ["request cluster ID mismatch"],
    }
}
