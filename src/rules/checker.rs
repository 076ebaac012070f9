//! Scans each target, resolves the cluster, and runs every check on it.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;

use super::cluster::{Cluster, Context, Scope};
use super::files::{FILE_DAMAGED, FILE_WRONG_KIND};
use super::keys::KEY_MISMATCH;
use super::plan_faults::PlanFault;
use super::record::Report;
use super::secrets::SECRET_EXPOSED;
use super::{families, planned, store_repairs};
use crate::authority::Authorities;
use crate::error::Result;
use crate::finding::{Finding, Repair, Severity, StoreRepair};
use crate::host::Source;
use crate::identity::CaName;
use crate::paths::NodePath;
use crate::place::Fault;
use crate::plan::{Artifact, Plan};
use crate::principal::Principal;
use crate::scan::Scanner;
use crate::store::Store;
use crate::topology::{CheckedNode, cluster_names, split_clusters};

/// Rayon's own shares are so large that one core would finish long before another.
const TARGETS_PER_JOB: usize = 16;

/// A folder, and whose the inventory says that it is.
pub struct Target {
    pub source: Source,
    pub principal: Option<Principal>,
}

impl Target {
    fn by_own_name(&self) -> Cow<'_, Source> {
        match self.source.shared_name {
            Some(_) => Cow::Owned(self.source.by_own_name()),
            None => Cow::Borrowed(&self.source),
        }
    }
}

#[derive(serde::Serialize)]
pub struct NamedCluster {
    pub name: Arc<str>,
    /// As findings name them.
    pub nodes: Vec<String>,
}

/// The findings, not yet arranged, and how much there was to check.
#[derive(Default)]
pub struct Checked {
    pub findings: Vec<Finding>,
    pub folders: usize,
    pub files: usize,
    pub certificates: usize,
    /// The targets in which nothing was found.
    pub empty: Vec<PathBuf>,
    /// The clusters that were judged apart. Empty if all nodes are of one.
    pub clusters: Vec<NamedCluster>,
}

impl Checked {
    fn count(&mut self, node: &CheckedNode<'_>, scanned: &Scanned) {
        match is_empty(node) {
            true => self.empty.push(node.source.given()),
            false => self.folders += 1,
        }
        self.files += scanned.files;
        self.certificates += scanned.certificates;
    }
}

fn is_empty(CheckedNode { facts, .. }: &CheckedNode<'_>) -> bool {
    facts.is_bare() && facts.files.is_empty() && facts.faults.is_empty()
}

/// How much was read of one node, and how it differs from its plan.
struct Scanned {
    files: usize,
    certificates: usize,
    plan_faults: Vec<Fault<PlanFault>>,
}

/// Sees each cluster with its findings, while the facts are still at hand.
pub type Review<'a> = &'a mut dyn FnMut(&Cluster<'_>, &mut [Finding]);

pub struct Checker<'a> {
    context: Context<'a>,
    scanner: Scanner,
}

impl<'a> Checker<'a> {
    pub fn new(context: Context<'a>) -> Self {
        Self {
            context,
            scanner: Scanner::new(context.catalog),
        }
    }

    /// `scanned` is called once for each target.
    pub fn check(
        &self,
        targets: &[Target],
        scanned: &(dyn Fn() + Sync),
        review: Review<'_>,
    ) -> Result<Checked> {
        // Two clusters may each have a cp1, and each is read and judged under that name.
        let sources: Vec<_> = targets.iter().map(Target::by_own_name).collect();
        let jobs = sources
            .par_iter()
            .zip(targets)
            .with_max_len(TARGETS_PER_JOB);
        let read = jobs.map(|(source, target)| {
            let node = self.read(source, target.principal.as_ref());
            node.inspect(|_| scanned())
        });
        let mut checked = Checked::default();
        let (mut nodes, mut plan_faults) = (Vec::with_capacity(targets.len()), Vec::new());
        for (node, scanned) in read.collect::<Result<Vec<_>>>()? {
            checked.count(&node, &scanned);
            plan_faults.extend(scanned.plan_faults);
            nodes.push(node);
        }
        let Some(store) = self.context.store() else {
            nodes.retain(|node| !is_empty(node));
            self.check_clusters(split_clusters(nodes), targets, &mut checked, review)?;
            return Ok(checked);
        };
        let cluster = Cluster::new(self.context, &nodes, plan_faults);
        checked.findings = run_checks(&cluster);
        review(&cluster, &mut checked.findings);
        drop(cluster);
        let (inputs, findings) = (store.comparison.inputs, &mut checked.findings);
        self.advise_commands(findings, inputs.plan, &nodes, targets);
        findings.extend(self.check_ca_folders(inputs.store, inputs.authorities)?);
        leave_to_exit(nodes);
        Ok(checked)
    }

