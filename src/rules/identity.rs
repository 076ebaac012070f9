//! What a certificate may be used for, and who it identifies.

use super::clients::{MASTERS, authorizes_by_subject, is_master, presented, refusal_symptom};
use super::cluster::Cluster;
use super::kubeconfig::KUBECONFIG_NO_USER;
use super::plan_faults::PlanFault;
use super::record::{Report, checked_rules};
use super::subjects::wrong_subjects;
use crate::catalog::Service;
use crate::finding::{Next, Reissue, Repair, StoreRepair, cis, log};
use crate::identity::Usages;
use crate::principal::Role;
use crate::scan::{NodeFacts, Server};
use crate::topology::{TrustFault, with_nodes};
use crate::wording::quoted;
use crate::x509::ChainFault;

checked_rules! {
    USAGE_WRONG = "usage-wrong", Error, check usage {
        cause: "A serving certificate is used as a client certificate, or the reverse. etcd's certificates need both usages; its server certificate without the client usage is a warning.",
        symptom: "the other end of the connection rejects the certificate",
        fix: "Use a certificate that was issued for this purpose.",
        logs: &[
            log("certificate specifies an incompatible key usage").then(Next::Repair),
            log("certificate's extended key usage doesn't permit it to be used for client authentication").then(Next::Repair),
            log("unsupported certificate purpose"),
            log("unsuitable certificate purpose"),
            log("alert unsupported certificate"),
            // kubeadm renews a certificate with the usages that it has.
            log("must specify at least one ExtKeyUsage"),
        ],
        hides: &[&IDENTITY_WRONG],
        once_per_file: true,
    }
    IDENTITY_WRONG = "identity-wrong", Error, check wrong_subjects {
        cause: "A client certificate's common name or group is not the one that Kubernetes gives this program's rights to.",
        symptom: "it authenticates, and RBAC denies its requests, so a kubelet never registers and other programs cannot work",
        fix: "Issue it again with the right subject.",
        logs: &[
            log("is not allowed to modify node"),
            log("can only access node lease with the same name as the requesting node"),
            log("can only access CSINode with the same name as the requesting node"),
            log("unknown node for user"),
            log("cannot create resource \"nodes\"").or(&[&KUBECONFIG_NO_USER]),
            log("cannot create nodes at the cluster scope").or(&[&KUBECONFIG_NO_USER]),
            log("kubelet.go:…is forbidden: User \"…\" cannot list").or(&[&KUBECONFIG_NO_USER]),
            log("subject with cn=… is not in the allowed list"),
            log("client certificate authentication failed"),
            log("does not allow access to the requested resource (post nodes)").or(&[&KUBECONFIG_NO_USER]),
            log("connection: Forbidden (user=").then(Next::AuthorizeAtKubelet),
            log("Forbidden (user=…( pods/log").then(Next::AuthorizeAtKubelet),
        ],
        once_per_file: true,
    }
    IDENTITY_TOO_STRONG = "identity-too-strong", Error, check too_strong {
        cause: "A node's identity is in the group system:masters, which bypasses every authorizer.",
        symptom: "anyone who takes this node controls the cluster",
        fix: "Issue it again without that group, and rotate the CA: the old certificate cannot be revoked.",
        repair: &Repair::Reissue(Reissue::WithoutGroup(MASTERS)),
        in_store: StoreRepair::Same,
        hides: &[&IDENTITY_WRONG],
        cis: &[cis::NO_MASTERS],
    }
    CERT_REVOKED = "cert-revoked", Error, check revoked {
        cause: "A certificate in use is in a CRL.",
        symptom: "etcd closes the connection",
        fix: "Issue a new certificate.",
        logs: &[log("certificate serial … revoked")],
        repair: &Repair::replace_file("a newly issued certificate"),
    }
}

const BOTH_USAGES: Repair = Repair::Reissue(Reissue::WithUsages(Usages {
    server: true,
    client: true,
}));

