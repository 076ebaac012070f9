//! The five founding incidents: each is mended, or refused with the reason.

use super::*;
use crate::incidents::{empty_folder, no_user, wrong_variable};
use crate::sandbox::assert_contains;

#[test]
fn a_context_without_its_user() {
    let (node, ca) = no_user();
    let closed = "config.yaml --anonymous-auth=false --read-only-port=0";
    node.edit(
        "w1/etc/systemd/system/kubelet.service",
        "config.yaml",
        closed,
    );
    let output = node.run("repair w1").expect(1).stdout;
    assert_contains(
        &output,
        "set the user of the context \"kubelet-context\" to \"kubelet\"",
    );
    assert_contains(
        &output,
        "cannot repair: The key of the CA \"CN=kube-ca\" is not here.",
    );
    node.ok("repair w1 --undo");
    ca.pair.write(node.path("ca/ca"));
    assert_repaired(&node, "w1", "--ca ca", &["w1/etc/kubernetes/config.yaml"]);
    assert_contains(
        &node.ok("inspect w1/etc/kubernetes/config.yaml"),
        "O=system:nodes, CN=system:node:w1",
    );
}

#[test]
fn the_wrong_variable() {
    const ENV: &str = "w1/etc/network-environment";
    let node = wrong_variable();
    let old = node.read(ENV);
    assert_mended(&node, "w1", &[ENV]);
    assert_eq!(
        node.read(ENV),
        old.replace("ETCD_TRUSTED_CA_FILE", "ETCD_CA_CERT_FILE")
    );

    // The unit hands the wrong name on to the container.
    let unit = "w1/etc/systemd/system/calico-node.service";
    let handed_on = ["ENDPOINTS", "TRUSTED_CA_FILE", "CERT_FILE", "KEY_FILE"]
        .map(|name| format!("-e ETCD_{name}=${{ETCD_{name}}} "))
        .concat();
    let text = format!(
        "[Service]\nEnvironmentFile=/etc/network-environment\nExecStart=/usr/bin/docker run -v /etc/ssl:/etc/ssl {handed_on}registry.example.test/calico/node:v3\n"
    );
    node.write(unit, &text);
    node.write(ENV, &old);
    let report = assert_mended(&node, "w1", &[ENV, unit]);
    assert_eq!(
        node.read(unit),
        text.replace("ETCD_TRUSTED_CA_FILE", "ETCD_CA_CERT_FILE")
    );
    assert_eq!(
        rows(&report["restarts"], &["commands"]),
        ["systemctl daemon-reload,systemctl restart calico-node"]
    );
}

#[test]
fn a_variable_that_etcd_reads_from_the_same_file_stays() {
    const ENV: &str = "w1/etc/network-environment";
    let node = wrong_variable();
    for (name, command) in [
        ("calico-node", "/usr/bin/calico-node"),
        ("etcd", "/usr/bin/etcd"),
    ] {
        let unit =
            format!("[Service]\nEnvironmentFile=/etc/network-environment\nExecStart={command}\n");
        node.write(&format!("w1/etc/systemd/system/{name}.service"), unit);
    }
    let old = node.read(ENV);
    node.run("repair w1");
    assert_eq!(
        node.read(ENV),
        old + "ETCD_CA_CERT_FILE=/etc/ssl/etcd/ca.pem\n"
    );
}

#[test]
fn one_space() {
    let cluster = cluster();
    cluster.edit(
        "w1/etc/kubernetes/kubelet.conf",
        "apiVersion",
        " apiVersion",
    );
    assert_mended(&cluster, "w1", &["w1/etc/kubernetes/kubelet.conf"]);
}

#[test]
fn the_vip() {
    let cluster = Roots::new();
    let without_vip = crate::roots::Kubeadm {
        endpoint: "https://127.0.0.1:6443",
        sans: "10.96.0.1 127.0.0.1",
        ..KUBEADM
    };
    for number in 1..=3 {
        cluster.init(
            &format!("cp{number}"),
            &format!("192.0.2.1{number}"),
            without_vip,
        );
    }
    cluster.join("w1", KUBEADM);
    let files = [1, 2, 3].map(|number| format!("cp{number}/etc/kubernetes/pki/apiserver.crt"));
    assert_mended(
        &cluster,
        "cp1 cp2 cp3 w1",
        &files.each_ref().map(String::as_str),
    );
    assert!(
        files
            .iter()
            .all(|file| cluster.sans(file).last().unwrap() == "IP:192.0.2.5")
    );
}

#[test]
fn nothing_there() {
    let node = empty_folder();
    assert_left(
        &node,
        "m1",
        "cannot repair: The CA that must sign it is not here, and a repair never makes or replaces a CA.",
    );
}

#[test]
fn the_old_names_of_etcdctl_stay_and_etcd_is_not_restarted_for_them() {
    const ENV: &str = "cp1/etc/etcd.env";
    let cluster = cluster();
    cluster.remove("cp1/etc/kubernetes/manifests/etcd.yaml");
    cluster.unit(
        "cp1",
        "etcd",
        "/usr/bin/etcd",
        "EnvironmentFile=/etc/etcd.env",
    );
    let old = "ETCD_NAME=cp1\nETCDCTL_ENDPOINTS=https://127.0.0.1:2379\nETCDCTL_CA_FILE=/etc/kubernetes/pki/etcd/ca.crt\n";
    cluster.write(ENV, old);
    let report = cluster.json("repair cp1");
    assert_eq!(
        cluster.read(ENV),
        format!("{old}ETCDCTL_CACERT=/etc/kubernetes/pki/etcd/ca.crt\n")
    );
    assert_eq!(report["restarts"], serde_json::json!([]));
}
