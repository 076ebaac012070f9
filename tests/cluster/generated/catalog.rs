//! What a program's catalog file says about its settings. It is read as plain YAML, with no code of kpki.

use indexmap::IndexMap;
use serde_json::Value;

use super::program::{Id, read_yaml};

/// What a setting holds, which decides how it can be wrong. A file's faults come from its sound contents.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Kind {
    Switch,
    CipherSuites,
    TlsVersion,
    AllowedNames,
    /// PEM in the value itself.
    Inline,
    Listens,
    /// Addresses that the program or its peers dial.
    Dialed,
    #[default]
    Other,
}

#[derive(Debug, Default)]
pub struct Setting {
    pub kind: Kind,
    /// The setting of the key, where this one names a pair's certificate.
    pub key_setting: Option<String>,
    /// Its place in a configuration file.
    pub key: Option<String>,
    /// The setting that names that file, unless it is the program's own.
    pub inside: Option<String>,
    /// Whether the program's configuration file has no key for it.
    pub is_not_in_file: bool,
    /// Values that the catalog lists as accepted or as refused.
    pub values: Vec<String>,
    /// Its obsolete and mistaken names.
    pub wrong_names: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Catalog {
    pub settings: IndexMap<String, Setting>,
    /// The setting that names the program's configuration file.
    pub config: Option<String>,
    /// The setting that names the folder of that file's drop-ins.
    pub drop_ins: Option<String>,
    /// Whether that file takes the place of all flags.
    pub config_replaces_flags: bool,
    variable_prefix: Option<String>,
}

impl Catalog {
    pub fn load(id: Id) -> Self {
        let file = read(id.name());
        let mut catalog = Self {
            settings: IndexMap::new(),
            config: text(&file["config"]["setting"]),
            drop_ins: text(&file["config"]["dropIns"]["setting"]),
            config_replaces_flags: file["config"]["replacesFlags"] == true,
            variable_prefix: text(&file["variables"]["prefix"]),
        };
        for connection in items(&file["servers"]).chain(items(&file["clients"])) {
            catalog.add_connection(connection);
        }
        for pair in items(&file["csrSigners"]).chain(items(&file["pairs"])) {
            catalog.add_pair(pair);
        }
        for (name, spec) in file["settings"].as_object().unwrap() {
            catalog.add_setting(name, spec);
        }
        for rule in items(&file["expects"]).chain(items(&file["refuses"])) {
            let setting = catalog.entry(&rule["setting"]);
            let value = text(&rule["is"]).filter(|value| !value.contains('*'));
            setting.values.extend(value);
        }
        for name in [
            &file["config"]["setting"],
            &file["config"]["dropIns"]["setting"],
            &file["certificateFolder"]["setting"],
        ] {
            if name.is_string() {
                catalog.entry(name);
            }
        }
        catalog
    }

    pub fn variable(&self, setting: &str) -> Option<String> {
        Some(self.variable_prefix.clone()? + &setting.to_uppercase().replace('-', "_"))
    }

    fn entry(&mut self, name: &Value) -> &mut Setting {
        let name = text(name).unwrap_or_else(|| panic!("{name} is no setting's name"));
        self.settings.entry(name).or_default()
    }

    fn add_connection(&mut self, connection: &Value) {
        for (role, value) in connection.as_object().unwrap() {
            let kind = match role.as_str() {
                "service" | "port" | "optional" => continue,
                "pair" | "preferredPair" => {
                    self.add_pair(value);
                    continue;
                }
                "clientAuth" | "autoTLS" => Kind::Switch,
                "cipherSuites" => Kind::CipherSuites,
                "allowedNames" | "allowedHosts" => Kind::AllowedNames,
                "listens" | "alsoListens" => Kind::Listens,
                "advertises" | "dials" | "alsoDials" => Kind::Dialed,
                _ => Kind::Other,
            };
            self.entry(value).kind = kind;
        }
    }

    fn add_pair(&mut self, pair: &Value) {
        self.entry(&pair["certificate"]).key_setting = text(&pair["key"]);
        self.entry(&pair["key"]);
    }

    fn add_setting(&mut self, name: &str, spec: &Value) {
        let setting = self.entry(&name.into());
        setting.key = text(&spec["key"]);
        setting.inside = text(&spec["in"]);
        setting.is_not_in_file = spec["notInFile"] == true;
        let owner = spec["valuesOf"].as_str().map(read);
        let source = owner.as_ref().map_or(spec, |file| &file["settings"][name]);
        let accepted = source["oneOf"].as_str().unwrap_or_default();
        setting.values = accepted.split_whitespace().map(str::to_owned).collect();
        let wrong_names = items(&spec["obsolete"]).chain(items(&spec["mistakes"]));
        setting.wrong_names = wrong_names.filter_map(text).collect();
        setting.kind = match spec["means"].as_str() {
            _ if spec["switch"] == true => Kind::Switch,
            Some("min-tls-version" | "max-tls-version") => Kind::TlsVersion,
            Some("cipher-suites") => Kind::CipherSuites,
            Some("inline-certificates") => Kind::Inline,
            Some("api-server") => Kind::Dialed,
            _ => setting.kind,
        };
    }
}

fn read(program: &str) -> Value {
    read_yaml(&format!("catalog/programs/{program}.yaml"))
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> Option<String> {
    value.as_str().map(str::to_owned)
}
