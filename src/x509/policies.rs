//! Certificate policies along a chain (RFC 5280, 6.1; `policiesValid` in Go's crypto/x509/verify.go).
//!
//! No consumer asks for a particular policy, so it only matters whether any one reaches the leaf.

use std::collections::BTreeSet;

use super::certificate::Certificate;
use super::extensions::{Oid, Policies};

const ANY_POLICY: &[u8] = &[0x55, 0x1d, 32, 0];

impl Policies {
    /// Those of the `expected` policies that this certificate carries on.
    fn narrow(&self, expected: BTreeSet<Oid>, allows_any: bool) -> BTreeSet<Oid> {
        let is_expected = |own: &&Oid| expected.contains(*own) || expected.contains(ANY_POLICY);
        let named = self.asserted.iter().filter(|own| *own != ANY_POLICY);
        let mut valid: BTreeSet<Oid> = named.filter(is_expected).cloned().collect();
        if allows_any && self.asserted.contains(ANY_POLICY) {
            valid.extend(expected);
        }
        valid
    }

    /// What the next certificate is expected to have. A policy whose mapping is inhibited ends here.
    fn map(&self, valid: &BTreeSet<Oid>, allows_mapping: bool) -> BTreeSet<Oid> {
        let unmapped = valid.iter().filter(|own| !self.mappings.contains_key(*own));
        let applies = |from: &Oid| valid.contains(from) || valid.contains(ANY_POLICY);
        let mapped = self
            .mappings
            .iter()
            .filter(|(from, _)| allows_mapping && applies(from));
        unmapped
            .chain(mapped.flat_map(|(_, to)| to))
            .cloned()
            .collect()
    }
}

/// The certificate that requires a policy, if none reaches the leaf. `path` goes from the leaf to the trust anchor,
/// whose own extensions do not count.
pub(super) fn unmet_requirement(path: &[Certificate]) -> Option<&Certificate> {
    let (leaf, cas) = path.split_last()?.1.split_first()?;
    let mut required_by = path.iter().take(cas.len() + 1);
    let required_by = required_by.rfind(|one| one.policies().require_explicit.is_some())?;
    let (mut explicit, mut mapping, mut any) = (u32::MAX, u32::MAX, u32::MAX);
    let mut expected = BTreeSet::from([ANY_POLICY.to_vec()]);
    for ca in cas.iter().rev() {
        let (own, is_self_issued) = (ca.policies(), ca.is_self_issued());
        expected = own.map(
            &own.narrow(expected, any > 0 || is_self_issued),
            mapping > 0,
        );
        let count_down = |left: u32, limit: Option<u32>| {
            let left = left.saturating_sub((!is_self_issued).into());
            limit.map_or(left, |limit| limit.min(left))
        };
        explicit = count_down(explicit, own.require_explicit);
        mapping = count_down(mapping, own.inhibit_mapping);
        any = count_down(any, own.inhibit_any);
    }
    let is_required = explicit <= 1 || leaf.policies().require_explicit == Some(0);
    (is_required && leaf.policies().narrow(expected, any > 0).is_empty()).then_some(required_by)
}
