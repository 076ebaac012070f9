//! Mends that sign a certificate again for the key and the subject that it has.

use itertools::Itertools;

use super::exchange::is_of_worker;
use super::mend::{Action, Outcome, Planned};
use super::node::Job;
use super::obstacle::Obstacle;
use super::planner::{Node, Planner};
use super::signers::Authority;
use crate::invocation::shell_word;
use crate::lifetime::is_expiring;
use crate::rules::MASTERS;
use crate::scan::{File, NodeFacts};
use crate::topology::{CheckedNode, with_nodes};
use crate::x509::{Certificate, SanChanges, Signature};

impl<'a> Planner<'a> {
    pub(super) fn is_due(&self, certificate: &Certificate) -> bool {
        let (context, start, end) = (
            &self.cluster.context,
            certificate.not_before(),
            certificate.not_after(),
        );
        is_expiring(start, end, context.now, context.expiring)
    }

    /// A kubelet renews its own certificate at 70% to 90% of its life (`nextRotationDeadline` in client-go's
    /// util/certificate/certificate_manager.go).
    fn is_left_to_its_program(&self, file: &File, certificate: &Certificate) -> bool {
        let (context, end) = (&self.cluster.context, certificate.not_after());
        context.expiring.is_none()
            && context.catalog.is_rotated(&file.label)
            && (end - context.now) * 10 > end - certificate.not_before()
    }

    pub(super) fn new_dates(&self, node: Node<'a>, file: &File, of_cas: bool) -> Option<Planned> {
        let due = file
            .certificates
            .iter()
            .filter(|one| one.is_ca() == of_cas && self.is_due(one));
        let mend =
            |old: &Certificate| match old.is_ca() || old.can_be_root() && old.is_self_signed() {
                true if self.foreign_leaves.contains(&file.at)
                    || old.subject().organizations().contains(&MASTERS) =>
                {
                    Some(Err(Obstacle::Foreign))
                }
                true => self.is_in_use(old).then(|| self.extension(node, file, old)),
                false if self.is_left_to_its_program(file, old) => None,
                false => Some(self.renewal(node, file, old, SanChanges::default())),
            };
        // A bundle may also have a retired CA, or someone else's.
        let (mends, obstacles): (Vec<_>, Vec<_>) = due.filter_map(mend).partition_result();
        match mends.is_empty() {
            true => obstacles.into_iter().next().map(Err),
            false => Some(Ok(mends)),
        }
    }

    /// Whether a program trusts this CA and has no other, or presents what it signed.
    fn is_in_use(&self, ca: &Certificate) -> bool {
        let is_its = |one: &Certificate| one.public_key() == ca.public_key();
        let has_signed = |one: &Certificate| !is_its(one) && one.signed_by(ca) == Signature::Valid;
        let is_alone = |file: &&File| {
            let mut cas = file
                .certificates
                .iter()
                .filter(|one| one.can_be_root())
                .peekable();
            cas.peek().is_some() && cas.all(is_its)
        };
        let uses_it = |facts: &NodeFacts| {
            let chains = facts.pairs().map(|pair| &pair.chain);
            let signed = chains.filter(|chain| chain.certificates.iter().any(has_signed));
            facts
                .files
                .iter()
                .filter(is_alone)
                .chain(signed)
                .any(|file| facts.may_use(file))
        };
        let mut known = self.cas_in_use.borrow_mut();
        *known
            .entry(ca.clone())
            .or_insert_with(|| self.cluster.facts().any(uses_it))
    }

    fn extension(&self, node: Node<'a>, file: &File, old: &Certificate) -> Outcome {
        node.check_distribution(&file.at.file, Job::RenewCa)?;
        let (later, old) = (self.signers().later_ca(old), old.clone());
        let action = match later.filter(|new| !self.is_due(new)) {
            Some(new) => Action::Substitute {
                old,
                new: new.clone(),
            },
            None => Action::Extend {
                authority: self.signers().authority_of(&old)?,
                old,
            },
        };
        node.mend(&file.at.file, action)
    }

