//! `kubeconfig`: a short-lived credential for a person. The ledger records it, and the store keeps nothing else of it.

use std::path::{Path, PathBuf};

use itertools::Itertools;
use zeroize::Zeroizing;

use super::{Context, Outcome, Workspace, destination};
use crate::authority::Ca;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::issuing::{
    ETCD_ACCESS_WIDE, KUBECONFIG_LONG_LIVED, KUBECONFIG_SYSTEM_MASTERS, VALIDITY_CAPPED,
};
use crate::formats::kubeconfig::{ClientKey, Embedded, UserEntry};
use crate::identity::{CaName, Subject, Usages};
use crate::inventory::{Inventory, parse_one_group};
use crate::ledger::{Kept, LedgerEntry};
use crate::lifetime::Lifetime;
use crate::plan::{Identity, Plan};
use crate::principal::{NodeName, Principal, UserName};
use crate::rules::MASTERS;
use crate::store::write_private_file;
use crate::wording::{listed, timestamp};
use crate::x509::{Certificate, PrivateKey};

const MAX_QUIET_VALIDITY: Lifetime = Lifetime::days(7);

#[derive(clap::Args)]
pub struct Request {
    /// The user name that RBAC sees
    name: UserName,
    /// A group that RBAC sees; may be repeated [default: those of the inventory's user of this name, else none]
    #[arg(long, value_name = "NAME", value_parser = parse_one_group)]
    group: Vec<String>,
    /// How long it works, such as 30m, 8h or 7d
    #[arg(long, value_name = "DURATION", default_value = "24h")]
    validity: Lifetime,
    /// The file to write, with mode 0600 [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
}

impl Request {
    /// `None` for standard output.
    pub fn file(&self) -> Option<&Path> {
        self.out.as_deref().filter(|path| *path != Path::new("-"))
    }

    fn identity(&self, plan: &Plan<'_>) -> Result<Identity> {
        let mut users = plan.inventory.users.iter();
        let listed = users.find(|user| user.name == self.name && self.group.is_empty());
        let groups = listed.map_or(&self.group, |user| &user.groups);
        Ok(Identity {
            name: "kubeconfig".parse()?,
            ca: CaName::CLUSTER,
            subject: Subject {
                common_name: self.name.to_string(),
                groups: groups.iter().unique().cloned().collect(),
            },
            usages: Usages {
                server: false,
                client: true,
            },
            sans: Vec::new(),
            key_type: plan.key_type(),
            validity: self.validity,
        })
    }
}

/// Also returns the kubeconfig, which is already in its file if the request names one.
pub fn kubeconfig(context: &Context, request: &Request) -> Result<(Outcome, Zeroizing<String>)> {
    let workspace = Workspace::open(context, false)?;
    let project = workspace.project()?;
    let plan = workspace.issued_plan(&project)?;
    let principal = unrevoked_principal(&workspace, &request.name)?;
    if let Some(file) = request.file() {
        check_destination(&workspace, plan.inventory, file)?;
    }
    let identity = request.identity(&plan)?;
    let ca = workspace.authorities.ca(&identity.ca)?;
    let key = PrivateKey::generate(identity.key_type)?;
    let certificate = ca.issue(&identity, key.public_key(), context.now, &context.secrets)?;

    // The ledger has the serial before anyone has the certificate.
    let issuance = context.issuance("a short-lived kubeconfig was requested");
    let entry = LedgerEntry::issued(&principal, &identity, ca, &certificate, issuance);
    workspace.commit(|transaction| entry.kept(Kept::Kubeconfig).append_to(transaction))?;

    let cluster = &plan.inventory.cluster;
    let embedded = Embedded {
        cluster: &cluster.name.value,
        server: &cluster.endpoint.value.url(),
        user: request.name.as_str(),
        user_entry: UserEntry::NameAtCluster,
        ca_pem: &ca.bundle_pem(),
        certificate_pem: &certificate.to_pem(),
        key: ClientKey::Pem(&key.to_pem()),
    };
    let (text, mut outcome) = (embedded.render(), workspace.outcome());
    describe(&mut outcome, &identity, ca, &certificate);
    outcome.findings = warnings(&workspace, &identity, &certificate)?;
    if let Some(file) = request.file() {
        write_private_file(file, text.as_bytes())?;
        outcome.say(format!("Wrote {}.", file.display()));
    }
    Ok((outcome, text))
}

