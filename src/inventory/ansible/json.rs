//! What `ansible-inventory --list` and inventory scripts print.

use std::sync::Arc;

use super::groups::{Hosts, Variables, variables_in};
use crate::error::Result;
use crate::formats::fields::Field;
use crate::formats::yaml::{Entry, Value, Yaml};
use crate::location::Location;

const META: &str = "_meta";

/// Unlike a YAML inventory, it has `_meta`, or it is JSON with its hosts in lists.
pub fn is_listing(document: &Yaml, text: &str) -> bool {
    let lists_hosts = |group: &Entry| !group.value.list_at(&["hosts"]).is_empty();
    let is_json = text.trim_start().starts_with('{') && document.get("kind").is_none();
    document.get(META).is_some() || is_json && document.entries().iter().any(lists_hosts)
}

pub fn read(document: &Yaml, file: &Location) -> Result<Hosts> {
    let mut hosts = Hosts::default();
    let listing = Field::new(document, "the inventory", file);
    for group in listing.entries()?.filter(|group| group.key != META) {
        let id = hosts.add_group(group.key, &group.at())?;
        // A script may give a group as just the list of its hosts.
        let is_list = matches!(group.yaml.value, Value::List(_));
        let members = if is_list {
            Some(group)
        } else {
            group.find(&["hosts"])
        };
        for host in members.into_iter().flat_map(Field::items) {
            hosts.add_hosts(id, host.text()?, &host.at(), Variables::new())?;
        }
        for child in group.find(&["children"]).into_iter().flat_map(Field::items) {
            hosts.add_child(id, child.text()?, &child.at())?;
        }
        if let Some(vars) = group.find(&["vars"]) {
            (hosts.group_mut(id).inline).extend(variables_in(&untagged(vars.yaml), file));
        }
    }
    let host_variables = listing.find(&[META, "hostvars"]).map(Field::entries);
    for variables in host_variables.transpose()?.into_iter().flatten() {
        if let Some(host) = hosts.host_mut(variables.key) {
            (host.variables).push(Arc::new(variables_in(&untagged(variables.yaml), file)));
        }
    }
    Ok(hosts)
}

/// JSON has no tags, so Ansible writes `!vault` and `!unsafe` values as mappings of one key.
fn untagged(yaml: &Yaml) -> Yaml {
    let entry = |entry: &Entry| Entry {
        value: untagged(&entry.value),
        ..entry.clone()
    };
    let value = match (&yaml.value, yaml.get("__ansible_unsafe")) {
        (_, Some(text)) => text.value.clone(),
        _ if yaml.get("__ansible_vault").is_some() => Value::Vault,
        (Value::Map(entries), _) => Value::Map(entries.iter().map(entry).collect()),
        (Value::List(items), _) => Value::List(items.iter().map(untagged).collect()),
        (other, _) => other.clone(),
    };
    Yaml { value, ..*yaml }
}
