//! Reads one profile's YAML.

use super::{CertificateSpec, Form, Profile};
use crate::error::Result;
use crate::formats::own_yaml;
use crate::identity::{CaName, ProfileName, Usages};
use crate::location::Location;
use crate::principal::PrincipalKind;

pub fn profile(name: ProfileName, text: &str, file: &Location) -> Result<Profile> {
    let mut profile: Profile = own_yaml::read(text, file)?;
    (profile.name, profile.text) = (name, text.to_owned());
    profile.certificates.iter().try_for_each(check)?;
    let fault = if profile.certificates.is_empty() && profile.files.is_empty() && !profile.workloads
    {
        "has neither certificates nor files"
    } else if profile.roles.is_empty() && profile.paths(PrincipalKind::Node).next().is_some() {
        "writes to nodes, but has no roles"
    } else {
        return Ok(profile);
    };
    Err(profile.at.error(format!("the profile {fault}")))
}

fn check(spec: &CertificateSpec) -> Result<()> {
    let (Usages { server, client }, form) = (spec.usages, spec.form()?);
    let fault = if !server && !client {
        "usages must include server, client or both"
    } else if server && spec.sans.is_empty() && spec.extra_sans.is_empty() {
        "a server certificate needs sans or extraSANs, since clients ignore its common name"
    } else if matches!(form, Form::Kubeconfig(..)) && !(client && spec.ca == CaName::CLUSTER) {
        "a kubeconfig needs the client usage and the cluster CA"
    } else {
        return Ok(());
    };
    Err(spec.at.error(format!("certificate {}: {fault}", spec.name)))
}
