//! Pods, which may read the cluster's CA and their Secrets only as they start.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use serde_json::{Value, json};
use time::OffsetDateTime;

use super::written_at;
use crate::address::DnsName;
use crate::authority::Ca;
use crate::deploy::poll;
use crate::error::{Error, Result};
use crate::kube::{Client, Failure, items, name_of, text, time_of};
use crate::principal::WorkloadName;
use crate::wording::{listed, shown, timestamp};
use crate::x509::Material;

const ROOT_CA: &str = "kube-root-ca.crt";
const WORKLOADS: [&str; 4] = ["ReplicaSet", "Deployment", "StatefulSet", "DaemonSet"];
const RUNNING: &str = "/api/v1/pods?fieldSelector=status.phase%3DRunning";
/// As `kubectl rollout restart` sets it.
const RESTARTED_AT: &str = "kubectl.kubernetes.io/restartedAt";
/// The kubelet updates a pod's volumes once a minute, and may take half as long again.
pub const VOLUME_DELAY: time::Duration = time::Duration::seconds(90);

struct Pod {
    name: String,
    /// When the file that it mounts changed.
    since: OffsetDateTime,
    /// The API path of its controller, if that is of the group `apps`.
    owner: Option<String>,
}

/// Waits until every namespace has the CA, and gives what is left for a person.
pub fn follow_ca(
    api: &Client,
    ca: &Ca,
    restarts_workloads: bool,
    timeout: Duration,
) -> Result<Option<String>> {
    let published = poll(timeout, || published(api, ca), Result::is_ok)?;
    let since = |pod: &Value| {
        let mounts_ca = volume_sources(pod).any(|source| source["configMap"]["name"] == ROOT_CA);
        let since = published.get(text(&pod["metadata"]["namespace"]));
        since.copied().filter(|_| mounts_ca)
    };
    let left = replace(
        api,
        &|| started_before(api, RUNNING, &since),
        restarts_workloads,
        timeout,
    )?;
    Ok(left.map(|left| {
        format!("These pods started before the new CA, so restart those that call the API: {left}")
    }))
}

/// Gives what is left for a person, about the pods that started before their Secret changed.
pub fn follow_secret(
    api: &Client,
    (name, changed): (&WorkloadName, OffsetDateTime),
    restarts_workloads: bool,
    timeout: Duration,
) -> Result<Option<String>> {
    let running = RUNNING.replace("/pods", &format!("/namespaces/{}/pods", name.namespace()));
    let since = |pod: &Value| uses_secret(pod, name).then_some(changed);
    let left = replace(
        api,
        &|| started_before(api, &running, &since),
        restarts_workloads,
        timeout,
    )?;
    Ok(left.map(|left| format!("These pods started before the Secret {name} changed, so restart those that do not reload their files: {left}")))
}

pub fn using_secret(api: &Client, name: &WorkloadName) -> Result<Vec<String>, Failure> {
    let pods = format!("/api/v1/namespaces/{}/pods", name.namespace());
    api.list(&pods, |pod| uses_secret(pod, name).then(|| name_of(pod)))
}

fn volume_sources(pod: &Value) -> impl Iterator<Item = &Value> {
    let volumes = items(&pod["spec"]["volumes"]);
    volumes.flat_map(|volume| items(&volume["projected"]["sources"]).chain([volume]))
}

/// The pod must be of the Secret's namespace.
fn uses_secret(pod: &Value, name: &WorkloadName) -> bool {
    let mounted =
        volume_sources(pod).flat_map(|it| [&it["secret"]["secretName"], &it["secret"]["name"]]);
    let containers = items(&pod["spec"]["containers"]).chain(items(&pod["spec"]["initContainers"]));
    let in_variables = containers.flat_map(|container| {
        let single = items(&container["env"]).map(|it| &it["valueFrom"]["secretKeyRef"]["name"]);
        single.chain(items(&container["envFrom"]).map(|it| &it["secretRef"]["name"]))
    });
    mounted
        .chain(in_variables)
        .any(|used| used == name.secret())
}

