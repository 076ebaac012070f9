//! Any kubeconfig, as client-go reads it. No fault quotes a value that could be a secret.

use std::collections::HashSet;

use base64::Engine;
use itertools::Itertools;
use zeroize::Zeroizing;

use self::FaultKind::{Indent, Invalid, NoContext, NoUser};
use super::BASE64;
use super::indent::{self, Correction, Kind};
use super::separator::{self, Slip};
use super::stray::{self, Continued};
use crate::finding::KubeconfigEdit;
use crate::formats::fields::parse_boolean;
use crate::formats::yaml::{self, Value, Yaml, YamlError};
use crate::wording::quoted;

/// What the current context selects, and everything that is wrong with the file.
#[derive(Default)]
pub struct Kubeconfig {
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// The names of all contexts.
    pub contexts: Vec<String>,
    pub cluster: Option<Cluster>,
    /// If the context names no user, the only one in the file, so that its faults are found too.
    pub user: Option<User>,
    /// The entries that the current context does not use.
    pub other_clusters: Vec<Cluster>,
    pub other_users: Vec<User>,
    pub faults: Vec<Fault>,
}

pub struct Cluster {
    pub name: String,
    pub line: u32,
    pub server: Option<(String, u32)>,
    pub server_name: Option<String>,
    pub ca: Option<Source>,
    /// The line of `insecure-skip-tls-verify: true`.
    pub skips_verification: Option<u32>,
    /// The line of `proxy-url`.
    pub proxy: Option<u32>,
    /// The extension that is meant for a credential plugin.
    pub exec_config: Option<Yaml>,
}

pub struct User {
    pub name: String,
    pub line: u32,
    pub certificate: Option<Source>,
    pub key: Option<Source>,
    /// A token, password or plugin, in words.
    pub other_credential: Option<&'static str>,
    pub holds_secret: bool,
    /// Each with its line.
    pub token: Option<(Zeroizing<String>, u32)>,
    pub token_file: Option<(String, u32)>,
    pub exec: Option<Yaml>,
    /// The line of `as`.
    pub impersonates: Option<u32>,
}

pub enum Source {
    Data {
        bytes: Zeroizing<Vec<u8>>,
        line: u32,
    },
    Path {
        path: String,
        line: u32,
    },
    /// Already reported as a fault.
    Broken,
}

pub struct Fault {
    pub kind: FaultKind,
    pub line: u32,
    pub problem: String,
    pub fix: Option<String>,
    /// The fix, where the file leaves no choice.
    pub edit: Option<KubeconfigEdit>,
}

impl Fault {
    fn mend_with(&mut self, correction: &Correction) {
        let line = correction.line;
        self.fix = Some(match correction.kind {
            Kind::TooDeep => format!("indent line {line} less"),
            Kind::TooShallow => format!("indent line {line} further"),
            Kind::NotSpaces => "indent with plain spaces".to_owned(),
        });
        self.edit = Some(KubeconfigEdit::Reindent);
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Indent,
    Invalid,
    NoContext,
    NoUser,
}

/// Looks only for its keys, so that a kubeconfig that no longer parses is recognised too.
pub fn is_kubeconfig(text: &str) -> bool {
    let has_key = |key: &str| {
        text.lines()
            .any(|line| line.trim_start().starts_with(&format!("{key}:")))
            || text.contains(&format!("\"{key}\":"))
    };
    has_key("clusters") && (has_key("users") || has_key("contexts")) || has_key("current-context")
}

impl Kubeconfig {
    pub fn read(text: &str) -> Self {
        Self::read_context(text, None)
    }

    /// With a name, that context takes the place of the current one.
    pub fn read_context(text: &str, name: Option<&str>) -> Self {
        let mut config = Self::default();
        let mut continued = None;
        if let Some(mut document) = config.parse(text) {
            let has_parsed = config.faults.is_empty();
            continued = stray::cut(&mut document, text);
            config.select(&document, name);
            if has_parsed && !config.faults.is_empty() && indent::misplaced_keys(&document) > 0 {
                config.blame_indentation(text);
            }
        }
        let slip = || separator::find(text, |document| Self::of(document).faults.len());
        if config.faults.is_empty() {
            return config;
        }
        match (slip(), continued) {
            (Some(slip), _) => Self::with_slip(&slip),
            (None, Some(continued)) => Self::with_stray_line(&continued),
            (None, None) => config,
        }
    }

    /// The other faults may follow from this one, and their edits would copy a name that was cut short.
    fn with_stray_line(Continued { key, line }: &Continued) -> Self {
        let problem =
            format!("has a stray line, which YAML reads as the rest of the {key} above it");
        let fix = format!("delete the text that follows line {line}, or give it a key");
        let mut config = Self::default();
        config.fault(Invalid, *line, problem, Some(fix));
        config
    }

