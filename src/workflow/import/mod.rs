//! `import`: one inventory from other tools' inventories, and from nodes' own files.

mod addresses;
mod api;
mod etcd;
mod guess;
mod machine;
mod network;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use self::etcd::EtcdPki;
pub(super) use self::machine::node_name;
use super::Context;
use super::nodes::{Listed, Nodes};
use crate::catalog::Service;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::host::Source;
use crate::inventory::{self, Draft};
use crate::location::Location;
use crate::remote::is_url;
use crate::scan::{NodeFacts, Scanner};

/// An inventory, and what had to be assumed for it.
pub struct Imported {
    pub yaml: String,
    pub nodes: Vec<String>,
    pub warnings: Vec<Finding>,
}

/// The folders in some paths, and what runs in each.
#[derive(Default)]
pub struct Scanned {
    pub sources: Vec<Source>,
    pub facts: Vec<NodeFacts>,
}

pub fn import(context: &Context, paths: &[PathBuf], deployed: bool) -> Result<Imported> {
    let (mut merged, mut scanned, mut first) = (Draft::default(), Scanned::default(), None);
    let (urls, paths): (Vec<_>, Vec<_>) = paths.iter().cloned().partition(|path| is_url(path));
    for path in &paths {
        let source = match read(context, path)? {
            Input::Inventory(draft, source) => merged.merge(*draft).map(|()| source)?,
            Input::Nodes(nodes) => {
                scanned.extend(nodes);
                Location::file(path)
            }
        };
        first.get_or_insert(source);
    }
    let remote = Scanned::read(context, &urls, Listed::if_deployed(context, deployed)?)?;
    if let Some(source) = remote.sources.first() {
        let at = Location::file(source.path());
        if !remote.has_nodes() {
            return Err(at.error("this machine shows no API server, etcd or kubelet"));
        }
        first.get_or_insert(at);
    }
    scanned.extend(remote);
    let first = first.ok_or_else(|| Error::new("name a file"))?;
    scanned.complete(merged, &first, EtcdPki::Managed)
}

enum Input {
    Inventory(Box<Draft>, Location),
    Nodes(Scanned),
}

/// A folder is Ansible's if it holds an inventory. A copy of `/etc` does not, though it has a `hosts` file.
fn read(context: &Context, path: &Path) -> Result<Input> {
    let as_inventory = inventory::read(path);
    let is_etc = || path.join("hostname").is_file() || path.join("kubernetes").is_dir();
    if path.is_dir() && path != Path::new("-") && (as_inventory.is_err() || is_etc()) {
        let scanned = Scanned::read(context, &[path.to_owned()], Vec::new())?;
        if scanned.has_nodes() {
            return Ok(Input::Nodes(scanned));
        }
    }
    let (draft, source) = as_inventory.map_err(|error| match path.is_dir() && error.at == Some(Location::file(path)) {
        true => error.help("name the inventory file, or the files of a node that runs an API server, etcd or a kubelet"),
        false => error,
    })?;
    Ok(Input::Inventory(draft.into(), source))
}

impl Scanned {
    pub(super) fn read(context: &Context, paths: &[PathBuf], listed: Vec<Listed>) -> Result<Self> {
        let nodes = Nodes::read(context, paths, listed)?;
        nodes.check()?;
        let (sources, scanner) = (nodes.sources, Scanner::new(context.catalog));
        let facts = sources
            .par_iter()
            .map(|one| scanner.scan(&one.by_own_name()))
            .collect();
        Ok(Self { sources, facts })
    }

    fn extend(&mut self, other: Self) {
        self.sources.extend(other.sources);
        self.facts.extend(other.facts);
    }

    /// Fails if a node has been lost since it was first read.
    pub fn check(&self) -> Result<()> {
        self.sources.iter().try_for_each(Source::check)
    }

    pub fn has_nodes(&self) -> bool {
        self.facts.iter().any(|one| !machine::roles(one).is_empty())
    }

    /// Adds these nodes to what other sources state, which no guess overrides.
    pub fn complete(&self, mut draft: Draft, source: &Location, etcd: EtcdPki) -> Result<Imported> {
        if self.has_nodes() {
            let own = self.draft(&draft, etcd)?;
            self.check()?;
            draft.merge(own)?;
        }
        draft.close_gaps()?;
        let yaml = inventory::to_yaml(&draft);
        let inventory = draft.validate(source)?;
        Ok(Imported {
            yaml,
            nodes: Vec::from_iter(inventory.nodes.iter().map(|node| node.name.to_string())),
            warnings: inventory.warnings,
        })
    }

    fn draft(&self, stated: &Draft, etcd: EtcdPki) -> Result<Draft> {
        let mut draft = match self.facts.iter().any(|one| one.serves(Service::Api)) {
            true => Draft::of_cluster(),
            false => Draft::default(),
        };
        let mut machines = machine::find(&self.sources, &self.facts, &mut draft.warnings)?;
        network::describe(&machines, stated, &mut draft);
        let in_cluster = network::in_cluster_names(stated, &draft);
        addresses::assign(&mut machines, stated, &in_cluster, &mut draft.warnings)?;
        api::describe(&machines, stated, &in_cluster, &mut draft);
        etcd::describe(&mut machines, stated, etcd, &mut draft);
        machines.retain(|machine| !machine.node.roles.is_empty());
        machines
            .iter_mut()
            .for_each(|one| one.note_login(stated, &mut draft));
        draft.nodes = machines.into_iter().map(|machine| machine.node).collect();
        Ok(draft)
    }
}
