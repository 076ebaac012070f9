//! What a repair leaves to do outside the nodes' files.

use itertools::Itertools;

use super::address::{AddressChange, Scope, replace};
use super::mend::{Action, Mend, PemPlace};
use super::planner::Planner;
use crate::catalog::{Meaning, Service};
use crate::invocation::{shell_path, shell_word};
use crate::paths::NodePath;
use crate::runbook::publish_cas;
use crate::scan::Config;

#[derive(Clone, PartialEq, Eq, Hash, serde::Serialize)]
pub struct ManualStep {
    pub text: String,
    pub commands: Vec<String>,
}

/// The steps that follow from a mend, given the facts from before it.
pub fn manual_steps(planner: &Planner<'_>, mend: &Mend) -> Vec<ManualStep> {
    let mut served = planner
        .cluster
        .servers()
        .filter(|one| one.service() == Service::Api)
        .flat_map(|one| &one.pair);
    let text = match &mend.action {
        Action::Extend { .. } => {
            let text = "Repair every other node too, since each has its own copy of the CA. Pods read it when they next start.";
            let everywhere = ManualStep {
                text: text.to_owned(),
                commands: Vec::new(),
            };
            return cluster_info(planner, mend)
                .into_iter()
                .chain([everywhere])
                .collect();
        }
        Action::Renew { sans, .. }
            if sans.remove.is_empty()
                && !sans.add.is_empty()
                && served.any(|pair| *pair.chain.at.file == mend.file) =>
        {
            "Give every other API server the same names. If an installer made the cluster, add them to its configuration too: under kubeadm, that is apiServer.certSANs in the ConfigMap kube-system/kubeadm-config."
        }
        Action::Issue(leaf)
            if leaf.usages.server && matches!(leaf.certificate, PemPlace::File(_)) =>
        {
            "A new serving certificate has only the names that these files show. If clients dial others, add them with --add-san. Pods dial the API server at the first address of the Service range, which is 10.96.0.1 by kubeadm's default."
        }
        Action::ReplaceAddresses(changes, _) => {
            let text = "Replace the address on every other node too. If it is the cluster's endpoint, also change it in the ConfigMaps kube-public/cluster-info, kube-system/kubeadm-config and kube-system/kube-proxy. kpki does not change /etc/hosts, DNS or a load balancer.";
            let configs = planner.nodes[&*mend.node].facts.configs.iter();
            let updates = configs.filter_map(|config| member_update(config, mend, changes));
            return updates
                .chain([ManualStep {
                    text: text.to_owned(),
                    commands: Vec::new(),
                }])
                .collect();
        }
        _ => return Vec::new(),
    };
    vec![ManualStep {
        text: text.to_owned(),
        commands: Vec::new(),
    }]
}

/// `kubeadm join` takes the CA from that ConfigMap.
fn cluster_info(planner: &Planner<'_>, mend: &Mend) -> Option<ManualStep> {
    let node = planner.nodes[&*mend.node];
    let servers = node
        .facts
        .servers
        .iter()
        .filter(|one| one.service() == Service::Api);
    servers
        .flat_map(|one| &one.client_ca)
        .find(|ca| *ca.at.file == mend.file)?;
    let kubectl = format!("kubectl --kubeconfig {}/admin.conf", NodePath::kubernetes());
    Some(ManualStep {
        text: "Under kubeadm, no node can join until the ConfigMap kube-public/cluster-info has the extended CA. Run this on a control-plane node once the API is up.".to_owned(),
        commands: vec![publish_cas(&kubectl, &shell_path(&node.on_node(&mend.file)))],
    })
}

/// etcd keeps its members' addresses in its data, and reads the setting only at its first start.
fn member_update(config: &Config, mend: &Mend, changes: &[AddressChange]) -> Option<ManualStep> {
    let node = &*mend.node;
    let server = |service| {
        config
            .program
            .servers
            .iter()
            .find(|one| one.service == service)
    };
    let (peers, clients) = (server(Service::EtcdPeer)?, server(Service::Etcd)?);
    let old = config
        .optional(&peers.advertises)
        .filter(|one| *one.at.file == mend.file)?;
    let replaced = |text: &str| replace(text, changes, &Scope::default()).to_string();
    let new = Some(replaced(&old.value)).filter(|new| *new != old.value)?;
    let pair = clients.pair.as_ref()?;
    let value = |name: &str| config.get(name).map(|one| one.value.clone());
    let variables = [
        (
            "ENDPOINTS",
            config.items(&clients.advertises).next().map(replaced),
        ),
        ("CACERT", clients.client_ca.as_deref().and_then(value)),
        ("CERT", value(&pair.certificate)),
        ("KEY", value(&pair.key)),
    ];
    let set = |(name, value): (&str, Option<String>)| {
        Some(format!("ETCDCTL_{name}={}", shell_word(&value?)))
    };
    let variables = variables.into_iter().filter_map(set).join(" ");
    let (listed, new) = (shell_word(old.list().next()?), shell_word(&new));
    let name = config
        .first(Meaning::MemberName)
        .map_or(node, |one| &one.value);
    Some(ManualStep {
        text: format!(
            "Tell etcd the new address of the member {name}. Run this on {node} once its etcd is up. If that member cannot reach the others, put the address of another in ETCDCTL_ENDPOINTS."
        ),
        commands: vec![format!(
            "(export {variables}; etcdctl member update \"$(etcdctl member list | grep -F {listed} | cut -d, -f1)\" --peer-urls={new})"
        )],
    })
}
