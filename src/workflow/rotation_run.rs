//! `ca rotate run`: start, deploy, promote, deploy, finish, deploy.

use super::deploy::{Deployed, Deployer, Operator, Options, issued};
use super::rotation::{self, Confirmation, Ending, Step};
use super::rotation_gate::{self, Sight};
use super::rotation_stages::{Stage, Stages, note_last_gate};
use super::successors::Replacement;
use super::{Context, Workspace};
use crate::deploy::{Choice, StepResult, StepStatus, Strictness, poll};
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::identity::CaName;
use crate::probe;
use crate::store::Store;
use crate::wording::listed;

#[derive(clap::Args)]
pub struct Request {
    #[command(flatten)]
    pub deploy: Options,
    #[command(flatten)]
    new: Replacement,
    #[command(flatten)]
    kubelets: probe::KubeletPort,
}

pub fn run(
    context: &Context,
    request: Request,
    names: &[String],
    operator: &dyn Operator,
) -> Result<Deployed> {
    let Request {
        deploy: options,
        new,
        kubelets,
    } = request;
    if !options.node.is_empty() {
        return Err(Error::new("each phase of a rotation must reach every node")
            .help("leave --node out, or run `kpki deploy --node NAME` first"));
    }
    let _lock = (!context.dry_run)
        .then(|| Store::lock_for_deploy(&context.store))
        .transpose()?;
    let stages = Stages::left(context, names)?;
    new.check_under_way(&Workspace::open(context, true)?, &stages.under_way())?;
    let (start_options, start) = (new.repeated(), Step::Start(new));
    if let [_, ..] = stages.unstarted() {
        // Refuses, before anything is deployed, what `start` would refuse.
        let dry_run = Context {
            dry_run: true,
            ..context.at_present()
        };
        rotation::take(&dry_run, &start, &words(stages.unstarted()))?;
    }
    let deployer = Deployer {
        context,
        options: &options,
        operator,
        choice: choice(context, &stages.names)?,
    };
    let mut deployed = deployer.run(&stages.planned(&start_options), true)?;
    if context.dry_run {
        return Ok(deployed);
    }
    let probe = probe::Options::with_kubelets(kubelets);
    for (stage, chosen) in &stages.due {
        if !may_take(*stage, &stages.names, &deployer, &probe, &mut deployed)? {
            let mut arguments = words(&stages.names);
            arguments.extend(start_options.into_iter().filter(|_| *stage == Stage::Start));
            let next = format!("kpki ca rotate run {}", arguments.join(" "));
            deployed.go_on_with(&next, &options);
            return Ok(deployed);
        }
        let step = match stage {
            Stage::Start => &start,
            Stage::Promote => &Step::Promote(Confirmation::observed()),
            Stage::Finish => &Step::Finish(Confirmation::observed()),
            Stage::End => break,
        };
        take(*stage, step, chosen, &deployer, &mut deployed)?;
    }
    note_last_gate(context, None)?;
    let names = listed(&stages.names);
    (deployed.messages).push(format!("The rotation of {names} is complete."));
    Ok(deployed)
}

/// Whether the last deploy is complete, the gate is open, and the operator agrees.
fn may_take(
    stage: Stage,
    names: &[CaName],
    deployer: &Deployer<'_>,
    probe: &probe::Options,
    deployed: &mut Deployed,
) -> Result<bool> {
    let Deployer {
        context,
        options,
        operator,
        ..
    } = *deployer;
    if deployed.is_complete() {
        note_last_gate(context, (stage == Stage::End).then_some(context.now))?;
        operator.tell(match deployer.choice {
            Choice::Secrets => "Checking the workloads' Secrets, each caBundle and the ConfigMaps.",
            _ => "Checking the nodes' files and processes, the servers' handshakes, the leases and the ConfigMaps.",
        });
        let sight = Sight {
            probe,
            kubeconfig: options.kubeconfig.as_deref(),
            parallel: options.parallel.get(),
            strictness: Strictness::Refuse,
        };
        deployed.findings = pass_gate(context, names, &sight, options)?;
    }
    let question = "The next step deletes the old keys, and cannot be undone. Go on?";
    deployed.is_paused =
        stage == Stage::Finish && deployed.is_complete() && !operator.is_sure(question);
    Ok(deployed.is_complete())
}

/// Takes the step in the store, and deploys it.
fn take(
    stage: Stage,
    step: &Step,
    names: &[CaName],
    deployer: &Deployer<'_>,
    deployed: &mut Deployed,
) -> Result<()> {
    let (id, text) = stage.describe(names);
    deployer.operator.tell(&text);
    let context = deployer.context.at_present();
    if let Ending::Done(outcome) = rotation::take(&context, step, &words(names))? {
        deployed.messages.extend(outcome.sentences());
    }
    let status = StepStatus::Done;
    deployed.steps.push(StepResult { id, status, text });
    deployed.append(deployer.run(&[], false)?);
    Ok(())
}

fn choice(context: &Context, names: &[CaName]) -> Result<Choice<'static>> {
    let workspace = Workspace::open(context, true)?;
    let project = issued(&workspace)?;
    Ok(Choice::for_rotation(
        &workspace.issued_plan(&project)?,
        names,
    ))
}

/// Its errors, if any are left when the time is up. Much of the cluster follows a change within a minute.
fn pass_gate(
    context: &Context,
    names: &[CaName],
    sight: &Sight<'_>,
    options: &Options,
) -> Result<Vec<Finding>> {
    let errors = || {
        let context = context.at_present();
        let workspace = Workspace::open(&context, true)?;
        let mut findings =
            rotation_gate::observe(&workspace, &workspace.project()?, names, sight)?.findings;
        findings.retain(|finding| finding.severity == Severity::Error);
        Ok(findings)
    };
    poll(
        options.timeout.duration().unsigned_abs(),
        errors,
        |errors| errors.iter().flatten().next().is_none(),
    )
}

fn words(names: &[CaName]) -> Vec<String> {
    names.iter().map(CaName::to_string).collect()
}
