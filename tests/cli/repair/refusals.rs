//! What a repair must never do.

use super::*;
use crate::forge::{Ca, kubeconfig};
use crate::sandbox::assert_contains;

#[test]
fn a_strangers_certificate_stays_as_it_is() {
    let stranger = Ca::new("kubernetes");
    for (file, spec, reason) in [
        (
            "admin.conf",
            Spec::client("kubernetes-admin").group("system:masters"),
            "It is in system:masters",
        ),
        (
            "super-admin.conf",
            expired(Spec::client("kubernetes-super-admin").group("system:masters")),
            "It is in system:masters",
        ),
        (
            "admin.conf",
            Spec::client("mallory").group("kubeadm:cluster-admins"),
            "(O=kubeadm:cluster-admins, CN=kubernetes-admin), and kpki issues no other",
        ),
        (
            "mallory.conf",
            expired(kubelet("cp1")),
            "The catalog does not define this certificate",
        ),
    ] {
        let cluster = cluster();
        cluster.write(
            &format!("cp1/etc/kubernetes/{file}"),
            kubeconfig(KUBEADM.endpoint, cluster.ca.cert(), &stranger.sign(spec)),
        );
        assert_left(&cluster, "cp1", reason);
        let before = cluster.read(&format!("cp1/etc/kubernetes/{file}"));
        cluster.run("repair cp1 --all").expect(1);
        assert_eq!(cluster.read(&format!("cp1/etc/kubernetes/{file}")), before);
    }
}

#[test]
fn an_account_on_the_node_gains_nothing_from_its_own_kubeconfig() {
    const CONFIG: &str = "cp1/home/bob/.kube/config";
    let cluster = cluster();
    cluster.kubeconfig(
        CONFIG,
        KUBEADM.endpoint,
        expired(Spec::client("bob").group("ops")),
    );
    assert_left(
        &cluster,
        "cp1",
        "could restore access that was meant to end",
    );
    let forged = kubeconfig(
        KUBEADM.endpoint,
        cluster.ca.cert(),
        &Ca::new("kubernetes").sign(kubelet("cp1")),
    );
    cluster.write(
        CONFIG,
        forged
            .replace("user: me", "user: kubelet")
            .replace("name: me", "name: kubelet"),
    );
    assert_left(
        &cluster,
        "cp1",
        "The catalog does not define this certificate",
    );
}

#[test]
fn a_public_certificate_on_a_worker_gets_no_key() {
    let cluster = cluster();
    let admin = cluster
        .ca
        .sign(Spec::client("system:node:w1").group("kubeadm:cluster-admins"));
    let key = cluster.ca.sign(kubelet("w1")).key;
    set_kubelet_pair(
        &cluster,
        "w1",
        &Pair {
            cert: admin.cert,
            key,
        },
    );
    cluster.run("repair cp1 w1");
    assert_eq!(
        cluster.subject(&format!("w1{DATED}")),
        "O=system:nodes, CN=system:node:w1"
    );
}

#[test]
fn a_ca_is_never_replaced_or_made() {
    let cluster = cluster();
    let other = Ca::new("kubernetes");
    cluster.write("w1/etc/kubernetes/pki/ca.crt", other.cert());
    assert_left(&cluster, "cp1 w1", "a repair never makes or replaces");
    let pair = other.sign(kubelet("w1"));
    cluster.write(
        "w1/etc/kubernetes/kubelet.conf",
        kubeconfig(KUBEADM.endpoint, other.cert(), &pair),
    );
    set_kubelet_pair(&cluster, "w1", &pair);
    let before = tree(&cluster);
    let output = cluster.run("repair cp1 w1").expect(1).stdout;
    assert!(tree(&cluster) == before, "{output}");
    cluster.remove(&format!("{PKI}/front-proxy-ca.crt"));
    cluster.remove(&format!("{PKI}/sa.key"));
    assert_left(&cluster, "cp1", "a repair never makes or replaces");
}

#[test]
fn a_retired_ca_in_a_bundle_is_not_brought_back() {
    let cluster = cluster();
    let retired = Spec::ca("former").days(-900, -9).self_signed();
    retired
        .pair
        .write(cluster.path(&format!("{PKI}/former-ca")));
    cluster.write(
        &format!("{PKI}/front-proxy-ca.crt"),
        cluster.proxy_ca.cert().to_owned() + retired.cert(),
    );
    let before = tree(&cluster);
    assert_contains(&cluster.ok("repair cp1"), "warning[ca-expired]");
    assert!(tree(&cluster) == before);
}

