//! What a command changed, and what is left to do on the nodes.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::findings;
use super::screen::{BOLD, DIM, GOOD, PLAIN, Screen};
use crate::invocation::Invocation;
use crate::principal::Principal;
use crate::reconcile::{Action, Change};
use crate::runbook::Step;
use crate::wording::{counted, day, listed, timestamp};
use crate::workflow::{Message, NewKey, Outcome};

/// Past this many nodes, a command would bury the rest of the output.
pub(super) const MAX_NODES_IN_COMMAND: usize = 100;

pub fn text(outcome: &Outcome, invocation: &Invocation) -> Screen {
    let mut screen = Screen::default();
    if outcome.dry_run {
        screen.heading("Dry run: nothing is written.");
    }
    show_messages(&mut screen, outcome);
    screen.gap();
    if !outcome.changes.is_empty() {
        show_changes(&mut screen, outcome);
    } else if outcome.messages.is_empty() {
        screen.line(match (&outcome.awaited[..], &outcome.runbook[..]) {
            ([], []) => "Nothing to do: every file is up to date.",
            ([], _) => "Nothing to write: every file in the store is up to date.",
            _ => "Nothing to write until the CSRs are signed.",
        });
    }
    findings::show(&mut screen, &outcome.findings);
    screen.gap();
    show_runbook(&mut screen, outcome, |screen, step| {
        screen.line(&step.summary);
        let note = "     (`kpki pending` prints the command, which names every node)";
        match step.nodes.len() > MAX_NODES_IN_COMMAND && !step.commands.is_empty() {
            true => screen.line(invocation.complete(note)),
            false => show_commands(screen, step),
        }
    });
    show_pending(&mut screen, outcome.is_pending, invocation);
    screen
}

/// With every list in full.
pub fn whole_runbook(outcome: &Outcome) -> Screen {
    let mut screen = Screen::default();
    show_messages(&mut screen, outcome);
    show_runbook(&mut screen, outcome, |screen, step| {
        screen.line(&step.sentence);
        show_commands(screen, step);
    });
    screen
}

pub fn show_pending(screen: &mut Screen, is_pending: bool, invocation: &Invocation) {
    if is_pending {
        screen.gap();
        screen.part(BOLD, "Work is pending: ").line(
            invocation.complete("`kpki deploy` does it over SSH. To do it by hand, follow `kpki pending`, and then run `kpki pending --done`."),
        );
    }
}

fn show_messages(screen: &mut Screen, outcome: &Outcome) {
    for message in &outcome.messages {
        let is_in_list = matches!(message, Message::NewKey(_));
        let indent = if is_in_list { "  " } else { "" };
        screen.line(format_args!("{indent}{}", message_text(message)));
    }
}

fn message_text(message: &Message) -> String {
    match message {
        Message::Sentence(text) => text.clone(),
        Message::Phase(name, phase) => format!("{name:<16} {phase:<9}  {}", phase.meaning()),
        Message::NewKey(key) => new_key(key),
    }
}

fn new_key(key: &NewKey) -> String {
    let title = format!("{} {}", key.name, key.not_after.map_or("key", |_| "CA"));
    let facts = [
        Some(key.kind.to_string()),
        key.not_after.map(|end| format!("until {}", day(end))),
        (key.adopted_from.as_ref()).map(|path| format!("adopted from {}", path.display())),
        key.parent.as_ref().map(|name| format!("under \"{name}\"")),
        key.place.as_ref().map(ToString::to_string),
    ];
    format!("{title:<19}  {}", listed(facts.into_iter().flatten()))
}

fn show_runbook(screen: &mut Screen, outcome: &Outcome, show_step: impl Fn(&mut Screen, &Step)) {
    if !outcome.runbook.is_empty() {
        screen.heading(match outcome.dry_run {
            true => "You would then, in order:",
            false => "Now, in order:",
        });
        for (number, step) in (1..).zip(&outcome.runbook) {
            show_step(screen.part(PLAIN, format_args!("{number:>3}. ")), step);
        }
        screen.gap();
    }
    if let Some(next) = outcome.next.as_ref().filter(|_| !outcome.dry_run) {
        let is_first = outcome.runbook.is_empty();
        let title = if is_first { "Next: " } else { "Then: " };
        screen.part(BOLD, title).line(next);
    }
}

