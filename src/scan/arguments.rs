//! From a command's flags to settings, including flags that are misspelled or still in quotes.

use super::config::{Config, Via};
use super::faults::ReadFault;
use super::reader::Reader;
use crate::catalog::{Meaning, SettingSpec};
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
        let known = program.setting_called(&flag.name).or_else(|| {
            let (meant, spec) = program.setting_meant_by(&flag.name)?;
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

/// pflag reads a list as CSV, which takes double quotes off each item (`readAsCSV` in its string_slice.go).
fn is_quoted_csv(spec: &SettingSpec, value: &str) -> bool {
    let is_array = |one: Meaning| one.names_a_file() || one == Meaning::TokenIssuer;
    let is_quoted =
        |item: &str| item.starts_with('"') == item.ends_with('"') && !item.contains('\'');
    spec.repeats && !spec.means.is_some_and(is_array) && value.split(',').all(is_quoted)
}
