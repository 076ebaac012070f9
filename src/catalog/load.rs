//! Reads the built-in catalog and an operator's own.

use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;

use super::distro::Distro;
use super::lookup::Catalog;
use super::names;
use super::program::Program;
use super::references::{self, Entries};
use crate::error::{Error, Result};
use crate::formats::text::Text;
use crate::formats::{own_yaml, yaml};
use crate::location::Location;
use crate::wording::listed;

/// Each file of `catalog/`, as its folder, its stem and its text. `build.rs` lists them.
const BUILT_IN: &[(&str, &str, &str)] = &include!(concat!(env!("OUT_DIR"), "/catalog.rs"));

type NameCheck<T> = fn(&T) -> Result<(), names::BadName>;

impl Catalog {
    /// A process loads one catalog and keeps it, so that facts can point into it.
    pub fn load(own: Option<&Path>) -> Result<&'static Self> {
        Ok(Box::leak(Box::new(load(own)?)))
    }
}

fn load(own: Option<&Path>) -> Result<Catalog> {
    own.map(check_folder).transpose()?;
    let mut programs: Entries<Program> = read("programs", own, names::check_program)?;
    let mut distros: Entries<Distro> = read("distros", own, names::check_distro)?;
    for (id, program) in &mut programs {
        program.complete(id.clone());
    }
    let explained = |error| with_replaced(error, own);
    for program in programs.values() {
        references::check_program(program, &programs).map_err(explained)?;
    }
    share_values(&mut programs);
    for id in distros.values().flat_map(|distro| &distro.replaces) {
        references::find("distribution", &distros, id)?;
    }
    for (id, distro) in &mut distros {
        references::check_distro(distro, &programs).map_err(explained)?;
        distro.id = id.clone();
        if distro.title.is_empty() {
            distro.title = id.to_string();
        }
    }
    programs.sort_by_key(|_, program| program.restart.order);
    distros.sort_by_key(|_, distro| distro.order);
    Ok(Catalog {
        programs: programs.into_values().collect(),
        distros: distros.into_values().collect(),
    })
}

fn built_in_path(folder: &str, stem: &str) -> PathBuf {
    format!("catalog/{folder}/{stem}.yaml").into()
}

/// The built-in files agree with each other, so an error in one comes from a program that the operator replaced.
fn with_replaced(error: Error, own: Option<&Path>) -> Error {
    let files = own.and_then(|own| yaml_files(&own.join("programs")).ok());
    let mut replacing = files.unwrap_or_default();
    let is_at = |path: &Path| error.at.as_ref().is_some_and(|at| *at.file == *path);
    let is_in_built_in = !replacing.iter().any(|path| is_at(path))
        && (BUILT_IN.iter()).any(|(folder, stem, _)| is_at(&built_in_path(folder, stem)));
    replacing.retain(|path| {
        let own = path.file_stem().unwrap_or_default();
        (BUILT_IN.iter()).any(|(folder, stem, _)| *folder == "programs" && own == *stem)
    });
    if !is_in_built_in || replacing.is_empty() {
        return error;
    }
    error.help(format!(
        "a built-in file is replaced completely by {}; start from a copy of the one in catalog/programs of kpki's source",
        listed(replacing.iter().map(|path| path.display()))
    ))
}

/// The operator's own files come first, and replace built-in ones of the same name.
fn read<T: DeserializeOwned>(
    folder: &str,
    own: Option<&Path>,
    check: NameCheck<T>,
) -> Result<Entries<T>> {
    let mut entries = Entries::new();
    let paths = match own.map(|own| own.join(folder)) {
        Some(own) if own.exists() => yaml_files(&own)?,
        _ => Vec::new(),
    };
    for path in paths {
        let at = Location::file(&path);
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let id = stem.parse().map_err(|error: Error| error.at(&at))?;
        let entry = parse(&Text::read(&path)?.content, &at, check)?;
        if entries.insert(id, entry).is_some() {
            return Err(Error::new("another file in this folder describes the same name").at(&at));
        }
    }
    for (_, stem, text) in BUILT_IN.iter().filter(|(own, ..)| *own == folder) {
        let at = Location::file(&built_in_path(folder, stem));
        let entry = parse(text, &at, check)?;
        entries.entry(stem.parse()?).or_insert(entry);
    }
    Ok(entries)
}

fn parse<T: DeserializeOwned>(text: &str, at: &Location, check: NameCheck<T>) -> Result<T> {
    let entry = own_yaml::read(text, at)?;
    check(&entry).map_err(|(name, error)| {
        let documents = yaml::parse(text).unwrap_or_default();
        let line = documents.iter().find_map(|one| names::line_of(one, &name));
        error.at(&Location { line, ..at.clone() })
    })?;
    Ok(entry)
}

fn yaml_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let unreadable = |cause| Error::unreadable(cause).in_file(folder);
    let mut paths = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().to_lowercase();
        if !name.starts_with('.') && (name.ends_with(".yaml") || name.ends_with(".yml")) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    Ok(paths)
}

/// A file that lies in the wrong place would otherwise be ignored in silence.
fn check_folder(own: &Path) -> Result<()> {
    let mut strays = yaml_files(own)?;
    for entry in own.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if name != "programs" && name != "distros" && !name.as_encoded_bytes().starts_with(b".") {
            strays.extend(yaml_files(&entry.path()).unwrap_or_default());
        }
    }
    let (cause, path) = match strays.into_iter().min() {
        Some(stray) => (
            "a catalog file must be in a subfolder named programs or distros",
            stray,
        ),
        None if own.join("programs").exists() || own.join("distros").exists() => return Ok(()),
        None => ("this is not a catalog", own.to_owned()),
    };
    Err(Error::new(cause)
        .in_file(path)
        .help("a catalog holds programs/NAME.yaml and distros/NAME.yaml"))
}

/// Fills in `oneOf` from `valuesOf`.
fn share_values(programs: &mut Entries<Program>) {
    let mut shared = Vec::new();
    for (id, program) in programs.iter() {
        for (name, spec) in &program.settings {
            if let Some(other) = &spec.values_of {
                let values = programs[&other.value].settings[name].one_of.clone();
                shared.push((id.clone(), name.clone(), values));
            }
        }
    }
    for (id, name, values) in shared {
        programs[&id].settings[&name].one_of = values;
    }
}
