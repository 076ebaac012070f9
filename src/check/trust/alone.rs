//! What one node's files can tell when the other end of a connection was not given.

use super::{Judge, Leaf, overlaps, unknown_issuer};
use crate::finding::Finding;
use crate::finding::catalogue::trust::TRUST_MISMATCH;
use crate::scan::{Client, File, Service, Site};
use crate::x509::{Certificate, Chain};

impl<'a> Judge<'a> {
    /// The other end was not given, so the node's own CA files must do.
    pub(super) fn alone(&self, service: Option<Service>, leaf: Leaf<'a>) -> Vec<Finding> {
        let site = leaf.site;
        let is_ours =
            |other: Service| service.is_none_or(|service| service.domain() == other.domain());
        let may_issue = |file: &&File| {
            let mut services = site
                .trusts()
                .filter(|(_, used)| std::sync::Arc::ptr_eq(used, file))
                .map(|(service, _)| service)
                .peekable();
            (services.peek().is_none() || services.any(is_ours))
                && !std::sync::Arc::ptr_eq(file, &leaf.pair.chain)
        };
        let files: Vec<&File> = leaf
            .home
            .into_iter()
            .chain(
                site.files
                    .iter()
                    .map(|(file, _)| file)
                    .filter(|file| file.certificates.iter().any(Certificate::can_be_root))
                    .filter(may_issue),
            )
            .collect();
        let chains: Vec<Chain> = files
            .iter()
            .map(|file| self.chain(leaf, &file.certificates))
            .collect();
        if let Some((file, chain)) = files
            .iter()
            .zip(&chains)
            .find(|(_, chain)| chain.root().is_some())
        {
            return self.flaws(leaf, chain, (site, file));
        }
        let namesake = files
            .iter()
            .zip(&chains)
            .find(|(_, chain)| chain.met_namesake());
        let brings_its_root = leaf
            .pair
            .chain
            .certificates
            .last()
            .is_some_and(Certificate::is_self_signed);
        let Some((file, chain)) = namesake
            .or(files.iter().zip(&chains).next())
            .filter(|(file, _)| !brings_its_root && !self.is_discredited(site, file))
        else {
            return Vec::new();
        };
        let has_ca_file = leaf.home.is_some() && files.iter().any(|file| !file.is_embedded());
        vec![unknown_issuer(leaf, chain, &file.label).error_if(namesake.is_some() || has_ca_file)]
    }

    /// With no API server given, a kubeconfig's CA can only be held against the node's CA files.
    pub(super) fn embedded_ca(&mut self, site: &Site, client: &Client) {
        let files = || {
            site.files
                .iter()
                .map(|(file, _)| file)
                .filter(|file| !file.is_embedded())
        };
        let own = site
            .servers
            .iter()
            .find(|server| server.service == Service::Kubelet)
            .and_then(|server| server.client_ca.as_ref());
        if let (Some(ca), Some(own)) = (&client.ca, own)
            && !files().any(|file| overlaps(&file.certificates, &ca.certificates))
            && !self.is_discredited(site, ca)
            && !self.is_discredited(site, own)
        {
            let is_namesake = ca.certificates.iter().any(|ours| {
                own.certificates
                    .iter()
                    .any(|theirs| ours.subject() == theirs.subject())
            });
            // The one that did not sign the kubelet's own certificate is the stranger.
            let signed_by_embedded = client.pair.as_ref().is_some_and(|pair| {
                self.is_at_home(Leaf {
                    site,
                    pair,
                    home: Some(ca),
                    is_served: false,
                })
            });
            let (wrong, right) = if signed_by_embedded {
                (own, ca)
            } else {
                (ca, own)
            };
            self.findings.push(
                site.finding(
                    &TRUST_MISMATCH,
                    wrong,
                    format!("is another CA than {}", right.label),
                )
                .error_if(is_namesake),
            );
        }
    }
}
