//! The steps of a rotation that concern what the store does not hold.

use crate::authority::{Authority, Phase};
use crate::names::CaName;
use crate::plan::Plan;
use crate::reconcile::{Runbook, Stage};

pub fn add_steps(runbook: &mut Runbook, authority: &Authority, plan: &Plan<'_>, is_adopted: bool) {
    let dir = &plan.inventory.cluster.install_dir;
    let mut last = |id, text: &str| runbook.add_manual(Stage::Last, id, text);
    let trust_grew = matches!(authority.phase, Phase::Started | Phase::Recovered);
    let signer_changed = authority.phase.changed_signer();
    if authority.name == CaName::CLUSTER {
        if trust_grew {
            last(
                "pods-ca",
                "Wait until the ConfigMap kube-root-ca.crt holds the new CA, then restart every pod that calls the API: most read the CA only at start.",
            );
            last(
                "outside-kubeconfigs",
                &format!(
                    "Put {dir}/pki/ca.crt into every kubeconfig that the store does not write: users' own copies, kubelets that renew their own certificates, and kubeadm's ConfigMap kube-public/cluster-info."
                ),
            );
        }
        if signer_changed {
            last(
                "self-renewing-kubelets",
                "On each kubelet that renews its own certificates, delete /var/lib/kubelet/pki/kubelet-*-current.pem and restart it on the store's kubelet.conf, so that it holds nothing from the other CA.",
            );
            last(
                "outside-certificates",
                "Replace every client certificate that the other CA signed outside the store: copies of admin.conf, users' kubeconfigs, approved CSRs.",
            );
        }
    } else if authority.name == CaName::SERVICE_ACCOUNT {
        if signer_changed {
            last(
                "pods-tokens",
                "Pods hold tokens from the other key until the kubelet refreshes them, within a day; a restart does it at once. Delete and recreate each Secret of type kubernetes.io/service-account-token, and any token kept outside the cluster.",
            );
        }
    } else if authority.name == CaName::FRONT_PROXY {
        if trust_grew {
            last(
                "extension-api-servers",
                "Restart any extension API server, such as metrics-server, that does not watch the ConfigMap extension-apiserver-authentication.",
            );
        }
    } else if trust_grew || signer_changed {
        let what = if trust_grew {
            "its new CA file"
        } else {
            "a certificate from the CA that signs now"
        };
        last(
            "outside-clients",
            &format!(
                "Give every user of the {} CA that the store does not serve, such as a backup job or an exported Secret, {what}.",
                authority.name
            ),
        );
    }
    let old_key = [
        (CaName::ETCD, "etcd/ca.key"),
        (CaName::FRONT_PROXY, "front-proxy-ca.key"),
    ]
    .into_iter()
    .find(|(name, _)| *name == authority.name);
    if let Some((_, file)) = old_key.filter(|_| is_adopted && signer_changed) {
        runbook.add_manual(Stage::Last, "old-ca-keys", format!("Delete {dir}/pki/{file} wherever kubeadm left it: kpki does not keep it in step with the CA."));
    }
    if authority.name == CaName::CLUSTER && authority.phase == Phase::Started {
        let text = match plan.csr_signer() {
            true => format!(
                "If a kubeadm manifest has --cluster-signing-cert-file={dir}/pki/ca.crt, change it to {dir}/pki/ca-signer.crt first: the controller manager exits on a file with two certificates."
            ),
            false => format!(
                "If a kubeadm manifest has --cluster-signing-cert-file={dir}/pki/ca.crt, set csrSigner: true, run kpki issue, and change it to {dir}/pki/ca-signer.crt: the controller manager exits on a file with two certificates."
            ),
        };
        runbook.add_manual(Stage::BeforeCopy, "kubeadm-signer", text);
    }
}
