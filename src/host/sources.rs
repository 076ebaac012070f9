//! From the PATHs on the command line to one named source for each node.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::entry::EntryKind;
use super::listing::is_set_aside;
use super::node_names::{Found, name_of_copy, nearest_name, own_name, with_unique_names};
use super::recognize::{Recognized, Recognizer};
use super::source::{Shape, Source};
use crate::catalog::Catalog;
use crate::error::{Error, Result};

/// A PATH may be a folder of nodes, or a folder of such folders.
const MAX_NESTING: usize = 2;

/// One source for each PATH, or for each node in a PATH that is a folder of nodes, and then those of `remote`.
pub fn find_sources(
    paths: &[PathBuf],
    remote: Vec<Source>,
    catalog: &Catalog,
) -> Result<Vec<Source>> {
    let (mut given, mut seen) = (Vec::new(), HashSet::new());
    for path in paths {
        let unreadable = |cause| Error::unreadable(cause).in_file(path);
        let real = path.canonicalize().map_err(unreadable)?;
        if seen.insert(real.clone()) {
            given.push((path, real));
        }
    }
    let recognizer = Recognizer::new(catalog);
    let each = |(path, real): &(&PathBuf, PathBuf)| of_path(path, real, &recognizer);
    let found: Vec<Found> = given.par_iter().flat_map_iter(each).collect();
    let found = found.into_iter().unique_by(|one| one.real.clone());
    Ok(with_unique_names(found.collect(), remote))
}

/// How surely a subfolder is a node of its own, and not a part of the folder that it lies in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Likeness {
    None,
    /// Such as a node's `pki`.
    Part,
    Node,
    Root,
}

/// A folder, and the nodes that it stands for.
struct Examined {
    /// `None` for a store, and for a folder of nodes.
    copy: Option<Recognized>,
    likeness: Likeness,
    nodes: Vec<Found>,
}

fn of_path(path: &Path, real: &Path, recognizer: &Recognizer<'_>) -> Vec<Found> {
    let (shape, folder, parent) = match real.parent() {
        None => (Shape::Live, path, real),
        Some(_) if real.is_dir() => return examine(path, real, recognizer, MAX_NESTING).nodes,
        // A link that the user names is followed; findings then give the real place.
        Some(parent) if path.is_symlink() => (Shape::File(real.to_owned()), parent, parent),
        Some(parent) => (
            Shape::File(real.to_owned()),
            path.parent().unwrap_or(path),
            parent,
        ),
    };
    let source = Source::new(nearest_name(parent, recognizer), shape, folder.to_owned());
    let real = real.to_owned();
    vec![Found { source, real }]
}

fn examine(folder: &Path, real: &Path, recognizer: &Recognizer<'_>, nesting: usize) -> Examined {
    let several = |likeness, nodes| Examined {
        copy: None,
        likeness,
        nodes,
    };
    if let Some(nodes) = in_store(folder, real) {
        return several(Likeness::Root, nodes);
    }
    let copy = recognizer.recognize(folder, real);
    if nesting > 0
        && !copy.is_sure_root()
        && let Some((likeness, nodes)) = nodes_in(&copy, real, recognizer, nesting - 1)
    {
        return several(likeness.min(Likeness::Node), nodes);
    }
    let likeness = match copy.evidence.weight() {
        _ if copy.is_sure_root() => Likeness::Root,
        0 => Likeness::None,
        _ if copy.is_doubtful_root() => Likeness::None,
        _ if copy.has_node_marker || copy.mount.iter().count() <= 2 => Likeness::Node,
        _ => Likeness::Part,
    };
    let shape = match copy.is_root() {
        true => Shape::Root,
        false => Shape::copy_of(&copy.mount),
    };
    let source = Source::new(
        name_of_copy(&copy, real, recognizer),
        shape,
        folder.to_owned(),
    );
    let (copy, real) = (Some(copy), real.to_owned());
    let nodes = vec![Found { source, real }];
    Examined {
        copy,
        likeness,
        nodes,
    }
}

