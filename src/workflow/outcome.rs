//! What a command that writes has done, or would do.

use std::path::PathBuf;

use time::OffsetDateTime;

use crate::authority::{KeyPlace, Phase};
use crate::finding::Finding;
use crate::identity::{CaName, ProfileName};
use crate::paths::RelPath;
use crate::principal::Principal;
use crate::reconcile::Change;
use crate::runbook::Step;
use crate::x509::{KeyKind, Name};

#[derive(Default)]
pub struct Outcome {
    pub dry_run: bool,
    pub messages: Vec<Message>,
    pub changes: Vec<Change>,
    pub awaited: Vec<(Principal, ProfileName, RelPath)>,
    pub findings: Vec<Finding>,
    pub runbook: Vec<Step>,
    pub authorities: Vec<AuthorityStatus>,
    /// The command that comes after the runbook.
    pub next: Option<String>,
    /// Whether any work is left for the nodes, from this command or an earlier one.
    pub is_pending: bool,
}

/// What happened outside the folders of nodes and users.
pub enum Message {
    Sentence(String),
    Phase(CaName, Phase),
    NewKey(NewKey),
}

/// A CA or the service-account key of a new store.
pub struct NewKey {
    pub name: CaName,
    pub kind: KeyKind,
    /// `None` for the service-account key.
    pub not_after: Option<OffsetDateTime>,
    pub adopted_from: Option<PathBuf>,
    pub parent: Option<Name>,
    /// `None` for a plain file.
    pub place: Option<KeyPlace>,
}

pub struct AuthorityStatus {
    pub name: CaName,
    pub phase: Phase,
    pub since: Option<OffsetDateTime>,
    pub not_after: Option<OffsetDateTime>,
    /// Of the key that signs. `None` if its file is lost.
    pub key: Option<KeyPlace>,
}

impl Outcome {
    pub(super) fn say(&mut self, sentence: impl Into<String>) {
        self.messages.push(Message::Sentence(sentence.into()));
    }

    pub(super) fn saying(mut self, sentence: impl Into<String>) -> Self {
        self.say(sentence);
        self
    }

    pub(super) fn sentences(self) -> impl Iterator<Item = String> {
        (self.messages.into_iter()).filter_map(|message| match message {
            Message::Sentence(sentence) => Some(sentence),
            Message::Phase(..) | Message::NewKey(_) => None,
        })
    }

    /// Puts these messages before its own.
    pub(super) fn after(mut self, mut messages: Vec<Message>) -> Self {
        messages.append(&mut self.messages);
        Self { messages, ..self }
    }
}
