//! What an API server reads only at start, which no handshake shows.

use std::net::SocketAddr;

use time::{Duration, OffsetDateTime};
use ureq::http::Response;

use super::https::{Client, date_of};
use super::prober::Prober;
use super::targets::Target;
use crate::authority::{Authority, Phase};
use crate::error::{Error, Result};
use crate::finding::Finding;
use crate::finding::probe::{CA_NOT_TRUSTED, NOT_RESTARTED, NOT_VISIBLE, OLD_CA_TRUSTED};
use crate::https::Settings;
use crate::identity::CaName;
use crate::principal::Principal;
use crate::wording::printable;
use crate::x509::{Certificate, PrivateKey};

/// A process's start, the Date header and a phase's start are each known only to the second.
const SLACK: Duration = Duration::seconds(2);

impl Prober<'_> {
    pub fn ask_api_server(&self, target: &Target, via: Option<SocketAddr>) -> Vec<Finding> {
        let unseen = |what: &str, error: Error| {
            let problem = format!("did not report {what}: {}", printable(&error.cause));
            vec![target.finding(&NOT_VISIBLE, problem).into_warning()]
        };
        let client = match self.client(target, via) {
            Ok(client) => client,
            Err(error) => return unseen("its service-account keys", error),
        };
        let keys = self.check_keys(target, &client);
        let restart = self.check_restart(target, &client);
        let mut findings = keys.unwrap_or_else(|error| unseen("its service-account keys", error));
        findings.extend(restart.unwrap_or_else(|error| unseen("when it started", error)));
        findings
    }

    /// It presents the certificate with which this API server calls kubelets.
    fn client(&self, target: &Target, via: Option<SocketAddr>) -> Result<Client> {
        let read = |extension| {
            let path = format!("pki/apiserver-kubelet-client.{extension}");
            let principal = Principal::Node(target.node.clone()?);
            self.store.read_file(&principal, &path.parse().ok()?).ok()?
        };
        let certificate = read("crt").and_then(|file| Certificate::from_pem(&file.bytes).ok());
        let key = read("key").and_then(|file| PrivateKey::from_pem(&file.bytes).ok());
        let missing = || Error::new("the store has no client certificate and key to ask with");
        let (certificate, key) = certificate.zip(key).ok_or_else(missing)?;
        let trusted = self.authorities.ca(&CaName::CLUSTER)?.trusted();
        let settings = Settings {
            trusted: Some(&Vec::from_iter(trusted.cloned())),
            credential: Some((&[certificate], &key)),
            via,
            timeout: self.timeout,
            ..Settings::default()
        };
        settings.agent().map(Client)
    }

    /// The API server lists its keys in the order of `sa.pub`.
    fn check_keys(&self, target: &Target, client: &Client) -> Result<Vec<Finding>> {
        let response = client.get(&target.endpoint, "/openid/v1/jwks")?;
        let set: serde_json::Value = serde_json::from_str(response.body())
            .map_err(|_| Error::new("its key set is not JSON"))?;
        let keys = set["keys"].as_array().into_iter().flatten();
        let served: Vec<&str> = keys.filter_map(|key| key["kid"].as_str()).collect();
        let wanted = self.authorities.service_account.key_ids();
        let mut findings = Vec::new();
        if wanted.iter().any(|key| !served.contains(&key.as_str())) {
            let problem = "does not verify tokens with every service-account key of the store";
            findings.push(target.finding(&CA_NOT_TRUSTED, problem));
        }
        if served.iter().any(|key| wanted.iter().all(|own| own != key)) {
            let problem = "still verifies tokens with a key that the store does not hold";
            findings.push(target.finding(&OLD_CA_TRUSTED, problem));
        }
        if findings.is_empty() && served != wanted {
            let problem = "has not reloaded its service-account keys since the signer changed";
            findings.push(target.finding(&NOT_RESTARTED, problem));
        }
        Ok(findings)
    }

    fn check_restart(&self, target: &Target, client: &Client) -> Result<Vec<Finding>> {
        let Some((Authority { name, phase, .. }, since)) = self.last_step() else {
            return Ok(Vec::new());
        };
        let uptime = uptime(&client.get(&target.endpoint, "/metrics/slis")?)
            .ok_or_else(|| Error::new("its metrics have no process_start_time_seconds"))?;
        // Durations are compared, not times, so the two clocks need not agree.
        if uptime <= OffsetDateTime::now_utc() - since + SLACK {
            return Ok(Vec::new());
        }
        let problem = format!("has not restarted since {name} was {phase}");
        Ok(vec![target.finding(&NOT_RESTARTED, problem)])
    }

    /// The latest step whose runbook restarts the API servers.
    fn last_step(&self) -> Option<(Authority<'_>, OffsetDateTime)> {
        let has_local_etcd = self.inventory.etcd.external.is_none();
        let mut read_at_start = vec![CaName::CLUSTER, CaName::SERVICE_ACCOUNT];
        read_at_start.extend(has_local_etcd.then_some(CaName::ETCD));
        // A start that was aborted may never have been deployed.
        (self.authorities.iter())
            .filter(|each| read_at_start.contains(&each.name) && each.phase != Phase::Aborted)
            .filter_map(|each| each.since.map(|since| (each, since)))
            .max_by_key(|(_, since)| *since)
    }
}

/// By the server's own clock.
fn uptime(response: &Response<String>) -> Option<Duration> {
    let mut lines = response.body().lines();
    let started = lines.find_map(|line| line.strip_prefix("process_start_time_seconds "))?;
    let started: f64 = started.trim().parse().ok()?;
    let started = OffsetDateTime::from_unix_timestamp(started as i64).ok()?;
    Some(date_of(response)? - started)
}