    /// Every other fault may follow from this one, and so may be on the wrong line.
    fn with_slip(
        Slip {
            line,
            key,
            has_colon,
            ..
        }: &Slip<'_>,
    ) -> Self {
        let (problem, fix) = match has_colon {
            true => (
                format!("has no space after `{key}:`"),
                "put a space after the colon".to_owned(),
            ),
            false => (
                format!("has no colon after {key}"),
                format!("write `{key}: ` before the value"),
            ),
        };
        let mut config = Self::default();
        config.fault(
            Invalid,
            *line,
            problem,
            Some(format!("{fix} on line {line}")),
        );
        config
    }

    fn of(document: &Yaml) -> Self {
        let mut config = Self::default();
        config.select(document, None);
        config
    }

    fn fault(
        &mut self,
        kind: FaultKind,
        line: u32,
        problem: String,
        fix: Option<String>,
    ) -> &mut Fault {
        self.faults.push_mut(Fault {
            kind,
            line,
            problem,
            fix,
            edit: None,
        })
    }

    fn invalid(&mut self, line: u32, problem: String) {
        self.fault(Invalid, line, problem, None);
    }

    fn parse(&mut self, text: &str) -> Option<Yaml> {
        let error = match yaml::first_document(text) {
            Ok(Some(document)) if matches!(document.value, Value::Map(_)) => return Some(document),
            Ok(_) => {
                self.invalid(1, "is not a YAML mapping".to_owned());
                return None;
            }
            Err(error) => error,
        };
        // The parser often blames another line than the one that has moved.
        let stray = match correct_indentation(text) {
            Some(stray) if stray.kind == Kind::TooDeep => stray,
            other => {
                self.report_unreadable(&error, other.filter(|one| one.is_certain));
                return None;
            }
        };
        let line = stray.line;
        let is_preamble = |line: &str| {
            line.trim().is_empty() || line.starts_with(['#', '-']) && !line.starts_with("- ")
        };
        let problem = match text.lines().take(line as usize - 1).all(is_preamble) {
            true => "has a stray leading space, so clients read the file as empty",
            false => "has a stray leading space, which makes the file invalid YAML",
        };
        let fix = format!("delete the stray space at the start of line {line}");
        self.fault(Indent, line, problem.to_owned(), Some(fix)).edit =
            stray.is_certain.then_some(KubeconfigEdit::Reindent);
        // This way the rest of the file can still be checked.
        Some(stray.document)
    }

    fn report_unreadable(&mut self, error: &YamlError, correction: Option<Correction>) {
        let (line, cause) = match &correction {
            Some(one) if one.kind == Kind::TooShallow => {
                (one.line, "a line is indented too little")
            }
            _ => (error.line, &*error.cause),
        };
        let fault = self.fault(Invalid, line, format!("cannot be read: {cause}"), None);
        if let Some(correction) = correction {
            fault.mend_with(&correction);
        }
    }

    /// A line that has moved by a whole level leaves valid YAML, in which something seems to be missing.
    fn blame_indentation(&mut self, text: &str) {
        let Some(correction) = correct_indentation(text).filter(|one| one.is_certain) else {
            return;
        };
        let left = Self::of(&correction.document).faults;
        for fault in &mut self.faults {
            if left.iter().all(|other| other.kind != fault.kind) {
                fault.mend_with(&correction);
            }
        }
    }

    fn select(&mut self, document: &Yaml, chosen: Option<&str>) {
        for (key, wanted) in [("apiVersion", "v1"), ("kind", "Config")] {
            if let Some((found, line)) = self.text(document, key)
                && found != wanted
            {
                self.invalid(line, format!("does not have `{key}: {wanted}`"));
            }
        }
        let faults_before = self.faults.len();
        let clusters = self.named(document, "cluster");
        let contexts = self.named(document, "context");
        let users = self.named(document, "user");
        let current = self.text(document, "current-context");
        let current = chosen.map(|name| (name, document.line)).or(current);
        // A name that cannot be read must not be reported again as undefined.
        let names_are_valid = self.faults.len() == faults_before;
        let context = find(&contexts, current);
        let cluster_name = context.and_then(|context| self.text(context.body, "cluster"));
        let user_name = context.and_then(|context| self.text(context.body, "user"));
        match context {
            _ if !names_are_valid => {}
            None => self.report_no_context(document, current, &contexts),
            Some(context) => {
                self.check_reference(NoContext, context, "cluster", cluster_name, &clusters);
                self.check_reference(NoUser, context, "user", user_name, &users);
            }
        }
        self.context = context.map(|entry| entry.name.to_owned());
        let namespace = context.and_then(|entry| entry.body.text_at(&["namespace"]));
        self.namespace = namespace.filter(|it| !it.is_empty()).map(str::to_owned);
        self.contexts = contexts.iter().map(|it| it.name.to_owned()).collect();
        (self.cluster, self.other_clusters) = self.read_all(&clusters, cluster_name, Self::cluster);
        (self.user, self.other_users) = self.read_all(&users, user_name, Self::user);
    }

