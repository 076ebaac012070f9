//! Each kind of request, sent to a real API server under real credentials.

use std::fs;

use rcgen::{DnType, ExtendedKeyUsagePurpose, KeyPair, SanType};
use serde_json::{Value, json};

use super::{CLIENT, RBAC, Request, SERVING, kubelet, send, status, wait_for_status};
use crate::forge::{self, Rewriting, Spec};
use crate::harness::{
    Cluster, Component, Kubectl, Process, SMALL, VIP, kpki, kpki_command, kpki_json, kpki_refusal,
    paste, sealed, wait_for, write_inventory,
};

const APPROVE: &str = "approve --kubeconfig pki/users/kpki-approver/kubeconfig";
const SIGNED: &str = "Approved:KpkiInventory Issued";

/// No CA key is on a node, no kubelet runs, and the approver has the shipped rights.
fn boot() -> (Cluster, Value) {
    let mut cluster = Cluster::new(SMALL);
    let mut inventory = cluster.inventory();
    inventory["users"] = json!([{"name": "kpki-approver"}]);
    write_inventory(&inventory);
    kpki("issue --init");
    cluster.copy_all();
    // It would itself refuse a request in another node's name, which older API servers let through.
    let flags = cluster.host("cp1").folder().join("kube-apiserver.flags");
    forge::edit(flags, "--enable-admission-plugins=NodeRestriction\n", "");
    cluster.boot_control_plane();
    admin().create(RBAC);
    admin().run(&[
        "create",
        "clusterrolebinding",
        "ask",
        "--clusterrole=system:node-bootstrapper",
        "--group=system:authenticated",
    ]);
    wait_for("the bindings to count", || {
        paste(&format!("kpki {APPROVE} --dry-run"))
    });
    (cluster, inventory)
}

fn admin() -> Kubectl<'static> {
    Kubectl::with("pki/nodes/cp1/admin.conf")
}

fn user(name: &str, group: &str) -> Kubectl<'static> {
    // KUBECONFIG takes a colon for a separator.
    let file = name.replace(':', "-");
    kpki(&format!("kubeconfig {name} --group {group} --out {file}"));
    Kubectl::with(file)
}

/// Each decision as `name decision reason`, sorted.
#[track_caller]
fn decisions(options: &str, code: i32) -> Vec<String> {
    let output = kpki_refusal(&format!("{APPROVE} {options} --output json"), code);
    let report: Value = serde_json::from_str(&output).unwrap();
    let row = |it: &Value| {
        ["name", "decision", "reason"]
            .map(|field| it[field].as_str().unwrap_or("-"))
            .join(" ")
    };
    let mut rows = Vec::from_iter(report["requests"].as_array().unwrap().iter().map(row));
    rows.sort();
    rows
}

fn ledger_lines() -> Vec<Value> {
    let text = fs::read_to_string("pki/.kpki/ledger.jsonl").unwrap();
    let lines = text.lines().map(|line| serde_json::from_str(line).unwrap());
    lines
        .filter(|line: &Value| line["kept"] == "kubelet")
        .collect()
}

fn openssl_of(name: &str, arguments: &str) -> String {
    let template = "'--output=go-template={{.status.certificate | base64decode}}'";
    let get = format!("kubectl --kubeconfig pki/nodes/cp1/admin.conf get csr {name} {template}");
    paste(&format!("{get} | openssl {arguments}")).unwrap()
}

/// w1's subject, then an empty RDN, then cp1's common name. Go reads on after an empty RDN, and keeps the last name.
fn with_hidden_name() -> Request {
    let signer = Rewriting {
        key: KeyPair::generate().unwrap(),
        from: b"\x31\x1a\x30\x18\x06\x03\x55\x04\x0b\x0c\x11placeholder-of-17".into(),
        to: b"\x31\x00\x31\x18\x30\x16\x06\x03\x55\x04\x03\x0c\x0fsystem:node:cp1".into(),
    };
    let mut csr = Spec::named("system:node:w1").group("system:nodes").0;
    (csr.distinguished_name).push(DnType::OrganizationalUnitName, "placeholder-of-17");
    let der = signer.apply(csr.serialize_request(&signer).unwrap().der());
    let pem = forge::pem("CERTIFICATE REQUEST", &der);
    Request::client("subject-hidden", "w1").with("request", forge::base64(&pem).into())
}

