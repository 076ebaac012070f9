//! A file in `catalog/programs`.

use std::fmt;

use indexmap::IndexMap;
use serde::Deserialize;

use super::conditions::{Condition, Expectation, Refusal};
use super::files::{Files, Pattern};
use super::id::ProgramId;
use super::release::Release;
use super::restart::Restart;
use super::service::Service;
use super::settings::{
    CertificateFolder, ClientSpec, Meaning, PairSpec, ServerSpec, SettingSpec, Unrelated,
};
use super::sources::{CniPlugin, ConfigFile, EnvFile, Variables};
use super::words::Words;
use crate::address::San;
use crate::location::Located;
use crate::principal::Role;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Program {
    #[serde(skip)]
    pub id: ProgramId,
    /// Its names as a command, an image, a unit, or the stem of a `.flags` or env file.
    pub binaries: Vec<String>,
    /// Parts of image names whose last word alone would say nothing.
    pub images: Vec<String>,
    /// It has no file in the catalog.
    #[serde(skip)]
    pub is_unknown: bool,
    /// With this, it takes no argument but flags of this style.
    pub flag_style: Option<FlagStyle>,
    /// It sets a cluster up, so its settings describe the node's other programs.
    pub installer: bool,
    /// A node that runs it has this role.
    pub role: Option<Role>,
    /// Whether every node of that role must run it.
    pub essential: bool,
    pub restart: Restart,
    pub identity: Option<ApiIdentity>,
    /// Flags whose value may look like an address, and must stay when that address changes.
    pub identifiers: Vec<String>,
    /// What `repair` issues where a certificate is missing, by the setting that names it.
    pub certificates: IndexMap<String, Located<LeafSpec>>,
    pub files: Files,
    /// Env files under other names whose values are its flags.
    pub flag_files: Vec<String>,
    pub variables: Variables,
    pub env_file: Option<EnvFile>,
    pub config: ConfigFile,
    pub cni: Option<CniPlugin>,
    pub servers: Vec<ServerSpec>,
    pub clients: Vec<ClientSpec>,
    pub csr_signers: Vec<PairSpec>,
    /// Pairs that belong to none of its servers and clients.
    pub pairs: Vec<PairSpec>,
    /// Once the file is loaded, also every setting that the other keys name.
    pub settings: IndexMap<String, SettingSpec>,
    pub certificate_folder: Option<CertificateFolder>,
    pub expects: Vec<Expectation>,
    pub refuses: Vec<Refusal>,
    /// With this, the file lists all of the program's settings.
    pub unrelated: Option<Unrelated>,
    /// The flags that it refuses from each release on.
    pub removed: IndexMap<Release, Words>,
}

/// A certificate that the catalog defines. Its usages follow from the settings that name it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct LeafSpec {
    /// It may contain `{node}`.
    pub common_name: String,
    /// It gets one of these: the first, unless the node's other certificates have another.
    #[serde(default)]
    pub groups: Vec<String>,
    /// Besides the node's name and what is dialed.
    #[serde(default)]
    pub sans: Vec<San>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FlagStyle {
    /// Go's own package: one dash or two, and no `_` for `-`.
    Go,
    /// As Kubernetes uses it: two dashes, and `_` may stand for `-`.
    Pflag,
}

/// Who the program must be to the API server.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ApiIdentity {
    /// It may end in `{node}`.
    pub common_name: String,
    pub group: Option<String>,
    /// Groups that installers also give it, and that grant no more.
    #[serde(default)]
    pub other_groups: Vec<String>,
    /// A kubeconfig whose user has this name is the program's.
    pub user_entry: Option<String>,
    /// Whether workers hold it, which makes `system:masters` in it an error.
    #[serde(default)]
    pub on_workers: bool,
    /// Whether it dials the API server on its own node, if there is one.
    #[serde(default)]
    pub dials_own_node: bool,
}

impl ApiIdentity {
    /// Whether this is its common name on some node.
    pub fn has_name(&self, name: &str) -> bool {
        Pattern::from(&*self.common_name.replace("{node}", "*")).matches(name)
    }
}

