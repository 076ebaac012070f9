//! Carries out one mend in memory.

use std::path::Path;
use std::sync::Arc;

use super::draft::{Change, Draft};
use super::edit::Edit;
use super::mend::{Action, Mend, NewLeaf, Owner, PemPlace};
use super::obstacle::Obstacle;
use super::settings::renamed;
use super::signers::Authority;
use super::signing::new_key;
use super::{address, summary};
use crate::formats::kubeconfig::edit::{self, Field};
use crate::formats::kubeconfig::{ClientKey, Embedded, UserEntry};
use crate::host::Overlay;
use crate::paths::Secrecy;
use crate::x509::{Certificate, PrivateKey, SanChanges, bundle_pem, private_keys_in};

impl Draft<'_> {
    pub fn carry_out(&mut self, mend: &Mend) -> Result<(), Obstacle> {
        let folder = self.folders[&mend.folder];
        let mut edit = Edit {
            draft: self,
            folder,
            files: Overlay::default(),
            actions: Vec::new(),
        };
        let done = edit.apply(&mend.file, &mend.action)?;
        let Edit {
            files, mut actions, ..
        } = edit;
        actions.insert(0, (mend.file.clone(), done));
        let is_noticed = !matches!(
            mend.action,
            Action::SetMode(_)
                | Action::Rename {
                    is_of_daemon: false,
                    ..
                }
        );
        self.noticed
            .extend(files.0.keys().filter(|_| is_noticed).cloned());
        self.overlay.0.extend(files.0);
        self.changes
            .extend(actions.into_iter().map(|(path, action)| Change {
                node: Arc::clone(&mend.node),
                path,
                action,
                reason: mend.reason.clone(),
                rule: mend.rule,
            }));
        Ok(())
    }
}

impl Edit<'_, '_> {
    /// Returns what was done to the file at `path`.
    fn apply(&mut self, path: &Path, action: &Action) -> Result<String, Obstacle> {
        Ok(match action {
            Action::Renew {
                old,
                authority,
                sans,
                new_key,
            } => self.renew(path, old, authority, sans, new_key.as_ref())?,
            Action::Regenerate { old, ca, sans } => {
                let [new, new_ca] = self.draft.signing.regenerate(old, ca, sans)?;
                self.substitute(path, old, &new)?;
                self.substitute(path, ca, &new_ca)?;
                summary::renewed(&new, sans) + ", self-signed as before"
            }
            Action::Extend { old, authority } => {
                let new = self.draft.signing.extend(old, authority)?;
                self.substitute(path, old, &new)?;
                summary::extended(&new)
            }
            Action::Substitute { old, new } => {
                self.substitute(path, old, new)?;
                self.draft.signing.made.insert(new.clone());
                match new.is_ca() {
                    true => summary::extended(new),
                    false => summary::renewed(new, &SanChanges::default()),
                }
            }
            Action::Issue(leaf) => self.issue(leaf)?,
            Action::Edit(change) => {
                self.change_text(path, |text| edit::apply(text, change))?;
                summary::kubeconfig_edit(change)
            }
            Action::SetCa(cas) => {
                self.change_text(path, |text| edit::embed(text, Field::Ca, &bundle_pem(cas)))?;
                summary::ca_embedded(cas)
            }
            Action::Rename {
                from,
                to,
                line,
                keeps_old,
                ..
            } => {
                self.change_text(path, |text| renamed(text, from, to, *line, *keeps_old))?;
                match keeps_old {
                    true => format!("added {to} beside {from}, which something else may read"),
                    false => format!("renamed {from} to {to}"),
                }
            }
            Action::SetMode(mode) => self.set_mode(path, *mode)?,
            Action::ReplaceAddresses(changes, scope) => {
                self.change_text(path, |text| Some(address::replace(text, changes, scope)))?;
                summary::addresses_replaced(changes)
            }
        })
    }

    fn renew(
        &mut self,
        path: &Path,
        old: &Certificate,
        authority: &Authority,
        sans: &SanChanges,
        key_place: Option<&(PemPlace, Owner)>,
    ) -> Result<String, Obstacle> {
        let key = key_place.map(|_| new_key(old.public_key())).transpose()?;
        let public = key
            .as_ref()
            .map_or(old.public_key(), PrivateKey::public_key);
        let new = self.draft.signing.renew(old, authority, sans, public)?;
        self.substitute(path, old, &new)?;
        if let Some(((place, owner), key)) = key_place.zip(key) {
            self.put_key(place, &key, path, *owner)?;
        }
        Ok(summary::renewed(&new, sans))
    }

    fn set_mode(&mut self, path: &Path, mode: u32) -> Result<String, Obstacle> {
        let mut file = self.existing(path)?;
        let old = std::mem::replace(&mut file.permissions.mode, mode);
        self.files.0.insert(path.to_owned(), file);
        Ok(format!("changed the mode from {old:04o} to {mode:04o}"))
    }

    fn issue(&mut self, leaf: &NewLeaf) -> Result<String, Obstacle> {
        let path = leaf.certificate.path();
        let key_file = self.read(leaf.key.path())?;
        let old_key = key_file.and_then(|file| private_keys_in(&file.bytes).into_iter().next());
        // A file with both halves is written anew.
        let keeps_key = leaf.keeps_key && leaf.key != PemPlace::File(path.to_owned());
        let (public, key) = match old_key {
            Some(public) if keeps_key => (public, None),
            _ => {
                let of_ca = leaf.authority.certificate.public_key();
                let key = new_key(old_key.as_ref().unwrap_or(of_ca))?;
                (key.public_key().clone(), Some(key))
            }
        };
        let new = self.draft.signing.issue(leaf, &public)?;
        self.put_certificate(leaf, &new.to_pem())?;
        if let Some(key) = &key {
            self.put_key(&leaf.key, key, path, leaf.owner)?;
        }
        if let Some((link, target)) = &leaf.link {
            self.put_link(link, target)?;
        }
        Ok(summary::issued(&new, leaf))
    }

    fn put_certificate(&mut self, leaf: &NewLeaf, pem: &str) -> Result<(), Obstacle> {
        let (path, key_path) = (leaf.certificate.path(), leaf.key.path());
        match (&leaf.certificate, &leaf.new_kubeconfig) {
            (_, Some((server, cas))) => {
                let kubeconfig = Embedded {
                    cluster: "kubernetes",
                    server,
                    user: &leaf.subject.common_name,
                    user_entry: UserEntry::Name,
                    ca_pem: &bundle_pem(cas),
                    certificate_pem: pem,
                    key: ClientKey::Pem(""),
                };
                self.put(
                    path,
                    &kubeconfig.render(),
                    Secrecy::Secret,
                    path,
                    leaf.owner,
                )
            }
            (PemPlace::InKubeconfig(_), None) => {
                self.change_text(path, |text| edit::embed(text, Field::Certificate, pem))
            }
            (PemPlace::File(_), None) => {
                let secrecy = match path == key_path {
                    true => Secrecy::Secret,
                    false => Secrecy::Public,
                };
                self.put(path, pem, secrecy, key_path, leaf.owner)
            }
        }
    }
}
