//! Every key of `nodes.yaml`, once: the reader, the JSON Schema and kpki-inventory(5) come from here.

use serde_json::{Map, Value, json};

pub struct Section {
    /// As the manual names it.
    pub title: &'static str,
    pub keys: &'static [Key],
}

pub struct Key {
    pub name: &'static str,
    shape: Shape,
    pub required: bool,
    pub meaning: &'static str,
}

enum Shape {
    Text,
    /// A name, which YAML may take for a number or a boolean.
    Name,
    Port,
    Boolean,
    Word(&'static [&'static str]),
    List(&'static Shape),
    Record(&'static Section),
}

use Shape::{Boolean, List, Name, Port, Record, Text, Word};

const fn key(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    Key {
        name,
        shape,
        required: false,
        meaning,
    }
}

const fn required(name: &'static str, shape: Shape, meaning: &'static str) -> Key {
    Key {
        name,
        shape,
        required: true,
        meaning,
    }
}

pub const SECTIONS: [&Section; 6] = [&TOP, &CLUSTER, &ETCD, &EXTERNAL, &NODE, &USER];

pub const TOP: Section = Section {
    title: "top level",
    keys: &[
        key(
            "cluster",
            Record(&CLUSTER),
            "Settings for the whole cluster.",
        ),
        key("etcd", Record(&ETCD), "Settings for etcd."),
        required(
            "nodes",
            List(&Record(&NODE)),
            "The machines. At least one is on the control plane.",
        ),
        key(
            "users",
            List(&Record(&USER)),
            "People and programs that get a kubeconfig under users/.",
        ),
    ],
};

#[rustfmt::skip]
pub const CLUSTER: Section = Section {
    title: "cluster",
    keys: &[
        key("name", Name, "The cluster's name in kubeconfigs. A store belongs to the first name issued from it. Default: kubernetes."),
        key("endpoint", Text, "What clients dial: a host, host:port or https URL. Without a port, apiPort. Default: the first VIP, else the first control-plane node."),
        key("vips", List(&Text), "Every load-balancer address, inside and floating."),
        key("serviceCIDRs", List(&Text), "The Service network; two for dual stack. Default: 10.96.0.0/12."),
        key("dnsDomain", Text, "The cluster's DNS domain. Default: cluster.local."),
        key("extraSANs", List(&Name), "More names and addresses for every API server."),
        key("apiPort", Port, "The port on which each API server listens. Default: 6443."),
        key("keyType", Word(&["ecdsa-p256", "ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096"]), "The type of leaf keys: ecdsa-p256, ecdsa-p384, rsa-2048, rsa-3072 or rsa-4096. Default: the type that init was given, else ecdsa-p256."),
        key("validity", Text, "How long a leaf lasts: a number and y, w, d, h, m or s. Default: 365d."),
        key("installDir", Text, "Where a node's folder lands, as used in every path written. Default: /etc/kubernetes."),
        key("etcdClients", List(&Word(&["calico", "flannel"])), "Network plugins that talk to etcd themselves: calico, flannel."),
        key("csrSigner", Boolean, "Whether control-plane nodes get the cluster CA's key, which kubeadm join and kubelet self-renewal need. Default: false, or true with kubeadm and in a store that adopted a cluster that signs CSRs."),
        key("kubeadm", Boolean, "Whether kubeadm goes on managing the cluster. Control-plane nodes then keep the keys of all three CAs, and runbooks keep kubeadm's ConfigMaps in step. Default: false, or true in a store that adopted a kubeadm cluster, unless csrSigner is false."),
        key("superAdmin", Boolean, "With false, the system:masters kubeconfig is users/super-admin/kubeconfig and on no node. Default: true."),
    ],
};

#[rustfmt::skip]
pub const ETCD: Section = Section {
    title: "etcd",
    keys: &[
        key("extraSANs", List(&Name), "More names and addresses for every member's server and peer certificates."),
        key("clientPort", Port, "Default: 2379."),
        key("peerPort", Port, "Default: 2380."),
        key("owner", Text, "The account that etcd runs as; export gives it etcd's keys. Default: root."),
        key("external", Record(&EXTERNAL), "An etcd with a PKI of its own. No node then has the etcd role."),
    ],
};

pub const EXTERNAL: Section = Section {
    title: "etcd.external",
    keys: &[
        required("endpoints", List(&Text), "The members' client URLs."),
        required(
            "caFile",
            Text,
            "The path of its CA on each control-plane node.",
        ),
        required(
            "certFile",
            Text,
            "The path of the API server's client certificate.",
        ),
        required("keyFile", Text, "The path of that certificate's key."),
    ],
};

#[rustfmt::skip]
pub const NODE: Section = Section {
    title: "each of nodes",
    keys: &[
        required("name", Name, "The Node's name in Kubernetes, the member's name in etcd, and its folder in the store. Read in lower case."),
        required("roles", List(&Word(&["control-plane", "etcd", "worker", "master", "controller", "minion", "node"])), "Any of control-plane (also master, controller), etcd and worker (also minion, node)."),
        key("ips", List(&Text), "Its addresses; the first is the one that it advertises. Only a plain worker may have none."),
        key("hostnames", List(&Name), "Its other names."),
        key("etcdState", Word(&["new", "existing"]), "existing for a member that joins a running etcd. Default: new."),
        key("keys", Word(&["store", "external"]), "external if its keys are made on the node; see kpki-sign(1). Default: store."),
    ],
};

#[rustfmt::skip]
pub const USER: Section = Section {
    title: "each of users",
    keys: &[
        required("name", Name, "The user name that RBAC sees. It keeps its case."),
        key("groups", List(&Name), "The groups that RBAC sees."),
        key("validity", Text, "Default: cluster.validity."),
    ],
};

impl Section {
    pub fn names(&self) -> Vec<&'static str> {
        self.keys.iter().map(|key| key.name).collect()
    }

    fn schema(&self) -> Value {
        let properties: Map<String, Value> = (self.keys.iter())
            .map(|key| {
                let mut schema = key.shape.schema();
                schema["description"] = key.meaning.into();
                (key.name.to_owned(), schema)
            })
            .collect();
        let required = self.keys.iter().filter(|key| key.required);
        json!({
            "type": ["object", "null"],
            "properties": properties,
            "required": required.map(|key| key.name).collect::<Vec<_>>(),
            "additionalProperties": false,
        })
    }
}

impl Shape {
    fn schema(&self) -> Value {
        match self {
            Text => json!({"type": "string"}),
            Name => json!({"type": ["string", "number", "boolean"]}),
            Port => json!({"type": "integer", "minimum": 1, "maximum": 65535}),
            Boolean => json!({"type": "boolean"}),
            Word(words) => json!({"enum": words}),
            List(item) => {
                json!({"anyOf": [{"type": ["array", "null"], "items": item.schema()}, item.schema()]})
            }
            Record(section) => section.schema(),
        }
    }
}

pub fn json_schema() -> Value {
    let mut schema = TOP.schema();
    schema["$schema"] = "https://json-schema.org/draft/2020-12/schema".into();
    schema["title"] = "kpki inventory".into();
    schema["type"] = "object".into();
    // A place for YAML anchors.
    schema["patternProperties"] = json!({"^x-": {}});
    schema
}
