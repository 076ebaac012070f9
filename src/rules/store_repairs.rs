//! In the store, nearly every repair is one command.

use crate::finding::{Finding, Repair, StoreRepair};
use crate::inventory::KeyPlace;
use crate::lifetime::Lifetime;
use crate::plan::FolderPlan;
use crate::topology::CheckedNode;

/// `None` if no profile writes the file, or no command mends it.
pub fn command(
    finding: &Finding,
    node: &CheckedNode<'_>,
    folder: &FolderPlan,
    window: Option<Lifetime>,
) -> Option<Repair> {
    let files = finding.place.files();
    let mut in_folder = files.filter_map(|path| path.strip_prefix(node.source.path()).ok());
    let (artifact, _) = in_folder.find_map(|path| folder.file(&path.to_str()?.parse().ok()?))?;
    let profile = artifact.profiles.first()?;
    let mut cas = node.facts.bundles().filter(|ca| ca.is_embedded());
    let is_in_ca = cas.any(|ca| finding.place.at.as_ref() == Some(&ca.at));
    Some(match (finding.rule.in_store, artifact.identity()) {
        (StoreRepair::Same | StoreRepair::Advice(_), _) => return None,
        (_, Some(identity)) if folder.keys == KeyPlace::External && !is_in_ca => {
            Repair::Run(identity.sign_command())
        }
        (StoreRepair::RotateAfterClock, Some(_)) => Repair::Manual(format!(
            "Check the clock. If it is right, run kpki rotate {profile}."
        )),
        (StoreRepair::RotateExpiring, _) => Repair::Run(format!(
            "kpki rotate {profile} --expiring {}",
            window.unwrap_or(Lifetime::RENEWAL_WINDOW)
        )),
        (_, None) if artifact.holds_trust() => Repair::issue(),
        _ if artifact.profiles.iter().any(|other| other != profile) => Repair::issue(),
        _ => Repair::Run(format!("kpki issue {profile}")),
    })
}
