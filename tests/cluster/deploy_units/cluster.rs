//! A cluster that `deploy` brings up as docs/first-deploy.md says. Its nodes let in only a jump host.

use std::fs;
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use super::{
    assert_deployed, assert_problem, contents, deploy, file_stamps, has_its_files, nodes,
    result_of, statuses,
};
use crate::harness::Component::{self, Etcd, KubeApiserver, Kubelet};
use crate::harness::lab::{Lab, Machine, OldCredentials, Pod, ReadyNodes};
use crate::harness::{Load, Node, STACKED_ONE_WORKER, kpki_command, wait_for};
use crate::pages::{Page, documented};

const PAGE: &str = "docs/first-deploy.md";
const JUMP: Node = Node::new("jump", 9, &[]);
const VIA_JUMP: &str = "--ssh-config ssh_config";
const SSH_CONFIG: &str = "\
Include /etc/ssh/ssh_config
Host 192.0.2.*
    ProxyJump root@jump
";
const ALL_DONE: [&str; 4] = ["cp1 done", "cp2 done", "cp3 done", "w1 done"];

fn in_deployed_cluster(body: impl FnOnce(&Lab)) {
    Lab::sealed(&[STACKED_ONE_WORKER, &[JUMP]].concat(), |lab| {
        fs::write("ssh_config", SSH_CONFIG).unwrap();
        for host in nodes(lab) {
            host.install_units();
            host.add_ops_account();
            let only_jump = format!(
                r#"sed -i 's/^/from="{}" /' ~ops/.ssh/authorized_keys"#,
                JUMP.ip()
            );
            host.run(&only_jump).exits(0);
        }
        lab.host("jump").remove_packaged_kubelet();
        lab.run("ssh ops@192.0.2.11 true").exits(255);
        lab.start_balancer();
        let report = follow_the_page(lab);
        assert_eq!(statuses(&report), ALL_DONE);
        assert_eq!(
            result_of(&report, "cp2")["restarted"],
            json!([
                "etcd",
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler",
                "kubelet"
            ])
        );
        assert_eq!(result_of(&report, "w1")["restarted"], json!(["kubelet"]));
        assert_deployed(lab);
        nodes(lab).for_each(|host| lab.wait_until_ready(host));
        body(lab);
    });
}

/// Gives the JSON of the deploy.
fn follow_the_page(lab: &Lab) -> Value {
    for command in Page::read(PAGE).section("2. Install the units") {
        // The lab cannot run kube-proxy.
        let command = command.text.replace(" kube-proxy", "");
        lab.first().run(&command).exits(0);
    }
    fs::write("nodes.yaml", Page::read(PAGE).file("nodes.yaml")).unwrap();
    let [issue, plan, deploy, kubectl] = documented(PAGE, "3. Issue and deploy");
    lab.run(&issue.text).exits(0);
    lab.run(&format!("{} {VIA_JUMP}", plan.text)).exits(0);
    let deploy = format!("{} --yes --output json {VIA_JUMP}", deploy.text);
    let report = lab.run(&deploy).exits(0);
    assert!(lab.run(&kubectl.text).exits(0).contains("\nw1 "));
    serde_json::from_str(&report).unwrap()
}

fn start_load(lab: &Lab) -> Load {
    Load::following(lab.first().path("/etc/kubernetes/admin.conf"))
}

/// The controller manager and the scheduler are left out: they exit by themselves when they lose their leases.
fn invocations(host: &Machine) -> [String; 3] {
    [Etcd, KubeApiserver, Kubelet].map(|program| host.invocation(program))
}

fn on_control_planes(lab: &Lab, program: Component) -> Vec<String> {
    let hosts = lab.control_planes();
    hosts.map(|host| host.invocation(program)).collect()
}

fn api_server_is_ready(host: &Machine) -> Result<String, String> {
    let request = "curl -sS --fail --max-time 30 --cacert /etc/kubernetes/pki/ca.crt https://127.0.0.1:6443/readyz";
    host.run(request).result()
}

