//! Hosts, groups and their variables, with Ansible's precedence.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::formats::yaml::{DEEPEST_NESTING, Yaml};
use crate::inventory::validate::MOST_NODES;
use crate::names::{Location, quoted};

pub const CONTROL_PLANE: &str = "kube_control_plane";
pub const WORKERS: &str = "kube_node";
pub const ETCD: &str = "etcd";
const CLUSTER: &str = "k8s_cluster";
const ALL: &str = "all";
const MOST_GROUPS: usize = 10_000;

#[derive(Debug, Clone)]
pub struct Variable {
    pub value: Yaml,
    pub file: Location,
}

pub type Variables = HashMap<Arc<str>, Variable>;

#[derive(Default)]
pub struct Group {
    parents: BTreeSet<String>,
    /// How far below `all`; a deeper group's variables win.
    depth: usize,
    pub inline: Variables,
    pub from_files: Variables,
}

pub struct Host {
    pub name: String,
    pub at: Location,
    /// After [`Hosts::link`], all that it is in, the strongest first.
    groups: Vec<String>,
    /// The later wins. A host range shares one.
    pub variables: Vec<Arc<Variables>>,
}

#[derive(Default)]
pub struct Hosts {
    pub groups: BTreeMap<String, Group>,
    pub hosts: Vec<Host>,
    positions: HashMap<String, usize>,
}

/// One spelling for Kubespray's old and new group names.
pub fn canonical(group: &str) -> String {
    match group.to_ascii_lowercase().replace('-', "_").as_str() {
        "kube_master" => CONTROL_PLANE.to_owned(),
        other => other.to_owned(),
    }
}

impl Host {
    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|name| name == group)
    }
}

impl Hosts {
    pub fn group(&mut self, name: &str) -> &mut Group {
        self.groups.entry(canonical(name)).or_default()
    }

    pub fn add_child(&mut self, parent: &str, child: &str) {
        self.group(parent);
        self.group(child).parents.insert(canonical(parent));
    }

    pub fn add_host(
        &mut self,
        group: &str,
        name: String,
        at: &Location,
        variables: &Arc<Variables>,
    ) -> Result<()> {
        let next = self.hosts.len();
        let position = *self
            .positions
            .entry(name.to_ascii_lowercase())
            .or_insert(next);
        if position >= MOST_NODES {
            return Err(Error::new(format!("more than the limit of {MOST_NODES} hosts")).at(at));
        }
        if position == next {
            self.hosts.push(Host {
                name,
                at: at.clone(),
                groups: Vec::new(),
                variables: Vec::new(),
            });
        }
        let (host, group) = (&mut self.hosts[position], canonical(group));
        if !variables.is_empty() {
            host.variables.push(Arc::clone(variables));
        }
        if !host.is_in(&group) {
            host.groups.push(group.clone());
        }
        self.groups.entry(group).or_default();
        Ok(())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.positions.get(&name.to_ascii_lowercase()).copied()
    }

    /// Puts each host in the groups above its own, once all are read.
    pub fn link(&mut self, file: &Location) -> Result<()> {
        if self.groups.len() > MOST_GROUPS {
            return Err(
                Error::new(format!("more than the limit of {MOST_GROUPS} groups")).at(file),
            );
        }
        // Ansible takes the name for a host's, and the group's hosts silently stay out.
        for host in &self.hosts {
            let name = canonical(&host.name);
            let is_group = [CONTROL_PLANE, WORKERS, CLUSTER].contains(&name.as_str())
                || self.groups.contains_key(&name)
                    && host.variables.is_empty()
                    && !host.is_in(&name);
            if let Some(section) = host.groups.first().filter(|_| is_group) {
                return Err(Error::new(format!(
                    "{} is a group, but is listed as a host of [{section}]",
                    quoted(&host.name)
                ))
                .at(&host.at)
                .help(format!("list it under [{section}:children]")));
            }
        }
        self.add_child(CLUSTER, CONTROL_PLANE);
        self.add_child(CLUSTER, WORKERS);
        self.group(ALL);
        self.measure_depths(file)?;
        let Self { groups, hosts, .. } = self;
        let mut closures: HashMap<Vec<String>, Vec<String>> = HashMap::new();
        for host in hosts {
            let closure = closures.entry(std::mem::take(&mut host.groups));
            host.groups = closure
                .or_insert_with_key(|direct| with_ancestors(groups, direct))
                .clone();
        }
        Ok(())
    }

    fn measure_depths(&mut self, file: &Location) -> Result<()> {
        for _ in 0..=DEEPEST_NESTING {
            let depth = |(name, group): (&String, &Group)| {
                let above = group
                    .parents
                    .iter()
                    .filter_map(|parent| self.groups.get(parent));
                above
                    .map(|parent| parent.depth + 1)
                    .max()
                    .unwrap_or(usize::from(name != ALL))
            };
            let depths: Vec<usize> = self.groups.iter().map(depth).collect();
            if self
                .groups
                .values()
                .map(|group| group.depth)
                .eq(depths.iter().copied())
            {
                return Ok(());
            }
            self.groups
                .values_mut()
                .zip(depths)
                .for_each(|(group, depth)| group.depth = depth);
        }
        let cause = format!(
            "a group is its own child, or groups nest past the limit of {DEEPEST_NESTING} levels"
        );
        Err(Error::new(cause).at(file))
    }

    /// A host's own variables win, then `group_vars`, then groups' variables in the inventory file.
    pub fn variable<'a>(&'a self, host: &'a Host, name: &str) -> Option<&'a Variable> {
        let groups = || {
            host.groups
                .iter()
                .filter_map(|group| self.groups.get(group))
        };
        let own = host.variables.iter().rev().map(Arc::as_ref);
        own.chain(groups().map(|group| &group.from_files))
            .chain(groups().map(|group| &group.inline))
            .find_map(|variables| variables.get(name))
    }
}

fn with_ancestors(groups: &BTreeMap<String, Group>, direct: &[String]) -> Vec<String> {
    let mut found = BTreeSet::from([ALL]);
    let mut waiting: Vec<&String> = direct.iter().collect();
    while let Some(name) = waiting.pop() {
        if found.insert(name) {
            waiting.extend(
                groups
                    .get(name)
                    .into_iter()
                    .flat_map(|group| &group.parents),
            );
        }
    }
    let strength = |name: &&str| {
        let group = groups.get(*name);
        let priority = group.and_then(|group| {
            group
                .inline
                .get("ansible_group_priority")?
                .value
                .text()?
                .parse::<i64>()
                .ok()
        });
        (group.map(|group| group.depth), priority.unwrap_or(1))
    };
    let mut ordered: Vec<&str> = found.into_iter().collect();
    // The sort is stable, so the later name wins among equals.
    ordered.sort_by_key(strength);
    ordered.into_iter().rev().map(str::to_owned).collect()
}

/// The entries of a YAML mapping.
pub fn variables_in(mapping: &Yaml, file: &Location) -> Variables {
    let entries = mapping.entries().iter();
    entries
        .map(|entry| {
            (
                Arc::clone(&entry.key),
                Variable {
                    value: entry.value.clone(),
                    file: file.clone(),
                },
            )
        })
        .collect()
}