/// Too long for a URL.
fn long_name() -> String {
    "a-long.".repeat(10_000)
}

/// Requests that the API server stores, and that come first in its list.
fn awkward_requests() -> Vec<Request> {
    let with_metadata = |name, key: &str, value| {
        let mut request = Request::serving(name, "w1", &["w1"]);
        request.0["metadata"][key] = value;
        request
    };
    let fields = (0..150).fold(json!({}), |inner, _| json!({"f:a": inner}));
    let managed = json!([{"manager": "m", "operation": "Update", "apiVersion": "certificates.k8s.io/v1", "fieldsType": "FieldsV1", "fieldsV1": fields}]);
    vec![
        with_metadata("a-deep", "managedFields", managed),
        with_metadata("a-long", "name", long_name().into()),
    ]
}

fn wrong_requests() -> Vec<Request> {
    let serving = |name, csr| Request::new(name, SERVING, "server auth", csr);
    let own = || kubelet("w1", &["w1"]);
    let two_blocks = own().request().cert + &kubelet("w1", &[VIP]).request().cert;
    let weak = paste("openssl req -new -newkey rsa:1024 -nodes -keyout /dev/null -subj /O=system:nodes/CN=system:node:w1 -addext subjectAltName=DNS:w1").unwrap();
    let two_groups = paste("openssl req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout /dev/null -subj /O=system:nodes/O=system:masters/CN=system:node:w1").unwrap();
    let with_uri = |it: &mut rcgen::CertificateParams| {
        it.subject_alt_names
            .push(SanType::URI("spiffe://example.test/w1".try_into().unwrap()))
    };
    vec![
        Request::serving("san-vip", "w1", &["w1", VIP]),
        Request::serving("san-kubernetes", "w1", &["kubernetes.default.svc"]),
        Request::serving("san-other-name", "w1", &["w1", "cp1"]),
        Request::serving("san-other-address", "w1", &["192.0.2.11"]),
        Request::serving(
            "san-longer-name",
            "w1",
            &["w1.example.test.evil.test", "w1", "203.0.113.9"],
        ),
        Request::serving("san-wildcard", "w1", &["*.example.test"]),
        Request::serving("san-none", "w1", &[]),
        serving("san-address-as-name", own().dns("192.0.2.21")),
        serving("san-uri", own().with(with_uri)),
        Request::new(
            "san-on-client",
            CLIENT,
            "client auth",
            Spec::named("system:node:w1")
                .group("system:nodes")
                .dns("w1"),
        ),
        Request::serving("subject-other-node", "cp1", &["cp1"]),
        Request::client("subject-other-client", "cp1"),
        with_hidden_name(),
        serving("subject-masters", own().group("system:masters")),
        Request::client("subject-two-groups", "w1")
            .with("request", forge::base64(&two_groups).into()),
        serving(
            "subject-more",
            own().with(|it| {
                it.distinguished_name
                    .push(DnType::OrganizationalUnitName, "x")
            }),
        ),
        serving("usage-client", own()).with(
            "usages",
            json!(["digital signature", "server auth", "client auth"]),
        ),
        serving("usage-none", own()).with("usages", json!(["digital signature"])),
        serving(
            "usage-in-csr",
            own().with(|it| {
                it.extended_key_usages
                    .push(ExtendedKeyUsagePurpose::ClientAuth)
            }),
        ),
        serving("two-blocks", own()).with("request", forge::base64(&two_blocks).into()),
        serving("weak-key", own()).with("request", forge::base64(&weak).into()),
    ]
}

