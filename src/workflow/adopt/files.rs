//! The certificate and key files in the paths to adopt, and the search for a key by its public half.

use std::cell::OnceCell;
use std::collections::{BTreeMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use crate::authority::read_key;
use crate::error::{Error, Result};
use crate::formats::text::read_small_file;
use crate::host::{Source, read_remote_file};
use crate::remote::is_url;
use crate::scan::{NodeFacts, Scanner, keys_beside, name_of};
use crate::workflow::Context;
use crate::x509::{Certificate, Material, PrivateKey, PublicKey, private_keys_in, usable_key_in};

/// Limits of the search through a path, which may be a copy of a whole disk.
const MAX_ENTRIES: usize = 200_000;
const MAX_KEY_FILE_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub struct FoundCa {
    /// The certificate's file.
    pub path: PathBuf,
    pub key: FoundKey,
    pub certificate: Certificate,
    pub parents: Vec<Certificate>,
}

#[derive(Clone)]
pub struct FoundKey {
    pub path: PathBuf,
    pub key: PrivateKey,
}

impl FoundKey {
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.key.public_key() == other.key.public_key()
    }
}

pub struct Files<'a> {
    pub context: &'a Context,
    given: &'a [PathBuf],
    sources: &'a [Source],
    /// Those that the scan met, by their paths on this machine.
    known: BTreeMap<PathBuf, Result<Material>>,
    /// Every file with a private key. It is filled once a key is not among the known files.
    searched: OnceCell<Vec<KeyFile>>,
}

struct KeyFile {
    path: PathBuf,
    public_keys: Vec<PublicKey>,
    is_encrypted: bool,
}

