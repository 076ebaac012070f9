//! `ca rotate`: each step moves the CAs one phase, and rewrites the folders through the same plan as `issue`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use time::OffsetDateTime;

use super::converge::Work;
use super::rotation_gate::Sight;
use super::successors::Replacement;
use super::{Context, Message, Outcome, Workspace, pending, restrictions, rotation_gate};
use crate::authority::{Authority, Ca, Generation, KeyPlace, Phase, Successor};
use crate::deploy::Strictness;
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::identity::CaName;
use crate::probe::{self, Probed};
use crate::project::Project;
use crate::runbook::{Runbook, TrustChange};
use crate::ssh;
use crate::wording::day;

const NO_ROTATION: &str = "no rotation is under way";
const BEGIN: &str = "begin one with `kpki ca rotate start`";
const START_OR_FORCE: &str =
    "`kpki ca rotate start` replaces a CA without an outage; --force replaces it at once";

#[derive(clap::Args)]
pub struct Recovery {
    #[command(flatten)]
    new: Replacement,
    /// Replace those that have not expired too, as after a theft; the cluster is down until all nodes are done
    #[arg(long)]
    force: bool,
}

#[derive(clap::Args)]
pub struct Confirmation {
    /// Confirm that all pending work is done, and record it as done
    #[arg(long)]
    deployed: bool,
    /// Also observe the servers, the nodes over SSH and the cluster's ConfigMaps, and refuse if any is behind
    #[arg(long)]
    probe: bool,
    #[command(flatten)]
    options: probe::Options,
    /// The kubeconfig for the Kubernetes API, for --probe [default: the store's admin.conf]
    #[arg(long, value_name = "FILE", requires = "probe")]
    kubeconfig: Option<PathBuf>,
}

impl Confirmation {
    /// For a caller that has deployed, and passed the gate, itself.
    pub(super) fn observed() -> Self {
        Self {
            deployed: true,
            probe: false,
            options: probe::Options::default(),
            kubeconfig: None,
        }
    }
}

pub enum Step {
    Start(Replacement),
    Promote(Confirmation),
    Finish(Confirmation),
    Abort(Confirmation),
    Recover(Recovery),
}

impl Step {
    fn confirmation(&self) -> Option<&Confirmation> {
        match self {
            Self::Promote(given) | Self::Finish(given) | Self::Abort(given) => Some(given),
            Self::Start(_) | Self::Recover(_) => None,
        }
    }
}

pub enum Ending {
    Done(Outcome),
    /// The probe saw a server that is behind, and nothing was changed.
    Refused(Probed),
}

pub fn take(context: &Context, step: &Step, names: &[String]) -> Result<Ending> {
    let mut workspace = Workspace::open(context, context.dry_run)?;
    let project = workspace.issued_project()?;
    let chosen = choose(&workspace, step, names)?;
    let mut moves = Vec::new();
    for name in &chosen {
        let authority = workspace.authorities.get(name)?;
        if let Some(ca) = authority.ca {
            check_clock(context, step, ca)?;
        }
        // One that is already in the target phase stays, which is how an interrupted step resumes.
        moves.extend(target(context, step, &authority)?.map(|phase| (name.clone(), phase)));
    }
    if let Step::Start(new) | Step::Recover(Recovery { new, .. }) = step {
        new.check_names(&chosen)?;
        let is_unmoved = |name: &&CaName| moves.iter().all(|(moved, _)| moved != *name);
        new.check_under_way(
            &workspace,
            &Vec::from_iter(chosen.iter().filter(is_unmoved).cloned()),
        )?;
    }
    let mut notes = Vec::new();
    if let Some(probed) = check_deployed(&workspace, project.as_ref(), step, &moves)? {
        if (probed.findings.iter()).any(|finding| finding.severity == Severity::Error) {
            return Ok(Ending::Refused(probed));
        }
        notes = probed.findings;
    }
    let before = external_keys(&workspace);
    notes.extend(apply(&mut workspace, project.as_ref(), step, &moves)?);
    let work = Work {
        // A rerun moves nothing, and its folders may already be those of the new phase.
        is_deployed: !moves.is_empty() && step.confirmation().is_some_and(|it| it.deployed),
        new: Runbook::default(),
        repeated: runbook(&workspace, project.as_ref(), &chosen)?,
    };
    let mut outcome = workspace.settle(project.as_ref(), work)?;
    outcome.findings.extend(notes);
    if !context.dry_run {
        tell_external_keys(&before, &external_keys(&workspace), &mut outcome);
    }
    Ok(Ending::Done(with_phases(outcome, &chosen)))
}

