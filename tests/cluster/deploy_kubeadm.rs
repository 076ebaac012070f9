//! `deploy` and `ca rotate run` on true kubeadm clusters that are adopted over SSH.

use std::collections::BTreeSet;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::lab::{IMAGE, Lab, Machine, OldCredentials, Pod, ReadyNodes, Settings};
use crate::harness::{Credentials, ENDPOINT, Load, SMALL, STACKED, VIP, checks, wait_for};
use crate::pages::documented;

fn adopt(lab: &Lab, names: &[&str]) {
    let sources = names
        .iter()
        .map(|name| format!(" --from ssh://root@{name}"));
    lab.run(&format!("kpki init{}", String::from_iter(sources)))
        .exits(0);
    lab.run("kpki issue").exits(0);
}

/// Its progress goes to the test's own output.
#[track_caller]
pub fn report(arguments: &str, code: i32) -> Value {
    let mut command = crate::harness::kpki_command(&format!("{arguments} --output json"));
    let output = command
        .stderr(std::process::Stdio::inherit())
        .output()
        .unwrap();
    crate::raised::record(command.get_args(), &output);
    let text = String::from_utf8_lossy(&output.stdout);
    assert_eq!(output.status.code(), Some(code), "{text}");
    serde_json::from_str(&text).unwrap()
}

fn steps<'a>(report: &'a Value, status: &str) -> Vec<&'a str> {
    let all = report["steps"].as_array().unwrap().iter();
    all.filter(|step| step["status"] == status)
        .map(|step| step["id"].as_str().unwrap())
        .collect()
}

fn text_of<'a>(report: &'a Value, id: &str) -> &'a str {
    let mut all = report["steps"].as_array().unwrap().iter();
    all.rfind(|step| step["id"] == id).unwrap()["text"]
        .as_str()
        .unwrap()
}

fn pod_names(lab: &Lab, selector: &str) -> String {
    lab.kubectl().run(&[
        "get",
        "pods",
        "--all-namespaces",
        "--selector",
        selector,
        "--output=name",
    ])
}

