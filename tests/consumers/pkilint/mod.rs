//! pkilint's RFC 5280 checks, over each kind of certificate and CRL that kpki issues.
//!
//! `approve` needs an API server. It signs with the same call as `sign`, which is covered here.

mod corpus;

use crate::sandbox::Sandbox;
use corpus::{Corpus, Finding};

struct Waiver {
    code: &'static str,
    applies: fn(&Finding) -> bool,
}

/// Any other finding fails the test, whatever its severity. So does a waiver that nothing needs.
const WAIVERS: &[Waiver] = &[
    // No fault: it reports that a key identifier is a truncated SHA-256 hash (RFC 7093), as Go's are.
    Waiver {
        code: "pkix.subject_key_identifier_rfc7093_method_1_identified",
        applies: |_| true,
    },
    // pkilint wants two labels or more, which RFC 5280 does not ask for. Clients dial nodes and Services
    // by these names.
    Waiver {
        code: "pkix.invalid_domain_name_syntax",
        applies: |it| names_one_of(it, &["cp1", "w1", "kubernetes", "localhost", "hook"]),
    },
    // RFC 5280 leaves wildcards to applications, and RFC 6125 defines them. The inventory asks for this one.
    Waiver {
        code: "pkix.invalid_domain_name_syntax",
        applies: |it| names_one_of(it, &["*.apps.example.test"]),
    },
    // RFC 5280 limits a common name to 64 characters. Kubernetes knows a kubelet only by the common name
    // system:node:NAME, and allows longer names for nodes. Go does not apply the limit.
    Waiver {
        code: "itu.invalid_asn1_syntax",
        applies: |it| it.origin.contains(LONG_NAME) && it.message.contains("X520CommonName"),
    },
    // The rest are kubeadm's own. A renewed certificate and an extended CA keep their extensions on purpose.
    // kubeadm sets keyEncipherment whatever the key's type, and Go ignores it.
    Waiver {
        code: "pkix.key_usage_value_prohibited_for_ec",
        applies: |it| it.origin.starts_with(AS_KUBEADM),
    },
    // Go gives a key identifier only to CAs. For leaves, RFC 5280 only recommends one.
    Waiver {
        code: "pkix.certificate_skid_end_entity_missing",
        applies: |it| it.origin.starts_with(AS_KUBEADM),
    },
    // No fault: the identifier of kubeadm's CAs is a SHA-1 hash, and their leaves name it.
    Waiver {
        code: "pkix.subject_key_identifier_method_1_identified",
        applies: |it| it.origin.starts_with(AS_KUBEADM),
    },
    // kubeadm repeats a CA's common name as a SAN.
    Waiver {
        code: "pkix.invalid_domain_name_syntax",
        applies: |it| {
            it.origin.starts_with(AS_KUBEADM) && names_one_of(it, &["etcd-ca", "front-proxy-ca"])
        },
    },
];

fn names_one_of(finding: &Finding, names: &[&str]) -> bool {
    let quoted = finding.message.split('"').nth(1);
    quoted.is_some_and(|name| names.contains(&name))
}

const LONG_NAME: &str = "ip-192-0-2-22.workers.eu-central-1.compute.example.test";
const AS_KUBEADM: &str = "signed again as kubeadm made it";
const PARENT: &str = "--parent-cert root/ca.crt --parent-key root/ca.key";
const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";

/// Every built-in profile applies to some node of it.
fn inventory() -> String {
    format!(
        "\
cluster: {{endpoint: 'api.example.test:6443', extraSANs: '*.apps.example.test', etcdClients: [calico, flannel], kubeadm: true}}
nodes:
  - {{name: cp1, roles: [control-plane, etcd], ips: [192.0.2.11, '2001:db8::11'], hostnames: cp1.example.test}}
  - {{name: w1, roles: worker, ips: 192.0.2.21}}
  - {{name: {LONG_NAME}, roles: worker, ips: 192.0.2.22}}
users: {{name: ci-deploy, groups: [deployers, viewers]}}
workloads: {{name: hook-tls, namespace: ops, services: hook}}
"
    )
}

struct Scenario<'a> {
    name: &'a str,
    sandbox: Sandbox,
    corpus: &'a mut Corpus,
}

impl<'a> Scenario<'a> {
    fn new(name: &'a str, corpus: &'a mut Corpus) -> Self {
        let sandbox = Sandbox::in_memory();
        Self {
            name,
            sandbox,
            corpus,
        }
    }

    /// Runs kpki, and checks how many new certificates and CRLs there are.
    #[track_caller]
    fn issues(&mut self, count: usize, arguments: &str) {
        self.sandbox.ok(arguments);
        let origin = format!("{}, {arguments}", self.name);
        let new = self.corpus.add(&origin, &self.sandbox, "");
        assert_eq!(new, count, "{origin}");
    }

    fn foreign(&mut self, program: &str) {
        self.sandbox.program(program);
        self.corpus.add_foreign(&self.sandbox, "");
    }
}

