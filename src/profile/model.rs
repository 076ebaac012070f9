//! A profile. Its fields are the keys of its file.

use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Deserializer};

use super::file_spec::{FileKind, FileSpec, ca_with_certificate};
use super::{Condition, Template};
use crate::address::San;
use crate::catalog::ProgramId;
use crate::error::{Error, Result};
use crate::identity::{CaName, ProfileName, Usage, Usages};
use crate::lifetime::Lifetime;
use crate::location::{Located, Location};
use crate::macros::{deserialize_from_text, keyword_enum};
use crate::paths::RelPath;
use crate::principal::{PrincipalKind, Role, UserName};

#[derive(Debug, Deserialize)]
pub struct Profile {
    #[serde(skip)]
    pub name: ProfileName,
    #[serde(skip)]
    pub text: String,
    /// The file of an operator's own profile.
    #[serde(skip)]
    pub source: Option<Location>,
    #[serde(rename = "@")]
    pub(super) at: Location,
    #[serde(default)]
    pub description: String,
    #[serde(default)]
    pub roles: Vec<Role>,
    #[serde(default)]
    pub when: Vec<Condition>,
    #[serde(default)]
    pub certificates: Vec<CertificateSpec>,
    #[serde(default)]
    pub files: Vec<FileSpec>,
    /// Whether it writes the folder of each of the inventory's workloads.
    #[serde(default)]
    pub workloads: bool,
}

/// A workload's certificate, key and CAs. The names are the keys of its Secret.
pub static WORKLOAD_FILES: LazyLock<[RelPath; 3]> =
    LazyLock::new(|| ["tls.crt", "tls.key", "ca.crt"].map(RelPath::fixed));

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CertificateSpec {
    #[serde(rename = "@")]
    pub at: Location,
    pub name: ProfileName,
    #[serde(default)]
    pub when: Vec<Condition>,
    #[serde(default, rename = "user")]
    pub audience: Audience,
    path: Option<PairPaths>,
    kubeconfig: Option<RelPath>,
    #[serde(default)]
    server: Server,
    #[serde(deserialize_with = "ca_with_certificate")]
    pub ca: CaName,
    pub common_name: Template,
    #[serde(default, deserialize_with = "crate::inventory::groups")]
    pub groups: Vec<String>,
    #[serde(default, deserialize_with = "usages")]
    pub usages: Usages,
    #[serde(default)]
    pub sans: Vec<SanSource>,
    #[serde(default, rename = "extraSANs")]
    pub extra_sans: Vec<Located<San>>,
    pub validity: Option<Lifetime>,
    #[serde(default)]
    pub restart: Vec<ProgramId>,
    pub owner: Option<Owner>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub enum Audience {
    #[default]
    Nodes,
    EachUser,
    /// A folder under `users/` that the inventory does not list.
    User(UserName),
}
deserialize_from_text!(Audience);

impl FromStr for Audience {
    type Err = Error;

    fn from_str(user: &str) -> Result<Self> {
        match user.trim() {
            "*" => Ok(Self::EachUser),
            _ => user.parse().map(Self::User),
        }
    }
}

/// `PATH.crt` and `PATH.key`.
#[derive(Debug)]
struct PairPaths([RelPath; 2]);
deserialize_from_text!(PairPaths);

impl FromStr for PairPaths {
    type Err = Error;

    fn from_str(path: &str) -> Result<Self> {
        let with = |extension| format!("{}.{extension}", path.trim_end_matches(".crt")).parse();
        Ok(Self([with("crt")?, with("key")?]))
    }
}

pub enum Form<'a> {
    /// The certificate and its key.
    Pair(&'a [RelPath; 2]),
    Kubeconfig(&'a RelPath, Server),
}

keyword_enum! {
    pub enum Owner as "owner" {
        Root = "root",
        Etcd = "etcd",
    }
}

keyword_enum! {
    /// The API server that a kubeconfig points to.
    #[derive(Default)]
    pub enum Server as "server" {
        #[default]
        Endpoint = "endpoint",
        Local = "local",
        LocalBalancer = "local-balancer",
    }
}

keyword_enum! {
    pub enum SanSource as "SAN source" {
        NodeName = "node-name",
        NodeHostnames = "node-hostnames",
        NodeIps = "node-ips",
        Vips = "vips",
        Endpoint = "endpoint",
        FormerEndpoints = "former-endpoints",
        ServiceIps = "service-ips",
        KubernetesNames = "kubernetes-names",
        Loopback = "loopback",
        ExtraSans = "extra-sans",
        EtcdExtraSans = "etcd-extra-sans",
        ProfileSans = "profile-sans",
        WorkloadServices = "workload-services",
        WorkloadSans = "workload-sans",
    }
}

impl SanSource {
    /// How `explain` and findings name it.
    pub fn origin(self) -> &'static str {
        match self {
            Self::NodeName => "the node's name",
            Self::NodeHostnames => "the node's hostnames",
            Self::NodeIps => "the node's ips",
            Self::Vips => "cluster.vips",
            Self::Endpoint => "cluster.endpoint",
            Self::FormerEndpoints => "a former endpoint or VIP, until its clients have moved",
            Self::ServiceIps => "the first address of cluster.serviceCIDRs",
            Self::KubernetesNames => "the kubernetes Service",
            Self::Loopback => "loopback",
            Self::ExtraSans => "cluster.extraSANs",
            Self::EtcdExtraSans => "etcd.extraSANs",
            Self::ProfileSans => "the profile's extraSANs",
            Self::WorkloadServices => "the workload's services",
            Self::WorkloadSans => "the workload's extraSANs",
        }
    }
}

impl CertificateSpec {
    pub fn form(&self) -> Result<Form<'_>> {
        let refusal = "a certificate needs either path or kubeconfig";
        match (&self.path, &self.kubeconfig) {
            (Some(PairPaths(paths)), None) => Ok(Form::Pair(paths)),
            (None, Some(path)) => Ok(Form::Kubeconfig(path, self.server)),
            _ => Err(self.at.error(refusal)),
        }
    }
}

