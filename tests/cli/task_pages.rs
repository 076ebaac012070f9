//! Some test takes each command of the README and the task pages from the page. Those that need no node run here.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::links::targets;
use crate::pages::{Page, ROOT};
use crate::sandbox::{INVENTORY, Sandbox, assert_contains};

const HERE: &str = "cli/task_pages.rs";
const LAB: &str = "cluster/task_pages.rs";
/// In place of a heading, for a test that follows the whole page.
const ALL: &str = "";

/// A page, a heading with commands under it, and the file in `tests/` that takes them. That test fails on a command
/// that it does not expect, and gives its reason for any that it skips.
#[rustfmt::skip]
const FOLLOWED: &[(&str, &str, &str)] = &[
    ("README.md", "kpki", HERE),
    ("README.md", "Build a cluster's PKI", LAB),
    ("README.md", "Diagnose and repair any cluster", LAB),
    ("README.md", "Rotate under load", "cluster/deploy_units/cluster.rs"),
    ("docs/access.md", ALL, LAB),
    ("docs/adoption.md", "Take over the CAs", LAB),
    ("docs/adoption.md", "The old certificates", LAB),
    ("docs/adoption.md", "Keep using kubeadm", LAB),
    ("docs/adoption.md", "Upgrade with kubeadm", "cluster/kubeadm.rs"),
    ("docs/approve.md", ALL, LAB),
    ("docs/changing-the-cluster.md", "Add a node", LAB),
    ("docs/changing-the-cluster.md", "Remove a node", LAB),
    ("docs/changing-the-cluster.md", "Change the VIP or the endpoint", "cluster/deploy_kubeadm.rs"),
    ("docs/deploying-by-hand.md", "Follow the runbook", LAB),
    ("docs/deploying-by-hand.md", "Start a new cluster", LAB),
    ("docs/deploying-by-hand.md", "Give a new machine its files at boot", HERE),
    ("docs/diagnosing.md", ALL, LAB),
    ("docs/etcd.md", "Run etcdctl", LAB),
    ("docs/etcd.md", "Limit what Calico and flannel can access", "cluster/custody.rs"),
    ("docs/first-deploy.md", "2. Install the units", "cluster/deploy_units/cluster.rs"),
    ("docs/first-deploy.md", "3. Issue and deploy", "cluster/deploy_units/cluster.rs"),
    ("docs/hsm.md", "Try it with SoftHSM", "consumers/token/mod.rs"),
    ("docs/hsm.md", "Use a key that exists already", "consumers/token/mod.rs"),
    ("docs/hsm.md", "Move a running cluster", "consumers/token/mod.rs"),
    ("docs/install.md", "1. Build kpki", HERE),
    ("docs/install.md", "2. Install the man pages and completions", HERE),
    ("docs/install.md", "3. Set up SSH to the nodes", LAB),
    ("docs/key-custody.md", "Encrypt the keys", "consumers/key_custody.rs"),
    ("docs/key-custody.md", "Keep the keys in Vault", "cluster/vault.rs"),
    ("docs/key-custody.md", "Start a new cluster", "consumers/vault/mod.rs"),
    ("docs/key-custody.md", "Move a running cluster", "cluster/vault.rs"),
    ("docs/key-custody.md", "Put the CAs under a corporate root", "consumers/key_custody.rs"),
    ("docs/key-custody.md", "With an offline root", "consumers/key_custody.rs"),
    ("docs/renewing.md", "Renew expired certificates", "cluster/remote.rs"),
    ("docs/renewing.md", "Renew them on the nodes", "cluster/repair.rs"),
    ("docs/renewing.md", "Add a SAN", "cluster/repair.rs"),
    ("docs/renewing.md", "Change a node's address", "cluster/repair.rs"),
    ("docs/renewing.md", "Renew on a timer", "cluster/repair.rs"),
    ("docs/rotating-cas.md", "Rotate with one command", "cluster/deploy_kubeadm.rs"),
    ("docs/rotating-cas.md", "Rotate one phase at a time", "cluster/rotation.rs"),
    ("docs/rotating-cas.md", "Abort a rotation", "cluster/rotation.rs"),
    ("docs/rotating-cas.md", "Extend a CA", HERE),
    ("docs/rotating-cas.md", "Replace an expired or stolen CA", "cluster/rotation.rs"),
    ("docs/scheduled-renewal.md", ALL, LAB),
    ("docs/workloads.md", ALL, LAB),
];

