//! Recognises an inventory's format from its content.

use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::ansible::{self, Origin, ini};
use super::starter::is_starter;
use super::{Draft, Edition, k0sctl, kubeadm, machines, native, node_list, other_formats, rke};
use crate::error::{Error, Result};
use crate::formats::text::{STANDARD_INPUT, Text};
use crate::formats::yaml::{self, Yaml};
use crate::location::Location;

/// Reads a file, the inventory in an Ansible folder, or standard input for `-`.
pub fn read(path: &Path) -> Result<(Draft, Location)> {
    read_as(path, Edition::LATEST)
}

/// As [`read`], for a store that may have been issued by an earlier release.
pub fn read_as(path: &Path, edition: Edition) -> Result<(Draft, Location)> {
    if path == Path::new("-") {
        let file = Location::file(Path::new(STANDARD_INPUT));
        let text = Text::read_from(std::io::stdin().lock(), &file)?;
        return Ok((parse(&text.content, &file, None, edition)?, file));
    }
    let path = match path.is_dir() {
        true => inventory_in(path)?,
        false => path.to_owned(),
    };
    let file = Location::file(&path);
    let text = Text::read(&path)?;
    let mut draft = parse(&text.content, &file, path.parent(), edition)?;
    draft.is_starter = is_starter(text.content.as_bytes());
    Ok((draft, file))
}

fn inventory_in(folder: &Path) -> Result<PathBuf> {
    let names = ["hosts", "inventory"].into_iter().flat_map(|stem| {
        ["", ".ini", ".yaml", ".yml"].map(|extension| folder.join(format!("{stem}{extension}")))
    });
    let cause = "this folder does not contain exactly one hosts or inventory file";
    let only = names.filter(|path| path.is_file()).exactly_one();
    only.map_err(|_| Error::new(cause).in_file(folder).help("name the file"))
}

#[cfg(any(fuzzing, test))]
pub fn read_text(text: &str, file: &Location, folder: Option<&Path>) -> Result<Draft> {
    parse(text, file, folder, Edition::LATEST)
}

/// `folder` is where Ansible's `group_vars` and `host_vars` are looked for.
fn parse(text: &str, file: &Location, folder: Option<&Path>, edition: Edition) -> Result<Draft> {
    let draft = by_format(text, file, folder, edition);
    draft.map_err(|error| other_formats::refusal(text, file).unwrap_or(error))
}

fn by_format(
    text: &str,
    file: &Location,
    folder: Option<&Path>,
    edition: Edition,
) -> Result<Draft> {
    let ansible = |hosts| ansible::draft(hosts, file, Origin::File(folder), edition);
    let empty = || file.error("the inventory is empty");
    let lines = text.lines().map(str::trim);
    let mut lines = lines.filter(|line| !line.is_empty() && !line.starts_with(['#', ';']));
    let first = lines.clone().next().ok_or_else(empty)?;
    let word = first.split_whitespace().next().unwrap_or_default();
    let starts_as_yaml = word.ends_with(':') || word.starts_with(['-', '{', '%']);
    if !starts_as_yaml && lines.any(|line| ini::header(line).is_some()) {
        return ansible(ini::read(text, file)?);
    }
    if !starts_as_yaml && machines::starts_with_address(word) {
        return machines::read(text, file);
    }
    let (documents, duplicate) =
        yaml::parse_with_duplicate(text).map_err(|error| error.in_file(file))?;
    let is_ansible = documents.first().is_some_and(ansible::yaml::is_inventory);
    // Ansible lets the last of two keys win.
    if let Some(duplicate) = duplicate.filter(|_| !is_ansible) {
        return Err(duplicate.in_file(file));
    }
    if let Some(draft) = k0sctl::read(&documents, file) {
        return draft;
    }
    let kind = |document: &Yaml| Some(document.get("kind")?.text()?.to_ascii_lowercase());
    let is_config_map = |item: &Yaml| kind(item).is_some_and(|kind| kind == "configmap");
    let is_nodes = |document: &Yaml| {
        matches!(
            kind(document).as_deref(),
            Some("list" | "nodelist" | "node")
        ) && !document.list_at(&["items"]).iter().any(is_config_map)
    };
    let second_document = "an inventory is one YAML document, and a second starts here";
    match &documents[..] {
        [] => Err(empty()),
        all if all.iter().all(is_nodes) => node_list::read(all, file),
        all if all.iter().any(|document| kind(document).is_some()) => {
            kubeadm::read(all, file, edition)
        }
        [only] if ansible::json::is_listing(only, text) => ansible::draft(
            ansible::json::read(only, file)?,
            file,
            Origin::Listing,
            edition,
        ),
        [only] if rke::is_config(only, file) => rke::read(only, file),
        [only] if is_ansible => ansible(ansible::yaml::read(only, file)?),
        [only] => native::read(only, file),
        [_, second, ..] => Err(file.on_line(second.line).error(second_document)),
    }
}
