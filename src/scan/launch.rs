//! From a command to the program that it starts, with its flags and environment.

use std::path::Path;
use std::sync::Arc;

use super::command::{find_program, is_runtime, program_called, unwrap_shell};
use super::config::{Config, Via};
use super::faults::ReadFault;
use super::reader::{Reader, Reference};
use super::unread::{speaks_of_cluster, suggested_by};
use super::variables::{self, Variable};
use super::view::View;
use super::{arguments, config_files, unlisted};
use crate::catalog::{Catalog, Pattern, Program, Release};
use crate::formats::env::Dialect;
use crate::formats::flags::{self, Flag, Word};
use crate::formats::manifest::Mount;
use crate::location::Location;
use crate::place::{Place, SettingRef};
use crate::wording::shown;

/// These bound what variables and flag files can add to one command.
const MAX_WORDS: usize = 10_000;
const MAX_WORD_LENGTH: usize = 1 << 16;

/// A command before its program is known.
#[derive(Default)]
pub struct Launch {
    pub variables: Vec<Variable>,
    pub view: View,
    /// Part of its configuration could not be read.
    pub has_gaps: bool,
    /// Whether a variable that is not here may still be set, although every flag is here.
    pub has_other_variables: bool,
}

#[derive(Clone, Copy)]
pub enum Starter<'a> {
    Unit(&'a str),
    Container { name: &'a str, image: &'a str },
}

impl Starter<'_> {
    /// From a container's image, or from an image that a unit's command names.
    fn release(self, command: &[Word]) -> Option<Release> {
        match self {
            Self::Container { image, .. } => Release::of_image(image),
            Self::Unit(_) => command.iter().find_map(|it| Release::of_image(&it.text)),
        }
    }
}

pub fn assignment(word: &Word) -> Option<Variable> {
    let (name, value) = word.text.split_once('=')?;
    Some(Variable::new(name, value, word.at.clone()))
}

/// systemd sets these itself (systemd.exec(5), "Environment Variables in Spawned Processes").
fn is_set_by_systemd(name: &str) -> bool {
    name.ends_with("_DIRECTORY") || ["HOME", "USER", "LOGNAME", "PATH"].contains(&name)
}

impl Launch {
    pub fn read_env(&mut self, reader: &mut Reader<'_>, file: &Reference, dialect: Dialect) {
        match variables::read(reader, file, dialect) {
            Some(more) => self.variables.extend(more),
            None => self.has_gaps = true,
        }
    }

    fn knows_all(&self) -> bool {
        !self.has_gaps && !self.has_other_variables
    }

    fn variable(&self, name: &str) -> Option<&Variable> {
        self.variables.iter().rfind(|one| one.name == name)
    }

    /// The configuration of the program that the command starts, and of any other whose variables are set here.
    pub fn configs(
        mut self,
        reader: &mut Reader<'_>,
        command: &[Word],
        starter: Starter<'_>,
        at: &Location,
    ) -> Vec<Config> {
        let script = unwrap_shell(command);
        self.has_other_variables |= script.is_some();
        let words = self.words(reader, script.as_deref().unwrap_or(command));
        let (start, program) = self.program(reader.catalog, &words, starter);
        if words.iter().any(is_runtime) {
            if program.is_unknown {
                return Vec::new();
            }
            self.enter_container(reader, &words[..start]);
        }
        self.add_mounts(program);

        let mut config = reader.config(program, at, !self.has_gaps);
        config.release = starter.release(&words[..words.len().min(start + 1)]);
        config.view = Some(Arc::new(std::mem::take(&mut self.view)));
        self.add_settings(reader, &mut config, &words[start..], script.is_some());
        let is_unread = program.is_unknown || !config.is_complete && config.settings.is_empty();
        if is_unread && !report_unread(reader, &config, starter, &words) {
            return Vec::new();
        }
        let mut configs = vec![config];
        if !program.is_unknown {
            configs.extend(self.other_programs(reader, program, at));
        }
        configs
    }

    /// The command with its variables expanded and its flag files read.
    fn words(&mut self, reader: &mut Reader<'_>, command: &[Word]) -> Vec<Word> {
        for variable in &mut self.variables {
            variable.is_expanded = command.iter().any(|it| it.text.contains(&variable.name));
        }
        let mut words = self.expand(command);
        self.splice_files(reader, &mut words);
        words
    }

