//! The audit of a store: its ledger, compared with its folders, its record of deliveries and the inventory.

use std::collections::HashSet;
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use rayon::prelude::*;
use time::OffsetDateTime;

use super::issued::{IssuedTo, Records};
use super::{Audit, scan};
use crate::audit::{self, Acceptors, KeyHolders, Limit, TrustedCa};
use crate::error::{Error, Result};
use crate::ledger::{Kept, LedgerEntry, read_lines};
use crate::principal::Principal;
use crate::project::{Project, State};
use crate::wording::counted;
use crate::workflow::pending::pending;
use crate::workflow::{Context, Selection, Workspace};
use crate::x509::private_keys_in;

/// Whatever cannot be read becomes a limit, since who can get in matters most when something is wrong.
pub fn audit(context: &Context, at: OffsetDateTime) -> Result<Audit> {
    context.require_store_or_path("audit")?;
    let workspace = Workspace::open(context, true)?;
    let state = State::load(workspace.store())?;
    let mut audit = Audit {
        subject: (state.cluster.clone()).unwrap_or_else(|| context.store.display().to_string()),
        cas: TrustedCa::all_in(&workspace.authorities),
        ..Audit::default()
    };
    let mut acceptors = audit.add_checks(context, at);
    acceptors.add_store(&workspace.authorities);
    let steps = pending(context, &Selection::default(), false).map(|outcome| outcome.runbook);
    audit.pending = audit.or_limit("the pending work", steps);

    let project = audit.project(&workspace, context)?;
    let plan = (project.as_ref())
        .map(|it| it.plan(&it.all_profiles(), Some(&workspace.authorities)))
        .transpose()?;
    let deliveries = project
        .as_ref()
        .map(|it| workspace.deliveries(it))
        .transpose();
    let deliveries = audit
        .or_limit("the record of deliveries", deliveries)
        .flatten();
    let records = Records {
        workspace: &workspace,
        state: &state,
        listed: plan
            .as_ref()
            .map(|plan| HashSet::from_iter(plan.principals())),
        plan: plan.as_ref(),
        deliveries: deliveries.as_ref(),
        acceptors: &acceptors,
        at,
    };
    audit.add_ledger(&records)?;
    audit.add_keys_of_departed(&records)?;
    audit.add_store_limits(&records);
    Ok(audit)
}

impl Audit {
    fn or_limit<T>(&mut self, what: &str, read: Result<T>) -> Option<T> {
        let limit = |error: Error| {
            let at: String = error.at.iter().map(|at| format!("{at}: ")).collect();
            Limit::Unread(format!("{what} ({at}{})", error.cause))
        };
        read.map_err(|error| self.limits.push(limit(error))).ok()
    }

    /// The findings, the diagram and the keys on nodes. Returns what the folders say that servers accept.
    fn add_checks(&mut self, context: &Context, at: OffsetDateTime) -> Acceptors {
        let what = "the findings, the connections and the keys on nodes";
        let Some((verdict, mut clusters)) = self.or_limit(what, scan(context, &[], at)) else {
            return Acceptors::default();
        };
        self.findings = verdict.checked.findings;
        let Some(scanned) = clusters.pop() else {
            return Acceptors::default();
        };
        self.keys = scanned.keys;
        self.diagrams.push(scanned.diagram);
        scanned.acceptors
    }

    /// By the inventory as it is now, so that a user is gone before the next `issue`. Else as it was last issued from.
    fn project(&mut self, workspace: &Workspace, context: &Context) -> Result<Option<Project>> {
        let current = workspace.issued_project();
        if context.inputs.inventory.is_some() {
            return current;
        }
        let what = "changes to the inventory since it was last issued from";
        Ok(self
            .or_limit(what, current)
            .or_else(|| self.or_limit("the inventory", Project::as_issued(workspace.store())))
            .flatten())
    }

    fn add_ledger(&mut self, records: &Records<'_>) -> Result<()> {
        let store = records.workspace.store();
        let (lines, damage): (Vec<_>, Vec<_>) = read_lines(store)?.into_iter().partition_result();
        let damaged = damage.len();
        let first = damage.into_iter().next();
        (self.limits).extend(first.map(|first| Limit::LedgerDamaged(damaged, first)));
        let mut by_principal: IndexMap<Principal, Vec<(usize, LedgerEntry)>> = IndexMap::new();
        let (adopted, lines): (Vec<_>, Vec<_>) = lines
            .into_iter()
            .partition(|line| line.kept == Kept::Adopted);
        let serials = HashSet::from_iter(adopted.iter().map(|line| line.serial.clone()));
        let once = lines
            .into_iter()
            .unique_by(|line| (line.ca.clone(), line.serial.clone()));
        for (position, line) in once.enumerate() {
            if let Some(holder) = line.principal.clone() {
                by_principal
                    .entry(holder)
                    .or_default()
                    .push((position, line));
            }
        }
        for principal in store.principals()? {
            by_principal.entry(principal).or_default();
        }
        let issued = Vec::from_iter(by_principal).into_par_iter();
        let issued =
            issued.map(|(principal, lines)| IssuedTo::read(records, principal, lines, &serials));
        self.add_issued(issued.collect::<Result<_>>()?);
        self.add_adopted(records, adopted);
        Ok(())
    }

