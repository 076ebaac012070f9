//! `import` of nodes' own files, and the inventory that `init --from` writes.

use crate::foreign::{CONTROL_PLANE, Foreign, api_server};
use crate::forge::Spec;
use crate::hard_way::HardWay;
use crate::sandbox::{Sandbox, assert_contains};

const KUBEADM: &str = "\
cluster:
  endpoint: \"192.0.2.5:6443\"
  vips: [192.0.2.5]
  serviceCIDRs: [10.96.0.0/12]
  dnsDomain: cluster.local
nodes:
  - name: cp1
    roles: [control-plane, etcd]
    ips: [192.0.2.11]
  - name: cp2
    roles: [control-plane, etcd]
    ips: [192.0.2.12]
  - name: cp3
    roles: [control-plane, etcd]
    ips: [192.0.2.13]
  - name: w1
    roles: [worker]
";

#[track_caller]
pub fn assert_covers(sandbox: &Sandbox, new: &str, old: &str) {
    let mut lost = sandbox.sans(old);
    let kept = sandbox.sans(&format!("pki/nodes/{new}"));
    lost.retain(|san| !kept.iter().any(|own| own.eq_ignore_ascii_case(san)));
    assert_eq!(lost, [""; 0], "{new} lacks names of {old}");
}

#[test]
fn a_folder_of_nodes_and_its_nodes_one_by_one_give_the_same_inventory() {
    let cluster = Foreign::new();
    assert_eq!(cluster.ok("import cp1 cp2 cp3 w1"), KUBEADM);
    assert_eq!(cluster.ok("import . cp2"), KUBEADM);
    assert_eq!(cluster.findings("import ."), ["warning node-no-address w1"]);
    assert_eq!(
        cluster.json("import .")["findings"][0]["message"],
        "the kubelet's certificate on w1 has no IP SAN, because the node has no IP address"
    );
}

#[test]
fn a_nodes_name_comes_from_its_kubelet_and_not_from_its_folder() {
    let cluster = Foreign::new();
    cluster.copy("cp1", "backups/monday/etc/kubernetes");
    assert_contains(&cluster.ok("import backups/monday"), "- name: cp1\n");
    assert_contains(
        &cluster.refused("import backups/monday cp1"),
        "cp1: these are the files of cp1, as are those in backups/monday",
    );
}

#[test]
fn a_name_in_one_certificate_is_that_nodes_and_one_in_several_is_the_clusters() {
    let cluster = Foreign::new();
    for (node, ip) in CONTROL_PLANE {
        let (floating, fqdn) = (
            ip.replace("192.0.2", "203.0.113"),
            format!("{node}.example.test"),
        );
        let hosts = [
            node,
            ip,
            "192.0.2.5",
            &floating,
            &fqdn,
            "*.api.example.test",
            "198.51.100.7",
        ];
        cluster.pair(
            &format!("{node}/pki/apiserver"),
            &cluster.ca.sign(api_server(&hosts)),
        );
        let member = Spec::peer(node, &[node, ip, "etcd.example.test"]);
        cluster.pair(
            &format!("{node}/pki/etcd/server"),
            &cluster.etcd_ca.sign(member),
        );
    }
    cluster.ok("init --from cp1 --from cp2 --from cp3");
    let written = cluster.read("nodes.yaml");
    for part in [
        "extraSANs: [\"*.api.example.test\", 198.51.100.7]\n",
        "etcd:\n  extraSANs: [etcd.example.test]\n",
        "ips: [192.0.2.12, 203.0.113.12]\n    hostnames: [cp2.example.test]\n",
    ] {
        assert_contains(&written, part);
    }
    assert_eq!(cluster.findings("issue"), [""; 0]);
    for (node, _) in CONTROL_PLANE {
        for file in ["apiserver", "etcd/server", "etcd/peer"] {
            let file = format!("{node}/pki/{file}.crt");
            assert_covers(&cluster, &file, &file);
        }
    }
    cluster.ok("verify --strict");
}

#[test]
fn what_is_dialed_is_covered_though_the_old_certificate_lacks_it() {
    let cluster = Foreign::new();
    cluster.edit("w1/kubelet.conf", "192.0.2.5:6443", "api.example.test:443");
    let written = cluster.ok("import cp1 w1");
    assert_contains(&written, "extraSANs: [api.example.test]\n");
}