/// Restarts the pods that `find` gives, if it may. Returns the names of those that are left, with advice.
fn replace(
    api: &Client,
    find: &dyn Fn() -> Result<Vec<Pod>, Failure>,
    restarts_workloads: bool,
    timeout: Duration,
) -> Result<Option<String>> {
    let mut pods = find()?;
    if restarts_workloads && !pods.is_empty() {
        let mut restarted = BTreeMap::new();
        for (owner, pod) in pods
            .iter()
            .filter_map(|pod| Some((pod.owner.clone()?, pod)))
        {
            if !restarted.contains_key(&owner) {
                restarted.insert(owner.clone(), restart(api, &owner, pod.since)?);
            }
        }
        let is_replaced = |pod: &Pod| {
            pod.owner
                .as_ref()
                .is_some_and(|owner| restarted.get(owner) == Some(&true))
        };
        pods = poll(timeout, find, |pods| {
            !pods.iter().flatten().any(is_replaced)
        })?;
        let awaited = listed(
            pods.iter()
                .filter(|pod| is_replaced(pod))
                .map(|pod| &pod.name),
        );
        if !awaited.is_empty() {
            return Err(
                Error::new(format!("the rollouts have not yet replaced {awaited}"))
                    .help("run this again, or with a longer --timeout"),
            );
        }
    }
    let advice = match restarts_workloads {
        true => "They have no controller that replaces them in a rollout",
        false => "--restart-workloads does that for Deployments, StatefulSets and DaemonSets",
    };
    let names = Vec::from_iter(pods.iter().map(|pod| pod.name.as_str())).join(", ");
    Ok((!pods.is_empty()).then(|| format!("{names}. {advice}.")))
}

/// When each namespace's ConfigMap was last written, once all of them have the CA.
fn published(api: &Client, ca: &Ca) -> Result<HashMap<String, OffsetDateTime>> {
    let maps = api.list(
        &format!("/api/v1/configmaps?fieldSelector=metadata.name%3D{ROOT_CA}"),
        |map| {
            let (metadata, held) = (
                &map["metadata"],
                Material::read(text(&map["data"]["ca.crt"]).as_bytes()).certificates(),
            );
            let written = written_at(map);
            let has_all = ca.trusted().all(|own| held.contains(own));
            metadata["deletionTimestamp"]
                .is_null()
                .then(|| (text(&metadata["namespace"]).to_owned(), written, has_all))
        },
    )?;
    match listed(
        maps.iter()
            .filter(|(.., has_all)| !has_all)
            .map(|(namespace, ..)| shown(namespace)),
    ) {
        behind if behind.is_empty() => Ok(maps
            .into_iter()
            .map(|(namespace, time, _)| (namespace, time))
            .collect()),
        behind => Err(Error::new(format!(
            "the controller manager has not put the new CA into {ROOT_CA} in these namespaces: {behind}"
        ))),
    }
}

/// `since` gives the time at which a file of a pod changed, if any did.
fn started_before(
    api: &Client,
    pods: &str,
    since: &dyn Fn(&Value) -> Option<OffsetDateTime>,
) -> Result<Vec<Pod>, Failure> {
    api.list(pods, |pod| {
        let (metadata, since) = (&pod["metadata"], since(pod)?);
        let statuses = ["containerStatuses", "initContainerStatuses"]
            .into_iter()
            .flat_map(|key| items(&pod["status"][key]));
        let oldest = statuses
            .filter_map(|status| time_of(&status["state"]["running"]["startedAt"]))
            .min()?;
        let is_old =
            time_of(&metadata["creationTimestamp"])? <= since && oldest <= since + VOLUME_DELAY;
        is_old.then(|| Pod {
            name: name_of(pod),
            since,
            owner: controller_of(pod),
        })
    })
}

fn controller_of(object: &Value) -> Option<String> {
    let metadata = &object["metadata"];
    let owner = items(&metadata["ownerReferences"])
        .find(|owner| owner["controller"] == true && owner["apiVersion"] == "apps/v1")?;
    // The API server checks neither the kind nor the name of an owner.
    let kind = WORKLOADS
        .into_iter()
        .find(|kind| owner["kind"] == *kind)?
        .to_lowercase();
    let (namespace, name) = (
        text(&metadata["namespace"]),
        text(&owner["name"]).parse::<DnsName>().ok()?,
    );
    Some(format!(
        "/apis/apps/v1/namespaces/{namespace}/{kind}s/{name}"
    ))
}

