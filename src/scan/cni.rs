//! The plugins in a CNI configuration.

use super::config::{Config, Via};
use super::config_keys;
use super::opened::Opened;
use super::reader::Reader;
use super::variables::{self, Variable};
use crate::catalog::{CniPlugin, Program};
use crate::formats::yaml::{Entry, Yaml};

/// A meta plugin, such as flannel's or Multus, holds the configuration of others under `delegate` or `delegates`.
pub fn plugins(reader: &mut Reader<'_>, yaml: &Yaml, opened: &Opened) -> Vec<Config> {
    let inner = ["plugins", "delegate", "delegates"].map(|key| yaml.get(key));
    let inner = inner.into_iter().flatten().flat_map(Yaml::one_or_more);
    let mut configs = Vec::from_iter(inner.flat_map(|one| plugins(reader, one, opened)));
    configs.extend(plugin(reader, yaml, opened));
    configs
}

fn plugin(reader: &mut Reader<'_>, plugin: &Yaml, opened: &Opened) -> Option<Config> {
    let kind = plugin.text_at(&["type"]);
    let has_keys = |cni: &CniPlugin| {
        let mut keys = plugin.entries().iter();
        keys.any(|entry| entry.key.starts_with(&cni.key_prefix))
    };
    let is_its = |cni: &CniPlugin| kind.map_or(has_keys(cni), |kind| kind == cni.kind);
    let mut programs = reader.catalog.programs.iter();
    let known = programs.find(|one| one.cni.as_ref().is_some_and(is_its));
    let is_in_cni_folder = opened.path.parent()?.ends_with("net.d");
    let program = known.or_else(|| Some(Program::unknown(kind.filter(|_| is_in_cni_folder)?)))?;

    let mut config = reader.config(program, &opened.at, true);
    let (mut own, mut nested) = (Vec::new(), Vec::new());
    let has = |(key, value): (&String, &String)| plugin.text_at(&[key]) == Some(value);
    for entry in plugin.entries() {
        match &program.cni {
            _ if ["plugins", "delegate", "delegates"].contains(&&*entry.key) => {}
            Some(cni) if entry.value.text().is_some() => {
                own.extend(variable(entry, opened).filter(|_| !cni.unless.iter().any(has)));
            }
            _ => nested.push(entry.clone()),
        }
    }
    variables::add(reader, &mut config, &own, Via::File);
    config_keys::add(
        reader,
        &mut config,
        &Yaml::map(plugin.line, nested),
        opened,
        None,
    );
    Some(config)
}

fn variable(entry: &Entry, opened: &Opened) -> Option<Variable> {
    let at = opened.at.on_line(entry.line);
    Some(Variable::new(&entry.key, entry.value.text()?, at))
}