#[test]
fn a_mistyped_setting_costs_no_other_file() {
    let cluster = cluster();
    let manifest = "cp1/etc/kubernetes/manifests/kube-apiserver.yaml";
    let sound = cluster.read(manifest);
    for (from, to, reason) in [
        (
            "pki/apiserver.key",
            "pki/ca.key",
            "ca.key also serves another purpose",
        ),
        (
            "pki/apiserver.key",
            "pki/sa.key",
            "sa.key also serves another purpose",
        ),
        (
            "pki/apiserver.key",
            "pki/front-proxy-client.key",
            "front-proxy-client.key also serves another purpose",
        ),
        (
            "pki/apiserver.crt",
            "pki/apisever.crt",
            "apiserver.crt is in the same folder and nothing uses it",
        ),
    ] {
        cluster.write(manifest, sound.replace(from, to));
        assert_left(&cluster, "cp1", reason);
    }
}

#[test]
fn a_revoked_certificate_gets_no_new_serial_number() {
    let store = Sandbox::issued(crate::sandbox::INVENTORY);
    store.ok("revoke --node cp2");
    store.copy("pki/nodes/cp1", "copy/cp1");
    for half in ["crt", "key"] {
        store.copy(
            &format!("pki/nodes/cp1/pki/etcd/server.{half}"),
            &format!("server.{half}"),
        );
    }
    let serial = store.certificate("server.crt", |found| found.raw_serial_as_string());
    store.ok(&format!("revoke --serial {serial} --ca etcd"));
    store.copy("pki/nodes/cp1/pki/etcd/ca.crl", "copy/cp1/pki/etcd/ca.crl");
    let output = store.run("repair copy/cp1 --all --ca pki").expect(1).stdout;
    assert_contains(
        &output,
        "not done: --all for etcd/server.crt on cp1\n  at: copy/cp1/pki/etcd/server.crt\n  why: It is in a CRL",
    );
    assert_eq!(
        store.read("copy/cp1/pki/etcd/server.crt"),
        store.read("server.crt")
    );
    assert_eq!(days_left(&store, "copy/cp1/pki/etcd/peer.crt"), 365);
    assert_contains(&store.refused("repair pki"), "this is part of a kpki store");
}

#[test]
fn a_distribution_that_rewrites_its_files_gives_its_own_command() {
    const TLS: &str = "s1/var/lib/rancher/k3s/server/tls";
    let node = Roots::new();
    node.pair(&format!("{TLS}/server-ca"), &node.ca.pair);
    node.pair(
        &format!("{TLS}/serving-kube-apiserver"),
        &node.ca.sign(expired(serving("10.43.0.1"))),
    );
    let command = "k3s manages this file itself. On a server, run: systemctl stop k3s && k3s certificate rotate && systemctl start k3s.";
    assert_left(&node, "s1", command);
    assert_contains(
        &rows(&node.json("verify s1")["findings"], &["fix"])[0],
        command,
    );
    assert_contains(
        &node.run("repair s1 --add-san api.test").expect(1).stdout,
        "tls-san",
    );
}

#[test]
fn the_wrong_command_points_to_the_right_one() {
    let cluster = cluster();
    assert_contains(
        &cluster.refused("renew"),
        "`kpki repair /` renews and mends this machine's files",
    );
    for verb in ["verify", "status"] {
        let message = cluster.refused(verb);
        assert_contains(&message, &format!("`kpki {verb} /` reads this machine's"));
        assert!(!message.contains("init"), "{message}");
    }
    assert_contains(
        &cluster.refused("repair cp1 --restart"),
        "no PATH has this machine's files",
    );
    assert_contains(
        &cluster.refused("repair cp1 --undo"),
        "there is no repair to undo",
    );
    cluster.ok("renew cp1");
}

#[test]
fn a_stranger_is_not_renewed_with_a_key_that_it_brings_along() {
    let (cluster, stranger) = (cluster(), Ca::new("mallory-ca"));
    stranger
        .pair
        .write(cluster.path(&format!("{PKI}/mallory-ca")));
    let master = || expired(Spec::client("mallory").group("system:masters"));
    let as_its_own_ca = expired(Spec::ca("mallory").group("system:masters"))
        .self_signed()
        .pair;
    for (pair, reason) in [
        (
            stranger.sign(master()),
            "The cluster does not trust the CA that signed it",
        ),
        (master().self_signed().pair, "It is self-signed"),
        (as_its_own_ca, "No CA here has signed it"),
    ] {
        cluster.write(
            "cp1/etc/kubernetes/mallory.conf",
            kubeconfig(KUBEADM.endpoint, cluster.ca.cert(), &pair),
        );
        assert_left(&cluster, "cp1", reason);
    }
}

