//! The settings that a program needs, given its others, and that have no value.

use std::iter::repeat;

use itertools::Itertools;

use super::cluster::Cluster;
use super::listeners::{Tls, is_https, tls_of, urls};
use super::record::Report;
use crate::catalog::{ClientSpec, Condition, Conditions, Meaning, Release, ServerSpec, Service};
use crate::place::Place;
use crate::scan::{Client, Config, Dial, File, Setting, any_meets};
use crate::x509::Certificate;

/// A setting that is needed, and has no value.
pub struct Gap {
    pub name: &'static str,
    /// Follows "is not set," and "is empty,".
    pub why: String,
    pub is_fatal: bool,
    /// Where there is more to say than to give it a value.
    pub fix: Option<&'static str>,
}

impl Gap {
    fn fatal(name: &'static str, why: impl Into<String>) -> Self {
        Self {
            name,
            why: why.into(),
            is_fatal: true,
            fix: None,
        }
    }

    fn fatal_if(self, is_fatal: bool) -> Self {
        Self { is_fatal, ..self }
    }

    pub fn report(&self, report: &mut Report, place: Place, problem: String) {
        let raised = report.add(place, problem).error_if(self.is_fatal);
        if let Some(fix) = self.fix {
            raised.fix(fix);
        }
    }
}

