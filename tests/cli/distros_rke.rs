//! RKE, whose nodes have only certificates and kubeconfigs.

use crate::distros_k3s::{NONE, SERVICE_NAMES, by_paths, places};
use crate::forge::{Ca, Spec, as_sec1};
use crate::sandbox::{Sandbox, assert_contains};

const SSL: &str = "/etc/kubernetes/ssl";

/// Control planes with etcd at these last octets, named n11 and so on, and the worker w1.
pub fn cluster(octets: &[u8]) -> (Sandbox, Ca) {
    let (files, ca, proxy_ca) = (
        Sandbox::in_memory(),
        Ca::new("kube-ca"),
        Ca::new("kube-apiserver-requestheader-ca"),
    );
    let ips = Vec::from_iter(octets.iter().map(|octet| format!("192.0.2.{octet}")));
    let mut names = [&SERVICE_NAMES[..], &["localhost", "127.0.0.1", "10.43.0.1"]].concat();
    names.extend(ips.iter().map(String::as_str));
    let mut api = ca.sign(Spec::peer("kube-apiserver", &names));
    api.key = as_sec1(&api.key);
    let client = |name: &str| {
        (
            name.to_owned(),
            ca.sign(Spec::client(&format!("system:{name}"))),
        )
    };
    let kubelet = ca.sign(Spec::client("system:node").group("system:nodes"));
    let everywhere = [("kube-node".to_owned(), kubelet), client("kube-proxy")];
    let control = [
        client("kube-controller-manager"),
        client("kube-scheduler"),
        (
            "kube-apiserver-requestheader-ca".into(),
            proxy_ca.pair.clone(),
        ),
        (
            "kube-apiserver-proxy-client".into(),
            proxy_ca.sign(Spec::peer("kube-apiserver-proxy-client", &[])),
        ),
    ];
    let members = Vec::from_iter(ips.iter().map(|ip| {
        (
            ip.replace('.', "-"),
            ca.sign(Spec::peer("kube-etcd", &names)),
        )
    }));
    let nodes = octets
        .iter()
        .map(|octet| (format!("n{octet}"), &control[..]));
    for (node, own) in nodes.chain([("w1".to_owned(), &[][..])]) {
        let at = |name: &str| files.path(&format!("{node}{SSL}/{name}"));
        files.write(&format!("{node}/etc/hostname"), &node);
        files.write(&format!("{node}{SSL}/kube-ca.pem"), ca.cert());
        for (name, pair) in everywhere.iter().chain(own) {
            pair.write_pem(at(name));
            let [ca, cert, key] =
                ["kube-ca", name, &format!("{name}-key")].map(|stem| format!("{SSL}/{stem}.pem"));
            files.write(
                &format!("{node}{SSL}/kubecfg-{name}.yaml"),
                by_paths("https://127.0.0.1:6443", &ca, &cert, &key),
            );
        }
        if !own.is_empty() {
            ca.pair.write_pem(at("kube-ca"));
            api.write_pem(at("kube-apiserver"));
            api.write_pem(at("kube-service-account-token"));
            members
                .iter()
                .for_each(|(ip, pair)| pair.write_pem(at(&format!("kube-etcd-{ip}"))));
        }
    }
    (files, ca)
}

fn errors(files: &Sandbox, paths: &str) -> Vec<String> {
    let mut found = places(files, paths);
    found.retain(|one| one.starts_with("error"));
    found
}

#[test]
fn a_healthy_cluster_has_only_the_risks_of_its_design() {
    let (one, _) = cluster(&[11]);
    assert_eq!(
        places(&one, "n11 w1"),
        ["warning ca-shared n11 kube-ca.pem"]
    );
    assert_eq!(places(&one, "w1"), NONE);
    assert_eq!(one.findings(&format!("verify w1{SSL}")), NONE);
    let (three, _) = cluster(&[11, 12, 13]);
    assert_eq!(three.findings("verify n11 n12 n13 w1"), NONE);
}

#[test]
fn a_node_that_kept_the_files_of_its_former_cluster() {
    let ((files, _), (former, _)) = (cluster(&[11, 12]), cluster(&[11]));
    let paths = format!("n11 n12 {}", former.path("w1").display());
    assert_eq!(errors(&files, &paths), ["error ca-differs w1 kube-ca.pem"]);
}

#[test]
fn an_expired_node_certificate_and_one_without_its_group() {
    let (files, ca) = cluster(&[11]);
    let stem = files.path(&format!("w1{SSL}/kube-node"));
    ca.sign(
        Spec::client("system:node")
            .group("system:nodes")
            .days(-20, -2),
    )
    .write_pem(&stem);
    assert_eq!(
        errors(&files, "n11 w1"),
        ["error cert-expired w1 kube-node.pem"]
    );
    ca.sign(Spec::client("system:node")).write_pem(&stem);
    assert_eq!(
        errors(&files, "n11 w1"),
        ["error identity-wrong w1 kube-node.pem"]
    );
}

#[test]
fn custom_certificates_that_lack_what_rke_dials_or_allows() {
    let (files, ca) = cluster(&[11]);
    let names = [&SERVICE_NAMES[..], &["10.43.0.1", "192.0.2.11"]].concat();
    ca.sign(Spec::peer("kube-apiserver", &names))
        .write_pem(files.path(&format!("n11{SSL}/kube-apiserver")));
    assert_eq!(
        errors(&files, "n11 w1"),
        ["error san-missing n11 kube-apiserver.pem"]
    );
    assert_contains(
        &files.run("verify n11").stdout,
        "is not valid for 127.0.0.1",
    );
    let (files, ca) = cluster(&[11]);
    let proxy = ca.sign(Spec::client("kube-apiserver-proxy-client"));
    proxy.write_pem(files.path(&format!("n11{SSL}/kube-apiserver-proxy-client")));
    assert_eq!(
        errors(&files, "n11"),
        ["error issuer-unknown n11 kube-apiserver-proxy-client.pem"]
    );
}

#[test]
fn the_ca_key_on_a_worker() {
    let (files, ca) = cluster(&[11]);
    files.write(&format!("w1{SSL}/kube-ca-key.pem"), &ca.pair.key);
    assert_eq!(
        errors(&files, "w1"),
        ["error ca-key-on-worker w1 kube-ca-key.pem"]
    );
}
