//! From a command's flags to settings, including flags that are misspelled or still in quotes.

use super::config::{Config, Via};
use super::faults::{FlagFault, ReadFault};
use super::reader::Reader;
use crate::catalog::{FlagStyle, Meaning, SettingSpec};
use crate::formats::flags::{Flag, Word};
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
                record(ReadFault::Flag(FlagFault::SwitchWithArgument));
            }
            if value.starts_with(['"', '\'']) {
                if !is_quoted_csv(spec, &value) {
                    record(ReadFault::Flag(FlagFault::Quoted));
                }
                value.retain(|c| c != '"' && c != '\'');
            }
        }
        let name = known.map_or(&flag.name, |(name, _)| name);
        config.set(name, spelled, value, flag.at, Via::Flag);
    }
}

/// What the program's flag parser refuses, whatever the flag.
pub fn check_form(reader: &mut Reader<'_>, config: &Config, flags: &[Flag], stray: Option<&Word>) {
    let Some(style) = config.program.flag_style else {
        return;
    };
    let mut record = |flag: &Flag, at, fault| {
        let setting = config.reference(format!("--{}", shown(&flag.name)), at);
        reader.record(
            Place::of_setting(&config.node, setting),
            ReadFault::Flag(fault),
        );
    };
    for flag in flags.iter().filter(|flag| config.program.knows(&flag.name)) {
        let fault = match style {
            _ if flag.written.contains(' ') => FlagFault::OneArgument,
            FlagStyle::Pflag if !flag.written.starts_with("--") && flag.name.len() > 1 => {
                FlagFault::OneDash
            }
            FlagStyle::Go if flag.written.contains('_') => FlagFault::Underscore,
            _ => continue,
        };
        record(flag, &flag.at, fault);
    }
    if let Some(word) = stray.filter(|word| !word.text.contains(['$', '%'])) {
        let is_earlier =
            |flag: &&Flag| flag.at.file == word.at.file && flag.at.line <= word.at.line;
        let flag = flags.iter().rfind(is_earlier).unwrap_or(&flags[0]);
        record(flag, &word.at, FlagFault::StrayArgument);
    }
}

/// pflag reads a list as CSV, which takes double quotes off each item (`readAsCSV` in its string_slice.go).
fn is_quoted_csv(spec: &SettingSpec, value: &str) -> bool {
    let is_array = |one: Meaning| one.names_a_file() || one == Meaning::TokenIssuer;
    let is_quoted =
        |item: &str| item.starts_with('"') == item.ends_with('"') && !item.contains('\'');
    spec.repeats && !spec.means.is_some_and(is_array) && value.split(',').all(is_quoted)
}
