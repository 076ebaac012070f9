//! What OpenSSL accepts and Go refuses. tests/cluster/differential.rs gives such files to the real programs.

use rcgen::{CustomExtension, DnType, DnValue, GeneralSubtree, NameConstraints, SanType};

use crate::foreign::{Foreign, VIP, kubelet};
use crate::forge::{Ca, Pair, Spec, der, key_pair, kubeconfig, pem};
use crate::sandbox::{Sandbox, assert_contains};

const POLICY_CONSTRAINTS: u64 = 36;
const REQUIRE_POLICY_NOW: &[u8] = b"\x30\x03\x80\x01\x00";
const POLICIES: u64 = 32;
const POLICY_1: &[u8] = b"\x30\x06\x30\x04\x06\x02\x2a\x01";
const POLICY_2: &[u8] = b"\x30\x06\x30\x04\x06\x02\x2a\x02";
const ANY_POLICY: &[u8] = b"\x30\x08\x30\x06\x06\x04\x55\x1d\x20\x00";
const MAPPINGS: u64 = 33;
const MAP_1_TO_2: &[u8] = b"\x30\x0a\x30\x08\x06\x02\x2a\x01\x06\x02\x2a\x02";

fn extended(spec: Spec, arc: u64, is_critical: bool, value: &[u8]) -> Spec {
    let mut extension = CustomExtension::from_oid_content(&[2, 5, 29, arc], value.to_vec());
    extension.set_criticality(is_critical);
    spec.with(|params| params.custom_extensions.push(extension))
}

/// The one place in a PEM block's content that has these bytes.
fn patched(text: &str, label: &str, from: &[u8], to: &[u8]) -> String {
    let mut bytes = der(text);
    let at = bytes
        .windows(from.len())
        .position(|own| own == from)
        .unwrap();
    bytes[at..at + to.len()].copy_from_slice(to);
    pem(label, &bytes)
}

/// A worker that trusts `ca`, and whose kubelet presents `user`.
fn worker(ca: &str, user: &Pair) -> Sandbox {
    let node = Sandbox::empty();
    node.write("w1/kubelet.conf", kubeconfig(VIP, ca, user));
    node
}

#[track_caller]
fn is_refused(node: &Sandbox, id: &str, words: &str) {
    assert_eq!(node.findings("verify w1"), [format!("error {id} w1")]);
    assert_contains(&node.run("verify w1").stdout, words);
}

#[test]
fn a_critical_key_identifier_is_named_with_the_release_that_refuses_it() {
    let ca = Ca::new("kubernetes");
    let user = ca.sign(extended(kubelet("w1"), 35, true, b"\x30\x03\x80\x01\x07"));
    let words = "marks its authority key identifier as critical: from Go 1.23 (Kubernetes 1.32;";
    is_refused(&worker(ca.cert(), &user), "cert-unparsable", words);
}

#[test]
fn a_negative_serial_number_in_a_ca_counts_only_where_the_ca_is_needed() {
    let negative = |name| {
        let ca = Spec::ca(name)
            .with(|ca| ca.serial_number = Some(0x7b7b7b.into()))
            .self_signed();
        (
            patched(
                ca.cert(),
                "CERTIFICATE",
                b"\x02\x03\x7b\x7b\x7b",
                b"\x02\x03\xfb",
            ),
            ca,
        )
    };
    let (file, ca) = negative("kubernetes");
    let user = ca.sign(kubelet("w1"));
    is_refused(
        &worker(&file, &user),
        "cert-unparsable",
        "has a negative serial number",
    );
    let bundle = format!("{}{}", ca.cert(), negative("other").0);
    assert_eq!(
        worker(&bundle, &user).findings("verify w1"),
        ["warning cert-unparsable w1"]
    );
}

#[test]
fn an_extension_that_is_given_twice_is_named() {
    let ca = Ca::new("kubernetes");
    let twice = extended(
        extended(kubelet("w1"), POLICIES, false, POLICY_1),
        POLICIES,
        false,
        POLICY_2,
    );
    is_refused(
        &worker(ca.cert(), &ca.sign(twice)),
        "file-damaged",
        "has the same extension twice",
    );
}

#[test]
fn a_private_key_on_an_unknown_curve_is_not_called_a_mismatch() {
    let ca = Ca::new("kubernetes");
    let mut user = ca.sign(kubelet("w1"));
    user.key = patched(
        &user.key,
        "PRIVATE KEY",
        b"\x3d\x03\x01\x07",
        b"\x3d\x03\x01\x06",
    );
    is_refused(&worker(ca.cert(), &user), "key-unsupported", "cannot use");
}