    /// The entry in use, which is the one named or else the only one, and the others.
    fn read_all<T>(
        &mut self,
        entries: &[Named<'_>],
        name: Name<'_>,
        read: fn(&mut Self, &Named<'_>, bool) -> T,
    ) -> (Option<T>, Vec<T>) {
        let chosen = find(entries, name);
        let (mut used, mut others) = (None, Vec::new());
        for entry in entries {
            match chosen.map_or(entries.len() == 1, |chosen| chosen.name == entry.name) {
                true => used = Some(read(self, entry, true)),
                false => others.push(read(self, entry, false)),
            }
        }
        (used, others)
    }

    fn report_no_context(&mut self, document: &Yaml, current: Name<'_>, contexts: &[Named<'_>]) {
        let first = contexts.first().map(|entry| quoted(entry.name));
        let (line, problem, fix) = match current {
            Some((name, line)) => (
                line,
                format!(
                    "has the current-context {}, which it does not define",
                    quoted(name)
                ),
                first.map(|name| format!("set `current-context: {name}`")),
            ),
            None => (
                document.line,
                "has no current-context".to_owned(),
                first.map(|name| format!("add `current-context: {name}`")),
            ),
        };
        self.fault(NoContext, line, problem, fix).edit =
            only_name(contexts).map(KubeconfigEdit::CurrentContext);
    }

    /// The context's `key` must name one of `entries`.
    fn check_reference(
        &mut self,
        kind: FaultKind,
        context: &Named<'_>,
        key: &'static str,
        name: Name<'_>,
        entries: &[Named<'_>],
    ) {
        let problem = match name.map(|(name, _)| quoted(name)) {
            _ if find(entries, name).is_some() => return,
            Some(name) => format!("names the {key} {name}, which it does not define"),
            None => format!("has no {key} in its context {}", quoted(context.name)),
        };
        let line = name.map_or(context.line, |(_, line)| line);
        let first = entries.first().map(|entry| quoted(entry.name));
        let fix = first.map(|name| format!("set `{key}: {name}` in that context"));
        let context = context.name.to_owned();
        let edit = only_name(entries).map(|name| KubeconfigEdit::InContext { context, key, name });
        self.fault(kind, line, problem, fix).edit = edit;
    }

    /// The entries of `clusters`, `contexts` or `users`; `key` is the singular.
    fn named<'a>(&mut self, document: &'a Yaml, key: &str) -> Vec<Named<'a>> {
        let entries = document.get(&[key, "s"].concat()).unwrap_or(&NOTHING);
        if !matches!(entries.value, Value::List(_) | Value::Null) {
            self.invalid(entries.line, format!("has {key}s that are not a list"));
        }
        let (mut seen, mut named) = (HashSet::new(), Vec::new());
        for entry in entries.items() {
            let (line, body) = (entry.line, entry.get(key).unwrap_or(&NOTHING));
            let (name, at) = self.text(entry, "name").unwrap_or(("", line));
            match seen.insert(name) {
                true => named.push(Named { name, line, body }),
                false => self.invalid(at, format!("defines the {key} {} twice", quoted(name))),
            }
        }
        named
    }

