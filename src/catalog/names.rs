//! Checks the names in a catalog file whose misspelling would silently turn a check off.

use super::distro::Distro;
use super::program::Program;
use crate::error::Error;
use crate::formats::yaml::Yaml;
use crate::wording::quoted;

/// The key or value at fault, and what is wrong with it.
pub type BadName = (String, Error);

pub fn check_program(program: &Program) -> Result<(), BadName> {
    let used = program.settings_in_use();
    let mut all = used.iter().chain(program.settings.keys());
    if let Some(name) = all.find(|name| name.starts_with('-')) {
        let error = Error::new(format!("the setting {} starts with a dash", quoted(name)));
        return Err((
            name.clone(),
            error.help("a setting is named by its flag without the dashes"),
        ));
    }
    let undescribed = || {
        used.iter()
            .filter(|name| !program.settings.contains_key(*name))
    };
    for (name, spec) in &program.settings {
        let is_near = |other: &&String| strsim::damerau_levenshtein(name, other) <= 2;
        if spec.means.is_none()
            && spec.is_spelled_out()
            && spec.becomes.is_empty()
            && !used.contains(name)
            && let Some(meant) = undescribed().find(is_near)
        {
            return Err((name.clone(), Error::unknown("setting", name, [meant])));
        }
    }
    let identities = program.identity.iter().map(|one| &one.common_name);
    let leaves = program
        .certificates
        .values()
        .map(|one| &one.value.common_name);
    identities
        .chain(leaves)
        .try_for_each(|name| check_template(name))
}

pub fn check_distro(distro: &Distro) -> Result<(), BadName> {
    let templates = distro.layouts.iter().flat_map(|layout| layout.templates());
    let leaves = distro.certificates.values().map(|one| &one.common_name);
    templates
        .chain(leaves)
        .try_for_each(|text| check_template(text))
}

fn check_template(text: &str) -> Result<(), BadName> {
    if !text.contains("${")
        && !text
            .replace("{node}", "")
            .replace("{match}", "")
            .contains(['{', '}'])
    {
        return Ok(());
    }
    let error = Error::new(format!("{} has an unknown placeholder", quoted(text)));
    Err((
        text.to_owned(),
        error.help("the placeholders are {node} and, in a layout, {match}"),
    ))
}

/// The first line with this key or value.
pub fn line_of(yaml: &Yaml, text: &str) -> Option<u32> {
    let own = (yaml.text() == Some(text)).then_some(yaml.line);
    let items = yaml.items().iter().filter_map(|item| line_of(item, text));
    let entries = yaml
        .entries()
        .iter()
        .filter_map(|entry| match &*entry.key == text {
            true => Some(entry.line),
            false => line_of(&entry.value, text),
        });
    own.into_iter().chain(items).chain(entries).next()
}
