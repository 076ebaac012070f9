//! The ConfigMaps that hold CAs or the endpoint.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use zeroize::Zeroizing;

use super::{pods, written_at};
use crate::authority::{Authorities, Ca};
use crate::deploy::poll;
use crate::error::{Error, Result};
use crate::formats::yaml_edit::{Document, Node};
use crate::identity::CaName;
use crate::inventory::Cluster;
use crate::kube::{Client, Failure, name_of, text};
use crate::x509::{Certificate, Material, bundle_pem, certificates_in};

const CLUSTER_INFO: &str = "/api/v1/namespaces/kube-public/configmaps/cluster-info";
const SYSTEM: &str = "/api/v1/namespaces/kube-system/configmaps";

/// A ConfigMap that is behind one CA.
pub struct Stale {
    pub name: String,
    pub ca: CaName,
    pub certificate: Certificate,
    /// Otherwise it lacks the certificate.
    pub is_retired: bool,
}

/// Every ConfigMap that has a retired CA, or has one of a CA's trusted certificates and not the other.
pub fn stale(api: &Client, authorities: &Authorities) -> Result<Vec<Stale>, Failure> {
    let is_trusted = |one: &Certificate| authorities.cas().any(|ca| has_key(ca.trusted(), one));
    let found = api.list("/api/v1/configmaps", |map| {
        let values = ["data", "binaryData"]
            .into_iter()
            .filter_map(|key| map[key].as_object())
            .flatten();
        let held =
            Vec::from_iter(values.flat_map(|(_, value)| certificates_in(text(value).as_bytes())));
        // One certificate may serve as several CAs, and then counts as the cluster's.
        let owner = |one| {
            authorities
                .ca(&CaName::CLUSTER)
                .into_iter()
                .chain(authorities.cas())
                .find(|ca| has_key(ca.history(), one))
        };
        let behind = held.iter().filter_map(|one| {
            let ca = owner(one)?;
            let lacking = || ca.trusted().find(|own| !has_key(&held, own));
            let (certificate, is_retired) = match is_trusted(one) {
                true => (
                    lacking().filter(|_| has_key(ca.trusted(), one))?.clone(),
                    false,
                ),
                false => (one.clone(), true),
            };
            Some(Stale {
                name: name_of(map),
                ca: ca.name.clone(),
                certificate,
                is_retired,
            })
        });
        Some(Vec::from_iter(behind))
    })?;
    Ok(found.into_iter().flatten().collect())
}

/// A CA keeps its key when it is extended.
pub(super) fn has_key<'a>(
    all: impl IntoIterator<Item = &'a Certificate>,
    one: &Certificate,
) -> bool {
    all.into_iter()
        .any(|own| own.public_key() == one.public_key())
}

/// The bootstrap signer signs it again by itself.
pub fn publish_cas(api: &Client, ca: &Ca) -> Result<()> {
    let data = STANDARD.encode(ca.bundle_pem());
    edit_yaml(api, CLUSTER_INFO, "kubeconfig", |text| {
        set_in_clusters(text, "certificate-authority-data", &data)
    })
}

/// API servers only add to this ConfigMap (pkg/controlplane/controller/clusterauthenticationtrust). It is edited and
/// not deleted, so that a program which starts meanwhile finds it.
pub fn drop_retired_cas(api: &Client, authorities: &Authorities, timeout: Duration) -> Result<()> {
    let keys = [
        ("client-ca-file", CaName::CLUSTER),
        ("requestheader-client-ca-file", CaName::FRONT_PROXY),
    ];
    let clean = |map: &mut Value| {
        for (key, ca) in keys
            .iter()
            .filter_map(|(key, name)| Some((*key, authorities.ca(name).ok()?)))
        {
            let held = Material::read(text(&map["data"][key]).as_bytes()).certificates();
            let is_kept =
                |one: &&Certificate| has_key(ca.trusted(), one) || !has_key(&ca.retired, one);
            let mut kept = Vec::from_iter(held.iter().filter(is_kept).cloned());
            if kept.len() < held.len() {
                kept.extend(Vec::from_iter(
                    ca.trusted().filter(|own| !held.contains(own)).cloned(),
                ));
                map["data"][key] = bundle_pem(&kept).into();
            }
        }
    };
    // An API server that still has the CA puts it back at once.
    let path = format!("{SYSTEM}/extension-apiserver-authentication");
    match poll(
        timeout,
        || api.edit(&path, clean),
        |changed| !matches!(changed, Ok(true)),
    )? {
        true => Err(Error::new(
            "an API server keeps putting a retired CA back, so it has not restarted",
        )),
        false => Ok(()),
    }
}

pub fn move_endpoint(api: &Client, cluster: &Cluster, timeout: Duration) -> Result<()> {
    let endpoint = &cluster.endpoint.value;
    let set_server = |text: &str| set_in_clusters(text, "server", &endpoint.url());
    edit_yaml(api, CLUSTER_INFO, "kubeconfig", set_server)?;
    edit_yaml(
        api,
        &format!("{SYSTEM}/kubeadm-config"),
        "ClusterConfiguration",
        |text| {
            let document = Document::parse(text)?;
            document.set(
                &document.root,
                "controlPlaneEndpoint",
                &endpoint.to_string(),
                None,
            )
        },
    )?;
    // With a balancer on each node, kube-proxy dials that one.
    if cluster.local_balancer.is_some() {
        return Ok(());
    }
    let path = format!("{SYSTEM}/kube-proxy");
    edit_yaml(api, &path, "kubeconfig.conf", set_server)?;
    api.get(&path)?.map_or(Ok(()), |map| {
        pods::restart_kube_proxy(api, written_at(&map), timeout)
    })
}

/// Changes the YAML under one key. A ConfigMap that the cluster lacks is left out.
fn edit_yaml(
    api: &Client,
    path: &str,
    key: &str,
    change: impl Fn(&str) -> Option<Zeroizing<String>>,
) -> Result<()> {
    let Some(map) = api.get(path)? else {
        return Ok(());
    };
    if change(text(&map["data"][key])).is_none() {
        return Err(Error::new(format!(
            "{key} in the ConfigMap {} is not as kubeadm writes it, so change it yourself",
            name_of(&map)
        )));
    }
    api.edit(path, |map| {
        if let Some(new) = change(text(&map["data"][key])) {
            map["data"][key] = new.as_str().into();
        }
    })?;
    Ok(())
}

fn set_in_clusters(kubeconfig: &str, key: &str, value: &str) -> Option<Zeroizing<String>> {
    let document = Document::parse(kubeconfig)?;
    let clusters = document.root.get("clusters")?.items().iter();
    let old: Option<Vec<&Node>> = clusters
        .map(|entry| entry.get("cluster")?.get(key))
        .collect();
    document.replace(&Vec::from_iter(
        old?.into_iter().map(|node| (node, value.to_owned().into())),
    ))
}
