//! kubeadm with its configuration file, and Kubespray, which runs it.

use crate::forge::{Ca, Spec, chmod};
use crate::roots::{CLEAN, KUBEADM, Kubeadm, Roots, pod, serving, split};

const CONFIG: &str = "cp1/etc/kubernetes/kubeadm-config.yaml";
const SERVING: &str = "error san-missing cp1/etc/kubernetes/pki/apiserver.crt";

fn kubeadm() -> Roots {
    let roots = Roots::new();
    roots.init("cp1", "192.0.2.11", KUBEADM);
    roots.join("w1", KUBEADM);
    roots.write(
        CONFIG,
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nlocalAPIEndpoint: {advertiseAddress: 192.0.2.11}\n---\n\
         apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncontrolPlaneEndpoint: 192.0.2.5:6443\napiServer: {certSANs: [cp1]}\n\
         etcd: {local: {serverCertSANs: [localhost], peerCertSANs: ['::1']}}\nnetworking: {podSubnet: 10.244.0.0/16}\n---\n\
         apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ncgroupDriver: systemd\n",
    );
    roots
}

/// As kubeadm prints it: the SHA-256 of the CA's public key.
fn join_config(roots: &Roots, ca_file: &str, endpoint: &str) -> String {
    let hash = roots.certificate(ca_file, |ca| {
        ring::digest::digest(&ring::digest::SHA256, ca.public_key().raw)
    });
    let hash: String = hash
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    format!(
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: JoinConfiguration\ndiscovery:\n  bootstrapToken:\n    apiServerEndpoint: {endpoint}\n    \
         token: abcdef.0123456789abcdef\n    caCertHashes: ['sha256:{hash}']\n"
    )
}

#[test]
fn the_configuration_asks_for_names_that_the_certificates_lack() {
    assert_eq!(kubeadm().verify("cp1 w1"), CLEAN);
    for (from, to, finding) in [
        ("[cp1]", "[cp1, api.example.test]", SERVING),
        ("192.0.2.5:6443", "api.example.test:6443", SERVING),
        (
            "podSubnet: 10.244.0.0/16",
            "serviceSubnet: 10.100.0.0/16",
            SERVING,
        ),
        (
            "[localhost]",
            "[etcd.example.test]",
            "error san-missing cp1/etc/kubernetes/pki/etcd/server.crt",
        ),
        (
            "['::1']",
            "[192.0.2.111]",
            "error san-missing cp1/etc/kubernetes/pki/etcd/peer.crt",
        ),
    ] {
        let roots = kubeadm();
        roots.edit(CONFIG, from, to);
        assert_eq!(roots.verify("cp1 w1"), [finding], "{to}");
    }
}

#[test]
fn the_configuration_gives_the_domain_and_the_default_service_range() {
    let roots = kubeadm();
    for part in ["etc/kubernetes/manifests", "etc/systemd", "var/lib/kubelet"] {
        roots.remove(&format!("cp1/{part}"));
    }
    assert_eq!(roots.verify("cp1"), CLEAN);
    roots.edit(
        CONFIG,
        "podSubnet: 10.244.0.0/16",
        "dnsDomain: example.test",
    );
    assert_eq!(roots.verify("cp1"), [SERVING.replace("error", "warning")]);
    roots.edit(CONFIG, "example.test", "cluster.local");
    roots.pair(
        "cp1/etc/kubernetes/pki/apiserver",
        &roots.ca.sign(serving("cp1 192.0.2.11 192.0.2.5")),
    );
    assert_eq!(roots.verify("cp1"), [SERVING]);
}

#[test]
fn a_configuration_in_a_home_folder_may_be_a_draft() {
    let roots = kubeadm();
    let draft = "kind: ClusterConfiguration\napiServer: {certSANs: [later.test]}\n";
    roots.write("cp1/root/kubeadm-new.yaml", draft);
    assert_eq!(roots.verify("cp1"), [SERVING.replace("error", "warning")]);
}

#[test]
fn a_join_configuration_pins_the_ca_and_dials_a_name() {
    let (roots, path) = (kubeadm(), "w1/root/kubeadm-join.yaml");
    let join = |ca: &str, endpoint| {
        roots.write(
            path,
            join_config(&roots, &format!("cp1/etc/kubernetes/pki/{ca}"), endpoint),
        );
        roots.verify("cp1 w1")
    };
    assert_eq!(join("ca.crt", "192.0.2.5:6443"), CLEAN);
    assert_eq!(join("ca.crt", "api.example.test:6443"), [SERVING]);
    assert_eq!(
        join("etcd/ca.crt", "192.0.2.5:6443"),
        [format!("warning token-pins-other-ca {path}:7")]
    );
}

