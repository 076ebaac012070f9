//! The targets whose input is a folder of files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::write::GzEncoder;

use super::scratch::{Scratch, options};
use super::texts::plan_all;
use crate::catalog::Catalog;
use crate::error::Result;
use crate::inventory;
use crate::profile::Sources;
use crate::report;
use crate::store::NodeFolder;
use crate::workflow::repair::{Progress, Repaired};
use crate::workflow::{self, Context, Selection};

/// Every inventory format, with Ansible's variable files and templates.
pub fn inventory(bytes: &[u8], scratch: &Scratch) {
    scratch.unpack(&scratch.files(bytes, "hosts"));
    if let Ok((draft, _)) = inventory::read(&scratch.input.join("hosts")) {
        plan_all(draft, &Sources::new());
    }
}

/// Units, env files, flags, manifests and distributions' files, through every rule, `import` and a dry `repair`.
pub fn node(bytes: &[u8], scratch: &Scratch) {
    let mut files = scratch.files(bytes, "config.yaml");
    for (_, content) in files
        .iter_mut()
        .filter(|(path, _)| path.ends_with("packed"))
    {
        *content = packed(content).expect("memory can be written");
    }
    scratch.unpack(&files);
    let (context, paths) = (scratch.without_store(), [scratch.input.clone()]);
    verify(&context, &paths);
    let _ = workflow::import::import(&context, &paths, false);
    let path = scratch.input.to_string_lossy();
    let request = options(&[&path, "--replace-address=192.0.2.11=192.0.2.12"]);
    if let Ok(repaired) = workflow::repair::repair(&context, &request, &Silent) {
        report::repair::changes(&repaired);
        report::repair::rest(&repaired);
    }
}

/// As k0s packs a kubeconfig into a join token. A fuzzer would not find the checksum.
fn packed(content: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut encoder = GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(content)?;
    Ok(BASE64_STANDARD.encode(encoder.finish()?).into())
}

struct Silent;

impl Progress for Silent {
    fn written(&self, _: &Repaired) -> Result<()> {
        Ok(())
    }

    fn step(&self, _: &str) {}
}

/// A site's own programs and distributions, and a node in `node/` that is verified by them.
pub fn catalog(bytes: &[u8], scratch: &Scratch) {
    let mut files = scratch.files(bytes, "programs/own.yaml");
    for (path, _) in files
        .iter_mut()
        .filter(|(path, _)| !path.starts_with("node"))
    {
        *path = Path::new("catalog").join(&path);
    }
    scratch.unpack(&files);
    if let Ok(catalog) = Catalog::load(Some(&scratch.input.join("catalog"))) {
        let context = Context {
            catalog,
            ..scratch.without_store()
        };
        verify(&context, &[scratch.input.join("node")]);
    }
}

/// Files that take the place of a store's own, under the commands that only read it.
pub fn store(bytes: &[u8], scratch: &Scratch) {
    let context = &scratch.context;
    let mut replaced = Vec::new();
    for (path, content) in scratch.files(bytes, ".kpki/state.json") {
        let path = context.store.join(path);
        let old = fs::read(&path).ok();
        if fs::write(&path, content).is_ok() {
            replaced.push((path, old));
        }
    }
    if let Ok(outcome) = workflow::pending::pending(context, &Selection::default(), false) {
        report::outcome::whole_runbook(&outcome);
    }
    audit(context);
    verify(context, &[]);
    for (path, old) in replaced.into_iter().rev() {
        let restored = old.map_or_else(|| fs::remove_file(&path), |old| fs::write(&path, old));
        restored.expect("it was just written");
    }
}

/// A repair's journals and notes, beside the files that they name.
pub fn journal(bytes: &[u8], scratch: &Scratch) {
    scratch.unpack(&scratch.files(bytes, ".kpki-repair/1/journal.json"));
    let folder = NodeFolder::lock(&scratch.input).expect("nothing else uses it");
    let _ = (folder.unrestarted(), folder.interrupted());
    for id in folder.backup_ids().unwrap_or_default() {
        if let Ok(Some(journal)) = folder.journal(id) {
            let changes = folder.reversal(&journal).unwrap_or_default();
            let leaves = |path: &Path| path.is_absolute() || path.iter().any(|part| part == "..");
            assert!(!changes.iter().any(|change| leaves(&change.path)));
        }
    }
}

fn verify(context: &Context, paths: &[PathBuf]) {
    let request = workflow::verify::Request {
        paths: paths.to_vec(),
        deployed: false,
        node: None,
        at: context.now,
        expiring: None,
    };
    if let Ok(verdict) = workflow::verify::verify(context, &request) {
        report::verdict::text(&verdict);
    }
}

fn audit(context: &Context) {
    let request = workflow::audit::Request {
        paths: Vec::new(),
        at: context.now,
        filter: Default::default(),
    };
    if let Ok(audit) = workflow::audit::audit(context, &request) {
        let view = report::audit::View {
            audit: &audit,
            at: context.now,
            shows_all: true,
            context,
        };
        report::audit::text(view);
        report::audit::html(view);
    }
}
