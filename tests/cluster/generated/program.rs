//! A program under test: its catalog file, and the sound configurations in `sound/`.

use std::fs;
use std::path::Path;

use indexmap::IndexMap;
use itertools::Itertools;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::catalog::Catalog;
use super::pki::FOLDER;

pub type Settings = IndexMap<String, String>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Id {
    Etcd,
    ApiServer,
    ControllerManager,
    Kubelet,
}

impl Id {
    pub const ALL: [Self; 4] = [
        Self::Etcd,
        Self::ApiServer,
        Self::ControllerManager,
        Self::Kubelet,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::ApiServer => "kube-apiserver",
            Self::ControllerManager => "kube-controller-manager",
            Self::Kubelet => "kubelet",
        }
    }
}

/// How the settings reach the program.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Flags,
    Variables,
    File,
}

impl Form {
    pub fn name(self) -> &'static str {
        match self {
            Self::Flags => "flag",
            Self::Variables => "variable",
            Self::File => "file",
        }
    }
}

/// One configuration of a program.
#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub form: Form,
    pub settings: Settings,
}

impl Setup {
    pub fn get(&self, setting: &str) -> Option<&str> {
        self.settings.get(setting).map(String::as_str)
    }

    /// With `None`, the setting is removed.
    pub fn with(mut self, setting: &str, value: Option<&str>) -> Self {
        match value {
            Some(value) => self.settings.insert(setting.to_owned(), value.to_owned()),
            None => self.settings.shift_remove(setting),
        };
        self
    }

    pub fn changed(self, changes: &Changes) -> Self {
        let apply = |setup: Self, (name, value): (&String, &Option<String>)| {
            setup.with(name, value.as_deref())
        };
        changes.iter().fold(self, apply)
    }
}

/// New values, or null for a setting to remove.
pub type Changes = IndexMap<String, Option<String>>;

/// A file in `sound/`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Sound {
    pub base: Settings,
    /// Other sound configurations, for the settings that the base has no use for.
    pub variants: IndexMap<String, Changes>,
    /// Variants with a key of the configuration file that has no flag.
    pub file_variants: IndexMap<String, Changes>,
    /// Configuration files by path, less the keys that are settings.
    pub documents: IndexMap<String, Value>,
    /// The path of the program's own configuration file.
    pub config: Option<String>,
    /// Faults that a setting's kind does not imply, by setting and name. One replaces a generated one of its name.
    pub faults: IndexMap<String, IndexMap<String, Changes>>,
    /// Reasons, each with the settings that it leaves out.
    pub excluded: IndexMap<String, Vec<String>>,
}

pub struct Program {
    pub id: Id,
    pub catalog: Catalog,
    pub sound: Sound,
}

impl Program {
    pub fn load(id: Id) -> Self {
        Self {
            id,
            catalog: Catalog::load(id),
            sound: read_yaml(&format!("tests/cluster/generated/sound/{}.yaml", id.name())),
        }
    }

    pub fn base(&self, form: Form) -> Setup {
        let settings = self.sound.base.clone();
        let setup = Setup { form, settings };
        match (form, &self.catalog.config) {
            (Form::File, Some(setting)) => setup.with(setting, self.sound.config.as_deref()),
            _ => setup,
        }
    }

    /// The base and then each variant, by name.
    pub fn sound_setups(&self, form: Form) -> impl Iterator<Item = (&str, Setup)> {
        let of_file = self
            .sound
            .file_variants
            .iter()
            .filter(move |_| form == Form::File);
        let variants = self.sound.variants.iter().chain(of_file);
        let variants =
            variants.map(move |(name, changes)| (&**name, self.base(form).changed(changes)));
        [("base", self.base(form))].into_iter().chain(variants)
    }

    /// The first sound configuration that has the setting.
    pub fn setup_with(&self, setting: &str, form: Form) -> Option<Setup> {
        let mut setups = self.sound_setups(form).map(|(_, setup)| setup);
        setups.find(|setup| setup.get(setting).is_some())
    }

    pub fn is_excluded(&self, setting: &str) -> bool {
        self.sound
            .excluded
            .values()
            .flatten()
            .contains(&setting.to_owned())
    }

    /// Where the catalog and the file in `sound/` have come apart.
    pub fn gaps(&self) -> Vec<String> {
        let (program, listed) = (self.id.name(), &self.catalog.settings);
        let untested = listed
            .keys()
            .filter(|name| !self.is_excluded(name) && self.setup_with(name, Form::File).is_none())
            .map(|name| {
                format!("sound/{program}.yaml neither gives {name} a value nor excludes it")
            });
        let unknown = (self.sound.excluded.values().flatten())
            .chain(self.sound.faults.keys())
            .filter(|name| !listed.contains_key(*name))
            .map(|name| format!("sound/{program}.yaml names {name}, which the catalog lacks"));
        untested.chain(unknown).collect()
    }
}

/// A file of the repository, in which `$K` stands for the nodes' folder.
pub fn read_yaml<T: DeserializeOwned>(path: &str) -> T {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap();
    serde_saphyr::from_str(&text.replace("$K/", &format!("{FOLDER}/")))
        .unwrap_or_else(|error| panic!("{path}: {error}"))
}
