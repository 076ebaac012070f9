//! The CAs that the cluster publishes, against those that the API server serves with and asks for.

use itertools::Itertools;
use serde_json::Value;

use super::anonymous::Anonymous;
use super::connection::Connection;
use super::pem::certificates;
use super::reader::{Reader, Resource, Scope};
use crate::finding::Finding;
use crate::finding::probe::CONFIGMAP_STALE;
use crate::formats::kubeconfig::{Kubeconfig, Source};
use crate::kube::{name_of, text};
use crate::paths::NodePath;
use crate::probe::clock::Clock;
use crate::probe::tls::{Greeting, greet};
use crate::runbook::publish_cas;
use crate::wording::{listed, quoted};
use crate::x509::{Certificate, Chain, Name};

const ROOT_CAS: Resource = Resource {
    noun: "ConfigMap",
    group: "/api/v1",
    plural: "configmaps",
    scope: Scope::Named("kube-root-ca.crt"),
};

pub fn check(
    reader: &mut Reader<'_>,
    connection: &Connection<'_>,
    anonymous: &Anonymous,
    clock: Clock,
) -> Vec<Finding> {
    let (served, mut findings) = (Served::of(connection, clock), Vec::new());
    // kubeadm gives the right to read it to system:anonymous alone.
    let info = reader.config_map("kube-public", "cluster-info", anonymous.api.as_ref());
    findings.extend(info.iter().flat_map(|map| served.check_cluster_info(map)));
    reader.each(&ROOT_CAS, |map| findings.extend(served.check_root_ca(map)));
    let extension = reader.config_map("kube-system", "extension-apiserver-authentication", None);
    findings.extend(
        extension
            .iter()
            .flat_map(|map| served.check_client_cas(map)),
    );
    findings
}

struct Served {
    /// For the dialed name, and for clients that dial an address, which may get another certificate.
    greetings: Vec<Greeting>,
    clock: Clock,
}

impl Served {
    fn of(connection: &Connection<'_>, clock: Clock) -> Self {
        let mut greetings = Vec::from_iter(connection.server.greeting.clone());
        if !greetings.is_empty() {
            greetings.extend(greet(&connection.server.endpoint, None, connection.timeout));
        }
        Self { greetings, clock }
    }

    /// A proxy may ask for a certificate and name no CA, which says nothing of whom the API server trusts.
    fn client_cas(&self) -> Option<&[Name]> {
        let mut named = self
            .greetings
            .iter()
            .filter_map(|it| it.client_cas.as_deref());
        named.find(|cas| !cas.is_empty())
    }

    fn path_to(&self, cas: &[Certificate]) -> Option<Chain> {
        let mut paths = self
            .greetings
            .iter()
            .map(|it| it.path_to(cas, self.clock.now));
        paths.find(|path| path.root().is_some())
    }

    /// A server that asks for no client certificate is usually a proxy, whose certificate says little about the cluster's.
    fn stale(&self, map: &Value, problem: String, symptom: &str, fix: &str) -> Finding {
        let mut finding = Finding::new(&CONFIGMAP_STALE, label_of(map), problem).fix(fix);
        finding.symptom = Some(symptom.to_owned());
        match self.client_cas() {
            Some(_) => finding,
            None => finding.into_warning(),
        }
    }

    /// A bundle with which clients verify the API server.
    fn check_bundle(
        &self,
        map: &Value,
        cas: &[Certificate],
        symptom: &str,
        fix: &str,
    ) -> Vec<Finding> {
        if let Some(path) = self.path_to(cas) {
            let dates = path
                .root()
                .and_then(|ca| self.clock.check_ca(&label_of(map), "contains", ca));
            return Vec::from_iter(dates);
        }
        let Some(greeting) = self.greetings.last() else {
            return Vec::new();
        };
        let issuer = quoted(&greeting.leaf.issuer().to_string());
        let problem = if cas.is_empty() {
            "contains no CA certificate".to_owned()
        } else if greeting.path_to(cas, self.clock.now).met_namesake() {
            format!("does not verify the API server: its CA has the name {issuer}, and another key")
        } else {
            let held = listed(cas.iter().map(Certificate::quoted_subject));
            format!(
                "does not verify the API server: it contains {held}, and the server's certificate is from {issuer}"
            )
        };
        vec![self.stale(map, problem, symptom, fix)]
    }