#[test]
fn sound_certificates_are_not_replaced_for_a_ca_that_may_be_the_wrong_one() {
    let (cluster, reason) = (cluster(), "it may be that CA which is wrong");
    let manifest = "cp1/etc/kubernetes/manifests/kube-apiserver.yaml";
    cluster.edit(manifest, "pki/front-proxy-ca.crt", "pki/ca.crt");
    assert_left(&cluster, "cp1", reason);
    cluster.edit(
        manifest,
        "requestheader-client-ca-file=/etc/kubernetes/pki/",
        "requestheader-client-ca-file=/etc/kubernetes/pki/front-proxy-",
    );
    cluster.pair(&format!("{PKI}/etcd/ca"), &Ca::new("etcd-ca").pair);
    assert_left(&cluster, "cp1", reason);
    cluster.ok(&format!("repair cp1 --ca {PKI}/etcd/ca.key"));
}

#[test]
fn a_file_of_another_kind_is_not_overwritten_with_a_key() {
    let manifest = "cp1/etc/kubernetes/manifests/kube-apiserver.yaml";
    for (content, flag) in [
        ("notes\n", ""),
        ("", "\n    - --token-auth-file=/etc/kubernetes/pki/other"),
    ] {
        let cluster = cluster();
        cluster.write(&format!("{PKI}/other"), content);
        cluster.edit(
            manifest,
            "pki/front-proxy-client.key",
            &format!("pki/other{flag}"),
        );
        assert_left(&cluster, "cp1", "other also serves another purpose");
    }
}

#[test]
fn a_worker_that_names_admin_conf_is_not_given_one() {
    let cluster = cluster();
    cluster.unit(
        "w1",
        "kube-proxy",
        "/usr/bin/kube-proxy --kubeconfig=/etc/kubernetes/admin.conf",
        "",
    );
    assert_left(
        &cluster,
        "cp1 w1",
        "The catalog does not define this certificate",
    );
}

#[test]
fn an_identity_that_may_be_working_is_left() {
    let cluster = cluster();
    cluster.unit(
        "w1",
        "kube-proxy",
        "/usr/bin/kube-proxy --kubeconfig=/etc/kubernetes/kubelet.conf",
        "",
    );
    cluster.kubeconfig(
        "cp1/etc/kubernetes/scheduler.conf",
        KUBEADM.endpoint,
        Spec::client("our-scheduler"),
    );
    assert_left(&cluster, "cp1 w1", "which needs your decision");
}

#[test]
fn a_name_that_only_a_user_dials_is_not_signed_unasked() {
    let cluster = cluster();
    cluster.kubeconfig(
        "cp1/home/bob/.kube/config",
        "https://bobs.example.test:6443",
        Spec::client("bob"),
    );
    assert_left(&cluster, "cp1", "repair with --add-san bobs.example.test.");
    cluster.copy("cp1/home/bob/.kube", "cp1/root/.kube");
    assert_mended(&cluster, "cp1", &[&format!("{PKI}/apiserver.crt")]);
}

#[test]
fn a_user_with_an_at_sign_is_not_taken_for_a_self_signed_pair() {
    let (cluster, ca) = (cluster(), Ca::new("k3s-client-ca@1700000000"));
    let mut pair = ca.sign(expired(Spec::client("alice@example.test")));
    pair.cert += ca.cert();
    cluster.pair(&format!("{PKI}/alice"), &pair);
    assert_left(
        &cluster,
        "cp1",
        "The key of the CA \"CN=k3s-client-ca@1700000000\" is not here",
    );
}

#[test]
fn nothing_is_promised_under_an_intermediate_that_cannot_be_extended() {
    let (mut roots, root) = (Roots::new(), Ca::new("Root"));
    roots.proxy_ca = root.sign_ca(Spec::ca("front-proxy-ca").days(-900, -1));
    let cluster = cluster_of(roots);
    cluster.pair(
        &format!("{PKI}/front-proxy-client"),
        &cluster
            .proxy_ca
            .sign(expired(Spec::client("front-proxy-client"))),
    );
    assert_left(&cluster, "cp1", "only the CA above that one can extend it");
    root.pair.write(cluster.path("root/ca"));
    assert_repaired(
        &cluster,
        "cp1",
        "--ca root",
        &[
            &format!("{PKI}/front-proxy-ca.crt"),
            &format!("{PKI}/front-proxy-client.crt"),
        ],
    );
}

#[test]
fn a_short_lived_certificate_is_left_to_its_kubelet_until_that_is_late() {
    let cluster = cluster();
    set_kubelet_pair(
        &cluster,
        "cp1",
        &cluster.ca.sign(kubelet("cp1").days(-16, 4)),
    );
    assert_contains(&cluster.ok("repair cp1"), "No file was changed.");
    set_kubelet_pair(
        &cluster,
        "cp1",
        &cluster.ca.sign(kubelet("cp1").days(-19, 1)),
    );
    assert_mended(&cluster, "cp1", &[&format!("cp1{DATED}")]);
}
