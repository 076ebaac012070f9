//! Finds the real programs that `scripts/install-test-programs` installs.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

/// A second release of some programs, which is installed beside the usual one and is not on the search path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Release {
    /// Kubernetes 1.17: `kubeadm`, `kubectl` and the five components.
    OldKubernetes,
    /// etcd 3.5: `etcd` and `etcdctl`.
    NewEtcd,
}

impl Release {
    /// Where this release's program is. A missing program fails the test.
    pub fn path(self, name: &str) -> PathBuf {
        let folder = match self {
            Self::OldKubernetes => "kubernetes-1.17",
            Self::NewEtcd => "etcd-3.5",
        };
        let path = prefix().join(folder).join("bin").join(name);
        assert!(
            path.is_file(),
            "{name} of {folder} is not installed: run scripts/install-test-programs"
        );
        path
    }
}

/// The folder of the CNI plugins. A missing one fails the test.
pub fn cni_plugins() -> PathBuf {
    let folder = prefix().join("cni/bin");
    assert!(
        folder.is_dir(),
        "the CNI plugins are not installed: run scripts/install-test-programs"
    );
    folder
}

/// The Python that has pkilint. A missing one fails the test.
pub fn pkilint_python() -> Command {
    let folder = prefix().join("pkilint/bin");
    assert!(
        folder.join("lint_pkix_cert").is_file(),
        "pkilint is not installed: run scripts/install-test-programs"
    );
    Command::new(folder.join("python"))
}

/// A command for the program, which finds the other installed programs on its `PATH`.
pub fn command(name: &str) -> Command {
    let mut command = Command::new(path(name));
    command.env("PATH", search_path());
    command
}

/// Where the program is. A missing program fails the test: only `scripts/test` may skip.
pub fn path(name: &str) -> PathBuf {
    env::split_paths(&search_path())
        .map(|folder| folder.join(name))
        .find(|candidate| candidate.is_file())
        .unwrap_or_else(|| panic!("{name} is not installed: run scripts/install-test-programs"))
}

/// `PATH` with the pinned Kubernetes release first, and the folders that users' `PATH` leaves out last.
pub fn search_path() -> OsString {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let folders = [prefix().join("bin")]
        .into_iter()
        .chain(env::split_paths(&inherited))
        .chain(["/usr/sbin", "/sbin"].map(PathBuf::from));
    env::join_paths(folders).expect("no folder's name holds a colon")
}

/// Runs the command to its end and returns its standard output. A failure shows all that it printed.
#[track_caller]
pub fn stdout(command: &mut Command) -> String {
    try_stdout(command).unwrap_or_else(|failure| panic!("{command:?} failed: {failure}"))
}

/// The command's standard output or, if it fails, its exit status and all that it printed.
pub fn try_stdout(command: &mut Command) -> Result<String, String> {
    let output = command.output().expect("the program starts");
    let stdout = String::from_utf8_lossy(&output.stdout).into_owned();
    if output.status.success() {
        return Ok(stdout);
    }
    let stderr = String::from_utf8_lossy(&output.stderr);
    Err(format!("{}\n{stdout}{stderr}", output.status))
}

fn prefix() -> PathBuf {
    let variable = |name| {
        let value = env::var_os(name).filter(|value| !value.is_empty());
        value.map(PathBuf::from)
    };
    variable("KPKI_TEST_PROGRAMS").unwrap_or_else(|| {
        variable("XDG_CACHE_HOME")
            .unwrap_or_else(|| variable("HOME").unwrap_or_default().join(".cache"))
            .join("kpki/programs")
    })
}

/// What `kubeadm init --upload-certs` hands to the nodes that join.
pub const KUBEADM_SHARED: [&str; 8] = [
    "ca.crt",
    "ca.key",
    "etcd/ca.crt",
    "etcd/ca.key",
    "front-proxy-ca.crt",
    "front-proxy-ca.key",
    "sa.key",
    "sa.pub",
];