#[test]
fn an_email_address_must_be_within_the_name_constraints() {
    let constraints = NameConstraints {
        permitted_subtrees: vec![GeneralSubtree::Rfc822Name("in.test".into())],
        excluded_subtrees: Vec::new(),
    };
    let ca = Spec::ca("kubernetes")
        .with(|ca| ca.name_constraints = Some(constraints))
        .self_signed();
    let node = |address: &str| {
        let san = SanType::Rfc822Name(address.try_into().unwrap());
        worker(
            ca.cert(),
            &ca.sign(kubelet("w1").with(|leaf| leaf.subject_alt_names.push(san))),
        )
    };
    assert_eq!(node("ops@In.test").findings("verify w1"), [""; 0]);
    is_refused(
        &node("ops@out.test"),
        "name-constraint",
        "permit only email:in.test",
    );
}

#[test]
fn a_required_policy_must_reach_the_leaf() {
    let root = extended(
        Spec::ca("root"),
        POLICY_CONSTRAINTS,
        true,
        REQUIRE_POLICY_NOW,
    )
    .self_signed();
    let judged = |of_ca: &[(u64, &[u8])], of_leaf: &[u8]| {
        let requiring = extended(
            Spec::ca("team"),
            POLICY_CONSTRAINTS,
            true,
            REQUIRE_POLICY_NOW,
        );
        let ca = root.sign_ca(of_ca.iter().fold(requiring, |spec, (arc, value)| {
            extended(spec, *arc, false, value)
        }));
        let mut user = ca.sign(extended(kubelet("w1"), POLICIES, false, of_leaf));
        user.cert += ca.cert();
        worker(root.cert(), &user).findings("verify w1")
    };
    let refused = ["error chain-unsupported w1"];
    assert_eq!(judged(&[(POLICIES, POLICY_1)], POLICY_1), [""; 0]);
    assert_eq!(judged(&[(POLICIES, ANY_POLICY)], POLICY_2), [""; 0]);
    assert_eq!(
        judged(&[(POLICIES, POLICY_1), (MAPPINGS, MAP_1_TO_2)], POLICY_2),
        [""; 0]
    );
    assert_eq!(
        judged(&[(POLICIES, POLICY_1), (MAPPINGS, MAP_1_TO_2)], POLICY_1),
        refused
    );
    assert_eq!(judged(&[(POLICIES, POLICY_1)], POLICY_2), refused);
    assert_eq!(judged(&[], POLICY_1), refused);
    // A trust anchor's own constraints do not count.
    assert_eq!(
        worker(root.cert(), &root.sign(kubelet("w1"))).findings("verify w1"),
        [""; 0]
    );
}

#[test]
fn a_ca_that_was_renewed_in_another_string_type_is_the_one_fault() {
    let cluster = Foreign::new();
    let name = DnValue::PrintableString("kubernetes".try_into().unwrap());
    let spec = Spec::ca("").with(|ca| ca.distinguished_name.push(DnType::CommonName, name));
    let key = rcgen::KeyPair::try_from(der(&cluster.ca.pair.key)).unwrap();
    cluster.write(
        "cp2/pki/ca.crt",
        pem("CERTIFICATE", spec.0.self_signed(&key).unwrap().der()),
    );
    assert_eq!(
        cluster.findings("verify cp1 cp2 cp3 w1"),
        ["error issuer-encoding cp2"]
    );
    let words =
        "ca.crt on cp2 has the subject \"CN=kubernetes\" in other bytes (PrintableString) than";
    assert_contains(&cluster.run("verify cp2").stdout, words);
}

#[test]
fn the_label_of_a_service_account_public_key_is_ignored() {
    let cluster = Foreign::new();
    let sound = cluster.read("cp1/pki/sa.pub");
    for label in ["RSA PUBLIC KEY", "EC PUBLIC KEY"] {
        cluster.write("cp1/pki/sa.pub", sound.replace("PUBLIC KEY", label));
        assert_eq!(cluster.findings("verify cp1 cp2"), [""; 0], "{label}");
    }
    let pkcs1 = [
        b"\x30\x46\x02\x41\x00".as_slice(),
        &[0xc3; 64],
        b"\x02\x01\x03",
    ]
    .concat();
    for label in ["RSA PUBLIC KEY", "PUBLIC KEY"] {
        cluster.write("cp1/pki/sa.pub", pem(label, &pkcs1));
        assert_contains(
            &cluster.run("verify cp1").expect(1).stdout,
            "a public key in PKCS#1 form",
        );
    }
}

#[test]
fn only_etcds_ca_file_must_hold_nothing_but_certificates() {
    let cluster = Foreign::new();
    for file in ["cp1/pki/ca.crt", "cp1/pki/etcd/ca.crt"] {
        cluster.write(file, cluster.read(file) + &key_pair().1);
    }
    assert_eq!(cluster.findings("verify cp1"), ["error etcd-ca-mixed cp1"]);
    assert_contains(
        &cluster.run("verify cp1").stdout,
        "etcd/ca.crt on cp1 has a PUBLIC KEY block",
    );
}
