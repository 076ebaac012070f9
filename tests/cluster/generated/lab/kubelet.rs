//! What the kubelet does with its settings.

use std::fs;

use super::probe::{self, Request, Stop, no_refusal_in};
use super::server::{Server, has_line};
use super::{Lab, api_server, wipe};
use crate::generated::pki::NODE;
use crate::generated::render::Launch;
use crate::harness::Host;

pub fn observe(lab: &mut Lab, launch: &Launch) -> Result<(), Stop> {
    let host = &lab.host;
    let mut kubelet = register(host, launch, lab.running.last_mut().unwrap())?;
    kubelet.until(|_| api_server::reaches_kubelet(host))?;
    kubelet.until(|_| probe::no_stranger_gets(host, &format!("https://{NODE}:10250/pods")))?;
    kubelet.until(|_| probe::no_stranger_gets(host, &format!("http://{NODE}:10255/pods")))
}

/// Starts a kubelet as on a new node, and waits until it has registered.
pub fn register(host: &Host, launch: &Launch, api_server: &mut Server) -> Result<Server, Stop> {
    const CONNECTION: &str = "kubelet to API server";
    wipe(host, "/var/lib/kubelet/pki");
    let _ = fs::remove_file(host.path("/var/lib/kubelet/kubeconfig"));
    api_server.until(|_| Request::admin(host, "/api/v1/nodes/cp1").delete().done())?;
    let mut kubelet = Server::start(host, launch);
    kubelet.until(|log| {
        has_line(log, "Successfully registered node").or_else(|pending| {
            no_refusal_in(log, CONNECTION, shows_refusal)?;
            Err(pending)
        })
    })?;
    Ok(kubelet)
}

/// A kubelet that waits for its first certificate is anonymous, so then only its request for one counts.
fn shows_refusal(line: &str) -> bool {
    let registers = line.contains("Unable to register node") && !line.contains("system:anonymous");
    let requests = line.contains("Failed while requesting a signed certificate")
        || line.contains("Unable to load a client to request certificates");
    // Without a server in its kubeconfig, a client dials this port.
    let is_lost = line.contains("localhost:8080");
    (registers || requests) && (probe::is_api_refusal(line) || is_lost)
        || line.contains("standalone mode")
}
