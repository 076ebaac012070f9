//! Finds the inventory and profiles that a command means, and remembers them in the store.

mod state;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub use state::{ApiAddresses, State, put_record, read_record};

use self::state::Reference;
use crate::authority::Authorities;
use crate::error::{Error, Result};
use crate::identity::{CaName, ProfileName};
use crate::inventory::{self, Edition, Inventory};
use crate::plan::{Plan, StoreFacts};
use crate::profile::{self, Profiles};
use crate::store::{Store, Transaction};

pub const DEFAULT_INVENTORY: &str = "nodes.yaml";
const INVENTORY_COPY: &str = "inventory.yaml";
const PROFILES_COPY: &str = "profiles.json";
const BUILT_IN_COPY: &str = "built-in-profiles.json";

/// What the command line names.
#[derive(Debug, Clone, Default)]
pub struct Inputs {
    pub inventory: Option<PathBuf>,
    pub profiles: Option<PathBuf>,
}

pub struct Project {
    /// The state that will be saved.
    pub state: State,
    pub inventory: Inventory,
    pub profiles: Profiles,
    /// The inventory without its defaults, for the store's copy.
    draft: inventory::Draft,
    own_profiles: profile::Sources,
    profile_folder: PathBuf,
}

impl Inputs {
    /// Whether there is any inventory for a command that can do without one.
    pub fn has_inventory(&self, state: &State) -> bool {
        self.inventory.is_some() || state.cluster.is_some() || Path::new(DEFAULT_INVENTORY).exists()
    }

    /// An operator's profiles: those named, else those last issued from, else the store's copy of them.
    pub fn own_profiles(
        &self,
        store: Option<&Store>,
        state: &State,
    ) -> Result<(profile::Sources, PathBuf)> {
        let remembered = || state.profile_folder.as_ref()?.find(store?.root());
        match (self.profiles.clone().or_else(remembered), store) {
            (Some(folder), _) => Ok((profile::read_folder(&folder)?, folder)),
            (None, Some(store)) => Ok((
                read_record(store, PROFILES_COPY)?.unwrap_or_default(),
                store.record_path(PROFILES_COPY),
            )),
            (None, None) => Ok(Default::default()),
        }
    }

    /// The file that was named, else the one last issued from, else `nodes.yaml`.
    fn inventory_path(&self, store: Option<&Store>, state: &State) -> Result<PathBuf> {
        match (&self.inventory, &state.inventory, store) {
            (Some(path), ..) => Ok(path.clone()),
            (None, Some(last), Some(store)) => last.find(store.root()).ok_or_else(|| {
                let copy = store.record_path(INVENTORY_COPY);
                let help = format!("name it with --inventory; {} is a copy", copy.display());
                let error = Error::new("the inventory last issued from is gone");
                error.in_file(&last.absolute).help(help)
            }),
            (None, None, Some(store)) if state.cluster.is_some() => {
                Ok(store.record_path(INVENTORY_COPY))
            }
            _ if Path::new(DEFAULT_INVENTORY).exists() => Ok(DEFAULT_INVENTORY.into()),
            _ => Err(Error::new(format!("there is no {DEFAULT_INVENTORY} here"))
                .help("name the inventory with --inventory")),
        }
    }
}

impl Project {
    pub fn load(store: Option<&Store>, inputs: &Inputs) -> Result<Self> {
        let state = store.map(State::load).transpose()?.unwrap_or_default();
        let project = Self::read(store, inputs, &state)?;
        match store {
            Some(store) => project.attach(store, state),
            None => Ok(project),
        }
    }

    /// For a command that dials the nodes, which the example's addresses are not.
    pub fn real_inventory(&self) -> Result<&Inventory> {
        let error = self
            .inventory
            .source
            .error("this is still the example inventory");
        match self.is_starter() {
            true => Err(error.help("put your own nodes and addresses in it")),
            false => Ok(&self.inventory),
        }
    }

    /// From the store's copies of the inventory and profiles. `None` while nothing is issued.
    pub fn as_issued(store: &Store) -> Result<Option<Self>> {
        let state = State::load(store)?;
        if state.profiles.is_empty() {
            return Ok(None);
        }
        let without_files = State {
            inventory: None,
            profile_folder: None,
            ..state.clone()
        };
        let project = Self::read(Some(store), &Inputs::default(), &without_files)?;
        Ok(Some(Self { state, ..project }))
    }

