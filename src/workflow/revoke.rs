//! `revoke`: what the ledger says that a holder was ever given goes on the CA's list.

use std::collections::BTreeSet;

use super::{Context, Outcome, Workspace};
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::catalogue::issuing::REVOCATION_UNENFORCED;
use crate::names::{CaName, Holder, Role, counted, day, listed};
use crate::project::Project;
use crate::reconcile::{LedgerEntry, Runbook, Stage, read_ledger};
use crate::x509::Serial;

pub struct Request {
    pub holders: Vec<Holder>,
    pub serials: Vec<Serial>,
    /// The CA of serials that the ledger lacks, such as those from before an adoption.
    pub ca: Option<String>,
}

pub fn revoke(context: &Context, request: &Request, dry_run: bool) -> Result<Outcome> {
    let mut workspace = Workspace::open(context, dry_run)?;
    let project = workspace.issued_project(context)?;
    let ledger = read_ledger(workspace.store())?;
    if let Some(unknown) = request
        .holders
        .iter()
        .find(|holder| ledger.iter().all(|entry| entry.holder != **holder))
    {
        let known: BTreeSet<&str> = ledger
            .iter()
            .filter(|entry| entry.holder.node().is_some() == unknown.node().is_some())
            .map(|entry| entry.holder.name())
            .collect();
        let error = Error::unknown(
            if unknown.node().is_some() {
                "node"
            } else {
                "user"
            },
            unknown.name(),
            known,
        );
        return Err(Error {
            cause: format!("{}: the ledger has no certificate of it", error.cause),
            ..error
        });
    }
    let is_meant = |entry: &&LedgerEntry| {
        request.holders.contains(&entry.holder) && entry.not_after > context.now
            || request.serials.contains(&entry.serial)
    };
    let entries: Vec<&LedgerEntry> = ledger.iter().filter(is_meant).collect();
    let mut revoked: Vec<(Serial, CaName)> = entries
        .iter()
        .map(|entry| (entry.serial.clone(), entry.ca.clone()))
        .collect();
    for serial in request
        .serials
        .iter()
        .filter(|serial| entries.iter().all(|entry| entry.serial != **serial))
    {
        let name = request.ca.as_deref().ok_or_else(|| {
            Error::new(format!("the ledger has no serial {serial}"))
                .help("if another tool issued it, name its CA with --ca")
        })?;
        let authority = workspace.authorities.named(name)?;
        authority.certificate()?;
        revoked.push((serial.clone(), authority.name.clone()));
    }

    let revocations = workspace.authorities.change_revocations();
    revocations.held.extend(request.holders.iter().cloned());
    revoked
        .iter()
        .for_each(|(serial, ca)| revocations.revoke(serial.clone(), ca.clone(), context.now));
    let mut runbook = Runbook::default();
    if let Some(project) = &project {
        request
            .holders
            .iter()
            .for_each(|holder| add_steps(&mut runbook, project, holder));
    }
    let is_adopted = project
        .as_ref()
        .is_some_and(|project| project.state.adopted);
    if is_adopted && revoked.iter().any(|(_, ca)| *ca == CaName::ETCD) {
        let text = "If etcd starts from another tool's manifest or env file, set its client-crl-file and peer-crl-file to pki/etcd/ca.crl: only kpki's etcd.env names the list.";
        runbook.add_manual(Stage::BeforeRestart, "etcd-crl-flags", text);
    }
    let mut outcome = workspace.settle(context, project.as_ref(), runbook)?;
    let of_etcd = revoked.iter().filter(|(_, ca)| *ca == CaName::ETCD).count();
    let enforced = if of_etcd > 0 {
        format!(" etcd refuses {of_etcd} of them once it has the list.")
    } else {
        String::new()
    };
    outcome.news.push(format!(
        "Revoked {}.{enforced}",
        counted(revoked.len(), "certificate")
    ));
    if is_adopted && request.holders.iter().any(|holder| holder.node().is_some()) {
        let finding = Finding::new(
            &REVOCATION_UNENFORCED,
            "what was issued before the adoption",
            "is not in the ledger, and keeps working",
        );
        outcome.findings.push(finding.fix("revoke each such etcd certificate with --serial and --ca etcd, or run kpki ca rotate start"));
    }
    for ca in revoked
        .iter()
        .map(|(_, ca)| ca)
        .filter(|ca| **ca != CaName::ETCD)
        .collect::<BTreeSet<_>>()
    {
        let of_ca = || entries.iter().filter(|entry| entry.ca == *ca);
        let names: BTreeSet<_> = of_ca().map(|entry| &entry.certificate).collect();
        let subject = if names.is_empty() {
            format!("what the {ca} CA signed")
        } else {
            format!("what the {ca} CA signed ({})", listed(names))
        };
        let until = of_ca()
            .map(|entry| entry.not_after)
            .max()
            .map_or_else(|| "it expires".to_owned(), day);
        let finding = Finding::new(
            &REVOCATION_UNENFORCED,
            subject,
            format!("keeps working until {until}: the API server has no revocation"),
        );
        outcome.findings.push(finding.fix(format!("delete any RBAC binding that names it, and for a node its Node; to end its groups' rights too, run kpki ca rotate start {ca}")));
    }
    Ok(outcome)
}

fn add_steps(runbook: &mut Runbook, project: &Project, holder: &Holder) {
    let Some(node) = project
        .inventory
        .nodes
        .iter()
        .find(|node| Some(&node.name) == holder.node())
    else {
        return;
    };
    let name = &node.name;
    if node.has(Role::Etcd) {
        runbook.add_manual(Stage::BeforeCopy, "etcd-member-remove", format!("Take {name} out of etcd with `etcdctl member remove`, so that the restarts below keep a quorum."));
    }
    if node.has(Role::ControlPlane) {
        runbook.add_manual(Stage::Last, "rotate-everything", format!("{name} held the service-account key and administrators' certificates. If it was stolen, run `kpki ca rotate start`."));
    }
}
