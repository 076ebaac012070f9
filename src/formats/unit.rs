//! The `[Service]` section of a systemd unit and its drop-ins.

use itertools::Itertools;

use super::flags::{Word, words};
use super::text::numbered_lines;
use crate::location::Location;

#[derive(Debug, Default)]
pub struct Unit {
    /// Each is `NAME=value`.
    pub environment: Vec<Word>,
    /// A leading `-` marks one that may be missing.
    pub environment_files: Vec<Word>,
    pub command: Vec<Word>,
    pub working_directory: Option<String>,
    /// Each is `SOURCE[:DESTINATION]`.
    pub binds: Vec<Word>,
    /// Lines that are followed by more flags, and do not end in a backslash.
    pub broken_lines: Vec<Location>,
    /// The last one counts.
    pub user: Vec<Word>,
    pub groups: Vec<Word>,
    /// Whether a capability or a `+` before its command lets it read any file.
    pub bypasses_modes: bool,
}

impl Unit {
    /// Adds the unit file, and then each drop-in.
    pub fn apply(&mut self, text: &str, file: &Location) {
        let mut in_service = false;
        let lines =
            numbered_lines(text).filter(|(_, line)| !line.trim_start().starts_with(['#', ';']));
        let lines = lines.collect_vec().into_iter();
        // No key starts with a dash, so such a line was meant to continue the one before it.
        let broken = lines
            .clone()
            .tuple_windows()
            .filter(|((_, line), (_, next))| {
                !line.ends_with('\\')
                    && !line.trim().is_empty()
                    && next.trim_start().starts_with("--")
            });
        let broken = broken.map(|((number, _), _)| number).collect_vec();
        self.broken_lines
            .extend(broken.first().map(|number| file.on_line(*number)));
        let lines = lines.map(|(number, line)| (number, line.trim()));
        let is_continued =
            |(number, line): &(u32, &str)| line.ends_with('\\') || broken.contains(number);
        let mut lines = lines.peekable();
        while lines.peek().is_some() {
            let parts = lines.by_ref().take_while_inclusive(is_continued);
            let mut parts = parts.collect_vec();
            if parts[0].1.starts_with('[') {
                in_service = parts[0].1 == "[Service]";
            }
            let Some((key, value)) = parts[0].1.split_once('=').filter(|_| in_service) else {
                continue;
            };
            parts[0].1 = value.trim_start();
            let list = match key.trim() {
                "Environment" => &mut self.environment,
                "EnvironmentFile" => &mut self.environment_files,
                "ExecStart" => {
                    self.bypasses_modes |= parts[0].1.starts_with(['+', '!']);
                    parts[0].1 = parts[0].1.trim_start_matches(['-', '+', '!']);
                    &mut self.command
                }
                "BindPaths" | "BindReadOnlyPaths" => &mut self.binds,
                "User" => &mut self.user,
                "Group" | "SupplementaryGroups" => &mut self.groups,
                "AmbientCapabilities" => {
                    self.bypasses_modes |= value.contains("CAP_DAC_");
                    continue;
                }
                "WorkingDirectory" => {
                    self.working_directory = Some(value.trim().trim_start_matches('-').to_owned());
                    continue;
                }
                _ => continue,
            };
            match located_words(&parts, file) {
                // An empty value clears what came before.
                none if none.is_empty() => list.clear(),
                more => list.extend(more),
            }
        }
    }

    /// Leaves those that a copy cannot tell, such as a template's instance (systemd.unit(5), "Specifiers").
    pub fn expand_specifiers(&mut self, name: &str, hostname: Option<&str>) {
        let (prefix, instance) = name.split_once('@').unwrap_or((name, ""));
        let full_name = format!("{name}.service");
        let value = |specifier| match specifier {
            'H' => hostname,
            'l' => hostname?.split('.').next(),
            'n' => Some(&*full_name),
            'N' => Some(name),
            'p' | 'P' => Some(prefix),
            'j' | 'J' => prefix.rsplit('-').next(),
            'i' | 'I' => (!name.ends_with('@')).then_some(instance),
            'E' => Some("/etc"),
            'S' => Some("/var/lib"),
            't' => Some("/run"),
            'L' => Some("/var/log"),
            'h' => Some("/root"),
            _ => None,
        };
        let expand = |part: &str| {
            let known = part.chars().next().and_then(value);
            known.map_or_else(|| format!("%{part}"), |known| [known, &part[1..]].concat())
        };
        let lists = [
            &mut self.environment,
            &mut self.environment_files,
            &mut self.command,
            &mut self.user,
        ];
        for word in lists.into_iter().flatten() {
            let mut between_escapes = word.text.split("%%").map(|text| {
                let mut parts = text.split('%');
                parts
                    .next()
                    .map(str::to_owned)
                    .into_iter()
                    .chain(parts.map(expand))
                    .join("")
            });
            word.text = between_escapes.join("%");
        }
    }
}

/// Each word gets its own line, unless a quote runs over several.
fn located_words(parts: &[(u32, &str)], file: &Location) -> Vec<Word> {
    let texts = || parts.iter().map(|(_, part)| part.trim_end_matches('\\'));
    if texts().any(|text| shlex::split(text).is_none()) {
        return words(&texts().join(" "), &file.on_line(parts[0].0));
    }
    let on_line = |(text, (line, _)): (&str, &(u32, &str))| words(text, &file.on_line(*line));
    texts().zip(parts).flat_map(on_line).collect()
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;

    #[test]
    fn a_drop_in_replaces_the_command_and_each_word_keeps_its_line() {
        let (mut unit, file) = (Unit::default(), Location::file(Path::new("k.service")));
        let main = "[Unit]\nExecStart=no\n[Service]\nExecStart=/bin/old\n";
        let drop_in = "[Service]\nExecStart=\nExecStart=/bin/new \\\n# gone\n  --a=\"x y\"\n";
        unit.apply(main, &file);
        unit.apply(drop_in, &file);
        let words = unit.command.iter();
        let command = words.map(|word| (&*word.text, word.at.line)).collect_vec();
        assert_eq!(command, [("/bin/new", Some(3)), ("--a=x y", Some(5))]);
    }
}