#[test]
fn a_kubeconfig_of_another_cluster_adds_nothing() {
    let (cluster, other) = (Foreign::new(), Foreign::new());
    let foreign = other
        .read("cp1/admin.conf")
        .replace("192.0.2.5", "198.51.100.5");
    cluster.write("cp1/staging.conf", foreign);
    assert_eq!(cluster.ok("import cp1 cp2 cp3 w1"), KUBEADM);
    assert_contains(
        &cluster.refused(&format!("import cp1 {}", other.path("cp2").display())),
        "cp2/pki/ca.crt: this differs from the cluster CA in cp1/pki/ca.crt",
    );
}

#[test]
fn from_certificates_alone_each_guess_is_told() {
    let cluster = Foreign::new();
    let run = cluster.run("import cp1/pki").expect(0);
    assert_eq!(
        run.stdout,
        KUBEADM
            .split("  - name: cp2")
            .next()
            .unwrap()
            .replace("  endpoint: \"192.0.2.5:6443\"\n", "")
    );
    for guess in [
        "10.96.0.0/12 is inferred from the API server's certificate",
        "is in none of the node's settings, so 192.0.2.11 is assumed",
        "kpki assumes 192.0.2.5, the only address in the API server's certificate that belongs to no node",
    ] {
        assert_contains(&run.stderr, guess);
    }
}

#[test]
fn another_source_fills_gaps_and_overrides_guesses() {
    let cluster = Foreign::new();
    cluster.write("more.yaml", "cluster: {serviceCIDRs: 10.96.0.0/16, endpoint: 192.0.2.5}\nnodes: [{name: cp1, ips: 192.0.2.11}, {name: w1, ips: 192.0.2.21}]\n");
    let command = "import cp1/pki w1 more.yaml";
    assert_eq!(cluster.findings(command), [""; 0]);
    let written = cluster.ok(command);
    assert_contains(&written, "serviceCIDRs: [10.96.0.0/16]\n");
    assert_contains(
        &written,
        "- name: w1\n    roles: [worker]\n    ips: [192.0.2.21]\n",
    );
}

