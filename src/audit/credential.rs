//! One certificate, as far as the audit knows it.

use std::cmp::Reverse;

use time::OffsetDateTime;

use super::claims::Claims;
use super::rank::Rank;
use crate::ledger::Issuance;
use crate::macros::keyword_enum;
use crate::principal::Principal;
use crate::x509::Serial;

keyword_enum! {
    /// Several can hold at once. The first of them in this order is a certificate's main state.
    pub enum State as "state" {
        Expired = "expired",
        CaRetired = "ca-retired",
        Revoked = "revoked",
        Gone = "gone" | "gone-from-inventory",
        Deployed = "deployed",
        Replaced = "replaced",
        Missing = "missing",
        Unused = "unused",
        Issued = "issued" | "not-deployed",
        Kubeconfig = "kubeconfig",
        Kubelet = "kubelet",
        Elsewhere = "elsewhere",
        Adopted = "adopted",
    }
}

impl State {
    /// Those that hold.
    pub fn those_of(states: impl IntoIterator<Item = (bool, Self)>) -> Vec<Self> {
        let all = states.into_iter();
        all.filter_map(|(holds, state)| holds.then_some(state))
            .collect()
    }

    pub fn in_words(self) -> &'static str {
        match self {
            Self::Expired => "expired",
            Self::CaRetired => "its CA is retired",
            Self::Revoked => "revoked (only etcd enforces this)",
            Self::Gone => "gone from the inventory",
            Self::Deployed => "deployed",
            Self::Replaced => "replaced",
            Self::Missing => "missing from the store",
            Self::Unused => "on the node, and unused",
            Self::Issued => "issued, not yet deployed",
            Self::Kubeconfig => "handed out as a kubeconfig",
            Self::Kubelet => "signed for the kubelet's CSR",
            Self::Elsewhere => "signed for a key outside the store",
            Self::Adopted => "from before the adoption",
        }
    }

    /// Whether no server accepts the certificate any more.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Expired | Self::CaRetired)
    }

    /// Whether someone meant its holder to lose it.
    pub fn is_withdrawn(self) -> bool {
        matches!(self, Self::Revoked | Self::Gone)
    }
}

#[derive(Debug, Clone)]
pub enum Holders {
    /// Whom the store issued it to.
    Principal(Principal),
    /// The nodes on which it was found, if they are known, with each file.
    Found {
        nodes: Vec<String>,
        paths: Vec<String>,
    },
}

impl Holders {
    pub fn names(&self) -> Vec<String> {
        match self {
            Self::Principal(principal) => vec![principal.to_string()],
            Self::Found { nodes, .. } => nodes.clone(),
        }
    }

    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        let (own, found) = match self {
            Self::Principal(principal) => (principal.node(), &[][..]),
            Self::Found { nodes, .. } => (None, &nodes[..]),
        };
        let own = own.map(|node| node.as_str()).into_iter();
        own.chain(found.iter().map(String::as_str))
    }

    pub fn user(&self) -> Option<&str> {
        match self {
            Self::Principal(Principal::User(name)) => Some(name.as_str()),
            _ => None,
        }
    }

    pub fn workload(&self) -> Option<&str> {
        match self {
            Self::Principal(Principal::Workload(name)) => Some(name.as_str()),
            _ => None,
        }
    }

    pub fn paths(&self) -> &[String] {
        match self {
            Self::Principal(_) => &[],
            Self::Found { paths, .. } => paths,
        }
    }
}

#[derive(Debug, Clone)]
pub struct Credential {
    pub rank: Rank,
    /// In order, and never empty.
    pub states: Vec<State>,
    pub holders: Holders,
    /// Its name in its profile, or its file's.
    pub name: String,
    pub claims: Claims,
    pub ca: String,
    /// `false` if the CA key that signed it may be one that is not trusted.
    pub is_trust_certain: bool,
    pub serial: Serial,
    pub not_after: OffsetDateTime,
    pub issuance: Option<Issuance>,
    /// Only in a run over several clusters.
    pub cluster: Option<String>,
}

impl Credential {
    pub fn state(&self) -> State {
        self.states[0]
    }

    /// Whether a server may still accept it.
    pub fn is_valid(&self) -> bool {
        !self.state().has_ended()
    }

    /// The most powerful comes first. Within a rank, what should no longer be in use comes first, and people before nodes.
    pub fn order(&self) -> impl Ord + use<> {
        let is_current = !self.state().is_withdrawn();
        let is_nodes = self.holders.nodes().next().is_some();
        let holder = self.holders.names();
        let last = (holder, self.name.clone(), Reverse(self.not_after));
        (self.rank, !self.is_valid(), is_current, is_nodes, last)
    }
}
