//! `group_vars` and `host_vars` beside an inventory.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::groups::{ALL, CLUSTER, CONTROL_PLANE, Hosts, Variables, WORKERS, variables_in};
use super::playbooks;
use crate::error::{Error, Result};
use crate::finding::inventory::{VALUE_GUESSED, VARIABLE_IGNORED};
use crate::finding::{Finding, Severity};
use crate::formats::text::Text;
use crate::formats::yaml;
use crate::inventory::Edition;
use crate::location::Location;
use crate::wording::quoted;

const EXTENSIONS: [&str; 3] = [".yml", ".yaml", ".json"];
/// Also ends a loop of links.
const MAX_DEPTH: usize = 8;

/// Kubespray adds hosts to these while it runs (its role `dynamic_groups`), and Ansible then applies their files.
const MADE_BY_KUBESPRAY: [&str; 5] = [ALL, CONTROL_PLANE, WORKERS, CLUSTER, "calico_rr"];

/// A file or folder that is named after a group or host.
struct Owned {
    owner: String,
    path: PathBuf,
    /// Ansible reads only the first of `x`, `x.yml`, `x.yaml` and `x.json`.
    hidden_by: Option<PathBuf>,
}

/// Adds the variables. Returns a finding for each file that is encrypted whole, or that Ansible would not apply.
pub fn read(hosts: &mut Hosts, folder: &Path, edition: Edition) -> Result<Vec<Finding>> {
    let (mut warnings, mut unapplied) = (Vec::new(), Vec::new());
    let takes_any_spelling = edition == Edition::First;
    for Owned {
        owner,
        path,
        hidden_by,
    } in owned(&folder.join("group_vars"))?
    {
        let spellings = hosts.spellings(&owner);
        let is_exact = spellings.contains(&owner) || MADE_BY_KUBESPRAY.contains(&&*owner);
        match (hosts.find_group(&owner), hidden_by) {
            (_, Some(first)) => unapplied.push((path, Why::Hidden(first))),
            (Some(group), _) if is_exact || takes_any_spelling => {
                let variables = read_all(&path, 0, &mut warnings)?;
                hosts.group_mut(group).from_files.extend(variables);
            }
            (Some(group), _) => {
                let name = spellings.first().unwrap_or(&hosts.group(group).name);
                unapplied.push((path, Why::Spelling("group", name.clone())));
            }
            (None, _) => unapplied.push((path, Why::NoGroup(owner))),
        }
    }
    for Owned {
        owner,
        path,
        hidden_by,
    } in owned(&folder.join("host_vars"))?
    {
        match (hosts.host_mut(&owner), hidden_by) {
            (None, _) => {}
            (_, Some(first)) => unapplied.push((path, Why::Hidden(first))),
            (Some(host), _) if host.name == owner || takes_any_spelling => {
                let variables = read_all(&path, 0, &mut warnings)?;
                host.variables.push(Arc::new(variables));
            }
            (Some(host), _) => unapplied.push((path, Why::Spelling("host", host.name.clone()))),
        }
    }
    let findings = unapplied
        .into_iter()
        .map(|(path, why)| not_applied(&path, &why));
    warnings.extend(findings.filter(|_| edition != Edition::First));
    Ok(warnings)
}

enum Why {
    Hidden(PathBuf),
    /// The kind of owner, and how the inventory spells it.
    Spelling(&'static str, String),
    NoGroup(String),
}

fn not_applied(path: &Path, why: &Why) -> Finding {
    let because = match why {
        Why::Hidden(first) => format!("it reads only {}", first.display()),
        Why::Spelling(kind, name) => format!("the {kind} is spelt {}", quoted(name)),
        Why::NoGroup(name) => format!("the inventory has no group {}", quoted(name)),
    };
    let problem = format!("is not applied by Ansible, because {because}");
    let mut finding = Finding::new(&VARIABLE_IGNORED, path.display(), problem);
    // A file that has no effect may also be unreadable.
    let variables = read_all(path, 0, &mut Vec::new()).unwrap_or_default();
    if !variables.keys().any(|name| playbooks::is_read(name)) {
        finding.severity = Severity::Note;
    }
    finding.at(Location::file(path))
}

fn owned(folder: &Path) -> Result<Vec<Owned>> {
    let mut found = Vec::new();
    for (name, path) in entries(folder)? {
        let rank = EXTENSIONS.iter().position(|end| name.ends_with(end));
        let owner = rank.and_then(|rank| name.strip_suffix(EXTENSIONS[rank]));
        found.push((owner.unwrap_or(&name).to_owned(), rank, path));
    }
    found.sort();
    let of_owner = found.chunk_by(|first, later| first.0 == later.0);
    let owned = of_owner.flat_map(|all| {
        all.iter()
            .enumerate()
            .map(|(position, (owner, _, path))| Owned {
                owner: owner.clone(),
                path: path.clone(),
                hidden_by: (position > 0).then(|| all[0].2.clone()),
            })
    });
    Ok(owned.collect())
}

fn entries(folder: &Path) -> Result<Vec<(String, PathBuf)>> {
    if !folder.is_dir() {
        return Ok(Vec::new());
    }
    let unreadable = |cause| Error::new(format!("cannot list: {cause}")).in_file(folder);
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if !name.starts_with('.') && !name.ends_with('~') {
            entries.push((name, entry.path()));
        }
    }
    entries.sort();
    Ok(entries)
}

fn read_all(path: &Path, depth: usize, warnings: &mut Vec<Finding>) -> Result<Variables> {
    let (mut variables, file) = (Variables::new(), Location::file(path));
    if path.is_dir() {
        if depth > MAX_DEPTH {
            return Err(file.error(format!("folders nest past the limit of {MAX_DEPTH} levels")));
        }
        for (name, path) in entries(path)? {
            if !name.contains('.') || EXTENSIONS.iter().any(|end| name.ends_with(end)) {
                variables.extend(read_all(&path, depth + 1, warnings)?);
            }
        }
        return Ok(variables);
    }
    if !path.is_file() {
        return Err(file.error("cannot read: this is not a regular file"));
    }
    let text = Text::read(path)?.content;
    if text.starts_with("$ANSIBLE_VAULT;") {
        let problem = "is encrypted, and is assumed to set no name or address";
        warnings.push(Finding::new(&VALUE_GUESSED, path.display(), problem).at(file));
        return Ok(variables);
    }
    let documents = yaml::parse(&text);
    for document in documents.map_err(|error| error.in_file(&file))? {
        variables.extend(variables_in(&document, &file));
    }
    Ok(variables)
}
