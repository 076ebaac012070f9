//! What a scan finds on one node.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::config::{Config, Setting};
use super::faults::ReadFault;
use super::tokens::{CaPin, Token};
use super::view::Account;
use crate::catalog::{
    Catalog, ClientSpec, Distro, Meaning, Presenter, Program, ServerSpec, Service,
};
use crate::location::Location;
use crate::place::{Fault, Place, SettingRef};
use crate::wording::is_number;
use crate::x509::{Certificate, Crl, Fingerprint, KeyKind, PublicKey};

/// The public parts of a file, or of data embedded in one. No private key outlives the scan.
#[derive(Debug)]
pub struct PkiFile {
    pub node: Arc<str>,
    /// `apiserver.crt`, `etcd/ca.crt`, `the CA in kubelet.conf`.
    pub label: String,
    /// Only data inside another file has a line.
    pub at: Location,
    pub certificates: Vec<Certificate>,
    /// The public half is `None` where the file does not give it.
    pub private_keys: Vec<(KeyKind, Option<PublicKey>)>,
    /// The keys in it that the API server would verify tokens with.
    pub verifying_keys: Vec<PublicKey>,
    pub crl: Option<Box<Crl>>,
    /// The label of its first PEM block that is not a certificate.
    pub other_block: Option<String>,
    /// The digest of its bytes, which a join token may pin. There is none in the store, or for a secret.
    pub digest: Option<Box<Fingerprint>>,
}

impl PkiFile {
    pub fn public_halves(&self) -> impl Iterator<Item = &PublicKey> {
        self.private_keys.iter().flat_map(|(_, public)| public)
    }

    pub fn is_embedded(&self) -> bool {
        self.at.line.is_some()
    }

    /// client-go's `GenerateSelfSignedCertKey` (util/cert/cert.go) writes a leaf named HOST@TIME, and then its CA.
    pub fn is_self_generated(&self, catalog: &Catalog) -> bool {
        let [leaf, ca] = &self.certificates[..] else {
            return false;
        };
        let names = leaf.subject().common_name().zip(ca.subject().common_name());
        let after_host = names.and_then(|(leaf, ca)| {
            ca.strip_prefix(leaf.rsplit_once('@').filter(|(_, time)| is_number(time))?.0)
        });
        let mut marks = catalog.files().flat_map(|files| &files.self_signed_cas);
        after_host.is_some_and(|rest| marks.any(|mark| rest.starts_with(mark)))
            && !self.is_embedded()
    }

    /// Its certificates, without any that is the issuer of another in the file.
    pub fn without_parents(&self) -> impl Iterator<Item = &Certificate> {
        let is_parent = |ca: &Certificate| {
            let mut all = self.certificates.iter();
            all.any(|one| one.issuer() == ca.subject() && !one.is_self_issued())
        };
        self.certificates.iter().filter(move |ca| !is_parent(ca))
    }

    pub fn shares_a_key_with(&self, certificates: &[Certificate]) -> bool {
        let ours = || self.certificates.iter().map(Certificate::public_key);
        let mut theirs = certificates.iter().map(Certificate::public_key);
        theirs.any(|key| ours().any(|own| own == key))
    }
}

/// A file, as one setting uses it.
#[derive(Debug, Clone)]
pub struct File {
    pub content: Arc<PkiFile>,
    /// `None` if nothing uses it.
    pub setting: Option<Arc<SettingRef>>,
}

impl Deref for File {
    type Target = PkiFile;

    fn deref(&self) -> &PkiFile {
        &self.content
    }
}

impl File {
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.content, &other.content)
    }

    pub fn place(&self) -> Place {
        Place::new(&self.node, &self.label, self.at.clone())
            .used_by(self.setting.as_deref().cloned())
    }
}

#[derive(Debug, Clone)]
pub struct Pair {
    /// Contains the leaf, and then any intermediates.
    pub chain: File,
    pub leaf: Certificate,
    pub key: Option<File>,
}

impl Pair {
    pub fn new(chain: Option<File>, key: Option<File>) -> Option<Self> {
        let chain = chain?;
        let leaf = chain.certificates.first()?.clone();
        Some(Self { chain, leaf, key })
    }
}

/// A pair that is served to clients that ask for one of its names.
#[derive(Debug)]
pub struct NamedPair {
    pub pair: Pair,
    /// If there are none, its own DNS names count (`getCertificateNames` in k8s.io/apiserver's
    /// pkg/server/dynamiccertificates/named_certificates.go).
    pub names: Vec<String>,
}

