//! CA keys in a real Vault.

mod failures;
mod front;
mod moves;

use serde_json::Value;

use crate::pages::Page;
use crate::programs;
use crate::sandbox::{INVENTORY, Run, Sandbox, assert_contains};
use crate::vault_server::{ROOT_TOKEN, Vault};

/// An operator's folder, with the token that the manual's commands and policy give.
struct Operator {
    vault: Vault,
    sandbox: Sandbox,
    token: String,
    _server_folder: Sandbox,
}

impl Operator {
    fn new() -> Self {
        let (sandbox, server_folder) = (Sandbox::empty(), Sandbox::empty());
        let page = Page::read("docs/key-custody.md");
        // The leaves' key type is the slow part, and no concern of Vault's.
        let inventory = INVENTORY.replace("cluster:\n", "cluster:\n  keyType: ecdsa-p256\n");
        sandbox.write("nodes.yaml", inventory);
        sandbox.write("kpki-prod.hcl", page.file("kpki-prod.hcl"));
        let mut operator = Self {
            vault: Vault::start(&server_folder.path("")),
            sandbox,
            token: ROOT_TOKEN.to_owned(),
            _server_folder: server_folder,
        };
        for command in page.section("Keep the keys in Vault") {
            operator.shell(&command.text).expect(0);
        }
        operator.token = operator.sandbox.read("kpki-token");
        operator
    }

    fn issued() -> Self {
        let operator = Self::new();
        operator.ok("kpki init --vault transit/prod && kpki issue");
        operator
    }

    /// No output may have a token in it.
    #[track_caller]
    fn shell(&self, script: &str) -> Run {
        let mut shell = assert_cmd::Command::new(programs::path("sh"));
        let own = std::path::Path::new(env!("CARGO_BIN_EXE_kpki"))
            .parent()
            .unwrap();
        let path = format!("{}:{}", own.display(), programs::search_path().display());
        shell
            .args(["-ec", script])
            .current_dir(self.sandbox.path(""));
        shell
            .env_clear()
            .env("PATH", path)
            .env("HOME", self.sandbox.path(""));
        shell.env("SOFTHSM2_CONF", self.sandbox.path("softhsm2.conf"));
        let run = Run::of(
            shell
                .envs(self.vault.variables())
                .env("VAULT_TOKEN", &self.token),
        );
        let output = run.stdout.clone() + &run.stderr;
        assert!(
            !output.contains("hvs.") && !output.contains(ROOT_TOKEN),
            "{output}"
        );
        run
    }

    #[track_caller]
    fn ok(&self, script: &str) -> String {
        self.shell(script).expect(0).stdout
    }

    /// The message of a command that must exit 2 and leave the store as it was.
    #[track_caller]
    fn refused(&self, script: &str) -> String {
        let before = self.sandbox.snapshot("pki");
        let run = self.shell(script).expect(2);
        assert!(
            self.sandbox.snapshot("pki") == before,
            "{script} changed the store"
        );
        run.stderr
    }

    /// The path of the key that signs for a CA.
    fn key_of(&self, ca: &str) -> String {
        let file: Value =
            serde_json::from_str(&self.sandbox.read(&format!("pki/ca/{ca}/ca.vault"))).unwrap();
        format!(
            "{}/keys/{}",
            file["mount"].as_str().unwrap(),
            file["key"].as_str().unwrap()
        )
    }

