//! Files that people may take for an inventory, and what to give instead. Asked only once reading has failed.

use crate::error::Error;
use crate::formats::fields::Field;
use crate::formats::yaml::{self, Yaml};
use crate::location::Location;

/// What a file is, and what to do instead.
type Format = (&'static str, &'static str);

pub const FROM_NODES: &str = "import the running cluster's nodes (kubectl get nodes -o json | kpki import -), or copies of the nodes' own files (kpki import FOLDER...)";
const WRITE: &str = "write the nodes as YAML, such as nodes: [{name: cp1, roles: [control-plane, etcd], ips: [192.0.2.11]}]";
const FROM_TERRAFORM: &str = "have Terraform write kpki's nodes.yaml with yamlencode, and read it with terraform output -raw NAME | kpki import -";
const FROM_ANSIBLE: &str =
    "let Ansible read the inventory: ansible-inventory -i INVENTORY --list | kpki import -";
const MANAGED: &str = "AWS keeps the CA of an EKS cluster, so kpki cannot issue its certificates";
const CLUSTER_API: &str = "import the workload cluster: kubectl get nodes -o json | kpki import - kubeadm-config.yaml, with its ConfigMap kubeadm-config";

/// By the end of the group in `apiVersion`.
const API_GROUPS: [(&str, Format); 13] = [
    ("kops.k8s.io", ("a kOps cluster specification", FROM_NODES)),
    ("kops", ("a kOps cluster specification", FROM_NODES)),
    (
        "kind.x-k8s.io",
        (
            "a kind configuration",
            "import /kind/kubeadm.conf from each of its nodes",
        ),
    ),
    ("cluster.x-k8s.io", ("a Cluster API manifest", CLUSTER_API)),
    (
        "k0s.k0sproject.io",
        (
            "k0s's k0s.yaml, which lists no nodes",
            "give k0sctl.yaml, or import the running cluster's nodes: kubectl get nodes -o json | kpki import -",
        ),
    ),
    ("kubeone.k8c.io", ("a KubeOne manifest", CLUSTER_API)),
    ("kubeone.io", ("a KubeOne manifest", CLUSTER_API)),
    (
        "kubekey.kubesphere.io",
        ("a KubeKey configuration", CLUSTER_API),
    ),
    ("sealos.io", ("a sealos Clusterfile", CLUSTER_API)),
    (
        "anywhere.eks.amazonaws.com",
        ("an EKS Anywhere specification", CLUSTER_API),
    ),
    ("eksctl.io", ("an eksctl configuration", MANAGED)),
    ("k3d.io", ("a k3d configuration", FROM_NODES)),
    ("cattle.io", ("a Rancher manifest", FROM_NODES)),
];

/// By a path of keys that only that format has.
const KEYS: [(&[&str], Format); 15] = [
    (
        &["machine", "type"],
        ("a Talos machine configuration", FROM_NODES),
    ),
    (
        &["machine", "network"],
        ("a Talos machine configuration", FROM_NODES),
    ),
    (
        &["talosVersion"],
        ("talhelper's talconfig.yaml", FROM_NODES),
    ),
    (
        &["terraform_version"],
        ("Terraform's state", FROM_TERRAFORM),
    ),
    (
        &["desiredState", "rkeConfig"],
        ("RKE's cluster.rkestate", "give the cluster.yml beside it"),
    ),
    (
        &["KubernetesConfig"],
        (
            "a minikube profile",
            "import /var/tmp/minikube/kubeadm.yaml from its node",
        ),
    ),
    (
        &["baseDomain"],
        ("OpenShift's install-config.yaml", FROM_NODES),
    ),
    (
        &["clusters"],
        (
            "a kubeconfig, which lists no nodes",
            "list the nodes with it: kubectl --kubeconfig FILE get nodes -o json | kpki import -",
        ),
    ),
    (
        &["contexts"],
        ("a client configuration, which lists no nodes", FROM_NODES),
    ),
    (
        &["plugin"],
        (
            "the configuration of an Ansible inventory plugin",
            FROM_ANSIBLE,
        ),
    ),
    (&["kube_service_addresses"], KUBESPRAY_VARIABLES),
    (&["kube_network_plugin"], KUBESPRAY_VARIABLES),
    (&["loadbalancer_apiserver_port"], KUBESPRAY_VARIABLES),
    (
        &["MASTER_CERT_HOSTS"],
        ("kubeasz's config.yml", "give the hosts file beside it"),
    ),
    (&["CN"], ("a cfssl certificate request", WRITE)),
];
const KUBESPRAY_VARIABLES: Format = (
    "one of Kubespray's variable files",
    "give the inventory file beside the group_vars folder",
);
const K3S_KEYS: [&str; 14] = [
    "tls-san",
    "token",
    "token-file",
    "server",
    "cluster-init",
    "write-kubeconfig-mode",
    "node-name",
    "node-ip",
    "node-label",
    "service-cidr",
    "cluster-cidr",
    "disable",
    "cni",
    "datastore-endpoint",
];

