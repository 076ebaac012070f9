//! Devices that refuse what SoftHSM accepts. `shim.c` stands in for each.

use super::{assert_signs, import_key, public_key_of_ca, refused, with_token};
use crate::sandbox::{Sandbox, assert_contains};
use crate::softhsm;

/// Builds `device.so`, and returns the URI of the token behind it.
fn behind_shim(sandbox: &Sandbox, device: &str) -> String {
    sandbox.write("shim.c", include_str!("shim.c"));
    let softhsm = softhsm::module();
    sandbox.program(&format!(
        "cc -shared -fPIC -Wall -Werror -D{device} '-DSOFTHSM=\"{}\"' -o device.so shim.c -ldl",
        softhsm.display()
    ));
    let module = sandbox.path("device.so");
    format!("pkcs11:token=kpki?module-path={}", module.display())
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn keys_are_made_under_the_rules_of_cloudhsm_and_yubihsm() {
    for device in ["CLOUDHSM", "YUBIHSM"] {
        for key_type in ["ecdsa-p256", "rsa-2048"] {
            let (sandbox, _) = with_token();
            let uri = behind_shim(&sandbox, device);
            sandbox.ok(&format!(
                "init --pkcs11 '{uri}' --key-type {key_type} --passphrase-file pin"
            ));
            assert_signs(&sandbox);
        }
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_kms_that_makes_no_keys_is_told_their_labels_and_then_signs() {
    let (sandbox, _) = with_token();
    let uri = behind_shim(&sandbox, "KMS");
    let init = format!("init --pkcs11 '{uri}' --passphrase-file pin");
    let key = import_key(&sandbox, "RSA", "kpki-cluster", "01");
    import_key(
        &sandbox,
        "EC -pkeyopt ec_paramgen_curve:P-384",
        "kpki-etcd",
        "02",
    );
    assert_contains(
        &refused(&sandbox, &init),
        "make a signing key labelled \"kpki-front-proxy\" with the token's own tool",
    );
    import_key(
        &sandbox,
        "EC -pkeyopt ec_paramgen_curve:P-256",
        "kpki-front-proxy",
        "03",
    );
    sandbox.ok(&init);
    assert_eq!(public_key_of_ca(&sandbox, "cluster/ca"), key);
    assert_signs(&sandbox);
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_lost_session_is_opened_again_and_a_wrong_pin_is_tried_only_once() {
    let (sandbox, uri) = with_token();
    let flaky = behind_shim(&sandbox, "NETWORK");
    sandbox.write("wrong", "000000\n");
    let refusal = refused(
        &sandbox,
        &format!("init --pkcs11 '{flaky}' --passphrase-file wrong"),
    );
    assert_eq!(refusal.matches("C_Login").count(), 1, "{refusal}");

    sandbox.ok(&format!("init --pkcs11 '{uri}' --passphrase-file pin"));
    for ca in ["cluster", "etcd", "front-proxy"] {
        let uri = flaky.replace('?', &format!(";object=kpki-{ca}?"));
        sandbox.write(&format!("pki/ca/{ca}/ca.pkcs11"), uri);
    }
    let run = sandbox
        .run("ca csr --out requests --passphrase-file pin")
        .expect(0);
    assert_eq!(run.stderr, "C_Login\nC_Login\nC_Login\n");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_public_key_of_someone_else_is_not_destroyed() {
    let (sandbox, uri) = with_token();
    sandbox.program("openssl genpkey -algorithm RSA -out theirs.key");
    sandbox.program("openssl pkey -in theirs.key -pubout -out theirs.pub");
    let p11tool = format!(
        "p11tool --provider {} --login --set-pin {}",
        softhsm::module().display(),
        softhsm::PIN
    );
    sandbox.program(&format!(
        "{p11tool} --write --load-pubkey theirs.pub --label kpki-etcd --id 0b pkcs11:token=kpki"
    ));
    assert_contains(
        &refused(
            &sandbox,
            &format!("init --pkcs11 '{uri}' --passphrase-file pin"),
        ),
        "has a public key labelled \"kpki-etcd\", and no private key for it",
    );
    assert_contains(
        &sandbox.program(&format!("{p11tool} --list-all pkcs11:token=kpki")),
        "id=%0B",
    );
}