fn wait_until_healthy(host: &Machine) {
    let etcd = "set -a && . /etc/kubernetes/etcdctl.env && etcdctl endpoint health";
    wait_for(&format!("{} to be healthy", host.node.name), || {
        host.run(etcd).result()?;
        api_server_is_ready(host)
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_cluster_of_units_is_brought_up_and_all_four_rotate_under_load() {
    in_deployed_cluster(|lab| {
        let anchors = || {
            ["ca.crt", "etcd/ca.crt", "front-proxy-ca.crt", "sa.pub"]
                .map(|file| lab.host("cp3").read(&format!("/etc/kubernetes/pki/{file}")))
        };
        let old_anchors = anchors();
        let old = OldCredentials::take(lab);
        let pod = Pod::start(lab, "client");
        let ready = ReadyNodes::watch(lab);
        let load = start_load(lab);

        let [rotate] = documented("README.md", "Rotate under load");
        lab.run(&format!("{} --yes --confirm all {VIA_JUMP}", rotate.text))
            .exits(0);

        assert_deployed(lab);
        for (new, old) in anchors().iter().zip(old_anchors) {
            assert_eq!(new.matches("-----BEGIN").count(), 1, "{new}");
            assert_ne!(*new, old);
        }
        pod.assert_reaches_the_api();
        old.assert_refused_everywhere();
        ready.assert_all_stayed_ready();
        load.assert_no_request_failed();
        lab.run(&format!("kpki verify --deployed --strict {VIA_JUMP}"))
            .exits(0);
    });
}

/// The scenarios share a cluster, and each leaves its unfinished work to the next.
#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_deploy_survives_lost_nodes_bad_files_and_a_kill() {
    in_deployed_cluster(|lab| {
        a_lost_worker_stays_pending(lab);
        lab.run("kpki rotate apiserver && kpki ca rotate start etcd")
            .exits(0);
        an_api_server_that_cannot_start_gets_its_files_back(lab);
        no_etcd_restarts_while_a_member_is_lost(lab);
        a_killed_deploy_resumes(lab);
    });
}

fn a_lost_worker_stays_pending(lab: &Lab) {
    let worker = lab.host("w1");
    let (files, kubelet) = (file_stamps(worker), worker.invocation(Kubelet));
    lab.run("kpki rotate worker").exits(0);
    disconnect(lab, worker);
    assert_eq!(
        statuses(&deploy(lab, VIA_JUMP, 1)),
        ["cp1 done", "cp2 done", "cp3 done", "w1 unreachable"]
    );
    assert_eq!(file_stamps(worker), files);
    lab.run("kpki pending --node cp1").exits(0);
    lab.run("kpki pending --node w1").exits(1);

    reconnect(lab, worker);
    let others = on_control_planes(lab, Kubelet);
    assert_eq!(statuses(&deploy(lab, VIA_JUMP, 0)), ["w1 done"]);
    assert_deployed(lab);
    assert_ne!(worker.invocation(Kubelet), kubelet);
    assert_eq!(on_control_planes(lab, Kubelet), others);
}

fn disconnect(lab: &Lab, host: &Machine) {
    host.set_connected(false);
    // A login then fails after 3 s of ARP requests, and not after its whole timeout.
    lab.host("jump").run("ip neighbour flush all").exits(0);
}

fn reconnect(lab: &Lab, host: &Machine) {
    host.set_connected(true);
    let login = format!("ssh -F ssh_config ops@{} true", host.node.ip());
    wait_for("the node to be back", || lab.run(&login).result());
}

fn an_api_server_that_cannot_start_gets_its_files_back(lab: &Lab) {
    // cp1's unit names a copy of the present key, which its new certificate does not match.
    let first = lab.first();
    first
        .run("cp /etc/kubernetes/pki/apiserver.key /root/copy.key")
        .exits(0);
    first.install_unit(KubeApiserver, &["--tls-private-key-file=/root/copy.key"]);
    let others = || {
        let others = nodes(lab).skip(1);
        Vec::from_iter(others.map(|host| (file_stamps(host), invocations(host))))
    };
    let (files, others_before) = (contents(first), others());

    // The same limit holds for the start on the old files, which must succeed on a busy machine.
    let report = deploy(lab, &format!("{VIA_JUMP} --timeout 45s"), 1);
    assert_eq!(
        result_of(&report, "cp1")["status"],
        "rolled-back",
        "{report:#}"
    );
    assert_problem(&report, "cp1", "kube-apiserver was not healthy");
    assert_eq!(api_server_is_ready(first).unwrap(), "ok");
    first
        .run("journalctl --unit kube-apiserver | grep 'private key does not match public key'")
        .exits(0);
    assert_eq!(contents(first), files);
    assert_eq!(others(), others_before);
    lab.run("kpki pending --node cp1").exits(1);
    first.install_unit(KubeApiserver, &[]);
}

fn no_etcd_restarts_while_a_member_is_lost(lab: &Lab) {
    let state = || {
        let hosts = lab.control_planes();
        Vec::from_iter(hosts.map(|host| (file_stamps(host), host.invocation(Etcd))))
    };
    let (before, lost) = (state(), lab.host("cp3"));
    disconnect(lab, lost);
    // The two that are left may have to elect a leader.
    lab.control_planes().take(2).for_each(wait_until_healthy);
    let report = deploy(lab, &format!("{VIA_JUMP} --timeout 5s"), 1);
    assert_eq!(result_of(&report, "cp3")["status"], "unreachable");
    assert!(
        report.to_string().contains("it would lose its quorum"),
        "{report:#}"
    );
    assert_eq!(state(), before);

    reconnect(lab, lost);
    lab.control_planes().for_each(wait_until_healthy);
}

fn a_killed_deploy_resumes(lab: &Lab) {
    let old = [Etcd, KubeApiserver].map(|program| on_control_planes(lab, program));
    let load = start_load(lab);
    let mut running = kpki_command(&format!("deploy --yes {VIA_JUMP}"))
        .stdin(Stdio::null())
        .spawn()
        .unwrap();
    let first = freeze_when(&mut running, "an API server to be told to stop", || {
        lab.control_planes().find(|host| {
            let state = host.run("systemctl is-active kube-apiserver").stdout;
            state != "active\n" || !old[1].contains(&host.invocation(KubeApiserver))
        })
    });

    let second = lab.run(&format!("kpki deploy --yes {VIA_JUMP}"));
    assert!(
        second.stderr.contains("another deploy is running"),
        "{second:?}"
    );
    second.exits(2);
    let from_copy = lab.run(&format!(
        "cp -a pki copy && kpki deploy --dir copy --yes {VIA_JUMP}"
    ));
    assert!(
        from_copy.stderr.contains("is locked by a deploy"),
        "{from_copy:?}"
    );
    from_copy.exits(2);

    running.kill().unwrap();
    running.wait().unwrap();
    has_its_files(first).unwrap();
    assert!(
        lab.control_planes()
            .any(|host| has_its_files(host).is_err())
    );
    lab.run("kpki pending").exits(1);
    let restarted_etcd = first.invocation(Etcd);

    deploy(lab, &format!("{VIA_JUMP} --confirm outside-clients"), 0);
    assert_deployed(lab);
    assert_eq!(first.invocation(Etcd), restarted_etcd, "it restarted twice");
    for (program, old) in [Etcd, KubeApiserver].into_iter().zip(old) {
        let new = on_control_planes(lab, program);
        assert!(new.iter().all(|id| !old.contains(id)), "{program:?}");
    }
    lab.run("kpki probe --strict").exits(0);
    load.assert_no_request_failed();
}

/// A stopped process keeps its locks and connections, and gets no further however long the test takes.
fn freeze_when<T>(process: &mut Child, what: &str, find: impl Fn() -> Option<T>) -> T {
    let found = wait_for(what, || {
        assert_eq!(process.try_wait().unwrap(), None, "it ended before that");
        find().ok_or_else(String::new)
    });
    kill_process(Pid::from_child(process), Signal::STOP).unwrap();
    found
}