/// Begins a rollout, unless one began after `since`. Returns whether the controller replaces its pods by itself.
fn restart(api: &Client, path: &str, since: OffsetDateTime) -> Result<bool, Failure> {
    let Some(workload) = api.get(path)? else {
        return Ok(false);
    };
    let spec = &workload["spec"];
    if workload["kind"] == "ReplicaSet" {
        let deployment = controller_of(&workload)
            .filter(|owner| owner.rsplit('/').nth(1) == Some("deployments"));
        return deployment.map_or(Ok(false), |path| restart(api, &path, since));
    }
    if spec["updateStrategy"]["type"] == "OnDelete" || spec["paused"] == true {
        return Ok(false);
    }
    if time_of(&spec["template"]["metadata"]["annotations"][RESTARTED_AT])
        .is_none_or(|time| time <= since)
    {
        // Times have whole seconds, and a pod of the same second would count as old.
        std::thread::sleep(
            (since + time::Duration::SECOND - OffsetDateTime::now_utc())
                .clamp(time::Duration::ZERO, time::Duration::SECOND)
                .unsigned_abs(),
        );
        let now = timestamp(OffsetDateTime::now_utc().max(since + time::Duration::SECOND));
        api.patch(
            path,
            &json!({"spec": {"template": {"metadata": {"annotations": {RESTARTED_AT: now}}}}}),
        )?;
    }
    Ok(true)
}

/// `since` is when its ConfigMap was changed.
pub fn restart_kube_proxy(api: &Client, since: OffsetDateTime, timeout: Duration) -> Result<()> {
    const PATH: &str = "/apis/apps/v1/namespaces/kube-system/daemonsets/kube-proxy";
    let is_rolled_out = |set: &Value| {
        let count = |key: &str| set["status"][key].as_u64().unwrap_or(0);
        set["status"]["observedGeneration"] == set["metadata"]["generation"]
            && count("updatedNumberScheduled").min(count("numberAvailable"))
                >= count("desiredNumberScheduled")
    };
    let is_done = || Ok::<_, Failure>(api.get(PATH)?.is_none_or(|set| is_rolled_out(&set)));
    restart(api, PATH, since)?;
    match poll(timeout, is_done, |result| !matches!(result, Ok(false)))? {
        true => Ok(()),
        false => Err(Error::new(format!(
            "the DaemonSet kube-proxy was not rolled out within {} s, as happens while a node is NotReady",
            timeout.as_secs()
        ))),
    }
}

/// Nothing shows whether one watches the ConfigMap with the CAs, so they are named for a person.
pub fn extension_api_servers(api: &Client) -> Result<Option<String>> {
    let mut services = api.list("/apis/apiregistration.k8s.io/v1/apiservices", |one| {
        let service = &one["spec"]["service"];
        Some(shown(&format!(
            "{}/{}",
            service["namespace"].as_str()?,
            text(&service["name"])
        )))
    })?;
    services.sort();
    services.dedup();
    Ok((!services.is_empty()).then(|| format!("Restart each of these extension API servers unless it watches the ConfigMap extension-apiserver-authentication: {}. Any that is built on a current k8s.io/apiserver watches it.", listed(services))))
}

/// Of the pods with these UIDs. One that the API no longer has goes by its UID.
pub fn names(api: &Client, uids: &[String]) -> Result<Vec<String>, Failure> {
    let named = api.list("/api/v1/pods", |pod| {
        let uid = uids.iter().find(|uid| pod["metadata"]["uid"] == **uid)?;
        Some((uid, name_of(pod)))
    })?;
    let mut named: HashMap<_, _> = named.into_iter().collect();
    Ok(uids
        .iter()
        .map(|uid| named.remove(uid).unwrap_or_else(|| shown(uid)))
        .collect())
}
