//! CA keys in SoftHSM.

mod devices;
mod uris;

use crate::pages::Page;
use crate::sandbox::{INVENTORY, Sandbox, assert_contains};
use crate::softhsm;

const P256: &str = "EC -pkeyopt ec_paramgen_curve:P-256";

fn with_token() -> (Sandbox, String) {
    let sandbox = Sandbox::empty();
    sandbox.write(
        "nodes.yaml",
        INVENTORY.replace("cluster:\n", "cluster:\n  keyType: ecdsa-p256\n"),
    );
    let uri = softhsm::create(&sandbox.path(""));
    (sandbox, uri)
}

/// The token keeps its own records, which a failed login changes.
#[track_caller]
fn refused(sandbox: &Sandbox, arguments: &str) -> String {
    let before = sandbox.snapshot("pki");
    let run = sandbox.run(arguments).expect(2);
    assert!(
        sandbox.snapshot("pki") == before,
        "{arguments} failed, and yet changed the store"
    );
    run.stderr
}

fn p11tool(sandbox: &Sandbox, arguments: &str) -> Result<String, String> {
    sandbox.try_program(&format!(
        "p11tool --batch --login --set-pin {} {arguments}",
        softhsm::PIN
    ))
}

/// Puts a new key pair into the token, and returns its public key. `id` is hexadecimal.
fn import_key(sandbox: &Sandbox, algorithm: &str, label: &str, id: &str) -> String {
    sandbox.program(&format!(
        "openssl genpkey -algorithm {algorithm} -out ours.key"
    ));
    sandbox.program(&format!(
        "softhsm2-util --import ours.key --token kpki --label '{label}' --id {id} --pin {}",
        softhsm::PIN
    ));
    sandbox.program("openssl pkey -in ours.key -pubout")
}

fn public_key_of_ca(sandbox: &Sandbox, stem: &str) -> String {
    sandbox.program(&format!(
        "openssl x509 -in pki/ca/{stem}.crt -pubkey -noout"
    ))
}

