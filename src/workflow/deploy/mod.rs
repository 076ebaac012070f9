//! `deploy`: does what `pending` lists. It goes by the inventory as last issued from, apart from its `ssh` keys.

mod deployed;
mod options;

use std::collections::HashMap;

pub use self::deployed::Deployed;
pub use self::options::{EVERY_STEP, Options};

use self::options::RESTART_WORKLOADS;
use crate::authority::Authorities;
use crate::delivery::{Delivery, TrustState};
use crate::deploy::{self, Access, Choice, Goal, Notice, Rollout, StepResult, StepStatus};
use crate::error::{Error, Result};
use crate::finding::{Finding, Severity};
use crate::principal::{NodeName, Principal};
use crate::project::Project;
use crate::runbook::{Runbook, Step, Task};
use crate::store::Store;
use crate::wording::listed;
use crate::workflow::converge::Work;
use crate::workflow::{Context, Selection, Workspace, pending, revoke, verify};

pub trait Operator: deploy::Operator {
    /// Shows the plan, and says whether to go on.
    fn agrees(&self, plan: &Deployed) -> Result<bool>;
    /// Whether to take a step of the plan that cannot be undone.
    fn is_sure(&self, question: &str) -> bool;
}

/// `compares_all` also looks at the nodes and Secrets for which nothing is pending.
pub fn deploy(
    context: &Context,
    options: &Options,
    compares_all: bool,
    operator: &dyn Operator,
) -> Result<Deployed> {
    let _lock = (!context.dry_run)
        .then(|| Store::lock_for_deploy(&context.store))
        .transpose()?;
    let mut deployed = Deployer {
        context,
        options,
        operator,
        choice: match (compares_all, options.restart_workloads) {
            (true, _) => Choice::All,
            // The pods of a Secret that an earlier deploy applied are no pending work.
            (false, true) => Choice::Secrets,
            (false, false) => Choice::Pending,
        },
    }
    .run(&[], true)?;
    if !deployed.is_complete() {
        let all = if compares_all { " --all" } else { "" };
        deployed.go_on_with(&format!("kpki deploy{all}"), options);
    }
    Ok(deployed)
}

pub(super) struct Deployer<'a> {
    pub context: &'a Context,
    pub options: &'a Options,
    pub operator: &'a dyn Operator,
    /// Unless the options name nodes.
    pub choice: Choice<'static>,
}

/// What is read from the store before it is unlocked.
struct StoreSnapshot<'a> {
    goal: Goal<'a>,
    access: Access,
    steps: Vec<Step>,
    deliveries: HashMap<Principal, Delivery>,
}

