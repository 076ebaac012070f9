//! What all three formats show of an audit, and the sentences that they share.

use time::OffsetDateTime;

use crate::audit::{IssuingRun, Section, sections};
use crate::wording::{counted, listed};
use crate::workflow::Context;
use crate::workflow::audit::Audit;

#[derive(Clone, Copy)]
pub struct View<'a> {
    pub audit: &'a Audit,
    /// The time as of which dates were judged.
    pub at: OffsetDateTime,
    /// Whether nothing is folded or cut short.
    pub shows_all: bool,
    pub context: &'a Context,
}

impl<'a> View<'a> {
    pub(super) fn sections(self) -> Vec<Section<'a>> {
        sections(&self.audit.credentials, !self.shows_all)
    }

    pub(super) fn count_in_words(self) -> String {
        let audit = self.audit;
        let valid = counted(audit.valid, "unexpired certificate");
        match audit.is_filtered {
            true => format!(
                "The filters select {}. Without them there are {valid} from a trusted CA.",
                audit.credentials.len()
            ),
            false => format!("{valid} from a trusted CA, the most powerful first."),
        }
    }

    /// How many certificates still work although they were revoked or their holders are gone.
    pub(super) fn withdrawn(self) -> usize {
        let all = self.audit.credentials.iter();
        all.filter(|one| one.state().is_withdrawn()).count()
    }

    pub(super) fn warning(self) -> Option<String> {
        let count = Some(self.withdrawn()).filter(|count| *count > 0)?;
        Some(format!(
            "Revoked or gone from the inventory: {count}. The API server accepts such a certificate until it expires or its CA is rotated."
        ))
    }
}

/// Each reason, with its number of certificates if there are several.
pub(super) fn reasons(run: &IssuingRun) -> String {
    let reason = |(reason, count): (&String, _)| match run.reasons.len() {
        1 => reason.clone(),
        _ => format!("{reason} ({count})"),
    };
    listed(run.reasons.iter().map(reason))
}
