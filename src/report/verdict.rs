//! What `verify` and `probe` found, and what they covered.

use itertools::Itertools;
use serde::Serialize;
use serde_json::json;

use super::Screen;
use super::findings::{Report, text_with_summary};
use crate::probe::Probed;
use crate::wording::{counted, listed};
use crate::workflow::verify::Verdict;

pub fn text(verdict: &Verdict) -> Screen {
    let checked = &verdict.checked;
    let mut coverage = format!(
        "Checked {} in {} of {}",
        counted(checked.certificates, "certificate"),
        counted(checked.files, "file"),
        counted(checked.folders, "folder")
    );
    if !checked.clusters.is_empty() {
        let mut each =
            (checked.clusters.iter()).map(|one| format!("{} ({})", one.name, listed(&one.nodes)));
        let count = checked.clusters.len();
        coverage += &format!(", as {count} separate clusters: {}", each.join(", "));
    }
    if let Some(inventory) = &verdict.inventory {
        coverage += &format!(" against {inventory}");
    }
    if !verdict.profiles.is_empty() {
        coverage += &format!(" ({})", verdict.profiles.iter().join(", "));
    }
    if !verdict.not_understood.is_empty() {
        coverage += &format!(". Not understood: {}", listed(&verdict.not_understood));
    }
    if !verdict.gaps.is_empty() {
        coverage += &format!(". Not covered: {}", verdict.gaps.join("; "));
    }
    text_with_summary(&checked.findings, &coverage)
}

pub fn json(verdict: &Verdict) -> impl Serialize {
    let coverage = json!({
        "folders": verdict.checked.folders,
        "files": verdict.checked.files,
        "certificates": verdict.checked.certificates,
        "clusters": verdict.checked.clusters,
        "inventory": verdict.inventory.as_ref().map(ToString::to_string),
        "profiles": verdict.profiles,
        "notCovered": verdict.gaps,
        "notUnderstood": verdict.not_understood,
    });
    Report::new(&verdict.checked.findings, coverage)
}

pub fn probe_text(probed: &Probed) -> Screen {
    let handshakes = counted(probed.handshakes, "handshake");
    let coverage = format!(
        "Made {handshakes} with {}",
        counted(probed.servers, "server")
    );
    text_with_summary(&probed.findings, &coverage)
}

pub fn probe_json(probed: &Probed) -> impl Serialize {
    let coverage = json!({"servers": probed.servers, "handshakes": probed.handshakes});
    Report::new(&probed.findings, coverage)
}
