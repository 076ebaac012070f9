//! Which CA is the right one: for a kubeconfig to trust, and to sign a new certificate.

use itertools::Itertools;

use super::mend::{Action, Outcome};
use super::node::Job;
use super::obstacle::Obstacle;
use super::planner::{Node, Planner};
use super::signers::{Authority, CaKey};
use super::slot::Slot;
use crate::catalog::{Domain, Service};
use crate::location::Location;
use crate::scan::{File, NodeFacts};
use crate::x509::{Signature, verify_chain};

impl<'a> Planner<'a> {
    fn is_sound(&self, file: &File) -> bool {
        let is_in_home = self
            .nodes
            .get(&*file.node)
            .is_some_and(|node| node.is_from_home(file));
        !self.wrong_cas.contains(&file.at) && !is_in_home
    }

    /// The first sound one that `select` gives. The node's own come first, and its files before its kubeconfigs.
    fn first_ca(
        &self,
        node: Node<'a>,
        select: impl Fn(&'a NodeFacts) -> Vec<&'a File>,
    ) -> Option<&'a File> {
        let mut all = [&node.facts].into_iter().chain(self.cluster.facts());
        all.find_map(|facts| {
            select(facts)
                .into_iter()
                .filter(|file| self.is_sound(file))
                .min_by_key(|file| file.is_embedded())
        })
    }

    /// The CAs with which a kubeconfig on this node should verify the API server.
    pub(super) fn api_ca(&self, node: Node<'a>) -> Result<&'a File, Obstacle> {
        let served = self.api_pairs.get_or_init(|| {
            let servers = self
                .cluster
                .servers()
                .filter(|server| server.service() == Service::Api);
            servers
                .filter_map(|server| Some(&server.pair.as_ref()?.chain))
                .collect()
        });
        let verifies = |ca: &&File| {
            let mut chains = served
                .iter()
                .filter_map(|file| file.certificates.split_first());
            chains.all(|(leaf, above)| {
                verify_chain(leaf, above, &ca.certificates, self.cluster.context.now)
                    .root()
                    .is_some()
            })
        };
        let trusted = |facts: &'a NodeFacts| {
            let own = facts
                .trusts()
                .filter(|(service, _)| service.domain() == Domain::Cluster);
            own.map(|(_, file)| file).filter(verifies).collect()
        };
        self.first_ca(node, trusted).ok_or(Obstacle::NoCa)
    }

    /// Mends the CA that a kubeconfig embeds. A CA file is never replaced.
    pub(super) fn stale_ca(&self, node: Node<'a>, at: &Location) -> Option<Outcome> {
        let clients = node
            .facts
            .clients
            .iter()
            .filter(|one| one.kubeconfig.is_some());
        let is_embedded = clients
            .flat_map(|client| &client.ca)
            .any(|ca| ca.is_embedded() && ca.at == *at);
        self.wrong_cas.contains(at).then(|| {
            is_embedded.then_some(()).ok_or(Obstacle::NotALeaf)?;
            node.check_distribution(&at.file, Job::Renew)?;
            let right = self.api_ca(node)?;
            node.check_member(&right.certificates)?;
            node.mend(&at.file, Action::SetCa(right.certificates.clone()))
        })
    }

    /// The CA that the other end trusts, or failing that, this end.
    pub(super) fn issuing_ca(&self, slot: &Slot<'a>) -> Result<Authority, Obstacle> {
        let (node, first) = (slot.node, slot.first());
        let of_peers = |facts: &'a NodeFacts| match first.usages.server {
            // A kubeconfig that no known program reads may be another cluster's.
            true => facts
                .clients
                .iter()
                .filter(|one| one.service() == first.service && one.program.is_some())
                .flat_map(|one| &one.ca)
                .collect(),
            false => facts
                .servers
                .iter()
                .filter(|one| one.service() == first.service)
                .flat_map(|one| &one.client_ca)
                .collect(),
        };
        let own = || {
            slot.uses
                .iter()
                .filter_map(|one| one.own_ca)
                .find(|file| self.is_sound(file))
        };
        let file = self
            .first_ca(node, of_peers)
            .or_else(own)
            .ok_or(Obstacle::NoCa)?;
        let (signers, cas) = (
            self.signers(),
            file.certificates.iter().filter(|one| one.can_be_root()),
        );
        let authorities = cas.map(|ca| signers.authority(signers.later_ca(ca).unwrap_or(ca)));
        let authority = authorities
            .find_or_first(Result::is_ok)
            .unwrap_or(Err(Obstacle::NoCa))?;
        if first.service.domain() == Domain::Cluster {
            node.check_member(std::slice::from_ref(&authority.certificate))?;
        }
        Ok(authority)
    }

    /// Where a CA has signed nothing that is in use, it may be the CA that is wrong, and not the certificates.
    pub(super) fn check_established(
        &self,
        authority: &Authority,
        domain: Domain,
    ) -> Result<(), Obstacle> {
        let ca = &authority.certificate;
        let has_signed = |facts: &NodeFacts| {
            let served = facts
                .served()
                .map(|(server, pair)| (server.service(), pair));
            let mut pairs = served.chain(
                facts
                    .presented()
                    .map(|(client, pair)| (client.service(), pair)),
            );
            pairs.any(|(service, pair)| {
                service.domain() == domain && pair.leaf.signed_by(ca) == Signature::Valid
            })
        };
        // The front proxy's CA signs only one certificate.
        let is_its_own = || {
            let mut trusted = self.cluster.facts().flat_map(NodeFacts::trusts);
            trusted.all(|(service, file)| {
                service.domain() == domain || !file.certificates.contains(ca)
            })
        };
        let is_established = matches!(authority.key, CaKey::Supplied(_))
            || self.cluster.facts().any(has_signed)
            || domain == Domain::FrontProxy && is_its_own();
        is_established.then_some(()).ok_or(Obstacle::UnprovenCa)
    }
}
