//! The warning about a value that the nodes' files do not state.

use crate::finding::Finding;
use crate::finding::inventory::VALUE_GUESSED;
use crate::location::Location;

pub fn guessed(key: &str, problem: impl ToString, at: &Location) -> Finding {
    let fix = "If that is wrong, correct it in the inventory before you run kpki issue.";
    let finding = Finding::new(&VALUE_GUESSED, key, problem);
    finding.at(at.clone()).fix(fix)
}
