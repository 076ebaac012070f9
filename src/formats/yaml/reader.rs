//! Builds the tree from the parser's events, within limits on its size.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle, ScanError, StrInput};

use super::{Entry, MAX_DEPTH, Value, Yaml, YamlError};
use crate::error::Error;
use crate::formats::text::numbered_lines;
use crate::wording::quoted;

/// Values that aliases may add to a file, counted as if each were written out.
const MAX_ALIASED_VALUES: usize = 5_000_000;
/// `kubectl get nodes` takes some hundreds for each node.
const MAX_VALUES: usize = 10_000_000;
/// Well above the limit on nodes. Most oversized files are one long list, and this ends them early.
const MAX_ITEMS: usize = 250_000;

/// Every document that is not empty. The last of duplicate keys wins, as in Ansible and in
/// Kubernetes' lenient decoder.
pub fn parse(text: &str) -> Result<Vec<Yaml>, YamlError> {
    Ok(parse_with_duplicate(text)?.0)
}

pub fn first_document(text: &str) -> Result<Option<Yaml>, YamlError> {
    Ok(parse(text)?.into_iter().next())
}

/// Every document with the first duplicate key, for a caller that may refuse it.
pub fn parse_with_duplicate(text: &str) -> Result<(Vec<Yaml>, Option<YamlError>), YamlError> {
    // The tree takes many times the memory of the text, so a large text is counted first.
    if may_have_too_many_values(text) {
        Reader::new(text, Mode::CountOnly).documents()?;
    }
    let mut reader = Reader::new(text, Mode::File);
    Ok((reader.documents()?, reader.first_duplicate))
}

/// A list or mapping on `line` of a file in another format, which has no aliases.
pub fn parse_inline(text: &str, line: u32) -> Option<Yaml> {
    let documents = Reader::new(text, Mode::Inline(line)).documents();
    documents.ok()?.pop()
}

/// Every value but the first follows or precedes an indicator, and none accounts for more than
/// three: a mapping, a key and its value.
fn may_have_too_many_values(text: &str) -> bool {
    let is_indicator = |byte: &u8| matches!(byte, b',' | b':' | b'-' | b'?' | b'[' | b'{');
    let mut indicators = text.bytes().filter(is_indicator);
    text.len() > MAX_VALUES / 3 && indicators.nth(MAX_VALUES / 3).is_some()
}

fn line_number(line: usize) -> u32 {
    u32::try_from(line).unwrap_or(u32::MAX)
}

fn syntax_error(error: &ScanError, text: &str) -> YamlError {
    let line = line_number(error.marker().line());
    let filled = || numbered_lines(text).filter(|(_, source)| !source.trim().is_empty());
    // The parser reports the line before a tab, because it reads the tab as continuing that value.
    let mut from_there = filled().filter(|(number, _)| *number >= line).take(2);
    let has_tab = |source: &str| source.trim_start_matches(' ').starts_with('\t');
    if let Some((line, _)) = from_there.find(|(_, source)| has_tab(source)) {
        return fault(line, "a tab is used for indentation; YAML needs spaces");
    }
    // A key with a no-break space after it reads as text, so the next line may be the one that fails.
    let before = filled().take_while(|(number, _)| *number < line).last();
    let there = filled().find(|(number, _)| *number == line);
    let has_no_break_space = |(_, source): &(u32, &str)| {
        source.trim_start_matches(' ').starts_with('\u{a0}')
            || source.contains(":\u{a0}")
            || source.contains("-\u{a0}")
    };
    match before.into_iter().chain(there).find(has_no_break_space) {
        Some((line, _)) => fault(line, "a no-break space (U+00A0) is used as a space"),
        None => fault(line, format!("bad YAML: {}", error.info())),
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    File,
    /// Checks the limits, and keeps no value.
    CountOnly,
    /// Every value is on this line, and there are no aliases.
    Inline(u32),
}

/// What messages call a collection and its items, and how many values make one item.
type Collection = (&'static str, &'static str, usize);
const FILE: Collection = ("file", "documents", 1);
const LIST: Collection = ("list", "items", 1);
const MAPPING: Collection = ("mapping", "keys", 2);

struct Reader<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    mode: Mode,
    /// How many lists and mappings are open.
    level: usize,
    /// The children of all of them, so that none needs a buffer of its own.
    stack: Vec<Yaml>,
    /// Each with its size and depth, with aliases written out.
    anchors: HashMap<usize, (Yaml, usize, usize)>,
    written_values: usize,
    aliased_values: usize,
    first_duplicate: Option<YamlError>,
}

