//! k3s and RKE2: healthy, and with the faults that their users report.

pub mod nodes;

use self::nodes::Cluster;
use crate::forge::{Ca, Spec, chmod};
use crate::sandbox::{Sandbox, assert_contains};

pub const SERVICE_NAMES: [&str; 4] = [
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];
pub const NONE: [&str; 0] = [];

/// Every finding, notes too, as its severity, id and file.
pub fn places(sandbox: &Sandbox, paths: &str) -> Vec<String> {
    let report = sandbox.json(&format!("verify {paths}"));
    let findings = report["findings"].as_array().unwrap().iter();
    let row = |finding: &serde_json::Value| {
        let text = |field: &str| finding[field].as_str().unwrap_or_default().to_owned();
        let path = text("path");
        let file = path.rsplit('/').next().unwrap();
        format!(
            "{} {} {} {file}",
            text("severity"),
            text("id"),
            text("node")
        )
    };
    findings.map(row).collect()
}

pub fn by_paths(server: &str, ca: &str, cert: &str, key: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: Default\n\
         clusters: [{{name: local, cluster: {{server: '{server}', certificate-authority: {ca}}}}}]\n\
         contexts: [{{name: Default, context: {{cluster: local, namespace: default, user: user}}}}]\n\
         users: [{{name: user, user: {{client-certificate: {cert}, client-key: {key}}}}}]\n"
    )
}

fn both(test: impl Fn(Cluster)) {
    ["k3s", "rke2"].map(Cluster::new).into_iter().for_each(test);
}

const API_LACKS: [&str; 1] = ["error san-missing s1 serving-kube-apiserver.crt"];

#[test]
fn a_healthy_cluster_is_understood_whole_and_in_parts() {
    both(|cluster| {
        let join = format!(
            "server: https://api.example.test:6443\ntoken: {}\ntls-san: api.example.test\n",
            cluster.token
        );
        cluster.server("s2", "192.0.2.12", &join);
        for paths in ["s1 s2 a1", "s1", "s2", "a1"] {
            assert_eq!(cluster.verify(paths), NONE, "{}", cluster.says(paths));
        }
        let admin = format!("s1/etc/rancher/{0}/{0}.yaml", cluster.product);
        for part in [
            admin,
            cluster.at("s1", ""),
            cluster.at("s1", "server/tls"),
            cluster.at("a1", "agent"),
        ] {
            assert_eq!(
                cluster.files.findings(&format!("verify {part}")),
                NONE,
                "{}",
                cluster.says(&part)
            );
        }
    });
}

#[test]
fn sqlite_and_an_older_release_are_healthy() {
    let cluster = Cluster::new("k3s");
    for newer in [
        "db",
        "tls/service.current.key",
        "tls/client-ca.nochain.crt",
        "tls/server-ca.nochain.crt",
    ] {
        cluster
            .files
            .remove(&cluster.at("s1", &format!("server/{newer}")));
    }
    assert_eq!(cluster.verify("s1 a1"), NONE);
}

#[test]
fn a_custom_ca_is_pinned_by_its_root_which_every_file_then_trusts() {
    let cluster = Cluster::empty("k3s", Some(&Ca::new("example-root"))).filled();
    let mut found = cluster.files.findings("verify s1 a1");
    found.dedup();
    assert_eq!(
        found,
        ["warning root-trusted s1", "warning root-trusted a1"],
        "{}",
        cluster.says("s1 a1")
    );
}

#[test]
fn a_name_that_a_drop_in_adds_must_be_in_the_certificate() {
    both(|cluster| {
        cluster.files.write(
            &format!("{}.d/50-vip.yaml", cluster.config("s1")),
            "tls-san+: [192.0.2.100]\n",
        );
        assert_eq!(cluster.verify("s1 a1"), API_LACKS);
        assert_contains(&cluster.says("s1"), "is not valid for 192.0.2.100");
        cluster.issue_api(
            "s1",
            &["192.0.2.11", "10.43.0.1", "api.example.test", "192.0.2.100"],
        );
        assert_eq!(cluster.verify("s1 a1"), NONE);
    });
}

#[test]
fn only_a_server_verifies_the_address_that_it_joins() {
    both(|cluster| {
        cluster
            .files
            .edit(&cluster.config("a1"), "192.0.2.11", "lb.example.test");
        assert_eq!(cluster.verify("s1 a1"), NONE);
        cluster.server("s2", "192.0.2.12", "server: https://lb.example.test:6443\n");
        assert_contains(&cluster.verify("s1 s2").join("\n"), API_LACKS[0]);
        cluster.files.edit(&cluster.config("s2"), "https:", "http:");
        assert_eq!(cluster.verify("s2"), ["error server-url s2 config.yaml"]);
    });
}

