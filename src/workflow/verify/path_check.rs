//! The check of any PATHs, which `verify` runs once and `repair` in every round.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use time::OffsetDateTime;

use super::check::{Request, Verdict, checks, run};
use super::undeployed;
use crate::error::{Error, Result};
use crate::host::{LeftOut, Overlay, Source, left_out};
use crate::inventory::Node;
use crate::ledger::signs_for_kubelets;
use crate::plan::Plan;
use crate::principal::{NodeName, Principal};
use crate::project::{Project, State};
use crate::rules::{self, Checked, Review, Target};
use crate::store::Store;
use crate::wording::listed;
use crate::workflow::nodes::{self, Listed, Nodes};
use crate::workflow::{Context, Workspace};

pub struct PathCheck<'a> {
    context: &'a Context,
    request: &'a Request,
    pub nodes: Nodes,
    /// Whether `--deployed` also reports the files that are not the store's.
    pub compares_store: bool,
    unread: Vec<(PathBuf, LeftOut)>,
    workspace: Option<Workspace<'a>>,
    project: Option<Project>,
}

/// A store or nodes.yaml that merely lies here must never stand in the way of checking a PATH.
fn names_inventory(context: &Context, request: &Request) -> bool {
    context.inputs.inventory.is_some() || request.node.is_some() || request.deployed
}

impl<'a> PathCheck<'a> {
    pub fn new(context: &'a Context, request: &'a Request) -> Result<Self> {
        let workspace = Store::exists(&context.store).then(|| Workspace::open(context, true));
        let workspace = match workspace.transpose() {
            Err(error) if request.deployed => return Err(error),
            opened => opened.ok().flatten(),
        };
        let project = nearby_project(
            context,
            workspace.as_ref(),
            names_inventory(context, request),
        )?;
        let listed = match project.as_ref().filter(|_| request.deployed) {
            Some(project) => chosen_nodes(project, request)?,
            None => Listed::if_deployed(context, request.deployed)?,
        };
        let nodes = Nodes::read(context, &request.paths, listed)?;
        Ok(Self {
            context,
            request,
            unread: left_out(&nodes::local(&request.paths), &nodes.sources),
            nodes,
            compares_store: false,
            workspace,
            project,
        })
    }

    pub fn run(
        &self,
        now: OffsetDateTime,
        overlay: Option<Arc<Overlay>>,
        review: Review<'_>,
    ) -> Result<Verdict> {
        let (context, request) = (self.context, self.request);
        let authorities = self
            .workspace
            .as_ref()
            .map(|workspace| &workspace.authorities);
        let plan = match &self.project {
            Some(project) => Some(project.plan(&project.all_profiles(), authorities)?),
            None => None,
        };
        let mut targets = path_targets(&self.nodes, plan.as_ref(), request)?;
        for target in &mut targets {
            target.source.overlay.clone_from(&overlay);
        }
        let applies = names_inventory(context, request)
            || targets.iter().any(|target| target.principal.is_some());
        let checks = rules::Context {
            plan: plan.as_ref().filter(|_| applies),
            authorities,
            signs_for_kubelets: (self.workspace.as_ref())
                .filter(|_| applies && plan.as_ref().is_some_and(|plan| !plan.csr_signer()))
                .is_some_and(|workspace| signs_for_kubelets(workspace.store(), now)),
            now,
            ..checks(context, request)
        };
        let mut verdict = run(checks, &targets, review)?;
        let mut of_nodes = Vec::new();
        if let (true, Some(workspace), Some(plan)) = (
            request.deployed && self.compares_store,
            &self.workspace,
            &plan,
        ) {
            let install_dir = &plan.inventory.cluster.install_dir;
            of_nodes = undeployed::findings(workspace.store(), install_dir, &targets)?;
            undeployed::accept_own_renewals(&mut verdict.checked.findings);
        }
        of_nodes.extend(self.nodes.findings());
        let Checked { empty, folders, .. } = &verdict.checked;
        let first = empty.first().or(request.paths.first());
        if let (0, [], Some(path)) = (folders, &of_nodes[..], first) {
            return Err(Error::new("there is nothing to check here: no certificate, key, kubeconfig, unit, manifest or env file").in_file(path));
        }
        verdict.gaps = self.gaps(empty, checks.plan, &targets);
        verdict.checked.findings.extend(of_nodes);
        Ok(verdict.arranged())
    }

    /// What was not covered, in words. `empty` are the folders with nothing to check, and `plan` is there if it applies.
    fn gaps(&self, empty: &[PathBuf], plan: Option<&Plan<'_>>, targets: &[Target]) -> Vec<String> {
        let request = self.request;
        let mut unread = self.unread.clone();
        unread.extend(empty.iter().map(|path| (path.clone(), LeftOut::of(path))));
        let mut gaps = unread_gaps(&unread);
        let unreached = listed(self.nodes.unread_names());
        gaps.extend((!unreached.is_empty()).then(|| format!("{unreached} (not read)")));
        gaps.extend(match (request.deployed, &request.node) {
            (true, chosen) => chosen.as_ref().map(|_| "the other nodes".to_owned()),
            (false, _) => plan.and_then(|plan| absent_nodes(plan, targets)),
        });
        if request.deployed && plan.is_some_and(|it| !it.inventory.workloads.is_empty()) {
            gaps.push("the workloads' Secrets".to_owned());
        }
        if plan.is_none() {
            let unlisted = "addresses that no file names, such as a floating VIP (no inventory)";
            gaps.push(unlisted.to_owned());
        }
        gaps
    }
}

