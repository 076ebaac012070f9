//! What the operator should know about the work, beyond the changes themselves.

use super::{Action, FolderWork, Reconciler, Task, Work};
use crate::finding::Finding;
use crate::finding::catalogue::issuing::{
    CSR_AWAITED, ETCD_ACCESS_WIDE, ETCD_MEMBER_NEW, SAN_DROPPED, VALIDITY_CAPPED,
};
use crate::inventory::EtcdState;
use crate::names::{Holder, Location, Role, San, day, listed};
use crate::plan::Plan;

pub const ETCD_ENV: &str = "etcd.env";

pub fn findings(reconciler: &Reconciler<'_>, work: &[FolderWork]) -> Vec<Finding> {
    let tasks = || {
        work.iter()
            .flat_map(|folder| folder.tasks.iter().map(move |task| (folder, task)))
    };
    let is_etcd_env =
        |task: &Task, action| task.artifact.path.as_str() == ETCD_ENV && task.action == action;
    let had_members = tasks().any(|(_, task)| is_etcd_env(task, Action::Replace));
    let mut findings = Vec::new();
    let mut wide = std::collections::BTreeSet::new();
    for (folder, task) in tasks() {
        let path = &task.artifact.path;
        let about = |rule, problem: String| {
            let file = reconciler.store.path_of(&folder.holder).join(path.as_str());
            Finding::new(rule, path, problem)
                .on(&folder.holder)
                .at(Location::file(&file))
        };
        match (&task.work, task.artifact.identity()) {
            (Work::Issue(not_after), Some(identity)) => {
                if !task.dropped.is_empty() {
                    findings.push(about(
                        &SAN_DROPPED,
                        format!("is no longer valid for {}", listed(&task.dropped)),
                    ));
                }
                if *not_after < identity.validity.term_from(reconciler.now).1 {
                    findings.push(about(
                        &VALIDITY_CAPPED,
                        format!(
                            "ends with its CA on {}, short of {}",
                            day(*not_after),
                            identity.validity
                        ),
                    ));
                }
                if task.action == Action::Create
                    && matches!(identity.name.as_str(), "calico" | "flannel")
                {
                    wide.insert(&identity.name);
                }
            }
            (Work::AwaitCsr(_), Some(identity)) => {
                findings.push(
                    about(
                        &CSR_AWAITED,
                        format!("awaits a CSR: {}", task.reason.as_str()),
                    )
                    .fix(identity.sign_command()),
                );
            }
            _ => {}
        }
        let is_founder = || {
            folder
                .holder
                .node()
                .and_then(|name| reconciler.plan.node(name))
                .is_some_and(|node| node.etcd_state == EtcdState::New)
        };
        if had_members && is_etcd_env(task, Action::Create) && is_founder() {
            findings.push(about(
                &ETCD_MEMBER_NEW,
                "founds a cluster, though other members were issued earlier".to_owned(),
            ));
        }
    }
    findings.extend(wide.into_iter().map(|name| {
        Finding::new(
            &ETCD_ACCESS_WIDE,
            format!("the {name} identity"),
            "can read all of etcd, Secrets included, until etcd's own authentication is on",
        )
    }));
    findings
}

/// The names of an adopted cluster's API server that no new certificate would have.
pub fn dropped_by_adoption(plan: &Plan<'_>, adopted: &[San]) -> Option<Finding> {
    let folders = plan
        .inventory
        .with_role(Role::ControlPlane)
        .filter_map(|node| plan.folder(&Holder::Node(node.name.clone())).ok());
    let dropped = folders.fold(adopted.to_vec(), |left, folder| {
        folder
            .identity("apiserver")
            .map_or(left.clone(), |identity| identity.would_drop(&left))
    });
    let problem = format!(
        "is valid for {}, which the inventory does not list",
        listed(&dropped)
    );
    (!dropped.is_empty()).then(|| {
        Finding::new(&SAN_DROPPED, "the adopted API server certificate", problem)
            .at(plan.inventory.source.clone())
    })
}
