//! What each Secret holds, and whether its certificate, key and CA belong together.

use time::OffsetDateTime;

use super::contents::{decoded, file};
use super::part::Part;
use crate::formats::secret::{Secret, TLS_SECRET};
use crate::report::status::remaining;
use crate::wording::{counted, shown};
use crate::x509::{Certificate, ChainFault, Container, Material, ReadError, verify_chain};

pub(super) const SPACED: &str =
    "its base64 has spaces, so the API server refuses it; put it on one line";

/// The keys of a certificate, its private key and its CA: Kubernetes' own, Calico's, and kube-webhook-certgen's.
const LAYOUTS: [[&str; 3]; 3] = [
    ["tls.crt", "tls.key", "ca.crt"],
    ["etcd-cert", "etcd-key", "etcd-ca"],
    ["cert", "key", "ca"],
];

pub fn describe(secrets: &[Secret], now: OffsetDateTime) -> Vec<Part> {
    let described = Vec::from_iter(secrets.iter().filter_map(|one| secret(one, now)));
    let others = secrets.len() - described.len();
    let mut parts = Vec::from_iter(described.into_iter().flatten());
    if others > 0 {
        let title = format!("{} with no certificate or key", counted(others, "Secret"));
        parts.push(Part::new("otherSecrets", title).fact("count", others));
    }
    parts
}

fn secret(secret: &Secret, now: OffsetDateTime) -> Option<Vec<Part>> {
    let name = name_of(secret);
    let contents = contents_of(secret, &format!("the Secret {name}"), now);
    let has = |key: &str| secret.entries.contains_key(key);
    let is_tls = secret.kind.as_deref() == Some(TLS_SECRET) || has("tls.crt");
    if contents.is_empty() && !is_tls {
        return None;
    }
    let mut own = Part::new("secret", format!("The Secret {name}"))
        .fact("namespace", secret.namespace.as_deref().map(shown))
        .fact("name", secret.name.as_deref().map(shown))
        .fact("type", secret.kind.as_deref().map(shown))
        .fact("line", secret.line);
    if let Some(layout) = LAYOUTS.into_iter().find(|[leaf, ..]| is_tls || has(leaf)) {
        own = Check::new(secret, now).run(layout, own);
    }
    Some(std::iter::once(own).chain(contents).collect())
}

pub(super) fn name_of(object: &Secret) -> String {
    match (&object.namespace, &object.name) {
        (Some(namespace), Some(name)) => shown(&format!("{namespace}/{name}")),
        (None, Some(name)) => shown(name),
        (_, None) => format!("at line {}", object.line),
    }
}

pub(super) fn contents_of(object: &Secret, label: &str, now: OffsetDateTime) -> Vec<Part> {
    let mut contents = Vec::new();
    for (key, entry) in &object.entries {
        let parts = entry.bytes.iter().flat_map(|bytes| file(bytes, now));
        contents.extend(parts.map(|mut part| {
            part.title += &format!(", in {} of {label}", shown(key));
            part
        }));
    }
    contents
}

struct Check<'a> {
    secret: &'a Secret,
    now: OffsetDateTime,
    faults: Vec<String>,
    notes: Vec<String>,
}

impl<'a> Check<'a> {
    fn new(secret: &'a Secret, now: OffsetDateTime) -> Self {
        let (faults, notes) = (Vec::new(), Vec::new());
        Self {
            secret,
            now,
            faults,
            notes,
        }
    }

