//! `ca rotate run`: start, deploy, promote, deploy, finish, deploy. The CAs' phases and the record of deliveries
//! say where an earlier run stopped. Only its last gate needs a record of its own.

use time::{Duration, OffsetDateTime};

use super::deploy::{Deployed, Deployer, Operator, Options, issued};
use super::rotation::{self, Confirmation, Ending, Step, named_or};
use super::rotation_gate::{self, Sight};
use super::successors::Replacement;
use super::{Context, Workspace};
use crate::authority::Phase;
use crate::deploy::{Choice, StepResult, StepStatus, Strictness, poll};
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::identity::CaName;
use crate::probe;
use crate::project::{put_record, read_record};
use crate::runbook::Task;
use crate::store::Store;
use crate::wording::listed;

const LAST_GATE: &str = "last-gate.json";
/// A later run is meant as a new rotation, and must not end as the rerun of an old one.
const LAST_GATE_LIFE: Duration = Duration::DAY;

#[derive(clap::Args)]
pub struct Request {
    #[command(flatten)]
    pub deploy: Options,
    #[command(flatten)]
    new: Replacement,
    #[command(flatten)]
    kubelets: probe::KubeletPort,
}

/// A stage, with the CAs that take it.
type Due = (Stage, Vec<CaName>);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Start,
    Promote,
    Finish,
    End,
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
    let (names, mut stages) = choose(context, names)?;
    let unstarted = stages.first().filter(|(stage, _)| *stage == Stage::Start);
    let is_under_way = |name: &&CaName| unstarted.is_none_or(|(_, names)| !names.contains(name));
    let under_way = Vec::from_iter(names.iter().filter(is_under_way).cloned());
    new.check_under_way(&Workspace::open(context, true)?, &under_way)?;
    let start_options = new.repeated();
    let start = Step::Start(new);
    if stages[0].0 == Stage::Start {
        // Refuses, before anything is deployed, what `start` would refuse.
        rotation::take(
            &Context {
                dry_run: true,
                ..context.at_present()
            },
            &start,
            &words(&stages[0].1),
        )?;
    }
    let deployer = Deployer {
        context,
        options: &options,
        operator,
        choice: choice(context, &names)?,
    };
    let mut deployed = deployer.run(&planned(&stages, &start_options), true)?;
    let probe = probe::Options::with_kubelets(kubelets);
    let sight = Sight {
        probe: &probe,
        kubeconfig: options.kubeconfig.as_deref(),
        parallel: options.parallel.get(),
        strictness: Strictness::Refuse,
    };
    for (stage, chosen) in stages.drain(..).filter(|_| !context.dry_run) {
        if deployed.is_complete() {
            note_last_gate(context, (stage == Stage::End).then_some(context.now))?;
            operator.tell(match deployer.choice {
                Choice::Secrets => "Checking the workloads' Secrets, each caBundle and the ConfigMaps.",
                _ => "Checking the nodes' files and processes, the servers' handshakes, the leases and the ConfigMaps.",
            });
            deployed.findings = pass_gate(context, &names, &sight, &options)?;
        }
        let question = "The next step deletes the old keys, and cannot be undone. Go on?";
        deployed.is_paused =
            stage == Stage::Finish && deployed.is_complete() && !operator.is_sure(question);
        if !deployed.is_complete() {
            let mut arguments = words(&names);
            arguments.extend(start_options.into_iter().filter(|_| stage == Stage::Start));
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
        let (id, text) = stage.describe(&chosen);
        operator.tell(&text);
        if let Ending::Done(outcome) = rotation::take(&context.at_present(), step, &words(&chosen))?
        {
            deployed.messages.extend(outcome.sentences());
        }
        deployed.steps.push(StepResult {
            id,
            status: StepStatus::Done,
            text,
        });
        deployed.append(deployer.run(&[], false)?);
    }
    if !context.dry_run {
        note_last_gate(context, None)?;
        deployed
            .messages
            .push(format!("The rotation of {} is complete.", listed(&names)));
    }
    Ok(deployed)
}

fn choice(context: &Context, names: &[CaName]) -> Result<Choice<'static>> {
    let workspace = Workspace::open(context, true)?;
    let project = issued(&workspace)?;
    Ok(Choice::for_rotation(
        &workspace.issued_plan(&project)?,
        names,
    ))
}

