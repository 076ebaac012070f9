//! From a program's settings to the files that it reads, and the connections that it makes and accepts.

use std::net::IpAddr;

use itertools::Itertools;

use super::config::{Config, Setting};
use super::dial::dial;
use super::facts::{Client, Dial, File, NamedPair, Pair, Server};
use super::faults::ExpectedContent::{
    self, Certificates, Crl, PrivateKey, TokenSigningKey, TokenVerifyingKeys,
};
use super::faults::ReadFault;
use super::kubeconfig::{self, Purpose};
use super::reader::Reader;
use crate::address::Url;
use crate::catalog::{ClientSpec, Meaning, PairSpec, ServerSpec, Service};

pub fn follow(reader: &mut Reader<'_>, config: &Config) {
    let mut settings = Settings { reader, config };
    for spec in &config.program.servers {
        settings.server(spec);
    }
    for spec in &config.program.clients {
        settings.client(spec);
    }
    settings.kubeconfigs();
    settings.other_files();
    reader.operator_files(|reader| {
        super::named_files::follow(reader, config);
        super::unlisted::check(reader, config);
    });
}

struct Settings<'a, 'b> {
    reader: &'a mut Reader<'b>,
    config: &'a Config,
}

impl Settings<'_, '_> {
    fn load(&mut self, setting: Option<&Setting>, expected: ExpectedContent) -> Option<File> {
        self.reader.load_setting(self.config, setting?, expected)
    }

    fn load_all(&mut self, meaning: Meaning, expected: ExpectedContent) -> Vec<Option<File>> {
        let all = self.config.all(meaning);
        all.map(|one| self.load(Some(one), expected)).collect()
    }

    /// Where the two settings repeat, each earlier pair is checked on its own.
    fn pair(&mut self, spec: &PairSpec) -> Option<Pair> {
        let (config, mut pair) = (self.config, None);
        for settings in config
            .each(&spec.certificate)
            .zip_longest(config.each(&spec.key))
        {
            let (certificate, key) = settings.left_and_right();
            let next = Pair::new(
                self.load(certificate, Certificates),
                self.load(key, PrivateKey),
            );
            self.reader
                .facts
                .other_pairs
                .extend(std::mem::replace(&mut pair, next));
        }
        pair
    }

    /// `NamedCertKey` in k8s.io/component-base's cli/flag/namedcertkey_flag.go.
    fn named_pairs(&mut self) -> Vec<NamedPair> {
        let (config, mut pairs) = (self.config, Vec::new());
        for setting in config.all(Meaning::SniPairs) {
            let (files, names) = setting
                .value
                .split_once(':')
                .unwrap_or((&setting.value, ""));
            let files = files.split(',').map(|path| setting.with_value(path.trim()));
            let Some((certificate, key)) = files.collect_tuple() else {
                self.reader
                    .record(config.place(setting), ReadFault::MalformedPair);
                continue;
            };
            let pair = self.reader.operator_files(|reader| {
                let chain = reader.load_setting(config, &certificate, Certificates);
                Pair::new(chain, reader.load_setting(config, &key, PrivateKey))
            });
            let names = setting
                .with_value(names)
                .list()
                .map(str::to_lowercase)
                .collect();
            pairs.extend(pair.map(|pair| NamedPair { pair, names }));
        }
        pairs
    }

    fn dials(&mut self, setting: Option<&Setting>, service: Service, is_tls: bool) -> Vec<Dial> {
        let Some(setting) = setting else {
            return Vec::new();
        };
        let mut place = self.config.place(setting);
        place.label = self.config.reference_to(setting).to_string();
        let dial = |part: &str| {
            // A member of a cluster is NAME=URL.
            let url = part.split_once('=').map_or(part, |(_, url)| url);
            dial(self.reader, url, service, place.clone(), is_tls)
        };
        setting.list().filter_map(dial).collect()
    }

    fn server(&mut self, spec: &'static ServerSpec) {
        let (config, service) = (self.config, spec.service);
        let advertises = config.optional(&spec.advertises);
        let advertised = advertises.into_iter().flat_map(|setting| {
            let hosts = setting.list().flat_map(|url| advertised_host(url, service));
            hosts.map(|host| (host, config.reference_to(setting)))
        });
        let pair = spec.pair.as_ref().and_then(|pair| self.pair(pair));
        let is_tls = service.is_other() && pair.is_some();
        let listens = [&spec.listens, &spec.also_listens].map(|name| config.optional(name));
        let server = Server {
            program: config.program,
            spec,
            named_pairs: spec.pair.iter().flat_map(|_| self.named_pairs()).collect(),
            client_ca: self.load(config.optional(&spec.client_ca), Certificates),
            advertised: advertised.collect(),
            listens: listens.map(|one| self.dials(one, service, is_tls)).concat(),
            port: config
                .first(Meaning::Port)
                .and_then(|port| port.value.parse().ok()),
            crl: self.load(config.optional(&spec.crl), Crl),
            allowed_names: config
                .items(&spec.allowed_names)
                .map(str::to_owned)
                .collect(),
            allowed_hosts: config
                .items(&spec.allowed_hosts)
                .map(str::to_owned)
                .collect(),
            pair,
        };
        self.reader.facts.servers.push(server);
        // Others dial what it advertises, so that must be an address too.
        if service.is_dialed_directly() && !service.is_other() {
            self.dials(advertises, service, false);
        }
    }

