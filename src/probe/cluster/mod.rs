//! A running cluster, as far as one kubeconfig reaches. Nothing in it is changed.

mod anonymous;
mod ca_bundles;
mod config_maps;
mod connection;
mod credential;
mod csrs;
mod identity;
mod pem;
mod reader;
mod refusal;
mod request;
mod secrets;

pub use self::csrs::KubeletCsr;
pub use self::identity::Identity;
pub use self::reader::Coverage;
pub use self::request::Request;

use self::anonymous::Anonymous;
use self::connection::Connection;
use self::credential::Credential;
use self::reader::{Obstacle, Reader};
use super::clock::Clock;
use super::server::Server;
use crate::error::Result;
use crate::finding::Finding;
use crate::kube::{Client, Context};
use crate::rules::arrange;

pub struct Diagnosis {
    pub context: String,
    pub server: Server,
    pub identity: Identity,
    pub pending_csrs: Vec<KubeletCsr>,
    pub coverage: Coverage,
    pub findings: Vec<Finding>,
}

pub fn diagnose(mut request: Request<'_>) -> Result<Diagnosis> {
    let context = Context::read(request.kubeconfig, request.context)?;
    let mut findings = Vec::new();
    let connection = Connection::open(&context, &mut request, &mut findings)?;
    let anonymous = Anonymous::ask(&connection)?;
    findings.extend(anonymous.check_clock());
    let exec = connection.obstacle().map_or(Ok(request.allows_exec), Err);
    let credential = Credential::load(&context, &connection.trust.cas, exec, &mut findings);
    let api = client(&connection, &credential)?;
    let identity = match &api {
        Ok(api) => identity::ask(api, &anonymous, &credential),
        Err(obstacle) => Identity::NotAsked(obstacle.to_string()),
    };
    // The API server judges by its own clock, and a plugin may have waited long for its user.
    let clock = Clock {
        now: anonymous.server_time(),
        ..request.clock
    };
    findings.extend(refusal::explain(
        &credential,
        &identity,
        &connection,
        &anonymous,
        clock,
    ));

    let api = api.and_then(|api| identity.obstacle().map_or(Ok(api), Err));
    let mut reader = Reader::new(api, &context.namespace);
    findings.extend(config_maps::check(
        &mut reader,
        &connection,
        &anonymous,
        clock,
    ));
    let pending_csrs = csrs::check(&mut reader, clock.now, request.kubeconfig, &mut findings);
    let mut bundles = ca_bundles::read(&mut reader, clock, &mut findings);
    let has_all_secrets = secrets::check(&mut reader, &mut bundles, clock, &mut findings);
    findings.extend(bundles.iter().filter_map(|it| it.verdict(has_all_secrets)));

    let coverage = reader.into_coverage();
    findings.extend(coverage.findings());
    Ok(Diagnosis {
        context: context.name.clone(),
        server: connection.server,
        identity,
        pending_csrs,
        coverage,
        findings: arrange(findings),
    })
}

/// The only client that has the credential.
fn client(
    connection: &Connection<'_>,
    credential: &Credential,
) -> Result<Result<Client, Obstacle>> {
    match connection.obstacle().or_else(|| credential.obstacle()) {
        Some(obstacle) => Ok(Err(obstacle)),
        None => connection.client_with(credential).map(Ok),
    }
}

/// The checks of objects, with no connection to diagnose.
#[cfg(any(fuzzing, test))]
pub fn fuzz(api: Client, clock: Clock, maps: &[serde_json::Value]) {
    let (mut reader, mut findings) = (Reader::new(Ok(api), "default"), Vec::new());
    csrs::check(&mut reader, clock.now, "".as_ref(), &mut findings);
    let mut bundles = ca_bundles::read(&mut reader, clock, &mut findings);
    secrets::check(&mut reader, &mut bundles, clock, &mut findings);
    findings.extend(bundles.iter().filter_map(|it| it.verdict(true)));
    maps.iter().for_each(|map| config_maps::fuzz(map, clock));
}