#[test]
fn the_service_address_is_of_the_first_range() {
    let cluster = Cluster::new("k3s");
    cluster.issue_api("s1", &["192.0.2.11", "api.example.test", "2001:db8:43::1"]);
    assert_eq!(cluster.verify("s1 a1"), API_LACKS);
    assert_contains(&cluster.says("s1"), "is not valid for 10.43.0.1");
    cluster.configure("s1", "service-cidr: 2001:db8:43::/112,10.43.0.0/16\n");
    assert_eq!(cluster.verify("s1 a1"), NONE);
}

#[test]
fn an_agent_does_not_impose_the_default_domain() {
    let cluster = Cluster::new("k3s");
    cluster.configure("s1", "cluster-domain: example.test\n");
    let mut names = SERVICE_NAMES.to_vec();
    names.pop();
    names.extend([
        "kubernetes.default.svc.example.test",
        "127.0.0.1",
        "192.0.2.11",
        "10.43.0.1",
        "api.example.test",
    ]);
    cluster.issue(
        "s1",
        "server/tls/serving-kube-apiserver",
        0,
        Spec::server("kube-apiserver", &names),
    );
    assert_eq!(cluster.verify("a1 s1"), NONE);
}

#[test]
fn a_token_of_a_reinstalled_server_is_named_and_not_printed() {
    both(|cluster| {
        let former = Cluster::empty("k3s", None).token;
        cluster
            .files
            .edit(&cluster.config("a1"), &cluster.token, "made-up-secret");
        assert_eq!(cluster.verify("s1 a1"), NONE);
        cluster
            .files
            .edit(&cluster.config("a1"), "made-up-secret", &former);
        for paths in ["s1 a1", "a1"] {
            assert_eq!(
                cluster.verify(paths),
                ["error token-pins-other-ca a1 config.yaml"]
            );
            assert!(!cluster.says(paths).contains("made-up-secret"));
        }
    });
}

#[test]
fn a_node_whose_address_or_name_changed() {
    both(|cluster| {
        cluster
            .files
            .edit(&cluster.config("a1"), "192.0.2.21", "192.0.2.22");
        assert_eq!(
            cluster.verify("s1 a1"),
            ["error san-missing a1 serving-kubelet.crt"]
        );
        cluster.files.edit(
            &cluster.config("a1"),
            "192.0.2.22",
            "192.0.2.21\nnode-name: edge",
        );
        assert_eq!(
            cluster.verify("s1 a1"),
            ["error identity-wrong a1 client-kubelet.crt"]
        );
    });
}

#[test]
fn the_supervisors_own_certificate_has_expired() {
    both(|cluster| {
        cluster.listener("s1", Spec::server("k3s", &["127.0.0.1"]).days(-20, -2));
        assert_eq!(
            cluster.verify("s1 a1"),
            ["error cert-expired s1 dynamic-cert.json"]
        );
    });
}

#[test]
fn an_admin_kubeconfig_that_is_stale_or_open_to_all() {
    let (cluster, former) = (Cluster::new("k3s"), Cluster::new("k3s"));
    const ADMIN: &str = "s1/etc/rancher/k3s/k3s.yaml";
    chmod(cluster.files.path(ADMIN), 0o644);
    assert_eq!(cluster.verify("s1"), ["error secret-exposed s1 k3s.yaml"]);
    cluster.files.write(ADMIN, former.files.read(ADMIN));
    assert_eq!(
        cluster.verify("s1"),
        [
            "error trust-mismatch s1 k3s.yaml",
            "error issuer-unknown s1 k3s.yaml"
        ]
    );
}

#[test]
fn an_external_datastore_has_its_own_ca() {
    let (cluster, ca) = (Cluster::new("k3s"), Ca::new("datastore-ca"));
    let files = &cluster.files;
    files.remove(&cluster.at("s1", "server/db"));
    files.write("s1/etc/datastore/ca.crt", ca.cert());
    ca.sign(Spec::client("k3s"))
        .write(files.path("s1/etc/datastore/client"));
    files.write(
        "s1/etc/default/k3s-server",
        "K3S_DATASTORE_ENDPOINT='postgres://k3s:made-up-secret@db.example.test:5432/k3s'\n",
    );
    cluster.configure("s1", "datastore-cafile: /etc/datastore/ca.crt\ndatastore-certfile: /etc/datastore/client.crt\ndatastore-keyfile: /etc/datastore/client.key\n");
    assert_eq!(cluster.verify("s1 a1"), NONE);
    files.write(
        "s1/etc/default/k3s-server",
        "K3S_DATASTORE_ENDPOINT=https://192.0.2.31:2379\n",
    );
    files.write("e1/etc/etcd/ca.crt", ca.cert());
    ca.sign(Spec::peer("e1", &["192.0.2.31"]))
        .write(files.path("e1/etc/etcd/server"));
    files.write(
        "e1/etc/systemd/system/etcd.service",
        "[Service]\nExecStart=/usr/bin/etcd --listen-client-urls=https://192.0.2.31:2379 --advertise-client-urls=https://192.0.2.31:2379 \
         --cert-file=/etc/etcd/server.crt --key-file=/etc/etcd/server.key --trusted-ca-file=/etc/etcd/ca.crt --client-cert-auth\n",
    );
    assert_eq!(cluster.verify("s1 a1 e1"), NONE);
    files.write("s1/etc/datastore/ca.crt", cluster.bundle(0));
    assert_eq!(
        cluster.verify("s1 a1 e1"),
        ["error trust-mismatch s1 ca.crt"]
    );
}

