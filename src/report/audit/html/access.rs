//! The table of certificates, and its filters.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::markup::{Markup, put};
use crate::audit::{Credential, Limit, Section};
use crate::report::audit::View;
use crate::report::audit::entry::Entry;
use crate::wording::{listed, timestamp};

pub fn section(page: &mut Markup, view: View<'_>) {
    put!(page, "<p>{} {}</p>", view.count_in_words(), Limit::Rbac);
    for message in view.warning().iter().chain(&view.audit.messages) {
        put!(page, "<p class=\"warn\">{}</p>", message);
    }
    filters(page, &view.audit.credentials);
    put!(
        page,
        "<div class=\"wide\"><table id=\"certificates\"><thead><tr><th>Holder<th>Identity and groups<th>SANs<th>State<th>Ends<th>CA and origin</thead>\n"
    );
    for section in view.sections() {
        rank(page, &section);
    }
    put!(page, "</table></div>");
}

/// They stay hidden where no script runs.
fn filters(page: &mut Markup, all: &[Credential]) {
    put!(
        page,
        "<div id=\"filters\" role=\"search\" hidden><label class=\"grow\">Search <input id=\"text\" type=\"search\" placeholder=\"A user, group, node, SAN, serial or operator (press /)\"></label>"
    );
    let ranks = BTreeSet::from_iter(all.iter().map(|one| one.rank));
    choice(
        page,
        "rank",
        "Rank",
        ranks.iter().map(|it| (it.as_str(), it.title())),
    );
    let states = BTreeSet::from_iter(all.iter().flat_map(|one| &one.states));
    choice(
        page,
        "state",
        "State",
        states.iter().map(|it| (it.as_str(), it.in_words())),
    );
    let cas = BTreeSet::from_iter(all.iter().map(|one| one.ca.as_str()));
    choice(page, "ca", "CA", cas.iter().map(|name| (*name, *name)));
    put!(
        page,
        "<output id=\"matches\" aria-live=\"polite\"></output></div>"
    );
}

fn choice<'a>(
    page: &mut Markup,
    id: &str,
    label: &str,
    options: impl Iterator<Item = (&'a str, &'a str)>,
) {
    put!(
        page,
        "<label>{} <select id=\"{}\"><option value=\"\">any",
        label,
        id
    );
    for (value, words) in options {
        put!(page, "<option value=\"{}\">{}", value, words);
    }
    put!(page, "</select></label>");
}

/// The rows of a folded entry wait in a template, which costs the browser no layout.
fn rank(page: &mut Markup, section: &Section<'_>) {
    let rank = section.rank;
    put!(
        page,
        "<tbody data-rank=\"{}\"><tr class=\"rank\"><th colspan=\"6\" scope=\"rowgroup\">",
        rank
    );
    put!(
        page,
        "{} <span class=\"count\">{}</span> <span class=\"dim\">{}</span></tr>\n",
        rank.title(),
        section.count,
        rank.meaning()
    );
    for entry in section.entries.iter().map(|all| Entry(all)) {
        let first = entry.first();
        put!(
            page,
            "<tr data-states=\"{}\" data-ca=\"{}\">",
            first.states.iter().join(" "),
            first.ca
        );
        cells(page, entry);
        if entry.only().is_none() {
            put!(page, "<template>");
            for one in entry.0.chunks(1) {
                put!(page, "<tr class=\"member\">");
                cells(page, Entry(one));
                put!(page, "</tr>\n");
            }
            put!(page, "</template>");
        }
        put!(page, "</tr>\n");
    }
    put!(page, "</tbody>\n");
}

/// The spaces keep the words of neighbouring cells apart for the search.
fn cells(page: &mut Markup, entry: Entry<'_>) {
    let first = entry.first();
    put!(
        page,
        "<td><b>{}</b> <small>{}</small> ",
        entry.short_holders(),
        entry.name()
    );
    if let Some(holders) = entry.other_holders() {
        put!(page, "<small>{}</small> ", holders);
    }
    put!(
        page,
        "<td>{} <small>{}</small> ",
        entry.common_name(),
        entry.groups()
    );
    for caveat in entry.caveats() {
        put!(page, "<small class=\"warn\">{}</small> ", caveat);
    }
    put!(page, "<td class=\"sans\">{} <td>", entry.sans());
    for (state, words) in entry.states() {
        put!(page, "<i class=\"{}\">{}</i> ", state, words);
    }
    put!(page, "<td class=\"date\">");
    for (before, end) in ["", "to "].into_iter().zip(entry.ends()) {
        put!(page, "{}<time>{}</time> ", before, end);
    }
    put!(page, "<td>{} ", first.ca);
    if let Some(one) = entry.only() {
        put!(
            page,
            "<details><summary>Details</summary>Serial {} ",
            one.serial
        );
        if let Some(issuance) = &one.issuance {
            put!(
                page,
                "<br>Issued <time>{}</time> by {}: {} <br><code>{}</code>",
                timestamp(issuance.time),
                issuance.operator,
                issuance.reason,
                issuance.command
            );
        }
        if !one.holders.paths().is_empty() {
            put!(page, "<br>{}", listed(one.holders.paths()));
        }
        put!(page, "</details>");
    }
}
