//! Every file that a case can name. `FOLDER/NAME` is sound, and `FOLDER/FAULT/NAME` is the same file with a fault.

use std::collections::BTreeMap;

use rcgen::{
    CertificateRevocationListParams, ExtendedKeyUsagePurpose, Issuer, KeyIdMethod, KeyPair,
    KeyUsagePurpose, RevokedCertParams,
};
use time::{Duration, OffsetDateTime};

use super::program::{Id, Program};
use crate::forge::{self, Ca, Pair, Spec};

pub const FOLDER: &str = "/etc/kubernetes";
pub const NODE: &str = "192.0.2.11";
pub const SECOND_MEMBER: &str = "192.0.2.12";
/// Another address of the node, which no certificate has.
pub const UNCOVERED: &str = "192.0.2.99";
pub const API_SERVER: &str = "https://192.0.2.11:6443";
/// Only the SNI pair covers it.
pub const SNI_NAME: &str = "api.example.test";

const API_NAMES: [&str; 7] = [
    NODE,
    "cp1",
    "10.96.0.1",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];
/// Nothing listens there: a webhook's kubeconfig is tried only as far as the program's start.
pub const WEBHOOK: &str = "https://127.0.0.1:9443/review";
const GARBAGE: &str = "this: is\n  not: [what it should be\n";
const POLICY: &str = r#"{"apiVersion": "abac.authorization.kubernetes.io/v1beta1", "kind": "Policy", "spec": {"user": "robot"}}"#;
const REVOKED_SERIAL: u64 = 1000;
const ETCD_CLIENT_SERIAL: u64 = 1001;
const SECOND_MEMBER_SERIAL: u64 = 1002;

pub struct Pki {
    pub files: BTreeMap<String, Vec<u8>>,
    /// The faults of each sound file.
    pub faults: BTreeMap<String, Vec<&'static str>>,
}

/// Where the faulty copy of a sound file is.
pub fn faulty(path: &str, fault: &str) -> String {
    path.replacen(FOLDER, &format!("{FOLDER}/{fault}"), 1)
}

pub fn path(name: &str) -> String {
    format!("{FOLDER}/{name}")
}

impl Pki {
    #[rustfmt::skip]
    pub fn new() -> Self {
        let mut pki = Self { files: BTreeMap::new(), faults: BTreeMap::new() };
        let [cluster, etcd, proxy, webhook] = ["kubernetes", "etcd-ca", "front-proxy-ca", "webhook-ca"].map(Ca::new);
        pki.ca("pki/ca", "kubernetes", &cluster, &etcd);
        pki.ca("pki/etcd/ca", "etcd-ca", &etcd, &cluster);
        pki.ca("pki/front-proxy-ca", "front-proxy-ca", &proxy, &cluster);
        pki.ca("pki/webhook-ca", "webhook-ca", &webhook, &cluster);

        let member = |name, address| Spec::peer(name, &[name, address, "etcd.example.test"]);
        let serial = |spec: Spec, serial: u64| spec.with(|leaf| leaf.serial_number = Some(serial.into()));
        pki.pair("pki/apiserver", &cluster, Spec::server("kube-apiserver", &API_NAMES));
        pki.pair("pki/sni", &cluster, Spec::server("api", &[SNI_NAME]));
        pki.pair("pki/kubelet", &cluster, Spec::server("cp1", &["cp1", NODE]));
        pki.pair("pki/controller-manager", &cluster, Spec::server("kube-controller-manager", &["cp1", NODE]));
        pki.pair("pki/apiserver-kubelet-client", &cluster, Spec::client("kube-apiserver-kubelet-client").group("kubeadm:cluster-admins"));
        pki.pair("pki/apiserver-etcd-client", &etcd, serial(Spec::client("kube-apiserver-etcd-client").dns("etcd.example.test"), ETCD_CLIENT_SERIAL));
        pki.pair("pki/front-proxy-client", &proxy, Spec::client("front-proxy-client"));
        pki.pair("pki/webhook-client", &webhook, Spec::client("kube-apiserver"));
        pki.pair("pki/etcd/server", &etcd, member("cp1", NODE));
        pki.pair("pki/etcd/peer", &etcd, member("cp1", NODE));
        pki.pair("pki/etcd/gateway", &etcd, Spec::client("gateway").dns("etcd.example.test"));
        pki.pair("pki/etcd/peer-client", &etcd, with_usage(member("cp1", NODE), ExtendedKeyUsagePurpose::ClientAuth));
        pki.pair("pki/etcd/second", &etcd, serial(member("etcd2", SECOND_MEMBER), SECOND_MEMBER_SERIAL));
        pki.crl("pki/etcd/revoked.crl", &etcd);

        let admin = Spec::client("kubernetes-super-admin").group("system:masters");
        let node = Spec::client("system:node:cp1").group("system:nodes");
        pki.kubeconfig("super-admin.conf", API_SERVER, &cluster, admin.clone());
        pki.kubeconfig("sni.conf", &format!("https://{SNI_NAME}:6443"), &cluster, admin.clone());
        pki.kubeconfig("controller-manager.conf", API_SERVER, &cluster, Spec::client("system:kube-controller-manager"));
        pki.kubeconfig("kubelet.conf", API_SERVER, &cluster, node.clone());
        pki.kubeconfig("bootstrap-kubelet.conf", API_SERVER, &cluster, Spec::client("joining").group("system:bootstrappers"));
        pki.kubeconfig("webhook.conf", WEBHOOK, &webhook, Spec::client("kube-apiserver"));
        pki.token_keys();
        let token = forge::der(&forge::key_pair().1).iter().rev().take(16).map(|byte| format!("{byte:02x}")).collect::<String>();
        pki.add("tokens.csv", format!("{token},robot,1\n"), cluster.cert());
        pki.add("policy.jsonl", POLICY, cluster.cert());

        // Their sound contents depend on the settings, so only their faults are made here.
        for program in Id::ALL.map(Program::load) {
            for document in program.sound.documents.keys() {
                pki.add_common_faults(document, cluster.cert());
            }
        }

        // The test's own identities, which `verify` is never shown.
        pki.put_pair(&path("probe/admin"), &cluster.sign(admin));
        pki.put_pair(&path("probe/node"), &cluster.sign(node));
        pki.put_pair(&path("probe/revoked"), &etcd.sign(serial(member("cp1", NODE), REVOKED_SERIAL)));
        let stranger = Spec::peer("front-proxy-client", &[NODE]).group("system:masters");
        pki.put_pair(&path("probe/stranger"), &Ca::new("stranger-ca").sign(stranger));
        pki
    }

