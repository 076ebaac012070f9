//! What options ask for, and no finding shows.

use super::*;
use crate::sandbox::assert_contains;

const API: &str = "cp1/etc/kubernetes/pki/apiserver.crt";

#[test]
fn one_more_san_changes_one_file_and_restarts_nothing() {
    let cluster = cluster();
    cluster.pair(
        &format!("{PKI}/apiserver"),
        &cluster.ca.sign(api_server().days(-1, 900)),
    );
    let mut sans = cluster.sans(API);
    let report = assert_repaired(
        &cluster,
        "cp1 w1",
        "--add-san API.example.test --add-san 2001:db8::5,cp1",
        &[API],
    );
    sans.extend(["DNS:api.example.test", "IP:2001:db8::5"].map(str::to_owned));
    assert_eq!((cluster.sans(API), days_left(&cluster, API)), (sans, 900));
    assert_eq!(
        rows(&report["restarts"], &["program", "need"]),
        ["kube-apiserver reload"]
    );
    assert_contains(
        &cluster.ok("repair cp1 --add-san api.example.test"),
        "No file was changed.",
    );
    assert_contains(
        &cluster.refused("repair w1 --add-san api.example.test"),
        "--add-san found no serving certificate",
    );
    assert_contains(
        &cluster.refused("repair cp1 --add-san https://api.example.test"),
        "it has a scheme",
    );

    cluster.edit(
        "cp1/etc/kubernetes/manifests/kube-apiserver.yaml",
        "k8s.io/kube-apiserver",
        "k8s.io/kube-apiserver:v1.16.3",
    );
    let report = cluster.json("repair cp1 --add-san old.example.test");
    assert_eq!(
        rows(&report["restarts"], &["program", "need"]),
        ["kube-apiserver restart"]
    );
}

#[test]
fn a_file_that_is_given_alone_gets_the_name() {
    let cluster = cluster();
    let (file, before) = (format!("{PKI}/etcd/server.crt"), tree(&cluster));
    cluster.ok(&format!(
        "repair {file} --add-san etcd.example.test --ca {PKI}/etcd/ca.crt"
    ));
    assert_eq!(changed(&before, &tree(&cluster)), [&*file]);
    assert_eq!(cluster.sans(&file).last().unwrap(), "DNS:etcd.example.test");
    let other = format!("{PKI}/etcd/peer.crt");
    assert_contains(
        &cluster.refused(&format!("repair {other} --undo")),
        "which is none of the PATHs",
    );
    cluster.ok(&format!("repair {file} --undo"));
    assert!(tree(&cluster) == before);
}

#[test]
fn all_renews_every_leaf_and_no_ca_or_key() {
    let cluster = cluster();
    let expected = "admin.conf controller-manager.conf pki/apiserver-etcd-client.crt pki/apiserver-kubelet-client.crt pki/apiserver.crt
        pki/etcd/healthcheck-client.crt pki/etcd/peer.crt pki/etcd/server.crt pki/front-proxy-client.crt scheduler.conf";
    let mut expected = Vec::from_iter(
        expected
            .split_whitespace()
            .map(|file| format!("cp1/etc/kubernetes/{file}")),
    );
    expected.extend([
        format!("cp1{DATED}"),
        "cp1/var/lib/kubelet/pki/kubelet.crt".to_owned(),
    ]);
    let report = assert_repaired(
        &cluster,
        "cp1",
        "--all --validity 90d",
        &Vec::from_iter(expected.iter().map(String::as_str)),
    );
    assert!(expected.iter().all(|file| days_left(&cluster, file) == 90));
    assert_eq!(
        rows(&report["restarts"], &["program", "need"]),
        [
            "etcd reload",
            "kube-apiserver restart",
            "kube-controller-manager restart",
            "kube-scheduler restart",
            "kubelet restart",
        ]
    );
}

#[test]
fn the_command_that_verify_prints_has_its_options() {
    let cluster = cluster();
    cluster.pair(
        &format!("{PKI}/apiserver"),
        &cluster.ca.sign(api_server().days(-300, 50)),
    );
    cluster.write("my nodes.yaml", "cluster: {vips: [192.0.2.5, 203.0.113.11]}\nnodes: {name: cp1, roles: [control-plane, etcd], ips: 192.0.2.11}\n");
    let verify = "verify cp1 -i 'my nodes.yaml' --expiring 60d";
    let command = rows(&cluster.json(verify)["findings"], &["command"]).remove(0);
    assert_eq!(
        command,
        "kpki repair --inventory 'my nodes.yaml' cp1 --expiring 60d"
    );
    cluster.ok(command.strip_prefix("kpki ").unwrap());
    assert_eq!(
        (
            cluster.sans(API).contains(&"IP:203.0.113.11".to_owned()),
            days_left(&cluster, API)
        ),
        (true, 365)
    );
}

