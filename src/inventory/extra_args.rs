//! Flags that an installer passes on to a program as they are. They win over the installer's own keys.

use super::foreign_values::{comma_separated, set};
use super::{Draft, Edition};
use crate::address::parse_cidr;
use crate::error::Result;
use crate::finding::Finding;
use crate::finding::inventory::VALUE_GUESSED;
use crate::formats::fields::Field;

const SERVICE_RANGE: &str = "service-cluster-ip-range";
/// The API server's flags that kpki writes from other values, each with where that value is set.
const NOT_TAKEN: [(&str, &str); 4] = [
    ("secure-port", "as cluster.apiPort in nodes.yaml"),
    ("advertise-address", "as the node's first IP in nodes.yaml"),
    ("etcd-servers", "as etcd.external in nodes.yaml"),
    ("service-account-issuer", "in your own apiserver profile"),
];

/// `arguments` is a mapping, or a list of names and values as in kubeadm's v1beta4.
pub fn find<'a>(arguments: Option<Field<'a>>, name: &str) -> Option<Field<'a>> {
    let arguments = arguments?;
    let is_named = |item: &Field<'_>| set(*item, &["name"]).is_some_and(|found| found.is(name));
    set(arguments, &[name]).or_else(|| set(arguments.items().filter(is_named).last()?, &["value"]))
}

/// Call it after the installer's own keys are read.
pub fn of_api_server(
    arguments: Option<Field<'_>>,
    edition: Edition,
    draft: &mut Draft,
) -> Result<()> {
    let mut ignored = NOT_TAKEN.to_vec();
    match (find(arguments, SERVICE_RANGE), edition) {
        (None, _) => {}
        (_, Edition::First) => {
            ignored.push((SERVICE_RANGE, "as cluster.serviceCIDRs in nodes.yaml"));
        }
        (range, _) => draft.cluster.service_cidrs = comma_separated(range, parse_cidr)?,
    }
    for (name, place) in ignored {
        if let Some(value) = find(arguments, name).filter(|it| !is_issued(name, *it, draft)) {
            let problem = "is an extra argument that kpki does not take, so the flags that it issues may have another value";
            let warning = Finding::new(&VALUE_GUESSED, format!("--{name}"), problem);
            let fix = format!("Run kpki import, and set the value {place}.");
            (draft.warnings).push(edition.since_second(warning.at(value.at()).fix(fix)));
        }
    }
    Ok(())
}

/// Whether kpki writes the same value anyway.
fn is_issued(name: &str, value: Field<'_>, draft: &Draft) -> bool {
    let domain = draft.cluster.dns_domain();
    match name {
        "secure-port" => value.is(&draft.cluster.api_port().to_string()),
        "service-account-issuer" => value.is(&format!("https://kubernetes.default.svc.{domain}")),
        _ => false,
    }
}
