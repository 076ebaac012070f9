//! A store against its inventory.

use super::cluster::{Cluster, Scope};
use super::plan_faults::PlanFault;
use super::record::{Report, checked_rules};
use super::trust::ROTATION_BEHIND;
use crate::drift::Difference;
use crate::finding::{Repair, StoreRepair};
use crate::location::Location;
use crate::place::Place;
use crate::wording::listed;

checked_rules! {
    NOTHING_ISSUED = "nothing-issued", Error, check nothing_issued {
        cause: "The store has its CAs, and no node has files.",
        symptom: "there is nothing to deploy",
        fix: "Run kpki issue.",
    }
    PROFILE_NOT_ISSUED = "profile-not-issued", Warning, check profile_not_issued {
        cause: "The inventory calls for profiles that were never issued from this store.",
        symptom: "the programs that they serve have no files, unless another tool provides them",
        fix: "Run kpki issue.",
    }
    FILE_OUTDATED = "file-outdated", Warning, check outdated {
        cause: "A file in the store was edited, or the inventory has changed since it was written.",
        symptom: "nodes get files that differ from what the inventory says",
        fix: "Run kpki issue.",
        is_last_resort: true,
    }
    PROFILE_UPDATED = "profile-updated", Note, check profile_updated {
        cause: "A file is as an earlier version of kpki wrote it, and this version's built-in profile gives it different content.",
        symptom: "nodes lack what the newer profile adds",
        fix: "Run kpki issue. It replaces no key for this.",
    }
    LEDGER_INCOMPLETE = "ledger-incomplete", Error, check ledger_incomplete {
        cause: "The ledger is lost or damaged, or lacks certificates that are in the store's folders. While part of it is left, this is a warning.",
        symptom: "revoke misses the earlier certificates of a node or user, which keep working",
        fix: "Restore .kpki/ledger.jsonl from a backup. Without one, kpki issue records the certificates that are in the folders.",
    }
    CSR_AWAITED = "csr-awaited", Warning, check csr_awaited {
        cause: "The node generates its own keys, and the certificate for one of them is missing or out of date.",
        symptom: "the program that needs it does not start, or keeps its old certificate",
        fix: "Make a CSR on the node, and give it to kpki sign.",
        in_store: StoreRepair::Same,
        hides: &[&ROTATION_BEHIND, &FILE_OUTDATED],
    }
}

fn nothing_issued(cluster: &Cluster<'_>, report: &mut Report) {
    if let Scope::EmptyStore(path) = cluster.context.scope {
        let place = Place::without_node(path.display(), Location::file(path));
        report.add(place, "contains no node's files");
    }
}

fn profile_not_issued(cluster: &Cluster<'_>, report: &mut Report) {
    let Some(store) = cluster.context.store() else {
        return;
    };
    let unissued = store.unissued();
    let (noun, problem) = match unissued.len() {
        0 => return,
        1 => ("profile", "was never issued"),
        _ => ("profiles", "were never issued"),
    };
    let label = format!("the {noun} {}", listed(unissued));
    let place = Place::without_node(label, store.comparison.inputs.plan.inventory.source.clone());
    report.add(place, problem).repair(Repair::issue());
}

fn outdated(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in &cluster.plan_faults {
        let problem = match &fault.cause {
            PlanFault::Outdated(difference) => &format!("is out of date: {difference}"),
            PlanFault::Obsolete => "is no longer called for here",
            _ => continue,
        };
        report.fault(fault, problem).repair(Repair::issue());
    }
}

fn profile_updated(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(&cluster.plan_faults, |cause| {
        matches!(cause, PlanFault::ProfileUpdated)
            .then(|| "would change with this version's built-in profile".into())
    });
}

fn ledger_incomplete(cluster: &Cluster<'_>, report: &mut Report) {
    let Some(store) = cluster.context.store() else {
        return;
    };
    let inputs = &store.comparison.inputs;
    for fault in &cluster.plan_faults {
        if let PlanFault::Unrecorded = fault.cause {
            let mut place =
                Place::without_node("the folder", Location::file(&inputs.store.ledger_path()));
            place.node = fault.place.node.clone();
            let problem = "contains certificates that the ledger lacks";
            report
                .add(place, problem)
                .error_if(inputs.ledger.is_empty());
        }
    }
    if let Some(damage) = store.ledger_damage {
        let place = Place::without_node("the ledger", damage.at.clone());
        let raised = report.add(place, format!("is {}", damage.cause)).warning();
        raised.fix("Correct the line, or restore the ledger from a backup.");
    }
}

fn csr_awaited(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in &cluster.plan_faults {
        if let PlanFault::AwaitsCsr { why, command } = &fault.cause {
            report
                .fault(fault, format!("awaits a CSR: {why}"))
                .error_if(*why == Difference::Missing)
                .repair(Repair::Run(command.clone()));
        }
    }
}
