//! The files that a program reads, and what it needs once one of them has changed.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::catalog::Program;
use crate::scan::{Config, NodeFacts, Supervisor, unit_name};
use crate::topology::CheckedNode;

/// What a program needs once a file has changed. The greater covers the lesser.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// It reads the file again by itself.
    Reload,
    Restart,
    /// systemd must read the unit again first.
    RestartWithNewUnit,
    /// The kubelet replaces a pod whose manifest has changed.
    Recreate,
}

pub fn files(
    node: &CheckedNode<'_>,
    program: &Program,
    config: Option<&Config>,
    supervisor: Option<&Supervisor>,
) -> BTreeMap<PathBuf, Need> {
    let mut files = BTreeMap::new();
    let mut add = |path: &Path, need: Need| {
        let known = files.entry(path.to_owned()).or_insert(need);
        *known = need.max(*known);
    };
    let facts = &node.facts;
    if let Some(config) = config {
        for setting in &config.settings {
            let reference = config.reference_to(setting);
            for named in facts
                .named_files
                .iter()
                .filter(|one| one.setting == reference)
            {
                match reloads(program, config, &setting.name) && !named.is_mounted_alone {
                    true => add(&named.path, Need::Reload),
                    false => add(&named.path, Need::Restart),
                }
            }
            if !setting.is_implied() {
                for path in [&*setting.at.file, &*config.at.file] {
                    add(path, need_for_settings(path, config, supervisor));
                }
            }
        }
    }
    kubeconfig_files(facts, program).for_each(|path| add(path, Need::Restart));
    files
}

/// Whether the program reads this setting's file again by itself. It reloads both halves of a pair together.
fn reloads(program: &Program, config: &Config, setting: &str) -> bool {
    let restart = &program.restart;
    let releases = config.release.zip(restart.reloads_from);
    let is_too_old = releases.is_some_and(|(own, first)| own.has_reached(first) == Some(false));
    let is_listed = |name: &str| restart.reloads.iter().any(|one| one.value == name);
    let is_other_half_listed = program.all_pairs().any(|pair| {
        pair.certificate == setting && is_listed(&pair.key)
            || pair.key == setting && is_listed(&pair.certificate)
    });
    !is_too_old && (is_listed(setting) || is_other_half_listed)
}

/// For a change to a manifest, a unit, or an env or configuration file.
fn need_for_settings(path: &Path, config: &Config, supervisor: Option<&Supervisor>) -> Need {
    match supervisor {
        Some(Supervisor::StaticPod { .. }) if *path == *config.at.file => Need::Recreate,
        Some(Supervisor::Unit(_)) if unit_name(path).is_some() => Need::RestartWithNewUnit,
        _ => Need::Restart,
    }
}

/// The program's kubeconfigs, and the files that they name.
fn kubeconfig_files<'a>(
    facts: &'a NodeFacts,
    program: &'a Program,
) -> impl Iterator<Item = &'a Path> {
    let clients = facts.clients.iter();
    let own = clients.filter(|one| one.program.is_some_and(|own| own.id == program.id));
    let with_kubeconfig = own.filter_map(|one| Some((one, one.kubeconfig.as_deref()?)));
    with_kubeconfig.flat_map(|(client, kubeconfig)| {
        let all = facts.named_files.iter();
        let named = all.filter(move |one| *one.setting.at.file == *kubeconfig);
        let loaded = client.files().map(|file| &*file.at.file);
        named
            .map(|one| &*one.path)
            .chain(loaded)
            .chain([kubeconfig])
    })
}