/// `checkChainForKeyUsage` in Go's crypto/x509/verify.go.
fn usage(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(&cluster.plan_faults, |cause| match cause {
        PlanFault::Usages(wanted) => Some(format!("must have the usage {wanted}")),
        _ => None,
    });
    report.faults(&cluster.topology.trust_faults, |cause| match cause {
        TrustFault::Leaf(why @ ChainFault::UnhandledCriticalExtension { .. }) => {
            Some(format!("is refused: {why}"))
        }
        TrustFault::IssuerForbidsUsage(ca) => Some(format!(
            "is issued by {}, whose own usages forbid this use",
            quoted(&ca.to_string())
        )),
        _ => None,
    });
    serving_usages(cluster, report);
    for (_, client, pair) in presented(cluster).filter(|(.., pair)| !pair.leaf.allows_client()) {
        let what = match pair.leaf.allows_server() {
            true => "is a serving certificate",
            false => "lacks the client usage",
        };
        let who = client.program.map_or("a client", |one| one.id.as_str());
        let repair = match client.identified_as().and_then(|one| one.identity.as_ref()) {
            Some(identity) => {
                let mut subject = identity.common_name.replace("{node}", "NAME");
                subject.extend(identity.group.iter().map(|group| format!(", O={group}")));
                Repair::UseFile(format!("a client certificate for CN={subject}").into())
            }
            None if client.service() == Service::EtcdPeer => BOTH_USAGES,
            None => Repair::use_file("a certificate with the client usage"),
        };
        let problem = format!("{what}, and {who} presents it as a client");
        let symptom = refusal_symptom(client.service());
        report.add(pair, problem).repair(repair).symptom(symptom);
    }
}

fn serving_usages(cluster: &Cluster<'_>, report: &mut Report) {
    let named = with_nodes(cluster.nodes, |facts| {
        let servers = facts.servers.iter();
        servers.flat_map(|server| {
            server
                .named_pairs
                .iter()
                .map(move |one| (server, &one.pair))
        })
    });
    for (node, (server, pair)) in with_nodes(cluster.nodes, NodeFacts::served).chain(named) {
        // etcd's gRPC gateway dials the server with its own pair (`serve` in server/embed/serve.go).
        let (program, gateway) = (server.program, &server.spec.gateway_certificate);
        let mut configs = node.facts.configs.iter();
        let dials_itself = gateway.is_some() && configs.all(|one| one.optional(gateway).is_none());
        if !pair.leaf.allows_server() {
            let problem = format!("lacks the server usage, and {program} serves it");
            let repair = Repair::use_file("a certificate with the server usage");
            report.add(pair, problem).repair(repair);
        } else if !pair.leaf.allows_client() && dials_itself {
            let problem = format!("lacks the client usage, which {program}'s HTTP gateway needs");
            let raised = report.add(pair, problem).warning().repair(BOTH_USAGES);
            raised.symptom("requests to its HTTP API fail, although gRPC clients still work");
        }
    }
}

fn too_strong(cluster: &Cluster<'_>, report: &mut Report) {
    let is_decisive = authorizes_by_subject(cluster);
    let of_api = presented(cluster).filter(|(_, client, _)| client.service() == Service::Api);
    for (node, client, pair) in of_api.filter(|(.., pair)| is_master(pair)) {
        match client.identified_as() {
            Some(program) if pair.leaf.allows_client() => {
                let on_workers = program.identity.iter().any(|identity| identity.on_workers);
                let problem = format!("puts {program} in {MASTERS}");
                report
                    .add(pair, problem)
                    .error_if(is_decisive && on_workers);
            }
            None if node.has_role(Role::Worker) && !node.has_role(Role::ControlPlane) => {
                let raised = report.add(pair, format!("is in {MASTERS}, and is on a worker"));
                raised.warning().repair(Repair::DeleteSecret("the CA"));
            }
            _ => {}
        }
    }
}

/// etcd matches the serial alone (`checkCRL` in client/pkg/transport/listener_tls.go).
fn revoked<'a>(cluster: &Cluster<'a>, report: &mut Report) {
    report.faults(&cluster.plan_faults, |cause| {
        matches!(cause, PlanFault::Revoked).then(|| "is revoked".into())
    });
    let crl_of = |server: &'a Server| Some((server.service(), server.crl.as_ref()?.crl.as_ref()?));
    let crls: Vec<_> = cluster.servers().filter_map(crl_of).collect();
    for (_, client, pair) in presented(cluster) {
        let mut own = crls.iter().filter(|(of, _)| *of == client.service());
        if own.any(|(_, crl)| crl.revokes(pair.leaf.serial())) {
            report.add(pair, "is revoked");
        }
    }
}
