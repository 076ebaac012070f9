//! Every command that writes, with strace killing it or failing it at each file-system call in turn.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::process::CommandExt;

use rayon::prelude::*;

use crate::forge::{Ca, Spec};
use crate::programs;
use crate::sandbox::{Run, Sandbox, Snapshot, assert_contains};

/// Every call that changes a file system, but for `openat`, which only does with `O_CREAT`.
const WRITING_CALLS: &str = "mkdir,mkdirat,write,pwrite64,ftruncate,fchmod,fchmodat,fchown,linkat,symlinkat,rename,renameat,renameat2,unlink,unlinkat,rmdir,fsync,fdatasync,syncfs";
const NODES: &str = "cluster: {vips: 192.0.2.5}
nodes:
- {name: cp1, roles: [control-plane, etcd], ips: 192.0.2.11}
- {name: w1, roles: worker, ips: 192.0.2.21}
";
const ISSUED: &[&str] = &["issue --init worker etcd-peer"];
const STARTED: &[&str] = &[ISSUED[0], "ca rotate start"];
const PROMOTED: &[&str] = &[ISSUED[0], "ca rotate start", "ca rotate promote --deployed"];

struct Scenario {
    before: &'static [&'static str],
    prepare: fn(&Sandbox),
    command: &'static str,
    /// Whether the file system lacks an atomic swap and hard links.
    is_primitive: bool,
}

const fn scenario(before: &'static [&'static str], command: &'static str) -> Scenario {
    Scenario {
        before,
        prepare: |_| {},
        command,
        is_primitive: false,
    }
}

impl Scenario {
    fn with(self, prepare: fn(&Sandbox)) -> Self {
        Self { prepare, ..self }
    }

    /// A folder of which each run gets a copy, as `work`.
    fn origin(&self) -> Sandbox {
        let origin = Sandbox::empty();
        origin.write("nodes.yaml", NODES);
        self.before
            .iter()
            .for_each(|command| drop(origin.ok(command)));
        (self.prepare)(&origin);
        origin
    }

    /// With one thread, so that the calls come in the same order every time.
    fn traced(&self, sandbox: &Sandbox, options: &str) -> Run {
        let primitive = if self.is_primitive {
            "-e inject=renameat2:error=EINVAL -e inject=linkat:error=EPERM"
        } else {
            ""
        };
        let strace = programs::path("strace");
        sandbox.shell(&format!("umask 0; RAYON_NUM_THREADS=1 {} -f -qq -o trace.log -e trace={WRITING_CALLS},openat {primitive} {options} $KPKI {}", strace.display(), self.command))
    }

    /// Each writing call, as its name and its number among that thread's calls of that name.
    fn calls(&self, origin: &Sandbox) -> BTreeSet<(String, usize)> {
        let sandbox = copy_of(origin);
        self.traced(&sandbox, "").expect(0);
        let mut counts: BTreeMap<(String, String), usize> = BTreeMap::new();
        let mut calls = BTreeSet::new();
        for line in sandbox.read("trace.log").lines() {
            let (thread, call) = line.split_once(' ').unwrap();
            let Some((name, _)) = call
                .trim_start()
                .split_once('(')
                .filter(|(name, _)| !name.starts_with('<'))
            else {
                continue;
            };
            let count = counts
                .entry((thread.to_owned(), name.to_owned()))
                .or_default();
            *count += 1;
            let is_forced = self.is_primitive && ["renameat2", "linkat"].contains(&name);
            if !is_forced && (name != "openat" || line.contains("O_CREAT")) {
                calls.insert((name.to_owned(), *count));
            }
        }
        calls
    }