    /// The program, after the index of its word.
    fn program(
        &mut self,
        catalog: &'static Catalog,
        words: &[Word],
        starter: Starter<'_>,
    ) -> (usize, &'static Program) {
        let found = find_program(catalog, words);
        let (start, program) = match (&found, starter) {
            (Some(found), _) => (found.index, found.program),
            (None, Starter::Unit(name))
                if let Some(program) = program_called(catalog, name, "") =>
            {
                (words.len(), program)
            }
            (None, Starter::Unit(name) | Starter::Container { name, .. }) => {
                (0, Program::unknown(name))
            }
        };
        // A word that is still a variable may stand for any flags.
        let is_open = |pair: &[Word]| {
            pair[1].text.starts_with('$')
                && (pair[0].text.contains('=') || !pair[0].text.starts_with('-'))
        };
        self.has_gaps |=
            found.is_none_or(|it| !it.is_certain) || words[start..].windows(2).any(is_open);
        (start, program)
    }

    /// `words` start with the program's own. Flags win over variables.
    fn add_settings(
        &self,
        reader: &mut Reader<'_>,
        config: &mut Config,
        words: &[Word],
        is_script: bool,
    ) {
        if let Some(Word { text, at }) = words.get(1)
            && config.program.settings.contains_key("command")
        {
            config.set("command", shown(text), text.clone(), at.clone(), Via::Flag);
        }
        let (flags, stray) = flags::parse_with_stray(words);
        if !is_script && config.is_complete {
            arguments::check_form(reader, config, &flags, stray);
        }
        arguments::add(reader, config, flags);
        variables::add(reader, config, &self.variables, Via::Variable);
        config.settings.sort_by_key(|one| one.via == Via::Flag);
        config_files::follow(reader, config);
    }

    /// Those whose variables count in another program's unit.
    fn other_programs(&self, reader: &mut Reader<'_>, own: &Program, at: &Location) -> Vec<Config> {
        let mut configs = Vec::new();
        for (other, spec) in reader.catalog.env_files() {
            let is_its = |variable: &Variable| variable.is_of(spec);
            if spec.in_other_units && other.id != own.id && self.variables.iter().any(is_its) {
                let config = configs.push_mut(reader.config(other, at, false));
                variables::add(reader, config, &self.variables, Via::Variable);
            }
        }
        configs
    }

    /// `$NAME` alone becomes words, and `${NAME}` becomes text (systemd.service(5), "Command Lines"). So does a
    /// pod's `$(NAME)` (`Expand` in Kubernetes' third_party/forked/golang/expansion/expand.go).
    fn expand(&self, command: &[Word]) -> Vec<Word> {
        let mut words = Vec::new();
        for Word { text, at } in command {
            match text.strip_prefix('$') {
                _ if words.len() > MAX_WORDS => break,
                Some(name)
                    if variables::is_name(name)
                        && (self.variable(name).is_some() || self.knows_all()) =>
                {
                    words.extend(self.variable(name).into_iter().flat_map(Variable::words));
                }
                _ => words.push(Word {
                    text: self.substitute(text),
                    at: at.clone(),
                }),
            }
        }
        words
    }

    fn substitute(&self, text: &str) -> String {
        let (mut result, mut rest) = (String::new(), text);
        while result.len() < MAX_WORD_LENGTH
            && let Some((before, after)) = rest.split_once('$')
        {
            let between = |open, close| after.strip_prefix(open)?.split_once(close);
            let braced = between('{', '}');
            // Only a shell expands a bare name inside a word.
            let end = after.find(|c: char| !variables::is_name(&c.to_string()));
            let bare = Some(after.split_at(end.unwrap_or(after.len())))
                .filter(|_| self.has_other_variables);
            let named = braced.or_else(|| between('(', ')')).or(bare);
            let (value, after) = match named.map(|(name, after)| (self.variable(name), after)) {
                Some((Some(variable), after)) => (variable.value.as_str(), after),
                // systemd makes an unset variable empty.
                Some((None, after))
                    if braced.is_some_and(|(name, _)| !is_set_by_systemd(name))
                        && self.knows_all() =>
                {
                    ("", after)
                }
                _ => ("$", after),
            };
            result.extend([before, value]);
            rest = after;
        }
        result + rest
    }

    /// A `.flags` file named anywhere in the command, or one that a shell inserts, adds its flags, and a file that a shell sources its variables.
    fn splice_files(&mut self, reader: &mut Reader<'_>, words: &mut Vec<Word>) {
        let mut more = Vec::new();
        for (index, word) in words.iter().enumerate() {
            let text = word.text.trim_end_matches([')', ';', '`']);
            let Some(path) = text.find('/').map(|start| Path::new(&text[start..])) else {
                continue;
            };
            let setting = SettingRef::new("the command", word.at.clone());
            if index > 0 && [".", "source"].contains(&words[index - 1].text.as_str()) {
                self.read_env(reader, &Reference::named(path, setting), Dialect::Unknown);
            } else if (text.ends_with(".flags") || text.starts_with("@/")) && more.len() < MAX_WORDS
            {
                match reader.text(&Reference::named(path, setting), false) {
                    Some((text, opened)) => more.extend(flags::read(&text.content, &opened.at)),
                    None => self.has_gaps = true,
                }
            }
        }
        words.retain(|word| {
            !word.text.starts_with("@/")
                && !word.text.trim_end_matches([')', ';']).ends_with(".flags")
        });
        words.extend(more);
    }

