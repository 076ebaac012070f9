//! The README and the task pages, followed as a reader would. tests/cli/task_pages.rs lists the sections that other
//! tests take.

use std::thread;

use crate::harness::lab::{Lab, Machine, Settings};
use crate::harness::{Node, Role, SMALL, inventory, progress, wait_for, write_inventory};
use crate::pages::{Command, Page, ROOT, documented};

/// `admin` is the reader's own machine, and `w2` joins later.
const HOSTS: &[Node] = &[
    SMALL[0],
    SMALL[1],
    Node::new("w2", 22, &[Role::Worker]),
    Node::new("admin", 31, &[]),
];

/// A deploy gets a terminal, on which the reader agrees to so many plans.
fn answered(command: &Command, plans: usize) -> String {
    let text = &command.text;
    if !text.starts_with("kpki deploy") || text.contains("--dry-run") {
        return text.clone();
    }
    let answers = "y\n".repeat(plans);
    format!("printf '{answers}' | script --quiet --return --command '{text}' /dev/null")
}

/// Someone who types the pages' commands on one host.
struct Reader<'a> {
    host: &'a Machine,
    folder: &'static str,
}

impl Reader<'_> {
    fn shell(&self, text: &str) -> Result<String, String> {
        self.host.run(&self.in_folder(text)).result()
    }

    fn in_folder(&self, text: &str) -> String {
        format!("set -o pipefail; cd {} && {text}", self.folder)
    }

    /// Does what a page says in words.
    #[track_caller]
    fn does(&self, text: &str) -> String {
        self.host.run(&self.in_folder(text)).exits(0)
    }

    /// Gives all that the commands printed.
    #[track_caller]
    fn follows(&self, commands: impl IntoIterator<Item = Command>) -> String {
        let (mut all, mut plans) = (String::new(), 1);
        for command in commands {
            progress(&command.text);
            let outcome = self.host.run(&self.in_folder(&answered(&command, plans)));
            // The next deploy revokes what is pruned, and then shows a second plan.
            plans = 1 + usize::from(command.text.contains("--prune"));
            let printed = outcome.exits(command.exit_code);
            command.assert_output(&printed);
            all += &printed;
        }
        all
    }

    fn inventory(&self) -> String {
        self.does("cat nodes.yaml")
    }

    fn writes_inventory(&self, text: &str) {
        self.host
            .write(&format!("{}/nodes.yaml", self.folder), text);
    }
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn the_readme_and_the_steps_by_hand_bring_the_files_to_the_nodes() {
    Lab::sealed(SMALL, |lab| {
        lab.hosts()
            .iter()
            .for_each(Machine::remove_packaged_kubelet);
        let run = |command: Command| drop(lab.run(&answered(&command, 1)).exits(command.exit_code));
        let follow = |page, heading| Page::read(page).section(heading).for_each(run);
        follow("docs/install.md", "3. Set up SSH to the nodes");
        let mut steps = Page::read("README.md").section("Build a cluster's PKI");
        run(steps.expect("kpki init"));
        write_inventory(&inventory(SMALL.iter().copied()));
        steps.for_each(run);
        lab.run("kpki verify --deployed --strict").exits(0);

        lab.run("kpki rotate").exits(0);
        follow("docs/deploying-by-hand.md", "Follow the runbook");
        lab.run("kpki pending").exits(0);
    });
}

/// Each page finds the cluster as the one before has left it.
#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_reader_follows_the_pages_on_a_kubeadm_cluster() {
    Lab::sealed(HOSTS, |lab| {
        let [cp1, w1, _, admin] = lab.hosts() else {
            unreachable!()
        };
        let folder = "/srv/cluster";
        let (reader, on_cp1) = (
            Reader {
                host: admin,
                folder,
            },
            Reader {
                host: cp1,
                folder: "/root",
            },
        );
        admin.remove_packaged_kubelet();
        lab.init(Settings::default());
        lab.join(w1);
        for host in [admin, cp1] {
            host.write(
                "/root/.kube/config",
                &cp1.read("/etc/kubernetes/admin.conf"),
            );
        }
        lab.run(&format!("tar -c -C '{ROOT}' examples | ssh root@admin 'mkdir -p {folder} && tar -x -C {folder} && ln -s /usr/bin/kpki /usr/local/bin'")).exits(0);
        reader.does("kubectl create namespace web && kubectl create namespace ops");

        reader.follows(Page::read("README.md").section("Diagnose and repair any cluster"));
        adopt(&reader, &on_cp1);
        give_access(&reader);
        serve_a_workload(&reader, || diagnose(&on_cp1));
        renew_on_a_schedule(&reader);
        approve_and_join(&reader, lab);
        remove_a_node(&reader, lab);
    });
}

fn adopt(reader: &Reader<'_>, on_cp1: &Reader<'_>) {
    let page = Page::read("docs/adoption.md");
    reader.follows(page.section("Take over the CAs"));
    let old = reader.follows(page.section("The old certificates"));
    assert_has(&old, "kubernetes-super-admin");
    on_cp1.does("kubeadm certs renew super-admin.conf");
    reader.follows(page.section("Keep using kubeadm"));
    reader.does(
        "ssh root@cp1 cat /etc/kubernetes/super-admin.conf | cmp - pki/nodes/cp1/super-admin.conf",
    );

    on_cp1.follows(Page::read("docs/deploying-by-hand.md").section("Start a new cluster"));
    let etcdctl = Page::read("docs/etcd.md").section("Run etcdctl");
    on_cp1.does(&format!("set -e; {}", etcdctl.script()));
    on_cp1.does("test -s backup.db");
}

