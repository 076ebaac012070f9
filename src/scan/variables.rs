//! From a program's environment to its settings, including variables under a wrong name.

use super::config::{Config, Via};
use super::faults::ReadFault;
use super::reader::{Reader, Reference};
use crate::catalog::{Catalog, ClientSpec, EnvFile, Pattern, Program};
use crate::formats::env::{self, Dialect, Quirk};
use crate::formats::flags::{self, Word};
use crate::location::Location;
use crate::place::Place;
use crate::wording::shown;

#[derive(Debug, Clone)]
pub struct Variable {
    pub name: String,
    pub value: String,
    pub at: Location,
    pub quirk: Option<(Quirk, Dialect)>,
    /// Whether the command uses it, so that its name need mean nothing to the program.
    pub is_expanded: bool,
}

impl Variable {
    pub fn new(name: &str, value: &str, at: Location) -> Self {
        Self {
            name: name.to_owned(),
            value: value.to_owned(),
            at,
            quirk: None,
            is_expanded: false,
        }
    }

    pub fn is_of(&self, spec: &EnvFile) -> bool {
        spec.variables.iter().any(|own| self.name.starts_with(own))
    }

    pub fn words(&self) -> Vec<Word> {
        flags::words(&self.value, &self.at)
    }
}

pub fn read(
    reader: &mut Reader<'_>,
    reference: &Reference,
    dialect: Dialect,
) -> Option<Vec<Variable>> {
    let (text, opened) = reader.text(reference, false)?;
    let variable = |line: env::Assignment| Variable {
        quirk: line.quirk.map(|quirk| (quirk, dialect)),
        ..Variable::new(&line.name, &line.value, opened.at.on_line(line.line))
    };
    let assignments = env::read(&text, dialect);
    Some(assignments.into_iter().map(variable).collect())
}

pub fn is_name(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// A variable under a wrong name is recorded and then taken as it was meant, so that nothing follows from it.
/// With [`Via::File`] they are the keys of a CNI plugin, which are in lower case.
pub fn add(reader: &mut Reader<'_>, config: &mut Config, variables: &[Variable], via: Via) {
    let program = config.program;
    for Variable {
        name,
        value,
        at,
        quirk,
        is_expanded,
    } in variables
    {
        let Some((setting, is_obsolete)) =
            meant_setting(reader.catalog, program, plain_name(program, name))
        else {
            if program.is_unknown && !is_expanded {
                config.set(name, shown(name), value.clone(), at.clone(), via);
            }
            continue;
        };
        let mut right = program.variable_for(&setting).unwrap_or_default();
        if via == Via::File {
            right.make_ascii_lowercase();
        }
        let place = || Place::of_setting(&config.node, config.reference(shown(name), at));
        // Go's encoding/json matches keys in any letter case.
        let is_right = |name: &str| {
            plain_name(program, name) == right
                || via == Via::File && name.eq_ignore_ascii_case(&right)
        };
        if *is_expanded && !(is_right(name) && program.knows(&setting)) {
            continue;
        }
        if !is_right(name) {
            let sets_it = |other: &Variable| is_right(&other.name) && !other.value.is_empty();
            let is_flag = config.get(&setting).is_some_and(|one| one.via == Via::Flag);
            let has_right_one = is_flag || variables.iter().any(sets_it);
            // Files are often shared, and then another program's variable is no mistake.
            if !has_right_one || is_obsolete {
                let cause = ReadFault::WrongName { program, right };
                reader.record(place(), cause).is_fatal = !has_right_one;
            }
            if has_right_one {
                continue;
            }
        }
        if let Some((quirk, dialect)) = *quirk {
            let cause = ReadFault::Quirk(quirk, dialect);
            reader.record(place(), cause).is_fatal = dialect != Dialect::Unknown;
        }
        config.set(&setting, shown(name), value.clone(), at.clone(), via);
    }
}

fn plain_name<'a>(program: &Program, name: &'a str) -> &'a str {
    let prefix = program.variables.optional_prefix.as_ref();
    prefix
        .and_then(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name)
}

