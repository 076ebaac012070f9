//! Each way in which Vault can fail gives a clear error or a bounded retry, and an unchanged store.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Operator;
use super::front::{Front, Request};
use crate::sandbox::assert_contains;
use crate::vault_server::ROOT_TOKEN;

type Change = fn(&mut Vec<Value>);

const QUOTA: &str = "sys/quotas/rate-limit/kpki";
const SIGNING: [&str; 5] = [
    "kpki rotate",
    "kpki ca rotate start",
    "kpki ca extend",
    "kpki revoke --node cp3",
    "kpki kubeconfig alice",
];
const OFFLINE: &str = "kpki verify --strict; kpki status; kpki audit; kpki issue; kpki rotate --dry-run
    kpki ca extend --dry-run; kpki ca rotate status; kpki ca rotate start --vault other/name --dry-run";

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_sealed_or_absent_server_stops_only_what_signs() {
    let operator = Operator::issued();
    operator.vault.run("operator seal");
    for command in SIGNING {
        let refusal = operator.refused(command);
        assert_contains(
            &refusal,
            "with status 503, after 3 attempts: Vault is sealed",
        );
        assert_contains(&refusal, "run `vault operator unseal`");
    }
    assert_contains(
        &operator.refused("kpki init --dir new --vault transit/prod"),
        "Vault is sealed",
    );
    assert!(!operator.sandbox.path("new").exists());
    operator.ok(OFFLINE);
    operator.vault.unseal();
    operator.ok("kpki rotate");

    let (sandbox, variables) = (operator.sandbox, operator.vault.variables());
    drop(operator.vault);
    let before = sandbox.snapshot("pki");
    let run = crate::sandbox::Run::of(sandbox.command("rotate").envs(variables)).expect(2);
    assert_contains(&run.stderr, ":8200 cannot be reached, after 3 attempts");
    assert!(sandbox.snapshot("pki") == before);
    sandbox
        .shell(&format!("set -e; {}", OFFLINE.replace("kpki", "$KPKI")))
        .expect(0);
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_token_that_is_denied_or_has_expired_is_named() {
    let mut operator = Operator::issued();
    let create = |options: &str| {
        operator
            .vault
            .run(&format!("token create -field=token {options}"))
    };
    let (denied, expired) = (
        create("-policy=default"),
        create("-policy=kpki-prod -ttl=1s"),
    );
    // It reads the key, signs one batch of many, and is then used up.
    let short = create("-policy=kpki-prod -use-limit=2");
    std::thread::sleep(std::time::Duration::from_secs(2));
    for (token, reason) in [
        (denied, "403: permission denied\n"),
        (expired, "403: permission denied; invalid token\n"),
    ] {
        operator.token = token;
        for command in SIGNING {
            let refusal = operator.refused(command);
            assert_contains(
                &refusal,
                "help: the token in VAULT_TOKEN has expired, is not valid, or ",
            );
        }
        let refusal = operator.refused("kpki rotate");
        assert_contains(&refusal, reason);
        assert_contains(&refusal, "lacks the read capability");
    }
    operator.token = operator
        .vault
        .run("token create -field=token -policy=kpki-prod -use-limit=1");
    assert_contains(
        &operator.refused("kpki ca extend"),
        "help: the token in VAULT_TOKEN",
    );
    operator.token = short;
    operator.sandbox.add_workers(200);
    let refusal = operator.refused("kpki issue worker");
    assert_contains(&refusal, "the cluster CA could not sign: Vault at");
    assert_contains(&refusal, "lacks the update capability");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_rate_limit_is_waited_out_but_not_for_ever() {
    let operator = Operator::issued();
    let limit = format!("write {QUOTA} path=transit/ rate=1 interval=1h");
    operator.vault.run(&limit);
    // The quota is lifted once Vault has refused three requests, which does not depend on the machine's speed.
    let refusals = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&refusals);
    let front = Front::start(&operator.vault, move |request, pass_on| {
        let answer = pass_on(request);
        if answer.0 == "429" && counted.fetch_add(1, Ordering::Relaxed) == 2 {
            pass_on(Request {
                method: "DELETE".to_owned(),
                path: format!("/v1/{QUOTA}"),
                headers: vec![format!("x-vault-token: {ROOT_TOKEN}")],
                body: String::new(),
            });
        }
        answer
    });
    operator.ok(&format!("VAULT_ADDR={} kpki rotate", front.url));
    assert_eq!(refusals.load(Ordering::Relaxed), 3);
    operator.assert_openssl_verifies();

    operator.vault.run(&limit);
    let refusal = operator.refused("VAULT_MAX_RETRIES=1 kpki rotate");
    assert_contains(&refusal, "with status 429, after 2 attempts");
    assert_contains(&refusal, "rate limit quota exceeded");
    assert_contains(
        &operator.refused("kpki rotate"),
        "with status 429, after 9 attempts",
    );
    // Vault now says that the wait would be an hour.
    operator
        .vault
        .run("write sys/quotas/config enable_rate_limit_response_headers=true");
    assert_contains(&operator.refused("kpki rotate"), "with status 429: ");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_key_that_was_rotated_in_vault_never_signs_with_another_version() {
    let mut operator = Operator::issued();
    operator.token = ROOT_TOKEN.to_owned();
    let key = operator.key_of("cluster");
    operator.vault.run(&format!("write -f {key}/rotate"));
    let said = operator
        .shell("kpki rotate; kpki kubeconfig alice")
        .expect(0)
        .stderr;
    assert_eq!(said.matches("warning: transit/keys/").count(), 2);
    assert_contains(
        &said,
        &format!("{key} was rotated in Vault to version 2. That does not replace a CA"),
    );
    operator.assert_openssl_verifies();

    for settings in [
        "min_encryption_version=2",
        "min_encryption_version=2 min_decryption_version=2",
    ] {
        operator
            .vault
            .run(&format!("write {key}/config {settings}"));
        let refusal = operator.refused("kpki rotate");
        assert_contains(
            &refusal,
            "to version 2, and Vault no longer signs with version 1",
        );
        operator.ok(refusal.split('`').nth(1).unwrap());
        operator.ok("kpki rotate; kpki verify --strict");
    }

    operator.ok(&format!(
        "vault write {key}/config deletion_allowed=true; vault delete {key}"
    ));
    assert_contains(
        &operator.refused("kpki rotate"),
        &format!("has no key {key}"),
    );
    operator.vault.run(&format!("write {key} type=ecdsa-p256"));
    assert_contains(
        &operator.refused("kpki rotate"),
        &format!("the key in Vault as {key} does not match the CA's certificate"),
    );
    operator.ok("kpki ca rotate start cluster; kpki ca rotate promote --deployed; kpki ca rotate finish --deployed");
    operator.assert_openssl_verifies();
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn every_signature_that_comes_back_is_checked() {
    let operator = Operator::issued();
    let swap = |results: &mut Vec<Value>| results.swap(3, 4);
    let changes: [(Change, &str); 4] = [
        (swap, "a signature that version 1 of the key did not make"),
        (
            |results| results[5] = json!({}),
            "a signature that version 1 of the key did not make",
        ),
        (
            |results| results[5] = json!({"error": "no\u{1b}[0m"}),
            "an error: no\\",
        ),
        (
            |results| results.truncate(2),
            "2 signatures for 15 messages",
        ),
    ];
    for (change, cause) in changes {
        let front = Front::start(&operator.vault, move |request, pass_on| {
            let (status, body) = pass_on(request);
            let mut body: Value = serde_json::from_str(&body).unwrap();
            let results = body.pointer_mut("/data/batch_results");
            results.and_then(Value::as_array_mut).map(change);
            (status, body.to_string())
        });
        assert_contains(
            &operator.refused(&format!("VAULT_ADDR={} kpki rotate worker", front.url)),
            cause,
        );
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn requests_are_batched_and_outlast_a_balancer_and_a_standby() {
    let operator = Operator::issued();
    operator.sandbox.add_workers(300);
    let count = AtomicUsize::new(0);
    let front = Front::start(&operator.vault, move |request, pass_on| {
        match count.fetch_add(1, Ordering::Relaxed) {
            0 | 3 => ("502 Bad Gateway".to_owned(), "<html>".to_owned()),
            _ => pass_on(request),
        }
    });
    operator.ok(&format!(
        "VAULT_NAMESPACE=team/a VAULT_ADDR={} kpki issue; kpki verify --strict",
        front.url
    ));
    let requests = front.requests();
    // One read and five batches for 900 certificates, and the two that failed.
    assert_eq!(requests.len(), 8);
    assert!(
        requests
            .iter()
            .all(|it| it.headers.contains(&"x-vault-namespace: team/a".to_owned()))
    );

    let limited = Front::start(&operator.vault, |request, pass_on| {
        match request.body.len() {
            0..30_000 => pass_on(request),
            _ => ("413 Content Too Large".to_owned(), String::new()),
        }
    });
    operator.ok(&format!(
        "VAULT_ADDR={} kpki rotate worker; kpki verify --strict",
        limited.url
    ));

    let seen = Mutex::new(HashSet::new());
    let lagging = Front::start(&operator.vault, move |request, pass_on| {
        let is_first = seen
            .lock()
            .unwrap()
            .insert((request.method.clone(), request.path.clone()));
        match (request.method.as_str(), request.path.split('/').nth(3)) {
            ("GET", Some("keys")) if is_first => ("404 Not Found".to_owned(), String::new()),
            ("POST", Some("sign")) if is_first => ("400 Bad Request".to_owned(), String::new()),
            _ => pass_on(request),
        }
    });
    operator.ok(&format!("VAULT_ADDR={} kpki ca add hooks", lagging.url));

    let active = operator.vault.socket.clone();
    let standby = Front::start(&operator.vault, move |request, _| {
        (
            format!(
                "307 Temporary Redirect\r\nLocation: https://{active}{}",
                request.path
            ),
            String::new(),
        )
    });
    operator.ok(&format!("VAULT_ADDR={} kpki rotate --node w1", standby.url));

    let parrot = Front::start(&operator.vault, |request, _| {
        (
            "403 Forbidden".to_owned(),
            json!({"errors": request.headers}).to_string(),
        )
    });
    let refusal = operator.refused(&format!("VAULT_ADDR={} kpki rotate --node w1", parrot.url));
    assert_contains(&refusal, "x-vault-token: [hidden]");
    let website = Front::start(&operator.vault, |_, _| {
        ("200 OK".to_owned(), "<html>".to_owned())
    });
    let refusal = operator.refused(&format!("VAULT_ADDR={} kpki rotate --node w1", website.url));
    assert_contains(
        &refusal,
        "check that VAULT_ADDR is the address of Vault's API",
    );
}
