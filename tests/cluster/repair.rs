//! `kpki repair` on true kubeadm clusters and on plain units, with the commands of docs/renewing.md.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::forge::{Ca, Spec};
use crate::harness::lab::{IMAGE, Lab, Machine, Settings};
use crate::harness::{SMALL, STACKED, progress, wait_for};
use crate::pages::{Page, documented};

const ON_A_CONTROL_PLANE: [&str; 11] = [
    "/etc/kubernetes/admin.conf",
    "/etc/kubernetes/controller-manager.conf",
    "/etc/kubernetes/pki/apiserver-etcd-client.crt",
    "/etc/kubernetes/pki/apiserver-kubelet-client.crt",
    "/etc/kubernetes/pki/apiserver.crt",
    "/etc/kubernetes/pki/etcd/healthcheck-client.crt",
    "/etc/kubernetes/pki/etcd/peer.crt",
    "/etc/kubernetes/pki/etcd/server.crt",
    "/etc/kubernetes/pki/front-proxy-client.crt",
    "/etc/kubernetes/scheduler.conf",
    "/etc/kubernetes/super-admin.conf",
];

/// `verify` must find these files expired, and the kubelet's client certificate, and nothing else.
#[track_caller]
fn assert_expired(host: &Machine, files: &[&str]) {
    let report = host.run("kpki verify / --output json").exits(1);
    let report: Value = serde_json::from_str(&report).unwrap();
    let found: BTreeSet<_> = (report["findings"].as_array().unwrap().iter())
        .map(|finding| ["id", "path"].map(|key| finding[key].as_str().unwrap()))
        .collect();
    let kubelet = host
        .run("realpath /var/lib/kubelet/pki/kubelet-client-current.pem")
        .exits(0);
    let files = files.iter().copied().chain([kubelet.trim()]);
    assert_eq!(found, files.map(|file| ["cert-expired", file]).collect());
}

const PAGE: &str = "docs/renewing.md";
const CONTROL_PLANE: [&str; 4] = [
    "etcd",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
];

/// The dry run and the repair on a control plane, and the pipe for a worker.
fn on_the_nodes() -> [String; 3] {
    documented(PAGE, "Renew them on the nodes").map(|command| command.text)
}

/// The commands that a repair leaves to the operator, in one list of its report.
fn printed(host: &Machine, repair: &str, list: &str) -> Vec<String> {
    let report = host.run(&format!("{repair} --output json")).exits(0);
    let report: Value = serde_json::from_str(&report).unwrap();
    let all = report[list]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|one| one["commands"].as_array().unwrap());
    all.map(|command| command.as_str().unwrap().to_owned())
        .collect()
}

fn repair_worker(lab: &Lab, name: &str) {
    let [.., pipe] = on_the_nodes();
    let command = pipe.replace("w1", name);
    assert!(
        lab.first()
            .run(&command)
            .exits(0)
            .contains("Restarted kubelet, and it is healthy.")
    );
}

/// The programs of the control plane whose containers `work` replaces.
fn restarted_by(host: &Machine, work: impl FnOnce()) -> Vec<&'static str> {
    let before = CONTROL_PLANE.map(|name| host.containers(name));
    work();
    let all = CONTROL_PLANE.into_iter().zip(before);
    all.filter(|(name, old)| host.containers(name) != *old)
        .map(|(name, _)| name)
        .collect()
}

/// A node's Ready condition stays for a while after its kubelet has died. A new pod on each node cannot be stale.
pub fn assert_works(lab: &Lab, round: &str) {
    let kubectl = lab.kubectl();
    let name = |host: &Machine| format!("{round}-{}", host.node.name);
    for host in lab.hosts() {
        let spec = serde_json::json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": host.node.name}, "tolerations": [{"operator": "Exists"}]}});
        let (image, overrides) = (format!("--image={IMAGE}"), format!("--overrides={spec}"));
        wait_for("a pod to be created", || {
            kubectl.try_run(&[
                "run",
                &name(host),
                &image,
                &overrides,
                "--command",
                "--",
                "sh",
                "-c",
                "echo alive; exec sleep 999",
            ])
        });
    }
    for host in lab.hosts() {
        wait_for("the pod's log", || {
            let log = kubectl.try_run(&["logs", &name(host)])?;
            (log == "alive\n").then_some(()).ok_or(log)
        });
        lab.wait_until_ready(host);
    }
}

