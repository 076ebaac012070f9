//! One change to one node.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::address::{AddressChange, Scope};
use super::obstacle::Obstacle;
use super::signers::Authority;
use crate::address::San;
use crate::finding::{KubeconfigEdit, Rule};
use crate::identity::{Subject, Usages};
use crate::x509::{Certificate, SanChanges};

pub(super) type Outcome = Result<Mend, Obstacle>;
pub(super) type Planned = Result<Vec<Mend>, Obstacle>;

pub struct Mend {
    pub node: Arc<str>,
    /// The node's folder and the file, on this machine.
    pub folder: PathBuf,
    pub file: PathBuf,
    pub action: Action,
    /// The finding in words, or else the options that ask for it.
    pub reason: String,
    pub rule: Option<&'static Rule>,
}

pub enum Action {
    Renew {
        old: Certificate,
        authority: Authority,
        sans: SanChanges,
        /// Where a new key goes. Otherwise the key stays, so that no program ever reads half a pair.
        new_key: Option<(PemPlace, Owner)>,
    },
    /// Renews a leaf together with the CA that a program made for it alone, and whose key it threw away.
    Regenerate {
        old: Certificate,
        ca: Certificate,
        sans: SanChanges,
    },
    Extend {
        old: Certificate,
        authority: Authority,
    },
    /// Puts a later certificate of the same key and subject in its place.
    Substitute {
        old: Certificate,
        new: Certificate,
    },
    Issue(Box<NewLeaf>),
    Edit(KubeconfigEdit),
    SetCa(Vec<Certificate>),
    Rename {
        from: String,
        to: String,
        /// `None` for every line.
        line: Option<u32>,
        keeps_old: bool,
        /// Whether its program keeps running, and so must restart.
        is_of_daemon: bool,
    },
    SetMode(u32),
    ReplaceAddresses(Vec<AddressChange>, Scope),
}

/// The user and group of the program that reads a key, unless that is root.
pub type Owner = Option<(u32, u32)>;

pub struct NewLeaf {
    pub subject: Subject,
    pub usages: Usages,
    pub sans: Vec<San>,
    pub authority: Authority,
    pub certificate: PemPlace,
    pub key: PemPlace,
    pub keeps_key: bool,
    /// The server and the CAs of a kubeconfig that does not exist yet.
    pub new_kubeconfig: Option<(String, Vec<Certificate>)>,
    pub owner: Owner,
    /// A symbolic link to make, and its target on the node.
    pub link: Option<(PathBuf, PathBuf)>,
}

/// Where one half of a pair lies.
#[derive(Clone, PartialEq, Eq)]
pub enum PemPlace {
    File(PathBuf),
    InKubeconfig(PathBuf),
}

impl PemPlace {
    pub fn path(&self) -> &Path {
        let (Self::File(path) | Self::InKubeconfig(path)) = self;
        path
    }
}

/// A round carries out only the first stage that has work, since the later ones build on it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Syntax,
    Cas,
    Requests,
    Trust,
    Rest,
}

impl Mend {
    pub fn stage(&self) -> Stage {
        match &self.action {
            Action::Edit(_) | Action::Rename { .. } => Stage::Syntax,
            Action::Extend { .. } => Stage::Cas,
            Action::Substitute { old, .. } if old.can_be_root() => Stage::Cas,
            _ if self.rule.is_none() => Stage::Requests,
            Action::SetCa(_) => Stage::Trust,
            _ => Stage::Rest,
        }
    }

    /// Whether it would only give new dates to a certificate that this repair has just made.
    pub fn repeats(&self, made: &HashSet<Certificate>) -> bool {
        match &self.action {
            Action::Renew {
                old,
                sans,
                new_key: None,
                ..
            }
            | Action::Regenerate { old, sans, .. } => made.contains(old) && sans.add.is_empty(),
            Action::Extend { old, .. } => made.contains(old),
            _ => false,
        }
    }

    pub fn changes_sans(&self) -> bool {
        matches!(&self.action, Action::Renew { sans, .. } | Action::Regenerate { sans, .. } if *sans != SanChanges::default())
    }

    pub fn replaces_address(&self) -> bool {
        match &self.action {
            Action::Renew { sans, .. } | Action::Regenerate { sans, .. } => !sans.remove.is_empty(),
            action => matches!(action, Action::ReplaceAddresses(..)),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let places = match &self.action {
            Action::Renew { new_key, .. } => [new_key.as_ref().map(|(place, _)| place), None],
            Action::Issue(leaf) => [Some(&leaf.certificate), Some(&leaf.key)],
            _ => [None, None],
        };
        places
            .into_iter()
            .flatten()
            .map(PemPlace::path)
            .chain([&*self.file])
    }
}
