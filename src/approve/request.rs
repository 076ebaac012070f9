//! CertificateSigningRequest objects of certificates.k8s.io/v1.

use std::hash::Hash;

use itertools::Itertools;
use serde_json::{Value, json};
use time::OffsetDateTime;

use crate::kube::{decoded, items, text, time_of};
use crate::macros::keyword_enum;
use crate::principal::NodeName;
use crate::x509::{Certificate, Csr, Material};

/// The `reason` of kpki's own approval.
pub(super) const APPROVED_BY_KPKI: &str = "KpkiInventory";

keyword_enum! {
    /// The two signers that kubelets ask.
    pub enum Purpose as "signer" {
        Serving = "kubernetes.io/kubelet-serving",
        Client = "kubernetes.io/kube-apiserver-client-kubelet",
    }
}

impl Purpose {
    /// `None` for a request to another signer. The name must match exactly.
    fn of(request: &Value) -> Option<Self> {
        let signer = text(&request["spec"]["signerName"]);
        Self::ALL.iter().copied().find(|own| own.as_str() == signer)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Pending,
    /// It waits for a signer.
    Approved,
    Issued,
    /// Denied or failed.
    Closed,
}

/// Why a request is [`State::Closed`].
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Closure<'a> {
    /// Otherwise its signer has marked it as failed.
    pub is_denial: bool,
    pub reason: &'a str,
    pub message: &'a str,
}

/// A request to one of the kubelets' signers.
#[derive(Debug, Clone)]
pub struct SigningRequest {
    pub purpose: Purpose,
    /// It is sent back with each answer. Its resourceVersion makes the API refuse an answer to any other object of that name.
    pub(super) object: Value,
}

impl SigningRequest {
    /// `None` for another signer's.
    pub fn of(object: &Value) -> Option<Self> {
        let purpose = Purpose::of(object)?;
        let mut object = object.clone();
        // They are not read whole, and the API server keeps its own where an update has none.
        object["metadata"].as_object_mut()?.remove("managedFields");
        Some(Self { purpose, object })
    }

    pub fn name(&self) -> &str {
        text(&self.object["metadata"]["name"])
    }

    pub fn uid(&self) -> &str {
        text(&self.object["metadata"]["uid"])
    }

    /// The API server fills in the requester, and lets nobody change it.
    pub fn requester(&self) -> &str {
        text(&self.object["spec"]["username"])
    }

    pub fn is_requester_in(&self, group: &str) -> bool {
        items(&self.object["spec"]["groups"]).any(|own| own == group)
    }

    /// The SHA-256 of the requester's client certificate. API servers give it from Kubernetes 1.32 on
    /// (`CommonNameUserConversion` in apiserver/pkg/authentication/request/x509).
    pub fn credential(&self) -> Option<&str> {
        let ids = &self.object["spec"]["extra"]["authentication.kubernetes.io/credential-id"];
        items(ids).find_map(|id| text(id).strip_prefix("X509SHA256="))
    }

    pub fn usages(&self) -> impl Iterator<Item = &str> {
        items(&self.object["spec"]["usages"]).map(text)
    }

    pub fn expiration_seconds(&self) -> Option<u32> {
        let seconds = self.object["spec"]["expirationSeconds"].as_u64()?;
        seconds.try_into().ok()
    }

    /// `None` unless it is one PEM block and nothing else, so that another signer cannot read another request in it.
    pub fn csr(&self) -> Option<Csr> {
        let pem = decoded(&self.object["spec"]["request"]);
        let csr = Csr::from_pem(&pem).ok()?;
        let compact = |text: &str| String::from_iter(text.split_ascii_whitespace());
        (compact(str::from_utf8(&pem).ok()?) == compact(&csr.to_pem())).then_some(csr)
    }

    /// The node that it asks a certificate for, whoever the requester is.
    pub fn subject_node(&self) -> Option<NodeName> {
        let csr = Csr::from_pem(&decoded(&self.object["spec"]["request"])).ok()?;
        let user = csr.subject().common_name()?;
        user.strip_prefix("system:node:")?.parse().ok()
    }

    pub fn state(&self) -> State {
        let has = |kind| self.condition(kind).is_some();
        if !text(&self.object["status"]["certificate"]).is_empty() {
            State::Issued
        } else if has("Denied") || has("Failed") {
            State::Closed
        } else if has("Approved") {
            State::Approved
        } else {
            State::Pending
        }
    }

    pub fn certificate(&self) -> Option<Certificate> {
        let pem = decoded(&self.object["status"]["certificate"]);
        Material::read(&pem).certificate().ok()
    }

    pub fn is_approved_by_kpki(&self) -> bool {
        (self.condition("Approved")).is_some_and(|own| own["reason"] == APPROVED_BY_KPKI)
    }

    /// The condition with which someone denied it or marked it as failed.
    pub fn closure(&self) -> Option<Closure<'_>> {
        let denial = self.condition("Denied");
        let condition = denial.or(self.condition("Failed"))?;
        Some(Closure {
            is_denial: denial.is_some(),
            reason: text(&condition["reason"]),
            message: text(&condition["message"]),
        })
    }

    pub fn approved_at(&self) -> Option<OffsetDateTime> {
        time_of(&self.condition("Approved")?["lastUpdateTime"])
    }

    pub fn created_at(&self) -> Option<OffsetDateTime> {
        time_of(&self.object["metadata"]["creationTimestamp"])
    }

    fn condition(&self, kind: &str) -> Option<&Value> {
        items(&self.object["status"]["conditions"]).find(|own| own["type"] == kind)
    }

    pub(super) fn with_condition(&self, kind: &str, reason: &str, message: &str) -> Value {
        let mut object = self.object.clone();
        let new = json!({"type": kind, "status": "True", "reason": reason, "message": message});
        let old = items(&object["status"]["conditions"]).cloned();
        object["status"] = json!({"conditions": Vec::from_iter(old.chain([new]))});
        object
    }
}

/// Each node's newest request to each signer, if that was refused. `node_of` says whose a request is.
pub fn last_refused<'a, N: Eq + Hash>(
    all: &'a [SigningRequest],
    node_of: impl Fn(&'a SigningRequest) -> Option<N>,
) -> Vec<&'a SigningRequest> {
    let numbered = all.iter().enumerate();
    let series = numbered.filter_map(|(index, it)| Some(((node_of(it)?, it.purpose), index)));
    // The times are in whole seconds. Of two requests in the same second, one that was not refused counts.
    let order =
        |it: &'a SigningRequest| (it.created_at(), it.state() != State::Closed, it.closure());
    let newest = series
        .into_grouping_map()
        .max_by_key(|_, index| order(&all[*index]));
    let newest = newest.into_values().sorted().map(|index| &all[index]);
    newest.filter(|it| it.state() == State::Closed).collect()
}
