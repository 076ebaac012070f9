//! `approve` and `kubeconfig` against real API servers and kubelets.

mod kubeadm;
mod requests;

use serde_json::{Value, json};

use crate::forge::{self, Spec};
use crate::harness::Kubectl;

const SERVING: &str = "kubernetes.io/kubelet-serving";
const CLIENT: &str = "kubernetes.io/kube-apiserver-client-kubelet";
const RBAC: &str = include_str!("../../../examples/approve/rbac.yaml");

/// A CertificateSigningRequest object that a test can still change.
pub struct Request(Value);

impl Request {
    fn new(name: &str, signer: &str, usage: &str, csr: Spec) -> Self {
        let spec = json!({"signerName": signer, "usages": ["digital signature", usage], "request": forge::base64(&csr.request().cert)});
        Self(
            json!({"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest", "metadata": {"name": name}, "spec": spec}),
        )
    }

    pub fn serving(name: &str, node: &str, hosts: &[&str]) -> Self {
        Self::new(name, SERVING, "server auth", kubelet(node, hosts))
    }

    fn client(name: &str, node: &str) -> Self {
        let csr = Spec::named(&format!("system:node:{node}")).group("system:nodes");
        Self::new(name, CLIENT, "client auth", csr)
    }

    fn with(mut self, field: &str, value: Value) -> Self {
        self.0["spec"][field] = value;
        self
    }
}

fn kubelet(node: &str, hosts: &[&str]) -> Spec {
    Spec::server(&format!("system:node:{node}"), hosts).group("system:nodes")
}

pub fn send(by: &Kubectl<'_>, requests: impl IntoIterator<Item = Request>) {
    let items = Vec::from_iter(requests.into_iter().map(|request| request.0));
    by.create(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string());
}

/// Its conditions with their reasons, and whether it has a certificate, as the API server holds them.
fn status(admin: &Kubectl<'_>, name: &str) -> Result<String, String> {
    let template = "--output=go-template={{range .status.conditions}}{{.type}}:{{.reason}} {{end}}{{if .status.certificate}}Issued{{end}}";
    let text = admin.try_run(&["get", "csr", name, template])?;
    Ok(text.trim().to_owned())
}

#[track_caller]
fn wait_for_status(admin: &Kubectl<'_>, name: &str, expected: &str) {
    crate::harness::wait_for(&format!("{name} to be {expected}"), || {
        status(admin, name).and_then(|found| (found == expected).then_some(()).ok_or(found))
    });
}
