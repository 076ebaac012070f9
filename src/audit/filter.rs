//! Which certificates an audit shows.

use std::collections::BTreeSet;

use time::OffsetDateTime;

use super::claims::Basis;
use super::credential::{Credential, State};
use super::rank::Rank;
use crate::error::{Error, Result};
use crate::wording::{nearest, quoted};
use crate::x509::Serial;

/// A certificate must match one value of each list that is not empty. Nodes, users and workloads count as one list.
#[derive(Default, PartialEq)]
pub struct Filter {
    pub nodes: Vec<String>,
    pub users: Vec<String>,
    pub workloads: Vec<String>,
    pub groups: Vec<String>,
    pub cas: Vec<String>,
    pub states: Vec<State>,
    pub ranks: Vec<Rank>,
    pub serials: Vec<Serial>,
    pub operators: Vec<String>,
    pub issued_since: Option<OffsetDateTime>,
    pub ends_by: Option<OffsetDateTime>,
}

fn any_or_empty<T>(wanted: &[T], is_it: impl Fn(&T) -> bool) -> bool {
    wanted.is_empty() || wanted.iter().any(is_it)
}

/// The store's name for its user, and the name that Kubernetes sees.
fn user_names(one: &Credential) -> impl Iterator<Item = &str> {
    (one.holders.user().into_iter()).chain(one.claims.common_name.as_deref())
}

/// In full, and without the host.
fn operator_names(one: &Credential) -> impl Iterator<Item = &str> {
    let operator = one.issuance.as_ref().map(|it| it.operator.as_str());
    let account = operator.and_then(|name| Some(name.rsplit_once('@')?.0));
    operator.into_iter().chain(account)
}

fn has<'a>(wanted: &[String], mut names: impl Iterator<Item = &'a str>) -> bool {
    names.any(|own| wanted.iter().any(|name| name.eq_ignore_ascii_case(own)))
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// One whose groups are not known matches every group.
    pub fn matches(&self, one: &Credential) -> bool {
        let groups = one.claims.groups.iter().map(String::as_str);
        let issued = (one.issuance.as_ref().map(|it| it.time)).or(one.claims.not_before);
        self.matches_holder(one)
            && (self.groups.is_empty()
                || one.claims.basis == Basis::Unknown
                || has(&self.groups, groups))
            && any_or_empty(&self.cas, |ca| ca.eq_ignore_ascii_case(&one.ca))
            && any_or_empty(&self.states, |state| one.states.contains(state))
            && any_or_empty(&self.ranks, |rank| *rank == one.rank)
            && any_or_empty(&self.serials, |serial| *serial == one.serial)
            && (self.operators.is_empty() || has(&self.operators, operator_names(one)))
            && (self.issued_since).is_none_or(|since| issued.is_some_and(|time| time >= since))
            && self.ends_by.is_none_or(|end| one.not_after <= end)
    }

    fn matches_holder(&self, one: &Credential) -> bool {
        [&self.nodes, &self.users, &self.workloads]
            .iter()
            .all(|names| names.is_empty())
            || has(&self.nodes, one.holders.nodes())
            || has(&self.users, user_names(one))
            || has(&self.workloads, one.holders.workload().into_iter())
    }

    /// One that has ended is listed only if its state or its serial was asked for.
    pub fn lists(&self, one: &Credential) -> bool {
        let is_asked_for = |state: &State| state.has_ended() && one.states.contains(state);
        one.is_valid() || !self.serials.is_empty() || self.states.iter().any(is_asked_for)
    }

    pub fn check_cas<'a>(&self, known: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
        let is_known = |ca: &&String| has(std::slice::from_ref(ca), known.clone());
        match self.cas.iter().find(|ca| !is_known(ca)) {
            Some(ca) => Err(Error::unknown("CA", ca, BTreeSet::from_iter(known))),
            None => Ok(()),
        }
    }

    /// A sentence for each name that no certificate has, since a misspelling would read as "cannot get in".
    pub fn unmatched(&self, all: &[Credential]) -> Vec<String> {
        let groups = all.iter().flat_map(|one| &one.claims.groups);
        [
            unmatched(
                "node",
                &self.nodes,
                all.iter().flat_map(|one| one.holders.nodes()),
            ),
            unmatched("user", &self.users, all.iter().flat_map(user_names)),
            unmatched(
                "workload",
                &self.workloads,
                all.iter().filter_map(|one| one.holders.workload()),
            ),
            unmatched("group", &self.groups, groups.map(String::as_str)),
            unmatched(
                "operator",
                &self.operators,
                all.iter().flat_map(operator_names),
            ),
        ]
        .concat()
    }
}

fn unmatched<'a>(
    what: &str,
    given: &[String],
    known: impl Iterator<Item = &'a str>,
) -> Vec<String> {
    let known = BTreeSet::from_iter(known.filter(|_| !given.is_empty()));
    let is_unknown = |name: &&String| !has(std::slice::from_ref(name), known.iter().copied());
    let sentence = |name: &String| {
        let near = nearest(name, known.iter().copied());
        let hint = near.map_or(String::new(), |near| {
            format!(" Did you mean {}?", quoted(near))
        });
        format!(
            "No known certificate has the {what} {}.{hint}",
            quoted(name)
        )
    };
    given.iter().filter(is_unknown).map(sentence).collect()
}