fn every_command(corpus: &mut Corpus) {
    let mut it = Scenario::new("every profile", corpus);
    it.sandbox.write("nodes.yaml", inventory());
    // From 2050 on, a date has another encoding.
    it.issues(3, "init --ca-validity 40y");
    it.issues(29, "issue");
    it.sandbox.copy("pki/nodes/cp1", "copies/cp1");
    it.issues(16, "repair copies/cp1 --all --add-san 192.0.2.5");
    it.issues(
        1,
        "kubeconfig zoë@example.test --group a --group b --out zoe.conf",
    );
    it.sandbox.program(&format!(
        "openssl req {NEW_KEY} -subj /CN=any -keyout w1.key -out w1.csr"
    ));
    it.issues(1, "sign w1.csr --as kubelet-serving --node w1 --out w1.crt");
    it.issues(1, "revoke --serial 01 --ca etcd");
    it.issues(1, "revoke --serial 80ff --ca etcd");
    it.issues(2, "rotate etcd-peer");
    it.issues(1, &format!("ca add {}", "a".repeat(63)));
    it.issues(5, "ca extend --ca-validity 45y");
    it.issues(5, "ca rotate start");
    it.issues(29, "ca rotate promote --deployed");
}

/// RSA keys are slow to make, so each type signs one CA, one server, one client and a CRL.
fn other_key_types(corpus: &mut Corpus) {
    for key_type in ["ecdsa-p384", "rsa-2048", "rsa-3072", "rsa-4096"] {
        let mut it = Scenario::new(key_type, corpus);
        let node = "nodes: {name: cp1, roles: [control-plane, etcd], ips: 192.0.2.11}";
        it.sandbox.write("nodes.yaml", node);
        it.issues(3, "init");
        it.issues(
            1,
            &format!("ca rotate recover etcd --force --key-type {key_type}"),
        );
        it.sandbox.write(
            "nodes.yaml",
            format!("{node}\ncluster: {{keyType: {key_type}}}"),
        );
        it.issues(1, "issue etcd-client");
        it.issues(1, "revoke --serial 01 --ca etcd");
    }
}

fn under_a_root(corpus: &mut Corpus) {
    let mut it = Scenario::new("under a root", corpus);
    it.sandbox.write("root/README", "");
    it.foreign(&format!(
        "openssl req -x509 {NEW_KEY} -subj /O=Example/CN=Root -days 9000 -keyout root/ca.key -out root/ca.crt \
         -addext keyUsage=keyCertSign -addext 'nameConstraints=excluded;DNS:forbidden.test,excluded;IP:198.51.100.0/255.255.255.0'"
    ));
    it.sandbox.write("nodes.yaml", inventory());
    it.issues(3, &format!("init {PARENT}"));
    it.issues(4, "issue apiserver");
    it.issues(3, &format!("ca extend --ca-validity 20y {PARENT}"));
    it.issues(3, &format!("ca rotate start {PARENT}"));
}

fn repair_and_adoption_of_kubeadm(corpus: &mut Corpus) {
    let mut it = Scenario::new(AS_KUBEADM, corpus);
    let folder = it.sandbox.path("cp1/pki");
    it.sandbox.write(
        "kubeadm.yaml",
        format!(
            "\
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {{name: cp1, criSocket: 'unix:///absent.sock'}}
localAPIEndpoint: {{advertiseAddress: 192.0.2.11}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
encryptionAlgorithm: ECDSA-P256
caCertificateValidityPeriod: 48h
certificateValidityPeriod: 24h
certificatesDir: '{}'
",
            folder.display()
        ),
    );
    it.foreign("kubeadm init phase certs all --config kubeadm.yaml");
    it.issues(10, "repair cp1 --expiring 30d");
    it.issues(
        1,
        "repair cp1 --add-san api.example.test --add-san 2001:db8::5",
    );

    it.name = "new under kubeadm's CAs";
    it.sandbox.remove("cp1/pki/front-proxy-client.crt");
    it.issues(1, "repair cp1");
    it.sandbox.write("nodes.yaml", inventory());
    it.issues(0, "init --from cp1");
    it.issues(4, "issue apiserver");

    it.name = AS_KUBEADM;
    it.issues(3, "ca extend --ca-validity 30y");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn pkilint_finds_nothing_but_what_is_waived() {
    let mut corpus = Corpus::default();
    every_command(&mut corpus);
    other_key_types(&mut corpus);
    under_a_root(&mut corpus);
    repair_and_adoption_of_kubeadm(&mut corpus);
    let findings = corpus.lint();

    let covers = |waiver: &Waiver, it: &Finding| waiver.code == it.code && (waiver.applies)(it);
    let is_waived = |it: &Finding| WAIVERS.iter().any(|waiver| covers(waiver, it));
    let faults: Vec<_> = findings.iter().filter(|it| !is_waived(it)).collect();
    assert!(faults.is_empty(), "{faults:#?}");
    for (index, waiver) in WAIVERS.iter().enumerate() {
        let is_needed = findings.iter().any(|it| covers(waiver, it));
        assert!(is_needed, "remove waiver {index}, of {}", waiver.code);
    }
}
