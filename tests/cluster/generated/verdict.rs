//! What `verify` says about a copy of the nodes' roots, with no store and no inventory.

use std::process::Command;
use std::{fmt, fs};

use itertools::Itertools;
use serde::Deserialize;

use super::pki::Pki;
use super::render::Launch;
use crate::forge;
use crate::harness::scratch;

#[derive(Clone, Deserialize)]
pub struct Verdict {
    findings: Vec<Finding>,
}

#[derive(Clone, Deserialize)]
pub struct Finding {
    id: String,
    severity: String,
    message: String,
    pub fix: String,
    pub setting: Option<Setting>,
}

#[derive(Clone, Deserialize)]
pub struct Setting {
    pub name: String,
}

/// One node, as `verify` gets it.
pub struct Root<'a> {
    pub node: &'static str,
    pub launches: Vec<&'a Launch>,
    /// Files that are there although none of the launches need name them.
    pub others: Vec<String>,
}

impl Verdict {
    pub fn of(roots: &[Root<'_>], pki: &Pki) -> Self {
        let folder = scratch().join("roots");
        let _ = fs::remove_dir_all(&folder);
        for root in roots {
            for (path, content) in root.files(pki) {
                forge::write(folder.join(root.node).join(&path[1..]), content);
            }
        }
        let output = Command::new(env!("CARGO_BIN_EXE_kpki"))
            .args(["verify", "--output=json"])
            .args(roots.iter().map(|root| root.node))
            .current_dir(folder)
            .output()
            .unwrap();
        let verdict: Self = serde_json::from_slice(&output.stdout)
            .unwrap_or_else(|_| panic!("verify could not run: {output:?}"));
        assert_eq!(
            output.status.code(),
            Some(verdict.has_error().into()),
            "{verdict}"
        );
        verdict
    }

    pub fn errors(&self) -> impl Iterator<Item = &Finding> {
        self.findings
            .iter()
            .filter(|finding| finding.severity == "error")
    }

    pub fn has_error(&self) -> bool {
        self.errors().next().is_some()
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = if self.has_error() { "error" } else { "warning" };
        let findings = self
            .findings
            .iter()
            .filter(|finding| finding.severity == shown);
        let mut lines = findings.map(|found| format!("{shown}[{}] {}", found.id, found.message));
        match lines.join("; ") {
            text if text.is_empty() => f.write_str("no error or warning"),
            text => f.write_str(&text),
        }
    }
}

impl Root<'_> {
    fn files(&self, pki: &Pki) -> Vec<(String, Vec<u8>)> {
        let is_there = |path| {
            self.others.contains(path) || self.launches.iter().any(|launch| launch.names(path))
        };
        let named = pki.files.iter().filter(|(path, _)| is_there(*path));
        let mut files: Vec<_> = named
            .map(|(path, content)| (path.clone(), content.clone()))
            .collect();
        for launch in &self.launches {
            files.extend(launch.document_files(pki));
            files.push(launch.description());
        }
        files.push((
            "/etc/hostname".to_owned(),
            format!("{}\n", self.node).into(),
        ));
        // Without the folder, `verify` would take what is missing there for left out of the copy.
        files.push(("/var/lib/kubelet/cpu_manager_state".to_owned(), Vec::new()));
        files
    }
}