#[test]
fn kpkis_own_folders_give_their_inventory_back() {
    let inventory = "\
cluster:
  endpoint: api.example.test:443
  localBalancer: localhost:7443
  serviceCIDRs: [10.100.0.0/20, \"fd00:10::/112\"]
  dnsDomain: corp.test
  extraSANs: [198.51.100.7]
  apiPort: 8443
  installDir: /opt/k8s
  etcdClients: [calico]
etcd:
  clientPort: 4001
  peerPort: 7001
nodes:
  - name: cp1
    roles: [control-plane]
    ips: [192.0.2.11, \"2001:db8::11\"]
    hostnames: [cp1.example.test]
  - name: e1
    roles: [etcd]
    ips: [192.0.2.31]
  - name: w1
    roles: [worker]
    ips: [192.0.2.21, 203.0.113.21]
";
    let sandbox = Sandbox::issued(inventory);
    assert_eq!(sandbox.ok("import pki"), inventory);
    assert_eq!(sandbox.findings("import pki/nodes"), [""; 0]);
    sandbox.ok("init --from pki --dir second");
    for ca in ["cluster", "etcd", "front-proxy"] {
        let read = |store| sandbox.read(&format!("{store}/ca/{ca}/ca.crt"));
        assert_eq!(read("second"), read("pki"), "{ca}");
    }
}

#[test]
fn an_etcd_that_is_in_none_of_the_files_is_external() {
    let cluster = Foreign::new();
    for file in [
        "manifests/etcd.yaml",
        "pki/etcd/server.crt",
        "pki/etcd/peer.crt",
        "pki/etcd/peer.key",
    ] {
        cluster.remove(&format!("cp1/{file}"));
    }
    cluster.edit(
        "cp1/manifests/kube-apiserver.yaml",
        "127.0.0.1:2379",
        "192.0.2.31:2379",
    );
    assert_eq!(cluster.findings("import cp1"), ["warning value-guessed"]);
    assert_contains(
        &cluster.ok("import cp1"),
        "external:\n    endpoints: [\"https://192.0.2.31:2379\"]\n    caFile: /etc/kubernetes/pki/etcd/ca.crt\n",
    );
}

#[test]
fn an_external_etcd_may_be_plain_or_a_socket() {
    for url in ["http://192.0.2.31:2379", "unix:///run/kine.sock"] {
        let cluster = HardWay::with_openssl();
        let units = "server/etc/systemd/system";
        cluster.remove(&format!("{units}/etcd.service"));
        cluster.edit(
            &format!("{units}/kube-apiserver.service"),
            "http://127.0.0.1:2379",
            url,
        );
        cluster.ok("init --from server");
        cluster.ok("issue");
        let flags = cluster.read("pki/nodes/server/kube-apiserver.flags");
        assert_contains(&flags, &format!("--etcd-servers={url}\n"));
    }
}

#[test]
fn the_names_in_kubeadms_configuration_are_kept() {
    let cluster = Foreign::new();
    let config = "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer: {certSANs: [next.example.test]}\n";
    cluster.write("cp1/kubeadm-config.yaml", config);
    assert_contains(
        &cluster.ok("import cp1"),
        "extraSANs: [next.example.test]\n",
    );
}

#[test]
fn the_service_address_in_etcds_certificate_is_not_taken_for_the_nodes() {
    let cluster = Foreign::new();
    let hosts = ["kubernetes.default", "10.96.0.1", "cp1", "192.0.2.11"];
    let member = cluster.etcd_ca.sign(Spec::peer("cp1", &hosts));
    for stem in ["server", "peer"] {
        cluster.pair(&format!("cp1/pki/etcd/{stem}"), &member);
    }
    assert_contains(&cluster.ok("import cp1/pki"), "    ips: [192.0.2.11]\n");
}

#[test]
fn the_addresses_in_a_shared_certificate_are_not_dealt_out_at_random() {
    let cluster = HardWay::with_cfssl();
    for node in ["controller-0", "controller-1"] {
        cluster.remove(&format!("{node}/etc/systemd"));
    }
    assert_contains(
        &cluster.refused("import ."),
        "gives an IP address for controller-0",
    );
}

#[test]
fn members_whose_files_were_not_given_are_named() {
    let run = HardWay::with_cfssl().run("import controller-0").expect(0);
    assert_contains(
        &run.stderr,
        "warning[host-left-out]: etcd has members at 192.0.2.11,",
    );
}

#[test]
fn a_workers_address_in_the_api_servers_certificate_is_left_out_and_named() {
    let cluster = HardWay::with_cfssl();
    let shared = cluster.ca.sign(api_server(&["192.0.2.10", "192.0.2.20"]));
    shared.write_pem(cluster.path("controller-0/var/lib/kubernetes/kubernetes"));
    let run = cluster.run("import .").expect(0);
    assert_contains(
        &run.stderr,
        "the API server's certificate is valid for 192.0.2.20,",
    );
    assert_contains(&run.stdout, "ips: [192.0.2.20, 203.0.113.20]");
}

#[test]
fn a_control_plane_node_with_no_address_anywhere_is_refused_with_a_cure() {
    let cluster = HardWay::with_openssl();
    cluster.remove("server/etc/hosts");
    assert_contains(
        &cluster.refused("import server"),
        "write `nodes: [{name: server, ips: ADDRESS}]` to a file",
    );
    assert_contains(
        &cluster.ok("init --from server"),
        "There is no inventory yet: no setting, certificate or /etc/hosts gives an IP address for server",
    );
    assert!(!cluster.path("nodes.yaml").exists());
    cluster.write("more.yaml", "nodes: [{name: server, ips: 192.0.2.10}]");
    assert_contains(&cluster.ok("import server more.yaml"), "ips: [192.0.2.10]");
}

#[test]
fn a_folder_that_is_neither_a_node_nor_an_inventory_is_refused() {
    let cluster = Foreign::new();
    cluster.ca.pair.write(cluster.path("old/ca"));
    assert_contains(&cluster.refused("import old"), "or the files of a node");
    assert_contains(
        &cluster.refused("import w1"),
        "no node has the control-plane role",
    );
}

#[test]
fn init_from_never_writes_the_starter_or_over_an_inventory() {
    let cluster = Foreign::new();
    cluster.ca.pair.write(cluster.path("old/ca"));
    let said = cluster.ok("init --from old --dir a");
    assert_contains(
        &said,
        "these files describe no node. Write one with `kpki import",
    );
    assert_contains(
        &cluster.refused("issue --dir a"),
        "there is no nodes.yaml here",
    );

    cluster.ok("init --dir b");
    let starter = cluster.read("nodes.yaml");
    assert_contains(
        &cluster.ok("init --from cp1 --dir c"),
        "nodes.yaml is still the example",
    );
    assert_eq!(cluster.read("nodes.yaml"), starter);
    assert_contains(
        &cluster.refused("issue --dir c"),
        "this is still the example inventory",
    );

    cluster.remove("nodes.yaml");
    assert_contains(
        &cluster.ok("init --from cp1 --from cp2 --from cp3 --from w1"),
        "Wrote nodes.yaml from the files of cp1, cp2, cp3, w1.",
    );
    assert_eq!(cluster.read("nodes.yaml"), KUBEADM);
}
