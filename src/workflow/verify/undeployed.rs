//! Compares what the nodes have with their folders in the store.

use std::path::Path;

use crate::error::Result;
use crate::finding::remote::NOT_DEPLOYED;
use crate::finding::{Finding, Repair, Severity};
use crate::host::{Absence, Host};
use crate::location::Location;
use crate::paths::NodePath;
use crate::rules::{CLIENT_CERT_SUPERSEDED, Target};
use crate::ssh::{Client, in_parallel};
use crate::store::Store;

pub fn findings(store: &Store, install_dir: &NodePath, targets: &[Target]) -> Result<Vec<Finding>> {
    let each = |target| of_node(store, install_dir, target);
    let all = in_parallel(targets, Client::USUAL_PARALLEL, each);
    Ok(all.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

/// The store renews the certificate in its kubelet.conf, and a deploy would undo the repair.
pub fn accept_own_renewals(findings: &mut [Finding]) {
    let superseded = findings
        .iter_mut()
        .filter(|it| it.is(&CLIENT_CERT_SUPERSEDED));
    for finding in superseded.filter(|it| it.severity == Severity::Warning) {
        finding.severity = Severity::Note;
        finding.mending = None;
        finding.repair =
            Repair::Manual("Nothing, as long as you deploy what kpki issue renews.".to_owned());
    }
}

fn of_node(store: &Store, install_dir: &NodePath, target: &Target) -> Result<Vec<Finding>> {
    let (source, Some(principal)) = (&target.source, &target.principal) else {
        return Ok(Vec::new());
    };
    let (folder, mut files) = (store.folder(principal)?, Vec::new());
    for path in folder.list()? {
        files.push((folder.read(&path)?, path));
    }
    let findings = source.gather(|| {
        let host = Host::new(source);
        let differing = files.iter().filter_map(|(stored, name)| {
            let (stored, path) = (stored.bytes()?, install_dir.join(name));
            let path = Path::new(path.as_str());
            let found = host.resolve(path);
            let problem = match found.and_then(|(real, kind)| host.read(&real, kind)) {
                Ok(content) if *content.bytes == stored => return None,
                Ok(_) => "differs from the store's".to_owned(),
                Err(Absence::Missing) => "is in the store, and not on the node".to_owned(),
                Err(why) => format!("could not be compared with the store's: {why}"),
            };
            let finding = Finding::new(&NOT_DEPLOYED, name.as_str(), problem).on(&source.name);
            Some(finding.at(Location::file(&host.local(path)?)))
        });
        differing.collect()
    });
    // A node that was lost meanwhile has a finding of its own.
    Ok(source.check().map_or(Vec::new(), |()| findings))
}
