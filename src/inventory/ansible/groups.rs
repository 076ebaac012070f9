//! Hosts, groups and their variables, with Ansible's precedence.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;
use std::sync::Arc;

use indexmap::IndexMap;
use itertools::Itertools;

use super::ranges;
use crate::error::{Error, Result};
use crate::formats::yaml::{Entry, MAX_DEPTH, Yaml};
use crate::inventory::validate::MAX_NODES;
use crate::location::Location;
use crate::wording::quoted;

pub const CONTROL_PLANE: &str = "kube_control_plane";
pub const OLD_CONTROL_PLANE: &str = "kube_master";
pub const WORKERS: &str = "kube_node";
pub const ETCD: &str = "etcd";
pub const CLUSTER: &str = "k8s_cluster";
pub const ALL: &str = "all";
const MAX_GROUPS: usize = 10_000;
const MAX_GROUP_NAME: usize = 300;
/// Ranges and nested groups multiply, so a short file can ask for billions.
const MAX_MEMBERSHIPS: usize = 2_000_000;
/// Likewise a group's variables, which are evaluated again for each of its hosts.
const MAX_VARIABLE_STEPS: usize = 50_000_000;

#[derive(Debug, Clone)]
pub struct Variable {
    pub value: Yaml,
    pub file: Location,
}

impl Variable {
    pub fn at(&self) -> Location {
        self.file.on_line(self.value.line)
    }
}

pub type Variables = HashMap<Arc<str>, Variable>;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupId(usize);

#[derive(Clone, Default)]
pub struct Group {
    /// In its [`canonical`] spelling.
    pub name: String,
    /// Each way in which the inventory writes it.
    pub spellings: BTreeSet<String>,
    /// Where the inventory first names it.
    pub at: Option<Location>,
    parents: BTreeSet<GroupId>,
    /// How far below `all`; a deeper group's variables win.
    depth: usize,
    pub inline: Variables,
    pub from_files: Variables,
}

#[derive(Clone)]
pub struct Host {
    pub name: String,
    pub at: Location,
    /// The groups that list it, in the inventory's order.
    pub listed_in: Vec<GroupId>,
    /// Set by [`Hosts::link`].
    ancestry: Rc<Ancestry>,
    /// The later wins. A host range shares one.
    pub variables: Vec<Arc<Variables>>,
}

/// Every group that a host is in. Hosts that are listed in the same groups share one.
#[derive(Default)]
struct Ancestry {
    sorted: Vec<GroupId>,
    /// Highest precedence first.
    with_variables: Vec<GroupId>,
}

#[derive(Clone, Default)]
pub struct Hosts {
    /// By their [`canonical`] names.
    groups: IndexMap<String, Group>,
    /// By their names in lower case.
    hosts: IndexMap<String, Host>,
    memberships: usize,
    variable_steps: Cell<usize>,
}

/// One spelling for Kubespray's old and new group names.
fn canonical(group: &str) -> String {
    match group.to_ascii_lowercase().replace('-', "_").as_str() {
        OLD_CONTROL_PLANE => CONTROL_PLANE.to_owned(),
        other => other.to_owned(),
    }
}

impl Host {
    /// Directly, or through a child group.
    pub fn is_in(&self, group: GroupId) -> bool {
        self.ancestry.sorted.binary_search(&group).is_ok()
    }
}

impl Group {
    fn has_variables(&self) -> bool {
        !self.inline.is_empty() || !self.from_files.is_empty()
    }

    fn precedence(&self) -> (usize, i64, &str) {
        let priority = self.inline.get("ansible_group_priority");
        let priority = priority.and_then(|priority| priority.value.text()?.parse().ok());
        (self.depth, priority.unwrap_or(1), &self.name)
    }
}

impl Hosts {
    /// The group of this name, which is added if it is new.
    pub fn add_group(&mut self, name: &str, at: &Location) -> Result<GroupId> {
        if name.len() > MAX_GROUP_NAME {
            let limit = format!("the limit of {MAX_GROUP_NAME} bytes");
            return Err(at.error(format!("a group's name is longer than {limit}")));
        }
        let id = self.intern(name);
        if id.0 >= MAX_GROUPS {
            return Err(Error::over_limit(MAX_GROUPS, "groups").at(at));
        }
        let group = self.group_mut(id);
        group.at.get_or_insert_with(|| at.clone());
        if !group.spellings.contains(name) {
            group.spellings.insert(name.to_owned());
        }
        Ok(id)
    }