    fn run(mut self, [leaf, key, ca]: [&str; 3], part: Part) -> Part {
        let chain = self.required(leaf, Certificate::all_from_pem);
        let public_key = self.required(key, |bytes| {
            let material = Material::read(bytes);
            // A key that kpki cannot sign with can still be compared.
            let found = material.private_keys().next();
            let public_key = found.map(|key| key.public_key().cloned());
            public_key.map_or_else(|| material.private_key().map(|_| None), Ok)
        });
        let roots = self.optional(ca, Certificate::all_from_pem);
        let (mut key_matches, mut ca_verifies) = (None, None);
        if let Some(chain @ [first, ..]) = chain.as_deref() {
            if !(first.not_before()..=first.not_after()).contains(&self.now) {
                let remaining = remaining(first, self.now);
                self.faults
                    .push(format!("{leaf} is not valid now ({remaining})"));
            }
            if let Some(own) = public_key.flatten() {
                let place = chain.iter().position(|one| *one.public_key() == own);
                key_matches = Some(place == Some(0));
                self.faults.extend(key_fault(place, leaf, key));
            }
            let has_san = !first.dns_names().is_empty() || !first.ip_addresses().is_empty();
            if first.allows_server() && !first.is_ca() && !has_san {
                self.notes.push(format!(
                    "{leaf} has no DNS or IP SAN, so Go clients refuse it as a server's certificate"
                ));
            }
            ca_verifies = roots.map(|roots| self.verify(chain, &roots, ca));
        }
        part.fact("keyMatches", key_matches)
            .fact("caVerifies", ca_verifies)
            .list("faults", self.faults)
            .list("notes", self.notes)
    }

    fn verify(&mut self, chain: &[Certificate], roots: &[Certificate], ca: &str) -> bool {
        let before = self.faults.len();
        for fault in verify_chain(&chain[0], &chain[1..], roots, self.now).faults {
            match fault {
                ChainFault::NotChecked(..) => self.notes.push(fault.to_string()),
                _ => self.faults.push(format!("under {ca}, {fault}")),
            }
        }
        self.faults.len() == before
    }

    fn required<T>(&mut self, key: &str, read: fn(&[u8]) -> Result<T, ReadError>) -> Option<T> {
        if self.is_unset(key) {
            self.faults.push(format!("{key} is missing or empty"));
            return None;
        }
        self.read(key, read)
    }

    fn optional<T>(&mut self, key: &str, read: fn(&[u8]) -> Result<T, ReadError>) -> Option<T> {
        if self.is_unset(key) {
            self.notes
                .push(format!("there is no {key} to verify the certificate with"));
            return None;
        }
        self.read(key, read)
    }

    fn is_unset(&self, key: &str) -> bool {
        let entry = self.secret.entries.get(key);
        entry.is_none_or(|entry| entry.bytes.as_ref().is_some_and(|bytes| bytes.is_empty()))
    }

    fn read<T>(&mut self, key: &str, read: fn(&[u8]) -> Result<T, ReadError>) -> Option<T> {
        let entry = self.secret.entries.get(key)?;
        let problem = match entry.bytes.as_ref().map(|bytes| (bytes, read(bytes))) {
            None => "it is not base64; plain PEM belongs under stringData".to_owned(),
            Some(_) if entry.is_spaced => SPACED.to_owned(),
            Some((bytes, Ok(value))) => match unread_by_go(bytes) {
                None => return Some(value),
                Some(reason) => format!("Go programs do not read it, because {reason}"),
            },
            Some((bytes, _)) if decoded(bytes).is_some_and(|inner| read(&inner).is_ok()) => {
                "it is encoded in base64 once too often".to_owned()
            }
            Some((_, Err(error))) => error.to_string(),
        };
        self.faults
            .push(format!("{key} at line {}: {problem}", entry.line));
        None
    }
}

/// `place` is that of the key's certificate in the chain.
fn key_fault(place: Option<usize>, leaf: &str, key: &str) -> Option<String> {
    match place {
        Some(0) => None,
        Some(index) => Some(format!(
            "{leaf} is in the wrong order: certificate {} belongs to {key} and must come first",
            index + 1
        )),
        None => Some(format!(
            "{key} is not the key of the first certificate in {leaf}"
        )),
    }
}

pub(super) fn unread_by_go(bytes: &[u8]) -> Option<String> {
    let material = Material::read(bytes);
    match material.container {
        Container::Der => Some("it is DER and not PEM".to_owned()),
        _ => Some(material.blocks.first()?.hidden?.to_string()),
    }
}
