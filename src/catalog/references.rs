//! Checks that each program and setting that a catalog file names exists.

use indexmap::IndexMap;

use super::conditions::Condition;
use super::distro::Distro;
use super::id::ProgramId;
use super::program::Program;
use crate::error::{Error, Result};
use crate::location::{Located, Location};

pub type Entries<T> = IndexMap<ProgramId, T>;

pub fn check_program(program: &Program, programs: &Entries<Program>) -> Result<()> {
    for id in program.env_file.iter().flat_map(|env| &env.unless) {
        find("program", programs, id)?;
    }
    for name in &program.restart.reloads {
        check_setting(program, &name.value, &name.at)?;
    }
    for (name, spec) in &program.certificates {
        check_setting(program, name, &spec.at)?;
    }
    for condition in program.conditions() {
        check_condition(condition, program, programs)?;
    }
    for (name, spec) in &program.settings {
        for other in spec.container.iter().chain(spec.options.values()) {
            check_setting(program, &other.value, &other.at)?;
        }
        if let Some(id) = &spec.values_of {
            check_setting(find("program", programs, id)?, name, &id.at)?;
        }
        for to in &spec.becomes {
            let other = find("program", programs, &to.with(to.value.program.clone()))?;
            let mut names = to.value.setting.iter();
            names.try_for_each(|name| check_setting(other, name, &to.at))?;
        }
    }
    Ok(())
}

fn check_condition(
    condition: &Located<Condition>,
    own: &Program,
    programs: &Entries<Program>,
) -> Result<()> {
    let program = match &condition.value.program {
        Some(id) => find("program", programs, &condition.with(id.clone()))?,
        None => own,
    };
    check_setting(program, &condition.value.setting, &condition.at)
}

pub fn check_distro(distro: &Distro, programs: &Entries<Program>) -> Result<()> {
    for id in distro
        .kubeconfigs
        .values()
        .chain(distro.kubeconfig_files.values())
    {
        find("program", programs, id)?;
    }
    for layout in &distro.layouts {
        let program = find("program", programs, &layout.program)?;
        for (name, value) in layout.groups().chain([&layout.values]).flatten() {
            check_setting(program, name, &value.at)?;
        }
        for condition in layout.when.iter().chain(&layout.unless) {
            check_condition(condition, program, programs)?;
        }
    }
    Ok(())
}

pub fn find<'a, T>(kind: &str, entries: &'a Entries<T>, id: &Located<ProgramId>) -> Result<&'a T> {
    let known = entries.keys().map(ProgramId::as_str);
    let unknown = || Error {
        at: id.at.clone(),
        ..Error::unknown(kind, id.value.as_str(), known)
    };
    entries.get(&id.value).ok_or_else(unknown)
}

fn check_setting(program: &Program, name: &str, at: &Option<Location>) -> Result<()> {
    if program.settings.contains_key(name) {
        return Ok(());
    }
    Err(Error {
        at: at.clone(),
        ..Error::unknown(&format!("{program} setting"), name, program.settings.keys())
    })
}