    fn survives_every_fault(self) {
        let origin = self.origin();
        let old = folders(&origin);
        let finished = copy_of(&origin);
        finished.ok(self.command);
        let new = folders(&finished);
        let archive = |sandbox: &Sandbox| std::fs::read(sandbox.path("w1.tar")).ok();
        let calls = self.calls(&origin);
        // The least is one file: create, set its mode, write, sync, rename, and sync its folder.
        assert!(calls.len() >= 6, "only {calls:?}");
        // A full disk and a failing one take turns, since both go down the same paths.
        let faults: Vec<_> = calls
            .iter()
            .zip(["error=ENOSPC", "error=EIO"].into_iter().cycle())
            .flat_map(|(call, error)| [(call, "signal=KILL"), (call, error)])
            .collect();
        faults.par_iter().for_each(|((name, number), fault)| {
            let context = format!("{}: {fault} at {name} {number}", self.command);
            let sandbox = copy_of(&origin);
            // The filter is quicker, but under it strace delivers no signal.
            let filter = if *fault == "signal=KILL" {
                ""
            } else {
                "--seccomp-bpf"
            };
            let run = self.traced(
                &sandbox,
                &format!("{filter} -e inject={name}:{fault}:when={number}"),
            );
            assert!(
                matches!(run.code, None | Some(0 | 2 | 137))
                    && (*fault != "signal=KILL" || run.code != Some(0)),
                "{context}: {:?} {}",
                run.code,
                run.stderr
            );
            assert!(
                *fault == "signal=KILL"
                    || sandbox
                        .read("trace.log")
                        .lines()
                        .any(|line| line.contains(&fault[6..]) && line.ends_with("(INJECTED)")),
                "{context}"
            );
            assert_intact(&sandbox, &old, &new, &context);
            assert!(
                [None, archive(&finished)].contains(&archive(&sandbox)),
                "{context}: part of an archive"
            );
            let rerun = sandbox.run(self.command);
            assert_eq!(
                rerun.code,
                Some(0),
                "{context}: the rerun says {}",
                rerun.stderr
            );
            assert_eq!(shape(&folders(&sandbox)), shape(&new), "{context}");
            assert_eq!(
                sandbox
                    .files("pki/.kpki")
                    .iter()
                    .filter(|path| path.contains('/'))
                    .count(),
                0,
                "{context}: leftovers"
            );
            if new.keys().any(|folder| folder.starts_with("nodes")) {
                let verdict = sandbox.run("verify");
                assert!(
                    verdict.code == Some(0) && !verdict.stdout.contains("rotation-behind"),
                    "{context}: {}",
                    verdict.stdout
                );
            }
        });
        eprintln!("{}: {} faults", self.command, faults.len());
    }
}

fn copy_of(origin: &Sandbox) -> Sandbox {
    let copy = Sandbox::in_memory();
    copy.program(&format!("cp -pR {}/. .", origin.path("").display()));
    copy
}

/// `ca` and each node's folder, as a reader sees them: one that is in mid-swap counts from where it was put aside.
fn folders(sandbox: &Sandbox) -> BTreeMap<String, BTreeMap<String, Vec<u8>>> {
    let content = |snapshot: Snapshot| {
        snapshot
            .into_iter()
            .map(|(path, (bytes, ..))| (path, bytes))
            .collect::<BTreeMap<_, _>>()
    };
    let read = |name: &str| {
        ["pki", "pki/.kpki/displaced"]
            .into_iter()
            .map(|base| content(sandbox.snapshot(&format!("{base}/{name}"))))
            .find(|files| !files.is_empty())
    };
    ["ca", "nodes/cp1", "nodes/w1"]
        .into_iter()
        .filter_map(|name| Some((name.to_owned(), read(name)?)))
        .collect()
}

fn shape(folders: &BTreeMap<String, BTreeMap<String, Vec<u8>>>) -> Vec<String> {
    folders
        .iter()
        .flat_map(|(folder, files)| files.keys().map(move |file| format!("{folder}/{file}")))
        .collect()
}

fn assert_intact(
    sandbox: &Sandbox,
    old: &BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    new: &BTreeMap<String, BTreeMap<String, Vec<u8>>>,
    context: &str,
) {
    let now = folders(sandbox);
    for name in old.keys().chain(new.keys()) {
        // New keys differ from run to run, so a new folder is known by which of its files changed.
        let changed = |files: &BTreeMap<String, Vec<u8>>| {
            files
                .iter()
                .map(|(file, bytes)| {
                    (
                        file.clone(),
                        old.get(name).and_then(|old| old.get(file)) != Some(bytes),
                    )
                })
                .collect::<Vec<_>>()
        };
        let is_whole = now.get(name) == old.get(name)
            || now.get(name).map(changed) == new.get(name).map(changed);
        assert!(
            is_whole
                && now
                    .get(name)
                    .is_none_or(|files| files.values().all(|bytes| !bytes.is_empty())),
            "{context}: {name} is neither old nor new"
        );
    }
    let has_moved = |name: &str| now.get(name) != old.get(name);
    assert!(
        has_moved("ca")
            || old.get("ca") == new.get("ca")
            || !has_moved("nodes/cp1") && !has_moved("nodes/w1"),
        "{context}: a node is ahead of the CAs"
    );
    for (path, (bytes, mode, _)) in sandbox
        .snapshot("")
        .into_iter()
        .filter(|(path, _)| path != "trace.log")
    {
        let text = String::from_utf8_lossy(&bytes);
        let is_secret = path.ends_with(".key")
            || path.ends_with(".conf")
            || text.contains("PRIVATE KEY")
            || text.contains("client-key-data");
        assert!(
            !is_secret || mode & 0o077 == 0,
            "{context}: {path} has mode {mode:o}"
        );
    }
}

