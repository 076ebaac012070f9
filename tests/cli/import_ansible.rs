//! What an Ansible inventory means, depending on its playbooks and on the age of the store.

use crate::sandbox::{Sandbox, assert_contains};

const HOSTS: &str = "\
[kube_control_plane]
a ip=192.0.2.11
b ip=192.0.2.12
[etcd]
a
[kube_node]
w ip=192.0.2.21
[all:vars]
";

fn with_hosts(variables: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("hosts", format!("{HOSTS}{variables}\n"));
    sandbox
}

fn server(sandbox: &Sandbox, kubeconfig: &str) -> String {
    let text = sandbox.read(&format!("pki/nodes/{kubeconfig}.conf"));
    let line = text
        .lines()
        .find_map(|line| line.trim().strip_prefix("server: "));
    line.unwrap().trim_matches('"').replace("https://", "")
}

#[test]
fn each_node_dials_what_kubespray_gives_it() {
    let (own, first, vip) = ("127.0.0.1:6443", "192.0.2.11:6443", "192.0.2.5:8443");
    for (variables, [worker, control_plane, admin], findings) in [
        ("", ["localhost:6443", own, first], &[][..]),
        (
            "loadbalancer_apiserver_port=8443",
            ["localhost:8443", own, first],
            &[],
        ),
        (
            "kube_apiserver_port=7443",
            ["localhost:7443", "127.0.0.1:7443", "192.0.2.11:7443"],
            &[],
        ),
        (
            "loadbalancer_apiserver_localhost=false",
            [first; 3],
            &["warning endpoint-single"],
        ),
        (
            "loadbalancer_apiserver_localhost=true\nloadbalancer_apiserver={'address': '192.0.2.5', 'port': 8443}",
            [vip; 3],
            &[],
        ),
    ] {
        let sandbox = with_hosts(variables);
        sandbox.ok("issue --init -i hosts");
        let servers = ["w/kubelet", "w/kube-proxy", "b/kubelet", "b/admin"];
        assert_eq!(
            servers.map(|name| server(&sandbox, name)),
            [worker, worker, control_plane, admin],
            "{variables}"
        );
        assert_eq!(sandbox.findings("verify"), findings, "{variables}");
        assert_contains(
            &sandbox.sans("pki/nodes/b/pki/apiserver.crt").join(" "),
            "lb-apiserver.kubernetes.local",
        );
    }
}

#[test]
fn an_upgrade_changes_nothing_in_a_store_that_was_issued_from_kubespray() {
    const AS_FIRST_READ: &str = "\
cluster: {endpoint: 192.0.2.5, vips: [192.0.2.5], serviceCIDRs: [10.3.0.0/16]}
etcd: {extraSANs: [etcd, etcd.kube-system, etcd.kube-system.svc, etcd.kube-system.svc.cluster.local]}
nodes:
  - {name: a, roles: [control-plane, etcd], ips: [192.0.2.11]}
  - {name: b, roles: [control-plane], ips: [192.0.2.12]}
  - {name: w, roles: [worker], ips: [192.0.2.21]}
";
    let sandbox = Sandbox::issued(AS_FIRST_READ);
    sandbox.edit(
        "pki/.kpki/state.json",
        "  \"inventoryEdition\": \"second\",\n",
        "",
    );
    sandbox.write(
        "nodes.yaml",
        format!("{HOSTS}loadbalancer_apiserver={{'address': '192.0.2.5'}}\n"),
    );
    sandbox.write(
        "group_vars/k8s-cluster.yml",
        "kube_service_addresses: 10.3.0.0/16\n",
    );
    let before = sandbox.snapshot("pki/nodes");
    for _ in 0..2 {
        let report = sandbox.ok("verify --strict");
        assert_contains(&report, "note[inventory-as-before]");
        assert_contains(&report, "note[variable-ignored]");
        sandbox.ok("issue");
        assert_eq!(sandbox.snapshot("pki/nodes"), before);
    }

    sandbox.write("new.yaml", sandbox.ok("import nodes.yaml"));
    sandbox.ok("issue -i new.yaml");
    assert_contains(
        &sandbox.sans("pki/nodes/a/pki/apiserver.crt").join(" "),
        "10.233.0.1",
    );
    assert!(
        !sandbox
            .ok("verify --strict")
            .contains("inventory-as-before")
    );
}

