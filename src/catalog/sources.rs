//! Where a program takes its settings from, besides its flags.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Deserialize;

use super::id::ProgramId;
use crate::location::Located;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Variables {
    /// Every flag has a variable: this prefix, then the flag in upper case with `_` for `-`.
    pub prefix: Option<String>,
    /// Variables that name a folder which its start script mounts, each with the place of the mount.
    pub mounts: IndexMap<String, String>,
    /// Each variable is also read with this before its name.
    pub optional_prefix: Option<String>,
    /// Whether the program exits when a setting is both a flag and a variable.
    pub conflict_with_flags: bool,
    /// A variable with this in its name may be a wrong name for a setting of the program's client.
    pub containing: Option<String>,
    /// Prefixes of variables that never are.
    pub except: Vec<String>,
    /// Parts of a name that only say whose variable it is.
    pub words: Vec<String>,
}

/// How to tell that the program reads an env file which no unit names.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct EnvFile {
    /// The file sets a variable with one of these prefixes.
    pub variables: Vec<String>,
    /// The variables prove nothing if its name, or its folder's, contains one of these.
    pub unless_path: Vec<String>,
    /// Or its name, or its folder's, contains this.
    pub path: Option<String>,
    /// The same, if no other program reads the file.
    pub fallback_path: Option<String>,
    /// It never reads a file that one of these programs does.
    pub unless: Vec<Located<ProgramId>>,
    /// Whether its variables are never meant for another program that shares the file.
    pub exclusive: bool,
    /// Without this variable, the file may be only part of the configuration.
    pub complete_with: Option<String>,
    /// Whether its variables also count in another program's unit.
    pub in_other_units: bool,
}

/// The program's YAML or JSON configuration file.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct ConfigFile {
    /// The setting that names it.
    pub setting: Option<String>,
    /// In that setting's value, the path follows this text.
    pub prefix: Option<String>,
    /// The file that it reads if no setting names one.
    pub default: Option<PathBuf>,
    pub drop_ins: Option<DropIns>,
    pub format: Format,
    /// A file that nothing names is the program's if it has this `kind`, or one of the `markers` as a key.
    pub kind: Option<String>,
    pub markers: Vec<String>,
    /// Or it has all of these keys.
    pub all_markers: Vec<String>,
    /// Further documents of the same file that are read.
    pub other_kinds: Vec<String>,
    /// Whether each top-level key is a flag's name. `NAME+` adds to an earlier value.
    pub flags_as_keys: bool,
    /// A YAML or JSON file with this in its name must parse.
    pub named_after: Option<String>,
    /// Whether the program then ignores its flags and variables. Otherwise they win over the file.
    pub replaces_flags: bool,
    /// Whether a relative path starts at the file's folder.
    pub paths_from_file: bool,
    /// If there are any, each top-level key is a flag's name, and so is a key in a section after its prefix.
    pub sections: IndexMap<String, String>,
}

impl ConfigFile {
    pub fn has_kind(&self, kind: &str) -> bool {
        self.kind
            .iter()
            .chain(&self.other_kinds)
            .any(|own| own == kind)
    }
}

#[derive(Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Format {
    #[default]
    Yaml,
    /// `KEY = value` lines.
    Openssl,
}

/// A folder of files that are read after the configuration file, in the order of their names.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DropIns {
    /// The setting that names the folder.
    pub setting: Option<String>,
    /// Or the folder is named as the file is, with this added.
    pub suffix: Option<String>,
    pub extensions: Vec<String>,
}

/// A CNI plugin whose keys are the program's variables in lower case.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CniPlugin {
    #[serde(rename = "type")]
    pub kind: String,
    /// The plugin has TLS settings if a key starts with this.
    pub key_prefix: String,
    /// Keys and values with which it ignores them.
    #[serde(default)]
    pub unless: IndexMap<String, String>,
}
