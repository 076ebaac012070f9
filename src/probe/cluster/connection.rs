//! The API server of a context: whether it verifies, and clients for it.

use std::time::Duration;

use super::credential::Credential;
use super::reader::Obstacle;
use super::request::Request;
use crate::error::Result;
use crate::finding::{Finding, Severity};
use crate::formats::kubeconfig::edit::Field;
use crate::https::{Settings, system_cas};
use crate::kube::{Client, Context, Route};
use crate::probe::server::{Server, Trust};
use crate::rules::{CERT_EXPIRED, NOT_CHECKED, SERVER_UNVERIFIED};
use crate::x509::ReadError;

pub struct Connection<'a> {
    pub url: &'a str,
    pub server: Server,
    pub trust: Trust,
    pub timeout: Duration,
    name: String,
    skips_verification: bool,
}

impl<'a> Connection<'a> {
    pub fn open(
        context: &'a Context,
        request: &mut Request<'_>,
        findings: &mut Vec<Finding>,
    ) -> Result<Self> {
        // client-go sends nothing where a CA is given too (`TLSConfigFor` in its transport.go).
        let has_ca = context.cluster.ca.is_some() || request.trust.is_some();
        let skips_verification = context.cluster.skips_verification.is_some() && !has_ca;
        let trust = request.trust.take().map_or_else(|| trust_of(context), Ok)?;
        let (server, mut of_server) = Server::probe(
            context.endpoint.clone(),
            request.server_name.take().or(context.server_name.clone()),
            Some(&trust).filter(|_| !skips_verification),
            request.timeout,
            request.clock,
        );
        // This client does not mind, though others do.
        if skips_verification && server.greeting.is_some() {
            (of_server.iter_mut()).for_each(|finding| finding.severity = Severity::Warning);
        }
        findings.extend(of_server.into_iter().map(|finding| match finding.is(&CERT_EXPIRED) {
            true => finding.fix("Run kpki repair / --restart on each control-plane node, or kpki issue and kpki deploy with a store."),
            false => finding,
        }));
        findings.extend(check_settings(context));
        Ok(Self {
            url: &context.server,
            name: server.name.to_string(),
            server,
            trust,
            timeout: request.timeout,
            skips_verification,
        })
    }

    /// Why no credential may be sent.
    pub fn obstacle(&self) -> Option<Obstacle> {
        match self.server.is_verified {
            _ if self.server.greeting.is_none() => Some(Obstacle::NoHandshake),
            Some(true) => None,
            _ => (!self.skips_verification).then_some(Obstacle::Unverified),
        }
    }

    /// For requests that carry nothing secret. They also go to a server that did not verify.
    pub fn anonymous_settings(&self) -> Settings<'_> {
        let is_verified = self.server.is_verified == Some(true);
        Settings {
            trusted: is_verified.then_some(&self.trust.cas),
            server_name: Some(&self.name),
            sends_sni: true,
            timeout: self.timeout,
            ..Settings::default()
        }
    }

    /// Each of its connections is verified again, since another server may answer it.
    pub fn client_with(&self, credential: &Credential) -> Result<Client> {
        let settings = Settings {
            trusted: (!self.skips_verification).then_some(&self.trust.cas),
            credential: (credential.key.as_ref()).map(|key| (&credential.chain[..], key)),
            ..self.anonymous_settings()
        };
        Route::with(&settings, self.url, credential.token.clone()).map(Client::impatient)
    }
}

/// With no CA, client-go uses the system's.
fn trust_of(context: &Context) -> Result<Trust> {
    let source = context.cluster.ca.as_ref();
    if source.is_none() {
        return Ok(Trust {
            cas: system_cas(),
            label: "this machine's CAs, since the kubeconfig names none".to_owned(),
            at: Some(context.file.on_line(context.cluster.line)),
        });
    }
    let (material, at) = (
        context.material(source, Field::Ca)?,
        context.location_of(source),
    );
    let unreadable =
        |cause: ReadError| at.error(format!("this kubeconfig's CA cannot be read: {cause}"));
    material.certificate().map_err(unreadable)?;
    Ok(Trust {
        cas: material.certificates(),
        label: "the kubeconfig's CA".to_owned(),
        at: Some(at),
    })
}

fn check_settings(context: &Context) -> Vec<Finding> {
    let found = |rule, line, problem: &str| {
        Finding::new(rule, "the kubeconfig", problem).at(context.file.on_line(line))
    };
    let cluster = &context.cluster;
    let insecure = cluster.skips_verification.map(|line| match cluster.ca {
        Some(_) => {
            let problem = "sets insecure-skip-tls-verify beside a CA, which client-go refuses";
            found(&SERVER_UNVERIFIED, line, problem)
        }
        None => found(&SERVER_UNVERIFIED, line, "sets insecure-skip-tls-verify").into_warning(),
    });
    let proxy = cluster.proxy.map(|line| {
        found(
            &NOT_CHECKED,
            line,
            "has a proxy-url, and the probe dials the server directly",
        )
        .fix("Run the probe on a machine that reaches the server without the proxy.")
    });
    let user = context.user.as_ref().ok();
    let impersonation = user.and_then(|user| user.impersonates).map(|line| {
        found(
            &NOT_CHECKED,
            line,
            "impersonates another user, and the probe does not",
        )
        .fix("Run kubectl auth whoami to try the impersonation.")
    });
    insecure
        .into_iter()
        .chain(proxy)
        .chain(impersonation)
        .collect()
}