impl<'a> Files<'a> {
    pub fn new(
        context: &'a Context,
        given: &'a [PathBuf],
        sources: &'a [Source],
        nodes: &[NodeFacts],
    ) -> Self {
        let scanner = Scanner::new(context.catalog);
        let materials = sources.iter().flat_map(|each| scanner.materials(each));
        let mut known: BTreeMap<_, _> = materials.collect();
        let used = nodes.iter().flat_map(|node| &node.files);
        let used = used.filter(|file| !file.is_embedded());
        let strays = nodes.iter().flat_map(|node| &node.stray_keys);
        let strays = strays.filter_map(|(place, _)| place.file());
        for path in used.map(|file| &*file.at.file).chain(strays) {
            let mut beside = Vec::from(keys_beside(path));
            beside.retain(|key| match read_remote(sources, key) {
                Some(read) => read.is_ok(),
                None => fs::symlink_metadata(key).is_ok_and(|entry| entry.is_file()),
            });
            for path in beside.into_iter().chain([path.to_owned()]) {
                known
                    .entry(path)
                    .or_insert_with_key(|path| read(sources, path));
            }
        }
        Self {
            context,
            given,
            sources,
            known,
            searched: OnceCell::new(),
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.known.keys().map(PathBuf::as_path)
    }

    pub fn has(&self, path: &Path) -> bool {
        self.known.contains_key(path)
    }

    /// Each file that could be read.
    pub fn materials(&self) -> impl Iterator<Item = (&Path, &Material)> {
        let known = self.known.iter();
        known.filter_map(|(path, material)| Some((path.as_path(), material.as_ref().ok()?)))
    }

    /// The certificates of a file that must have at least one.
    pub fn certificates(&self, path: &Path) -> Result<Vec<Certificate>> {
        let material = read(self.sources, path)?;
        (material.certificate()).map_err(|cause| Error::new(cause).in_file(path))?;
        Ok(material.certificates())
    }

    pub fn private_key(&self, path: &Path) -> Result<FoundKey> {
        let key = read_key(&read(self.sources, path)?, path, || {
            self.context.secrets.passphrase()
        })?;
        let path = path.to_owned();
        Ok(FoundKey { path, key })
    }

    /// A known file with this key, found without a search or a passphrase.
    pub fn holder_of(&self, public: &PublicKey) -> Option<&Path> {
        let mut materials = self.materials();
        let is_it = |material: &Material| {
            let first = material.private_keys().next();
            first.is_some_and(|key| key.public_key() == Some(public))
        };
        materials.find_map(|(path, material)| is_it(material).then_some(path))
    }

    /// The private half of `public`, which is in the file `of`. If there is none, another key beside that file is
    /// an error.
    pub fn key_of(&self, public: &PublicKey, of: &Path) -> Result<Option<FoundKey>> {
        if let Some(path) = self.holder_of(public) {
            return self.private_key(path).map(Some);
        }
        let is_it = |found: &FoundKey| found.key.public_key() == public;
        let has_own_key = (self.known.get(of).into_iter().flatten())
            .any(|material| material.encrypted_key().is_some());
        let beside = keys_beside(of).into_iter().find(|key| self.has(key));
        let beside = beside.or_else(|| has_own_key.then(|| of.to_owned()));
        let beside = beside.map(|path| self.private_key(&path));
        if let Some(found) = beside.iter().flatten().find(|found| is_it(found)) {
            return Ok(Some(found.clone()));
        }
        match (self.search(public), beside) {
            (None, Some(beside)) => Err(wrong_key(&beside?.path, of)),
            (found, _) => Ok(found),
        }
    }

    fn search(&self, public: &PublicKey) -> Option<FoundKey> {
        let all = self.searched.get_or_init(|| {
            // Of a running node, only what the scan has read is searched.
            let remote = self.paths().filter(|path| is_url(path)).map(Path::to_owned);
            let paths = small_files(self.given).into_iter().chain(remote);
            paths
                .filter_map(|path| key_file(self.sources, path))
                .collect()
        });
        let inside = |file: &KeyFile| {
            let key = usable_key_in(&bytes(self.sources, &file.path).ok()?, public)?;
            let path = file.path.clone();
            Some(FoundKey { path, key })
        };
        let decrypted = |file: &KeyFile| {
            let found = self.private_key(&file.path).ok();
            found.filter(|found| found.key.public_key() == public)
        };
        let mut holders = all.iter().filter(|file| file.public_keys.contains(public));
        let mut encrypted = all.iter().filter(|file| file.is_encrypted);
        (holders.find_map(inside)).or_else(|| encrypted.find_map(decrypted))
    }

    /// Whether a file called `name` has one called `sibling` in its folder.
    pub fn has_beside(&self, name: &str, sibling: &str) -> bool {
        let mut named = self.paths().filter(|path| name_of(path) == name);
        named.any(|path| self.has(&path.with_file_name(sibling)))
    }
}

fn read(sources: &[Source], path: &Path) -> Result<Material> {
    Ok(Material::read(&bytes(sources, path)?))
}

fn bytes(sources: &[Source], path: &Path) -> Result<Zeroizing<Vec<u8>>> {
    read_remote(sources, path).unwrap_or_else(|| read_small_file(path))
}

/// `None` for a path on this machine.
fn read_remote(sources: &[Source], path: &Path) -> Option<Result<Zeroizing<Vec<u8>>>> {
    let mut remotes = sources.iter().flat_map(|source| &source.remote);
    let remote = remotes.find(|remote| path.starts_with(remote.url()))?;
    Some(read_remote_file(remote, path))
}

/// Shallow files first. No link is followed, and the running machine is not searched beyond what the scan has read.
fn small_files(given: &[PathBuf]) -> Vec<PathBuf> {
    let is_copy = |path: &&PathBuf| {
        !is_url(path)
            && path
                .canonicalize()
                .is_ok_and(|real| real.parent().is_some())
    };
    let (folders, mut files): (Vec<_>, Vec<_>) =
        (given.iter().filter(is_copy).cloned()).partition(|path| path.is_dir());
    let (mut folders, mut left) = (VecDeque::from(folders), MAX_ENTRIES);
    while let Some(folder) = folders.pop_front().filter(|_| left > 0) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let mut entries = Vec::from_iter(entries.take(left));
        left -= entries.len();
        entries.sort_by_key(fs::DirEntry::file_name);
        for entry in entries {
            match entry.metadata() {
                Ok(is) if is.is_dir() => folders.push_back(entry.path()),
                Ok(is) if is.is_file() && is.len() <= MAX_KEY_FILE_BYTES => {
                    files.push(entry.path())
                }
                _ => {}
            }
        }
    }
    files
}

fn key_file(sources: &[Source], path: PathBuf) -> Option<KeyFile> {
    let bytes = bytes(sources, &path).ok()?;
    let public_keys = private_keys_in(&bytes);
    let is_encrypted = public_keys.is_empty() && Material::read(&bytes).encrypted_key().is_some();
    (is_encrypted || !public_keys.is_empty()).then_some(KeyFile {
        path,
        public_keys,
        is_encrypted,
    })
}

pub fn wrong_key(key: &Path, public: &Path) -> Error {
    Error::new(format!("this is not the key of {}", public.display())).in_file(key)
}
