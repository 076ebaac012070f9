//! Follows a printed fix as its reader would, where it says to add, remove or rename a setting.

use itertools::Itertools;

use super::catalog::Catalog;
use super::program::{Program, Setup};
use super::verdict::Finding;

/// One configuration for each way of following the fix. A setting that is added gets its sound value.
pub fn follow(finding: &Finding, setup: &Setup, sound: &Setup, program: &Program) -> Vec<Setup> {
    let words = finding
        .fix
        .split(|c: char| !c.is_alphanumeric() && !"-_.".contains(c));
    let words = words.map(|word| word.trim_end_matches('.')).collect_vec();
    let says = |verbs: &[&str]| {
        words
            .iter()
            .any(|word| verbs.contains(&&*word.to_lowercase()))
    };
    let spelled = |word: &str| setting_spelled(word, setup, &program.catalog);
    let named = words.iter().filter_map(|word| spelled(word));
    let (set, unset): (Vec<_>, Vec<_>) = named.partition(|name| setup.get(name).is_some());
    let own = finding
        .setting
        .as_ref()
        .and_then(|setting| spelled(&setting.name));

    let add = |setup: Setup, name: &String| {
        let source = program.setup_with(name, sound.form);
        let value = sound
            .get(name)
            .or(source.as_ref().and_then(|source| source.get(name)));
        setup.with(name, value)
    };
    let remove = |setup: Setup, name: &String| setup.with(name, None);
    let mut ways = Vec::new();
    if says(&["add", "set"]) {
        ways.push(unset.iter().fold(setup.clone(), add));
    }
    if says(&["remove", "delete", "unset"]) {
        let names = if set.is_empty() {
            Vec::from_iter(own.clone())
        } else {
            set
        };
        ways.push(names.iter().fold(setup.clone(), remove));
    }
    if let (true, Some(old), Some(new)) = (says(&["rename"]), &own, unset.first()) {
        ways.push(remove(setup.clone(), old).with(new, setup.get(old)));
    }
    // No program starts on a setting that the test has no sound value for.
    let can_run = |way: &Setup| {
        way.settings
            .keys()
            .all(|name| sound.get(name).is_some() || !program.is_excluded(name))
    };
    ways.retain(|way| way != setup && can_run(way));
    ways
}

/// The setting that a word spells as a flag, a variable or a key. A plain word such as "name" spells none.
fn setting_spelled(word: &str, setup: &Setup, catalog: &Catalog) -> Option<String> {
    let spells = |name: &&String| {
        let key = catalog
            .settings
            .get(*name)
            .and_then(|setting| setting.key.as_deref());
        (word.contains('-') && word.trim_start_matches('-') == *name)
            || catalog.variable(name).as_deref() == Some(word)
            || key == Some(word)
    };
    let mut names = catalog.settings.keys().chain(setup.settings.keys());
    names.find(spells).cloned()
}