/// The README, and the pages that the index lists before the reference.
fn task_pages() -> Vec<Page> {
    let index = Page::read("docs/README.md");
    let (tasks, _) = index.prose.split_once("## Reference").unwrap();
    let paths = targets(tasks).map(|name| format!("docs/{name}"));
    let paths = paths.chain(["README.md".to_owned()]);
    paths.map(|path| Page::read(&path)).collect()
}

#[test]
fn each_block_of_commands_belongs_to_a_test() {
    for page in task_pages() {
        let rows = FOLLOWED.iter().filter(|(path, ..)| *path == page.path);
        let headings = Vec::from_iter(rows.map(|(_, heading, _)| *heading));
        assert!(!headings.is_empty(), "add {} to FOLLOWED", page.path);
        for block in &page.blocks {
            let is_known = match block.language.as_str() {
                "sh" | "console" => headings.contains(&ALL) || headings.contains(&&*block.heading),
                "yaml" | "ini" | "hcl" | "text" => true,
                _ => false,
            };
            assert!(
                is_known,
                "no test knows this in {}:\n{}",
                page.path, block.text
            );
        }
    }
}

#[test]
fn each_listed_test_reads_its_page() {
    for (page, heading, test) in FOLLOWED {
        let source = fs::read_to_string(Path::new(ROOT).join("tests").join(test)).unwrap();
        // In this file, the list itself does not count.
        let (_, code) = source
            .split_once("fn task_pages()")
            .unwrap_or(("", &source));
        for name in [page, heading].into_iter().filter(|name| **name != ALL) {
            assert!(code.contains(&format!("{name:?}")), "{test} lacks {name:?}");
        }
    }
}

/// Runs the section with the sandbox as the home folder.
fn follow(sandbox: &Sandbox, page: &str, heading: &str) {
    for command in Page::read(page).section(heading) {
        let script = format!("HOME=$PWD PATH=${{KPKI%/*}}:$PATH; {}", command.text);
        sandbox.shell(&script).expect(command.exit_code);
    }
}

#[test]
fn the_commands_that_build_kpki_name_what_exists() {
    const PACKAGE: &str = "scripts/check-package installs a static build of the packaged crate";
    let mut readme = Page::read("README.md").section("kpki");
    readme.skip_because("cargo install --locked --path .", PACKAGE);
    // Neither is run here: the first makes a release build, and the second runs this test.
    for name in ["scripts/example", "scripts/test"] {
        let script = Path::new(ROOT).join(readme.expect(name).text);
        assert_eq!(script.metadata().unwrap().mode() & 0o100, 0o100, "{name}");
    }
    let mut install = Page::read("docs/install.md").section("1. Build kpki");
    install.skip_because("cargo install --locked --path .", PACKAGE);
    install.skip_because("RUSTFLAGS='-C target-feature=+crt-static' cargo", PACKAGE);
}

#[test]
fn the_man_pages_and_completions_are_installed() {
    let sandbox = Sandbox::empty();
    let heading = "2. Install the man pages and completions";
    follow(&sandbox, "docs/install.md", heading);
    assert_contains(&sandbox.read(".local/share/man/man1/kpki.1"), ".TH kpki");
    let completions = sandbox.read(".local/share/bash-completion/completions/kpki");
    assert_contains(&completions, "complete -F _kpki");
}

#[test]
fn user_data_is_exported() {
    let sandbox = Sandbox::issued(INVENTORY);
    let heading = "Give a new machine its files at boot";
    follow(&sandbox, "docs/deploying-by-hand.md", heading);
    assert!(sandbox.read("w1.yaml").starts_with("#cloud-config\n"));
}

#[test]
fn a_ca_is_extended_and_its_certificates_stay() {
    let sandbox = Sandbox::empty();
    sandbox.write("nodes.yaml", INVENTORY);
    sandbox.ok("init --ca-validity 2y");
    sandbox.ok("issue");
    let leaf = sandbox.read("pki/nodes/cp1/pki/apiserver.crt");
    assert_contains(&sandbox.run("verify --at +3y").stdout, "[ca-expired]");
    follow(&sandbox, "docs/rotating-cas.md", "Extend a CA");
    assert!(
        !sandbox
            .run("verify --at +3y")
            .stdout
            .contains("[ca-expired]")
    );
    assert_eq!(sandbox.read("pki/nodes/cp1/pki/apiserver.crt"), leaf);
}
