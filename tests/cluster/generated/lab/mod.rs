//! The real programs. One is started anew for each case, among sound peers that keep running.

mod api_server;
mod controller_manager;
mod etcd;
mod kubelet;
mod probe;
mod server;

use std::fs;

use serde_json::json;

use self::probe::{Request, Stop};
use self::server::Server;
use super::outcome::Outcome;
use super::pki::{FOLDER, NODE, Pki, SECOND_MEMBER, SNI_NAME, UNCOVERED};
use super::program::{Form, Id, Program, Setup};
use super::render::Launch;
use crate::harness::{Host, Node, add_names, start_containerd};
use crate::{forge, programs};

/// A program that gave up waiting for something, as on a slow machine, is started this many times.
const ATTEMPTS: usize = 3;

/// The sound programs around the one under test.
pub struct Peers {
    pub on_the_node: Vec<Launch>,
    pub second_member: Option<Launch>,
}

impl Peers {
    pub fn of(subject: Id) -> Self {
        Self {
            on_the_node: Id::ALL
                .into_iter()
                .filter(|id| *id != subject)
                .map(sound)
                .collect(),
            second_member: (subject == Id::Etcd).then(second_member),
        }
    }
}

/// Its etcd is a cluster of one.
fn sound(id: Id) -> Launch {
    let program = Program::load(id);
    let setup = match id {
        Id::Kubelet => program.base(Form::File),
        Id::Etcd => (program.base(Form::Flags))
            .with("initial-cluster", Some(&format!("cp1=https://{NODE}:2380")))
            .with("log-level", None),
        _ => program.base(Form::Flags),
    };
    Launch::new(&program, &setup)
}

fn second_member() -> Launch {
    let program = Program::load(Id::Etcd);
    let mut setup = program.base(Form::Flags).with("name", Some("etcd2"));
    for (_, value) in setup
        .settings
        .iter_mut()
        .filter(|(name, _)| *name != "initial-cluster")
    {
        *value = (value.replace(NODE, SECOND_MEMBER))
            .replace("etcd/server.", "etcd/second.")
            .replace("etcd/peer.", "etcd/second.");
    }
    Launch::new(&program, &setup)
}

pub struct Lab {
    host: Host,
    second_member: Option<(Host, Launch)>,
    /// Started anew for each API server, since a kubelet does not outlast a broken one.
    kubelet: Launch,
    /// The peers that keep running. etcd is the first, and the API server the last.
    running: Vec<Server>,
}

impl Lab {
    pub fn start(subject: Id, peers: &Peers, pki: &Pki) -> Self {
        let host = |name, number| {
            let host = Host::new(Node::new(name, number, &[]));
            pki.files
                .iter()
                .for_each(|(path, content)| put(&host, path, content));
            host
        };
        let mut lab = Self {
            host: host("cp1", 11),
            second_member: peers
                .second_member
                .clone()
                .map(|launch| (host("etcd2", 12), launch)),
            kubelet: sound(Id::Kubelet),
            running: Vec::new(),
        };
        peers
            .on_the_node
            .iter()
            .for_each(|launch| lab.put_documents(launch, pki));
        lab.host.add_address(UNCOVERED);
        // The programs find their own address by the default route. It ends at the bridge.
        programs::stdout(lab.host.command("ip").args([
            "route",
            "add",
            "default",
            "via",
            "192.0.2.1",
        ]));
        add_names(NODE, SNI_NAME);
        if subject != Id::Etcd {
            lab.start_peers(subject)
                .unwrap_or_else(|stop| panic!("the sound peers fail: {stop:?}"));
        }
        lab
    }

    fn start_peers(&mut self, subject: Id) -> Result<(), Stop> {
        let mut etcd = Server::start(&self.host, &sound(Id::Etcd));
        etcd.await_line("ready to serve client requests")?;
        let mut api_server = Server::start(&self.host, &sound(Id::ApiServer));
        api_server::await_ready(&self.host, &mut api_server, &etcd)?;
        self.running.push(etcd);
        self.create_accounts(&mut api_server)?;
        if subject != Id::ControllerManager {
            start_containerd(&self.host);
        }
        if subject == Id::Kubelet {
            self.running
                .push(Server::start(&self.host, &sound(Id::ControllerManager)));
        }
        if subject != Id::ApiServer {
            self.running.push(api_server);
        }
        Ok(())
    }

    /// The bindings that `kubeadm init` makes, and a service account to ask tokens for.
    fn create_accounts(&self, api_server: &mut Server) -> Result<(), Stop> {
        for (group, role) in [
            ("kubeadm:cluster-admins", "cluster-admin"),
            ("system:bootstrappers", "system:node-bootstrapper"),
            (
                "system:bootstrappers",
                "system:certificates.k8s.io:certificatesigningrequests:nodeclient",
            ),
        ] {
            let binding = json!({
                "metadata": {"name": format!("test:{role}")},
                "roleRef": {"kind": "ClusterRole", "name": role},
                "subjects": [{"kind": "Group", "name": group}],
            });
            let path = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings";
            api_server.until(|_| Request::admin(&self.host, path).post(&binding).done())?;
        }
        let account = json!({"metadata": {"name": "probe"}});
        let path = "/api/v1/namespaces/kube-system/serviceaccounts";
        api_server.until(|_| Request::admin(&self.host, path).post(&account).done())
    }

    fn put_documents(&self, launch: &Launch, pki: &Pki) {
        for (path, content) in launch.document_files(pki) {
            put(&self.host, &path, &content);
        }
    }

    /// An error says why nothing certain was seen.
    pub fn observe(
        &mut self,
        launch: &Launch,
        setup: &Setup,
        pki: &Pki,
    ) -> Result<Outcome, String> {
        self.put_documents(launch, pki);
        let mut doubt = String::new();
        for _ in 0..ATTEMPTS {
            let result = match launch.id {
                Id::Etcd => etcd::observe(self, launch, setup),
                Id::ApiServer => api_server::observe(self, launch, setup),
                Id::ControllerManager => controller_manager::observe(self, launch, setup),
                Id::Kubelet => kubelet::observe(self, launch),
            };
            assert!(
                self.running.iter_mut().all(|peer| !peer.has_exited()),
                "a sound peer exited"
            );
            match result {
                Ok(()) => return Ok(Outcome::Works),
                Err(Stop::Seen(Outcome::Exits(line))) if probe::is_timeout(&line) => doubt = line,
                Err(Stop::Seen(outcome)) => return Ok(outcome),
                Err(Stop::Pending(reason)) => return Err(reason),
            }
        }
        Err(doubt)
    }
}

/// Writes a file in the host's `/etc/kubernetes`.
fn put(host: &Host, path: &str, content: &[u8]) {
    forge::write(host.folder().join(&path[FOLDER.len() + 1..]), content);
}

/// Removes what an earlier case left in a folder of the host.
fn wipe(host: &Host, folder: &str) {
    let _ = fs::remove_dir_all(host.path(folder));
}