#[test]
fn an_address_is_replaced_in_certificates_kubeconfigs_manifests_and_env_files() {
    let cluster = cluster();
    let manifest = "cp1/etc/kubernetes/manifests/kube-apiserver.yaml";
    cluster.edit(
        manifest,
        "issuer=https://kubernetes.default.svc.cluster.local",
        "issuer=https://192.0.2.11:6443\n    - --api-audiences=https://192.0.2.11:6443",
    );
    cluster.write(
        "cp1/etc/default/kubelet",
        "# 192.0.2.111 was the spare.\r\nEXTRA=--hostname-override=cp1 --node-ip=192.0.2.11\r\n",
    );
    cluster.edit(
        "cp1/etc/systemd/system/kubelet.service",
        "config.yaml",
        "config.yaml $EXTRA\nEnvironmentFile=/etc/default/kubelet",
    );
    let old = cluster.read(manifest);
    let report = assert_repaired(
        &cluster,
        "cp1 w1",
        "--replace-address 192.0.2.11=192.0.2.41",
        &[
            "cp1/etc/default/kubelet",
            "cp1/etc/kubernetes/controller-manager.conf",
            "cp1/etc/kubernetes/manifests/etcd.yaml",
            manifest,
            API,
            "cp1/etc/kubernetes/pki/etcd/peer.crt",
            "cp1/etc/kubernetes/pki/etcd/server.crt",
            "cp1/etc/kubernetes/scheduler.conf",
        ],
    );
    assert_eq!(
        cluster.read(manifest),
        old.replace("address=192.0.2.11", "address=192.0.2.41")
    );
    assert_eq!(
        cluster.read("cp1/etc/default/kubelet"),
        "# 192.0.2.111 was the spare.\r\nEXTRA=--hostname-override=cp1 --node-ip=192.0.2.41\r\n"
    );
    assert_eq!(
        cluster.sans(&format!("{PKI}/etcd/peer.crt")),
        [
            "DNS:cp1",
            "DNS:localhost",
            "IP:127.0.0.1",
            "IP:::1",
            "IP:192.0.2.41"
        ]
    );
    assert_contains(
        &rows(&report["steps"], &["commands"]).concat(),
        "grep -F https://192.0.2.11:2380 | cut -d, -f1)\" --peer-urls=https://192.0.2.41:2380)",
    );
    assert_contains(
        &cluster.ok("repair cp1 --replace-address 192.0.2.11=192.0.2.41"),
        "No file was changed.",
    );
    assert_contains(
        &cluster.refused("repair cp1 --replace-address 192.0.2.77=192.0.2.78"),
        "no certificate or setting here has the address 192.0.2.77",
    );
    assert_contains(
        &cluster
            .refused("repair cp1 --replace-address a.test=b.test --replace-address b.test=a.test"),
        "separate runs",
    );
}

#[test]
fn no_setting_moves_to_an_address_that_a_certificate_cannot_get() {
    let cluster = cluster();
    cluster.remove(&format!("{PKI}/etcd/ca.key"));
    let before = tree(&cluster);
    let output = cluster
        .run("repair cp1 --replace-address 192.0.2.11=192.0.2.41")
        .expect(1)
        .stdout;
    assert_contains(&output, "The key of the CA \"CN=etcd-ca\" is not here");
    assert!(tree(&cluster) == before);
}

#[test]
fn a_name_that_a_server_cannot_get_stops_the_other_changes_too() {
    let peer = format!("{PKI}/etcd/peer.crt");
    for option in [
        "--add-san api.example.test",
        "--replace-address 192.0.2.11=192.0.2.41",
    ] {
        let cluster = cluster();
        cluster.remove(&format!("{PKI}/ca.key"));
        cluster.remove(&peer);
        let before = tree(&cluster);
        let output = cluster
            .run(&format!("repair cp1 {option}"))
            .expect(1)
            .stdout;
        for text in [
            "No file was changed.",
            &format!("not done: {option}"),
            "The key of the CA \"CN=kubernetes\" is not here",
            "A repair without that option goes on to this file.",
        ] {
            assert_contains(&output, text);
        }
        assert!(tree(&cluster) == before);
        cluster.run("repair cp1");
        assert_eq!(days_left(&cluster, &peer), 365);
    }
}

#[test]
fn an_address_that_a_ca_may_not_sign_changes_nothing() {
    let mut roots = Roots::new();
    let excluded = rcgen::GeneralSubtree::IpAddress("198.51.100.0/24".parse().unwrap());
    let constraints = rcgen::NameConstraints {
        permitted_subtrees: Vec::new(),
        excluded_subtrees: vec![excluded],
    };
    roots.etcd_ca = Spec::ca("etcd-ca")
        .with(|params| params.name_constraints = Some(constraints))
        .self_signed();
    let message = cluster_of(roots).refused("repair cp1 --replace-address 192.0.2.11=198.51.100.7");
    assert_contains(
        &message,
        "the address cannot be replaced here, so nothing was changed",
    );
}

#[test]
fn every_ca_in_a_store_or_in_a_folder_of_folders_signs() {
    let store = crate::sandbox::Sandbox::issued(crate::sandbox::INVENTORY);
    store.copy("pki/ca", "cas");
    for (ca, days) in [("pki", 90), ("cas", 80)] {
        store.copy("pki/nodes/cp1", &format!("by-{ca}/cp1"));
        store.ok(&format!(
            "repair by-{ca}/cp1 --all --validity {days}d --ca {ca}"
        ));
        for leaf in ["apiserver", "front-proxy-client", "etcd/peer"] {
            assert_eq!(
                days_left(&store, &format!("by-{ca}/cp1/pki/{leaf}.crt")),
                days
            );
        }
    }
}
