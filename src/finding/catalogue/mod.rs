//! Every finding id, one file for each family. An id is never renamed or reused.

use super::Rule;

/// Declares each rule of a family, and lists them in its `RULES`.
macro_rules! rules {
    ($($name:ident = $id:literal, $severity:ident {
        cause: $cause:literal,
        symptom: $symptom:literal,
        repair: $repair:literal,
        $(logs: [$($log:literal),* $(,)?],)?
    })+) => {
        $(pub static $name: $crate::finding::Rule = $crate::finding::Rule {
            id: $id,
            severity: $crate::finding::Severity::$severity,
            cause: $cause,
            symptom: $symptom,
            repair: $repair,
            logs: &[$($($log),*)?],
        };)+

        pub(super) static RULES: &[&$crate::finding::Rule] = &[$(&$name),+];
    };
}

pub mod certificates;
pub mod files;
pub mod inventory;
pub mod issuing;
pub mod kubeconfig;
pub mod probe;
pub mod sans;
pub mod settings;
pub mod store;
pub mod trust;

/// Each family's title and rules. Causes come before what may follow from them, and findings are told in this order.
pub static FAMILIES: &[(&str, &[&Rule])] = &[
    ("Kubeconfigs", kubeconfig::RULES),
    ("Files", files::RULES),
    ("Settings", settings::RULES),
    ("Certificates", certificates::RULES),
    ("Trust", trust::RULES),
    ("SANs", sans::RULES),
    ("The store", store::RULES),
    ("Inventories", inventory::RULES),
    ("Issuing", issuing::RULES),
    ("Probing", probe::RULES),
];

pub fn all() -> impl Iterator<Item = &'static Rule> {
    FAMILIES.iter().flat_map(|(_, rules)| rules.iter().copied())
}
