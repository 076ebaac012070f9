//! `audit` of a cluster that kpki did not make, and the CIS numbers of its findings.

use crate::audit::{limits, listed};
use crate::foreign::{Foreign, kubelet};
use crate::forge::{self, Ca, Spec};
use crate::sandbox::{INVENTORY, Sandbox, assert_contains, rows};

const ALL: &str = "cp1 cp2 cp3 w1";

#[test]
fn a_foreign_cluster_is_ranked_by_what_its_servers_trust() {
    let cluster = Foreign::new();
    cluster.kubeconfig(
        "cp1/super-admin.conf",
        Spec::client("eve").group("system:masters"),
    );
    // The group means nothing to etcd, and the API server does not trust this CA.
    let of_etcd = Spec::client("backup").group("system:masters");
    cluster.pair("cp1/pki/backup", &cluster.etcd_ca.sign(of_etcd));
    cluster.pair(
        "cp1/pki/lapsed",
        &cluster.ca.sign(Spec::client("lapsed").days(-9, -1)),
    );
    let former = Ca::new("kubernetes").sign(Spec::client("former").group("system:masters"));
    cluster.pair("cp1/pki/former", &former);
    cluster.kubeconfig(
        "cp1/admin.conf.bak",
        Spec::client("old-admin").group("system:masters"),
    );
    cluster.write("w1/pki/notes.bak", &cluster.ca.pair.key);
    let before = cluster.snapshot("");
    assert_eq!(
        listed(
            &cluster,
            &format!("{ALL} --node cp1"),
            &["rank", "ca", "commonName", "states"]
        ),
        [
            "masters cluster old-admin unused",
            "masters cluster eve deployed",
            "etcd etcd kube-apiserver-etcd-client deployed",
            "etcd etcd backup unused",
            "etcd etcd cp1 deployed",
            "etcd etcd cp1 deployed",
            "front-proxy front-proxy front-proxy-client deployed",
            "cluster-admins cluster kubernetes-admin deployed",
            "cluster-admins cluster kube-apiserver-kubelet-client deployed",
            "control-plane cluster system:kube-controller-manager deployed",
            "control-plane cluster system:kube-scheduler deployed",
            "node cluster system:node:cp1 deployed",
            "server cluster kube-apiserver deployed",
        ]
    );
    assert_eq!(
        rows(
            &cluster.json(&format!("audit {ALL}"))["keys"],
            &["authority", "nodes"]
        ),
        [
            "cluster cp1,cp2,cp3,w1",
            "etcd cp1,cp2,cp3",
            "front-proxy cp1,cp2,cp3",
            "service-account cp1,cp2,cp3"
        ]
    );
    assert_eq!(
        limits(&cluster, ALL),
        [
            "rbac",
            "no-ledger",
            "untrusted",
            "unread",
            "keys-on-nodes",
            "tokens"
        ]
    );
    assert_contains(
        &cluster.ok(&format!("audit {ALL}")),
        "leaves out 1 certificate whose CA nothing here trusts",
    );
    assert_eq!(cluster.changed_since(&before), [""; 0]);
}

#[test]
fn where_etcd_trusts_the_cluster_ca_every_kubelet_is_its_client() {
    let cluster = Foreign::new();
    let rank = || listed(&cluster, &format!("{ALL} --node w1"), &["rank"]);
    // The list of allowed names keeps the kubelet from acting as the front proxy.
    cluster.write("cp1/pki/front-proxy-ca.crt", cluster.ca.cert());
    assert_eq!(rank(), ["node"]);
    cluster.edit(
        "cp1/manifests/kube-apiserver.yaml",
        "allowed-names=front-proxy-client",
        "allowed-names=",
    );
    assert_eq!(rank(), ["front-proxy"]);
    cluster.write(
        "cp1/pki/etcd/ca.crt",
        [cluster.etcd_ca.cert(), cluster.ca.cert()].concat(),
    );
    assert_eq!(rank(), ["etcd"]);
}

#[test]
fn a_client_below_an_intermediate_counts_and_so_does_a_node_with_a_further_group() {
    let cluster = Foreign::new();
    let below = cluster.ca.sign_ca(Spec::ca("team-ca"));
    let mut pair = below.sign(Spec::client("mallory").group("system:masters"));
    pair.cert += below.cert();
    cluster.pair("cp1/pki/team", &pair);
    cluster.kubeconfig("w1/kubelet.conf", kubelet("w1").group("ops"));
    assert_eq!(
        listed(
            &cluster,
            &format!("{ALL} --user mallory --node w1"),
            &["rank", "commonName"]
        ),
        ["masters mallory", "user system:node:w1"]
    );
}

