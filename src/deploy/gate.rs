//! Observes whether the nodes and the cluster have the store's present phase, beyond what a handshake shows.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use time::OffsetDateTime;

use super::access::Access;
use super::cluster::ca_bundles::{self, Callee};
use super::cluster::{config_maps, nodes, secrets, tls_secrets};
use super::goal::{Goal, NodeGoal, PlannedFile};
use super::node::{Kubelet, Node, State, Work, is_newer_than, signs_with_bundle};
use crate::authority::Phase;
use crate::catalog::ProgramId;
use crate::error::Result;
use crate::finding::probe::{
    CONFIGMAP_STALE, CREDENTIAL_STALE, LEASE_STALE, NODE_UNLISTED, NOT_DEPLOYED, NOT_RESTARTED,
    NOT_VISIBLE,
};
use crate::finding::{Finding, Severity};
use crate::identity::CaName;
use crate::kube::Client;
use crate::principal::{NodeName, Principal};
use crate::supervisor::Service;
use crate::wording::{counted, listed, shown};

/// What it means that something cannot be seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// The operator has said that the work is done, and may have no SSH.
    Warn,
    Refuse,
}

pub struct Gate<'a> {
    /// Of all nodes.
    pub goal: &'a Goal<'a>,
    pub access: &'a Access,
    /// The CAs whose files are looked at.
    pub names: &'a [CaName],
    pub strictness: Strictness,
    pub parallel: usize,
}

