//! The files of kubeadm, k0sctl and RKE, and formats that are only named.

use crate::sandbox::{Sandbox, assert_contains};

const RKE: &str = r#"
nodes:
  - {address: 203.0.113.1, internal_address: 192.0.2.11, hostname_override: CP1, user: ops, role: [controlplane, etcd]}
  - {address: 192.0.2.31, internal_address: "", hostname_override: "", role: [etcd]}
  - {address: w1.example.test, internal_address: 192.0.2.21, role: [worker]}
services:
  etcd: {external_urls: [], ca_cert: ""}
  kubelet: {cluster_domain: corp.test}
authentication: {strategy: x509, sans: [api.example.test]}
"#;

const K0SCTL: &str = r#"
apiVersion: k0sctl.k0sproject.io/v1beta1
kind: Cluster
spec:
  hosts:
    - {role: controller, hostname: CP1, privateAddress: 192.0.2.11, ssh: {address: 203.0.113.1}}
    - role: controller
      installFlags: [--enable-worker, '--kubelet-extra-args="--v=2 --hostname-override=cp2"']
      openSSH: {address: 192.0.2.12}
    - {role: worker, ssh: {address: 192.0.2.21}}
    - {role: worker, reset: true, ssh: {address: 192.0.2.22}}
  k0s:
    config:
      spec:
        api: {externalAddress: api.example.test, port: 8443, sans: [extra.example.test]}
        network:
          dualStack: {enabled: true, IPv6serviceCIDR: "fd00:10::/112"}
          nodeLocalLoadBalancing: {enabled: true}
          controlPlaneLoadBalancing:
            enabled: true
            keepalived: {vrrpInstances: [{virtualIPs: [192.0.2.5/24], authPass: secret}]}
"#;

const NODES: &str = r#"{"kind": "List", "items": [
{"kind": "Node", "metadata": {"name": "cp1", "labels": {"node-role.kubernetes.io/control-plane": ""}},
 "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.11"}]}},
{"kind": "Node", "metadata": {"name": "w1"}, "status": {"addresses": [{"type": "InternalIP", "address": "192.0.2.21"}]}}]}"#;

fn document(kind: &str, body: &str) -> String {
    format!("---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: {kind}Configuration\n{body}\n")
}

fn with_file(text: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("file", text);
    sandbox.write("nodes.json", NODES);
    sandbox
}

/// Whether a value is quoted makes no difference.
fn imported(sandbox: &Sandbox, files: &str) -> String {
    sandbox.ok(&format!("import {files}")).replace('"', "")
}

#[test]
fn a_kubeadm_document_with_neither_name_nor_address_describes_no_node() {
    let cluster = "controlPlaneEndpoint: api.example.test\ncertificateValidityPeriod: 1.5h";
    let sandbox = with_file(
        document("Init", "nodeRegistration: {}")
            + &document("Join", "")
            + &document("Cluster", cluster),
    );
    assert_eq!(sandbox.findings("import nodes.json file"), [""; 0]);
    assert_eq!(
        imported(&sandbox, "nodes.json file"),
        "\
cluster:
  endpoint: api.example.test
  validity: 90m
nodes:
  - name: cp1
    roles: [control-plane, etcd]
    ips: [192.0.2.11]
  - name: w1
    roles: [worker]
    ips: [192.0.2.21]
"
    );
    assert_contains(
        &sandbox.refused("import file"),
        "add a node list: kubectl get nodes -o json",
    );
}

#[test]
fn kinds_files_give_each_node_its_name_and_role() {
    let of_kind = |name: &str, ip: &str, is_control_plane: bool| {
        let node = format!(
            "nodeRegistration: {{kubeletExtraArgs: {{node-ip: {ip}, provider-id: 'kind://docker/kind/{name}'}}}}\n"
        );
        let endpoint = format!("localAPIEndpoint: {{advertiseAddress: {ip}}}");
        let role = is_control_plane.then(|| format!("controlPlane: {{{endpoint}}}"));
        let documents = [
            document("Cluster", "controlPlaneEndpoint: kind-control-plane:6443"),
            document("Init", &format!("{node}{endpoint}")),
            document("Join", &format!("{node}{}", role.unwrap_or_default())),
        ];
        documents.concat().replace("v1beta4", "v1beta3")
    };
    let sandbox = with_file(of_kind("kind-control-plane", "192.0.2.11", true));
    sandbox.write("worker", of_kind("kind-worker", "192.0.2.21", false));
    assert_eq!(
        imported(&sandbox, "file worker"),
        "\
cluster:
  endpoint: kind-control-plane:6443
nodes:
  - name: kind-control-plane
    roles: [control-plane, etcd]
    ips: [192.0.2.11]
  - name: kind-worker
    roles: [worker]
    ips: [192.0.2.21]
"
    );
}

