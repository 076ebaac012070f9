//! Changes to someone else's kubeconfig. Each gives `None` if the file is not written in a way that allows it.

use base64::Engine;
use zeroize::Zeroizing;

use super::read::correct_indentation;
use super::{BASE64, Kubeconfig};
use crate::finding::KubeconfigEdit;
use crate::formats::text::Text;
use crate::formats::yaml_edit::{Document, Node};

/// How `-----BEGIN` starts in base64.
pub const ENCODED_PEM: &str = "LS0tLS1C";

type Edited = Option<Zeroizing<String>>;

/// What the current context takes from a path or from embedded data.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Ca,
    Certificate,
    Key,
}

impl Field {
    pub fn path_key(self) -> &'static str {
        match self {
            Self::Ca => "certificate-authority",
            Self::Certificate => "client-certificate",
            Self::Key => "client-key",
        }
    }

    pub fn data_key(self) -> String {
        [self.path_key(), "-data"].concat()
    }
}

pub fn apply(text: &str, edit: &KubeconfigEdit) -> Edited {
    match edit {
        KubeconfigEdit::Reindent => {
            Some(correct_indentation(text).filter(|one| one.is_certain)?.text)
        }
        KubeconfigEdit::CurrentContext(name) => {
            let document = Document::parse(text)?;
            document.set(&document.root, "current-context", name, None)
        }
        KubeconfigEdit::InContext { context, key, name } => {
            let document = Document::parse(text)?;
            document.set(named(&document, "context", context)?, key, name, None)
        }
        KubeconfigEdit::DecodeOnce => change_embedded(text, |data| {
            let inner = decode(data.trim()).filter(|inner| inner.starts_with("-----BEGIN"));
            inner.filter(|_| data.starts_with(ENCODED_PEM))
        }),
        KubeconfigEdit::UsePairAt(path) => {
            let point = |text: &str, field: Field| {
                set(text, field, field.path_key(), path, &field.data_key())
            };
            point(&point(text, Field::Certificate)?, Field::Key)
        }
    }
}

/// Puts PEM in place of the field's path or data.
pub fn embed(text: &str, field: Field, pem: &str) -> Edited {
    let data = Zeroizing::new(BASE64.encode(pem));
    set(text, field, &field.data_key(), &data, field.path_key())
}

/// Changes each value that is text in base64, and for which `change` has a new text. A Secret has such values too.
pub fn change_embedded(text: &str, change: impl Fn(&str) -> Edited) -> Edited {
    let document = Document::parse(text)?;
    let changed = document.root.scalars().into_iter().filter_map(|node| {
        let new = change(&decode(node.text()?)?)?;
        Some((node, BASE64.encode(&*new).into()))
    });
    let changed = Vec::from_iter(changed);
    document.replace(&changed).filter(|_| !changed.is_empty())
}

fn decode(data: &str) -> Edited {
    let bytes = Zeroizing::new(
        BASE64
            .decode(&*Zeroizing::new(data.replace(['\r', '\n'], "")))
            .ok()?,
    );
    Some(str::from_utf8(&bytes).ok()?.to_owned().into())
}

fn set(text: &str, field: Field, key: &str, value: &str, instead_of: &str) -> Edited {
    let config = Kubeconfig::read(&Zeroizing::new(Text::decode(text.as_bytes()).ok()?.content));
    let (kind, name) = match field {
        Field::Ca => ("cluster", config.cluster?.name),
        Field::Certificate | Field::Key => ("user", config.user?.name),
    };
    let document = Document::parse(text)?;
    document.set(named(&document, kind, &name)?, key, value, Some(instead_of))
}

/// The body of an entry of `clusters`, `contexts` or `users`; `kind` is the singular.
fn named<'a>(document: &'a Document<'_>, kind: &str, name: &str) -> Option<&'a Node> {
    let mut entries = document.root.get(&[kind, "s"].concat())?.items().iter();
    let has_name = |entry: &&Node| entry.get("name").and_then(Node::text) == Some(name);
    entries.find(has_name)?.get(kind)
}
