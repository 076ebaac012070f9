//! An empty folder in which kpki runs as an operator would run it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use x509_parser::prelude::{GeneralName, X509Certificate, parse_x509_certificate};

use crate::{forge, raised};

/// Three control-plane nodes with etcd, two workers and a user.
pub const INVENTORY: &str = "\
cluster:
  name: prod
  endpoint: api.example.test:6443
  vips: [192.0.2.5, 203.0.113.11]
nodes:
  - {name: cp1, roles: [control-plane, etcd], ips: [192.0.2.11, 203.0.113.5], hostnames: [cp1.example.test]}
  - {name: cp2, roles: [control-plane, etcd], ips: [192.0.2.12]}
  - {name: cp3, roles: [control-plane, etcd], ips: [192.0.2.13]}
  - {name: w1, roles: [worker], ips: [192.0.2.21]}
  - {name: w2, roles: [worker], ips: [192.0.2.22]}
users:
  - {name: ci-deploy, groups: [deployers, viewers], validity: 30d}
";

pub struct Sandbox(TempDir);

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Each file's content, mode and inode, by its path.
pub type Snapshot = BTreeMap<String, (Vec<u8>, u32, u64)>;

impl Sandbox {
    pub fn empty() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Where a sync costs nothing, if the system has such a place.
    pub fn in_memory() -> Self {
        TempDir::new_in("/dev/shm").map_or_else(|_| Self::empty(), Self)
    }

    /// With a store in which all of this inventory is issued.
    pub fn issued(inventory: &str) -> Self {
        let sandbox = Self::empty();
        sandbox.write("nodes.yaml", inventory);
        sandbox.ok("issue --init");
        sandbox
    }

    pub fn path(&self, below: &str) -> PathBuf {
        self.0.path().join(below)
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        forge::write(self.path(path), content);
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    #[track_caller]
    pub fn edit(&self, path: &str, from: &str, to: &str) {
        forge::edit(self.path(path), from, to);
    }

    #[track_caller]
    pub fn remove(&self, path: &str) {
        fs::remove_file(self.path(path))
            .or_else(|_| fs::remove_dir_all(self.path(path)))
            .unwrap();
    }

    /// A file or a folder, with modes.
    pub fn copy(&self, from: &str, to: &str) {
        fs::create_dir_all(self.path(to).parent().unwrap()).unwrap();
        assert!(
            std::process::Command::new("cp")
                .arg("-pR")
                .args([self.path(from), self.path(to)])
                .status()
                .unwrap()
                .success()
        );
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::os::unix::fs::symlink(target, self.path(path)).unwrap();
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.path(path)).unwrap().mode() & 0o7777
    }

    /// kpki with these arguments, which are split as a shell would.
    pub fn command(&self, arguments: &str) -> assert_cmd::Command {
        let mut command = assert_cmd::Command::new(env!("CARGO_BIN_EXE_kpki"));
        command.args(shlex::split(arguments).unwrap());
        self.isolated(command)
    }

    /// A shell script in which `$KPKI` is the program.
    pub fn shell(&self, script: &str) -> Run {
        let mut command = assert_cmd::Command::new("sh");
        command
            .args(["-c", script])
            .env("KPKI", env!("CARGO_BIN_EXE_kpki"));
        Run::of(&mut self.isolated(command))
    }

    fn isolated(&self, mut command: assert_cmd::Command) -> assert_cmd::Command {
        for variable in [
            "KPKI_DIR",
            "KPKI_CATALOG",
            "VAULT_ADDR",
            "BAO_ADDR",
            "NO_COLOR",
            "CLICOLOR",
            "CLICOLOR_FORCE",
        ] {
            command.env_remove(variable);
        }
        // A hang fails the test, and not the whole run.
        command
            .current_dir(self.0.path())
            .env("SOFTHSM2_CONF", self.path("softhsm2.conf"))
            .timeout(std::time::Duration::from_secs(600));
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        Run::of(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        self.run(arguments).expect(0).stdout
    }

    /// The message of a command that must exit 2 and change no file.
    #[track_caller]
    pub fn refused(&self, arguments: &str) -> String {
        let before = self.snapshot("");
        let run = self.run(arguments).expect(2);
        assert_eq!(
            self.changed_since(&before),
            [""; 0],
            "{arguments} failed, and yet changed files"
        );
        run.stderr
    }

    /// The JSON of a command that could run.
    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        let run = self.run(&format!("{arguments} --output json"));
        assert!(
            matches!(run.code, Some(0 | 1)),
            "{arguments}: {}",
            run.stderr
        );
        serde_json::from_str(&run.stdout).unwrap()
    }

