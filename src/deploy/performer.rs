//! Who does each task of a runbook.

use crate::runbook::Task;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Performer {
    /// It is done once its node has its files and runs on them.
    Node,
    /// kpki does it, and asks a person only for what it finds that it cannot do.
    Kpki(&'static str),
    Person,
    /// It only tells something.
    Nobody,
}

impl Performer {
    pub fn title(self) -> Option<&'static str> {
        match self {
            Self::Kpki(title) => Some(title),
            Self::Node | Self::Person | Self::Nobody => None,
        }
    }

    pub fn of(task: &Task) -> Self {
        match task {
            Task::Copy
            | Task::TakeOver
            | Task::KubeadmJoin
            | Task::KubeadmSigner
            | Task::KubeletServing
            | Task::KubeletCache
            | Task::Restart(_)
            | Task::OldCaKey(_)
            | Task::Delete { .. } => Self::Node,
            Task::Revoke => Self::Kpki("Revoke the certificates, which only etcd enforces"),
            Task::EtcdMemberEvict | Task::EtcdMemberRemove => Self::Kpki("Remove the etcd member"),
            Task::EtcdMemberAdd { .. } => Self::Kpki("Add the etcd member"),
            Task::EtcdMemberUpdate { .. } => Self::Kpki("Tell etcd the new peer address"),
            Task::EtcdCrlFlags => Self::Kpki("Check that etcd reads its CRL"),
            Task::Rbac => Self::Kpki("Apply rbac.yaml"),
            Task::CaBundle => {
                Self::Kpki("Put the trusted CAs into each caBundle that points at the workload")
            }
            Task::ApplySecret => Self::Kpki("Apply the Secret"),
            Task::WorkloadPods => {
                Self::Kpki("Find the pods that started before the Secret changed")
            }
            Task::DeleteSecret => Self::Kpki("Delete the Secret"),
            Task::AuthenticationConfigMap => Self::Kpki(
                "Take the retired CAs out of the ConfigMap extension-apiserver-authentication",
            ),
            Task::ClusterInfo => Self::Kpki("Put the trusted CAs into the ConfigMap cluster-info"),
            Task::Endpoint => {
                Self::Kpki("Put the endpoint into kubeadm's ConfigMaps, and restart kube-proxy")
            }
            Task::PodsCa => Self::Kpki(
                "Wait for kube-root-ca.crt, and find the pods that started before the new CA",
            ),
            Task::PodsTokens => Self::Kpki(
                "Renew the legacy token Secrets, and wait until every pod has a new token",
            ),
            Task::ExtensionApiServers => Self::Kpki("Look for extension API servers"),
            Task::DeleteNode => Self::Kpki("Delete the Node object"),
            Task::FormerEndpoint => {
                Self::Kpki("Take the former endpoint out of the API servers' certificates")
            }
            Task::KubeadmPause => Self::Nobody,
            Task::Issue
            | Task::InstallDirMoved { .. }
            | Task::HandOver
            | Task::ManualEndpoint
            | Task::ManualKubeconfigs
            | Task::ManualCertificates
            | Task::ManualTrust(_)
            | Task::ManualClients(_)
            | Task::RotateEverything
            | Task::Verbatim { .. } => Self::Person,
        }
    }
}
