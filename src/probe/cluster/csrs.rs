//! Kubelets' certificate signing requests that have no answer, or were refused.

use std::path::Path;

use itertools::Itertools;
use serde::Serialize;
use time::{Duration, OffsetDateTime};

use super::reader::{Reader, Resource, Scope};
use crate::approve::{Closure, Purpose, SigningRequest, State, last_refused};
use crate::finding::live::{CSR_DENIED, CSR_PENDING};
use crate::finding::{Finding, Rule};
use crate::invocation::{shell_path, shell_word};
use crate::principal::NodeName;
use crate::wording::{quoted, shown};

const CSRS: Resource = Resource {
    noun: "CertificateSigningRequest",
    group: "/apis/certificates.k8s.io/v1",
    plural: "certificatesigningrequests",
    scope: Scope::Cluster,
};
const NODE: &str = "system:node:";
const BOOTSTRAP_TOKEN: &str = "system:bootstrap:";
/// For the controller manager, which approves client certificates and signs both kinds by itself.
const GRACE: Duration = Duration::MINUTE;

#[derive(Clone, Serialize)]
pub struct KubeletCsr {
    name: String,
    signer: Purpose,
    requester: String,
    #[serde(with = "time::serde::rfc3339")]
    created: OffsetDateTime,
    approved: bool,
    /// The node that a bootstrap token asks for.
    #[serde(skip)]
    joining: Option<NodeName>,
}

/// Returns the requests that still wait.
pub fn check(
    reader: &mut Reader<'_>,
    now: OffsetDateTime,
    kubeconfig: &Path,
    findings: &mut Vec<Finding>,
) -> Vec<KubeletCsr> {
    let mut all = Vec::new();
    reader.each(&CSRS, |object| all.extend(SigningRequest::of(object)));
    let refused = last_refused(&all, node_of).into_iter();
    findings.extend(refused.filter_map(|request| {
        let how = in_words(&request.closure()?);
        Some(KubeletCsr::of(request)?.finding(&CSR_DENIED, &how))
    }));
    // A kubelet that waits in vain asks again, and its earlier requests stay for up to a day.
    let series = |request: &SigningRequest| Some((node_of(request)?, request.purpose));
    let issued = all.iter().filter(|it| it.state() == State::Issued);
    let issued = issued.filter_map(|it| Some((series(it)?, it.created_at())));
    let last_issued = issued.into_grouping_map().max();
    let still_waits = |request: &&SigningRequest| {
        let last = series(request).and_then(|key| *last_issued.get(&key)?);
        matches!(request.state(), State::Pending | State::Approved) && last <= request.created_at()
    };
    let waiting = all.iter().filter(still_waits).filter_map(KubeletCsr::of);
    let pending = Vec::from_iter(waiting.filter(|csr| csr.is_overdue(now)));
    findings.extend(pending.iter().map(|csr| csr.waiting(kubeconfig)));
    pending
}

/// `None` if the requester is neither a kubelet nor a node that joins.
fn node_of(request: &SigningRequest) -> Option<String> {
    let own = request.requester().strip_prefix(NODE).map(str::to_owned);
    own.or_else(|| Some(joining_node(request)?.to_string()))
}

fn joining_node(request: &SigningRequest) -> Option<NodeName> {
    let is_join =
        request.purpose == Purpose::Client && request.requester().starts_with(BOOTSTRAP_TOKEN);
    is_join.then(|| request.subject_node())?
}

/// `was denied (REASON: MESSAGE)`.
fn in_words(closure: &Closure<'_>) -> String {
    let how = if closure.is_denial {
        "was denied"
    } else {
        "has failed"
    };
    let parts = [closure.reason, closure.message].map(shown);
    match parts.iter().filter(|it| !it.is_empty()).join(": ").as_str() {
        "" => format!("{how} with no reason"),
        why => format!("{how} ({why})"),
    }
}

impl KubeletCsr {
    fn of(request: &SigningRequest) -> Option<Self> {
        Some(Self {
            name: request.name().to_owned(),
            signer: request.purpose,
            requester: request.requester().to_owned(),
            created: request.created_at()?,
            approved: request.state() == State::Approved,
            joining: joining_node(request),
        })
    }

    fn is_overdue(&self, now: OffsetDateTime) -> bool {
        let is_for_a_person = self.signer == Purpose::Serving && !self.approved;
        is_for_a_person || now - self.created > GRACE
    }

    fn finding(&self, rule: &'static Rule, state: &str) -> Finding {
        let kind = match &self.joining {
            Some(node) => format!("the client certificate of {node}"),
            None if self.signer == Purpose::Serving => "a serving certificate".to_owned(),
            None => "a client certificate".to_owned(),
        };
        let problem = format!("has a request for {kind} that {state}");
        match self.requester.strip_prefix(NODE) {
            Some(node) => Finding::new(rule, "the kubelet", problem).on(shown(node)),
            None => Finding::new(
                rule,
                format!("the user {}", quoted(&self.requester)),
                problem,
            ),
        }
    }

    fn waiting(&self, kubeconfig: &Path) -> Finding {
        let state = match self.approved {
            true => "is approved, and nothing signs it",
            false => "waits for approval",
        };
        let kubeconfig = shell_path(kubeconfig);
        self.finding(&CSR_PENDING, state).fix(match &self.joining {
            // Anyone who has the token can ask for any node.
            Some(node) => format!(
                "If you are joining {node} now, run kpki approve --join {} --kubeconfig {kubeconfig}",
                shell_word(&node.to_string())
            ),
            None => format!("kpki approve --kubeconfig {kubeconfig}"),
        })
    }
}