    /// Those that the program's own start script makes from its variables.
    fn add_mounts(&mut self, program: &Program) {
        for (name, inside) in &program.variables.mounts {
            let on_host = self.variable(name).map(|variable| variable.value.clone());
            let mount = |on_host| Mount {
                inside: inside.clone(),
                on_host: Some(on_host),
            };
            self.view.mounts.extend(on_host.map(mount));
        }
    }

    /// A container sees only what `docker run` passes to it.
    fn enter_container(&mut self, reader: &mut Reader<'_>, options: &[Word]) {
        let mut outer = std::mem::take(&mut self.variables);
        self.view = View::default();
        for Flag {
            name, value, at, ..
        } in flags::parse(options)
        {
            match (name.as_str(), &value.split(':').collect::<Vec<_>>()[..]) {
                ("env-file", _) => {
                    let file = Reference::named(value, SettingRef::new("--env-file", at));
                    self.read_env(reader, &file, Dialect::Docker);
                }
                ("e" | "env", _) => {
                    let word = Word { text: value, at };
                    self.variables.extend(passed_variable(&word, &outer));
                }
                ("v" | "volume", [on_host, inside, ..]) => self.view.mount(on_host, inside),
                ("mount", _) => {
                    let field = |names: &[&str]| {
                        let mut fields = value.split(',').filter_map(|one| one.split_once('='));
                        fields.find_map(|(name, value)| names.contains(&name).then_some(value))
                    };
                    let source = field(&["source", "src"]).unwrap_or_default();
                    if let Some(inside) = field(&["target", "destination", "dst"]) {
                        self.view.mount(source, inside);
                    }
                }
                ("volumes-from", _) => self.view.mount("", "/"),
                _ => {}
            }
        }
        self.view.is_container = !self.view.mounts.is_empty();
        // An empty variable was probably passed under a wrong name. The ones left outside show which.
        if self.variables.iter().any(|one| one.value.is_empty()) {
            outer.retain(|variable| self.variable(&variable.name).is_none());
            self.variables.extend(outer);
        }
    }
}

/// Records a program that is unknown, or whose settings were not found. `false` if it is no concern of a cluster.
fn report_unread(
    reader: &mut Reader<'_>,
    config: &Config,
    starter: Starter<'_>,
    words: &[Word],
) -> bool {
    let (catalog, program) = (reader.catalog, config.program);
    let command = words
        .first()
        .and_then(|word| word.text.rsplit('/').next()?.split(':').next());
    let (name, is_pod) = match starter {
        Starter::Unit(name) => (name, false),
        Starter::Container { name, .. } => (name, true),
    };
    let is_it = |one: &Pattern| one.matches(name) || command.is_some_and(|it| one.matches(it));
    let is_of_distro =
        (reader.possible_distros()).any(|one| one.units.iter().chain(&one.programs).any(is_it));
    let has_files = config
        .settings
        .iter()
        .any(|one| unlisted::names_a_file(&one.spelled, &one.value));
    let is_of_cluster = !program.is_unknown || speaks_of_cluster(catalog, name);
    if !is_of_distro && (is_pod || has_files || is_of_cluster) {
        let cause = match program.is_unknown {
            true => ReadFault::UnknownProgram(suggested_by(catalog, name)),
            false => ReadFault::NoSettings(program),
        };
        let label = format!(
            "the {} {}",
            if is_pod { "container" } else { "unit" },
            shown(name)
        );
        let place = Place::new(&config.node, label, config.at.clone());
        reader.record(place, cause).is_fatal = false;
    }
    is_pod || has_files || is_of_cluster
}

/// One that is passed on unchanged keeps the place where it was first written.
fn passed_variable(word: &Word, outer: &[Variable]) -> Option<Variable> {
    let own = assignment(word);
    let is_same = |variable: &&Variable| match &own {
        Some(own) => own.name == variable.name && own.value == variable.value,
        None => word.text == variable.name,
    };
    // The container gets it under this name, whatever else the command does with it.
    let passed = outer.iter().rfind(is_same).cloned();
    passed
        .map(|one| Variable {
            is_expanded: false,
            ..one
        })
        .or(own)
}
