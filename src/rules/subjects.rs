//! Certificates whose subjects a distribution's own RBAC rules are written for.

use itertools::Itertools;

use super::cluster::Cluster;
use super::record::Report;
use crate::catalog::name_of;
use crate::finding::Reissue;
use crate::wording::quoted;

/// `counts` is whether the API servers authorize by subject at all.
pub fn check(cluster: &Cluster<'_>, report: &mut Report, counts: bool) {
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
                .error_if(counts && wanted.fatal);
        }
    }
}