    /// Each finding but the notes, as `severity id node`.
    #[track_caller]
    pub fn findings(&self, arguments: &str) -> Vec<String> {
        let report = self.json(arguments);
        let graver = report["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["severity"] != "note");
        graver
            .map(|finding| words(finding, &["severity", "id", "node"]))
            .collect()
    }

    pub fn snapshot(&self, below: &str) -> Snapshot {
        let mut snapshot = Snapshot::new();
        let mut waiting = vec![self.path(below)];
        while let Some(folder) = waiting.pop() {
            for entry in fs::read_dir(folder)
                .into_iter()
                .flatten()
                .map(Result::unwrap)
            {
                let (path, metadata) = (entry.path(), entry.metadata().unwrap());
                if metadata.is_dir() {
                    waiting.push(path);
                } else if metadata.is_file() && metadata.len() < 1 << 24 {
                    let name = path
                        .strip_prefix(self.path(below))
                        .unwrap()
                        .to_string_lossy()
                        .into_owned();
                    snapshot.insert(
                        name,
                        (
                            fs::read(&path).unwrap_or_default(),
                            metadata.mode() & 0o7777,
                            metadata.ino(),
                        ),
                    );
                }
            }
        }
        snapshot
    }

    /// The files that were written, added or removed since `snapshot("")`.
    pub fn changed_since(&self, before: &Snapshot) -> Vec<String> {
        let after = self.snapshot("");
        let paths: std::collections::BTreeSet<&String> =
            before.keys().chain(after.keys()).collect();
        paths
            .into_iter()
            .filter(|path| before.get(*path) != after.get(*path))
            .cloned()
            .collect()
    }

    pub fn files(&self, below: &str) -> Vec<String> {
        self.snapshot(below).into_keys().collect()
    }

    /// The first certificate of a PEM file, or the client's in a kubeconfig, as x509-parser reads it.
    pub fn certificate<T>(&self, path: &str, read: impl FnOnce(&X509Certificate<'_>) -> T) -> T {
        let text = self.read(path);
        let der = forge::der(&embedded(&text, "client-certificate-data").unwrap_or(text));
        read(&parse_x509_certificate(&der).unwrap().1)
    }

    pub fn sans(&self, path: &str) -> Vec<String> {
        let text = |name: &GeneralName<'_>| match *name {
            GeneralName::DNSName(name) => format!("DNS:{name}"),
            GeneralName::IPAddress(octets) => match <[u8; 4]>::try_from(octets) {
                Ok(v4) => format!("IP:{}", std::net::IpAddr::from(v4)),
                Err(_) => format!(
                    "IP:{}",
                    std::net::IpAddr::from(<[u8; 16]>::try_from(octets).unwrap())
                ),
            },
            _ => panic!("an unexpected kind of SAN"),
        };
        self.certificate(path, |found| {
            found
                .subject_alternative_name()
                .unwrap()
                .iter()
                .flat_map(|sans| &sans.value.general_names)
                .map(text)
                .collect()
        })
    }

    pub fn subject(&self, path: &str) -> String {
        self.certificate(path, |found| found.subject().to_string())
    }

    pub fn issuer(&self, path: &str) -> String {
        self.certificate(path, |found| found.issuer().to_string())
    }
}

/// The decoded value of a kubeconfig's `-data` field.
pub fn embedded(kubeconfig: &str, field: &str) -> Option<String> {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let value = kubeconfig
        .lines()
        .find_map(|line| line.trim().strip_prefix(field)?.strip_prefix(": "))?;
    Some(String::from_utf8(BASE64_STANDARD.decode(value).unwrap()).unwrap())
}

/// These fields of a JSON object on one line, lists joined by commas and nulls left out.
pub fn words(object: &Value, fields: &[&str]) -> String {
    let plain = |value: &Value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), str::to_owned)
    };
    let word = |value: &Value| {
        value.as_array().map_or_else(
            || plain(value),
            |items| items.iter().map(plain).collect::<Vec<_>>().join(","),
        )
    };
    fields
        .iter()
        .map(|field| &object[field])
        .filter(|value| !value.is_null())
        .map(word)
        .collect::<Vec<_>>()
        .join(" ")
}

/// [`words`] for each item of a list.
pub fn rows(list: &Value, fields: &[&str]) -> Vec<String> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| words(item, fields))
        .collect()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

impl Run {
    pub fn of(command: &mut assert_cmd::Command) -> Self {
        let output = command.output().unwrap();
        raised::record(command.get_args(), &output);
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Self {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }

    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        self
    }
}
