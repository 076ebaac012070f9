//! Mends that need no CA: a setting under the wrong name, and a secret's mode.

use std::path::Path;

use zeroize::Zeroizing;

use super::mend::{Action, Mend, Planned};
use super::obstacle::Obstacle;
use super::restart::keeps_running;
use crate::formats::text::{line_end, raw_lines, with_line};
use crate::place::SettingRef;
use crate::scan::Config;
use crate::topology::CheckedNode;
use crate::wording::shown;

/// Where `name` stands in `text` as a whole name.
fn occurrences<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = usize> + 'a {
    let is_in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.' | '/');
    let starts = text.match_indices(name).map(|(start, _)| start);
    starts.filter(move |start| {
        !text[..*start].ends_with(is_in_name) && !text[start + name.len()..].starts_with(is_in_name)
    })
}

/// `None` where the name is not written as it is shown, as that of a nested key is not.
pub fn rename(node: &CheckedNode<'_>, setting: &SettingRef, right: &str) -> Option<Planned> {
    let (name, file) = (&*setting.name, &*setting.at.file);
    let mentions = |path: &Path| {
        node.text_of(path)
            .is_some_and(|text| occurrences(&text, name).next().is_some())
    };
    if right.contains('.') || !mentions(file) {
        return None;
    }
    let is_variable = !name.starts_with('-');
    let mut programs = node.facts.configs.iter();
    let reader = programs.find(|one| Some(one.program.id.as_str()) == setting.program)?;
    let is_of_daemon = keeps_running(reader.program, Some(reader));
    // etcdctl's version 2 commands have other names for the same settings.
    let mut aliases = reader
        .program
        .settings
        .values()
        .flat_map(|spec| &spec.flags);
    let is_alias = is_variable
        && aliases.any(|flag| {
            name.eq_ignore_ascii_case(&format!("{}_{flag}", reader.program).replace('-', "_"))
        });
    let configs = node.facts.configs.iter().filter(|_| is_variable);
    let (own, others): (Vec<&Config>, Vec<_>) =
        configs.partition(|one| Some(one.program.id.as_str()) == setting.program);
    let reads_it = |config: &&Config| config.settings.iter().any(|one| one.at == setting.at);
    let unit_passes_it = |config: &&Config| *config.at.file != *file && mentions(&config.at.file);
    let reads_the_file = |config: &&Config| config.settings.iter().any(|one| *one.at.file == *file);
    // An env file may serve two programs, and the name may be right for the other.
    let keeps_old = is_alias
        || others
            .iter()
            .any(|one| reads_it(one) || reads_the_file(one) && unit_passes_it(one));
    let mend = |path: &Path, line, keeps_old| {
        let (from, to) = (name.to_owned(), right.to_owned());
        node.mend(
            path,
            Action::Rename {
                from,
                to,
                line,
                keeps_old,
                is_of_daemon,
            },
        )
    };
    let units = own.into_iter().filter(reads_it).filter(unit_passes_it);
    let in_units = units.map(|config| mend(&config.at.file, None, false));
    Some(
        in_units
            .chain([mend(file, Some(setting.at.line?), keeps_old)])
            .collect(),
    )
}

/// Takes a secret away from all but its owner, and from no program that reads it.
pub fn close(node: &CheckedNode<'_>, path: &Path) -> Option<Result<Mend, Obstacle>> {
    const GROUP_READS: u32 = 0o040;
    const OTHERS_READ: u32 = 0o004;
    let own = node.host().permissions(&node.on_node(path))?;
    let accounts = node.settings_naming(path).flat_map(|one| &one.account);
    let others = Vec::from_iter(accounts.filter(|account| account.uid != own.uid));
    let is_in_group = |gids: &[u32]| gids.contains(&own.gid) && own.mode & GROUP_READS != 0;
    if let Some(account) = others.iter().find(|account| !is_in_group(&account.gids)) {
        return Some(Err(Obstacle::NeededBy(shown(&account.name))));
    }
    let has_own_group = !others.is_empty() || own.gid != 0 && own.gid != own.uid;
    Some(match own.mode & OTHERS_READ {
        0 if has_own_group => Err(Obstacle::SharedWithGroup(own.gid)),
        _ if others.is_empty() => node.mend(path, Action::SetMode(own.mode & 0o700)),
        _ => node.mend(path, Action::SetMode(own.mode & (0o700 | GROUP_READS))),
    })
}

/// `line` is where to start, and `None` stands for every occurrence.
pub fn renamed(
    text: &str,
    from: &str,
    to: &str,
    line: Option<u32>,
    keeps_old: bool,
) -> Option<Zeroizing<String>> {
    let replaced = |text: &str, count: usize| {
        let mut new = text.to_owned();
        for start in Vec::from_iter(occurrences(text, from).take(count))
            .into_iter()
            .rev()
        {
            new.replace_range(start..start + from.len(), to);
        }
        new
    };
    let Some(first) = line else {
        return Some(replaced(text, usize::MAX).into());
    };
    // A value that goes on over several lines is known by its first.
    let (number, _) = raw_lines(text)
        .find(|(number, line)| *number >= first && occurrences(line, from).next().is_some())?;
    with_line(text, number, |old| match keeps_old {
        true if occurrences(text, to).next().is_some() || old.trim_end().ends_with('\\') => None,
        true => Some(
            [
                old.trim_end_matches(['\r', '\n']),
                line_end(text),
                &replaced(old, 1),
            ]
            .concat(),
        ),
        false => Some(replaced(old, 1)),
    })
}
