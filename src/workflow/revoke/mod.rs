//! `revoke`: every certificate that a principal was ever given goes on its CA's CRL.

mod selection;

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use time::OffsetDateTime;

use self::selection::{Selection, Selector, precedence};
use super::{Context, Outcome, Workspace};
use crate::authority::{Authorities, Ca, Revocations};
use crate::catalog::ProgramId;
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::issuing::REVOCATION_UNENFORCED;
use crate::identity::CaName;
use crate::ledger::{Kept, LedgerEntry, read_ledger};
use crate::principal::{NodeName, Principal, Role, UserName, WorkloadName};
use crate::project::{Project, State};
use crate::rules::MASTERS;
use crate::runbook::{Runbook, Task};
use crate::wording::{counted, day, listed};
use crate::x509::Serial;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("what").required(true).multiple(true)))]
pub struct Request {
    /// A node; may be repeated
    #[arg(long, value_name = "NAME", group = "what")]
    node: Vec<NodeName>,
    /// A user; may be repeated
    #[arg(long, value_name = "NAME", group = "what")]
    user: Vec<UserName>,
    /// A workload; may be repeated
    #[arg(long, value_name = "NAMESPACE/NAME", group = "what")]
    workload: Vec<WorkloadName>,
    /// A certificate's serial number, in hexadecimal; may be repeated
    #[arg(long, value_name = "HEX", group = "what")]
    serial: Vec<Serial>,
    /// The CA of a serial number that is not in the ledger, such as one from before an adoption
    #[arg(long, value_name = "NAME", requires = "serial")]
    ca: Option<String>,
}

impl Request {
    pub(super) fn of(principals: &[Principal]) -> Self {
        let all = || principals.iter();
        Self {
            node: all().filter_map(Principal::node).cloned().collect(),
            user: all().filter_map(Principal::user).cloned().collect(),
            workload: all().filter_map(Principal::workload).cloned().collect(),
            serial: Vec::new(),
            ca: None,
        }
    }
}

pub fn revoke(context: &Context, request: &Request) -> Result<Outcome> {
    let nodes = request.node.iter().cloned().map(Principal::Node);
    let users = request.user.iter().cloned().map(Principal::User);
    let workloads = request.workload.iter().cloned().map(Principal::Workload);
    let principals: Vec<Principal> = nodes.chain(users).chain(workloads).collect();
    let mut workspace = Workspace::open(context, context.dry_run)?;
    let project = workspace.issued_project()?;
    let lines = read_ledger(workspace.store())?;
    let ledger = lines.iter().sorted_by_key(|entry| precedence(entry));
    let ledger = BTreeMap::from_iter(ledger.map(|entry| (entry.serial.clone(), entry.clone())));
    let plan = project.as_ref().map(|it| workspace.issued_plan(it));
    let plan = plan.transpose()?;
    let mut selector = Selector {
        workspace: &workspace,
        plan: plan.as_ref(),
        lines: &lines,
        ledger: &ledger,
        selection: Selection::default(),
    };
    selector.add_principals(&principals.iter().collect())?;
    selector.add_serials(&request.serial, request.ca.as_deref())?;
    let mut selection = selector.selection;
    let warnings = std::mem::take(&mut selection.findings);

    let revocations = workspace.authorities.revocations_mut();
    revocations.principals.extend(principals.iter().cloned());
    update_serials(revocations, &selection, &ledger, context.now);
    add_to_ledger(&mut workspace, &selection.unrecorded)?;

    let cas = || selection.serials().map(|(_, ca)| ca);
    let of_etcd = cas().filter(|ca| **ca == CaName::ETCD).count();
    let tasks = (project.as_ref()).map(|project| tasks(project, &principals, of_etcd > 0));
    let mut tasks = tasks.unwrap_or_default();
    for entry in selection.entries.values() {
        if let (Kept::Kubelet, Some(node)) = (entry.kept, &entry.principal)
            && !workspace.authorities.is_revoked(node)
        {
            tasks.add(Task::KubeletCache, node);
            tasks.add(Task::Restart(ProgramId::KUBELET), node);
        }
    }
    let mut outcome = workspace.settle(project.as_ref(), tasks.into())?;
    let mut summary = format!("Revoked {}.", counted(cas().count(), "certificate"));
    if of_etcd > 0 {
        summary += &format!(" etcd refuses {of_etcd} of them once it has the CRL.");
    }
    outcome.say(summary);
    outcome.findings.extend(warnings);
    if let Some(notice) = shared_with_others(&lines, &selection, &principals) {
        outcome.say(notice);
    }
    let state = State::load(workspace.store())?;
    let unlisted = beyond_ledger(&state, &workspace.authorities, &principals);
    outcome.findings.extend(unlisted);
    outcome.findings.extend(unenforced(&selection));
    Ok(outcome)
}

/// Some installers give one etcd certificate to several nodes.
fn shared_with_others(
    lines: &[LedgerEntry],
    selection: &Selection,
    principals: &[Principal],
) -> Option<String> {
    let is_cut_off = |line: &&LedgerEntry| {
        let revoked = selection.entries.get(&line.serial);
        line.kept == Kept::Adopted
            && line.ca == CaName::ETCD
            && revoked.is_some_and(|it| it.ca == line.ca)
    };
    let holders = lines.iter().filter(is_cut_off).flat_map(|it| &it.principal);
    let others = listed(holders.filter(|it| !principals.contains(it)).unique());
    (!others.is_empty()).then(|| format!("At the adoption, {others} had some of these etcd certificates. A program there that still uses one is refused too, so give it its new files first."))
}