    fn intern(&mut self, name: &str) -> GroupId {
        let entry = self.groups.entry(canonical(name));
        let id = GroupId(entry.index());
        entry.or_insert_with_key(|name| Group {
            name: name.clone(),
            ..Group::default()
        });
        id
    }

    pub fn find_group(&self, name: &str) -> Option<GroupId> {
        self.groups.get_index_of(&canonical(name)).map(GroupId)
    }

    /// None for a group that the inventory does not name.
    pub fn spellings(&self, name: &str) -> &BTreeSet<String> {
        static NONE: BTreeSet<String> = BTreeSet::new();
        let group = self.groups.get(&canonical(name));
        group.map_or(&NONE, |group| &group.spellings)
    }

    /// The variables of every group and host. Those that a host range shares come once.
    pub fn variable_sets(&self) -> impl Iterator<Item = &Variables> {
        let groups = self.groups.values();
        let own = self.iter().flat_map(|host| &host.variables);
        let own = own.unique_by(|set| Arc::as_ptr(set)).map(Arc::as_ref);
        (groups.flat_map(|group| [&group.inline, &group.from_files])).chain(own)
    }

    pub fn groups(&self) -> impl Iterator<Item = (GroupId, &Group)> {
        (0..).map(GroupId).zip(self.groups.values())
    }

    pub fn group(&self, id: GroupId) -> &Group {
        &self.groups[id.0]
    }

    pub fn group_mut(&mut self, id: GroupId) -> &mut Group {
        &mut self.groups[id.0]
    }

    /// `group` is spelt the [`canonical`] way.
    pub fn is_in(&self, host: &Host, group: &str) -> bool {
        let id = self.groups.get_index_of(group);
        id.is_some_and(|id| host.is_in(GroupId(id)))
    }

    pub fn add_child(&mut self, parent: GroupId, child: &str, at: &Location) -> Result<()> {
        self.count_memberships(1, at)?;
        let child = self.add_group(child, at)?;
        self.group_mut(child).parents.insert(parent);
        Ok(())
    }

    pub fn add_hosts(
        &mut self,
        group: GroupId,
        pattern: &str,
        at: &Location,
        variables: Variables,
    ) -> Result<()> {
        let names = ranges::expand(pattern).map_err(|error| error.at(at))?;
        self.count_memberships(names.len(), at)?;
        let variables = (!variables.is_empty()).then(|| Arc::new(variables));
        for name in names {
            let entry = self.hosts.entry(name.to_ascii_lowercase());
            if entry.index() >= MAX_NODES {
                return Err(Error::over_limit(MAX_NODES, "hosts").at(at));
            }
            let host = entry.or_insert_with(|| Host {
                name,
                at: at.clone(),
                listed_in: Vec::new(),
                ancestry: Rc::default(),
                variables: Vec::new(),
            });
            host.variables.extend(variables.clone());
            host.listed_in.push(group);
        }
        Ok(())
    }

    fn count_memberships(&mut self, more: usize, at: &Location) -> Result<()> {
        self.memberships += more;
        if self.memberships > MAX_MEMBERSHIPS {
            let error = Error::over_limit(MAX_MEMBERSHIPS, "group memberships");
            let help = "a host counts once for each of its groups; remove the groups that Kubespray does not use";
            return Err(error.at(at).help(help));
        }
        Ok(())
    }

    pub fn iter(&self) -> impl Iterator<Item = &Host> {
        self.hosts.values()
    }

    pub fn host(&self, name: &str) -> Option<&Host> {
        self.hosts.get(&name.to_ascii_lowercase())
    }

    pub fn host_mut(&mut self, name: &str) -> Option<&mut Host> {
        self.hosts.get_mut(&name.to_ascii_lowercase())
    }

    /// Ansible would read the name as a host, and silently leave out the group's hosts.
    pub fn refuse_groups_listed_as_hosts(&self) -> Result<()> {
        for host in self.iter() {
            let is_another_group = |id| host.variables.is_empty() && !host.listed_in.contains(&id);
            let is_group = [CONTROL_PLANE, WORKERS, CLUSTER].contains(&&*canonical(&host.name))
                || self.find_group(&host.name).is_some_and(is_another_group);
            if let Some(section) = host.listed_in.first().filter(|_| is_group) {
                let (name, section) = (quoted(&host.name), &self.group(*section).name);
                let cause = format!("{name} is a group, but is listed as a host of [{section}]");
                let help = format!("list it under [{section}:children]");
                return Err(host.at.error(cause).help(help));
            }
        }
        Ok(())
    }

