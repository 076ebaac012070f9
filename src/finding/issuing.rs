//! What `issue` and `rotate` point out as they work.

use super::rule::{log, rules};

rules! {
    SAN_DROPPED = "san-dropped", Warning {
        cause: "A certificate is reissued without a name or address that the old one had, because the inventory does not list it.",
        symptom: "clients that still dial it fail with an x509 error once the new certificate is deployed",
        fix: "If it is still in use, add it to the inventory and run kpki issue before you deploy.",
    }
    VALIDITY_CAPPED = "validity-capped", Warning {
        cause: "The CA ends before the lifetime that was asked for, so the certificate ends with its CA.",
        symptom: "the certificate expires sooner than the inventory says",
        fix: "Replace the CA with kpki ca rotate, or keep its key with kpki ca extend.",
    }
    RESTRICTION_DROPPED = "restriction-dropped", Warning {
        cause: "A CA's new certificate lacks the name constraints, extended key usage or path length of its old one, or has wider ones.",
        symptom: "anyone who has the CA's key can sign what clients would have refused before",
        fix: "If that is not meant, have a root sign the output of kpki ca csr with those extensions, and give the result to kpki ca install before you deploy.",
    }
    FOLDER_ORPHANED = "folder-orphaned", Warning {
        cause: "The store has a folder for a node, user or workload that the inventory does not list.",
        symptom: "its keys stay in the store, and are neither renewed nor rotated",
        fix: "List it again, or delete the folder with kpki issue --prune. Its runbook has the kubectl delete node and revoke commands; until then the certificates stay valid.",
    }
    CSR_TRIMMED = "csr-trimmed", Note {
        cause: "A CSR asks for a subject, name, usage or right that the profile does not give. Only its public key is used.",
        symptom: "the certificate differs from what the requester expects",
        fix: "If the name is wanted, add it to the inventory and sign again.",
    }
    HOLDER_REVOKED = "holder-revoked", Warning {
        cause: "The node, user or workload was revoked, so its folder is left as it is.",
        symptom: "it gets no new certificate and no new CA",
        fix: "To give it certificates again, run kpki rotate with its --node, --user or --workload. Otherwise take it out of the inventory and run kpki issue --prune.",
    }
    REVOCATION_UNENFORCED = "revocation-unenforced", Warning {
        cause: "The API server and the kubelet have no revocation, so they accept a certificate until it expires or its CA is dropped.",
        symptom: "anyone who has the key keeps its rights",
        fix: "Delete the Node and any RBAC binding that names the identity. Rights that come through a group end only with kpki ca rotate.",
    }
    KUBECONFIG_LONG_LIVED = "kubeconfig-long-lived", Warning {
        cause: "A kubeconfig from kpki kubeconfig lasts more than 7 days. A short life is the only revocation that Kubernetes has.",
        symptom: "if it leaks or its holder leaves, only a CA rotation ends it",
        fix: "Give a shorter --validity, and issue a new one when it is needed.",
    }
    KUBECONFIG_SYSTEM_MASTERS = "kubeconfig-system-masters", Warning {
        cause: "A kubeconfig from kpki kubeconfig is in the group system:masters, which the API server lets do anything without asking RBAC.",
        symptom: "anyone who has the file controls the cluster until it expires",
        fix: "Use a group whose binding you can delete, such as kubeadm:cluster-admins.",
    }
    ADOPTION_PARTIAL = "adoption-partial", Warning {
        cause: "The adopted files lack a CA or key that a store needs, or contain one that it does not keep.",
        symptom: "what relies on the old one is refused once kpki's files are deployed",
        fix: "If it exists elsewhere, make a new store with one more --from.",
    }
    ETCD_ACCESS_WIDE = "etcd-access-wide", Note {
        cause: "Until etcd's own authentication is on, every client certificate from the etcd CA can read and write all of etcd.",
        symptom: "anyone who takes a worker's Calico or flannel key can read every Secret",
        fix: "Give each identity a role with etcdctl, as docs/etcd.md shows.",
    }
    WORKLOAD_CLUSTER_CLIENT = "workload-cluster-client", Warning {
        cause: "A workload gets a client certificate from the cluster CA or the etcd CA.",
        symptom: "anyone who can read its Secret can log in to the API server or to etcd with it, and the API server has no revocation",
        fix: "Unless the workload must call that server with a certificate, leave out its ca or the client usage.",
    }
    ETCD_MEMBER_NEW = "etcd-member-new", Warning {
        cause: "An etcd member is added as a founding member, beside members whose files were issued earlier.",
        symptom: "if those already run, it starts a cluster of its own and they refuse it",
        fix: "If etcd already runs, set etcdState: existing on the node and run kpki issue again.",
        logs: &[log("cluster ID mismatch")],
    }
}
