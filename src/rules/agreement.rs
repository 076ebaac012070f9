//! The check of `setting-differs`: the settings that all instances of a program must share.

use itertools::Itertools;

use super::cluster::Cluster;
use super::record::Report;
use crate::catalog::Agreement;
use crate::scan::{Config, Setting, Via};

pub fn differs(cluster: &Cluster<'_>, report: &mut Report) {
    for program in &cluster.context.catalog.programs {
        for (name, spec) in &program.settings {
            if let Some(agreement) = spec.agree {
                compare(
                    cluster,
                    report,
                    cluster.configs_of(&program.id),
                    name,
                    agreement,
                );
            }
        }
    }
}

/// The value that most have is taken for the right one.
fn compare(
    cluster: &Cluster<'_>,
    report: &mut Report,
    configs: &[&Config],
    name: &str,
    how: Agreement,
) {
    let with_values = |one| Some((one, values_of(cluster, one, name, how)?));
    let known = Vec::from_iter(configs.iter().copied().filter_map(with_values));
    let counts = known.iter().map(|(_, values)| values).counts();
    let Some((usual, right)) = known.iter().rev().max_by_key(|(_, values)| counts[values]) else {
        return;
    };
    let others = known.iter().filter(|(one, _)| one.node != usual.node);
    for (config, _) in others.filter(|(_, values)| !agree(how, values, right)) {
        let written = config.written(name);
        let place = written.map_or_else(|| config.place_for(name), |it| config.place(it));
        let (problem, what) = match (how, written) {
            (Agreement::Content, Some(_)) => ("names a file that differs from the one", "file"),
            (_, None) => ("is not set, although it is set", "value"),
            _ => ("differs from its value", "value"),
        };
        let fix = format!(
            "Give {} the same {what} as on {}.",
            config.program, usual.node
        );
        let raised = report.add(place, format!("{problem} on {}", usual.node));
        raised.error_if(how == Agreement::First).fix(fix);
    }
}

/// `None` where the files do not show them.
fn values_of(
    cluster: &Cluster<'_>,
    config: &Config,
    name: &str,
    how: Agreement,
) -> Option<Vec<String>> {
    let all = Vec::from_iter(config.each(name));
    let is_guess = |one: &&Setting| one.is_unexpanded() || matches!(one.via, Via::Layout(_));
    let may_be_set_elsewhere = !config.is_whole_command() || how == Agreement::First;
    if all.iter().any(is_guess) || all.is_empty() && may_be_set_elsewhere {
        return None;
    }
    match how {
        Agreement::Content => all.iter().map(|one| digest(cluster, config, one)).collect(),
        _ => Some(all.into_iter().flat_map(Setting::list).map_into().collect()),
    }
}

fn agree(how: Agreement, a: &[String], b: &[String]) -> bool {
    let has_first_of =
        |own: &[String], other: &[String]| other.first().is_none_or(|it| own.contains(it));
    match how {
        Agreement::First => has_first_of(a, b) && has_first_of(b, a),
        Agreement::Value | Agreement::Content => a == b,
    }
}

fn digest(cluster: &Cluster<'_>, config: &Config, setting: &Setting) -> Option<String> {
    let mut all = cluster
        .facts()
        .find(|facts| facts.name == config.node)?
        .digests
        .iter();
    all.find_map(|(path, digest)| (*path == setting.value).then(|| digest.to_string()))
}
