//! A rotation moves the keys between files, Vault and a PKCS#11 token.

use serde_json::Value;

use super::Operator;
use crate::sandbox::assert_contains;
use crate::softhsm;

const REST: &str = "kpki ca rotate promote --deployed $PIN; kpki ca rotate finish --deployed $PIN";

fn backends(operator: &Operator) -> Vec<String> {
    let status: Value =
        serde_json::from_str(&operator.ok("kpki ca rotate status --output json")).unwrap();
    let all = status["authorities"].as_array().unwrap().iter();
    all.map(|it| it["key"]["backend"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn keys_go_from_files_through_a_token_and_vault_and_back() {
    let operator = Operator::new();
    operator.sandbox.write("secret", "sesame");
    let pin = operator.sandbox.path("pin");
    let uri = format!(
        "{}&pin-source={}",
        softhsm::create(&operator.sandbox.path("")),
        pin.display()
    );
    operator
        .ok("kpki init --encrypt --passphrase-file secret; kpki issue --passphrase-file secret");

    // One command needs both the passphrase and the PIN.
    operator.ok(&format!("PIN='--passphrase-file secret'; kpki ca rotate start etcd --pkcs11 '{uri}' $PIN; {REST}; kpki rotate $PIN"));
    operator.ok(&format!(
        "kpki ca rotate start front-proxy --vault transit/prod; {REST}"
    ));
    assert_eq!(
        backends(&operator),
        ["encrypted-file", "pkcs11", "vault", "file"]
    );
    operator.ok("kpki ca decrypt --passphrase-file secret");
    operator.ok(&format!("kpki ca rotate start; {REST}"));
    assert_eq!(backends(&operator), ["file", "pkcs11", "vault", "file"]);

    let said = operator.ok(&format!(
        "kpki ca rotate start --vault transit/prod; {REST}"
    ));
    assert_contains(
        &said,
        &format!(
            "The new key of the etcd CA is in Vault as {}.",
            operator.key_of("etcd")
        ),
    );
    assert_contains(
        &said,
        "The etcd CA no longer uses its key in a PKCS#11 token as kpki-etcd-",
    );
    assert_eq!(
        operator.key_files(),
        [
            "cluster/ca.vault",
            "etcd/ca.vault",
            "front-proxy/ca.vault",
            "service-account/sa.key"
        ]
    );
    operator.assert_openssl_verifies();
    assert_contains(
        &operator.refused("kpki ca encrypt"),
        "the CA keys are in Vault, so they have no passphrase",
    );

    operator.ok("kpki revoke --serial 01 --ca etcd");
    operator.vault.run("operator seal");
    operator.ok(&format!(
        "kpki ca rotate start --key-files; {REST}; kpki verify --strict"
    ));
    assert_eq!(
        operator.key_files(),
        [
            "cluster/ca.key",
            "etcd/ca.key",
            "front-proxy/ca.key",
            "service-account/sa.key"
        ]
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_move_that_could_not_be_completed_is_refused_at_its_start() {
    let operator = Operator::new();
    operator
        .sandbox
        .edit("nodes.yaml", "cluster:\n", "cluster:\n  csrSigner: true\n");
    let needed = "nodes.yaml:2: csrSigner, kubeadm or a profile puts the cluster CA's key on nodes, but it cannot leave once it is in Vault";
    assert_contains(&operator.refused("kpki init --vault transit/prod"), needed);
    operator.ok("kpki issue --init");
    for command in ["start", "start --dry-run", "run", "recover --force"] {
        assert_contains(
            &operator.refused(&format!("kpki ca rotate {command} --vault transit/prod")),
            needed,
        );
    }
    assert_contains(
        &operator.refused("kpki ca rotate start service-account --vault transit/prod"),
        "every API server needs the service-account key as a file",
    );

    operator.ok("kpki ca rotate start etcd");
    for command in ["start", "run"] {
        assert_contains(
            &operator.refused(&format!(
                "kpki ca rotate {command} etcd --vault transit/prod"
            )),
            "a rotation of the etcd CA is under way, and its new key is in a plain file",
        );
    }
    operator.ok("kpki ca rotate abort; kpki ca rotate start etcd --vault transit/prod");
    let next = operator.sandbox.read("pki/ca/etcd/next.vault");
    operator.ok("kpki ca rotate start etcd --vault transit/prod");
    assert_eq!(operator.sandbox.read("pki/ca/etcd/next.vault"), next);
    assert_contains(
        &operator.ok("kpki ca add hooks"),
        "Its key is in Vault as transit/keys/prod--hooks-",
    );
    operator.ok("kpki ca rotate promote --deployed");
    operator.vault.run("operator seal");
    assert_contains(
        &operator.refused("kpki ca rotate finish --deployed"),
        "Vault is sealed",
    );
    let said = operator.ok("kpki ca rotate abort; kpki ca rotate abort --deployed");
    assert_contains(
        &said,
        "The etcd CA no longer uses its key in Vault as transit/keys/prod--etcd-",
    );
    assert_eq!(
        operator.sandbox.files("pki/ca/etcd"),
        ["ca.crt", "ca.key", "phase", "retired.crt"]
    );
}
