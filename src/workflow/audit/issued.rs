//! Every certificate that was issued to one node, user or workload, and what became of each.

use std::collections::{HashMap, HashSet};

use time::OffsetDateTime;

use crate::audit::{Acceptors, Claims, Credential, Holders, Rank, State, inferred};
use crate::delivery::{Deliveries, GivenCertificates};
use crate::error::{Error, Result};
use crate::identity::ProfileName;
use crate::ledger::{Kept, LedgerEntry};
use crate::plan::{FolderPlan, Identity, Plan};
use crate::principal::Principal;
use crate::project;
use crate::workflow::Workspace;
use crate::workflow::folder_leaves::FolderLeaves;
use crate::x509::Serial;

/// What the store knows besides the ledger.
pub struct Records<'a> {
    pub workspace: &'a Workspace<'a>,
    pub state: &'a project::State,
    /// Of every profile. `None`, as is `listed`, without an inventory.
    pub plan: Option<&'a Plan<'a>>,
    pub listed: Option<HashSet<Principal>>,
    pub deliveries: Option<&'a Deliveries>,
    pub acceptors: &'a Acceptors,
    pub at: OffsetDateTime,
}

impl Records<'_> {
    pub fn is_listed(&self, principal: &Principal) -> bool {
        (self.listed.as_ref()).is_none_or(|listed| listed.contains(principal))
    }

    /// The ids of the trusted CA keys that may have signed it, and whether one of them surely did.
    fn signers(&self, entry: &LedgerEntry) -> (Vec<String>, bool) {
        let Ok(ca) = self.workspace.authorities.ca(&entry.ca) else {
            // The store has lost that CA, and the nodes have not.
            return (vec![String::new()], false);
        };
        let keys = ca.trusted().map(|one| one.public_key());
        let Some(content) = &entry.content else {
            let earlier = self.state.earlier_ca_keys.as_ref();
            let keys = keys
                .filter(|key| earlier.is_none_or(|all| all.contains(&key.fingerprint().short())));
            return (
                keys.map(LedgerEntry::key_id).collect(),
                ca.retired.is_empty(),
            );
        };
        // An adopted CA may have several names, and is trusted until the last of them is rotated.
        let trusted = self.workspace.authorities.cas().flat_map(|ca| ca.trusted());
        let mut ids = trusted.map(|one| LedgerEntry::key_id(one.public_key()));
        (Vec::from_iter(ids.find(|id| *id == content.signer)), true)
    }

    /// From the lines of one certificate, which are never none. No record says whether a program still uses it.
    pub fn adopted(&self, mut lines: Vec<LedgerEntry>) -> Credential {
        let nodes = Vec::from_iter(lines.iter().flat_map(|line| &line.principal));
        let states = [
            (
                lines[0].is_revoked(&self.workspace.authorities.revocations),
                State::Revoked,
            ),
            (nodes.iter().any(|node| !self.is_listed(node)), State::Gone),
            (true, State::Adopted),
        ];
        let holders = Holders::Found {
            nodes: nodes.iter().map(ToString::to_string).collect(),
            paths: lines.iter().filter_map(|line| line.file.clone()).collect(),
        };
        let line = lines.swap_remove(0);
        let claims = line.content.clone().map_or(Claims::UNKNOWN, Claims::from);
        self.credential(line, holders, claims, State::those_of(states))
    }

    fn credential(
        &self,
        entry: LedgerEntry,
        holders: Holders,
        claims: Claims,
        states: Vec<State>,
    ) -> Credential {
        let (signers, is_trust_certain) = self.signers(&entry);
        let ended = State::those_of([
            (entry.not_after <= self.at, State::Expired),
            (signers.is_empty(), State::CaRetired),
        ]);
        Credential {
            rank: self.rank(&entry, &claims, &signers),
            states: [ended, states].concat(),
            name: entry.certificate.to_string(),
            claims,
            ca: entry.ca.to_string(),
            is_trust_certain: is_trust_certain || signers.is_empty(),
            serial: entry.serial,
            not_after: entry.not_after,
            issuance: entry.issuance,
            holders,
            cluster: None,
        }
    }

    /// A certificate of a retired CA has the rank that it would have under the present one.
    fn rank(&self, entry: &LedgerEntry, claims: &Claims, signers: &[String]) -> Rank {
        let Ok(ca) = self.workspace.authorities.ca(&entry.ca) else {
            return Rank::of(claims, None);
        };
        let present = signers
            .is_empty()
            .then(|| LedgerEntry::key_id(ca.certificate().public_key()));
        let name = claims.common_name.as_deref();
        let domains = |signer: &String| self.acceptors.domains(signer, name);
        let domains = Vec::from_iter(signers.iter().chain(&present).flat_map(domains));
        Rank::of(claims, Some(&domains))
    }
}

pub struct IssuedTo {
    pub principal: Principal,
    /// Each with its position in the ledger.
    pub credentials: Vec<(usize, Credential)>,
    /// How many of them the ledger lacks.
    pub unrecorded: usize,
    pub is_delivery_unknown: bool,
    pub unreadable: Vec<Error>,
}

