//! Renewals, new leaves and extended CAs.

use rcgen::{CustomExtension, DnType, SanType};

use super::*;
use crate::forge::{Ca, chmod, kubeconfig};
use crate::sandbox::{assert_contains, embedded};

#[test]
fn a_healthy_node_is_not_touched() {
    let cluster = cluster();
    let before = cluster.snapshot("");
    let entries = tree(&cluster);
    assert!(
        cluster
            .ok("repair cp1 w1")
            .starts_with("No file was changed.\n\nVerified again:\n0 errors, 0 warnings.")
    );
    assert_eq!(cluster.changed_since(&before), [""; 0]);
    assert!(tree(&cluster) == entries);
}

#[test]
fn every_copy_of_an_expired_leaf_is_renewed_and_only_what_must_restarts() {
    let cluster = cluster();
    cluster.pair(
        &format!("{PKI}/apiserver"),
        &cluster.ca.sign(expired(api_server())),
    );
    cluster.kubeconfig(
        "cp1/etc/kubernetes/admin.conf",
        KUBEADM.endpoint,
        expired(Spec::client("kubernetes-admin").group("kubeadm:cluster-admins")),
    );
    for home in ["root", "home/ops"] {
        cluster.copy(
            "cp1/etc/kubernetes/admin.conf",
            &format!("cp1/{home}/.kube/config"),
        );
    }
    cluster.kubeconfig(
        "cp1/etc/kubernetes/scheduler.conf",
        "https://192.0.2.11:6443",
        Spec::client("system:kube-scheduler").days(-20, 3),
    );
    set_kubelet_pair(&cluster, "w1", &cluster.ca.sign(expired(kubelet("w1"))));
    let report = assert_mended(
        &cluster,
        "cp1 w1",
        &[
            "cp1/etc/kubernetes/admin.conf",
            "cp1/etc/kubernetes/pki/apiserver.crt",
            "cp1/etc/kubernetes/scheduler.conf",
            "cp1/home/ops/.kube/config",
            "cp1/root/.kube/config",
            "w1/var/lib/kubelet/pki/kubelet-client-2024-01-31-12-00-00.pem",
        ],
    );
    assert_eq!(
        cluster.read("cp1/root/.kube/config"),
        cluster.read("cp1/etc/kubernetes/admin.conf")
    );
    assert_eq!(
        days_left(&cluster, "cp1/etc/kubernetes/scheduler.conf"),
        365
    );
    assert_eq!(
        rows(
            &report["restarts"],
            &["node", "program", "need", "state", "commands"]
        ),
        [
            "cp1 kube-apiserver reload pending ",
            "cp1 kube-scheduler restart pending for p in $(grep -lsE '/[0-9a-f]{32}/containers/kube-scheduler/' /proc/[0-9]*/mountinfo | cut -d/ -f3); do kill $p; timeout 30 tail --pid=$p -f /dev/null || kill -9 $p; done",
            "w1 kubelet restart pending systemctl restart kubelet",
        ]
    );
}

