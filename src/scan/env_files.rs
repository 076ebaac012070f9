//! An env file that no unit names, whose name or variables must tell which program reads it.

use std::path::Path;

use super::config::{Config, Via};
use super::names::{folder_name_of, name_of};
use super::reader::{Reader, Reference};
use super::variables::{self, Variable};
use super::{arguments, config_files};
use crate::catalog::{Catalog, EnvFile, Program};
use crate::formats::env::Dialect;
use crate::formats::flags;
use crate::location::Location;

/// Whether its first line that is no comment assigns a variable.
pub fn is_env_file(text: &str) -> bool {
    let mut lines = text.lines().map(str::trim);
    let first = lines.find(|line| !line.is_empty() && !line.starts_with('#'));
    let assignment = first.and_then(|line| line.trim_start_matches("export ").split_once('='));
    assignment.is_some_and(|(name, _)| variables::is_name(name.trim()))
}

pub fn read(reader: &mut Reader<'_>, path: &Path, at: &Location) -> Vec<Config> {
    let all =
        variables::read(reader, &Reference::found(path), Dialect::Unknown).unwrap_or_default();
    let is_set = |name: &String| all.iter().any(|variable| variable.name == *name);
    let readers = readers(reader.catalog, path, &all);
    let mut configs = Vec::new();
    for (program, spec) in &readers {
        let mut own = all.clone();
        for (other, theirs) in &readers {
            if other.id != program.id && theirs.exclusive {
                own.retain(|variable| !variable.is_of(theirs));
            }
        }
        let is_complete = spec.complete_with.iter().all(is_set);
        let config = configs.push_mut(reader.config(program, at, is_complete));
        variables::add(reader, config, &own, Via::Variable);
    }
    if let Some(program) = named_after(reader.catalog, name_of(path)) {
        let is_options = |variable: &&Variable| variable.value.trim_start().starts_with("--");
        let words = all.iter().filter(is_options).flat_map(Variable::words);
        let config = configs.push_mut(reader.config(program, at, false));
        variables::add(reader, config, &all, Via::Variable);
        arguments::add(reader, config, flags::parse(&Vec::from_iter(words)));
    }
    for config in &mut configs {
        config_files::follow(reader, config);
    }
    configs
}

fn readers<'a>(
    catalog: &'a Catalog,
    path: &Path,
    variables: &[Variable],
) -> Vec<(&'a Program, &'a EnvFile)> {
    let names = [name_of(path), folder_name_of(path)];
    let in_path = |word: &String| names.iter().any(|name| name.contains(word));
    let is_recognized = |(_, spec): &(&Program, &EnvFile)| {
        variables.iter().any(|variable| variable.is_of(spec))
            && !spec.unless_path.iter().any(in_path)
            || spec.path.iter().any(in_path)
    };
    let mut readers: Vec<_> = catalog.env_files().filter(is_recognized).collect();
    let ids: Vec<_> = readers.iter().map(|(program, _)| &program.id).collect();
    readers.retain(|(_, spec)| !spec.unless.iter().any(|id| ids.contains(&&id.value)));
    if readers.is_empty() {
        let all = catalog.env_files();
        readers.extend(all.filter(|(_, spec)| spec.fallback_path.iter().any(in_path)));
    }
    readers
}

/// A program that the catalog gives no other way to recognize its env file.
fn named_after(catalog: &'static Catalog, name: &str) -> Option<&'static Program> {
    let lists_it = |program: &&Program| program.flag_files.iter().any(|own| own == name);
    let listed = catalog.programs.iter().find(lists_it);
    let program = listed.or_else(|| catalog.program_named(name.trim_end_matches(".env")));
    program.filter(|program| program.env_file.is_none())
}
