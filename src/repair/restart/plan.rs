//! The programs of each node with the files that they read, and from those the restarts.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use time::OffsetDateTime;

use super::reads::{self, Need};
use crate::catalog::{Catalog, Health, Meaning, Program};
use crate::remote::Remote;
use crate::rules::Cluster;
use crate::scan::{Config, File, NodeFacts, Supervisor};
use crate::supervisor;
use crate::topology::CheckedNode;
use crate::x509::Certificate;

pub struct Daemon {
    pub node: Arc<str>,
    pub folder: PathBuf,
    pub program: &'static Program,
    pub supervisor: Option<Supervisor>,
    pub health_url: Option<String>,
    /// A chain that its health check may present, and the file with the key.
    pub credential: Option<(Vec<Certificate>, Arc<Path>)>,
    /// What it serves at that URL once it has read its files.
    pub served: Option<Certificate>,
    files: BTreeMap<PathBuf, Need>,
    pub runs_here: bool,
    pub remote: Option<Arc<Remote>>,
    /// This and `pair_on_node` are set only for a remote node.
    pub(super) observed: Observed,
    pub(super) pair_on_node: Option<supervisor::Pair>,
    /// On a running machine, the files with a leaf that no program renews for itself, so that a new one needs a restart.
    pub externally_renewed: HashSet<PathBuf>,
}

/// What a node has shown of one program.
#[derive(Clone, Copy, Default)]
pub struct Observed {
    /// By this machine's clock.
    pub start: Option<OffsetDateTime>,
    /// How far this machine's clock is ahead of the node's.
    pub skew: time::Duration,
}

pub struct Restart<'a> {
    pub daemon: &'a Daemon,
    pub need: Need,
    pub files: Vec<&'a Path>,
    /// A process that started before this has the old files.
    pub changed_at: OffsetDateTime,
}

/// In the order in which they restart.
pub fn daemons(cluster: &Cluster<'_>) -> Vec<Daemon> {
    let mut all = Vec::new();
    for node in cluster.nodes {
        let (facts, first) = (&node.facts, all.len());

        let configured = facts
            .configs
            .iter()
            .map(|config| (config.program, Some(config)));
        let clients = facts
            .clients
            .iter()
            .filter_map(|client| Some((client.program?, None)));
        for (program, config) in configured.chain(clients) {
            let is_same = |other: &Daemon| {
                other.program.id == program.id && config.is_none_or(|own| own.supervisor.is_none())
            };
            if !all[first..].iter().any(is_same) && keeps_running(program, config) {
                all.push(Daemon::new(node, program, config, cluster.context.catalog));
            }
        }
    }
    all.sort_by_key(|daemon| daemon.program.restart.order);
    all
}

fn externally_renewed(facts: &NodeFacts, catalog: &Catalog) -> HashSet<PathBuf> {
    let is_given = |file: &&File| {
        file.certificates
            .first()
            .is_some_and(|one| !one.can_be_root())
            && !catalog.is_rotated(&file.label)
            && !file.is_self_generated(catalog)
            && facts.distros.iter().all(|one| one.rewrites.is_none())
    };
    facts
        .files
        .iter()
        .filter(is_given)
        .map(|file| file.at.file.to_path_buf())
        .collect()
}

/// kubectl and etcdctl read their files at each run.
pub fn keeps_running(program: &Program, config: Option<&Config>) -> bool {
    let is_guest = program.env_file.iter().any(|env| env.in_other_units);
    let is_supervised = config.is_some_and(|config| config.supervisor.is_some());
    !program.installer
        && (program.restart.order < crate::catalog::Restart::LAST.order
            || is_supervised && !is_guest)
}

