//! The fuzzer's way to the readers of a node's output.

use super::{identity, state};

pub fn fuzz(output: &str) {
    let lines = Vec::from_iter(output.lines());
    identity::addresses(&lines, &lines);
    state::file_states(output);
}