    fn add_adopted(&mut self, records: &Records<'_>, lines: Vec<LedgerEntry>) {
        let mut copies: IndexMap<_, Vec<LedgerEntry>> = IndexMap::new();
        let once = |line: &LedgerEntry| (line.principal.clone(), line.certificate_id());
        for line in lines.into_iter().unique_by(once) {
            copies.entry(line.certificate_id()).or_default().push(line);
        }
        (self.credentials).extend(copies.into_values().map(|lines| records.adopted(lines)));
    }

    fn add_issued(&mut self, issued: Vec<IssuedTo>) {
        let unrecorded = issued.iter().map(|one| one.unrecorded).sum();
        (self.limits).extend((unrecorded > 0).then_some(Limit::LedgerIncomplete(unrecorded)));
        let unsure = issued.iter().filter(|it| it.is_delivery_unknown);
        let unsure = Vec::from_iter(unsure.map(|it| it.principal.to_string()));
        (self.limits).extend((!unsure.is_empty()).then_some(Limit::DeliveryUnknown(unsure)));
        let (mut credentials, mut unreadable) = (Vec::new(), Vec::new());
        for one in issued {
            credentials.extend(one.credentials);
            unreadable.extend(one.unreadable);
        }
        let what = format!("{} in the store", counted(unreadable.len(), "file"));
        self.or_limit(&what, unreadable.into_iter().next().map_or(Ok(()), Err));
        credentials.sort_by_key(|(position, _)| *position);
        self.credentials = credentials.into_iter().map(|(_, one)| one).collect();
    }

    /// `verify` reads no folder of a node that is revoked or gone, and such a node keeps what it was given.
    fn add_keys_of_departed(&mut self, records: &Records<'_>) -> Result<()> {
        let (store, authorities) = (records.workspace.store(), &records.workspace.authorities);
        let mut departed = store.principals()?;
        departed.retain(|one| !records.is_listed(one) || authorities.is_revoked(one));
        for principal in departed {
            let mut found = Vec::new();
            let mut search = |path: &Path, bytes: &[u8]| {
                found.extend(
                    private_keys_in(bytes)
                        .into_iter()
                        .map(|key| (key, path.to_owned())),
                );
            };
            // A folder that cannot be read is a limit already.
            let _ = store
                .folder(&principal)
                .map(|folder| folder.read_all(&mut search));
            for (key, path) in found {
                let mut all = authorities.iter();
                if let Some(owner) = all.find(|it| it.public_keys().contains(&key)) {
                    let holders = self.holders_of(owner.name.as_str());
                    holders.nodes.insert(principal.to_string());
                    let path = store.path_of(&principal).join(path);
                    holders.paths.insert(path.display().to_string());
                }
            }
        }
        Ok(())
    }

    fn holders_of(&mut self, authority: &str) -> &mut KeyHolders {
        match self.keys.iter().position(|it| it.authority == authority) {
            Some(position) => &mut self.keys[position],
            None => self.keys.push_mut(KeyHolders::of(authority)),
        }
    }

    fn add_store_limits(
        &mut self,
        Records {
            workspace, state, ..
        }: &Records<'_>,
    ) {
        let unexplained = self
            .credentials
            .iter()
            .filter(|one| one.is_valid() && one.issuance.is_none())
            .filter(|one| !one.states.contains(&audit::State::Adopted))
            .count();
        let has_work = self.pending.as_ref().is_none_or(|steps| !steps.is_empty());
        let retired = workspace
            .authorities
            .cas()
            .filter(|ca| has_work && !ca.retired.is_empty());
        let retired = Vec::from_iter(retired.map(|ca| ca.name.to_string()));
        let limits = [
            state.adopted.then_some(Limit::Adopted),
            state.ledger_gap.map(Limit::LedgerGap),
            (unexplained > 0).then_some(Limit::OldLines(unexplained)),
            (!retired.is_empty()).then_some(Limit::RetiredOnNodes(retired)),
            Some(Limit::OutsideLedger),
        ];
        self.limits.extend(limits.into_iter().flatten());
    }
}
