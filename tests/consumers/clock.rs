//! kpki under a clock that faketime has moved.

use serde_json::json;

use crate::sandbox::{INVENTORY, Sandbox, assert_contains};

fn at(sandbox: &Sandbox, offset: &str, arguments: &str) -> Result<String, String> {
    let kpki = env!("CARGO_BIN_EXE_kpki");
    sandbox.try_program(&format!("faketime -f {offset} '{kpki}' {arguments}"))
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_slow_clock_signs_nothing_though_the_ca_is_older_than_its_error() {
    let sandbox = Sandbox::empty();
    sandbox.write("nodes.yaml", INVENTORY);
    at(&sandbox, "-5y", "init").unwrap();
    sandbox.ok("issue");
    sandbox.remove("pki/nodes/w1");
    let before = sandbox.snapshot("");
    for command in ["issue", "issue --node w1"] {
        assert_contains(&at(&sandbox, "-2y", command).unwrap_err(), "set the clock");
    }
    assert_eq!(sandbox.changed_since(&before), [""; 0]);
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn serials_that_a_fast_clock_took_for_expired_return_to_the_crl() {
    let sandbox = Sandbox::issued(INVENTORY);
    let serials = || sandbox.json("inspect cp1/pki/etcd/ca.crl")["items"][0]["serials"].take();
    sandbox.ok("revoke --node cp3");
    at(&sandbox, "+2y", "revoke --serial 0a --ca etcd").unwrap();
    assert_eq!(serials(), json!(["0a"]));
    sandbox.ok("rotate");
    assert_eq!(serials().as_array().unwrap().len(), 5);
}
