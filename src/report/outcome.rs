//! What a command changed, and what is left to do on the nodes.

use std::collections::{BTreeSet, HashMap};

use serde::Serialize;
use serde_json::json;

use super::findings::{self, FindingJson, Tally};
use super::screen::{BOLD, DIM, GOOD, Screen};
use crate::names::{Holder, counted, day, listed, timestamp};
use crate::reconcile::{Action, Change, Step};
use crate::workflow::Outcome;

pub fn text(outcome: &Outcome) -> Screen {
    let mut screen = Screen::default();
    if outcome.dry_run {
        screen.part(BOLD, "Dry run: nothing is written.").line("");
    }
    outcome.news.iter().for_each(|line| screen.line(line));
    screen.gap();
    show_changes(&mut screen, outcome);
    findings::show(&mut screen, &outcome.findings);
    screen.gap();
    if !outcome.runbook.is_empty() {
        screen
            .part(
                BOLD,
                if outcome.dry_run {
                    "You would then, in order:"
                } else {
                    "Now, in order:"
                },
            )
            .line("");
        (1..)
            .zip(&outcome.runbook)
            .for_each(|(number, step)| screen.line(format_args!("  {number}. {}", step.text())));
        screen.gap();
    }
    if let Some(next) = outcome.next.as_ref().filter(|_| !outcome.dry_run) {
        screen
            .part(
                BOLD,
                if outcome.runbook.is_empty() {
                    "Next: "
                } else {
                    "Then: "
                },
            )
            .line(next);
    }
    screen
}

fn show_changes(screen: &mut Screen, outcome: &Outcome) {
    if outcome.changes.is_empty() {
        if outcome.news.is_empty() {
            screen.line(if outcome.awaited.is_empty() {
                "Nothing to do: every file is up to date."
            } else {
                "Nothing to write until the CSRs come."
            });
        }
        return;
    }
    // One line for one change to one file, on however many nodes.
    let mut rows: Vec<(&Change, Vec<&Holder>)> = Vec::new();
    let mut positions = HashMap::new();
    for change in outcome
        .changes
        .iter()
        .filter(|change| !change.is_key_of_pair)
    {
        let position = *positions
            .entry((
                change.action,
                &change.path,
                &change.reason,
                change.not_after.map(day),
            ))
            .or_insert(rows.len());
        if position == rows.len() {
            rows.push((change, Vec::new()));
        }
        rows[position].1.push(&change.holder);
    }
    let keyed: BTreeSet<&str> = outcome
        .changes
        .iter()
        .filter(|change| change.is_key_of_pair)
        .filter_map(|change| change.path.as_ref()?.as_str().strip_suffix(".key"))
        .collect();
    let name = |change: &Change| match change.path.as_ref().map(|path| path.as_str()) {
        Some(path)
            if change.action != Action::Remove
                && path
                    .strip_suffix(".crt")
                    .is_some_and(|stem| keyed.contains(stem)) =>
        {
            format!("{path}, .key")
        }
        path => path.unwrap_or("the whole folder").to_owned(),
    };
    let width = rows
        .iter()
        .map(|(change, _)| name(change).len())
        .max()
        .unwrap_or(0);
    let folders: BTreeSet<&Holder> = rows
        .iter()
        .flat_map(|(_, holders)| holders.iter().copied())
        .collect();
    let issued = outcome
        .changes
        .iter()
        .filter(|change| change.not_after.is_some())
        .count();
    let verb = if outcome.dry_run {
        "Would change"
    } else {
        "Changed"
    };
    screen
        .part(
            BOLD,
            format_args!(
                "{verb} {} in {}, with {}:",
                counted(outcome.changes.len(), "file"),
                counted(folders.len(), "folder"),
                counted(issued, "new certificate")
            ),
        )
        .line("");
    for (change, holders) in rows {
        screen
            .part(GOOD, format_args!("  {:<8}", change.action))
            .part(
                super::screen::PLAIN,
                format_args!("{:<width$}  {}", name(change), listed(holders)),
            );
        let until = change.not_after.map(|end| format!("until {}", day(end)));
        let why =
            (outcome.dry_run || change.action != Action::Create).then(|| change.reason.clone());
        let details: Vec<String> = until.into_iter().chain(why).collect();
        if !details.is_empty() {
            screen.part(DIM, format_args!("  ({})", details.join("; ")));
        }
        screen.line("");
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    dry_run: bool,
    messages: Vec<&'a str>,
    changes: Vec<ChangeJson<'a>>,
    awaited: Vec<serde_json::Value>,
    runbook: &'a [Step],
    authorities: Vec<serde_json::Value>,
    next: Option<&'a str>,
    findings: Vec<FindingJson<'a>>,
    summary: Summary,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ChangeJson<'a> {
    node: String,
    path: Option<&'a str>,
    action: Action,
    reason: &'a str,
    not_after: Option<String>,
}

#[derive(Serialize)]
struct Summary {
    #[serde(flatten)]
    tally: Tally,
    files: usize,
    certificates: usize,
}

pub fn json(outcome: &Outcome) -> impl Serialize {
    let Outcome {
        dry_run,
        news,
        changes,
        awaited,
        findings,
        runbook,
        authorities,
        next,
    } = outcome;
    let all_changes = changes.iter().map(|change| ChangeJson {
        node: change.holder.to_string(),
        path: change.path.as_ref().map(|path| path.as_str()),
        action: change.action,
        reason: &change.reason,
        not_after: change.not_after.map(timestamp),
    });
    Report {
        dry_run: *dry_run,
        messages: news.iter().map(|line| line.trim()).collect(),
        changes: all_changes.collect(),
        awaited: awaited.iter().map(|(holder, name, path)| json!({"node": holder.to_string(), "certificate": name, "path": path})).collect(),
        runbook,
        authorities: authorities.iter().map(|ca| json!({"name": ca.name, "phase": ca.phase, "since": ca.since.map(timestamp), "notAfter": ca.not_after.map(timestamp)})).collect(),
        next: next.as_deref(),
        findings: findings::json(findings),
        summary: Summary { tally: Tally::of(findings.iter()), files: changes.len(), certificates: changes.iter().filter(|change| change.not_after.is_some()).count() },
    }
}
