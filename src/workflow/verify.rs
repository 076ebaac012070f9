//! `verify`: of the store, or of any PATH.

use std::collections::HashSet;
use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;
use time::OffsetDateTime;

use super::{Context, Workspace};
use crate::drift::{Comparison, Renewal, Subject};
use crate::error::{Error, Result};
use crate::finding::Rule;
use crate::host::{LeftOut, Source, left_out, sources};
use crate::identity::ProfileName;
use crate::inventory::{KeyPlace, Node};
use crate::ledger::Serials;
use crate::lifetime::Lifetime;
use crate::location::Location;
use crate::plan::Plan;
use crate::principal::{NodeName, Principal};
use crate::progress;
use crate::project::{Project, State};
use crate::rules::{
    self, CLUSTER_UNREAD, Checked, Checker, InStore, NOT_CHECKED, NOT_UNDERSTOOD, Scope, Target,
    arrange,
};
use crate::store::Store;
use crate::wording::listed;

pub struct Request {
    pub paths: Vec<PathBuf>,
    pub node: Option<String>,
    /// The time as of which dates are judged.
    pub at: OffsetDateTime,
    pub expiring: Option<Lifetime>,
}

#[derive(Default)]
pub struct Verdict {
    pub checked: Checked,
    pub inventory: Option<Location>,
    /// In the store: the profiles that were checked on every node.
    pub profiles: Vec<ProfileName>,
    /// What was not covered, in words.
    pub gaps: Vec<String>,
    /// Each setting, program or folder that is not in the catalog, with its node.
    pub not_understood: Vec<String>,
}

pub fn verify(context: &Context, request: &Request) -> Result<Verdict> {
    let checks = rules::Context {
        catalog: context.catalog,
        now: request.at,
        expiring: request.expiring,
        plan: None,
        authorities: None,
        scope: Scope::Paths,
    };
    let mut verdict = match request.paths.is_empty() {
        true => of_store(context, request, checks)?,
        false => of_paths(context, request, checks)?,
    };
    let findings = &mut verdict.checked.findings;
    *findings = arrange(std::mem::take(findings));
    let subjects = |rules: &[&Rule]| {
        let own = findings
            .iter()
            .filter(|one| rules.iter().any(|rule| one.is(rule)));
        Vec::from_iter(own.map(|one| one.place.to_string()).unique())
    };
    let unchecked = subjects(&[&NOT_CHECKED]);
    verdict.not_understood = subjects(&[&CLUSTER_UNREAD, &NOT_UNDERSTOOD]);
    verdict
        .gaps
        .extend((!unchecked.is_empty()).then(|| listed(unchecked)));
    Ok(verdict)
}

fn run(checks: rules::Context<'_>, targets: &[Target]) -> Result<Verdict> {
    let bar = progress::bar("Checking", targets.len(), targets.len() > 2_000);
    Ok(Verdict {
        checked: Checker::new(checks).check(targets, &|| bar.inc(1))?,
        inventory: checks.plan.map(|plan| plan.inventory.source.clone()),
        ..Verdict::default()
    })
}

fn of_store(context: &Context, request: &Request, checks: rules::Context<'_>) -> Result<Verdict> {
    let workspace = Workspace::open(context, true)?;
    let (store, authorities) = (workspace.store(), &workspace.authorities);
    let (project, ledger) = rayon::join(|| workspace.issued_project(), || Serials::read(store));
    let Some(project) = project? else {
        let scope = Scope::EmptyStore(&context.store);
        return run(rules::Context { scope, ..checks }, &[]);
    };
    let (issued, ledger) = (&project.state.profiles, ledger?);
    let plan = project.plan(issued, Some(authorities))?;
    let earlier_profiles = project.earlier_profiles(store)?;
    let earlier_plan = earlier_profiles
        .as_ref()
        .map(|profiles| project.plan_with(profiles, issued, Some(authorities)));
    let (earlier_plan, deliveries) = (earlier_plan.transpose()?, workspace.deliveries(&project)?);
    let of = Subject {
        store,
        plan: &plan,
        authorities,
        ledger: &ledger.serials,
        profiles: issued,
        renewal: Renewal::Expiring,
        now: context.now,
    };
    let in_store = InStore {
        comparison: Comparison::new(of, &deliveries),
        earlier: earlier_plan
            .as_ref()
            .map(|plan| Comparison::new(Subject { plan, ..of }, &deliveries)),
        ledger_damage: ledger.damage.as_ref(),
    };
    let checks = rules::Context {
        plan: Some(&plan),
        authorities: Some(authorities),
        scope: Scope::Store(&in_store),
        ..checks
    };
    let mut verdict = run(checks, &store_targets(&workspace, &plan, request)?)?;

    let (findings, principals) = (&mut verdict.checked.findings, plan.principals());
    findings.extend(project.inventory.warnings.iter().cloned());
    findings.extend(workspace.revoked_findings(&principals));
    for orphan in workspace.orphans(&principals)? {
        findings.push(workspace.orphan_finding(&orphan));
    }
    verdict.gaps = store_gaps(&in_store, &plan, request);
    verdict.profiles = plan.active().map(|profile| profile.name.clone()).collect();
    Ok(verdict)
}

