//! The check of `identity-wrong`: whether each client certificate has the subject that its server expects.

use std::collections::HashSet;
use std::iter::once;

use itertools::Itertools;

use super::clients::{
    MASTERS, authorizes_by_subject, has_authorizer, is_master, presented, refusal_symptom,
};
use super::cluster::Cluster;
use super::first_start;
use super::plan_faults::PlanFault;
use super::record::Report;
use crate::catalog::{ApiIdentity, Catalog, Meaning, Program, Service, name_of};
use crate::finding::Reissue;
use crate::scan::{Client, Pair, Server};
use crate::topology::CheckedNode;
use crate::wording::{listed, quoted, shown};

pub fn wrong_subjects(cluster: &Cluster<'_>, report: &mut Report) {
    report.faults(&cluster.plan_faults, |cause| match cause {
        PlanFault::Subject(name) => Some(format!(
            "is for {}, which is not what the inventory gives",
            quoted(&name.to_string())
        )),
        _ => None,
    });
    let expected = Expected::of(cluster);
    for (node, client, pair) in presented(cluster).filter(|(.., pair)| pair.leaf.allows_client()) {
        expected.check_allowed_names(client, pair, report);
        expected.check_allowed_hosts(client, pair, report);
        expected.check_api_identity(node, client, pair, report);
    }
    distro_subjects(cluster, report);
    first_start::check(cluster, report);
}

/// What the cluster's servers expect of their clients' subjects.
struct Expected<'a> {
    cluster: &'a Cluster<'a>,
    /// The servers that accept only certain names or hosts.
    restricted: Vec<&'a Server>,
    authorizes_by_subject: bool,
    has_node_authorizer: bool,
    groups: Vec<&'a str>,
    /// The nodes whose kubelet presents the node's own name.
    self_named: HashSet<&'a str>,
}

impl<'a> Expected<'a> {
    fn of(cluster: &'a Cluster<'a>) -> Self {
        let is_restricted =
            |one: &&Server| !one.allowed_names.is_empty() || !one.allowed_hosts.is_empty();
        let self_named = presented(cluster)
            .filter(|(node, client, pair)| claimed_node(client, pair) == Some(node.name()));
        Self {
            cluster,
            restricted: cluster.servers().filter(is_restricted).collect(),
            authorizes_by_subject: authorizes_by_subject(cluster),
            has_node_authorizer: has_authorizer(cluster, &["Node"]),
            groups: known_groups(cluster.context.catalog),
            self_named: self_named.map(|(node, ..)| node.name()).collect(),
        }
    }

