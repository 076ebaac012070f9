//! The folder of a node, user or workload in the forms that other tools deliver. The same folder always gives the same bytes.

mod archive;
mod buffer;
mod files;
mod first_boot;
mod secret;
mod user_data;

use std::collections::BTreeSet;

pub use files::{File, read_files};
pub use user_data::UserDataSize;

use self::buffer::Output;
use crate::delivery::Present;
use crate::error::{Error, Result};
use crate::identity::ProfileName;
use crate::macros::keyword_enum;
use crate::plan::{Artifact, Content, FolderPlan};
use crate::principal::Principal;
use crate::wording::listed;

keyword_enum! {
    pub enum Format as "format" {
        Tar = "tar",
        CloudInit = "cloud-init",
        Ignition = "ignition",
        Secret = "secret",
        Kubeconfig = "kubeconfig",
    }
}

impl Format {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Tar => "the tar archive",
            Self::CloudInit => "the cloud-init configuration",
            Self::Ignition => "the Ignition configuration",
            Self::Secret => "the Secret manifest",
            Self::Kubeconfig => "the kubeconfig",
        }
    }

    pub fn usual_for(principal: &Principal) -> Self {
        match principal {
            Principal::Node(_) => Self::Tar,
            Principal::User(_) => Self::Kubeconfig,
            Principal::Workload(_) => Self::Secret,
        }
    }
}

pub struct Request {
    pub format: Format,
    /// Empty for the whole folder, with what the operator added to it.
    pub profiles: BTreeSet<ProfileName>,
    pub namespace: String,
}

pub fn export(present: Present<'_>, principal: &Principal, request: &Request) -> Result<Output> {
    let mut folder = present.plan.folder(principal)?;
    let is_requested = |artifact: &Artifact| {
        artifact
            .profiles
            .iter()
            .any(|name| request.profiles.contains(name))
    };
    let is_whole_folder = request.profiles.is_empty();
    if !is_whole_folder {
        folder.artifacts.retain(is_requested);
    }
    let files = read_files(present, &folder, is_whole_folder)?;
    if files.is_empty() {
        let help = "`kpki profiles` shows the roles and settings that a profile needs; then run `kpki issue`";
        return Err(Error::new(format!("there is nothing to export for {principal}")).help(help));
    }
    let dir = &present.plan.inventory.cluster.install_dir;
    match (request.format, principal.node()) {
        (Format::Tar, node) => archive::tar(node.map(|_| dir), &files).map_err(Error::new),
        (Format::CloudInit, Some(_)) => Ok(first_boot::cloud_init(dir, &files)),
        (Format::Ignition, Some(_)) => Ok(first_boot::ignition(dir, &files)),
        (format @ (Format::CloudInit | Format::Ignition), None) => {
            let cause = format!("{format} sets up a machine, and {principal} is not a node");
            Err(Error::new(cause).help("leave --format out"))
        }
        (Format::Secret, _) => secret::secrets(&folder, &files, &request.namespace),
        (Format::Kubeconfig, _) => kubeconfig(&folder, files),
    }
}

fn kubeconfig(folder: &FolderPlan, mut files: Vec<File>) -> Result<Output> {
    let content = |file: &File| folder.file(&file.path).map(|(own, _)| &own.content);
    files.retain(|file| matches!(content(file), Some(Content::Kubeconfig { .. })));
    let (principal, paths) = (&folder.principal, listed(files.iter().map(|it| &it.path)));
    match (files.pop(), files.is_empty()) {
        (Some(only), true) => Ok(only.bytes),
        (Some(_), false) => Err(Error::new(format!(
            "{principal} has several kubeconfigs: {paths}"
        ))
        .help("choose one with --profile, or take all with --format tar")),
        (None, _) => Err(Error::new(format!(
            "the selected files of {principal} include no kubeconfig"
        ))
        .help("choose another --format")),
    }
}
