//! Encrypted CA keys, and CAs under a parent.

use rcgen::{BasicConstraints, GeneralSubtree, IsCa, NameConstraints};

use crate::forge::{Ca, Spec};
use crate::sandbox::{INVENTORY, Sandbox, assert_contains};

fn plain_keys_of_cas(sandbox: &Sandbox) -> Vec<String> {
    let files = sandbox
        .snapshot("pki")
        .into_iter()
        .filter(|(path, _)| !path.starts_with("nodes/"));
    files
        .filter(|(_, (bytes, ..))| bytes.starts_with(b"-----BEGIN PRIVATE KEY"))
        .map(|(path, _)| path)
        .collect()
}

#[test]
fn encrypted_keys_are_opened_only_to_sign() {
    let sandbox = Sandbox::empty();
    sandbox.write(
        "nodes.yaml",
        INVENTORY.replace("cluster:\n", "cluster:\n  csrSigner: true\n"),
    );
    sandbox.write("right", "\u{feff}open sesame\r\n");
    sandbox.write("wrong", "open barley\n");
    assert_contains(
        &sandbox.refused("init --encrypt"),
        "give --passphrase-file FILE",
    );
    assert_contains(
        &sandbox.ok("init --encrypt --passphrase-file right"),
        "Not encrypted: nodes' and users' keys",
    );
    sandbox.write("right", "open sesame");
    assert_contains(
        &sandbox.refused("issue --passphrase-file wrong"),
        "the passphrase is wrong",
    );
    sandbox.ok("issue --passphrase-file right");
    for command in [
        "verify --strict",
        "status",
        "issue",
        "rotate --dry-run",
        "ca rotate start --dry-run",
        "ca extend --dry-run",
        "revoke --node cp1 --dry-run",
    ] {
        sandbox.ok(command);
    }
    assert_contains(
        &sandbox.refused("ca rotate start --passphrase-file wrong"),
        "the passphrase is wrong",
    );
    sandbox.ok("ca rotate start cluster --passphrase-file right");
    sandbox.ok("ca rotate promote --deployed --dry-run");
    sandbox.ok("ca rotate promote --deployed --passphrase-file right");
    assert_eq!(plain_keys_of_cas(&sandbox), ["ca/service-account/sa.key"]);
    sandbox.ok("verify --strict");
}

#[test]
fn a_passphrase_is_added_changed_and_removed() {
    let sandbox = Sandbox::issued(INVENTORY);
    let key = sandbox.read("pki/ca/etcd/ca.key");
    sandbox.write("first", "one");
    sandbox.write("second", "two");
    sandbox.ok("ca encrypt --passphrase-file first");
    assert_eq!(plain_keys_of_cas(&sandbox), ["ca/service-account/sa.key"]);
    sandbox.ok("ca encrypt --passphrase-file first --new-passphrase-file second");
    assert_contains(
        &sandbox.refused("ca decrypt --passphrase-file first"),
        "the passphrase is wrong",
    );
    sandbox.ok("ca decrypt --passphrase-file second");
    assert_eq!(sandbox.read("pki/ca/etcd/ca.key"), key);
}

fn under(root: Spec) -> (Sandbox, Ca) {
    let (sandbox, root) = (Sandbox::empty(), root.self_signed());
    root.pair.write(sandbox.path("root"));
    sandbox.write("nodes.yaml", INVENTORY);
    (sandbox, root)
}

const PARENT: &str = "--parent-cert root.crt --parent-key root.key";

#[test]
fn nodes_trust_only_their_intermediate_and_the_parents_key_is_not_kept() {
    let (sandbox, root) = under(Spec::ca("Example Root").days(-1, 1000));
    sandbox.ok(&format!("init {PARENT}"));
    sandbox.ok("issue");
    assert_eq!(
        [
            sandbox.subject("pki/nodes/w1/pki/ca.crt"),
            sandbox.issuer("pki/nodes/w1/pki/ca.crt")
        ],
        ["CN=kubernetes", "CN=Example Root"]
    );
    let line_of = |pem: &str| pem.lines().nth(2).unwrap().to_owned();
    let holders = |line: String| {
        sandbox
            .snapshot("pki")
            .into_iter()
            .filter(|(_, (bytes, ..))| String::from_utf8_lossy(bytes).contains(&line))
            .map(|(path, _)| path)
            .collect::<Vec<_>>()
    };
    assert_eq!(holders(line_of(&root.pair.key)), [""; 0]);
    assert_eq!(
        holders(root.cert().to_owned()),
        [
            "ca/cluster/ca-parents.crt",
            "ca/etcd/ca-parents.crt",
            "ca/front-proxy/ca-parents.crt"
        ]
    );
    let end = |file| sandbox.certificate(file, |found| found.validity().not_after);
    assert_eq!(end("pki/ca/etcd/ca.crt"), end("root.crt"));

    assert_contains(
        &sandbox.refused("ca rotate start"),
        "the cluster CA is an intermediate",
    );
    for step in [
        &format!("start {PARENT}"),
        "promote --deployed",
        "finish --deployed",
    ] {
        sandbox.ok(&format!("ca rotate {step}"));
        sandbox.ok("verify --strict");
    }
    assert_eq!(sandbox.issuer("pki/ca/cluster/ca.crt"), "CN=Example Root");
}

#[test]
fn the_parents_limits_are_honoured_before_anything_is_signed() {
    let (sandbox, _) =
        under(Spec::ca("Root").with(|ca| ca.is_ca = IsCa::Ca(BasicConstraints::Constrained(0))));
    assert_contains(
        &sandbox.refused(&format!("init {PARENT}")),
        "has a path length of 0",
    );
    let (sandbox, _) = under(Spec::ca("Root").days(-9, -1));
    assert_contains(&sandbox.refused(&format!("init {PARENT}")), "expired on");
    sandbox.write("root.key", Ca::new("Root").pair.key);
    assert_contains(
        &sandbox.refused(&format!("init {PARENT}")),
        "root.key: this is not the key of root.crt",
    );

    let constraints = NameConstraints {
        permitted_subtrees: vec![],
        excluded_subtrees: vec![GeneralSubtree::DnsName("api.example.test".into())],
    };
    let (sandbox, _) = under(Spec::ca("Root").with(|ca| ca.name_constraints = Some(constraints)));
    sandbox.ok(&format!("init {PARENT}"));
    for command in ["issue", "issue --dry-run"] {
        assert_contains(
            &sandbox.refused(command),
            "nodes.yaml:3: the cluster CA may not sign this: api.example.test is excluded",
        );
    }
}
