//! One thing in a file with its facts, and how it is printed.

use std::fmt::Display;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};

use crate::report::screen::{DIM, Screen};

/// One thing in the file: what it is, and its facts by their JSON names.
pub struct Part {
    kind: &'static str,
    pub(super) title: String,
    facts: Vec<(&'static str, Value)>,
}

impl Part {
    pub(super) fn new(kind: &'static str, title: impl Into<String>) -> Self {
        let (title, facts) = (title.into(), Vec::new());
        Self { kind, title, facts }
    }

    pub(super) fn fact(mut self, name: &'static str, value: impl Serialize) -> Self {
        self.facts.push((name, json!(value)));
        self
    }

    pub(super) fn text(self, name: &'static str, value: impl Display) -> Self {
        self.fact(name, value.to_string())
    }

    pub(super) fn list(self, name: &'static str, items: impl IntoIterator<Item: Display>) -> Self {
        let items: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
        self.fact(name, items)
    }
}

/// `notAfter` as `not after`, and plainer words where there are some.
fn caption(name: &str) -> String {
    match name {
        "sans" => "valid for".to_owned(),
        "notBefore" => "from".to_owned(),
        "notAfter" => "until".to_owned(),
        "caVerifies" => "CA verifies it".to_owned(),
        _ => (name.chars())
            .map(|c| match c.is_ascii_uppercase() {
                true => format!(" {}", c.to_ascii_lowercase()),
                false => c.to_string(),
            })
            .collect(),
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::Bool(true) => "yes".to_owned(),
        Value::Bool(false) => "no".to_owned(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(plain).join(", "),
        other => other.to_string(),
    }
}

pub fn text(parts: &[Part]) -> Screen {
    let mut screen = Screen::default();
    for part in parts {
        screen.gap();
        screen.heading(&part.title);
        let facts = (part.facts.iter()).map(|(name, value)| (caption(name), plain(value)));
        for (caption, text) in facts.filter(|(_, text)| !text.is_empty()) {
            screen.part(DIM, format_args!("  {caption:<18}")).line(text);
        }
    }
    screen
}

pub fn json(parts: &[Part]) -> impl Serialize {
    let one = |part: &Part| {
        let mut item = json!({"kind": part.kind, "description": part.title});
        for (name, value) in &part.facts {
            item[name] = value.clone();
        }
        item
    };
    json!({"items": parts.iter().map(one).collect::<Vec<_>>()})
}
