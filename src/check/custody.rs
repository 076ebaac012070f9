//! Secrets on nodes that have no need of them.

use std::collections::HashSet;

use super::Member;
use crate::authority::Authorities;
use crate::finding::Finding;
use crate::finding::catalogue::certificates::IDENTITY_TOO_STRONG;
use crate::finding::catalogue::files::CA_KEY_ON_WORKER;
use crate::names::Role;
use crate::scan::{Domain, Program};
use crate::x509::PublicKey;

impl Member<'_> {
    /// By the inventory where it lists the node, else by what runs there.
    fn has(&self, role: Role, programs: &[Program]) -> bool {
        self.node.map_or_else(
            || programs.iter().any(|program| self.site.runs(*program)),
            |node| node.has(role),
        )
    }
}

pub fn check(members: &[Member<'_>], authorities: Option<&Authorities>) -> Vec<Finding> {
    let in_files = members
        .iter()
        .flat_map(|member| &member.site.files)
        .flat_map(|(file, _)| &file.certificates)
        .filter(|certificate| certificate.is_ca());
    let in_store = authorities
        .into_iter()
        .flat_map(Authorities::iter)
        .flat_map(|authority| authority.trusted());
    let ca_keys: HashSet<&PublicKey> = in_files.chain(in_store).map(|ca| ca.public_key()).collect();
    let is_worker = |member: &&Member<'_>| {
        member.has(Role::Worker, &[Program::Kubelet])
            && !member.has(
                Role::ControlPlane,
                &[Program::ApiServer, Program::ControllerManager],
            )
    };
    let mut findings = Vec::new();
    for member in members.iter().filter(is_worker) {
        let site = &member.site;
        // A self-signed serving certificate may call itself a CA, and some tools keep etcd's CA on its members.
        let served = site
            .servers
            .iter()
            .filter_map(|server| server.pair.as_ref())
            .map(|pair| &pair.leaf);
        let of_own_etcd = site
            .servers
            .iter()
            .filter(|server| server.service.domain() == Domain::Etcd)
            .filter_map(|server| server.client_ca.as_ref());
        let excused: Vec<&PublicKey> = served
            .chain(of_own_etcd.flat_map(|file| &file.certificates))
            .map(|certificate| certificate.public_key())
            .collect();
        for (file, _) in &site.files {
            if file
                .private_keys
                .iter()
                .filter_map(|(_, public)| public.as_ref())
                .any(|key| ca_keys.contains(key) && !excused.contains(&key))
            {
                findings.push(site.finding(
                    &CA_KEY_ON_WORKER,
                    file,
                    "is a CA's private key, on a worker",
                ));
            }
        }
        let of_people = site
            .clients
            .iter()
            .filter(|client| client.program == Program::Kubectl)
            .filter_map(|client| client.pair.as_ref());
        for pair in of_people.filter(|pair| {
            pair.leaf
                .subject()
                .organizations()
                .contains(&"system:masters")
        }) {
            findings.push(
                site.finding(
                    &IDENTITY_TOO_STRONG,
                    &pair.chain,
                    "is in system:masters, and lies on a worker",
                )
                .fix("delete it from the node")
                .into_warning(),
            );
        }
    }
    findings
}
