//! Ansible inventories, read as Kubespray or kubeasz reads them.

mod groups;
pub mod ini;
pub mod json;
mod kubeasz;
mod kubespray;
mod playbooks;
mod ranges;
mod roles;
mod template;
mod var_files;
pub mod yaml;

use std::path::Path;

use itertools::Itertools;

use self::groups::{CLUSTER, CONTROL_PLANE, Hosts};
use self::playbooks::{Names, Playbooks, SERVICE_RANGE};
use super::{Draft, Edition, edition};
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::inventory::VALUE_GUESSED;
use crate::location::Location;

/// Where the variables are that the inventory's text does not hold.
#[derive(Clone, Copy)]
pub enum Origin<'a> {
    /// In `group_vars` and `host_vars` in this folder. A pipe has none.
    File(Option<&'a Path>),
    /// `ansible-inventory` has applied them.
    Listing,
}

impl<'a> Origin<'a> {
    fn folder(self) -> Option<&'a Path> {
        match self {
            Self::File(folder) => folder,
            Self::Listing => None,
        }
    }
}

pub fn draft(hosts: Hosts, file: &Location, origin: Origin<'_>, edition: Edition) -> Result<Draft> {
    if edition == Edition::LATEST || matches!(origin, Origin::Listing) {
        return read(hosts, file, origin, Edition::LATEST);
    }
    let mut draft = read(hosts.clone(), file, origin, edition)?;
    edition::note_changes(&mut draft, read(hosts, file, origin, Edition::LATEST), file);
    Ok(draft)
}

fn read(mut hosts: Hosts, file: &Location, origin: Origin<'_>, edition: Edition) -> Result<Draft> {
    hosts.refuse_groups_listed_as_hosts()?;
    hosts.add_implied_groups();
    let folder = origin.folder();
    let warnings = folder.map(|folder| var_files::read(&mut hosts, folder, edition));
    let warnings = warnings.transpose()?.unwrap_or_default();
    hosts.link(file)?;
    let has_control_plane = roles::has_hosts(&hosts, CONTROL_PLANE);
    if !has_control_plane && let Some(refusal) = playbooks::of_other_playbooks(&hosts, file) {
        return Err(refusal);
    }
    roles::refuse_misspelt_groups(&hosts)?;
    let mut draft = match edition {
        Edition::First => kubespray::draft(&hosts, false)?,
        Edition::Second => by_its_playbooks(&hosts, file, origin)?,
    };
    if !has_control_plane {
        return Err(playbooks::no_control_plane(&hosts, file));
    }
    draft.warnings.extend(warnings);
    draft.warnings.extend(roles::left_out(&hosts));
    Ok(draft)
}

fn by_its_playbooks(hosts: &Hosts, file: &Location, origin: Origin<'_>) -> Result<Draft> {
    let names = Names::of(hosts);
    let playbooks = names.playbooks(hosts);
    if playbooks == Playbooks::Kubeasz {
        return kubeasz::draft(hosts, file, origin.folder());
    }
    let mut draft = kubespray::draft(hosts, playbooks == Playbooks::Kubespray)?;
    let range = (draft.cluster.service_cidrs.iter().map(|cidr| cidr.value)).join(",");
    // Kubespray makes k8s_cluster while it runs, so a listing lacks that group's variables.
    let may_lack_range = matches!(origin, Origin::Listing)
        && hosts.spellings(CLUSTER).is_empty()
        && !names.has(SERVICE_RANGE);
    let unlisted = || {
        let problem = format!(
            "is not in the listing, which has no group {CLUSTER} and so none of its group_vars; {range} is assumed"
        );
        Finding::new(&VALUE_GUESSED, SERVICE_RANGE, problem).at(file.clone())
    };
    let warning = names.range_warning(playbooks, &range, file);
    (draft.warnings).extend(warning.or_else(|| may_lack_range.then(unlisted)));
    draft.warnings.extend(names.misspelt());
    Ok(draft)
}