#[test]
fn what_ansible_or_kubespray_would_ignore_is_ignored_and_named() {
    const RANGE: &str = "kube_service_addresses: 10.3.0.0/16\n";
    for (file, content, message) in [
        (
            "group_vars/k8s-cluster.yml",
            RANGE,
            "because the group is spelt \"k8s_cluster\"",
        ),
        (
            "group_vars/ALL/x.yml",
            RANGE,
            "because the group is spelt \"all\"",
        ),
        (
            "group_vars/all.yaml",
            RANGE,
            "because it reads only group_vars/all.yml",
        ),
        (
            "group_vars/all.yml.txt",
            RANGE,
            "has no group \"all.yml.txt\"",
        ),
        ("group_vars/cluster.yml", RANGE, "has no group \"cluster\""),
        ("host_vars/A.yml", RANGE, "because the host is spelt \"a\""),
        (
            "group_vars/etcd.yml",
            "KUBE_SERVICE_ADDRESSES: 10.3.0.0/16\n",
            "Kubespray reads only kube_service_addresses",
        ),
        (
            "group_vars/all.yml",
            "loadbalancer_apiserver: {Address: 192.0.2.5}\n",
            "reads only loadbalancer_apiserver.address",
        ),
    ] {
        let sandbox = with_hosts("");
        sandbox.write("group_vars/all.yml", "unrelated: 1\n");
        sandbox.write(file, content);
        let run = sandbox.run("import hosts").expect(0);
        assert_contains(&run.stdout, "serviceCIDRs: [10.233.0.0/18]");
        assert_contains(&run.stderr, message);
        assert_eq!(
            sandbox.findings("import hosts"),
            ["warning variable-ignored"],
            "{file}"
        );
    }
    let sandbox = with_hosts("[k8s-cluster:children]\nkube_node\nkube_control_plane");
    sandbox.write("group_vars/k8s-cluster.yml", RANGE);
    sandbox.write("group_vars/web.yml", "port: 80\n");
    assert_contains(&sandbox.ok("import hosts"), "serviceCIDRs: [10.3.0.0/16]");
    assert_eq!(sandbox.findings("import hosts"), [""; 0]);
    assert_contains(
        &with_hosts("loadbalancer_apiserver=192.0.2.5").refused("import hosts"),
        "hosts:9: loadbalancer_apiserver is a single value",
    );
}

#[test]
fn kubeasz_is_read_by_its_own_variables() {
    let sandbox = Sandbox::empty();
    sandbox.write(
        "hosts",
        "\
[etcd]
192.0.2.11
[kube_master]
192.0.2.11 k8s_nodename='Master_01'
[kube_node]
192.0.2.21
[ex_lb]
192.0.2.6 EX_APISERVER_VIP=192.0.2.5 EX_APISERVER_PORT=8443
[all:vars]
SECURE_PORT=\"7443\"
SERVICE_CIDR=\"10.50.0.0/16\"
CLUSTER_DNS_DOMAIN=\"corp.test\"
k8s_nodename=''
",
    );
    assert_eq!(sandbox.findings("import hosts"), ["warning value-guessed"]);
    sandbox.write("config.yml", "MASTER_CERT_HOSTS: [api.example.test]\n");
    assert_eq!(sandbox.findings("import hosts"), [""; 0]);
    assert_eq!(
        sandbox.ok("import hosts"),
        "\
cluster:
  endpoint: 192.0.2.5:8443
  localBalancer: 127.0.0.1:7443
  vips: [192.0.2.5]
  serviceCIDRs: [10.50.0.0/16]
  dnsDomain: corp.test
  extraSANs: [api.example.test]
  apiPort: 7443
nodes:
  - name: master-01
    roles: [control-plane, etcd]
    ips: [192.0.2.11]
  - name: k8s-192-0-2-21
    roles: [worker]
    ips: [192.0.2.21]
"
        .replace("192.0.2.5:8443", "\"192.0.2.5:8443\"")
        .replace("127.0.0.1:7443", "\"127.0.0.1:7443\"")
    );
}

#[test]
fn other_playbooks_never_get_kubesprays_defaults_in_silence() {
    let sandbox = Sandbox::empty();
    for text in [
        "[kube_master]\na ip=192.0.2.11\n[etcd]\na\n",
        "[kube-master]\n192.0.2.11\n[etcd]\n192.0.2.11\n",
        &format!("{HOSTS}k8s_service_subnet=10.50.0.0/16\n"),
        &format!("{HOSTS}loadbalancer_apiserver_port=6443\nsvc_cidr=10.50.0.0/16\n"),
    ] {
        sandbox.write("hosts", text);
        assert_contains(
            &sandbox.run("import hosts").expect(0).stderr,
            "Kubespray's service range, 10.233.0.0/18, is assumed",
        );
    }
    for (text, message) in [
        (
            "k3s_cluster:\n  children:\n    server: {hosts: {a: }}\n",
            "it is for k3s-ansible, not Kubespray",
        ),
        (
            "[masters]\na\n[workers]\nb\n",
            "its groups include \"masters\", \"workers\". If it is not Kubespray's",
        ),
    ] {
        sandbox.write("hosts", text);
        assert_contains(&sandbox.refused("import hosts"), message);
    }
}

#[test]
fn a_listing_keeps_ansibles_tags_and_says_what_it_may_lack() {
    let sandbox = Sandbox::empty();
    sandbox.write("list.json", r#"{"_meta": {"hostvars": {"a": {"ip": {"__ansible_unsafe": "192.0.2.11"}}}},
"all": {"children": ["etcd", "kube_control_plane"]}, "etcd": ["a"], "kube_control_plane": {"hosts": ["a"]}}"#);
    let run = sandbox.run("import list.json").expect(0);
    assert_contains(
        &run.stdout,
        "  - name: a\n    roles: [control-plane, etcd]\n    ips: [192.0.2.11]\n",
    );
    assert_contains(
        &run.stderr,
        "has no group k8s_cluster and so none of its group_vars; 10.233.0.0/18 is assumed",
    );
    sandbox.edit("list.json", "__ansible_unsafe", "__ansible_vault");
    assert_contains(
        &sandbox.refused("import list.json"),
        "list.json:1: ip decides a certificate's names, but is a vault value",
    );
}
