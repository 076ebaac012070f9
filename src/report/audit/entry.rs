//! The words for one certificate, or for many that are alike.

use itertools::Itertools;

use crate::audit::{Basis, Credential, State, identity};
use crate::wording::{counted, day, listed, timestamp};

/// Never empty.
#[derive(Clone, Copy)]
pub struct Entry<'a>(pub &'a [&'a Credential]);

impl<'a> Entry<'a> {
    pub fn first(self) -> &'a Credential {
        self.0[0]
    }

    /// The certificate, unless there are many.
    pub fn only(self) -> Option<&'a Credential> {
        (self.0.len() == 1).then(|| self.first())
    }

    pub fn holders(self) -> String {
        let names = listed(self.0.iter().flat_map(|one| one.holders.names()).unique());
        match &self.first().cluster {
            _ if names.is_empty() => "unknown holder".to_owned(),
            Some(cluster) => format!("{names} in {cluster}"),
            None => names,
        }
    }

    /// The number of a fold's nodes, where their names would take too much room.
    pub fn short_holders(self) -> String {
        let names = self.0.iter().flat_map(|one| one.holders.names());
        match names.unique().count() {
            count @ 4.. => counted(count, "node"),
            _ => self.holders(),
        }
    }

    /// The names that [`Self::short_holders`] leaves out.
    pub fn other_holders(self) -> Option<String> {
        Some(self.holders()).filter(|all| *all != self.short_holders())
    }

    /// `kubelet`, `5000 × kubelet`.
    pub fn name(self) -> String {
        match self.0.len() {
            1 => self.first().name.clone(),
            count => format!("{count} × {}", self.first().name),
        }
    }

    pub fn common_name(self) -> String {
        let name = match self.only() {
            Some(one) => one.claims.common_name.as_deref(),
            None => identity(self.first()),
        };
        name.unwrap_or("unknown name").to_owned()
    }

    pub fn groups(self) -> String {
        let claims = &self.first().claims;
        let unknown = (claims.basis == Basis::Unknown).then_some("unknown groups");
        claims
            .groups
            .iter()
            .map(String::as_str)
            .chain(unknown)
            .join(", ")
    }

    pub fn sans(self) -> String {
        let count = self.0.iter().map(|one| one.claims.sans.len()).sum();
        match self.only() {
            None if count > 0 => counted(count, "SAN"),
            _ => self.first().claims.sans.join(", "),
        }
    }

    pub fn states(self) -> impl Iterator<Item = (State, &'static str)> {
        let states = &self.first().states;
        states.iter().map(|&state| match state {
            State::Replaced if states.contains(&State::Deployed) => {
                (state, "replaced in the store")
            }
            _ => (state, state.in_words()),
        })
    }

    pub fn end(self) -> String {
        self.ends().join(" to ")
    }

    /// The first and the last, if they differ. To the second for one that lives less than a week.
    pub fn ends(self) -> Vec<String> {
        let is_brief = |one: &Credential| {
            (one.claims.not_before).is_some_and(|start| (one.not_after - start).whole_days() < 7)
        };
        let written = if is_brief(self.first()) {
            timestamp
        } else {
            day
        };
        let ends = self.0.iter().map(|one| one.not_after).minmax();
        let ends = ends.into_option().into_iter().flat_map(<[_; 2]>::from);
        ends.map(written).dedup().collect()
    }

    /// What is not known for sure.
    pub fn caveats(self) -> impl Iterator<Item = &'static str> {
        let one = self.first();
        let of_claims = match one.claims.basis {
            Basis::Recorded => None,
            Basis::Inferred => Some("inferred from its profile"),
            Basis::Unknown => Some("its content was not recorded"),
        };
        let of_ca = (!one.is_trust_certain).then_some("its CA may not be trusted");
        of_claims.into_iter().chain(of_ca)
    }

    /// `2030-01-31T12:00:00Z by ops@bastion`.
    pub fn issued(self) -> Option<String> {
        let issuance = self.only()?.issuance.as_ref()?;
        Some(format!(
            "{} by {}",
            timestamp(issuance.time),
            issuance.operator
        ))
    }
}
