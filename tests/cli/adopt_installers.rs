//! `init --from` follows what the programs use, whatever the files are called.

use crate::foreign::{Foreign, VIP, api_server, kubelet};
use crate::forge::{Ca, base64, key_pair, kubeconfig};
use crate::hard_way::HardWay;
use crate::import_nodes::assert_covers;
use crate::sandbox::{Sandbox, assert_contains};
use crate::{distros_k0s, distros_kops, distros_minikube, distros_rke};

#[track_caller]
fn assert_adopted(sandbox: &Sandbox, ca: &str, old: &str) {
    assert_eq!(
        sandbox.read(&format!("pki/ca/{ca}/ca.crt")),
        sandbox.read(old),
        "{ca}"
    );
}

#[test]
fn the_hard_way_with_openssl() {
    let cluster = HardWay::with_openssl();
    let said = cluster.ok("init --from .");
    for part in [
        "adopted from ./server/var/lib/kubernetes/service-accounts.key",
        "the etcd CA is new, since that etcd serves plain http",
        "the tokens' issuer is \"https://server.k8s.test:6443\"",
    ] {
        assert_contains(&said, part);
    }
    assert_adopted(&cluster, "cluster", "server/var/lib/kubernetes/ca.crt");
    assert_eq!(
        cluster.read("nodes.yaml"),
        "\
cluster:
  endpoint: server.k8s.test:6443
  serviceCIDRs: [10.32.0.0/24]
  dnsDomain: cluster.local
  extraSANs: [kubernetes.default.svc.cluster, api-server.k8s.test]
nodes:
  - name: node-0
    roles: [worker]
    ips: [192.0.2.20]
  - name: server
    roles: [control-plane, etcd]
    ips: [192.0.2.10]
"
    );
    assert_eq!(cluster.findings("issue"), [""; 0]);
    assert_covers(
        &cluster,
        "server/pki/apiserver.crt",
        "server/var/lib/kubernetes/kube-api-server.crt",
    );
    cluster.ok("verify --strict");
}

#[test]
fn the_hard_way_with_cfssl() {
    let cluster = HardWay::with_cfssl();
    assert_eq!(
        cluster.findings("init --from ."),
        ["warning ca-shared", "warning adoption-partial"]
    );
    for ca in ["cluster", "etcd"] {
        assert_adopted(&cluster, ca, "controller-0/etc/etcd/ca.pem");
    }
    assert_contains(
        &cluster.read("nodes.yaml"),
        "endpoint: \"203.0.113.9:6443\"\n  vips: [203.0.113.9]\n",
    );
    cluster.ok("issue");
    for file in ["apiserver", "etcd/server", "etcd/peer"] {
        assert_covers(
            &cluster,
            &format!("controller-1/pki/{file}.crt"),
            "controller-1/etc/etcd/kubernetes.pem",
        );
    }
    assert_covers(
        &cluster,
        "worker-0/pki/kubelet.crt",
        "worker-0/var/lib/kubelet/kubelet.crt",
    );
    cluster.ok("verify");
}

#[test]
fn a_minikube_node() {
    const CERTS: &str = "minikube/var/lib/minikube/certs";
    let cluster = distros_minikube::node();
    assert_eq!(cluster.findings("init --from minikube"), [""; 0]);
    for (ca, stem) in [
        ("cluster", "ca"),
        ("etcd", "etcd/ca"),
        ("front-proxy", "front-proxy-ca"),
    ] {
        assert_adopted(&cluster, ca, &format!("{CERTS}/{stem}.crt"));
    }
    assert_contains(
        &cluster.read("nodes.yaml"),
        "endpoint: control-plane.minikube.internal:8443\n",
    );
    assert_eq!(cluster.findings("issue"), [""; 0]);
    assert_covers(
        &cluster,
        "minikube/pki/apiserver.crt",
        &format!("{CERTS}/apiserver.crt"),
    );
    assert_eq!(
        cluster.read("pki/nodes/minikube/pki/sa.pub"),
        cluster.read(&format!("{CERTS}/sa.pub"))
    );
}