/// The refusal of a file in a known format that kpki does not read.
pub fn refusal(text: &str, file: &Location) -> Option<Error> {
    // A file that was refused for its size is not parsed again.
    const MAX_BYTES: usize = 8 << 20;
    if text.len() > MAX_BYTES {
        return None;
    }
    let documents = yaml::parse(text).unwrap_or_default();
    let mut formats = documents.iter().filter_map(|one| of_document(one, file));
    let (what, help) = formats.next().or_else(|| of_text(text))?;
    let cause = format!("kpki does not read this as an inventory: it is {what}");
    Some(file.error(cause).help(help))
}

fn of_document(document: &Yaml, file: &Location) -> Option<Format> {
    let top = Field::new(document, "", file);
    let has = |key| top.child(key).is_some();
    let first = top.find(&["items"]).and_then(|list| list.items().next());
    let version = first.unwrap_or(top).find(&["apiVersion"]);
    let version = version.and_then(|version| version.yaml.text());
    let group = version
        .unwrap_or_default()
        .split('/')
        .next()?
        .to_ascii_lowercase();
    if let Some((_, format)) = API_GROUPS.iter().find(|(end, _)| group.ends_with(end)) {
        return Some(*format);
    }
    // A mistake in kpki's own format keeps its message.
    let is_own = |node: Field<'_>| node.child("name").is_some() && node.child("roles").is_some();
    if top
        .find(&["nodes"])
        .is_some_and(|nodes| nodes.items().any(is_own))
    {
        return None;
    }
    if let Some((_, format)) = KEYS.iter().find(|(path, _)| top.find(path).is_some()) {
        return Some(*format);
    }
    let is_output = |value: &Yaml| value.get("value").is_some() && value.get("type").is_some();
    let is_play = |item: &Yaml| item.get("hosts").or(item.get("import_playbook")).is_some();
    // A group of an Ansible inventory may be called `server`, and is a mapping.
    let is_setting = |key| {
        top.child(key)
            .is_some_and(|value| value.yaml.entries().is_empty())
    };
    if document
        .entries()
        .iter()
        .any(|entry| is_output(&entry.value))
    {
        Some(("Terraform's output", FROM_TERRAFORM))
    } else if document.items().iter().any(is_play) {
        Some((
            "an Ansible playbook",
            "give the inventory that it is run with",
        ))
    } else if !has("nodes") && !has("kind") && K3S_KEYS.into_iter().any(is_setting) {
        Some((
            "the config.yaml of k3s or RKE2, which describes one node",
            FROM_NODES,
        ))
    } else {
        None
    }
}

fn of_text(text: &str) -> Option<Format> {
    const HCL_BLOCKS: [&str; 5] = [
        "resource \"",
        "variable \"",
        "provider \"",
        "module \"",
        "terraform {",
    ];
    let lines = (text.lines()).map(|line| line.split(" #").next().unwrap_or(line).trim());
    let lines = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let any = |test: &dyn Fn(&str) -> bool| lines.clone().any(test);
    let first = lines.clone().next()?;
    let is_yaml_or_ini = |line: &str| {
        line.starts_with(['{', '[', '-'])
            || line.ends_with(':')
            || line.contains(": ")
            || line.contains('=')
    };
    let has_columns = |line: &str| {
        line.contains([',', ';']) || line.contains('\t') && line.starts_with(char::is_alphabetic)
    };
    Some(if first.starts_with("-----BEGIN ") {
        (
            "a PEM file",
            "look at it with kpki inspect, or adopt a CA with kpki init --from",
        )
    } else if first.starts_with("$ANSIBLE_VAULT;") {
        ("encrypted with Ansible Vault", FROM_ANSIBLE)
    } else if text.starts_with("#!") {
        ("a script", FROM_ANSIBLE)
    } else if first.split_whitespace().take(2).eq(["NAME", "STATUS"]) {
        (
            "kubectl's table of nodes",
            "ask for JSON: kubectl get nodes -o json | kpki import -",
        )
    } else if any(&|line| line.starts_with("Vagrant.configure")) {
        ("a Vagrantfile", WRITE)
    } else if any(&|line| HCL_BLOCKS.iter().any(|block| line.starts_with(block))) {
        ("a Terraform configuration", FROM_TERRAFORM)
    } else if any(&|line| {
        line.starts_with('[') && (line.ends_with(".hosts]") || line.contains(".hosts."))
    }) {
        ("an Ansible inventory in TOML", FROM_ANSIBLE)
    } else if !any(&is_yaml_or_ini) && any(&has_columns) {
        ("a CSV table", WRITE)
    } else {
        return None;
    })
}
