//! Bad input gets exit 2 with file, line and cause, and leaves the store untouched.

use crate::sandbox::{INVENTORY, Sandbox, assert_contains};

#[test]
fn each_fault_of_an_inventory_is_named_with_its_line() {
    let sandbox = Sandbox::issued(INVENTORY);
    let cases = [
        (
            "vips:",
            "vip:",
            "4: unknown key \"vip\"\n  help: did you mean \"vips\"?",
        ),
        (
            "w1, roles: [worker]",
            "w1, roles: [wroker]",
            "9: unknown role \"wroker\"\n  help: did you mean \"worker\"?",
        ),
        (
            "192.0.2.21",
            "192.0.2.256",
            "9: \"192.0.2.256\" is not an IP address",
        ),
        (
            "192.0.2.21",
            "010.0.0.1",
            "9: \"010.0.0.1\" is not an IP address: a leading zero",
        ),
        (
            "192.0.2.21",
            "192.0.2.21/24",
            "9: \"192.0.2.21/24\" is not an IP address: it has a prefix length",
        ),
        (
            "name: prod",
            "serviceCIDRs: 10.96.0.0/33",
            "2: \"10.96.0.0/33\" is not a CIDR",
        ),
        (
            "name: prod",
            "serviceCIDRs: [10.96.0.0/12, 10.0.0.0/16]",
            "2: service CIDRs 10.96.0.0/12 and 10.0.0.0/16 are of one IP family",
        ),
        (
            "name: w2",
            "name: W1",
            "10: node w1 is already listed at nodes.yaml:9",
        ),
        (
            "192.0.2.22",
            "192.0.2.21",
            "10: 192.0.2.21 belongs to both w2 and w1",
        ),
        ("name: w1", "name: ../x", "9: bad node name"),
        ("name: w1", "name: \"w\\n1\"", "9: bad node name: \"w\\n1\""),
        (
            "name: w1",
            "name: wörker",
            "9: bad node name: \"wörker\" is not a host name: it is not ASCII",
        ),
        ("name: ci-deploy", "name: ../../etc", "12: bad user name"),
        ("  vips", "\tvips", "4: a tab is used for indentation"),
        (
            "192.0.2.21",
            "192.0.2.5",
            "9: node w1 is not on the control plane, and claims 192.0.2.5",
        ),
        (
            "name: w1",
            "name: kubernetes",
            "9: node kubernetes is not on the control plane, and claims kubernetes",
        ),
        (
            "[192.0.2.21]",
            "[192.0.2.21], hostnames: '*.example.test'",
            "9: node w1 is not on the control plane, and claims api.example.test",
        ),
        (
            "api.example.test:6443",
            "http://api.example.test",
            "3: endpoint \"http://api.example.test\" is not https",
        ),
        (
            "name: prod",
            "installDir: /etc/my k8s",
            "2: path \"/etc/my k8s\" holds ' '",
        ),
        (
            "validity: 30d",
            "validity: 30",
            "12: \"30\" is not a duration",
        ),
        (
            "name: prod",
            "name: staging",
            "2: this inventory is of the cluster \"staging\", and the store belongs to \"prod\"",
        ),
    ];
    for (from, to, message) in cases {
        sandbox.write("nodes.yaml", INVENTORY.replacen(from, to, 1));
        assert_contains(
            &sandbox.refused("issue"),
            &format!("error: nodes.yaml:{message}"),
        );
    }
    sandbox.write("nodes.yaml", INVENTORY.replace("control-plane, ", ""));
    assert_contains(
        &sandbox.refused("issue"),
        "nodes.yaml:6: no node has the control-plane role",
    );
}

#[test]
fn a_refused_first_issue_makes_no_store() {
    for (inventory, arguments, cause) in [
        ("nodes: []\n", "", "no node has the control-plane role"),
        (INVENTORY, "wroker", "unknown profile"),
        (INVENTORY, "calico", "is for no node or user"),
        (INVENTORY, "--node w9", "unknown node"),
        (INVENTORY, "--user nobody", "unknown user"),
    ] {
        let sandbox = Sandbox::empty();
        sandbox.write("nodes.yaml", inventory);
        assert_contains(
            &sandbox.refused(&format!("issue --init {arguments}")),
            cause,
        );
        assert!(!sandbox.path("pki").exists(), "{arguments}");
    }
}

#[test]
fn unknown_names_get_the_near_one() {
    let sandbox = Sandbox::issued(INVENTORY);
    assert_contains(
        &sandbox.refused("issue apiservre"),
        "did you mean \"apiserver\"?",
    );
    assert_contains(
        &sandbox.refused("rotate --node cp9"),
        "unknown node \"cp9\"",
    );
    assert_contains(
        &sandbox.refused("explain san-mising"),
        "did you mean \"san-missing\"?",
    );
    assert_contains(
        &sandbox.refused("ca rotate start etdc"),
        "did you mean \"etcd\"?",
    );
    assert_contains(
        &sandbox.refused("issue --dir elsewhere"),
        "there is no kpki store here",
    );
}

#[test]
fn an_error_is_json_too_when_json_is_asked_for() {
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.edit("nodes.yaml", "vips", "vip");
    let error: serde_json::Value =
        serde_json::from_str(&sandbox.run("verify -o json").expect(2).stdout).unwrap();
    assert_eq!(
        error,
        serde_json::json!({"error": {"message": "unknown key \"vip\"", "path": "nodes.yaml", "line": 4, "help": "did you mean \"vips\"?"}})
    );
}