impl<'a> Reader<'a> {
    fn new(text: &'a str, mode: Mode) -> Self {
        Self {
            text,
            parser: Parser::new_from_str(text),
            mode,
            level: 0,
            stack: Vec::with_capacity(32),
            anchors: HashMap::new(),
            written_values: 0,
            aliased_values: 0,
            first_duplicate: None,
        }
    }

    fn documents(&mut self) -> Result<Vec<Yaml>, YamlError> {
        self.children(FILE, 1)?;
        self.stack.retain(|document| document.value != Value::Null);
        Ok(std::mem::take(&mut self.stack))
    }

    /// Reads to the end of a collection that starts on line `start`, and returns its depth.
    fn children(&mut self, collection: Collection, start: u32) -> Result<usize, YamlError> {
        let (whole, items, values_each) = collection;
        let (mut count, mut deepest) = (0, 0);
        while let Some(next) = self.parser.next_event() {
            let (event, span) = next.map_err(|error| syntax_error(&error, self.text))?;
            match event {
                Event::Scalar { .. } | Event::Alias { .. } => {}
                Event::SequenceStart { .. } | Event::MappingStart { .. } => {}
                Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
                _ => continue,
            }
            let line = match self.mode {
                Mode::Inline(line) => line,
                _ => line_number(span.start.line()),
            };
            self.written_values += 1;
            if self.written_values > MAX_VALUES {
                return Err(fault(line, Error::over_limit(MAX_VALUES, "values").cause));
            }
            count += 1;
            if count > MAX_ITEMS * values_each {
                let cause = format!("this {whole} has more than the limit of {MAX_ITEMS} {items}");
                return Err(fault(start, cause));
            }
            deepest = deepest.max(self.value(&event, line)?);
        }
        Ok(deepest + 1)
    }

    /// Puts the value that starts with `event` on the stack, and returns its depth.
    fn value(&mut self, event: &Event<'_>, line: u32) -> Result<usize, YamlError> {
        let (first, values_before) = (self.stack.len(), self.written_values + self.aliased_values);
        let depth = match event {
            Event::SequenceStart { .. } => self.nested(LIST, line)?,
            Event::MappingStart { .. } => self.nested(MAPPING, line)?,
            _ => 0,
        };
        let value = match event {
            _ if self.mode == Mode::CountOnly => return Ok(depth),
            Event::Alias { anchor_id, .. } => return self.alias(*anchor_id, line),
            Event::Scalar { value, style, .. } => match style {
                _ if event.tag().is_some_and(|tag| tag.suffix() == "vault") => Value::Vault,
                ScalarStyle::Plain { .. } if is_null(value) => Value::Null,
                ScalarStyle::Plain { .. } => Value::Plain(value.as_ref().into()),
                _ => Value::Quoted(value.as_ref().into()),
            },
            Event::SequenceStart { .. } => Value::List(self.stack.drain(first..).collect()),
            _ => Value::Map(self.mapping(first)?),
        };
        let yaml = Yaml { line, value };
        if let Some(anchor) = event.anchor_id() {
            let size = 1 + self.written_values + self.aliased_values - values_before;
            self.anchors.insert(anchor, (yaml.clone(), size, depth));
        }
        self.stack.push(yaml);
        Ok(depth)
    }

    fn nested(&mut self, collection: Collection, line: u32) -> Result<usize, YamlError> {
        self.level += 1;
        check_depth(self.level, line)?;
        self.children(collection, line).inspect(|_| self.level -= 1)
    }

    fn alias(&mut self, anchor: usize, line: u32) -> Result<usize, YamlError> {
        let (yaml, size, depth) = match self.anchors.get(&anchor) {
            _ if self.mode != Mode::File => {
                return Err(fault(line, "an alias is not allowed here"));
            }
            None => return Err(fault(line, "an alias is inside its own anchor")),
            Some(target) => target.clone(),
        };
        check_depth(self.level + depth, line)?;
        self.aliased_values += size;
        if self.aliased_values > MAX_ALIASED_VALUES {
            let cause = format!("aliases expand past the limit of {MAX_ALIASED_VALUES} values");
            return Err(fault(line, cause));
        }
        self.stack.push(yaml);
        Ok(depth)
    }

