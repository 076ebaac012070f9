//! The difference between what the store wants on a node and what is seen there.

use super::files::Change;
use super::foreign_file::ForeignFile;
use super::kubeadm;
use super::state::State;
use crate::catalog::ProgramId;
use crate::deploy::goal::{Goal, NodeGoal, PlannedFile, Unwanted};
use crate::identity::CaName;
use crate::runbook::Task;
use crate::supervisor::{Service, Supervisor};

/// A node is done only if these are healthy, where it has them.
pub const ESSENTIAL: [ProgramId; 2] = [ProgramId::ETCD, ProgramId::API_SERVER];

/// A kubelet asks for a certificate as it starts, so it restarts only once every controller manager has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    ControlPlane,
    Rest,
}

impl Part {
    fn has(self, service: &Service) -> bool {
        service.is_control_plane() == (self == Self::ControlPlane)
    }
}

pub struct Work<'a> {
    pub files: Vec<&'a PlannedFile>,
    /// The controller manager's manifest, changed to sign with a file of one certificate, or not at all.
    pub manifest: Option<Change>,
    /// The kubelet's configuration and its own certificates.
    pub kubelet: Vec<Change>,
    /// In order. Those that are down are started.
    pub restarts: Vec<&'a Service>,
    pub removals: Vec<&'a Unwanted>,
    pub notes: Vec<String>,
}

impl<'a> Work<'a> {
    /// Unless `may_start`, a program that has never run is left alone.
    pub fn of(goal: &Goal<'_>, own: &'a NodeGoal, state: &'a State, may_start: bool) -> Self {
        let mut work = Self {
            files: own
                .files
                .iter()
                .filter(|file| !is_in_place(file, state))
                .collect(),
            manifest: manifest_change(goal, own, state),
            kubelet: kubelet_changes(own, state),
            restarts: Vec::new(),
            removals: Vec::new(),
            notes: Vec::new(),
        };
        for service in &state.services.all {
            work.add_restart(goal, own, state, service, may_start);
        }
        for (file, seen) in own
            .unwanted
            .iter()
            .filter_map(|file| Some((file, state.file(&file.path)?)))
        {
            match file.digest.is_none_or(|given| seen.digest.starts_with(&format!("{given:016x}"))) {
                true => work.removals.push(file),
                false => work.notes.push(format!("{} is no longer wanted, but was not removed, because it is not the file that kpki put there.", file.path)),
            }
        }
        work
    }

    fn is_restart_due(
        &self,
        goal: &Goal<'_>,
        own: &NodeGoal,
        state: &State,
        service: &Service,
    ) -> bool {
        let id = &service.id;
        let is_in_runbook = own.tasks.contains(&Task::Restart(id.clone()));
        let matters = |file: &&PlannedFile| is_in_runbook || state.reads(id, file);
        let has_own_change = match id {
            id if *id == ProgramId::CONTROLLER_MANAGER => {
                self.manifest.is_some() || signs_with_bundle(goal, state)
            }
            id if *id == ProgramId::KUBELET => {
                !self.kubelet.is_empty()
                    || state.kubelet.iter().any(|it| !it.stale_tokens.is_empty())
            }
            _ => false,
        };
        let must_run =
            service.is_wanted() && (state.unfinished_since.is_some() || ESSENTIAL.contains(id));
        let is_new = own.new_programs.contains(id);
        has_own_change
            || self.files.iter().any(matters)
            || own
                .files
                .iter()
                .filter(matters)
                .any(|file| is_newer_than(file, service, state))
            || service.process.is_none() && (is_in_runbook || is_new || must_run)
    }

    fn add_restart(
        &mut self,
        goal: &Goal<'_>,
        own: &NodeGoal,
        state: &State,
        service: &'a Service,
        may_start: bool,
    ) {
        let (id, is_new) = (&service.id, own.new_programs.contains(&service.id));
        let is_running = service.process.is_some() || service.supervisor.is_active_unit();
        match &service.supervisor {
            _ if !self.is_restart_due(goal, own, state, service) => {}
            // Under kubeadm, kube-proxy has a ConfigMap and a token in place of the store's kubeconfig.
            _ if service.is_pod_without(goal.dir().as_str()) => {}
            _ if state.is_other_pod(id) && !is_running => self.notes.push(format!("The static pod {id} mounts files that change, and no process has its name, so restart it yourself.")),
            _ if is_running => self.restarts.push(service),
            Supervisor::Unknown | Supervisor::Pod { .. }
                if goal.is_foreign && !service.is_control_plane() => {}
            Supervisor::Unknown | Supervisor::Pod { .. } => self.notes.push(format!(
                "{id} does not run here, and has no unit or manifest."
            )),
            _ if is_new && !may_start => self.notes.push(format!(
                "{id} is not started, because no node has a unit or manifest for the API server."
            )),
            _ if is_new || service.is_wanted() => self.restarts.push(service),
            _ => self.notes.push(format!("{id} is stopped, and was not started.")),
        }
    }