#[test]
fn a_flag_that_is_passed_on_names_a_missing_file() {
    let cluster = Cluster::new("k3s");
    cluster.configure("s1", "kube-apiserver-arg:\n- enable-admission-plugins=NodeRestriction,AlwaysPullImages\n- oidc-issuer-url=https://id.example.test\n- oidc-client-id=k3s\n- oidc-ca-file=/etc/rancher/k3s/oidc.crt\n");
    assert_eq!(cluster.verify("s1"), ["error file-missing s1 config.yaml"]);
    cluster
        .files
        .write("s1/etc/rancher/k3s/oidc.crt", Ca::new("id").cert());
    assert_eq!(cluster.verify("s1"), NONE);
}

#[test]
fn another_data_folder_is_followed() {
    for product in ["k3s", "rke2"] {
        let mut cluster = Cluster::empty(product, None);
        cluster.data = "/srv/data".into();
        let cluster = cluster.filled();
        ["s1", "a1"]
            .iter()
            .for_each(|node| cluster.configure(node, "data-dir: /srv/data\n"));
        assert_eq!(cluster.verify("s1 a1"), NONE);
        cluster.issue(
            "s1",
            "server/tls/etcd/server-client",
            3,
            Spec::peer("etcd-server", &["192.0.2.11"]),
        );
        assert_eq!(
            cluster.verify("s1 a1"),
            ["error san-missing s1 server-client.crt"]
        );
    }
}

#[test]
fn a_server_that_started_a_cluster_of_its_own() {
    both(|cluster| {
        cluster.server("s2", "192.0.2.12", "");
        let other = Cluster::empty(cluster.product, None);
        other.server("s3", "192.0.2.13", "server: https://192.0.2.11:6443\n");
        let found = cluster.verify(&format!("s1 s2 {}", other.files.path("s3").display()));
        assert_contains(&found.join("\n"), "error ca-differs s3 client-ca.crt");
        assert!(found.iter().all(|one| one.contains(" s3 ")), "{found:?}");
    });
}

#[test]
fn the_usual_registries_file_is_read() {
    both(|cluster| {
        let path = cluster
            .config("a1")
            .replace("config.yaml", "registries.yaml");
        cluster.files.write(
            &path,
            "configs: {r.test: {tls: {ca_file: /etc/rancher/gone.crt}}}\n",
        );
        assert_eq!(
            cluster.verify("a1"),
            ["warning file-missing a1 registries.yaml"]
        );
    });
}

#[test]
fn its_rbac_rules_know_the_api_server_by_one_subject() {
    both(|cluster| {
        let tls = cluster.files.files("s1").into_iter();
        let own = Vec::from_iter(tls.filter(|path| path.contains("client-kube-apiserver.")));
        for path in own {
            let path = format!("s1/{}", path.trim_start_matches("s1/"));
            cluster
                .files
                .copy(&path.replace("kube-apiserver", "scheduler"), &path);
        }
        assert_eq!(
            cluster.verify("s1"),
            ["error identity-wrong s1 client-kube-apiserver.crt"]
        );
    });
}

#[test]
fn a_private_registrys_ca_is_missing() {
    both(|cluster| {
        let tls =
            "configs:\n  registry.example.test:\n    tls: {ca_file: /etc/rancher/registry.crt}\n";
        cluster.files.write("a1/etc/rancher/registries.yaml", tls);
        cluster.configure(
            "a1",
            "private-registry: /etc/rancher/registries.yaml
",
        );
        assert_eq!(
            cluster.verify("a1"),
            ["warning file-missing a1 registries.yaml"]
        );
        cluster
            .files
            .write("a1/etc/rancher/registry.crt", Ca::new("registry").cert());
        assert_eq!(cluster.verify("a1"), NONE);
    });
}