    /// The first server of this client that has such a list, and on it nothing that `matches`.
    fn refusing(
        &self,
        client: &Client,
        list: fn(&Server) -> &[String],
        matches: impl Fn(&String) -> bool,
    ) -> Option<&'a Server> {
        self.restricted.iter().copied().find(|server| {
            let allowed = list(server);
            server.service() == client.service()
                && !allowed.is_empty()
                && !allowed.iter().any(&matches)
        })
    }

    /// Allowed names match the common name exactly (`verifySubject` in k8s.io/apiserver's
    /// pkg/authentication/request/x509/x509.go, and `baseConfig` in etcd's client/pkg/transport/listener.go).
    fn check_allowed_names(&self, client: &Client, pair: &Pair, report: &mut Report) {
        let name = pair.leaf.subject().common_name().unwrap_or_default();
        let Some(server) = self.refusing(client, |it| &it.allowed_names, |one| one == name) else {
            return;
        };
        let allowed = listed(server.allowed_names.iter().map(|name| quoted(name)));
        let problem = format!("is for {}, and only {allowed} is allowed", quoted(name));
        let how = Reissue::WithCommonName(server.allowed_names[0].clone());
        let mut configs = self.cluster.configs_of(&server.program.id).iter();
        let setting = configs
            .find_map(|one| Some(one.reference_to(one.optional(&server.spec.allowed_names)?)));
        let raised = report.add(pair, problem).reissue(how).needed_by(setting);
        raised.symptom(refusal_symptom(server.service()));
    }

    fn check_allowed_hosts(&self, client: &Client, pair: &Pair, report: &mut Report) {
        let is_covered = |host: &String| pair.leaf.covers(host);
        let Some(server) = self.refusing(client, |it| &it.allowed_hosts, is_covered) else {
            return;
        };
        let allowed = listed(server.allowed_hosts.iter().map(|name| quoted(name)));
        let problem = format!(
            "is not valid for {allowed}, which {} requires of it",
            server.program
        );
        let how = Reissue::WithSans {
            hosts: vec![shown(&server.allowed_hosts[0])],
            kubeadm_key: None,
        };
        let raised = report.add(pair, problem).reissue(how);
        raised.symptom(refusal_symptom(server.service()));
    }

    fn check_api_identity(
        &self,
        node: &CheckedNode<'_>,
        client: &Client,
        pair: &Pair,
        report: &mut Report,
    ) {
        if matches!(client.service(), Service::Api | Service::Kubelet)
            && !is_master(pair)
            && let Some((problem, how, is_certain)) = misspelled_group(pair, &self.groups)
                .or_else(|| wrong_subject(node, client, pair, &self.self_named))
        {
            // With RBAC alone, a kubelet has the rights that someone has bound to its subject.
            let is_decisive = match client.program.and_then(Program::node_prefix) {
                Some(_) => self.has_node_authorizer,
                None => self.authorizes_by_subject,
            };
            let raised = report.add(pair, problem).reissue(how);
            raised.error_if(is_certain && is_decisive);
        }
    }
}

/// A problem, its repair, and whether it is certain.
type SubjectFault = (String, Reissue, bool);

fn known_groups(catalog: &Catalog) -> Vec<&str> {
    let identities = catalog.programs.iter().flat_map(|one| &one.identity);
    let of_distros = catalog.distros.iter().flat_map(|distro| &distro.groups);
    let all = identities.flat_map(|one| &one.group).chain(of_distros);
    once(MASTERS).chain(all.map(String::as_str)).collect()
}

/// Each O is one group, commas included (`CommonNameUserConversion` in k8s.io/apiserver's pkg/authentication/request/x509/x509.go).
fn misspelled_group(pair: &Pair, known: &[&str]) -> Option<SubjectFault> {
    let groups = pair.leaf.subject().organizations();
    let mut unknown = groups.iter().filter(|group| !known.contains(group));
    unknown.find_map(|group| {
        let lowercase = group.to_ascii_lowercase();
        let parts = || lowercase.split(',').map(str::trim);
        let is_near = |right| parts().any(|part| strsim::damerau_levenshtein(part, right) <= 2);
        let mut absent = known.iter().filter(|right| !groups.contains(right));
        let right = absent.find(|right| is_near(right))?;
        let problem = format!("has the group {}, where {right} is meant", quoted(group));
        Some((problem, Reissue::WithGroup(right.to_string()), true))
    })
}

/// `NodeIdentity` in Kubernetes' pkg/auth/nodeidentifier/default.go, and the bindings in
/// plugin/pkg/auth/authorizer/rbac/bootstrappolicy/policy.go.
fn wrong_subject(
    node: &CheckedNode<'_>,
    client: &Client,
    pair: &Pair,
    self_named: &HashSet<&str>,
) -> Option<SubjectFault> {
    let (program, subject) = (client.identified_as()?, pair.leaf.subject());
    let identity = program.identity.as_ref()?;
    let name = subject.common_name().unwrap_or_default();
    let is_own = |one: &ApiIdentity| {
        one.has_name(name)
            && one
                .group
                .iter()
                .all(|group| subject.organizations().contains(&&**group))
    };
    let distros = node.facts.distros.iter();
    if distros
        .filter_map(|one| one.identities.get(&program.id))
        .any(is_own)
    {
        return None;
    }
    let (wanted, is_certain) = match program.node_prefix() {
        Some(prefix) => {
            let (node, is_certain) =
                node_name(node, program, claimed_node(client, pair), self_named);
            ([prefix, &node].concat(), is_certain)
        }
        None => (identity.common_name.clone(), true),
    };
    if name != wanted {
        let (name, right) = (quoted(name), quoted(&wanted));
        let problem = format!("is for {name}, and {program} must be {right}");
        return Some((problem, Reissue::WithCommonName(wanted), is_certain));
    }
    let group = identity.group.as_deref()?;
    let how = Reissue::WithGroup(group.to_owned());
    let is_absent = !subject.organizations().contains(&group);
    is_absent.then(|| (format!("lacks the group {group}"), how, true))
}

