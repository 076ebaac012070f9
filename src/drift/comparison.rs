//! What a comparison of folders with their plans is given.

use std::collections::{BTreeSet, HashSet};

use time::OffsetDateTime;

use crate::authority::Authorities;
use crate::identity::{CaName, ProfileName};
use crate::lifetime::Lifetime;
use crate::paths::RelPath;
use crate::plan::Plan;
use crate::principal::Principal;
use crate::profile::Profile;
use crate::store::Store;
use crate::x509::Serial;

/// Which certificates that are otherwise right count as stale.
#[derive(Debug, Clone, Copy)]
pub enum Renewal {
    /// Those near their expiry, by the default rule.
    Expiring,
    Within(Lifetime),
    All,
}

/// What a store remembers that its folders do not show.
pub trait History: Sync {
    /// The files that kpki has written for a principal, and not yet removed.
    fn written(&self, principal: &Principal) -> Option<&BTreeSet<RelPath>>;
}

/// The store and the plan that are compared, and all else that the result depends on.
#[derive(Clone, Copy)]
pub struct ComparisonInputs<'a> {
    pub store: &'a Store,
    pub plan: &'a Plan<'a>,
    pub authorities: &'a Authorities,
    pub ledger: &'a HashSet<Serial>,
    /// Only these profiles' files are compared.
    pub profiles: &'a BTreeSet<ProfileName>,
    pub renewal: Renewal,
    pub now: OffsetDateTime,
}

pub struct Comparison<'a> {
    pub inputs: ComparisonInputs<'a>,
    pub(super) history: &'a dyn History,
    pub(super) stale_crls: Vec<CaName>,
    pub(super) compared: Vec<&'a Profile>,
    /// In use but left out of this comparison, so that their files stay as they are.
    pub(super) spared: Vec<&'a Profile>,
}

impl<'a> Comparison<'a> {
    pub fn new(inputs: ComparisonInputs<'a>, history: &'a dyn History) -> Self {
        let (compared, mut spared): (Vec<_>, Vec<_>) = (inputs.plan.profiles.iter())
            .partition(|profile| inputs.profiles.contains(&profile.name));
        spared.retain(|profile| inputs.plan.calls_for(profile));
        Self {
            inputs,
            history,
            stale_crls: inputs.authorities.stale_crls(),
            compared,
            spared,
        }
    }
}
