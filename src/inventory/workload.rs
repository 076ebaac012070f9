//! A certificate that belongs to no node.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::lists::distinct;
use crate::address::{DnsName, San};
use crate::error::Result;
use crate::identity::{CaName, Usage, Usages};
use crate::lifetime::Lifetime;
use crate::location::{Located, Location};
use crate::object_name::{Namespace, SecretName, ServiceName};
use crate::principal::WorkloadName;

// The comments on the fields appear in the JSON Schema and in kpki-inventory(5).
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    /// The name of its Secret.
    name: SecretName,
    #[serde(rename = "@name", skip_serializing)]
    #[schemars(skip)]
    pub at: Location,
    /// The namespace of its Secret and its Services.
    namespace: Namespace,
    /// The Services that lead to it. Each gives the names SERVICE, SERVICE.NAMESPACE,
    /// SERVICE.NAMESPACE.svc, and the last with the cluster's DNS domain.
    #[serde(default)]
    services: Vec<Located<ServiceName>>,
    /// More names and addresses.
    #[serde(default, rename = "extraSANs")]
    pub extra_sans: Vec<Located<San>>,
    /// The CA that signs it: cluster, etcd, or one from kpki ca add. Default: workloads, which no
    /// node trusts and which is made at its first use.
    pub ca: Option<Located<CaName>>,
    /// server, client or both. Default: server.
    #[serde(default)]
    usages: Vec<Usage>,
    /// Default: cluster.validity.
    pub validity: Option<Lifetime>,
    /// The names of its Services, once the inventory is validated.
    #[serde(skip)]
    pub service_sans: Vec<Located<San>>,
}

impl Workload {
    pub fn name(&self) -> WorkloadName {
        WorkloadName::new(&self.namespace, &self.name)
    }

    pub fn ca(&self) -> CaName {
        (self.ca.as_ref()).map_or(CaName::WORKLOADS, |ca| ca.value.clone())
    }

    pub fn usages(&self) -> Usages {
        match &self.usages[..] {
            [] => Usages::of(&[Usage::Server]),
            listed => Usages::of(listed),
        }
    }

    pub(super) fn sans(&self) -> impl Iterator<Item = &Located<San>> {
        self.service_sans.iter().chain(&self.extra_sans)
    }

    fn complete(&mut self, domain: &DnsName) -> Result<()> {
        let mut sans = Vec::new();
        for service in &self.services {
            let (name, namespace) = (service.value.as_str(), self.namespace.as_str());
            let names = service_names(name, namespace, domain.as_str());
            let names = names.map_err(|error| service.error(error))?;
            sans.extend(names.into_iter().map(|san| service.with(san)));
        }
        self.service_sans = distinct(sans)?;
        self.extra_sans = distinct(std::mem::take(&mut self.extra_sans))?;
        Ok(())
    }

    fn check(&self) -> Result<()> {
        let (ca, usages) = (self.ca(), self.usages());
        let ca_at = self.ca.as_ref().and_then(|ca| ca.at.as_ref());
        let (at, fault, help) = if usages.server && self.sans().next().is_none() {
            let fault = "has no name that a client could dial";
            (None, fault, "give it services or extraSANs")
        } else if ca == CaName::SERVICE_ACCOUNT {
            let fault = "names service-account, which is a key pair and not a CA";
            (ca_at, fault, "leave ca out, or name a CA")
        } else if usages.client && ca == CaName::FRONT_PROXY {
            let fault = "would be a client of the front-proxy CA, and so could act as any user where --requestheader-allowed-names is empty";
            (ca_at, fault, "leave ca out")
        } else {
            return Ok(());
        };
        let cause = format!("workload {} {fault}", self.name());
        Err(at.unwrap_or(&self.at).error(cause).help(help))
    }
}

pub(super) fn validate(workloads: &mut [Workload], domain: &DnsName) -> Result<()> {
    let mut seen = HashMap::new();
    for workload in workloads {
        workload.complete(domain)?;
        workload.check()?;
        let (name, at) = (workload.name(), &workload.at);
        if let Some(first) = seen.insert(name.clone(), at.clone()) {
            return Err(at.error(format!("workload {name} is already listed at {first}")));
        }
    }
    Ok(())
}

/// The names by which pods reach a Service, shortest first.
pub(super) fn service_names(service: &str, namespace: &str, domain: &str) -> Result<Vec<San>> {
    let labels = [service, namespace, "svc", domain];
    (1..=4).map(|n| labels[..n].join(".").parse()).collect()
}