#[test]
fn a_renewal_keeps_the_subject_the_key_and_every_extension() {
    let cluster = cluster();
    let spec = expired(api_server()).group("ops").with(|params| {
        params.distinguished_name.push(DnType::CountryName, "NZ");
        params.subject_alt_names.push(SanType::URI(
            "spiffe://example.test/api".try_into().unwrap(),
        ));
        params
            .custom_extensions
            .push(CustomExtension::from_oid_content(
                &[1, 3, 6, 1, 4, 1, 32473, 1],
                vec![5, 0],
            ));
    });
    let (pair, path) = (cluster.ca.sign(spec), format!("{PKI}/apiserver.crt"));
    cluster.pair(&format!("{PKI}/apiserver"), &pair);
    cluster.write(
        &path,
        format!("# Issued by hand.\n{}# The end.\n", pair.cert).replace('\n', "\r\n"),
    );
    chmod(cluster.path(&path), 0o444);
    let parts = |text: &str| {
        let (_, pem) = x509_parser::pem::parse_x509_pem(text.as_bytes()).unwrap();
        let found = pem.parse_x509().unwrap();
        let own = found
            .extensions()
            .iter()
            .filter(|one| one.oid.to_id_string() != "2.5.29.35");
        let extensions = Vec::from_iter(
            own.map(|one| (one.oid.to_id_string(), one.critical, one.value.to_vec())),
        );
        (
            found.subject().as_raw().to_vec(),
            found.public_key().raw.to_vec(),
            extensions,
        )
    };
    assert_mended(&cluster, "cp1", &[&path]);
    let text = cluster.read(&path);
    assert_eq!(parts(&text), parts(&pair.cert));
    assert!(
        text.starts_with("# Issued by hand.\r\n-----BEGIN CERTIFICATE-----\r\n")
            && text.ends_with("-----\r\n# The end.\r\n")
    );
    assert_eq!(
        (text.matches('\n').count(), cluster.mode(&path)),
        (text.matches("\r\n").count(), 0o444)
    );
}

#[test]
fn the_kubelets_self_signed_pair_is_renewed_with_no_ca_key() {
    let cluster = cluster();
    let own_ca = Spec::ca("w1-ca@1700000000").days(-400, -35).self_signed();
    let mut own = own_ca.sign(Spec::server("w1@1700000000", &["w1"]).days(-400, -35));
    own.cert += own_ca.cert();
    cluster.pair("w1/var/lib/kubelet/pki/kubelet", &own);
    assert_mended(&cluster, "w1", &["w1/var/lib/kubelet/pki/kubelet.crt"]);
    assert_eq!(
        cluster.subject("w1/var/lib/kubelet/pki/kubelet.crt"),
        "CN=w1@1700000000"
    );
    assert_eq!(
        cluster.issuer("w1/var/lib/kubelet/pki/kubelet.crt"),
        "CN=w1-ca@1700000000"
    );
}

#[test]
fn an_expired_ca_is_extended_in_every_copy_with_its_key_and_name() {
    let mut roots = Roots::new();
    roots.ca = Spec::ca("kubernetes").days(-3651, -1).self_signed();
    let cluster = cluster_of(roots);
    cluster.pair(
        &format!("{PKI}/apiserver"),
        &cluster.ca.sign(api_server().days(-300, -1)),
    );
    let key = |path| cluster.certificate(path, |found| found.public_key().raw.to_vec());
    let old_key = key("w1/etc/kubernetes/pki/ca.crt");
    let report = assert_mended(
        &cluster,
        "cp1 w1",
        &[
            "cp1/etc/kubernetes/admin.conf",
            "cp1/etc/kubernetes/controller-manager.conf",
            "cp1/etc/kubernetes/kubelet.conf",
            "cp1/etc/kubernetes/pki/apiserver.crt",
            "cp1/etc/kubernetes/pki/ca.crt",
            "cp1/etc/kubernetes/scheduler.conf",
            "w1/etc/kubernetes/kubelet.conf",
            "w1/etc/kubernetes/pki/ca.crt",
        ],
    );
    let ca = "w1/etc/kubernetes/pki/ca.crt";
    assert_eq!(
        (key(ca), cluster.subject(ca), days_left(&cluster, ca)),
        (old_key, "CN=kubernetes".to_owned(), 3650)
    );
    assert_eq!(
        embedded(
            &cluster.read("cp1/etc/kubernetes/admin.conf"),
            "certificate-authority-data"
        ),
        Some(cluster.read(ca))
    );
    assert_contains(
        &rows(&report["steps"], &["text"])[0],
        "kube-public/cluster-info",
    );
}