impl Deployer<'_> {
    /// Two steps change the store, and so the work that is left. `later` are the steps of a rotation, for the plan.
    pub fn run(&self, later: &[StepResult], asks: bool) -> Result<Deployed> {
        let mut deployed = self.round(later, asks)?;
        let is_revoked =
            |step: &StepResult| step.id == Task::Revoke.id() && step.status == StepStatus::Done;
        if deployed.steps.iter().any(is_revoked) {
            deployed.append(self.round(&[], asks)?);
        }
        if let ([step], false) = (
            &deployed.runbook[..],
            self.context.dry_run || deployed.is_declined,
        ) && step.task == Task::FormerEndpoint
            && deployed.findings.is_empty()
        {
            deployed.steps.push(StepResult::done(&step.task));
            let context = self.context.at_present();
            let mut workspace = Workspace::open(&context, false)?;
            let project = Project::as_issued(workspace.store())?;
            workspace.settle(project.as_ref(), Work::default())?;
            drop(workspace);
            deployed.append(self.round(&[], false)?);
        }
        Ok(deployed)
    }

    fn round(&self, later: &[StepResult], asks: bool) -> Result<Deployed> {
        let (context, options) = (&self.context.at_present(), self.options);
        let mut deployed = Deployed {
            dry_run: context.dry_run,
            findings: store_errors(context)?,
            ..Deployed::default()
        };
        if !deployed.findings.is_empty() {
            deployed
                .messages
                .push("The store does not verify, so nothing was deployed.".to_owned());
            return Ok(deployed);
        }
        let workspace = Workspace::open(context, true)?;
        let authorities = Authorities::load(workspace.store())?;
        let read = self.read(&workspace, &authorities)?;
        let orphans =
            workspace.orphans(&workspace.issued_plan(&workspace.project()?)?.principals())?;
        drop(workspace);

        let (goal, access, steps) = (&read.goal, &read.access, &read.steps);
        let rollout = Rollout::prepare(goal, access, steps, self.operator, options.settings())?;
        deployed.nodes = rollout.planned_nodes();
        deployed.steps = rollout.planned_steps();
        deployed.steps.extend_from_slice(later);
        deployed.messages = rollout.warnings(!later.is_empty() && self.choice == Choice::All);
        let is_idle = deployed.steps.is_empty() && deployed.nodes.is_empty();
        deployed.is_declined =
            !context.dry_run && !is_idle && asks && !self.operator.agrees(&deployed)?;
        if !context.dry_run && !deployed.is_declined {
            deployed = self.carry_out(context, rollout, &read, &authorities)?;
        }
        if !orphans.is_empty() {
            let text = format!(
                "To take these out of the cluster, which the inventory no longer lists, run `kpki issue --prune` and deploy: {}.",
                listed(orphans)
            );
            deployed.messages.push(context.invocation.complete(&text));
        }
        let selection = Selection {
            nodes: options.node.clone(),
            ..Selection::default()
        };
        deployed.runbook = pending::pending(context, &selection, false)?.runbook;
        Ok(deployed)
    }

    /// A revocation changes the store, so it takes a round of its own before any node is touched.
    fn carry_out(
        &self,
        context: &Context,
        mut rollout: Rollout<'_>,
        read: &StoreSnapshot<'_>,
        authorities: &Authorities,
    ) -> Result<Deployed> {
        let mut deployed = Deployed::default();
        let revocation = read.steps.iter().find(|step| step.task == Task::Revoke);
        if let Some(step) = revocation.filter(|_| self.options.node.is_empty()) {
            revoke::revoke(context, &revoke::Request::of(&step.principals))?;
            deployed.steps.push(StepResult::done(&step.task));
            return Ok(deployed);
        }
        let trust = TrustState::of(authorities);
        rollout.run(&|left, principals| {
            let delivered = principals.iter().filter_map(|it| read.deliveries.get(it));
            let runbooks = (read.goal.runbook(), left);
            record(context, &trust, runbooks, &Vec::from_iter(delivered))
        })?;
        let notices = rollout.notices.iter();
        deployed.messages = notices.map(|it| self.with_command(it)).collect();
        (deployed.nodes, deployed.steps) = rollout.into_results();
        Ok(deployed)
    }

    fn with_command(&self, notice: &Notice) -> String {
        let (text, option) = match notice {
            Notice::OldPods(text) if self.options.restart_workloads => return text.clone(),
            Notice::OldPods(text) => (format!("{text} Run"), RESTART_WORKLOADS),
            Notice::Unverified(text) => (format!("{text} Then run"), "--all"),
        };
        let command = self.options.repeated(&format!("kpki deploy {option}"));
        format!("{text} `{}`.", self.context.invocation.complete(&command))
    }

    fn read<'a>(
        &self,
        workspace: &Workspace,
        authorities: &'a Authorities,
    ) -> Result<StoreSnapshot<'a>> {
        let (context, options) = (self.context, self.options);
        let project = issued(workspace)?;
        let (plan, logins) = (
            workspace.issued_plan(&project)?,
            workspace.project()?.inventory,
        );
        let (present, record) = (workspace.present(&plan), workspace.deliveries(&project)?);
        let named = options
            .node
            .iter()
            .map(|name| Ok(plan.node_named(name)?.name.clone()));
        let named: Vec<NodeName> = named.collect::<Result<_>>()?;
        let choice = match &named[..] {
            [] => self.choice,
            named => Choice::Named(named),
        };
        let goal = Goal::read(
            present,
            &record,
            (context.catalog, authorities),
            &logins,
            choice,
        )?;
        Ok(StoreSnapshot {
            access: Access::new(
                present,
                &logins,
                &context.ssh,
                options.kubeconfig.as_deref(),
            )?,
            steps: workspace.steps(goal.runbook(), &plan),
            deliveries: record.deliveries(present, goal.runbook())?,
            goal,
        })
    }
}

pub(super) fn issued(workspace: &Workspace) -> Result<Project> {
    let nothing = || {
        Error::new("nothing was issued yet")
            .in_file(workspace.store().root())
            .help("run `kpki issue`")
    };
    Project::as_issued(workspace.store())?.ok_or_else(nothing)
}

fn store_errors(context: &Context) -> Result<Vec<Finding>> {
    let request = verify::Request {
        paths: Vec::new(),
        deployed: false,
        node: None,
        at: context.now,
        expiring: None,
    };
    let mut findings = verify::verify(context, &request)?.checked.findings;
    findings.retain(|finding| finding.severity == Severity::Error);
    Ok(findings)
}

/// `runbooks` are the one that was planned, and what is left of it.
fn record(
    context: &Context,
    trust: &TrustState,
    runbooks: (&Runbook, &Runbook),
    delivered: &[&Delivery],
) -> Result<()> {
    let workspace = Workspace::open(context, false)?;
    if TrustState::of(&workspace.authorities) != *trust {
        return Err(Error::new(
            "another command has changed a CA during this deploy, so it has stopped",
        )
        .help("run `kpki deploy` again"));
    }
    let project = issued(&workspace)?;
    let (plan, mut deliveries) = (
        workspace.issued_plan(&project)?,
        workspace.deliveries(&project)?,
    );
    deliveries.record_progress(workspace.present(&plan), runbooks.0, runbooks.1, delivered);
    workspace.commit(|transaction| deliveries.save(project.state.clone(), transaction))
}
