//! What the controller manager does with its settings.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::probe::{self, Request, Stop, no_refusal_in, refusal};
use super::server::{Server, has_line};
use super::{Lab, put};
use crate::forge::{self, Spec};
use crate::generated::pki::{self, API_SERVER, NODE};
use crate::generated::program::Setup;
use crate::generated::render::Launch;
use crate::harness::Host;
use crate::programs;

const LEASE: &str =
    "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/kube-controller-manager";
const CSRS: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const SECRETS: &str = "/api/v1/namespaces/kube-system/secrets";
const TO_API_SERVER: &str = "controller manager to API server";
const METRICS: &str = "https://192.0.2.11:10257/metrics";

pub fn observe(lab: &mut Lab, launch: &Launch, setup: &Setup) -> Result<(), Stop> {
    let host = &lab.host;
    let api_server = lab.running.last_mut().unwrap();
    for path in [LEASE, CSRS, SECRETS] {
        api_server.until(|_| Request::admin(host, path).delete().done())?;
    }
    let mut manager = Server::start(host, launch);
    manager.until(|log| {
        has_line(log, "successfully acquired lease").or_else(|pending| {
            let shows = |line: &str| line.contains("resource lock") && probe::is_api_refusal(line);
            no_refusal_in(log, TO_API_SERVER, shows)?;
            Err(pending)
        })
    })?;
    signs_token(host, &mut manager)?;
    for signer in signers(setup) {
        signer.signs(host, &mut manager)?;
    }
    if setup.get("authorization-kubeconfig").is_some()
        && setup.get("authentication-kubeconfig").is_some()
    {
        manager.until(|log| reviews_tokens(host, log))?;
    }
    manager.until(|_| probe::no_stranger_gets(host, METRICS))
}

/// Has it fill a token Secret, and uses that as a pod would.
fn signs_token(host: &Host, manager: &mut Server) -> Result<(), Stop> {
    let secret = json!({
        "metadata": {"name": "probe", "annotations": {"kubernetes.io/service-account.name": "probe"}},
        "type": "kubernetes.io/service-account-token",
    });
    manager.until(|_| Request::admin(host, SECRETS).post(&secret).done())?;
    let data = manager.until(|log| {
        no_refusal_in(log, "token signing", |line| {
            line.contains("there is no private key")
        })?;
        let secret =
            Request::admin(host, &format!("{SECRETS}/probe")).json("reading the Secret")?;
        decoded(&secret["data"]["token"]).map(|_| secret["data"].clone())
    })?;
    let (token, ca) = (decoded(&data["token"])?, pki::path("probe/pod-ca.crt"));
    put(host, &ca, decoded(&data["ca.crt"])?.as_bytes());
    manager.until(|_| {
        // Kubernetes' clients get no more than the CA and the token.
        let mut kubectl = host.command("kubectl");
        kubectl.args([
            "get",
            "--raw=/api",
            "--server",
            API_SERVER,
            "--certificate-authority",
            &ca,
            "--token",
            &token,
        ]);
        match programs::try_stdout(&mut kubectl) {
            Ok(_) => Ok(()),
            Err(error) if probe::is_api_refusal(&error) => {
                Err(refusal("pod to API server", &error))
            }
            Err(error) => Err(Stop::Pending(error)),
        }
    })
}

/// A token's holder may read the metrics only if both kubeconfigs work.
fn reviews_tokens(host: &Host, log: &str) -> Result<(), Stop> {
    const CONNECTION: &str = "controller manager's reviews to API server";
    no_refusal_in(log, CONNECTION, |line| {
        line.contains("Failed to make webhook") && probe::is_api_refusal(line)
    })?;
    let token = super::api_server::new_token(host)?;
    let reply = Request::new(host, METRICS)
        .with(&["--oauth2-bearer", &token])
        .send()?;
    // The account has no right to them, but only two answered reviews can say so.
    match reply.status {
        403 if reply.text.contains("serviceaccount:kube-system:probe") => Ok(()),
        _ if probe::is_tls_error(&reply.text) => Err(refusal(CONNECTION, &reply.text)),
        status => Err(Stop::Pending(format!(
            "{CONNECTION}: {status} {}",
            reply.text
        ))),
    }
}

