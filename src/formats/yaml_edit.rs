//! Changes one entry of a YAML or JSON file, and leaves every other byte as it is.

use std::mem::discriminant;
use std::ops::Range;
use std::ptr;

use serde_saphyr::granit_parser::{Event, Parser, StrInput, StructureStyle};
use zeroize::Zeroizing;

use super::text::line_end;
use super::yaml::{self, MAX_DEPTH, scalar};

/// A value, and where it is written.
pub struct Node {
    /// Of a list or mapping, only its opening bracket.
    range: Range<usize>,
    kind: Kind,
}

enum Kind {
    Scalar(Zeroizing<String>),
    List(Vec<Node>),
    Map {
        entries: Vec<(Node, Node)>,
        is_flow: bool,
    },
    Alias,
}

pub struct Document<'a> {
    text: &'a str,
    pub root: Node,
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.kind {
            Kind::Scalar(text) => Some(text),
            _ => None,
        }
    }

    fn entries(&self) -> &[(Self, Self)] {
        match &self.kind {
            Kind::Map { entries, .. } => entries,
            _ => &[],
        }
    }

    /// The last of duplicate keys wins.
    fn entry(&self, key: &str) -> Option<&(Self, Self)> {
        self.entries()
            .iter()
            .rfind(|(own, _)| own.text() == Some(key))
    }

    pub fn get(&self, key: &str) -> Option<&Self> {
        Some(&self.entry(key)?.1)
    }

    pub fn items(&self) -> &[Self] {
        match &self.kind {
            Kind::List(items) => items,
            _ => &[],
        }
    }

    /// Every scalar value in and below it, in the file's order.
    pub fn scalars(&self) -> Vec<&Self> {
        let values = self.entries().iter().map(|(_, value)| value);
        let below = values.chain(self.items()).flat_map(Self::scalars);
        self.text().map(|_| self).into_iter().chain(below).collect()
    }

    /// Every key and value, but for the entry with this key.
    fn parts_without(&self, left_out: Option<&Self>) -> Vec<&Self> {
        let kept =
            (self.entries().iter()).filter(|(key, _)| !left_out.is_some_and(|it| ptr::eq(it, key)));
        kept.flat_map(|(key, value)| [key, value])
            .chain(self.items())
            .collect()
    }
}

/// For a node that an edit is about, whether the new one is as it should be.
type Check<'c> = &'c dyn Fn(&Node, &Node) -> Option<bool>;

fn are_same(old: &[&Node], new: &[&Node], check: Check<'_>) -> bool {
    let is_same = |(old, new): (&&Node, &&Node)| {
        check(old, new).unwrap_or_else(|| {
            discriminant(&old.kind) == discriminant(&new.kind)
                && old.text() == new.text()
                && are_same(&old.parts_without(None), &new.parts_without(None), check)
        })
    };
    old.len() == new.len() && old.iter().zip(new).all(is_same)
}

impl<'a> Document<'a> {
    /// The file's first document.
    pub fn parse(text: &'a str) -> Option<Self> {
        let root = children(&mut Parser::new_from_str(text), 0)?
            .into_iter()
            .next()?;
        Some(Self { text, root })
    }

    /// Gives these scalars new values. They must be in the file's order.
    pub fn replace(&self, values: &[(&Node, Zeroizing<String>)]) -> Option<Zeroizing<String>> {
        let edit = |(node, value): &(&Node, Zeroizing<String>)| {
            let range = self.written(node);
            (
                range.clone(),
                spelled(value, self.text[range].starts_with(['"', '\''])),
            )
        };
        self.splice(&Vec::from_iter(values.iter().map(edit)), &|old, new| {
            let (_, value) = values.iter().find(|(node, _)| ptr::eq(*node, old))?;
            // A block scalar ends with a newline.
            Some(new.text().map(str::trim_end) == Some(value.trim_end()))
        })
    }

