//! Any folder → what each program presents, trusts and dials, with source lines.
//!
//! Configuration is followed first, and file names only where there is none. Nothing is ever written.

mod command;
mod config_files;
mod configs;
mod discover;
mod kubeconfig;
mod layouts;
mod model;
mod paths;
mod reader;
mod settings;
mod stray_keys;
mod tree;
mod unnamed;
mod url;
mod want;
mod wiring;

use std::path::PathBuf;

pub use discover::{keys_beside, name as name_of};
pub use model::{Client, Dial, Domain, File, Held, Pair, Program, Server, Service, Site, StrayKey};
pub use paths::{Source, sources};
pub use reader::{Interner, label};
pub use settings::{Config, Setting, Via};
pub use url::Url;

use self::paths::Shape;
use self::reader::Reader;
use crate::error::{Error, Result};
use crate::x509::Material;

impl Source {
    /// `expected` are paths on the node that are read even if nothing names them.
    pub fn scan(&self, expected: &[PathBuf], interner: &Interner) -> Site {
        let mut reader = Reader::new(self, interner);
        let found = discover::files(&mut reader);
        let mut configs = configs::read(&mut reader, &found);
        layouts::imply(&mut reader, &found, &mut configs);
        for config in &configs {
            wiring::wire(&mut reader, config);
        }
        unnamed::read(&mut reader, &found, expected);
        stray_keys::find(&mut reader);
        Site {
            configs,
            ..reader.finish()
        }
    }

    /// Every file of certificates or keys, by its path here. A lone file brings the key beside it.
    pub fn materials(&self) -> Vec<(PathBuf, Result<Material>)> {
        let interner = Interner::default();
        let mut reader = Reader::new(self, &interner);
        let mut paths = discover::files(&mut reader);
        if let Shape::File(file) = &self.shape {
            paths.extend(
                keys_beside(file)
                    .into_iter()
                    .filter(|key| reader.exists(key)),
            );
        }
        let read = |path: PathBuf| {
            let local = reader.tree.local(&path)?;
            let opened = reader
                .peek(&path)
                .map_err(|absence| Error::new(format!("cannot read: {absence}")).in_file(&local));
            Some((
                local,
                opened.map(|opened| Material::read(&opened.content.bytes)),
            ))
        };
        paths
            .into_iter()
            .filter(|path| discover::is_material(path))
            .filter_map(read)
            .collect()
    }
}