#[test]
fn only_kubeadms_own_names_make_a_folder_kubeadms() {
    let roots = kubeadm();
    let pki = "cp1/etc/kubernetes/pki";
    roots.remove("cp1/etc/kubernetes/manifests");
    for extension in ["crt", "key"] {
        roots.copy(
            &format!("{pki}/apiserver.{extension}"),
            &format!("{pki}/server.{extension}"),
        );
        roots.remove(&format!("{pki}/apiserver.{extension}"));
    }
    assert_eq!(roots.verify(pki), [format!("note not-understood {pki}")]);
    assert_eq!(
        roots.verify("cp1/etc/kubernetes"),
        [
            "error file-missing cp1/etc/kubernetes/pki/apiserver.crt",
            "error file-missing cp1/etc/kubernetes/pki/apiserver.key",
            "note not-understood cp1/etc/kubernetes",
        ]
    );
}

const SSL: &str = "/etc/ssl/etcd/ssl";
const MEMBERS: [(&str, &str); 2] = [("node1", "192.0.2.11"), ("node2", "192.0.2.12")];
const KUBESPRAY: Kubeadm = Kubeadm {
    pki: "/etc/kubernetes/ssl",
    endpoint: "https://localhost:6443",
    service_range: "10.233.0.0/18",
    sans: "10.233.0.1 localhost 127.0.0.1 lb-apiserver.kubernetes.local node1 node2 192.0.2.11 192.0.2.12",
};

fn member(name: &str) -> Spec {
    Spec::peer(
        &format!("etcd-{name}"),
        &split("localhost node1 node2 192.0.2.11 192.0.2.12 127.0.0.1"),
    )
}

/// The first member makes every pair, and each member gets them all.
fn etcd_on_the_hosts(roots: &Roots) {
    roots.etcd_ca.pair.write_pem(roots.path("made/ca"));
    for name in
        split("member-node1 member-node2 admin-node1 admin-node2 node-node1 node-node2 node-node3")
    {
        roots
            .etcd_ca
            .sign(member(name))
            .write_pem(roots.path(&format!("made/{name}")));
        chmod(roots.path(&format!("made/{name}-key.pem")), 0o640);
    }
    for (node, ip) in MEMBERS {
        roots.copy("made", &format!("{node}{SSL}"));
        chmod(roots.path(&format!("{node}{SSL}")), 0o700);
        let tls = |prefix| {
            format!(
                "{prefix}TRUSTED_CA_FILE={SSL}/ca.pem\n{prefix}CERT_FILE={SSL}/member-{node}.pem\n{prefix}KEY_FILE={SSL}/member-{node}-key.pem\n{prefix}CLIENT_CERT_AUTH=true\n"
            )
        };
        roots.write(&format!("{node}/etc/etcd.env"), tls("ETCD_") + &tls("ETCD_PEER_") + &format!(
            "ETCD_NAME={node}\nETCD_PROXY=off\nETCD_METRICS=basic\nETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK=True\nETCD_ADVERTISE_CLIENT_URLS=https://{ip}:2379\n\
             ETCD_INITIAL_ADVERTISE_PEER_URLS=https://{ip}:2380\nETCD_LISTEN_CLIENT_URLS=https://{ip}:2379,https://127.0.0.1:2379\nETCD_LISTEN_PEER_URLS=https://{ip}:2380\n\
             ETCD_INITIAL_CLUSTER=node1=https://192.0.2.11:2380,node2=https://192.0.2.12:2380\nETCDCTL_ENDPOINTS=https://127.0.0.1:2379\nETCDCTL_CACERT={SSL}/ca.pem\n\
             ETCDCTL_KEY={SSL}/admin-{node}-key.pem\nETCDCTL_CERT={SSL}/admin-{node}.pem\n"
        ));
        roots.unit(
            node,
            "etcd",
            "/usr/local/bin/etcd",
            "User=root\nEnvironmentFile=/etc/etcd.env",
        );
    }
}

