//! etcd as Linux distributions package it, and Kubernetes the Hard Way.

use crate::forge::{Spec, chmod};
use crate::roots::{CLEAN, Roots, serving, split};

/// Where each package has its unit and its variables, and the lines of that unit which matter.
const PACKAGES: [(&str, &str, &str); 3] = [
    // Debian and Ubuntu.
    (
        "lib",
        "etc/default/etcd",
        "Environment=DAEMON_ARGS=\nEnvironment=ETCD_NAME=%H\nEnvironmentFile=-/etc/default/%p\nExecStart=/usr/bin/etcd $DAEMON_ARGS",
    ),
    // Fedora.
    (
        "usr/lib",
        "etc/etcd/etcd.conf",
        "EnvironmentFile=-/etc/etcd/etcd.conf\nExecStart=/bin/bash -c \"GOMAXPROCS=$(nproc) /usr/bin/etcd\"",
    ),
    // SUSE.
    (
        "usr/lib",
        "etc/sysconfig/etcd",
        "EnvironmentFile=-/etc/sysconfig/etcd\nExecStart=/bin/bash -c \"GOMAXPROCS=$(nproc) /usr/sbin/etcd $ETCD_OPTIONS\"",
    ),
];
const STOCK: &str = "ETCD_NAME=\"default\"\nETCD_LISTEN_CLIENT_URLS=\"http://localhost:2379\"\nETCD_ADVERTISE_CLIENT_URLS=\"http://localhost:2379\"\n#ETCD_CERT_FILE=\"\"\n";

fn member() -> Roots {
    let roots = Roots::new();
    roots.write("e1/etc/hostname", "e1\n");
    roots.write("e1/etc/etcd/ca.crt", roots.etcd_ca.cert());
    roots.pair(
        "e1/etc/etcd/e1",
        &roots.etcd_ca.sign(Spec::peer("e1", &["192.0.2.31"])),
    );
    roots
}

fn package(folder: &str, unit: &str) -> Roots {
    let roots = member();
    roots.write(
        &format!("e1/{folder}/systemd/system/etcd.service"),
        format!("[Service]\nType=notify\n{unit}\n"),
    );
    roots
}

fn variables() -> String {
    let tls = |prefix| {
        format!(
            "{prefix}CERT_FILE=/etc/etcd/e1.crt\n{prefix}KEY_FILE=/etc/etcd/e1.key\n{prefix}TRUSTED_CA_FILE=/etc/etcd/ca.crt\n{prefix}CLIENT_CERT_AUTH=true\n"
        )
    };
    "ETCD_LISTEN_CLIENT_URLS=https://192.0.2.31:2379\nETCD_ADVERTISE_CLIENT_URLS=https://192.0.2.31:2379\nETCD_LISTEN_PEER_URLS=https://192.0.2.31:2380\n\
     ETCD_INITIAL_ADVERTISE_PEER_URLS=https://192.0.2.31:2380\nETCD_INITIAL_CLUSTER=e1=https://192.0.2.31:2380\n".to_owned()
        + &tls("ETCD_")
        + &tls("ETCD_PEER_")
}

#[test]
fn each_packages_unit_is_read_with_its_variables() {
    for (folder, file, unit) in PACKAGES {
        let (roots, file) = (package(folder, unit), format!("e1/{file}"));
        roots.write(&file, STOCK);
        assert_eq!(roots.verify("e1"), CLEAN, "{file}");
        let name = if unit.contains("%H") {
            ""
        } else {
            "ETCD_NAME=e1\n"
        };
        roots.write(&file, variables() + name);
        assert_eq!(roots.verify("e1"), CLEAN, "{file}");
        roots.edit(&file, "e1.key", "member.key");
        assert_eq!(roots.verify("e1"), [format!("error file-missing {file}:7")]);
    }
}

#[test]
fn debians_member_is_named_after_its_host() {
    let (folder, file, unit) = PACKAGES[0];
    let roots = package(folder, unit);
    roots.write(
        &format!("e1/{file}"),
        variables().replace("=e1=", "=infra1="),
    );
    assert_eq!(
        roots.findings("verify e1"),
        ["error etcd-member-unlisted e1"]
    );
}

#[test]
fn red_hats_unit_for_etcd_3_3_repeats_its_variables_as_flags() {
    let unit = r#"EnvironmentFile=-/etc/etcd/etcd.conf
ExecStart=/bin/bash -c "GOMAXPROCS=$(nproc) /usr/bin/etcd --name=\"${ETCD_NAME}\" --listen-client-urls=\"${ETCD_LISTEN_CLIENT_URLS}\"""#;
    let roots = package("usr/lib", unit);
    roots.write("e1/etc/etcd/etcd.conf", variables() + "ETCD_NAME=e1\n");
    assert_eq!(
        roots.verify("e1"),
        [
            "warning setting-conflict e1/etc/etcd/etcd.conf:1",
            "warning setting-conflict e1/etc/etcd/etcd.conf:14",
        ]
    );
}