#[test]
fn each_missing_leaf_is_made_again() {
    let cluster = cluster();
    for (stem, subject, sans) in [
        (
            "apiserver",
            "CN=kube-apiserver",
            "DNS:cp1 DNS:kubernetes DNS:kubernetes.default DNS:kubernetes.default.svc DNS:kubernetes.default.svc.cluster.local IP:10.96.0.1 IP:192.0.2.11 IP:192.0.2.5",
        ),
        (
            "apiserver-kubelet-client",
            "O=kubeadm:cluster-admins, CN=kube-apiserver-kubelet-client",
            "",
        ),
        ("apiserver-etcd-client", "CN=kube-apiserver-etcd-client", ""),
        ("front-proxy-client", "CN=front-proxy-client", ""),
        (
            "etcd/server",
            "CN=cp1",
            "DNS:cp1 DNS:localhost IP:127.0.0.1 IP:192.0.2.11 IP:::1",
        ),
        (
            "etcd/peer",
            "CN=cp1",
            "DNS:cp1 DNS:localhost IP:127.0.0.1 IP:192.0.2.11 IP:::1",
        ),
    ] {
        let [certificate, key] =
            ["crt", "key"].map(|extension| format!("{PKI}/{stem}.{extension}"));
        for (removed, expected) in [
            (vec![&key], vec![&*certificate, &key]),
            (vec![&certificate], vec![&certificate]),
            (vec![&certificate, &key], vec![&certificate, &key]),
        ] {
            removed.iter().for_each(|path| cluster.remove(path));
            assert_mended(&cluster, "cp1", &expected);
        }
        let mut found = cluster.sans(&certificate);
        found.sort();
        assert_eq!(
            (cluster.subject(&certificate), found.join(" ")),
            (subject.to_owned(), sans.to_owned())
        );
        assert_eq!(
            [&certificate, &key].map(|path| cluster.mode(path)),
            [0o644, 0o600]
        );
    }
}

#[test]
fn a_cluster_from_before_kubeadm_1_29_keeps_its_group() {
    let cluster = cluster();
    cluster.kubeconfig(
        "cp1/etc/kubernetes/admin.conf",
        KUBEADM.endpoint,
        Spec::client("kubernetes-admin").group("system:masters"),
    );
    let path = format!("{PKI}/apiserver-kubelet-client.crt");
    cluster.write(&path, "");
    assert_mended(&cluster, "cp1", &[&path]);
    assert_eq!(
        cluster.subject(&path),
        "O=system:masters, CN=kube-apiserver-kubelet-client"
    );
}

#[test]
fn a_kubeconfig_that_a_full_disk_left_empty_comes_back() {
    let (cluster, conf) = (cluster(), "cp1/etc/kubernetes/scheduler.conf");
    cluster.write(conf, "");
    assert_mended(&cluster, "cp1", &[conf]);
    assert_eq!(cluster.subject(conf), "CN=system:kube-scheduler");
}

#[test]
fn a_missing_kubeconfig_and_a_dangling_link_come_back() {
    let (cluster, conf) = (cluster(), "cp1/etc/kubernetes/scheduler.conf");
    cluster.remove(conf);
    cluster.remove(&format!("cp1{DATED}"));
    let report = assert_mended(&cluster, "cp1", &[conf, &format!("cp1{DATED}")]);
    assert_contains(&cluster.read(conf), "server: https://192.0.2.11:6443\n");
    assert_eq!(cluster.subject(conf), "CN=system:kube-scheduler");
    // A kubelet that is down restarts no static pod.
    assert_eq!(
        rows(&report["restarts"], &["program"]),
        ["kubelet", "kube-scheduler"]
    );
}

#[test]
fn a_kubelets_deleted_folder_comes_back_with_the_link_that_it_rotates() {
    let cluster = cluster();
    cluster.remove("w1/var/lib/kubelet/pki");
    let before = tree(&cluster);
    cluster.ok("repair cp1 w1");
    let target = fs::read_link(cluster.path(&format!("w1{CURRENT}")))
        .unwrap()
        .display()
        .to_string();
    assert!(
        target.starts_with("/var/lib/kubelet/pki/kubelet-client-2") && target.len() == DATED.len(),
        "{target}"
    );
    assert_eq!(
        cluster.subject(&format!("w1{target}")),
        "O=system:nodes, CN=system:node:w1"
    );
    assert_eq!(cluster.mode(&format!("w1{target}")), 0o600);
    cluster.ok("verify --strict cp1 w1");
    cluster.ok("repair cp1 w1 --undo");
    assert!(tree(&cluster) == before);
}

