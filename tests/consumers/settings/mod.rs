//! The catalog classifies every setting that the real programs show.

mod lists;
mod real;

use serde_json::{Value, json};

use crate::sandbox::Sandbox;
use real::Installed;

/// The settings that `verify` does not know or takes for misspellings, on a node with this program's unit and files.
fn not_understood(program: Installed, arguments: &str, files: &[(&str, String)]) -> Vec<String> {
    let (sandbox, name) = (Sandbox::empty(), program.name);
    sandbox.write(
        &format!("node/etc/systemd/system/{name}.service"),
        format!(
            "[Service]\nEnvironmentFile=-/etc/variables\nExecStart=/usr/bin/{name} {arguments}\n"
        ),
    );
    for (path, content) in files {
        sandbox.write(&format!("node{path}"), content);
    }
    let report = sandbox.json("verify node");
    let findings = report["findings"].as_array().unwrap().iter();
    let is_about_a_name = |finding: &&Value| IDS.iter().any(|id| finding["id"] == *id);
    let setting = |finding: &Value| finding["setting"]["name"].as_str().unwrap().to_owned();
    findings.filter(is_about_a_name).map(setting).collect()
}

const IDS: [&str; 3] = ["not-understood", "setting-wrong-name", "setting-misplaced"];

/// The flags in the program's help and an invented one.
fn flags_and_one_more(program: Installed) -> impl Iterator<Item = String> {
    let names = program.flags().into_iter().map(|flag| flag.name);
    names.chain(["invented-here".to_owned()])
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn every_flag_in_the_help_is_known() {
    for program in real::all() {
        let flags = Vec::from_iter(flags_and_one_more(program).map(|name| format!("--{name}=1")));
        let unknown = not_understood(program, &flags.join(" "), &[]);
        assert_eq!(unknown, ["--invented-here"], "{program:?}");
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn the_variable_of_every_etcd_flag_is_known() {
    for etcd in real::etcds() {
        let line = |flag: String| format!("ETCD_{}=1\n", flag.to_uppercase().replace('-', "_"));
        let file = (
            "/etc/variables",
            flags_and_one_more(etcd).map(line).collect(),
        );
        let unknown = not_understood(etcd, "", &[file]);
        assert_eq!(unknown, ["ETCD_INVENTED_HERE"], "{etcd:?}");
    }
}

/// A key without a value counts as not set, so each gets one.
fn fill(value: &mut Value) {
    match value {
        Value::Object(map) if !map.is_empty() => map.values_mut().for_each(fill),
        Value::Array(items) if !items.is_empty() => items.iter_mut().for_each(fill),
        Value::String(text) if !text.is_empty() => {}
        _ => *value = json!("1"),
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn every_key_of_a_default_configuration_is_known() {
    let mut checked = 0;
    for program in real::components() {
        for mut configuration in program.default_configurations() {
            fill(&mut configuration);
            configuration["inventedHere"] = json!(true);
            let file = ("/etc/settings.json", format!("{configuration:#}"));
            let unknown = not_understood(program, "--config=/etc/settings.json", &[file]);
            assert_eq!(unknown, ["inventedHere"], "{program:?}");
            checked += 1;
        }
    }
    assert_eq!(checked, 8);
}