/// The keys of the trusted generations that are kept outside the store.
fn external_keys(workspace: &Workspace) -> Vec<(CaName, KeyPlace)> {
    let of_ca = |ca: Authority<'_>| {
        let places = ca.keys().filter_map(|key| key.external_place());
        Vec::from_iter(places.map(|place| (ca.name.clone(), place)))
    };
    workspace.authorities.iter().flat_map(of_ca).collect()
}

fn tell_external_keys(
    before: &[(CaName, KeyPlace)],
    after: &[(CaName, KeyPlace)],
    outcome: &mut Outcome,
) {
    for (name, place) in after.iter().filter(|key| !before.contains(key)) {
        outcome.say(format!("The new key of the {name} CA is {place}."));
    }
    for (name, place) in before.iter().filter(|key| !after.contains(key)) {
        outcome.say(format!("The {name} CA no longer uses its key {place}. Delete that key once the nodes have this change."));
    }
}

/// Refuses moves that would cut off nodes which lack the last runbook. Returns the probe's result, if one ran.
fn check_deployed(
    workspace: &Workspace,
    project: Option<&Project>,
    step: &Step,
    moves: &[(CaName, Phase)],
) -> Result<Option<Probed>> {
    let authorities = &workspace.authorities;
    let is_gated = |(name, phase): &&(CaName, Phase)| match phase {
        Phase::Aborted => (authorities.get(name)).is_ok_and(|now| now.phase == Phase::Reverted),
        _ => matches!(phase, Phase::Promoted | Phase::Finished),
    };
    let gated: Vec<_> = moves
        .iter()
        .filter(is_gated)
        .map(|each| each.0.clone())
        .collect();
    let Some(confirmation) = step.confirmation().filter(|_| !gated.is_empty()) else {
        return Ok(None);
    };
    if !confirmation.deployed {
        let cause = "this step cuts off every node on which the last runbook has not been done";
        return Err(Error::new(cause).help("follow `kpki pending`, then add --deployed"));
    }
    let Some(project) = project else {
        return Ok(None);
    };
    let is_last = matches!(step, Step::Finish(_));
    rotation_gate::check(workspace, project, &gated, is_last)?;
    let sight = Sight {
        probe: &confirmation.options,
        kubeconfig: confirmation.kubeconfig.as_deref(),
        parallel: ssh::Client::USUAL_PARALLEL,
        strictness: Strictness::Warn,
    };
    let probe = || rotation_gate::observe(workspace, project, &gated, &sight);
    confirmation.probe.then(probe).transpose()
}

/// Each CA's phase, and the runbook of the last step.
pub fn status(context: &Context, names: &[String]) -> Result<Outcome> {
    let workspace = Workspace::open(context, true)?;
    let chosen = named_or(&workspace, names, |_| true)?;
    let mut outcome = workspace.outcome();
    outcome.is_pending = pending::is_any(&workspace);
    let mut current = named_or(&workspace, &[], |each| each.phase.is_rotating())?;
    // Once none is rotating, the step that ended the rotation may not be deployed yet.
    if current.is_empty()
        && let latest @ Some(_) = workspace.authorities.last_step()
    {
        current = named_or(&workspace, &[], |each| each.since == latest)?;
    }
    current.retain(|name| chosen.contains(name));
    for (name, place) in external_keys(&workspace)
        .iter()
        .filter(|(name, _)| chosen.contains(name))
    {
        outcome.say(format!("The {name} CA has a key {place}."));
    }
    if !current.is_empty()
        && let Some(project) = workspace.issued_project()?
    {
        let runbook = runbook(&workspace, Some(&project), &current)?;
        outcome.runbook = workspace.steps(&runbook, &workspace.issued_plan(&project)?);
    }
    Ok(with_phases(outcome, &chosen))
}