    /// Sets `key` in a mapping. If it lacks that key and has `instead_of`, that entry gives way.
    pub fn set(
        &self,
        map: &Node,
        key: &str,
        value: &str,
        instead_of: Option<&str>,
    ) -> Option<Zeroizing<String>> {
        let Kind::Map { entries, is_flow } = &map.kind else {
            return None;
        };
        let model = entries.first().map(|(key, _)| key);
        let is_json = model.map_or(*is_flow, |key| {
            self.text[key.range.clone()].starts_with('"')
        });
        let old = map.entry(key).or_else(|| map.entry(instead_of?));
        let gap = old.and_then(|(key, value)| self.text.get(key.range.end..value.range.start));
        let colon = gap
            .filter(|gap| is_json && gap.trim() == ":")
            .unwrap_or(": ");
        let entry =
            Zeroizing::new([&spelled(key, is_json), colon, &spelled(value, is_json)].concat());
        let joined = |parts: &[&str]| Zeroizing::new(parts.concat());
        let edit = match (old, entries.last()) {
            (Some(old), _) => (old.0.range.start..self.end_of(old)?, entry),
            (None, None) => (map.range.start + 1..map.range.start + 1, entry),
            (None, Some(last)) => {
                let separator = self.separator(&last.0, *is_flow);
                // kubectl sorts its keys.
                let next = entries.iter().find(|(own, _)| own.text() > Some(key));
                match (next, self.end_of(last)) {
                    (None, Some(end)) => {
                        let rest = &self.text[end..];
                        let comment = rest.find(['\r', '\n']).unwrap_or(rest.len());
                        let end = if *is_flow { end } else { end + comment };
                        (end..end, joined(&[&separator, &entry]))
                    }
                    _ => {
                        let start = next.unwrap_or(last).0.range.start;
                        (start..start, joined(&[&entry, &separator]))
                    }
                }
            }
        };
        self.splice(&[edit], &|before, after| {
            ptr::eq(before, map).then(|| {
                let new = after.entry(key);
                let [others, now] = [(map, old), (after, new)]
                    .map(|(map, entry)| map.parts_without(entry.map(|(key, _)| key)));
                new.and_then(|(_, new)| new.text()) == Some(value)
                    && are_same(&others, &now, &|_, _| None)
            })
        })
    }

    /// What stands between two entries of the mapping that has this key.
    fn separator(&self, key: &Node, is_flow: bool) -> String {
        let before = self.text[..key.range.start]
            .rsplit(['\r', '\n'])
            .next()
            .unwrap_or_default();
        let new_line = line_end(self.text).to_owned() + &" ".repeat(before.len());
        match is_flow {
            true if before.trim().is_empty() => format!(",{new_line}"),
            true => ", ".to_owned(),
            false => new_line,
        }
    }

    /// `None` unless its value is a scalar.
    fn end_of(&self, (key, value): &(Node, Node)) -> Option<usize> {
        let range = self.written(value);
        let is_written = self.text[range.clone()].starts_with(['"', '\''])
            || !value.text()?.is_empty() && !range.is_empty();
        match is_written {
            true => Some(range.end),
            false => Some(key.range.end + self.text[key.range.end..].find(':')? + 1),
        }
    }

    /// The range of a block scalar includes the white space around it.
    fn written(&self, node: &Node) -> Range<usize> {
        let text = self.text[node.range.clone()].trim_end();
        let end = node.range.start + text.len();
        end - text.trim_start().len()..end
    }

    /// `None` unless the result is valid YAML with no other change. A tag or an explicit `?` key can give it another meaning.
    fn splice(
        &self,
        edits: &[(Range<usize>, Zeroizing<String>)],
        check: Check<'_>,
    ) -> Option<Zeroizing<String>> {
        let (mut parts, mut done) = (Vec::new(), 0);
        for (range, new) in edits {
            parts.extend([self.text.get(done..range.start)?, new]);
            done = range.end;
        }
        parts.push(&self.text[done..]);
        let text = Zeroizing::new(parts.concat());
        let new = Document::parse(&text)?.root;
        (yaml::parse(&text).is_ok() && are_same(&[&self.root], &[&new], check)).then_some(text)
    }
}

