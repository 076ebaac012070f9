//! Mends that need a new key or a new subject. Only the catalog may say what such a certificate is for.

use std::path::Path;

use itertools::Itertools;

use super::mend::{Action, NewLeaf, Outcome, PemPlace};
use super::node::Job;
use super::obstacle::Obstacle;
use super::pair_uses::{self, CLIENT, Definition, Origin, PairUse, node_name};
use super::planner::{Node, Planner};
use super::slot::{Slot, is_at, is_trust_file};
use crate::address::{Endpoint, San, Url};
use crate::catalog::{Meaning, Program, Service, name_of};
use crate::finding::{Finding, Reissue, Repair};
use crate::identity::{Subject, Usages};
use crate::rules::MASTERS;
use crate::scan::File;
use crate::topology::CheckedNode;
use crate::wording::{shown, timestamp};
use crate::x509::{Certificate, SanChanges};

fn has_subject(leaf: &Certificate, wanted: &Subject) -> bool {
    let subject = leaf.subject();
    subject.common_name() == Some(&wanted.common_name) && subject.organizations() == wanted.groups
}

fn other_subject(wanted: &Subject) -> Obstacle {
    let groups = wanted.groups.iter().map(|group| format!("O={group}"));
    Obstacle::OtherSubject(
        groups
            .chain([format!("CN={}", shown(&wanted.common_name))])
            .join(", "),
    )
}

impl<'a> Planner<'a> {
    /// For a file that is missing, or has nothing left that can be read.
    pub(super) fn lost(&self, node: Node<'a>, finding: &Finding) -> Option<Outcome> {
        let (facts, named) = (&node.facts, finding.place.setting.as_ref()?);
        let path = &*facts
            .named_files
            .iter()
            .find(|one| one.setting == *named)?
            .path;
        let has_material =
            |file: &File| !file.certificates.is_empty() || !file.private_keys.is_empty();
        if facts
            .files
            .iter()
            .any(|file| *file.at.file == *path && has_material(file))
        {
            return None;
        }
        if let Repair::CreateFile {
            similar: Some(name),
        } = &finding.repair
        {
            let mut unused = facts
                .files
                .iter()
                .filter(|file| file.setting.is_none() && has_material(file));
            let is_half = |file: &File| {
                file.at.file.file_stem() == path.file_stem() && file.certificates.is_empty()
            };
            if unused.any(|file| *file.at.file == path.with_file_name(name) && !is_half(file)) {
                return Some(Err(Obstacle::Similar(shown(name))));
            }
        }
        let spot = PemPlace::File(path.to_owned());
        let Some(slot) = Slot::find(self, node, |one| one.certificate == spot || one.key == spot)
        else {
            return self.new_kubeconfig(node, path);
        };
        Some(match slot.chain() {
            Some(chain) => self.with_new_key(&slot, chain),
            None => self.issue(&slot, |leaf| leaf.keeps_key = slot.key().is_some()),
        })
    }

    pub(super) fn matching_key(&self, node: Node<'a>, key: &File) -> Option<Outcome> {
        let slot = Slot::find(self, node, |one| is_at(key, &one.key))?;
        Some(self.with_new_key(&slot, slot.chain()?))
    }

    /// A certificate is public, so having one proves nothing: it gets a key only where its subject belongs.
    fn with_new_key(&self, slot: &Slot<'a>, chain: &File) -> Outcome {
        let (node, old, key) = (slot.node, chain.certificates[0].clone(), &slot.first().key);
        node.check_distribution(key.path(), Job::Renew)?;
        self.check_renewable(node, chain, &old)?;
        let authority = self.authority_of(&old)?;
        if !slot.is_of_control_plane() {
            let wanted = slot.definition(self.cluster)?.subject;
            has_subject(&old, &wanted)
                .then_some(())
                .ok_or_else(|| other_subject(&wanted))?;
        }
        slot.check_own_files(self.signers())?;
        let (sans, new_key) = (SanChanges::default(), Some((key.clone(), slot.reader())));
        self.signed(
            node,
            &chain.at.file,
            Action::Renew {
                old,
                authority,
                sans,
                new_key,
            },
        )
    }

