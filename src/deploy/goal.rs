//! What the store wants on the nodes, read into memory so that no lock on the store is held while they restart.

use std::collections::{BTreeSet, HashMap};

use rayon::prelude::*;
use zeroize::Zeroizing;

use super::performer::Performer;
use crate::address::Endpoint;
use crate::authority::Authorities;
use crate::catalog::{Catalog, ProgramId};
use crate::delivery::{Deliveries, Present};
use crate::error::{Error, Result};
use crate::export::{File, read_files};
use crate::identity::CaName;
use crate::inventory::{Inventory, Node};
use crate::paths::{NodePath, RelPath};
use crate::plan::{Content, FolderPlan, Plan};
use crate::principal::{NodeName, Principal, Role, WorkloadName};
use crate::runbook::{Runbook, Task};
use crate::ssh::Login;
use crate::x509::{Certificate, Fingerprint};

pub struct Goal<'a> {
    pub(super) catalog: &'static Catalog,
    pub(super) inventory: Inventory,
    pub(super) authorities: &'a Authorities,
    pub(super) runbook: Runbook,
    /// Those that were chosen, and with any of the control plane or etcd all of those, since they share a quorum.
    pub(super) nodes: Vec<NodeGoal>,
    /// Those whose Secret is to be applied.
    pub(super) workloads: Vec<WorkloadGoal>,
    /// Whether kubeadm or another tool wrote the nodes' manifests and kubelet configuration.
    pub(super) is_foreign: bool,
    pub(super) is_moving_endpoint: bool,
}

/// Which nodes and Secrets are compared with the store.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Choice<'a> {
    Pending,
    Named(&'a [NodeName]),
    /// What is pending, and every workload's Secret.
    Secrets,
    All,
}

impl Choice<'_> {
    /// All that a rotation of these CAs could concern.
    pub fn for_rotation(plan: &Plan<'_>, names: &[CaName]) -> Self {
        let is_on_nodes = |name: &CaName| {
            *name != CaName::WORKLOADS || plan.active().any(|profile| profile.uses(name))
        };
        match names.iter().any(is_on_nodes) {
            true => Self::All,
            false => Self::Secrets,
        }
    }
}

pub struct NodeGoal {
    pub node: Node,
    pub login: Login,
    /// Otherwise it is only locked and asked for its health.
    pub is_chosen: bool,
    pub files: Vec<PlannedFile>,
    pub unwanted: Vec<Unwanted>,
    pub tasks: Vec<Task>,
    /// All that read its files.
    pub programs: Vec<ProgramId>,
    /// Those that get their first files, and are started if they are installed.
    pub new_programs: BTreeSet<ProgramId>,
    /// What its kubelet dials.
    pub api_server: Option<Endpoint>,
}

pub struct WorkloadGoal {
    pub name: WorkloadName,
    pub ca: CaName,
    pub certificate: Certificate,
    /// The Secret's data.
    pub files: Vec<File>,
}

pub struct PlannedFile {
    pub name: RelPath,
    pub path: NodePath,
    pub bytes: Zeroizing<Vec<u8>>,
    pub digest: Fingerprint,
    pub mode: u32,
    pub owner: String,
    pub authority: Option<CaName>,
    /// The programs that must restart for any change to it.
    pub readers: Vec<ProgramId>,
}

pub struct Unwanted {
    pub path: NodePath,
    /// Of what kpki put there, if that is known.
    pub digest: Option<u64>,
    /// Its place in the present folder, which may be the same file through a link.
    pub successor: Option<NodePath>,
}

impl<'a> Goal<'a> {
    /// `logins` is the inventory as it is now, since a change to its `ssh` keys needs no `issue`.
    pub fn read(
        present: Present<'_>,
        deliveries: &Deliveries,
        (catalog, authorities): (&'static Catalog, &'a Authorities),
        logins: &Inventory,
        choice: Choice<'_>,
    ) -> Result<Self> {
        let (plan, mut runbook) = (present.plan, deliveries.pending(present, None)?);
        let workloads = WorkloadGoal::read_chosen(present, &mut runbook, choice)?;
        let principal = |node: &Node| Principal::Node(node.name.clone());
        let is_chosen = |node: &Node| match choice {
            Choice::Named(names) => names.contains(&node.name),
            Choice::All => true,
            // Any kubelet may hold tokens of the old key.
            Choice::Pending | Choice::Secrets => {
                runbook.has(&Task::PodsTokens) || runbook.tasks_of(&principal(node)).any(is_on_node)
            }
        };
        let nodes = plan.inventory.nodes.iter();
        let served = Vec::from_iter(nodes.filter(|node| !authorities.is_revoked(&principal(node))));
        let changes_members =
            runbook.has(&Task::EtcdMemberEvict) || runbook.has(&Task::EtcdMemberRemove);
        let has_server =
            changes_members || served.iter().any(|node| is_server(node) && is_chosen(node));
        let edited = HashMap::<_, _>::from_iter(logins.nodes.iter().map(|node| (&node.name, node)));
        let nodes = served
            .into_par_iter()
            .filter(|node| is_chosen(node) || has_server && is_server(node));
        let nodes = nodes.map(|node| {
            let login = logins.login(edited.get(&node.name).unwrap_or(&node));
            let tasks = runbook.tasks_of(&principal(node)).cloned().collect();
            NodeGoal::read(present, deliveries, node, (login, is_chosen(node)), tasks)
        });
        Ok(Self {
            catalog,
            inventory: plan.inventory.clone(),
            authorities,
            nodes: nodes.collect::<Result<_>>()?,
            workloads,
            is_foreign: plan.kubeadm() || plan.adopted(),
            is_moving_endpoint: !plan.former_endpoints().is_empty(),
            runbook,
        })
    }

