//! A cluster whose CAs are intermediates in an HSM, and revocation as etcd enforces it.

use serde_json::json;

use crate::forge::{Ca, Spec};
use crate::harness::{
    Cluster, Credentials, Etcdctl, SMALL, VIP, checks, kpki, kpki_json, runbook, scratch, sealed,
    wait_for, write_inventory,
};
use crate::pages::Page;
use crate::{programs, softhsm};

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn intermediates_in_a_token_run_a_cluster_that_refuses_siblings_and_the_revoked() {
    sealed(|| {
        let mut cluster = Cluster::new(SMALL);
        let mut inventory = cluster.inventory();
        inventory["cluster"]["etcdClients"] = json!(["calico"]);
        write_inventory(&inventory);
        let root = Ca::new("Example Root");
        root.pair.write("./root");
        let uri = format!(
            "{}&pin-source={}",
            softhsm::create(&scratch()),
            scratch().join("pin").display()
        );
        kpki(&format!(
            "init --pkcs11 '{uri}' --parent-cert root.crt --parent-key root.key"
        ));
        std::fs::remove_file("root.key").unwrap();
        kpki("issue");
        kpki("verify --strict");
        cluster.copy_all();
        cluster.boot();
        checks::cluster_works(&cluster);

        let sibling = root.sign_ca(Spec::ca("Another Team"));
        let intruder = sibling.sign(Spec::client("intruder").group("system:masters"));
        let chain = intruder.cert + sibling.cert();
        let ca = cluster.host("w1").read("pki/ca.crt");
        assert_eq!(
            checks::self_review(&Credentials::certificate(&ca, &chain, &intruder.key), VIP).status,
            401
        );

        let calico = |cluster: &Cluster, node: &str| {
            let file = |name| format!("/etc/kubernetes/pki/{name}");
            Etcdctl::new(
                cluster.host(node),
                "https://192.0.2.11:2379",
                &file("etcd/ca.crt"),
                &file("calico/etcd-client.crt"),
                &file("calico/etcd-client.key"),
            )
            .try_run(&["get", "any"])
        };
        wait_for("etcd to take w1 as yet", || calico(&cluster, "w1"));
        // w1 keeps what it has, so the certificate that it shows is not its latest.
        kpki("rotate calico --node w1");
        cluster.follow(&runbook(&kpki_json("revoke --node w1")));
        wait_for("etcd to take cp1", || calico(&cluster, "cp1"));
        assert!(calico(&cluster, "w1").is_err());
        cluster.admin().run(&["create", "configmap", "after"]);

        cluster.follow(&runbook(&kpki_json("rotate --node w1")));
        wait_for("etcd to take w1 again", || calico(&cluster, "w1"));

        let page = Page::read("docs/etcd.md");
        let role_commands = &page
            .section("Limit what Calico and flannel can access")
            .script();
        programs::stdout(
            cluster
                .host("cp1")
                .command("sh")
                .args(["-ec", role_commands]),
        );
        let file = |name| format!("/etc/kubernetes/pki/{name}");
        let narrowed = Etcdctl::new(
            cluster.host("w1"),
            "https://192.0.2.11:2379",
            &file("etcd/ca.crt"),
            &file("calico/etcd-client.crt"),
            &file("calico/etcd-client.key"),
        );
        narrowed.run(&["put", "/calico/own", "value"]);
        assert!(
            narrowed
                .try_run(&["get", "--prefix", "/registry/secrets"])
                .unwrap_err()
                .contains("permission denied")
        );
        cluster.admin().run(&["create", "configmap", "with-roles"]);
    });
}
