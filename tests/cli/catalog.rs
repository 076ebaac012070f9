//! Programs and distributions that kpki learns from `--catalog` alone.

use crate::forge::{Ca, Spec};
use crate::sandbox::{Sandbox, assert_contains, rows};

const SERVER: &str = "\
binaries: [ledgerd]
servers:
  - service: ledger
    pair: {certificate: serve-cert, key: serve-key}
    clientCA: peers-ca
    listens: listen
    advertises: announce
";
const CLIENT: &str = "\
binaries: [ledger-agent]
files: {folders: {/opt/agent: 1}}
config: {setting: config}
clients:
  - service: ledger
    dials: server
    pair: {certificate: cert, key: key}
    ca: ca
settings:
  server: {variable: AGENT_SERVER}
  cert: {key: tls.cert}
  key: {key: tls.key}
  ca: {key: tls.ca}
";
const DISTRO: &str = "\
title: AcmeKube
files:
  folders: {/opt/acme/tls: 2}
kubeconfigs: {node: kubelet}
layouts:
  - program: ledgerd
    markers: [ledger.pem]
    required:
      - {serve-cert: ledger.pem, serve-key: ledger-key.pem}
      - {peers-ca: root.pem}
    values: {announce: '{node}.example.test'}
";

fn with_catalog() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write("site/programs/ledgerd.yaml", SERVER);
    sandbox.write("site/programs/ledger-agent.yaml", CLIENT);
    sandbox.write("site/distros/acme.yaml", DISTRO);
    sandbox
}

fn messages(sandbox: &Sandbox, paths: &str) -> Vec<String> {
    let report = sandbox.json(&format!("verify {paths} --catalog site"));
    rows(&report["findings"], &["severity", "id", "message"])
}

/// db1 runs the server as AcmeKube lays it out, and w1 runs the client from a unit.
fn acme(ca: &Ca) -> Sandbox {
    let sandbox = with_catalog();
    sandbox.write("db1/opt/acme/tls/root.pem", ca.cert());
    ca.sign(Spec::server("ledger", &["db1.example.test"]))
        .write_pem(sandbox.path("db1/opt/acme/tls/ledger"));
    sandbox.write("w1/opt/agent/ca.crt", ca.cert());
    ca.sign(Spec::client("w1"))
        .write(sandbox.path("w1/opt/agent/client"));
    sandbox.write("w1/opt/agent/agent.yaml", "tls:\n  cert: /opt/agent/client.crt\n  key: /opt/agent/client.key\n  ca: /opt/agent/ca.crt\n");
    sandbox.write(
        "w1/etc/systemd/system/ledger-agent.service",
        "[Service]\nEnvironment=AGENT_SERVER=https://db1.example.test:7000\nExecStart=/usr/bin/ledger-agent --config /opt/agent/agent.yaml\n",
    );
    sandbox
}

#[test]
fn a_made_up_program_and_distribution_get_their_faults_named() {
    let ca = Ca::new("acme");
    let cluster = acme(&ca);
    assert_contains(
        &cluster.ok("verify --strict db1 w1 --catalog site"),
        "Checked 4 certificates in 8 files of 2 folders",
    );

    cluster.remove("db1/opt/acme/tls/ledger-key.pem");
    ca.sign(Spec::client("w1").days(-20, -10))
        .write(cluster.path("w1/opt/agent/client"));
    cluster.edit(
        "w1/etc/systemd/system/ledger-agent.service",
        "db1.example.test",
        "db1.lan.test",
    );
    let expiry = (time::OffsetDateTime::now_utc() - time::Duration::days(10)).date();
    assert_eq!(
        messages(&cluster, "db1 w1"),
        [
            "error file-missing ledger-key.pem on db1 does not exist at /opt/acme/tls/ledger-key.pem".to_owned(),
            format!("error cert-expired client.crt on w1 expired on {expiry}"),
            "error san-missing ledger.pem on db1 is not valid for db1.lan.test".to_owned(),
        ]
    );
    let text = cluster.run("verify db1 w1 --catalog site").expect(1).stdout;
    assert_contains(
        &text,
        "used by: --serve-key of ledgerd (the default of AcmeKube)\n",
    );
    assert_contains(
        &text,
        "used by: tls.cert of ledger-agent (w1/opt/agent/agent.yaml:2)\n",
    );
    assert_contains(
        &text,
        "needed by: AGENT_SERVER of ledger-agent (w1/etc/systemd/system/ledger-agent.service:2) dials it\n",
    );
    assert_contains(
        &cluster.refused("verify w1"),
        "there is nothing to check here",
    );
}

