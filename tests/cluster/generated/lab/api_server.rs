//! What the API server does with its settings.

use serde_json::json;

use super::probe::{self, Request, Stop, no_refusal_in, refusal};
use super::server::{Server, has_line};
use super::{Lab, kubelet, wipe};
use crate::generated::pki::{self, API_SERVER, NODE};
use crate::generated::program::Setup;
use crate::generated::render::Launch;
use crate::harness::{Host, Kubectl};

const TO_ETCD: &str = "API server to etcd";

pub fn observe(lab: &mut Lab, launch: &Launch, setup: &Setup) -> Result<(), Stop> {
    let (host, etcd) = (&lab.host, &mut lab.running[0]);
    wipe(host, "/run/kubernetes");
    etcd.forget_log();
    let mut server = Server::start(host, launch);
    await_ready(host, &mut server, etcd)?;
    server.until(|_| kubectl(host, "super-admin.conf", "admin to API server"))?;
    server.until(|_| kubectl(host, "sni.conf", "admin to the SNI name"))?;
    server.until(|_| at_service_address(host))?;
    server.until(|_| node_at_advertised_address(host, setup))?;
    server.until(|_| token(host))?;
    server.until(|_| front_proxy(host, setup))?;
    let _kubelet = kubelet::register(host, &lab.kubelet, &mut server)?;
    server.until(|_| reaches_kubelet(host))?;
    server.until(|_| probe::no_stranger_gets(host, &format!("{API_SERVER}/api/v1/secrets")))
}

/// Refused by etcd, it would only exit after 20 s, so both logs are watched for the handshake.
pub fn await_ready(host: &Host, server: &mut Server, etcd: &Server) -> Result<(), Stop> {
    server.until(|log| {
        no_refusal_in(log, TO_ETCD, |line| {
            line.contains(":2379")
                && (probe::is_tls_error(line) || line.contains("connection refused"))
        })?;
        no_refusal_in(&etcd.log(), TO_ETCD, |line| {
            line.contains("rejected connection") && probe::is_tls_error(line)
        })?;
        has_line(log, "Serving securely on")
    })?;
    server.until(|_| {
        Request::admin(host, "/readyz")
            .accepted("admin to API server")
            .map(drop)
    })
}

fn kubectl(host: &Host, kubeconfig: &str, connection: &str) -> Result<(), Stop> {
    match Kubectl::on(host, kubeconfig).try_run(&["get", "--raw=/api/v1/namespaces/kube-system"]) {
        Ok(_) => Ok(()),
        Err(error) if probe::is_api_refusal(&error) => Err(refusal(connection, &error)),
        Err(error) => Err(Stop::Pending(error)),
    }
}

/// Nothing routes the address that the API server gave its Service, so curl is told where it leads.
fn at_service_address(host: &Host) -> Result<(), Stop> {
    let service = Request::admin(host, "/api/v1/namespaces/default/services/kubernetes")
        .json("reading the Service")?;
    let url = format!(
        "https://{}/api",
        service["spec"]["clusterIP"].as_str().unwrap()
    );
    let request = Request::verifying(host, &url, &pki::path("pki/ca.crt")).holding("probe/admin");
    request
        .with(&["--connect-to", &format!("::{NODE}:6443")])
        .accepted("pod to the service address")
        .map(drop)
}

fn node_at_advertised_address(host: &Host, setup: &Setup) -> Result<(), Stop> {
    let address = setup.get("advertise-address").unwrap_or(NODE);
    let url = format!("https://{address}:6443/api");
    let request = Request::verifying(host, &url, &pki::path("pki/ca.crt")).holding("probe/node");
    request
        .accepted("client to the advertised address")
        .map(drop)
}

/// A token that the API server has just signed.
pub fn new_token(host: &Host) -> Result<String, Stop> {
    let path = "/api/v1/namespaces/kube-system/serviceaccounts/probe/token";
    let reply = Request::admin(host, path)
        .post(&json!({"spec": {}}))
        .json("asking for a token")?;
    Ok(reply["status"]["token"].as_str().unwrap().to_owned())
}

fn token(host: &Host) -> Result<(), Stop> {
    let request = Request::new(host, &format!("{API_SERVER}/api"))
        .with(&["--oauth2-bearer", &new_token(host)?]);
    request.accepted("token to API server").map(drop)
}

/// The API server checks a proxy as an extension server would, so its own pair is shown to itself.
fn front_proxy(host: &Host, setup: &Setup) -> Result<(), Stop> {
    let mut request = Request::new(host, &format!("{API_SERVER}/api/v1/namespaces/kube-system"))
        .with(&[
            "--header",
            "X-Remote-User: admin",
            "--header",
            "X-Remote-Group: system:masters",
        ]);
    if let (Some(cert), Some(key)) = (
        setup.get("proxy-client-cert-file"),
        setup.get("proxy-client-key-file"),
    ) {
        request = request.with(&["--cert", cert, "--key", key]);
    }
    request.accepted("front proxy").map(drop)
}

pub fn reaches_kubelet(host: &Host) -> Result<(), Stop> {
    const CONNECTION: &str = "API server to kubelet";
    match Request::admin(host, "/api/v1/nodes/cp1/proxy/pods").accepted(CONNECTION) {
        Err(Stop::Pending(reply)) if reply.contains("no preferred addresses found") => {
            Err(refusal(CONNECTION, &reply))
        }
        result => result.map(drop),
    }
}