    /// A value that is text and not empty, with its line.
    fn text<'a>(&mut self, parent: &'a Yaml, key: &str) -> Name<'a> {
        let yaml = parent.get(key)?;
        let is_retyped = |text: &str| {
            parse_boolean(text).is_some()
                || text.starts_with(|c: char| c.is_ascii_digit()) && text.parse::<f64>().is_ok()
        };
        match &yaml.value {
            Value::Plain(text) if is_retyped(text) => self.invalid(
                yaml.line,
                format!("has a {key} that YAML reads as a number or boolean: it needs quotes"),
            ),
            Value::Null | Value::Plain(_) | Value::Quoted(_) => {}
            _ => self.invalid(yaml.line, format!("has a {key} that is not text")),
        }
        Some((yaml.text().filter(|text| !text.is_empty())?, yaml.line))
    }

    /// Bad base64 is fatal anywhere in the file. A path beside the data is fatal only where it is used.
    fn source(&mut self, parent: &Yaml, key: &str, in_use: bool) -> Option<Source> {
        let data_key = [key, "-data"].concat();
        let path = self.text(parent, key);
        let Some((encoded, line)) = self.text(parent, &data_key) else {
            let (path, line) = path.map(|(path, line)| (path.to_owned(), line))?;
            return Some(Source::Path { path, line });
        };
        if let Some((_, line)) = path.filter(|_| in_use) {
            let fix = Some("keep one of the two".to_owned());
            self.fault(Invalid, line, format!("has both {key} and {data_key}"), fix);
        }
        // Go's decoder skips line ends (encoding/base64, `Decode`).
        let is_wrapped = encoded.contains('\r') || encoded.contains('\n');
        let unwrapped = is_wrapped.then(|| Zeroizing::new(encoded.replace(['\r', '\n'], "")));
        let encoded = unwrapped.as_deref().map_or(encoded, String::as_str);
        let Ok(bytes) = BASE64.decode(encoded).map(Zeroizing::new) else {
            self.invalid(line, format!("has {data_key} that is not valid base64"));
            return Some(Source::Broken);
        };
        Some(Source::Data { bytes, line })
    }

    fn cluster(&mut self, entry: &Named<'_>, in_use: bool) -> Cluster {
        let server = self.text(entry.body, "server");
        let server_name = self.text(entry.body, "tls-server-name");
        let skips = entry.body.get("insecure-skip-tls-verify");
        let skips = skips.filter(|yaml| yaml.text().and_then(parse_boolean) == Some(true));
        let mut extensions = entry.body.list_at(&["extensions"]).iter();
        let for_plugin = extensions
            .find(|it| it.text_at(&["name"]) == Some("client.authentication.k8s.io/exec"));
        Cluster {
            proxy: line_of_text(entry.body, "proxy-url"),
            exec_config: for_plugin.and_then(|it| it.get("extension")).cloned(),
            name: entry.name.to_owned(),
            line: entry.line,
            server: server.map(|(url, line)| (url.to_owned(), line)),
            server_name: server_name.map(|(name, _)| name.to_owned()),
            ca: self.source(entry.body, "certificate-authority", in_use),
            skips_verification: skips.map(|yaml| yaml.line),
        }
    }

    fn user(&mut self, entry: &Named<'_>, in_use: bool) -> User {
        let is_set = |yaml: &Yaml| yaml.value != Value::Null && yaml.text() != Some("");
        let has = |key: &str| entry.body.get(key).is_some_and(is_set);
        let others = [
            ("token", "a token"),
            ("tokenFile", "a token file"),
            ("exec", "an exec plugin"),
            ("auth-provider", "an auth provider"),
            ("password", "a password"),
        ];
        let other = others.into_iter().find(|(key, _)| has(key));
        let text = |key| {
            entry
                .body
                .get(key)
                .filter(|_| has(key))
                .and_then(|it| Some((it.text()?.to_owned(), it.line)))
        };
        let user = User {
            token: text("token").map(|(token, line)| (token.into(), line)),
            token_file: text("tokenFile"),
            exec: entry.body.get("exec").filter(|it| is_set(it)).cloned(),
            impersonates: line_of_text(entry.body, "as"),
            name: entry.name.to_owned(),
            line: entry.line,
            certificate: self.source(entry.body, "client-certificate", in_use),
            key: self.source(entry.body, "client-key", in_use),
            other_credential: other.map(|(_, words)| words),
            holds_secret: has("token") || has("password") || has("client-key-data"),
        };
        let credentials = match (&user.certificate, &user.key, user.other_credential) {
            (Some(_), None, _) if in_use => "a client certificate and no client-key",
            (None, _, None) if in_use => "no client certificate, token or plugin",
            _ => return user,
        };
        let problem = format!("gives the user {} {credentials}", quoted(&user.name));
        self.fault(NoUser, user.line, problem, None);
        user
    }
}

pub(super) fn correct_indentation(text: &str) -> Option<Correction> {
    indent::correct(text, |document| Kubeconfig::of(document).faults.len())
}

fn line_of_text(parent: &Yaml, key: &str) -> Option<u32> {
    let yaml = parent.get(key)?;
    (!yaml.text()?.is_empty()).then_some(yaml.line)
}

fn only_name(entries: &[Named<'_>]) -> Option<String> {
    let only = entries.iter().exactly_one().ok()?;
    Some(only.name.to_owned()).filter(|name| !name.is_empty())
}

/// A name with its line, if it is set.
type Name<'a> = Option<(&'a str, u32)>;

fn find<'a>(entries: &'a [Named<'a>], name: Name<'_>) -> Option<&'a Named<'a>> {
    let (name, _) = name?;
    entries.iter().find(|entry| entry.name == name)
}

static NOTHING: Yaml = Yaml {
    line: 1,
    value: Value::Null,
};

struct Named<'a> {
    name: &'a str,
    line: u32,
    body: &'a Yaml,
}