    fn check_cluster_info(&self, map: &Value) -> Vec<Finding> {
        let config = Kubeconfig::read(text(&map["data"]["kubeconfig"]));
        let clusters = config.cluster.into_iter().chain(config.other_clusters);
        let cas = Vec::from_iter(clusters.flat_map(|cluster| match cluster.ca {
            Some(Source::Data { bytes, .. }) => certificates(&bytes),
            _ => Vec::new(),
        }));
        let folder = NodePath::kubernetes();
        let kubectl = format!("kubectl --kubeconfig {folder}/admin.conf");
        let command = publish_cas(&kubectl, &format!("{folder}/pki/ca.crt"));
        let fix = &format!("On a control-plane node, publish the present CA with: {command}");
        let mut findings = self.check_bundle(map, &cas, "kubeadm join fails", fix);
        if let Some(path) = self.path_to(&cas) {
            let is_used = |ca: &&Certificate| {
                let signs = |one: &Certificate| {
                    one.public_key() != ca.public_key()
                        && one.issuer() == ca.subject()
                        && !one.is_self_signed()
                };
                path.path
                    .iter()
                    .any(|one| one.public_key() == ca.public_key())
                    || path.issuers().iter().any(signs)
            };
            findings.extend(cas.iter().filter(|ca| !is_used(ca)).map(|ca| {
                let problem = format!(
                    "also contains {}, which did not issue the API server's certificate",
                    with_fingerprint(ca)
                );
                let symptom =
                    "unless a CA rotation is under way, each node that joins trusts a retired CA";
                self.stale(map, problem, symptom, fix).into_warning()
            }));
        }
        findings
    }

    fn check_root_ca(&self, map: &Value) -> Vec<Finding> {
        let cas = certificates(text(&map["data"]["ca.crt"]).as_bytes());
        let fix = "Put the cluster's present CA into the controller manager's --root-ca-file, and restart the controller manager.";
        self.check_bundle(
            map,
            &cas,
            "pods in that namespace refuse the API server",
            fix,
        )
    }

    /// API servers add the CAs that they ask for, and drop one only when it expires (pkg/controlplane/controller/clusterauthenticationtrust).
    fn check_client_cas(&self, map: &Value) -> Vec<Finding> {
        let Some(asked) = self.client_cas() else {
            return Vec::new();
        };
        let keys = ["client-ca-file", "requestheader-client-ca-file"].into_iter();
        let held = keys.flat_map(|key| certificates(text(&map["data"][key]).as_bytes()));
        let held = held.unique_by(|ca| (ca.subject().clone(), ca.public_key().fingerprint()));
        let held = held.into_group_map_by(|ca| ca.subject().clone());
        let fix = "Once every API server has restarted with the present CAs, run kubectl --namespace kube-system delete configmap extension-apiserver-authentication. They write it again.";
        let mut findings = Vec::new();
        for name in asked
            .iter()
            .unique()
            .filter(|name| !held.contains_key(name))
        {
            let problem = format!(
                "lacks the CA {}, which the API server trusts for clients",
                quoted(&name.to_string())
            );
            findings.push(self.stale(
                map,
                problem,
                "extension API servers, such as metrics-server, refuse that CA's clients",
                fix,
            ));
        }
        for (name, cas) in held.iter().sorted_by_key(|(name, _)| name.der()) {
            let shown = quoted(&name.to_string());
            let problem = match asked.iter().filter(|own| *own == name).count() {
                0 => format!("contains the CA {shown}, which the API server does not trust"),
                count if count < cas.len() => format!(
                    "contains {} CAs named {shown}, and the API server trusts only {count}",
                    cas.len()
                ),
                _ if self.is_namesake(name, cas) => format!(
                    "contains a CA named {shown} whose key differs from the one that issued the API server's certificate"
                ),
                _ => continue,
            };
            let symptom = "extension API servers, the scheduler and the controller manager accept the certificates of a retired CA";
            findings.push(self.stale(map, problem, symptom, fix).into_warning());
        }
        findings
    }

    fn is_namesake(&self, name: &Name, cas: &[Certificate]) -> bool {
        let mut served = self.greetings.iter().flat_map(Greeting::chain);
        served.any(|one| one.issuer() == name) && self.path_to(cas).is_none()
    }
}

fn label_of(map: &Value) -> String {
    format!("the ConfigMap {}", name_of(map))
}

/// Old and new CAs often have one name.
fn with_fingerprint(ca: &Certificate) -> String {
    format!("{} (SHA-256 {})", ca.quoted_subject(), ca.fingerprint())
}

#[cfg(any(fuzzing, test))]
pub fn fuzz(map: &Value, clock: Clock) {
    let greetings = Vec::new();
    let served = Served { greetings, clock };
    served.check_cluster_info(map);
    served.check_root_ca(map);
}
