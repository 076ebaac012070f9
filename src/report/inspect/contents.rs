//! Certificates, keys, CSRs, CRLs and kubeconfigs, in a file or in a field of a Kubernetes object.

use time::OffsetDateTime;
use zeroize::Zeroizing;

use super::part::Part;
use crate::formats::kubeconfig::{FaultKind, Kubeconfig, Source, is_kubeconfig};
use crate::formats::secret;
use crate::formats::text::Text;
use crate::identity::Usages;
use crate::report::status::remaining;
use crate::wording::{counted, shown, timestamp};
use crate::x509::{Certificate, Crl, Csr, Item, Material, PublicKey, Signature};

pub fn text_of(bytes: &[u8]) -> Option<Zeroizing<String>> {
    Some(Text::decode(bytes).ok()?.content.into())
}

/// Windows' cmd passes on the quotes around a jsonpath, and jq without -r adds its own.
pub fn decoded(bytes: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    secret::decode(text_of(bytes)?.trim().trim_matches(['\'', '"']))
}

pub fn file(bytes: &[u8], now: OffsetDateTime) -> Vec<Part> {
    match text_of(bytes).filter(|text| is_kubeconfig(text)) {
        Some(text) => kubeconfig(&Kubeconfig::read(&text), now),
        None => material(&Material::read(bytes), "", now),
    }
}

fn material(material: &Material, place: &str, now: OffsetDateTime) -> Vec<Part> {
    let part = |item: &Item| match item {
        Item::Certificate(found) => certificate(found, now),
        Item::Csr(found) => csr(found),
        Item::Crl(found) => crl(found),
        Item::PrivateKey(key) => {
            let is_own = |found: &Certificate| Some(found.public_key()) == key.public_key();
            let title = match material.certificates().iter().any(is_own) {
                true => "The private key of a certificate in this file",
                false => "A private key",
            };
            let hash = key.public_key().map(PublicKey::fingerprint);
            Part::new("privateKey", title)
                .text("key", key.kind())
                .text("encoding", key.encoding)
                .fact("publicKeySha256", hash.map(|hash| hash.to_string()))
        }
        Item::PublicKey(key) => Part::new("publicKey", "A public key")
            .text("key", key.kind())
            .text("publicKeySha256", key.fingerprint()),
        Item::EncryptedKey(_) => Part::new("encryptedKey", "A private key under a passphrase"),
        Item::Other => Part::new("other", "A PEM block that no cluster program reads"),
    };
    let damage = material.damage.iter();
    let damaged = damage.map(|damage| Part::new("damage", format!("Damage: {damage}")));
    let mut parts: Vec<Part> = material.items().map(part).chain(damaged).collect();
    parts.iter_mut().for_each(|part| part.title += place);
    parts
}

fn names(dns: &[String], ips: &[std::net::IpAddr], others: &[String]) -> Vec<String> {
    let ips: Vec<String> = ips.iter().map(ToString::to_string).collect();
    [dns, &ips, others].concat()
}

fn certificate(found: &Certificate, now: OffsetDateTime) -> Part {
    let (server, client) = (found.allows_server(), found.allows_client());
    let title = match found.is_ca() {
        true => "A CA certificate".to_owned(),
        false => format!("A {} certificate", Usages { server, client }),
    };
    let user = (client && !found.is_ca()).then(|| found.subject());
    let sans = names(found.dns_names(), found.ip_addresses(), found.other_names());
    let constraints = found.name_constraints().cloned().unwrap_or_default();
    Part::new("certificate", title)
        .text("subject", found.subject())
        .fact("user", user.and_then(|name| name.common_name()))
        .list("groups", user.iter().flat_map(|name| name.organizations()))
        .fact("sans", sans)
        .text("issuer", found.issuer())
        .text("notBefore", timestamp(found.not_before()))
        .text("notAfter", timestamp(found.not_after()))
        .text("remaining", remaining(found, now))
        .text("key", found.public_key().kind())
        .fact("keyUsage", found.key_usage().map(|usage| usage.names()))
        .fact("pathLength", found.path_len())
        .list("permitted", constraints.permitted)
        .list("excluded", constraints.excluded)
        .text("signature", found.signature_algorithm())
        .fact("serial", found.serial())
        .text("sha256", found.fingerprint())
        .text("publicKeySha256", found.public_key().fingerprint())
}

fn csr(csr: &Csr) -> Part {
    let verdict = match csr.signature() {
        Signature::Valid => "valid",
        Signature::Invalid => "not valid",
        Signature::NotChecked => "not checked",
    };
    let title = match csr.asks_for_ca() {
        true => "A request for a CA certificate",
        false => "A request for a certificate",
    };
    let asked = &csr.requested;
    let sans = names(&asked.dns_names, &asked.ip_addresses, &asked.other_names);
    let signature = format!("{}, {verdict}", csr.signature_algorithm);
    Part::new("csr", title)
        .text("subject", csr.subject())
        .fact("sans", sans)
        .list("usages", &asked.extended_usages)
        .text("key", csr.public_key().kind())
        .fact("signature", signature)
        .text("publicKeySha256", csr.public_key().fingerprint())
}

fn crl(crl: &Crl) -> Part {
    let revoked = counted(crl.revoked.len(), "revoked certificate");
    Part::new("crl", format!("A CRL with {revoked}"))
        .text("issuer", &crl.issuer)
        .text("thisUpdate", timestamp(crl.this_update))
        .fact("nextUpdate", crl.next_update.map(timestamp))
        .list("serials", crl.revoked.iter().map(|entry| &entry.serial))
}

fn kubeconfig(config: &Kubeconfig, now: OffsetDateTime) -> Vec<Part> {
    let (cluster, user) = (config.cluster.as_ref(), config.user.as_ref());
    let ca = cluster.and_then(|cluster| cluster.ca.as_ref());
    let certificate = user.and_then(|user| user.certificate.as_ref());
    let key = user.and_then(|user| user.key.as_ref());
    let sources = [
        ("caFile", ", embedded as its CA", ca),
        ("certificateFile", ", embedded for its user", certificate),
        ("keyFile", ", embedded for its user", key),
    ];
    let server = cluster
        .and_then(|cluster| cluster.server.as_ref())
        .map(|(url, _)| shown(url.rsplit('@').next().unwrap_or(url)));
    // That of cluster-info has one cluster without a name, and is meant to have no context.
    let is_for_discovery = config.contexts.is_empty()
        && user.is_none()
        && cluster.is_some_and(|it| it.name.is_empty());
    let faults = config.faults.iter();
    let faults = faults.filter(|fault| !is_for_discovery || fault.kind != FaultKind::NoContext);
    let faults = faults.map(|fault| format!("line {}: it {}", fault.line, fault.problem));
    let mut own = Part::new("kubeconfig", "A kubeconfig")
        .fact("context", config.context.as_deref().map(shown))
        .fact("server", server)
        .fact("userEntry", user.map(|user| shown(&user.name)))
        .fact("credential", user.and_then(|user| user.other_credential))
        .list("faults", faults);
    let mut embedded = Vec::new();
    for (name, place, source) in sources {
        match source {
            Some(Source::Path { path, .. }) => own = own.fact(name, shown(path)),
            Some(Source::Data { bytes, .. }) => {
                embedded.extend(material(&Material::read(bytes), place, now))
            }
            Some(Source::Broken) | None => {}
        }
    }
    std::iter::once(own).chain(embedded).collect()
}
