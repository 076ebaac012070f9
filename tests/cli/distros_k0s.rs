//! k0s, some of whose files have kubeadm's names.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::distros_k3s::{NONE, SERVICE_NAMES, by_paths, places};
use crate::forge::{Ca, Spec, as_sec1, base64, chmod, key_pair, kubeconfig};
use crate::sandbox::{Sandbox, assert_contains};

const CONFIG: &str = "c1/etc/k0s/k0s.yaml";
const PKI: &str = "c1/var/lib/k0s/pki";

fn unit(files: &Sandbox, node: &str, role: &str, flags: &str) {
    files.write(&format!("{node}/etc/hostname"), node);
    let text = format!("[Service]\nExecStart=/usr/local/bin/k0s {role} {flags}\n");
    files.write(
        &format!("{node}/etc/systemd/system/k0s{role}.service"),
        text,
    );
}

fn worker(files: &Sandbox, node: &str, ca: &Ca) {
    const OWN: &str = "/var/lib/k0s/kubelet/pki";
    unit(
        files,
        node,
        "worker",
        r#""--kubelet-extra-args=--node-ip=192.0.2.21 --max-pods=200" --token-file=/etc/k0s/k0stoken"#,
    );
    let name = format!("system:node:{node}");
    for (kind, spec) in [
        ("client", Spec::client(&name)),
        ("server", Spec::server(&name, &[node, "192.0.2.21"])),
    ] {
        let (pair, dated) = (
            ca.sign(spec.group("system:nodes")),
            format!("{OWN}/kubelet-{kind}-2025-01-02-03-04-05.pem"),
        );
        files.write(&format!("{node}{dated}"), pair.cert + &pair.key);
        files.link(&format!("{node}{OWN}/kubelet-{kind}-current.pem"), dated);
    }
    let current = format!("{OWN}/kubelet-client-current.pem");
    let text = by_paths(
        "https://api.example.test:6443",
        "/var/lib/k0s/pki/ca.crt",
        &current,
        &current,
    );
    files.write(&format!("{node}/var/lib/k0s/kubelet.conf"), text);
    files.write(&format!("{node}/var/lib/k0s/pki/ca.crt"), ca.cert());
    files.write(
        &format!("{node}/var/lib/k0s/worker-profile.yaml"),
        "name: default\ndata: {}\n",
    );
}

/// The controller c1 and the worker w1.
pub fn cluster() -> (Sandbox, Ca) {
    let files = Sandbox::in_memory();
    let [ca, proxy, etcd] = ["kubernetes-ca", "kubernetes-front-proxy-ca", "etcd-ca"].map(Ca::new);
    let at = |name: &str| files.path(&format!("{PKI}/{name}"));
    for (stem, ca) in [("ca", &ca), ("front-proxy-ca", &proxy), ("etcd/ca", &etcd)] {
        ca.pair.write(at(stem));
    }
    let own = [
        "kubernetes.default.svc.cluster.local.",
        "localhost",
        "127.0.0.1",
        "10.96.0.1",
        "192.0.2.11",
        "api.example.test",
    ];
    let (api, local) = (
        &[&SERVICE_NAMES[..], &own].concat()[..],
        &["127.0.0.1", "localhost"][..],
    );
    let (manager, scheduler) = ("system:kube-controller-manager", "system:kube-scheduler");
    for (stem, by, name, group, hosts) in [
        ("server", &ca, "kubernetes", "kubernetes", api),
        ("k0s-api", &ca, "k0s-api", "kubernetes", api),
        ("admin", &ca, "kubernetes-admin", "system:masters", &[]),
        (
            "konnectivity",
            &ca,
            "kubernetes-konnectivity",
            "system:masters",
            &[],
        ),
        ("ccm", &ca, manager, manager, &[]),
        ("scheduler", &ca, scheduler, scheduler, &[]),
        (
            "apiserver-kubelet-client",
            &ca,
            "apiserver-kubelet-client",
            "system:masters",
            &[],
        ),
        (
            "front-proxy-client",
            &proxy,
            "front-proxy-client",
            "front-proxy-client",
            &[],
        ),
        (
            "apiserver-etcd-client",
            &etcd,
            "apiserver-etcd-client",
            "apiserver-etcd-client",
            local,
        ),
        ("etcd/server", &etcd, "etcd-server", "etcd-server", local),
        (
            "etcd/peer",
            &etcd,
            "192.0.2.11",
            "etcd-peer",
            &["192.0.2.11"],
        ),
    ] {
        let pair = by.sign(Spec::peer(name, hosts).group(group));
        pair.write(at(stem));
        if ["admin", "konnectivity", "ccm", "scheduler"].contains(&stem) {
            files.write(
                &format!("{PKI}/{stem}.conf"),
                kubeconfig("https://localhost:6443", ca.cert(), &pair),
            );
        }
    }
    for stem in ["sa", "etcd/jwt"] {
        let (key, public) = key_pair();
        files.write(&format!("{PKI}/{stem}.key"), as_sec1(&key));
        files.write(&format!("{PKI}/{stem}.pub"), public);
    }
    files.write(
        "c1/var/lib/k0s/konnectivity.conf",
        "apiVersion: apiserver.k8s.io/v1beta1\nkind: EgressSelectorConfiguration\negressSelections:\n- name: cluster\n  \
         connection: {proxyProtocol: GRPC, transport: {uds: {udsName: /run/k0s/konnectivity-server/konnectivity-server.sock}}}\n",
    );
    files.write(
        CONFIG,
        "apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\nmetadata: {name: k0s}\nspec:
  api:\n    address: 192.0.2.11\n    externalAddress: api.example.test:6443\n    sans: [192.0.2.11]\n    port: 6443
  network: {provider: kuberouter, podCIDR: 10.244.0.0/16}
  storage:\n    type: etcd\n    etcd: {peerAddress: 192.0.2.11}\n",
    );
    unit(&files, "c1", "controller", "--config=/etc/k0s/k0s.yaml");
    worker(&files, "w1", &ca);
    (files, ca)
}