const WRONG: [&str; 21] = [
    "san-address-as-name denied SANNotAllowed",
    "san-kubernetes denied SANNotAllowed",
    "san-longer-name denied SANNotAllowed",
    "san-none denied SANNotAllowed",
    "san-on-client denied SANNotAllowed",
    "san-other-address denied SANNotAllowed",
    "san-other-name denied SANNotAllowed",
    "san-uri denied SANNotAllowed",
    "san-vip denied SANNotAllowed",
    "san-wildcard denied SANNotAllowed",
    "subject-hidden denied RequestUnreadable",
    "subject-masters denied SubjectNotAllowed",
    "subject-more denied SubjectNotAllowed",
    "subject-other-client denied SubjectNotAllowed",
    "subject-other-node denied SubjectNotAllowed",
    "subject-two-groups denied SubjectNotAllowed",
    "two-blocks denied RequestUnreadable",
    "usage-client denied UsagesNotAllowed",
    "usage-in-csr denied UsagesNotAllowed",
    "usage-none denied UsagesNotAllowed",
    "weak-key denied KeyNotAllowed",
];

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn only_a_nodes_own_request_is_signed() {
    sealed(|| {
        let (_cluster, _) = boot();
        fs::copy("pki/nodes/w1/kubelet.conf", "w1.conf").unwrap();
        let (admin, w1) = (admin(), Kubectl::with("w1.conf"));

        send(&w1, wrong_requests());
        assert_eq!(decisions("--dry-run", 1), WRONG);
        assert_eq!(status(&admin, "san-vip").unwrap(), "");
        assert_eq!(decisions("", 1), WRONG);
        let message = |name| {
            admin.run(&[
                "get",
                "csr",
                name,
                "--output=jsonpath={.status.conditions[0].message}",
            ])
        };
        assert_eq!(
            message("san-vip"),
            "kpki: it asks for the SAN 192.0.2.5, which belongs to the API server"
        );
        assert_eq!(
            message("san-other-name"),
            "kpki: it asks for the SAN cp1, which belongs to the node cp1"
        );

        assert_eq!(
            message("san-longer-name"),
            r#"kpki: it asks for "w1.example.test.evil.test", "203.0.113.9", which the inventory does not give w1"#
        );
        let by_alias = Request::serving("by-alias", "w1.example.test", &["w1"]);
        send(
            &user("system:node:w1.example.test", "system:nodes"),
            [by_alias],
        );
        send(
            &user("mallory", "developers"),
            [Request::serving("by-user", "w1", &["w1"])],
        );
        send(
            &user("system:node:w9", "system:nodes"),
            [Request::serving("by-stranger", "w9", &["w9"])],
        );
        send(&w1, [Request::serving("by-hand", "w1", &[VIP])]);
        admin.run(&["certificate", "approve", "by-hand"]);
        let outsider = user("system:node:w1", "developers");
        send(&outsider, [Request::client("by-namesake", "w1")]);
        let token = user("system:bootstrap:abcdef", "system:bootstrappers");
        send(
            &token,
            [
                Request::client("join", "w1"),
                Request::serving("by-token", "w1", &["w1"]),
            ],
        );
        let other = |name, signer| Request::new(name, signer, "client auth", Spec::named("alice"));
        send(
            &w1,
            [
                other("theirs", "example.test/signer"),
                other("user", "kubernetes.io/kube-apiserver-client"),
            ],
        );
        assert_eq!(
            decisions("", 1),
            [
                "by-alias denied NodeNotInInventory",
                "by-hand failed SANNotAllowed",
                "by-namesake denied RequesterNotKubelet",
                "by-stranger denied NodeNotInInventory",
                "by-token denied RequesterNotKubelet",
                "by-user denied RequesterNotKubelet",
                "join skipped -",
            ]
        );
        assert_eq!(
            status(&admin, "by-hand").unwrap(),
            "Approved:KubectlApprove Failed:SANNotAllowed"
        );
        assert_eq!(
            ["theirs", "user", "join"].map(|name| status(&admin, name).unwrap()),
            [""; 3]
        );
        assert_eq!(ledger_lines(), [(); 0].map(|()| Value::Null));

        let old_usages = json!(["digital signature", "key encipherment", "server auth"]);
        send(
            &w1,
            [
                Request::serving("own", "w1", &["W1.example.test.", "192.0.2.21"]),
                Request::serving("odd name?x#y", "w1", &["w1"]).with("usages", old_usages),
                Request::client("renewal", "w1").with("expirationSeconds", 600.into()),
            ],
        );
        assert_eq!(decisions("--dry-run --join w1", 0).len(), 4);
        assert_eq!(ledger_lines().len(), 0);
        assert_eq!(
            decisions("--join w1", 0),
            [
                "join signed -",
                "odd name?x#y signed -",
                "own signed -",
                "renewal signed -"
            ]
        );
        assert_eq!(decisions("", 0), [""; 0]);
        assert_eq!(
            openssl_of(
                "own",
                "x509 -noout -subject -ext subjectAltName,extendedKeyUsage -nameopt RFC2253"
            )
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" "),
            "subject=CN=system:node:w1,O=system:nodes X509v3 Subject Alternative Name: DNS:W1.example.test., IP Address:192.0.2.21 X509v3 Extended Key Usage: TLS Web Server Authentication"
        );
        openssl_of(
            "renewal",
            "verify -purpose sslclient -CAfile pki/ca/cluster/ca.crt",
        );
        assert_eq!(
            openssl_of("renewal", "x509 -noout -checkend 601 || true").trim(),
            "Certificate will expire"
        );
        let serial = openssl_of("own", "x509 -noout -serial")
            .trim()
            .replace("serial=", "")
            .to_lowercase();
        let lines = ledger_lines();
        let own = lines.iter().find(|line| line["serial"] == serial).unwrap();
        assert_eq!(
            (lines.len(), &own["holder"], &own["issuance"]["reason"]),
            (
                4,
                &json!("nodes/w1"),
                &json!("system:node:w1 requested it in the CSR own")
            )
        );

        kpki("revoke --node w1");
        let revoked = fs::read_to_string("pki/ca/revocations.json").unwrap();
        assert!(revoked.contains(&serial), "{revoked}");
        send(
            &w1,
            [
                Request::client("revoked-client", "w1"),
                Request::serving("revoked-serving", "w1", &["w1"]),
            ],
        );
        send(&token, [Request::client("revoked-join", "w1")]);
        assert_eq!(
            decisions("--join w1", 1),
            [
                "revoked-client denied NodeRevoked",
                "revoked-join denied NodeRevoked",
                "revoked-serving denied NodeRevoked"
            ]
        );

        // The node is rebuilt, and a thief still has its old kubeconfig.
        assert!(
            kpki("rotate --node w1")
                .contains("rm -f /var/lib/kubelet/pki/kubelet-client-current.pem")
        );
        send(&w1, [Request::client("stolen", "w1")]);
        send(
            &Kubectl::with("pki/nodes/w1/kubelet.conf"),
            [Request::client("rebuilt", "w1")],
        );
        assert_eq!(
            decisions("", 1),
            ["rebuilt signed -", "stolen denied CredentialRevoked"]
        );

        let w1 = Kubectl::with("pki/nodes/w1/kubelet.conf");
        send(&w1, awkward_requests());
        send(&w1, [Request::serving("behind", "w1", &["w1"])]);
        let rows = decisions("", 1).into_iter();
        assert_eq!(
            Vec::from_iter(rows.map(|row| row.replace(&long_name(), "a-long"))),
            ["a-deep signed -", "a-long unanswered -", "behind signed -"]
        );
    });
}