    /// Pairs the keys and values on the stack from `first` on. A mapping's own keys win over merged
    /// ones, and earlier merges over later.
    fn mapping(&mut self, first: usize) -> Result<Arc<[Entry]>, YamlError> {
        let children = self.stack.drain(first..);
        let mut entries = Vec::with_capacity(children.len() / 2);
        let (mut index, mut merges) = (HashMap::new(), Vec::new());
        for (Yaml { line, value: key }, value) in children.tuples() {
            let key = match key {
                Value::Plain(text) if &*text == "<<" => {
                    merges.push(value);
                    continue;
                }
                Value::Plain(text) | Value::Quoted(text) => text,
                Value::Null => "null".into(),
                _ => {
                    let cause = "a key must be text; a value that starts with {{ needs quotes";
                    return Err(fault(line, cause));
                }
            };
            if let Some((earlier, entry)) =
                add(&mut entries, &mut index, Entry { key, line, value })
            {
                let (key, first) = (quoted(&earlier.key), earlier.line);
                let cause = format!("key {key} is already set on line {first}");
                self.first_duplicate.get_or_insert(fault(line, cause));
                *earlier = entry;
            }
        }
        for source in merges.iter().flat_map(Yaml::one_or_more) {
            let Value::Map(merged) = &source.value else {
                return Err(fault(source.line, "<< can only merge mappings"));
            };
            for entry in merged.iter() {
                add(&mut entries, &mut index, entry.clone());
            }
        }
        Ok(entries.into())
    }
}

/// Adds an entry with a new key. Otherwise returns the earlier entry, and this one.
/// Most mappings are small, so only the keys after the first few are hashed into `index`.
fn add<'a>(
    entries: &'a mut Vec<Entry>,
    index: &mut HashMap<Arc<str>, usize>,
    entry: Entry,
) -> Option<(&'a mut Entry, Entry)> {
    const FEW: usize = 8;
    let (next, mut first_few) = (entries.len(), entries.iter().take(FEW));
    let position = match first_few.position(|known| known.key == entry.key) {
        None if next >= FEW => *index.entry(Arc::clone(&entry.key)).or_insert(next),
        found => found.unwrap_or(next),
    };
    if position < next {
        return Some((&mut entries[position], entry));
    }
    entries.push(entry);
    None
}

fn check_depth(depth: usize, line: u32) -> Result<(), YamlError> {
    if depth > MAX_DEPTH {
        let cause = format!("nested past the limit of {MAX_DEPTH} levels");
        return Err(fault(line, cause));
    }
    Ok(())
}

fn is_null(text: &str) -> bool {
    matches!(text, "" | "~" | "null" | "Null" | "NULL")
}

fn fault(line: u32, cause: impl Into<String>) -> YamlError {
    let cause = cause.into();
    YamlError { line, cause }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Yaml, YamlError> {
        let (mut documents, duplicate) = parse_with_duplicate(text)?;
        duplicate.map_or_else(|| Ok(documents.remove(0)), Err)
    }

    #[test]
    fn scalars_keep_their_text_and_line() {
        let tree = read("a: 01\n\nb: no\n").unwrap();
        assert_eq!(tree.get("a").unwrap().text(), Some("01"));
        assert_eq!(tree.get("b").unwrap().text(), Some("no"));
        assert_eq!(tree.get("b").unwrap().line, 3);
    }

    #[test]
    fn own_keys_win_over_merged_ones() {
        let tree = read("base: &b {x: 1, y: 2}\nuse:\n  x: 3\n  <<: *b\n").unwrap();
        let merged = tree.get("use").unwrap();
        assert_eq!(merged.get("x").unwrap().text(), Some("3"));
        assert_eq!(merged.get("y").unwrap().text(), Some("2"));
    }

    #[test]
    fn a_duplicate_key_names_both_lines() {
        let error = read("a: 1\nb: 2\na: 3\n").unwrap_err();
        assert_eq!(error, fault(3, "key \"a\" is already set on line 1"));
        let many: String = ('a'..='z').map(|key| format!("{key}: 1\n")).collect();
        let error = read(&(many + "i: 2\n")).unwrap_err();
        assert_eq!(error, fault(27, "key \"i\" is already set on line 9"));
    }

    #[test]
    fn a_tab_for_indentation_is_named() {
        let cause = "a tab is used for indentation; YAML needs spaces";
        assert_eq!(read("a:\n\t- b\n"), Err(fault(2, cause)));
    }

    #[test]
    fn a_no_break_space_is_named_on_its_own_line() {
        let cause = "a no-break space (U+00A0) is used as a space";
        for text in ["a:\n  b:\u{a0}1\n  c: 2\n", "a: 1\nb:\u{a0}2\nc: 3\n"] {
            assert_eq!(read(text), Err(fault(2, cause)));
        }
    }

    #[test]
    fn an_alias_bomb_is_refused_and_many_small_aliases_are_not() {
        let mut bomb = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            bomb += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        assert!(read(&bomb).unwrap_err().cause.starts_with("aliases expand"));
        let small = format!("a: &r [worker]\nb: [{}]\n", "*r, ".repeat(20_000));
        assert_eq!(read(&small).unwrap().list_at(&["b"]).len(), 20_000);
    }
}
