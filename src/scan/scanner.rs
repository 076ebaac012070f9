//! What the scans of one run share.

use std::collections::BTreeMap;
use std::sync::{Arc, RwLock};

use crate::catalog::Catalog;
use crate::x509::{Item, Material};

pub struct Scanner {
    pub catalog: &'static Catalog,
    /// Every node holds the same CA files, which are parsed once.
    ca_files: RwLock<BTreeMap<Vec<u8>, Arc<Material>>>,
}

impl Scanner {
    pub fn new(catalog: &'static Catalog) -> Self {
        Self {
            catalog,
            ca_files: RwLock::default(),
        }
    }

    pub(super) fn material_of(&self, bytes: &[u8]) -> Arc<Material> {
        let known = self.ca_files.read().ok();
        if let Some(known) = known.and_then(|known| known.get(bytes).cloned()) {
            return known;
        }
        let material = Arc::new(Material::read(bytes));
        let is_ca = |item: &Item| matches!(item, Item::Certificate(one) if one.is_ca());
        let is_sound = material.damage.is_empty() && !material.blocks.is_empty();
        if is_sound
            && material.items().all(is_ca)
            && let Ok(mut known) = self.ca_files.write()
        {
            known.insert(bytes.to_vec(), Arc::clone(&material));
        }
        material
    }
}
