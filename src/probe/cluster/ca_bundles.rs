//! The caBundles with which the API server verifies webhooks and extension API servers.

use serde_json::Value;
use time::OffsetDateTime;

use super::pem::certificates;
use super::reader::{Reader, Resource, Scope};
use crate::finding::Finding;
use crate::finding::live::{CABUNDLE_EXPIRED, CABUNDLE_MISMATCH, CABUNDLE_UNUSABLE};
use crate::finding::probe::{NOT_VISIBLE, SERVED_NAME_MISSING};
use crate::kube::callers::{ClientConfig, KINDS, Kind, client_configs};
use crate::kube::{decoded, name_of};
use crate::probe::clock::Clock;
use crate::wording::shown;
use crate::x509::{Certificate, ChainFault, ServerFault};

/// Checks each caBundle alone, and returns those that are to be compared with a Secret.
pub fn read(reader: &mut Reader<'_>, clock: Clock, findings: &mut Vec<Finding>) -> Vec<CaBundle> {
    let mut bundles = Vec::new();
    for Kind {
        name: noun,
        group,
        plural,
    } in KINDS
    {
        let resource = Resource {
            noun,
            group,
            plural,
            scope: Scope::Cluster,
        };
        reader.each(&resource, |object| {
            for client in client_configs(object) {
                let bytes = decoded(&client.fields["caBundle"]);
                // For a URL, the system's CAs may well be meant.
                if client.skips_verification()
                    || bytes.is_empty() && client.service_host().is_none()
                {
                    continue;
                }
                let webhook = client
                    .webhook
                    .map(|name| format!("the webhook {} in ", shown(name)));
                let (webhook, name) = (webhook.unwrap_or_default(), name_of(object));
                let label = format!("the caBundle of {webhook}the {noun} {name}");
                let cas = certificates(&bytes);
                findings.extend(check(&label, &bytes, &cas, clock));
                if cas.iter().any(|ca| clock.is_valid(ca)) {
                    bundles.extend(CaBundle::new(label, cas, &client));
                }
            }
        });
    }
    bundles
}

fn check(label: &str, bytes: &[u8], cas: &[Certificate], clock: Clock) -> Option<Finding> {
    let Some(best) = clock.best_of(cas) else {
        let problem = if bytes.is_empty() {
            "is empty"
        } else {
            "contains no certificate in PEM"
        };
        return Some(Finding::new(&CABUNDLE_UNUSABLE, label, problem));
    };
    let dates = clock.check_ca(label, "contains", best)?;
    Some(match clock.is_valid(best) {
        true => dates,
        false => Finding::new(&CABUNDLE_EXPIRED, label, dates.problem),
    })
}

/// A caBundle for a Service, and what the Secrets of that Service's namespace have shown so far.
pub struct CaBundle {
    label: String,
    cas: Vec<Certificate>,
    namespace: String,
    /// The name that the API server verifies.
    host: String,
    verifies_one: bool,
    /// A Secret with that name which it does not verify.
    refuses: Option<(String, ServerFault)>,
    /// A Secret without that name which it does verify.
    misnamed: Option<String>,
}

impl CaBundle {
    fn new(label: String, cas: Vec<Certificate>, client: &ClientConfig<'_>) -> Option<Self> {
        Some(Self {
            label,
            cas,
            namespace: client.namespace().to_owned(),
            host: client.service_host()?,
            verifies_one: false,
            refuses: None,
            misnamed: None,
        })
    }

    pub fn compare(
        &mut self,
        secret: &Value,
        leaf: &Certificate,
        intermediates: &[Certificate],
        now: OffsetDateTime,
    ) {
        if secret["metadata"]["namespace"] != *self.namespace {
            return;
        }
        let mut faults = leaf
            .faults_of_issuers(intermediates, &self.cas, now)
            .into_iter();
        let fault = faults.find(|it| !matches!(it, ServerFault::Chain(ChainFault::NotChecked(..))));
        let usage = (!leaf.allows_server()).then(|| ServerFault::Usage(leaf.clone()));
        match (leaf.covers(&self.host), fault.or(usage)) {
            (true, None) => self.verifies_one = true,
            (true, Some(fault)) => self.refuses = Some((name_of(secret), fault)),
            (false, None) if !leaf.is_ca() => self.misnamed = Some(name_of(secret)),
            (false, _) => {}
        }
    }

    pub fn verdict(&self, has_all_secrets: bool) -> Option<Finding> {
        let (label, host) = (&self.label, shown(&self.host));
        if let Some((secret, fault)) = &self.refuses {
            let problem =
                format!("does not verify the Secret {secret}, which is for {host}: {fault}");
            let finding = Finding::new(&CABUNDLE_MISMATCH, label, problem);
            return Some(if self.verifies_one {
                finding.into_warning()
            } else {
                finding
            });
        }
        match &self.misnamed {
            _ if self.verifies_one => None,
            Some(secret) => {
                let problem = format!("is not valid for {host}, and no other TLS Secret there is");
                let finding = Finding::new(&SERVED_NAME_MISSING, format!("the Secret {secret}"), problem);
                let fix = format!("If that Service serves with this Secret, issue it again with {host} as a SAN.");
                Some(Finding { needed_by: vec![label.clone()], ..finding.fix(fix).into_warning() })
            }
            None => has_all_secrets.then(|| {
                let problem = "has no TLS Secret, so no caBundle was compared with its certificate";
                let fix = "Forward a port to the Service, and give that address to kpki probe with --ca and --server-name.";
                let mut finding = Finding::new(&NOT_VISIBLE, &host, problem).fix(fix);
                finding.symptom = Some("a caBundle that does not verify it goes unnoticed".to_owned());
                Finding { needed_by: vec![label.clone()], ..finding }
            }),
        }
    }
}
