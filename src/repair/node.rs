//! What a repair asks about the node that a file is on.

use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::mend::{Action, Mend};
use super::obstacle::Obstacle;
use crate::catalog::{Domain, Program, Rewrites, name_of};
use crate::formats::text::Text;
use crate::host::{EntryKind, Host};
use crate::scan::{Config, File, NamedFile, is_personal};
use crate::topology::CheckedNode;
use crate::x509::Certificate;

/// Which of a distribution's own ways is wanted.
#[derive(Clone, Copy, PartialEq)]
pub enum Job {
    Renew,
    AddSan,
    RenewCa,
}

/// Every path that these take is one on this machine.
impl CheckedNode<'_> {
    pub(super) fn on_node(&self, local: &Path) -> PathBuf {
        let below = local.strip_prefix(self.source.path()).unwrap_or(local);
        self.facts.mount.join(below)
    }

    pub(super) fn host(&self) -> Host {
        let mut host = Host::new(self.source);
        host.move_to(self.facts.mount.clone());
        host
    }

    pub(super) fn text_of(&self, local: &Path) -> Option<Zeroizing<String>> {
        let content = self
            .host()
            .read(&self.on_node(local), EntryKind::File)
            .ok()?;
        Some(Text::decode(&content.bytes).ok()?.content.into())
    }

    /// Whether an account other than root can have written it.
    pub(super) fn is_in_home(&self, local: &Path) -> bool {
        let path = self.on_node(local);
        self.source.is_root() && is_personal(&path) && !path.starts_with("/root")
    }

    pub(super) fn is_from_home(&self, file: &File) -> bool {
        file.place()
            .files()
            .chain(file.setting.iter().map(|one| &*one.at.file))
            .any(|path| self.is_in_home(path))
    }

    pub(super) fn settings_naming(&self, local: &Path) -> impl Iterator<Item = &NamedFile> {
        self.facts
            .named_files
            .iter()
            .filter(move |one| one.path == local)
    }

    /// The first program with such a setting that names the file. A setting goes by its name in the catalog.
    pub(super) fn config_naming(
        &self,
        local: &Path,
        is_such: impl Fn(&Program, &str) -> bool,
    ) -> Option<&Config> {
        self.facts.configs.iter().find(|config| {
            let such = config
                .settings
                .iter()
                .filter(|one| is_such(config.program, &one.name));
            such.map(|one| config.reference_to(one)).any(|setting| {
                self.settings_naming(local)
                    .any(|named| named.setting == setting)
            })
        })
    }

    pub(super) fn check_distribution(&self, local: &Path, job: Job) -> Result<(), Obstacle> {
        let path = self.on_node(local);
        for distro in &self.facts.distros {
            let Some(Rewrites {
                files,
                renew,
                add_san,
                renew_ca,
            }) = &distro.rewrites
            else {
                continue;
            };
            let is_listed = files.is_empty() || files.iter().any(|one| one.matches(name_of(local)));
            let way = match job {
                Job::Renew => is_listed.then_some(renew),
                Job::AddSan => is_listed.then_some(add_san),
                Job::RenewCa => renew_ca.as_ref(),
            };
            // A folder of the catalog may be a link, as MicroK8s' `current` is.
            let mut host = self.host();
            let patterns = distro.files.folders.keys();
            let folders = Vec::from_iter(
                patterns.flat_map(|pattern| host.matching(Path::new(pattern.as_str()))),
            );
            let is_its = || {
                !self.source.is_root()
                    || folders
                        .iter()
                        .flat_map(|folder| host.resolve(folder))
                        .any(|(real, _)| path.starts_with(real))
            };
            if let Some(way) = way.filter(|_| is_its()) {
                return Err(Obstacle::Distribution(format!(
                    "{} manages this file itself. {way}",
                    distro.title
                )));
            }
        }
        Ok(())
    }

    /// A node whose own CA file is another cluster's is not moved into this one.
    pub(super) fn check_member(&self, cluster_cas: &[Certificate]) -> Result<(), Obstacle> {
        let own = self
            .facts
            .trusts()
            .filter(|(service, file)| service.domain() == Domain::Cluster && !file.is_embedded());
        let own = Vec::from_iter(own);
        let is_member = own.is_empty()
            || own
                .iter()
                .any(|(_, file)| file.shares_a_key_with(cluster_cas));
        is_member.then_some(()).ok_or(Obstacle::NodeOfOtherCa)
    }

    /// The caller adds the reason.
    pub(super) fn mend(&self, file: &Path, action: Action) -> Result<Mend, Obstacle> {
        let mend = Mend {
            node: self.facts.name.clone(),
            folder: self.source.path().to_owned(),
            file: file.to_owned(),
            action,
            reason: String::new(),
            rule: None,
        };
        let is_outside = |path: &&Path| self.source.is_lone_file() && *path != self.source.given();
        let outside = mend
            .files()
            .find(is_outside)
            .map(|path| path.display().to_string());
        outside.map_or(Ok(mend), |path| Err(Obstacle::OutsidePath(path)))
    }
}
