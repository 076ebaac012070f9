//! The terms in which a rule describes its log messages. `logs` finds those messages in a log.

use crate::macros::keyword_enum;

pub enum Piece {
    Words(&'static str),
    Gap,
    Slot(Slot),
}

keyword_enum! {
    pub enum Slot as "slot" {
        /// The host name or address that a certificate lacks.
        Name = "name",
        /// A path that is named like a certificate, a key or a kubeconfig.
        File = "file",
        /// Any path.
        Path = "path",
        /// A flag or variable whose name speaks of TLS.
        Setting = "setting",
        /// The start of the line.
        Start = "start",
        /// The end of the message.
        End = "end",
    }
}

keyword_enum! {
    /// The listening end of the connection that a line is about.
    pub enum ServerKind as "server" {
        Api = "api",
        Kubelet = "kubelet",
        Etcd = "etcd",
        EtcdPeer = "etcd-peer",
        /// A webhook, an extension API server or another Service.
        Workload = "workload",
        /// A registry, or anything else that does not look like a part of the cluster.
        Other = "other",
        Unknown = "unknown",
    }
}

/// What to do after a message. The command also depends on the [`ServerKind`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Next {
    Verify,
    /// A file is missing, or cannot be opened.
    FindFile,
    Repair,
    Renew,
    CheckClock,
    AddSan,
    /// An etcd member's peer certificate lacks the address that its connections come from.
    AddSourceAddress,
    /// Compare what the server presents with what its client trusts.
    CompareCas,
    /// A TLS alert or a 401 gives no reason, and the other end has logged one.
    AskPeer,
    CheckCredential,
    /// A kubelet knows the API server's certificate, and its user has no rights there.
    AuthorizeAtKubelet,
    EncodeCaBundle,
    Probe,
    Approve,
    /// A client is anonymous: its kubeconfig has no user, or it is a kubelet that waits for its first certificate.
    Authenticate,
    NewJoinToken,
}

pub(super) fn pieces(pattern: &'static str) -> Vec<Piece> {
    let (mut pieces, mut rest) = (Vec::new(), pattern);
    while let Some(start) = rest.find(['…', '{']) {
        let (words, marked) = rest.split_at(start);
        let (piece, after) = match marked.strip_prefix('…') {
            Some(after) => (Piece::Gap, after),
            None => {
                let (name, after) = marked[1..].split_once('}').expect("a slot is closed");
                (Piece::Slot(name.parse().expect("a slot is known")), after)
            }
        };
        pieces.extend([Piece::Words(words), piece]);
        rest = after;
    }
    pieces.push(Piece::Words(rest));
    pieces
}
