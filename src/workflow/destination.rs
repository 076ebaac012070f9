//! The file that `--out` names.

use std::path::Path;

use crate::error::{Error, Result};
use crate::formats::kubeconfig::is_kubeconfig;
use crate::formats::text::{Text, read_small_file};
use crate::inventory::Inventory;
use crate::x509::{Item, Material};

/// An earlier result may be replaced, but nothing that could be the only copy of a key or of the inventory.
pub fn check(path: &Path, store: &Path, inventory: &Inventory) -> Result<()> {
    let real = |path: &Path| path.canonicalize().ok();
    let folder = real(
        path.parent()
            .filter(|folder| !folder.as_os_str().is_empty())
            .unwrap_or(Path::new(".")),
    );
    let is_in_store = folder.zip(real(store)).is_some_and(|(folder, store)| {
        ["ca", "nodes", "users", ".kpki"]
            .iter()
            .any(|part| folder.starts_with(store.join(part)))
    });
    let old = path.is_file().then(|| read_small_file(path).ok()).flatten();
    // An archive holds keys too, but is no text.
    let text = old
        .and_then(|bytes| Text::decode(&bytes).ok())
        .map(|text| zeroize::Zeroizing::new(text.content));
    let is_key = |item: &Item| matches!(item, Item::PrivateKey(_) | Item::EncryptedKey(_));
    let fault = if is_in_store {
        "lies inside the store"
    } else if real(path).is_some() && real(path) == real(&inventory.source.file) {
        "is the inventory"
    } else if text.is_some_and(|text| {
        is_kubeconfig(&text) || Material::read(text.as_bytes()).items().any(is_key)
    }) {
        "holds a private key or a kubeconfig"
    } else {
        return Ok(());
    };
    Err(
        Error::new(format!("--out would overwrite this file, which {fault}"))
            .in_file(path)
            .help("name another"),
    )
}
