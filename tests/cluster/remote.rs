//! `ssh://` and `--deployed`, against the real sshd. w1 has BusyBox's shell and tools.

use std::fs;

use rustix::fs::{XattrFlags, getxattr, setxattr};
use serde_json::{Value, json};

use crate::harness::lab::{Lab, Machine, Settings};
use crate::harness::{SMALL, write_inventory};
use crate::pages::documented;
use crate::repair::assert_works;

const BOTH: &str = "ssh://root@cp1 ssh://root@w1";

const ACL_NAME: &str = "system.posix_acl_access";
/// user::rw-, user:9:r--, group::---, mask::r--, other::--- (posix_acl_xattr.h in Linux).
const ACL: &[u8; 44] = b"\x02\0\0\0\
    \x01\0\x06\0\xff\xff\xff\xff\x02\0\x04\0\x09\0\0\0\x04\0\0\0\xff\xff\xff\xff\
    \x10\0\x04\0\xff\xff\xff\xff\x20\0\0\0\xff\xff\xff\xff";

/// Nothing here may hang a scan, run a command or steer a terminal.
const ODD_FILES: &str = r#"
cd /etc/kubernetes
mkfifo pki/fifo.crt
ln -s loop.crt pki/loop.crt
ln -s /dev/zero pki/zero.crt
ln -s "gone
" pki/dangling.crt
ln -s .. pki/up
truncate -s 5M pki/large.crt
{ head -c 100000 /dev/zero | tr '\0' '\n'; cat pki/*.key; } > padded.txt
for name in "it's" '$(touch ran)' '`touch ran`' '-n' '*' 'a b' 'a
b' '\' "$(printf '\033[2J')" "$(printf '\377')" .hidden; do
    echo damaged > "pki/$name.crt"
    mkdir "./$name.d"
    install -m 644 "$(ls pki/*.key | head -1)" "./$name.d/$name"
done
"#;

fn use_busybox(lab: &Lab) {
    let link = "for name in $(busybox --list | grep -vx -e env -e ip -e mount -e umount -e modprobe); do ln -s /usr/bin/busybox /usr/local/bin/$name; done";
    lab.host("w1").run(link).exits(0);
    let shell = lab.run("ssh root@w1 'realpath $(command -v sh)'").exits(0);
    assert_eq!(shell, "/usr/bin/busybox\n");
}

fn report(text: String) -> Value {
    serde_json::from_str(&text).unwrap()
}

/// `ID NODE PATH` of each error and warning.
fn faults(lab: &Lab, arguments: &str, code: i32) -> Vec<String> {
    let found = report(lab.run(&format!("kpki {arguments} -o json")).exits(code));
    let all = found["findings"].as_array().unwrap().iter();
    let row = |one: &Value| {
        ["id", "node", "path"]
            .map(|key| one[key].as_str().unwrap())
            .join(" ")
    };
    all.filter(|one| one["severity"] != "note")
        .map(row)
        .collect()
}

/// The whole report is the same but for the PATH, and is returned.
#[track_caller]
fn assert_same_as_on_the_node(lab: &Lab, name: &str, verb: &str) -> Value {
    let url = format!("ssh://root@{name}");
    let there = lab.host(name).run(&format!("kpki {verb} / -o json"));
    let here = lab.run(&format!(
        "mkdir -p empty; cd empty; kpki {verb} {url} -o json"
    ));
    let here = here.exits(there.code.unwrap());
    let here = here.replace(&format!("{url}/"), "/").replace(&url, "/");
    assert_eq!(here, there.stdout);
    report(here)
}

fn issue_and_copy(lab: &Lab) {
    let node = |name, roles, ip| json!({"name": name, "roles": roles, "ips": [ip]});
    write_inventory(&json!({"nodes": [
        node("cp1", json!(["control-plane", "etcd"]), "192.0.2.11"),
        node("w1", json!(["worker"]), "192.0.2.21"),
    ]}));
    lab.run("kpki issue --init").exits(0);
    for host in lab.hosts() {
        host.run("rm -r /usr/lib/systemd/system/kubelet.service*")
            .exits(0);
    }
    copy(lab);
}

fn copy(lab: &Lab) {
    let each =
        "for node in cp1 w1; do kpki export $node | ssh root@$node tar -x -C / || exit; done";
    lab.run(each).exits(0);
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn deployed_is_green_only_while_the_nodes_have_the_stores_files() {
    Lab::sealed(SMALL, |lab| {
        use_busybox(lab);
        issue_and_copy(lab);
        assert_eq!(faults(lab, "verify --deployed --strict", 0), [""; 0]);

        lab.run("kpki rotate --node w1").exits(0);
        lab.host("cp1")
            .run("rm /etc/kubernetes/etcdctl.env")
            .exits(0);
        assert_eq!(
            faults(lab, "verify --deployed --strict", 1),
            [
                "not-deployed cp1 ssh://192.0.2.11/etc/kubernetes/etcdctl.env",
                "not-deployed w1 ssh://192.0.2.21/etc/kubernetes/kube-proxy.conf",
                "not-deployed w1 ssh://192.0.2.21/etc/kubernetes/kubelet.conf",
                "not-deployed w1 ssh://192.0.2.21/etc/kubernetes/pki/kubelet.crt",
                "not-deployed w1 ssh://192.0.2.21/etc/kubernetes/pki/kubelet.key",
            ]
        );
        assert_eq!(faults(lab, "verify --deployed --node cp1", 0).len(), 1);
        copy(lab);
        assert_eq!(faults(lab, "verify --deployed --strict", 0), [""; 0]);

        lab.host("w1").run("systemctl stop ssh").exits(0);
        for verb in ["verify", "status"] {
            let found = faults(lab, &format!("{verb} --deployed"), 1);
            assert_eq!(found, ["node-unread w1 ssh://192.0.2.21"]);
        }
        let text = lab.run("kpki status --deployed").exits(1);
        assert!(
            text.contains("apiserver.crt") && text.contains("Connection refused"),
            "{text}"
        );
    });
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn odd_files_on_a_node_give_the_same_findings_as_there_and_do_no_harm() {
    Lab::sealed(SMALL, |lab| {
        issue_and_copy(lab);
        for host in lab.hosts() {
            host.run(ODD_FILES).exits(0);
        }
        use_busybox(lab);
        for host in lab.hosts() {
            let found = assert_same_as_on_the_node(lab, host.node.name, "verify").to_string();
            for part in [
                "fifo.crt",
                "loop.crt",
                "zero.crt",
                "large.crt",
                "$(touch ran).crt",
            ] {
                assert!(found.contains(part), "{part}: {found}");
            }
            assert_same_as_on_the_node(lab, host.node.name, "status");
            assert_eq!(host.run("find /root /etc -name ran").exits(0), "");
        }
        let text = lab.run(&format!("kpki verify {BOTH}")).stdout;
        assert!(
            text.contains(r"\u{1b}[2J") && !text.contains('\x1b'),
            "{text}"
        );
    });
}

/// Each file's name, kind, owner, mode, count of hard links and target, and then its digest.
fn state(host: &Machine) -> (String, String) {
    let list = |action: &str| {
        let command = format!("/usr/bin/find /etc/kubernetes {action} | sort");
        host.run(&command).exits(0)
    };
    let names = list("-printf '%p %y %U:%G %m %n %l\\n'");
    (names, list("-type f -exec sha256sum {} +"))
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn a_repair_over_ssh_keeps_owners_and_either_side_undoes_the_other() {
    Lab::sealed(SMALL, |lab| {
        use_busybox(lab);
        issue_and_copy(lab);
        for host in lab.hosts() {
            let vary = "cd /etc/kubernetes/pki; chown 7:8 kubelet.crt; chmod 604 kubelet.crt; ln kubelet.crt \"it's -a.crt\"; mv ../kubelet.conf real.conf; ln -s pki/real.conf ../kubelet.conf";
            host.run(vary).exits(0);
        }
        let with_acl = lab.host("cp1").path("/etc/kubernetes/pki/apiserver.crt");
        setxattr(&with_acl, ACL_NAME, ACL, XattrFlags::empty()).unwrap();
        let states = || Vec::from_iter(lab.hosts().iter().map(state));
        let (before, repair) = (
            states(),
            "kpki repair --deployed --all --validity 400d --ca pki",
        );
        let planned = lab.run(&format!("{repair} --dry-run")).exits(0);
        assert!(
            planned.contains("ssh://192.0.2.21/etc/kubernetes/pki/real.conf"),
            "{planned}"
        );
        assert_eq!(states(), before);

        lab.run(repair).exits(0);
        let mut kept = [0; 44];
        getxattr(&with_acl, ACL_NAME, &mut kept).unwrap();
        assert_eq!(kept, *ACL);
        for (old, new) in before.iter().zip(states()) {
            assert!(old.0 == new.0 && old.1 != new.1, "{old:?} {new:?}");
        }
        for host in lab.hosts() {
            let modes = "cd /var/lib/kpki-repair; stat -c %a . * */journal.json */*real.conf";
            assert_eq!(host.run(modes).exits(0), "700\n700\n600\n600\n");
            host.run("kpki repair / --undo").exits(0);
        }
        assert_eq!(states(), before);

        lab.run("tar -c pki/ca | ssh root@w1 tar -x -C /tmp")
            .exits(0);
        lab.host("w1")
            .run("kpki repair / --all --ca /tmp/pki/ca")
            .exits(0);
        assert_ne!(states(), before);
        lab.run("kpki repair --deployed --undo").exits(0);
        assert_eq!(states(), before);

        // One node's failure leaves the other as it was.
        let (w1, file) = (lab.host("w1"), "/etc/kubernetes/kube-proxy.conf");
        w1.run(&format!("mount --bind {file} {file}")).exits(0);
        let refusal = lab.run(repair);
        assert!(
            refusal.stderr.contains("kube-proxy.conf is a mount point"),
            "{refusal:?}"
        );
        refusal.exits(2);
        w1.run(&format!("umount {file}")).exits(0);
        assert_eq!(states(), before);

        // The connection ends after the repair is committed, and before any file is in place.
        let cut_off =
            "#!/bin/sh\n[ \"$1\" != -fT ] || { kill $PPID; exit 1; }\nexec /usr/bin/mv \"$@\"\n";
        w1.run("rm /usr/local/bin/mv; install /dev/null /usr/local/bin/mv")
            .exits(0);
        w1.write("/usr/local/bin/mv", cut_off);
        let stopped = lab.run(repair);
        assert!(
            stopped.stderr.contains("the repair is not finished"),
            "{stopped:?}"
        );
        w1.run("ln -sf /usr/bin/busybox /usr/local/bin/mv").exits(0);
        let finished = lab.run("kpki repair --deployed").exits(0);
        assert!(
            finished.contains("an earlier run was interrupted"),
            "{finished}"
        );
        let after = state(w1);
        assert!(
            after.0 == before[1].0 && after.1 != before[1].1,
            "{after:?}"
        );
    });
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn a_worker_gets_no_certificate_by_posing_as_another_node() {
    Lab::sealed(SMALL, |lab| {
        issue_and_copy(lab);
        let w1 = lab.host("w1");
        let lost = "rm /etc/kubernetes/kubelet.conf";
        let has = |file: &str| w1.path(&format!("/etc/kubernetes/{file}")).exists();
        let repair = |options: &str, code| lab.run(&format!("{options} --ca $PWD/pki")).exits(code);
        let alone = "mkdir -p empty; env -C empty kpki repair ssh://root@cp1 ssh://root@w1";
        w1.run(lost).exits(0);
        assert!(repair(alone, 1).contains("only the inventory can show"));
        assert!(!has("kubelet.conf"));
        repair("kpki repair --deployed", 0);
        assert!(has("kubelet.conf"));

        let public = "cd pki/nodes/cp1; tar -c *.flags pki/*.crt pki/sa.pub pki/etcd/*.crt | ssh root@w1 tar -x -C /etc/kubernetes --skip-old-files";
        lab.run(public).exits(0);
        w1.run("hostname cp1").exits(0);
        for options in [alone, "kpki repair --deployed", "kpki repair ssh://root@w1"] {
            assert!(repair(options, 1).contains("only the inventory can show"));
            for file in [
                "pki/apiserver.key",
                "pki/apiserver-kubelet-client.key",
                "pki/apiserver-etcd-client.key",
                "scheduler.conf",
            ] {
                assert!(!has(file), "{options} made {file}");
            }
        }
    });
}

/// Runs kpki, and gives each call by which it or its `ssh` made, renamed or opened a file for writing.
fn writes(lab: &Lab, arguments: &str) -> Vec<String> {
    let trace = "strace -f -qq -o trace -e signal=none -e trace=?open,openat,?creat,?mkdir,mkdirat,?rename,?renameat,renameat2";
    lab.run(&format!("{trace} kpki {arguments}")).exits(0);
    let trace = fs::read_to_string("trace").unwrap();
    let is_write = |line: &&str| {
        let words = ["O_WRONLY", "O_RDWR", "O_CREAT", "creat(", "mkdir", "rename"];
        words.iter().any(|word| line.contains(word))
            && !["\"/dev/null\"", "\"/dev/tty\""]
                .iter()
                .any(|path| line.contains(path))
    };
    trace.lines().filter(is_write).map(str::to_owned).collect()
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn a_kubeadm_cluster_is_checked_repaired_and_adopted_over_ssh() {
    Lab::sealed(SMALL, |lab| {
        lab.up(Settings::default());
        use_busybox(lab);
        for name in ["cp1", "w1"] {
            assert_same_as_on_the_node(lab, name, "verify");
        }
        for verb in ["verify --strict", "status", "import"] {
            assert_eq!(writes(lab, &format!("{verb} {BOTH}")), [""; 0]);
        }

        lab.expire();
        for name in ["cp1", "w1"] {
            let found = assert_same_as_on_the_node(lab, name, "verify");
            assert_eq!(found["findings"][0]["id"], "cert-expired");
        }
        let worker = "kpki repair ssh://root@w1 --dry-run";
        assert!(lab.run(worker).exits(1).contains("is not here"));
        let planned = lab.run(&format!("{worker} --ca ssh://root@cp1")).exits(0);
        assert!(planned.contains("1 file would change."), "{planned}");
        let [repair] = documented("docs/renewing.md", "Renew expired certificates");
        assert_eq!(writes(lab, repair.arguments()), [""; 0]);
        assert_works(lab, "repaired");
        let again = report(lab.run(&format!("{} -o json", repair.text)).exits(0));
        assert_eq!([&again["changes"], &again["restarts"]], [&json!([]); 2]);
        let w1 = lab
            .host("w1")
            .run("kpki verify --strict / && ls /etc/kubernetes/pki");
        assert!(w1.exits(0).ends_with("\nca.crt\n"));

        let made = writes(lab, "init --from ssh://root@cp1 --from ssh://root@w1");
        assert!(made.iter().any(|line| line.contains("ca.key")), "{made:?}");
        let inventory = fs::read_to_string("nodes.yaml").unwrap();
        assert!(
            inventory.contains("root@cp1") && inventory.contains("192.0.2.21"),
            "{inventory}"
        );
        assert_eq!(lab.run("kpki import --deployed").exits(0), inventory);
        lab.run("kpki init --deployed --dir second -i nodes.yaml")
            .exits(0);
        let ca = lab.host("cp1").read("/etc/kubernetes/pki/ca.crt");
        for store in ["pki", "second"] {
            assert_eq!(
                fs::read_to_string(format!("{store}/ca/cluster/ca.crt")).unwrap(),
                ca
            );
        }
    });
}
