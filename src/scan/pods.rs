//! From a manifest to the commands that its containers start.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use super::account;
use super::config::{Config, Supervisor};
use super::faults::ReadFault;
use super::launch::{Launch, Starter, assignment};
use super::opened::Opened;
use super::reader::Reader;
use super::view::Account;
use crate::formats::manifest::{self, Container};
use crate::formats::yaml::Yaml;
use crate::place::SettingRef;

/// The pods that were read on a node, by their names: each one's manifest, and a digest of its `spec`.
#[derive(Default)]
pub struct Pods(HashMap<String, (Rc<Opened>, Option<u64>)>);

impl Pods {
    /// The kubelet runs every file in its folder whose name does not start with a dot, and takes either of two pods
    /// of one name (`extractFromDir` in Kubernetes' pkg/kubelet/config/file.go).
    pub fn read(
        &mut self,
        reader: &mut Reader<'_>,
        pod: &Yaml,
        opened: &Rc<Opened>,
    ) -> Vec<Config> {
        let is_static = reader.is_in_manifests(&opened.path);
        let (name, spec) = (
            pod.text_at(&["metadata", "name"]),
            pod.get("spec").map(Yaml::digest),
        );
        if let Some((first, its_spec)) = name.and_then(|name| self.0.get(name)) {
            if is_static && first.path.parent() == opened.path.parent() {
                let cause = ReadFault::DuplicatePod {
                    first: first.label.clone(),
                };
                reader.record(reader.place(opened, None), cause).is_fatal = *its_spec != spec;
            }
            return Vec::new();
        }
        self.0
            .extend(name.map(|name| (name.to_owned(), (Rc::clone(opened), spec))));
        let mut containers = manifest::containers(pod, &opened.at);
        containers.retain(|one| is_static || starts_known_program(reader, one));
        let launch = |container: Container| {
            let supervisor = is_static.then(|| Supervisor::StaticPod {
                container: container.name.clone(),
                probe: container.probe.clone(),
            });
            let mut all = configs(reader, container, opened, pod.line);
            for config in &mut all {
                config.supervisor.clone_from(&supervisor);
            }
            all
        };
        let configs = Vec::from_iter(containers.into_iter().flat_map(launch));
        let is_missed = configs.iter().any(|one| one.program.restart.control_plane);
        if !is_static && is_missed && !reader.manifest_folders.is_empty() {
            reader.record(reader.place(opened, None), ReadFault::NotStatic);
        }
        configs
    }
}

/// A DaemonSet may run on any node, so only what it says of the cluster counts, and not its files.
pub fn of_daemon_set(reader: &mut Reader<'_>, document: &Yaml, opened: &Opened) -> Vec<Config> {
    let pod = document.at(&["spec", "template"]).into_iter();
    let mut containers = Vec::from_iter(pod.flat_map(|pod| manifest::containers(pod, &opened.at)));
    containers.retain(|one| starts_known_program(reader, one));
    let faults_before = reader.facts.faults.len();
    let launch = |container| configs(reader, container, opened, document.line);
    let mut all = Vec::from_iter(containers.into_iter().flat_map(launch));
    reader.facts.faults.truncate(faults_before);
    for config in &mut all {
        let program = config.program;
        let is_plain =
            |name: &str| program.settings.contains_key(name) && !program.names_a_file(name);
        config.settings.retain(|setting| is_plain(&setting.name));
        config.is_complete = false;
    }
    all
}

fn starts_known_program(reader: &Reader<'_>, container: &Container) -> bool {
    let mut words = container
        .command
        .iter()
        .flat_map(|word| word.text.split_whitespace());
    words.any(|word| reader.catalog.program_named(word).is_some())
}

fn configs(
    reader: &mut Reader<'_>,
    container: Container,
    opened: &Opened,
    line: u32,
) -> Vec<Config> {
    let mut launch = Launch {
        variables: container.environment.iter().flat_map(assignment).collect(),
        has_other_variables: true,
        ..Launch::default()
    };
    (launch.view.mounts, launch.view.is_container) = (container.mounts, true);
    if container.undefined_volume.is_some() {
        let cause = "it mounts a volume that it does not define".to_owned();
        reader.record(
            reader.place(opened, container.undefined_volume),
            ReadFault::Syntax { cause },
        );
    }
    if let Some(user) = container.user.filter(|user| user.uid != 0) {
        let setting = SettingRef::new("runAsUser", opened.at.on_line(user.line));
        let account = Account {
            name: format!("user {}", user.uid),
            uid: user.uid,
            gids: user.gids,
        };
        launch.view.account = account::if_checkable(reader, Some(account), setting, &opened.path);
    }
    let starter = Starter::Container {
        name: &container.name,
        image: &container.image,
    };
    launch.configs(
        reader,
        &container.command,
        starter,
        &opened.at.on_line(line),
    )
}

impl Reader<'_> {
    pub(super) fn is_in_manifests(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| {
            super::names::is_manifest_folder(folder)
                || self.manifest_folders.iter().any(|own| own == folder)
        })
    }
}