fn create_deployment(lab: &Lab) {
    let container = json!({"name": "shell", "image": IMAGE, "imagePullPolicy": "Never"});
    let template = json!({"metadata": {"labels": {"app": "web"}}, "spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}});
    let spec = json!({"selector": {"matchLabels": {"app": "web"}}, "template": template});
    let kubectl = lab.kubectl();
    kubectl.create(&json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web"}, "spec": spec}).to_string());
    kubectl.run(&["rollout", "status", "deployment/web", "--timeout=200s"]);
}

fn create_legacy_secret(lab: &Lab) {
    let metadata =
        json!({"name": "legacy", "annotations": {"kubernetes.io/service-account.name": "default"}});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/service-account-token", "metadata": metadata});
    lab.kubectl().create(&secret.to_string());
}

fn legacy_token(lab: &Lab) -> String {
    wait_for("the Secret to have a token", || {
        let template = "--output=go-template={{.data.token | base64decode}}";
        lab.kubectl()
            .try_run(&["get", "secret", "legacy", template])
    })
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn one_command_replaces_all_four_under_load_and_kubeadm_goes_on() {
    Lab::sealed(STACKED, |lab| {
        let names = ["cp1", "cp2", "cp3", "w1"];
        lab.start_balancer();
        let cluster = format!(
            "controlPlaneEndpoint: {ENDPOINT}:6443\n{}",
            Settings::WITH_VIP.cluster
        );
        lab.init(Settings {
            cluster: &cluster,
            ..Settings::default()
        });
        names[1..].iter().for_each(|name| lab.join(lab.host(name)));
        names
            .iter()
            .for_each(|name| lab.wait_until_ready(lab.host(name)));
        let (pod, old) = (Pod::start(lab, "bare"), OldCredentials::take(lab));
        create_deployment(lab);
        create_legacy_secret(lab);
        let (old_web, old_legacy) = (pod_names(lab, "app=web"), legacy_token(lab));
        let keys =
            "cd /etc/kubernetes/pki && sha256sum ca.key etcd/ca.key front-proxy-ca.key sa.key";
        let old_keys = lab.first().run(keys).exits(0);
        adopt(lab, &names);
        let [plan, rotate] = documented("docs/rotating-cas.md", "Rotate with one command");
        lab.run(&plan.text).exits(plan.exit_code);

        let ready = ReadyNodes::watch(lab);
        let load = Load::undrained(lab.first().path("/etc/kubernetes/admin.conf"));
        let run = report(&format!("{} --yes --confirm all", rotate.arguments()), 0);
        load.assert_no_request_failed();
        ready.assert_all_stayed_ready();

        assert_eq!(
            steps(&run, "confirmed"),
            [
                "pods-ca",
                "outside-kubeconfigs",
                "outside-clients",
                "outside-certificates",
                "pods-tokens",
                "outside-clients",
                "outside-kubeconfigs"
            ]
        );
        assert!(
            text_of(&run, "pods-ca").contains("those that call the API: default/bare. "),
            "{run:#}"
        );
        assert_ne!(pod_names(lab, "app=web"), old_web);
        for host in lab.control_planes() {
            let new_keys = host.run(keys).exits(0);
            assert!(
                new_keys.lines().all(|line| !old_keys.contains(line)),
                "{new_keys}"
            );
        }
        pod.assert_reaches_the_api();
        old.assert_refused_everywhere();
        let ca = fs::read_to_string("pki/ca/cluster/ca.crt").unwrap();
        checks::api_server_refuses(
            VIP,
            "the old legacy token",
            &Credentials::token(&ca, &old_legacy),
        );
        let legacy = Credentials::token(&ca, &legacy_token(lab));
        assert_eq!(
            checks::username(&legacy, VIP),
            "system:serviceaccount:default:default"
        );

        lab.first()
            .run("kubeadm init phase upload-certs --upload-certs --config /root/kubeadm.yaml")
            .exits(0);
        let joined = lab.host("w2");
        lab.join(joined);
        lab.wait_until_ready(joined);
        assert_eq!(joined.read("/etc/kubernetes/pki/ca.crt"), ca);
        assert!(
            joined
                .read("/etc/kubernetes/kubelet.conf")
                .contains(&format!(" {}\n", BASE64_STANDARD.encode(&ca)))
        );
        lab.run("kpki pending").exits(0);
        lab.run("kpki verify --deployed --strict").exits(0);
        for name in names {
            lab.host(name)
                .run("test -e /etc/kubernetes/.kpki-deploy")
                .exits(1);
        }
    });
}

/// A static pod that reads admin.conf, as kube-vip's manifest has it. Gives its container.
fn start_kube_vip(host: &Machine) -> String {
    host.run("cp /usr/bin/sleep /usr/bin/kube-vip").exits(0);
    let mount = json!({"name": "kubeconfig", "mountPath": "/etc/kubernetes/admin.conf"});
    let container = json!({"name": "kube-vip", "image": IMAGE, "imagePullPolicy": "Never", "command": ["kube-vip", "infinity"], "volumeMounts": [mount]});
    let volume = json!({"name": "kubeconfig", "hostPath": {"path": "/etc/kubernetes/admin.conf"}});
    // Without a process namespace of its own, `sleep` ends on SIGTERM as kube-vip does.
    let spec = json!({"hostNetwork": true, "hostPID": true, "containers": [container], "volumes": [volume]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "kube-vip", "namespace": "kube-system"}, "spec": spec});
    host.write("/etc/kubernetes/manifests/kube-vip.yaml", &pod.to_string());
    wait_for("kube-vip to run", || {
        host.containers("kube-vip").pop().ok_or_else(String::new)
    })
}

/// The errors with which the gate refuses a step, each as its id and message.
#[track_caller]
fn refusals(step: &str) -> BTreeSet<String> {
    let refused = report(&format!("ca rotate {step} --deployed --probe"), 1);
    let errors = refused["findings"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["severity"] == "error");
    let line = |it: &Value| {
        format!(
            "{}: {}",
            it["id"].as_str().unwrap(),
            it["message"].as_str().unwrap().split(" \"").next().unwrap()
        )
    };
    errors.map(line).collect()
}

#[track_caller]
fn assert_has(all: &BTreeSet<String>, expected: &[&str]) {
    for line in expected {
        assert!(all.contains(*line), "{line} is not among {all:#?}");
    }
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn the_gate_sees_each_skipped_step_and_a_run_stops_for_a_person() {
    Lab::sealed(SMALL, |lab| {
        lab.up(Settings {
            kubelet: "serverTLSBootstrap: true",
            ..Settings::default()
        });
        let (kubectl, worker) = (lab.kubectl(), lab.host("w1"));
        let served = "/var/lib/kubelet/pki/kubelet-server-current.pem";
        wait_for("the worker's kubelet to get a serving certificate", || {
            lab.first().run("export KUBECONFIG=/etc/kubernetes/admin.conf; kubectl get csr -o name | xargs kubectl certificate approve").result()?;
            worker.run(&format!("test -e {served}")).result()
        });
        create_legacy_secret(lab);
        legacy_token(lab);
        adopt(lab, &["cp1", "w1"]);
        let old_guest = start_kube_vip(lab.first());
        kubectl.run(&[
            "create",
            "configmap",
            "pinned",
            "--from-file=pki/ca/cluster/ca.crt",
        ]);

        let manifest = "/etc/kubernetes/manifests/kube-controller-manager.yaml";
        lab.first()
            .run(&format!("cp {manifest} {manifest}.bak"))
            .exits(0);
        let refusal = report("ca rotate run cluster service-account --yes", 2);
        assert!(
            refusal["error"]["message"]
                .as_str()
                .unwrap()
                .contains("move the copies out of its folder of manifests"),
            "{refusal:#}"
        );
        lab.first()
            .run(&format!("rm {manifest}.bak; touch {manifest}"))
            .exits(0);

        let run = report("ca rotate run --yes", 1);
        assert_eq!(steps(&run, "waiting"), ["outside-kubeconfigs"]);
        assert_eq!(
            run["next"],
            "kpki ca rotate run cluster service-account --yes --confirm outside-kubeconfigs"
        );
        assert!(!lab.first().containers("kube-vip").contains(&old_guest));
        let renewed = time::OffsetDateTime::now_utc() + time::Duration::hours(2);
        let spec =
            json!({"renewTime": format!("{}T{:02}:00:00.000000Z", renewed.date(), renewed.hour())});
        let metadata = json!({"name": "w9", "namespace": "kube-node-lease"});
        kubectl.create(&json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata, "spec": spec}).to_string());
        let stopped = report("ca rotate run --yes --confirm all --timeout 1s", 1);
        assert!(
            stopped["findings"]
                .as_array()
                .unwrap()
                .iter()
                .any(|it| it["id"] == "live-node-unlisted"),
            "{stopped:#}"
        );
        kubectl.run(&["delete", "lease", "w9", "--namespace=kube-node-lease"]);
        lab.first()
            .run("touch /etc/kubernetes/scheduler.conf")
            .exits(0);
        assert_has(
            &refusals("promote"),
            &[
                "configmap-stale: the ConfigMap default/pinned lacks the cluster CA",
                "not-restarted: kube-scheduler on cp1 has not restarted since scheduler.conf changed",
            ],
        );
        kubectl.run(&["delete", "configmap", "pinned"]);

        // All that a runbook asks is done, but for the kubelets' own certificates and the Secret.
        report("ca rotate promote --deployed", 0);
        assert_has(
            &refusals("finish"),
            &["phase-not-deployed: kubelet.conf on w1 differs from the store's"],
        );
        worker
            .run("cp -a /var/lib/kubelet/pki /root/cached")
            .exits(0);
        report("deploy --yes --node cp1,w1", 0);
        worker.run("systemctl stop kubelet; cp -a /root/cached/. /var/lib/kubelet/pki; systemctl start kubelet").exits(0);
        assert_has(
            &refusals("finish"),
            &[
                "credential-stale: /var/lib/kubelet/pki/kubelet-client-current.pem on w1 is from a CA that no longer signs",
                "credential-stale: /var/lib/kubelet/pki/kubelet-server-current.pem on w1 is from a CA that no longer signs",
                "credential-stale: the token in the Secret default/legacy is from a key that no longer signs",
            ],
        );
        worker.run("systemctl stop kubelet; ip route add unreachable 192.0.2.11; systemctl start kubelet").exits(0);
        assert_has(
            &refusals("finish"),
            &["lease-stale: the kubelet on w1 does not renew its lease"],
        );
        worker
            .run("ip route delete unreachable 192.0.2.11")
            .exits(0);

        let run = report("ca rotate run --yes --confirm all", 0);
        assert_eq!(
            run["messages"],
            json!(["The rotation of cluster, service-account is complete."])
        );
        // Nobody has approved a CSR since, and the kubelet serves a certificate of the new CA.
        lab.run("kpki probe --strict").exits(0);
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_new_endpoint_is_staged_and_no_node_is_cut_off() {
    Lab::sealed(SMALL, |lab| {
        let balancer = lab.start_balancer();
        lab.up(Settings {
            cluster: "controlPlaneEndpoint: 192.0.2.5:6443",
            ..Settings::default()
        });
        let kubectl = lab.kubectl();
        // The lab's kernel has no room for kube-proxy's rules, so its pods only wait.
        lab.first()
            .run("kubeadm init phase addon kube-proxy --config /root/kubeadm.yaml")
            .exits(0);
        let container = json!({"name": "kube-proxy", "command": ["sleep", "infinity"], "securityContext": {"privileged": false}});
        let idle = json!({"spec": {"template": {"spec": {"terminationGracePeriodSeconds": 1, "containers": [container]}}}});
        kubectl.run(&[
            "--namespace=kube-system",
            "patch",
            "daemonset",
            "kube-proxy",
            "--patch",
            &idle.to_string(),
        ]);
        kubectl.run(&[
            "--namespace=kube-system",
            "rollout",
            "status",
            "daemonset/kube-proxy",
            "--timeout=200s",
        ]);
        let old_proxies = pod_names(lab, "k8s-app=kube-proxy");
        adopt(lab, &["cp1", "w1"]);
        no_container_is_ended_without_a_kubelet(lab);
        report("deploy --yes", 0);
        let ready = ReadyNodes::watch(lab);

        let page = "docs/changing-the-cluster.md";
        let [issue, deploy, confirm] = documented(page, "Change the VIP or the endpoint");
        lab.run("sed -i 's/192\\.0\\.2\\.5\\b/192.0.2.6/' nodes.yaml")
            .exits(0);
        lab.run(&issue.text).exits(issue.exit_code);
        let early = report("deploy --yes --timeout 10s", 1);
        assert_eq!(
            early["nodes"][0]["problem"],
            "the kubelet stays on the former endpoint, because from this node nothing answers at https://192.0.2.6:6443/livez"
        );
        assert!(
            lab.host("w1")
                .read("/etc/kubernetes/kubelet.conf")
                .contains("https://192.0.2.5:6443")
        );

        balancer.add_address("192.0.2.6");
        let sans = || {
            lab.first()
                .run(
                    "openssl x509 -in /etc/kubernetes/pki/apiserver.crt -noout -ext subjectAltName",
                )
                .exits(0)
        };
        assert_eq!(
            steps(&report(deploy.arguments(), deploy.exit_code), "waiting"),
            ["outside-endpoint"]
        );
        assert!(
            sans().contains("192.0.2.5") && sans().contains("192.0.2.6"),
            "{}",
            sans()
        );
        assert_eq!(
            steps(&report(confirm.arguments(), confirm.exit_code), "done"),
            ["former-endpoint"]
        );
        assert!(!sans().contains("192.0.2.5"), "{}", sans());

        let maps = kubectl.run(&["get", "configmaps", "--all-namespaces", "--output=yaml"]);
        assert_eq!(
            (
                maps.matches("192.0.2.5:").count(),
                maps.matches("192.0.2.6:6443").count()
            ),
            (0, 3),
            "{maps}"
        );
        assert!(
            old_proxies
                .lines()
                .all(|pod| !pod_names(lab, "k8s-app=kube-proxy").contains(pod))
        );
        ready.assert_all_stayed_ready();
    });
}

fn no_container_is_ended_without_a_kubelet(lab: &Lab) {
    let host = lab.first();
    let (etcd, settings) = (host.containers("etcd"), host.read("/etc/default/kubelet"));
    host.write(
        "/etc/default/kubelet",
        "KUBELET_EXTRA_ARGS=--no-such-flag\n",
    );
    host.run("systemctl restart kubelet").exits(0);
    let refused = report("deploy --yes --timeout 5s", 1);
    assert_eq!(
        refused["nodes"][0]["problem"],
        "the kubelet does not stay up, so no static pod was restarted: it would not start again"
    );
    assert_eq!(host.containers("etcd"), etcd);
    host.write("/etc/default/kubelet", &settings);
}