impl NamedPair {
    fn answers(&self, host: &str) -> bool {
        let domain = host.split_once('.').map(|(_, domain)| domain);
        let matches =
            |name: &String| name == host || domain.is_some() && name.strip_prefix("*.") == domain;
        match self.names[..] {
            [] => self.pair.leaf.dns_names().iter().any(matches),
            _ => self.names.iter().any(matches),
        }
    }
}

#[derive(Debug)]
pub struct Server {
    pub program: &'static Program,
    pub spec: &'static ServerSpec,
    pub pair: Option<Pair>,
    pub named_pairs: Vec<NamedPair>,
    pub client_ca: Option<File>,
    /// The hosts that it advertises, which its certificate must cover, each with its setting.
    pub advertised: Vec<(String, SettingRef)>,
    /// Where it listens, if that is known.
    pub listens: Vec<Dial>,
    /// The port that a setting gives, where no setting lists its addresses.
    pub port: Option<u16>,
    pub crl: Option<File>,
    /// If there are any, it accepts no other common name.
    pub allowed_names: Vec<String>,
    /// If there are any, a client's certificate must cover one of them.
    pub allowed_hosts: Vec<String>,
}

impl Server {
    pub fn service(&self) -> Service {
        self.spec.service
    }

    /// The named pair that a client of this host is served. Names that are listed win over a certificate's own.
    pub fn named_pair_for(&self, host: &str) -> Option<&Pair> {
        let answering = self.named_pairs.iter().filter(|one| one.answers(host));
        Some(&answering.min_by_key(|one| one.names.is_empty())?.pair)
    }

    pub fn pair_for(&self, host: &str) -> Option<&Pair> {
        self.named_pair_for(host).or(self.pair.as_ref())
    }

    pub fn covers(&self, host: &str) -> bool {
        self.pair_for(host)
            .is_some_and(|pair| pair.leaf.covers(host))
    }
}

#[derive(Debug, Clone, Default)]
pub struct Client {
    /// `None` for a kubeconfig that no known program reads, which may be another cluster's.
    pub program: Option<&'static Program>,
    /// `None` for a client of the API server.
    pub spec: Option<&'static ClientSpec>,
    pub pair: Option<Pair>,
    pub ca: Option<File>,
    pub dials: Vec<Dial>,
    /// Whether its credentials only serve to ask for the program's own.
    pub is_bootstrap: bool,
    pub token: Option<Box<Token>>,
    /// The file that describes it, on this machine.
    pub kubeconfig: Option<Arc<Path>>,
}

impl Client {
    pub fn service(&self) -> Service {
        self.spec.map_or(Service::Api, |spec| spec.service)
    }

    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.pair.iter().map(|pair| &pair.chain).chain(&self.ca)
    }

    /// The program whose identity it presents.
    pub fn identified_as(&self) -> Option<&'static Program> {
        self.program
            .filter(|program| program.identity.is_some() && !self.is_bootstrap)
    }

    /// What comes before the node's name in its common name, if it presents a node's identity.
    pub fn node_prefix(&self) -> Option<&'static str> {
        self.identified_as()?.node_prefix()
    }
}

#[derive(Debug, Clone)]
pub struct Dial {
    pub host: String,
    pub port: u16,
    pub is_tls: bool,
    pub setting: SettingRef,
}

impl Dial {
    /// The setting that holds the address, or the kubeconfig.
    pub fn label(&self) -> String {
        match self.setting.program {
            Some(_) => self.setting.to_string(),
            None => self.setting.file_name(),
        }
    }
}

/// A file that a setting names, whether or not it exists.
#[derive(Debug)]
pub struct NamedFile {
    /// On this machine, without links.
    pub path: PathBuf,
    pub setting: SettingRef,
    /// The account of the program that reads it, unless that is root or not known.
    pub account: Option<Account>,
    /// Whether a container has it as a mount of its own, and so does not see a new file of that name.
    pub is_mounted_alone: bool,
}

