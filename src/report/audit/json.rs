//! The audit for programs. No list is cut short.

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::view::View;
use crate::audit::{Basis, Credential, Group, IssuingRun, Rank, State, recommendations};
use crate::finding::cis::BENCHMARK;
use crate::ledger::Issuance;
use crate::report::findings::{self, FindingJson};
use crate::runbook::Step;
use crate::wording::timestamp;
use crate::x509::Serial;

#[derive(Serialize)]
struct Report<'a> {
    at: String,
    certificates: Vec<CertificateJson<'a>>,
    authorities: Vec<Value>,
    keys: Vec<Value>,
    history: Vec<Value>,
    connections: Vec<Value>,
    runbook: Option<&'a [Step]>,
    findings: Vec<Numbered<'a>>,
    benchmark: &'static str,
    limits: Vec<Value>,
    messages: &'a [String],
    summary: Value,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct CertificateJson<'a> {
    rank: Rank,
    state: State,
    states: &'a [State],
    holders: Vec<String>,
    certificate: &'a str,
    common_name: Option<&'a str>,
    groups: &'a [String],
    sans: &'a [String],
    usages: Vec<&'static str>,
    basis: Basis,
    ca: &'a str,
    ca_certain: bool,
    serial: &'a Serial,
    not_before: Option<String>,
    not_after: String,
    issuance: Option<&'a Issuance>,
    paths: &'a [String],
    cluster: Option<&'a str>,
}

#[derive(Serialize)]
struct Numbered<'a> {
    #[serde(flatten)]
    finding: FindingJson<'a>,
    cis: Vec<&'static str>,
}

pub fn json(view: View<'_>) -> impl Serialize {
    let audit = view.audit;
    let authorities = audit.cas.iter().map(|ca| {
        let subject = ca.certificate.subject().to_string();
        json!({"name": ca.name, "subject": subject, "notAfter": timestamp(ca.not_after())})
    });
    let keys = audit.keys.iter().map(|key| {
        json!({"authority": key.authority, "nodes": key.nodes, "paths": key.paths, "cluster": key.cluster})
    });
    let findings = findings::json(&audit.findings)
        .into_iter()
        .zip(&audit.findings);
    let findings = findings.map(|(finding, own)| {
        let cis = recommendations(own, view.context.catalog).into_iter();
        let cis = cis.map(|one| one.number).collect();
        Numbered { finding, cis }
    });
    let limits = audit.limits.iter();
    let limits = limits.map(|limit| json!({"id": limit.id(), "text": limit.to_string()}));
    Report {
        at: timestamp(view.at),
        certificates: audit.credentials.iter().map(certificate).collect(),
        authorities: authorities.collect(),
        keys: keys.collect(),
        history: audit.history.iter().map(run).collect(),
        connections: connections(view),
        runbook: audit.pending.as_deref(),
        findings: findings.collect(),
        benchmark: BENCHMARK,
        limits: limits.collect(),
        messages: &audit.messages,
        summary: summary(view),
    }
}

fn certificate(one: &Credential) -> CertificateJson<'_> {
    let claims = &one.claims;
    let usages = [
        claims.server.then_some("server"),
        claims.client.then_some("client"),
    ];
    CertificateJson {
        rank: one.rank,
        state: one.state(),
        states: &one.states,
        holders: one.holders.names(),
        certificate: &one.name,
        common_name: claims.common_name.as_deref(),
        groups: &claims.groups,
        sans: &claims.sans,
        usages: usages.into_iter().flatten().collect(),
        basis: claims.basis,
        ca: &one.ca,
        ca_certain: one.is_trust_certain,
        serial: &one.serial,
        not_before: claims.not_before.map(timestamp),
        not_after: timestamp(one.not_after),
        issuance: one.issuance.as_ref(),
        paths: one.holders.paths(),
        cluster: one.cluster.as_deref(),
    }
}

fn run(run: &IssuingRun) -> Value {
    json!({
        "time": timestamp(run.time),
        "operator": run.operator,
        "command": run.command,
        "certificates": run.certificates(),
        "reasons": run.reasons,
        "holders": run.holders,
    })
}

fn connections(view: View<'_>) -> Vec<Value> {
    let group = |(end, members): &Group| {
        json!({
            "program": end.program,
            "presents": end.presents,
            "trusts": end.trusts,
            "check": end.check,
            "dials": members.addresses,
            "nodes": members.nodes,
            "faulty": members.faulty,
        })
    };
    let of_diagrams = view.audit.diagrams.iter().flat_map(|diagram| {
        diagram.services.iter().map(|one| {
            json!({
                "service": one.service.as_str(),
                "clients": Vec::from_iter(one.clients.iter().map(group)),
                "servers": Vec::from_iter(one.servers.iter().map(group)),
                "cluster": diagram.cluster,
            })
        })
    });
    of_diagrams.collect()
}

fn summary(view: View<'_>) -> Value {
    fn counts<K: Ord + std::hash::Hash + ToString>(
        all: impl Iterator<Item = K>,
    ) -> Map<String, Value> {
        let counts = all.counts().into_iter().sorted();
        counts
            .map(|(key, count)| (key.to_string(), count.into()))
            .collect()
    }
    let listed = &view.audit.credentials;
    json!({
        "certificates": listed.len(),
        "valid": view.audit.valid,
        "ranks": counts(listed.iter().map(|one| one.rank)),
        "states": counts(listed.iter().flat_map(|one| &one.states)),
    })
}
