//! The calls that read and answer CertificateSigningRequests.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::StatusCode;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use super::refusal::Refusal;
use super::request::{APPROVED_BY_KPKI, SigningRequest, State, last_refused};
use crate::kube::{self, Failure};
use crate::principal::NodeName;
use crate::x509::Certificate;

const PATH: &str = "/apis/certificates.k8s.io/v1/certificatesigningrequests";

/// The cluster's requests at one moment.
pub struct Requests {
    pub of_kubelets: Vec<SigningRequest>,
    pub of_other_signers: usize,
    /// A resourceVersion from before they were read.
    pub version: String,
}

impl Requests {
    /// Each kubelet's newest request to each signer, if that was refused.
    pub fn last_refused(&self) -> Vec<SigningRequest> {
        let refused = last_refused(&self.of_kubelets, |it| NodeName::of_kubelet(it.requester()));
        refused.into_iter().cloned().collect()
    }
}

/// Each call that answers a request returns `None` if another writer changed or deleted it first.
pub struct Queue(pub kube::Client);

impl Queue {
    pub fn read(&self) -> Result<Requests, Failure> {
        let version = self.0.version_of(PATH)?;
        let all = self
            .0
            .list(PATH, |object| Some(SigningRequest::of(object)))?;
        Ok(Requests {
            of_other_signers: all.iter().filter(|request| request.is_none()).count(),
            of_kubelets: all.into_iter().flatten().collect(),
            version,
        })
    }

    /// Whether a failure to answer one request is that request's alone, as when it is too large to take a condition
    /// or its name is too long for a URL. Any requester can send such a one.
    pub fn spares_others(&self, failure: &Failure) -> bool {
        let lacks_rights = failure.has_status(StatusCode::UNAUTHORIZED)
            || failure.has_status(StatusCode::FORBIDDEN);
        !lacks_rights && self.0.version_of(PATH).is_ok()
    }

    /// Returns when a request that `is_work` accepts was added or changed after `version`, or when the watch ends.
    pub fn wait(
        &self,
        version: &str,
        is_work: impl Fn(&SigningRequest) -> bool,
    ) -> Result<(), Failure> {
        let is_wanted = |object: &Value| SigningRequest::of(object).is_some_and(|it| is_work(&it));
        self.0.watch(PATH, version, is_wanted)
    }

    pub fn approve(&self, request: &SigningRequest) -> Result<Option<SigningRequest>, Failure> {
        let message =
            "kpki found the requester, the subject, the usages and each SAN to be the node's own";
        let object = request.with_condition("Approved", APPROVED_BY_KPKI, message);
        self.put(request, "approval", &object)
    }

    /// An approval cannot be taken back, so a request that has one is marked as failed, which only a signer may do.
    pub fn refuse(
        &self,
        request: &SigningRequest,
        refusal: &Refusal,
    ) -> Result<Option<SigningRequest>, Failure> {
        let (kind, part) = match request.state() {
            State::Approved => ("Failed", "status"),
            _ => ("Denied", "approval"),
        };
        let object = request.with_condition(kind, refusal.reason(), &format!("kpki: {refusal}"));
        self.put(request, part, &object)
    }

    pub fn deliver(
        &self,
        request: &SigningRequest,
        certificate: &Certificate,
    ) -> Result<Option<SigningRequest>, Failure> {
        let mut object = request.object.clone();
        object["status"]["certificate"] = STANDARD.encode(certificate.to_pem()).into();
        self.put(request, "status", &object)
    }

    fn put(
        &self,
        request: &SigningRequest,
        part: &str,
        object: &Value,
    ) -> Result<Option<SigningRequest>, Failure> {
        // The requester chooses the name, and it may have any character but / and %.
        let name = utf8_percent_encode(request.name(), NON_ALPHANUMERIC);
        let answer = self.0.replace(&format!("{PATH}/{name}/{part}"), object)?;
        Ok(answer.as_ref().and_then(SigningRequest::of))
    }
}
