//! `verify` gives an error exactly where the real program exits, refuses a peer or lets a stranger in.
//!
//! The cases come from the catalog: each setting there gets its sound value from `sound/`, and is then removed,
//! misdirected or spoiled. `differences.yaml` lists where `verify` differs on purpose. These tests run a seeded
//! sample, and `scripts/differential` runs all.

mod cases;
mod catalog;
mod differences;
mod fixes;
mod judge;
mod lab;
mod outcome;
mod pki;
mod program;
mod render;
mod verdict;

use std::env;

use itertools::Itertools;
use ring::digest::{SHA256, digest};

use self::cases::Case;
use self::differences::Differences;
use self::judge::Judge;
use self::pki::Pki;
use self::program::{Id, Program};
use crate::harness::{progress, sealed};

/// Patterns for the names of the cases to run, separated by spaces. Without it, a sample runs.
const CASES_VARIABLE: &str = "KPKI_TEST_CASES";
/// Any text, which picks another sample.
const SEED_VARIABLE: &str = "KPKI_TEST_SEED";

#[test]
#[ignore = "runs real servers: run scripts/test"]
fn verify_agrees_with_the_api_server() {
    sealed(|| compare(Id::ApiServer, 10));
}

#[test]
#[ignore = "runs real servers: run scripts/test"]
fn verify_agrees_with_the_controller_manager() {
    sealed(|| compare(Id::ControllerManager, 10));
}

#[test]
#[ignore = "runs real servers: run scripts/test"]
fn verify_agrees_with_the_kubelet() {
    sealed(|| compare(Id::Kubelet, 10));
}

#[test]
#[ignore = "runs real servers: run scripts/test"]
fn verify_agrees_with_etcd() {
    sealed(|| compare(Id::Etcd, 20));
}

#[test]
fn every_setting_in_the_catalog_has_a_sound_value_or_a_reason() {
    let gaps = Id::ALL.map(|id| Program::load(id).gaps()).concat();
    assert!(gaps.is_empty(), "\n{}", gaps.join("\n"));
}

#[test]
fn every_listed_difference_names_a_case() {
    let pki = Pki::new();
    let cases = Id::ALL.map(|id| cases::generate(&Program::load(id), &pki));
    let unused = Differences::load().without_a_case(&cases.concat());
    assert!(unused.is_empty(), "no case has these names: {unused:#?}");
}

fn compare(id: Id, sample_size: usize) {
    let (program, pki) = (Program::load(id), Pki::new());
    let all = cases::generate(&program, &pki);
    let chosen = choose(&all, sample_size);
    let differences = Differences::load();
    let mut judge = Judge::new(&program, &pki);
    let mut failures = Vec::new();
    for (index, case) in chosen.iter().enumerate() {
        progress(&format!("{}/{} {}", index + 1, chosen.len(), case.name));
        for failure in judge.failures(case, differences.of(case)) {
            eprintln!("{failure}");
            failures.push(failure);
        }
    }
    progress(&format!(
        "{}: {} of {} cases ran, with {} failures",
        id.name(),
        chosen.len(),
        all.len(),
        failures.len()
    ));
    assert!(failures.is_empty(), "\n{}", failures.join("\n"));
}

fn choose(all: &[Case], sample_size: usize) -> Vec<&Case> {
    if let Ok(patterns) = env::var(CASES_VARIABLE) {
        let is_named = |case: &&Case| patterns.split_whitespace().any(|one| case.matches(one));
        return all.iter().filter(is_named).collect();
    }
    // By name, so that a new setting leaves most of the sample as it was.
    let seed = env::var(SEED_VARIABLE).unwrap_or_default();
    let rank = |case: &&Case| {
        let hash = digest(&SHA256, format!("{seed} {}", case.name).as_bytes());
        hash.as_ref().to_vec()
    };
    let (base, others) = all.split_first().unwrap();
    let sample = others.iter().sorted_by_cached_key(rank).take(sample_size);
    [base].into_iter().chain(sample).collect()
}
