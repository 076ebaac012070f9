//! The frame of the page, and its shorter sections.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::markup::{Markup, put};
use super::{access, diagram, timeline, work};
use crate::audit::Rank;
use crate::finding::Severity;
use crate::report::audit::view::{View, reasons};
use crate::report::findings::grouped;
use crate::wording::{counted, listed, timestamp};
use crate::x509::Fingerprint;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const MAX_RUNS: usize = 50;

/// Its id, its title, and what writes its content.
type Part = (&'static str, &'static str, fn(&mut Markup, View<'_>));

const PARTS: [Part; 8] = [
    ("access", "Who can get in", access::section),
    ("keys", "Signing keys", keys),
    ("connections", "Who dials and trusts whom", diagram::section),
    ("expiry", "Expiry", timeline::section),
    ("pending", "Pending work", work::pending),
    ("findings", "Findings", work::findings),
    ("history", "What was issued", history),
    ("limits", "What this audit cannot know", limits),
];

pub fn html(view: View<'_>) -> String {
    let (mut page, subject) = (Markup::default(), &view.audit.subject);
    put!(
        page,
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
    );
    put!(
        page,
        "<meta http-equiv=\"Content-Security-Policy\" content=\"{}\">\n",
        policy()
    );
    put!(
        page,
        "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
    );
    // Without an icon, a browser asks the server for one.
    put!(
        page,
        "<link rel=\"icon\" href=\"data:,\">\n<title>Certificate audit of {}</title>\n",
        subject
    );
    page.0 += &format!("<style>{STYLE}</style>\n");
    put!(
        page,
        "<header><p class=\"over\">Certificate audit</p><h1>{}</h1>",
        subject
    );
    put!(
        page,
        "<p class=\"dim\">As of <time>{}</time>, by kpki {}</p>",
        timestamp(view.at),
        env!("CARGO_PKG_VERSION")
    );
    figures(&mut page, view);
    put!(page, "</header>\n<nav aria-label=\"Sections\">");
    for (id, title, _) in PARTS {
        put!(page, "<a href=\"#{}\">{}</a>", id, title);
    }
    put!(page, "</nav>\n<main>\n");
    for (id, title, content) in PARTS {
        put!(page, "<section id=\"{}\"><h2>{}</h2>\n", id, title);
        content(&mut page, view);
        put!(page, "</section>\n");
    }
    page.0 + &format!("</main>\n<script>{SCRIPT}</script>\n</html>\n")
}

/// It allows the page's own style and script by their digests, and no request.
fn policy() -> String {
    let digest = |text: &str| BASE64_STANDARD.encode(Fingerprint::of(text.as_bytes()).bytes());
    let (style, script) = (digest(STYLE), digest(SCRIPT));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; base-uri 'none'; form-action 'none'"
    )
}

fn figures(page: &mut Markup, view: View<'_>) {
    let audit = view.audit;
    let valid = || audit.credentials.iter().filter(|one| one.is_valid());
    let powerful = valid().filter(|one| one.rank <= Rank::ClusterAdmin);
    let soon = valid().filter(|one| one.not_after - view.at <= timeline::NEAR);
    let groups = grouped(&audit.findings);
    let faults = groups
        .iter()
        .filter(|all| all[0].severity != Severity::Note);
    let steps = audit.pending.as_ref().map(Vec::len);
    let figures = [
        ("access", Some(valid().count()), "valid certificates", ""),
        (
            "access",
            Some(powerful.count()),
            "have an administrator's power",
            "",
        ),
        (
            "access",
            Some(view.withdrawn()),
            "revoked or gone, not expired",
            "bad",
        ),
        (
            "expiry",
            Some(soon.count()),
            "expire within 30 days",
            "warn",
        ),
        ("pending", steps, "pending steps", "warn"),
        (
            "findings",
            Some(faults.count()),
            "errors and warnings",
            "warn",
        ),
    ];
    put!(page, "<div class=\"figures\">");
    for (target, count, words, class) in figures {
        if let Some(count) = count {
            let class = if count > 0 { class } else { "" };
            put!(
                page,
                "<a href=\"#{}\" class=\"{}\"><b>{}</b> {}</a>",
                target,
                class,
                count,
                words
            );
        }
    }
    put!(page, "</div>");
}

fn keys(page: &mut Markup, view: View<'_>) {
    if view.audit.keys.is_empty() {
        return put!(
            page,
            "<p>No CA key or service-account key was found in the nodes' files.</p>"
        );
    }
    put!(
        page,
        "<p>Whoever reads one of these can make new credentials, and nothing records them.</p>"
    );
    put!(page, "<table><thead><tr><th>Key<th>Nodes<th>Files<tbody>");
    for key in &view.audit.keys {
        let (nodes, paths) = (listed(&key.nodes), listed(&key.paths));
        put!(
            page,
            "<tr><td>{}<td>{}<td class=\"dim\">{}\n",
            key.key_in_words(),
            nodes,
            paths
        );
    }
    put!(page, "</table>");
}

fn history(page: &mut Markup, view: View<'_>) {
    let runs = &view.audit.history;
    if runs.is_empty() {
        return put!(
            page,
            "<p>There is no record of who issued these certificates.</p>"
        );
    }
    put!(
        page,
        "<table><thead><tr><th>Time<th>Operator<th>Command<th>Issued<th>Why<tbody>"
    );
    let shown = if view.shows_all { runs.len() } else { MAX_RUNS };
    for run in runs.iter().take(shown) {
        put!(
            page,
            "<tr><td class=\"date\">{}<td>{}",
            timestamp(run.time),
            run.operator
        );
        put!(
            page,
            "<td><code>{}</code><td>{}",
            run.command,
            counted(run.certificates(), "certificate")
        );
        put!(
            page,
            "<small>{}</small><td>{}\n",
            listed(&run.holders),
            reasons(run)
        );
    }
    put!(page, "</table>");
    if runs.len() > shown {
        let earlier = counted(runs.len() - shown, "earlier run");
        put!(
            page,
            "<p>This leaves out {}, which <code>--all</code> lists.</p>",
            earlier
        );
    }
}

fn limits(page: &mut Markup, view: View<'_>) {
    put!(page, "<ul>");
    for limit in &view.audit.limits {
        put!(page, "<li>{}\n", limit);
    }
    put!(page, "</ul>");
}
