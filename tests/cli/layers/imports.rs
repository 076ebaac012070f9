//! Which files each source file imports from. A file imports the items that it names, wherever they are re-exported.
//! `mod`, a bare `pub use` and unit tests import nothing, and neither does a call of a method.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use regex::bytes::Regex;

/// The parts of a path. A module's path starts with `crate`.
pub type Path = Vec<String>;

pub struct Source {
    /// By the name that each `use` brings in.
    uses: BTreeMap<String, Path>,
    /// Without its `use` lines, comments and tests.
    code: String,
}

fn path(text: &str) -> Path {
    text.split("::")
        .map(|part| part.trim().to_owned())
        .collect()
}

/// `a::{b, c::{d, e}}` gives `a::b`, `a::c::d` and `a::c::e`.
fn expand(tree: &str) -> Vec<String> {
    let (mut paths, mut prefixes) = (Vec::new(), vec![""]);
    for piece in tree.split_inclusive(['{', '}', ',']) {
        let text = piece.trim_end_matches(['{', '}', ',']).trim();
        if piece.ends_with('{') {
            prefixes.push(text);
        } else if !text.is_empty() {
            paths.push((prefixes.concat() + text).replace("::self", ""));
        }
        if piece.ends_with('}') {
            prefixes.pop();
        }
    }
    paths
}

impl Source {
    pub fn read(text: &str) -> Self {
        static USE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?m-u)^ *(?:pub\S* )?use ([^;]+);").unwrap());
        let lines = text.lines().take_while(|line| *line != "mod tests {");
        let lines = lines.filter(|line| !line.trim_start().starts_with("//"));
        let text = Vec::from_iter(lines).join("\n");
        let mut uses = BTreeMap::new();
        for found in USE.captures_iter(text.as_bytes()) {
            for one in expand(str::from_utf8(&found[1]).unwrap()) {
                let name = one.rsplit([':', ' ']).next().unwrap().to_owned();
                uses.insert(name, path(one.split(" as ").next().unwrap()));
            }
        }
        let code = String::from_utf8(USE.replace_all(text.as_bytes(), b"").into()).unwrap();
        Self { uses, code }
    }

    /// Every path in its code, and every name that may start one.
    fn paths(&self) -> BTreeSet<Path> {
        let words = self
            .code
            .split(|c: char| !c.is_alphanumeric() && !"_:.".contains(c));
        let words = words
            .flat_map(|word| word.split(".."))
            .filter_map(|word| word.split('.').next());
        let paths = words.map(|word| path(word.trim_end_matches(':')));
        paths
            .filter(|it| it.len() > 1 || self.uses.contains_key(&it[0]))
            .collect()
    }

    /// Rules name each other as data, under `hides` and `logs`, and in any direction.
    fn declares_rule(&self, name: &str) -> bool {
        self.code.contains(&format!("\n    {name} = \""))
    }
}

pub struct Sources(pub BTreeMap<Path, Source>);

impl Sources {
    /// The file that defines what `path` names in `module`.
    fn definer(&self, module: &[String], path: &[String]) -> Option<Path> {
        let (first, rest) = path.split_first()?;
        let (source, child) = (self.0.get(module)?, [module, &path[..1]].concat());
        let is_child = self.0.contains_key(&child);
        // `use log::log` names another crate, and would lead back to itself.
        let used = source
            .uses
            .get(first)
            .filter(|it| is_child || it[0] != *first);
        match (first.as_str(), used) {
            ("crate", _) => self.definer(&path[..1], rest),
            ("super", _) => self.definer(&module[..module.len() - 1], rest),
            ("self", _) => self.definer(module, rest),
            _ if is_child && !rest.is_empty() => self.definer(&child, rest),
            (_, Some(used)) => self.definer(module, &[used, rest].concat()),
            // A module alone is no item, but a function may have the same name.
            (name, None) if is_child && !source.code.contains(&format!("fn {name}(")) => None,
            (name, None) => (!source.declares_rule(name)).then(|| module.to_vec()),
        }
    }

    pub fn imports(&self) -> BTreeMap<&Path, BTreeSet<Path>> {
        let of = |(module, source): (_, &Source)| {
            let module: &Path = module;
            let files = source
                .paths()
                .into_iter()
                .filter_map(|it| self.definer(module, &it));
            (module, files.filter(|file| file != module).collect())
        };
        self.0.iter().map(of).collect()
    }
}
