//! A folder of the store against its plan and the store's CAs.

use std::path::PathBuf;

use super::Member;
use super::sans::Need;
use super::trust::overlaps;
use crate::authority::Authorities;
use crate::error::Result;
use crate::finding::catalogue::certificates::{
    CERT_REVOKED, IDENTITY_WRONG, KEY_MISMATCH, USAGE_WRONG,
};
use crate::finding::catalogue::files::{FILE_DAMAGED, FILE_MISSING, SECRET_EXPOSED};
use crate::finding::catalogue::issuing::CSR_AWAITED;
use crate::finding::catalogue::store::FILE_OUTDATED;
use crate::finding::catalogue::trust::{CA_DIFFERS, ISSUER_UNKNOWN, SA_KEY_MISMATCH};
use crate::finding::{Finding, Rule};
use crate::inventory::KeyPlace;
use crate::names::{CaName, Location, RelPath, Secrecy, listed, quoted};
use crate::plan::{Artifact, Content, Difference, FolderPlan, Identity, Plan};
use crate::scan::{Held, Seen, Site, Source, label};
use crate::x509::{Certificate, Fingerprint, Signature};

fn on_node(plan: &Plan<'_>, path: &RelPath) -> PathBuf {
    format!("{}/{path}", plan.inventory.cluster.install_dir).into()
}

pub fn paths(plan: &Plan<'_>, folder: &FolderPlan) -> Vec<PathBuf> {
    folder
        .artifacts
        .iter()
        .flat_map(Artifact::files)
        .map(|(path, _)| on_node(plan, path))
        .collect()
}

pub fn check(
    member: &mut Member<'_>,
    source: &Source,
    plan: &Plan<'_>,
    authorities: &Authorities,
    folder: &FolderPlan,
) -> Result<()> {
    let mut rules = Rules {
        site: &member.site,
        source,
        plan,
        authorities,
        keys: folder.keys,
        findings: Vec::new(),
    };
    for artifact in &folder.artifacts {
        let Some(seen) = rules.presence(artifact) else {
            continue;
        };
        let Some(identity) = artifact.identity() else {
            rules.plain_file(artifact, seen)?;
            continue;
        };
        rules.kubeconfig(artifact)?;
        if let Some((held, leaf)) = seen
            .held
            .as_ref()
            .and_then(|held| Some((held, held.certificates.first()?)))
        {
            rules.leaf(identity, held, leaf)?;
            let uncovered = identity
                .sans
                .iter()
                .filter(|required| !leaf.covers_san(&required.san));
            member
                .needs
                .extend(uncovered.map(|required| (held.clone(), Need::planned(required))));
        }
    }
    rules.obsolete(folder);
    let planned = rules.findings;
    if folder.keys == KeyPlace::External {
        // Its keys are on the node alone, and a certificate that is absent is awaited.
        let is_awaited = |finding: &Finding| {
            planned
                .iter()
                .any(|other| other.is(&CSR_AWAITED) && other.file() == finding.file())
        };
        let is_own_key = |finding: &Finding| {
            finding.subject.ends_with(".key")
                && !planned.iter().any(|other| other.file() == finding.file())
        };
        member.site.findings.retain(|finding| {
            !finding.is(&FILE_MISSING) || !is_awaited(finding) && !is_own_key(finding)
        });
    }
    member.site.findings.extend(planned);
    Ok(())
}

struct Rules<'a> {
    site: &'a Site,
    source: &'a Source,
    plan: &'a Plan<'a>,
    authorities: &'a Authorities,
    keys: KeyPlace,
    findings: Vec<Finding>,
}

impl<'a> Rules<'a> {
    fn finding(&self, rule: &'static Rule, path: &RelPath, problem: impl ToString) -> Finding {
        let local = self.source.path().join(path.as_str());
        Finding::new(rule, label(&local), problem)
            .on(&self.site.name)
            .at(Location::file(&local))
    }