#[test]
fn every_required_file_is_expected_unless_copies_may_be_partial() {
    let cluster = acme(&Ca::new("acme"));
    cluster.remove("db1/opt/acme/tls/ledger-key.pem");
    cluster.remove("db1/opt/acme/tls/root.pem");
    assert_eq!(
        messages(&cluster, "db1"),
        [
            "error file-missing ledger-key.pem on db1 does not exist at /opt/acme/tls/ledger-key.pem",
            "error file-missing root.pem on db1 does not exist at /opt/acme/tls/root.pem",
        ]
    );
    cluster.edit(
        "site/distros/acme.yaml",
        "layouts:",
        "partialCopies: true\nlayouts:",
    );
    assert_eq!(
        messages(&cluster, "db1"),
        [
            "note not-checked the private keys on db1 were not copied, so they were not matched with their certificates"
        ]
    );
}

#[test]
fn a_made_up_service_is_checked_at_both_ends() {
    let ca = Ca::new("acme");
    let cluster = acme(&ca);
    ca.sign(Spec::server("ledger", &["192.0.2.31"]))
        .write_pem(cluster.path("db1/opt/acme/tls/ledger"));
    assert_eq!(
        messages(&cluster, "db1"),
        ["error san-missing ledger.pem on db1 is not valid for db1.example.test"]
    );

    let cluster = acme(&ca);
    cluster.write("w1/opt/agent/ca.crt", Ca::new("other").cert());
    assert_eq!(
        messages(&cluster, "db1 w1"),
        ["error trust-mismatch ca.crt on w1 does not verify ledger.pem on db1"]
    );
    assert_contains(
        &cluster.run("verify db1 w1 --catalog site").stdout,
        "fix: Set tls.ca in agent.yaml to the CA that signed ledger.pem.\n",
    );
}

#[test]
fn a_sites_file_replaces_the_built_in_one_of_its_name() {
    let node = with_catalog();
    node.write("w1/kubelet.flags", "--node-ip=192.0.2.21\n");
    assert_eq!(node.findings("verify w1"), ["warning setting-missing w1"]);
    let (without_expectations, _) = include_str!("../../catalog/programs/kubelet.yaml")
        .split_once("expects:")
        .unwrap();
    let as_saved_on_windows = format!("\u{feff}{without_expectations}").replace('\n', "\r\n");
    node.write("site/programs/Kubelet.YML", as_saved_on_windows);
    assert_eq!(node.findings("verify w1 --catalog site"), [""; 0]);
}

