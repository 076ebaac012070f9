//! What a certificate probably said, where an earlier release recorded only its name and the store no longer has it.

use super::claims::{Basis, Claims};
use crate::ledger::LedgerEntry;
use crate::plan::Identity;
use crate::profile::{Audience, Placeholder, Profiles};

/// `planned` is what the inventory calls for today under that name.
pub fn inferred(entry: &LedgerEntry, profiles: &Profiles, planned: Option<&Identity>) -> Claims {
    let mut specs = profiles.iter().flat_map(|profile| &profile.certificates);
    let Some(spec) = specs.find(|spec| spec.name == entry.certificate && spec.ca == entry.ca)
    else {
        return Claims::UNKNOWN;
    };
    let name_for = |placeholder| {
        matches!(placeholder, Placeholder::Node | Placeholder::User)
            .then(|| Some(entry.principal.as_ref()?.name().into()))
            .flatten()
    };
    let planned_name = planned.map(|identity| identity.subject.common_name.clone());
    let sans = planned.into_iter().flat_map(|identity| &identity.sans);
    Claims {
        // A user's groups came from the inventory, and a change to them may be why it was replaced.
        basis: match spec.audience {
            Audience::EachUser => Basis::Unknown,
            _ => Basis::Inferred,
        },
        common_name: planned_name.or_else(|| spec.common_name.render(name_for).ok()),
        groups: spec.groups.clone(),
        sans: sans.map(|each| each.san.to_string()).collect(),
        server: spec.usages.server,
        client: spec.usages.client,
        not_before: None,
    }
}
