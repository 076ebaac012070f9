//! Command-line flags, and `.flags` files with one flag on each line.

use super::text::numbered_lines;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::wording::{is_plain, quoted};

/// One `--name=value` line that stays one argument under `$(cat FILE)` and `xargs`.
pub fn line(name: &str, value: &str) -> Result<String> {
    let name = name.trim_start_matches('-');
    if name.is_empty() || !is_plain(name, "-_.") {
        return Err(Error::new(format!("{} is not a flag name", quoted(name))));
    }
    let splits = |c: &char| !c.is_ascii_graphic() || "\"'\\".contains(*c);
    match value.chars().find(splits) {
        None => Ok(format!("--{name}={value}\n")),
        Some(stray) => Err(Error::new(format!(
            "the value of --{name} contains {stray:?}, so it would not stay one argument"
        ))),
    }
}

/// One argument of a command, and where it was written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Word {
    pub text: String,
    pub at: Location,
}

impl Word {
    pub fn new(text: String, at: &Location) -> Self {
        let at = at.clone();
        Self { text, at }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Flag {
    /// Without its dashes, and with `-` for `_`.
    pub name: String,
    pub value: String,
    pub at: Location,
    /// With its dashes, up to any `=`.
    pub written: String,
    /// Whether the value was the next argument.
    pub has_separate_value: bool,
}

/// Splits as a shell would; text with an open quote splits at white space.
pub fn words(text: &str, at: &Location) -> Vec<Word> {
    let plain = || text.split_whitespace().map(str::to_owned).collect();
    let texts = match text.contains(['"', '\'', '\\', '#']) {
        true => shlex::split(text).unwrap_or_else(plain),
        false => plain(),
    };
    texts.into_iter().map(|text| Word::new(text, at)).collect()
}

/// The words of a `.flags` file.
pub fn read(text: &str, file: &Location) -> Vec<Word> {
    numbered_lines(text)
        .flat_map(|(line, text)| words(text.trim_end_matches([' ', '\\']), &file.on_line(line)))
        .collect()
}

/// `--name=value`, `--name value`, and `--name` alone for true.
pub fn parse(arguments: &[Word]) -> Vec<Flag> {
    parse_with_stray(arguments).0
}

/// The same with the first word after a flag that is neither a flag nor a value.
pub fn parse_with_stray(arguments: &[Word]) -> (Vec<Flag>, Option<&Word>) {
    let (mut flags, mut stray) = (Vec::new(), None);
    // What follows is for the shell.
    let is_operator = |word: &Word| {
        ["|", ">", "1>", "2>"]
            .iter()
            .any(|one| word.text.starts_with(one))
    };
    let mut arguments = arguments
        .iter()
        .take_while(|word| !is_operator(word))
        .peekable();
    while let Some(word) = arguments.next() {
        if !word.text.starts_with('-') {
            stray = stray.or(Some(word).filter(|_| !flags.is_empty() && !word.text.is_empty()));
            continue;
        }
        let own = word.text.split_once(['=', ' ']);
        let next = arguments.next_if(|next| own.is_none() && !next.text.starts_with('-'));
        let (name, value) = own.unwrap_or((&word.text, next.map_or("true", |next| &next.text)));
        flags.push(Flag {
            name: name.trim_start_matches('-').replace('_', "-"),
            value: value.to_owned(),
            at: word.at.clone(),
            written: word.text.split('=').next().unwrap_or_default().to_owned(),
            has_separate_value: next.is_some(),
        });
    }
    (flags, stray)
}