#[test]
fn an_old_config_map_lists_the_control_plane() {
    let sandbox = with_file(
        "\
kind: List
items:
- kind: ConfigMap
  data:
    ClusterConfiguration: |
      apiVersion: kubeadm.k8s.io/v1beta2
      networking: {serviceSubnet: 10.100.0.0/16}
    ClusterStatus: |
      apiVersion: kubeadm.k8s.io/v1beta2
      apiEndpoints: {cp1: {advertiseAddress: 192.0.2.11, bindPort: 7443}}
",
    );
    assert_eq!(
        imported(&sandbox, "file"),
        "cluster:\n  serviceCIDRs: [10.100.0.0/16]\n  apiPort: 7443\nnodes:\n  - name: cp1\n    roles: [control-plane, etcd]\n    ips: [192.0.2.11]\n"
    );
}

#[test]
fn an_external_etcd_gets_the_flags_that_kubeadm_gives_it() {
    let node = document(
        "Init",
        "nodeRegistration: {name: cp1}\nlocalAPIEndpoint: {advertiseAddress: 192.0.2.11}",
    );
    let open = &["warning etcd-auth-off"][..];
    for (external, flags, findings) in [
        (
            "endpoints: ['http://192.0.2.31:2379'], caFile: ''",
            "--etcd-servers=http://192.0.2.31:2379",
            open,
        ),
        (
            "endpoints: ['https://e.test'], caFile: /ca",
            "--etcd-servers=https://e.test:2379 --etcd-cafile=/ca",
            open,
        ),
        (
            "endpoints: ['unix:///run/kine.sock']",
            "--etcd-servers=unix:///run/kine.sock",
            &[],
        ),
        (
            "endpoints: ['https://e.test:1'], httpEndpoints: ['https://e.test:2'], caFile: /ca, certFile: /c, keyFile: /k",
            "--etcd-servers=https://e.test:1 --etcd-cafile=/ca --etcd-certfile=/c --etcd-keyfile=/k",
            &[],
        ),
    ] {
        let sandbox = with_file(
            node.clone() + &document("Cluster", &format!("etcd: {{external: {{{external}}}}}")),
        );
        assert_eq!(sandbox.findings("import file"), findings, "{external}");
        sandbox.write("nodes.yaml", sandbox.ok("import file"));
        sandbox.ok("issue --init");
        let written = sandbox.read("pki/nodes/cp1/kube-apiserver.flags");
        let of_etcd = written.lines().filter(|line| line.starts_with("--etcd"));
        assert_eq!(Vec::from_iter(of_etcd).join(" "), flags);
    }
    let half = "etcd: {external: {endpoints: ['https://e.test'], caFile: /ca, certFile: /c}}";
    assert_contains(
        &with_file(node + &document("Cluster", half)).refused("import file"),
        "file:9: external: \"keyFile\" is missing",
    );
}

#[test]
fn rkes_cluster_yml_has_rkes_defaults() {
    let sandbox = with_file(RKE);
    assert_eq!(
        imported(&sandbox, "file"),
        "\
cluster:
  name: local
  localBalancer: 127.0.0.1:6443
  serviceCIDRs: [10.43.0.0/16]
  dnsDomain: corp.test
  extraSANs: [api.example.test]
nodes:
  - name: cp1
    roles: [control-plane, etcd]
    ips: [192.0.2.11, 203.0.113.1]
  - name: 192.0.2.31
    roles: [etcd, worker]
    ips: [192.0.2.31]
  - name: w1.example.test
    roles: [worker]
    ips: [192.0.2.21]
"
    );
    sandbox.ok("issue --init -i file");
    sandbox.ok("verify --strict");
    sandbox.edit("file", "[worker]", "[wroker]");
    assert_contains(
        &sandbox.refused("import file"),
        "file:5: unknown RKE role \"wroker\"",
    );
}

#[test]
fn k0sctls_hosts_are_named_by_the_file_or_by_a_node_list() {
    let sandbox = with_file(K0SCTL);
    assert_eq!(
        imported(&sandbox, "file nodes.json"),
        "\
cluster:
  name: k0s-cluster
  endpoint: api.example.test
  localBalancer: localhost:7443
  vips: [192.0.2.5]
  serviceCIDRs: [10.96.0.0/12, fd00:10::/112]
  extraSANs: [extra.example.test]
  apiPort: 8443
nodes:
  - name: cp1
    roles: [control-plane, etcd]
    ips: [192.0.2.11, 203.0.113.1]
  - name: cp2
    roles: [control-plane, etcd, worker]
    ips: [192.0.2.12]
  - name: w1
    roles: [worker]
    ips: [192.0.2.21]
"
    );
    assert_eq!(
        sandbox.findings("import file"),
        ["warning value-guessed 192.0.2.21"]
    );
    let k0s = "---\napiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\nspec: {api: {port: 9443}, storage: {type: kine}}\n";
    sandbox.write("file", format!("{K0SCTL}{k0s}"));
    assert_contains(
        &imported(&sandbox, "file"),
        "apiPort: 9443\nnodes:\n  - name: cp1\n    roles: [control-plane]\n",
    );
}

