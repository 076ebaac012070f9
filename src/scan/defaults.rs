//! What a program makes of its settings once it has read them all.

use super::config::{Config, Setting, Via};
use crate::catalog::SettingSpec;

pub fn settle(config: &mut Config) {
    add_options(config);
    if config.is_whole_command() || config.program.installer {
        add_defaults(config);
    }
    let applies = |spec: &SettingSpec| {
        let holds = |one| config.meets(one) == Some(true);
        spec.when.iter().all(|one| holds(&one.value))
            && !spec.unless.iter().any(|one| holds(&one.value))
    };
    let settings = config.program.settings.iter();
    let idle: Vec<_> = settings.filter(|(_, spec)| !applies(spec)).collect();
    let is_idle = |setting: &Setting| idle.iter().any(|(name, _)| **name == setting.name);
    config.settings.retain(|setting| !is_idle(setting));
}

fn add_defaults(config: &mut Config) {
    let program = config.program;
    let has_file = config.optional(&program.config.setting).is_some();
    for (name, spec) in &program.settings {
        let default = spec.file_default.as_ref().filter(|_| has_file);
        // An empty variable counts as unset, and an empty flag does not.
        let is_unset = |one: &Setting| one.value.is_empty() && one.via == Via::Variable;
        if let Some(value) = default.or(spec.default.as_ref())
            && config.written(name).is_none_or(is_unset)
        {
            config.set_default(name, value);
        }
    }
}

/// A value such as etcd's `jwt,priv-key=PATH` holds settings of its own.
fn add_options(config: &mut Config) {
    let all = config.program.settings.iter();
    for (name, spec) in all.filter(|(_, spec)| !spec.options.is_empty()) {
        for outer in Vec::from_iter(config.each(name).cloned()) {
            for (option, value) in outer.list().filter_map(|item| item.split_once('=')) {
                if let Some(inner) = spec.options.get(option) {
                    let (spelled, at) = (outer.spelled.clone(), outer.at.clone());
                    config.set(&inner.value, spelled, value.to_owned(), at, outer.via);
                }
            }
        }
    }
}
