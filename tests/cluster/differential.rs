//! `verify` gives an error exactly where the real kubectl, API server or etcd refuses.

use std::fs;
use std::path::{Path, PathBuf};

use rcgen::{CustomExtension, GeneralSubtree, IsCa, KeyUsagePurpose, NameConstraints};

use crate::forge::{self, Ca, Pair, Spec, base64, edit, kubeconfig, write};
use crate::harness::{
    Cluster, Component, Etcdctl, Kubectl, Node, Role, kpki, kpki_command, progress, sealed,
    write_inventory,
};
use crate::programs;

const SERVER: &str = "https://192.0.2.11:6443";
const P256: &str = "-newkey ec -pkeyopt ec_paramgen_curve:P-256";
const API_NAMES: [&str; 7] = [
    "192.0.2.11",
    "10.96.0.1",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
    "cp1",
];

/// One control-plane node's folder, and the CAs behind it.
struct Files {
    folder: PathBuf,
    ca: Ca,
    etcd_ca: Ca,
}

/// What the real program does, and then `verify` unless a reason says why not.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Real {
    Accepts,
    Refuses,
    AcceptsButIsAnError(&'static str),
}
use Real::{Accepts, AcceptsButIsAnError, Refuses};

type Case = (&'static str, Real, fn(&Files));

impl Files {
    fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    fn admin(&self, user: &Pair) {
        write(
            self.path("admin.conf"),
            kubeconfig(SERVER, self.ca.cert(), user),
        );
    }

    fn change_admin(&self, change: impl FnOnce(String) -> String) {
        let before = fs::read_to_string(self.path("admin.conf")).unwrap();
        let after = change(before.clone());
        assert_ne!(before, after);
        write(self.path("admin.conf"), after);
    }

    fn edit_admin(&self, from: &str, to: &str) {
        edit(self.path("admin.conf"), from, to);
    }

    /// An admin under an intermediate, which it sends along.
    fn admin_under(&self, intermediate: Spec, leaf: Spec) {
        let intermediate = self.ca.sign_ca(intermediate);
        let user = intermediate.sign(leaf);
        self.admin(&Pair {
            cert: user.cert + intermediate.cert(),
            ..user
        });
    }

    /// An admin that OpenSSL makes, for keys and digests that rcgen lacks.
    fn admin_by_openssl(&self, arguments: &str) {
        self.admin_signed_by("pki/ca/cluster/ca", arguments);
    }

    /// An admin of a further CA that the API server trusts.
    fn admin_of_other_ca(&self, of_ca: &str, of_admin: &str) {
        self.append("pki/ca.crt", &other_ca(of_ca));
        self.admin_signed_by("other", &format!("{P256} {of_admin}"));
    }

    /// A sound certificate, and its key as `openssl ec` rewrites it.
    fn admin_with_key(&self, arguments: &str) {
        let user = self.ca.sign(admin());
        write("./made.key", &user.key);
        openssl(&format!("ec -in made.key -out rewritten.key {arguments}"));
        let key = fs::read_to_string("rewritten.key").unwrap();
        self.admin(&Pair { key, ..user });
    }

    /// The cluster's CA again, with the string type that this mask selects.
    fn renewed_ca(&self, mask: &str) -> String {
        write("./mask.cnf", format!("[req]\nstring_mask = {mask}\n"));
        openssl(
            "req -x509 -config mask.cnf -key pki/ca/cluster/ca.key -subj /CN=kubernetes -addext basicConstraints=CA:TRUE -days 900 -out renewed.crt",
        );
        fs::read_to_string("renewed.crt").unwrap()
    }

    fn append(&self, name: &str, text: &str) {
        write(
            self.path(name),
            fs::read_to_string(self.path(name)).unwrap() + text,
        );
    }

    fn admin_signed_by(&self, ca: &str, arguments: &str) {
        openssl(&format!(
            "req -x509 -CA {ca}.crt -CAkey {ca}.key -subj /CN=admin -addext basicConstraints=CA:FALSE -days 300 -nodes -keyout made.key -out made.crt {arguments}"
        ));
        self.admin(&Pair {
            cert: fs::read_to_string("made.crt").unwrap(),
            key: fs::read_to_string("made.key").unwrap(),
        });
    }

    /// A service-account key, and its public half as `public` writes it.
    fn token_keys(&self, algorithm: &str, public: &str) {
        let [key, verifier] =
            ["pki/sa.key", "pki/sa.pub"].map(|name| self.path(name).display().to_string());
        openssl(&format!("genpkey -algorithm {algorithm} -out {key}"));
        openssl(&format!("{public} -in {key} -out {verifier}"));
        forge::chmod(verifier, 0o600);
    }

    fn etcd_env(&self, from: &str, to: &str) {
        edit(self.path("etcd.env"), from, to);
    }
}

fn openssl(arguments: &str) {
    programs::stdout(programs::command("openssl").args(arguments.split(' ')));
}

/// Writes other.crt and other.key, with a P-256 key unless `arguments` start with another.
fn other_ca(arguments: &str) -> String {
    let key = if arguments.starts_with("-newkey") {
        arguments
    } else {
        &format!("{P256} {arguments}")
    };
    openssl(&format!(
        "req -x509 -subj /CN=other -days 900 -nodes -keyout other.key -out other.crt {key}"
    ));
    fs::read_to_string("other.crt").unwrap()
}

fn edit_all(path: &Path, from: &str, to: &str) {
    write(path, fs::read_to_string(path).unwrap().replace(from, to));
}

fn admin() -> Spec {
    Spec::client("admin")
}

#[rustfmt::skip]
const KUBECTL: &[Case] = &[
    ("untouched", Accepts, |_| {}),
    ("CRLF", Accepts, |f| f.change_admin(|text| text.replace('\n', "\r\n"))),
    ("a byte order mark", Accepts, |f| f.change_admin(|text| format!("\u{feff}{text}"))),
    ("every line indented", Accepts, |f| f.change_admin(|text| text.lines().map(|line| format!("  {line}\n")).collect())),
    ("a space before the first line", Refuses, |f| f.change_admin(|text| format!(" {text}"))),
    ("a space before another line", Refuses, |f| f.edit_admin("\ncontexts:", "\n contexts:")),
    ("no user in the context", Refuses, |f| f.edit_admin("    user: me\n", "")),
    ("a dangling user", Refuses, |f| f.edit_admin("user: me", "user: you")),
    ("a dangling cluster", Refuses, |f| f.edit_admin("cluster: local", "cluster: remote")),
    ("no current context", Refuses, |f| f.edit_admin("current-context: main\n", "")),
    ("a dangling current context", Refuses, |f| f.edit_admin("current-context: main", "current-context: other")),
    ("no apiVersion or kind", Accepts, |f| f.change_admin(|text| text.replace("apiVersion: v1\n", "").replace("kind: Config\n", ""))),
    ("one user twice", Refuses, |f| f.change_admin(|text| text + "- name: me\n  user: {token: x}\n")),
    ("a number for a name", Refuses, |f| f.change_admin(|text| text.replace(": main", ": 1"))),
    ("data and a path", Refuses, |f| f.edit_admin("    server:", "    certificate-authority: pki/ca.crt\n    server:")),
    ("a relative path", Accepts, |f| f.edit_admin(&format!("-data: {}", base64(f.ca.cert())), ": pki/ca.crt")),
    ("a path from ~", Refuses, |f| f.edit_admin(&format!("-data: {}", base64(f.ca.cert())), ": ~/ca.crt")),
    ("data encoded twice", Refuses, |f| f.edit_admin(&base64(f.ca.cert()), &base64(&base64(f.ca.cert())))),
    ("bad base64", Refuses, |f| f.edit_admin("client-key-data: ", "client-key-data: *")),
    ("a CA as DER", Refuses, |f| { write(f.path("ca.der"), forge::der(f.ca.cert())); f.edit_admin(&format!("-data: {}", base64(f.ca.cert())), ": ca.der") }),
    ("a CA after a byte order mark", Refuses, |f| f.edit_admin(&base64(f.ca.cert()), &base64(&format!("\u{feff}{}", f.ca.cert())))),
    ("a CA with text around it", Accepts, |f| f.edit_admin(&base64(f.ca.cert()), &base64(&format!("ours:\n{}the end\n", f.ca.cert())))),
    ("a server without a scheme", Refuses, |f| f.edit_admin("https://", "")),
    ("a server by http", Refuses, |f| f.edit_admin("https://", "http://")),
    ("a server by a name that it lacks", Refuses, |f| f.edit_admin("192.0.2.11", "cp1.example.test")),
    ("that name with tls-server-name", Accepts, |f| f.edit_admin("192.0.2.11:6443", "cp1.example.test:6443\n    tls-server-name: kubernetes")),
    ("a CA of the same name", Refuses, |f| f.edit_admin(&base64(f.ca.cert()), &base64(Ca::new("kubernetes").cert()))),
    ("no verification", AcceptsButIsAnError("anyone can pose as the server"), |f| f.edit_admin(&format!("certificate-authority-data: {}", base64(f.ca.cert())), "insecure-skip-tls-verify: true")),
    ("a key that all can read", AcceptsButIsAnError("any account on the node is then an administrator"), |f| forge::chmod(f.path("admin.conf"), 0o644)),
    ("an expired client", Refuses, |f| f.admin(&f.ca.sign(admin().days(-9, -1)))),
    ("a client from tomorrow", Refuses, |f| f.admin(&f.ca.sign(admin().days(1, 99)))),
    ("an expiring client", Accepts, |f| f.admin(&f.ca.sign(admin().days(-99, 1)))),
    ("a client that outlives its CA", Accepts, |f| f.admin(&f.ca.sign(admin().days(-1, 5000)))),
    ("a serving certificate as the client's", Refuses, |f| f.admin(&f.ca.sign(Spec::server("admin", &["cp1"])))),
    ("a client with no usages", Accepts, |f| f.admin(&f.ca.sign(Spec::named("admin")))),
    ("a client of the etcd CA", Refuses, |f| f.admin(&f.etcd_ca.sign(admin()))),
    ("a client of a CA of the same name", Refuses, |f| f.admin(&Ca::new("kubernetes").sign(admin()))),
    ("another's key", Refuses, |f| f.admin(&Pair { key: forge::key_pair().0, ..f.ca.sign(admin()) })),
    ("an intermediate left out", Refuses, |f| f.admin(&f.ca.sign_ca(Spec::ca("team")).sign(admin()))),
    ("an intermediate sent along", AcceptsButIsAnError("the client CA file then stands above another CA, which can mint any identity"), |f| f.admin_under(Spec::ca("team"), admin())),
    ("an expired intermediate", Refuses, |f| f.admin_under(Spec::ca("team").days(-9, -1), admin())),
    ("an intermediate that is no CA", Refuses, |f| f.admin_under(Spec::ca("team").with(|ca| ca.is_ca = IsCa::ExplicitNoCa), admin())),
    ("an intermediate without keyCertSign", Refuses, |f| f.admin_under(Spec::ca("team").with(|ca| ca.key_usages = vec![KeyUsagePurpose::DigitalSignature]), admin())),
    ("a name outside the constraints", Refuses, |f| f.admin_under(Spec::ca("team").with(|ca| ca.name_constraints = Some(NameConstraints { permitted_subtrees: vec![GeneralSubtree::DnsName("team.test".into())], excluded_subtrees: vec![] })), admin().dns("other.test"))),
    ("SHA-1", Refuses, |f| f.admin_by_openssl("-newkey rsa:2048 -sha1")),
    ("a P-521 client", Accepts, |f| f.admin_by_openssl("-newkey ec -pkeyopt ec_paramgen_curve:P-521")),
    ("an Ed25519 client", Accepts, |f| f.admin_by_openssl("-newkey ed25519")),
    ("a P-224 client", Refuses, |f| f.admin_by_openssl("-newkey ec -pkeyopt ec_paramgen_curve:P-224")),
    ("a secp256k1 client", Refuses, |f| f.admin_by_openssl("-newkey ec -pkeyopt ec_paramgen_curve:secp256k1")),
    ("a Brainpool client", Refuses, |f| f.admin_by_openssl("-newkey ec -pkeyopt ec_paramgen_curve:brainpoolP256r1")),
    ("an Ed448 client", Refuses, |f| f.admin_by_openssl("-newkey ed448")),
    ("an RSA-PSS client", Refuses, |f| f.admin_by_openssl("-newkey rsa-pss")),
    ("explicit curve parameters", Refuses, |f| f.admin_by_openssl(&format!("{P256} -pkeyopt ec_param_enc:explicit"))),
    ("a negative serial number", Refuses, |f| f.admin_by_openssl(&format!("{P256} -set_serial -5"))),
    ("a serial number of zero", Accepts, |f| f.admin_by_openssl(&format!("{P256} -set_serial 0"))),
    ("a critical SKI", Refuses, |f| f.admin_by_openssl(&format!("{P256} -addext subjectKeyIdentifier=critical,hash"))),
    ("a critical AKI", Refuses, |f| f.admin_by_openssl(&format!("{P256} -addext authorityKeyIdentifier=critical,keyid"))),
    ("a critical AIA", Refuses, |f| f.admin_by_openssl(&format!("{P256} -addext authorityInfoAccess=critical,OCSP;URI:http://ocsp.test"))),
    ("SHA-224", Refuses, |f| f.admin_by_openssl(&format!("{P256} -sha224"))),
    ("SHA-3", Refuses, |f| f.admin_by_openssl(&format!("{P256} -sha3-256"))),
    ("a URI SAN", Accepts, |f| f.admin_by_openssl(&format!("{P256} -addext subjectAltName=URI:spiffe://a.test/x"))),
    ("a URI SAN with an empty label", Refuses, |f| f.admin_by_openssl(&format!("{P256} -addext subjectAltName=URI:spiffe://a..test/x"))),
    ("a DNS SAN that is not ASCII", Refuses, |f| f.admin_by_openssl(&format!("{P256} -addext subjectAltName=DNS:bücher.test"))),
    ("a critical SAN that Go does not read", Refuses, |f| f.admin_by_openssl(&format!("{P256} -addext subjectAltName=critical,RID:1.2.3"))),
    ("one policy twice", Refuses, |f| f.admin_by_openssl(&format!("{P256} -addext certificatePolicies=1.2.3,1.2.3"))),
    ("a required policy that is absent", Refuses, |f| f.admin_by_openssl(&format!("{P256} -addext policyConstraints=requireExplicitPolicy:0"))),
    ("explicit curve parameters in the key alone", Refuses, |f| f.admin_with_key("-param_enc explicit")),
    ("a compressed point in the key alone", Accepts, |f| f.admin_with_key("-conv_form compressed")),
    ("a compressed point", Refuses, |f| { f.admin_with_key("-conv_form compressed"); f.admin_by_openssl("-key rewritten.key") }),
    ("one extension twice", Refuses, |f| f.admin(&f.ca.sign(admin().with(|leaf| leaf.custom_extensions = vec![CustomExtension::from_oid_content(&[1, 2, 3], vec![5, 0]); 2])))),
    ("a second CA that does not parse", Accepts, |f| f.edit_admin(&base64(f.ca.cert()), &base64(&(other_ca("-set_serial -5") + f.ca.cert())))),
    ("a public key among the CAs", Accepts, |f| f.edit_admin(&base64(f.ca.cert()), &base64(&(forge::key_pair().1 + f.ca.cert())))),
    ("a CA renewed in another string type", Refuses, |f| f.edit_admin(&base64(f.ca.cert()), &base64(&f.renewed_ca("default")))),
    ("a CA renewed in the same string type", Accepts, |f| f.edit_admin(&base64(f.ca.cert()), &base64(&f.renewed_ca("utf8only")))),
];

#[rustfmt::skip]
const API_SERVER: &[Case] = &[
    ("its address as a DNS SAN", Refuses, |f| f.ca.sign(Spec::server("api", &API_NAMES[1..]).dns("192.0.2.11")).write(f.path("pki/apiserver"))),
    ("a client certificate served", Refuses, |f| f.ca.sign(Spec::server("api", &API_NAMES).with(|leaf| leaf.extended_key_usages = Spec::client("").0.extended_key_usages)).write(f.path("pki/apiserver"))),
    ("a key for a certificate", Refuses, |f| write(f.path("pki/apiserver.crt"), forge::key_pair().0)),
    ("an Ed25519 token key", Refuses, |f| f.token_keys("ed25519", "pkey -pubout")),
    ("an RSA verifier as PKCS#1", Refuses, |f| f.token_keys("RSA", "rsa -RSAPublicKey_out")),
    ("an RSA private key as the verifier", Accepts, |f| f.token_keys("RSA", "pkey")),
    ("an EC private key as the verifier", Refuses, |f| f.token_keys("EC -pkeyopt ec_paramgen_curve:P-256", "pkey")),
    ("a verifier under another label", Accepts, |f| edit_all(&f.path("pki/sa.pub"), "PUBLIC KEY", "RSA PUBLIC KEY")),
    ("PKCS#1 under the usual label", Refuses, |f| { f.token_keys("RSA", "rsa -RSAPublicKey_out"); edit_all(&f.path("pki/sa.pub"), "RSA PUBLIC", "PUBLIC") }),
    ("a second client CA that does not parse", Refuses, |f| f.append("pki/ca.crt", &other_ca("-set_serial -5"))),
    ("a public key among the client CAs", Accepts, |f| f.append("pki/ca.crt", &forge::key_pair().1)),
    ("a public key among etcd's CAs", Refuses, |f| f.append("pki/etcd/ca.crt", &forge::key_pair().1)),
    ("a URI within the constraints", Accepts, |f| f.admin_of_other_ca("-addext nameConstraints=critical,permitted;URI:.in.test", "-addext subjectAltName=URI:spiffe://a.in.test:8/x,email:a@out.test")),
    ("a URI outside the constraints", Refuses, |f| f.admin_of_other_ca("-addext nameConstraints=critical,permitted;URI:.in.test", "-addext subjectAltName=URI:spiffe://a.out.test/x")),
    ("a URI without a host under constraints", Refuses, |f| f.admin_of_other_ca("-addext nameConstraints=critical,permitted;URI:.in.test", "-addext subjectAltName=URI:urn:a")),
    ("an email address outside the constraints", Refuses, |f| f.admin_of_other_ca("-addext nameConstraints=critical,permitted;email:in.test", "-addext subjectAltName=email:a@out.test")),
    ("a trailing dot under any constraint", Refuses, |f| f.admin_of_other_ca("-addext nameConstraints=critical,permitted;email:in.test", "-addext subjectAltName=DNS:a.test.")),
    ("a CA with an RSA-PSS key", Refuses, |f| f.admin_of_other_ca("-newkey rsa-pss", "-sigopt rsa_pss_saltlen:digest")),
    ("a PSS signature", Accepts, |f| f.admin_of_other_ca("-newkey rsa:2048", "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest")),
    ("a PSS signature with a long salt", Refuses, |f| f.admin_of_other_ca("-newkey rsa:2048", "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:max")),
    ("a required policy that is present", Accepts, |f| f.admin_of_other_ca("-addext policyConstraints=requireExplicitPolicy:0", "-addext policyConstraints=requireExplicitPolicy:0 -addext certificatePolicies=1.2.3")),
    ("a verifier of another key", AcceptsButIsAnError("it reports ready, and then refuses every token"), |f| write(f.path("pki/sa.pub"), forge::key_pair().1)),
];

#[rustfmt::skip]
const ETCD: &[Case] = &[
    ("a server without the client usage", Accepts, |f| f.etcd_ca.sign(Spec::server("cp1", &["192.0.2.11"])).write(f.path("pki/etcd/server"))),
    ("its address only in the common name", Refuses, |f| f.etcd_ca.sign(Spec::peer("192.0.2.11", &[])).write(f.path("pki/etcd/server"))),
    ("a client of the cluster CA", Refuses, |f| f.ca.sign(admin()).write(f.path("pki/etcd/healthcheck-client"))),
    ("a certificate without its key", Refuses, |f| f.etcd_env("ETCD_KEY_FILE=", "#")),
    ("a misspelt variable", Refuses, |f| f.etcd_env("ETCD_CERT_FILE", "ETCD_CERTFILE")),
    ("no member of its own cluster", Refuses, |f| f.etcd_env("ETCD_INITIAL_CLUSTER=cp1", "ETCD_INITIAL_CLUSTER=cp9")),
    ("suites without HTTP/2's", Refuses, |f| f.etcd_env("ETCD_NAME", "ETCD_CIPHER_SUITES=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384\nETCD_NAME")),
    ("suites for another key", Accepts, |f| f.etcd_env("ETCD_NAME", "ETCD_CIPHER_SUITES=TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256\nETCD_NAME")),
    ("client-cert-auth off beside a CA", Accepts, |f| f.etcd_env("ETCD_CLIENT_CERT_AUTH=true", "ETCD_CLIENT_CERT_AUTH=false")),
    ("a public key among its CAs", Refuses, |f| f.append("pki/etcd/ca.crt", &forge::key_pair().1)),
    ("a second CA on secp256k1", Refuses, |f| f.append("pki/etcd/ca.crt", &other_ca("-newkey ec -pkeyopt ec_paramgen_curve:secp256k1"))),
    ("a second CA with a negative serial number", AcceptsButIsAnError("etcd exits on it from 3.4.36 and 3.5.19"), |f| f.append("pki/etcd/ca.crt", &other_ca("-set_serial -5"))),
    ("the obsolete CA variable", AcceptsButIsAnError("etcd then takes clients that have no certificate"), |f| f.etcd_env("ETCD_TRUSTED_CA_FILE=/etc/kubernetes/pki/etcd/ca.crt\nETCD_CLIENT_CERT_AUTH=true", "ETCD_CA_FILE=/etc/kubernetes/pki/etcd/ca.crt")),
];

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn verify_gives_an_error_exactly_where_the_real_programs_refuse() {
    sealed(|| {
        let mut cluster = Cluster::new(&[Node::new("cp1", 11, &[Role::ControlPlane, Role::Etcd])]);
        write_inventory(
            &serde_json::json!({"nodes": {"name": "cp1", "roles": ["control-plane", "etcd"], "ips": "192.0.2.11"}}),
        );
        kpki("issue --init");
        let files = Files {
            folder: cluster.host("cp1").folder().to_owned(),
            ca: Ca::in_store("pki/ca/cluster", "kubernetes"),
            etcd_ca: Ca::in_store("pki/ca/etcd", "etcd-ca"),
        };
        cluster.copy_all();
        cluster.start(Component::Etcd, &["cp1"]);
        cluster.start(Component::KubeApiserver, &["cp1"]);
        let is_known = |cluster: &Cluster| {
            Kubectl::on(cluster.host("cp1"), "admin.conf")
                .try_run(&[
                    "create",
                    "--raw=/apis/authentication.k8s.io/v1/selfsubjectreviews",
                    "--filename=/run/review.json",
                ])
                .is_ok()
        };
        cluster.host("cp1").write(
            "/run/review.json",
            r#"{"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}"#,
        );

        let mut disagreements = Vec::new();
        let mut run = |cluster: &mut Cluster,
                       cases: &[Case],
                       observe: &dyn Fn(&mut Cluster) -> bool| {
            for (name, expected, change) in cases {
                progress(name);
                cluster.copy_all();
                files.admin(&files.ca.sign(admin()));
                change(&files);
                let (verdict, accepted) = (verify(&files.folder), observe(cluster));
                if accepted == (*expected == Refuses) || verdict.is_ok() != (*expected == Accepts) {
                    disagreements.push(format!(
                        "{name}: expected {expected:?}; accepted: {accepted}; verify: {verdict:?}"
                    ));
                }
                let _ = fs::remove_file(files.path("ca.der"));
            }
        };
        run(&mut cluster, KUBECTL, &|cluster| is_known(cluster));
        run(&mut cluster, API_SERVER, &|cluster| {
            cluster.try_start(Component::KubeApiserver, "cp1") && is_known(cluster)
        });
        cluster.power_off();
        run(&mut cluster, ETCD, &|cluster| {
            cluster.power_off();
            programs::stdout(
                cluster
                    .host("cp1")
                    .command("rm")
                    .args(["-rf", "/var/lib/etcd"]),
            );
            cluster.try_start(Component::Etcd, "cp1")
                && Etcdctl::on(cluster.host("cp1"))
                    .try_run(&["put", "any", "thing"])
                    .is_ok()
        });
        assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
    });
}

/// With no store and no inventory.
fn verify(folder: &Path) -> Result<(), String> {
    let output = kpki_command(&format!("verify {}", folder.display()))
        .current_dir(folder)
        .output()
        .unwrap();
    match output.status.code() {
        Some(0) => Ok(()),
        Some(1) => Err(String::from_utf8_lossy(&output.stdout)
            .lines()
            .next()
            .unwrap()
            .to_owned()),
        _ => panic!("verify could not run: {output:?}"),
    }
}
