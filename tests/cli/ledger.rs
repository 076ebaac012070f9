//! What the ledger says of each certificate.

use serde_json::{Value, json};
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;

use crate::sandbox::{INVENTORY, Sandbox, assert_contains};

fn last_line(sandbox: &Sandbox) -> Value {
    serde_json::from_str(
        sandbox
            .read("pki/.kpki/ledger.jsonl")
            .lines()
            .last()
            .unwrap(),
    )
    .unwrap()
}

#[test]
fn a_line_says_what_was_issued_by_whom_and_why() {
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.shell("KPKI_OPERATOR='Dana R.' $KPKI kubeconfig bob --group dev --reason 'ticket 7' --out bob.conf").expect(0);
    let mut line = last_line(&sandbox);
    let time = line["issuance"]["time"].take();
    let start = line["content"]["notBefore"].clone();
    let [time, start] =
        [time, start].map(|it| OffsetDateTime::parse(it.as_str().unwrap(), &Rfc3339).unwrap());
    assert_eq!((time - start).whole_seconds(), 300);
    assert_eq!(
        line["issuance"],
        json!({"time": null, "operator": "Dana R.", "command": "kpki kubeconfig bob --group dev --reason 'ticket 7' --out bob.conf", "reason": "ticket 7"})
    );
    let content = &line["content"];
    assert_eq!(
        json!([
            line["holder"],
            line["kept"],
            content["commonName"],
            content["groups"],
            content["client"],
            content["server"]
        ]),
        json!(["users/bob", "kubeconfig", "bob", ["dev"], true, false])
    );
}

#[test]
fn without_a_reason_it_has_the_cause_and_under_sudo_the_caller() {
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.edit("nodes.yaml", "192.0.2.22", "192.0.2.23");
    sandbox
        .shell("unset KPKI_OPERATOR; SUDO_USER=dana USER=root $KPKI issue --node w2")
        .expect(0);
    let line = last_line(&sandbox);
    assert_eq!(line["content"]["sans"], json!(["w2", "192.0.2.23"]));
    assert_contains(line["issuance"]["reason"].as_str().unwrap(), "192.0.2.23");
    assert!(
        line["issuance"]["operator"]
            .as_str()
            .unwrap()
            .starts_with("dana@")
    );
}

#[test]
fn a_reason_cannot_start_a_line_or_fill_the_ledger() {
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.ok(&format!(
        "rotate --user ci-deploy --reason 'a\n{}'",
        "b".repeat(5000)
    ));
    let reason = format!("a\n{}…", "b".repeat(298));
    assert_eq!(last_line(&sandbox)["issuance"]["reason"], reason);
    sandbox.ok("verify --strict");
}

#[test]
fn without_any_variable_the_operator_is_the_accounts_name() {
    let sandbox = Sandbox::issued(INVENTORY);
    let script = "unset KPKI_OPERATOR SUDO_USER USER LOGNAME; $KPKI rotate --node w2 >&2 && echo $(id -un)@$(uname -n)";
    let account = sandbox.shell(script).expect(0).stdout;
    assert_eq!(last_line(&sandbox)["issuance"]["operator"], account.trim());
}

#[test]
fn a_ledger_that_an_editor_has_saved_loses_no_line() {
    const LEDGER: &str = "pki/.kpki/ledger.jsonl";
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.ok("kubeconfig bob --out bob.conf");
    let saved = format!("\u{feff}{}", sandbox.read(LEDGER).trim_end()).replace('\n', "\r\n");
    sandbox.write(LEDGER, &saved);
    assert_eq!(sandbox.findings("verify"), [""; 0]);
    assert_contains(&sandbox.ok("audit --user bob"), "bob");
    sandbox.ok("kubeconfig carol --out carol.conf");
    assert!(sandbox.read(LEDGER).starts_with(&format!("{saved}\n{{")));
    assert_eq!(last_line(&sandbox)["holder"], "users/carol");
}

#[test]
fn records_that_an_editor_has_saved_read_as_before() {
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.ok("revoke --node w1");
    sandbox.ok("ca rotate start etcd");
    sandbox.remove("pki/ca/cluster/ca.key");
    sandbox.write(
        "pki/ca/cluster/ca.pkcs11",
        "pkcs11:token=a;object=b?module-path=/absent.so\n",
    );
    let before = sandbox.run("pending").expect(1).stdout;
    for file in [
        ".kpki/state.json",
        ".kpki/deliveries.json",
        "ca/revocations.json",
        "ca/etcd/phase",
        "ca/cluster/ca.pkcs11",
    ] {
        let path = format!("pki/{file}");
        let text = format!("\u{feff}{}", sandbox.read(&path).replace('\n', "\r\n"));
        let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
        for bytes in [text.into_bytes(), utf16] {
            sandbox.write(&path, bytes);
            assert_eq!(sandbox.run("pending").expect(1).stdout, before, "{path}");
        }
    }
}