    /// Any account can make its own kubeconfig dial any name. `reasons` counts what needs these names.
    pub(super) fn with_sans(
        &self,
        node: Node<'a>,
        file: &File,
        hosts: &[String],
        reasons: usize,
    ) -> Option<Outcome> {
        let clients = with_nodes(self.cluster.nodes, |facts| &facts.clients);
        let dials =
            clients.flat_map(|(own, client)| client.dials.iter().map(move |dial| (own, dial)));
        let mut dials = dials
            .filter(|(_, dial)| hosts.contains(&dial.host))
            .peekable();
        if reasons == 1
            && dials.peek().is_some()
            && dials.all(|(own, dial)| own.is_in_home(&dial.setting.at.file))
        {
            return Some(Err(Obstacle::DialedByUser(hosts.join(","))));
        }
        let add = hosts
            .iter()
            .map(|host| host.parse().ok())
            .collect::<Option<_>>()?;
        Some(self.renewal(
            node,
            file,
            file.certificates.first()?,
            SanChanges {
                add,
                remove: Vec::new(),
            },
        ))
    }

    pub(super) fn renewal(
        &self,
        node: &CheckedNode<'_>,
        file: &File,
        old: &Certificate,
        mut sans: SanChanges,
    ) -> Outcome {
        let (path, old) = (&file.at.file, old.clone());
        if let [_, ca] = &file.certificates[..]
            && file.is_self_generated(self.cluster.context.catalog)
        {
            let ca = ca.clone();
            return node.mend(path, Action::Regenerate { old, ca, sans });
        }
        let is_for_dates = sans == SanChanges::default();
        let job = if is_for_dates {
            Job::Renew
        } else {
            Job::AddSan
        };
        node.check_distribution(path, job)?;
        self.check_renewable(node, file, &old)?;
        let mut signed = self.supplied.signed.iter().filter(|_| is_for_dates);
        if let Some(new) = signed.find(|new| self.signers().is_renewal(&old, new)) {
            let new = new.clone();
            return node.mend(path, Action::Substitute { old, new });
        }
        // Older clients match the common name, but only in a certificate that has no SAN.
        let name = old
            .subject()
            .common_name()
            .filter(|name| name.contains('.') && !is_for_dates && old.sans().is_empty());
        let name = name.and_then(|name| name.parse().ok());
        sans.add = sans.add.into_iter().chain(name).unique().collect();
        let authority = self
            .authority_of(&old)
            .map_err(|obstacle| match is_for_dates {
                true => self.with_advice_for_worker(obstacle, node, &old),
                false => obstacle,
            })?;
        self.signed(
            node,
            path,
            Action::Renew {
                old,
                authority,
                sans,
                new_key: None,
            },
        )
    }

    /// A control-plane node can renew a worker's certificates for it.
    fn with_advice_for_worker(
        &self,
        obstacle: Obstacle,
        node: &CheckedNode<'_>,
        leaf: &Certificate,
    ) -> Obstacle {
        match obstacle {
            Obstacle::NoCaKey(ca) if is_of_worker(self.cluster.context.catalog, leaf) => {
                let login = shell_word(&format!("root@{}", node.name())).to_string();
                Obstacle::NoCaKeyOnWorker { ca, login }
            }
            other => other,
        }
    }

    /// An expired CA signs only if an earlier round can extend it.
    pub(super) fn authority_of(&self, leaf: &Certificate) -> Result<Authority, Obstacle> {
        let authority = self.signers().authority_of(leaf)?;
        if authority.certificate.not_after() <= self.cluster.context.now {
            let above = self.signers().authority_of(&authority.certificate);
            above.map_err(|_| Obstacle::ExpiredIntermediate)?;
        }
        Ok(authority)
    }

    pub(super) fn is_revoked(&self, certificate: &Certificate) -> bool {
        self.crls
            .iter()
            .any(|crl| crl.revokes(certificate.serial()))
    }

    /// Expiry is the only revocation that the API server has.
    pub(super) fn check_renewable(
        &self,
        node: &CheckedNode<'_>,
        file: &File,
        old: &Certificate,
    ) -> Result<(), Obstacle> {
        let own = node
            .facts
            .files
            .iter()
            .filter(|other| !node.is_from_home(other));
        let mut own = own.flat_map(|other| &other.certificates);
        if self.is_revoked(old) {
            Err(Obstacle::Revoked)
        } else if old.is_self_signed() {
            Err(Obstacle::SelfSigned)
        } else if self.foreign_leaves.contains(&file.at) && self.signers().authority_of(old).is_ok()
        {
            Err(Obstacle::Untrusted)
        } else if node.is_from_home(file) && own.all(|one| one.subject() != old.subject()) {
            Err(Obstacle::Personal)
        } else {
            Ok(())
        }
    }
}
