//! Compares one scanned node with what the plan says of it.

use super::cluster::{Context, InStore};
use super::plan_faults::{Folder, PlanFault};
use crate::catalog::{Domain, Service};
use crate::error::Result;
use crate::inventory::KeyPlace;
use crate::lifetime::{Lifetime, is_expiring};
use crate::place::Fault;
use crate::plan::{FolderPlan, Identity, RequiredSan};
use crate::profile::SanSource;
use crate::scan::ReadFault::{Dangling, Missing, Unlistable, Unreadable};
use crate::scan::{Contents, ExpectedContent};
use crate::topology::{CheckedNode, RequiredName};

/// A folder of the store must match its plan exactly.
pub fn in_store(
    node: &mut CheckedNode<'_>,
    contents: &Contents,
    plan: &FolderPlan,
    store: &InStore<'_>,
    context: &Context<'_>,
) -> Result<Vec<Fault<PlanFault>>> {
    if plan.keys == KeyPlace::External {
        // Its keys are on the node alone.
        node.facts.faults.retain(|fault| match fault.cause {
            Missing { expected, .. } => expected != ExpectedContent::PrivateKey,
            _ => true,
        });
    }
    let inputs = &store.comparison.inputs;
    let cluster = &inputs.plan.inventory.cluster;
    let folder = Folder {
        node,
        install_dir: &cluster.install_dir,
        catalog: context.catalog,
    };
    let (mut sans, mut faults) = (Vec::new(), Vec::new());
    for (artifact, identity) in plan.identities() {
        if let Some(file) = folder.certificates(artifact)
            && let Some(leaf) = file.certificates.first()
        {
            let uncovered = identity.sans.iter().filter(|it| !leaf.covers_san(&it.san));
            sans.extend(uncovered.map(|required| (file.clone(), RequiredName::planned(required))));
            let (start, end) = identity.validity.term_from(inputs.now);
            let is_short = identity.validity < cluster.validity.min(Lifetime::RENEWAL_WINDOW);
            if is_short && is_expiring(start, end, context.now, context.expiring) && !leaf.is_ca() {
                faults.push(Fault::new(file, PlanFault::ShortLived(identity.validity)));
            }
        }
    }
    let is_unreadable = |fault: &Fault<_>| matches!(fault.cause, Unreadable { .. } | Unlistable(_));
    match (store.comparison.folder(plan, contents), &store.earlier) {
        (Ok(drift), _) if drift.is_empty() => {}
        (Ok(drift), None) => faults.extend(folder.faults(&drift, None)),
        (Ok(drift), Some(earlier)) => {
            let earlier =
                earlier.folder(&earlier.inputs.plan.folder(&plan.principal)?, contents)?;
            faults.extend(folder.faults(&drift, Some(&earlier)));
        }
        // The scan has met the same file, and says what is wrong with it.
        (Err(_), _) if node.facts.faults.iter().any(is_unreadable) => {}
        (Err(error), _) => return Err(error),
    }
    // A certificate that is awaited is not also missing.
    for Fault { place, cause, .. } in &faults {
        if let PlanFault::AwaitsCsr { .. } = cause {
            node.facts.faults.retain(|fault| match fault.cause {
                Missing { .. } | Dangling { .. } => fault.place.file() != place.file(),
                _ => true,
            });
        }
    }
    node.planned_sans = sans;
    Ok(faults)
}

/// Of files that any tool made, the inventory demands only the names that something is sure to dial.
pub fn elsewhere(node: &mut CheckedNode<'_>, plan: &FolderPlan) {
    // kubeadm has one list of extra names for etcd's server, and another for its peers.
    let is_in_sibling = |required: &RequiredSan| {
        let (mut origins, served) = (required.origins.iter(), node.facts.served());
        let mut of_etcd = served.filter(|(server, _)| server.service().domain() == Domain::Etcd);
        origins.all(|origin| origin.source == SanSource::EtcdExtraSans)
            && of_etcd.any(|(_, pair)| pair.leaf.covers_san(&required.san))
    };
    for (server, pair) in node.facts.served() {
        // The name that the built-in profiles give to its certificate.
        let identity = plan.identity(match server.service() {
            Service::Api => "apiserver",
            Service::Etcd => "etcd-server",
            Service::EtcdPeer => "etcd-peer",
            _ => continue,
        });
        let Some(identity) = identity else { continue };
        for required in &identity.sans {
            if is_dialed(required, identity) && !is_in_sibling(required) {
                let name = RequiredName::planned(required);
                node.planned_sans.push((pair.chain.clone(), name));
            }
        }
    }
}

fn is_dialed(required: &RequiredSan, identity: &Identity) -> bool {
    let first_of = |source| {
        let mut sans = identity.sans.iter();
        sans.find(|san| san.origins.iter().any(|origin| origin.source == source))
    };
    required.origins.iter().any(|origin| match origin.source {
        SanSource::NodeIps => first_of(origin.source) == Some(required),
        SanSource::ServiceIps => first_of(origin.source) == Some(required) && origin.at.is_some(),
        // Left unset, these are one tool's choice, and other tools choose otherwise.
        SanSource::Endpoint | SanSource::EtcdExtraSans => origin.at.is_some(),
        SanSource::Vips
        | SanSource::KubernetesNames
        | SanSource::ExtraSans
        | SanSource::ProfileSans
        | SanSource::WorkloadServices
        | SanSource::WorkloadSans => true,
        SanSource::NodeName
        | SanSource::NodeHostnames
        | SanSource::Loopback
        | SanSource::FormerEndpoints => false,
    })
}
