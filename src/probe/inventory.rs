//! Probes every server of the inventory, and compares it with the store.

use std::io;
use std::net::SocketAddr;

use rustix::io::Errno;
use time::OffsetDateTime;

use super::breakdown::Breakdown;
use super::prober::Prober;
use super::targets::{self, Kind, Options, Target};
use super::tls;
use super::workers::{self, Throttle};
use crate::address::Endpoint;
use crate::authority::Authorities;
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::probe::{NOT_VISIBLE, PROBE_THROTTLED, UNREACHABLE};
use crate::inventory::Inventory;
use crate::ledger::{Kept, read_ledger};
use crate::principal::NodeName;
use crate::progress;
use crate::rules::arrange;
use crate::ssh::{self, Tunnel, in_parallel};
use crate::store::Store;

/// For a server that this machine cannot reach itself. It opens a tunnel to an address through a node, or with `None` through any.
pub type Detour<'a> = &'a (dyn Fn(Option<&NodeName>, &Endpoint) -> Option<Tunnel> + Sync);

pub struct Probed {
    pub findings: Vec<Finding>,
    pub servers: usize,
    pub handshakes: usize,
}

pub fn probe(
    store: &Store,
    inventory: &Inventory,
    authorities: &Authorities,
    options: &Options,
    detour: Option<Detour<'_>>,
    now: OffsetDateTime,
) -> Result<Probed> {
    let ledger = read_ledger(store)?.into_iter();
    let prober = Prober {
        store,
        inventory,
        authorities,
        issued: (ledger.filter(|entry| !matches!(entry.kept, Kept::Kubelet | Kept::Adopted)))
            .map(|entry| entry.serial)
            .collect(),
        timeout: options.timeout(),
        now,
    };
    let (targets, mut findings) = targets::list(&prober, options)?;
    if targets.is_empty() {
        let error = Error::new("the store holds no serving certificate to compare with");
        return Err(error.in_file(store.root()).help("run `kpki issue`"));
    }
    let servers = targets.len();
    let bar = progress::bar("Probing", servers, true);
    let (mut results, throttle) = workers::map(&targets, |target| {
        examine(&prober, target, None).inspect(|_| bar.inc(1))
    })?;
    if let Some(detour) = detour {
        retry_through_tunnels(&prober, &targets, &mut results, detour);
    }
    findings.extend(throttle.map(|Throttle { at_once, limit }| {
        let problem = format!(
            "connected to only {at_once} of {servers} servers at a time, because of the limit on {limit}"
        );
        Finding::new(&PROBE_THROTTLED, "the probe", problem)
    }));
    let handshakes = results.iter().map(|(_, handshakes)| handshakes).sum();
    findings.extend(results.into_iter().flat_map(|(findings, _)| findings));
    let unseen = "cannot be seen from outside: kubeconfigs, the API server's CAs for etcd and kubelets, Calico's and flannel's files, pods' tokens";
    let subject = "what a client process has loaded";
    findings.push(Finding::new(&NOT_VISIBLE, subject, unseen));
    Ok(Probed {
        findings: arrange(findings),
        servers,
        handshakes,
    })
}

/// The findings on one server, and how many handshakes it completed.
type Examined = (Vec<Finding>, usize);

/// Replaces the result of each server that completed no handshake, if it completes one through a node.
fn retry_through_tunnels(
    prober: &Prober<'_>,
    targets: &[Target],
    results: &mut [Examined],
    detour: Detour<'_>,
) {
    let all = targets.iter().zip(results);
    let silent = all.filter(|(_, (_, handshakes))| *handshakes == 0);
    in_parallel(silent, ssh::Client::USUAL_PARALLEL, |(target, result)| {
        if let Some(tunnel) = detour(target.node.as_ref(), &target.endpoint)
            && let Ok(again @ (_, 1..)) = examine(prober, target, Some(tunnel.address))
        {
            *result = again;
        }
    });
}

fn examine(prober: &Prober<'_>, target: &Target, via: Option<SocketAddr>) -> Result<Examined> {
    let (mut findings, mut handshakes) = (Vec::new(), 0);
    let dialed = via.map_or_else(
        || target.endpoint.clone(),
        |via| Endpoint::of_ip(via.ip(), via.port()),
    );
    let names = || std::iter::once(None).chain(target.server_name.as_ref().map(Some));
    for name in (0..target.rounds).flat_map(|_| names()) {
        let greeting = match tls::greet(&dialed, name, prober.timeout) {
            Ok(greeting) => greeting,
            Err(cause) => {
                let known = Breakdown::of(&dialed, &cause, prober.timeout);
                findings.push(unreachable(target, &cause, known)?);
                return Ok((findings, handshakes));
            }
        };
        handshakes += 1;
        let host = name.map_or_else(|| target.endpoint.host.to_string(), ToString::to_string);
        findings.extend(prober.check_served(target, &greeting.leaf, &host));
        findings.extend(prober.check_trusted(target, &greeting));
    }
    if target.kind == Kind::ApiServer {
        findings.extend(prober.ask_api_server(target, via));
    }
    Ok((findings, handshakes))
}

/// An error if the fault is this machine's, since that says nothing about the server.
fn unreachable(target: &Target, cause: &io::Error, known: Option<Breakdown>) -> Result<Finding> {
    if let Some(Errno::MFILE | Errno::NFILE | Errno::NOBUFS | Errno::NOMEM) =
        Errno::from_io_error(cause)
    {
        let cause = format!("this machine cannot open another connection: {cause}");
        let help = "raise the limit on open files (ulimit -n) or on memory, and probe again";
        return Err(Error::new(cause).help(help));
    }
    let endpoint = &target.endpoint;
    let (cause, symptom, fix) = match known {
        Some(known) => (format!("it {}", known.problem), known.symptom, known.fix),
        None => (cause.to_string(), UNREACHABLE.symptom, UNREACHABLE.fix),
    };
    let problem = format!("did not complete a TLS handshake at {endpoint}: {cause}");
    Ok(Finding {
        // The problem names each server's address, so the report groups these by their symptom.
        symptom: Some(format!("{symptom} ({cause})")),
        ..target.finding(&UNREACHABLE, problem).fix(fix)
    })
}
