//! A name for each cluster, which is the same from run to run and on each of its nodes.

use std::path::Path;

use itertools::Itertools;

use super::ties::leading_cas;
use crate::formats::kubeconfig::Kubeconfig;
use crate::host::Host;
use crate::project::State;
use crate::store::Store;
use crate::topology::CheckedNode;

/// No two are equal.
pub fn cluster_names(clusters: &[Vec<CheckedNode<'_>>]) -> Vec<String> {
    let name = |nodes: &Vec<CheckedNode<'_>>| {
        let given = in_store(nodes).or_else(|| nodes.iter().find_map(in_kubeconfig));
        given
            .or_else(|| after_ca(nodes))
            .unwrap_or_else(|| "unknown".into())
    };
    let mut names: Vec<String> = clusters.iter().map(name).collect();
    let counts = names.iter().cloned().counts();
    for (name, nodes) in names.iter_mut().zip(clusters) {
        if let (2.., Some(first)) = (counts[name], nodes.first()) {
            let store = nodes.iter().find_map(|node| node.source.store.as_deref());
            let place = store.map_or_else(|| first.source.given(), Into::into);
            *name = format!("{name}@{}", place.display());
        }
    }
    names
}

fn in_store(nodes: &[CheckedNode<'_>]) -> Option<String> {
    let folder = nodes.iter().find_map(|node| node.source.store.as_deref())?;
    State::load(&Store::open(folder).ok()?).ok()?.cluster
}

/// kpki writes the context USER@CLUSTER on every node. Other tools' names differ from node to node.
fn in_kubeconfig(node: &CheckedNode<'_>) -> Option<String> {
    let files = node.facts.clients.iter().flat_map(|client| &client.ca);
    let mut paths = files.filter(|ca| ca.is_embedded()).map(|ca| &*ca.at.file);
    let mut host = Host::new(node.source);
    host.move_to(node.facts.mount.clone());
    let read = |path: &Path| host.read_local(path)?.ok();
    let path = paths.find(|path| {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let flags = [format!("{stem}.flags"), format!("kube-{stem}.flags")];
        (flags.iter()).any(|name| read(&path.with_file_name(name)).is_some())
    })?;
    let content = read(path)?;
    let text = str::from_utf8(&content.bytes).ok()?;
    Some(
        Kubeconfig::read(text)
            .context?
            .split_once('@')?
            .1
            .to_owned(),
    )
}

/// A name made from the key of its oldest CA, which outlasts a renewal, and a rotation until the old CA is dropped.
fn after_ca(nodes: &[CheckedNode<'_>]) -> Option<String> {
    let all = nodes
        .iter()
        .flat_map(|node| leading_cas(&node.facts).unique());
    let counts = all.counts().into_iter();
    let (ca, _) = counts.min_by_key(|((rank, ca), count)| {
        // One node's wrong CA must not name the cluster.
        (*rank, std::cmp::Reverse(*count), ca.not_before(), ca.der())
    })?;
    Some(format!(
        "ca-{:012x}",
        ca.1.public_key().fingerprint().short() >> 16
    ))
}