#[test]
fn alpines_configuration_file_is_read_without_a_unit() {
    let roots = member();
    let tls = "{cert-file: /etc/etcd/e1.crt, key-file: /etc/etcd/e1.key, trusted-ca-file: /etc/etcd/ca.crt, client-cert-auth: true}";
    roots.write("e1/etc/etcd/conf.yml", format!(
        "name: e1\nlisten-client-urls: https://192.0.2.31:2379\nadvertise-client-urls: https://192.0.2.31:2379\nclient-transport-security: {tls}\n"
    ));
    assert_eq!(roots.verify("e1"), CLEAN);
    roots.edit(
        "e1/etc/etcd/conf.yml",
        "advertise-client-urls: https://192.0.2.31",
        "advertise-client-urls: https://192.0.2.32",
    );
    assert_eq!(roots.verify("e1"), ["error san-missing e1/etc/etcd/e1.crt"]);
}

/// One CA, and one pair for the API server and etcd.
fn hard_way_with_cfssl() -> Roots {
    let (roots, home) = (Roots::new(), "/var/lib/kubernetes");
    let names = "10.32.0.1 192.0.2.10 127.0.0.1 kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster kubernetes.svc.cluster.local";
    let pair = roots
        .ca
        .sign(Spec::peer("kubernetes", &split(names)).group("Kubernetes"));
    for folder in ["c0/etc/etcd", &format!("c0{home}")] {
        roots.write(&format!("{folder}/ca.pem"), roots.ca.cert());
        pair.write_pem(roots.path(&format!("{folder}/kubernetes")));
    }
    chmod(roots.path("c0/etc/etcd"), 0o700);
    roots.ca.pair.write_pem(roots.path(&format!("c0{home}/ca")));
    roots
        .ca
        .sign(Spec::peer("service-accounts", &[]))
        .write_pem(roots.path(&format!("c0{home}/service-account")));
    let tls = |prefix| {
        format!(
            "--{prefix}cert-file=/etc/etcd/kubernetes.pem --{prefix}key-file=/etc/etcd/kubernetes-key.pem --{prefix}trusted-ca-file=/etc/etcd/ca.pem --{prefix}client-cert-auth"
        )
    };
    roots.unit("c0", "etcd", &format!(
        "/usr/local/bin/etcd --name c0 {} {} --initial-advertise-peer-urls https://192.0.2.10:2380 --listen-peer-urls https://192.0.2.10:2380
         --listen-client-urls https://192.0.2.10:2379,https://127.0.0.1:2379 --advertise-client-urls https://192.0.2.10:2379 --initial-cluster c0=https://192.0.2.10:2380",
        tls(""), tls("peer-")
    ), "");
    let command = "/usr/local/bin/kube-apiserver --advertise-address=192.0.2.10 --authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --client-ca-file=HOME/ca.pem
         --etcd-cafile=HOME/ca.pem --etcd-certfile=HOME/kubernetes.pem --etcd-keyfile=HOME/kubernetes-key.pem --etcd-servers=https://192.0.2.10:2379
         --kubelet-certificate-authority=HOME/ca.pem --kubelet-client-certificate=HOME/kubernetes.pem --kubelet-client-key=HOME/kubernetes-key.pem --service-account-issuer=https://192.0.2.10:6443
         --service-account-key-file=HOME/service-account.pem --service-account-signing-key-file=HOME/service-account-key.pem --service-cluster-ip-range=10.32.0.0/24 --tls-cert-file=HOME/kubernetes.pem --tls-private-key-file=HOME/kubernetes-key.pem";
    roots.unit("c0", "kube-apiserver", &command.replace("HOME", home), "");
    roots
}

#[test]
fn the_hard_ways_single_ca_is_a_warning() {
    let roots = hard_way_with_cfssl();
    assert_eq!(roots.verify("c0"), ["warning ca-shared c0/etc/etcd/ca.pem"]);
}

#[test]
fn the_hard_ways_files_are_paired_without_their_units() {
    let roots = Roots::new();
    for folder in ["server/etc/etcd", "server/var/lib/kubernetes"] {
        roots.write(&format!("{folder}/ca.crt"), roots.ca.cert());
        roots.pair(
            &format!("{folder}/kube-api-server"),
            &roots.ca.sign(serving("10.32.0.1 127.0.0.1")),
        );
    }
    let stem = "server/var/lib/kubernetes/service-accounts";
    roots.pair(stem, &roots.ca.sign(Spec::client("service-accounts")));
    assert_eq!(roots.verify("server"), CLEAN);
    roots.remove(&format!("{stem}.key"));
    assert_eq!(
        roots.verify("server"),
        [format!("error file-missing {stem}.key")]
    );
}