    /// Ansible and Kubespray make these, whether or not the inventory names them.
    pub fn add_implied_groups(&mut self) {
        self.intern(ALL);
        let cluster = self.intern(CLUSTER);
        for child in [CONTROL_PLANE, WORKERS] {
            let child = self.intern(child);
            self.group_mut(child).parents.insert(cluster);
        }
    }

    /// Puts each host in the groups above its own, once all groups and variables are read.
    pub fn link(&mut self, file: &Location) -> Result<()> {
        self.measure_depths(file)?;
        let all = self.intern(ALL);
        let mut known: HashMap<Vec<GroupId>, Rc<Ancestry>> = HashMap::new();
        for position in 0..self.hosts.len() {
            let Host { listed_in, at, .. } = &self.hosts[position];
            let (listed_in, at) = (listed_in.clone(), at.clone());
            if !known.contains_key(&listed_in) {
                let ancestry = self.ancestry(&listed_in, all, &at)?;
                known.insert(listed_in.clone(), Rc::new(ancestry));
            }
            self.hosts[position].ancestry = Rc::clone(&known[&listed_in]);
        }
        Ok(())
    }

    fn ancestry(&mut self, listed_in: &[GroupId], all: GroupId, at: &Location) -> Result<Ancestry> {
        let mut found = BTreeSet::from([all]);
        let mut waiting = listed_in.to_vec();
        while let Some(id) = waiting.pop() {
            if found.insert(id) {
                self.count_memberships(self.group(id).parents.len(), at)?;
                waiting.extend(&self.group(id).parents);
            }
        }
        let sorted: Vec<GroupId> = found.into_iter().collect();
        let mut with_variables = sorted.clone();
        with_variables.retain(|id| self.group(*id).has_variables());
        with_variables.sort_by_cached_key(|id| Reverse(self.group(*id).precedence()));
        Ok(Ancestry {
            sorted,
            with_variables,
        })
    }

    fn measure_depths(&mut self, file: &Location) -> Result<()> {
        for _ in 0..=MAX_DEPTH {
            let depth = |group: &Group| {
                let above = group.parents.iter().map(|id| self.group(*id).depth + 1);
                above.max().unwrap_or(usize::from(group.name != ALL))
            };
            let depths: Vec<usize> = self.groups.values().map(depth).collect();
            let mut changed = false;
            for (group, depth) in self.groups.values_mut().zip(depths) {
                changed |= std::mem::replace(&mut group.depth, depth) != depth;
            }
            if !changed {
                return Ok(());
            }
        }
        let cause = "a group is its own child, or groups nest past the limit of";
        Err(file.error(format!("{cause} {MAX_DEPTH} levels")))
    }

    /// A host's own variables win, then `group_vars`, then groups' variables in the inventory file.
    pub fn variable<'a>(&'a self, host: &'a Host, name: &str) -> Option<&'a Variable> {
        let ids = &host.ancestry.with_variables;
        let groups = || ids.iter().map(|id| self.group(*id));
        let own = host.variables.iter().rev().map(Arc::as_ref);
        own.chain(groups().map(|group| &group.from_files))
            .chain(groups().map(|group| &group.inline))
            .filter(|variables| !variables.is_empty())
            .take_while(|_| self.take_steps(1))
            .find_map(|variables| variables.get(name))
    }

    /// Counts work on variables. False past the limit, and what was looked up is then incomplete.
    pub fn take_steps(&self, steps: usize) -> bool {
        let taken = self.variable_steps.get().saturating_add(steps);
        self.variable_steps.set(taken);
        taken <= MAX_VARIABLE_STEPS
    }

    pub fn check_steps(&self, host: &Host) -> Result<()> {
        if self.variable_steps.get() <= MAX_VARIABLE_STEPS {
            return Ok(());
        }
        let cause = format!(
            "evaluating the hosts' variables takes more than the limit of {MAX_VARIABLE_STEPS} steps"
        );
        let help = "a group's variables count again for each of its hosts; shorten long lists, or set variables in fewer groups";
        Err(host.at.error(cause).help(help))
    }
}

/// The entries of a YAML mapping.
pub fn variables_in(mapping: &Yaml, file: &Location) -> Variables {
    let variable = |entry: &Entry| {
        let (value, file) = (entry.value.clone(), file.clone());
        (Arc::clone(&entry.key), Variable { value, file })
    };
    mapping.entries().iter().map(variable).collect()
}
