//! The next step for a cause, with the names, addresses and paths that its lines gave.

use itertools::Itertools;

use super::Suspect;
use crate::finding::live::CSR_PENDING;
use crate::finding::probe::ADD_SAN_IN_STORE;
use crate::finding::{Next, ServerKind};
use crate::invocation::{shell_path, shell_word};
use crate::wording::listed;

/// The most values that go into the commands for one cause.
const MAX_VALUES: usize = 5;

const VERIFY: &str = "kpki verify /";
const DRY_RUN: &str = "kpki repair / --dry-run";
const PROBE_CLUSTER: &str = "kpki probe --kubeconfig ~/.kube/config";
/// It also denies requests, so the operator sees its decisions first.
const APPROVE: &str = "kpki approve --dry-run";

pub struct Advice {
    pub text: String,
    pub commands: Vec<String>,
}

impl Advice {
    fn new(text: impl Into<String>) -> Self {
        let (text, commands) = (text.into(), Vec::new());
        Self { text, commands }
    }

    fn run(mut self, commands: impl IntoIterator<Item: Into<String>>) -> Self {
        self.commands.extend(commands.into_iter().map(Into::into));
        self
    }

    pub fn for_unknown_log() -> Self {
        Self::new("To look for a fault in the files, run the first command on each node. The second asks the running cluster.")
            .run([VERIFY, PROBE_CLUSTER])
    }
}

pub fn advise(suspect: &Suspect) -> Advice {
    use Next::{AddSan, CompareCas, Renew};
    match (suspect.next, suspect.server) {
        (AddSan | CompareCas | Renew, ServerKind::Other) => Advice::new(
            "The line does not show that this server belongs to the cluster, so its certificate may not be one of the cluster's. See what it serves.",
        )
        .run(probes(suspect)),
        (AddSan | CompareCas | Renew | Next::Verify | Next::Repair, ServerKind::Workload) => Advice::new(
            "This is the certificate of a webhook or another Service, which lies in a Secret and not on a node. Issue it again for the Service's name, and put its CA into the caBundle. The command finds expired and mismatched Secrets and caBundles.",
        )
        .run([PROBE_CLUSTER]),
        (AddSan | CompareCas, ServerKind::Kubelet) => Advice::new(
            "A kubelet signs its own serving certificate, without its addresses, unless it is given one. Set serverTLSBootstrap: true in its configuration, restart it, and let kpki approve answer its request. That needs a store, which kpki init --from makes of an existing cluster.",
        )
        .run(probes(suspect))
        .run([APPROVE]),
        (AddSan, _) => add_san(suspect),
        (Next::AddSourceAddress, _) => add_source_address(suspect),
        (Renew, _) => Advice::new(
            "Check the clock with date. Then renew what has expired, on each control-plane node first. In a kpki store, run kpki issue instead.",
        )
        .run([DRY_RUN, "kpki repair / --restart"]),
        (Next::CheckClock, _) => Advice::new(suspect.rule.fix).run(["date -u", VERIFY]),
        (CompareCas, _) => Advice::new(
            "Compare the issuer of the refused certificate with the CA that the other end trusts. Run verify on the client's node and on the server's, or on both at once with ssh:// paths.",
        )
        .run(probes(suspect))
        .run([VERIFY]),
        (Next::Probe, _) => Advice::new(suspect.rule.fix).run(probes(suspect)).run([VERIFY]),
        (Next::AskPeer, _) => ask_peer(suspect),
        (Next::CheckCredential, _) => Advice::new(
            "The API server does not tell a client why it refuses a credential, but logs the reason. Give probe the client's kubeconfig, or run verify on the client's node.",
        )
        .run([PROBE_CLUSTER, VERIFY]),
        (Next::Approve, _) => Advice::new(
            "The kubelet has asked for a certificate, and its request is pending, denied or not signed. probe says which, and gives the reason for a denial. kpki approve answers requests by the inventory of a store.",
        )
        .run(["kubectl get csr", PROBE_CLUSTER, APPROVE]),
        (Next::Authenticate, _) => authenticate(suspect),
        (Next::AuthorizeAtKubelet, _) => Advice::new(
            "The user in the line is that of the API server's --kubelet-client-certificate, and not yours. Check its subject. If that is as intended, bind the user to the ClusterRole system:kubelet-api-admin. The path is kubeadm's.",
        )
        .run(["kpki inspect /etc/kubernetes/pki/apiserver-kubelet-client.crt", VERIFY]),
        (Next::EncodeCaBundle, _) => Advice::new(
            "A caBundle is the CA's PEM file in base64, on one line. Remove a placeholder such as Cg== if a controller injects the value. Give inspect the manifest; probe checks what is in the cluster.",
        )
        .run(["kpki inspect MANIFEST", PROBE_CLUSTER]),
        (Next::NewJoinToken, _) => Advice::new(
            "On a control-plane node, make a new token with the hash of the current CA. If the join still fails, probe shows whether cluster-info is stale.",
        )
        .run(["kubeadm token create --print-join-command", PROBE_CLUSTER]),
        (Next::FindFile, _) if is_in_pod(suspect) => Advice::new(
            "Only a pod has this folder, from its service account. Check automountServiceAccountToken, the API server's ServiceAccount admission plugin, and the controller manager's --root-ca-file. A program outside a pod needs a kubeconfig. Run verify on a control-plane node.",
        )
        .run([VERIFY]),
        (Next::FindFile, _) => on_the_node(suspect, "ls -ld"),
        (Next::Verify, _) => on_the_node(suspect, "kpki inspect"),
        (Next::Repair, _) => on_the_node(suspect, "kpki inspect").run([DRY_RUN]),
    }
}