    /// The programs that an interrupted deploy has left running on the new files, perhaps before they were healthy.
    pub fn unproven(&self, state: &State, part: Part) -> Vec<ProgramId> {
        let is_unproven = |service: &&Service| {
            let times = state.unfinished_since.zip(service.process.as_ref());
            // The control plane reads some files again without a restart.
            times
                .is_some_and(|(since, process)| process.start > since || service.is_control_plane())
                && part.has(service)
                && self.restarts.iter().all(|other| other.id != service.id)
        };
        state
            .services
            .all
            .iter()
            .filter(is_unproven)
            .map(|service| service.id.clone())
            .collect()
    }

    pub fn restarts_of(&self, part: Part) -> Vec<Service> {
        let own = self.restarts.iter().filter(|it| part.has(it));
        own.map(|service| (*service).clone()).collect()
    }

    pub fn into_changes(self, own: &NodeGoal, part: Part) -> Vec<Change> {
        let mut changes = Vec::from_iter(self.files.into_iter().map(Change::from));
        changes.extend(self.manifest);
        if part == Part::Rest && !self.kubelet.is_empty() {
            // Its new time tells a resumed deploy that the kubelet has yet to restart.
            let kubeconfig = own
                .file("kubelet.conf")
                .filter(|file| changes.iter().all(|it| it.path != file.path));
            changes.extend(kubeconfig.map(Change::from));
            changes.extend(self.kubelet);
        }
        changes
    }
}

fn is_in_place(file: &PlannedFile, state: &State) -> bool {
    state.file(&file.path).is_some_and(|seen| {
        seen.digest == file.digest.to_string()
            && seen.mode == file.mode
            && seen.owner.contains(&file.owner)
    })
}

pub fn is_newer_than(file: &PlannedFile, service: &Service, state: &State) -> bool {
    let times = state.file(&file.path).zip(service.process.as_ref());
    times.is_some_and(|(seen, process)| seen.changed > process.start)
}

fn has_two_cas(goal: &Goal<'_>) -> bool {
    goal.authorities
        .ca(&CaName::CLUSTER)
        .is_ok_and(|ca| ca.rotation.other.is_some())
}

fn manifest_change(goal: &Goal<'_>, own: &NodeGoal, state: &State) -> Option<Change> {
    let (manifest, manager) = kubeadm_manager(state)?;
    signer_removal(own, state).or_else(|| {
        kubeadm::with_own_signer(manifest, manager, goal.dir()).filter(|_| has_two_cas(goal))
    })
}

/// The change to the controller manager's manifest, if the key that it signs with is about to leave the node.
pub fn signer_removal(own: &NodeGoal, state: &State) -> Option<Change> {
    let (manifest, manager) = kubeadm_manager(state)?;
    let is_removed = |path: &str| own.unwanted.iter().any(|file| file.path.as_str() == path);
    kubeadm::without_signer(manifest, manager, is_removed)
}

fn kubeadm_manager(state: &State) -> Option<(&ForeignFile, &Service)> {
    (state.manifest.as_ref()).zip(state.services.get(&ProgramId::CONTROLLER_MANAGER))
}

/// Whether the running controller manager signs with a file that has, or is about to have, two certificates.
pub fn signs_with_bundle(goal: &Goal<'_>, state: &State) -> bool {
    let manager = state
        .services
        .get(&ProgramId::CONTROLLER_MANAGER)
        .filter(|_| has_two_cas(goal));
    manager.is_some_and(|it| {
        kubeadm::signer_settings(it).any(|name| it.setting(name).is_some_and(kubeadm::is_bundle))
    })
}

fn kubelet_changes(own: &NodeGoal, state: &State) -> Vec<Change> {
    let Some(kubelet) = &state.kubelet else {
        return Vec::new();
    };
    let serving = || {
        let (certificate, key) = (own.file("pki/kubelet.crt")?, own.file("pki/kubelet.key")?);
        kubeadm::with_serving_pair(kubelet.config.as_ref()?, &certificate.path, &key.path)
    };
    serving()
        .into_iter()
        .chain(kubelet.cache_changes(own))
        .collect()
}
