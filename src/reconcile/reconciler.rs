//! Lists the changes that repair a drift, and refuses those that must not be made.

use time::{Duration, OffsetDateTime};

use super::change::{Action, Change};
use crate::authority::Custody;
use crate::drift::{ArtifactDrift, ComparisonInputs, Difference, FolderDrift, Remedy, Renewal};
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::inventory::Inventory;
use crate::plan::{Content, Identity};
use crate::principal::Principal;
use crate::project::State;
use crate::wording::timestamp;

const SET_CLOCK: &str = "set the clock; if it is right now and was wrong then, run `kpki rotate`";

pub struct Reconciler<'a> {
    pub inputs: ComparisonInputs<'a>,
    pub drift: Vec<FolderDrift>,
}

impl Reconciler<'_> {
    /// Each file that changes, or why one cannot be made.
    pub fn changes(&self) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        for folder in &self.drift {
            for drift in folder.writes() {
                let not_after = self.check(&folder.principal, drift)?;
                let paths = drift.written_paths().enumerate();
                changes.extend(paths.map(|(index, (path, _))| Change {
                    principal: folder.principal.clone(),
                    path: Some(path.clone()),
                    action: Action::of_write(drift.exists),
                    reason: drift.difference.to_string(),
                    not_after: not_after.filter(|_| index == 0),
                    is_key_of_pair: index > 0,
                }));
            }
            for (path, why) in &folder.surplus {
                changes.push(Change::removal(&folder.principal, Some(path), why));
            }
        }
        Ok(changes)
    }

    /// Refuses a remedy that must not be applied, and gives the expiry of the certificate that it issues.
    fn check(&self, owner: &Principal, drift: &ArtifactDrift) -> Result<Option<OffsetDateTime>> {
        if let (Remedy::Issue, Some(identity)) = (&drift.remedy, drift.artifact.identity()) {
            let not_after = self.not_after(identity)?;
            self.check_clock(owner, drift)?;
            return Ok(Some(not_after));
        }
        if let Content::SignerKey(name) = &drift.artifact.content
            && let Some(place) = self.inputs.authorities.get(name)?.signer.external_place()
        {
            return Err(key_cannot_leave(
                self.inputs.plan.inventory,
                name,
                place.custody,
            ));
        }
        Ok(None)
    }

    /// Refuses a clock that has gone back since the last issue, even if the folders do not show those certificates.
    pub fn note_time(&self, state: &mut State) -> Result<()> {
        let now = self.inputs.now;
        if self.issued().next().is_some()
            && let Some(last) = state.last_issued.replace(now)
            && last - now > Duration::DAY
        {
            let last = timestamp(last);
            return self.refuse_clock(format!("last issued certificates at {last}"));
        }
        Ok(())
    }

    /// `rotate` is how the operator says that the clock is right now.
    fn refuse_clock(&self, evidence: String) -> Result<()> {
        if matches!(self.inputs.renewal, Renewal::All) {
            return Ok(());
        }
        let now = timestamp(self.inputs.now);
        Err(Error::new(format!("the clock says {now}, and this store {evidence}")).help(SET_CLOCK))
    }

    pub(super) fn issued(&self) -> impl Iterator<Item = (&ArtifactDrift, &Identity)> {
        self.drift.iter().flat_map(FolderDrift::issued)
    }

    pub(super) fn not_after(&self, identity: &Identity) -> Result<OffsetDateTime> {
        let authority = self.inputs.authorities.ca(&identity.ca)?;
        Ok(authority.term(identity, self.inputs.now)?.1)
    }

    /// A certificate that this store issued cannot begin in the future, unless the clock was wrong then or is now.
    fn check_clock(&self, principal: &Principal, drift: &ArtifactDrift) -> Result<()> {
        let is_own =
            (drift.certificate.iter()).any(|old| self.inputs.ledger.contains(old.serial()));
        match drift.difference {
            Difference::NotYetValid(start) if is_own => {
                let (folder, start) = (self.inputs.store.path_of(principal), timestamp(start));
                let evidence = format!("issued this certificate to be valid only from {start}");
                self.refuse_clock(evidence)
                    .map_err(|error| error.in_file(folder.join(drift.artifact.path.as_str())))
            }
            _ => Ok(()),
        }
    }
}

/// For a plan that gives nodes a copy of a CA key that is kept outside the store.
pub fn key_cannot_leave(inventory: &Inventory, ca: &CaName, custody: &Custody) -> Error {
    let (cluster, place) = (&inventory.cluster, custody.place);
    let mut settings = cluster.kubeadm.iter().chain(&cluster.csr_signer);
    let at = (settings.find(|own| own.value)).and_then(|own| own.at.clone());
    let error = Error::new(format!(
        "csrSigner, kubeadm or a profile puts the {ca} CA's key on nodes, but it cannot leave once it is {place}"
    ));
    Error { at, ..error }.help(
        "set csrSigner: false, leave kubeadm unset, and let `kpki approve` sign the kubelets' requests",
    )
}