fn give_access(reader: &Reader<'_>) {
    let page = Page::read("docs/access.md");
    let mut steps = page.steps();
    reader.follows(steps.until("kpki issue"));
    let users = page.block("Give a job a lasting kubeconfig", "yaml");
    reader.writes_inventory(&(reader.inventory() + users));
    reader.follows(steps.until("kpki revoke"));
    assert_has(
        &reader.does("kubectl --kubeconfig ci-deploy.kubeconfig auth whoami"),
        "deployers",
    );
    assert_has(&reader.does("cat audit.html"), "incident 412");
    assert_has(&reader.follows(steps), "revoked");
    reader.does("! kpki kubeconfig alice --out again.conf");
}

/// `meanwhile` runs while the Secret exists.
fn serve_a_workload(reader: &Reader<'_>, meanwhile: impl FnOnce()) {
    let page = Page::read("docs/workloads.md");
    let (mut steps, without) = (page.steps(), reader.inventory());
    reader.writes_inventory(&(without.clone() + page.block("Issue a certificate", "yaml")));
    reader.follows(steps.until("kpki issue workloads --prune"));
    meanwhile();
    reader.writes_inventory(&without);
    reader.follows(steps);
    assert_eq!(
        reader.does("kubectl --namespace ops get secrets --output name"),
        ""
    );
}

fn diagnose(on_cp1: &Reader<'_>) {
    let mut steps = Page::read("docs/diagnosing.md").steps();
    on_cp1.follows(steps.until("kpki verify cp1 w1"));
    on_cp1.does("sed -i s/192.0.2.11/192.0.2.5/ w1/kubelet.conf");
    on_cp1.follows(steps);
}

fn renew_on_a_schedule(reader: &Reader<'_>) {
    let page = Page::read("docs/scheduled-renewal.md");
    for path in [
        "/etc/kpki/ssh_config",
        "/etc/systemd/system/kpki-renew.service",
        "/etc/systemd/system/kpki-renew.timer",
    ] {
        reader.host.write(path, page.file(path));
    }
    reader.does(
        "cp ~/.ssh/id_ed25519 /etc/kpki && cp /etc/ssh/ssh_known_hosts /etc/kpki/known_hosts",
    );
    let mut steps = page.steps();
    reader.follows(steps.until("systemctl start"));
    // The job is to find work.
    reader.does("rm pki/nodes/w1/kube-proxy.conf");
    reader.follows(steps);
    reader.does("kpki pending && ssh root@w1 cat /etc/kubernetes/kube-proxy.conf | cmp - pki/nodes/w1/kube-proxy.conf");
    assert_has(
        &reader.does("cat kpki.prom"),
        "kpki_certificate_not_after_seconds{",
    );
}

fn approve_and_join(reader: &Reader<'_>, lab: &Lab) {
    let mut steps = Page::read("docs/approve.md").steps();
    lab.host("w1").run("sed -i '/^tls/d; $a serverTLSBootstrap: true' /var/lib/kubelet/config.yaml && systemctl restart kubelet").exits(0);
    wait_for("the kubelet's request", || {
        reader.shell("kubectl get csr | grep kubelet-serving")
    });
    reader.follows(steps.until("kpki issue"));
    reader.does("sed -i '/^users:/a\\  - {name: kpki-approver}' nodes.yaml");
    reader.follows(steps.until("systemctl enable"));
    reader.follows([steps.expect("systemctl enable")]);

    reader.writes_inventory(
        &reader
            .inventory()
            .replace("cluster:\n", "cluster:\n  csrSigner: false\n"),
    );
    reader.follows(steps.until("kpki approve --watch --join"));
    lab.first()
        .run("test ! -e /etc/kubernetes/pki/ca.key")
        .exits(0);

    let changes = Page::read("docs/changing-the-cluster.md");
    let node = changes.block("Add a node", "yaml");
    reader.writes_inventory(
        &reader
            .inventory()
            .replace("\nusers:", &format!("\n  {node}users:")),
    );
    let watch = steps.expect("kpki approve --watch --join").text;
    let until_joined =
        format!("{{ {watch} > join.log & until test -e joined; do sleep 0.2; done; kill $!; }}");
    thread::scope(|scope| {
        scope.spawn(|| reader.does(&until_joined));
        let joined = std::panic::catch_unwind(|| lab.join(lab.host("w2")));
        reader.does("touch joined");
        joined.unwrap();
    });
    assert_has(&reader.does("cat join.log"), "signed ");
    reader.follows(changes.section("Add a node"));
    reader.does("kpki verify --deployed --node w2 && systemctl is-active kpki-approve");
}

fn remove_a_node(reader: &Reader<'_>, lab: &Lab) {
    lab.host("w2").run("systemctl stop kubelet").exits(0);
    // This saves the wait for the lease to run out.
    reader.does("kubectl --namespace kube-node-lease delete lease w2 --ignore-not-found");
    reader.does("sed -i '/name: w2/d' nodes.yaml");
    let commands: [_; 2] = documented("docs/changing-the-cluster.md", "Remove a node");
    reader.follows(commands);
    assert_eq!(
        reader.does("kubectl get nodes --output name"),
        "node/cp1\nnode/w1\n"
    );
}
