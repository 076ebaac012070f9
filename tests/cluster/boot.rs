//! Clusters that run on nothing but kpki's files.

use std::fs;

use serde_json::json;

use crate::harness::{
    Cluster, Component, Credentials, Etcdctl, FULL, Host, Kubectl, Node, Role, SMALL, SPARE_VIP,
    Step, VIP, checks, kpki, kpki_json, kpki_refusal, paste, pending, runbook, sealed, wait_for,
    write_inventory,
};
use crate::{forge, programs};

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_cluster_boots_and_still_works_after_rotate_and_its_runbook() {
    sealed(|| {
        let mut cluster = Cluster::new(FULL);
        let mut inventory = cluster.inventory();
        inventory["cluster"]["etcdClients"] = json!(["calico", "flannel"]);
        inventory["users"] = json!([{"name": "ci-deploy", "groups": ["deployers", "viewers"]}]);
        write_inventory(&inventory);
        kpki("init");
        kpki("issue");
        kpki("verify --strict");
        cluster.copy_all();
        cluster.boot();
        everything_holds(&cluster);
        a_running_node_verifies_itself(cluster.host("w1"));
        a_worker_cannot_label_itself_control_plane(cluster.host("w1"));
        a_kubelet_takes_only_what_rbac_allows(&cluster);
        a_member_saves_a_snapshot(cluster.host("etcd3"));
        the_node_list_imports(&cluster);

        let old_kubelet = cluster.host("w1").read("pki/kubelet.crt");
        cluster.follow(&runbook(&kpki_json("rotate")));
        assert_ne!(cluster.host("w1").read("pki/kubelet.crt"), old_kubelet);
        everything_holds(&cluster);
    });
}

fn a_running_node_verifies_itself(host: &Host) {
    // The units of the machine that runs the tests are no part of this node.
    let hide = r#"for units in /etc /lib /usr/lib /usr/local/lib; do
        [ ! -d $units/systemd/system ] || mount -t tmpfs tmpfs $units/systemd/system
    done"#;
    programs::stdout(host.command("sh").args(["-euc", hide]));
    let verify = || {
        programs::try_stdout(
            host.command(env!("CARGO_BIN_EXE_kpki"))
                .args(["verify", "/"]),
        )
    };
    let verdict = verify().unwrap();
    assert!(verdict.starts_with("0 errors, 0 warnings."), "{verdict}");
    let (path, key) = (
        "/etc/kubernetes/pki/kubelet.key",
        host.read("pki/kubelet.key"),
    );
    host.write(path, &forge::key_pair().0);
    let refusal = verify().unwrap_err();
    assert!(refusal.contains("error[key-mismatch]"), "{refusal}");
    host.write(path, &key);
}

fn a_worker_cannot_label_itself_control_plane(worker: &Host) {
    let label =
        |label| Kubectl::on(worker, "kubelet.conf").try_run(&["label", "node", "w1", label]);
    label("example.test/rack=1").unwrap();
    let refusal = label("node-role.kubernetes.io/control-plane=").unwrap_err();
    assert!(
        refusal.contains("is not allowed to modify labels: node-role.kubernetes.io/control-plane"),
        "{refusal}"
    );
}

fn a_kubelet_takes_only_what_rbac_allows(cluster: &Cluster) {
    let admin = |line: &str| cluster.admin().run(&line.split(' ').collect::<Vec<_>>());
    admin("create serviceaccount scraper");
    admin("create clusterrole scraper --verb=get --resource=nodes/metrics");
    admin(
        "create clusterrolebinding scraper --clusterrole=scraper --serviceaccount=default:scraper",
    );
    let ca = cluster.host("w1").read("pki/ca.crt");
    let status = |account: &str| {
        let token = Credentials::token(&ca, &admin(&format!("create token {account}")));
        token
            .request("https://192.0.2.21:10250/metrics", &[])
            .unwrap()
            .status
    };
    assert_eq!([status("default"), status("scraper")], [403, 200]);
    let read_only_port = programs::try_stdout(
        programs::command("curl").args(["-sS", "http://192.0.2.21:10255/pods"]),
    );
    assert!(read_only_port.is_err(), "{read_only_port:?}");
}

