//! Reads a file of certificates or keys into its public parts, and records what is wrong with its content.

use std::sync::Arc;

use zeroize::Zeroizing;

use super::config::{Config, Setting};
use super::content::{validate, verifying_key};
use super::facts::{File, PkiFile};
use super::faults::ExpectedContent;
use super::opened::Opened;
use super::reader::{Reader, Reference};
use crate::location::Location;
use crate::place::SettingRef;
use crate::x509::{Fingerprint, Item, Material};

impl Reader<'_> {
    /// Reads a file of certificates or keys. If it does not contain what is expected, that is recorded instead.
    pub fn load(&mut self, reference: Reference, expected: ExpectedContent) -> Option<File> {
        let opened = self.open(&reference, expected)?;
        let is_first = opened.parsed.get().is_none();
        let bytes = &opened.content.bytes;
        let parse = || self.parse(bytes, opened.label.clone(), opened.at.clone());
        let (material, content) = opened.parsed.get_or_init(parse);
        let (content, setting) = (Arc::clone(content), reference.setting.map(Arc::new));
        let file = File { content, setting };
        if is_first {
            if !file.private_keys.is_empty() {
                self.check_secret_mode(&opened, file.setting.as_deref());
            }
            self.facts.files.push(file.clone());
            self.set_certificates(&opened, Some(file.clone()));
        } else if let Some(first) = self
            .facts
            .files
            .iter_mut()
            .find(|one| one.setting.is_none() && one.is(&file))
        {
            first.setting = file.setting.clone();
        }
        self.validate(material, file, expected)
    }

    pub fn load_setting(
        &mut self,
        config: &Config,
        setting: &Setting,
        expected: ExpectedContent,
    ) -> Option<File> {
        let reference = self.locate(config, setting)?;
        self.load(reference, expected)
    }

    pub fn set_certificates(&mut self, opened: &Opened, file: Option<File>) {
        if let Some(entry) = self.facts.by_path.get_mut(opened.resolved.as_os_str()) {
            *entry = file;
        }
    }

    /// The same as [`Self::load`] for data inside a kubeconfig.
    pub fn load_embedded(
        &mut self,
        bytes: Zeroizing<Vec<u8>>,
        label: String,
        setting: SettingRef,
        expected: ExpectedContent,
    ) -> Option<File> {
        let (material, content) = self.parse(&bytes, label, setting.at.clone());
        self.embedded.push((bytes, Arc::clone(&material)));
        let setting = (expected != ExpectedContent::Anything).then(|| Arc::new(setting));
        let file = File { content, setting };
        self.facts.files.push(file.clone());
        self.validate(&material, file, expected)
    }

    fn parse(&self, bytes: &[u8], label: String, at: Location) -> (Arc<Material>, Arc<PkiFile>) {
        let material = self.scanner.material_of(bytes);
        let private_keys = material
            .private_keys()
            .map(|key| (key.kind(), key.public_key().cloned()));
        let content = PkiFile {
            digest: (!self.source.is_in_store() && material.private_keys().next().is_none())
                .then(|| Box::new(Fingerprint::of(bytes))),
            node: Arc::clone(&self.facts.name),
            label,
            at,
            certificates: material.certificates(),
            private_keys: private_keys.collect(),
            verifying_keys: material.blocks.iter().filter_map(verifying_key).collect(),
            other_block: material.other_block.clone(),
            crl: material.items().find_map(|item| match item {
                Item::Crl(crl) => Some(crl.clone()),
                _ => None,
            }),
        };
        (material, Arc::new(content))
    }

    fn validate(
        &mut self,
        material: &Material,
        file: File,
        expected: ExpectedContent,
    ) -> Option<File> {
        let Some((cause, is_fatal)) = validate(material, expected) else {
            return Some(file);
        };
        let is_used = expected != ExpectedContent::Anything;
        self.record(file.place(), cause).is_fatal =
            is_fatal && (is_used || self.source.is_lone_file());
        (is_used && !is_fatal).then_some(file)
    }
}
