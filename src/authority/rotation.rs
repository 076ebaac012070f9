//! The phases of a rotation, and the moves between them.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use time::OffsetDateTime;

use super::key::SigningKey;
use crate::macros::keyword_enum;
use crate::x509::PublicKey;

keyword_enum! {
    pub enum Phase as "phase" {
        /// Never rotated.
        Steady = "steady",
        /// Both are trusted, and the old one signs.
        Started = "started",
        /// Both are trusted, and the new one signs.
        Promoted = "promoted",
        /// Promoted and then aborted: both are trusted, and the old one signs again.
        Reverted = "reverted",
        Finished = "finished",
        Aborted = "aborted",
        /// Replaced in one step.
        Recovered = "recovered",
    }
}

impl Phase {
    /// Whether the step into this phase made another key the signer.
    pub fn changed_signer(self) -> bool {
        matches!(self, Self::Promoted | Self::Reverted | Self::Recovered)
    }

    pub fn is_rotating(self) -> bool {
        matches!(self, Self::Started | Self::Promoted | Self::Reverted)
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Steady => "not in a rotation",
            Self::Started => "old and new are trusted, and the old one signs",
            Self::Promoted => "old and new are trusted, and the new one signs",
            Self::Reverted => "old and new are trusted, and the old one signs again",
            Self::Finished => "only the new one is trusted",
            Self::Aborted => "only the old one is trusted",
            Self::Recovered => "replaced in one step",
        }
    }
}

/// The generations of a CA or of the service-account key that are trusted now.
pub struct Rotation<G> {
    pub signer: G,
    /// Trusted but not signing: the next generation, or after promotion the previous one.
    pub other: Option<G>,
    pub phase: Phase,
    /// When the phase began.
    pub since: Option<OffsetDateTime>,
}

impl<G> Rotation<G> {
    pub(super) fn new(signer: G) -> Self {
        Self {
            signer,
            other: None,
            phase: Phase::Steady,
            since: None,
        }
    }

    /// The signer comes first.
    pub fn generations(&self) -> impl Iterator<Item = &G> {
        std::iter::once(&self.signer).chain(&self.other)
    }

    /// The one that will sign once a rotation that is under way has been finished.
    pub fn newest(&self) -> &G {
        let next = self
            .other
            .as_ref()
            .filter(|_| self.phase != Phase::Promoted);
        next.unwrap_or(&self.signer)
    }

    pub fn generations_mut(&mut self) -> impl Iterator<Item = &mut G> {
        std::iter::once(&mut self.signer).chain(&mut self.other)
    }

    /// Enters `phase`, and returns the generations that are no longer trusted.
    /// `Started` and `Recovered` bring in a `new` one.
    pub(super) fn enter(&mut self, phase: Phase, new: Option<G>, now: OffsetDateTime) -> Vec<G> {
        (self.phase, self.since) = (phase, Some(now));
        let mut dropped = Vec::new();
        if !matches!(phase, Phase::Promoted | Phase::Reverted) {
            dropped.extend(std::mem::replace(&mut self.other, new));
        }
        if let Some(other) = self.other.as_mut().filter(|_| phase.changed_signer()) {
            std::mem::swap(&mut self.signer, other);
        }
        if phase == Phase::Recovered {
            dropped.extend(self.other.take());
        }
        dropped
    }
}

/// The key pair that signs service-account tokens. It has no certificate, but rotates as a CA does. Every API
/// server has it as a plain file, so the store never encrypts it or keeps it outside.
pub type ServiceAccountKey = Rotation<SigningKey>;

impl ServiceAccountKey {
    /// The keys that verify tokens, in the order of `sa.pub`: the signer first.
    pub fn public_keys(&self) -> impl Iterator<Item = &PublicKey> {
        self.generations().map(|key| &key.public_key)
    }

    /// The `kid` that tokens have for each, in the same order (`keyIDFromPublicKey` in pkg/serviceaccount/jwt.go).
    pub fn key_ids(&self) -> Vec<String> {
        self.public_keys()
            .map(|key| URL_SAFE_NO_PAD.encode(key.fingerprint().bytes()))
            .collect()
    }
}
