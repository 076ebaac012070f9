//! A stray line under a name or a path. YAML reads it as the rest of that value, and it may be a pasted secret.

use std::sync::Arc;

use crate::formats::yaml::{Entry, Value, Yaml};

/// The keys whose values a message or a report may show.
const SHOWN: [&str; 12] = [
    "apiVersion",
    "certificate-authority",
    "client-certificate",
    "client-key",
    "cluster",
    "current-context",
    "name",
    "namespace",
    "server",
    "tls-server-name",
    "tokenFile",
    "user",
];
/// Ansible and Go break a value at its first space after this column.
const FOLDED_AFTER: usize = 80;

/// A value that goes on below its own line.
pub(super) struct Continued {
    pub key: Arc<str>,
    pub line: u32,
}

/// Leaves out the later lines of each such value, and returns the first.
pub(super) fn cut(document: &mut Yaml, text: &str) -> Option<Continued> {
    let mut found = Vec::new();
    if has_spaced_value(document) {
        *document = without_rest(document, &Vec::from_iter(text.lines()), &mut found);
    }
    found.into_iter().next()
}

fn spaced(entry: &Entry) -> Option<&str> {
    match &entry.value.value {
        Value::Plain(text) if SHOWN.contains(&&*entry.key) && text.contains([' ', '\n']) => {
            Some(text)
        }
        _ => None,
    }
}

fn has_spaced_value(yaml: &Yaml) -> bool {
    let has = |entry: &Entry| spaced(entry).is_some() || has_spaced_value(&entry.value);
    yaml.entries().iter().any(has) || yaml.items().iter().any(has_spaced_value)
}

fn without_rest(yaml: &Yaml, lines: &[&str], found: &mut Vec<Continued>) -> Yaml {
    let mut cut_entry = |entry: &Entry| {
        let (key, line) = (Arc::clone(&entry.key), entry.value.line);
        let own = lines.get(line as usize - 1).zip(spaced(entry));
        let value = match own.and_then(|(own, value)| part_on(own, value)) {
            Some(start) => {
                found.push(Continued { key, line });
                let value = Value::Plain(format!("{start} …").into());
                Yaml { line, value }
            }
            None => without_rest(&entry.value, lines, found),
        };
        Entry {
            value,
            ..entry.clone()
        }
    };
    let value = match &yaml.value {
        Value::Map(entries) => Value::Map(entries.iter().map(&mut cut_entry).collect()),
        Value::List(items) => Value::List(
            items
                .iter()
                .map(|it| without_rest(it, lines, found))
                .collect(),
        ),
        scalar => scalar.clone(),
    };
    Yaml { value, ..*yaml }
}

/// The start of `value` that ends `line`. `None` if the line has all of it, or a program has folded it.
fn part_on<'a>(line: &str, value: &'a str) -> Option<&'a str> {
    let mut starts = (value.rmatch_indices([' ', '\n'])).map(|(end, _)| &value[..end]);
    let start = starts.find(|start| line.trim_end().ends_with(start))?;
    let is_folded = line.len() > FOLDED_AFTER && start.contains(' ');
    (!line.contains(value) && !is_folded).then_some(start)
}
