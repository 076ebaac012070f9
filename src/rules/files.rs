//! Files that are not there, or are not what they should be.

use std::path::Path;

use itertools::Itertools;

use super::cluster::{Cluster, Scope};
use super::coverage::unchecked_path;
use super::plan_faults::PlanFault;
use super::record::{Report, checked_rules};
use crate::finding::{Grouping, Next, Repair, log};
use crate::location::Location;
use crate::place::{Fault, Place};
use crate::principal::Role;
use crate::scan::{ExpectedContent, ReadFault};
use crate::store::Permissions;
use crate::wording::{listed, quoted, shown};

checked_rules! {
    FILE_MISSING = "file-missing", Error, check missing {
        cause: "A file that a program's configuration, its distribution's layout or a profile calls for does not exist, or is a dangling link.",
        symptom: "the program exits at start",
        fix: "Put the file there, or correct the path that names it.",
        logs: &[
            log("{file}: no such file or directory").or(&[&PATH_NOT_MOUNTED]).then(Next::FindFile),
            log("No such file or directory: \"{file}\"").or(&[&PATH_NOT_MOUNTED]).then(Next::FindFile),
            log("{file}: The system cannot find the").then(Next::FindFile),
            log("No such file or directory\", \"path\": \"{file}\"").then(Next::FindFile),
            log("unable to read client-cert {path} for … no such file or directory").then(Next::FindFile),
            log("Invalid ETCD_CA_CERT_FILE. Certificate Authority cert is required and must be a readable file path. Value provided: {file}").or(&[&PATH_NOT_MOUNTED, &FILE_UNREADABLE]).then(Next::FindFile),
            log("Cannot read ETCD_KEY_FILE and/or ETCD_CERT_FILE").or(&[&PATH_NOT_MOUNTED, &FILE_UNREADABLE]),
        ],
        repair: &Repair::CreateFile { similar: None },
        grouping: Grouping::SameProblem,
    }
    FILE_UNREADABLE = "file-unreadable", Error, check unreadable {
        cause: "A file cannot be opened by kpki or by the program's account, is far too large, or is a folder, FIFO, device or loop of links.",
        symptom: "the program exits or hangs at start",
        fix: "Put a regular file there. If only its permissions are in the way, run the check as the program's user.",
        logs: &[
            log("{file}: permission denied").then(Next::FindFile),
            log("Permission denied: \"{file}\"").then(Next::FindFile),
            log("{file}: is a directory").then(Next::FindFile),
            log("self…signed cert…mkdir {path}: permission denied").then(Next::FindFile),
            log("{file}: too many levels of symbolic links").then(Next::FindFile),
        ],
    }
    FILE_DAMAGED = "file-damaged", Error, check damaged {
        cause: "A file is empty, truncated, malformed, or saved in a form that its reader does not accept: DER, UTF-16, or PEM after a byte order mark.",
        symptom: "the program exits at start, or ignores what is in the file",
        fix: "Copy the file again, as plain PEM or UTF-8 text.",
        logs: &[
            log("failed to find any PEM data in"),
            log("data does not contain any valid RSA or ECDSA certificates"),
            log("data does not contain a valid RSA or ECDSA private key").or(&[&FILE_WRONG_KIND]),
            log("failed to parse certificate PEM data"),
            log("error reading {path}: could not read any certificates"),
            log("Problem with the local SSL certificate").or(&[&FILE_MISSING, &FILE_WRONG_KIND]),
            log("PEM routines…no start line").or(&[&FILE_WRONG_KIND]),
        ],
    }
    FILE_WRONG_KIND = "file-wrong-kind", Error, check wrong_kind {
        cause: "A file does not contain what its setting needs: for example a key in place of a certificate, or an encrypted key.",
        symptom: "the program exits at start",
        fix: "Give the setting a file of the right kind.",
        logs: &[
            log("PEM inputs may have been switched"),
            log("found a certificate rather than a key in the PEM for the private key"),
            log("tls: failed to find … PEM block … after skipping PEM blocks"),
            log("tls: failed to find PEM block with type ending in"),
        ],
    }
    PATH_NOT_MOUNTED = "path-not-mounted", Error, check not_mounted {
        cause: "A container is given a path that is in none of its volumes.",
        symptom: "the container exits with \"no such file or directory\", although the file is on the node",
        fix: "Mount the folder into the container.",
        repair: &Repair::Mount,
        grouping: Grouping::SameProblem,
    }
    MANIFEST_DUPLICATE = "manifest-duplicate", Error, check duplicate_manifest {
        cause: "Two files in the kubelet's manifest folder, often one a backup, define the same static pod. If they define it alike, this is a warning.",
        symptom: "the kubelet may run the old definition, so a change to the manifest has no effect",
        fix: "Move the backup out of the manifest folder. The kubelet reads every file there whose name does not start with a dot.",
    }
    MANIFEST_MISPLACED = "manifest-misplaced", Warning, check misplaced_manifest {
        cause: "A manifest of the control plane lies outside the kubelet's manifest folder, and none inside it defines that pod.",
        symptom: "the program does not run on this node",
        fix: "Move it back into the manifest folder.",
    }
    ROLE_INCOMPLETE = "role-incomplete", Error, check role_incomplete {
        cause: "The inventory gives a node a role, and the node has no file for that role.",
        symptom: "that part of the node never starts",
        fix: "Copy the node's files, or correct its roles.",
    }
}

