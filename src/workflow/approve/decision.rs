//! What became of the requests.

use crate::address::San;
use crate::approve::{Purpose, Refusal, SigningRequest};
use crate::kube::Failure;
use crate::principal::NodeName;
use crate::x509::Certificate;

pub struct Decision {
    pub name: String,
    pub purpose: Purpose,
    pub requester: String,
    pub answer: Answer,
}

pub enum Answer {
    /// The controller manager signs it.
    Approved {
        node: NodeName,
        sans: Vec<San>,
    },
    /// There is no certificate in a dry run.
    Signed {
        node: NodeName,
        sans: Vec<San>,
        certificate: Option<Certificate>,
    },
    Denied(Refusal),
    /// Someone else had approved it, and kpki does not sign it.
    Failed(Refusal),
    /// Someone else has approved what kpki would deny, and the controller manager signs it or has done so.
    Bypassed(Refusal),
    /// A bootstrap token's request, which is left as it is.
    Join(NodeName),
    /// It was approved a while ago, and the controller manager has not signed it.
    Unsigned(NodeName),
    /// The API server works, and did not take the answer to this request.
    Unanswered(Failure),
}

impl Answer {
    pub fn refusal(&self) -> Option<&Refusal> {
        match self {
            Self::Denied(refusal) | Self::Failed(refusal) | Self::Bypassed(refusal) => {
                Some(refusal)
            }
            _ => None,
        }
    }

    pub fn is_fault(&self) -> bool {
        self.refusal().is_some() || matches!(self, Self::Unsigned(_) | Self::Unanswered(_))
    }
}

impl Decision {
    pub(super) fn new(request: &SigningRequest, answer: Answer) -> Self {
        Self {
            name: request.name().to_owned(),
            purpose: request.purpose,
            requester: request.requester().to_owned(),
            answer,
        }
    }
}

#[derive(Default)]
pub struct Answered {
    pub dry_run: bool,
    /// Whether kpki signs, since the control plane has no CA key.
    pub signs: bool,
    pub decisions: Vec<Decision>,
    /// Before this run. Such a kubelet is not waiting, and may still lack its certificate.
    pub last_refused: Vec<SigningRequest>,
    pub of_other_signers: usize,
}

impl Answered {
    pub fn has_fault(&self) -> bool {
        self.decisions.iter().any(|each| each.answer.is_fault())
    }
}