    /// Adds a sound file, and the faults that any file can have.
    fn add(&mut self, name: &str, sound: impl Into<Vec<u8>>, wrong_kind: &str) {
        self.files.insert(path(name), sound.into());
        self.add_common_faults(&path(name), wrong_kind);
    }

    fn add_common_faults(&mut self, path: &str, wrong_kind: &str) {
        self.faults.insert(path.to_owned(), vec!["missing"]);
        let name = &path[FOLDER.len() + 1..];
        self.fault(name, "garbage", GARBAGE);
        self.fault(name, "empty", "");
        self.fault(name, "wrong-kind", wrong_kind);
    }

    fn fault(&mut self, name: &str, fault: &'static str, content: impl Into<Vec<u8>>) {
        self.faults.get_mut(&path(name)).unwrap().push(fault);
        self.files
            .insert(faulty(&path(name), fault), content.into());
    }

    fn put_pair(&mut self, stem: &str, pair: &Pair) {
        self.files
            .insert(format!("{stem}.crt"), pair.cert.clone().into());
        self.files
            .insert(format!("{stem}.key"), pair.key.clone().into());
    }

    fn add_pair(&mut self, stem: &str, pair: &Pair) {
        let key = format!("{stem}.key");
        self.add(&format!("{stem}.crt"), &*pair.cert, &pair.key);
        self.add(&key, &*pair.key, &pair.cert);
        self.fault(&key, "other-pair", forge::key_pair().0);
    }

    /// A fault of the certificate, which comes with its own key.
    fn pair_fault(&mut self, stem: &str, fault: &'static str, pair: &Pair) {
        self.fault(&format!("{stem}.crt"), fault, &*pair.cert);
        self.put_pair(&faulty(&path(stem), fault), pair);
    }

    fn pair(&mut self, stem: &str, ca: &Ca, spec: Spec) {
        self.add_pair(stem, &ca.sign(spec.clone()));
        for (fault, pair) in faulty_leaves(ca, &spec) {
            self.pair_fault(stem, fault, &pair);
        }
    }