pub(super) fn named_or(
    workspace: &Workspace,
    names: &[String],
    default: impl Fn(&Authority<'_>) -> bool,
) -> Result<Vec<CaName>> {
    let all = &workspace.authorities;
    if names.is_empty() {
        return Ok(all.iter().filter(default).map(|each| each.name).collect());
    }
    let named: Result<BTreeSet<_>> = names.iter().map(|name| all.named(name)).collect();
    Ok(Vec::from_iter(named?))
}

fn is_expired(context: &Context, authority: &Authority<'_>) -> bool {
    authority.not_after().is_some_and(|end| end <= context.now)
}

fn choose(workspace: &Workspace, step: &Step, names: &[String]) -> Result<Vec<CaName>> {
    let due = named_or(workspace, names, |authority| match step {
        Step::Start(_) => true,
        Step::Recover(Recovery { force, .. }) => *force || is_expired(workspace.context, authority),
        _ => authority.phase.is_rotating(),
    })?;
    if !due.is_empty() {
        return Ok(due);
    }
    // The rerun of an interrupted step finds its CAs in the last phase already.
    let latest = workspace.authorities.last_step();
    let (last_phase, cause, help) = match step {
        Step::Recover(_) => (Phase::Recovered, "no CA has expired", START_OR_FORCE),
        Step::Abort(_) => (Phase::Aborted, NO_ROTATION, BEGIN),
        Step::Finish(_) => (Phase::Finished, NO_ROTATION, BEGIN),
        _ => return Err(Error::new(NO_ROTATION).help(BEGIN)),
    };
    let is_resumed = |each: &Authority<'_>| each.since == latest && each.phase == last_phase;
    match named_or(workspace, &[], is_resumed)? {
        resumed if resumed.is_empty() => Err(Error::new(cause).help(help)),
        resumed => Ok(resumed),
    }
}

fn check_clock(context: &Context, step: &Step, ca: &Ca) -> Result<()> {
    if !matches!(step, Step::Recover(_)) {
        ca.check_clock(ca.signer(), context.now)?;
    }
    let (name, rotation) = (&ca.name, &ca.rotation);
    if let (Step::Promote(_), Phase::Started | Phase::Reverted, Some(next)) =
        (step, rotation.phase, &rotation.other)
    {
        let help = format!(
            "set the clock; if it is right, drop the new CA with `kpki ca rotate abort {name}`"
        );
        ca.check_clock(next, context.now)
            .map_err(|error| error.help(help))?;
    }
    Ok(())
}

/// Refuses a step after which the generation that expired at `end` would sign.
fn refuse_expired_signer(
    step: &Step,
    authority: &Authority<'_>,
    end: OffsetDateTime,
) -> Result<()> {
    let (name, end) = (&authority.name, day(end));
    let help = match (step, authority.phase) {
        (Step::Promote(_), Phase::Started) => {
            format!("run `kpki ca rotate start {name}` for another, deploy it, and then promote")
        }
        (Step::Promote(_), Phase::Reverted) => {
            format!("drop it with `kpki ca rotate abort {name} --deployed`, and start again")
        }
        (Step::Abort(_), Phase::Promoted) => {
            format!("there is no way back: run `kpki ca rotate finish {name} --deployed`")
        }
        _ => return Ok(()),
    };
    let is_new = matches!(step, Step::Promote(_));
    let which = if is_new { "new" } else { "old" };
    let cause = format!("the {which} {name} CA expired on {end}, so it cannot sign");
    Err(Error::new(cause).help(help))
}

/// The phase that the step takes a CA to; `None` if it is there already.
fn target(context: &Context, step: &Step, authority: &Authority<'_>) -> Result<Option<Phase>> {
    use Phase::{Aborted, Finished, Promoted, Recovered, Reverted, Started};
    let Authority { name, phase, .. } = authority;
    let refusal =
        |help: &str| Err(Error::new(format!("{name} is {phase}: {}", phase.meaning())).help(help));
    let other = authority.ca.and_then(|ca| ca.rotation.other.as_ref());
    let other_end = other.map(Generation::not_after);
    let other_end = other_end.filter(|end| *end <= context.now);
    other_end.map_or(Ok(()), |end| refuse_expired_signer(step, authority, end))?;
    match (step, *phase) {
        (Step::Recover(Recovery { force, .. }), _) if *force || is_expired(context, authority) => {
            Ok(Some(Recovered))
        }
        (Step::Recover(_), Recovered) => Ok(None),
        (Step::Recover(_), _) => {
            Err(Error::new(format!("{name} has not expired")).help(START_OR_FORCE))
        }
        (Step::Start(_), _) if is_expired(context, authority) => {
            Err(Error::new(format!("the {name} CA has expired"))
                .help("run `kpki ca rotate recover`"))
        }
        (Step::Start(_), Started) if other_end.is_some() => Ok(Some(Started)),
        (Step::Start(_), Started)
        | (Step::Promote(_), Promoted)
        | (Step::Finish(_), Finished)
        | (Step::Abort(_), Aborted) => Ok(None),
        (Step::Start(_), Promoted | Reverted) => {
            refusal("finish or abort that rotation first, or name other CAs")
        }
        (Step::Start(_), _) => Ok(Some(Started)),
        (Step::Promote(_), Started | Reverted) => Ok(Some(Promoted)),
        (Step::Finish(_), Promoted) => Ok(Some(Finished)),
        (Step::Finish(_), Started | Reverted) => {
            refusal("promote it first, or name the CAs to finish")
        }
        (Step::Abort(_), Started) => Ok(Some(Aborted)),
        // A rerun with the flag could otherwise take both steps with no deploy between them.
        (Step::Abort(Confirmation { deployed: true, .. }), Promoted) => {
            refusal("abort takes two deploys from here: first run it without --deployed")
        }
        (Step::Abort(_), Promoted) => Ok(Some(Reverted)),
        (Step::Abort(confirmation), Reverted) => Ok(confirmation.deployed.then_some(Aborted)),
        _ => refusal("begin a rotation with `kpki ca rotate start`"),
    }
}

fn apply(
    workspace: &mut Workspace,
    project: Option<&Project>,
    step: &Step,
    moves: &[(CaName, Phase)],
) -> Result<Vec<Finding>> {
    let Context { now, dry_run, .. } = *workspace.context;
    let (mut successors, mut warnings) = (Vec::new(), Vec::new());
    // A dry run's CAs are not signed by the parent, so they lack its restrictions.
    let mut compares_restrictions = true;
    if let Step::Start(new) | Step::Recover(Recovery { new, .. }) = step {
        let names = Vec::from_iter(moves.iter().map(|(name, _)| name.clone()));
        successors = new.successors(workspace, project, &names)?;
        compares_restrictions = !(dry_run && new.ca.parent.is_given());
    }
    let mut successors = successors.into_iter();
    for (name, phase) in moves {
        let new = successors.next();
        if let (Some(Successor::Ca(new)), true) = (&new, compares_restrictions) {
            let old = workspace.authorities.ca(name)?.certificate();
            warnings.extend(restrictions::dropped(name, old, &new.certificate));
        }
        if *phase == Phase::Finished && !dry_run {
            check_key_before_deleting_other(workspace, name)?;
        }
        workspace.authorities.enter(name, *phase, new, now);
        // This is the last moment at which a lost key costs nothing.
        if *phase != Phase::Started && !dry_run {
            workspace.authorities.get(name)?.signer.check()?;
        }
    }
    Ok(warnings)
}

/// The last key file of a CA must not go while the key outside the store that replaces it is lost.
fn check_key_before_deleting_other(workspace: &Workspace, name: &CaName) -> Result<()> {
    let Authority { signer, other, .. } = workspace.authorities.get(name)?;
    if signer.external_place().is_some() && other.is_some_and(|key| key.external_place().is_none())
    {
        signer.unlock(&workspace.context.secrets)?;
    }
    Ok(())
}

/// All that the CAs' present phases ask of the cluster, whether or not this run wrote the files.
fn runbook(workspace: &Workspace, project: Option<&Project>, names: &[CaName]) -> Result<Runbook> {
    let Some(project) = project else {
        return Ok(Runbook::default());
    };
    let authorities = &workspace.authorities;
    let plan = workspace.issued_plan(project)?;
    let mut changes = Vec::new();
    for name in names {
        let phase = authorities.get(name)?.phase;
        changes.push((name.clone(), TrustChange::of_step(phase)));
    }
    Runbook::of_trust_changes(&changes, &plan, &authorities.served(plan.principals()))
}

/// Adds the phase of each chosen CA, and the command for the next step.
fn with_phases(mut outcome: Outcome, chosen: &[CaName]) -> Outcome {
    let all = || outcome.authorities.iter();
    let own = || all().filter(|each| chosen.contains(&each.name));
    let phases = own().map(|each| Message::Phase(each.name.clone(), each.phase));
    let phases = phases.collect();
    let steps = [
        (Phase::Reverted, "abort"),
        (Phase::Started, "promote"),
        (Phase::Promoted, "finish"),
    ];
    outcome.next = steps.into_iter().find_map(|(phase, verb)| {
        let due = || own().filter(|each| each.phase == phase);
        due().next()?;
        let is_all = due().count() == all().filter(|each| each.phase.is_rotating()).count();
        let named = due().filter(|_| !is_all);
        let names: String = named.map(|each| format!(" {}", each.name)).collect();
        Some(format!("kpki ca rotate {verb}{names} --deployed --probe"))
    });
    outcome.after(phases)
}
