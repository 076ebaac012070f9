//! Certificates' dates in Prometheus' text format, for the node exporter's textfile collector.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::wording::printable;
use crate::workflow::status::{Branch, Sighting};
use crate::x509::Certificate;

pub fn text(roots: &[Branch]) -> String {
    // One series twice makes the collector drop the whole file.
    let sightings = roots.iter().flat_map(Branch::sightings);
    let series: BTreeMap<_, _> = sightings.map(|it| (labels(it), &it.certificate)).collect();
    let gauge = |field: &str, event: &str, time: fn(&Certificate) -> time::OffsetDateTime| {
        let name = format!("kpki_certificate_{field}_seconds");
        let help = format!("When the certificate {event}, in seconds since 1970.");
        let mut text = format!("# HELP {name} {help}\n# TYPE {name} gauge\n");
        for (labels, certificate) in &series {
            let seconds = time(certificate).unix_timestamp();
            text += &format!("{name}{{{labels}}} {seconds}\n");
        }
        text
    };
    gauge("not_after", "expires", Certificate::not_after)
        + &gauge("not_before", "starts", Certificate::not_before)
}

fn labels(sighting: &Sighting) -> String {
    let certificate = &sighting.certificate;
    let path = sighting.at.as_ref().map(|at| at.file.to_string_lossy());
    let kind = if certificate.is_ca() { "ca" } else { "leaf" };
    let values = [
        ("cluster", sighting.cluster.to_string()),
        ("node", sighting.node.clone()),
        ("path", path.unwrap_or_default().into_owned()),
        ("kind", kind.to_owned()),
        ("subject", certificate.subject().to_string()),
        ("issuer", certificate.issuer().to_string()),
        ("serial", certificate.serial().to_string()),
    ];
    let labels = values.map(|(name, value)| format!("{name}=\"{}\"", escaped(&value)));
    labels.join(",")
}

fn escaped(value: &str) -> String {
    let escape = |line| printable(line).replace('\\', "\\\\").replace('"', "\\\"");
    value.split('\n').map(escape).join("\\n")
}
