//! The nodes that a command reads: the PATHs on this machine, and those that it reaches over SSH.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;

use super::Context;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::remote::NODE_UNREAD;
use crate::host::{Source, find_sources};
use crate::inventory::{Inventory, Node};
use crate::location::Location;
use crate::principal::NodeName;
use crate::progress;
use crate::remote::{Pool, Remote, destination_in, is_url};
use crate::scan::Scanner;
use crate::ssh::{Client, Login, in_parallel};
use crate::store::Store;

/// A node of the inventory, and how to reach it.
pub struct Listed(NodeName, Login);

impl Listed {
    pub fn new(inventory: &Inventory, node: &Node) -> Self {
        Self(node.name.clone(), inventory.login(node))
    }

    pub fn all(inventory: &Inventory) -> Vec<Self> {
        let nodes = inventory.nodes.iter();
        nodes.map(|node| Self::new(inventory, node)).collect()
    }

    /// With `--deployed`, those of the inventory that was named, else the store's, else nodes.yaml.
    pub fn if_deployed(context: &Context, is_deployed: bool) -> Result<Vec<Self>> {
        if !is_deployed {
            return Ok(Vec::new());
        }
        let has_store = context.inputs.inventory.is_none() && Store::exists(&context.store);
        let store = has_store.then(|| Store::open(&context.store)).transpose()?;
        let project = context.project(store.as_ref())?;
        Ok(Self::all(project.real_inventory()?))
    }
}

#[derive(Default)]
pub struct Nodes {
    /// Without those that could not be read.
    pub sources: Vec<Source>,
    unread: Vec<Source>,
}

impl Nodes {
    /// All that a scan needs of each remote node is in memory afterwards.
    pub fn read(context: &Context, paths: &[PathBuf], listed: Vec<Listed>) -> Result<Self> {
        let listed = listed.into_iter();
        let mut logins = Vec::from_iter(listed.map(|Listed(name, login)| (Some(name), login)));
        for destination in paths.iter().filter_map(|path| destination_in(path)) {
            let (destination, sudo) = (destination?, None);
            logins.push((None, Login { destination, sudo }));
        }
        let logins = logins.into_iter();
        let logins = logins.unique_by(|(name, login)| (name.clone(), login.destination.clone()));
        let (logins, pool) = (Vec::from_iter(logins), Pool::new(&context.ssh));
        let scanner = Scanner::new(context.catalog);
        let bar = progress::bar("Reading", logins.len(), !logins.is_empty());
        let remote = in_parallel(logins, Client::USUAL_PARALLEL, |(name, login)| {
            let remote = Arc::new(Remote::new(login, &pool));
            let name = name.map_or_else(|| own_name(&remote), |name| name.to_string());
            let source = Source::remote(name, remote);
            scanner.scan(&source);
            bar.inc(1);
            source
        });
        let (unread, remote) = remote.into_iter().partition(|one| one.check().is_err());
        let sources = find_sources(&local(paths), remote, context.catalog)?;
        Ok(Self { sources, unread })
    }

    /// Fetches what a scan needs and is no longer in memory, from many nodes at once.
    pub fn prefetch(&self, catalog: &'static Catalog) {
        let remote = self.sources.iter().filter(|one| one.remote.is_some());
        let scanner = Scanner::new(catalog);
        in_parallel(remote, Client::USUAL_PARALLEL, |one| {
            drop(scanner.scan(one))
        });
    }

    pub fn forget(&self) {
        let remotes = self.sources.iter().flat_map(|one| &one.remote);
        remotes.for_each(|remote| remote.forget());
    }

    fn all(&self) -> impl Iterator<Item = &Source> {
        self.unread.iter().chain(&self.sources)
    }

    /// For a command that needs every node.
    pub fn check(&self) -> Result<()> {
        self.all().try_for_each(Source::check)
    }

    /// A node may also have been lost since it was first read.
    pub fn findings(&self) -> Vec<Finding> {
        let finding = |source: &Source| {
            let problem = format!("could not be read: {}", source.remote.as_ref()?.failure()?);
            let finding = Finding::new(&NODE_UNREAD, "the files", problem).on(&source.name);
            Some(finding.at(Location::file(source.path())))
        };
        self.all().filter_map(finding).collect()
    }

    pub fn unread_names(&self) -> impl Iterator<Item = &str> {
        self.unread.iter().map(|source| &*source.name)
    }
}

/// Those that are on this machine.
pub fn local(paths: &[PathBuf]) -> Vec<PathBuf> {
    let paths = paths.iter().map(PathBuf::as_path);
    paths
        .filter(|path| !is_url(path))
        .map(Path::to_owned)
        .collect()
}

/// As `kpki verify /` would call it there, unless that is no node's name.
fn own_name(remote: &Remote) -> String {
    let name = remote.name().ok().map(|name| name.to_lowercase());
    let name = name.filter(|name| name.parse::<NodeName>().is_ok());
    name.unwrap_or_else(|| remote.login().destination.host.clone())
}