fn spelled(value: &str, is_quoted: bool) -> Zeroizing<String> {
    // PEM in base64 always starts with this letter, so no reader takes it for a number.
    let is_base64 = value.starts_with("LS0t") && crate::wording::is_plain(value, "+/=");
    Zeroizing::new(match is_quoted {
        true => serde_json::Value::from(value).to_string(),
        false if is_base64 => value.to_owned(),
        false => scalar(value),
    })
}

/// Reads to the end of the open list, mapping or file.
fn children<'a>(parser: &mut Parser<'a, StrInput<'a>>, depth: usize) -> Option<Vec<Node>> {
    (depth <= MAX_DEPTH).then_some(())?;
    let mut nodes = Vec::new();
    while let Some(next) = parser.next_event() {
        let (event, span) = next.ok()?;
        let kind = match event {
            Event::Scalar { value, .. } => Kind::Scalar(value.into_owned().into()),
            Event::Alias { .. } => Kind::Alias,
            Event::SequenceStart { .. } => Kind::List(children(parser, depth + 1)?),
            Event::MappingStart { style, .. } => Kind::Map {
                entries: itertools::Itertools::tuples(children(parser, depth + 1)?.into_iter())
                    .collect(),
                is_flow: style == StructureStyle::Flow,
            },
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => break,
            _ => continue,
        };
        let range = span.byte_range()?;
        nodes.push(Node { range, kind });
    }
    Some(nodes)
}

#[cfg(test)]
mod tests {
    use super::Document;

    fn set(text: &str, key: &str, instead_of: Option<&str>) -> String {
        let document = Document::parse(text).unwrap();
        let map = document.root.get("m").unwrap();
        let map = map.items().first().unwrap_or(map);
        document
            .set(map, key, "new", instead_of)
            .unwrap()
            .to_string()
    }

    #[test]
    fn an_entry_is_written_in_the_style_of_its_neighbours() {
        for (before, after) in [
            (
                "m:\n  a: é # note\nz: 1\n",
                "m:\n  a: é # note\n  k: new\nz: 1\n",
            ),
            ("m:\r\n- z: 1\r\n", "m:\r\n- k: new\r\n  z: 1\r\n"),
            ("m:\n  a:\n    b: 1\n", "m:\n  k: new\n  a:\n    b: 1\n"),
            ("m: {a: 1}", "m: {a: 1, k: new}"),
            ("m: {}", "m: {\"k\": \"new\"}"),
            (
                "{\"m\": {\n  \"a\": 1\n}}",
                "{\"m\": {\n  \"a\": 1,\n  \"k\": \"new\"\n}}",
            ),
            ("m:\n  k:\n  z: 1\n", "m:\n  k: new\n  z: 1\n"),
            ("m:\n  k: '' # note\n", "m:\n  k: new # note\n"),
            ("m:\n  k: ~\n", "m:\n  k: new\n"),
            (
                "m:\n  k: |\n    one\n    two\n  z: 1\n",
                "m:\n  k: new\n  z: 1\n",
            ),
        ] {
            assert_eq!(set(before, "k", None), after);
        }
        assert_eq!(set("m: {a: 1, b: 2}", "k", Some("a")), "m: {k: new, b: 2}");
    }

    #[test]
    fn an_edit_that_would_read_as_something_else_is_refused() {
        for text in ["?", "k: !!str\n", "? k\nb: 1\n"] {
            let document = Document::parse(text).unwrap();
            assert_eq!(document.set(&document.root, "k", "new", None), None);
        }
    }

    #[test]
    fn a_scalar_keeps_its_quotes_and_its_block() {
        let text = "a: 'x'\nb: |\n  x\n  x\nc: [x, y]\n";
        let document = Document::parse(text).unwrap();
        let old = document
            .root
            .scalars()
            .into_iter()
            .filter(|node| node.text().unwrap().contains('x'));
        let values = Vec::from_iter(old.map(|node| (node, "LS0t+=".to_owned().into())));
        assert_eq!(
            *document.replace(&values).unwrap(),
            "a: \"LS0t+=\"\nb: |\n  LS0t+=\nc: [LS0t+=, y]\n"
        );
    }
}
