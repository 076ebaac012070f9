//! The sections of docs/key-custody.md that need no Vault. OpenSSL is the corporate root.

use crate::pages::{Command, Page};
use crate::sandbox::{INVENTORY, Sandbox, assert_contains};

const PAGE: &str = "docs/key-custody.md";

fn with_a_root() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("nodes.yaml", INVENTORY);
    sandbox.program("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=Root -days 9000 -keyout root.key -out root.crt -addext keyUsage=keyCertSign");
    sandbox
}

fn follow(sandbox: &Sandbox, commands: impl IntoIterator<Item = Command>) {
    for command in commands {
        sandbox.run(command.arguments()).expect(command.exit_code);
    }
}

fn assert_issues_under_the_root(sandbox: &Sandbox) {
    sandbox.ok("issue");
    sandbox.program("openssl verify -CAfile root.crt -untrusted pki/nodes/cp1/pki/ca.crt pki/nodes/cp1/pki/apiserver.crt");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn the_keys_are_encrypted_and_decrypted() {
    let sandbox = Sandbox::empty();
    sandbox.write("old.txt", "the first passphrase\n");
    sandbox.write("new.txt", "the second passphrase\n");
    let open = |file| format!("openssl pkey -noout -in pki/ca/etcd/ca.key -passin file:{file}");
    let mut steps = Page::read(PAGE).section("Encrypt the keys");
    follow(&sandbox, steps.until("kpki ca decrypt"));
    sandbox.program(&open("new.txt"));
    assert!(sandbox.try_program(&open("old.txt")).is_err());
    follow(&sandbox, steps);
    assert_contains(&sandbox.read("pki/ca/etcd/ca.key"), "BEGIN PRIVATE KEY");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn the_cas_are_made_under_a_root() {
    let sandbox = with_a_root();
    let steps = Page::read(PAGE).section("Put the CAs under a corporate root");
    follow(&sandbox, steps);
    assert_issues_under_the_root(&sandbox);
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn the_cas_are_signed_by_an_offline_root() {
    let sandbox = with_a_root();
    let mut steps = Page::read(PAGE).section("With an offline root");
    follow(&sandbox, steps.until("kpki ca install"));
    for name in ["cluster", "etcd", "front-proxy"] {
        sandbox.program(&format!("openssl x509 -req -in requests/{name}.csr -CA root.crt -CAkey root.key -copy_extensions copy -days 2000 -out {name}.crt"));
    }
    follow(&sandbox, steps);
    assert_issues_under_the_root(&sandbox);
}