fn a_member_saves_a_snapshot(member: &Host) {
    let saved = Etcdctl::on(member).run(&["snapshot", "save", "/run/snapshot.db"]);
    assert!(
        saved.ends_with("Snapshot saved at /run/snapshot.db\n"),
        "{saved}"
    );
}

fn the_node_list_imports(cluster: &Cluster) {
    let admin = cluster.admin();
    admin.run(&[
        "label",
        "node",
        "cp1",
        "cp2",
        "node-role.kubernetes.io/control-plane=",
    ]);
    let expected = "\
nodes:
  - name: cp1
    roles: [control-plane, etcd]
    ips: [192.0.2.11]
  - name: cp2
    roles: [control-plane, etcd]
    ips: [192.0.2.12]
  - name: w1
    roles: [worker]
    ips: [192.0.2.21]
";
    for format in ["json", "yaml"] {
        fs::write("listed", admin.run(&["get", "nodes", "--output", format])).unwrap();
        assert_eq!(kpki("import listed"), expected);
    }
}

fn everything_holds(cluster: &Cluster) {
    checks::cluster_works(cluster);
    // The probe compares what is served with the store, so a restart that the runbook left out shows here.
    kpki("probe --strict");
    let user = Kubectl::with("pki/users/ci-deploy/kubeconfig").whoami();
    assert_eq!(
        (&user["username"], &user["groups"]),
        (
            &json!("ci-deploy"),
            &json!(["deployers", "viewers", "system:authenticated"])
        )
    );
    let worker = cluster.host("w1");
    assert!(
        worker
            .read("kubelet.conf")
            .contains("server: https://192.0.2.5:6443")
    );
    let refusal = Kubectl::on(worker, "kubelet.conf")
        .try_run(&["get", "secrets"])
        .unwrap_err();
    assert!(
        refusal.contains("User \"system:node:w1\" cannot list"),
        "{refusal}"
    );
    Kubectl::on(worker, "kube-proxy.conf").run(&["get", "endpointslices"]);
    assert_eq!(
        Etcdctl::on(cluster.host("etcd3")).run(&["put", "/network", "ours"]),
        "OK\n"
    );
    let clients = [
        (
            "calico.env",
            [
                "ETCD_ENDPOINTS",
                "ETCD_CA_CERT_FILE",
                "ETCD_CERT_FILE",
                "ETCD_KEY_FILE",
            ],
        ),
        (
            "flannel.env",
            [
                "FLANNELD_ETCD_ENDPOINTS",
                "FLANNELD_ETCD_CAFILE",
                "FLANNELD_ETCD_CERTFILE",
                "FLANNELD_ETCD_KEYFILE",
            ],
        ),
    ];
    for (file, names) in clients {
        let variables = worker.env_file(file);
        let [endpoints, ca, cert, key] =
            names.map(|name| &variables.iter().find(|(known, _)| known == name).unwrap().1);
        assert_eq!(
            Etcdctl::new(worker, endpoints, ca, cert, key).run(&[
                "get",
                "/network",
                "--print-value-only"
            ]),
            "ours\n"
        );
    }
    let file = |name| format!("/etc/kubernetes/pki/{name}");
    let stranger = Etcdctl::new(
        cluster.host("cp1"),
        "https://192.0.2.13:2379",
        &file("etcd/ca.crt"),
        &file("apiserver-kubelet-client.crt"),
        &file("apiserver-kubelet-client.key"),
    );
    assert!(stranger.try_run(&["get", "/network"]).is_err());
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_vip_left_out_breaks_real_clients_until_verify_names_it_and_issue_heals_it() {
    sealed(|| {
        let mut cluster = Cluster::new(SMALL);
        let mut inventory = cluster.inventory();
        inventory["cluster"] = json!({"keyType": "rsa-2048"});
        write_inventory(&inventory);
        kpki("issue --init");
        cluster.copy_all();
        cluster.boot_control_plane();
        let through = |cluster: &Cluster, vip: &str| {
            Kubectl::on(cluster.host("w1"), "kubelet.conf").try_run(&[
                &format!("--server=https://{vip}:6443"),
                "get",
                "--raw=/version",
            ])
        };
        let refusal = through(&cluster, VIP).unwrap_err();
        assert!(
            refusal.contains("x509: certificate is valid for") && refusal.contains("not 192.0.2.5"),
            "{refusal}"
        );

        inventory["cluster"]["vips"] = json!([VIP, SPARE_VIP]);
        write_inventory(&inventory);
        assert!(
            kpki_refusal("verify", 1).starts_with(
                "error[san-missing]: apiserver.crt on cp1 is not valid for 192.0.2.5\n"
            )
        );
        let seen = kpki_refusal("probe", 1);
        assert!(
            seen.contains("error[served-name-missing]: the load balancer at 192.0.2.6:6443"),
            "{seen}"
        );
        assert!(
            seen.contains("error[unreachable]") && seen.contains("the kubelet on w1"),
            "{seen}"
        );

        cluster.follow(&runbook(&kpki_json("issue")));
        kpki("verify --strict");
        for vip in [VIP, SPARE_VIP] {
            wait_for("the API server to reload its pair", || {
                through(&cluster, vip)
            });
        }
        cluster.start(Component::Kubelet, &["w1"]);
        wait_for("w1 to register", || {
            cluster.admin().try_run(&["get", "node", "w1"])
        });
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_dual_stack_cluster_boots_on_ipv6_and_takes_an_etcd_member_later() {
    const NODES: &[Node] = &[
        Node::new("cp1", 11, &[Role::ControlPlane, Role::Etcd]),
        Node::new("etcd2", 12, &[Role::Etcd]),
    ];
    sealed(|| {
        let mut cluster = Cluster::new(NODES);
        cluster.add_ipv6();
        let mut inventory = json!({
            "cluster": {"vips": ["2001:db8::5", VIP], "serviceCIDRs": ["fd00:10:96::/112", "10.96.0.0/12"], "keyType": "ecdsa-p384"},
            "nodes": [{"name": "cp1", "roles": ["control-plane", "etcd"], "ips": ["2001:db8::11", "192.0.2.11"]}],
        });
        write_inventory(&inventory);
        kpki("issue --init");
        cluster.copy("cp1");
        cluster.start(Component::Etcd, &["cp1"]);
        cluster.start(Component::KubeApiserver, &["cp1"]);
        let admin = Kubectl::with("pki/nodes/cp1/super-admin.conf");
        let address = wait_for("the kubernetes Service", || {
            admin.try_run(&[
                "get",
                "service",
                "kubernetes",
                "--output=jsonpath={.spec.clusterIP}",
            ])
        });
        assert_eq!(address, "fd00:10:96::1");
        cluster.start(Component::Kubelet, &["cp1"]);
        let addresses = wait_for("cp1 to register", || {
            admin.try_run(&[
                "get",
                "node",
                "cp1",
                "--output=jsonpath={.status.addresses[*].address}",
            ])
        });
        assert_eq!(addresses, "2001:db8::11 192.0.2.11 cp1");

        inventory["nodes"].as_array_mut().unwrap().push(json!({"name": "etcd2", "roles": "etcd", "ips": "2001:db8::12", "etcdState": "existing"}));
        write_inventory(&inventory);
        for step in runbook(&kpki_json("issue")) {
            cluster.perform(&step);
            if step.is("etcd-member-add") {
                cluster.start(Component::Etcd, &["etcd2"]);
            }
        }
        checks::every_etcd_member_commits(&cluster);
        admin.run(&["create", "configmap", "after"]);

        kpki("pending --done");
        inventory["nodes"].as_array_mut().unwrap().pop();
        write_inventory(&inventory);
        kpki("issue --prune");
        let removal = pending()
            .into_iter()
            .find(|step| step.is("etcd-member-remove"));
        let Some(Step::Manual { commands, .. }) = removal else {
            panic!("no step removes the member")
        };
        for _ in 0..2 {
            // etcd refuses until the member has been connected for five seconds.
            wait_for("etcd to remove the member", || paste(&commands[0]));
            let members = Etcdctl::on(cluster.host("cp1")).run(&["member", "list"]);
            assert_eq!(members.lines().count(), 1, "{members}");
        }
    });
}