/// Warns of certificates that these principals may have, and that no record lists.
fn beyond_ledger(
    state: &State,
    authorities: &Authorities,
    principals: &[Principal],
) -> Vec<Finding> {
    let mut periods = Vec::new();
    if state.adopted && principals.iter().any(|each| each.node().is_some()) {
        periods.push("the adoption, unless init recorded it,".to_owned());
    }
    let gap = state.ledger_gap.filter(|gap| {
        let mut trusted = authorities.cas().flat_map(Ca::trusted);
        !principals.is_empty() && trusted.any(|ca| ca.not_before() <= *gap)
    });
    periods.extend(gap.map(|gap| format!("the ledger's loss, which was found on {},", day(gap))));
    let warn = |period| {
        let subject = format!("what was issued before {period}");
        let problem = "is not in the ledger, and keeps working";
        Finding::new(&REVOCATION_UNENFORCED, subject, problem)
        .fix("Revoke each such etcd certificate with --serial and --ca etcd, or run kpki ca rotate start.")
    };
    periods.into_iter().map(warn).collect()
}

/// Warns of each CA whose CRL no program reads.
fn unenforced(selection: &Selection) -> Vec<Finding> {
    let cas = selection.serials().map(|(_, ca)| ca);
    let cas: BTreeSet<&CaName> = cas.filter(|ca| **ca != CaName::ETCD).collect();
    let warn = |ca: &CaName| {
        let of_ca = || selection.entries.values().filter(|entry| entry.ca == *ca);
        let name = |entry: &LedgerEntry| match entry.principal.as_ref().and_then(Principal::user) {
            Some(user) => user.to_string(),
            None => entry.certificate.to_string(),
        };
        let names: BTreeSet<_> = of_ca().map(name).collect();
        let mut subject = format!("what the {ca} CA signed");
        if !names.is_empty() {
            subject += &format!(" ({})", listed(names));
        }
        let until = of_ca().map(|entry| entry.not_after).max();
        let until = until.map_or_else(|| "it expires".to_owned(), day);
        let is_workloads =
            |entry: &LedgerEntry| matches!(entry.principal, Some(Principal::Workload(_)));
        if of_ca().next().is_some() && of_ca().all(is_workloads) {
            let problem = format!("keeps working until {until}: Kubernetes reads no CRL");
            return Finding::new(&REVOCATION_UNENFORCED, subject, problem).fix(format!(
                "If the key has leaked, give the workload a new one with kpki rotate and its --workload, and then run kpki ca rotate run {ca}."
            ));
        }
        let problem = format!("keeps working until {until}: the API server has no revocation");
        let mut groups = of_ca()
            .flat_map(|entry| &entry.content)
            .flat_map(|it| &it.groups);
        if groups.any(|group| group == MASTERS) {
            return Finding::new(&REVOCATION_UNENFORCED, subject, problem).fix(format!(
                "No change to RBAC limits the group system:masters, so run kpki ca rotate run {ca}."
            ));
        }
        Finding::new(&REVOCATION_UNENFORCED, subject, problem)
        .fix(format!("Delete any RBAC binding that names it, and its Node object if it is a node. To withdraw the rights of its groups too, run kpki ca rotate start {ca}."))
    };
    cas.into_iter().map(warn).collect()
}

/// Only a CRL that gains a serial loses its expired ones, so expiry alone never calls for a restart of etcd.
fn update_serials(
    revocations: &mut Revocations,
    selection: &Selection,
    ledger: &BTreeMap<Serial, LedgerEntry>,
    now: OffsetDateTime,
) {
    let describe = |revocations: &mut Revocations, entries: &BTreeMap<Serial, LedgerEntry>| {
        for (serial, entry) in entries {
            if entry.is_revoked(revocations) {
                revocations.describe(serial, entry.not_after, entry.key.as_deref());
            }
        }
    };
    let growing: BTreeSet<&CaName> = selection
        .serials()
        .filter(|(serial, _)| !revocations.serials.contains_key(serial))
        .map(|(_, ca)| ca)
        .collect();
    describe(revocations, ledger);
    revocations.drop_expired(&growing, now);
    for (serial, ca) in selection.serials() {
        revocations.revoke(serial.clone(), ca.clone(), now);
    }
    describe(revocations, &selection.entries);
}

/// Commits the entries with the new CRLs, before any folder loses the certificates that they come from.
fn add_to_ledger(workspace: &mut Workspace, entries: &[LedgerEntry]) -> Result<()> {
    let context = workspace.context;
    if entries.is_empty() || context.dry_run {
        return Ok(());
    }
    let authorities = &mut workspace.authorities;
    authorities.renew_crls(context.now, &context.secrets)?;
    workspace
        .commit(|transaction| (entries.iter()).try_for_each(|entry| entry.append_to(transaction)))
}

fn tasks(project: &Project, principals: &[Principal], has_etcd_serial: bool) -> Runbook {
    let mut runbook = Runbook::default();
    for principal in principals {
        let mut nodes = project.inventory.nodes.iter();
        let node = nodes.find(|node| Some(&node.name) == principal.node());
        if node.is_some_and(|node| node.has(Role::Etcd)) {
            runbook.add(Task::EtcdMemberEvict, principal);
        }
        if node.is_some_and(|node| node.has(Role::ControlPlane)) {
            runbook.add(Task::RotateEverything, principal);
        }
    }
    if project.state.adopted && has_etcd_serial {
        runbook.add_for_cluster(Task::EtcdCrlFlags);
    }
    runbook
}