#[derive(Default)]
pub struct NodeFacts {
    pub name: Arc<str>,
    /// From `/etc/hostname`, in a copy of a root.
    pub hostname: Option<String>,
    /// The distributions whose markers were found.
    pub distros: Vec<&'static Distro>,
    /// Whether a file shows that every program's configuration is at hand, as in the folders that kpki writes.
    pub is_self_describing: bool,
    pub configs: Vec<Config>,
    pub servers: Vec<Server>,
    pub clients: Vec<Client>,
    pub token_signers: Vec<File>,
    /// For each API server, the files that it verifies tokens with.
    pub token_verifiers: Vec<Vec<File>>,
    /// The CAs that sign CSRs, each with the connections on which its certificates are presented.
    pub csr_signers: Vec<(Pair, &'static [Presenter])>,
    pub ca_pins: Vec<CaPin>,
    /// The digests of files that all instances of a program must share, each by its path as the program is given it.
    pub digests: Vec<(String, u64)>,
    /// Pairs that belong to none of the connections above.
    pub other_pairs: Vec<Pair>,
    /// What pods are given to verify the API server with.
    pub pod_cas: Vec<File>,
    /// Each file of certificates or keys, with the first setting that uses it.
    pub files: Vec<File>,
    /// The files with a private key that a profile puts in this folder of the store.
    pub planned_keys: Vec<File>,
    /// Private keys in files that nothing else reads, such as backups.
    pub stray_keys: Vec<(Place, PublicKey)>,
    /// The certificates in those files, if any of them holds a key.
    pub stray_certificates: Vec<(Place, Certificate)>,
    /// Each file that was read, by its path on the node, with its certificates; of a kubeconfig, the client's.
    /// It is emptied before the rules run, to save memory.
    pub by_path: BTreeMap<OsString, Option<File>>,
    /// Empty in the store.
    pub named_files: Vec<NamedFile>,
    /// Where the copy lies on the node.
    pub mount: PathBuf,
    pub faults: Vec<Fault<ReadFault>>,
}

impl NodeFacts {
    /// A vector starts with room for four items, and thousands of nodes are kept that need one or two.
    pub fn shrink_to_fit(&mut self) {
        self.configs.shrink_to_fit();
        self.servers.shrink_to_fit();
        self.clients.shrink_to_fit();
    }

    pub fn served(&self) -> impl Iterator<Item = (&Server, &Pair)> {
        let servers = self.servers.iter();
        servers.filter_map(|server| Some((server, server.pair.as_ref()?)))
    }

    pub fn presented(&self) -> impl Iterator<Item = (&Client, &Pair)> {
        let clients = self.clients.iter();
        clients.filter_map(|client| Some((client, client.pair.as_ref()?)))
    }

    pub fn pairs(&self) -> impl Iterator<Item = &Pair> {
        let served = self.servers.iter().flat_map(|server| &server.pair);
        let presented = self.clients.iter().flat_map(|client| &client.pair);
        let named = self.servers.iter().flat_map(|server| &server.named_pairs);
        let others = named
            .map(|one| &one.pair)
            .chain(self.signers())
            .chain(&self.other_pairs);
        served.chain(presented).chain(others)
    }

    pub fn signers(&self) -> impl Iterator<Item = &Pair> {
        self.csr_signers.iter().map(|(pair, _)| pair)
    }

    /// Every file that a program verifies its peers with, and on which kind of connection.
    pub fn trusts(&self) -> impl Iterator<Item = (Service, &File)> {
        let (servers, clients) = (self.servers.iter(), self.clients.iter());
        let of_servers = servers.filter_map(|one| Some((one.service(), one.client_ca.as_ref()?)));
        let of_clients = clients.filter_map(|one| Some((one.service(), one.ca.as_ref()?)));
        let of_pods = self.pod_cas.iter().map(|file| (Service::Api, file));
        of_servers.chain(of_clients).chain(of_pods)
    }

    pub fn bundles(&self) -> impl Iterator<Item = &File> {
        self.trusts().map(|(_, file)| file)
    }

    pub fn certificates(&self) -> impl Iterator<Item = &Certificate> {
        self.files.iter().flat_map(|file| &file.certificates)
    }

    pub fn programs(&self) -> impl Iterator<Item = &'static Program> {
        let configured = self.configs.iter().map(|config| config.program);
        configured.chain(self.clients.iter().filter_map(|client| client.program))
    }

    /// A setting of one program, or else of the installer that starts it.
    pub fn setting(&self, program: &Program, meaning: Meaning) -> Option<&Setting> {
        let own = self
            .configs
            .iter()
            .filter(|one| one.program.id == program.id);
        let installers = self.configs.iter().filter(|one| one.program.installer);
        own.chain(installers)
            .find_map(|config| config.first(meaning))
    }

    pub fn serves(&self, service: Service) -> bool {
        self.servers.iter().any(|one| one.service() == service)
    }

    /// Whether no program is known here, so that any file may be in use.
    pub fn is_bare(&self) -> bool {
        self.configs.is_empty() && self.clients.is_empty()
    }

    pub fn may_use(&self, file: &File) -> bool {
        file.setting.is_some() || self.is_bare()
    }
}

impl From<&File> for Place {
    fn from(file: &File) -> Self {
        file.place()
    }
}

impl From<&Pair> for Place {
    fn from(pair: &Pair) -> Self {
        pair.chain.place()
    }
}