    fn report(&mut self, rule: &'static Rule, path: &RelPath, problem: impl ToString) {
        self.findings.push(self.finding(rule, path, problem));
    }

    fn is_reported(&self, path: &RelPath) -> bool {
        let local = self.source.path().join(path.as_str());
        self.site.findings.iter().any(|finding| {
            finding.file() == Some(&local) && finding.severity == crate::finding::Severity::Error
        })
    }

    /// The artifact's first file, if it is there.
    fn presence(&mut self, artifact: &Artifact) -> Option<&'a Seen> {
        let awaited = artifact
            .identity()
            .filter(|_| self.keys == KeyPlace::External);
        for (path, secrecy) in artifact.files().take(if awaited.is_some() { 1 } else { 2 }) {
            match (self.site.seen.get(&on_node(self.plan, path)), awaited) {
                (Some(seen), _)
                    if Secrecy::Public.is_too_open(seen.mode)
                        && (secrecy == Secrecy::Public || !self.is_reported(path)) =>
                {
                    self.report(
                        &SECRET_EXPOSED,
                        path,
                        format!("can be written by other accounts (mode {:04o})", seen.mode),
                    );
                }
                (Some(_), _) => {}
                (None, Some(identity)) => {
                    let finding = self
                        .finding(&CSR_AWAITED, path, "awaits a CSR: it does not exist")
                        .error_if(true);
                    self.findings.push(finding.fix(identity.sign_command()));
                }
                (None, None) if self.is_reported(path) => {}
                (None, None) => {
                    let finding = self.finding(
                        &FILE_MISSING,
                        path,
                        format!("does not exist at {}", on_node(self.plan, path).display()),
                    );
                    self.findings.push(
                        finding.needed_by(format!("the profile {}", listed(&artifact.profiles))),
                    );
                }
            }
        }
        self.site.seen.get(&on_node(self.plan, &artifact.path))
    }

    fn is_stranger(&self, name: &CaName, certificates: &[Certificate]) -> Result<bool> {
        let authority = self.authorities.get(name)?;
        let known: Vec<Certificate> = authority
            .trusted()
            .chain(&authority.retired)
            .cloned()
            .collect();
        Ok(!certificates.is_empty() && !overlaps(&known, certificates))
    }

    fn plain_file(&mut self, artifact: &Artifact, seen: &Seen) -> Result<()> {
        let (path, held) = (&artifact.path, seen.held.as_deref());
        if let Content::SignerKey(name) = &artifact.content {
            let is_known = |held: &Held, authority: &crate::authority::Authority| {
                authority.generations().any(|own| {
                    held.private_keys
                        .iter()
                        .any(|(_, key)| key.as_ref() == Some(&own.public_key))
                })
            };
            if !self.is_reported(path)
                && !held.is_some_and(|held| {
                    self.authorities
                        .get(name)
                        .is_ok_and(|authority| is_known(held, authority))
                })
            {
                self.report(
                    if *name == CaName::SERVICE_ACCOUNT {
                        &SA_KEY_MISMATCH
                    } else {
                        &KEY_MISMATCH
                    },
                    path,
                    format!("is not the store's {name} key"),
                );
            }
        } else if seen.digest != Fingerprint::of(&self.authorities.content_of(&artifact.content)?) {
            match (&artifact.content, held) {
                (Content::Trust(name) | Content::SignerCertificate(name), Some(held))
                    if self.is_stranger(name, &held.certificates)? =>
                {
                    self.report(&CA_DIFFERS, path, format!("is not the store's {name} CA"));
                }
                _ => self.report(
                    &FILE_OUTDATED,
                    path,
                    "differs from what the inventory and the store's CAs give",
                ),
            }
        }
        Ok(())
    }

    fn kubeconfig(&mut self, artifact: &Artifact) -> Result<()> {
        let Content::Kubeconfig { server, .. } = &artifact.content else {
            return Ok(());
        };
        let local = self.source.path().join(artifact.path.as_str());
        let is_here = |at: &Location| *at.file == local;
        let dials = || {
            self.site
                .clients
                .iter()
                .flat_map(|client| &client.dials)
                .filter(|dial| is_here(&dial.at))
        };
        if let Some(dial) =
            dials().find(|dial| dial.host != server.host.to_string() || dial.port != server.port)
        {
            let problem = format!(
                "dials {}, and the inventory gives {server}",
                quoted(&format!("{}:{}", dial.host, dial.port))
            );
            self.findings.push(
                self.finding(&FILE_OUTDATED, &artifact.path, problem)
                    .at(dial.at.clone()),
            );
        }
        let has_certificate = self
            .site
            .seen
            .get(&on_node(self.plan, &artifact.path))
            .is_some_and(|seen| seen.held.is_some());
        if !has_certificate && !self.is_reported(&artifact.path) {
            self.report(
                &FILE_DAMAGED,
                &artifact.path,
                "embeds no client certificate",
            );
        }
        for ca in self
            .site
            .clients
            .iter()
            .filter_map(|client| client.ca.as_ref())
            .filter(|ca| ca.at.as_ref().is_some_and(is_here))
        {
            if self.is_stranger(&CaName::CLUSTER, &ca.certificates)? {
                self.findings.push(self.site.finding(
                    &CA_DIFFERS,
                    ca,
                    "is not the store's cluster CA",
                ));
            }
        }
        Ok(())
    }

    fn leaf(&mut self, identity: &Identity, held: &Held, leaf: &Certificate) -> Result<()> {
        let authority = self.authorities.get(&identity.ca)?;
        let is_external = self.keys == KeyPlace::External;
        let (rule, problem) = match (
            authority
                .trusted()
                .position(|ca| leaf.signed_by(ca) == Signature::Valid),
            identity.difference(leaf),
        ) {
            (None, _) => (
                &ISSUER_UNKNOWN,
                format!("is not from the store's {} CA", identity.ca),
            ),
            _ if self
                .authorities
                .revocations
                .serials
                .contains_key(leaf.serial()) =>
            {
                (&CERT_REVOKED, "is revoked".to_owned())
            }
            (_, Some(Difference::Subject)) => (
                &IDENTITY_WRONG,
                format!(
                    "is for {}, which is not what the inventory gives",
                    quoted(&leaf.subject().to_string())
                ),
            ),
            (_, Some(Difference::Usages(wanted))) => {
                (&USAGE_WRONG, format!("must have the usage {wanted}"))
            }
            (Some(1..), _) if is_external => (
                &CSR_AWAITED,
                "awaits a CSR: it is not from the CA that signs now".to_owned(),
            ),
            (_, Some(Difference::KeyType { .. })) if is_external => return Ok(()),
            (_, Some(difference)) => (&FILE_OUTDATED, format!("is out of date: {difference}")),
            (_, None) => return Ok(()),
        };
        let finding = self.site.finding(rule, held, problem);
        self.findings.push(if is_external {
            finding.fix(identity.sign_command())
        } else {
            finding
        });
        Ok(())
    }

    /// Above all a secret that the node's roles no longer need.
    fn obsolete(&mut self, folder: &FolderPlan) {
        let is_planned = |path: &&RelPath| {
            folder
                .artifacts
                .iter()
                .flat_map(Artifact::files)
                .any(|(planned, _)| planned == *path)
        };
        if self.site.seen.len()
            <= folder
                .artifacts
                .iter()
                .flat_map(Artifact::files)
                .filter(|(path, _)| self.site.seen.contains_key(&on_node(self.plan, path)))
                .count()
        {
            return;
        }
        let known = self
            .plan
            .active()
            .flat_map(|profile| profile.paths(folder.holder.node().is_some()));
        for path in known
            .filter(|path| {
                !is_planned(path) && self.site.seen.contains_key(&on_node(self.plan, path))
            })
            .collect::<Vec<_>>()
        {
            self.report(&FILE_OUTDATED, path, "is no longer called for here");
        }
    }
}
