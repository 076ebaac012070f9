//! From a finding's typed repair to mends. It reads no key and changes nothing, so `verify` asks it too.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet};

use super::mend::{Action, Planned};
use super::node::Job;
use super::settings;
use super::signers::{Signers, Supplied};
use crate::finding::{Finding, Reissue, Repair, Severity};
use crate::location::Location;
use crate::rules::{
    CA_DIFFERS, Cluster, FILE_DAMAGED, FILE_MISSING, IDENTITY_WRONG, ROTATION_BEHIND,
    SETTING_WRONG_NAME, TRUST_MISMATCH, USAGE_WRONG,
};
use crate::scan::File;
use crate::topology::{CheckedNode, TrustFault};
use crate::x509::{Certificate, Crl, SanChanges};

pub(super) type Node<'a> = &'a CheckedNode<'a>;

pub struct Planner<'a> {
    pub(super) cluster: &'a Cluster<'a>,
    pub(super) supplied: &'a Supplied,
    pub(super) nodes: HashMap<&'a str, Node<'a>>,
    /// The CA files that are at fault for containing the wrong CA.
    pub(super) wrong_cas: HashSet<&'a Location>,
    /// The files with a certificate that its peers refuse for its issuer.
    pub(super) foreign_leaves: HashSet<&'a Location>,
    pub(super) crls: Vec<&'a Crl>,
    // These take a look at every node, and thousands of findings may ask.
    signers: OnceCell<Signers<'a>>,
    pub(super) api_pairs: OnceCell<Vec<&'a File>>,
    pub(super) cas_in_use: RefCell<HashMap<Certificate, bool>>,
}

impl<'a> Planner<'a> {
    pub fn new(cluster: &'a Cluster<'a>, supplied: &'a Supplied) -> Self {
        use TrustFault::{DiffersFrom, DiffersFromTwin, Incomplete, Refuses, UnknownIssuer};
        let faults = cluster.topology.trust_faults.iter();
        let wrong = faults.clone().filter(|fault| {
            matches!(
                fault.cause,
                DiffersFromTwin(_) | DiffersFrom(_) | Refuses(_) | Incomplete { .. }
            )
        });
        let foreign_leaves =
            faults.filter(|fault| fault.is_fatal && matches!(fault.cause, UnknownIssuer { .. }));
        Self {
            cluster,
            supplied,
            nodes: cluster
                .nodes
                .iter()
                .map(|node| (node.name(), node))
                .collect(),
            wrong_cas: wrong.flat_map(|fault| &fault.place.at).collect(),
            foreign_leaves: foreign_leaves.flat_map(|fault| &fault.place.at).collect(),
            crls: cluster
                .files()
                .filter_map(|file| file.crl.as_deref())
                .collect(),
            signers: OnceCell::new(),
            api_pairs: OnceCell::new(),
            cas_in_use: RefCell::default(),
        }
    }

    pub(super) fn signers(&self) -> &Signers<'a> {
        self.signers
            .get_or_init(|| Signers::new(self.cluster, self.supplied))
    }

    /// `None` if a repair never mends this kind of fault.
    pub fn mends(&self, finding: &Finding) -> Option<Planned> {
        let node = *self.nodes.get(finding.place.node.as_deref()?)?;
        if finding.severity == Severity::Note || node.source.store.is_some() {
            return None;
        }
        let mut planned = self.by_repair(node, finding)?;
        for mend in planned.iter_mut().flatten() {
            mend.reason = format!("{} {}", finding.place.label, finding.problem);
            mend.rule = Some(finding.rule);
        }
        Some(planned)
    }

    fn by_repair(&self, node: Node<'a>, finding: &Finding) -> Option<Planned> {
        let (place, is_error) = (&finding.place, finding.severity == Severity::Error);
        let is_meant =
            |file: &&File| place.at.as_ref() == Some(&file.at) && place.label == file.label;
        let (path, file) = (place.file()?, node.facts.files.iter().find(is_meant));
        let mend = match &finding.repair {
            Repair::ExtendCa => return self.new_dates(node, file?, true),
            Repair::Reissue(Reissue::NewDates) | Repair::RenewRotated | Repair::Regenerate => {
                return self.new_dates(node, file?, false);
            }
            _ if finding.is(&IDENTITY_WRONG) => {
                self.own_identity(node, file.filter(|_| is_error)?, &finding.repair)?
            }
            _ if finding.is(&USAGE_WRONG) && is_error => self.client_pair(node, file?)?,
            _ if finding.is(&FILE_MISSING) || finding.is(&FILE_DAMAGED) => {
                self.lost(node, finding)?
            }
            Repair::Reissue(Reissue::WithSans { hosts, .. }) if !hosts.is_empty() => {
                self.with_sans(node, file?, hosts, finding.needed_by.len())?
            }
            Repair::Reissue(Reissue::StrongerSignature) => self.renewal(
                node,
                file?,
                file?.certificates.first()?,
                SanChanges::default(),
            ),
            Repair::Reissue(Reissue::FromCa(_)) if is_error => {
                self.in_place_of_foreign(node, file?)
            }
            Repair::RestorePair(_) => self.matching_key(node, file?)?,
            Repair::EditKubeconfig(edit, _) => (node.check_distribution(path, Job::Renew))
                .and_then(|()| node.mend(path, Action::Edit(edit.clone()))),
            Repair::RenameSetting(right) if finding.is(&SETTING_WRONG_NAME) && is_error => {
                return settings::rename(node, place.setting.as_ref()?, right);
            }
            Repair::SetMode(_) => settings::close(node, path)?,
            _ if [&CA_DIFFERS, &TRUST_MISMATCH, &ROTATION_BEHIND].contains(&finding.rule) => {
                self.stale_ca(node, place.at.as_ref()?)?
            }
            _ => return None,
        };
        Some(mend.map(|mend| vec![mend]))
    }
}
