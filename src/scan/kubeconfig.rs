//! A kubeconfig as one client of the API server.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

use super::reader::{Opened, Reader, Reference};
use super::want::Want;
use super::wiring::{dial, pair};
use super::{Client, File, Program, Service};
use crate::finding::Finding;
use crate::finding::catalogue::files::FILE_DAMAGED;
use crate::finding::catalogue::kubeconfig::{
    DATA_ENCODED_TWICE, KUBECONFIG_INDENT, KUBECONFIG_INVALID, KUBECONFIG_NO_CONTEXT,
    KUBECONFIG_NO_USER, SERVER_UNVERIFIED,
};
use crate::finding::catalogue::settings::SERVER_URL;
use crate::formats::kubeconfig::{Cluster, FaultKind, Kubeconfig, Source};

/// Who reads a kubeconfig of this name in the known layouts.
pub fn program_by_name(path: &Path) -> Option<Program> {
    let name = path.file_name()?.to_str()?;
    let stem = match name {
        "kubeconfig" => path
            .parent()?
            .file_name()?
            .to_str()
            .filter(|folder| ["kubelet", "kube-proxy"].contains(folder))?,
        _ => [
            ".conf",
            ".kubeconfig",
            "-kubeconfig",
            "-kubeconfig.yaml",
            "-kubeconfig.yml",
        ]
        .iter()
        .find_map(|ending| name.strip_suffix(ending))?,
    };
    Some(match stem {
        "kubelet" | "worker" => Program::Kubelet,
        "kube-proxy" | "kubeproxy" => Program::KubeProxy,
        "controller-manager" | "kube-controller-manager" | "controller" => {
            Program::ControllerManager
        }
        "scheduler" | "kube-scheduler" => Program::Scheduler,
        "admin" | "super-admin" => Program::Kubectl,
        _ => return None,
    })
}

/// `program` is `None` for a file that nothing names.
pub fn wire(reader: &mut Reader<'_>, reference: &Reference, program: Option<Program>) {
    let was_read = reader.is_claimed(&reference.path) && reader.peek(&reference.path).is_ok();
    let Some((text, opened)) = reader.text(reference, true).filter(|_| !was_read) else {
        return;
    };
    let finding = |rule, problem: &str, line| {
        Finding::new(rule, &opened.label, problem).at(opened.at.on_line(line))
    };
    let text = Zeroizing::new(text.content);
    if text.trim().is_empty() {
        return reader.report(finding(&FILE_DAMAGED, "is empty", 1));
    }
    let config = Kubeconfig::read(&text);
    // A webhook's kubeconfig describes a server that need not know its client.
    let is_webhook = program.is_none() && opened.label.contains("webhook");
    for fault in config
        .faults
        .iter()
        .filter(|fault| !is_webhook || fault.kind != FaultKind::NoUser)
    {
        let rule = match fault.kind {
            FaultKind::Indent => &KUBECONFIG_INDENT,
            FaultKind::Invalid => &KUBECONFIG_INVALID,
            FaultKind::NoContext => &KUBECONFIG_NO_CONTEXT,
            FaultKind::NoUser => &KUBECONFIG_NO_USER,
        };
        reader.report(Finding {
            fix: fault.fix.clone(),
            ..finding(rule, &fault.problem, fault.line)
        });
    }
    if config
        .user
        .iter()
        .chain(&config.other_users)
        .any(|user| user.holds_secret)
    {
        reader.check_secret_mode(&opened);
    }
    let mut load =
        |source: &Option<Source>, what, want| load(reader, &opened, source.as_ref()?, what, want);
    let ca = config
        .cluster
        .as_ref()
        .and_then(|cluster| load(&cluster.ca, "CA", Want::Certificates));
    let chain = config
        .user
        .as_ref()
        .and_then(|user| load(&user.certificate, "client certificate", Want::Certificates));
    let key = config
        .user
        .as_ref()
        .and_then(|user| load(&user.key, "client key", Want::Key));
    let is_embedded = |source: &&Option<Source>| matches!(source, Some(Source::Data { .. }));
    for source in config
        .other_clusters
        .iter()
        .map(|cluster| &cluster.ca)
        .filter(is_embedded)
    {
        load(source, "unused CA", Want::Anything);
    }
    for source in config
        .other_users
        .iter()
        .map(|user| &user.certificate)
        .filter(is_embedded)
    {
        load(source, "unused certificate", Want::Anything);
    }
    if let Some(Source::Data { .. }) = config
        .user
        .as_ref()
        .and_then(|user| user.certificate.as_ref())
    {
        reader
            .site
            .seen
            .entry(opened.resolved.clone())
            .and_modify(|seen| seen.held.clone_from(&chain));
    }
    let pair = pair(chain, key);
    let is_kubelet = config.user.is_some_and(|user| user.name == "kubelet")
        || pair
            .as_ref()
            .and_then(|pair| pair.leaf.subject().common_name())
            .is_some_and(|name| name.starts_with("system:node:"));
    let dials = config
        .cluster
        .filter(|_| !is_webhook)
        .and_then(|cluster| server(reader, &opened, &cluster));
    let program = program.or(is_kubelet.then_some(Program::Kubelet));
    reader.site.clients.push(Client {
        service: Service::Api,
        program: program.unwrap_or(Program::Kubectl),
        pair,
        ca,
        dials: dials.into_iter().collect(),
        is_stray: program.is_none(),
    });
}