impl Gate<'_> {
    /// Also returns whether SSH reaches any node.
    pub fn check(&self) -> (Vec<Finding>, bool) {
        let check_all = |nodes| Node::check_all(self.goal, self.access, nodes, self.parallel);
        let (servers, workers) = self.goal.nodes.iter().partition(|node| node.is_server());
        let mut nodes = check_all(servers);
        // An operator without SSH must not wait for a timeout on each of thousands of workers.
        let has_ssh = nodes.iter().any(|node| node.state.is_some());
        nodes.extend(check_all(if has_ssh { workers } else { Vec::new() }));
        let mut findings = Vec::from_iter(nodes.iter().flat_map(|node| self.check_node(node)));
        let inside = self
            .access
            .reachable_api()
            .and_then(|api| self.check_cluster(api, &nodes));
        findings.extend(inside.unwrap_or_else(|error| {
            vec![self.unseen(
                "the cluster's leases and ConfigMaps",
                format!("were not read: {}", error.cause),
            )]
        }));
        (findings, has_ssh)
    }

    fn unseen(&self, subject: &str, problem: String) -> Finding {
        self.strict(Finding::new(&NOT_VISIBLE, subject, problem).fix("Make it reachable from here; see --ssh-config, --kubeconfig and the inventory's ssh keys."))
    }

    fn strict(&self, mut finding: Finding) -> Finding {
        finding.severity = match self.strictness {
            Strictness::Warn => Severity::Warning,
            Strictness::Refuse => Severity::Error,
        };
        finding
    }

    fn check_node(&self, node: &Node<'_>) -> Vec<Finding> {
        let findings = match node.state.as_ref().zip(node.work(false)) {
            Some((state, work)) => {
                let mut findings = self.check_files(node.own, state);
                findings.extend(self.check_restarts(node.own, state, &work));
                findings.extend(self.check_signer(state, &work));
                let kubelet = state.kubelet.iter();
                findings.extend(kubelet.flat_map(|it| self.check_kubelet(it)));
                findings
            }
            None => {
                let why = node.stop.iter().join("");
                vec![self.unseen("the files and processes", format!("were not seen: {why}"))]
            }
        };
        let on_node = |finding: Finding| finding.on(node.own.name());
        findings.into_iter().map(on_node).collect()
    }

    fn concerns(&self, file: &PlannedFile) -> bool {
        file.authority.iter().any(|ca| self.names.contains(ca))
    }

    fn check_files(&self, own: &NodeGoal, state: &State) -> Vec<Finding> {
        let check = |file: &PlannedFile| {
            let found = |problem| Finding::new(&NOT_DEPLOYED, &file.name, problem);
            Some(match state.file(&file.path) {
                Some(seen) if seen.digest == file.digest.to_string() => return None,
                Some(_) => found("differs from the store's"),
                // An operator may leave out what nothing on the node reads.
                None if self.strictness == Strictness::Warn => found("is missing").into_warning(),
                None => found("is missing"),
            })
        };
        let files = own.files.iter().filter(|file| self.concerns(file));
        files.filter_map(check).collect()
    }

    fn check_restarts(&self, own: &NodeGoal, state: &State, work: &Work<'_>) -> Vec<Finding> {
        let check = |service: &&Service| {
            let file = own.files.iter().find(|file| {
                self.concerns(file)
                    && state.reads(&service.id, file)
                    && is_newer_than(file, service, state)
            })?;
            let problem = format!("has not restarted since {} changed", file.name);
            Some(Finding::new(&NOT_RESTARTED, &service.id, problem))
        };
        work.restarts.iter().filter_map(check).collect()
    }

    fn check_signer(&self, state: &State, work: &Work<'_>) -> Option<Finding> {
        let is_wrong = self.names.contains(&CaName::CLUSTER)
            && (work.manifest.is_some() || signs_with_bundle(self.goal, state));
        let problem = "signs with ca.crt, which has two certificates";
        is_wrong.then(|| Finding::new(&NOT_DEPLOYED, "the controller manager", problem))
    }

    /// The certificates that the kubelet has requested, and its pods' tokens.
    fn check_kubelet(&self, kubelet: &Kubelet) -> Vec<Finding> {
        let mut findings = Vec::new();
        if self.names.contains(&CaName::CLUSTER) {
            for path in kubelet.stale_client.iter().chain(&kubelet.stale_server) {
                let problem = "is from a CA that no longer signs";
                findings.push(Finding::new(&CREDENTIAL_STALE, path, problem));
            }
        }
        if self.names.contains(&CaName::SERVICE_ACCOUNT) && !kubelet.stale_tokens.is_empty() {
            let pods = counted(kubelet.stale_tokens.len(), "pod");
            findings.push(stale_token(format!("the token of {pods}")));
        }
        findings
    }

    /// One that is revoked is meant to be cut off.
    fn unlisted_nodes(&self, leases: &HashMap<String, OffsetDateTime>) -> Option<Finding> {
        let revoked = self
            .goal
            .authorities
            .revocations
            .principals
            .iter()
            .filter_map(Principal::node);
        let known = self
            .goal
            .inventory
            .nodes
            .iter()
            .map(|node| &node.name)
            .chain(revoked);
        let known = HashSet::<&str>::from_iter(known.map(NodeName::as_str));
        let live = leases
            .iter()
            .filter(|(_, renewed)| OffsetDateTime::now_utc() - **renewed < nodes::LEASE_DURATION);
        let unlisted = listed(
            live.map(|(name, _)| name)
                .filter(|name| !known.contains(name.as_str()))
                .sorted()
                .map(|name| shown(name)),
        );
        let problem = format!("lacks these nodes, whose kubelets are running: {unlisted}");
        (!unlisted.is_empty())
            .then(|| self.strict(Finding::new(&NODE_UNLISTED, "the inventory", problem)))
    }

    fn check_workloads(&self, api: &Client) -> Result<Vec<Finding>> {
        let workloads = self.goal.workloads.iter();
        let workloads = Vec::from_iter(workloads.filter(|it| self.names.contains(&it.ca)));
        if workloads.is_empty() {
            return Ok(Vec::new());
        }
        let (callers, mut findings) = (ca_bundles::callers(api)?, Vec::new());
        for workload in workloads {
            let (name, ca) = (&workload.name, self.goal.authorities.ca(&workload.ca)?);
            let problem = match tls_secrets::get(api, name)? {
                None => Some("is missing"),
                Some(secret) => {
                    (!secret.has_files_of(workload)).then_some("differs from the store's")
                }
            };
            findings.extend(
                problem.map(|problem| {
                    Finding::new(&NOT_DEPLOYED, format!("the Secret {name}"), problem)
                }),
            );
            for caller in callers
                .iter()
                .filter(|it| it.is_stale(Callee { workload, ca }))
            {
                let subject = format!("the caBundle of {}", caller.title);
                let problem = format!("lacks a CA of {name}, or has a retired one");
                findings.push(Finding::new(&NOT_DEPLOYED, subject, problem));
            }
        }
        Ok(findings)
    }

    fn check_cluster(&self, api: &Client, nodes: &[Node<'_>]) -> Result<Vec<Finding>> {
        let leases = nodes::lease_times(api)?;
        let mut findings = Vec::from_iter(nodes.iter().filter_map(|it| check_lease(it, &leases)));
        if self.names.contains(&CaName::CLUSTER) {
            findings.extend(self.unlisted_nodes(&leases));
        }
        findings.extend(self.check_config_maps(api)?);
        findings.extend(self.check_workloads(api)?);
        findings.extend(self.check_legacy_tokens(api)?);
        Ok(findings)
    }

    fn check_config_maps(&self, api: &Client) -> Result<Vec<Finding>> {
        let finding = |map: &config_maps::Stale| {
            let verb = match map.is_retired {
                true => "still contains the retired",
                false => "lacks the",
            };
            let problem = format!("{verb} {} CA {}", map.ca, map.certificate.quoted_subject());
            let subject = format!("the ConfigMap {}", map.name);
            Finding::new(&CONFIGMAP_STALE, subject, problem)
        };
        let stale = config_maps::stale(api, self.goal.authorities)?;
        let own = stale.iter().filter(|map| self.names.contains(&map.ca));
        Ok(own.map(finding).collect())
    }

    fn check_legacy_tokens(&self, api: &Client) -> Result<Vec<Finding>> {
        let authorities = self.goal.authorities;
        let has_new_signer = matches!(
            authorities.service_account.phase,
            Phase::Promoted | Phase::Reverted
        );
        if !self.names.contains(&CaName::SERVICE_ACCOUNT) || !has_new_signer {
            return Ok(Vec::new());
        }
        let all = secrets::legacy_tokens(api, authorities)?;
        let stale = all.iter().filter(|secret| !secret.is_current);
        let subjects = stale.map(|secret| format!("the token in the Secret {}", secret.name));
        Ok(subjects.map(stale_token).collect())
    }
}

fn check_lease(node: &Node<'_>, leases: &HashMap<String, OffsetDateTime>) -> Option<Finding> {
    let (name, services) = (node.own.name(), &node.state.as_ref()?.services);
    let starts = services
        .get(&ProgramId::KUBELET)?
        .process
        .iter()
        .map(|it| it.start);
    // Both times are by the node's clock.
    let earliest = starts.fold(services.now - nodes::LEASE_DURATION, Ord::max);
    (*leases.get(name.as_str())? < earliest)
        .then(|| Finding::new(&LEASE_STALE, "the kubelet", "does not renew its lease").on(name))
}

fn stale_token(subject: String) -> Finding {
    let problem = "is from a key that no longer signs";
    Finding::new(&CREDENTIAL_STALE, subject, problem)
}
