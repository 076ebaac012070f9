//! Clusters whose CA keys are in a real Vault.

use std::fs;

use crate::harness::lab::{Lab, OldCredentials, ReadyNodes, Settings};
use crate::harness::{
    Cluster, SMALL, VIP, checks, kpki, kpki_json, paste, runbook, scratch, sealed, write_inventory,
};
use crate::pages::Page;
use crate::vault_server::Vault;

const PAGE: &str = "docs/key-custody.md";

/// The test's namespace has `VAULT_ADDR` and `VAULT_CACERT` set for this server. The token is the manual's.
fn start_vault() -> Vault {
    let vault = Vault::start_at(&scratch().join("vault"), "127.0.0.1");
    let (page, token_file) = (Page::read(PAGE), scratch().join("home/.vault-token"));
    fs::write(&token_file, crate::vault_server::ROOT_TOKEN).unwrap();
    fs::write("kpki-prod.hcl", page.file("kpki-prod.hcl")).unwrap();
    for command in page.section("Keep the keys in Vault") {
        paste(&command.text).unwrap();
    }
    fs::copy("kpki-token", token_file).unwrap();
    vault
}

fn assert_the_store_has_no_ca_key() {
    assert_eq!(
        paste("find pki/ca -name '*.key'").unwrap(),
        "pki/ca/service-account/sa.key\n"
    );
    assert_eq!(paste("find pki/nodes -name '*ca.key'").unwrap(), "");
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_cluster_boots_on_cas_in_vault_and_runs_while_it_is_sealed() {
    sealed(|| {
        let (vault, mut cluster) = (start_vault(), Cluster::new(SMALL));
        write_inventory(&cluster.inventory());
        kpki("init --vault transit/prod");
        kpki("issue");
        assert_the_store_has_no_ca_key();
        cluster.copy_all();
        cluster.boot();
        cluster.follow(&runbook(&kpki_json("rotate worker")));
        vault.run("operator seal");
        checks::cluster_works(&cluster);
        kpki("verify --strict");
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_kubeadm_cluster_rotates_from_its_key_files_into_vault() {
    Lab::sealed(SMALL, |lab| {
        lab.start_balancer();
        lab.up(Settings::WITH_VIP);
        let (vault, old) = (start_vault(), OldCredentials::take(lab));
        lab.run("kpki init --from ssh://root@cp1 --from ssh://root@w1 && kpki issue")
            .exits(0);
        let refused = lab.run("kpki ca rotate run --vault transit/prod");
        assert!(
            refused.stderr.contains("set csrSigner: false"),
            "{refused:?}"
        );
        let inventory = fs::read_to_string("nodes.yaml").unwrap();
        fs::write(
            "nodes.yaml",
            inventory.replace(
                "cluster:\n",
                &format!("cluster:\n  csrSigner: false\n  vips: [{VIP}]\n"),
            ),
        )
        .unwrap();

        // An operator answers the questions at a terminal.
        let (mut steps, answers) = (
            Page::read(PAGE).section("Move a running cluster"),
            "--yes --confirm all",
        );
        let export = steps.expect("export VAULT_TOKEN").text;
        let mut run = |start, options| {
            lab.run(&format!("{export}\n{} {options}", steps.expect(start).text))
                .exits(0)
        };
        run("kpki issue", "");
        // A run that stops before it has made the keys must be resumed with its options.
        fs::write("no-ssh", "ProxyCommand false\n").unwrap();
        let stopped = lab.run("kpki ca rotate run --vault transit/prod --yes --ssh-config no-ssh");
        assert!(
            stopped
                .exits(1)
                .contains("service-account --vault transit/prod --yes")
        );
        run("kpki deploy", answers);
        let plan = lab
            .run("kpki ca rotate run --vault transit/prod --dry-run")
            .stdout;
        assert!(plan.contains("It uses --vault transit/prod."), "{plan}");
        let ready = ReadyNodes::watch(lab);
        let said = run("kpki ca rotate run --vault", answers);
        assert!(
            said.contains(
                "The new key of the cluster CA is in Vault as transit/keys/prod--cluster-"
            ),
            "{said}"
        );
        assert_eq!(
            run("kpki ca rotate status", "")
                .matches("has a key in Vault")
                .count(),
            3
        );
        ready.assert_all_stayed_ready();

        assert_the_store_has_no_ca_key();
        let on_node =
            "find /etc /var/lib/kubelet /var/lib/kpki -name '*ca.key*' 2>/dev/null || true";
        assert_eq!(lab.first().run(on_node).exits(0), "");
        old.assert_refused_everywhere();
        lab.run("kpki pending && kpki verify --deployed").exits(0);

        // A kubelet's request waits while Vault is sealed, and is signed once it is not.
        let kubelet = crate::harness::Kubectl::with("pki/nodes/w1/kubelet.conf");
        crate::approve::send(
            &kubelet,
            [crate::approve::Request::serving("serving", "w1", &["w1"])],
        );
        vault.run("operator seal");
        let sealed = lab.run("kpki approve");
        assert!(sealed.stderr.contains("Vault is sealed"), "{sealed:?}");
        vault.unseal();
        lab.run("kpki approve").exits(0);
        let certificate = "--output=go-template={{.status.certificate | base64decode}}";
        fs::write(
            "serving.crt",
            lab.kubectl().run(&["get", "csr", "serving", certificate]),
        )
        .unwrap();
        lab.run("openssl verify -CAfile pki/ca/cluster/ca.crt serving.crt")
            .exits(0);
    });
}