/// A kubelet's user name stands for its node, so that revoking the node covers it.
fn unrevoked_principal(workspace: &Workspace<'_>, name: &UserName) -> Result<Principal> {
    let node = NodeName::of_kubelet(name.as_str());
    let principal = node.map_or_else(|| Principal::User(name.clone()), Principal::Node);
    if workspace.authorities.is_revoked(&principal) {
        let cause = format!("{principal} is revoked, so it gets no new certificates");
        let help = "to reinstate it, list it in the inventory and run `kpki rotate` with its name";
        return Err(Error::new(cause).help(help));
    }
    Ok(principal)
}

fn check_destination(workspace: &Workspace<'_>, inventory: &Inventory, file: &Path) -> Result<()> {
    let is_earlier = |entry: &LedgerEntry| entry.kept == Kept::Kubeconfig;
    destination::check_kubeconfig(file, workspace.store(), inventory, is_earlier)?;
    destination::check_parent_exists(file)
}

fn describe(outcome: &mut Outcome, identity: &Identity, ca: &Ca, certificate: &Certificate) {
    let Subject {
        common_name,
        groups,
    } = &identity.subject;
    let groups = match groups.len() {
        0 => "in no group".to_owned(),
        1 => format!("in the group {}", listed(groups)),
        _ => format!("in the groups {}", groups.join(", ")),
    };
    let (end, serial) = (timestamp(certificate.not_after()), certificate.serial());
    outcome.say(format!(
        "Issued a kubeconfig for {common_name}, {groups}, until {end} (serial {serial})."
    ));
    if ca.rotation.phase.is_rotating() {
        outcome.say("The cluster CA is being rotated, so this kubeconfig stops working early if the rotation drops the CA that signs now.");
    }
}

fn warnings(
    workspace: &Workspace<'_>,
    identity: &Identity,
    certificate: &Certificate,
) -> Result<Vec<Finding>> {
    let (now, end) = (workspace.context.now, certificate.not_after());
    let subject = format!("the kubeconfig of {}", identity.subject.common_name);
    let mut findings = Vec::new();
    let mut warn = |rule, problem: &str| findings.push(Finding::new(rule, &subject, problem));
    if (identity.subject.groups.iter()).any(|group| group == MASTERS) {
        let problem = "is in the group system:masters, whose rights no RBAC change can take away";
        warn(&KUBECONFIG_SYSTEM_MASTERS, problem);
    }
    if end - now > MAX_QUIET_VALIDITY.duration() {
        let problem = format!("works until {}, and cannot be revoked", timestamp(end));
        warn(&KUBECONFIG_LONG_LIVED, &problem);
    }
    if end < identity.validity.term_from(now).1 {
        let problem = format!("expires with its CA at {}", timestamp(end));
        warn(&VALIDITY_CAPPED, &problem);
    }
    let signer = workspace.authorities.ca(&identity.ca)?.certificate();
    let mut of_etcd = workspace.authorities.ca(&CaName::ETCD)?.trusted();
    if of_etcd.any(|ca| ca.public_key() == signer.public_key()) {
        let finding = Finding::new(
            &ETCD_ACCESS_WIDE,
            &subject,
            "is also accepted by etcd, which trusts the same CA",
        );
        findings.push(
            finding
                .fix("Give etcd a CA of its own with kpki ca rotate run etcd.")
                .into_warning(),
        );
    }
    Ok(findings)
}