fn show_commands(screen: &mut Screen, step: &Step) {
    for command in &step.commands {
        screen.line(format_args!("       {command}"));
    }
}

fn show_changes(screen: &mut Screen, outcome: &Outcome) {
    let changes = || outcome.changes.iter();
    // One line for the same change to one file, on however many nodes.
    let mut rows: IndexMap<_, (&Change, Vec<&Principal>)> = IndexMap::new();
    for change in changes().filter(|change| !change.is_key_of_pair) {
        let until = change.not_after.map(day);
        let row = rows.entry((change.action, &change.path, &change.reason, until));
        let (_, principals) = row.or_insert((change, Vec::new()));
        principals.push(&change.principal);
    }
    let keyed: BTreeSet<&str> = (changes().filter(|change| change.is_key_of_pair))
        .filter_map(|change| change.path.as_ref()?.as_str().strip_suffix(".key"))
        .collect();
    let has_key = |path: &str| (path.strip_suffix(".crt")).is_some_and(|stem| keyed.contains(stem));
    let name = |change: &Change| match change.path.as_ref().map(|path| path.as_str()) {
        Some(path) if change.action != Action::Remove && has_key(path) => format!("{path}, .key"),
        path => path.unwrap_or("the whole folder").to_owned(),
    };
    let width = rows.values().map(|(change, _)| name(change).len()).max();
    let width = width.unwrap_or(0);
    screen.heading(changes_title(outcome));
    for ((action, _, reason, until), (change, principals)) in rows {
        let text = format!("{:<width$}  {}", name(change), listed(principals));
        screen.part(GOOD, format_args!("  {action:<8}"));
        screen.part(PLAIN, text);
        let until = until.map(|day| format!("until {day}"));
        let why = (outcome.dry_run || action != Action::Create).then(|| reason.clone());
        let details = until.into_iter().chain(why).join("; ");
        if !details.is_empty() {
            screen.part(DIM, format_args!("  ({details})"));
        }
        screen.line("");
    }
}

fn changes_title(outcome: &Outcome) -> String {
    let verb = match outcome.dry_run {
        true => "Would change",
        false => "Changed",
    };
    let folders: BTreeSet<_> = outcome.changes.iter().map(|each| &each.principal).collect();
    let files = counted(outcome.changes.len(), "file");
    let folders = counted(folders.len(), "folder");
    let certificates = counted(issued(outcome), "new certificate");
    format!("{verb} {files} in {folders}, with {certificates}:")
}

fn issued(outcome: &Outcome) -> usize {
    let changes = outcome.changes.iter();
    changes.filter(|change| change.not_after.is_some()).count()
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Report<'a> {
    dry_run: bool,
    messages: Vec<String>,
    changes: Vec<ChangeJson<'a>>,
    awaited: Vec<serde_json::Value>,
    runbook: &'a [Step],
    authorities: Vec<serde_json::Value>,
    next: Option<&'a str>,
    pending: bool,
    #[serde(flatten)]
    findings: findings::Report<'a>,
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

pub fn json(outcome: &Outcome) -> impl Serialize {
    let changes = outcome.changes.iter().map(|change| ChangeJson {
        node: change.principal.to_string(),
        path: change.path.as_ref().map(|path| path.as_str()),
        action: change.action,
        reason: &change.reason,
        not_after: change.not_after.map(timestamp),
    });
    let awaited = outcome.awaited.iter().map(|(principal, name, path)| {
        json!({"node": principal.to_string(), "certificate": name, "path": path})
    });
    let authorities = outcome.authorities.iter().map(|ca| {
        let (since, not_after) = (ca.since.map(timestamp), ca.not_after.map(timestamp));
        let key = (ca.key.as_ref()).map(|key| json!({"backend": key.custody.id, "name": key.name}));
        json!({"name": ca.name, "phase": ca.phase, "since": since, "notAfter": not_after, "key": key})
    });
    let summary = json!({"files": outcome.changes.len(), "certificates": issued(outcome)});
    Report {
        dry_run: outcome.dry_run,
        messages: outcome.messages.iter().map(message_text).collect(),
        changes: changes.collect(),
        awaited: awaited.collect(),
        runbook: &outcome.runbook,
        authorities: authorities.collect(),
        next: outcome.next.as_deref(),
        pending: outcome.is_pending,
        findings: findings::Report::new(&outcome.findings, summary),
    }
}
