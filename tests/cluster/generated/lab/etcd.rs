//! What an etcd member does with its settings, beside a sound second member.

use itertools::Itertools;
use serde_json::json;

use super::probe::{self, Request, Stop, no_refusal_in, refusal};
use super::server::{Server, has_line};
use super::{Lab, wipe};
use crate::generated::pki::{self, NODE, SECOND_MEMBER};
use crate::generated::program::Setup;
use crate::generated::render::Launch;
use crate::harness::Host;
use crate::programs::Release;

const CLIENT: &str = "pki/apiserver-etcd-client";
const BETWEEN_MEMBERS: &str = "member to member";

pub fn observe(lab: &Lab, launch: &Launch, setup: &Setup) -> Result<(), Stop> {
    let (host, (second_host, second_launch)) = (&lab.host, lab.second_member.as_ref().unwrap());
    for (host, folder) in [host, second_host]
        .into_iter()
        .cartesian_product(["etcd", "default.etcd"])
    {
        wipe(host, &format!("/var/lib/{folder}"));
    }
    let mut member = Server::start(host, launch);
    member.await_line("now serving peer/client/metrics")?;
    let second = Server::start(second_host, second_launch);
    member.until(|log| members_connect(log, &second.log()))?;
    member.await_line("ready to serve client requests")?;
    for (scheme, port) in ["https", "http"]
        .into_iter()
        .cartesian_product([2379, 2380, 2382])
    {
        member.until(|_| {
            probe::no_stranger_gets(host, &format!("{scheme}://{NODE}:{port}/version"))
        })?;
    }

    let dialed = format!("https://{NODE}:2379");
    let advertised = setup.get("advertise-client-urls").into_iter();
    for endpoint in [&*dialed].into_iter().chain(advertised).unique() {
        client_connects(second_host, &mut member, endpoint)?;
    }
    // Whoever names a CRL, under any name, means to shut these out.
    for setting in setup
        .settings
        .keys()
        .filter(|name| name.ends_with("crl-file"))
    {
        let port = if setting.starts_with("peer") {
            2380
        } else {
            2379
        };
        let url = format!("https://{NODE}:{port}/version");
        let request = || Request::new(host, &url).holding("probe/revoked");
        member.until(|_| request().shut_out(&format!("a revoked certificate at {url}")))?;
    }
    if setup.get("client-cert-file").is_some() {
        let url = format!("{dialed}/v3/kv/range");
        let read = || {
            Request::new(host, &url)
                .holding(CLIENT)
                .post(&json!({"key": "YQ=="}))
        };
        member.until(|_| read().accepted("gateway to etcd"))?;
    }
    Ok(())
}

/// Each must dial the other: a cluster limps on with one direction, but that is a refusal all the same.
fn members_connect(log: &str, second_log: &str) -> Result<(), Stop> {
    let shows = |line: &str| {
        let dials = line.contains("failed to dial");
        is_rejection(line) && line.contains("peer endpoint")
            || dials && (probe::is_tls_error(line) || line.contains("cluster ID mismatch"))
    };
    no_refusal_in(log, BETWEEN_MEMBERS, shows)?;
    // The member under test was listening before the second one started.
    no_refusal_in(second_log, BETWEEN_MEMBERS, |line| {
        shows(line) || line.contains("connection refused")
    })?;
    let reads = "established TCP streaming connection with remote peer\",\"stream-reader-type";
    has_line(log, reads).and(has_line(second_log, reads))
}

/// A connection that the other end merely dropped is logged in the same words.
fn is_rejection(line: &str) -> bool {
    let was_dropped = [
        "\"error\":\"EOF\"",
        "connection reset",
        "broken pipe",
        "closed network connection",
    ];
    line.contains("rejected connection")
        && !probe::is_timeout(line)
        && !was_dropped.iter().any(|words| line.contains(words))
}

/// etcdctl with the API server's pair and CA stands in for it: both use etcd's client library.
/// It runs on the second host, so that the log tells it from the member's own gateway.
fn client_connects(host: &Host, member: &mut Server, endpoint: &str) -> Result<(), Stop> {
    const CONNECTION: &str = "client to etcd";
    let mut command = host.command(Release::NewEtcd.path("etcdctl").to_str().unwrap());
    command.args([
        "--debug",
        "--dial-timeout=10m",
        "--command-timeout=10m",
        "--endpoints",
        endpoint,
    ]);
    for (flag, name) in [
        ("--cacert", "pki/etcd/ca.crt"),
        ("--cert", &format!("{CLIENT}.crt")),
        ("--key", &format!("{CLIENT}.key")),
    ] {
        command.args([flag, &pki::path(name)]);
    }
    let client = Server::run("etcdctl", command.args(["put", "any", "thing"]));
    member.until(|log| {
        let output = client.log();
        if output.lines().any(|line| line == "OK") {
            return Ok(());
        }
        no_refusal_in(log, CONNECTION, |line| {
            is_rejection(line) && line.contains(SECOND_MEMBER)
        })?;
        let is_closed = |line: &str| line.contains("connection refused");
        match output
            .lines()
            .find(|line| probe::is_tls_error(line) || is_closed(line))
        {
            Some(line) => Err(refusal(CONNECTION, line)),
            None => Err(Stop::Pending(format!(
                "{CONNECTION}: {:?}",
                output.lines().next_back()
            ))),
        }
    })
}
