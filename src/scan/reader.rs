//! Reads each file of a node once, and records what is wrong with it as a file.

use std::cell::{Cell, OnceCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use zeroize::Zeroizing;

use super::config::{Config, Setting};
use super::facts::{NamedFile, NodeFacts};
use super::faults::{ExpectedContent, ReadFault};
use super::opened::{Contents, Opened};
use super::scanner::Scanner;
use super::view::View;
use crate::catalog::{Catalog, Program};
use crate::formats::text::{Encoding, Text};
use crate::host::{Absence, EntryKind, Host, Source};
use crate::location::Location;
use crate::place::{Fault, Place, SettingRef};
use crate::wording::{nearest, shown};
use crate::x509::Material;

/// A path on the node, and the setting that names it.
pub struct Reference {
    pub path: PathBuf,
    pub setting: Option<SettingRef>,
    /// How the program that reads it sees the node.
    pub view: Option<Arc<View>>,
}

impl Reference {
    pub fn found(path: &Path) -> Self {
        Self {
            path: path.to_owned(),
            setting: None,
            view: None,
        }
    }

    pub fn named(path: impl Into<PathBuf>, setting: SettingRef) -> Self {
        Self {
            path: path.into(),
            setting: Some(setting),
            view: None,
        }
    }
}

pub struct Reader<'a> {
    pub catalog: &'static Catalog,
    pub source: &'a Source,
    pub host: Host,
    pub facts: NodeFacts,
    /// Files that the node's distribution has turned off.
    pub idle: Vec<PathBuf>,
    /// The folders of static pods that a kubelet's settings name.
    pub manifest_folders: Vec<PathBuf>,
    /// Each kubeconfig that was read, by its path without links, with the index of its client.
    pub kubeconfigs: Vec<(PathBuf, usize)>,
    pub(super) scanner: &'a Scanner,
    opened: BTreeMap<OsString, Rc<Opened>>,
    /// Paths whose absence is recorded.
    absent: BTreeSet<PathBuf>,
    /// The data inside other files that was parsed.
    pub(super) embedded: Vec<(Zeroizing<Vec<u8>>, Arc<Material>)>,
}

impl<'a> Reader<'a> {
    pub fn new(scanner: &'a Scanner, source: &'a Source) -> Self {
        Self {
            catalog: scanner.catalog,
            source,
            host: Host::new(source),
            facts: NodeFacts {
                name: source.name.as_str().into(),
                ..NodeFacts::default()
            },
            idle: Vec::new(),
            manifest_folders: Vec::new(),
            kubeconfigs: Vec::new(),
            scanner,
            opened: BTreeMap::new(),
            absent: BTreeSet::new(),
            embedded: Vec::new(),
        }
    }

    pub fn finish(mut self, configs: Vec<Config>) -> (NodeFacts, Contents) {
        self.facts.configs = configs;
        self.facts.mount = self.host.mount().to_owned();
        let contents = Contents {
            host: Some(self.host),
            opened: self.opened,
            embedded: self.embedded,
        };
        (self.facts, contents)
    }

    pub fn record(&mut self, place: Place, cause: ReadFault) -> &mut Fault<ReadFault> {
        self.facts.faults.push_mut(Fault::new(place, cause))
    }

    /// Unless `is_certain`, what `read` records is at most a warning.
    pub fn warn_unless<T>(&mut self, is_certain: bool, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.facts.faults.len();
        let result = read(self);
        for fault in &mut self.facts.faults[before..] {
            fault.is_fatal &= is_certain;
        }
        result
    }