    fn ca(&mut self, stem: &str, name: &str, ca: &Ca, other_role: &Ca) {
        let expired = Spec::ca(name).days(-30, -1).0.self_signed(&key_of(ca));
        let with_cert = |cert| Pair {
            cert,
            ..ca.pair.clone()
        };
        self.add_pair(stem, &ca.pair);
        self.pair_fault(stem, "other-ca", &Ca::new("other-ca").pair);
        self.pair_fault(stem, "other-role", &other_role.pair);
        self.pair_fault(stem, "leaf", &ca.sign(Spec::client("leaf")));
        self.pair_fault(
            stem,
            "expired",
            &with_cert(forge::pem("CERTIFICATE", expired.unwrap().der())),
        );
        self.pair_fault(
            stem,
            "bundle",
            &with_cert([ca.cert(), Ca::new("next-ca").cert()].concat()),
        );
    }

    fn kubeconfig(&mut self, name: &str, server: &str, ca: &Ca, spec: Spec) {
        let user = ca.sign(spec.clone());
        let sound = forge::kubeconfig(server, ca.cert(), &user);
        self.add(name, &*sound, ca.cert());
        self.fault(name, "http", sound.replace("https://", "http://"));
        self.fault(
            name,
            "trusts-other-ca",
            forge::kubeconfig(server, Ca::new("other-ca").cert(), &user),
        );
        let other_pair = Pair {
            key: forge::key_pair().0,
            ..user
        };
        for (fault, user) in faulty_leaves(ca, &spec)
            .into_iter()
            .chain([("other-pair", other_pair)])
        {
            self.fault(name, fault, forge::kubeconfig(server, ca.cert(), &user));
        }
    }

    fn token_keys(&mut self) {
        let [(key, public), (other_key, other_public)] = [(); 2].map(|()| forge::key_pair());
        self.add("pki/sa.key", &*key, &public);
        self.add(
            "pki/sa.pub",
            public,
            &Spec::client("request").request().cert,
        );
        self.fault("pki/sa.key", "other-pair", other_key);
        self.fault("pki/sa.pub", "other-pair", other_public);
    }

    fn crl(&mut self, name: &str, ca: &Ca) {
        self.add(name, crl(ca, &[REVOKED_SERIAL], 30), ca.cert());
        self.fault(
            name,
            "other-ca",
            crl(&Ca::new("other-ca"), &[REVOKED_SERIAL], 30),
        );
        self.fault(name, "expired", crl(ca, &[REVOKED_SERIAL], -1));
        self.fault(
            name,
            "revokes-peer",
            crl(ca, &[ETCD_CLIENT_SERIAL, SECOND_MEMBER_SERIAL], 30),
        );
    }
}

fn faulty_leaves(ca: &Ca, spec: &Spec) -> [(&'static str, Pair); 4] {
    use ExtendedKeyUsagePurpose::{ClientAuth, ServerAuth};
    let serves = spec.0.extended_key_usages.contains(&ServerAuth);
    let other_role = with_usage(spec.clone(), if serves { ClientAuth } else { ServerAuth });
    let other_name = spec.clone().with(|leaf| {
        leaf.distinguished_name
            .push(rcgen::DnType::CommonName, "other");
        leaf.subject_alt_names.clear();
    });
    [
        ("other-ca", Ca::new("other-ca").sign(spec.clone())),
        ("other-role", ca.sign(other_role)),
        ("other-name", ca.sign(other_name.dns("other.example.test"))),
        ("expired", ca.sign(spec.clone().days(-9, -1))),
    ]
}

fn with_usage(spec: Spec, usage: ExtendedKeyUsagePurpose) -> Spec {
    spec.with(|leaf| leaf.extended_key_usages = vec![usage])
}

fn key_of(ca: &Ca) -> KeyPair {
    KeyPair::try_from(forge::der(&ca.pair.key)).unwrap()
}

/// As DER, with its next update due in `days`.
fn crl(ca: &Ca, serials: &[u64], days: i64) -> Vec<u8> {
    let now = OffsetDateTime::now_utc();
    let revoked = serials.iter().map(|serial| RevokedCertParams {
        serial_number: (*serial).into(),
        revocation_time: now - Duration::days(9),
        reason_code: None,
        invalidity_date: None,
    });
    let list = CertificateRevocationListParams {
        this_update: now - Duration::days(9),
        next_update: now + Duration::days(days),
        crl_number: 1.into(),
        issuing_distribution_point: None,
        revoked_certs: revoked.collect(),
        key_identifier_method: KeyIdMethod::Sha256,
    };
    let issuer = Spec::ca("etcd-ca").with(|ca| ca.key_usages.push(KeyUsagePurpose::CrlSign));
    let signed = list.signed_by(&Issuer::new(issuer.0, key_of(ca)));
    signed.unwrap().der().to_vec()
}
