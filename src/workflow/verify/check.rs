//! What a check of the store and a check of PATHs share: the request, the run of the rules, and the verdict.

use std::path::PathBuf;

use itertools::Itertools;
use time::OffsetDateTime;

use crate::error::Result;
use crate::finding::Rule;
use crate::identity::ProfileName;
use crate::lifetime::Lifetime;
use crate::location::Location;
use crate::progress;
use crate::rules::{
    self, CLUSTER_UNREAD, Checked, Checker, NOT_CHECKED, NOT_UNDERSTOOD, Review, Scope, Target,
    arrange,
};
use crate::wording::listed;
use crate::workflow::Context;

pub struct Request {
    pub paths: Vec<PathBuf>,
    /// Read the inventory's nodes over SSH.
    pub deployed: bool,
    pub node: Option<String>,
    /// The time as of which dates are judged.
    pub at: OffsetDateTime,
    pub expiring: Option<Lifetime>,
}

#[derive(Default)]
pub struct Verdict {
    pub checked: Checked,
    pub inventory: Option<Location>,
    /// In the store: the profiles that were checked on every node.
    pub profiles: Vec<ProfileName>,
    /// What was not covered, in words.
    pub gaps: Vec<String>,
    /// Each setting, program or folder that is not in the catalog, with its node.
    pub not_understood: Vec<String>,
}

impl Verdict {
    pub(super) fn arranged(mut self) -> Self {
        let findings = &mut self.checked.findings;
        *findings = arrange(std::mem::take(findings));
        let subjects = |rules: &[&Rule]| {
            let own = findings
                .iter()
                .filter(|one| rules.iter().any(|rule| one.is(rule)));
            Vec::from_iter(own.map(|one| one.place.to_string()).unique())
        };
        let unchecked = subjects(&[&NOT_CHECKED]);
        self.not_understood = subjects(&[&CLUSTER_UNREAD, &NOT_UNDERSTOOD]);
        self.gaps
            .extend((!unchecked.is_empty()).then(|| listed(unchecked)));
        self
    }
}

pub(super) fn checks(context: &Context, request: &Request) -> rules::Context<'static> {
    rules::Context {
        catalog: context.catalog,
        now: request.at,
        expiring: request.expiring,
        plan: None,
        authorities: None,
        signs_for_kubelets: false,
        scope: Scope::Paths,
    }
}

pub(super) fn run(
    checks: rules::Context<'_>,
    targets: &[Target],
    review: Review<'_>,
) -> Result<Verdict> {
    let bar = progress::bar("Checking", targets.len(), targets.len() > 2_000);
    Ok(Verdict {
        checked: Checker::new(checks).check(targets, &|| bar.inc(1), review)?,
        inventory: checks.plan.map(|plan| plan.inventory.source.clone()),
        ..Verdict::default()
    })
}
