//! Flags, variables and configuration files, in any program.

use std::iter::repeat;

use super::cluster::Cluster;
use super::files::FILE_MISSING;
use super::record::{Report, checked_rules};
use super::requirements::{gaps, token_keys, unset};
use super::trust::ISSUER_UNKNOWN;
use super::values::refusals;
use crate::catalog::Meaning;
use crate::finding::{Next, Repair, ServerKind, cis, log};
use crate::formats::env::{Dialect, Quirk};
use crate::scan::{Config, ReadFault, Setting, UrlFault, Via};
use crate::topology::with_nodes;
use crate::wording::{listed, quoted};
use crate::x509::KeyKind;

checked_rules! {
    SETTING_WRONG_NAME = "setting-wrong-name", Error, check wrong_name {
        cause: "A flag, variable or key is misspelled, obsolete or another program's, so its reader ignores it. If the right one is set too, this is a warning.",
        symptom: "the program sees the setting as empty: it exits, or runs without that protection",
        fix: "Rename it.",
        logs: &[
            log("unrecognized environment variable…ETCD_{setting}=").then(Next::Repair),
            // DatastoreClient in Calico's pycalico/datastore.py. With no value, the variable is unset.
            log("Invalid ETCD_CA_CERT_FILE. Certificate Authority cert is required").or(&[&SETTING_MISSING, &SETTING_EMPTY]).then(Next::Repair),
            log("failed to load system roots and no roots provided").or(&[&SETTING_MISSING]).then(Next::Repair),
        ],
    }
    SETTING_EMPTY = "setting-empty", Error, check empty {
        cause: "A TLS setting or an address is set to nothing, often by a template's unset variable.",
        symptom: "the program treats it as unset",
        fix: "Give it its value.",
        repair: &Repair::set_value("its value"),
        cis: cis::REQUIRED_SETTINGS,
    }
    SETTING_MISSING = "setting-missing", Error, check unset(gaps) {
        cause: "A certificate is set without its key or the reverse, or TLS is required without a certificate or CA, or a setting is absent that another setting or another program depends on.",
        symptom: "the program exits at start, or the connections that depend on the setting fail",
        fix: "Add the setting.",
        logs: &[
            log("KeyFile and CertFile must both be present"),
            log("TLS key/cert (--cert-file, --key-file) must be provided"),
            log("cannot listen on TLS for"),
            log("Key and certificate must both be specified"),
            log("client-key-data or client-key must be specified"),
            log("client didn't provide a certificate").or(&[&SETTING_WRONG_NAME, &ISSUER_UNKNOWN]),
            log("tls: certificate required").or(&[&SETTING_WRONG_NAME, &ISSUER_UNKNOWN]),
            log("alert certificate required").or(&[&SETTING_WRONG_NAME, &ISSUER_UNKNOWN]),
            log("NSS: client certificate not found").or(&[&FILE_MISSING]),
            // A kubelet says this of an API server that has no --kubelet-client-certificate.
            log("Forbidden (user=system:anonymous"),
            // The API server has no front proxy, so an extension API server does not learn the user.
            log("Cluster doesn't provide requestheader-client-ca-file"),
            log("metrics.k8s.io is forbidden: User \"system:anonymous\""),
        ],
        repair: &Repair::AddSetting,
        cis: cis::REQUIRED_SETTINGS,
    }
    SETTING_CONFLICT = "setting-conflict", Error, check conflict {
        cause: "A program is given settings that exclude each other, or etcd one setting as both a flag and a variable. Settings beside a configuration file, which etcd then ignores, are a warning.",
        symptom: "the program exits at start, even if a flag and its variable are equal",
        fix: "Keep one of them.",
        logs: &[log("is shadowed by corresponding command-line flag")],
    }
    SETTING_MISPLACED = "setting-misplaced", Error, check misplaced {
        cause: "A key is at the wrong level of a configuration file, or is for a setting that the file cannot hold.",
        symptom: "the program ignores it, and starts without that protection or not at all",
        fix: "Move it to where the program reads it.",
    }
    ENV_SYNTAX = "env-syntax", Error, check env_syntax {
        cause: "An env file has quotes, an inline comment or an export that its reader takes literally. Where the reader is not known, this is a warning.",
        symptom: "the value includes the quotes or the comment, or the line is dropped",
        fix: "Write plain KEY=value, with comments on lines of their own.",
        logs: &[log("Ignoring invalid environment assignment \"…{setting}=")],
    }
    SERVER_URL = "server-url", Error, check server_url {
        cause: "A server's address has no host or is not a URL, or an API server's address has no scheme or is plain http.",
        symptom: "the client never reaches the server",
        fix: "Write https://HOST:PORT.",
        logs: &[
            log("dial tcp :…refused"),
            log("http://:8080"),
            log("The connection to the server :… was refused"),
            log("host must be a URL or a host:port pair"),
            log("http: no Host in request URL").at(&[ServerKind::Api]),
            log("Client sent an HTTP request to an HTTPS server"),
            log("TLS handshake error from …first record does not look like a TLS handshake"),
            log("malformed HTTP response \"\\x15\\x03").at(&[ServerKind::Api, ServerKind::Kubelet, ServerKind::Unknown]),
        ],
        repair: &Repair::set_value("https://HOST:PORT"),
    }
    CIPHERS_UNUSABLE = "ciphers-unusable", Error, check ciphers {
        cause: "The list of cipher suites lacks the one that HTTP/2 requires, or has none for the server's type of key. The second is a warning, since TLS 1.3 has suites of its own.",
        symptom: "the server exits, or no TLS 1.2 handshake succeeds",
        fix: "Add TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 and TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256.",
        logs: &[
            log("missing an HTTP/2-required AES_128_GCM_SHA256 cipher"),
            log("no cipher suite supported by both client and server"),
        ],
        repair: &Repair::set_value("a list with TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 and TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256"),
    }
}

