//! What was not checked, and what was seen and not understood.

use super::cluster::{Cluster, Scope};
use super::plan_faults::PlanFault;
use super::record::{Report, checked_rules};
use crate::finding::StoreRepair;
use crate::location::Location;
use crate::place::{Fault, Place};
use crate::scan::{NodeFacts, Pair, ReadFault};
use crate::topology::TrustFault;
use crate::wording::{listed, quoted};
use crate::x509::ChainFault::NotChecked;
use crate::x509::KeyKind;

checked_rules! {
    CLUSTER_UNREAD = "cluster-unread", Warning, check unread(true) {
        cause: "A node has a unit, a pod or a folder that belongs to a cluster, and kpki found no configuration that it understands for that program.",
        symptom: "its connections were not checked, so the cluster may fail although no error is reported",
        fix: "Add the files that configure it to the copy, or describe it in a folder for --catalog.",
        in_store: StoreRepair::Same,
    }
    NOT_UNDERSTOOD = "not-understood", Note, check unread(false) {
        cause: "A setting, a program or a folder is not in kpki's catalog. Certificates, keys and kubeconfigs that it names or contains get only the general checks.",
        symptom: "a fault in how it is used would go unnoticed",
        fix: "Check its spelling. If it is right, describe it in a folder for --catalog.",
        in_store: StoreRepair::Same,
    }
    NOT_CHECKED = "not-checked", Note, check not_checked {
        cause: "A path is outside what was copied, or a key or signature is of a kind that kpki cannot check.",
        symptom: "a fault there would go unnoticed",
        fix: "Add the path to a copy of the node's root and check that, or run kpki verify / on the node.",
        in_store: StoreRepair::Same,
    }
}

fn unread(cluster: &Cluster<'_>, report: &mut Report, is_of_cluster: bool) {
    for fault in cluster.read_faults() {
        let problem = match fault.cause {
            _ if fault.is_fatal != is_of_cluster => continue,
            ReadFault::UnknownSetting(program) => {
                &format!("is not a setting of {program} that kpki knows")
            }
            ReadFault::NoSettings(program) => &format!(
                "is for {program}, whose settings are in a script or a file that was not read"
            ),
            ReadFault::UnknownProgram(_) => "starts a command that kpki does not understand",
            ReadFault::UnknownFolder => {
                "contains certificates, keys or kubeconfigs that no known program uses"
            }
            ReadFault::NoProgram => {
                "contains certificates, and nothing that shows which program uses them"
            }
            _ => continue,
        };
        let raised = report.fault(fault, problem);
        if !is_of_cluster && matches!(fault.cause, ReadFault::UnknownFolder | ReadFault::NoProgram)
        {
            raised.fix("If a cluster uses these files, verify a copy of the node's root, or describe them in a folder for --catalog.");
        }
    }
}

pub fn unchecked_path(cause: &ReadFault) -> Option<String> {
    match cause {
        ReadFault::NotCopied => Some("is outside what was copied".into()),
        ReadFault::Unresolved { value } => Some(format!(
            "is {}, which cannot be resolved from these files",
            quoted(value)
        )),
        ReadFault::InForeignVolume => {
            Some("names a file in a volume that is not on the node".into())
        }
        _ => None,
    }
}

fn not_checked(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in cluster.read_faults() {
        let raised = unchecked_path(&fault.cause).map(|problem| report.fault(fault, problem));
        if let (Some(raised), ReadFault::NotCopied) = (raised, &fault.cause) {
            raised.needed_by_setting();
        }
    }
    for fault in cluster
        .read_faults()
        .filter(|one| matches!(one.cause, ReadFault::UnknownAccount))
    {
        let problem = "names an account, and this copy does not show whether it can read its files";
        let fix =
            "Copy as root with rsync -a --numeric-ids, and include /etc/passwd and /etc/group.";
        report.fault(fault, problem).fix(fix);
    }
    unmatched_keys(cluster, report);
    for fault in &cluster.plan_faults {
        if let PlanFault::ShortLived(lifetime) = fault.cause {
            let problem = format!("lasts only {lifetime}, so its dates were judged as of now");
            let fix = "Run kpki issue often enough to renew it.";
            report.fault(fault, problem).fix(fix);
        }
    }
    report.faults(&cluster.topology.trust_faults, |cause| match cause {
        TrustFault::Leaf(why @ NotChecked { .. }) => Some(format!("may be sound, but {why}")),
        _ => None,
    });
    if let (Scope::Paths, Some(plan)) = (cluster.context.scope, cluster.context.plan)
        && cluster.nodes.iter().any(|node| node.listed.is_none())
    {
        let unlisted = cluster.nodes.iter().filter(|node| node.listed.is_none());
        let names = listed(unlisted.map(|node| node.name()));
        let place = Place::without_node(names, plan.inventory.source.clone());
        let problem = "could not be found in the inventory, and so could not be checked against it";
        let fix = "Name the folder after its node, or pass --node.";
        report.add(place, problem).fix(fix);
    }
}

fn unmatched_keys(cluster: &Cluster<'_>, report: &mut Report) {
    for pair in cluster.facts().flat_map(NodeFacts::pairs) {
        if let Some(key) = pair
            .key
            .as_ref()
            .filter(|_| pair.leaf.public_key().kind() != KeyKind::Other)
            && key.private_keys.first() == Some(&(pair.leaf.public_key().kind(), None))
        {
            let problem = "lacks its public half, so it was not matched with its certificate";
            report.add(key, problem);
        }
    }
    for node in cluster
        .nodes
        .iter()
        .filter(|node| !node.source.is_in_store())
    {
        let facts = &node.facts;
        let has_keys = facts
            .files
            .iter()
            .any(|file| !file.is_embedded() && !file.private_keys.is_empty());
        let is_implied = |pair: &Pair| {
            pair.chain
                .setting
                .iter()
                .any(|one| one.implied_by.is_some())
        };
        let is_missing =
            |fault: &Fault<ReadFault>| matches!(fault.cause, ReadFault::Missing { .. });
        if !has_keys && facts.pairs().any(is_implied) && !facts.faults.iter().any(is_missing) {
            let place = Place::new(
                &facts.name,
                "the private keys",
                Location::file(node.source.path()),
            );
            let problem = "were not copied, so they were not matched with their certificates";
            report.add(place, problem);
        }
    }
}
