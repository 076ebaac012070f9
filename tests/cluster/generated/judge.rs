//! Gives a case to the real program and to `verify`, and compares them.

use std::collections::HashMap;

use itertools::Itertools;

use super::cases::Case;
use super::differences::{Difference, Direction};
use super::fixes;
use super::lab::{Lab, Peers};
use super::outcome::{Observed, Outcome};
use super::pki::{self, Pki};
use super::program::{Id, Program, Setup};
use super::render::Launch;
use super::verdict::{Root, Verdict};

/// How many fixes are followed one after another.
const FIXES_IN_A_ROW: usize = 3;

pub struct Judge<'a> {
    program: &'a Program,
    pki: &'a Pki,
    peers: Peers,
    /// Set up when the first outcome is needed.
    lab: Option<Lab>,
    observed: Observed,
    verdicts: HashMap<String, Verdict>,
}

impl<'a> Judge<'a> {
    pub fn new(program: &'a Program, pki: &'a Pki) -> Self {
        Self {
            program,
            pki,
            peers: Peers::of(program.id),
            lab: None,
            observed: Observed::load(),
            verdicts: HashMap::new(),
        }
    }

    pub fn failures(&mut self, case: &Case, listed: Option<&Difference>) -> Vec<String> {
        let verdict = self.verdict(case, &case.setup);
        let outcome = match self.outcome(&case.name, &case.setup) {
            Ok(outcome) => outcome,
            Err(doubt) => {
                return vec![report(
                    &case.name,
                    "the outcome is unclear",
                    &doubt,
                    &verdict,
                )];
            }
        };
        let found = match (verdict.has_error(), outcome.is_failure()) {
            (true, false) => Some(Direction::Stricter),
            (false, true) => Some(Direction::Milder),
            _ => None,
        };
        let problem = match (found, listed) {
            _ if case.setup == case.sound && outcome.is_failure() => {
                Some("it is not sound".to_owned())
            }
            (_, Some(row)) if found != Some(row.verify) => {
                Some(format!("the listed difference is gone ({})", row.because))
            }
            (Some(Direction::Stricter), None) => Some("verify is stricter".to_owned()),
            (Some(Direction::Milder), None) => Some("verify is milder".to_owned()),
            _ => None,
        };
        let problem =
            problem.map(|problem| report(&case.name, &problem, &outcome.to_string(), &verdict));
        let false_cures = self.false_cures(case, &case.setup, &[]);
        problem.into_iter().chain(false_cures).collect()
    }

    /// Fixes that lead from `setup` to a clean `verify` and a program that exits.
    fn false_cures(&mut self, case: &Case, setup: &Setup, followed: &[&str]) -> Vec<String> {
        let verdict = self.verdict(case, setup);
        if !verdict.has_error() && !followed.is_empty() {
            let problem = format!("these fixes do not cure it: {}", followed.join(" "));
            return match self.outcome(&format!("{} fixed", case.name), setup) {
                Ok(exit @ Outcome::Exits(_)) => {
                    vec![report(&case.name, &problem, &exit.to_string(), &verdict)]
                }
                Ok(_) => Vec::new(),
                Err(doubt) => vec![report(
                    &case.name,
                    "a fix's outcome is unclear",
                    &doubt,
                    &verdict,
                )],
            };
        }
        let mut failures = Vec::new();
        for finding in verdict.errors().filter(|_| followed.len() < FIXES_IN_A_ROW) {
            for next in fixes::follow(finding, setup, &case.sound, self.program) {
                failures.extend(self.false_cures(
                    case,
                    &next,
                    &[followed, &[&finding.fix]].concat(),
                ));
            }
        }
        failures.into_iter().unique().collect()
    }

    fn outcome(&mut self, name: &str, setup: &Setup) -> Result<Outcome, String> {
        let launch = self.launch(setup);
        let run = format!("{launch:?}");
        if let Some(outcome) = self.observed.get(&run) {
            return Ok(outcome.clone());
        }
        let start = || Lab::start(self.program.id, &self.peers, self.pki);
        let outcome = self
            .lab
            .get_or_insert_with(start)
            .observe(&launch, setup, self.pki)?;
        self.observed.add(name, &run, outcome.clone());
        Ok(outcome)
    }

    fn verdict(&mut self, case: &Case, setup: &Setup) -> Verdict {
        let launch = self.launch(setup);
        // A file stays on the node when its setting is changed.
        let sound = self.launch(&case.sound);
        let mut others = self
            .pki
            .files
            .keys()
            .filter(|path| sound.names(path))
            .cloned()
            .collect_vec();
        others.push(pki::path("super-admin.conf"));
        others.extend((self.program.id == Id::ApiServer).then(|| pki::path("sni.conf")));
        let key = format!("{launch:?} {others:?}");
        let launches = self.peers.on_the_node.iter().chain([&launch]).collect();
        let second = self.peers.second_member.iter().map(|member| Root {
            node: "etcd2",
            launches: vec![member],
            others: Vec::new(),
        });
        let roots = [Root {
            node: "cp1",
            launches,
            others,
        }]
        .into_iter()
        .chain(second)
        .collect_vec();
        self.verdicts
            .entry(key)
            .or_insert_with(|| Verdict::of(&roots, self.pki))
            .clone()
    }

    /// In a fixed order, so that the same settings are run only once.
    fn launch(&self, setup: &Setup) -> Launch {
        let mut setup = setup.clone();
        setup.settings.sort_keys();
        Launch::new(self.program, &setup)
    }
}

fn report(case: &str, problem: &str, outcome: &str, verdict: &Verdict) -> String {
    format!("{case}: {problem}\n    program: {outcome}\n    verify:  {verdict}")
}
