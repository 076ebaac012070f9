//! What a file's name tells, whichever program it belongs to.

use std::path::{Path, PathBuf};

use crate::catalog::{Catalog, Volumes};
pub use crate::catalog::{folder_name_of, name_of};

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let (_, own) = name_of(path).rsplit_once('.').unwrap_or_default();
    extensions.iter().any(|one| one.eq_ignore_ascii_case(own))
}

pub fn is_material(path: &Path) -> bool {
    const EXTENSIONS: [&str; 8] = ["crt", "cert", "cer", "pem", "der", "key", "pub", "crl"];
    has_extension(path, &EXTENSIONS)
}

/// Where openssl's users and cfssl put the key of a certificate file.
pub fn keys_beside(path: &Path) -> [PathBuf; 2] {
    let stem = name_of(path).rsplit_once('.').map_or("", |(stem, _)| stem);
    [format!("{stem}.key"), format!("{stem}-key.pem")].map(|name| path.with_file_name(name))
}

/// The systemd unit that a file is, or is a drop-in of.
pub fn unit_name(path: &Path) -> Option<&str> {
    match has_extension(path, &["conf"]) {
        true => folder_name_of(path).strip_suffix(".service.d"),
        false => name_of(path).strip_suffix(".service"),
    }
}

pub fn is_manifest_folder(folder: &Path) -> bool {
    ["manifests", "pod-manifests"].contains(&name_of(folder))
}

/// Whether a file is in someone's home folder, and so may be for any cluster.
pub fn is_personal(path: &Path) -> bool {
    path.starts_with("/root") || path.starts_with("/home")
}

/// Backups, and what the catalog says that no program reads.
pub fn is_leftover(name: &str, catalog: &Catalog) -> bool {
    const BACKUP_MARKS: [&str; 6] = ["backup", ".bak", ".old", "-old", ".orig", ".save"];
    let is_in_date = |c: &char| c.is_ascii_digit() || "-_.".contains(*c);
    let ending = name.chars().rev().take_while(is_in_date);
    let is_dated = ending.filter(char::is_ascii_digit).count() >= "250131".len();
    let is_volume = |volumes: &Volumes| volumes.folders.iter().any(|own| own == name);
    is_dated
        || name.starts_with('.')
        || name.ends_with('~')
        || name == "tmp"
        || BACKUP_MARKS.iter().any(|mark| name.contains(mark))
        || catalog.files().any(|files| {
            files.ignore.iter().any(|pattern| pattern.matches(name))
                || files.volumes.as_ref().is_some_and(is_volume)
        })
}