    /// The new certificate has a new key, since whoever made the old one may have that.
    pub(super) fn in_place_of_foreign(&self, node: Node<'a>, file: &File) -> Outcome {
        let slot = Slot::find(self, node, |one| is_at(file, &one.certificate));
        let (slot, old) = slot
            .zip(file.certificates.first())
            .ok_or(Obstacle::Foreign)?;
        if old.subject().organizations().contains(&MASTERS) {
            return Err(Obstacle::Masters);
        }
        let wanted = slot.definition(self.cluster)?.subject;
        if slot.uses.iter().all(|one| !one.usages.server) && !has_subject(old, &wanted) {
            return Err(other_subject(&wanted));
        }
        self.check_established(&self.issuing_ca(&slot)?, slot.first().service.domain())?;
        // A worker must not gain the API server's names by claiming them.
        let kept = slot.is_of_control_plane().then(|| old.sans());
        self.issue(&slot, |leaf| {
            leaf.sans = kept
                .into_iter()
                .flatten()
                .chain(leaf.sans.clone())
                .unique()
                .collect()
        })
    }

    /// For a client certificate with the wrong subject.
    pub(super) fn own_identity(
        &self,
        node: Node<'a>,
        file: &File,
        repair: &Repair,
    ) -> Option<Outcome> {
        let slot = Slot::find(self, node, |one| is_at(file, &one.certificate))?;
        let (old, wanted) = (
            file.certificates.first()?.subject().common_name(),
            slot.definition(self.cluster).ok()?.subject,
        );
        let right = match repair {
            Repair::Reissue(Reissue::WithCommonName(name)) => Some(&**name),
            Repair::Reissue(Reissue::WithGroup(_)) => old,
            _ => return None,
        };
        // Any other name may have rights of its own, and a cloud provider may name a node otherwise than its files do.
        let first = slot.first();
        let prefix = first.program?.node_prefix();
        let is_certainly_wrong = match (old.map(str::to_lowercase), prefix) {
            (Some(old), Some(prefix)) => old.starts_with(prefix),
            _ => !first.is_under_rbac() || old == right,
        };
        let is_only_client = slot.uses.iter().all(|one| !one.usages.server);
        (is_only_client && is_certainly_wrong && right == Some(&wanted.common_name))
            .then(|| self.issue(&slot, |_| ()))
    }

    /// For a kubeconfig that presents a serving certificate. That one stays, for whatever serves it.
    pub(super) fn client_pair(&self, node: Node<'a>, file: &File) -> Option<Outcome> {
        let is_client = file.certificates.first()?.allows_client();
        let mut uses = pair_uses::of(node, self.cluster.context.catalog).into_iter();
        let (mut own, path) = uses.find_map(|one| match one.origin {
            Origin::Kubeconfig(path) if is_at(file, &one.certificate) && !is_client => {
                Some((one, path))
            }
            _ => None,
        })?;
        own.certificate = PemPlace::InKubeconfig(path.to_owned());
        own.key = own.certificate.clone();
        let slot = Slot::alone(node, own);
        Some(self.issue(&slot, |_| ()))
    }

    fn new_kubeconfig(&self, node: Node<'a>, path: &'a Path) -> Option<Outcome> {
        let Some(config) = node.config_naming(path, |program, name| {
            program.meaning_of(name) == Some(Meaning::Kubeconfig)
        }) else {
            return is_trust_file(node, path).then_some(Err(Obstacle::NotALeaf));
        };
        // One that is damaged may still have what nothing else shows.
        if node
            .text_of(path)
            .map_or(node.host().exists(&node.on_node(path)), |text| {
                !text.trim().is_empty()
            })
        {
            return None;
        }
        let spot = PemPlace::InKubeconfig(path.to_owned());
        let dials_own_node = config.program.identity.iter().any(|one| one.dials_own_node);
        Some(self.api_ca(node).and_then(|ca| {
            let server = api_server(node, dials_own_node).ok_or(Obstacle::NoServer)?;
            let own = PairUse {
                program: Some(config.program),
                origin: Origin::Kubeconfig(path),
                service: Service::Api,
                usages: CLIENT,
                certificate: spot.clone(),
                key: spot,
                own_ca: Some(ca),
            };
            let slot = Slot::alone(node, own);
            self.issue(&slot, |leaf| {
                leaf.new_kubeconfig = Some((server, ca.certificates.clone()))
            })
        }))
    }

