//! Reads and replaces a node's files in memory, with the owner and mode that each must have.

use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::draft::Draft;
use super::mend::{Owner, PemPlace};
use super::obstacle::Obstacle;
use crate::formats::kubeconfig::edit::{self, Field};
use crate::formats::text::edited;
use crate::host::Overlay;
use crate::paths::Secrecy;
use crate::store::{FileVersion, NodeFolder, Permissions};
use crate::x509::{Certificate, PrivateKey, bundle_pem, certificates_in, replace_certificate};

/// One mend's files. They enter the draft together or not at all.
pub struct Edit<'d, 'a> {
    pub draft: &'d mut Draft<'a>,
    pub folder: &'a NodeFolder,
    pub files: Overlay,
    pub actions: Vec<(PathBuf, String)>,
}

type Outcome<T = ()> = Result<T, Obstacle>;

impl Edit<'_, '_> {
    fn below<'p>(&self, path: &'p Path) -> Outcome<&'p Path> {
        let outside = |_| Obstacle::OutsidePath(path.display().to_string());
        path.strip_prefix(self.folder.path()).map_err(outside)
    }

    pub fn read(&mut self, path: &Path) -> Outcome<Option<FileVersion>> {
        if let Some(planned) = self.files.0.get(path).or(self.draft.overlay.0.get(path)) {
            return Ok(Some(planned.clone()));
        }
        let original = self.folder.read(self.below(path)?)?;
        self.draft
            .originals
            .insert(path.to_owned(), (self.folder, original.clone()));
        Ok(original)
    }

    pub fn existing(&mut self, path: &Path) -> Outcome<FileVersion> {
        self.read(path)?
            .ok_or_else(|| Obstacle::Failed("the file is gone".to_owned()))
    }

    pub fn change_text(
        &mut self,
        path: &Path,
        change: impl FnOnce(&str) -> Option<Zeroizing<String>>,
    ) -> Outcome {
        let mut file = self.existing(path)?;
        let bytes = edited(&file.bytes, change).filter(|new| *new != file.bytes);
        file.bytes = bytes.ok_or(Obstacle::Uneditable)?;
        self.files.0.insert(path.to_owned(), file);
        Ok(())
    }

    /// In each copy that the file has, plain or embedded.
    pub fn substitute(&mut self, path: &Path, old: &Certificate, new: &Certificate) -> Outcome {
        let in_pem = |text: &str| replace_certificate(text, old.der(), new.der());
        self.change_text(path, |text| {
            in_pem(text).or_else(|| edit::change_embedded(text, in_pem))
        })
    }

    /// A new file gets the owner of its program, else that of the pair's other half, else that of its folder.
    pub fn put(
        &mut self,
        path: &Path,
        text: &str,
        secrecy: Secrecy,
        other_half: &Path,
        owner: Owner,
    ) -> Outcome {
        let permissions = match self.read(path)? {
            Some(old) if secrecy == Secrecy::Secret => closed(old.permissions, owner),
            Some(old) => old.permissions,
            None => {
                let of = |own: Permissions| (own.uid, own.gid);
                let above = of(self.folder.permissions_above(self.below(path)?)?);
                let of_half = self.read(other_half)?.map(|half| of(half.permissions));
                let (uid, gid) = owner.or(of_half).unwrap_or(above);
                Permissions {
                    uid,
                    gid,
                    mode: secrecy.mode(),
                }
            }
        };
        let bytes = text.as_bytes().to_vec().into();
        self.files.0.insert(
            path.to_owned(),
            FileVersion {
                bytes,
                permissions,
                is_link: false,
            },
        );
        Ok(())
    }

    pub fn put_link(&mut self, link: &Path, target: &Path) -> Outcome {
        // The draft must know what the link replaces.
        self.read(link)?;
        let new = FileVersion::link(target.as_os_str().as_encoded_bytes());
        self.files.0.insert(link.to_owned(), new);
        let done = format!("linked it to {}", target.display());
        self.actions.push((link.to_owned(), done));
        Ok(())
    }

    pub fn put_key(
        &mut self,
        place: &PemPlace,
        key: &PrivateKey,
        certificate: &Path,
        owner: Owner,
    ) -> Outcome {
        let mut pem = key.to_pem();
        let path = match place {
            PemPlace::InKubeconfig(path) => {
                self.change_text(path, |text| edit::embed(text, Field::Key, &pem))?;
                // It may have had no secret until now.
                self.files
                    .0
                    .entry(path.clone())
                    .and_modify(|file| file.permissions = closed(file.permissions, owner));
                path
            }
            PemPlace::File(path) => {
                if path == certificate {
                    let chain = certificates_in(&self.existing(path)?.bytes);
                    pem = Zeroizing::new([&*bundle_pem(&chain), &pem].concat());
                }
                self.put(path, &pem, Secrecy::Secret, certificate, owner)?;
                path
            }
        };
        self.actions.push((
            path.clone(),
            format!("made a new {} key", key.public_key().kind()),
        ));
        Ok(())
    }
}

/// For a file that gets a new key. A program that could read it only as one of the others becomes its owner.
fn closed(old: Permissions, owner: Owner) -> Permissions {
    let (uid, gid) = owner
        .filter(|_| old.mode & 0o004 != 0)
        .unwrap_or((old.uid, old.gid));
    let mode = if old.mode & 0o007 == 0 {
        old.mode
    } else {
        old.mode & 0o700
    };
    Permissions { uid, gid, mode }
}