#[test]
fn a_faulty_catalog_is_refused_with_its_file_line_and_cause() {
    for (file, from, to, error) in [
        (
            "programs/ledgerd.yaml",
            "clientCA",
            "clientCAs",
            "site/programs/ledgerd.yaml:5: unknown key \"clientCAs\"",
        ),
        (
            "programs/ledgerd.yaml",
            ", key: serve-key",
            "",
            "site/programs/ledgerd.yaml:4:",
        ),
        (
            "distros/acme.yaml",
            "program: ledgerd",
            "program: legderd",
            "site/distros/acme.yaml:6: unknown program \"legderd\"",
        ),
        (
            "distros/acme.yaml",
            "peers-ca",
            "peer-ca",
            "site/distros/acme.yaml:10: unknown ledgerd setting \"peer-ca\"",
        ),
        (
            "distros/acme.yaml",
            "{node}",
            "${node}",
            "site/distros/acme.yaml:11: \"${node}.example.test\" has an unknown placeholder",
        ),
        (
            "distros/acme.yaml",
            "[ledger.pem]",
            "['{name}.pem']",
            "site/distros/acme.yaml:7: \"{name}.pem\" has an unknown placeholder",
        ),
        (
            "programs/ledgerd.yaml",
            "service: ledger",
            "service: etdc",
            "site/programs/ledgerd.yaml:3: unknown service \"etdc\"",
        ),
        (
            "programs/ledgerd.yaml",
            "serve-key",
            "--serve-key",
            "site/programs/ledgerd.yaml:4: the setting \"--serve-key\" starts with a dash",
        ),
        (
            "programs/ledger-agent.yaml",
            "  server: {",
            "  servers: {",
            "site/programs/ledger-agent.yaml:10: unknown setting \"servers\"",
        ),
        (
            "distros/acme.yaml",
            "/opt/acme",
            "opt/acme",
            "site/distros/acme.yaml:3: path \"opt/acme/tls\" must be absolute",
        ),
    ] {
        let sandbox = with_catalog();
        sandbox.edit(&format!("site/{file}"), from, to);
        assert_contains(&sandbox.refused("verify . --catalog site"), error);
    }
    let sandbox = with_catalog();
    assert_contains(
        &sandbox.refused("verify . --catalog site/programs"),
        "must be in a subfolder",
    );
    assert_contains(
        &sandbox.refused("verify . --catalog nowhere"),
        "nowhere: cannot read",
    );
    sandbox.write("site/distributions/acme.yaml", DISTRO);
    assert_contains(
        &sandbox.refused("verify . --catalog site"),
        "site/distributions/acme.yaml: a catalog file must be in a subfolder named programs or distros",
    );
}

#[test]
fn a_profile_restarts_any_program_in_the_catalogs_order() {
    let store =
        Sandbox::issued("nodes:\n- {name: cp1, roles: [control-plane, etcd], ips: [192.0.2.11]}\n");
    let profile = |restart: &str| {
        let text = format!(
            "roles: [control-plane]\ncertificates:\n  - name: tunnel\n    path: pki/tunnel\n    ca: cluster\n    commonName: tunnel\n    usages: [client]\n    restart: {restart}\n"
        );
        store.write("own/tunnel.yaml", text);
    };
    let restarts = |options: &str| {
        let report = store.json(&format!("rotate tunnel scheduler {options}"));
        let steps = report["runbook"].as_array().unwrap().iter();
        steps
            .filter_map(|step| Some(step["component"].as_str()?.to_owned()))
            .collect::<Vec<_>>()
    };
    profile("konnectivity-server");
    store.ok("issue --profiles own");
    store.ok("pending --done");
    assert_eq!(restarts(""), ["kube-scheduler", "konnectivity-server"]);
    store.write(
        "site/programs/konnectivity-server.yaml",
        "restart: {order: 15, controlPlane: true}\n",
    );
    assert_eq!(
        restarts("--catalog site"),
        ["konnectivity-server", "kube-scheduler"]
    );
    profile("kubelett");
    assert_contains(
        &store.refused("issue"),
        "own/tunnel.yaml:3: unknown program \"kubelett\"",
    );
}

#[test]
fn an_error_in_a_built_in_file_names_the_file_that_replaced_another() {
    let sandbox = with_catalog();
    sandbox.write(
        "site/programs/kube-apiserver.yaml",
        "binaries: [kube-apiserver]\n",
    );
    assert_contains(
        &sandbox.refused("verify . --catalog site"),
        "a built-in file is replaced completely by site/programs/kube-apiserver.yaml; start from a copy",
    );
}