#[test]
fn a_healthy_cluster_is_understood_whole_and_in_parts() {
    let (files, _) = cluster();
    for paths in ["c1 w1", "c1", "w1"] {
        assert_eq!(places(&files, paths), NONE, "{paths}");
    }
    for part in [
        PKI,
        "c1/var/lib/k0s",
        "w1/var/lib/k0s",
        &format!("{PKI}/admin.conf"),
    ] {
        assert_eq!(files.findings(&format!("verify {part}")), NONE, "{part}");
    }
}

#[test]
fn its_own_mode_for_keys_is_a_note_and_a_wider_one_an_error() {
    let (files, _) = cluster();
    chmod(files.path(&format!("{PKI}/server.key")), 0o640);
    assert_eq!(places(&files, "c1"), ["note secret-exposed c1 server.key"]);
    chmod(files.path(&format!("{PKI}/server.key")), 0o644);
    assert_eq!(places(&files, "c1"), ["error secret-exposed c1 server.key"]);
}

#[test]
fn a_single_node_with_kine_and_no_file_is_healthy() {
    let (files, _) = cluster();
    unit(&files, "c1", "controller", "--single=true");
    files.remove(CONFIG);
    for name in [
        "etcd",
        "apiserver-etcd-client.crt",
        "apiserver-etcd-client.key",
    ] {
        files.remove(&format!("{PKI}/{name}"));
    }
    assert_eq!(places(&files, "c1"), NONE);
}

#[test]
fn what_its_file_asks_for_must_be_in_the_certificates() {
    for (from, to, file, lacked) in [
        (
            "sans: [",
            "sans: [203.0.113.7, ",
            "server.crt",
            "203.0.113.7",
        ),
        (
            "api.example.test",
            "lb.example.test",
            "server.crt",
            "lb.example.test",
        ),
        (
            "podCIDR",
            "controlPlaneLoadBalancing: {enabled: true, keepalived: {vrrpInstances: [{virtualIPs: [192.0.2.100/24]}]}}, podCIDR",
            "server.crt",
            "192.0.2.100",
        ),
        ("podCIDR", "serviceCIDR", "server.crt", "10.244.0.1"),
        (
            "peerAddress: 192.0.2.11",
            "peerAddress: 192.0.2.12",
            "peer.crt",
            "192.0.2.12",
        ),
    ] {
        let (files, _) = cluster();
        files.edit(CONFIG, from, to);
        assert_eq!(
            places(&files, "c1 w1"),
            [format!("error san-missing c1 {file}")]
        );
        assert_contains(
            &files.run("verify c1").stdout,
            &format!("is not valid for {lacked}"),
        );
    }
}

#[test]
fn an_external_etcd_needs_all_three_files() {
    let ((files, _), ca) = (cluster(), Ca::new("etcd"));
    files.write("c1/etc/pki/etcd/ca.crt", ca.cert());
    ca.sign(Spec::client("k0s"))
        .write(files.path("c1/etc/pki/etcd/client"));
    let external = "externalCluster: {endpoints: ['https://192.0.2.31:2379'], caFile: /etc/pki/etcd/ca.crt, \
                    clientCertFile: /etc/pki/etcd/client.crt, clientKeyFile: /etc/pki/etcd/client.key}";
    files.edit(CONFIG, "peerAddress: 192.0.2.11", external);
    assert_eq!(places(&files, "c1 w1"), NONE);
    files.edit(CONFIG, "caFile: /etc/pki/etcd/ca.crt, ", "");
    assert_eq!(files.findings("verify c1 w1"), ["error setting-missing c1"]);
}