    fn assert_openssl_verifies(&self) {
        self.ok("openssl verify -x509_strict -check_ss_sig -CAfile pki/ca/cluster/ca.crt pki/nodes/cp1/pki/apiserver.crt
                 openssl verify -x509_strict -check_ss_sig -CAfile pki/ca/etcd/ca.crt pki/nodes/cp2/pki/etcd/peer.crt");
    }

    fn key_files(&self) -> Vec<String> {
        let mut files = self.sandbox.files("pki/ca");
        files.retain(|path| {
            [".key", ".vault", ".pkcs11"]
                .iter()
                .any(|ending| path.ends_with(ending))
        });
        files
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn each_key_type_signs_everything_under_the_manuals_policy() {
    let operator = Operator::new();
    for (key_type, text) in [
        ("ecdsa-p256", "NIST CURVE: P-256"),
        ("ecdsa-p384", "NIST CURVE: P-384"),
        ("rsa-2048", "(2048 bit)"),
        ("rsa-3072", "(3072 bit)"),
        ("rsa-4096", "(4096 bit)"),
    ] {
        operator.ok(&format!(
            "rm -rf pki; kpki init --vault transit/prod --key-type {key_type}"
        ));
        operator.ok("kpki issue; kpki ca extend; kpki revoke --node w2; kpki ca csr --out requests
                     kpki revoke --serial 01 --ca etcd; kpki kubeconfig alice --out alice.conf; rm alice.conf");
        operator.assert_openssl_verifies();
        assert_contains(
            &operator.ok("openssl x509 -noout -text -in pki/ca/etcd/ca.crt"),
            text,
        );
        let crl =
            "openssl crl -noout -inform DER -in pki/ca/etcd/ca.crl -CAfile pki/ca/etcd/ca.crt 2>&1";
        assert_eq!(operator.ok(crl), "verify OK\n");
        assert_contains(
            &operator.ok("openssl req -verify -noout -in requests/etcd.csr 2>&1"),
            "verify OK",
        );
        let key = operator
            .vault
            .run(&format!("read -format=json {}", operator.key_of("etcd")));
        let key = &serde_json::from_str::<Value>(&key).unwrap()["data"];
        assert_eq!(
            (&key["type"], &key["exportable"]),
            (&key_type.into(), &false.into())
        );
    }
    assert_eq!(
        operator.key_files(),
        [
            "cluster/ca.vault",
            "etcd/ca.vault",
            "front-proxy/ca.vault",
            "service-account/sa.key"
        ]
    );
    let files = operator.sandbox.snapshot("pki").into_values();
    assert!(
        !files
            .into_iter()
            .any(|(bytes, ..)| String::from_utf8_lossy(&bytes).contains(&operator.token))
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn the_manuals_policy_allows_no_more_than_it_says() {
    let operator = Operator::new();
    let bare = operator
        .vault
        .run("token create -policy=kpki-prod -no-default-policy -field=token");
    operator.sandbox.write("kpki-token", &bare);
    let operator = Operator {
        token: bare,
        ..operator
    };
    let steps = Page::read("docs/key-custody.md").section("Start a new cluster");
    operator.ok(&Vec::from_iter(steps.map(|command| command.text)).join("\n"));
    let key = operator.key_of("cluster");
    for command in [
        format!("write {key}/config exportable=true"),
        format!("write {key}/config deletion_allowed=true"),
        format!("read {}", key.replace("/keys/", "/export/signing-key/")),
        "write transit/keys/prod-eu--cluster type=ecdsa-p256".to_owned(),
    ] {
        let refusal = operator.shell(&format!("vault {command}")).expect(2).stderr;
        assert_contains(&refusal, "permission denied");
    }
    operator
        .sandbox
        .edit("kpki-prod.hcl", r#"["read", "update"]"#, r#"["read"]"#);
    let policy = operator.sandbox.path("kpki-prod.hcl");
    operator
        .vault
        .run(&format!("policy write kpki-prod {}", policy.display()));
    operator.ok("kpki rotate");
    assert_contains(
        &operator.refused("kpki ca rotate start"),
        "lacks the update capability",
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_mount_may_be_nested_and_two_stores_never_share_a_key() {
    let mut operator = Operator::new();
    operator.token = ROOT_TOKEN.to_owned();
    operator
        .vault
        .run("secrets enable -path=team/a/sign transit");
    for (path, cause) in [
        ("transit/a--b", "has two dashes in a row"),
        ("transit/a@b", "is not the mount transit and one prefix"),
        ("absent", "nothing is mounted there"),
        ("secret/prod", "secret in Vault at https://"),
        (
            "transit/a/b",
            "transit/a/b is not the mount transit and one prefix",
        ),
    ] {
        assert_contains(
            &operator.refused(&format!("kpki init --vault {path}")),
            cause,
        );
        assert!(!operator.sandbox.path("pki").exists());
    }
    operator
        .vault
        .run("secrets enable '-path=org:eu 1%/tränsit-' transit");
    operator.ok("kpki init --vault 'org:eu 1%/tränsit-/prod'; kpki issue");
    let mut keys = Vec::new();
    for (path, start) in [
        ("team/a/sign/", "team/a/sign/keys/kpki--cluster-"),
        ("team/a/sign/eu", "team/a/sign/keys/eu--cluster-"),
        ("team/a/sign/eu", "team/a/sign/keys/eu--cluster-"),
    ] {
        let said = operator.ok(&format!("rm -rf pki; kpki init --vault {path}"));
        assert_contains(&said, &format!("in Vault as {start}"));
        keys.push(operator.ok("openssl x509 -noout -pubkey -in pki/ca/cluster/ca.crt"));
    }
    assert_ne!(keys[1], keys[2]);

    assert_contains(
        &operator.ok("kpki init --vault team/a/sign/eu"),
        "already a store",
    );
    for path in ["team/a/sign", "team/a/sign/e", "transit/eu"] {
        assert_contains(
            &operator.refused(&format!("kpki init --vault {path}")),
            "does not match --vault",
        );
    }
    operator.sandbox.edit(
        "nodes.yaml",
        "users:",
        "workloads: {name: tls, namespace: ops, services: hook}\nusers:",
    );
    operator.ok("kpki ca add hooks; kpki issue");
    assert!(
        operator
            .key_of("hooks")
            .starts_with("team/a/sign/keys/eu--hooks-")
    );
    assert!(
        operator
            .key_of("workloads")
            .starts_with("team/a/sign/keys/eu--workloads-")
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn vaults_own_variables_and_token_file_are_followed() {
    let operator = Operator::issued();
    let rotate = "kpki rotate worker --node w1";
    operator
        .sandbox
        .write(".vault-token", format!("\u{feff}{}\r\n", operator.token));
    operator.ok(&format!("unset VAULT_TOKEN; {rotate}"));
    operator.ok(&format!("VAULT_TOKEN= VAULT_ADDR=$VAULT_ADDR/ {rotate}"));
    assert_contains(
        &operator.refused(&format!("VAULT_TOKEN=wrong {rotate}")),
        "the token in VAULT_TOKEN",
    );
    operator
        .sandbox
        .write(".vault-token", format!("{0}\n{0}\n", operator.token));
    assert_contains(
        &operator.refused(&format!("VAULT_TOKEN= {rotate}")),
        ".vault-token has a space, a second line",
    );
    operator.sandbox.remove(".vault-token");

    operator.ok(&format!(
        "mkdir cas; cp $VAULT_CACERT cas; VAULT_CACERT= VAULT_CAPATH=cas {rotate}"
    ));
    operator.ok(&format!(
        "VAULT_CACERT_BYTES=$(cat $VAULT_CACERT) VAULT_CACERT= {rotate}"
    ));
    operator.ok(&format!(
        "BAO_ADDR=$VAULT_ADDR VAULT_ADDR= BAO_TOKEN=$VAULT_TOKEN VAULT_TOKEN=other {rotate}"
    ));
    operator.ok(&format!(
        "VAULT_AGENT_ADDR=$VAULT_ADDR VAULT_ADDR=https://vault.test {rotate}"
    ));
    operator.ok(&format!("VAULT_TLS_SERVER_NAME=localhost {rotate}"));
    for (variables, cause) in [
        (
            "VAULT_TOKEN=",
            "there is no token: set VAULT_TOKEN, or run `vault login`",
        ),
        (
            "VAULT_ADDR=",
            "this command needs Vault, and VAULT_ADDR is not set",
        ),
        (
            "VAULT_ADDR=$VAULT_TOKEN",
            "VAULT_ADDR is not a plain http:// or https:// URL",
        ),
        (
            "VAULT_ADDR=http${VAULT_ADDR#https}",
            "VAULT_ADDR has the right scheme",
        ),
        (
            "BAO_ADDR=https://bao.test",
            "VAULT_ADDR and BAO_ADDR name different servers",
        ),
        (
            "VAULT_CACERT= VAULT_SKIP_VERIFY=true",
            "invalid peer certificate",
        ),
        (
            "VAULT_CACERT=pki/ca/etcd/ca.crt",
            "set VAULT_CACERT for a private CA",
        ),
        (
            "VAULT_ADDR=$VAULT_ADDR/ui/vault",
            "VAULT_ADDR has the path of Vault's web interface",
        ),
        ("VAULT_CACERT=absent.pem", "absent.pem: cannot read"),
        (
            "VAULT_TLS_SERVER_NAME=other.test",
            "invalid peer certificate",
        ),
        (
            "VAULT_CLIENT_CERT=client.crt",
            "only one of VAULT_CLIENT_CERT and VAULT_CLIENT_KEY",
        ),
        (
            "VAULT_MAX_RETRIES=many",
            "VAULT_MAX_RETRIES is \"many\", which is not a number",
        ),
    ] {
        assert_contains(&operator.refused(&format!("{variables} {rotate}")), cause);
    }
    assert_contains(
        &operator.refused("kpki ca rotate start --vault transit/$VAULT_TOKEN"),
        "this is a token, which is not shown",
    );
}