/// Each of the three CAs signs a certificate that OpenSSL accepts.
fn assert_signs(sandbox: &Sandbox) {
    sandbox.ok("issue apiserver --node cp1 --passphrase-file pin");
    for (ca, leaf) in [
        ("cluster", "apiserver"),
        ("etcd", "apiserver-etcd-client"),
        ("front-proxy", "front-proxy-client"),
    ] {
        assert!(!sandbox.path(&format!("pki/ca/{ca}/ca.key")).exists());
        sandbox.program(&format!("openssl verify -x509_strict -check_ss_sig -CAfile pki/ca/{ca}/ca.crt pki/nodes/cp1/pki/{leaf}.crt"));
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn keys_of_each_family_are_made_in_the_token_and_sign_through_a_rotation() {
    for key_type in ["ecdsa-p256", "ecdsa-p384", "rsa-2048"] {
        let (sandbox, uri) = with_token();
        sandbox.ok(&format!(
            "init --pkcs11 '{uri}' --key-type {key_type} --passphrase-file pin"
        ));
        for command in [
            "issue",
            "rotate worker",
            "ca extend",
            "ca rotate start",
            "ca rotate promote --deployed",
            "revoke --serial 01 --ca etcd",
        ] {
            sandbox.ok(&format!("{command} --passphrase-file pin"));
        }
        sandbox.program("openssl verify -x509_strict -check_ss_sig -CAfile pki/ca/cluster/ca.crt pki/nodes/cp1/pki/apiserver.crt");
        assert_eq!(
            sandbox
                .files("pki/ca")
                .into_iter()
                .filter(|path| path.ends_with(".key"))
                .collect::<Vec<_>>(),
            ["service-account/previous.key", "service-account/sa.key"]
        );
        assert!(sandbox.snapshot("pki").values().all(|(bytes, ..)| {
            !String::from_utf8_lossy(bytes).contains(&format!("={}", softhsm::PIN))
        }));
        sandbox.remove("tokens");
        for command in [
            "verify --strict",
            "status",
            "rotate --dry-run",
            "ca rotate finish --deployed",
        ] {
            sandbox.ok(command);
        }
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn the_workloads_ca_is_made_in_the_token_too() {
    let (sandbox, uri) = with_token();
    sandbox.ok(&format!("init --pkcs11 '{uri}' --passphrase-file pin"));
    sandbox.edit(
        "nodes.yaml",
        "users:",
        "workloads: {name: tls, namespace: ops, services: hook}\nusers:",
    );
    sandbox.ok("issue --passphrase-file pin");
    assert_eq!(sandbox.files("pki/ca/workloads"), ["ca.crt", "ca.pkcs11"]);
    sandbox.program("openssl verify -x509_strict -purpose sslserver -verify_hostname hook.ops.svc -CAfile pki/workloads/ops/tls/ca.crt pki/workloads/ops/tls/tls.crt");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn keys_that_are_in_the_token_already_are_used() {
    let (sandbox, uri) = with_token();
    let key = import_key(&sandbox, "RSA", "prod-cluster", "01");
    let uri = uri.replace('?', ";object=prod?");
    let run = sandbox
        .run(&format!("init --pkcs11 '{uri}' --passphrase-file pin"))
        .expect(0);
    assert_contains(
        &run.stderr,
        "warning: The PKCS#11 token already had a key labelled \"prod-cluster\"",
    );
    assert_eq!(run.stderr.lines().count(), 1);
    assert_eq!(public_key_of_ca(&sandbox, "cluster/ca"), key);
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn each_failure_of_the_token_is_named_and_changes_nothing() {
    let (sandbox, uri) = with_token();
    sandbox.write("wrong", "000000\n");
    assert_contains(
        &refused(
            &sandbox,
            &format!(
                "init --pkcs11 '{}' --passphrase-file pin",
                uri.replace("kpki", "other")
            ),
        ),
        "tokens present: \"kpki\"",
    );
    assert_contains(
        &refused(
            &sandbox,
            "init --pkcs11 'pkcs11:token=kpki?module-path=/absent.so'",
        ),
        "/absent.so: cannot load the PKCS#11 module",
    );
    assert_contains(
        &refused(
            &sandbox,
            &format!("init --pkcs11 '{uri}' --passphrase-file wrong"),
        ),
        "the PIN is wrong",
    );
    assert!(!sandbox.path("pki").exists());
    sandbox.ok(&format!("init --pkcs11 '{uri}' --passphrase-file pin"));
    assert_contains(
        &refused(&sandbox, "issue"),
        "the PIN of the PKCS#11 token is needed",
    );
    assert_contains(&refused(&sandbox, "ca encrypt"), "in a PKCS#11 token");
    sandbox.edit("nodes.yaml", "cluster:\n", "cluster:\n  csrSigner: true\n");
    assert_contains(
        &refused(&sandbox, "issue --passphrase-file pin"),
        "nodes.yaml:2: csrSigner, kubeadm or a profile puts the cluster CA's key on nodes, but it cannot leave",
    );
    sandbox.remove("tokens");
    std::fs::create_dir(sandbox.path("tokens")).unwrap();
    sandbox.edit("nodes.yaml", "csrSigner: true", "csrSigner: false");
    assert_contains(
        &refused(&sandbox, "issue --passphrase-file pin"),
        "tokens present: none",
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_token_that_goes_away_in_mid_run_leaves_the_store_unchanged() {
    let (sandbox, uri) = with_token();
    sandbox.ok(&format!("init --pkcs11 '{uri}' --passphrase-file pin"));
    // The first batch is staged while many are still to be signed.
    sandbox.add_workers(3000);
    let before = sandbox.snapshot("pki");
    let run = sandbox.shell("$KPKI issue --passphrase-file pin & until [ -d pki/.kpki/staging ] || ! kill -0 $!; do sleep 0.05; done; rm -r tokens/*; wait $!").expect(2);
    assert_contains(&run.stderr, "the PKCS#11 token failed to sign");
    assert!(sandbox.snapshot("pki") == before);
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn the_manuals_commands_work() {
    let page = Page::read("docs/hsm.md");
    // Each command is a shell of its own, so those before it that set a variable are repeated.
    let follow = |sandbox: &Sandbox, heading: &str| {
        let mut setup = "PATH=${KPKI%/*}:$PATH".to_owned();
        for command in page.section(heading) {
            match command.text.starts_with("export ") {
                true => setup += &format!("; {}", command.text),
                false => drop(
                    sandbox
                        .shell(&format!("{setup}; {}", command.text))
                        .expect(command.exit_code),
                ),
            }
        }
    };
    let sandbox = Sandbox::empty();
    follow(&sandbox, "Try it with SoftHSM");
    assert_contains(&sandbox.read("pki/ca/etcd/ca.pkcs11"), "object=prod-etcd");

    let (sandbox, _) = with_token();
    let script = |heading| {
        page.block(heading, "sh").replace(
            "p11tool --login",
            &format!("p11tool --login --set-pin {}", softhsm::PIN),
        )
    };
    let run = |heading| {
        sandbox
            .shell(&format!(
                "set -e; PATH=${{KPKI%/*}}:$PATH\n{}",
                script(heading)
            ))
            .expect(0)
    };
    let key = import_key(&sandbox, P256, "root-2030", "01");
    run("Use a key that exists already");
    assert_eq!(public_key_of_ca(&sandbox, "cluster/ca"), key);

    sandbox.remove("pki");
    sandbox.ok("issue --init");
    follow(&sandbox, "Move a running cluster");
    for step in ["promote", "finish"] {
        sandbox.ok(&format!(
            "ca rotate {step} --deployed --passphrase-file pin"
        ));
    }
    assert_signs(&sandbox);
}