    fn issue(&self, slot: &Slot<'a>, adjust: impl FnOnce(&mut NewLeaf)) -> Outcome {
        let (node, first) = (slot.node, slot.first());
        node.check_distribution(first.certificate.path(), Job::Renew)?;
        let Definition { subject, sans } = slot.definition(self.cluster)?;
        let authority = self.issuing_ca(slot)?;

        slot.check_own_files(self.signers())?;
        let any = |usage: fn(&Usages) -> bool| slot.uses.iter().any(|one| usage(&one.usages));
        let usages = Usages {
            server: any(|one| one.server),
            client: any(|one| one.client),
        };
        // The next round adds what is dialed.
        let own_name = node_name(node)
            .parse::<San>()
            .ok()
            .filter(|_| usages.server);

        let mut leaf = NewLeaf {
            subject,
            usages,
            sans: own_name
                .into_iter()
                .chain(sans.iter().cloned())
                .unique()
                .collect(),
            authority,
            certificate: first.certificate.clone(),
            key: first.key.clone(),
            keeps_key: false,
            new_kubeconfig: None,
            link: None,
            owner: slot.reader(),
        };
        adjust(&mut leaf);
        self.keep_rotating(node, &mut leaf);
        self.signed(
            node,
            first.certificate.path(),
            Action::Issue(Box::new(leaf)),
        )
    }

    /// The kubelet cannot store a renewed pair unless its current one is a link to a dated file (`updateSymlink` in
    /// client-go's util/certificate/certificate_store.go).
    fn keep_rotating(&self, node: Node<'a>, leaf: &mut NewLeaf) {
        let (context, path) = (&self.cluster.context, leaf.certificate.path().to_owned());
        if context.catalog.is_rotated(name_of(&path))
            && leaf.key == leaf.certificate
            && !node.host().exists(&node.on_node(&path))
        {
            let time = timestamp(context.now).replace(['T', ':'], "-");
            let dated =
                path.with_file_name(name_of(&path).replace("current", time.trim_end_matches('Z')));
            leaf.link = Some((path, node.on_node(&dated)));
            (leaf.certificate, leaf.key) = (PemPlace::File(dated.clone()), PemPlace::File(dated));
        }
    }
}

/// As the node's other kubeconfigs dial it. kubeadm lets only the control plane's programs dial their own node.
fn api_server(node: &CheckedNode<'_>, dials_own_node: bool) -> Option<String> {
    let mut served = node
        .facts
        .servers
        .iter()
        .filter(|one| dials_own_node && one.service() == Service::Api);
    let advertised = served.find_map(|one| {
        Some(Endpoint {
            host: one.advertised.first()?.0.parse().ok()?,
            port: one.port?,
        })
    });
    if let Some(own) = advertised {
        return Some(own.url());
    }
    let clients = node
        .facts
        .clients
        .iter()
        .filter(|one| one.service() == Service::Api);
    let own = clients.filter(|one| {
        one.kubeconfig
            .as_ref()
            .is_some_and(|path| !node.is_in_home(path))
    });
    let is_alike =
        |program: &Program| program.identity.iter().any(|one| one.dials_own_node) == dials_own_node;
    let dials = own.filter_map(|one| Some((one.program?, one.dials.first()?)));
    let (_, dial) =
        dials.min_by_key(|(program, dial)| (!is_alike(program), Url::is_loopback(&dial.host)))?;
    Some(
        Endpoint {
            host: dial.host.parse().ok()?,
            port: dial.port,
        }
        .url(),
    )
}