impl Daemon {
    fn new(
        node: &CheckedNode<'_>,
        program: &'static Program,
        config: Option<&Config>,
        catalog: &Catalog,
    ) -> Self {
        let supervisor = config.and_then(|config| config.supervisor.clone());
        let supervisor = supervisor.or_else(|| usual_unit(&node.facts, program));
        let by_catalog = || health_url(program.restart.health.as_ref()?, config);
        let health_url = match &supervisor {
            Some(Supervisor::StaticPod {
                probe: Some(url), ..
            }) => Some(url.clone()),
            _ => by_catalog(),
        };
        let own = node
            .facts
            .served()
            .find(|(server, _)| server.program.id == program.id);
        let own = own.filter(|_| health_url.iter().any(|url| url.starts_with("https:")));
        let pair = own.and_then(|(server, served)| {
            let clients = node.facts.presented().filter(|(client, pair)| {
                client.program.is_some()
                    && client.service() == server.service()
                    && !node.is_from_home(&pair.chain)
            });
            let mut pairs = clients.map(|(_, pair)| pair).chain([served]);
            let pair = pairs.find(|pair| pair.leaf.allows_client())?;
            Some((&pair.chain, pair.key.as_ref()?))
        });
        let credential =
            pair.map(|(chain, key)| (chain.certificates.clone(), Arc::clone(&key.at.file)));
        let on_node = |file: &File| {
            let path = node.source.remote.as_ref()?.path_in(&file.at.file)?;
            Some(path.to_str().filter(|_| !file.is_embedded())?.to_owned())
        };
        let pair_on_node = pair.and_then(|(chain, key)| {
            let (certificate, key) = (on_node(chain)?, on_node(key)?);
            Some(supervisor::Pair { certificate, key })
        });
        Self {
            node: Arc::clone(&node.facts.name),
            folder: node.source.path().to_owned(),
            program,
            files: reads::files(node, program, config, supervisor.as_ref()),
            served: own.map(|(_, pair)| pair.leaf.clone()),
            supervisor,
            health_url,
            credential,
            runs_here: node.source.is_this_machine(),
            remote: node.source.remote.clone(),
            observed: Observed::default(),
            pair_on_node,
            externally_renewed: match node.source.is_running() {
                true => externally_renewed(&node.facts, catalog),
                false => HashSet::new(),
            },
        }
    }

    /// When one of its files was last written, by this machine's clock.
    pub fn modified(&self, file: &Path) -> Option<OffsetDateTime> {
        let Some(remote) = &self.remote else {
            return Some(file.metadata().ok()?.modified().ok()?.into());
        };
        let seconds = remote.stat(&remote.path_in(file)?).ok()?.modified;
        (OffsetDateTime::from_unix_timestamp(seconds).ok()?).checked_add(self.observed.skew)
    }

    /// Whether its processes can be seen.
    pub fn is_in_reach(&self) -> bool {
        self.runs_here || self.remote.is_some()
    }

    pub fn is_static_pod(&self) -> bool {
        matches!(self.supervisor, Some(Supervisor::StaticPod { .. }))
    }

    pub fn runs_static_pods(&self) -> bool {
        self.program.has(Meaning::ManifestFolder)
    }

    /// `due` tells what a file calls for, and since when. `None` if none calls for anything.
    pub fn restart(
        &self,
        due: impl Fn(&Path, Need) -> Option<(Need, OffsetDateTime)>,
    ) -> Option<Restart<'_>> {
        let files = self.files.iter();
        let mut changed =
            Vec::from_iter(files.filter_map(|(path, need)| Some((&**path, due(path, *need)?))));
        let need = changed.iter().map(|(_, (need, _))| *need).max()?;
        changed.retain(|(_, (own, _))| *own != Need::Reload || need == Need::Reload);
        Some(Restart {
            daemon: self,
            need,
            files: changed.iter().map(|(path, _)| *path).collect(),
            changed_at: changed.iter().map(|(_, (_, time))| *time).max()?,
        })
    }
}

/// For a program whose files do not show what starts it.
fn usual_unit(facts: &NodeFacts, program: &Program) -> Option<Supervisor> {
    let distros = &facts.distros;
    let of_distro = distros.iter().find_map(|one| one.unit_of.get(&program.id));
    // A distribution that manages its files starts its programs in its own way too.
    let is_plain = distros.iter().all(|one| one.rewrites.is_none());
    let unit = of_distro.or(program.restart.unit.as_ref().filter(|_| is_plain));
    unit.cloned().map(Supervisor::Unit)
}

fn health_url(health: &Health, config: Option<&Config>) -> Option<String> {
    health.url_with(|name| {
        let setting = config?.get(name).filter(|one| !one.is_unexpanded())?;
        Some(setting.value.as_str())
    })
}

/// One unit may run several programs, and restarts once. A kubelet that may be down comes before its node's static
/// pods, since it is what starts them again.
pub fn arrange<'a>(
    mut restarts: Vec<Restart<'a>>,
    may_be_down: impl Fn(&Restart<'_>) -> bool,
) -> Vec<Restart<'a>> {
    let mut units = HashSet::new();
    restarts.retain(|one| match &one.daemon.supervisor {
        Some(Supervisor::Unit(name)) if one.need != Need::Reload => {
            units.insert((&one.daemon.folder, name))
        }
        _ => true,
    });
    let with_pods = restarts.iter().filter(|one| one.daemon.is_static_pod());
    let with_pods: HashSet<&Path> = with_pods.map(|one| &*one.daemon.folder).collect();
    let is_first = |one: &Restart<'_>| {
        one.daemon.runs_static_pods() && with_pods.contains(&*one.daemon.folder) && may_be_down(one)
    };
    restarts.sort_by_cached_key(|one| !is_first(one));
    restarts
}