fn authenticate(suspect: &Suspect) -> Advice {
    const JOIN: &str = "A kubelet that joins is anonymous until its first certificate is signed. Where the control plane has no CA key, only kpki approve signs it, and only with --join.";
    let node = suspect.node.as_ref().map_or("NODE".to_owned(), word);
    let join = format!("kpki approve --join {node} --dry-run");
    if suspect.rule.id == CSR_PENDING.id {
        return Advice::new(JOIN).run(["kubectl get csr", &join]);
    }
    let mut advice = on_the_node(suspect, "kpki inspect").run([DRY_RUN, &join]);
    advice.text = format!("{} {JOIN}", advice.text);
    advice
}

fn is_in_pod(suspect: &Suspect) -> bool {
    const MOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
    let paths = suspect.paths.values();
    !paths.is_empty() && paths.iter().all(|path| path.starts_with(MOUNT))
}

fn on_the_node(suspect: &Suspect, shows_file: &str) -> Advice {
    let paths = suspect.paths.values().into_iter().take(MAX_VALUES);
    Advice::new(format!(
        "On the node that logged it, verify names the file and line. The usual fix: {}",
        suspect.rule.fix
    ))
    .run([VERIFY])
    .run(paths.map(|path| format!("{shows_file} {}", shell_path(path))))
}

fn probes(suspect: &Suspect) -> Vec<String> {
    let dialed = suspect.dialed.values().into_iter().take(MAX_VALUES);
    let mut commands = Vec::from_iter(dialed.map(|one| format!("kpki probe {}", word(one))));
    if commands.is_empty() && suspect.server == ServerKind::Other {
        commands.push("kpki probe HOST:PORT".to_owned());
    }
    commands
}

fn word(value: &impl ToString) -> String {
    shell_word(&value.to_string()).into_owned()
}

fn add_san(suspect: &Suspect) -> Advice {
    let names = suspect.names.values();
    if names.is_empty() {
        let text = "The line does not give a name that a certificate can have. On the server's node, verify finds the names that are dialed and missing.";
        return Advice::new(text).run([VERIFY]);
    }
    let names = names.into_iter().take(MAX_VALUES).map(word);
    let file = match suspect.server {
        ServerKind::Etcd => "server.crt",
        ServerKind::EtcdPeer => "peer.crt",
        _ => {
            let condition = match suspect.server {
                ServerKind::Unknown => {
                    "The line does not say which server was dialed. If it is the API server and"
                }
                _ => "If",
            };
            let text = format!(
                "{condition} clients are meant to use this name or address, add it on each control-plane node, and to certSANs under kubeadm. {ADD_SAN_IN_STORE}"
            );
            let options = names.map(|name| format!(" --add-san {name}")).join("");
            return Advice::new(text).run([format!("kpki repair /{options}")]);
        }
    };
    // Each member has a certificate of its own.
    Advice::new(format!(
        "Add the name or address on the etcd member that answers there. The paths are kubeadm's. {ADD_SAN_IN_STORE}"
    ))
    .run(names.map(|name| add_to_etcd(file, &name)))
}

/// With `/` as its path, `--add-san` would go to the API server's certificate.
fn add_to_etcd(file: &str, name: &str) -> String {
    const FOLDER: &str = "/etc/kubernetes/pki/etcd";
    format!("kpki repair {FOLDER}/{file} --ca {FOLDER} --add-san {name}")
}

fn add_source_address(suspect: &Suspect) -> Advice {
    let names = suspect.names.values().into_iter().take(MAX_VALUES);
    Advice::new(
        "etcd requires the address that a peer connects from to be in that peer's certificate. If it is a member's address, add it on that member. The paths are kubeadm's.",
    )
    .run(names.map(|name| add_to_etcd("peer.crt", &word(name))))
    .run([VERIFY])
}

fn ask_peer(suspect: &Suspect) -> Advice {
    let clients = suspect.clients.values();
    let peer = match clients.is_empty() {
        true => "The other end".to_owned(),
        false => format!("The client at {}", listed(clients)),
    };
    Advice::new(format!(
        "{peer} refused this program's certificate, and only its log has the reason. Run these there, and give explain the logs of its containers too."
    ))
    .run(["journalctl --since -1h | kpki explain -", VERIFY])
}