    /// An operator adds such files to the node and not to the store, so there one that is absent was not copied.
    pub fn operator_files<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.facts.faults.len();
        let result = read(self);
        for fault in self.facts.faults[before..]
            .iter_mut()
            .filter(|_| self.source.is_in_store())
        {
            if let ReadFault::Missing { .. } = fault.cause {
                (fault.cause, fault.is_fatal) = (ReadFault::NotCopied, false);
            }
        }
        result
    }

    pub fn config(&self, program: &'static Program, at: &Location, is_complete: bool) -> Config {
        Config::new(&self.facts.name, program, at, is_complete)
    }

    /// A file or folder that was not opened.
    pub fn place_of(&self, resolved: &Path) -> Place {
        let at = Location::file(&self.host.local(resolved).unwrap_or_default());
        Place::new(&self.facts.name, self.catalog.label(resolved), at)
    }

    pub fn place(&self, opened: &Opened, line: Option<u32>) -> Place {
        let mut at = opened.at.clone();
        at.line = line;
        Place::new(&self.facts.name, &opened.label, at)
    }

    pub fn is_claimed(&self, path: &Path) -> bool {
        let by_target = || self.opened.get(self.host.resolve(path).ok()?.0.as_os_str());
        let opened = self.opened.get(path.as_os_str()).or_else(by_target);
        opened.is_some_and(|opened| opened.is_claimed.get()) || self.absent.contains(path)
    }

    /// Whether a file, by its path without links, was read as certificates or keys.
    pub fn is_parsed(&self, resolved: &Path) -> bool {
        let opened = self.opened.get(resolved.as_os_str());
        opened.is_some_and(|opened| opened.parsed.get().is_some())
    }

    /// Looks at a regular file without keeping it or recording anything.
    pub fn with_content<T>(&self, resolved: &Path, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        match self.opened.get(resolved.as_os_str()) {
            Some(opened) => Some(look(&opened.content.bytes)),
            None => Some(look(&self.host.read(resolved, EntryKind::File).ok()?.bytes)),
        }
    }

    /// Reads without recording a fault.
    pub fn peek(&mut self, path: &Path) -> Result<Rc<Opened>, Absence> {
        if let Some(opened) = self.opened.get(path.as_os_str()) {
            return Ok(Rc::clone(opened));
        }
        let (resolved, kind) = self.host.resolve(path)?;
        if let Some(opened) = self.opened.get(resolved.as_os_str()) {
            return Ok(Rc::clone(opened));
        }
        let opened = Rc::new(Opened {
            content: self.host.read(&resolved, kind)?,
            at: Location::file(&self.host.local(&resolved).ok_or(Absence::NotCopied)?),
            label: self.catalog.label(path),
            path: path.to_owned(),
            resolved,
            is_claimed: Cell::new(false),
            parsed: OnceCell::new(),
        });
        self.opened
            .insert(opened.resolved.clone().into(), Rc::clone(&opened));
        Ok(opened)
    }

    /// The same for a file that may be text, and may hold a secret.
    pub fn peek_text(&mut self, path: &Path) -> Option<(Zeroizing<String>, Rc<Opened>)> {
        let opened = self.peek(path).ok()?;
        let text = Text::decode(&opened.content.bytes).ok()?;
        Some((text.content.into(), opened))
    }

    pub fn open(&mut self, reference: &Reference, expected: ExpectedContent) -> Option<Rc<Opened>> {
        let opened = self.peek(&reference.path);
        if !self.source.is_in_store() {
            self.facts.named_files.extend(self.named_file(reference));
        }
        let record = |absence| self.record_absence(reference, absence, expected);
        let opened = opened.map_err(record).ok()?;
        self.check_access(reference, &opened);
        if !opened.is_claimed.replace(true) {
            let path = opened.resolved.clone();
            self.facts.by_path.insert(path.into(), None);
        }
        Some(opened)
    }

    fn named_file(&self, reference: &Reference) -> Option<NamedFile> {
        let view = reference.view.as_deref();
        let mounts = view.iter().flat_map(|view| &view.mounts);
        let mut sources = mounts.flat_map(|mount| &mount.on_host);
        Some(NamedFile {
            setting: reference.setting.clone()?,
            path: self.host.destination(&reference.path)?,
            account: view.and_then(|view| view.account.clone()),
            is_mounted_alone: sources.any(|source| Path::new(source) == reference.path),
        })
    }

    pub fn record_absence(
        &mut self,
        reference: &Reference,
        absence: Absence,
        expected: ExpectedContent,
    ) {
        let Reference { path, setting, .. } = reference;
        let (is_named, local) = (setting.is_some(), self.host.local(path));
        let is_wanted = is_named || self.source.is_lone_file();
        let mut label = self.catalog.label(path);
        let (cause, is_fatal) = match absence {
            Absence::NotCopied => {
                label = shown(&path.to_string_lossy());
                (ReadFault::NotCopied, false)
            }
            Absence::Unreadable(why) => (ReadFault::Unreadable { why }, is_wanted),
            Absence::Dangling(target) => (ReadFault::Dangling { target }, is_named),
            Absence::Missing => {
                let (similar, path) = (self.similar_name(path), path.clone());
                let absent = path
                    .ancestors()
                    .skip(1)
                    .take_while(|it| !self.host.exists(it));
                let cause = ReadFault::Missing {
                    folder: absent.last().map(Path::to_owned),
                    path,
                    expected,
                    similar,
                };
                (cause, true)
            }
        };
        let named_at = setting.as_ref().map(|setting| setting.at.clone());
        let place = Place {
            node: Some(Arc::clone(&self.facts.name)),
            label,
            at: named_at.or(local.as_deref().map(Location::file)),
            about: local.filter(|_| is_named),
            setting: setting.clone(),
        };
        self.absent.insert(path.clone());
        self.record(place, cause).is_fatal = is_fatal;
    }

    fn similar_name(&mut self, path: &Path) -> Option<String> {
        let (folder, _) = self.host.resolve(path.parent()?).ok()?;
        let (listing, name) = (self.host.list(&folder).ok()?, path.file_name()?.to_str()?);
        let near = nearest(name, listing.keys().filter_map(|name| name.to_str()))?;
        // Short names such as ca.key and sa.key differ by one letter without being a typo.
        let is_telling =
            name.len() > "ca.key".len() + 1 || near.split('.').next() == name.split('.').next();
        // Names that differ only in a number are those of different nodes.
        let without_digits = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let is_telling = is_telling && without_digits(near) != without_digits(name);
        let is_close = strsim::damerau_levenshtein(near, name) <= 2 && is_telling;
        (is_close || near.eq_ignore_ascii_case(name)).then(|| near.to_owned())
    }

    /// A configuration file. Readers of YAML accept UTF-16, and the others do not.
    pub fn text(&mut self, reference: &Reference, is_yaml: bool) -> Option<(Text, Rc<Opened>)> {
        let opened = self.open(reference, ExpectedContent::Anything)?;
        let (text, cause, line) = match Text::decode(&opened.content.bytes) {
            Ok(text) if is_yaml || text.encoding != Encoding::Utf16 => return Some((text, opened)),
            Ok(text) => (Some(text), ReadFault::Utf16, None),
            Err(fault) => (None, ReadFault::NotText, Some(fault.line)),
        };
        let place = self.place(&opened, line).used_by(reference.setting.clone());
        self.record(place, cause);
        text.zip(Some(opened))
    }

    /// Where on the node a setting's path leads, through the container's mounts.
    pub fn locate(&mut self, config: &Config, setting: &Setting) -> Option<Reference> {
        match config.path_of(setting) {
            Ok(path) => Some(Reference {
                view: config.view.clone(),
                ..Reference::named(path, config.reference_to(setting))
            }),
            Err(cause) => {
                self.record(config.place(setting), cause);
                None
            }
        }
    }
}