fn store_gaps(in_store: &InStore<'_>, plan: &Plan<'_>, request: &Request) -> Vec<String> {
    let (unissued, nodes) = (in_store.unissued(), &plan.inventory.nodes);
    let has_external = nodes.iter().any(|node| node.keys == KeyPlace::External);
    let gaps = [
        (!unissued.is_empty()).then(|| format!("{} (never issued)", listed(unissued))),
        request.node.as_ref().map(|_| "the other nodes".to_owned()),
        has_external.then(|| "keys that are made on nodes".to_owned()),
    ];
    gaps.into_iter().flatten().collect()
}

fn store_targets(workspace: &Workspace, plan: &Plan<'_>, request: &Request) -> Result<Vec<Target>> {
    let chosen = match &request.node {
        Some(name) => vec![Principal::Node(plan.node_named(name)?.name.clone())],
        None => plan.principals(),
    };
    let target = |principal: Principal| Target {
        source: Source::installed(
            principal.to_string(),
            workspace.store().path_of(&principal),
            &plan.inventory.cluster.install_dir,
        ),
        principal: Some(principal),
    };
    Ok(workspace
        .authorities
        .served(chosen)
        .into_iter()
        .map(target)
        .collect())
}

fn of_paths(context: &Context, request: &Request, checks: rules::Context<'_>) -> Result<Verdict> {
    let sources = sources(&request.paths, context.catalog)?;
    let mut unread = left_out(&request.paths, &sources);
    // A store or nodes.yaml that merely lies here must never stand in the way of checking a PATH.
    let is_named = context.inputs.inventory.is_some() || request.node.is_some();
    let workspace = Store::exists(&context.store)
        .then(|| Workspace::open(context, true).ok())
        .flatten();
    let project = nearby_project(context, workspace.as_ref(), is_named)?;
    let authorities = workspace.as_ref().map(|workspace| &workspace.authorities);
    let plan = match &project {
        Some(project) => Some(project.plan(&project.all_profiles(), authorities)?),
        None => None,
    };
    let targets = path_targets(sources, plan.as_ref(), request)?;
    let applies = is_named || targets.iter().any(|target| target.principal.is_some());
    let checks = rules::Context {
        plan: plan.as_ref().filter(|_| applies),
        authorities,
        ..checks
    };
    let mut verdict = run(checks, &targets)?;
    let Checked { empty, folders, .. } = &verdict.checked;
    if let (0, Some(path)) = (folders, empty.first().or(request.paths.first())) {
        return Err(Error::new("there is nothing to check here: no certificate, key, kubeconfig, unit, manifest or env file").in_file(path));
    }
    unread.extend(empty.iter().map(|path| (path.clone(), LeftOut::of(path))));
    verdict.gaps = unread_gaps(&unread);
    (verdict.gaps).extend(checks.plan.and_then(|plan| absent_nodes(plan, &targets)));
    if checks.plan.is_none() {
        let unlisted = "addresses that no file names, such as a floating VIP (no inventory)";
        verdict.gaps.push(unlisted.to_owned());
    }
    Ok(verdict)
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

fn path_targets(
    mut sources: Vec<Source>,
    plan: Option<&Plan<'_>>,
    request: &Request,
) -> Result<Vec<Target>> {
    if let Some(name) = &request.node {
        let ([source], Some(plan)) = (&mut sources[..], plan) else {
            return Err(Error::new(
                "--node names the inventory's node for one PATH, so it needs an inventory and exactly one node's files",
            ));
        };
        source.name = plan.node_named(name)?.name.to_string();
    }
    let target = |source: Source| {
        let node = plan.and_then(|plan| node_called(plan, &source.name));
        Target {
            source,
            principal: node.map(|node| Principal::Node(node.name.clone())),
        }
    };
    Ok(sources.into_iter().map(target).collect())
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