fn server(reader: &mut Reader<'_>, opened: &Opened, cluster: &Cluster) -> Option<super::Dial> {
    let finding = |rule, problem: &str, line| {
        Finding::new(rule, &opened.label, problem).at(opened.at.on_line(line))
    };
    let Some((url, line)) = &cluster.server else {
        reader.report(finding(
            &SERVER_URL,
            "has a cluster without a server",
            cluster.line,
        ));
        return None;
    };
    let mut dial = dial(
        reader,
        url,
        Service::Api,
        &opened.label,
        &opened.at.on_line(*line),
        true,
    )?;
    if let Some(line) = cluster.skips_verification {
        reader.report(finding(
            &SERVER_UNVERIFIED,
            "sets insecure-skip-tls-verify",
            line,
        ));
        return None;
    }
    if cluster.ca.is_none() {
        reader.report(
            finding(
                &SERVER_UNVERIFIED,
                "names no CA, so the server must have a publicly trusted certificate",
                cluster.line,
            )
            .into_warning(),
        );
    }
    if let Some(name) = &cluster.server_name {
        dial.host = super::Url::parse(name)?.host;
    }
    Some(dial)
}

fn load(
    reader: &mut Reader<'_>,
    opened: &Opened,
    source: &Source,
    what: &str,
    want: Want,
) -> Option<File> {
    match source {
        Source::Broken => None,
        Source::Path { path, line } => {
            let named_by = Some((
                format!("the {what} of {}", opened.label),
                opened.at.on_line(*line),
            ));
            reader.load(
                &Reference {
                    path: opened.resolved.parent()?.join(path),
                    named_by,
                },
                want,
            )
        }
        Source::Data { bytes, line } => {
            let (label, at) = (
                format!("the {what} in {}", opened.label),
                opened.at.on_line(*line),
            );
            // This is how "-----BEGIN" starts in base64.
            if !bytes.starts_with(b"LS0tLS1C") {
                return reader.load_embedded(bytes, label, at, want);
            }
            reader.report(
                Finding::new(&DATA_ENCODED_TWICE, &label, "is base64-encoded twice").at(at.clone()),
            );
            let digits: Zeroizing<Vec<u8>> = Zeroizing::new(
                bytes
                    .iter()
                    .copied()
                    .filter(|byte| !byte.is_ascii_whitespace())
                    .collect(),
            );
            reader.load_embedded(
                &Zeroizing::new(STANDARD.decode(&*digits).ok()?),
                label,
                at,
                want,
            )
        }
    }
}
