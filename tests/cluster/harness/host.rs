//! A machine: its own network, host name, `/etc/kubernetes`, `/run`, `/var/lib` and `/var/log`.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use super::seal::scratch;
use super::topology::Node;
use crate::programs;

/// A kubelet sets machine-wide values unless it finds them set, so it is shown stand-ins,
/// and the real ones are read-only.
const PREPARE: &str = r#"
echo "$1" > /proc/sys/kernel/hostname
for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$folder"; done
mount --bind "$2" /etc/kubernetes
for cgroup in $(findmnt --list --noheadings --output TARGET --types cgroup,cgroup2); do
    mount -o remount,bind,ro "$cgroup"
done
mount -o bind,ro /proc/sys /proc/sys
for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    stand_in=$(mktemp -p /run)
    echo "${setting#*=}" > "$stand_in"
    mount --bind "$stand_in" "/proc/sys/${setting%=*}"
done
echo ready
exec sleep infinity
"#;

pub struct Host {
    pub node: Node,
    /// Keeps the namespaces alive.
    holder: Child,
    folder: PathBuf,
}

impl Host {
    pub fn new(node: Node) -> Self {
        let folder = scratch().join("hosts").join(node.name);
        fs::create_dir(&folder).unwrap();
        let mut holder = programs::command("unshare")
            .args([
                "--net", "--mount", "--uts", "sh", "-euc", PREPARE, "sh", node.name,
            ])
            .arg(&folder)
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut greeting = String::new();
        BufReader::new(holder.stdout.take().unwrap())
            .read_line(&mut greeting)
            .unwrap();
        assert_eq!(greeting, "ready\n", "{} could not be set up", node.name);

        let host = Self {
            node,
            holder,
            folder,
        };
        let (name, pid) = (node.name, host.pid());
        ip(
            programs::command("ip"),
            &format!(
                "link add name to-{name} up master bridge0 type veth peer name eth0 netns {pid}"
            ),
        );
        ip(host.command("ip"), "link set lo up");
        ip(host.command("ip"), "link set eth0 up");
        host.add_address(&node.ip());
        add_names(&node.ip(), &format!("{} {name}", node.hostname()));
        host
    }

    /// A process in the host's namespaces, for `nsenter --target`.
    pub fn pid(&self) -> u32 {
        self.holder.id()
    }

    /// The host's `/etc/kubernetes`, as the test sees it.
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// A file in the host's `/etc/kubernetes`.
    #[track_caller]
    pub fn read(&self, file: &str) -> String {
        let text = fs::read_to_string(self.folder.join(file));
        text.unwrap_or_else(|error| panic!("{file} on {}: {error}", self.node.name))
    }

    /// The variables of an env file in `/etc/kubernetes`, read as `docker --env-file` reads them.
    pub fn env_file(&self, file: &str) -> Vec<(String, String)> {
        let text = self.read(file);
        text.lines()
            .filter(|line| !line.is_empty() && !line.starts_with('#'))
            .map(|line| line.split_once('=').expect("a line is KEY=value"))
            .map(|(key, value)| (key.to_owned(), value.to_owned()))
            .collect()
    }

    /// Writes a file at an absolute path on the host.
    pub fn write(&self, path: &str, text: &str) {
        fs::write(self.path(path), text).unwrap();
    }

    /// An absolute path on the host, as the test sees it.
    pub fn path(&self, path: &str) -> PathBuf {
        format!("/proc/{}/root{path}", self.pid()).into()
    }

    /// A command that runs on the host, in `/`. `program` is a name or an absolute path.
    pub fn command(&self, program: &str) -> Command {
        let mut command = programs::command("nsenter");
        command
            .args([
                "--net",
                "--mount",
                "--uts",
                "--target",
                &self.pid().to_string(),
            ])
            .arg(programs::path(program));
        command
    }

    pub fn add_address(&self, address: &str) {
        add_address(self.command("ip"), "eth0", address);
    }
}

pub(super) fn add_address(command: Command, device: &str, address: &str) {
    let suffix = if address.contains(':') {
        "64 nodad"
    } else {
        "24"
    };
    ip(
        command,
        &format!("address add {address}/{suffix} dev {device}"),
    );
}

/// Makes names resolve on every host.
pub fn add_names(address: &str, names: &str) {
    let mut hosts = OpenOptions::new()
        .append(true)
        .open(scratch().join("names"))
        .unwrap();
    writeln!(hosts, "{address} {names}").unwrap();
}

fn ip(mut command: Command, arguments: &str) {
    programs::stdout(command.args(arguments.split(' ')));
}