fn missing<'a>(cluster: &Cluster<'a>, report: &mut Report) {
    let absent_folder = |fault: &'a Fault<ReadFault>| match &fault.cause {
        ReadFault::Missing { folder, .. } => Some((&fault.place.node, folder.as_ref()?)),
        _ => None,
    };
    let counts = cluster.read_faults().filter_map(absent_folder).counts();
    for fault in cluster.read_faults() {
        // More than one pair shows that the folder is the cause, and not a mistyped path.
        if let Some((_, folder)) = absent_folder(fault).filter(|key| counts[key] > 2) {
            let folder = shown(&folder.to_string_lossy());
            let raised = report.fault(
                fault,
                format!("does not exist, and neither does the folder {folder}"),
            );
            raised
                .fix(format!("Restore the folder {folder}."))
                .needed_by_setting();
        } else if let ReadFault::Missing { path, similar, .. } = &fault.cause {
            let repair = match path.iter().any(|part| part == "~") {
                true => Repair::set_value("the whole path: ~ is not expanded"),
                false => Repair::CreateFile {
                    similar: similar.clone(),
                },
            };
            let problem = format!("does not exist at {}", shown(&path.to_string_lossy()));
            let raised = report.fault(fault, problem);
            raised.repair(repair).needed_by_setting();
        } else if let ReadFault::Dangling { target } = &fault.cause {
            let target = quoted(&target.to_string_lossy());
            let problem = format!("is a link to {target}, which does not exist");
            report.fault(fault, problem).needed_by_setting();
        } else if let ReadFault::NeverSigned { file } = fault.cause {
            let raised = report.fault(
                fault,
                format!("is on, and there is no {file}, so no serving certificate was ever signed"),
            );
            let raised = raised
                .symptom("kubectl logs and exec fail with \"remote error: tls: internal error\"");
            raised.fix("Approve the node's pending request: see kubectl get csr.");
        }
    }
    for fault in &cluster.plan_faults {
        if let PlanFault::Missing(path, profiles) = &fault.cause {
            let raised = report.fault(fault, format!("does not exist at {path}"));
            raised.needed_by([format!("the profile {}", listed(profiles))]);
        }
    }
}

fn unreadable(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in cluster.read_faults() {
        let problem = match &fault.cause {
            ReadFault::Unreadable { why } => format!("cannot be read: {why}"),
            ReadFault::Unlistable(kind) => format!("cannot be listed: {kind}"),
            ReadFault::Denied {
                account,
                folder,
                permissions,
            } => {
                let Permissions { uid, gid, mode } = permissions;
                let account = shown(account);
                let (what, fix) = match folder.as_ref().map(|it| shown(&it.to_string_lossy())) {
                    Some(folder) => (
                        format!("the folder {folder}"),
                        format!("Let {account} enter {folder}, with chown or chmod."),
                    ),
                    None => (
                        "it".to_owned(),
                        format!("Make {account} the owner of {}.", fault.place.label),
                    ),
                };
                let problem = format!(
                    "cannot be read by {account}: {what} has the owner {uid}:{gid} and the mode {mode:04o}"
                );
                report.fault(fault, problem).needed_by_setting().fix(fix);
                continue;
            }
            _ => continue,
        };
        report.fault(fault, problem).needed_by_setting();
    }
}

fn misplaced_manifest(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(cluster.read_faults(), |cause| {
        matches!(cause, ReadFault::NotStatic)
            .then(|| "is not in the kubelet's manifest folder".into())
    });
}

fn duplicate_manifest(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in cluster.read_faults() {
        if let ReadFault::DuplicatePod { first } = &fault.cause {
            let how = if fault.is_fatal {
                ", with other settings"
            } else {
                ""
            };
            report.fault(
                fault,
                format!("defines the same static pod as {first}{how}"),
            );
        }
    }
}

