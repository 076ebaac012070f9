//! CA rotation under a live cluster, following only the printed runbook.

use serde_json::json;

use crate::harness::{
    Cluster, Component, Credentials, Etcdctl, FULL, Load, Node, SMALL, VIP, checks, kpki,
    kpki_json, kpki_refusal, runbook, sealed, wait_for, write_inventory,
};
use crate::pages::documented;

const PAGE: &str = "docs/rotating-cas.md";
const USER: &str = "pki/users/load/kubeconfig";

fn booted(nodes: &[Node], init: &str) -> Cluster {
    let mut cluster = Cluster::new(nodes);
    let mut inventory = cluster.inventory();
    inventory["cluster"]["csrSigner"] = json!(true);
    inventory["users"] = json!([{"name": "load", "groups": "kubeadm:cluster-admins"}]);
    write_inventory(&inventory);
    kpki(init);
    kpki("issue");
    cluster.copy_all();
    cluster.boot();
    cluster
}

fn step(cluster: &mut Cluster, arguments: &str) {
    cluster.follow(&runbook(&kpki_json(arguments)));
}

/// A server that has just been restarted is ready a moment before each of its files is reloaded.
fn settled() {
    wait_for("the probe to pass", || {
        crate::programs::try_stdout(&mut crate::harness::kpki_command("probe --strict"))
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn all_four_rotate_under_load_with_no_failed_request() {
    sealed(|| {
        let mut cluster = booted(FULL, "init");
        checks::cluster_works(&cluster);
        let first = cluster.host("cp1");
        let old_admin = Credentials::from_kubeconfig(first.folder().join("admin.conf"));
        let old_token = checks::new_token(&old_admin, VIP);
        let old_proxy = checks::front_proxy(first);
        first.write(
            "/run/old.crt",
            &first.read("pki/etcd/healthcheck-client.crt"),
        );
        first.write(
            "/run/old.key",
            &first.read("pki/etcd/healthcheck-client.key"),
        );
        let old_etcd_client = |cluster: &Cluster, member: &str| {
            Etcdctl::new(
                cluster.host("cp1"),
                &format!("https://{member}:2379"),
                "/etc/kubernetes/pki/etcd/ca.crt",
                "/run/old.crt",
                "/run/old.key",
            )
            .try_run(&["get", "any"])
        };
        wait_for("etcd to take the client as yet", || {
            old_etcd_client(&cluster, "192.0.2.11")
        });

        let old_pair =
            first.read("pki/front-proxy-client.crt") + &first.read("pki/front-proxy-client.key");
        let scheduler_status =
            |cluster: &Cluster| checks::scheduler_status(cluster.host("cp1"), &old_pair);

        let load = Load::start(USER);
        let [mut start, promote, finish] = documented(PAGE, "Rotate one phase at a time");
        start.text += " --key-type ecdsa-p384";
        for phase in [start, promote, finish] {
            for step in runbook(&kpki_json(phase.arguments())) {
                if step.is("user-kubeconfigs") {
                    load.hand_over();
                }
                if step.is("authentication-configmap") {
                    assert_eq!(
                        scheduler_status(&cluster),
                        "200",
                        "files and restarts are not enough"
                    );
                }
                cluster.perform(&step);
            }
            kpki("verify --strict");
            checks::api_servers_reach_kubelets(&cluster);
        }
        load.assert_no_request_failed();
        wait_for(
            "the scheduler to refuse the retired front-proxy pair",
            || {
                let status = scheduler_status(&cluster);
                (status == "401").then_some(()).ok_or(status)
            },
        );

        checks::cluster_works(&cluster);
        settled();
        let ca = cluster.host("cp1").read("pki/ca.crt");
        checks::api_servers_refuse(&cluster, "the old admin", &old_admin.with_ca(&ca));
        checks::api_servers_refuse(&cluster, "the old front proxy", &old_proxy.with_ca(&ca));
        checks::api_servers_refuse(
            &cluster,
            "the old token",
            &Credentials::token(&ca, &old_token),
        );
        for member in ["192.0.2.11", "192.0.2.12", "192.0.2.13"] {
            assert!(
                old_etcd_client(&cluster, member).is_err(),
                "{member} takes the old client"
            );
        }
        checks::controller_manager_signs_csrs(&cluster);
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn the_probe_names_a_server_that_was_copied_to_and_not_restarted() {
    sealed(|| {
        let mut cluster = booted(FULL, "init");
        // With etcd alone rotated, neither the API server's handshake nor its token keys change.
        kpki("ca rotate start etcd");
        cluster.copy_all();
        cluster.restart(Component::Etcd, &["cp1"]);
        cluster.restart(Component::Etcd, &["cp2"]);
        cluster.restart(Component::KubeApiserver, &["cp1"]);
        let errors = |arguments: &str| {
            let text = kpki_refusal(arguments, 1);
            text.lines()
                .filter(|line| line.starts_with("error["))
                .map(|line| line.split(" \"").next().unwrap().to_owned())
                .collect::<Vec<_>>()
        };
        // The first is seen on the node, and the second from outside.
        let old_process = "error[not-restarted]: kube-apiserver on cp2 has not restarted since pki/etcd/ca.crt changed";
        let late_api_server =
            "error[not-restarted]: kube-apiserver on cp2 has not restarted since etcd was started";
        assert_eq!(
            errors("ca rotate promote --deployed --probe"),
            [
                "error[ca-not-trusted]: etcd's client port on etcd3 does not trust the etcd CA",
                "error[ca-not-trusted]: etcd's peer port on etcd3 does not trust the etcd CA",
                old_process,
                "error[not-restarted]: etcd on etcd3 has not restarted since pki/etcd/ca.crt changed",
                late_api_server
            ]
        );
        cluster.restart(Component::Etcd, &["etcd3"]);
        assert_eq!(
            errors("ca rotate promote --deployed --probe"),
            [old_process, late_api_server]
        );
        assert_eq!(
            kpki_json("ca rotate status")["authorities"][1]["phase"],
            "started"
        );
        cluster.restart(Component::KubeApiserver, &["cp2"]);

        kpki("ca rotate start service-account");
        cluster.copy_all();
        let seen = errors("probe");
        assert!(seen.contains(&"error[ca-not-trusted]: kube-apiserver on cp1, cp2 does not verify tokens with every service-account key of the store".to_owned()), "{seen:?}");
        step(&mut cluster, "ca rotate status service-account");

        let promoted = runbook(&kpki_json("ca rotate promote --deployed --probe"));
        assert!(errors("probe").iter().any(|line| {
            line.starts_with("error[served-cert-differs]: etcd's client port on cp1, cp2, etcd3")
        }));
        cluster.follow(&promoted);
        kpki("ca rotate finish --deployed --probe");
        cluster.copy_all();
        assert!(errors("probe").contains(&"error[old-ca-trusted]: etcd's peer port on cp1, cp2, etcd3 still trusts the etcd CA".to_owned()));
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn abort_from_each_phase_leaves_a_working_cluster() {
    sealed(|| {
        let mut cluster = booted(SMALL, "init");
        let first_ca = cluster.host("w1").read("pki/ca.crt");
        let first_admin = Credentials::from_kubeconfig("pki/nodes/cp1/admin.conf");
        let [start, promote, _] = &documented(PAGE, "Rotate one phase at a time");
        let [abort, abort_again] = &documented(PAGE, "Abort a rotation");
        for commands in [&[start, abort][..], &[start, promote, abort, abort_again]] {
            for command in commands {
                step(&mut cluster, command.arguments());
            }
            checks::cluster_works(&cluster);
            settled();
            assert_eq!(cluster.host("w1").read("pki/ca.crt"), first_ca);
            assert_eq!(checks::username(&first_admin, VIP), "kubernetes-admin");
        }
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn one_step_brings_back_a_cluster_whose_cas_have_expired() {
    sealed(|| {
        let mut cluster = booted(SMALL, "init --ca-validity 75s");
        cluster
            .admin()
            .run(&["create", "configmap", "kept", "--from-literal=since=before"]);
        wait_for("the CA to expire", || {
            match cluster.admin().try_run(&["get", "nodes"]) {
                Err(refusal) if refusal.contains("certificate has expired") => Ok(()),
                other => Err(format!("{other:?}")),
            }
        });
        assert!(kpki_refusal("verify", 1).starts_with("error[ca-expired]"));
        assert!(kpki_refusal("issue", 2).contains("kpki ca rotate recover"));

        let [recover] = documented(PAGE, "Replace an expired or stolen CA");
        step(&mut cluster, recover.arguments());
        kpki("verify --strict");
        checks::cluster_works(&cluster);
        assert_eq!(
            cluster.admin().json(&["get", "configmap", "kept"])["data"]["since"],
            "before"
        );
    });
}
