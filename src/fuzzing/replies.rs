//! The targets whose input is another program's answer.

use std::time::Duration;

use serde_json::{Value, json};

use super::Scratch;
use crate::approve::{Policy, Queue};
use crate::formats::yaml;
use crate::https::Settings;
use crate::kube::{Client, Plugin, Route};
use crate::ledger::RevokedCredentials;
use crate::probe::{Clock, cluster};
use crate::workflow::Workspace;

/// The lines of a watch. Their objects are also the items of each list that `probe` and `approve` read.
pub fn api(bytes: &[u8], scratch: &Scratch) {
    let (bytes, server) = (scratch.filled(bytes), &scratch.server);
    let settings = Settings {
        timeout: Duration::from_secs(10),
        ..Settings::default()
    };
    let client = || Client::impatient(Route::with(&settings, &server.url, None).unwrap());
    let queue = Queue(client());
    for status in [403, 200] {
        server.answer_with(status, &bytes);
        let _ = queue.wait("1", |request| request.certificate().is_some());
    }
    let events = serde_json::Deserializer::from_slice(&bytes).into_iter::<Value>();
    let objects = events.map_while(Result::ok).map(|it| it["object"].clone());
    let objects = Vec::from_iter(objects);
    if objects.is_empty() {
        return;
    }
    server.answer_with(200, json!({"items": objects}).to_string().as_bytes());
    let clock = Clock {
        now: scratch.context.now,
        expiring: None,
    };
    cluster::fuzz(client(), clock, &objects);
    decide(&queue, scratch).expect("no request makes `approve` fail");
}

fn decide(queue: &Queue, scratch: &Scratch) -> crate::error::Result<()> {
    let requests = queue.read()?;
    requests.last_refused();
    if requests.of_kubelets.is_empty() {
        return Ok(());
    }
    let workspace = Workspace::open(&scratch.context, true)?;
    let (project, authorities) = (workspace.project()?, &workspace.authorities);
    let plan = project.plan(&project.all_profiles(), Some(authorities))?;
    let revoked = RevokedCredentials::read(workspace.store(), &authorities.revocations)?;
    let policy = Policy::new(&plan, authorities, revoked, &[])?;
    requests.of_kubelets.iter().try_for_each(|request| {
        request.approved_at();
        policy.decide(request).map(drop)
    })
}

/// What a kubeconfig's credential plugin prints.
pub fn plugin(bytes: &[u8], scratch: &Scratch) {
    let exec = yaml::parse("apiVersion: client.authentication.k8s.io/v1").unwrap();
    let _ = Plugin(&exec[0]).credential_in(&scratch.filled(bytes));
}

/// What the scripts print that run over SSH.
pub fn ssh(bytes: &[u8], scratch: &Scratch) {
    let text = String::from_utf8_lossy(bytes);
    crate::remote::fuzz(bytes);
    crate::supervisor::fuzz(&text, scratch.context.catalog);
    crate::deploy::fuzz(&text);
}

pub fn vault(bytes: &[u8], scratch: &Scratch) {
    crate::vault::fuzz(&scratch.filled(bytes));
}
