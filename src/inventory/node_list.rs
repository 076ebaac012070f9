//! The output of `kubectl get nodes -o json` or `-o yaml`.

use super::{Draft, Node};
use crate::address::parse_ip;
use crate::error::Result;
use crate::formats::fields::Field;
use crate::formats::yaml::Yaml;
use crate::location::Location;
use crate::principal::Role;

pub fn read(documents: &[Yaml], file: &Location) -> Result<Draft> {
    let mut draft = Draft::default();
    draft.gaps.nodes_only = Some(file.clone());
    for document in documents {
        let document = Field::new(document, "the node list", file);
        for item in document.find(&["items"]).unwrap_or(document).items() {
            if item.find(&["kind"]).is_some_and(|kind| !kind.is("Node")) {
                let help = "give the output of `kubectl get nodes -o json`";
                return Err(item.error("this is not a Node").help(help));
            }
            draft.nodes.push(node(item)?);
        }
    }
    Ok(draft)
}

fn node(item: Field<'_>) -> Result<Node> {
    let name = item.find(&["metadata", "name"]);
    let name = name.ok_or_else(|| item.error("a Node has no metadata.name"))?;
    let mut node = Node::new(name.parse()?, name.at(), Vec::new());
    node.add_roles(labelled_roles(item)?);
    // A node that is not on the control plane is a worker, since it runs a kubelet.
    node.add_roles((!node.has(Role::ControlPlane)).then_some(Role::Worker));
    for address in addresses(item, &["InternalIP", "ExternalIP"]) {
        node.ips.push(address.located(parse_ip)?);
    }
    let names = addresses(item, &["Hostname", "InternalDNS", "ExternalDNS"]);
    for name in names.filter(|name| !name.is("")) {
        node.hostnames.push(name.located(str::parse)?);
    }
    node.remove_repeated_sans();
    Ok(node)
}

/// A Node's addresses of these types, in the order of the types.
fn addresses<'a>(item: Field<'a>, types: &[&str]) -> impl Iterator<Item = Field<'a>> {
    let list = item.find(&["status", "addresses"]);
    types.iter().flat_map(move |wanted| {
        let entries = list.into_iter().flat_map(Field::items);
        entries
            .filter(|entry| entry.find(&["type"]).is_some_and(|kind| kind.is(wanted)))
            .filter_map(|entry| entry.find(&["address"]))
    })
}

fn labelled_roles(item: Field<'_>) -> Result<Vec<Role>> {
    let labels = item.find(&["metadata", "labels"]).map(Field::entries);
    let labels = labels.transpose()?.into_iter().flatten();
    let words = labels.filter_map(|label| match label.key {
        "kubernetes.io/role" => label.yaml.text(),
        _ if label.is("false") => None,
        key => key.strip_prefix("node-role.kubernetes.io/"),
    });
    Ok(words.filter_map(|word| word.parse().ok()).collect())
}