fn claimed_node<'a>(client: &Client, pair: &'a Pair) -> Option<&'a str> {
    let prefix = client.node_prefix()?;
    let name = pair.leaf.subject().common_name()?.strip_prefix(prefix);
    name.filter(|name| !name.is_empty())
}

/// The name under which the node registers, and whether that is certain (`GetHostname` in
/// k8s.io/component-helpers' node/util/hostname.go).
fn node_name(
    node: &CheckedNode<'_>,
    program: &Program,
    claimed: Option<&str>,
    self_named: &HashSet<&str>,
) -> (String, bool) {
    let known = (node.facts.setting(program, Meaning::NodeName))
        .filter(|setting| !setting.is_unexpanded())
        .map(|setting| setting.value.trim().to_lowercase())
        .or_else(|| Some(node.listed?.name.to_string()));
    match (known, claimed, &node.facts.hostname) {
        (Some(name), ..) => (name, true),
        (None, None, _) => ("NAME".to_owned(), true),
        (None, Some(claimed), _) if claimed != node.name() && self_named.contains(claimed) => {
            (node.name().to_owned(), true)
        }
        // A cloud provider may name the node otherwise, usually with a domain added.
        (None, Some(claimed), Some(hostname))
            if claimed.to_lowercase().split('.').next() != hostname.split('.').next() =>
        {
            (hostname.clone(), false)
        }
        (None, Some(claimed), _) => (claimed.to_lowercase(), true),
    }
}

/// Certificates whose subjects a distribution's own RBAC rules are written for.
fn distro_subjects(cluster: &Cluster<'_>, report: &mut Report) {
    let is_decisive = authorizes_by_subject(cluster);
    for node in cluster
        .nodes
        .iter()
        .filter(|node| !node.source.is_in_store())
    {
        let distros = cluster
            .context
            .catalog
            .possible_distros(&node.facts.distros);
        for (pair, distro) in node.facts.pairs().cartesian_product(distros) {
            let Some(wanted) = distro.subjects.get(name_of(&pair.chain.at.file)) else {
                continue;
            };
            let (subject, name) = (pair.leaf.subject(), wanted.common_name.as_deref());
            let has_group = |group: &String| subject.organizations().contains(&group.as_str());
            let how = match (name, wanted.groups.first()) {
                _ if name.is_some() && name == subject.common_name() => continue,
                _ if wanted.groups.iter().any(has_group) => continue,
                (Some(name), _) => Reissue::WithCommonName(name.to_owned()),
                (None, Some(group)) => Reissue::WithGroup(group.clone()),
                (None, None) => continue,
            };
            let groups = wanted.groups.iter().map(|group| format!("O={group}"));
            let right = name
                .map(|name| format!("CN={name}"))
                .into_iter()
                .chain(groups)
                .join(" or ");
            let own = quoted(&subject.to_string());
            let problem = format!(
                "is for {own}, and {} gives its rights to {right}",
                distro.title
            );
            report
                .add(pair, problem)
                .reissue(how)
                .error_if(is_decisive && wanted.fatal);
        }
    }
}
