//! haproxy on the VIP. It passes TCP through and never retries, so clients see what the API servers do.

use std::fmt::Write as _;
use std::io::{self, Write as _};
use std::os::unix::net::UnixStream;

use super::host::{Host, add_names};
use super::process::Process;
use super::topology::{ENDPOINT, Node, Role, SPARE_VIP, VIP};
use super::wait::wait_for;

const CONFIG: &str = "\
global
  maxconn 500
  stats socket /run/haproxy.sock level admin
listen api
  mode tcp
  bind 0.0.0.0:6443
  bind [::]:6443 v6only
  balance roundrobin
  retries 0
  timeout connect 1m
  timeout client 1h
  timeout server 1h
";

pub(super) struct Balancer {
    pub host: Host,
}

impl Balancer {
    pub fn start(nodes: &[Node]) -> Self {
        let host = Host::new(Node::new("balancer", 5, &[]));
        host.add_address(SPARE_VIP);
        add_names(VIP, ENDPOINT);
        let mut config = CONFIG.to_owned();
        for node in nodes.iter().filter(|node| node.has(Role::ControlPlane)) {
            writeln!(config, "  server {} {}:6443 disabled", node.name, node.ip()).unwrap();
        }
        host.write("/run/haproxy.cfg", &config);
        let mut process = Process::start(
            "haproxy",
            host.command("haproxy")
                .args(["-db", "-f", "/run/haproxy.cfg"]),
        );
        let balancer = Self { host };
        process.wait_until(|| balancer.ask("show info").map_err(|error| error.to_string()));
        balancer
    }

    pub fn enable(&self, node: &str) {
        self.set_state(node, "ready");
    }

    /// Sends the node no new connections, and lets the operator's requests to it finish.
    /// The nodes' own connections are watches, which never finish.
    pub fn drain(&self, node: &str) {
        self.set_state(node, "maint");
        let server = format!(" srv={node} ");
        wait_for(&format!("{node} to drain"), || {
            let sessions = self.ask("show sess").unwrap();
            let open = sessions
                .lines()
                .find(|line| line.contains(" src=192.0.2.1:") && line.contains(&server));
            open.map_or(Ok(()), |line| Err(line.to_owned()))
        });
    }

    fn set_state(&self, node: &str, state: &str) {
        let complaint = self
            .ask(&format!("set server api/{node} state {state}"))
            .unwrap();
        assert_eq!(complaint.trim(), "");
    }

    fn ask(&self, command: &str) -> io::Result<String> {
        let mut socket =
            UnixStream::connect(format!("/proc/{}/root/run/haproxy.sock", self.host.pid()))?;
        socket.write_all(format!("{command}\n").as_bytes())?;
        io::read_to_string(socket)
    }
}
