//! A program's settings: how each is spelled, and what it means. A setting goes by the name of its flag.

use indexmap::IndexMap;
use serde::Deserialize;

use super::conditions::{Conditions, Destination};
use super::id::ProgramId;
use super::service::Service;
use super::words::Words;
use crate::location::Located;

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct SettingSpec {
    pub means: Option<Meaning>,
    /// Other flags for the same setting.
    pub flags: Vec<String>,
    pub variable: Option<String>,
    /// Its place in the program's configuration file, with dots between the levels and `[]` after a list.
    pub key: Option<String>,
    /// The setting that names the file with that key, if it is not the configuration file.
    #[serde(rename = "in")]
    pub container: Option<Located<String>>,
    /// The configuration file has no key for it, although most flags are keys there.
    pub not_in_file: bool,
    /// The flag is ignored once a configuration file is given.
    pub ignored_with_file: bool,
    pub default: Option<String>,
    /// The default once a configuration file is given.
    pub file_default: Option<String>,
    /// Whether it is a boolean.
    pub switch: bool,
    /// The only values, or items of a list, that the program accepts.
    pub one_of: Option<Words>,
    /// Another program, whose setting of the same name gives `one_of`.
    pub values_of: Option<Located<ProgramId>>,
    /// If its value is a list of `OPTION=VALUE`: the setting that each of these options is read as.
    pub options: IndexMap<String, Located<String>>,
    /// The setting is ignored unless all of `when` hold, and none of `unless`.
    pub when: Conditions,
    pub unless: Conditions,
    /// Of a packed kubeconfig: it is not read once one of these files exists in the program's data folder.
    pub until: Vec<String>,
    /// What an installer passes it on as.
    pub becomes: Vec<Located<Destination>>,
    pub agree: Option<Agreement>,
    /// Whether repeats add up. Otherwise the last one wins.
    pub repeats: bool,
    /// Names that it once had. They are reported even beside the right one.
    pub obsolete: Vec<String>,
    /// Names that people write for it, too far off to pass for misspellings.
    pub mistakes: Vec<String>,
}

impl SettingSpec {
    /// Whether each of its items is a flag of another program.
    pub fn holds_flags(&self) -> bool {
        self.becomes.iter().any(|to| to.value.setting.is_none())
    }

    /// Whether it has a variable, a key or another flag, which only a setting in use needs.
    pub(super) fn is_spelled_out(&self) -> bool {
        self.variable.is_some() || self.key.is_some() || !self.flags.is_empty()
    }
}

/// What all instances of a program must share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Agreement {
    Value,
    /// Each one's first value is among the values of all the others.
    First,
    /// The content of the file that it names.
    Content,
}

/// What a setting is for, where no server, client or pair says so.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Meaning {
    Kubeconfig,
    /// Used in place of a kubeconfig that does not exist yet.
    BootstrapKubeconfig,
    Certificates,
    /// The CA that pods are given to verify the API server.
    PodCa,
    TokenSigningKey,
    TokenVerifyingKeys,
    /// A kubeconfig for a server other than the API server.
    WebhookKubeconfig,
    PrivateKey,
    PublicKeys,
    SecretFile,
    File,
    /// YAML or JSON, which may name further files.
    ConfigFile,
    JoinTokenFile,
    /// A bootstrap kubeconfig in gzip and base64, which is what a join token of k0s is.
    PackedKubeconfig,
    // The rest name no single file.
    /// `CERTIFICATE,KEY[:NAME,…]`, served to clients that ask for one of its names.
    SniPairs,
    DataFolder,
    ManifestFolder,
    InlineCertificates,
    /// An AES key in base64.
    EncryptionKey,
    /// Names that this node's certificate for that service must cover.
    ApiNames,
    EtcdNames,
    EtcdPeerNames,
    /// A token of k3s or RKE2, which starts with a hash of the server's CA.
    JoinToken,
    /// kubeadm's hashes of the CA's public key.
    CaHashes,
    /// A switch that makes the API server accept bootstrap tokens.
    BootstrapTokenAuth,
    /// A service that signs and verifies tokens in place of the keys.
    TokenSigningService,
    /// For a pair that belongs to none of the program's servers.
    CipherSuites,
    /// The port of the program's first server.
    Port,
    ApiServer,
    TokenIssuer,
    ServiceCidrs,
    ClusterDomain,
    NodeName,
    AuthorizationModes,
    KubeletAddressTypes,
    MinTlsVersion,
    MemberName,
    /// `NAME=URL` for each member of an etcd cluster.
    Members,
}

impl Meaning {
    pub fn names_a_file(self) -> bool {
        self < Self::SniPairs
    }
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PairSpec {
    pub certificate: String,
    pub key: String,
    /// Of a CSR signer: the connections on which what it signs is presented.
    #[serde(default, rename = "signsFor")]
    pub signs_for: Vec<Presenter>,
}

/// One end of a connection.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Presenter {
    ApiClient,
    KubeletServer,
}

/// The folder in which a program keeps the certificates that it makes or asks for.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct CertificateFolder {
    pub setting: String,
    /// The stem of the `.crt` and `.key` that it generates when it is given no serving pair.
    pub generated: String,
    pub rotated_server: Option<RotatedFile>,
    pub rotated_client: Option<RotatedFile>,
}

/// A certificate and its key in one file, which the program renews through the API.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct RotatedFile {
    pub file: String,
    /// The switch that turns this on.
    pub when: String,
}

/// A port that the program listens on. Each text is the name of a setting.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ServerSpec {
    pub service: Service,
    pub pair: Option<PairSpec>,
    #[serde(rename = "clientCA")]
    pub client_ca: Option<String>,
    /// A switch that makes it demand a client certificate.
    pub client_auth: Option<String>,
    /// A switch that makes it generate its own pair.
    #[serde(rename = "autoTLS")]
    pub auto_tls: Option<String>,
    pub crl: Option<String>,
    /// The only common names that it accepts.
    pub allowed_names: Option<String>,
    /// The only names that it accepts, one of which a client's certificate must cover.
    pub allowed_hosts: Option<String>,
    pub listens: Option<String>,
    pub also_listens: Option<String>,
    /// Addresses that its certificate must cover.
    pub advertises: Option<String>,
    /// Where it listens if no setting says.
    pub port: Option<u16>,
    pub cipher_suites: Option<String>,
    /// Unless this is set, the server dials itself with its serving certificate.
    pub gateway_certificate: Option<String>,
}

/// A connection that the program makes, other than through a kubeconfig. Each text is the name of a setting.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ClientSpec {
    pub service: Service,
    pub dials: Option<String>,
    /// A setting with further URLs, each after a `#` or a `;`.
    pub also_dials: Option<String>,
    pub pair: Option<PairSpec>,
    /// Presented in place of `pair` where its certificate is set.
    pub preferred_pair: Option<PairSpec>,
    pub ca: Option<String>,
    /// Whether any scheme is allowed, and a bare `HOST:PORT` means https.
    #[serde(default)]
    pub optional: bool,
}

/// The settings that are no concern of TLS.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unrelated {
    pub flags: Words,
    /// Those with the program's prefix that stand for no flag. A `*` matches any text.
    pub variables: Words,
    /// A key covers all below it.
    pub keys: Words,
}
