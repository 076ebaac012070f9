//! A certificate's subject, SANs and usages, and how well they are known.

use time::OffsetDateTime;

use crate::ledger::Content;
use crate::macros::keyword_enum;
use crate::x509::Certificate;

keyword_enum! {
    /// How a certificate's subject, SANs and usages are known.
    pub enum Basis as "basis" {
        /// From the certificate, or from the ledger's record of it.
        Recorded = "recorded",
        /// From the profile that it was issued by.
        Inferred = "inferred",
        /// Its groups, and perhaps all of it, could have been anything.
        Unknown = "unknown",
    }
}

/// What a certificate says.
#[derive(Debug, Clone)]
pub struct Claims {
    pub basis: Basis,
    pub common_name: Option<String>,
    pub groups: Vec<String>,
    pub sans: Vec<String>,
    pub server: bool,
    pub client: bool,
    pub not_before: Option<OffsetDateTime>,
}

impl Claims {
    pub const UNKNOWN: Self = Self {
        basis: Basis::Unknown,
        common_name: None,
        groups: Vec::new(),
        sans: Vec::new(),
        server: true,
        client: true,
        not_before: None,
    };

    pub fn of(leaf: &Certificate) -> Self {
        // The signer is no part of the claims.
        let mut claims = Self::from(Content::of(leaf, leaf));
        claims.sans.extend(leaf.other_names().iter().cloned());
        claims
    }

    pub fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }
}

impl From<Content> for Claims {
    fn from(content: Content) -> Self {
        Self {
            basis: Basis::Recorded,
            common_name: Some(content.common_name),
            groups: content.groups,
            sans: content.sans,
            server: content.server,
            client: content.client,
            not_before: Some(content.not_before),
        }
    }
}
