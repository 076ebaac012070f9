//! Ansible's YAML inventory.

use std::sync::Arc;

use super::groups::{Hosts, variables_in};
use super::ranges;
use crate::error::Result;
use crate::formats::fields::Field;
use crate::formats::yaml::Yaml;
use crate::names::Location;

const GROUP_KEYS: [&str; 3] = ["hosts", "children", "vars"];

pub fn is_inventory(document: &Yaml) -> bool {
    let is_group_key = |key: &str| {
        GROUP_KEYS
            .iter()
            .any(|known| known.eq_ignore_ascii_case(key))
    };
    let groups = || document.entries().iter();
    !groups()
        .any(|group| group.key.eq_ignore_ascii_case("nodes") && !group.value.items().is_empty())
        && groups().any(|group| {
            group
                .value
                .entries()
                .iter()
                .any(|entry| is_group_key(&entry.key))
        })
}

pub fn read(document: &Yaml, file: &Location) -> Result<Hosts> {
    let mut hosts = Hosts::default();
    for group in Field::document(document, "the inventory", file).entries()? {
        read_group(group, file, &mut hosts)?;
    }
    Ok(hosts)
}

fn read_group(group: Field<'_>, file: &Location, hosts: &mut Hosts) -> Result<()> {
    let record = group.record(&GROUP_KEYS)?;
    let inline = record.get("vars").map(|vars| variables_in(vars.yaml, file));
    hosts
        .group(group.key)
        .inline
        .extend(inline.unwrap_or_default());
    if let Some(members) = record.get("hosts") {
        for (pattern, line, variables) in named(members)? {
            let at = file.on_line(line);
            let variables = Arc::new(
                variables
                    .map(|host| variables_in(host.yaml, file))
                    .unwrap_or_default(),
            );
            for name in ranges::expand(pattern).map_err(|error| error.at(&at))? {
                hosts.add_host(group.key, name, &at, &variables)?;
            }
        }
    }
    if let Some(children) = record.get("children") {
        for (name, _, child) in named(children)? {
            hosts.add_child(group.key, name);
            child.map_or(Ok(()), |child| read_group(child, file, hosts))?;
        }
    }
    Ok(())
}

/// A mapping's names with their lines and values. Ansible also takes one name alone.
fn named(field: Field<'_>) -> Result<Vec<(&str, u32, Option<Field<'_>>)>> {
    if let Some(name) = field.yaml.text() {
        return Ok(vec![(name, field.yaml.line, None)]);
    }
    let entries = field.entries()?.zip(field.yaml.entries());
    Ok(entries
        .map(|(value, entry)| (value.key, entry.line, Some(value)))
        .collect())
}
