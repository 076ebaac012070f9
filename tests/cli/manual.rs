//! Pages that are generated are current, and the examples work.

use crate::sandbox::{Sandbox, assert_contains};

fn beside_the_repository() -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.link("repository", env!("CARGO_MANIFEST_DIR"));
    sandbox
}

#[test]
fn the_man_pages_are_current() {
    let sandbox = beside_the_repository();
    sandbox.ok("manual fresh");
    let pages = |folder| {
        sandbox
            .snapshot(folder)
            .into_iter()
            .map(|(name, (bytes, ..))| (name, bytes))
            .collect::<Vec<_>>()
    };
    assert!(
        pages("fresh") == pages("repository/man"),
        "run: rm -r man && cargo run -- manual man"
    );
}

#[test]
fn the_page_of_findings_is_current() {
    let sandbox = beside_the_repository();
    assert!(
        sandbox.ok("explain --markdown") == sandbox.read("repository/docs/findings.md"),
        "run: cargo run -- explain --markdown > docs/findings.md"
    );
}

#[test]
fn every_commands_help_has_examples_and_exit_codes() {
    let sandbox = beside_the_repository();
    for page in sandbox.files("repository/man/man1") {
        let verbs = page
            .trim_start_matches("kpki")
            .trim_end_matches(".1")
            .replace('-', " ");
        let help = sandbox.ok(&format!("{verbs} --help"));
        assert_contains(&help, "Examples:\n  ");
        assert_contains(&help, "Exit codes:\n  0");
    }
}

#[test]
fn every_command_is_listed_once_under_a_job() {
    let sandbox = beside_the_repository();
    let pages = sandbox.files("repository/man/man1");
    let verbs = pages
        .iter()
        .filter_map(|page| page.strip_prefix("kpki-")?.strip_suffix(".1"));
    let commands: Vec<&str> = verbs.filter(|verb| !verb.contains('-')).collect();
    let page = sandbox.read("repository/man/man1/kpki.1");
    for flag in ["--help", "-h"] {
        let help = sandbox.ok(flag);
        for command in &commands {
            let rows = help.matches(&format!("\n  {command}  ")).count();
            assert_eq!(rows, 1, "put {command} into one group in src/cli/groups.rs");
            assert_contains(&page, &format!("kpki\\-{command}(1)\n"));
        }
        for start in [
            "Build a cluster's PKI:\n  init  ",
            "Diagnose and repair any cluster:\n  verify  ",
            "Rotate certificates and CAs while the cluster runs:\n  rotate  ",
            "\n  ca rotate  ",
        ] {
            assert_contains(&help, start);
        }
    }
    assert_contains(&page, ".SS\n\\&Diagnose and repair any cluster\n");
}

#[test]
fn the_example_inventory_is_complete() {
    let sandbox = beside_the_repository();
    sandbox.ok("issue --init --inventory repository/examples/nodes.yaml --profiles repository/examples/profiles");
    sandbox.ok("verify --strict");
    let sans = sandbox.sans("pki/workloads/kube-system/metrics-server-tls/tls.crt");
    assert_eq!(sans[2], "DNS:metrics-server.kube-system.svc");
}
