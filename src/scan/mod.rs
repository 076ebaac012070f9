//! Any folder → what each program presents, trusts and dials, with source lines.
//!
//! Configuration is followed first, and file names only where there is none. Nothing is ever written.

mod command;
mod config_files;
mod discover;
mod kubeconfig;
mod layouts;
mod model;
mod paths;
mod reader;
mod settings;
mod tree;
mod url;
mod wiring;

use std::path::PathBuf;

pub use model::{Client, Dial, Domain, File, Held, Pair, Program, Seen, Server, Service, Site};
pub use paths::{Source, sources};
pub use reader::{Interner, label};
pub use settings::{Config, Setting, Via};
pub use url::Url;

use self::reader::Reader;

impl Source {
    /// `expected` are paths on the node that are read even if nothing names them.
    pub fn scan(&self, expected: &[PathBuf], interner: &Interner) -> Site {
        let mut reader = Reader::new(self, interner);
        let found = discover::files(&mut reader);
        let mut configs = discover::configs(&mut reader, &found);
        layouts::imply(&mut reader, &found, &mut configs);
        for config in &configs {
            wiring::wire(&mut reader, config);
        }
        discover::leftovers(&mut reader, &found, expected);
        Site {
            configs,
            ..reader.finish()
        }
    }
}