fn damaged(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in cluster.read_faults() {
        let problem = match &fault.cause {
            ReadFault::Empty => "is empty",
            ReadFault::NotText => "is not text",
            ReadFault::Utf16 => "is UTF-16, which its reader does not accept",
            ReadFault::Syntax { cause } => &format!("cannot be read: {cause}"),
            ReadFault::Damaged(damage) => &format!("is damaged: {damage}"),
            ReadFault::HiddenPem(why) => &format!("has a PEM block that Go skips: {why}"),
            ReadFault::NeitherPemNorDer => "is neither PEM nor DER",
            ReadFault::NotBase64 => {
                "has a space, a byte order mark or other text that is not base64, and this node does not seem to have joined"
            }
            ReadFault::NotPacked => {
                "is not a complete join token, and this node does not seem to have joined"
            }
            // `X509KeyPair` in Go's crypto/tls/tls.go.
            ReadFault::Der => "is DER, and Go programs read only PEM",
            // `checkCRL` in etcd's client/pkg/transport/listener_tls.go.
            ReadFault::PemCrl => "is PEM, and etcd 3.6 reads a CRL only as DER",
            _ => continue,
        };
        let label = &fault.place.label;
        let repair = match fault.cause {
            ReadFault::Syntax { .. } => {
                Repair::Manual(format!("Correct the syntax of {label} at that line."))
            }
            ReadFault::NotBase64 | ReadFault::NotPacked => {
                Repair::replace_file("a join token, exactly as a control-plane node printed it")
            }
            ReadFault::Der => Repair::Manual(format!("Convert {label} to PEM.")),
            ReadFault::PemCrl => Repair::Manual(format!("Convert {label} to DER.")),
            ReadFault::Utf16 => Repair::Manual(format!("Save {label} as UTF-8.")),
            _ => Repair::replace_file("a complete copy, as plain text without a byte order mark"),
        };
        report
            .fault(fault, problem)
            .repair(repair)
            .needed_by_setting();
    }
    report.faults(&cluster.plan_faults, |cause| {
        matches!(cause, PlanFault::NoCertificate)
            .then(|| "contains no certificate that can be read".into())
    });
}

fn wrong_kind(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in cluster.read_faults() {
        let ReadFault::WrongKind { found, expected } = fault.cause else {
            continue;
        };
        let expected = match expected {
            ExpectedContent::Certificates => "a certificate",
            ExpectedContent::PublicKeys => "a public key",
            ExpectedContent::Crl => "a CRL",
            ExpectedContent::Anything => "a certificate or a key",
            _ => "an unencrypted private key",
        };
        let problem = format!("contains {found}, where {expected} is expected");
        let raised = report.fault(fault, problem).needed_by_setting();
        raised.repair(Repair::use_file(expected));
    }
}

fn not_mounted<'a>(cluster: &Cluster<'a>, report: &mut Report) {
    let folder = |fault: &'a Fault<ReadFault>| match &fault.cause {
        ReadFault::NotMounted { value } => Some((fault.place.file(), Path::new(value).parent()?)),
        _ => None,
    };
    let counts = cluster.read_faults().filter_map(folder).counts();
    for fault in cluster.read_faults() {
        if let Some((_, folder)) = folder(fault).filter(|key| counts[key] > 2) {
            let folder = shown(&folder.to_string_lossy());
            let problem =
                format!("names a file in {folder}, which is in no volume of the container");
            report
                .fault(fault, problem)
                .fix(format!("Mount {folder} into the container."));
        } else if let ReadFault::NotMounted { value } = &fault.cause {
            let problem = format!(
                "is {}, which is in no volume of the container",
                quoted(value)
            );
            report.fault(fault, problem);
        }
    }
}

fn role_incomplete(cluster: &Cluster<'_>, report: &mut Report) {
    let Scope::Paths = cluster.context.scope else {
        return;
    };
    let listed = cluster.nodes.iter().filter(|node| node.listed.is_some());
    for node in listed.filter(|node| node.source.is_whole_node()) {
        // etcd's files often lie outside the folder that was copied.
        let mut faults = node.facts.faults.iter();
        let is_partial = faults.any(|fault| unchecked_path(&fault.cause).is_some());
        for program in &cluster.context.catalog.programs {
            if let Some(role) = program.role.filter(|_| program.essential)
                && node.has_role(role)
                && !(is_partial && role == Role::Etcd)
                && node.facts.programs().all(|other| other.id != program.id)
            {
                let at = Location::file(node.source.path());
                let place = Place::new(&node.facts.name, format!("the {role} role"), at);
                let problem = format!("has no files: nothing here is for {program}");
                report.add(place, problem);
            }
        }
    }
}
