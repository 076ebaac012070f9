//! The objects through which the API server calls a workload, and the CAs that they have it trust.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::config_maps::has_key;
use crate::address::Endpoint;
use crate::authority::Ca;
use crate::deploy::goal::WorkloadGoal;
use crate::error::{Error, Result};
use crate::kube::callers::{ClientConfig, KINDS, Kind, client_configs};
use crate::kube::{Client, Failure, decoded, text};
use crate::wording::shown;
use crate::x509::{Certificate, Material, bundle_pem};

/// With these annotations, cert-manager's cainjector and OpenShift's service CA overwrite the `caBundle`.
const INJECTORS: [&str; 4] = [
    "cert-manager.io/inject-ca-from",
    "cert-manager.io/inject-ca-from-secret",
    "cert-manager.io/inject-apiserver-ca",
    "service.beta.openshift.io/inject-cabundle",
];

/// An object that makes the API server call a Service or a URL.
pub struct Caller {
    /// `the APIService v1beta1.metrics.k8s.io`.
    pub title: String,
    path: String,
    object: Value,
}

/// A workload, and the CA that signs it.
#[derive(Clone, Copy)]
pub struct Callee<'a> {
    pub workload: &'a WorkloadGoal,
    pub ca: &'a Ca,
}

pub fn callers(api: &Client) -> Result<Vec<Caller>, Failure> {
    let mut callers = Vec::new();
    for Kind {
        name: kind,
        group,
        plural,
    } in KINDS
    {
        let list = format!("{group}/{plural}");
        callers.extend(api.list(&list, |object| {
            let name = text(&object["metadata"]["name"]);
            (!client_configs(object).is_empty()).then(|| Caller {
                title: format!("the {kind} {}", shown(name)),
                path: format!("{list}/{name}"),
                object: object.clone(),
            })
        })?);
    }
    Ok(callers)
}

fn bundle_of(config: &ClientConfig<'_>) -> Vec<Certificate> {
    Material::read(&decoded(&config.fields["caBundle"])).certificates()
}

impl Callee<'_> {
    /// A URL may lead to a proxy with a certificate of its own, so it counts only once it has been given this CA.
    fn is_called_by(self, config: &ClientConfig<'_>) -> bool {
        let certificate = &self.workload.certificate;
        let url = text(&config.fields["url"]).parse::<http::Uri>().ok();
        let host = url.and_then(|url| Endpoint::parse(url.authority()?.as_str(), 443).ok());
        certificate.allows_server()
            && match host {
                None => config
                    .service_host()
                    .is_some_and(|it| certificate.covers(&it)),
                Some(Endpoint { host, .. }) => {
                    certificate.covers_san(&host)
                        && bundle_of(config).iter().any(|it| self.is_own(it))
                }
            }
    }

    fn is_own(self, certificate: &Certificate) -> bool {
        has_key(self.ca.history(), certificate)
    }

    /// `None` if the bundle is right. Other CAs stay in it, since a pod may still serve a certificate from one.
    fn new_bundle(self, config: &ClientConfig<'_>) -> Option<String> {
        // The API server refuses an APIService that has both.
        if !self.is_called_by(config) || config.skips_verification() {
            return None;
        }
        let (own, others): (Vec<_>, Vec<_>) =
            (bundle_of(config).into_iter()).partition(|it| self.is_own(it));
        let trusted = Vec::from_iter(self.ca.trusted().cloned());
        let is_right =
            own.iter().all(|it| trusted.contains(it)) && trusted.iter().all(|it| own.contains(it));
        (!is_right).then(|| STANDARD.encode(bundle_pem(&[trusted, others].concat())))
    }
}

impl Caller {
    /// Whether it calls the workload, and lacks a trusted CA or has a retired one.
    pub fn is_stale(&self, callee: Callee<'_>) -> bool {
        client_configs(&self.object)
            .iter()
            .any(|it| callee.new_bundle(it).is_some())
    }

    /// Whether it calls the workload, and accepts any certificate.
    pub fn is_insecure(&self, callee: Callee<'_>) -> bool {
        client_configs(&self.object)
            .iter()
            .any(|it| callee.is_called_by(it) && it.skips_verification())
    }

    /// Refuses one whose `caBundle` another controller would put back. One that copies the workload's Secret does no harm.
    pub fn check_injector(&self, callee: Callee<'_>) -> Result<()> {
        let annotations = &self.object["metadata"]["annotations"];
        let is_foreign = |key: &&str| {
            let value = annotations[*key].as_str();
            value.is_some_and(|value| {
                value != "false" && (*key, value) != (INJECTORS[1], callee.workload.name.as_str())
            })
        };
        INJECTORS
            .into_iter()
            .find(is_foreign)
            .map_or(Ok(()), |key| {
                let cause = format!("another controller sets the caBundle of {}", self.title);
                Err(Error::new(cause).help(format!("remove its annotation {key}")))
            })
    }

    pub fn update(&self, api: &Client, callee: Callee<'_>) -> Result<()> {
        let edited = api.edit(&self.path, |object| {
            let configs = client_configs(object).into_iter();
            let changes = configs.filter_map(|it| Some((callee.new_bundle(&it)?, it.pointer)));
            for (bundle, pointer) in Vec::from_iter(changes) {
                if let Some(config) = object.pointer_mut(&pointer) {
                    config["caBundle"] = bundle.into();
                }
            }
        });
        let refusal = |failure| {
            Error::new(format!(
                "the caBundle of {} could not be set: {failure}",
                self.title
            ))
        };
        edited.map(drop).map_err(refusal)
    }
}
