//! The files that a scan has read.

use std::cell::{Cell, OnceCell};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::facts::PkiFile;
use crate::host::{Content, Host};
use crate::location::Location;
use crate::x509::Material;

/// A file that could be read.
pub struct Opened {
    /// On the node, as it was first asked for.
    pub path: PathBuf,
    /// On the node, without links.
    pub resolved: PathBuf,
    pub label: String,
    pub at: Location,
    pub content: Content,
    /// Whether it was read for some purpose, and so is not read again as a file that nothing names.
    pub(super) is_claimed: Cell<bool>,
    pub(super) parsed: OnceCell<(Arc<Material>, Arc<PkiFile>)>,
}

/// What a scan has read and parsed, secrets included, for a caller that would otherwise do both again.
#[derive(Default)]
pub struct Contents {
    pub(super) host: Option<Host>,
    pub(super) opened: BTreeMap<OsString, Rc<Opened>>,
    pub(super) embedded: Vec<(Zeroizing<Vec<u8>>, Arc<Material>)>,
}

impl Contents {
    /// `None` if the scan did not read it, or reached it only through a link.
    pub fn file(&self, on_node: &str) -> Option<&Content> {
        Some(&self.opened.get(OsStr::new(on_node))?.content)
    }

    /// Every entry that is not a folder, by its path in the copy, if the scan has listed them all.
    pub fn paths(&self) -> Option<Vec<String>> {
        let (mut paths, host) = (Vec::new(), self.host.as_ref()?);
        host.listed_below(host.mount(), "", &mut paths)?;
        Some(paths)
    }

    pub fn material(&self, bytes: &[u8]) -> Arc<Material> {
        let files = self.opened.values();
        let files = files.filter_map(|file| Some((&file.content.bytes, &file.parsed.get()?.0)));
        let embedded = self.embedded.iter().map(|(data, parsed)| (data, parsed));
        match files.chain(embedded).find(|(data, _)| data[..] == *bytes) {
            Some((_, material)) => Arc::clone(material),
            None => Arc::new(Material::read(bytes)),
        }
    }
}
