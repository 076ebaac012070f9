//! What the operator should know about the work, beyond the changes themselves.

use std::collections::BTreeSet;

use super::reconciler::Reconciler;
use crate::address::San;
use crate::delivery::ETCD_ENV;
use crate::drift::{ArtifactDrift, Difference, FolderDrift, Surplus};
use crate::finding::issuing::{
    ETCD_ACCESS_WIDE, ETCD_MEMBER_NEW, SAN_DROPPED, VALIDITY_CAPPED, WORKLOAD_CLUSTER_CLIENT,
};
use crate::finding::{Finding, Rule};
use crate::identity::CaName;
use crate::inventory::EtcdState;
use crate::location::Location;
use crate::paths::RelPath;
use crate::plan::{Identity, Plan};
use crate::principal::{Principal, Role};
use crate::project::State;
use crate::rules::{CERT_NOT_YET_VALID, CSR_AWAITED, key_on_worker};
use crate::wording::{day, listed, timestamp};

/// A server of an adopted cluster, and the certificates that take the place of its own.
struct AdoptedServer {
    name: &'static str,
    role: Role,
    certificates: &'static [&'static str],
    key: &'static str,
    sans: fn(&mut State) -> &mut Vec<San>,
}

static ADOPTED_SERVERS: [AdoptedServer; 2] = [
    AdoptedServer {
        name: "API server",
        role: Role::ControlPlane,
        certificates: &["apiserver"],
        key: "cluster.extraSANs",
        sans: |state| &mut state.adopted_sans,
    },
    AdoptedServer {
        name: "etcd",
        role: Role::Etcd,
        certificates: &["etcd-server", "etcd-peer"],
        key: "etcd.extraSANs",
        sans: |state| &mut state.adopted_etcd_sans,
    },
];

impl Reconciler<'_> {
    /// An adopted server's names are reported once, with its first certificates, and then leave `state`.
    pub fn findings(&self, state: &mut State) -> Vec<Finding> {
        let mut findings = Vec::new();
        for folder in &self.drift {
            findings.extend(self.of_certificates(folder));
            for (path, why) in &folder.surplus {
                let Surplus::AuthorityKey(name) = why else {
                    continue;
                };
                let problem = format!(
                    "is a copy of the {name} key, so it is removed from the store's folder"
                );
                let finding = self.about(key_on_worker(name), &folder.principal, path, &problem);
                let fix = format!("if it was ever deployed, run `kpki ca rotate start {name}`");
                findings.push(finding.into_warning().fix(fix));
            }
        }
        findings.extend(self.new_founders());
        let new = self.issued().filter(|(drift, _)| !drift.exists);
        let new: BTreeSet<&str> = new.map(|(_, identity)| identity.name.as_str()).collect();
        for name in new.intersection(&["calico", "flannel"].into()) {
            let subject = format!("the {name} identity");
            let problem =
                "can read all of etcd, Secrets included, until etcd's own authentication is on";
            findings.push(Finding::new(&ETCD_ACCESS_WIDE, subject, problem));
        }
        for server in &ADOPTED_SERVERS {
            let awaited = self.drift.iter().flat_map(FolderDrift::awaited);
            let mut all = self.issued().chain(awaited);
            if all.any(|(_, identity)| server.certificates.contains(&identity.name.as_str())) {
                let sans = std::mem::take((server.sans)(state));
                findings.extend(server.dropped(self.inputs.plan, &sans));
            }
        }
        findings
    }

    fn about(&self, rule: &'static Rule, on: &Principal, path: &RelPath, problem: &str) -> Finding {
        let file = Location::file(&self.inputs.store.path_of(on).join(path.as_str()));
        Finding::new(rule, path, problem).on(on).at(file)
    }

    fn of_certificates(&self, folder: &FolderDrift) -> Vec<Finding> {
        let about = |rule, drift: &ArtifactDrift, problem: String| {
            self.about(rule, &folder.principal, &drift.artifact.path, &problem)
        };
        let mut findings = Vec::new();
        for (drift, identity) in folder.issued() {
            let old = drift.certificate.as_ref().map(|old| old.sans());
            let dropped = identity.would_drop(&old.unwrap_or_default());
            if !dropped.is_empty() {
                let problem = format!("is no longer valid for {}", listed(&dropped));
                findings.push(about(&SAN_DROPPED, drift, problem));
            }
            if matches!(drift.difference, Difference::NotYetValid(_)) {
                let now = timestamp(self.inputs.now);
                let problem = format!("was not yet valid by the clock, which says {now}");
                let finding = about(&CERT_NOT_YET_VALID, drift, problem).into_warning();
                let fix = "If the clock is wrong, set it and run kpki rotate before you deploy.";
                findings.push(finding.fix(fix));
            }
            let access = folder
                .principal
                .workload()
                .and_then(|_| cluster_access(identity));
            findings.extend(access.map(|problem| about(&WORKLOAD_CLUSTER_CLIENT, drift, problem)));
            let validity = identity.validity;
            let wanted = validity.term_from(self.inputs.now).1;
            if let Some(end) = self.not_after(identity).ok().filter(|end| *end < wanted) {
                let problem = format!("expires with its CA on {}, short of {validity}", day(end));
                findings.push(about(&VALIDITY_CAPPED, drift, problem));
            }
        }
        findings.extend(folder.awaited().map(|(drift, identity)| {
            let problem = format!("awaits a CSR: {}", drift.difference);
            about(&CSR_AWAITED, drift, problem).fix(identity.sign_command())
        }));
        findings
    }

    fn new_founders(&self) -> Vec<Finding> {
        let env_files = || {
            self.drift.iter().filter_map(|folder| {
                let mut drifts = folder.artifacts.iter();
                let env = drifts.find(|drift| drift.artifact.path.as_str() == ETCD_ENV)?;
                Some((&folder.principal, env))
            })
        };
        let had_members = env_files().any(|(_, drift)| drift.exists);
        let is_founder = |principal: &Principal| {
            let node = principal
                .node()
                .and_then(|name| self.inputs.plan.node(name));
            node.is_some_and(|node| node.etcd_state == EtcdState::New)
        };
        let new = env_files()
            .filter(|(principal, drift)| had_members && !drift.exists && is_founder(principal));
        new.map(|(principal, drift)| {
            let problem = "starts a new etcd cluster, though other members were issued earlier";
            self.about(&ETCD_MEMBER_NEW, principal, &drift.artifact.path, problem)
        })
        .collect()
    }
}