    fn read(store: Option<&Store>, inputs: &Inputs, state: &State) -> Result<Self> {
        let edition = (state.cluster.as_ref()).map_or(Edition::LATEST, |_| state.inventory_edition);
        let path = inputs.inventory_path(store, state)?;
        let (mut draft, source) = inventory::read_as(&path, edition)?;
        draft.close_gaps()?;
        let inventory = draft.clone().validate(&source)?;
        let (own_profiles, profile_folder) = inputs.own_profiles(store, state)?;
        Ok(Self {
            state: State::default(),
            inventory,
            profiles: Profiles::new(&own_profiles, &profile_folder)?,
            draft,
            own_profiles,
            profile_folder,
        })
    }

    /// Attaches it to a store, which may not have existed when it was loaded.
    pub fn attach(mut self, store: &Store, state: State) -> Result<Self> {
        self.state = state;
        if self.state.cluster.is_none() {
            self.state.inventory_edition = Edition::LATEST;
        }
        let (name, source) = (&self.inventory.cluster.name, &self.inventory.source);
        let (cluster, previous) = (&name.value, self.state.cluster.replace(name.value.clone()));
        if let Some(owner) = previous.filter(|owner| owner != cluster) {
            let cause = format!(
                "this inventory is for the cluster \"{cluster}\", and the store belongs to \"{owner}\""
            );
            let help = "each cluster needs its own store: name it with --dir";
            return Err(name.at.as_ref().unwrap_or(source).error(cause).help(help));
        }
        let is_copy = *source.file == store.record_path(INVENTORY_COPY);
        self.state.inventory = Reference::new(&source.file, store.root()).filter(|_| !is_copy);
        if self.profile_folder.is_dir() {
            self.state.profile_folder = Reference::new(&self.profile_folder, store.root());
        }
        Ok(self)
    }

    pub fn plan(
        &self,
        active: &BTreeSet<ProfileName>,
        authorities: Option<&Authorities>,
    ) -> Result<Plan<'_>> {
        self.plan_with(&self.profiles, active, authorities)
    }

    pub fn plan_with<'a>(
        &'a self,
        profiles: &'a Profiles,
        active: &BTreeSet<ProfileName>,
        authorities: Option<&Authorities>,
    ) -> Result<Plan<'a>> {
        let facts = StoreFacts {
            key_type: self.state.key_type,
            csr_signer: self.state.csr_signer,
            kubeadm: self.state.kubeadm,
            adopted: self.state.adopted,
            etcd_crl: authorities
                .is_some_and(|authorities| authorities.revocations.has_any_of(&CaName::ETCD)),
        };
        Plan::new(&self.inventory, profiles, active, facts)?
            .with_former_endpoints(&self.state.former_endpoints)
    }

    /// Whether the inventory is still the example that `init` wrote.
    pub fn is_starter(&self) -> bool {
        self.draft.is_starter
    }

    pub fn profiles_named(&self, names: &[String]) -> Result<BTreeSet<ProfileName>> {
        let name_of = |name: &String| Ok(self.profiles.named(name)?.name.clone());
        names.iter().map(name_of).collect()
    }

    pub fn all_profiles(&self) -> BTreeSet<ProfileName> {
        self.profiles.names()
    }

    /// The profiles with the built-in ones as they were last issued, if an upgrade has changed any of those.
    pub fn earlier_profiles(&self, store: &Store) -> Result<Option<Profiles>> {
        let earlier = self.issued_built_ins(store)?;
        let has_changed = |(name, text): (&String, &String)| profile::built_in(name) != Some(text);
        let read = || Profiles::with_built_ins(&earlier, &self.own_profiles, &self.profile_folder);
        earlier.iter().any(has_changed).then(read).transpose()
    }

    fn issued_built_ins(&self, store: &Store) -> Result<profile::BuiltIns> {
        let mut texts = read_record(store, BUILT_IN_COPY)?.unwrap_or_else(profile::first_built_ins);
        let issued = &self.state.profiles;
        texts.retain(|name, _| issued.iter().any(|profile| profile.as_str() == name));
        Ok(texts)
    }

    /// `up_to_date` are the profiles whose files now follow this version's text in every folder.
    pub fn save<'a>(
        &self,
        store: &Store,
        up_to_date: impl Iterator<Item = &'a ProfileName>,
        transaction: &Transaction<'_>,
    ) -> Result<()> {
        let mut built_ins = self.issued_built_ins(store)?;
        for name in up_to_date {
            if let Some(text) = profile::built_in(name.as_str()) {
                built_ins.insert(name.to_string(), text.to_owned());
            }
        }
        put_record(transaction, BUILT_IN_COPY, &built_ins)?;
        transaction.put_record(INVENTORY_COPY, inventory::to_yaml(&self.draft));
        put_record(transaction, PROFILES_COPY, &self.own_profiles)
    }
}