    fn client(&mut self, spec: &'static ClientSpec) {
        let config = self.config;
        let is_set = |pair: &&PairSpec| config.get(&pair.certificate).is_some();
        let preferred = spec.preferred_pair.as_ref().filter(is_set);
        let (pair, ca) = (preferred.or(spec.pair.as_ref()), config.optional(&spec.ca));
        let has_tls_files =
            spec.service != Service::EtcdPeer && (ca.is_some() || pair.iter().any(is_set));
        let mut dials = Vec::new();
        for setting in spec
            .dials
            .iter()
            .chain(&spec.also_dials)
            .flat_map(|name| config.each(name))
        {
            let urls = setting.with_value(&urls_in(setting, spec).join(","));
            dials.extend(self.dials(Some(&urls), spec.service, has_tls_files));
        }
        let mut cas = spec.ca.iter().flat_map(|name| config.each(name));
        let client = Client {
            program: Some(config.program),
            spec: Some(spec),
            dials,
            pair: pair.and_then(|pair| self.pair(pair)),
            ca: cas
                .by_ref()
                .fold(None, |_, ca| self.load(Some(ca), Certificates)),
            ..Client::default()
        };
        self.add(client);
    }

    fn add(&mut self, client: Client) {
        if client.pair.is_some() || client.ca.is_some() || !client.dials.is_empty() {
            self.reader.facts.clients.push(client);
        }
    }

    fn kubeconfigs(&mut self) {
        let (config, program) = (self.config, Some(self.config.program));
        let bootstrap = config.first(Meaning::BootstrapKubeconfig);
        let bootstrap = bootstrap.and_then(|setting| self.reader.locate(config, setting));
        let (master, start) = (
            config.first(Meaning::ApiServer),
            self.reader.facts.clients.len(),
        );
        let mut has_master = master.is_some();
        for setting in config.all(Meaning::Kubeconfig) {
            let Some(own) = self.reader.locate(config, setting) else {
                continue;
            };
            // It writes its own once the bootstrap one has got it a certificate (`LoadClientCert` in Kubernetes'
            // pkg/kubelet/certificate/bootstrap/bootstrap.go).
            let host = &self.reader.host;
            let (file, purpose) = match &bootstrap {
                Some(bootstrap) if !host.exists(&own.path) && host.exists(&bootstrap.path) => {
                    (bootstrap, Purpose::Bootstrap(config.program))
                }
                _ => (&own, Purpose::Client(program)),
            };
            kubeconfig::follow(self.reader, file, purpose, std::mem::take(&mut has_master));
        }
        // It replaces the server of the first kubeconfig (`BuildConfigFromFlags` in client-go's
        // tools/clientcmd/client_config.go).
        let dials = self.dials(master, Service::Api, true);
        match self
            .reader
            .facts
            .clients
            .get_mut(start)
            .filter(|_| master.is_some())
        {
            Some(client) => client.dials = dials,
            None => self.add(Client {
                program,
                dials,
                ..Client::default()
            }),
        }
    }

    fn other_files(&mut self) {
        let program = self.config.program;
        let mut other_pairs =
            Vec::from_iter(program.pairs.iter().filter_map(|spec| self.pair(spec)));
        if program.servers.is_empty() {
            other_pairs.extend(self.named_pairs().into_iter().map(|named| named.pair));
        }
        let signers = self.load_all(Meaning::TokenSigningKey, TokenSigningKey);
        let verifiers = self.load_all(Meaning::TokenVerifyingKeys, TokenVerifyingKeys);
        // With one file unread, nothing is known of which keys it accepts.
        let verifiers: Option<Vec<File>> = verifiers.into_iter().collect();
        let verifiers = verifiers.filter(|files| !files.is_empty());
        let pod_cas = self.load_all(Meaning::PodCa, Certificates);
        let csr_signer = |spec: &'static PairSpec| Some((self.pair(spec)?, &spec.signs_for[..]));
        let csr_signers = Vec::from_iter(program.csr_signers.iter().filter_map(csr_signer));
        let facts = &mut self.reader.facts;
        facts.other_pairs.extend(other_pairs);
        facts.token_signers.extend(signers.into_iter().flatten());
        facts.token_verifiers.extend(verifiers);
        facts.pod_cas.extend(pod_cas.into_iter().flatten());
        facts.csr_signers.extend(csr_signers);
    }
}

fn urls_in(setting: &Setting, spec: &ClientSpec) -> Vec<String> {
    let is_override = spec.also_dials.as_deref() == Some(&setting.name);
    let parts =
        setting
            .list()
            .flat_map(|item| match item.split_once('#').filter(|_| is_override) {
                Some((_, urls)) => urls.split(';').collect(),
                None => vec![item],
            });
    let with_scheme = parts.filter_map(|url| match url.split_once("://") {
        _ if !spec.optional => Some(url.to_owned()),
        None => Some(format!("https://{url}")),
        Some((scheme, _)) => scheme.starts_with("http").then(|| url.to_owned()),
    });
    with_scheme.collect()
}

/// An IP address or an `https` URL. Only a service that kpki does not know may advertise a bare name.
fn advertised_host(text: &str, service: Service) -> Option<String> {
    if let Ok(ip) = text.parse::<IpAddr>() {
        return (!ip.is_unspecified()).then(|| ip.to_canonical().to_string());
    }
    let Url { scheme, host, .. } = Url::parse(text)?;
    let is_tls = scheme.map_or(service.is_other(), |scheme| scheme == "https");
    (is_tls && !Url::is_unspecified(&host)).then_some(host)
}