#[test]
fn a_worker_with_another_address_or_a_former_clusters_files() {
    let (files, _) = cluster();
    files.edit(
        "w1/etc/systemd/system/k0sworker.service",
        "192.0.2.21",
        "192.0.2.22",
    );
    assert_eq!(
        places(&files, "c1 w1"),
        ["error san-missing w1 kubelet-server-2025-01-02-03-04-05.pem"]
    );
    worker(&files, "w2", &Ca::new("kubernetes-ca"));
    assert_eq!(places(&files, "c1 w2"), ["error ca-differs w2 ca.crt"]);
}

#[test]
fn a_service_account_key_that_was_replaced_alone() {
    let (files, _) = cluster();
    files.write(&format!("{PKI}/sa.key"), as_sec1(&key_pair().0));
    assert_eq!(places(&files, "c1"), ["error sa-key-mismatch c1 sa.key"]);
}

const TOKEN: &str = "w2/etc/k0s/k0stoken";

/// What `k0s token create` prints.
fn join_token(server: &str, ca: &Ca) -> String {
    let text = format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: k0s
clusters:\n- name: k0s\n  cluster:\n    server: {server}\n    certificate-authority-data: {}
contexts: [{{name: k0s, context: {{cluster: k0s, user: kubelet-bootstrap}}}}]
users: [{{name: kubelet-bootstrap, user: {{token: abcdef.0123456789abcdef}}}}]\n",
        base64(ca.cert())
    );
    let mut packed = GzEncoder::new(Vec::new(), Compression::best());
    packed.write_all(text.as_bytes()).unwrap();
    STANDARD.encode(packed.finish().unwrap()) + "\n"
}

/// k0s has started on w2, which has not joined.
fn joining() -> (Sandbox, Ca) {
    let (files, ca) = cluster();
    unit(&files, "w2", "worker", "--token-file=/etc/k0s/k0stoken");
    files.write("w2/var/lib/k0s/bin/kubelet", "");
    files.write("w2/etc/k0s/containerd.toml", "version = 2\n");
    (files, ca)
}

fn write_token(files: &Sandbox, token: &str) {
    files.write(TOKEN, token);
    chmod(files.path(TOKEN), 0o600);
}

#[test]
fn a_join_token_is_checked_as_the_kubeconfig_that_it_holds() {
    const API: &str = "https://api.example.test:6443";
    let (files, ca) = joining();
    assert_eq!(
        places(&files, "c1 w1 w2"),
        ["error file-missing w2 k0sworker.service"]
    );
    let sound = join_token(API, &ca);
    for (token, findings) in [
        (sound.clone(), &[][..]),
        (format!("{}\r\n{}", &sound[..76], &sound[76..]), &[]),
        (sound[..200].to_owned(), &["error file-damaged w2 k0stoken"]),
        (format!(" {sound}"), &["error file-damaged w2 k0stoken"]),
        (String::new(), &["error file-damaged w2 k0stoken"]),
        (
            join_token(API, &Ca::new("kubernetes-ca")),
            &["error trust-mismatch w2 k0stoken"],
        ),
        (
            join_token("https://198.51.100.7:6443", &ca),
            &["error san-missing c1 server.crt"],
        ),
    ] {
        write_token(&files, &token);
        assert_eq!(places(&files, "c1 w1 w2"), findings);
        let printed = files.run("verify c1 w1 w2").stdout;
        assert!(!printed.contains("0123456789abcdef") && !printed.contains("H4sI"));
    }
    assert_contains(&files.run("verify c1 w2").stdout, "w2/etc/k0s/k0stoken:1)");
}

#[test]
fn a_damaged_join_token_is_reported_with_its_line_and_cause() {
    let (files, ca) = joining();
    let sound = join_token("https://api.example.test:6443", &ca);
    let foreign = "has a space, a byte order mark or other text that is not base64";
    for (token, cause, at) in [
        (format!("\u{feff}{sound}"), foreign, "k0stoken:1\n"),
        (format!("{sound} \n"), foreign, "k0stoken:2\n"),
        (
            sound[..201].to_owned(),
            "is not a complete join token",
            "k0stoken\n",
        ),
        ("\n".to_owned(), "is empty", "k0stoken\n"),
    ] {
        write_token(&files, &token);
        let printed = files.run("verify c1 w2").stdout;
        assert_contains(&printed, &format!("k0stoken on w2 {cause}"));
        assert_contains(&printed, &format!("at: w2/etc/k0s/{at}"));
    }
}

#[test]
fn a_token_that_k0sctl_has_overwritten_matters_only_until_the_node_has_joined() {
    let (files, ca) = joining();
    write_token(&files, "# overwritten by k0sctl after join\n");
    assert_eq!(places(&files, "c1 w2"), ["error file-damaged w2 k0stoken"]);
    files.remove("w2/var");
    assert_eq!(
        places(&files, "c1 w2"),
        ["warning file-damaged w2 k0stoken"]
    );
    worker(&files, "w2", &ca);
    assert_eq!(places(&files, "c1 w2"), NONE);
}
