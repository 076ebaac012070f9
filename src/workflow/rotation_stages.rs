//! What is left of a `ca rotate run`. The CAs' phases and the record of deliveries say where an earlier run
//! stopped. Only its last gate needs a record of its own.

use time::{Duration, OffsetDateTime};

use super::deploy::issued;
use super::rotation::named_or;
use super::{Context, Workspace};
use crate::authority::Phase;
use crate::deploy::{StepResult, StepStatus};
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::project::{put_record, read_record};
use crate::runbook::Task;
use crate::wording::listed;

const LAST_GATE: &str = "last-gate.json";
/// A later run is meant as a new rotation, and must not end as the rerun of an old one.
const LAST_GATE_LIFE: Duration = Duration::DAY;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    Start,
    Promote,
    Finish,
    End,
}

pub struct Stages {
    /// The CAs of this run.
    pub names: Vec<CaName>,
    /// Each stage that is left, with the CAs that take it.
    pub due: Vec<(Stage, Vec<CaName>)>,
}

impl Stages {
    /// A CA that is rotating already is taken on from its phase.
    pub fn left(context: &Context, given: &[String]) -> Result<Self> {
        let workspace = Workspace::open(context, true)?;
        let (authorities, named) = (
            &workspace.authorities,
            named_or(&workspace, given, |_| true)?,
        );
        let in_phase = |names: &[CaName], is_meant: fn(Phase) -> bool| {
            let is_meant =
                |name: &&CaName| authorities.get(name).is_ok_and(|it| is_meant(it.phase));
            Vec::from_iter(names.iter().filter(is_meant).cloned())
        };
        if let Some(name) = in_phase(&named, |phase| phase == Phase::Reverted).first() {
            let help = "deploy, and end that with `kpki ca rotate abort --deployed --probe`";
            return Err(Error::new(format!("the rotation of {name} is being aborted")).help(help));
        }
        let rotating = in_phase(&named, Phase::is_rotating);
        let mut finished = in_phase(&named, |phase| phase == Phase::Finished);
        let last_step = authorities.last_step();
        finished.retain(|name| authorities.get(name).is_ok_and(|it| it.since == last_step));
        let is_resumed =
            is_undeployed(&workspace, &finished)? && (given.is_empty() || finished == named);
        let names = match rotating.is_empty() {
            true if is_resumed => {
                let due = vec![(Stage::End, Vec::new())];
                return Ok(Self {
                    names: finished,
                    due,
                });
            }
            false if given.is_empty() => rotating,
            _ => named,
        };
        let mut due = vec![
            (Stage::Start, in_phase(&names, |phase| !phase.is_rotating())),
            (
                Stage::Promote,
                in_phase(&names, |phase| phase != Phase::Promoted),
            ),
            (Stage::Finish, names.clone()),
            (Stage::End, names.clone()),
        ];
        due.retain(|(_, names)| !names.is_empty());
        Ok(Self { names, due })
    }

    /// The CAs whose new keys this run makes.
    pub fn unstarted(&self) -> &[CaName] {
        match self.due.first() {
            Some((Stage::Start, names)) => names,
            _ => &[],
        }
    }

    pub fn under_way(&self) -> Vec<CaName> {
        let is_started = |name: &&CaName| !self.unstarted().contains(name);
        self.names.iter().filter(is_started).cloned().collect()
    }

    pub fn planned(&self, start_options: &[String]) -> Vec<StepResult> {
        let step = |(stage, names): &(Stage, Vec<CaName>)| {
            let (id, mut text) = stage.describe(names);
            if *stage == Stage::Start && !start_options.is_empty() {
                text += &format!(" It uses {}.", start_options.join(" "));
            }
            text += " Deploy that, and ask you about the clients that the store does not write.";
            let status = StepStatus::Planned;
            StepResult { id, status, text }
        };
        let stages = self.due.iter().filter(|(stage, _)| *stage != Stage::End);
        stages.map(step).collect()
    }
}

/// Whether the cluster still lacks a part of the `finish` of these CAs, or its last gate was not passed.
fn is_undeployed(workspace: &Workspace, finished: &[CaName]) -> Result<bool> {
    const OF_FINISH: [Task; 4] = [
        Task::AuthenticationConfigMap,
        Task::ClusterInfo,
        Task::ManualKubeconfigs,
        Task::ExtensionApiServers,
    ];
    let project = issued(workspace)?;
    let (plan, deliveries) = (
        workspace.issued_plan(&project)?,
        workspace.deliveries(&project)?,
    );
    let present = workspace.present(&plan);
    let pending = deliveries.pending(present, None)?;
    let last_gate: Option<i64> = read_record(workspace.store(), LAST_GATE)?;
    let oldest = (workspace.context.now - LAST_GATE_LIFE).unix_timestamp();
    Ok(!finished.is_empty()
        && (last_gate.is_some_and(|time| time > oldest)
            || OF_FINISH.iter().any(|task| pending.has(task))
            || deliveries.lacks_trust(present, finished)?))
}

/// Nothing is pending at the last gate, so without this a rerun would begin another rotation.
pub fn note_last_gate(context: &Context, since: Option<OffsetDateTime>) -> Result<()> {
    Workspace::open(context, false)?.commit(|transaction| match since {
        Some(time) => put_record(transaction, LAST_GATE, &time.unix_timestamp()),
        None => {
            transaction.clear_record_when_done(LAST_GATE);
            Ok(())
        }
    })
}

impl Stage {
    pub fn describe(self, names: &[CaName]) -> (String, String) {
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
