//! Contents decide what a folder is a copy of, whatever it is called.

use crate::foreign::{Foreign, VIP, api_server, kubelet};
use crate::forge::{Ca, Spec, key_pair, kubeconfig};
use crate::sandbox::{INVENTORY, Sandbox, assert_contains, rows};

const USUAL_NAMES: [&str; 8] = [
    "k3s",
    "pki",
    "etc",
    "var",
    "kubernetes",
    "kubelet",
    "etcd",
    "ssl",
];

/// With the wrong key for the API server of cp1.
fn broken() -> Foreign {
    let cluster = Foreign::new();
    cluster.write("cp1/pki/apiserver.key", key_pair().0);
    cluster
}

#[test]
fn a_folder_of_nodes_is_that_whatever_it_is_called() {
    let cluster = broken();
    for (name, inside) in USUAL_NAMES
        .iter()
        .flat_map(|name| [(name, ""), (name, "/etc/kubernetes")])
    {
        for node in ["cp1", "cp2"] {
            cluster.copy(node, &format!("all/{name}/{node}{inside}"));
        }
        let found = cluster.findings(&format!("verify all/{name}"));
        assert_eq!(found, ["error key-mismatch cp1"], "{name}{inside}");
        cluster.remove("all");
    }
}

#[test]
fn a_node_that_is_named_like_a_usual_folder_keeps_its_name() {
    let cluster = broken();
    for (name, inside) in USUAL_NAMES
        .iter()
        .flat_map(|name| [(name, ""), (name, "/etc/kubernetes")])
    {
        cluster.copy("cp1", &format!("all/{name}{inside}"));
        cluster.copy("w1", &format!("all/w1{inside}"));
        for paths in ["all".to_owned(), format!("all/{name} all/w1")] {
            let mut found = cluster.findings(&format!("verify {paths}"));
            found.retain(|one| one.contains("key-mismatch"));
            assert_eq!(
                found,
                [format!("error key-mismatch {name}")],
                "{paths}{inside}"
            );
        }
        cluster.remove("all");
    }
}

#[test]
fn a_part_of_a_node_is_known_by_its_files() {
    let cluster = broken();
    cluster.copy("cp1/manifests", "pods");
    cluster.copy("cp1/manifests/etcd.yaml", "renamed/db.yml");
    for path in ["pods", "renamed"] {
        let mut ids = rows(
            &cluster.json(&format!("verify {path}"))["findings"],
            &["id"],
        );
        ids.dedup();
        assert_eq!(ids, ["not-checked"], "{path}");
    }
    for node in ["cp1", "cp2"] {
        cluster.copy(&format!("{node}/pki"), &format!("all/{node}"));
    }
    assert_eq!(cluster.findings("verify all"), ["error key-mismatch cp1"]);
}

#[test]
fn the_kubelets_folder_is_not_taken_for_etc_kubernetes() {
    let (node, ca) = (Sandbox::empty(), Ca::new("w1-ca@1700000000"));
    ca.sign(Spec::server("w1@1700000000", &["w1", "192.0.2.21"]))
        .write(node.path("copy/pki/kubelet"));
    let config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nauthentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}\n";
    node.write("copy/config.yaml", config);
    assert_eq!(node.findings("verify copy"), [""; 0]);
}

#[test]
fn a_copy_lies_where_its_own_paths_lead() {
    let (node, ca) = (Sandbox::empty(), Ca::new("kubernetes"));
    node.write("copy/ssl/ca.pem", ca.cert());
    let config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nauthentication: {x509: {clientCAFile: /opt/k8s/ssl/ca.pem}}\n\
        tlsCertFile: /opt/k8s/ssl/absent.pem\ntlsPrivateKeyFile: /opt/k8s/ssl/w1-key.pem\n";
    node.write("copy/ssl/w1-key.pem", key_pair().0);
    node.write("copy/cfg/kubelet.yaml", config);
    assert_eq!(node.findings("verify copy"), ["error file-missing copy"]);
}

