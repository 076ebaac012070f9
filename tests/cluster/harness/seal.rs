//! Runs a test inside namespaces that have no route out and that end with it.

use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, fs, io, thread};

use super::wait::progress;
use crate::programs;

/// Set only inside the namespaces, to the test's temporary folder.
const ROOT_VARIABLE: &str = "KPKI_SEALED_ROOT";
const LOG_TAIL_LINES: usize = 25;

const PREPARE: &str = r#"
mount -t tmpfs tmpfs "$1"
mkdir "$1/operator" "$1/home" "$1/hosts" "$1/etc" "$1/etc-work"
mount -t tmpfs tmpfs /run
mount -t overlay overlay -o "lowerdir=/etc,upperdir=$1/etc,workdir=$1/etc-work" /etc
rm -rf /etc/kubernetes /etc/hosts /etc/resolv.conf
mkdir /etc/kubernetes
touch /etc/resolv.conf
echo '127.0.0.1 localhost' > "$1/names"
ln -s "$1/names" /etc/hosts
ip link set lo up
ip link add bridge0 address 02:00:00:00:00:01 type bridge
ip address add 192.0.2.1/24 dev bridge0
ip link set bridge0 up
"#;

/// Starts the calling test again in new namespaces, and runs `body` there.
pub fn sealed(body: impl FnOnce()) {
    sealed_holding(|_| (), body);
}

/// Like [`sealed`], for what namespaces do not clean up. `acquire` runs outside them and gets the
/// [`unique_name`]. Its result is dropped after they have ended, also when the test fails.
pub(super) fn sealed_holding<T>(acquire: impl FnOnce(&str) -> T, body: impl FnOnce()) {
    if env::var_os(ROOT_VARIABLE).is_none() {
        return run_self_in_namespaces(acquire);
    }
    assert_eq!(process::id(), 1, "{ROOT_VARIABLE} is not for users to set");
    // Process 1 ignores Ctrl-C, so it watches for the end of the test that started it.
    thread::spawn(|| {
        let _ = io::copy(&mut io::stdin(), &mut io::sink());
        process::exit(1);
    });
    programs::stdout(
        Command::new("sh")
            .args(["-euc", PREPARE, "sh"])
            .arg(scratch()),
    );
    env::set_current_dir(scratch().join("operator")).unwrap();
    progress("sealed");
    body();
    progress("passed");
    fs::write(root().join("passed"), "").unwrap();
}

/// A folder in memory that every host sees.
pub fn scratch() -> PathBuf {
    root().join("scratch")
}

pub(super) fn logs() -> PathBuf {
    root().join("logs")
}

/// A name that no other running test has.
pub(super) fn unique_name() -> String {
    name_of(&root())
}

fn name_of(root: &Path) -> String {
    root.file_name().unwrap().to_string_lossy().into_owned()
}

fn root() -> PathBuf {
    let root = env::var_os(ROOT_VARIABLE);
    root.expect("the harness is used inside `sealed`").into()
}

fn run_self_in_namespaces<T>(acquire: impl FnOnce(&str) -> T) {
    let root = tempfile::Builder::new()
        .prefix("kpki-cluster-")
        .tempdir()
        .unwrap();
    for folder in ["scratch", "logs"] {
        fs::create_dir(root.path().join(folder)).unwrap();
    }
    let _held = acquire(&name_of(root.path()));
    let test = thread::current()
        .name()
        .expect("a test's thread has its name")
        .to_owned();
    let mut child = programs::command("unshare")
        .args([
            "--net",
            "--mount",
            "--uts",
            "--pid",
            "--fork",
            "--kill-child",
            "--mount-proc",
        ])
        .arg(env::current_exe().unwrap())
        .args([
            "--exact",
            &test,
            "--include-ignored",
            "--nocapture",
            "--quiet",
        ])
        // The user's proxies, KUBECONFIG and KPKI_DIR stay outside.
        .env_clear()
        .env("PATH", programs::search_path())
        .env("HOME", root.path().join("scratch/home"))
        .env("VAULT_ADDR", "https://127.0.0.1:8200")
        .env(
            "VAULT_CACERT",
            root.path().join("scratch/vault/vault-ca.pem"),
        )
        .env("LANG", "C.UTF-8")
        // Go programs then use less CPU time: they collect garbage less often, and no idle thread spins.
        .envs([("GOGC", "400"), ("GOMAXPROCS", "1")])
        .env(ROOT_VARIABLE, root.path())
        // The second releases are found through the user's cache folder, and HOME has changed.
        .envs(cache_folder().map(|folder| ("XDG_CACHE_HOME", folder)))
        .envs(env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("KPKI_TEST_")))
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let _lifeline = child.stdin.take();
    let status = child.wait().unwrap();

    if !(status.success() && root.path().join("passed").exists()) {
        let logs = root.keep().join("logs");
        print_log_tails(&logs);
        panic!(
            "{test} failed ({status}); the programs' whole logs are in {}",
            logs.display()
        );
    }
}

fn cache_folder() -> Option<PathBuf> {
    let own = env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    own.map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
}

fn print_log_tails(logs: &Path) {
    let mut files: Vec<_> = fs::read_dir(logs)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    files.sort();
    for file in files {
        let bytes = fs::read(&file).unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        eprintln!("--- {}", file.display());
        for line in &lines[lines.len().saturating_sub(LOG_TAIL_LINES)..] {
            eprintln!("{line:.400}");
        }
    }
}