    fn check_clusters<'t>(
        &'t self,
        mut clusters: Vec<Vec<CheckedNode<'t>>>,
        targets: &'t [Target],
        checked: &mut Checked,
        review: Review<'_>,
    ) -> Result<()> {
        let renamed = targets
            .iter()
            .filter(|one| one.source.shared_name.is_some());
        let renamed: HashMap<_, _> = renamed
            .map(|one| (one.source.path(), &one.source))
            .collect();
        let given = |node: &CheckedNode<'t>| {
            let source = renamed
                .get(node.source.path())
                .filter(|_| node.source.shared_name.is_some());
            source.copied().unwrap_or(node.source)
        };
        let is_listed = |nodes: &[CheckedNode<'_>]| nodes.iter().any(|node| node.listed.is_some());
        let has_listed = clusters.iter().any(|nodes| is_listed(nodes));
        let names = (clusters.len() > 1).then(|| cluster_names(&clusters));
        let mut names = names.into_iter().flatten();
        for nodes in &mut clusters {
            let counts = nodes.iter().counts_by(|node| node.facts.name.clone());
            for node in nodes
                .iter_mut()
                .filter(|node| node.source.shared_name.is_some())
            {
                if counts[&node.facts.name] > 1 {
                    *node = self.read(given(node), None)?.0;
                }
            }
            // The inventory describes only the cluster whose nodes it lists.
            let mut context = self.context;
            context.plan = context.plan.filter(|_| !has_listed || is_listed(nodes));
            let cluster = Cluster::new(context, nodes, Vec::new());
            let mut findings = run_checks(&cluster);
            review(&cluster, &mut findings);
            let shown = nodes.iter().map(|node| (node.name(), &*given(node).name));
            let shown: IndexMap<&str, &str> = shown.collect();
            let name: Option<Arc<str>> = names.next().map(Into::into);
            for Finding { place, cluster, .. } in &mut findings {
                let own = place.node.as_deref().and_then(|node| shown.get(node));
                place.node = own.map(|&own| own.into()).or(place.node.take());
                cluster.clone_from(&name);
            }
            checked.findings.extend(findings);
            let nodes = shown.into_values().map(str::to_owned).collect();
            checked
                .clusters
                .extend(name.map(|name| NamedCluster { name, nodes }));
        }
        leave_to_exit(clusters);
        Ok(())
    }

    fn read<'t>(
        &'t self,
        source: &'t Source,
        principal: Option<&Principal>,
    ) -> Result<(CheckedNode<'t>, Scanned)> {
        let planned = self.context.plan.zip(principal);
        let folder = planned.map(|(plan, principal)| plan.folder(principal));
        let folder = folder.transpose()?;
        let mut paths = Vec::new();
        if let (Some(store), Some(folder)) = (self.context.store(), &folder) {
            let install_dir = &store.comparison.inputs.plan.inventory.cluster.install_dir;
            let files = folder.artifacts.iter().flat_map(Artifact::files);
            paths.extend(files.map(|(path, _)| install_dir.join(path).as_str().into()));
        }
        let (facts, contents) = self.scanner.scan_planned(source, &paths);
        let mut node = CheckedNode {
            source,
            facts,
            listed: planned.and_then(|(plan, principal)| plan.node(principal.node()?)),
            planned_sans: Vec::new(),
        };
        let mut faults = Vec::new();
        match (self.context.store(), &folder) {
            (Some(store), Some(folder)) => {
                faults = planned::in_store(&mut node, &contents, folder, store, &self.context)?
            }
            (None, Some(folder)) => planned::elsewhere(&mut node, folder),
            (_, None) => {}
        }
        let scanned = Scanned {
            files: std::mem::take(&mut node.facts.by_path).len(),
            certificates: node.facts.certificates().count(),
            plan_faults: faults,
        };
        node.facts.shrink_to_fit();
        Ok((node, scanned))
    }

    fn advise_commands(
        &self,
        findings: &mut [Finding],
        plan: &Plan<'_>,
        nodes: &[CheckedNode<'_>],
        targets: &[Target],
    ) {
        let owners = nodes.iter().zip(targets).filter(|_| !findings.is_empty());
        let owners: HashMap<_, _> = owners.map(|owner| (owner.0.name(), owner)).collect();
        let command = |finding: &Finding| {
            let (node, target) = owners.get(finding.place.node.as_deref()?)?;
            let folder = plan.folder(target.principal.as_ref()?).ok()?;
            store_repairs::command(finding, node, &folder, self.context.expiring)
        };
        findings.par_iter_mut().for_each(|finding| {
            if let StoreRepair::Advice(advice) = finding.rule.in_store {
                finding.repair = Repair::Manual(advice.to_owned());
            } else if let Some(repair) = command(finding) {
                finding.repair = repair;
            }
        });
    }

    /// The CAs' keys need not be in the store, but those that are must be sound and private.
    fn check_ca_folders(&self, store: &Store, authorities: &Authorities) -> Result<Vec<Finding>> {
        let target = |name: CaName| {
            let (label, path) = (format!("ca/{name}"), store.authority_path(name.as_str()));
            Target {
                source: Source::installed(label, path, &NodePath::kubernetes()),
                principal: None,
            }
        };
        let targets: Vec<_> = authorities.iter().map(|one| target(one.name)).collect();
        let mut context = self.context;
        (context.plan, context.scope) = (None, Scope::Paths);
        let mut findings = Vec::new();
        for mut finding in Checker::new(context)
            .check(&targets, &|| (), &mut |_, _| ())?
            .findings
        {
            if [&KEY_MISMATCH, &FILE_DAMAGED, &FILE_WRONG_KIND].contains(&finding.rule) {
                finding.severity = Severity::Error;
                findings.push(finding.fix("Restore it from a backup."));
            } else if finding.is(&SECRET_EXPOSED) {
                findings.push(finding);
            }
        }
        Ok(findings)
    }
}

/// The process is about to end, which frees the facts far sooner. They contain no private key.
fn leave_to_exit<T>(facts: T) {
    if !cfg!(fuzzing) {
        std::mem::forget(facts);
    }
}

pub fn run_checks(cluster: &Cluster<'_>) -> Vec<Finding> {
    let checks: Vec<_> = families::checks().collect();
    let each = checks.into_par_iter().with_max_len(1);
    each.flat_map_iter(|(rule, check)| Report::run(rule, check, cluster))
        .collect()
}