fn kubespray() -> Roots {
    let roots = Roots::new();
    etcd_on_the_hosts(&roots);
    for (node, ip) in MEMBERS {
        let home = format!("{node}/etc/kubernetes");
        roots.init(node, ip, KUBESPRAY);
        for stacked in split(
            "manifests/etcd.yaml ssl/etcd ssl/apiserver-etcd-client.crt ssl/apiserver-etcd-client.key",
        ) {
            roots.remove(&format!("{home}/{stacked}"));
        }
        roots.link(&format!("{home}/pki"), KUBESPRAY.pki);
        for (from, to) in [
            ("/etc/kubernetes/ssl/etcd/ca.crt", format!("{SSL}/ca.pem")),
            (
                "/etc/kubernetes/ssl/apiserver-etcd-client.crt",
                format!("{SSL}/node-{node}.pem"),
            ),
            (
                "/etc/kubernetes/ssl/apiserver-etcd-client.key",
                format!("{SSL}/node-{node}-key.pem"),
            ),
            (
                "https://127.0.0.1:2379",
                "https://192.0.2.11:2379,https://192.0.2.12:2379".into(),
            ),
            (
                "  volumes:\n",
                format!(
                    "    - {{name: etcd, mountPath: {SSL}}}\n  volumes:\n  - {{name: etcd, hostPath: {{path: {SSL}}}}}\n"
                ),
            ),
        ] {
            roots.edit(&format!("{home}/manifests/kube-apiserver.yaml"), from, &to);
        }
        roots.write(&format!("{home}/kubeadm-config.yaml"), format!(
            "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncontrolPlaneEndpoint: {ip}:6443\ncertificatesDir: /etc/kubernetes/ssl\n\
             etcd:\n  external: {{endpoints: ['https://192.0.2.11:2379', 'https://192.0.2.12:2379'], caFile: {SSL}/ca.pem, certFile: {SSL}/node-{node}.pem, keyFile: {SSL}/node-{node}-key.pem}}\n\
             networking: {{dnsDomain: cluster.local, serviceSubnet: 10.233.0.0/18}}\napiServer:\n  certSANs: [{}]\n",
            KUBESPRAY.sans.replace(' ', ", ")
        ));
    }
    roots.join("node3", KUBESPRAY);
    let join = join_config(&roots, "node1/etc/kubernetes/ssl/ca.crt", "192.0.2.11:6443");
    roots.write("node2/etc/kubernetes/kubeadm-controlplane.yaml", &join);
    roots.write("node3/etc/kubernetes/kubeadm-client.conf", &join);
    let balancer =
        pod("docker.io/library/nginx:1.28", "", "/etc/nginx").replace("\n    command:", "-proxy");
    roots.write("node3/etc/kubernetes/manifests/nginx-proxy.yml", balancer);
    for (from, to) in [
        ("ca.pem", "ca_cert.crt"),
        ("node-node3.pem", "cert.crt"),
        ("node-node3-key.pem", "key.pem"),
    ] {
        for to in [
            format!("node3{SSL}/{from}"),
            format!("node3/etc/cilium/certs/{to}"),
        ] {
            roots.write(&to, roots.read(&format!("made/{from}")));
        }
    }
    roots
}

const NODES: &str = "node1 node2 node3";

#[test]
fn a_sound_kubespray_cluster_has_no_finding_with_or_without_its_manifests() {
    let roots = kubespray();
    assert_eq!(roots.verify(NODES), CLEAN);
    for part in ["etc/kubernetes/manifests", "etc/etcd.env", "etc/systemd"] {
        roots.remove(&format!("node2/{part}"));
    }
    assert_eq!(roots.verify(NODES), CLEAN);
    roots.remove(&format!("node2{SSL}/node-node2-key.pem"));
    assert_eq!(
        roots.findings(&format!("verify {NODES}")),
        ["error file-missing node2"]
    );
}

#[test]
fn kubesprays_folder_for_etcd_is_understood_under_any_host_name() {
    let roots = kubespray();
    roots.copy(&format!("node1{SSL}"), &format!("host{SSL}"));
    chmod(roots.path(&format!("host{SSL}")), 0o700);
    assert_eq!(roots.verify("host"), CLEAN);
}

#[test]
fn a_certificate_without_the_name_of_kubesprays_local_balancer() {
    let roots = kubespray();
    let stem = "node2/etc/kubernetes/ssl/apiserver";
    roots.pair(
        stem,
        &roots
            .ca
            .sign(serving(&KUBESPRAY.sans.replace("localhost", ""))),
    );
    assert_eq!(
        roots.verify(NODES),
        [format!("error san-missing {stem}.crt")]
    );
}

#[test]
fn a_network_plugin_that_kept_its_pair_from_an_earlier_etcd_ca() {
    let (roots, stale) = (kubespray(), Ca::new("etcd-ca").sign(member("node-node3")));
    roots.write("node3/etc/cilium/certs/cert.crt", stale.cert);
    roots.write("node3/etc/cilium/certs/key.pem", stale.key);
    assert_eq!(
        roots.verify(NODES),
        ["error issuer-unknown node3/etc/cilium/certs/cert.crt"]
    );
}