    pub fn runbook(&self) -> &Runbook {
        &self.runbook
    }

    pub(super) fn dir(&self) -> &NodePath {
        &self.inventory.cluster.install_dir
    }
}

fn is_on_node(task: &Task) -> bool {
    Performer::of(task) == Performer::Node
        || matches!(
            task,
            Task::EtcdMemberAdd { .. } | Task::EtcdMemberUpdate { .. } | Task::EtcdCrlFlags
        )
}

fn is_server(node: &Node) -> bool {
    node.has(Role::ControlPlane) || node.has(Role::Etcd)
}

impl WorkloadGoal {
    /// The runbook gains the task of each Secret that is chosen and not pending.
    fn read_chosen(
        present: Present<'_>,
        runbook: &mut Runbook,
        choice: Choice<'_>,
    ) -> Result<Vec<Self>> {
        let mut chosen = Vec::new();
        for principal in present
            .authorities
            .served(present.plan.workloads().collect())
        {
            let is_chosen = match choice {
                Choice::Named(_) => false,
                Choice::Pending => runbook
                    .tasks_of(&principal)
                    .any(|it| *it == Task::ApplySecret),
                // One that is not issued yet has no folder.
                Choice::Secrets | Choice::All => present.store.has_folder(&principal),
            };
            if is_chosen && let Some(goal) = Self::read(present, &principal)? {
                runbook.add(Task::ApplySecret, &principal);
                chosen.push(goal);
            }
        }
        Ok(chosen)
    }

    fn read(present: Present<'_>, principal: &Principal) -> Result<Option<Self>> {
        let folder = present.plan.folder(principal)?;
        let Some((name, (artifact, identity))) =
            principal.workload().zip(folder.identities().next())
        else {
            return Ok(None);
        };
        let files = read_files(present, &folder, false)?;
        let pem = files.iter().find(|file| file.path == artifact.path);
        let certificate = Certificate::from_pem(pem.map_or(&[], |file| &file.bytes));
        let path = present
            .store
            .path_of(principal)
            .join(artifact.path.as_str());
        Ok(Some(Self {
            name: name.clone(),
            ca: identity.ca.clone(),
            certificate: certificate.map_err(|cause| Error::new(cause).in_file(path))?,
            files,
        }))
    }
}

impl NodeGoal {
    fn read(
        present: Present<'_>,
        deliveries: &Deliveries,
        node: &Node,
        (login, is_chosen): (Login, bool),
        tasks: Vec<Task>,
    ) -> Result<Self> {
        let principal = Principal::Node(node.name.clone());
        let (folder, dir) = (
            present.plan.folder(&principal)?,
            &present.plan.inventory.cluster.install_dir,
        );
        let files = read_files(present, &folder, true)?.into_iter();
        let files = files.map(|file| PlannedFile::new(file, &folder, dir));
        let unwanted = tasks.iter().filter_map(|task| {
            let (old, path) = match task {
                Task::Delete { dir: old, path } => (old.as_ref().unwrap_or(dir), path),
                Task::OldCaKey(path) => (dir, path),
                _ => return None,
            };
            Some(Unwanted {
                path: old.join(path),
                digest: deliveries.given_digest(&principal, path),
                successor: (old != dir).then(|| dir.join(path)),
            })
        });
        let programs = folder
            .artifacts
            .iter()
            .flat_map(|artifact| artifact.restart.iter().cloned());
        let api_server = folder
            .artifacts
            .iter()
            .find_map(|artifact| match &artifact.content {
                Content::Kubeconfig { server, .. }
                    if artifact.restart.contains(&ProgramId::KUBELET) =>
                {
                    Some(server.clone())
                }
                _ => None,
            });
        Ok(Self {
            node: node.clone(),
            login,
            is_chosen,
            files: files.collect(),
            unwanted: unwanted.collect(),
            programs: Vec::from_iter(BTreeSet::from_iter(programs)),
            // An adopted node's programs have run before, so one that is stopped is meant to be.
            new_programs: match tasks.contains(&Task::TakeOver)
                || tasks.contains(&Task::KubeadmJoin)
            {
                true => BTreeSet::new(),
                false => deliveries.unserved_programs(&folder),
            },
            api_server,
            tasks,
        })
    }

    pub fn name(&self) -> &NodeName {
        &self.node.name
    }

    /// Whether it is of the control plane or of etcd.
    pub fn is_server(&self) -> bool {
        is_server(&self.node)
    }

    pub fn file(&self, name: &str) -> Option<&PlannedFile> {
        self.files.iter().find(|file| file.name.as_str() == name)
    }
}

impl PlannedFile {
    fn new(file: File, folder: &FolderPlan, dir: &NodePath) -> Self {
        let artifact = folder.file(&file.path).map(|(artifact, _)| artifact);
        let readers = match artifact.filter(|it| !is_partly_read(&it.content)) {
            Some(artifact) => artifact.restart.clone(),
            None => manifest_of(&file.path).unwrap_or_default(),
        };
        Self {
            path: dir.join(&file.path),
            digest: Fingerprint::of(&file.bytes),
            authority: artifact.and_then(|artifact| artifact.authority().cloned()),
            readers,
            name: file.path,
            bytes: file.bytes,
            mode: file.mode,
            owner: file.owner,
        }
    }
}

/// Only the runbook knows whether a change to such a file needs a restart.
fn is_partly_read(content: &Content) -> bool {
    matches!(content, Content::Text(text) if !text.first_start_only.is_empty())
}

/// The program whose static pod a file of the operator's own describes.
fn manifest_of(path: &RelPath) -> Option<Vec<ProgramId>> {
    let (stem, _) = path.as_str().strip_prefix("manifests/")?.split_once('.')?;
    Some(vec![stem.parse().ok()?])
}
