//! One likely cause, with what its lines have in common.

use std::cmp::Reverse;
use std::hash::Hash;
use std::path::PathBuf;

use indexmap::IndexMap;
use itertools::Itertools;

use super::matcher::Sighting;
use super::sample::sample;
use crate::address::{Endpoint, San};
use crate::finding::{Next, Rule, ServerKind};
use crate::principal::NodeName;

/// The lines that have one likely cause and one next step.
pub struct Suspect {
    pub rule: &'static Rule,
    pub alternatives: Vec<&'static Rule>,
    pub server: ServerKind,
    pub next: Next,
    pub count: u64,
    pub first_line: u64,
    pub last_line: u64,
    /// The first line, fit to be shown.
    pub sample: String,
    pub dialed: Counts<Endpoint>,
    pub clients: Counts<San>,
    pub names: Counts<San>,
    pub paths: Counts<PathBuf>,
    /// The node whose kubelet is anonymous.
    pub node: Option<NodeName>,
}

impl Suspect {
    pub(super) fn new(number: u64, line: &str, sighting: &Sighting) -> Self {
        let known = sighting.known;
        Self {
            rule: known.rule,
            alternatives: known.pattern.alternatives.to_vec(),
            server: sighting.connection.server,
            next: known.pattern.next,
            count: 0,
            first_line: number,
            last_line: number,
            sample: sample(line, |line| known.find(line)),
            dialed: Counts::new(),
            clients: Counts::new(),
            names: Counts::new(),
            paths: Counts::new(),
            node: None,
        }
    }
}

pub struct Counts<T>(IndexMap<T, u64>);

impl<T: Hash + Eq> Counts<T> {
    fn new() -> Self {
        Self(IndexMap::new())
    }

    pub(super) fn add(&mut self, value: Option<T>) {
        const MAX_VALUES: usize = 10_000;
        let has_room = |value: &T| self.0.len() < MAX_VALUES || self.0.contains_key(value);
        if let Some(value) = value.filter(has_room) {
            *self.0.entry(value).or_default() += 1;
        }
    }

    /// The most frequent first.
    pub fn values(&self) -> Vec<&T> {
        let sorted = self.0.iter().sorted_by_key(|(_, count)| Reverse(**count));
        sorted.map(|(value, _)| value).collect()
    }
}
