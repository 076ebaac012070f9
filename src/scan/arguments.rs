//! From a command's flags to settings, including flags that are misspelled or still in quotes.

use itertools::Itertools;

use super::config::{Config, Via};
use super::faults::ReadFault;
use super::reader::Reader;
use crate::catalog::{Meaning, Program, SettingSpec};
use crate::formats::flags::Flag;
use crate::place::Place;
use crate::wording::shown;

/// What is wrong with a flag is recorded, and it is then taken as it was meant, so that nothing follows from it.
pub fn add(reader: &mut Reader<'_>, config: &mut Config, flags: Vec<Flag>) {
    let program = config.program;
    for flag in flags {
        let (spelled, mut value) = (format!("--{}", shown(&flag.name)), flag.value);
        let mut record = |cause| {
            let setting = config.reference(spelled.clone(), &flag.at);
            reader.record(Place::of_setting(&config.node, setting), cause);
        };
        let known = known_setting(program, &flag.name).or_else(|| {
            let (meant, spec) = misspelled_setting(program, &flag.name)?;
            let right = format!("--{meant}");
            record(ReadFault::WrongName { program, right });
            Some((meant, spec))
        });
        if let Some((_, spec)) = known.filter(|_| !program.installer) {
            if spec.switch && flag.has_separate_value {
                record(ReadFault::SwitchWithArgument);
            }
            if value.starts_with(['"', '\'']) {
                if !is_quoted_csv(spec, &value) {
                    record(ReadFault::QuotedFlag);
                }
                value.retain(|c| c != '"' && c != '\'');
            }
        }
        let name = known.map_or(&flag.name, |(name, _)| name);
        config.set(name, spelled, value, flag.at, Via::Flag);
    }
}

type Entry<'a> = (&'a String, &'a SettingSpec);

fn known_setting<'a>(program: &'a Program, flag: &str) -> Option<Entry<'a>> {
    let is_alias = |(_, spec): &Entry<'_>| spec.flags.iter().any(|own| own == flag);
    let settings = &program.settings;
    (settings.get_key_value(flag)).or_else(|| settings.iter().find(is_alias))
}

/// Only where the catalog lists every flag can one that it lacks be wrong. A later release may add any other.
fn misspelled_setting<'a>(program: &'a Program, flag: &str) -> Option<Entry<'a>> {
    if program.unrelated.is_none() || program.disregards(flag) {
        return None;
    }
    let letters = |name: &str| name.to_lowercase().replace('-', "");
    let is_meant = |(name, spec): &Entry<'_>| {
        let distance = strsim::damerau_levenshtein(&letters(name), &letters(flag));
        spec.obsolete
            .iter()
            .chain(&spec.mistakes)
            .contains(&flag.to_owned())
            || distance <= usize::from(name.len() > 8)
    };
    program.settings.iter().find(is_meant)
}

/// pflag reads a list as CSV, which takes double quotes off each item (`readAsCSV` in its string_slice.go).
fn is_quoted_csv(spec: &SettingSpec, value: &str) -> bool {
    let is_array = |one: Meaning| one.names_a_file() || one == Meaning::TokenIssuer;
    let is_quoted =
        |item: &str| item.starts_with('"') == item.ends_with('"') && !item.contains('\'');
    spec.repeats && !spec.means.is_some_and(is_array) && value.split(',').all(is_quoted)
}