/// One principal's folder, as it is, as it should be and as it was delivered.
struct Folder<'a> {
    records: &'a Records<'a>,
    principal: &'a Principal,
    plan: Option<FolderPlan>,
    stored: HashSet<Serial>,
    given: GivenCertificates,
    /// The certificate that now has each name.
    current: HashMap<ProfileName, Serial>,
}

impl IssuedTo {
    pub fn read(
        records: &Records<'_>,
        principal: Principal,
        mut lines: Vec<(usize, LedgerEntry)>,
        adopted: &HashSet<Serial>,
    ) -> Result<Self> {
        let store = records.workspace.store();
        let mut leaves = FolderLeaves::read(store, &principal);
        let stored = HashSet::from_iter(leaves.files().map(|(_, serial)| serial.clone()));
        let plan = records
            .plan
            .map(|plan| plan.folder(&principal))
            .transpose()?;
        let planned = plan.iter().flat_map(FolderPlan::identities);
        let mut paths = Vec::from_iter(planned.map(|(artifact, _)| artifact.path.clone()));
        paths.extend(
            leaves
                .files()
                .filter_map(|(path, _)| path.to_str()?.parse().ok()),
        );
        let given =
            (records.deliveries).map(|it| it.given_certificates(store, &principal, paths.iter()));
        leaves.retain(|serial| !adopted.contains(serial));
        let unrecorded = complete(records, &mut lines, &mut leaves)?;
        let mut folder = Folder {
            records,
            principal: &principal,
            plan,
            stored,
            given: given.unwrap_or_default(),
            current: HashMap::new(),
        };
        folder.find_current(&lines);
        let credentials = lines.into_iter();
        let credentials =
            Vec::from_iter(credentials.map(|(at, line)| (at, folder.credential(line))));
        let is_replaced = |one: &Credential| one.state() == State::Replaced;
        Ok(Self {
            is_delivery_unknown: folder.given.values().any(Option::is_none)
                && credentials.iter().any(|(_, one)| is_replaced(one)),
            principal,
            credentials,
            unrecorded,
            unreadable: leaves.unreadable,
        })
    }
}

/// Takes from the folder the content that old lines lack, and the lines that the ledger lacks. Returns their number.
fn complete(
    records: &Records<'_>,
    lines: &mut Vec<(usize, LedgerEntry)>,
    leaves: &mut FolderLeaves,
) -> Result<usize> {
    let whole = lines.iter().filter(|(_, line)| line.content.is_some());
    let whole: HashSet<&Serial> = whole.map(|(_, line)| &line.serial).collect();
    leaves.retain(|serial| !whole.contains(serial));
    let recorded = lines.len();
    for found in leaves.entries(&records.workspace.authorities, records.plan)? {
        match lines.iter_mut().find(|(_, it)| it.serial == found.serial) {
            Some((_, line)) => line.content = found.content,
            None => lines.push((usize::MAX, found)),
        }
    }
    Ok(lines.len() - recorded)
}

impl Folder<'_> {
    /// The one in the folder, or else the latest that went into it.
    fn find_current(&mut self, lines: &[(usize, LedgerEntry)]) {
        let all = lines.iter().map(|(_, line)| line);
        let filed = all.clone().filter(|line| line.kept == Kept::Folder);
        let stored = all.filter(|line| self.stored.contains(&line.serial));
        for line in filed.chain(stored) {
            (self.current).insert(line.certificate.clone(), line.serial.clone());
        }
    }

    fn planned(&self, entry: &LedgerEntry) -> Option<&Identity> {
        self.plan.as_ref()?.identity(entry.certificate.as_str())
    }

    fn credential(&self, entry: LedgerEntry) -> Credential {
        let claims = match (&entry.content, self.records.plan) {
            (Some(content), _) => content.clone().into(),
            (None, Some(plan)) => inferred(&entry, plan.profiles, self.planned(&entry)),
            (None, None) => Claims::UNKNOWN,
        };
        let holders = Holders::Principal(self.principal.clone());
        let states = State::those_of(self.states(&entry));
        self.records.credential(entry, holders, claims, states)
    }

    fn states(&self, entry: &LedgerEntry) -> [(bool, State); 9] {
        let (serial, kept) = (&entry.serial, entry.kept);
        let revocations = &self.records.workspace.authorities.revocations;
        let is_unplanned = self.plan.is_some() && self.planned(entry).is_none();
        let is_gone = match kept {
            Kept::Kubeconfig => false,
            Kept::Kubelet | Kept::Adopted => !self.records.is_listed(self.principal),
            Kept::Folder | Kept::Elsewhere => is_unplanned,
        };
        let is_deployed = self.given.values().flatten().any(|given| given == serial);
        let is_stored = self.stored.contains(serial);
        let has_left = kept == Kept::Folder && !is_stored;
        let is_current = self.current.get(&entry.certificate) == Some(serial);
        [
            (revocations.serials.contains_key(serial), State::Revoked),
            (is_gone, State::Gone),
            (is_deployed, State::Deployed),
            (has_left && !is_current, State::Replaced),
            (has_left && is_current && !is_gone, State::Missing),
            (is_stored && !is_deployed && !is_gone, State::Issued),
            (kept == Kept::Kubeconfig, State::Kubeconfig),
            (kept == Kept::Kubelet, State::Kubelet),
            (kept == Kept::Elsewhere, State::Elsewhere),
        ]
    }
}
