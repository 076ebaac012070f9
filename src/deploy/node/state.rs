//! What is seen on a node. No key is read.

use std::collections::HashMap;

use itertools::Itertools;
use time::OffsetDateTime;

use super::foreign_file::ForeignFile;
use super::kubelet::Kubelet;
use super::{TIMEOUT, files, kubeadm};
use crate::catalog::ProgramId;
use crate::deploy::goal::{Goal, NodeGoal, PlannedFile};
use crate::paths::NodePath;
use crate::ssh::{Failure, Session};
use crate::supervisor::{Services, discover, epoch_time};

pub struct State {
    pub services: Services,
    files: HashMap<String, FileState>,
    /// The controller manager's, if it is a static pod.
    pub manifest: Option<ForeignFile>,
    pub kubelet: Option<Kubelet>,
    /// When a deploy that is not finished began to write the files that the store wants now.
    pub unfinished_since: Option<OffsetDateTime>,
    /// The store's files that the static pods' manifests name.
    mentions: Vec<Mention>,
    /// Static pods that name some, and that no profile knows of, such as kube-vip.
    other_pods: Vec<ProgramId>,
}

struct Mention {
    manifest: String,
    /// By the manifest's name.
    program: Option<ProgramId>,
    path: String,
}

pub struct FileState {
    /// SHA-256, in hexadecimal.
    pub digest: String,
    pub mode: u32,
    /// By number and by name.
    pub owner: [String; 2],
    /// No copying tool can set this time.
    pub changed: OffsetDateTime,
}

impl State {
    pub fn read(session: &mut Session, goal: &Goal<'_>, own: &NodeGoal) -> Result<Self, Failure> {
        let mut mentions = mentions(session, goal.dir())?;
        mentions.retain(|it| own.files.iter().any(|file| file.path.as_str() == it.path));
        let other_pods = mentions.iter().filter_map(|it| it.program.clone());
        let other_pods = other_pods
            .filter(|id| !own.programs.contains(id))
            .unique()
            .collect_vec();
        let programs = own.programs.iter().chain(&other_pods);
        let services = discover(session, goal.catalog, &programs.cloned().collect_vec())?;
        let tag = files::tag(goal.dir(), own);
        let paths = own
            .files
            .iter()
            .map(|file| &file.path)
            .chain(own.unwanted.iter().map(|file| &file.path));
        let script = format!(
            "set --; for path in {} {tag}; do [ ! -f $path ] || set -- \"$@\" $path; done\n[ $# = 0 ] || {{ stat -L -c '%n %a %u %U %Z %z' \"$@\"; sha256sum \"$@\"; }}",
            paths.format(" ")
        );
        let files = file_states(&session.text(&script, TIMEOUT)?);
        let kubelet = services
            .get(&ProgramId::KUBELET)
            .filter(|kubelet| kubelet.is_wanted());
        Ok(Self {
            unfinished_since: files.get(&tag).map(|file| file.changed),
            mentions,
            other_pods,
            files,
            manifest: kubeadm::read_manifest(session, &services)?,
            kubelet: kubelet
                .map(|service| Kubelet::read(session, goal, service))
                .transpose()?,
            services,
        })
    }

    /// Whether the program must restart for any change to the file.
    pub fn reads(&self, id: &ProgramId, file: &PlannedFile) -> bool {
        let names_it =
            |it: &Mention| it.program.as_ref() == Some(id) && it.path == file.path.as_str();
        file.readers.contains(id) || self.is_other_pod(id) && self.mentions.iter().any(names_it)
    }

    pub fn is_other_pod(&self, id: &ProgramId) -> bool {
        self.other_pods.contains(id)
    }

    pub fn manifests_naming(&self, path: &NodePath) -> Vec<&str> {
        let all = self.mentions.iter().filter(|it| it.path == path.as_str());
        all.map(|it| it.manifest.as_str()).unique().collect()
    }

    /// `None` unless it is a regular file, or a link to one.
    pub fn file(&self, path: &NodePath) -> Option<&FileState> {
        self.files.get(path.as_str())
    }
}

/// Each path below `dir` in a manifest. The kubelet reads every file there that is not hidden, backups included.
fn mentions(session: &mut Session, dir: &NodePath) -> Result<Vec<Mention>, Failure> {
    let script = format!(
        "cd /etc/kubernetes/manifests 2>/dev/null || exit 0; grep -sHo '{dir}/[A-Za-z0-9._/-]*' -- * || true"
    );
    let mention = |line: &str| {
        let (manifest, path) = line.rsplit_once(':')?;
        Some(Mention {
            manifest: manifest.to_owned(),
            program: manifest.split('.').next()?.parse().ok(),
            path: path.to_owned(),
        })
    };
    Ok(session
        .text(&script, TIMEOUT)?
        .lines()
        .filter_map(mention)
        .collect())
}

pub(super) fn file_states(text: &str) -> HashMap<String, FileState> {
    let digests: HashMap<_, _> = text
        .lines()
        .filter_map(|line| line.split_once("  "))
        .map(|(digest, path)| (path, digest))
        .collect();
    let state = |line: &str| {
        let (path, mode, uid, user, seconds, _, time) = line.split(' ').next_tuple()?;
        let fraction = time.split_once('.').unwrap_or_default().1;
        let state = FileState {
            digest: (*digests.get(path)?).to_owned(),
            mode: u32::from_str_radix(mode, 8).ok()?,
            owner: [uid, user].map(str::to_owned),
            changed: epoch_time(&format!("{seconds}.{fraction}"))?,
        };
        Some((path.to_owned(), state))
    };
    text.lines().filter_map(state).collect()
}