#[test]
fn minikubes_folder_on_the_host_gives_the_clusters_ca_and_not_dockers() {
    const HOME: &str = "host/home/me/.minikube";
    for path in ["host", HOME] {
        let cluster = distros_minikube::host();
        cluster.ok(&format!("init --from {path}"));
        assert_adopted(&cluster, "cluster", &format!("{HOME}/ca.crt"));
        assert_adopted(
            &cluster,
            "front-proxy",
            &format!("{HOME}/proxy-client-ca.crt"),
        );
    }
}

#[test]
fn kops_keeps_its_etcd_and_gets_a_new_front_proxy_ca() {
    const OWN: &str = "cp/srv/kubernetes/kube-apiserver";
    let cluster = distros_kops::cluster();
    let said = cluster.ok("init --from cp --from w1");
    assert_contains(
        &said,
        "apiserver-aggregator-ca.crt was found without its key, so it is new",
    );
    assert_adopted(&cluster, "cluster", "cp/srv/kubernetes/ca.crt");
    assert_adopted(&cluster, "etcd", &format!("{OWN}/etcd-ca.crt"));
    let written = cluster.read("nodes.yaml");
    assert_contains(&written, "endpoint: api.internal.kops.test:443\n");
    assert_contains(
        &written,
        "external:\n    endpoints: [\"https://127.0.0.1:4001\"]\n",
    );
    assert_eq!(cluster.findings("issue"), [""; 0]);
    assert_covers(
        &cluster,
        "cp/pki/apiserver.crt",
        &format!("{OWN}/server.crt"),
    );
    assert_covers(
        &cluster,
        "w1/pki/kubelet.crt",
        "w1/srv/kubernetes/kubelet-server.crt",
    );
}

#[test]
fn k0s_has_kubeadms_file_names_but_gets_no_keys_for_kubeadm() {
    const PKI: &str = "c1/var/lib/k0s/pki";
    let (cluster, _) = distros_k0s::cluster();
    cluster.ok("init --from c1 --from w1");
    assert_adopted(&cluster, "etcd", &format!("{PKI}/etcd/ca.crt"));
    assert_eq!(cluster.findings("issue"), [""; 0]);
    assert_covers(
        &cluster,
        "c1/pki/etcd/peer.crt",
        &format!("{PKI}/etcd/peer.crt"),
    );
    assert!(!cluster.path("pki/nodes/c1/pki/etcd/ca.key").exists());
}

#[test]
fn rke_keeps_its_service_range_and_its_workers_balancer() {
    const SSL: &str = "n11/etc/kubernetes/ssl";
    let (cluster, _) = distros_rke::cluster(&[11]);
    cluster.ok("init --from n11 --from w1");
    assert_adopted(&cluster, "cluster", &format!("{SSL}/kube-ca.pem"));
    let written = cluster.read("nodes.yaml");
    assert_contains(
        &written,
        "localBalancer: \"127.0.0.1:6443\"\n  serviceCIDRs: [10.43.0.0/16]\n",
    );
    assert_contains(&written, "ips: [192.0.2.11]\n");
    cluster.ok("issue");
    assert_covers(
        &cluster,
        "n11/pki/apiserver.crt",
        &format!("{SSL}/kube-apiserver.pem"),
    );
}

#[test]
fn a_key_is_found_by_its_public_half_wherever_it_lies() {
    type Move = fn(&Foreign, &str);
    let moves: [Move; 4] = [
        |c, key| c.write("cp1/pki.bak/2024/root-secret", key),
        |c, key| c.write("keys/first.pem", key),
        |c, key| {
            c.write(
                "keys/keyset.yaml",
                format!("privateMaterial: {}\n", base64(key)),
            )
        },
        |c, key| {
            c.write("cp1/pki/ca.key", key_pair().0);
            c.write("keys/both.pem", key_pair().0 + key);
        },
    ];
    for to_new_place in moves {
        let cluster = Foreign::new();
        cluster.remove("cp1/pki/ca.key");
        cluster.write("keys/other.key", key_pair().0);
        let refusal = cluster.refused("init --from cp1 --from keys");
        assert_contains(
            &refusal,
            "cp1/pki/ca.crt: the key of the cluster CA is not beside its certificate, nor anywhere else",
        );
        to_new_place(&cluster, &cluster.ca.pair.key);
        cluster.ok("init --from cp1 --from keys");
        assert_eq!(cluster.read("pki/ca/cluster/ca.key"), cluster.ca.pair.key);
    }
}