/// etcd only warns of a variable that it does not know (`verifyEnv` in its pkg/flags/flag.go).
fn wrong_name(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in cluster.read_faults() {
        if let ReadFault::WrongName { program, right } = &fault.cause {
            let repair = match fault.is_fatal {
                true => Repair::RenameSetting(right.clone()),
                false => Repair::RemoveSetting,
            };
            let problem = format!("is not read by {program}, which expects {right}");
            report.fault(fault, problem).repair(repair);
        } else if let ReadFault::NearMiss { program, right } = fault.cause {
            let raised = report.fault(fault, format!("seems to be meant for {right} of {program}"));
            raised.repair(Repair::RenameSetting(right.to_owned()));
        }
    }
}

/// etcd takes an empty variable as unset (`setFlagFromEnv` in its pkg/flags/flag.go).
fn empty(cluster: &Cluster<'_>, report: &mut Report) {
    let has_empty = |config: &&Config| config.settings.iter().any(|one| one.value.is_empty());
    for config in cluster.configs().filter(has_empty) {
        for gap in gaps(cluster, config)
            .into_iter()
            .chain(token_keys(cluster, config))
        {
            if let Some(setting) = config.written(gap.name) {
                gap.report(
                    report,
                    config.place(setting),
                    format!("is empty, {}", gap.why),
                );
            }
        }
    }
}

/// `verifyEnv` in etcd's pkg/flags/flag.go, and `parse` in its server/etcdmain/config.go.
fn conflict(cluster: &Cluster<'_>, report: &mut Report) {
    let configs = cluster.configs();
    for config in configs.filter(|config| config.program.variables.conflict_with_flags) {
        let by = |via| config.settings.iter().filter(move |one| one.via == via);
        for variable in by(Via::Variable) {
            if let Some(flag) = by(Via::Flag).find(|flag| flag.name == variable.name)
                && let Some(right) = config.program.variable_for(&variable.name)
                && right == variable.spelled
            {
                let problem = format!("is set, and so is {}", flag.spelled);
                let (name, file) = (&flag.spelled, config.reference_to(flag).file_name());
                // The flag may take its value from the variable, so that only the flag is safe to remove.
                let fix = match flag.value == variable.value {
                    true => format!("Remove {name} from {file}."),
                    false => format!(
                        "Put the value that you mean in {}, and remove {name} from {file}.",
                        variable.spelled
                    ),
                };
                report.add(config.place(variable), problem).fix(fix);
            }
        }
    }
    refusals(cluster, report, false);
    for fault in cluster.read_faults() {
        if let ReadFault::Overrides { program, ignored } = &fault.cause {
            let ignored = listed(ignored);
            let raised = report.fault(fault, format!("makes {program} ignore {ignored}"));
            raised.fix(format!("Move {ignored} into the configuration file."));
        }
    }
}

