//! Why a repair does not make a change.

use crate::address::San;
use crate::error::Error;
use crate::finding::Mending;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("{0}")]
    Distribution(String),
    #[error("The key of the CA {0} is not here. Give its folder with --ca.")]
    NoCaKey(String),
    #[error(
        "The key of the CA {ca} is not here. Give its folder with --ca, or run this on a control-plane node: ssh {login} kpki repair / --request | kpki repair / --sign | ssh {login} kpki repair / --signed --restart"
    )]
    NoCaKeyOnWorker { ca: String, login: String },
    #[error(
        "{program} listens on {old}, and could not on {new}, which this machine does not have. Give the machine its new address first."
    )]
    NotOwnAddress {
        program: &'static str,
        old: San,
        new: San,
    },
    #[error(
        "No CA here has signed it, and kpki does not vouch for another CA's certificate. If its CA is elsewhere, give that with --ca."
    )]
    Foreign,
    #[error("The CA that must sign it is not here, and a repair never makes or replaces a CA.")]
    NoCa,
    #[error(
        "This is a CA's file or the service-account key, which a repair never makes or replaces. Copy it from another node or from a backup."
    )]
    NotALeaf,
    #[error(
        "It is self-signed, and whatever has a copy of it would refuse a new one. If its program made it, delete it with its key, and restart that program."
    )]
    SelfSigned,
    #[error("The cluster does not trust the CA that signed it, so a renewal would not help.")]
    Untrusted,
    #[error(
        "Only a kubeconfig in a user's home folder dials that name. If the server should have it, repair with --add-san {0}."
    )]
    DialedByUser(String),
    #[error(
        "Its CA has expired, and only the CA above that one can extend it. Give that CA with --ca."
    )]
    ExpiredIntermediate,
    #[error(
        "The CA that its peers trust has signed none of the certificates in use, so it may be that CA which is wrong. If it is the right one, give it with --ca."
    )]
    UnprovenCa,
    #[error("It is in a CRL, and a new serial number would let it in again.")]
    Revoked,
    #[error(
        "It is in a user's home folder and has a subject that none of the node's own files has, so renewing it could restore access that was meant to end. To renew it anyway, give the file itself as the PATH, with --ca."
    )]
    Personal,
    #[error(
        "The catalog does not define this certificate for this node, so its subject is not known."
    )]
    Undefined,
    #[error(
        "Its subject is not the one that the catalog defines for this node ({0}), and kpki issues no other. If the file is the wrong one, move it and its key away, and repair again."
    )]
    OtherSubject(String),
    #[error(
        "It is in system:masters, and kpki never issues that in place of a certificate that it cannot renew."
    )]
    Masters,
    #[error(
        "{0} also serves another purpose, so it is not overwritten. The setting that names it may be wrong."
    )]
    Shared(String),
    #[error("{0} is in the same folder and nothing uses it, so the path may be wrong.")]
    Similar(String),
    #[error("No other kubeconfig on this node shows the API server's address.")]
    NoServer,
    #[error("The node's own CA file has another CA too, and a repair never replaces a CA.")]
    NodeOfOtherCa,
    #[error(
        "The account {0} reads it, and could not with stricter permissions. Make that account its owner first."
    )]
    NeededBy(String),
    #[error("Its group (gid {0}) seems to have been given access on purpose.")]
    SharedWithGroup(u32),
    #[error("{0} would have to change, and is not the PATH that was given.")]
    OutsidePath(String),
    #[error(
        "The file is written in a way that kpki cannot change safely, such as with a YAML alias."
    )]
    Uneditable,
    #[error(
        "Only the certificates of a kubelet and of kube-proxy are signed for another machine. For any other, repair a copy of that node with --ca."
    )]
    NotOfWorker,
    #[error(
        "This node lacks the CA's key, and over SSH only the inventory can show that it may have such a certificate. List the node there with its roles, and use --deployed or --node."
    )]
    NotEntitled,
    #[error(
        "The change that kpki knows for it does not cure it. If it is about a date, --validity may be too short, or its CA may end first."
    )]
    NotCured,
    #[error(
        "Nothing was changed, because an option cannot be carried out. A repair without that option goes on to this file."
    )]
    Stopped,
    #[error("The attempt failed: {0}.")]
    Failed(String),
    #[error("A repair does not make this change, which needs your decision.")]
    NeedsDecision,
}

impl From<Error> for Obstacle {
    fn from(error: Error) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Obstacle> for Mending {
    fn from(obstacle: Obstacle) -> Self {
        match obstacle {
            Obstacle::Distribution(text) => Self::ByDistribution(text),
            other => Self::Obstacle(other.to_string()),
        }
    }
}
