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
            "2: service CIDRs 10.96.0.0/12 and 10.0.0.0/16 are in the same IP family",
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
            "2: path \"/etc/my k8s\" contains ' '",
        ),
        (
            "validity: 30d",
            "validity: 30",
            "12: \"30\" is not a duration",
        ),
        (
            "name: prod",
            "name: staging",
            "2: this inventory is for the cluster \"staging\", and the store belongs to \"prod\"",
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
        (INVENTORY, "calico", "does not apply to any node or user"),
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

const PROFILE: &str = "\
roles: worker
certificates:
  - name: agent
    path: pki/agent
    ca: cluster
    commonName: agent
    usages: client
    groups: agents
    validity: 30d
files:
  - path: agent.env
    firstStartOnly: A
    env: {when: node-has-ip, A: a, B: b}
";

#[test]
fn months_are_not_read_as_minutes() {
    let sandbox = Sandbox::issued(INVENTORY);
    let refusal = "\"6M\" is ambiguous: it could mean 6 months or 6 minutes";
    sandbox.write("own/agent.yaml", PROFILE.replace("30d", "6M"));
    sandbox.write("user.yaml", INVENTORY.replace("30d", "6M"));
    sandbox.write(
        "cluster.yaml",
        INVENTORY.replace("name: prod", "validity: 6M"),
    );
    sandbox.write("kubeadm.yaml", "apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\ncertificateValidityPeriod: 6M\n");
    for (arguments, place) in [
        ("issue -i user.yaml", "user.yaml:12: "),
        ("issue -i cluster.yaml", "cluster.yaml:2: "),
        ("issue --profiles own", "agent.yaml:9: "),
        ("import kubeadm.yaml", "kubeadm.yaml:3: "),
        ("init --dir other --ca-validity 6M", ""),
        ("rotate --expiring 6M", ""),
        ("verify --at +6M", ""),
    ] {
        let message = sandbox.refused(arguments);
        assert_contains(&message, &format!("{place}{refusal}"));
        assert_contains(&message, "write 182d for months, or 6m for minutes");
    }
}

fn with_groups(groups: &str) -> String {
    INVENTORY.replace(
        "{name: ci-deploy, groups: [deployers, viewers], validity: 30d}",
        &format!("name: ci-deploy\n    groups: {groups}"),
    )
}

#[test]
fn one_value_that_looks_like_several_groups_is_refused() {
    let sandbox = Sandbox::empty();
    for (written, text, list) in [
        ("a, b", "a, b", "[a, b]"),
        ("'a,b'", "a,b", "[a, b]"),
        ("a; b", "a; b", "[a, b]"),
        (
            "system:masters ops",
            "system:masters ops",
            "[\"system:masters\", ops]",
        ),
        ("-a\n      -b", "-a -b", "[a, b]"),
    ] {
        sandbox.write("nodes.yaml", with_groups(written));
        assert_eq!(
            sandbox.refused("import nodes.yaml"),
            format!(
                "error: nodes.yaml:13: groups: \"{text}\" is ambiguous: it could be a list or one value\n  \
                 help: write {list} for a list, or [\"{text}\"] for one value\n"
            )
        );
    }
    for (written, read) in [
        ("[\"a, b\"]", "[\"a, b\"]"),
        ("Domain Admins", "[\"Domain Admins\"]"),
        ("oidc:Domain Admins", "[\"oidc:Domain Admins\"]"),
        ("system:masters", "[\"system:masters\"]"),
    ] {
        sandbox.write("nodes.yaml", with_groups(written));
        assert_contains(
            &sandbox.ok("import nodes.yaml"),
            &format!("groups: {read}\n"),
        );
    }
}

#[test]
fn a_list_without_brackets_is_refused_under_every_key() {
    let sandbox = Sandbox::issued(INVENTORY);
    for (from, to, message) in [
        ("agents", "a, b", "8: groups: \"a, b\" is ambiguous"),
        (
            "Only: A",
            "Only: A, B",
            "12: firstStartOnly: \"A, B\" is ambiguous",
        ),
        (
            "Only: A",
            "Only: A B",
            "12: firstStartOnly: \"A B\" is ambiguous",
        ),
        (
            "client",
            "client, server",
            "7: usages: \"client, server\" is one value, not a list\n  help: write [client, server]",
        ),
        (
            "node-has-ip",
            "'calico, flannel'",
            "13: when: \"calico, flannel\" is one value",
        ),
    ] {
        sandbox.write("own/agent.yaml", PROFILE.replace(from, to));
        assert_contains(
            &sandbox.refused("issue --profiles own"),
            &format!("agent.yaml:{message}"),
        );
    }
    for (text, message) in [
        (
            "cluster:\n  vips: 192.0.2.5, 192.0.2.6\n",
            "2: vips: \"192.0.2.5, 192.0.2.6\" is one value, not a list\n  help: write [192.0.2.5, 192.0.2.6]",
        ),
        (
            "kube_node:\n  children: a, b\n",
            "2: children: \"a, b\" is one name, not a list",
        ),
        (
            "[kube_node:children]\na b\n",
            "2: expected one group on this line",
        ),
    ] {
        sandbox.write("other", text);
        assert_contains(
            &sandbox.refused("import other"),
            &format!("other:{message}"),
        );
    }
}

#[test]
fn a_stray_line_under_a_name_in_a_kubeconfig_is_never_shown() {
    let sandbox = Sandbox::issued(INVENTORY);
    let sound = sandbox.read("pki/nodes/cp1/admin.conf");
    for (index, line) in sound.lines().enumerate() {
        let mut lines = Vec::from_iter(sound.lines());
        lines.insert(index + 1, "        hunter2");
        sandbox.write("n/admin.conf", lines.join("\n"));
        for command in ["verify n", "inspect n/admin.conf", "repair n --dry-run"] {
            let run = sandbox.run(command);
            let output = run.stdout + &run.stderr;
            assert!(!output.contains("hunter2"), "under {line:.30}: {output}");
        }
    }
    sandbox.write(
        "n/admin.conf",
        sound.replace("\n  user:", "\n    hunter2\n  user:"),
    );
    let output = sandbox.run("verify n").expect(1).stdout;
    assert_contains(
        &output,
        "has a stray line, which YAML reads as the rest of the name above it",
    );
    assert_contains(
        &output,
        "delete the text that follows line 15, or give it a key",
    );
}

#[test]
fn a_name_that_ansible_has_folded_is_read_whole() {
    let sandbox = Sandbox::issued(INVENTORY);
    let start = "the administrators of the first cluster in the second row of the third data";
    let text = sandbox.read("pki/nodes/cp1/admin.conf");
    let context = text
        .lines()
        .find_map(|line| line.strip_prefix("current-context: "));
    let text = text.replace(context.unwrap(), &format!("{start}\n    centre"));
    sandbox.write("admin.conf", text);
    assert_contains(
        &sandbox.ok("inspect admin.conf"),
        &format!("{start} centre"),
    );
}

#[test]
fn a_file_that_no_program_names_is_not_taken_for_a_key() {
    let sandbox = Sandbox::empty();
    let ca = crate::forge::Ca::new("root");
    sandbox.write("a/ca.crt", format!("\u{feff}{}", ca.cert()));
    assert_contains(
        &sandbox.run("verify a").stdout,
        "has a PEM block that Go skips",
    );
    sandbox.write("b/ca.crt", crate::forge::pem("EC PARAMETERS", b"\x05\x00"));
    assert_contains(
        &sandbox.run("verify b").stdout,
        "where a certificate or a key is expected",
    );
}
