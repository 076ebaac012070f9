//! The audit for a terminal.

use itertools::Itertools;

use super::entry::Entry;
use super::view::{View, reasons};
use crate::audit::{Holders, IssuingRun, KeyHolders, Section, State};
use crate::finding::Severity;
use crate::finding::remote::NODE_UNREAD;
use crate::report::findings;
use crate::report::screen::{BOLD, DIM, GOOD, PLAIN, Screen, style_of};
use crate::wording::{counted, listed, timestamp};

const MAX_RUNS: usize = 10;
const MAX_COLUMN_WIDTH: usize = 28;

pub fn text(view: View<'_>) -> Screen {
    let (audit, mut screen) = (view.audit, Screen::default());
    let (subject, at) = (&audit.subject, timestamp(view.at));
    screen.heading(format_args!("Who can get in to {subject}, as of {at}"));
    screen.line(view.count_in_words());
    if let Some(warning) = view.warning() {
        screen.part(style_of(Severity::Warning), warning).line("");
    }
    audit
        .messages
        .iter()
        .for_each(|message| screen.line(message));
    let sections = view.sections();
    for section in &sections {
        show_section(&mut screen, section);
    }
    if sections.iter().any(|one| one.entries.len() < one.count) {
        screen.gap();
        screen.line("Certificates that are alike share a line. A filter or --all lists each.");
    }
    show_keys(&mut screen, &audit.keys);
    show_history(&mut screen, &audit.history, view.shows_all);
    screen.gap();
    screen.heading("What this audit cannot know");
    for limit in &audit.limits {
        screen.part(DIM, "  - ").line(limit);
    }
    let unread = audit.findings.iter().filter(|one| one.is(&NODE_UNREAD));
    findings::show(&mut screen, &Vec::from_iter(unread.cloned()));
    screen
}

fn show_section(screen: &mut Screen, section: &Section<'_>) {
    screen.gap();
    screen.part(
        BOLD,
        format_args!("{} ({})", section.rank.title(), section.count),
    );
    screen
        .part(DIM, format_args!("  {}", section.rank.meaning()))
        .line("");
    let entries = || section.entries.iter().map(|all| Entry(all));
    let width = |text: fn(Entry<'_>) -> String| {
        let widths = entries().map(|entry| text(entry).chars().count());
        widths
            .filter(|width| *width <= MAX_COLUMN_WIDTH)
            .max()
            .unwrap_or(0)
    };
    let (holder_width, name_width) = (
        width(|entry| entry.short_holders()),
        width(|entry| entry.name()),
    );
    for entry in entries() {
        let (holders, name, end) = (entry.short_holders(), entry.name(), entry.end());
        screen.part(
            PLAIN,
            format_args!("  {holders:<holder_width$}  {name:<name_width$}  until {end}  "),
        );
        let style = match entry.first().state() {
            State::Revoked | State::Gone => style_of(Severity::Error),
            State::Replaced | State::Missing | State::Unused | State::Adopted => {
                style_of(Severity::Warning)
            }
            State::Deployed => GOOD,
            _ => PLAIN,
        };
        screen
            .part(style, entry.states().map(|(_, words)| words).join("; "))
            .line("");
        for detail in details(entry) {
            screen.part(DIM, format_args!("      {detail}")).line("");
        }
    }
}

fn details(entry: Entry<'_>) -> impl Iterator<Item = String> {
    let (first, groups, sans) = (entry.first(), entry.groups(), entry.sans());
    let mut identity = vec![match groups.is_empty() {
        true => entry.common_name(),
        false => format!("{} in {groups}", entry.common_name()),
    }];
    identity.push(format!("{} CA", first.ca));
    identity.extend(entry.only().map(|one| format!("serial {}", one.serial)));
    identity.extend(entry.caveats().map(str::to_owned));
    // The history says it of the nodes' certificates, which are issued many at a time.
    let is_nodes = matches!(&first.holders, Holders::Principal(it) if it.node().is_some());
    let issued = entry
        .issued()
        .zip(first.issuance.as_ref())
        .filter(|_| !is_nodes);
    let paths = entry.only().map(|one| listed(one.holders.paths()));
    let lines = [
        Some(identity.join("; ")),
        (!sans.is_empty() && entry.only().is_some()).then(|| format!("SANs: {sans}")),
        entry.other_holders().map(|holders| format!("on {holders}")),
        paths
            .filter(|paths| !paths.is_empty())
            .map(|paths| format!("at {paths}")),
        issued.map(|(issued, issuance)| format!("issued {issued}: {}", issuance.reason)),
    ];
    lines.into_iter().flatten()
}

fn show_keys(screen: &mut Screen, keys: &[KeyHolders]) {
    if !keys.is_empty() {
        screen.gap();
        screen.part(BOLD, "Signing keys on nodes");
        screen
            .part(DIM, "  Whoever reads one can make new credentials.")
            .line("");
    }
    for key in keys {
        screen.line(format_args!(
            "  {} is on {}",
            key.key_in_words(),
            listed(&key.nodes)
        ));
    }
}

fn show_history(screen: &mut Screen, runs: &[IssuingRun], shows_all: bool) {
    if !runs.is_empty() {
        screen.gap();
        screen.heading("What was issued, the latest first");
    }
    let shown = if shows_all { runs.len() } else { MAX_RUNS };
    for run in runs.iter().take(shown) {
        let (time, count) = (
            timestamp(run.time),
            counted(run.certificates(), "certificate"),
        );
        screen.line(format_args!("  {time}  {}  {}", run.operator, run.command));
        let what = format!(
            "      {count} for {}: {}",
            listed(&run.holders),
            reasons(run)
        );
        screen.part(DIM, what).line("");
    }
    if runs.len() > shown {
        let earlier = counted(runs.len() - shown, "earlier run");
        screen.line(format_args!("  and {earlier}, which --all lists"));
    }
}