impl Audience {
    fn kind(&self) -> PrincipalKind {
        match self {
            Self::Nodes => PrincipalKind::Node,
            Self::EachUser | Self::User(_) => PrincipalKind::User,
        }
    }
}

impl Profile {
    /// Every path that it could write in a folder of this kind.
    pub fn paths(&self, kind: PrincipalKind) -> impl Iterator<Item = &RelPath> {
        let specs = self.certificates.iter();
        let specs = specs.filter(move |spec| spec.audience.kind() == kind);
        let identities = specs.flat_map(|spec| {
            let pair = spec.path.iter().flat_map(|pair| &pair.0);
            pair.chain(&spec.kubeconfig)
        });
        let files = (self.files.iter()).filter(move |_| kind == PrincipalKind::Node);
        let has_secret = self.workloads && kind == PrincipalKind::Workload;
        let secret = WORKLOAD_FILES.iter().filter(move |_| has_secret);
        identities.chain(files.map(|file| &file.path)).chain(secret)
    }

    /// Whether it gives a node or user anything from this CA.
    pub fn uses(&self, ca: &CaName) -> bool {
        let is_from_it = |file: &FileSpec| match &file.kind {
            FileKind::Trust(own)
            | FileKind::SignerCertificate(own)
            | FileKind::SignerKey(own)
            | FileKind::PublicKeys(own)
            | FileKind::Crl(own) => own == ca,
            FileKind::Env(_) | FileKind::Flags(_) | FileKind::Text(_) => false,
        };
        self.certificates.iter().any(|spec| spec.ca == *ca) || self.files.iter().any(is_from_it)
    }
}

fn usages<'de, D: Deserializer<'de>>(input: D) -> Result<Usages, D::Error> {
    Vec::<Usage>::deserialize(input).map(|listed| Usages::of(&listed))
}