/// The setting that a variable is or is meant to be, and whether its name is an obsolete one.
fn meant_setting(catalog: &Catalog, program: &Program, name: &str) -> Option<(String, bool)> {
    let mut settings = program.settings.iter();
    let declared =
        settings.find_map(|(own, spec)| (spec.variable.as_ref()? == name).then_some(own));
    match declared.or_else(|| of_client(catalog, program, name)) {
        Some(setting) => Some((setting.clone(), false)),
        None => by_prefix(program, name),
    }
}

fn by_prefix(program: &Program, name: &str) -> Option<(String, bool)> {
    let upper = name.to_ascii_uppercase();
    let written = upper.strip_prefix(program.variables.prefix.as_ref()?)?;
    let written = written.to_ascii_lowercase().replace('_', "-");
    let settings = || program.settings.iter();
    let listed = settings()
        .find(|(_, spec)| spec.obsolete.contains(&written) || spec.mistakes.contains(&written));
    let mut unrelated = program
        .unrelated
        .iter()
        .flat_map(|all| all.variables.iter());
    if listed.is_none() && unrelated.any(|own| Pattern::from(own).matches(name)) {
        return None;
    }
    let letters = written.replace('-', "");
    let distance = |known: &str| strsim::damerau_levenshtein(&known.replace('-', ""), &letters);
    let misspelled = || {
        if program.disregards(&written) && !program.settings.contains_key(&written) {
            return None;
        }
        let nearest = settings().min_by_key(|(known, _)| distance(known));
        nearest.filter(|(known, _)| distance(known) <= (known.len() / 7).min(2))
    };
    let Some((setting, spec)) = listed.or_else(misspelled) else {
        // A lower-case name that means nothing here is nobody's mistake.
        return (upper == name).then_some((written, false));
    };
    let is_obsolete = upper == name && spec.obsolete.contains(&written);
    Some((setting.clone(), is_obsolete))
}

/// Every client has its own names for the same four settings, and people mix them up.
fn of_client<'a>(catalog: &Catalog, program: &'a Program, name: &str) -> Option<&'a String> {
    let (mut rest, own) = (name.to_ascii_uppercase(), &program.variables);
    let is_excepted = own.except.iter().any(|prefix| rest.starts_with(prefix));
    if !rest.contains(own.containing.as_ref()?) || is_excepted {
        return None;
    }
    let all = catalog.programs.iter().map(|program| &program.variables);
    let mut owners = Vec::from_iter(all.flat_map(|one| one.words.iter().chain(&one.containing)));
    owners.sort_by_key(|word| std::cmp::Reverse(word.len()));
    for word in owners {
        rest = rest.replace(word, "");
    }
    rest.retain(|c| c != '_');
    let ClientSpec {
        dials, ca, pair, ..
    } = program.clients.first()?;
    let (certificate, key) = pair
        .as_ref()
        .map(|one| (&one.certificate, &one.key))
        .unzip();
    let spellings = [
        (dials.as_ref(), "ENDPOINTS ENDPOINT SERVERS AUTHORITY"),
        (ca.as_ref(), "CACERTFILE TRUSTEDCAFILE CAFILE CACERT CA"),
        (certificate, "CERTFILE CERT CLIENTCERTFILE"),
        (key, "KEYFILE KEY CLIENTKEYFILE"),
    ];
    let distance = |word| strsim::damerau_levenshtein(word, &rest);
    let nearest = spellings.map(|(setting, words)| (setting, words.split(' ').map(distance).min()));
    let (setting, distance) = nearest.into_iter().min_by_key(|(_, distance)| *distance)?;
    setting.filter(|one| distance <= Some(rest.len() / 7) && program.variable_for(one).is_some())
}