#[test]
fn without_the_api_servers_files_a_client_of_an_unknown_ca_is_kept() {
    let cluster = Foreign::new();
    cluster.pair(
        "w1/pki/other",
        &Ca::new("other-ca").sign(Spec::client("someone")),
    );
    assert_eq!(
        listed(&cluster, "w1", &["rank", "commonName", "ca", "caCertain"]),
        [
            "unknown someone other-ca false",
            "node system:node:w1 cluster true"
        ]
    );
}

#[test]
fn a_crl_on_the_nodes_marks_its_certificates_and_two_clusters_stay_apart() {
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.copy("pki/nodes/cp3", "prod/cp3");
    sandbox.ok("revoke --node cp3");
    sandbox.copy("pki/nodes/cp1", "prod/cp1");
    sandbox.remove("pki");
    let other = INVENTORY
        .replace("192.0.2.", "198.51.100.")
        .replace("203.0.113.", "198.51.100.1");
    sandbox.write(
        "nodes.yaml",
        other.replace("prod", "test").replace("api.", "api2."),
    );
    sandbox.ok("issue --init");
    sandbox.copy("pki/nodes/cp2", "test/cp2");
    sandbox.remove("pki");
    sandbox.remove("nodes.yaml");
    let options = "prod/cp1 prod/cp3 test/cp2 --user kube-apiserver-etcd-client";
    assert_eq!(
        listed(&sandbox, options, &["cluster", "holders", "states"]),
        [
            "prod cp3 revoked,deployed",
            "prod cp1 deployed",
            "test cp2 deployed"
        ]
    );
}

#[test]
fn a_finding_gets_only_the_numbers_of_its_own_setting_or_file() {
    let cluster = Foreign::new();
    cluster.edit(
        "cp1/manifests/etcd.yaml",
        "--client-cert-auth=true",
        "--client-cert-auth=false",
    );
    cluster.edit(
        "cp2/manifests/etcd.yaml",
        "peer-client-cert-auth=true",
        "peer-client-cert-auth=false",
    );
    cluster.edit(
        "cp3/manifests/kube-apiserver.yaml",
        "    - --kubelet-client-key=/etc/kubernetes/pki/apiserver-kubelet-client.key\n",
        "",
    );
    cluster.kubeconfig("w1/kubelet.conf", kubelet("w1").group("system:masters"));
    forge::chmod(cluster.path("cp1/pki/ca.key"), 0o644);
    forge::chmod(cluster.path("cp2/admin.conf"), 0o644);
    let numbered = |sandbox: &Sandbox, paths: &str| {
        let report = sandbox.json(&format!("audit {paths}"));
        let mut found = rows(&report["findings"], &["id", "node", "cis"]);
        found.retain(|row| !row.ends_with(' '));
        found.sort();
        found
    };
    assert_eq!(
        numbered(&cluster, ALL),
        [
            "etcd-auth-off cp1 2.2",
            "etcd-auth-off cp2 2.5",
            "identity-too-strong w1 5.1.7",
            "secret-exposed cp1 1.1.21",
            "secret-exposed cp2 1.1.13",
            "setting-missing cp3 1.2.4",
        ]
    );
    let store = Sandbox::issued(INVENTORY);
    store.copy("pki/nodes/cp1", "cp1");
    store.edit(
        "cp1/etcd.env",
        "ETCD_PEER_CLIENT_CERT_AUTH=true",
        "ETCD_PEER_CLIENT_CERT_AUTH=false",
    );
    assert_eq!(numbered(&store, "cp1"), ["etcd-auth-off cp1 2.5"]);
    assert_contains(
        &store.ok("audit cp1 --output html"),
        "CIS 2.5: etcd&#39;s peer-client-cert-auth",
    );
    assert_contains(
        &store.ok("explain ca-shared"),
        "CIS Kubernetes Benchmark 1.12: 2.7 (a separate CA for etcd)",
    );
}

/// Go reads on after an empty RDN, so the API server sees this group.
#[test]
fn a_group_after_an_empty_rdn_counts() {
    let cluster = Foreign::new();
    let spec = Spec::client("eve").with(|own| {
        (own.distinguished_name).push(rcgen::DnType::OrganizationalUnitName, "placeholder-0016")
    });
    let pair = cluster.ca.sign_rewritten(
        spec,
        b"\x31\x19\x30\x17\x06\x03\x55\x04\x0b\x0c\x10placeholder-0016",
        b"\x31\x00\x31\x17\x30\x15\x06\x03\x55\x04\x0a\x0c\x0esystem:masters",
    );
    cluster.pair("cp1/pki/eve", &pair);
    let masters = format!("{ALL} --group system:masters");
    assert_eq!(
        listed(&cluster, &masters, &["rank", "commonName"]),
        ["masters eve"]
    );
}
