//! The node's files as one program sees them: through its container's mounts, and as its account.

use std::path::{Path, PathBuf};

use super::faults::ReadFault;
use crate::formats::manifest::Mount;

#[derive(Debug, Clone)]
pub struct Account {
    /// As the unit or the pod gives it.
    pub name: String,
    pub uid: u32,
    pub gids: Vec<u32>,
}

#[derive(Debug, Default)]
pub struct View {
    pub mounts: Vec<Mount>,
    /// Whether it sees only its mounts.
    pub is_container: bool,
    pub working_directory: Option<PathBuf>,
    /// `None` for root, and where it is not known.
    pub account: Option<Account>,
}

impl View {
    /// Where on the node a path that the program is given leads.
    pub fn on_node(&self, value: &str) -> Result<PathBuf, ReadFault> {
        let (start, owned) = (self.working_directory.as_deref(), || value.to_owned());
        let path = start.unwrap_or(Path::new("")).join(value);
        if path.is_relative() {
            return Err(ReadFault::Unresolved { value: owned() });
        }
        let below = |mount: &Mount| path.strip_prefix(&mount.inside).ok();
        let holding = self
            .mounts
            .iter()
            .filter_map(|one| Some((one, below(one)?)));
        let innermost = holding.max_by_key(|(mount, _)| mount.inside.len());
        let (mount, below) = match innermost {
            Some(found) => found,
            None if self.is_container => return Err(ReadFault::NotMounted { value: owned() }),
            None => return Ok(path),
        };
        let on_host = mount.on_host.as_ref().ok_or(ReadFault::InForeignVolume)?;
        Ok(Path::new(on_host).join(below).components().collect())
    }

    /// Whether the program passes through this folder of the node. A mount skips those above it.
    pub fn passes_through(&self, folder: &Path) -> bool {
        let mut sources = self.mounts.iter().flat_map(|mount| &mount.on_host);
        self.mounts.is_empty() || sources.any(|source| folder.starts_with(source))
    }

    /// A source that is no path is a volume of the runtime.
    pub fn mount(&mut self, source: &str, inside: &str) {
        self.mounts.push(Mount {
            inside: inside.to_owned(),
            on_host: source.starts_with('/').then(|| source.to_owned()),
        });
    }
}