fn assert_clean(lab: &Lab) {
    for host in lab.hosts() {
        host.run("kpki verify --strict /").exits(0);
    }
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn an_expired_kubeadm_cluster_comes_back_and_kubeadm_goes_on_managing_it() {
    Lab::sealed(SMALL, |lab| {
        let (cp1, w1) = (lab.host("cp1"), lab.host("w1"));
        lab.up(Settings::default());
        assert_clean(lab);
        assert!(
            cp1.run("kpki verify")
                .stderr
                .contains("`kpki verify /` reads this machine's")
        );

        for host in [cp1, w1] {
            let all_logs = "(journalctl; find /var/log/pods -name '*.log' -exec cat {} +)";
            let healthy = host.run(&format!("{all_logs} | kpki explain -")).exits(0);
            assert!(healthy.starts_with("No known"), "{healthy}");
        }

        lab.expire();
        for form in ["short", "cat", "json"] {
            let explained = w1.run(&format!("journalctl --output {form} | kpki explain -"));
            let explained = explained.exits(0);
            assert!(explained.contains("error[cert-expired]"), "{explained}");
            assert!(explained.contains("kpki repair / --restart"), "{explained}");
        }
        cp1.run("install -D -m 600 /etc/kubernetes/admin.conf /root/.kube/config")
            .exits(0);
        let refusal = lab.kubectl().try_run(&["get", "nodes"]).unwrap_err();
        assert!(refusal.contains("certificate has expired"), "{refusal}");
        assert_expired(
            cp1,
            &[&ON_A_CONTROL_PLANE[..], &["/root/.kube/config"]].concat(),
        );
        assert_expired(w1, &[]);

        progress("repairing");
        let digests = || {
            cp1.run("find /etc/kubernetes /var/lib/kubelet/pki /root/.kube -type f | sort | xargs sha256sum").exits(0)
        };
        let expired = digests();
        let [dry_run, repair, _] = &on_the_nodes();
        assert!(cp1.run(dry_run).exits(0).contains("13 files would change."));
        cp1.run("kpki repair / && kpki repair / --undo").exits(0);
        assert_eq!(digests(), expired);
        let restarted = restarted_by(cp1, || drop(cp1.run(repair).exits(0)));
        assert_eq!(
            restarted,
            [
                "kube-apiserver",
                "kube-controller-manager",
                "kube-scheduler"
            ]
        );
        cp1.run("kubectl get nodes").exits(0);
        repair_worker(lab, "w1");
        assert_works(lab, "repaired");
        assert_clean(lab);
        let pid = || {
            cp1.run("systemctl show --property MainPID kubelet")
                .exits(0)
        };
        let (kubelet, again) = (
            pid(),
            restarted_by(cp1, || drop(cp1.run("kpki repair / --restart").exits(0))),
        );
        assert_eq!((again, pid()), (vec![], kubelet));

        progress("kubeadm afterwards");
        let table: Value = serde_json::from_str(
            &cp1.run("kubeadm certs check-expiration --output json")
                .exits(0),
        )
        .unwrap();
        let certificates = table["certificates"].as_array().unwrap();
        let is_sound = |one: &Value| {
            one["residualTime"].as_i64().unwrap() > 364 * 86_400
                && one["externallyManaged"] == false
        };
        assert!(
            certificates.len() == 11 && certificates.iter().all(is_sound),
            "{table:#}"
        );
        assert_eq!(
            cp1.run("kubeadm certs renew all")
                .exits(0)
                .matches(" renewed\n")
                .count(),
            11
        );
        wait_for("the API", || lab.kubectl().try_run(&["get", "nodes"]));
        assert_clean(lab);

        progress("the restarts that kubeadm leaves out, with the printed commands");
        let commands = printed(cp1, "kpki repair /", "restarts");
        assert_eq!(
            restarted_by(cp1, || commands
                .iter()
                .for_each(|command| drop(cp1.run(command).exits(0)))),
            CONTROL_PLANE[1..]
        );
        assert_eq!(printed(cp1, "kpki repair /", "restarts"), [""; 0]);
        cp1.run("kubectl get nodes").exits(0);
    });
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn a_running_cluster_gets_a_name_a_timer_and_a_new_address() {
    Lab::sealed(SMALL, |lab| {
        let cp1 = lab.host("cp1");
        lab.up(Settings::default());

        progress("one more SAN");
        let request = "curl -sS --cacert /etc/kubernetes/pki/ca.crt --resolve new.example.test:6443:192.0.2.11 https://new.example.test:6443/livez";
        assert!(
            cp1.run(request)
                .stderr
                .contains("no alternative certificate subject name")
        );
        let [add] = documented(PAGE, "Add a SAN");
        let add = add.text.replace("api.", "new.");
        assert_eq!(restarted_by(cp1, || drop(cp1.run(&add).exits(0))), [""; 0]);
        assert_eq!(cp1.run(request).exits(0), "ok");

        progress("the timer finishes a repair that was run without --restart");
        for kind in ["service", "timer"] {
            let path = format!("/etc/systemd/system/kpki-repair.{kind}");
            cp1.write(&path, Page::read(PAGE).file(&path));
        }
        cp1.run("ln -s /usr/bin/kpki /usr/local/bin").exits(0);
        let output = cp1.run("sed -i '1s/^/ /' /etc/kubernetes/scheduler.conf && kpki repair / >/dev/null && kpki repair /").exits(0);
        assert!(
            output.starts_with("No file was changed.")
                && output.contains("1. kube-scheduler on cp1"),
            "{output}"
        );
        let [enable] = documented(PAGE, "Renew on a timer");
        cp1.run(&enable.text).exits(0);
        let timer = || drop(cp1.run("systemctl start kpki-repair.service").exits(0));
        assert_eq!(restarted_by(cp1, timer), ["kube-scheduler"]);
        assert!(!cp1.run("kpki repair /").exits(0).contains("Restart"));

        progress("a kubelet that is down, and a lost kubeconfig");
        cp1.run("systemctl stop kubelet && rm /etc/kubernetes/scheduler.conf")
            .exits(0);
        let plan = cp1.run("kpki repair / --all --dry-run").exits(0);
        assert!(
            plan.contains("1. kubelet on cp1")
                && plan.contains("in a kubeconfig for https://192.0.2.11:6443"),
            "{plan}"
        );
        let all = || drop(cp1.run("kpki repair / --all --restart").exits(0));
        assert_eq!(restarted_by(cp1, all), CONTROL_PLANE[1..]);

        progress("an undo leaves its restarts to a later run");
        cp1.run("echo '# 192.0.2.98' >> /var/lib/kubelet/config.yaml && kpki repair / --replace-address 192.0.2.98=192.0.2.99 --restart").exits(0);
        assert!(
            cp1.run("kpki repair / --undo")
                .exits(0)
                .contains("before the next:\n  1. kubelet on cp1")
        );
        assert_eq!(
            printed(cp1, "kpki repair /", "restarts"),
            ["systemctl restart kubelet"]
        );
        timer();
        assert_eq!(printed(cp1, "kpki repair /", "restarts"), [""; 0]);

        progress("a changed manifest whose pod the kubelet does not replace");
        let comment = "echo '# 192.0.2.97' >> /etc/kubernetes/manifests/kube-scheduler.yaml && kpki repair / --replace-address 192.0.2.97=192.0.2.99 --restart";
        assert_eq!(
            restarted_by(cp1, || drop(cp1.run(comment).exits(0))),
            ["kube-scheduler"]
        );

        progress("a new address");
        let [replace] = documented(PAGE, "Change a node's address");
        let replace = &replace.text;
        let early = cp1.run(replace).exits(1);
        assert!(
            early.starts_with("No file was changed.")
                && early.contains("could not on 192.0.2.41, which this machine does not have"),
            "{early}"
        );
        cp1.add_address("192.0.2.41");

        let update = &printed(cp1, replace, "steps")[0];
        assert!(cp1.run(update).exits(0).contains(" updated in cluster "));
        let list = update.replace("; etcdctl member update", "; etcdctl member list; exit; :");
        assert!(
            cp1.run(&list)
                .exits(0)
                .contains(", cp1, https://192.0.2.41:2380, https://192.0.2.41:2379")
        );
        cp1.run("! grep -r 192.0.2.11 /etc/kubernetes /etc/default /var/lib/kubelet/*.* && ip address del 192.0.2.11/24 dev eth0").exits(0);
        assert_clean(lab);
    });
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn three_control_planes_come_back_from_an_expired_ca_and_a_reboot() {
    Lab::sealed(&STACKED[..4], |lab| {
        lab.up(Settings::default());
        lab.expire();
        progress("letting the CA expire, and stopping every pod");
        let ca = lab.first().run("cd /etc/kubernetes/pki && openssl x509 -in ca.crt -key ca.key -days -1 2>/dev/null").exits(0);
        for host in lab.hosts() {
            host.write("/etc/kubernetes/pki/ca.crt", &ca);
            host.run("sed -i \"s|authority-data: .*|authority-data: $(base64 -w 0 /etc/kubernetes/pki/ca.crt)|\" /etc/kubernetes/*.conf").exits(0);
            for id in CONTROL_PLANE.map(|name| host.containers(name)).concat() {
                // It may have just exited by itself.
                let _ = host.run(&format!(
                    "ctr --namespace k8s.io tasks kill --signal KILL {id}"
                ));
            }
            assert!(
                host.run("kpki verify /")
                    .exits(1)
                    .contains("error[ca-expired]")
            );
        }

        let publish = &printed(lab.first(), "kpki repair / --dry-run", "steps")[0];
        progress("one member alone has no quorum");
        let alone = lab
            .first()
            .run("kpki repair / --restart --timeout 20s")
            .exits(1);
        assert!(alone.contains("error: the restarts stopped at "), "{alone}");
        progress("repairing all of them");
        let [_, repair, _] = &on_the_nodes();
        std::thread::scope(|scope| {
            for host in lab.control_planes() {
                scope.spawn(|| host.run(repair).exits(0));
            }
        });
        repair_worker(lab, "w1");
        assert_works(lab, "repaired");
        assert_clean(lab);
        let published = "kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-public get configmap cluster-info -o yaml | grep -qF \"$(base64 -w 0 /etc/kubernetes/pki/ca.crt)\"";
        lab.first().run(published).exits(1);
        lab.first()
            .run(&format!("{publish} && {published}"))
            .exits(0);
    });
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn etcd_as_a_unit_restarts_for_its_extended_ca_and_not_for_a_leaf() {
    repair_etcd_unit("/", "etcd");
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn etcd_as_a_unit_restarts_in_the_same_cases_over_ssh() {
    repair_etcd_unit("ssh://root@cp1", "etcd on cp1");
}

fn repair_etcd_unit(path: &str, etcd: &str) {
    let restart = &format!("kpki repair {path} --restart");
    Lab::sealed(&SMALL[..1], |lab| {
        let host = lab.first();
        let ca = Spec::ca("etcd-ca").days(-900, -1).self_signed();
        let put = |ca: &Ca, days| {
            ca.sign(Spec::peer("cp1", &["192.0.2.11", "127.0.0.1"]).days(-9, days))
                .write(host.path("/etc/etcd/server"));
        };
        ca.pair.write(host.path("/etc/etcd/ca"));
        put(&ca, -1);
        host.write("/etc/default/etcd", "ETCD_NAME=cp1\nETCD_DATA_DIR=/var/lib/etcd\nETCD_LISTEN_CLIENT_URLS=https://0.0.0.0:12379\n\
            ETCD_ADVERTISE_CLIENT_URLS=https://192.0.2.11:12379\nETCD_CERT_FILE=/etc/etcd/server.crt\nETCD_KEY_FILE=/etc/etcd/server.key\n\
            ETCD_CA_FILE=/etc/etcd/ca.crt\nETCD_CLIENT_CERT_AUTH=true\n");
        host.write(
            "/etc/systemd/system/etcd.service",
            "[Service]\nType=notify\nEnvironmentFile=/etc/default/etcd\nExecStart=etcd\n",
        );
        host.run("systemctl start etcd && systemctl disable --now kubelet && rm -r /usr/lib/systemd/system/kubelet.service*").exits(0);
        let write = "etcdctl --dial-timeout 2s --command-timeout 30s --endpoints 192.0.2.11:12379 --cacert /etc/etcd/ca.crt --cert /etc/etcd/server.crt --key /etc/etcd/server.key put a b";
        let request = "curl -sS --cacert /etc/etcd/ca.crt https://192.0.2.11:12379/health";
        assert!(host.run(request).stderr.contains("certificate has expired"));

        assert!(
            host.run(restart)
                .exits(0)
                .contains(&format!("Restarted {etcd}, and it is healthy."))
        );
        assert_eq!(host.run(write).exits(0), "OK\n");
        assert_ne!(
            host.run(request).code,
            Some(0),
            "a client with no certificate gets in"
        );

        let unprivileged = host.run("setpriv --reuid 65534 kpki repair / --request");
        assert!(
            unprivileged.stderr.contains("run the command as root"),
            "{unprivileged:?}"
        );

        let pid = || host.run("systemctl show --property MainPID etcd").exits(0);
        let before = pid();
        put(&ca, -1);
        assert!(
            host.run(restart)
                .exits(0)
                .contains(&format!("{etcd} has the new files, and is healthy."))
        );
        assert_eq!(
            (host.run(write).exits(0), pid()),
            ("OK\n".to_owned(), before)
        );

        // It cannot start without its key, and the repair and the restart are two runs.
        host.run(&format!("rm /etc/etcd/server.key; systemctl restart etcd; until systemctl is-failed etcd; do sleep 1; done; kpki repair {path}"))
            .exits(0);
        assert!(
            host.run(restart)
                .exits(0)
                .contains(&format!("Restarted {etcd}, and it is healthy."))
        );

        put(&ca, -1);
        let pinned = host.run(&format!(
            "mount --bind /etc/etcd/server.crt /etc/etcd/server.crt && kpki repair {path}"
        ));
        assert!(
            pinned
                .stderr
                .contains("is a mount point or is immutable, so nothing was changed"),
            "{pinned:?}"
        );
        host.run("umount /etc/etcd/server.crt && systemctl stop etcd")
            .exits(0);
        assert!(
            host.run(restart)
                .exits(0)
                .contains(&format!("{etcd} is not running, and was not started."))
        );
    });
}