#[test]
fn the_first_san_brings_the_common_name_along() {
    let (cluster, path) = (cluster(), format!("{PKI}/apiserver.crt"));
    cluster.pair(
        &format!("{PKI}/apiserver"),
        &cluster.ca.sign(Spec::server("master.example.test", &[])),
    );
    assert_mended(&cluster, "cp1", &[&path]);
    assert!(
        cluster
            .sans(&path)
            .contains(&"DNS:master.example.test".to_owned())
    );
}

#[test]
fn a_key_that_is_not_the_certificates_is_replaced() {
    let cluster = cluster();
    cluster.copy(
        &format!("{PKI}/front-proxy-client.key"),
        &format!("{PKI}/apiserver.key"),
    );
    assert_mended(
        &cluster,
        "cp1",
        &[
            &format!("{PKI}/apiserver.crt"),
            &format!("{PKI}/apiserver.key"),
        ],
    );
}

#[test]
fn a_nodes_own_identity_from_another_ca_is_issued_with_a_new_key() {
    let (cluster, former) = (cluster(), Ca::new("kubernetes"));
    let (conf, stranger) = (
        "cp1/etc/kubernetes/scheduler.conf",
        former.sign(Spec::client("system:kube-scheduler")),
    );
    cluster.write(
        conf,
        kubeconfig("https://192.0.2.11:6443", former.cert(), &stranger),
    );
    set_kubelet_pair(&cluster, "w1", &former.sign(kubelet("w1")));
    assert_mended(&cluster, "cp1 w1", &[conf, &format!("w1{DATED}")]);
    assert_ne!(
        embedded(&cluster.read(conf), "client-key-data").unwrap(),
        stranger.key
    );

    cluster.pair(
        &format!("{PKI}/apiserver"),
        &former.sign(api_server().dns("extra.example.test")),
    );
    assert_mended(
        &cluster,
        "cp1 w1",
        &[
            &format!("{PKI}/apiserver.crt"),
            &format!("{PKI}/apiserver.key"),
        ],
    );
    assert!(
        cluster
            .sans(&format!("{PKI}/apiserver.crt"))
            .contains(&"DNS:extra.example.test".to_owned())
    );
}

#[test]
fn a_cloned_node_gets_its_own_identity() {
    let cluster = cluster();
    cluster.copy(&format!("cp1{DATED}"), &format!("w1{DATED}"));
    assert_mended(&cluster, "cp1 w1", &[&format!("w1{DATED}")]);
    assert_eq!(
        cluster.subject(&format!("w1{DATED}")),
        "O=system:nodes, CN=system:node:w1"
    );
}

#[test]
fn a_copy_of_etc_kubernetes_with_no_manifests_is_repaired_too() {
    let cluster = cluster();
    cluster.copy("cp1/etc/kubernetes", "copy/cp1");
    ["manifests", "kubelet.conf"]
        .iter()
        .for_each(|name| cluster.remove(&format!("copy/cp1/{name}")));
    cluster.kubeconfig(
        "copy/cp1/kubelet.conf",
        KUBEADM.endpoint,
        expired(kubelet("cp1")),
    );
    cluster.remove("copy/cp1/pki/etcd/healthcheck-client.crt");
    assert_mended(
        &cluster,
        "copy",
        &[
            "copy/cp1/kubelet.conf",
            "copy/cp1/pki/etcd/healthcheck-client.crt",
        ],
    );
    assert_eq!(cluster.mode("copy/cp1/.kpki-repair"), 0o700);
}