#[test]
fn a_file_with_the_usual_name_that_no_program_uses_is_passed_over() {
    let cluster = Foreign::new();
    for (from, to) in [
        ("ca.crt", "root.crt"),
        ("ca.key", "root.key"),
        ("sa.key", "tokens.key"),
    ] {
        cluster.copy(&format!("cp1/pki/{from}"), &format!("cp1/pki/{to}"));
        for program in ["kube-apiserver", "kube-controller-manager"] {
            let path = format!("cp1/manifests/{program}.yaml");
            cluster.write(
                &path,
                cluster
                    .read(&path)
                    .replace(&format!("pki/{from}"), &format!("pki/{to}")),
            );
        }
    }
    cluster.pair("cp1/pki/ca", &Ca::new("kubernetes").pair);
    cluster.write("cp1/pki/sa.key", key_pair().0);
    let said = cluster.ok("init --from cp1");
    assert_adopted(&cluster, "cluster", "cp1/pki/root.crt");
    assert_contains(&said, "adopted from cp1/pki/tokens.key");
}

#[test]
fn of_a_bundle_the_ca_that_signs_is_adopted_and_the_other_is_named() {
    let (cluster, next) = (Foreign::new(), Ca::new("next"));
    cluster.write("cp1/pki/ca.crt", [next.cert(), cluster.ca.cert()].concat());
    cluster.pair("cp1/pki/next", &next.pair);
    assert_contains(
        &cluster.ok("init --from cp1"),
        "also holds \"CN=next\", which kpki's files will not trust",
    );
    assert_adopted(&cluster, "cluster", "cp2/pki/ca.crt");
}

#[test]
fn separate_server_and_client_cas_are_refused_but_one_stray_certificate_is_not() {
    let (cluster, servers) = (Foreign::new(), Ca::new("servers"));
    cluster.pair("cp1/pki/servers", &servers.pair);
    cluster.pair("cp1/pki/apiserver", &servers.sign(api_server(&["cp1"])));
    cluster.ok("init --from cp1 --dir stray");
    for file in ["admin", "kubelet", "controller-manager", "scheduler"] {
        cluster.edit(
            &format!("cp1/{file}.conf"),
            &base64(cluster.ca.cert()),
            &base64(servers.cert()),
        );
    }
    cluster.edit(
        "cp1/manifests/kube-controller-manager.yaml",
        "root-ca-file=/etc/kubernetes/pki/ca",
        "root-ca-file=/etc/kubernetes/pki/servers",
    );
    assert_contains(
        &cluster.refused("init --from cp1"),
        "whose separate server and client CAs a kpki store cannot represent",
    );
}

#[test]
fn separate_cas_are_refused_where_only_a_client_shows_them() {
    let (cluster, clients) = (Foreign::new(), Ca::new("clients"));
    cluster.write("w1/pki/ca.key", &cluster.ca.pair.key);
    cluster.pair("w1/pki/clients", &clients.pair);
    cluster.write(
        "w1/kubelet.conf",
        kubeconfig(VIP, cluster.ca.cert(), &clients.sign(kubelet("w1"))),
    );
    assert_contains(
        &cluster.refused("init --from w1"),
        "w1/pki/clients.crt: this is a cluster whose separate server and client CAs",
    );
}

#[test]
fn an_etcd_whose_peers_have_their_own_ca_is_left_as_it_is() {
    let (cluster, peers) = (Foreign::new(), Ca::new("peers"));
    cluster.pair("cp1/pki/etcd/peers", &peers.pair);
    cluster.edit(
        "cp1/manifests/etcd.yaml",
        "peer-trusted-ca-file=/etc/kubernetes/pki/etcd/ca",
        "peer-trusted-ca-file=/etc/kubernetes/pki/etcd/peers",
    );
    assert_contains(
        &cluster.ok("init --from cp1"),
        "peers.crt is a separate CA for etcd's peers",
    );
    cluster.ok("issue");
    assert!(!cluster.path("pki/nodes/cp1/etcd.env").exists());
}

#[test]
fn nodes_of_two_clusters_are_refused() {
    let (cluster, other) = (Foreign::new(), Foreign::new());
    let refusal = cluster.refused(&format!(
        "init --from cp1 --from {}",
        other.path("cp2").display()
    ));
    assert_contains(&refusal, "this differs from the cluster CA in");
}
