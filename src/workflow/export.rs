//! `export`: the folder of a node, user or workload in another tool's format.

use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::{Context, Workspace, destination};
use crate::address::DnsName;
use crate::error::{Error, Result};
use crate::export::{self, Format};
use crate::invocation::{principal_option, shell_word};
use crate::ledger::{Kept, LedgerEntry, read_ledger};
use crate::plan::Plan;
use crate::principal::{Principal, PrincipalKind, WorkloadName};
use crate::wording::{listed, quoted};

#[derive(clap::Args)]
pub struct Request {
    /// A node, users/NAME or workloads/NAMESPACE/NAME; the name alone is enough if it is unique
    #[arg(value_name = "NAME")]
    name: String,
    /// tar, cloud-init, ignition, secret or kubeconfig [default: tar for a node, kubeconfig for a user, secret for a workload]
    #[arg(long)]
    format: Option<Format>,
    /// The file to write, with mode 0600 [default: standard output]
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Only this profile's files; may be repeated
    #[arg(long, value_name = "NAME")]
    profile: Vec<String>,
    /// The namespace of a node's or user's Secrets [default: kube-system]
    #[arg(long, value_name = "NAME")]
    namespace: Option<DnsName>,
}

impl Request {
    /// `None` for standard output.
    pub fn file(&self) -> Option<&Path> {
        self.out.as_deref().filter(|path| *path != Path::new("-"))
    }

    fn namespace(&self, principal: &Principal) -> Result<String> {
        let given = self.namespace.as_ref().map(DnsName::as_str);
        let own = principal.workload().map(WorkloadName::namespace);
        if let Some((given, own)) = given.zip(own).filter(|(given, own)| given != own) {
            let cause =
                format!("{principal} is issued for the namespace {own}, and not for {given}");
            return Err(Error::new(cause).help("change its namespace in the inventory"));
        }
        Ok(own.or(given).unwrap_or("kube-system").to_owned())
    }
}

pub fn export(
    context: &Context,
    request: &Request,
) -> Result<(Principal, Format, Zeroizing<Vec<u8>>)> {
    let workspace = Workspace::open(context, true)?;
    let project = workspace.project()?;
    let plan = workspace.issued_plan(&project)?;
    let principal = principal_named(&plan, &request.name)
        .map_err(|error| handed_out(&workspace, &plan, &request.name).unwrap_or(error))?;
    if workspace.authorities.is_revoked(&principal) {
        let when = principal
            .node()
            .map_or("for a new certificate", |_| "once it is rebuilt");
        let help = format!("{when}, run `kpki rotate{}`", principal_option(&principal));
        return Err(Error::new(format!("{principal} is revoked")).help(help));
    }
    let format = request.format.unwrap_or(Format::usual_for(&principal));
    if let Some(file) = request.file() {
        // The store has no copy of an adopted certificate's key.
        let is_earlier = |entry: &LedgerEntry| {
            format == Format::Kubeconfig
                && entry.kept != Kept::Adopted
                && entry.principal.as_ref() == Some(&principal)
        };
        destination::check_kubeconfig(file, workspace.store(), &project.inventory, is_earlier)?;
    }
    let request = export::Request {
        format,
        profiles: project.profiles_named(&request.profile)?,
        namespace: request.namespace(&principal)?,
    };
    let bytes = export::export(workspace.present(&plan), &principal, &request)?;
    Ok((principal, format, bytes))
}

/// For a user whom only `kubeconfig` has served.
fn handed_out(workspace: &Workspace, plan: &Plan<'_>, name: &str) -> Option<Error> {
    let name = name.strip_suffix('/').unwrap_or(name);
    let name = name.strip_prefix("users/").unwrap_or(name);
    let mut lines = read_ledger(workspace.store()).ok()?.into_iter().rev();
    let line = lines.find(|line| {
        let user = line.principal.as_ref().and_then(Principal::user);
        line.kept == Kept::Kubeconfig && user.is_some_and(|it| it.as_str() == name)
    })?;
    let groups = line.content.iter().flat_map(|content| &content.groups);
    let groups: String = groups
        .map(|it| format!(" --group {}", shell_word(it)))
        .collect();
    let program = workspace.context.invocation.complete("kpki kubeconfig");
    let cause = format!(
        "the user {} is not in the inventory, and the store has no key of a kubeconfig that was handed out",
        quoted(name)
    );
    let help = format!(
        "make a new one with `{program} {}{groups} --out FILE`, or list the user under `users` and issue",
        shell_word(name)
    );
    Some(Error::new(cause).at(&plan.inventory.source).help(help))
}

/// A node's name means that node, whoever else has it.
fn principal_named(plan: &Plan<'_>, name: &str) -> Result<Principal> {
    // A shell completes a folder's name with a slash.
    let name = name.strip_suffix('/').unwrap_or(name);
    if let Some((kind, name)) = PrincipalKind::of_folder(name) {
        return plan.named(kind, name);
    }
    if let Ok(node) = plan.named(PrincipalKind::Node, name) {
        return Ok(node);
    }
    let all = plan.principals();
    let is_meant = |each: &&Principal| {
        let secret = each.workload().map(WorkloadName::secret);
        (secret.into_iter().chain([each.name()])).any(|own| own.eq_ignore_ascii_case(name))
    };
    let error = match &Vec::from_iter(all.iter().filter(is_meant))[..] {
        [only] => return Ok((*only).clone()),
        [] => Error::unknown(
            "node, user or workload",
            name,
            all.iter().map(Principal::name),
        ),
        several => Error::new(format!(
            "{} could mean any of {}",
            quoted(name),
            listed(several)
        ))
        .help("write one of those"),
    };
    Err(error.at(&plan.inventory.source))
}
