//! OpenSSL and cfssl, as judges of kpki's files and as makers of CAs.

use std::collections::BTreeSet;

use crate::sandbox::{INVENTORY, Sandbox, assert_contains, embedded, rows};

const ONE_NODE: &str = "nodes: {name: cp1, roles: [control-plane, etcd], ips: 192.0.2.11}\n";

/// Holds every leaf of cp1, embedded ones too, against the CA file beside it. Returns how many there were.
fn verify_every_leaf(sandbox: &Sandbox, options: &str) -> usize {
    let mut count = 0;
    for file in sandbox.files("pki/nodes/cp1") {
        let path = format!("pki/nodes/cp1/{file}");
        let leaf = match embedded(
            &String::from_utf8_lossy(&std::fs::read(sandbox.path(&path)).unwrap()),
            "client-certificate-data",
        ) {
            Some(pem) => pem,
            None if file.ends_with(".crt") && !file.ends_with("ca.crt") => sandbox.read(&path),
            None => continue,
        };
        sandbox.write("leaf.crt", leaf);
        let ca = [("etcd", "etcd/ca"), ("front-proxy", "front-proxy-ca")]
            .into_iter()
            .find(|(word, _)| file.contains(word))
            .map_or("ca", |(_, ca)| ca);
        let purpose = if ["pki/apiserver.crt", "pki/kubelet.crt"].contains(&file.as_str()) {
            "sslserver"
        } else {
            "sslclient"
        };
        sandbox.program(&format!("openssl verify {options} -purpose {purpose} -CAfile pki/nodes/cp1/pki/{ca}.crt leaf.crt"));
        count += 1;
    }
    count
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn every_certificate_passes_strict_verification_in_every_phase() {
    for key_type in ["ecdsa-p256", "ecdsa-p384", "rsa-2048"] {
        let sandbox = Sandbox::issued(&format!("cluster: {{keyType: {key_type}}}\n{ONE_NODE}"));
        for step in [
            "issue",
            "ca extend",
            "ca rotate start",
            "ca rotate promote --deployed",
        ] {
            sandbox.ok(step);
            assert_eq!(
                verify_every_leaf(&sandbox, "-x509_strict -check_ss_sig"),
                14
            );
        }
        sandbox.program("openssl pkey -pubin -in pki/nodes/cp1/pki/sa.pub -noout");
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn encrypted_keys_and_the_revocation_list_open_in_openssl() {
    let sandbox = Sandbox::issued(INVENTORY);
    sandbox.ok("revoke --node cp3");
    sandbox.program("openssl crl -inform DER -in pki/nodes/cp1/pki/etcd/ca.crl -CAfile pki/ca/etcd/ca.crt -out list.pem");
    let check = |node| {
        sandbox.try_program(&format!("openssl verify -crl_check -CRLfile list.pem -CAfile pki/ca/etcd/ca.crt pki/nodes/{node}/pki/etcd/peer.crt"))
    };
    assert!(check("cp2").is_ok());
    assert_contains(&check("cp3").unwrap_err(), "certificate revoked");

    sandbox.write("secret", "open sesame\n");
    sandbox.ok("ca encrypt --passphrase-file secret");
    assert_eq!(
        sandbox.program("openssl pkey -in pki/ca/etcd/ca.key -passin file:secret -pubout"),
        sandbox.program("openssl x509 -in pki/ca/etcd/ca.crt -pubkey -noout")
    );
    assert_contains(
        &sandbox.program("openssl asn1parse -in pki/ca/etcd/ca.key"),
        "scrypt",
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn cas_of_openssl_are_adopted_whatever_their_key_and_name() {
    let makers = [
        "genrsa -traditional -out old/ca.key 2048",
        "ecparam -name secp384r1 -genkey -out old/ca.key",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -aes256 -pass file:secret -out old/ca.key",
    ];
    for maker in makers {
        let sandbox = Sandbox::empty();
        sandbox.write(
            "nodes.yaml",
            format!("cluster: {{keyType: ecdsa-p256}}\n{ONE_NODE}"),
        );
        sandbox.write("secret", "open sesame\n");
        sandbox.write("old/README", "");
        sandbox.program(&format!("openssl {maker}"));
        sandbox.program(
            "openssl req -x509 -key old/ca.key -passin file:secret -days 900 -multivalue-rdn -subj /DC=test/DC=example/OU=a/OU=b/CN=Old+O=Team -out old/ca.crt \
             -addext subjectKeyIdentifier=none -addext authorityKeyIdentifier=none -addext keyUsage=keyCertSign",
        );
        sandbox.ok("init --from old --passphrase-file secret");
        sandbox.ok("issue");
        assert_eq!(
            sandbox.read("pki/nodes/cp1/pki/ca.crt"),
            sandbox.read("old/ca.crt")
        );
        assert_eq!(verify_every_leaf(&sandbox, ""), 14);
        let name = |path, of_issuer: bool| {
            sandbox.certificate(path, |found| {
                if of_issuer {
                    found.issuer()
                } else {
                    found.subject()
                }
                .as_raw()
                .to_vec()
            })
        };
        assert_eq!(
            name("pki/nodes/cp1/kubelet.conf", true),
            name("old/ca.crt", false)
        );
        // An extension gives it the key identifier that strict clients want, and the leaves stay.
        sandbox.ok("ca extend");
        assert_eq!(verify_every_leaf(&sandbox, "-x509_strict"), 14);
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_ca_of_cfssl_is_adopted() {
    let sandbox = Sandbox::empty();
    sandbox.write("nodes.yaml", ONE_NODE);
    sandbox.write("request.json", r#"{"CN": "Kubernetes", "key": {"algo": "ecdsa", "size": 256}, "names": [{"C": "US", "O": "Kubernetes", "OU": "CA"}]}"#);
    let made: serde_json::Value =
        serde_json::from_str(&sandbox.program("cfssl gencert -initca request.json")).unwrap();
    sandbox.write("old/ca.pem", made["cert"].as_str().unwrap());
    sandbox.write("old/ca-key.pem", made["key"].as_str().unwrap());
    sandbox.ok("init --from old");
    sandbox.ok("issue");
    assert_eq!(verify_every_leaf(&sandbox, "-x509_strict"), 14);
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn keys_that_kpki_cannot_sign_with_are_refused_as_cas_and_judged_fairly_as_leaves() {
    let sandbox = Sandbox::empty();
    let made = |folder: &str, ca: &str, leaf: &str| {
        sandbox.write(&format!("{folder}/README"), "");
        sandbox.program(&format!("openssl req -x509 -nodes -subj /CN=ca -addext keyUsage=keyCertSign -days 900 -keyout {folder}/ca.key -out {folder}/ca.crt -newkey {ca}"));
        sandbox.program(&format!("openssl req -x509 -nodes -subj /CN=leaf -addext basicConstraints=CA:FALSE -days 300 -CA {folder}/ca.crt -CAkey {folder}/ca.key -keyout {folder}/leaf.key -out {folder}/leaf.crt -newkey {leaf}"));
        crate::sandbox::rows(
            &sandbox.json(&format!("verify {folder}"))["findings"],
            &["severity", "id"],
        )
    };
    // Nothing in these folders shows which program uses them.
    let unknown = "note not-understood";
    assert_eq!(made("sound", "rsa:2048", "rsa:2048"), [unknown]);
    assert_eq!(
        made("sha1", "rsa:2048", "rsa:2048 -sha1"),
        ["error signature-weak", unknown]
    );
    assert_eq!(
        made("short", "rsa:1024", "ed25519"),
        ["warning key-weak", unknown]
    );
    assert_eq!(
        made("p521", "ec -pkeyopt ec_paramgen_curve:P-521", "rsa:2048"),
        [unknown, "note not-checked"]
    );
    assert_contains(&sandbox.refused("init --from short"), "the key is RSA-1024");
    assert_contains(
        &sandbox.refused("init --from p521"),
        "the key is ECDSA P-521",
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn an_offline_root_signs_the_cas_at_first_and_in_a_rotation() {
    let sandbox = Sandbox::empty();
    sandbox.write("nodes.yaml", ONE_NODE);
    sandbox.program("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=Root -days 900 -keyout root.key -out root.crt -addext keyUsage=keyCertSign -addext 'nameConstraints=excluded;DNS:forbidden.test'");
    let have_signed = || {
        sandbox.ok("ca csr --out asked");
        for name in ["cluster", "etcd", "front-proxy"] {
            sandbox.program(&format!("openssl x509 -req -in asked/{name}.csr -CA root.crt -CAkey root.key -copy_extensions copy -days 2000 -out asked/{name}.crt"));
        }
        assert_contains(
            &sandbox.refused("ca install asked/cluster.crt"),
            "name it with --parent-cert",
        );
        sandbox.ok("ca install asked/cluster.crt asked/etcd.crt asked/front-proxy.crt --parent-cert root.crt");
    };
    sandbox.ok("init");
    have_signed();
    sandbox.ok("issue");
    sandbox.ok("ca rotate start --self-signed");
    have_signed();
    for step in ["promote", "finish"] {
        sandbox.ok(&format!("ca rotate {step} --deployed"));
        sandbox.ok("verify --strict");
    }
    sandbox.program("openssl verify -x509_strict -CAfile root.crt -untrusted pki/nodes/cp1/pki/ca.crt pki/nodes/cp1/pki/apiserver.crt");
    assert_contains(
        &sandbox.refused("ca install root.crt --parent-cert root.crt"),
        "root.crt: ",
    );
    sandbox.write(
        "nodes.yaml",
        format!("cluster: {{extraSANs: api.forbidden.test}}\n{ONE_NODE}"),
    );
    assert_contains(&sandbox.refused("issue"), "api.forbidden.test is excluded");
}

const RESTRICTIONS: &str = "\
basicConstraints=critical,CA:TRUE,pathlen:2
keyUsage=keyCertSign
extendedKeyUsage=serverAuth,clientAuth
nameConstraints=critical,permitted;IP:192.0.2.0/255.255.255.0,permitted;IP:10.0.0.0/255.0.0.0,permitted;IP:127.0.0.0/255.0.0.0,permitted;IP:::1/ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff,excluded;DNS:forbidden.test,excluded;email:example.test
certificatePolicies=2.999.1
subjectKeyIdentifier=01:02:03:04
2.999.2=ASN1:UTF8String:unknown
crlDistributionPoints=URI:http://root.example.test/root.crl
";
const PARENT: &str = "--parent-cert root.crt --parent-key root.key";

fn make_root(sandbox: &Sandbox, name: &str, options: &str) {
    sandbox.program(&format!("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name} -days 9000 -keyout {name}.key -out {name}.crt -addext keyUsage=keyCertSign {options}"));
}

/// A store whose cluster CA is `old/ca.crt`, which has [`RESTRICTIONS`] and is signed as `signer` says.
fn adopt_restricted_ca(signer: &str) -> Sandbox {
    let sandbox = Sandbox::empty();
    sandbox.write(
        "nodes.yaml",
        format!("cluster: {{keyType: ecdsa-p256}}\n{ONE_NODE}"),
    );
    sandbox.write("old/extensions", RESTRICTIONS);
    make_root(&sandbox, "root", "");
    sandbox.program("openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=Team/OU=a/OU=b/CN=Old -keyout old/ca.key -out old.csr");
    sandbox.program(&format!(
        "openssl x509 -req -in old.csr {signer} -days 900 -extfile old/extensions -out old/ca.crt"
    ));
    sandbox.ok("init --from old");
    sandbox.ok("issue");
    sandbox.copy("pki/nodes/cp1/pki/apiserver.crt", "deployed.crt");
    sandbox
}

/// Those in which the cluster CA differs from `old/ca.crt`, by OID and without the AKI.
fn changed_extensions(sandbox: &Sandbox) -> Vec<String> {
    let [old, new] = ["old/ca.crt", "pki/nodes/cp1/pki/ca.crt"].map(|path| {
        sandbox.certificate(path, |ca| {
            let each = ca.extensions().iter();
            each.map(|one| (one.oid.to_id_string(), one.critical, one.value.to_vec()))
                .collect::<BTreeSet<_>>()
        })
    });
    let mut changed: Vec<String> = old
        .symmetric_difference(&new)
        .map(|(oid, ..)| oid.clone())
        .collect();
    changed.dedup();
    changed.retain(|oid| oid != "2.5.29.35");
    changed
}

/// The certificate from before the change is still the store's, and valid up to `root`.
fn assert_leaves_stay(sandbox: &Sandbox, root: &str) {
    assert_eq!(
        sandbox.read("pki/nodes/cp1/pki/apiserver.crt"),
        sandbox.read("deployed.crt")
    );
    sandbox.program(&format!("openssl verify -x509_strict -check_ss_sig -purpose sslserver -CAfile {root} -untrusted pki/nodes/cp1/pki/ca.crt deployed.crt"));
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_ca_that_is_extended_under_a_parent_keeps_its_name_and_extensions() {
    let sandbox = adopt_restricted_ca("-CA root.crt -CAkey root.key");
    let changes = |options| {
        rows(
            &sandbox.json(&format!("ca extend cluster {PARENT} {options}"))["changes"],
            &["path"],
        )
    };
    assert_eq!(changes("--dry-run"), changes(""));
    assert_eq!(changed_extensions(&sandbox), [""; 0]);
    assert_leaves_stay(&sandbox, "root.crt");

    // Another parent has another CRL, and its limits are added to the CA's own.
    sandbox.write("empty.cnf", "");
    make_root(
        &sandbox,
        "strict",
        "-config empty.cnf -addext basicConstraints=critical,CA:TRUE,pathlen:1 -addext 'nameConstraints=excluded;DNS:other.test,permitted;IP:10.96.0.0/255.240.0.0,permitted;IP:128.0.0.0/128.0.0.0,permitted;IP:127.0.0.0/255.0.0.0,permitted;IP:::/::'",
    );
    sandbox.ok("ca extend cluster --parent-cert strict.crt --parent-key strict.key");
    assert_eq!(
        changed_extensions(&sandbox),
        ["2.5.29.19", "2.5.29.30", "2.5.29.31"]
    );
    let limits = sandbox.program("openssl x509 -in pki/nodes/cp1/pki/ca.crt -noout -ext basicConstraints,nameConstraints,crlDistributionPoints");
    assert_eq!(
        limits.split_whitespace().collect::<Vec<_>>().join(" "),
        "X509v3 Basic Constraints: critical CA:TRUE, pathlen:0 X509v3 Name Constraints: critical \
         Permitted: IP:192.0.2.0/255.255.255.0 IP:127.0.0.0/255.0.0.0 IP:0:0:0:0:0:0:0:1/FFFF:FFFF:FFFF:FFFF:FFFF:FFFF:FFFF:FFFF IP:10.96.0.0/255.240.0.0 \
         Excluded: DNS:forbidden.test DNS:other.test email:example.test"
    );
    assert_leaves_stay(&sandbox, "strict.crt");

    make_root(
        &sandbox,
        "apart",
        "-addext 'nameConstraints=permitted;IP:203.0.113.0/255.255.255.0'",
    );
    assert_contains(
        &sandbox.refused("ca extend cluster --parent-cert apart.crt --parent-key apart.key"),
        "permit no IP address in common",
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_self_signed_ca_that_is_extended_gains_no_key_usage() {
    let sandbox = adopt_restricted_ca("-key old/ca.key");
    // A leaf from another tool, which names its CA's serial.
    sandbox.program("openssl req -new -x509 -newkey rsa:2048 -nodes -keyout own.key -subj /CN=own -CA pki/ca/cluster/ca.crt -CAkey pki/ca/cluster/ca.key -addext basicConstraints=CA:FALSE -addext authorityKeyIdentifier=keyid,issuer:always -out own.crt");
    sandbox.ok("ca extend cluster");
    sandbox.program("openssl verify -CAfile pki/ca/cluster/ca.crt own.crt");
    assert_eq!(changed_extensions(&sandbox), [""; 0]);
    assert_leaves_stay(&sandbox, "pki/nodes/cp1/pki/ca.crt");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn an_offline_root_is_asked_for_what_the_ca_has() {
    let sandbox = adopt_restricted_ca("-CA root.crt -CAkey root.key");
    sandbox.ok("ca csr cluster");
    let install = |options: &str| {
        sandbox.program(&format!("openssl x509 -req -in cluster.csr -CA root.crt -CAkey root.key -copy_extensions copy -days 2000 -out new.crt {options}"));
        sandbox.ok("ca install new.crt --parent-cert root.crt")
    };
    assert!(!install("").contains("key identifier"));
    // Where the CRL lies is for the root to say.
    assert_eq!(changed_extensions(&sandbox), ["2.5.29.31"]);
    assert_leaves_stay(&sandbox, "root.crt");

    sandbox.write("own.cnf", "subjectKeyIdentifier=0A:0B\n");
    assert_contains(
        &install("-extfile own.cnf"),
        "changed the cluster CA's subject key identifier from 01:02:03:04 to 0A:0B.",
    );
    assert_eq!(verify_every_leaf(&sandbox, "-partial_chain"), 14);
}
