//! What `repair` changed, what must restart, and what it could not mend.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use super::screen::{BOLD, DIM, GOOD, Screen, style_of};
use super::{findings, verdict};
use crate::catalog::name_of;
use crate::finding::Severity;
use crate::repair::restart::{Need, Outcome};
use crate::wording::{counted, day, listed};
use crate::workflow::repair::{Answer, Repaired, RestartReport};

/// The part that is known before anything restarts.
pub fn changes(repaired: &Repaired) -> Screen {
    let mut screen = Screen::default();
    if repaired.dry_run {
        screen.heading("Dry run: nothing is written.");
    }
    let files = repaired
        .changes
        .iter()
        .into_group_map_by(|change| &change.path);
    for (path, changes) in files.iter().sorted_by_key(|(path, _)| *path) {
        screen.heading(path.display());
        for change in changes {
            let because = if change.rule.is_some() {
                "because"
            } else {
                "for"
            };
            screen.part(GOOD, format_args!("  {}", change.action));
            screen
                .part(DIM, format_args!(" ({because} {})", change.reason))
                .line("");
        }
    }
    screen.gap();
    let count = counted(files.len(), "file");
    screen.line(
        match (files.len(), repaired.dry_run, &repaired.backups[..]) {
            (0, ..) => "No file was changed.".to_owned(),
            (_, true, _) => format!("{count} would change."),
            (_, _, []) => format!("Changed {count}."),
            (_, _, backups) => {
                let backups = listed(backups.iter().map(|path| path.display()));
                format!(
                    "Changed {count}. The old ones are in {backups}, and --undo puts them back."
                )
            }
        },
    );
    screen
}

pub fn rest(repaired: &Repaired) -> Screen {
    let mut screen = Screen::default();
    let (tried, left): (Vec<_>, Vec<_>) = repaired
        .restarts
        .iter()
        .partition(|one| one.outcome.is_some());
    if !tried.is_empty() {
        screen.line("");
    }
    for restart in &tried {
        show_outcome(&mut screen, restart);
    }
    let is_undone =
        |one: &&RestartReport| matches!(one.outcome, Some(Outcome::Failed(_) | Outcome::NotTried));
    let (passive, due): (Vec<_>, Vec<_>) = (tried.into_iter().filter(is_undone).chain(left))
        .partition(|one| matches!(one.need, Need::Reload | Need::Recreate));
    show_due(&mut screen, &due, &passive, repaired.is_undo);
    for (index, step) in repaired.steps.iter().enumerate() {
        if index == 0 {
            screen.line("");
            screen.heading("Also to do:");
        }
        screen.line(format_args!("  - {}", step.text));
        step.commands
            .iter()
            .for_each(|command| screen.line(format_args!("      {command}")));
    }
    for refusal in &repaired.refusals {
        screen.line("");
        screen.part(style_of(Severity::Error), "not done");
        screen.heading(format_args!(": {} for {}", refusal.option, refusal.place));
        refusal
            .place
            .at
            .iter()
            .for_each(|at| screen.detail("at", at));
        screen.detail("why", &refusal.obstacle);
    }
    if let Some(verdict) = &repaired.verdict {
        screen.line("");
        screen.heading(if repaired.dry_run {
            "Afterwards, verify would report:"
        } else {
            "Verified again:"
        });
        screen.append(verdict::text(verdict));
    }
    show_failure(&mut screen, repaired);
    screen
}

/// It comes last, so that the output does not end in "0 errors".
fn show_failure(screen: &mut Screen, repaired: &Repaired) {
    let failure = repaired.restarts.iter().find_map(|one| match &one.outcome {
        Some(Outcome::Failed(why)) => Some((one, why)),
        _ => None,
    });
    let Some((restart, why)) = failure else {
        return;
    };
    screen.line("");
    screen.part(style_of(Severity::Error), "error");
    screen.line(format_args!(
        ": the restarts stopped at {}: {why}.",
        named(restart)
    ));
    let quorum = restart
        .needs_quorum
        .then_some("It is healthy only once most of etcd's members are repaired.");
    let next = match repaired.is_undo {
        true => "Then do the restarts that are listed above.",
        false => {
            "Then run kpki repair with --restart again, which does the restarts that are left."
        }
    };
    screen.detail(
        "help",
        ["Read its log."]
            .into_iter()
            .chain(quorum)
            .chain([next])
            .join(" "),
    );
}

fn named(restart: &RestartReport) -> String {
    match restart.is_remote {
        true => format!("{} on {}", restart.program, restart.node),
        false => restart.program.to_owned(),
    }
}

