//! No import leads in a circle: the modules keep to the order that docs/development.md gives, and their files to any.

mod imports;

use std::collections::BTreeSet;
use std::fs;
use std::iter::repeat;
use std::path::{Path, PathBuf};

use self::imports::{Path as Module, Source, Sources};

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.to_owned()],
    }
}

#[test]
fn a_module_imports_only_those_that_the_table_lists_before_it() {
    let (_, table) = include_str!("../../../docs/development.md")
        .split_once("| Module |")
        .unwrap();
    let rows = table
        .lines()
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let order: Vec<&str> = rows
        .flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2))
        .collect();
    let position = |module: &str| {
        let position = order.iter().position(|listed| *listed == module);
        position.unwrap_or_else(|| panic!("the table does not list `{module}`"))
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for path in sources(&root) {
        let top = path.strip_prefix(&root).unwrap().iter().next().unwrap();
        let module = top.to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main"].contains(&module) {
            continue;
        }
        for rest in fs::read_to_string(&path).unwrap().split("crate::").skip(1) {
            let mut names = rest.split(|c: char| !c.is_alphanumeric() && c != '_');
            let imported = names.next().unwrap();
            assert!(
                position(imported) <= position(module),
                "{} imports `{imported}`",
                path.display()
            );
        }
    }
}

/// Each import that lies on a circle.
fn circles<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Vec<String> {
    let read = |(file, text): (&str, &str)| {
        let parts = file.trim_end_matches(".rs").split('/');
        let parts = parts.filter(|part| !["lib", "mod"].contains(part));
        let module = ["crate"].into_iter().chain(parts).map(str::to_owned);
        (module.collect(), Source::read(text))
    };
    let sources = Sources(files.into_iter().map(read).collect());
    let imports = sources.imports();
    let leads_to = |start: &Module, goal: &Module| {
        let (mut waiting, mut seen) = (vec![start.clone()], BTreeSet::new());
        while let Some(file) = waiting.pop() {
            // The other test keeps each circle inside one top-level module.
            let is_new =
                |next: &&Module| next.get(1) == goal.get(1) && seen.insert(Module::clone(next));
            waiting.extend(imports[&file].iter().filter(is_new).cloned());
        }
        seen.contains(goal)
    };
    let all = imports
        .iter()
        .flat_map(|(file, imported)| repeat(*file).zip(imported));
    all.filter(|(file, imported)| leads_to(imported, file))
        .map(|(file, imported)| {
            format!(
                "{} imports {}",
                file[1..].join("::"),
                imported[1..].join("::")
            )
        })
        .collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let is_code = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs")
    };
    let read = |path: PathBuf| {
        let file = path.strip_prefix(&root).unwrap().display().to_string();
        (file, fs::read_to_string(path).unwrap())
    };
    let files = Vec::from_iter(sources(&root).into_iter().filter(is_code).map(read));
    let found = circles(files.iter().map(|(file, text)| (&**file, &**text)));
    assert!(
        found.is_empty(),
        "move what these files share into a file of its own:\n{}",
        found.join("\n")
    );
}

#[test]
fn a_circle_is_found_through_a_re_export_and_a_path_in_the_code() {
    let with = |b| {
        circles([
            ("lib.rs", "mod m;"),
            ("m/mod.rs", "mod a;\nmod b;\npub use a::{A, other};"),
            (
                "m/a.rs",
                "use super::b::{self, X};\npub struct A;\nfn other() { b::run() }",
            ),
            ("m/b.rs", b),
        ])
    };
    let circle = ["m::a imports m::b", "m::b imports m::a"];
    assert_eq!(with("use super::A;\nfn run(_: A) {}"), circle);
    assert_eq!(with("fn run() { crate::m::other() }"), circle);
    assert_eq!(with("fn run() {}\nmod tests {\nuse super::A;"), [""; 0]);
}
