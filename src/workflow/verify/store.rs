//! The check of the store's folders against the plan.

use super::check::{Request, Verdict, checks, run};
use crate::drift::{Comparison, ComparisonInputs, Renewal};
use crate::error::Result;
use crate::host::Source;
use crate::inventory::KeyPlace;
use crate::ledger::Serials;
use crate::plan::Plan;
use crate::principal::Principal;
use crate::rules::{self, InStore, Review, Scope, Target};
use crate::wording::listed;
use crate::workflow::{Context, Workspace};

pub fn of_store(context: &Context, request: &Request, review: Review<'_>) -> Result<Verdict> {
    let checks = checks(context, request);
    context.require_store_or_path("verify")?;
    let mut workspace = Workspace::open(context, true)?;
    let store = workspace.store();
    let (project, ledger) = rayon::join(|| workspace.issued_project(), || Serials::read(store));
    let Some(project) = project? else {
        let scope = Scope::EmptyStore(&context.store);
        return run(rules::Context { scope, ..checks }, &[], &mut |_, _| ());
    };
    let (issued, ledger) = (&project.state.profiles, ledger?);
    let plan = workspace.issued_plan(&project)?;
    // A workload that awaits its CA is then reported as any other that is not yet issued.
    let workloads = workspace.authorities.served(plan.workloads().collect());
    workspace.provide_workload_ca(&plan, (issued, &workloads), &mut project.state.clone())?;
    let (store, authorities) = (workspace.store(), &workspace.authorities);
    let earlier_profiles = project.earlier_profiles(store)?;
    let earlier_plan = earlier_profiles
        .as_ref()
        .map(|profiles| project.plan_with(profiles, issued, Some(authorities)));
    let (earlier_plan, deliveries) = (earlier_plan.transpose()?, workspace.deliveries(&project)?);
    let inputs = ComparisonInputs {
        store,
        plan: &plan,
        authorities,
        ledger: &ledger.serials,
        profiles: issued,
        renewal: Renewal::Expiring,
        now: context.now,
    };
    let in_store = InStore {
        comparison: Comparison::new(inputs, &deliveries),
        earlier: earlier_plan
            .as_ref()
            .map(|plan| Comparison::new(ComparisonInputs { plan, ..inputs }, &deliveries)),
        ledger_damage: ledger.damage.as_ref(),
    };
    let checks = rules::Context {
        plan: Some(&plan),
        authorities: Some(authorities),
        scope: Scope::Store(&in_store),
        ..checks
    };
    let mut verdict = run(checks, &store_targets(&workspace, &plan, request)?, review)?;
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
