//! All that a check may look at.

use std::collections::BTreeMap;
use std::path::Path;

use indexmap::IndexSet;
use time::OffsetDateTime;

use super::plan_faults::PlanFault;
use crate::authority::{Authorities, Ca};
use crate::catalog::{Catalog, ProgramId};
use crate::drift::Comparison;
use crate::error::Error;
use crate::identity::{CaName, ProfileName};
use crate::lifetime::Lifetime;
use crate::place::Fault;
use crate::plan::Plan;
use crate::scan::{Config, File, NodeFacts, ReadFault, Server};
use crate::topology::{CheckedNode, Topology, TrustFault};
use crate::x509::Certificate;

/// What is known besides the nodes' files.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub catalog: &'static Catalog,
    /// The time as of which dates are judged.
    pub now: OffsetDateTime,
    pub expiring: Option<Lifetime>,
    pub plan: Option<&'a Plan<'a>>,
    pub authorities: Option<&'a Authorities>,
    /// Whether `approve` has signed a kubelet's certificate that is still valid.
    pub signs_for_kubelets: bool,
    pub scope: Scope<'a>,
}

#[derive(Clone, Copy)]
pub enum Scope<'a> {
    /// Files that any tool may have made.
    Paths,
    /// The store's folders, which must match the plan exactly.
    Store(&'a InStore<'a>),
    /// A store from which nothing was issued.
    EmptyStore(&'a Path),
}

pub struct InStore<'a> {
    pub comparison: Comparison<'a>,
    /// The same with the built-in profiles as they were last issued, if an upgrade has changed them.
    pub earlier: Option<Comparison<'a>>,
    pub ledger_damage: Option<&'a Error>,
}

impl InStore<'_> {
    /// The profiles that the inventory calls for and that were never issued.
    pub fn unissued(&self) -> Vec<&ProfileName> {
        let inputs = &self.comparison.inputs;
        let wanted = inputs
            .plan
            .profiles
            .iter()
            .filter(|one| inputs.plan.calls_for(one));
        let names = wanted.map(|profile| &profile.name);
        names
            .filter(|name| !inputs.profiles.contains(name))
            .collect()
    }
}

impl<'a> Context<'a> {
    pub fn store(&self) -> Option<&'a InStore<'a>> {
        match self.scope {
            Scope::Store(store) => Some(store),
            _ => None,
        }
    }

    /// The CA certificates that the store trusts.
    pub fn stored_cas(&self) -> impl Iterator<Item = &'a Certificate> + use<'a> {
        let cas = self.authorities.into_iter().flat_map(Authorities::cas);
        cas.flat_map(Ca::trusted)
    }

    /// Those of them that it has under this name.
    pub fn stored_as(&self, name: &CaName) -> impl Iterator<Item = &'a Certificate> + use<'a> {
        let ca = self.authorities.and_then(|store| store.ca(name).ok());
        ca.into_iter().flat_map(Ca::trusted)
    }
}

pub struct Cluster<'a> {
    pub context: Context<'a>,
    pub nodes: &'a [CheckedNode<'a>],
    pub topology: Topology<'a>,
    pub read_faults: Vec<&'a Fault<ReadFault>>,
    pub plan_faults: Vec<Fault<PlanFault>>,
    by_program: BTreeMap<&'a ProgramId, Vec<&'a Config>>,
}

impl<'a> Cluster<'a> {
    pub fn new(
        context: Context<'a>,
        nodes: &'a [CheckedNode<'a>],
        plan_faults: Vec<Fault<PlanFault>>,
    ) -> Self {
        let foreign = plan_faults.iter().filter_map(|fault| match fault.cause {
            PlanFault::ForeignCa(_) | PlanFault::ForeignIssuer(_) => fault.place.at.clone(),
            _ => None,
        });
        let (store, inventory) = (context.authorities, context.plan.map(|plan| plan.inventory));
        let mut by_program: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for config in nodes.iter().flat_map(|node| &node.facts.configs) {
            by_program
                .entry(&config.program.id)
                .or_default()
                .push(config);
        }
        Self {
            by_program,
            topology: Topology::resolve(nodes, inventory, store, foreign.collect(), context.now),
            read_faults: nodes.iter().flat_map(|node| &node.facts.faults).collect(),
            context,
            nodes,
            plan_faults,
        }
    }

    pub fn facts(&self) -> impl Iterator<Item = &'a NodeFacts> + use<'a> {
        self.nodes.iter().map(|node| &node.facts)
    }

    pub fn read_faults(&self) -> impl Iterator<Item = &'a Fault<ReadFault>> {
        self.read_faults.iter().copied()
    }

    pub fn files(&self) -> impl Iterator<Item = &'a File> + use<'a> {
        self.facts().flat_map(|facts| &facts.files)
    }

    /// Each CA certificate in any file, once.
    pub fn cas(&self) -> impl Iterator<Item = &'a Certificate> + use<'a> {
        let mut cas = IndexSet::new();
        for ca in self.files().flat_map(|file| &file.certificates) {
            // Most files repeat the last one, and comparing is cheaper than hashing.
            if ca.is_ca() && cas.last() != Some(&ca) {
                cas.insert(ca);
            }
        }
        cas.into_iter()
    }

    pub fn configs(&self) -> impl Iterator<Item = &'a Config> + use<'a> {
        self.facts().flat_map(|facts| &facts.configs)
    }

    pub fn configs_of(&self, program: &ProgramId) -> &[&'a Config] {
        self.by_program.get(program).map_or(&[], Vec::as_slice)
    }

    /// Whether a file is already known to contain another CA than the other nodes have there.
    pub fn has_wrong_ca(&self, file: &File) -> bool {
        self.topology.trust_faults.iter().any(|fault| {
            matches!(fault.cause, TrustFault::DiffersFromTwin(_))
                && fault.place.at.as_ref() == Some(&file.at)
        })
    }

    pub fn servers(&self) -> impl Iterator<Item = &'a Server> + use<'a> {
        self.facts().flat_map(|facts| &facts.servers)
    }
}
