//! What was seen and not understood.

use super::cluster::Cluster;
use super::record::{Report, checked_rules};
use crate::finding::StoreRepair;
use crate::scan::ReadFault;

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
}

fn unread(cluster: &Cluster<'_>, report: &mut Report, is_of_cluster: bool) {
    for fault in cluster.read_faults() {
        let problem = match fault.cause {
            _ if fault.is_fatal != is_of_cluster => continue,
            ReadFault::UnknownSetting(program) => {
                &format!("is not a setting of {program} that kpki knows")
            }
            ReadFault::NoSettings(program) => {
                &format!("is for {program}, whose settings were not found")
            }
            ReadFault::UnknownProgram(_) => "starts a command that kpki does not understand",
            ReadFault::UnknownFolder => {
                "contains certificates, keys or kubeconfigs that no known program uses"
            }
            ReadFault::NoProgram => {
                "contains certificates, and nothing that shows which program uses them"
            }
            _ => continue,
        };
        report.fault(fault, problem);
    }
}
