//! MicroK8s, in which every node starts as a cluster of its own.

use crate::distros_k3s::{NONE, SERVICE_NAMES, places};
use crate::forge::{Ca, Pair, Spec, as_sec1, chmod, key_pair, kubeconfig};
use crate::sandbox::{Sandbox, assert_contains};

const ARGS: [(&str, &str); 9] = [
    ("kube-apiserver", r#"--cert-dir=CERTS --service-cluster-ip-range=10.152.183.0/24 --authorization-mode=AlwaysAllow
        --service-account-key-file=CERTS/serviceaccount.key --client-ca-file=CERTS/ca.crt --tls-cert-file=CERTS/server.crt
        --tls-private-key-file=CERTS/server.key --kubelet-client-certificate=CERTS/apiserver-kubelet-client.crt
        --kubelet-client-key=CERTS/apiserver-kubelet-client.key --secure-port=16443 --allow-privileged=true
        --etcd-servers="unix://${SNAP_DATA}/var/kubernetes/backend/kine.sock:12379" --service-account-issuer='https://kubernetes.default.svc'
        --service-account-signing-key-file=CERTS/serviceaccount.key --requestheader-client-ca-file=CERTS/front-proxy-ca.crt
        --requestheader-allowed-names=front-proxy-client --requestheader-username-headers=X-Remote-User
        --proxy-client-cert-file=CERTS/front-proxy-client.crt --proxy-client-key-file=CERTS/front-proxy-client.key #~aggregation
        --enable-admission-plugins=EventRateLimit --kubelet-certificate-authority=CERTS/ca.crt
        --kubelet-preferred-address-types=InternalIP,Hostname,InternalDNS,ExternalDNS,ExternalIP"#),
    ("kubelet", r#"--kubeconfig=${SNAP_DATA}/credentials/kubelet.config --cert-dir=CERTS --client-ca-file=CERTS/ca.crt --anonymous-auth=false
        --root-dir=${SNAP_COMMON}/var/lib/kubelet --eviction-hard="memory.available<100Mi" --authentication-token-webhook=true --read-only-port=0"#),
    ("kube-controller-manager", "--kubeconfig=${SNAP_DATA}/credentials/controller.config --service-account-private-key-file=CERTS/serviceaccount.key
        --root-ca-file=CERTS/ca.crt --cluster-signing-cert-file=CERTS/ca.crt --cluster-signing-key-file=CERTS/ca.key --use-service-account-credentials"),
    ("kube-scheduler", "--kubeconfig=${SNAP_DATA}/credentials/scheduler.config"),
    ("kube-proxy", "--kubeconfig=${SNAP_DATA}/credentials/proxy.config --cluster-cidr=10.1.0.0/16"),
    ("kubelite", "--kubelet-args-file=$SNAP_DATA/args/kubelet --kubeconfig-file=$SNAP_DATA/credentials/client.config"),
    ("kubectl", ""),
    ("etcd", "--advertise-client-urls=https://${DEFAULT_INTERFACE_IP_ADDR}:12379 --listen-client-urls=https://0.0.0.0:12379 --client-cert-auth
        --trusted-ca-file=CERTS/ca.crt --cert-file=CERTS/server.crt --key-file=CERTS/server.key"),
    ("flanneld", r#"--iface="" --etcd-endpoints=https://127.0.0.1:12379 --etcd-cafile=CERTS/ca.crt --etcd-certfile=CERTS/server.crt --etcd-keyfile=CERTS/server.key"#),
];

struct Snap {
    files: Sandbox,
    ca: Ca,
    token_key: String,
}

fn at(node: &str, below: &str) -> String {
    format!("{node}/var/snap/microk8s/7000/{below}")
}

impl Snap {
    /// With the control plane m1.
    fn new() -> Self {
        let snap = Self {
            files: Sandbox::in_memory(),
            ca: Ca::new("10.152.183.1"),
            token_key: as_sec1(&key_pair().0),
        };
        snap.install("m1", "192.0.2.11", &snap.ca, &snap.token_key);
        snap
    }

    fn save(&self, node: &str, stem: &str, pair: &Pair) {
        pair.write(self.files.path(&at(node, &format!("certs/{stem}"))));
    }

    fn user(&self, node: &str, stem: &str, ca: &Ca, spec: Spec) {
        let pair = ca.sign(spec);
        self.save(node, stem, &pair);
        let text = kubeconfig("https://127.0.0.1:16443", ca.cert(), &pair);
        self.files
            .write(&at(node, &format!("credentials/{stem}.config")), text);
    }

    /// The kubelet serves and presents one certificate, which has no usages.
    fn kubelet(&self, node: &str, hosts: &[&str], ca: &Ca) {
        let spec = Spec::server(&format!("system:node:{node}"), hosts).group("system:nodes");
        self.user(
            node,
            "kubelet",
            ca,
            spec.with(|params| params.extended_key_usages.clear()),
        );
        self.user(node, "proxy", ca, Spec::named("system:kube-proxy"));
    }

    fn install(&self, node: &str, ip: &str, ca: &Ca, token_key: &str) {
        let (files, proxy) = (&self.files, Ca::new("front-proxy-ca"));
        files.write(&format!("{node}/etc/hostname"), node);
        files.write(&format!("{node}/etc/environment"), "PATH=/usr/bin\n");
        files.link(&format!("{node}/var/snap/microk8s/current"), "7000");
        for daemon in [
            "kubelite",
            "etcd",
            "flanneld",
            "apiserver-kicker",
            "apiserver-proxy",
        ] {
            let unit = format!(
                "[Service]\nEnvironmentFile=-/etc/environment\nExecStart=/usr/bin/snap run microk8s.daemon-{daemon}\n"
            );
            files.write(
                &format!("{node}/etc/systemd/system/snap.microk8s.daemon-{daemon}.service"),
                unit,
            );
        }
        for (name, flags) in ARGS {
            let lines = Vec::from_iter(flags.split_whitespace()).join("\n");
            files.write(
                &at(node, &format!("args/{name}")),
                lines.replace("CERTS", "${SNAP_DATA}/certs") + "\n",
            );
        }
        for lock in ["no-etcd", "no-flanneld", "ha-cluster"] {
            files.write(&at(node, &format!("var/lock/{lock}")), "");
        }
        let template = "[ dn ]\nCN = 127.0.0.1\n\n[ alt_names ]\nDNS.1 = kubernetes\nIP.1 = 127.0.0.1\nIP.2 = 10.152.183.1\n#MOREIPS\n";
        files.write(&at(node, "certs/csr.conf.template"), template);
        files.write(&at(node, "certs/serviceaccount.key"), token_key);
        let names = [&SERVICE_NAMES[..], &["127.0.0.1", "10.152.183.1", ip]].concat();
        let dqlite = Spec::peer("k8s", &[node, "127.0.0.1"]).self_signed();
        dqlite
            .pair
            .write(files.path(&at(node, "var/kubernetes/backend/cluster")));
        self.save(node, "ca", &ca.pair);
        self.save(node, "front-proxy-ca", &proxy.pair);
        self.save(
            node,
            "server",
            &ca.sign(Spec::peer("127.0.0.1", &names).group("Canonical")),
        );
        self.save(
            node,
            "front-proxy-client",
            &proxy.sign(Spec::peer("front-proxy-client", &names)),
        );
        self.save(
            node,
            "apiserver-kubelet-client",
            &ca.sign(Spec::named("kube-apiserver-kubelet-client").group("system:masters")),
        );
        self.user(
            node,
            "client",
            ca,
            Spec::named("admin").group("system:masters"),
        );
        self.user(
            node,
            "controller",
            ca,
            Spec::named("system:kube-controller-manager"),
        );
        self.user(node, "scheduler", ca, Spec::named("system:kube-scheduler"));
        self.kubelet(node, &[node, ip], ca);
    }

    fn join_worker(&self, node: &str, ip: &str, ca: &Ca) {
        self.install(node, ip, &Ca::new("10.152.183.1"), &as_sec1(&key_pair().0));
        self.files.write(&at(node, "var/lock/clustered.lock"), "");
        self.files
            .write(&at(node, "certs/ca.remote.crt"), ca.cert());
        self.files
            .edit(&at(node, "args/kubelet"), "ca.crt", "ca.remote.crt");
        self.kubelet(node, &[node, ip], ca);
    }

    fn verify(&self, paths: &str) -> Vec<String> {
        self.files.findings(&format!("verify {paths}"))
    }

    fn errors(&self, paths: &str) -> Vec<String> {
        let mut found = places(&self.files, paths);
        found.retain(|one| one.starts_with("error"));
        found
    }
}

#[test]
fn a_healthy_cluster_is_understood_whole_and_in_parts() {
    let snap = Snap::new();
    snap.join_worker("w1", "192.0.2.21", &snap.ca);
    for paths in ["m1 w1", "m1", "w1"] {
        assert_eq!(places(&snap.files, paths), NONE, "{paths}");
    }
    snap.install("m2", "192.0.2.12", &snap.ca, &snap.token_key);
    chmod(snap.files.path(&at("m1", "certs/server.key")), 0o660);
    for paths in [
        "m1 m2 w1",
        "m1/var/snap/microk8s",
        &at("m1", "certs"),
        &at("m1", "credentials/client.config"),
    ] {
        assert_eq!(snap.verify(paths), NONE, "{paths}");
    }
}

#[test]
fn without_high_availability_etcd_trusts_the_one_ca() {
    let snap = Snap::new();
    snap.files.remove(&at("m1", "var/lock"));
    assert_eq!(places(&snap.files, "m1"), ["warning ca-shared m1 ca.crt"]);
}

#[test]
fn a_name_in_the_template_that_was_never_issued() {
    let snap = Snap::new();
    snap.files.edit(
        &at("m1", "certs/csr.conf.template"),
        "IP.1",
        "DNS.6 = api.example.test\nIP.1",
    );
    assert_eq!(snap.errors("m1"), ["error san-missing m1 server.crt"]);
    assert_contains(
        &snap.files.run("verify m1").stdout,
        "is not valid for api.example.test",
    );
}

#[test]
fn a_name_in_the_template_may_have_quotes_or_a_comment() {
    let snap = Snap::new();
    snap.files.edit(
        &at("m1", "certs/csr.conf.template"),
        "IP.1",
        "DNS.6 = a.example.test # the VIP\nDNS.7 = \"b.example.test\"\n#DNS.8 = c.example.test\nIP.1",
    );
    let output = snap.files.run("verify m1").stdout;
    assert_contains(&output, "is not valid for a.example.test");
    assert_contains(&output, "b.example.test");
    assert!(!output.contains("c.example.test"), "{output}");
}

#[test]
fn a_kubelet_certificate_without_an_address() {
    let snap = Snap::new();
    snap.kubelet("m1", &["m1"], &snap.ca);
    assert_eq!(snap.errors("m1"), ["error san-missing m1 kubelet.crt"]);
}

#[test]
fn the_front_proxy_client_that_nothing_renews() {
    let (snap, proxy) = (Snap::new(), Ca::new("front-proxy-ca"));
    snap.save("m1", "front-proxy-ca", &proxy.pair);
    snap.save(
        "m1",
        "front-proxy-client",
        &proxy.sign(Spec::client("front-proxy-client").days(-20, -2)),
    );
    assert_eq!(
        snap.errors("m1"),
        ["error cert-expired m1 front-proxy-client.crt"]
    );
}

#[test]
fn a_worker_that_did_not_join_again_after_the_ca_was_refreshed() {
    let snap = Snap::new();
    snap.join_worker("w1", "192.0.2.21", &Ca::new("10.152.183.1"));
    assert_eq!(
        snap.errors("m1 w1"),
        [
            "error ca-differs w1 proxy.config",
            "error ca-differs w1 kubelet.config"
        ]
    );
}

#[test]
fn an_earlier_revision_of_the_snap_is_not_in_use() {
    let snap = Snap::new();
    let expired = snap
        .ca
        .sign(Spec::peer("127.0.0.1", &["127.0.0.1"]).days(-20, -2));
    expired.write(snap.files.path("m1/var/snap/microk8s/6999/certs/server"));
    assert_eq!(places(&snap.files, "m1"), NONE);
}

#[test]
fn an_api_server_that_names_no_datastore_may_have_one_built_in() {
    let (snap, args) = (Snap::new(), at("m1", "args/kube-apiserver"));
    snap.files.edit(&args, "--etcd-servers", "#--etcd-servers");
    assert_eq!(snap.verify("m1"), ["warning setting-missing m1"]);
}