macro_rules! fault_tests {
    ($($name:ident: $scenario:expr,)+) => {$(
        #[test]
        #[ignore = "runs real programs: run scripts/test"]
        fn $name() {
            $scenario.survives_every_fault();
        }
    )+};
}

fault_tests! {
    init: scenario(&[], "init").with(|origin| origin.remove("nodes.yaml")),
    init_from: scenario(&[], "init --from old").with(|origin| Ca::new("old").pair.write(origin.path("old/ca"))),
    first_issue: scenario(&[], "issue --init worker"),
    issue_and_prune: scenario(ISSUED, "issue worker etcd-peer --prune").with(|origin| origin.write("nodes.yaml", NODES.replace("192.0.2.11", "[192.0.2.11, 203.0.113.5]").split("- {name: w1").next().unwrap())),
    rotate: scenario(ISSUED, "rotate worker"),
    rotate_without_an_atomic_swap: Scenario { is_primitive: true, ..scenario(&["issue --init worker"], "rotate") },
    start: scenario(ISSUED, "ca rotate start"),
    start_without_an_atomic_swap: Scenario { is_primitive: true, ..scenario(&["issue --init worker"], "ca rotate start") },
    promote: scenario(STARTED, "ca rotate promote --deployed"),
    finish: scenario(PROMOTED, "ca rotate finish --deployed"),
    abort_after_start: scenario(STARTED, "ca rotate abort"),
    abort_after_promote: scenario(PROMOTED, "ca rotate abort"),
    recover: scenario(ISSUED, "ca rotate recover").with(|origin| Spec::ca("etcd-ca").days(-9, -1).self_signed().pair.write(origin.path("pki/ca/etcd/ca"))),
    extend: scenario(ISSUED, "ca extend etcd"),
    add: scenario(&["init"], "ca add webhook"),
    install: scenario(ISSUED, "ca install signed.crt --parent-cert root.crt").with(|origin| {
        Ca::new("Root").pair.write(origin.path("root"));
        origin.ok("ca csr etcd");
        origin.program("openssl x509 -req -in etcd.csr -CA root.crt -CAkey root.key -copy_extensions copy -days 900 -out signed.crt");
    }),
    encrypt: scenario(&["init"], "ca encrypt --new-passphrase-file secret").with(|origin| origin.write("secret", "sesame")),
    revoke: scenario(&["issue --init etcd-peer"], "revoke --serial 01 --ca etcd"),
    sign: scenario(ISSUED, "sign made.csr --as kubelet-serving --node w1 --out made.crt").with(|origin| {
        origin.edit("nodes.yaml", "name: w1,", "name: w1, keys: external,");
        origin.ok("issue worker");
        origin.write("made.csr", Spec::named("w1").request().cert);
        ["kubelet", "kube-proxy"].iter().for_each(|name| drop(origin.ok(&format!("sign made.csr --as {name} --node w1"))));
    }),
    abort_to_the_end: scenario(PROMOTED, "ca rotate abort --deployed").with(|origin| drop(origin.ok("ca rotate abort"))),
    init_encrypted: scenario(&[], "init --encrypt --passphrase-file secret").with(|origin| origin.write("secret", "sesame")),
    decrypt: scenario(&["init"], "ca decrypt --passphrase-file secret").with(|origin| {
        origin.write("secret", "sesame");
        origin.ok("ca encrypt --passphrase-file secret");
    }),
    csr: scenario(&["init"], "ca csr --out requests"),
    sign_a_folder: scenario(ISSUED, "sign asked --node cp1").with(|origin| origin.write("asked/pki/apiserver.csr", Spec::named("api").request().cert)),
    export: scenario(ISSUED, "export w1 --out w1.tar"),
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn the_rerun_of_a_killed_issue_still_tells_every_restart() {
    let scenario = scenario(ISSUED, "issue worker")
        .with(|origin| origin.edit("nodes.yaml", "192.0.2.5", "192.0.2.6"));
    let sandbox = scenario.origin();
    scenario.traced(&sandbox, "-e inject=renameat2:signal=KILL:when=2");
    let rerun = sandbox.ok("issue worker");
    assert_contains(&rerun, "in 1 folder");
    assert_contains(&rerun, "Restart kubelet on cp1, w1.");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn data_is_synced_before_it_is_swapped_in_and_the_swap_before_old_data_goes() {
    // A small change is synced file by file, and a larger one at once.
    for (command, is_synced_at_once) in [
        ("revoke --serial 01 --ca etcd", false),
        ("ca rotate recover --force", true),
    ] {
        let sandbox = Sandbox::issued(NODES);
        scenario(&[], command).traced(&sandbox, "-y").expect(0);
        let trace = sandbox.read("trace.log");
        let lines: Vec<&str> = trace.lines().collect();
        let path = |line: &str| line.split(['<', '>']).nth(1).unwrap().to_owned();
        let swaps: Vec<usize> = (0..lines.len())
            .filter(|index| lines[*index].contains("RENAME_EXCHANGE"))
            .collect();
        assert!(lines[swaps[0]].contains("\"ca\""), "the CAs come first");
        let mut unsynced = BTreeSet::new();
        for line in &lines[..swaps[0]] {
            if line.contains(" write(") {
                unsynced.insert(path(line));
            } else if line.contains(" fsync(") {
                unsynced.remove(&path(line));
            } else if line.contains(" syncfs(") {
                unsynced.clear();
            }
        }
        assert_eq!(
            (unsynced, trace.contains("syncfs")),
            (BTreeSet::new(), is_synced_at_once)
        );
        assert!(
            !lines[swaps[0]..]
                .iter()
                .any(|line| line.contains(" write(") && line.contains("/staging/"))
        );
        let is_synced = |span: &[&str], folder: &str| {
            span.iter()
                .any(|line| line.contains(" fsync(") && path(line).ends_with(folder))
        };
        assert!(
            is_synced(&lines[swaps[0]..swaps[1]], "/pki")
                && is_synced(&lines[swaps[0]..swaps[1]], "/.kpki")
        );
        let after = &lines[*swaps.last().unwrap()..];
        assert!(is_synced(
            &after[..after
                .iter()
                .position(|line| line.contains(" unlinkat("))
                .unwrap()],
            "/pki/nodes"
        ));
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_read_only_store_is_read_and_never_changed() {
    const NOBODY: u32 = 65534;
    let sandbox = Sandbox::issued(NODES);
    sandbox.write("secret", "sesame");
    std::fs::copy(env!("CARGO_BIN_EXE_kpki"), sandbox.path("kpki")).unwrap();
    // Modes do not stop root.
    let is_root = rustix::process::geteuid().is_root();
    if is_root {
        sandbox.program(&format!("chown -R {NOBODY} ."));
    }
    sandbox.program("chmod -R a-w pki");
    let before = sandbox.snapshot("pki");
    let run = |arguments: &str| {
        let mut command = std::process::Command::new("sh");
        command
            .args(["-c", &format!("./kpki {arguments}")])
            .current_dir(sandbox.path(""));
        if is_root {
            command.uid(NOBODY);
        }
        Run::of(&mut command.into())
    };
    for reading in [
        "verify --strict",
        "status",
        "rotate --dry-run",
        "ca rotate status",
        "export w1",
    ] {
        run(reading).expect(0);
    }
    for writing in [
        "rotate",
        "ca rotate start",
        "ca extend",
        "ca add own",
        "ca encrypt --passphrase-file secret",
        "revoke --node w1",
    ] {
        assert_contains(&run(writing).expect(2).stderr, "Permission denied");
    }
    assert!(sandbox.snapshot("pki") == before);
    sandbox.program("chmod -R u+w pki");
}