/// How often the inventory is opened during `work`.
#[cfg(target_os = "linux")]
fn reads_of_inventory(work: impl FnOnce()) -> usize {
    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

    let queue = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    // The kernel merges like events that follow each other, so the closes are watched too.
    inotify::add_watch(&queue, "nodes.yaml", WatchFlags::OPEN | WatchFlags::CLOSE).unwrap();
    work();
    let mut buffer = [std::mem::MaybeUninit::uninit(); 4096];
    let mut reader = inotify::Reader::new(&queue, &mut buffer);
    let events = std::iter::from_fn(|| Some(reader.next().ok()?.events()));
    events.filter(|it| it.contains(ReadFlags::OPEN)).count()
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn a_watch_outlasts_restarts_edits_and_lost_rights() {
    sealed(|| {
        let (mut cluster, mut inventory) = boot();
        let (admin, w1) = (admin(), Kubectl::with("pki/nodes/w1/kubelet.conf"));
        let ask = |name: &str, host| send(&w1, [Request::serving(name, "w1", &[host])]);
        // An idle watch repeats this round for as long as it runs.
        #[cfg(target_os = "linux")]
        assert_eq!(
            reads_of_inventory(|| assert_eq!(kpki_json(APPROVE)["signs"], true)),
            1
        );
        send(&w1, awkward_requests());
        // More than a page.
        send(
            &w1,
            (0..120).map(|index| Request::serving(&format!("early-{index:03}"), "w1", &["w1"])),
        );
        let mut watcher =
            Process::start("approve", &mut kpki_command(&format!("{APPROVE} --watch")));
        let wait_for_log = |watcher: &mut Process, text: &str| {
            wait_for(text, || {
                Some(watcher.log())
                    .filter(|log| log.contains(text))
                    .ok_or(watcher.log())
            });
            watcher.forget_log();
        };
        wait_for_status(&admin, "early-119", SIGNED);
        ask("live", "w1");
        wait_for_status(&admin, "live", SIGNED);

        ask("unlisted", "w1.lan.test");
        wait_for_status(&admin, "unlisted", "Denied:SANNotAllowed");
        fs::write("nodes.yaml", "nodes: [").unwrap();
        ask("waits", "w1.lan.test");
        wait_for_log(&mut watcher, "error: nodes.yaml:");
        assert_eq!(status(&admin, "waits").unwrap(), "");
        inventory["nodes"][1]["hostnames"] = json!(["w1.lan.test"]);
        fs::write("new.yaml", inventory.to_string()).unwrap();
        fs::rename("new.yaml", "nodes.yaml").unwrap();
        wait_for_status(&admin, "waits", SIGNED);

        cluster.stop(Component::KubeApiserver, "cp1");
        wait_for_log(&mut watcher, "the Kubernetes API cannot be reached");
        // The version at which it last watched is gone too.
        let etcdctl = crate::harness::Etcdctl::on(cluster.host("cp1"));
        let answer: Value =
            serde_json::from_str(&etcdctl.run(&["put", "x", "y", "--write-out=json"])).unwrap();
        etcdctl.run(&["compact", &answer["header"]["revision"].to_string()]);
        cluster.start(Component::KubeApiserver, &["cp1"]);
        ask("restarted", "w1");
        wait_for_status(&admin, "restarted", SIGNED);

        admin.run(&["delete", "clusterrolebinding", "kpki-signer"]);
        wait_for("the right to be gone", || {
            let arguments = [
                "auth",
                "can-i",
                "update",
                "csr",
                "--subresource=status",
                "--as=kpki-approver",
            ];
            admin
                .try_run(&arguments)
                .err()
                .ok_or("it has it".to_owned())
        });
        watcher.forget_log();
        ask("refused", "w1");
        wait_for_log(&mut watcher, "status 403");
        admin.run(&[
            "create",
            "clusterrolebinding",
            "kpki-signer",
            "--clusterrole=kpki-signer",
            "--user=kpki-approver",
        ]);
        wait_for_status(&admin, "refused", SIGNED);
        assert_eq!(ledger_lines().len(), 125, "each is signed once");

        // It holds no lock while it waits.
        kpki("revoke --node w1");
        ask("revoked", "w1");
        wait_for_status(&admin, "revoked", "Denied:NodeRevoked");
        assert!(!watcher.has_exited());
        watcher.stop();
        admin.run(&[
            "delete",
            "--raw",
            "/apis/certificates.k8s.io/v1/certificatesigningrequests",
        ]);
        ask("last", "w1");
        assert_eq!(decisions("", 1), ["last denied NodeRevoked"]);
        let report = kpki_json(APPROVE);
        assert_eq!(report["requests"], json!([]));
        assert_eq!(
            report["deniedEarlier"][0]["message"],
            "kpki: the node w1 is revoked"
        );
    });
}