/// `configYAML` in etcd's server/embed/config.go.
fn misplaced(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in cluster.read_faults() {
        if let ReadFault::Misplaced { program, right } = fault.cause {
            let problem = format!("is not read here: {program} expects {right}");
            let repair = match fault.is_fatal {
                true => Repair::RenameSetting(right.to_owned()),
                false => Repair::RemoveSetting,
            };
            report.fault(fault, problem).repair(repair);
        } else if let ReadFault::IgnoredKey(program) = fault.cause {
            let problem =
                format!("is ignored: {program} has this setting only as a flag or a variable");
            let fix = format!(
                "Give {program} all its settings as flags or variables, and no configuration file."
            );
            report.fault(fault, problem).fix(fix);
        }
    }
}

fn env_syntax(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(cluster.read_faults(), |cause| {
        let ReadFault::Quirk(quirk, dialect) = cause else {
            return None;
        };
        let reader = match dialect {
            Dialect::Docker => "docker --env-file",
            _ => "systemd",
        };
        Some(match quirk {
            Quirk::Quotes => format!("is in quotes, which {reader} keeps as part of the value"),
            Quirk::InlineComment => {
                format!("is followed by a comment, which {reader} keeps as part of the value")
            }
            Quirk::Export => format!("starts with export, which {reader} does not accept"),
            Quirk::ByteOrderMark => format!("follows a byte order mark, so {reader} drops it"),
        })
    });
}

/// An address without a scheme is dialed by http even beside a CA, since `ClientConfig` in client-go's
/// tools/clientcmd/client_config.go chooses the scheme before it reads the CA.
fn server_url(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(cluster.read_faults(), |cause| {
        let (url, fault) = match cause {
            ReadFault::NoServer => return Some("has a cluster without a server".into()),
            ReadFault::Url { url, fault } => (url, fault),
            _ => return None,
        };
        let why = match fault {
            UrlFault::Malformed => "is not a URL",
            UrlFault::NoHost => "has no host",
            UrlFault::NoScheme => "has no scheme, so it is dialed by plain http",
            UrlFault::PlainHttp => "is plain http, and the API server speaks only TLS",
            UrlFault::UnknownScheme => "has an unknown scheme",
        };
        Some(format!("gives the address {}, which {why}", quoted(url)))
    });
}

/// `ConfigureServer` in golang.org/x/net/http2/server.go, after RFC 7540, section 9.2.2.
fn ciphers(cluster: &Cluster<'_>, report: &mut Report) {
    let suits_http2 = |suite: &str| {
        suite.starts_with("TLS_ECDHE_") && suite.ends_with("_WITH_AES_128_GCM_SHA256")
    };
    for (node, config) in with_nodes(cluster.nodes, |facts| &facts.configs) {
        let (program, version) = (config.program, config.first(Meaning::MinTlsVersion));
        if version.is_some_and(|version| version.value.ends_with('3')) {
            continue;
        }
        let of_servers = program
            .servers
            .iter()
            .filter_map(|it| Some((it.cipher_suites.as_deref()?, Some(it.service))));
        for (name, service) in of_servers.chain(
            program
                .settings_for(Meaning::CipherSuites)
                .zip(repeat(None)),
        ) {
            let Some(setting) = config.get(name).filter(|one| !one.is_unexpanded()) else {
                continue;
            };
            let suites = Vec::from_iter(config.each(name).flat_map(Setting::list));
            let served = node
                .facts
                .served()
                .find(|(server, _)| Some(server.service()) == service);
            let algorithm = served.map(|(_, pair)| match pair.leaf.public_key().kind() {
                KeyKind::Rsa { .. } => "RSA",
                _ => "ECDSA",
            });
            let lacks = |name: &&str| {
                suites
                    .iter()
                    .all(|suite| !suite.contains(&format!("_{name}_")))
            };
            if !suites.iter().copied().any(suits_http2) {
                let problem = "lacks the ECDHE AES_128_GCM_SHA256 suite that HTTP/2 requires";
                report.add(config.place(setting), problem);
            } else if let Some(algorithm) = algorithm.filter(lacks) {
                let problem = format!("has no suite for the server's {algorithm} key");
                report.add(config.place(setting), problem).warning();
            }
        }
    }
}