impl Program {
    /// A stand-in for a program that has no file. It lasts until the process ends, as the catalog does.
    pub fn unknown(name: &str) -> &'static Self {
        Box::leak(Box::new(Self {
            id: ProgramId::of_command(name),
            is_unknown: true,
            ..Self::default()
        }))
    }

    /// Whether a flag is listed as no concern of TLS, or as removed.
    pub fn disregards(&self, flag: &str) -> bool {
        let unrelated = self.unrelated.iter().map(|unrelated| &unrelated.flags);
        unrelated
            .chain(self.removed.values())
            .any(|all| all.contains(flag))
    }

    pub fn knows(&self, setting: &str) -> bool {
        self.settings.contains_key(setting) || self.disregards(setting)
    }

    /// The setting that a flag's name is.
    pub fn setting_called(&self, flag: &str) -> Option<(&String, &SettingSpec)> {
        let is_alias =
            |(_, spec): &(&String, &SettingSpec)| spec.flags.iter().any(|own| own == flag);
        (self.settings.get_key_value(flag)).or_else(|| self.settings.iter().find(is_alias))
    }

    /// The setting that it is meant to be. Only where every flag is listed can one that is not be wrong, and a later
    /// release may add any other.
    pub fn setting_meant_by(&self, flag: &str) -> Option<(&String, &SettingSpec)> {
        self.unrelated.as_ref()?;
        let letters = |name: &str| name.to_lowercase().replace(['-', '_'], "");
        let is_meant = |(name, spec): &(&String, &SettingSpec)| {
            let distance = strsim::damerau_levenshtein(&letters(name), &letters(flag));
            spec.obsolete
                .iter()
                .chain(&spec.mistakes)
                .any(|one| one == flag)
                || distance <= usize::from(name.len() > 8) && !self.disregards(flag)
        };
        self.settings.iter().find(is_meant)
    }

    pub fn is_client_of(&self, other: &Self) -> bool {
        self.clients
            .iter()
            .any(|spec| spec.dials.is_some() && other.serves(spec.service))
    }

    pub fn serves(&self, service: Service) -> bool {
        self.servers.iter().any(|spec| spec.service == service)
    }

    /// The pair that it listens with.
    pub fn serving_pair(&self) -> Option<&PairSpec> {
        let served = self.servers.iter().flat_map(|server| &server.pair);
        served.chain(&self.pairs).next()
    }

    pub(super) fn conditions(&self) -> impl Iterator<Item = &Located<Condition>> {
        let expected = self.expects.iter().flat_map(|one| [&one.when, &one.unless]);
        let refused = self.refuses.iter().flat_map(|one| [&one.when, &one.unless]);
        let of_settings = self
            .settings
            .values()
            .flat_map(|spec| [&spec.when, &spec.unless]);
        expected.chain(refused).chain(of_settings).flatten()
    }

    /// What stands before the node's name in its common name, if each node has its own identity.
    pub fn node_prefix(&self) -> Option<&str> {
        self.identity.as_ref()?.common_name.strip_suffix("{node}")
    }

    /// The names of the settings with this meaning.
    pub fn settings_for(&self, meaning: Meaning) -> impl Iterator<Item = &str> {
        let all = self.settings.iter();
        all.filter_map(move |(name, spec)| (spec.means? == meaning).then_some(&**name))
    }

    pub fn has(&self, meaning: Meaning) -> bool {
        self.settings_for(meaning).next().is_some()
    }

    pub fn variable_for(&self, setting: &str) -> Option<String> {
        let own = self
            .settings
            .get(setting)
            .and_then(|spec| spec.variable.as_ref());
        let upper = || setting.to_ascii_uppercase().replace('-', "_");
        own.cloned()
            .or_else(|| Some(self.variables.prefix.clone()? + &upper()))
    }

    pub fn all_pairs(&self) -> impl Iterator<Item = &PairSpec> {
        let served = self.servers.iter().map(|server| &server.pair);
        let presented = self.clients.iter().map(|client| &client.pair);
        let preferred = self.clients.iter().map(|client| &client.preferred_pair);
        let connected = served.chain(presented).chain(preferred).flatten();
        connected.chain(&self.csr_signers).chain(&self.pairs)
    }

    pub fn meaning_of(&self, setting: &str) -> Option<Meaning> {
        self.settings.get(setting)?.means
    }

    pub fn names_a_file(&self, setting: &str) -> bool {
        self.meaning_of(setting).is_some_and(Meaning::names_a_file)
            || self.tls_files().any(|name| name == setting)
    }

    fn tls_files(&self) -> impl Iterator<Item = &String> {
        let pairs = self.all_pairs();
        let of_pairs = pairs.flat_map(|pair| [&pair.certificate, &pair.key]);
        let client_cas = self.servers.iter().flat_map(|server| &server.client_ca);
        let crls = self.servers.iter().flat_map(|server| &server.crl);
        let cas = self.clients.iter().flat_map(|client| &client.ca);
        of_pairs.chain(client_cas).chain(crls).chain(cas)
    }

    /// The settings that keys other than `settings` name.
    pub(super) fn settings_in_use(&self) -> Vec<String> {
        let mut named: Vec<String> = self.tls_files().cloned().collect();
        for server in &self.servers {
            let switches = [&server.client_auth, &server.auto_tls];
            let addresses = [&server.listens, &server.advertises];
            let limits = [&server.allowed_names, &server.cipher_suites];
            let more = [&server.also_listens, &server.allowed_hosts];
            let names = [switches, addresses, limits, more].concat();
            named.extend(names.into_iter().flatten().cloned());
            named.extend(server.gateway_certificate.clone());
        }
        named.extend(
            self.clients
                .iter()
                .flat_map(|client| client.dials.iter().chain(&client.also_dials).cloned()),
        );
        named.extend(self.config.setting.clone());
        named.extend(
            self.config
                .drop_ins
                .iter()
                .flat_map(|one| one.setting.clone()),
        );
        named.extend(
            self.certificate_folder
                .iter()
                .map(|one| one.setting.clone()),
        );
        named.extend(self.expects.iter().map(|expected| expected.setting.clone()));
        named.extend(self.refuses.iter().map(|refused| refused.setting.clone()));
        named
    }

    /// Fills in what a file need not say.
    pub(super) fn complete(&mut self, id: ProgramId) {
        for name in self.settings_in_use() {
            self.settings.entry(name).or_default();
        }
        for spec in self.settings.values_mut() {
            spec.repeats |= spec.holds_flags();
        }
        self.files.hints.push(id.to_string());
        self.id = id;
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)
    }
}
