//! Certificates and kubeconfigs as other tools make them, right or wrong. No code of kpki takes part.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use time::{Duration, OffsetDateTime};

pub fn pem(label: &str, der: &[u8]) -> String {
    let lines: Vec<String> = der
        .chunks(48)
        .map(|chunk| BASE64_STANDARD.encode(chunk))
        .collect();
    format!(
        "-----BEGIN {label}-----\n{}\n-----END {label}-----\n",
        lines.join("\n")
    )
}

/// The first block.
pub fn der(pem: &str) -> Vec<u8> {
    let body: String = pem
        .lines()
        .skip(1)
        .take_while(|line| !line.starts_with("-----"))
        .collect();
    BASE64_STANDARD.decode(body).unwrap()
}

pub fn base64(text: &str) -> String {
    BASE64_STANDARD.encode(text)
}

/// Makes the folders above it too. Only its owner can read it.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    let path = path.as_ref();
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
    chmod(path, 0o600);
}

pub fn chmod(path: impl AsRef<Path>, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// Replaces text that must be there.
#[track_caller]
pub fn edit(path: impl AsRef<Path>, from: &str, to: &str) {
    let text = fs::read_to_string(&path).unwrap();
    assert!(
        text.contains(from),
        "{} has no {from:?}",
        path.as_ref().display()
    );
    fs::write(path, text.replacen(from, to, 1)).unwrap();
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

/// A private key and its public half.
pub fn key_pair() -> (String, String) {
    let key = new_key();
    (
        pem("PRIVATE KEY", key.serialized_der()),
        pem("PUBLIC KEY", &key.subject_public_key_info()),
    )
}

#[derive(Clone)]
pub struct Pair {
    pub cert: String,
    pub key: String,
}

impl Pair {
    /// As `STEM.crt` and `STEM.key`.
    pub fn write(&self, stem: impl AsRef<Path>) {
        write(stem.as_ref().with_added_extension("crt"), &self.cert);
        write(stem.as_ref().with_added_extension("key"), &self.key);
    }

    /// As cfssl names them.
    pub fn write_pem(&self, stem: impl AsRef<Path>) {
        write(stem.as_ref().with_added_extension("pem"), &self.cert);
        write(format!("{}-key.pem", stem.as_ref().display()), &self.key);
    }
}

/// A certificate to be, valid from yesterday for a year.
#[derive(Clone)]
pub struct Spec(pub CertificateParams);

impl Spec {
    pub fn named(common_name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        params
            .distinguished_name
            .push(DnType::CommonName, common_name);
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        Self(params).days(-1, 365)
    }

    pub fn client(common_name: &str) -> Self {
        Self::named(common_name).also(ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// An address among `hosts` becomes an IP SAN.
    pub fn server(common_name: &str, hosts: &[&str]) -> Self {
        let mut spec = Self::named(common_name).also(ExtendedKeyUsagePurpose::ServerAuth);
        for host in hosts {
            match host.parse() {
                Ok(ip) => spec.0.subject_alt_names.push(SanType::IpAddress(ip)),
                Err(_) => spec = spec.dns(host),
            }
        }
        spec
    }

    /// For both ends, as etcd's are.
    pub fn peer(common_name: &str, hosts: &[&str]) -> Self {
        Self::server(common_name, hosts).also(ExtendedKeyUsagePurpose::ClientAuth)
    }

    pub fn ca(common_name: &str) -> Self {
        let mut spec = Self::named(common_name).days(-30, 3650);
        spec.0.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        spec.0.key_usages.push(KeyUsagePurpose::KeyCertSign);
        spec
    }

    fn also(mut self, usage: ExtendedKeyUsagePurpose) -> Self {
        self.0.extended_key_usages.push(usage);
        self
    }

    /// Any text at all as a DNS SAN.
    pub fn dns(mut self, name: &str) -> Self {
        self.0
            .subject_alt_names
            .push(SanType::DnsName(name.try_into().unwrap()));
        self
    }

    pub fn group(mut self, group: &str) -> Self {
        self.0
            .distinguished_name
            .push(DnType::OrganizationName, group);
        self
    }

    /// Counted from now.
    pub fn days(mut self, from: i64, to: i64) -> Self {
        let now = OffsetDateTime::now_utc();
        (self.0.not_before, self.0.not_after) =
            (now + Duration::days(from), now + Duration::days(to));
        self
    }

    pub fn with(mut self, change: impl FnOnce(&mut CertificateParams)) -> Self {
        change(&mut self.0);
        self
    }

    pub fn self_signed(self) -> Ca {
        let key = new_key();
        let cert = pem("CERTIFICATE", self.0.self_signed(&key).unwrap().der());
        Ca::of(self, key, cert)
    }

    /// A CSR and its key.
    pub fn request(self) -> Pair {
        let key = new_key();
        Pair {
            cert: pem(
                "CERTIFICATE REQUEST",
                self.0.serialize_request(&key).unwrap().der(),
            ),
            key: pem("PRIVATE KEY", key.serialized_der()),
        }
    }
}

pub struct Ca {
    pub pair: Pair,
    issuer: Issuer<'static, KeyPair>,
}

impl Ca {
    pub fn new(common_name: &str) -> Self {
        Spec::ca(common_name).self_signed()
    }

    /// A CA of a store with plain ECDSA keys, such as `pki/ca/etcd`.
    pub fn in_store(folder: impl AsRef<Path>, common_name: &str) -> Self {
        let read = |file| fs::read_to_string(folder.as_ref().join(file)).unwrap();
        Self::of(
            Spec::ca(common_name),
            KeyPair::try_from(der(&read("ca.key"))).unwrap(),
            read("ca.crt"),
        )
    }

    fn of(spec: Spec, key: KeyPair, cert: String) -> Self {
        Self {
            pair: Pair {
                cert,
                key: pem("PRIVATE KEY", key.serialized_der()),
            },
            issuer: Issuer::new(spec.0, key),
        }
    }

    pub fn cert(&self) -> &str {
        &self.pair.cert
    }

    pub fn sign(&self, spec: Spec) -> Pair {
        self.sign_ca(spec).pair
    }

    /// With `from` in the certificate replaced by `to`, which is as long.
    pub fn sign_rewritten(&self, spec: Spec, from: &[u8], to: &[u8]) -> Pair {
        let signer = Rewriting {
            key: KeyPair::try_from(der(&self.pair.key)).unwrap(),
            from: from.into(),
            to: to.into(),
        };
        let (key, own) = (new_key(), der(self.cert()));
        let (_, own) = x509_parser::parse_x509_certificate(&own).unwrap();
        let name = own.subject().iter_common_name().next().unwrap();
        let issuer = Issuer::new(Spec::ca(name.as_str().unwrap()).0, &signer);
        let signed = spec.0.signed_by(&key, &issuer).unwrap();
        Pair {
            cert: pem("CERTIFICATE", &signer.apply(signed.der())),
            key: pem("PRIVATE KEY", key.serialized_der()),
        }
    }

    pub fn sign_ca(&self, spec: Spec) -> Ca {
        let key = new_key();
        let cert = pem(
            "CERTIFICATE",
            spec.0.signed_by(&key, &self.issuer).unwrap().der(),
        );
        Self::of(spec, key, cert)
    }
}

/// Laid out as kubectl writes one. The CA is on line 4, the server on 5, the context on 8.
pub fn kubeconfig(server: &str, ca: &str, user: &Pair) -> String {
    let [ca, cert, key] = [ca, &user.cert, &user.key].map(base64);
    format!(
        "apiVersion: v1
clusters:
- cluster:
    certificate-authority-data: {ca}
    server: {server}
  name: local
contexts:
- context:
    cluster: local
    user: me
  name: main
current-context: main
kind: Config
users:
- name: me
  user:
    client-certificate-data: {cert}
    client-key-data: {key}
"
    )
}

/// A P-256 key from this module as cfssl and kubeadm write one.
pub fn as_sec1(pkcs8: &str) -> String {
    const CURVE: &[u8] = b"\xa0\x0a\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07";
    let der = der(pkcs8);
    // The inner key's version and secret, then its public half.
    let (secret, public) = der[der.len() - 107..].split_at(37);
    pem(
        "EC PRIVATE KEY",
        &[b"\x30\x77", secret, CURVE, public].concat(),
    )
}

/// Signs a request or a certificate as it will be once `from` in it has become `to`, which is as long.
pub struct Rewriting {
    pub key: KeyPair,
    pub from: Vec<u8>,
    pub to: Vec<u8>,
}

impl Rewriting {
    pub fn apply(&self, der: &[u8]) -> Vec<u8> {
        let mut parts = der.windows(self.from.len());
        let at = parts.position(|part| part == self.from).unwrap();
        [&der[..at], &self.to, &der[at + self.from.len()..]].concat()
    }
}

impl PublicKeyData for Rewriting {
    fn der_bytes(&self) -> &[u8] {
        self.key.der_bytes()
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        self.key.algorithm()
    }
}

impl SigningKey for Rewriting {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        self.key.sign(&self.apply(message))
    }
}
