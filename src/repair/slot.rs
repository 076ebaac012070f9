//! One pair's files with all that uses them, and whether they may be written anew.

use std::path::Path;

use itertools::Itertools;

use super::mend::{Owner, PemPlace};
use super::obstacle::Obstacle;
use super::pair_uses::{self, Definition, PairUse};
use super::planner::{Node, Planner};
use super::signers::Signers;
use crate::catalog::{Meaning, Program, name_of};
use crate::formats::kubeconfig::edit::Field;
use crate::rules::Cluster;
use crate::scan::{File, Server};
use crate::wording::shown;
use crate::x509::Certificate;

/// All the uses of one pair. There is at least one.
pub struct Slot<'a> {
    pub node: Node<'a>,
    pub uses: Vec<PairUse<'a>>,
    /// The node's other pairs.
    others: Vec<PairUse<'a>>,
}

impl<'a> Slot<'a> {
    pub fn find(
        planner: &Planner<'a>,
        node: Node<'a>,
        is_it: impl Fn(&PairUse<'_>) -> bool,
    ) -> Option<Self> {
        let mut others = pair_uses::of(node, planner.cluster.context.catalog);
        let first = others.remove(others.iter().position(is_it)?);
        let mut uses = Vec::from_iter(others.extract_if(.., |one| one.has_places_of(&first)));
        uses.insert(0, first);
        uses.sort_by_key(|one| !one.is_under_rbac());
        Some(Self { node, uses, others })
    }

    /// For a pair that is to be embedded in a kubeconfig, where nothing else uses it.
    pub fn alone(node: Node<'a>, own: PairUse<'a>) -> Self {
        Self {
            node,
            uses: vec![own],
            others: Vec::new(),
        }
    }

    /// A use with no definition may depend on a subject that is lost, and two programs cannot have one identity.
    pub fn definition(&self, cluster: &Cluster<'_>) -> Result<Definition, Obstacle> {
        let all = self
            .uses
            .iter()
            .map(|one| one.definition(self.node, cluster.context.catalog));
        let mut all = all.collect::<Option<Vec<_>>>().ok_or(Obstacle::Undefined)?;
        let identities = all
            .iter()
            .zip(&self.uses)
            .filter(|(_, one)| one.is_under_rbac());
        if !identities
            .map(|(definition, _)| &definition.subject)
            .all_equal()
        {
            return Err(Obstacle::Shared(shown(name_of(
                self.first().certificate.path(),
            ))));
        }
        let mut definition = all.swap_remove(0);
        let is_peer = |server: &&Server| {
            self.uses
                .iter()
                .any(|one| !one.usages.server && one.service == server.service())
        };
        let name = &mut definition.subject.common_name;
        let mut allowed = cluster
            .servers()
            .filter(is_peer)
            .map(|server| &server.allowed_names);
        if let Some(strict) = allowed.find(|all| !all.is_empty() && !all.contains(name)) {
            name.clone_from(&strict[0]);
        }
        Ok(definition)
    }

    pub fn reader(&self) -> Owner {
        let mut accounts = self
            .node
            .settings_naming(self.first().key.path())
            .flat_map(|one| &one.account);
        accounts.find_map(|account| Some((account.uid, *account.gids.first()?)))
    }

    /// Refuses to overwrite a file that a mistyped setting may have put in this pair's place.
    pub fn check_own_files(&self, signers: &Signers<'_>) -> Result<(), Obstacle> {
        let (node, first) = (self.node, self.first());
        for place in [&first.certificate, &first.key] {
            let PemPlace::File(path) = place else {
                continue;
            };
            let is_of_ca = |file: &File| {
                file.certificates.first().is_some_and(Certificate::is_ca)
                    || file.public_halves().any(|key| signers.is_ca_key(key))
            };
            let has_ca = node
                .facts
                .files
                .iter()
                .any(|file| is_at(file, place) && is_of_ca(file));
            let is_pem = |text: &str| text.trim().is_empty() || text.contains("-----BEGIN");
            let is_other_kind = node.host().exists(&node.on_node(path))
                && !node.text_of(path).is_some_and(|text| is_pem(&text));
            if has_ca || is_other_kind || self.is_in_other_pair(place) || has_other_use(node, path)
            {
                return Err(Obstacle::Shared(shown(name_of(path))));
            }
        }
        Ok(())
    }

    fn is_in_other_pair(&self, place: &PemPlace) -> bool {
        let used = self
            .node
            .facts
            .pairs()
            .filter(|pair| pair.chain.setting.is_some());
        let mut halves = used.filter_map(|pair| Some((&pair.chain, pair.key.as_ref()?)));
        let is_this =
            |chain, key| is_at(chain, &self.first().certificate) && is_at(key, &self.first().key);
        self.others
            .iter()
            .any(|one| one.certificate == *place || one.key == *place)
            || halves.any(|(chain, key)| {
                (is_at(chain, place) || is_at(key, place)) && !is_this(chain, key)
            })
    }

    pub fn first(&self) -> &PairUse<'a> {
        &self.uses[0]
    }

    fn content(&self, place: &PemPlace, has_it: fn(&File) -> bool) -> Option<&'a File> {
        let is_there = |file: &&File| {
            *file.at.file == *place.path()
                && file.is_embedded() == matches!(place, PemPlace::InKubeconfig(_))
        };
        let used = self
            .node
            .facts
            .files
            .iter()
            .filter(|file| file.setting.is_some());
        used.filter(is_there).find(|file| has_it(file))
    }

    pub fn chain(&self) -> Option<&'a File> {
        self.content(&self.first().certificate, |file| {
            file.certificates
                .first()
                .is_some_and(|one| !file.is_embedded() || !one.is_ca())
        })
    }

    pub fn key(&self) -> Option<&'a File> {
        self.content(&self.first().key, |file| !file.private_keys.is_empty())
    }

    pub fn is_of_control_plane(&self) -> bool {
        self.uses.iter().all(|one| {
            one.program
                .is_some_and(|program| program.restart.control_plane)
        })
    }
}

pub fn is_at(file: &File, place: &PemPlace) -> bool {
    *file.at.file == *place.path()
}

/// Whether a setting names it as a CA or as the service-account key, whatever it contains.
pub fn is_trust_file(node: Node<'_>, path: &Path) -> bool {
    use Meaning::{Certificates, PodCa, TokenSigningKey, TokenVerifyingKeys};
    let names_trust = |program: &Program, name: &str| {
        let of_servers = program.servers.iter().flat_map(|one| &one.client_ca);
        let of_clients = program.clients.iter().flat_map(|one| &one.ca);
        let of_signers = program
            .csr_signers
            .iter()
            .flat_map(|one| [&one.certificate, &one.key]);
        of_servers
            .chain(of_clients)
            .chain(of_signers)
            .any(|own| own == name)
            || matches!(
                program.meaning_of(name),
                Some(Certificates | PodCa | TokenSigningKey | TokenVerifyingKeys)
            )
    };
    node.config_naming(path, names_trust).is_some()
        || node
            .settings_naming(path)
            .any(|one| one.setting.name == Field::Ca.path_key())
}

fn has_other_use(node: Node<'_>, path: &Path) -> bool {
    let names_file =
        |program: &Program, name: &str| program.meaning_of(name).is_some_and(Meaning::names_a_file);
    is_trust_file(node, path) || node.config_naming(path, names_file).is_some()
}