#[test]
fn another_known_format_is_named_with_what_to_do() {
    let sandbox = Sandbox::empty();
    for (text, name) in [
        ("name,role,ip\na,control-plane,192.0.2.11\n", "a CSV table"),
        ("192.0.2.11;a;control-plane\n", "a CSV table"),
        (
            "apiVersion: kops.k8s.io/v1alpha2\nkind: Cluster\n",
            "a kOps",
        ),
        (
            "apiVersion: kind.x-k8s.io/v1alpha4\nkind: Cluster\nnodes: [{role: worker}]\n",
            "a kind",
        ),
        (
            "apiVersion: controlplane.cluster.x-k8s.io/v1beta1\nkind: KubeadmControlPlane\n",
            "a Cluster API",
        ),
        (
            "apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\n",
            "k0s's",
        ),
        (
            "apiVersion: kubeone.k8c.io/v1beta2\nkind: KubeOneCluster\n",
            "a KubeOne",
        ),
        (
            "apiVersion: eksctl.io/v1alpha5\nkind: ClusterConfig\n",
            "an eksctl",
        ),
        (
            "apiVersion: v1\nkind: Config\nclusters: []\nusers: [{name: a, user: {token: hush}}]\n",
            "a kubeconfig",
        ),
        (
            "version: v1alpha1\nmachine: {type: worker, token: hush}\ncluster: {id: a}\n",
            "a Talos",
        ),
        (
            "token: hush\ntls-san: [api.example.test]\n",
            "the config.yaml of k3s or RKE2",
        ),
        (
            r#"{"version": 4, "terraform_version": "1.9.0"}"#,
            "Terraform's state",
        ),
        (
            r#"{"ips": {"type": "string", "value": "192.0.2.11"}}"#,
            "Terraform's output",
        ),
        (
            "resource \"x\" \"y\" {\n  count = 3\n}\n",
            "a Terraform configuration",
        ),
        ("- hosts: all\n  roles: [etcd]\n", "an Ansible playbook"),
        (
            "plugin: amazon.aws.aws_ec2\n",
            "the configuration of an Ansible inventory plugin",
        ),
        (
            "NAME   STATUS   ROLES\ncp1    Ready    control-plane,etcd\n",
            "kubectl's table",
        ),
    ] {
        sandbox.write("file", text);
        let refusal = sandbox.refused("import file");
        assert_contains(
            &refusal,
            &format!("file: kpki does not read this as an inventory: it is {name}"),
        );
        assert_contains(&refusal, "\n  help: ");
        assert!(!refusal.contains("hush"), "{refusal}");
    }
    sandbox.write("file", "plugin: x\nnodes: [{name: a, roles: [worker]}]\n");
    assert_contains(
        &sandbox.refused("import file"),
        "file:1: unknown key \"plugin\"",
    );
}

#[test]
fn k0sctls_node_ip_is_an_address_of_the_node() {
    let flags = "--v=2 --node-ip=198.51.100.12,2001:db8::12";
    let sandbox = with_file(K0SCTL.replace("--v=2", flags));
    assert_contains(
        &imported(&sandbox, "file"),
        "ips: [192.0.2.12, 198.51.100.12, 2001:db8::12]",
    );
    sandbox.edit("file", "198.51.100.12", "nowhere");
    assert_contains(&sandbox.refused("import file"), "file:8: ");
}

#[test]
fn the_api_servers_extra_arguments_are_taken_or_named() {
    let kubeadm = document(
        "Cluster",
        "networking: {serviceSubnet: 10.4.0.0/16}
apiServer:
  extraArgs:
  - {name: service-cluster-ip-range, value: 10.5.0.0/16}
  - {name: service-account-issuer, value: 'https://oidc.example.test'}
  - {name: secure-port, value: '6443'}",
    );
    let rke = RKE.replace(
        "services:\n",
        "services:\n  kube-api: {extra_args: {secure-port: '7443', service-cluster-ip-range: 10.5.0.0/16}}\n",
    );
    for (text, files, flag) in [
        (kubeadm, "file nodes.json", "--service-account-issuer"),
        (rke, "file", "--secure-port"),
    ] {
        let sandbox = with_file(text);
        assert_contains(&imported(&sandbox, files), "serviceCIDRs: [10.5.0.0/16]");
        let report = sandbox.json(&format!("import {files}"));
        let messages = crate::sandbox::rows(&report["findings"], &["message"]);
        let flags = messages
            .iter()
            .filter_map(|one| one.split_once(" is an extra argument"));
        assert_eq!(Vec::from_iter(flags.map(|(flag, _)| flag)), [flag]);
    }
}
