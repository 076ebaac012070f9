//! When the CAs and the certificates of each rank expire.

use std::collections::BTreeMap;

use itertools::Itertools;
use time::{Duration, OffsetDateTime};

use super::markup::{Markup, put};
use crate::report::audit::View;
use crate::wording::{counted, day, listed};

/// They are evenly spaced, since a kubeconfig's day must show beside a CA's ten years.
const TICKS: [(i64, &str); 8] = [
    (0, "now"),
    (1, "1 day"),
    (7, "1 week"),
    (30, "30 days"),
    (90, "90 days"),
    (365, "1 year"),
    (1_095, "3 years"),
    (3_650, "10 years"),
];
const URGENT: Duration = Duration::days(7);
pub const NEAR: Duration = Duration::days(30);
const LEFT: i64 = 230;
const STEP: i64 = 120;
const TOP: i64 = 44;
const LANE: i64 = 36;
/// Marks that would overlap become one.
const MARK_WIDTH: i64 = 40;
const WIDTH: i64 = LEFT + STEP * (TICKS.len() as i64 - 1) + 50;

/// An expiry, and whose it is.
type Ending = (OffsetDateTime, String);

pub fn section(page: &mut Markup, view: View<'_>) {
    let cas = view.audit.cas.iter();
    let cas = cas.map(|ca| (ca.not_after(), format!("the {} CA", ca.name)));
    let mut lanes = vec![("CAs", cas.collect_vec())];
    for of_rank in view.audit.credentials.chunk_by(|a, b| a.rank == b.rank) {
        let endings = of_rank.iter().map(|one| {
            (
                one.not_after,
                format!("{} of {}", one.name, listed(one.holders.names())),
            )
        });
        lanes.push((of_rank[0].rank.title(), endings.collect()));
    }
    let height = TOP + LANE * lanes.len() as i64;
    put!(
        page,
        "<p>Each mark counts the certificates that end about then. The scale is not linear, and the first 30 days are shaded.</p>"
    );
    put!(
        page,
        "<div class=\"wide\"><svg id=\"timeline\" viewBox=\"0 0 {} {}\" role=\"group\" aria-label=\"Expiry by rank\">",
        WIDTH,
        height
    );
    put!(
        page,
        "<rect class=\"near\" x=\"{}\" y=\"{}\" width=\"{}\" height=\"{}\"/>",
        LEFT,
        TOP,
        position(NEAR) - LEFT,
        height - TOP
    );
    ticks(page, view.at, height);
    for (y, (title, endings)) in (TOP + LANE / 2..).step_by(LANE as usize).zip(lanes) {
        put!(
            page,
            "<text class=\"strong\" x=\"0\" y=\"{}\">{}</text>",
            y + 4,
            title
        );
        put!(
            page,
            "<path class=\"grid\" d=\"M{} {}H{}\"/>",
            LEFT,
            y,
            WIDTH - 50
        );
        lane(page, y, endings, view.at);
    }
    put!(page, "</svg></div>");
}

fn ticks(page: &mut Markup, now: OffsetDateTime, height: i64) {
    for (x, (days, words)) in (LEFT..).step_by(STEP as usize).zip(TICKS) {
        let date = day(now.saturating_add(Duration::days(days)));
        put!(
            page,
            "<text class=\"mid\" x=\"{0}\" y=\"16\">{1}</text><text class=\"mid dim\" x=\"{0}\" y=\"33\">{2}</text>",
            x,
            words,
            date
        );
        put!(
            page,
            "<path class=\"grid\" d=\"M{} {}V{}\"/>",
            x,
            TOP,
            height
        );
    }
}

fn position(left: Duration) -> i64 {
    let (left, seconds) = (left.whole_seconds().max(0), |days| days * 86_400);
    let mut spans = (0..).zip(TICKS.iter().tuple_windows());
    let within = spans.find(|(_, (_, (end, _)))| left <= seconds(*end));
    LEFT + within.map_or(
        STEP * (TICKS.len() as i64 - 1),
        |(tick, ((start, _), (end, _)))| {
            STEP * tick + STEP * (left - seconds(*start)) / seconds(end - start)
        },
    )
}

fn lane(page: &mut Markup, y: i64, mut endings: Vec<Ending>, now: OffsetDateTime) {
    endings.sort();
    let mut marks: BTreeMap<i64, Vec<Ending>> = BTreeMap::new();
    for ending in endings {
        let x = position(ending.0 - now);
        let last = marks.keys().next_back().copied();
        let overlapped = last.filter(|last| x - last < MARK_WIDTH);
        marks
            .entry(overlapped.unwrap_or(x))
            .or_default()
            .push(ending);
    }
    for (x, endings) in marks {
        let class = match endings[0].0 - now {
            left if left <= URGENT => "bad",
            left if left <= NEAR => "warn",
            _ => "good",
        };
        let (count, ends) = (endings.len(), [endings.first(), endings.last()]);
        let days = ends
            .iter()
            .flatten()
            .map(|(end, _)| day(*end))
            .dedup()
            .join(" to ");
        let names = listed(endings.iter().map(|(_, name)| name));
        put!(
            page,
            "<g class=\"mark {}\" tabindex=\"0\" role=\"img\"><title>{}: {} ({})</title>",
            class,
            days,
            counted(count, "certificate"),
            names
        );
        let width = (8 * count.to_string().len() as i64 + 6).max(22);
        put!(
            page,
            "<rect x=\"{}\" y=\"{}\" width=\"{}\" height=\"22\" rx=\"11\"/>",
            x - width / 2,
            y - 11,
            width
        );
        put!(
            page,
            "<text class=\"mid\" x=\"{}\" y=\"{}\">{}</text></g>\n",
            x,
            y + 4,
            count
        );
    }
}