fn show_outcome(screen: &mut Screen, restart: &RestartReport) {
    let program = named(restart);
    match &restart.outcome {
        Some(Outcome::Restarted) => screen
            .part(
                GOOD,
                format_args!("Restarted {program}, and it is healthy."),
            )
            .line(""),
        Some(Outcome::Current) => screen
            .part(
                GOOD,
                format_args!("{program} has the new files, and is healthy."),
            )
            .line(""),
        Some(Outcome::NotRunning) => screen.line(format_args!(
            "{program} is not running, and was not started."
        )),
        Some(Outcome::Failed(_) | Outcome::NotTried) | None => {}
    }
}

fn show_due(
    screen: &mut Screen,
    due: &[&RestartReport],
    passive: &[&RestartReport],
    is_undo: bool,
) {
    if !due.is_empty() {
        screen.line("");
        // Running an undo again would go one repair further back.
        let or = if is_undo {
            ""
        } else if due.iter().all(|one| one.is_remote) {
            ", or use --restart"
        } else {
            ", or use --restart on the node"
        };
        screen.heading(format_args!(
            "Restart these in order, each healthy before the next{or}:"
        ));
    }
    let alike = due.iter().chunk_by(|one| (one.program, &one.commands));
    for (number, ((program, commands), restarts)) in (1..).zip(&alike) {
        let restarts = Vec::from_iter(restarts);
        let files = restarts
            .iter()
            .flat_map(|one| &one.files)
            .map(|path| name_of(path));
        let (nodes, files) = (
            listed(restarts.iter().map(|one| &one.node)),
            listed(files.unique()),
        );
        screen.part(BOLD, format_args!("  {number}. {program} on {nodes}"));
        screen.line(format_args!(", which reads {files}"));
        commands
            .iter()
            .for_each(|command| screen.line(format_args!("       {command}")));
    }
    let sentence = |one: &&RestartReport| match one.need {
        Need::Recreate => format!(
            "The kubelet restarts {} by itself, since its manifest has changed.",
            one.program
        ),
        _ => {
            let command = one.commands.first().map_or(String::new(), |command| {
                format!(" Restart it only if it is down: {command}")
            });
            format!(
                "{} reads its new files without a restart.{command}",
                one.program
            )
        }
    };
    for (index, text) in passive.iter().map(sentence).unique().enumerate() {
        if index == 0 && due.is_empty() {
            screen.line("");
        }
        screen.line(text);
    }
}

pub fn json(repaired: &Repaired) -> impl Serialize {
    let changes = repaired.changes.iter().map(|one| {
        let (path, finding) = (one.path.to_string_lossy(), one.rule.map(|rule| rule.id));
        json!({"node": one.node, "path": path, "action": one.action, "reason": one.reason, "finding": finding})
    });
    let refusals = repaired.refusals.iter().map(|one| {
        let path = one.place.file().map(|path| path.to_string_lossy());
        json!({"node": one.place.node, "path": path, "option": one.option, "reason": one.obstacle.to_string()})
    });
    let backups = repaired.backups.iter().map(|path| path.to_string_lossy());
    let mut all = json!({
        "dryRun": repaired.dry_run,
        "changes": Vec::from_iter(changes),
        "backups": Vec::from_iter(backups),
        "restarts": Vec::from_iter(repaired.restarts.iter().map(restart_json)),
        "steps": repaired.steps,
        "refused": Vec::from_iter(refusals),
    });
    let verified = match &repaired.verdict {
        Some(verdict) => json!(verdict::json(verdict)),
        None => json!(findings::Report::new(&[], Value::Null)),
    };
    if let (Value::Object(all), Value::Object(verified)) = (&mut all, verified) {
        all.extend(verified);
    }
    all
}

fn restart_json(restart: &RestartReport) -> Value {
    let need = match restart.need {
        Need::Reload => "reload",
        Need::Restart | Need::RestartWithNewUnit => "restart",
        Need::Recreate => "recreate",
    };
    let (state, error) = match &restart.outcome {
        None | Some(Outcome::NotTried) => ("pending", None),
        Some(Outcome::Restarted) => ("restarted", None),
        Some(Outcome::Current) => ("current", None),
        Some(Outcome::NotRunning) => ("not-running", None),
        Some(Outcome::Failed(why)) => ("failed", Some(why)),
    };
    let files = Vec::from_iter(restart.files.iter().map(|path| path.to_string_lossy()));
    json!({"node": restart.node, "program": restart.program, "need": need, "files": files, "commands": restart.commands, "state": state, "error": error})
}

/// For standard error, beside the certificates.
pub fn answers(answers: &[Answer]) -> Screen {
    let mut screen = Screen::default();
    for Answer { old, new } in answers {
        let name = old.quoted_subject();
        screen.line(match new {
            Ok(new) => format!("Sent {name}, valid until {}.", day(new.not_after())),
            Err(obstacle) => format!("Refused {name}. {obstacle}"),
        });
    }
    screen
}
