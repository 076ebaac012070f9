//! From a node's files to facts: what each program serves, presents, trusts and dials, and what could not be read.
//!
//! Configuration is followed first, and file names only where there is none. All knowledge of programs comes from
//! the catalog.

mod account;
mod arguments;
mod certificate_folder;
mod cni;
mod command;
mod config;
mod config_files;
mod config_keys;
mod configs;
mod connections;
mod content;
mod defaults;
mod dial;
mod discover;
mod distros;
mod env_files;
mod facts;
mod faults;
mod kubeconfig;
mod launch;
mod layouts;
mod leaves;
mod named_files;
mod names;
mod opened;
mod packed_kubeconfig;
mod pki_files;
mod pods;
mod reader;
mod scanner;
mod stray_keys;
mod tokens;
mod units;
mod unlisted;
mod unnamed;
mod unread;
mod variables;
mod view;

use std::path::PathBuf;

pub use config::{Config, Setting, Supervisor, Via, any_meets};
#[cfg(test)]
pub use facts::PkiFile;
pub use facts::{Client, Dial, File, NamedFile, NodeFacts, Pair, Server};
pub use faults::{ExpectedContent, FlagFault, ReadFault, UrlFault};
pub use leaves::Sighting;
pub use names::{is_manifest_folder, is_personal, keys_beside, name_of, unit_name};
pub use opened::Contents;
pub use scanner::Scanner;
pub use tokens::{CaPin, Jwt, Pinned, Token, TokenKind};

use self::reader::Reader;
use crate::error::{Error, Result};
use crate::host::{Shape, Source};
use crate::x509::Material;

impl Scanner {
    pub fn scan(&self, source: &Source) -> NodeFacts {
        self.scan_planned(source, &[]).0
    }

    /// `planned` are paths on the node that are read even if nothing names them.
    pub fn scan_planned(&self, source: &Source, planned: &[PathBuf]) -> (NodeFacts, Contents) {
        source.gather(|| self.scan_once(source, planned))
    }

    fn scan_once(&self, source: &Source, planned: &[PathBuf]) -> (NodeFacts, Contents) {
        let mut reader = Reader::new(self, source);
        let mut found = discover::files(&mut reader);
        distros::detect(&mut reader, &mut found);
        let mut configs = configs::read(&mut reader, &mut found);
        reader.facts.is_self_describing =
            found.iter().any(|it| self.catalog.is_self_describing(it));
        layouts::imply(&reader, &found, &mut configs);
        distros::pass_on(&mut reader, &mut configs);
        for config in &mut configs {
            certificate_folder::imply_serving_pair(&mut reader, config);
            connections::follow(&mut reader, config);
        }
        let signs = match source.is_root() {
            true => unread::find(&mut reader, &found),
            false => Vec::new(),
        };
        found.extend(signs.iter().cloned());
        unnamed::read(&mut reader, &found, planned);
        for config in &configs {
            certificate_folder::prefer_rotated_client(&mut reader, config);
        }
        if !source.is_in_store() && !source.is_lone_file() {
            unread::record(&mut reader, &signs, &configs);
        }
        stray_keys::find(&mut reader);
        reader.finish(configs)
    }

    /// Every file of certificates or keys, by its path on this machine. A lone file brings the key beside it.
    pub fn materials(&self, source: &Source) -> Vec<(PathBuf, Result<Material>)> {
        source.gather(|| self.materials_once(source))
    }

    fn materials_once(&self, source: &Source) -> Vec<(PathBuf, Result<Material>)> {
        let mut reader = Reader::new(self, source);
        let mut paths = discover::files(&mut reader);
        if let Shape::File(file) = &source.shape {
            let keys = keys_beside(file).into_iter();
            paths.extend(keys.filter(|key| reader.host.exists(key)));
        }
        paths.retain(|path| names::is_material(path));
        let read = |path: PathBuf| {
            let local = reader.host.local(&path)?;
            let material = match reader.peek(&path) {
                Ok(opened) => Ok(Material::read(&opened.content.bytes)),
                Err(absence) => Err(Error::unreadable(absence).in_file(&local)),
            };
            Some((local, material))
        };
        paths.into_iter().filter_map(read).collect()
    }
}
