//! How much a certificate can do, by its CA and its subject. RBAC is not read, so this goes by the default roles.

use super::claims::{Basis, Claims};
use crate::catalog::Domain;
use crate::macros::keyword_enum;
use crate::rules::MASTERS;

keyword_enum! {
    /// The most powerful comes first.
    pub enum Rank as "rank" {
        Masters = "masters" | "system:masters",
        Unknown = "unknown",
        Etcd = "etcd",
        FrontProxy = "front-proxy",
        ClusterAdmin = "cluster-admins" | "kubeadm:cluster-admins",
        ControlPlane = "control-plane",
        User = "user",
        Node = "node",
        OtherCa = "other-ca",
        Server = "server",
    }
}

/// `ClusterAdminsGroupAndClusterRoleBinding` in kubeadm's app/constants/constants.go.
const CLUSTER_ADMINS: &str = "kubeadm:cluster-admins";
/// `KubeControllerManager` and `KubeScheduler` in k8s.io/apiserver's pkg/authentication/user/user.go, and the API
/// server's own name in kubeadm and in most other installers.
const CONTROL_PLANE: [&str; 5] = [
    "system:kube-controller-manager",
    "system:kube-scheduler",
    "kube-apiserver-kubelet-client",
    "system:apiserver",
    "kube-apiserver",
];
/// Groups that the default roles give no more than a node's rights.
const NODE_GROUPS: [&str; 2] = ["system:nodes", "system:node-proxier"];

impl Rank {
    /// `accepted_by` are the servers that take clients of its CA, if those are known.
    pub fn of(claims: &Claims, accepted_by: Option<&[Domain]>) -> Self {
        let is_accepted = |domain| accepted_by.is_some_and(|all| all.contains(&domain));
        let may_reach_api = accepted_by.is_none() || is_accepted(Domain::Cluster);
        if !claims.client {
            Self::Server
        } else if may_reach_api && claims.is_in(MASTERS) {
            Self::Masters
        } else if accepted_by.is_none() || may_reach_api && claims.basis == Basis::Unknown {
            Self::Unknown
        } else if is_accepted(Domain::Etcd) {
            Self::Etcd
        } else if is_accepted(Domain::FrontProxy) {
            Self::FrontProxy
        } else if may_reach_api {
            Self::by_subject(claims)
        } else {
            Self::OtherCa
        }
    }

    fn by_subject(claims: &Claims) -> Self {
        let name = claims.common_name.as_deref().unwrap_or_default();
        let is_nodes = name.starts_with("system:node:") || name == "system:kube-proxy";
        let is_node_group = |group: &String| NODE_GROUPS.contains(&group.as_str());
        if claims.is_in(CLUSTER_ADMINS) {
            Self::ClusterAdmin
        } else if CONTROL_PLANE.contains(&name) {
            Self::ControlPlane
        } else if is_nodes && claims.groups.iter().all(is_node_group) {
            Self::Node
        } else {
            Self::User
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Masters => MASTERS,
            Self::Unknown => "Rights unknown",
            Self::Etcd => "Clients of etcd",
            Self::FrontProxy => "Front-proxy clients",
            Self::ClusterAdmin => CLUSTER_ADMINS,
            Self::ControlPlane => "Control-plane components",
            Self::User => "Users",
            Self::Node => "Nodes",
            Self::OtherCa => "Clients of other CAs",
            Self::Server => "Servers only",
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Masters => "They bypass every authorizer, and no change to RBAC limits them.",
            Self::Unknown => {
                "Their groups or their CA are not known, so they may be administrators."
            }
            Self::Etcd => {
                "They read and write every Secret, unless etcd's own authentication is on."
            }
            Self::FrontProxy => {
                "They act as any user, unless the list of allowed names leaves them out."
            }
            Self::ClusterAdmin => {
                "They are administrators while this group is bound to cluster-admin."
            }
            Self::ControlPlane => {
                "They have a component's role. The controller manager's reads every Secret."
            }
            Self::User => {
                "They have whatever RBAC gives their name and groups, which may be everything."
            }
            Self::Node => {
                "They have a kubelet's or kube-proxy's role. A kubelet reads its pods' Secrets."
            }
            Self::OtherCa => "Neither the API server nor etcd is known to accept their CA.",
            Self::Server => "They cannot log in, and can pass for a server with these names.",
        }
    }
}
