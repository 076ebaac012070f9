//! Warnings about an inventory that is still usable.

use super::rule::{Rule, Severity, log, rules};

/// The fault that `verify` finds in etcd's own settings, seen from the inventory. That rule explains the id.
pub static EXTERNAL_ETCD_AUTH_OFF: Rule = Rule {
    id: "etcd-auth-off",
    severity: Severity::Warning,
    symptom: "anyone who reaches the port can read and write every Secret",
    fix: "Serve that etcd over https with client-cert-auth=true, and set caFile, certFile and keyFile in etcd.external.",
    ..Rule::DEFAULT
};

rules! {
    VALUE_GUESSED = "value-guessed", Warning {
        cause: "Another tool's inventory leaves out a value that decides a certificate's names, or sets it in a way that cannot be worked out offline.",
        symptom: "if the assumption is wrong, clients fail with an x509 error",
        fix: "Set the value in that inventory, or run kpki import and set it in nodes.yaml.",
    }
    HOST_LEFT_OUT = "host-left-out", Note {
        cause: "A host of an Ansible inventory is in none of the groups that give a role. It is a warning if the host is in k8s_cluster, or in a group named after a role that no host has.",
        symptom: "it gets no certificates, which is right for a bastion or a load balancer",
        fix: "If it is a node, add it to kube_control_plane, kube_node or etcd.",
    }
    VARIABLE_IGNORED = "variable-ignored", Warning {
        cause: "Ansible would not apply a file in group_vars or host_vars, or a variable differs from Kubespray's in its spelling. It is a note for a file that sets no name or address.",
        symptom: "the value has no effect on the cluster, and is not in its certificates",
        fix: "Spell it exactly as the group, host or variable is spelt, or remove it.",
    }
    INVENTORY_AS_BEFORE = "inventory-as-before", Note {
        cause: "An earlier release issued this store from an Ansible inventory, and this release reads that inventory differently.",
        symptom: "the store keeps its certificates and kubeconfigs, without what this release would add or correct",
        fix: "To switch, run kpki import FILE > nodes.yaml, review the result, and run kpki issue --inventory nodes.yaml.",
    }
    ENDPOINT_SINGLE = "endpoint-single", Warning {
        cause: "There are several control-plane nodes, and neither an endpoint nor a VIP. With a local balancer only users are affected, and it is a note.",
        symptom: "every kubelet and user loses the API when that one node is down",
        fix: "Set cluster.vips or cluster.endpoint.",
    }
    ETCD_ABSENT = "etcd-absent", Warning {
        cause: "The inventory does not say where etcd runs.",
        symptom: "no etcd certificate is made, and the API server finds no etcd that trusts it",
        fix: "Give the etcd role to a node, or set etcd.external.",
    }
    NODE_NO_ADDRESS = "node-no-address", Warning {
        cause: "A worker is listed without an IP address.",
        symptom: "kubectl logs and exec fail wherever the API server dials the kubelet by address",
        fix: "Add the node's addresses to ips.",
    }
    ADDRESS_FAMILY = "address-family", Warning {
        cause: "An API server advertises an address of another IP family than that of the first service CIDR.",
        symptom: "kube-apiserver exits at start",
        fix: "Set cluster.serviceCIDRs, or list the node's address of that family first.",
        logs: &[log("must match public address family")],
    }
}
