//! What the installed programs say of their own settings.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;

use serde_json::Value;

use crate::programs::{self, Release};
use crate::sandbox::Sandbox;

const COMPONENTS: [&str; 5] = [
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubelet",
    "kube-proxy",
];

/// One release of a program.
#[derive(Debug, Clone, Copy)]
pub struct Installed {
    pub name: &'static str,
    pub release: Option<Release>,
}

pub struct Flag {
    pub name: String,
    /// All that follows the name: its type or default, and its description.
    pub help: String,
}

/// Both releases of each Kubernetes component.
pub fn components() -> impl Iterator<Item = Installed> {
    let both =
        |name| [None, Some(Release::OldKubernetes)].map(|release| Installed { name, release });
    COMPONENTS.into_iter().flat_map(both)
}

pub fn etcds() -> [Installed; 2] {
    let name = "etcd";
    [None, Some(Release::NewEtcd)].map(|release| Installed { name, release })
}

pub fn all() -> impl Iterator<Item = Installed> {
    components().chain(etcds())
}

/// The first two numbers of a version such as `v1.34.3`.
pub fn release_of(version: &str) -> Option<(u32, u32)> {
    let mut numbers = version.trim_start_matches('v').split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

impl Installed {
    /// With no variables, since etcd reads its settings from them, and Kubernetes the address of a cluster.
    fn command(self) -> Command {
        let mut command = Command::new(match self.release {
            Some(release) => release.path(self.name),
            None => programs::path(self.name),
        });
        command.env_clear();
        command
    }

    /// All that it prints, on either stream.
    pub fn says(self, arguments: &[&str]) -> String {
        let output = self.command().args(arguments).output().unwrap();
        String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
    }

    pub fn version(self) -> (u32, u32) {
        let text = self.says(&["--version"]);
        let version = text.split_whitespace().find_map(release_of);
        version.unwrap_or_else(|| panic!("{self:?} gave no version: {text}"))
    }

    /// The flags in its `--help`. A description's further lines are indented more than any flag.
    pub fn flags(self) -> Vec<Flag> {
        let mut flags: Vec<Flag> = Vec::new();
        for line in self.says(&["--help"]).lines() {
            let text = line.trim_start();
            let indent = line.len() - text.len();
            let long = text.split_once("--");
            match long.filter(|(short, _)| indent <= 6 && is_shorthand(short)) {
                Some((_, rest)) => {
                    let (name, help) = rest.split_once([' ', '[']).unwrap_or((rest, ""));
                    let (name, help) = (name.to_owned(), help.to_owned());
                    flags.push(Flag { name, help });
                }
                None if indent > 0
                    && let Some(flag) = flags.last_mut() =>
                {
                    flag.help += line
                }
                None => {}
            }
        }
        assert!(flags.len() > 35, "{self:?} shows {} flags", flags.len());
        flags
    }

    /// Whether it exits at this flag. It never starts, because `--help` follows.
    pub fn refuses(self, flag: &str) -> bool {
        let answer = self.says(&[&format!("--{flag}=1"), "--help"]);
        answer.contains(&format!("unknown flag: --{flag}"))
            || answer.contains(&format!("flag provided but not defined: -{flag}"))
    }

    /// Its default configuration file, from each program that can write it.
    pub fn default_configurations(self) -> Vec<Value> {
        match self.name {
            "kubelet" => vec![self.printed_by_kubeadm("KubeletConfiguration")],
            "kube-proxy" => vec![
                self.printed_by_kubeadm("KubeProxyConfiguration"),
                self.written(&[]),
            ],
            "kube-scheduler" if self.release.is_some() => {
                vec![self.written(&["--secure-port=0", "--port=0"])]
            }
            "kube-scheduler" => vec![self.written(&["--secure-port=0"])],
            _ => Vec::new(),
        }
    }

    fn written(self, flags: &[&str]) -> Value {
        let sandbox = Sandbox::empty();
        programs::stdout(
            self.command()
                .current_dir(sandbox.path(""))
                .arg(format!("--master=http://{}", empty_server()))
                .arg("--write-config-to=config.yaml")
                .args(flags),
        );
        serde_saphyr::from_str(&sandbox.read("config.yaml")).unwrap()
    }

    fn printed_by_kubeadm(self, kind: &str) -> Value {
        let name = "kubeadm";
        let mut kubeadm = Self { name, ..self }.command();
        kubeadm.args([
            "config",
            "print",
            "init-defaults",
            "--component-configs",
            kind,
        ]);
        let printed = programs::stdout(&mut kubeadm);
        let document: Value =
            serde_saphyr::from_str(printed.rsplit("\n---\n").next().unwrap()).unwrap();
        assert_eq!(document["kind"], kind);
        document
    }
}

/// Nothing, or what stands before the long name in `-v, --v`.
fn is_shorthand(text: &str) -> bool {
    matches!(text.as_bytes(), [] | [b'-', _, b',', b' '])
}

/// The scheduler asks the API server which APIs it has even to write its configuration, and takes a 404 for an answer.
fn empty_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut request = BufReader::new(&stream).lines().map_while(Result::ok);
            if request.any(|line| line.is_empty()) {
                let _ = stream.write_all(b"HTTP/1.0 404 Not Found\r\n\r\n");
            }
        }
    });
    address
}