/// What the cluster lets a client with this certificate do.
fn cluster_access(identity: &Identity) -> Option<String> {
    let user = &identity.subject.common_name;
    match Some(&identity.ca).filter(|_| identity.usages.client)? {
        ca if *ca == CaName::CLUSTER => {
            Some(format!("logs in to the API server as the user {user}"))
        }
        ca if *ca == CaName::ETCD => Some(
            "can read all of etcd, Secrets included, until etcd's own authentication is on"
                .to_owned(),
        ),
        _ => None,
    }
}

/// The names of an adopted cluster's servers that no new certificate would have.
pub fn dropped_by_adoption(plan: &Plan<'_>, state: &State) -> Vec<Finding> {
    let state = &mut state.clone();
    let dropped = |server: &AdoptedServer| server.dropped(plan, (server.sans)(state));
    ADOPTED_SERVERS.iter().filter_map(dropped).collect()
}

impl AdoptedServer {
    fn dropped(&self, plan: &Plan<'_>, adopted: &[San]) -> Option<Finding> {
        // An external etcd keeps its own certificates.
        let mut nodes = plan.inventory.with_role(self.role).peekable();
        nodes.peek().filter(|_| !adopted.is_empty())?;
        let mut dropped = adopted.to_vec();
        let principals = nodes.map(|node| Principal::Node(node.name.clone()));
        for folder in principals.filter_map(|principal| plan.folder(&principal).ok()) {
            let names = self.certificates.iter();
            for identity in names.filter_map(|name| folder.identity(name)) {
                dropped = identity.would_drop(&dropped);
            }
        }
        let (names, key) = (listed(&dropped), self.key);
        let subject = format!("the adopted {} certificate", self.name);
        let problem = format!("is valid for {names}, which the inventory does not list");
        let finding = Finding::new(&SAN_DROPPED, subject, problem);
        let fix =
            format!("If it is still in use, add it to {key} and run kpki issue before you deploy.");
        (!dropped.is_empty()).then(|| finding.at(plan.inventory.source.clone()).fix(fix))
    }
}