/// The CAs of this run, and the stages that are left. One that is rotating already is taken on from its phase.
fn choose(context: &Context, names: &[String]) -> Result<(Vec<CaName>, Vec<Due>)> {
    let workspace = Workspace::open(context, true)?;
    let (authorities, project) = (&workspace.authorities, issued(&workspace)?);
    let named = named_or(&workspace, names, |_| true)?;
    let in_phase = |is_meant: &dyn Fn(Phase) -> bool| {
        let is_meant = |name: &&CaName| authorities.get(name).is_ok_and(|it| is_meant(it.phase));
        Vec::from_iter(named.iter().filter(is_meant).cloned())
    };
    if let Some(name) = in_phase(&|phase| phase == Phase::Reverted).first() {
        let help = "deploy, and end that with `kpki ca rotate abort --deployed --probe`";
        return Err(Error::new(format!("the rotation of {name} is being aborted")).help(help));
    }
    let (rotating, mut finished) = (
        in_phase(&Phase::is_rotating),
        in_phase(&|phase| phase == Phase::Finished),
    );
    finished.retain(|name| {
        authorities
            .get(name)
            .is_ok_and(|it| it.since == authorities.last_step())
    });
    let (plan, deliveries) = (
        workspace.issued_plan(&project)?,
        workspace.deliveries(&project)?,
    );
    let (present, pending) = (
        workspace.present(&plan),
        deliveries.pending(workspace.present(&plan), None)?,
    );
    let of_finish = [
        Task::AuthenticationConfigMap,
        Task::ClusterInfo,
        Task::ManualKubeconfigs,
        Task::ExtensionApiServers,
    ];
    let last_gate: Option<i64> = read_record(workspace.store(), LAST_GATE)?;
    let is_at_last_gate =
        last_gate.is_some_and(|time| time > (context.now - LAST_GATE_LIFE).unix_timestamp());
    let is_unfinished = !finished.is_empty()
        && (is_at_last_gate
            || of_finish.iter().any(|task| pending.has(task))
            || deliveries.lacks_trust(present, &finished)?);
    let chosen = match (
        rotating.is_empty(),
        is_unfinished && (names.is_empty() || finished == named),
    ) {
        (true, true) => return Ok((finished, vec![(Stage::End, Vec::new())])),
        (false, _) if names.is_empty() => rotating,
        _ => named.clone(),
    };
    let among = |is_meant: &dyn Fn(Phase) -> bool| {
        Vec::from_iter(
            in_phase(is_meant)
                .into_iter()
                .filter(|name| chosen.contains(name)),
        )
    };
    let stages = [
        (Stage::Start, among(&|phase| !phase.is_rotating())),
        (Stage::Promote, among(&|phase| phase != Phase::Promoted)),
        (Stage::Finish, chosen.clone()),
        (Stage::End, chosen.clone()),
    ];
    Ok((
        chosen,
        stages
            .into_iter()
            .filter(|(_, names)| !names.is_empty())
            .collect(),
    ))
}

/// Nothing is pending at the last gate, so without this a rerun would begin another rotation.
fn note_last_gate(context: &Context, since: Option<OffsetDateTime>) -> Result<()> {
    Workspace::open(context, false)?.commit(|transaction| match since {
        Some(time) => put_record(transaction, LAST_GATE, &time.unix_timestamp()),
        None => {
            transaction.clear_record_when_done(LAST_GATE);
            Ok(())
        }
    })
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

fn planned(stages: &[Due], start_options: &[String]) -> Vec<StepResult> {
    let stages = stages.iter().filter(|(stage, _)| *stage != Stage::End);
    let step = |(stage, names): &Due| {
        let (id, text) = stage.describe(names);
        let options = match stage {
            Stage::Start if !start_options.is_empty() => {
                format!(" It uses {}.", start_options.join(" "))
            }
            _ => String::new(),
        };
        let text = format!(
            "{text}{options} Deploy that, and ask you about the clients that the store does not write."
        );
        StepResult {
            id,
            status: StepStatus::Planned,
            text,
        }
    };
    stages.map(step).collect()
}

impl Stage {
    fn describe(self, names: &[CaName]) -> (String, String) {
        let (id, what) = match self {
            Self::Start => (
                "start",
                "make new keys, and have every node trust both the old and the new",
            ),
            Self::Promote => (
                "promote",
                "let the new keys sign, and give every node new certificates",
            ),
            Self::Finish | Self::End => (
                "finish",
                "delete the old keys for good, and have no node trust them",
            ),
        };
        (
            id.to_owned(),
            format!("Step {id} for {}: {what}.", listed(names)),
        )
    }
}

fn words(names: &[CaName]) -> Vec<String> {
    names.iter().map(CaName::to_string).collect()
}