#[test]
fn a_root_needs_neither_etc_nor_var() {
    let (node, ca) = (Sandbox::empty(), Ca::new("kubernetes"));
    let expired = ca.sign(kubelet("w1").days(-9, -1));
    node.write("w1/srv/node/config", kubeconfig(VIP, ca.cert(), &expired));
    let unit = "[Service]\nExecStart=/opt/bin/kubelet --kubeconfig=/srv/node/config\n";
    node.write("w1/lib/systemd/system/kubelet.service", unit);
    let mut found = node.findings("verify w1");
    found.retain(|one| one.starts_with("error"));
    assert_eq!(found, ["error cert-expired w1"]);
}

#[test]
fn what_looks_like_a_root_inside_a_programs_folder_is_no_node() {
    let (node, ca) = (Sandbox::empty(), Ca::new("k3s-server-ca@1"));
    let tls = "copy/server/tls";
    ca.sign(api_server(&["127.0.0.1"]))
        .write(node.path(&format!("{tls}/serving-kube-apiserver")));
    node.write(&format!("{tls}/serving-kube-apiserver.key"), key_pair().0);
    node.write("copy/agent/etc/cni/net.d/10-flannel.conflist", "{}");
    node.write("copy/data/0a1b/etc/hostname", "k3s");
    let mut found = node.findings("verify copy");
    found.retain(|one| one.starts_with("error"));
    assert_eq!(found, ["error key-mismatch copy"]);
}

#[test]
fn a_folder_of_scripts_beside_the_nodes_is_no_node() {
    let cluster = broken();
    cluster.write("scripts/lib/copy.sh", "true");
    assert_eq!(cluster.findings("verify ."), ["error key-mismatch cp1"]);
}

#[test]
fn a_file_beside_the_nodes_does_not_make_them_one_node() {
    let cluster = broken();
    cluster.write("ca.crt", cluster.ca.cert());
    cluster.kubeconfig("laptop/config", Spec::client("me").days(-9, -1));
    let expected = ["error key-mismatch cp1", "error cert-expired laptop"];
    assert_eq!(cluster.findings("verify ."), expected);
    cluster.copy("cp1", "roots/cp1/etc/kubernetes");
    cluster.copy("laptop/config", "roots/admin.conf");
    let expected = ["error key-mismatch cp1", "error cert-expired roots"];
    assert_eq!(cluster.findings("verify roots"), expected);
}

#[test]
fn what_lies_beside_the_nodes_unread_is_named() {
    let cluster = Foreign::new();
    std::fs::create_dir(cluster.path("w2")).unwrap();
    for file in ["w3.tar", "w4/root.tgz", "w5/etc/hostname", "notes.txt"] {
        cluster.write(file, "w");
    }
    cluster.copy("w1", ".elsewhere");
    cluster.link("w6", ".elsewhere");
    cluster.write("ca.crt", cluster.ca.cert());
    cluster.kubeconfig("mine", Spec::client("me"));
    let expected = [
        "ca.crt, mine (in no node's folder; give it as a PATH)",
        "w2 (empty)",
        "w3.tar, w4 (archived; unpack it first)",
        "w6 (a link; give it as a PATH)",
        "w5 (nothing to check)",
        "addresses that no file names, such as a floating VIP (no inventory)",
    ];
    let summary = &cluster.json("verify .")["summary"];
    assert_eq!(summary["notCovered"], serde_json::json!(expected));
    assert_eq!(summary["folders"], 4);
    assert_contains(
        &cluster.ok("verify cp1 w2 --strict"),
        "Not covered: w2 (empty); ",
    );
    assert_contains(&cluster.refused("verify w2 w5"), "w2: there is nothing");
}

#[test]
fn an_inventorys_node_without_a_folder_is_named() {
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.copy("pki/nodes/cp1", "all/cp1");
    let gaps = |path| {
        sandbox.json(&format!("verify {path} -i nodes.yaml"))["summary"]["notCovered"].to_string()
    };
    assert_contains(&gaps("all"), "cp2, cp3, w1");
    assert_contains(&gaps("all"), " (in the inventory, with no folder)");
    assert!(!gaps("pki").contains("no folder"));
    assert!(!gaps("all/cp1/admin.conf").contains("no folder"));
}

#[test]
fn status_keeps_a_long_date_out_of_the_node_column() {
    let cluster = Foreign::new();
    cluster.kubeconfig("w1/kubelet.conf", kubelet("w1").days(-200, -100));
    let text = cluster.run("status w1").stdout;
    assert_contains(&text, "expired 100 days ago  w1");
}