pub type Gaps = fn(&Cluster<'_>, &Config) -> Vec<Gap>;

/// Reports each gap that is not written at all. An empty setting has its own rule, and in a partial configuration a
/// setting may be written elsewhere.
pub fn unset(cluster: &Cluster<'_>, report: &mut Report, gaps: Gaps) {
    for config in cluster.configs().filter(|config| config.is_complete) {
        for gap in gaps(cluster, config) {
            if config.written(gap.name).is_none() {
                let problem = format!("is not set for {}, {}", config.program, gap.why);
                gap.report(report, config.place_for(gap.name), problem);
            }
        }
    }
}

/// Whether the files show that all of `when` hold, and that none of `unless` does.
pub fn applies(
    cluster: &Cluster<'_>,
    config: &Config,
    when: &Conditions,
    unless: &Conditions,
) -> bool {
    let holds = |condition: &Condition| match &condition.program {
        // The store has only part of each command line.
        Some(_) if cluster.context.store().is_some() => None,
        Some(other) => any_meets(cluster.configs_of(other).iter().copied(), condition),
        None => config.meets(condition),
    };
    when.iter().all(|one| holds(&one.value) == Some(true))
        && unless.iter().all(|one| holds(&one.value) == Some(false))
}

/// `None` if the program is known to be older than `release`. Otherwise what a message says of that.
pub fn since(config: &Config, release: Option<Release>) -> Option<String> {
    let Some(release) = release else {
        return Some(String::new());
    };
    let is_older = config.release.and_then(|own| own.has_reached(release)) == Some(false);
    (!is_older).then(|| format!(" (from release {release} on)"))
}

/// The most serious gap of each setting.
pub fn gaps(cluster: &Cluster<'_>, config: &Config) -> Vec<Gap> {
    let (servers, clients) = (config.program.servers.iter(), config.program.clients.iter());
    let of_api = servers.clone().filter(|spec| spec.service == Service::Api);
    let to_etcd = clients.filter(|spec| spec.service == Service::Etcd);
    let all = itertools::chain!(
        half_pairs(config),
        expected(cluster, config),
        of_api.flat_map(|spec| of_api_server(cluster, config, spec)),
        to_etcd.flat_map(|spec| of_etcd_client(config, spec)),
        servers.filter_map(|spec| of_listener(config, spec)),
    );
    let unset = all.filter(|gap| is_unset(config, gap.name));
    let by_severity = unset.sorted_by_key(|gap| !gap.is_fatal);
    by_severity.unique_by(|gap| gap.name).collect()
}

fn is_unset(config: &Config, name: &str) -> bool {
    config.get(name).is_none()
}

/// `baseConfig` in etcd's client/pkg/transport/listener.go refuses half a pair.
fn half_pairs(config: &Config) -> impl Iterator<Item = Gap> {
    let pairs = config.program.all_pairs();
    let halves = pairs.flat_map(|it| [(&it.certificate, &it.key), (&it.key, &it.certificate)]);
    halves.filter_map(|(one, other)| {
        let given = config
            .get(one)
            .filter(|it| !it.is_implied() && is_unset(config, other))?;
        Some(Gap::fatal(
            other,
            format!("although {} is set", given.spelled),
        ))
    })
}

/// What the catalog lists under `expects`.
fn expected(cluster: &Cluster<'_>, config: &Config) -> impl Iterator<Item = Gap> {
    let is_left_to_kpki = |name: &str| {
        let mut signers = config.program.csr_signers.iter();
        cluster.context.signs_for_kubelets && signers.any(|pair| pair.certificate == name)
    };
    let due = config.program.expects.iter().filter(move |one| {
        is_unset(config, &one.setting)
            && !is_left_to_kpki(&one.setting)
            && applies(cluster, config, &one.when, &one.unless)
    });
    due.filter_map(|one| {
        Some(Gap {
            name: &one.setting,
            why: format!("so {}{}", one.otherwise, since(config, one.since)?),
            is_fatal: one.fatal,
            fix: one.fix.as_deref(),
        })
    })
}

fn of_api_server(cluster: &Cluster<'_>, config: &Config, spec: &'static ServerSpec) -> Vec<Gap> {
    let mut gaps = Vec::new();
    if let Some(ca) = &spec.client_ca
        && is_unset(config, ca)
        && let Some(pair) = api_clients(cluster).find_map(|one| one.pair.as_ref())
    {
        let why = format!("so it does not accept {}", pair.chain.place());
        gaps.push(Gap::fatal(ca, why));
    }
    if let Some(own) = &spec.pair
        && is_unset(config, &own.certificate)
        && is_unset(config, &own.key)
        && let Some(ca) = ca_for_main_pair(cluster).map(File::place)
    {
        let why = format!("so it serves a self-signed certificate, which {ca} does not verify");
        gaps.push(Gap::fatal(&own.certificate, why));
    }
    gaps
}

fn of_etcd_client(config: &Config, spec: &'static ClientSpec) -> Vec<Gap> {
    let mut gaps = Vec::new();
    if let Some(dials) = spec
        .dials
        .as_ref()
        .filter(|it| config.written(it).is_some())
    {
        gaps.push(Gap::fatal(dials, "so there is no etcd to dial"));
    }
    if urls(config, &spec.dials).any(|url| is_https(&url)) {
        let why = "although etcd is dialed by https";
        gaps.extend(spec.ca.as_ref().map(|ca| Gap::fatal(ca, why)));
        if let Some(pair) = spec.pair.as_ref().filter(|it| is_unset(config, &it.key)) {
            let why = "so an etcd that asks for a certificate refuses it";
            gaps.push(Gap::fatal(&pair.certificate, why).fatal_if(false));
        }
    }
    gaps
}

fn of_listener(config: &Config, spec: &'static ServerSpec) -> Option<Gap> {
    spec.client_auth.as_ref()?;
    let (name, why) = match tls_of(config, spec) {
        Tls::NoPair => (
            &spec.pair.as_ref()?.certificate,
            "although it listens on https",
        ),
        Tls::NoCa => (
            spec.client_ca.as_ref()?,
            "so it has no CA to verify client certificates with",
        ),
        Tls::Off | Tls::On => return None,
    };
    Some(Gap::fatal(name, why))
}

fn api_clients<'a>(cluster: &'a Cluster<'_>) -> impl Iterator<Item = &'a Client> {
    let attached = cluster
        .topology
        .connections
        .iter()
        .filter(|one| one.is_attached);
    attached
        .map(|one| one.client)
        .filter(|client| client.service() == Service::Api)
}

/// A CA that a client expects the API server's own certificate to be from. A client may also have been given
/// the generated certificate itself, which client-go names `HOST@TIME`.
fn ca_for_main_pair<'a>(cluster: &'a Cluster<'_>) -> Option<&'a File> {
    let is_named = |dial: &Dial| {
        cluster
            .servers()
            .any(|one| one.named_pair_for(&dial.host).is_some())
    };
    let is_generated = |one: &Certificate| {
        one.subject()
            .common_name()
            .is_some_and(|name| name.contains('@') && !one.is_ca())
    };
    let clients = api_clients(cluster).filter(|client| !client.dials.iter().all(is_named));
    clients
        .filter_map(|client| client.ca.as_ref())
        .find(|ca| !ca.certificates.iter().any(is_generated))
}

/// `Validate` in Kubernetes' pkg/kubeapiserver/options/authentication.go requires the verifying key, and
/// `validateTokenRequest` in pkg/controlplane/apiserver/options/validation.go the signing key.
pub fn token_keys(_: &Cluster<'_>, config: &Config) -> Vec<Gap> {
    let (program, why) = (
        config.program,
        "so it has no key for service-account tokens",
    );
    if !program.has(Meaning::TokenVerifyingKeys)
        || config.first(Meaning::TokenSigningService).is_some()
    {
        return Vec::new();
    }
    let Some(since) = since(config, Some(Release::new(1, 20))) else {
        return Vec::new();
    };
    // Without an image's tag, only a flag that later releases refuse shows that it may be older.
    let is_removed = |one: &Setting| program.removed.values().any(|all| all.contains(&one.name));
    let may_be_older = config.release.is_none() && config.settings.iter().any(is_removed);
    let needs_signer = !may_be_older || config.first(Meaning::TokenVerifyingKeys).is_none();
    let verifying = program
        .settings_for(Meaning::TokenVerifyingKeys)
        .zip(repeat(true));
    let all = verifying.chain(
        program
            .settings_for(Meaning::TokenSigningKey)
            .zip(repeat(needs_signer)),
    );
    let why = format!("{why}{since}");
    let unset = all.filter(|(name, _)| is_unset(config, name));
    Vec::from_iter(unset.map(|(name, is_fatal)| Gap::fatal(name, &why).fatal_if(is_fatal)))
}