/// The nodes in a folder, if any subfolder is a node that the folder's own contents do not account for.
fn nodes_in(
    outer: &Recognized,
    real: &Path,
    recognizer: &Recognizer<'_>,
    nesting: usize,
) -> Option<(Likeness, Vec<Found>)> {
    let needed = needed_likeness(outer)?;
    let top = outer.listing.top();
    let top = top.filter(|(name, kind)| *kind == EntryKind::Folder && !is_set_aside(name));
    let names: Vec<&Path> = top.map(|(name, _)| name).collect();
    let examine = |name: &Path| {
        let folder = outer.listing.folder.join(name);
        examine(&folder, &real.join(name), recognizer, nesting)
    };
    let likeness = |name: &&Path| {
        let holds_its_files = outer
            .evidence
            .files
            .iter()
            .any(|file| file.starts_with(name));
        let is_backup = outer.evidence.weight() > 0 && name.to_string_lossy().contains("backup");
        let inner = (!holds_its_files && !is_backup).then(|| examine(name))?;
        Some(inner.likeness).filter(|own| *own >= needed && !is_part_of(outer, name, &inner))
    };
    let likeness = names.iter().find_map(likeness)?;
    let has_files = |one: &Examined| {
        one.likeness > Likeness::None
            || one
                .copy
                .iter()
                .any(|copy| copy.listing.has_certificate_or_key() || copy.listing.has_kubeconfig())
    };
    let nodes = |name: &Path| Some(examine(name)).filter(has_files).map(|one| one.nodes);
    let nodes = names.into_par_iter().filter_map(nodes).flatten_iter();
    let mut nodes: Vec<Found> = nodes.collect();
    // Such as an admin.conf that was collected beside the nodes.
    let own = outer
        .evidence
        .files
        .iter()
        .filter(|_| outer.has_node_marker);
    for file in own.filter(|file| file.iter().count() == 1) {
        let (path, real) = (outer.listing.folder.join(file), real.join(file));
        if outer.listing.kind(file) == Some(EntryKind::File) {
            nodes.extend(of_path(&path, &real, recognizer));
        }
    }
    Some((likeness, nodes))
}

/// The more a folder looks like one node's, the surer a subfolder must be to count as a node.
fn needed_likeness(outer: &Recognized) -> Option<Likeness> {
    let has_files = outer.has_own_files();
    let is_one_node = has_files && (outer.has_node_marker || outer.mount == Path::new("/etc"));
    Some(match outer.evidence.weight() {
        // A root below a node's own folders is a backup.
        _ if is_one_node && !outer.evidence.folders.is_empty() => return None,
        _ if is_one_node || outer.is_data_folder() => Likeness::Root,
        0 if !has_files => Likeness::Part,
        _ => Likeness::Node,
    })
}

/// Whether `outer` is expected to have a subfolder of this name, and nothing in it says otherwise.
fn is_part_of(outer: &Recognized, name: &Path, inner: &Examined) -> bool {
    let is_expected = outer
        .evidence
        .folders
        .iter()
        .any(|one| one.starts_with(name));
    let lies_elsewhere =
        |copy: &Recognized| !copy.evidence.files.is_empty() && copy.mount != outer.mount.join(name);
    let may_be_part = inner.likeness < Likeness::Root || outer.is_data_folder();
    is_expected && may_be_part && !inner.copy.iter().any(lies_elsewhere)
}

/// The nodes, users and workloads of a store, those in one of its folders, or one of them.
fn in_store(folder: &Path, real: &Path) -> Option<Vec<Found>> {
    /// Each with the depth of its members' folders.
    const GROUPS: [(&str, usize); 3] = [("nodes", 2), ("users", 2), ("workloads", 3)];
    let is_store = |(_, path): &(usize, &Path)| {
        fs::symlink_metadata(path.join(".kpki")).is_ok_and(|metadata| metadata.is_dir())
    };
    let (depth, store) = real.ancestors().take(4).enumerate().find(is_store)?;
    let below = |top: PathBuf, levels: usize| {
        let deeper = |all: Vec<PathBuf>, _| all.iter().flat_map(|it| subfolders(it)).collect();
        (0..levels).fold(vec![top], deeper)
    };
    let folders = match GROUPS
        .iter()
        .find(|(name, _)| real.starts_with(store.join(name)))
    {
        Some((_, members)) => below(folder.to_owned(), members.checked_sub(depth)?),
        None if depth == 0 => GROUPS
            .map(|(name, members)| below(folder.join(name), members - 1))
            .concat(),
        None => return None,
    };
    let store: Arc<Path> = store.into();
    let found = |own: PathBuf| {
        let real = real.join(own.strip_prefix(folder).unwrap_or(&own));
        // Two namespaces may each have a workload of one name.
        let workload = real
            .strip_prefix(&store)
            .ok()
            .filter(|it| it.starts_with("workloads"));
        let name = workload.map_or_else(|| own_name(&real), |it| it.display().to_string());
        let mut source = Source::copied(name, own);
        source.store = Some(Arc::clone(&store));
        Found { source, real }
    };
    Some(folders.into_iter().map(found).collect())
}

fn subfolders(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.path()).sorted().collect()
}