fn chosen_nodes(project: &Project, request: &Request) -> Result<Vec<Listed>> {
    let inventory = project.real_inventory()?;
    let Some(name) = &request.node else {
        return Ok(Listed::all(inventory));
    };
    let plan = project.plan(&project.all_profiles(), None)?;
    Ok(vec![Listed::new(inventory, plan.node_named(name)?)])
}

fn unread_gaps(unread: &[(PathBuf, LeftOut)]) -> Vec<String> {
    let mut by_reason: IndexMap<LeftOut, Vec<_>> = IndexMap::new();
    for (path, reason) in unread {
        let path = path.strip_prefix(".").unwrap_or(path);
        by_reason.entry(*reason).or_default().push(path.display());
    }
    let gap = |(reason, paths): (LeftOut, _)| format!("{} ({})", listed(paths), reason.in_words());
    by_reason.into_iter().map(gap).collect()
}

/// Whoever checks a file or a part of a node does not expect the other nodes to be covered.
fn absent_nodes(plan: &Plan<'_>, targets: &[Target]) -> Option<String> {
    let principals = targets.iter().filter_map(|one| one.principal.as_ref());
    let given: HashSet<&NodeName> = principals.filter_map(Principal::node).collect();
    let names = plan.inventory.nodes.iter().map(|node| &node.name);
    let absent = listed(names.filter(|name| !given.contains(name)));
    let has_whole = targets.iter().any(|one| one.source.is_whole_node());
    (has_whole && !absent.is_empty())
        .then(|| format!("{absent} (in the inventory, with no folder)"))
}

fn nearby_project(
    context: &Context,
    workspace: Option<&Workspace>,
    is_named: bool,
) -> Result<Option<Project>> {
    let workspace = workspace.filter(|_| context.inputs.inventory.is_none());
    let store = workspace.map(Workspace::store);
    let state = store.and_then(|store| State::load(store).ok());
    if !context.inputs.has_inventory(&state.unwrap_or_default()) {
        return Ok(None);
    }
    match context.project(store) {
        loaded if is_named => loaded.map(Some),
        loaded => Ok(loaded.ok().filter(|project| !project.is_starter())),
    }
}

fn path_targets(nodes: &Nodes, plan: Option<&Plan<'_>>, request: &Request) -> Result<Vec<Target>> {
    let mut sources = nodes.sources.clone();
    let is_lost = sources.is_empty() && nodes.check().is_err();
    if let Some(name) = request.node.as_ref().filter(|_| !is_lost) {
        let ([source], Some(plan)) = (&mut sources[..], plan) else {
            return Err(Error::new(
                "--node names the inventory's node for one PATH, so it needs an inventory and exactly one node's files",
            ));
        };
        source.name = plan.node_named(name)?.name.to_string();
    }
    let target = |mut source: Source| {
        let by_name = plan.and_then(|plan| node_called(plan, &source.name));
        let is_named = request.deployed || request.node.is_some();
        let by_host = plan
            .filter(|_| !is_named)
            .and_then(|plan| node_at(plan, &source));
        source.is_identified = is_named || by_host.is_some();
        let node = by_host.or(by_name);
        Target {
            source,
            principal: node.map(|node| Principal::Node(node.name.clone())),
        }
    };
    Ok(sources.into_iter().map(target).collect())
}

/// By the host that an `ssh://` PATH names.
fn node_at<'a>(plan: &'a Plan<'_>, source: &Source) -> Option<&'a Node> {
    let given = &source.remote.as_ref()?.login().destination;
    let is_there = |node: &&Node| {
        let own = plan.inventory.login(node).destination;
        (&own.host, own.port) == (&given.host, given.port)
    };
    let by_login = plan.inventory.nodes.iter().find(is_there);
    // Another port may be forwarded to another machine.
    by_login.or_else(|| node_called(plan, &given.host).filter(|_| given.port.is_none()))
}

/// By its name, one of its host names, or an address.
fn node_called<'a>(plan: &'a Plan<'_>, name: &str) -> Option<&'a Node> {
    let name: NodeName = name.parse().ok()?;
    let has_alias = |node: &&Node| {
        let mut ips = node.ips.iter().map(|ip| ip.value.to_string());
        node.hostnames.iter().any(|one| one.value == *name.san())
            || ips.any(|ip| ip == name.as_str())
    };
    let by_alias = || plan.inventory.nodes.iter().find(has_alias);
    plan.node(&name).or_else(by_alias)
}