struct Signer {
    name: &'static str,
    /// The middle of its flags' names.
    flag: &'static str,
    subject: Spec,
    usage: &'static str,
}

/// Those that are set, and always the one that renews the kubelet's certificate.
#[rustfmt::skip]
fn signers(setup: &Setup) -> Vec<Signer> {
    let node = Spec::named("system:node:cp1").group("system:nodes");
    let mut signers = vec![
        Signer { name: "kube-apiserver-client-kubelet", flag: "kubelet-client", subject: node.clone(), usage: "client auth" },
        Signer { name: "kubelet-serving", flag: "kubelet-serving", subject: node.dns("cp1"), usage: "server auth" },
        Signer { name: "kube-apiserver-client", flag: "kube-apiserver-client", subject: Spec::named("user"), usage: "client auth" },
    ];
    // The v1 API takes no request for legacy-unknown, so that signer is tried only as far as its start.
    signers.retain(|signer| {
        let is_set = setup.get(&format!("cluster-signing-{}-cert-file", signer.flag)).is_some();
        is_set || signer.flag == "kubelet-client"
    });
    signers
}

impl Signer {
    fn signs(&self, host: &Host, manager: &mut Server) -> Result<(), Stop> {
        let connection = format!("signing for {}", self.name);
        let request = self
            .subject
            .clone()
            .with(|subject| subject.key_usages.clear())
            .request();
        let mut csr = json!({
            "metadata": {"name": self.name},
            "spec": {
                "request": forge::base64(&request.cert),
                "signerName": format!("kubernetes.io/{}", self.name),
                "usages": ["digital signature", self.usage],
            },
        });
        manager.until(|_| Request::admin(host, CSRS).post(&csr).done())?;
        let path = format!("{CSRS}/{}", self.name);
        csr["status"] = json!({"conditions": [{"type": "Approved", "status": "True"}]});
        manager.until(|_| {
            Request::admin(host, &format!("{path}/approval"))
                .post(&csr)
                .with(&["--request", "PUT"])
                .done()
        })?;
        let certificate = manager.until(|log| {
            no_refusal_in(log, &connection, |line| self.has_failed(line))?;
            decoded(&Request::admin(host, &path).json("reading the CSR")?["status"]["certificate"])
        })?;
        put(host, &pki::path("probe/signed.crt"), certificate.as_bytes());
        put(host, &pki::path("probe/signed.key"), request.key.as_bytes());
        manager.until(|_| self.is_accepted(host, &connection))
    }

    fn has_failed(&self, line: &str) -> bool {
        let is_off = line.contains("no csr cert/key was specified")
            || line.contains("Skipping CSR signer")
                && line.contains(&format!("kubernetes.io/{}\"", self.name));
        is_off
            || line.contains(&format!("Sync {} failed", self.name))
                && !probe::is_timeout(line)
                && line.contains("error auto signing")
    }

    fn is_accepted(&self, host: &Host, connection: &str) -> Result<(), Stop> {
        if self.usage == "client auth" {
            let request =
                Request::new(host, &format!("https://{NODE}:6443/api")).holding("probe/signed");
            return request.accepted(connection).map(drop);
        }
        // No kubelet serves it here, so it is checked against the CA that the API server has for kubelets.
        let mut openssl = host.command("openssl");
        openssl.args([
            "verify",
            "-trusted",
            &pki::path("pki/ca.crt"),
            &pki::path("probe/signed.crt"),
        ]);
        programs::try_stdout(&mut openssl)
            .map(drop)
            .map_err(|error| refusal(connection, &error))
    }
}

fn decoded(field: &Value) -> Result<String, Stop> {
    let text = field
        .as_str()
        .ok_or_else(|| Stop::Pending("nothing is signed yet".to_owned()))?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap())
}
