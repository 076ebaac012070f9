//! Other tools' layouts, and how paths and links in a copy are followed.

use crate::foreign::{Foreign, VIP, api_server, kubelet};
use crate::forge::{Ca, Spec, key_pair, kubeconfig};
use crate::sandbox::{Sandbox, assert_contains, rows};

fn by_paths(server: &str, ca: &str, cert: &str, key: &str) -> String {
    format!(
        "clusters: [{{name: c, cluster: {{server: '{server}', certificate-authority: {ca}}}}}]\ncontexts: [{{name: x, context: {{cluster: c, user: u}}}}]\n\
         current-context: x\nusers: [{{name: u, user: {{client-certificate: {cert}, client-key: {key}}}}}]\n"
    )
}

/// Healthy as it is, and with one file replaced by a stranger's key it gives just that finding.
#[track_caller]
fn is_understood(node: &Sandbox, path: &str, key: &str) {
    assert_eq!(
        node.findings(&format!("verify {path}")),
        [""; 0],
        "{}",
        node.run(&format!("verify {path}")).stdout
    );
    node.write(key, key_pair().0);
    assert_eq!(
        node.findings(&format!("verify {path}")),
        [format!("error key-mismatch {path}")]
    );
}

#[test]
fn a_kubeadm_worker_with_its_drop_in_and_rotated_certificate() {
    let (node, ca) = (Sandbox::empty(), Ca::new("kubernetes"));
    const CURRENT: &str = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    let (old, new) = (
        ca.sign(kubelet("w1").days(-400, -35)),
        ca.sign(kubelet("w1")),
    );
    node.write(
        "w1/var/lib/kubelet/pki/kubelet-client-2024-01-01-00-00-00.pem",
        old.cert + &old.key,
    );
    node.write(
        "w1/var/lib/kubelet/pki/kubelet-client-2025-01-01-00-00-00.pem",
        new.cert + &new.key,
    );
    node.link(
        &format!("w1{CURRENT}"),
        "/var/lib/kubelet/pki/kubelet-client-2025-01-01-00-00-00.pem",
    );
    let own_ca = Ca::new("w1-ca@1700000000");
    let serving = own_ca.sign(Spec::server("w1@1700000000", &["w1"]));
    node.write(
        "w1/var/lib/kubelet/pki/kubelet.crt",
        serving.cert + own_ca.cert(),
    );
    node.write("w1/var/lib/kubelet/pki/kubelet.key", serving.key);
    node.write("w1/var/lib/kubelet/config.yaml", "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nauthentication:\n  x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}\n");
    node.write(
        "w1/var/lib/kubelet/kubeadm-flags.env",
        "KUBELET_KUBEADM_ARGS=\"--node-ip=192.0.2.21 --hostname-override=w1\"\n",
    );
    node.write("w1/etc/kubernetes/pki/ca.crt", ca.cert());
    node.write(
        "w1/etc/kubernetes/kubelet.conf",
        by_paths(VIP, "pki/ca.crt", CURRENT, CURRENT),
    );
    node.write(
        "w1/usr/lib/systemd/system/kubelet.service",
        "[Service]\nExecStart=/usr/bin/kubelet\n",
    );
    node.write(
        "w1/usr/lib/systemd/system/kubelet.service.d/10-kubeadm.conf",
        "[Service]
Environment=\"KUBELET_KUBECONFIG_ARGS=--bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf\"
Environment=\"KUBELET_CONFIG_ARGS=--config=/var/lib/kubelet/config.yaml\"
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
EnvironmentFile=-/etc/default/kubelet
ExecStart=
ExecStart=/usr/bin/kubelet $KUBELET_KUBECONFIG_ARGS $KUBELET_CONFIG_ARGS $KUBELET_KUBEADM_ARGS $KUBELET_EXTRA_ARGS
",
    );
    let part = node.json("verify w1/etc/kubernetes");
    assert_eq!(
        rows(&part["findings"], &["severity", "id", "message"]),
        [format!(
            "note not-checked {CURRENT} on w1 is outside what was copied"
        )]
    );
    node.edit(
        "w1/var/lib/kubelet/kubeadm-flags.env",
        "override=w1",
        "override=worker-1",
    );
    assert_contains(
        &node.run("verify w1").expect(1).stdout,
        "is for \"system:node:w1\", and kubelet must be \"system:node:worker-1\"",
    );
    node.edit("w1/var/lib/kubelet/kubeadm-flags.env", "worker-1", "W1");
    is_understood(&node, "w1", "w1/var/lib/kubelet/pki/kubelet.key");
}

#[test]
fn kubespray_with_etcd_on_the_host() {
    let cluster = Foreign::new();
    cluster.remove("cp1/manifests/etcd.yaml");
    cluster.remove("cp1/pki/etcd");
    cluster.copy("cp1", "root/cp1/etc/kubernetes");
    cluster.remove("cp1");
    cluster.copy("root/cp1", "cp1");
    std::fs::rename(
        cluster.path("cp1/etc/kubernetes/pki"),
        cluster.path("cp1/etc/kubernetes/ssl"),
    )
    .unwrap();
    cluster.link("cp1/etc/kubernetes/pki", "/etc/kubernetes/ssl");
    let manifest = "cp1/etc/kubernetes/manifests/kube-apiserver.yaml";
    for (old, new) in [
        ("etcd/ca.crt", "ca.pem"),
        ("apiserver-etcd-client.crt", "node-cp1.pem"),
        ("apiserver-etcd-client.key", "node-cp1-key.pem"),
    ] {
        cluster.edit(
            manifest,
            &format!("/etc/kubernetes/pki/{old}"),
            &format!("/etc/ssl/etcd/ssl/{new}"),
        );
    }
    cluster.edit(manifest, "  volumes:\n", "    - {name: etcd, mountPath: /etc/ssl/etcd/ssl}\n  volumes:\n  - {name: etcd, hostPath: {path: /etc/ssl/etcd/ssl}}\n");
    cluster
        .etcd_ca
        .pair
        .write_pem(cluster.path("cp1/etc/ssl/etcd/ssl/ca"));
    for name in ["member-cp1", "member-cp2", "node-cp1", "admin-cp1"] {
        cluster
            .etcd_ca
            .sign(Spec::peer(name, &["192.0.2.11", "192.0.2.12", "127.0.0.1"]))
            .write_pem(cluster.path(&format!("cp1/etc/ssl/etcd/ssl/{name}")));
    }
    let tls = |prefix: &str| {
        format!(
            "{prefix}TRUSTED_CA_FILE=SSL/ca.pem\n{prefix}CERT_FILE=SSL/member-cp1.pem\n{prefix}KEY_FILE=SSL/member-cp1-key.pem\n{prefix}CLIENT_CERT_AUTH=True\n"
        )
    };
    let others = "ETCD_NAME=etcd1\nETCD_PROXY=off\nETCD_METRICS=basic\nETCD_MAX_WALS=5\nETCD_INITIAL_CLUSTER_TOKEN=k8s_etcd\nETCD_LISTEN_METRICS_URLS=http://192.0.2.11:2381\n\
        ETCD_LISTEN_CLIENT_URLS=https://192.0.2.11:2379,https://127.0.0.1:2379\nETCD_LISTEN_PEER_URLS=https://192.0.2.11:2380\nETCD_INITIAL_ADVERTISE_PEER_URLS=https://192.0.2.11:2380\nETCD_ADVERTISE_CLIENT_URLS=https://192.0.2.11:2379\n\
        ETCD_INITIAL_CLUSTER=etcd1=https://192.0.2.11:2380,etcd2=https://192.0.2.12:2380\n\
        ETCDCTL_ENDPOINTS=https://127.0.0.1:2379\nETCDCTL_CACERT=SSL/ca.pem\nETCDCTL_KEY=SSL/admin-cp1-key.pem\nETCDCTL_CERT=SSL/admin-cp1.pem\n";
    cluster.write(
        "cp1/etc/etcd.env",
        (tls("ETCD_") + &tls("ETCD_PEER_") + others).replace("SSL", "/etc/ssl/etcd/ssl"),
    );
    assert_eq!(cluster.findings("verify cp1"), [""; 0]);
    cluster.write(
        "cp1/etc/systemd/system/etcd.service",
        "[Service]\nEnvironmentFile=/etc/etcd.env\nExecStart=/usr/local/bin/etcd\n",
    );
    assert_contains(
        &cluster.ok("init --from cp1"),
        "adopted from cp1/etc/ssl/etcd/ssl/ca.pem",
    );
    is_understood(&cluster, "cp1", "cp1/etc/ssl/etcd/ssl/member-cp1-key.pem");
}

#[test]
fn k3s_with_its_separate_server_and_client_cas() {
    const TLS: &str = "/var/lib/rancher/k3s/server/tls";
    const AGENT: &str = "/var/lib/rancher/k3s/agent";
    let node = Sandbox::empty();
    let [server, client, header] = [
        "k3s-server-ca@1",
        "k3s-client-ca@1",
        "k3s-request-header-ca@1",
    ]
    .map(Ca::new);
    let with_ca = |ca: &Ca, spec| {
        let pair = ca.sign(spec);
        crate::forge::Pair {
            cert: pair.cert + ca.cert(),
            ..pair
        }
    };
    let pairs = [
        (TLS, "server-ca", server.pair.clone()),
        (TLS, "client-ca", client.pair.clone()),
        (TLS, "request-header-ca", header.pair.clone()),
        (
            TLS,
            "serving-kube-apiserver",
            with_ca(&server, api_server(&["127.0.0.1", "localhost"])),
        ),
        (
            TLS,
            "client-kube-apiserver",
            with_ca(
                &client,
                Spec::client("system:apiserver").group("system:masters"),
            ),
        ),
        (
            TLS,
            "client-auth-proxy",
            with_ca(&header, Spec::client("system:auth-proxy")),
        ),
        (
            TLS,
            "client-scheduler",
            with_ca(&client, Spec::client("system:kube-scheduler")),
        ),
        (
            AGENT,
            "serving-kubelet",
            with_ca(&server, Spec::server("s1", &["s1", "192.0.2.11"])),
        ),
        (AGENT, "client-kubelet", with_ca(&client, kubelet("s1"))),
    ];
    pairs
        .iter()
        .for_each(|(folder, stem, pair)| pair.write(node.path(&format!("s1{folder}/{stem}"))));
    node.write(&format!("s1{AGENT}/client-ca.crt"), client.cert());
    node.write(&format!("s1{AGENT}/server-ca.crt"), server.cert());
    let token_key = crate::forge::as_sec1(&key_pair().0);
    ["service.key", "service.current.key"]
        .iter()
        .for_each(|name| node.write(&format!("s1{TLS}/{name}"), &token_key));
    let dialling = |folder: &str, stem: &str| {
        by_paths(
            "https://127.0.0.1:6444",
            &format!("{folder}/server-ca.crt"),
            &format!("{folder}/{stem}.crt"),
            &format!("{folder}/{stem}.key"),
        )
    };
    node.write(
        "s1/var/lib/rancher/k3s/server/cred/scheduler.kubeconfig",
        dialling(TLS, "client-scheduler"),
    );
    node.write(
        &format!("s1{AGENT}/kubelet.kubeconfig"),
        dialling(AGENT, "client-kubelet"),
    );
    node.write(
        "s1/etc/rancher/k3s/k3s.yaml",
        kubeconfig(
            "https://127.0.0.1:6443",
            server.cert(),
            &with_ca(
                &client,
                Spec::client("system:admin").group("system:masters"),
            ),
        ),
    );
    for part in [
        "s1/etc/rancher/k3s/k3s.yaml",
        &format!("s1{AGENT}"),
        &format!("s1{TLS}"),
    ] {
        assert_eq!(node.findings(&format!("verify {part}")), [""; 0], "{part}");
    }
    assert_contains(
        &node.refused("init --from s1"),
        "k3s, whose separate server and client CAs",
    );
    is_understood(&node, "s1", &format!("s1{TLS}/serving-kube-apiserver.key"));
}

#[test]
fn kubernetes_the_hard_way_with_one_ca_and_plain_etcd_on_loopback() {
    const HOME: &str = "/var/lib/kubernetes";
    let (node, ca) = (Sandbox::empty(), Ca::new("CA"));
    let both = Spec::peer(
        "kubernetes",
        &[
            &["127.0.0.1", "server.kubernetes.test"][..],
            &crate::foreign::IN_CLUSTER,
        ]
        .concat(),
    );
    for (stem, pair) in [
        ("ca", ca.pair.clone()),
        ("kube-api-server", ca.sign(both)),
        (
            "service-accounts",
            ca.sign(Spec::client("service-accounts")),
        ),
    ] {
        pair.write(node.path(&format!("server{HOME}/{stem}")));
    }
    node.write(
        &format!("server{HOME}/kube-scheduler.kubeconfig"),
        kubeconfig(
            "https://server.kubernetes.test:6443",
            ca.cert(),
            &ca.sign(Spec::client("system:kube-scheduler")),
        ),
    );
    node.write("server/etc/kubernetes/config/kube-scheduler.yaml", format!("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nclientConnection:\n  kubeconfig: \"{HOME}/kube-scheduler.kubeconfig\"\n"));
    let unit = |program: &str, flags: &str| {
        let flags = flags.replace("HOME", HOME).replace(' ', " \\\n  ");
        node.write(
            &format!("server/etc/systemd/system/{program}.service"),
            format!("[Service]\nExecStart=/usr/local/bin/{program} \\\n  {flags}\n"),
        );
    };
    unit(
        "etcd",
        "--name controller --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379 --initial-cluster controller=http://127.0.0.1:2380",
    );
    unit(
        "kube-scheduler",
        "--config=/etc/kubernetes/config/kube-scheduler.yaml",
    );
    unit(
        "kube-apiserver",
        "--client-ca-file=HOME/ca.crt --etcd-servers=http://127.0.0.1:2379 --kubelet-certificate-authority=HOME/ca.crt --kubelet-client-certificate=HOME/kube-api-server.crt \
         --kubelet-client-key=HOME/kube-api-server.key --service-account-key-file=HOME/service-accounts.crt --service-account-signing-key-file=HOME/service-accounts.key \
         --service-account-issuer=https://server.kubernetes.test:6443 --service-cluster-ip-range=10.96.0.0/12 \
         --tls-cert-file=HOME/kube-api-server.crt --tls-private-key-file=HOME/kube-api-server.key",
    );
    is_understood(
        &node,
        "server",
        &format!("server{HOME}/kube-api-server.key"),
    );
}

#[test]
fn coreos_style_pem_files_by_their_names_alone() {
    let (node, ca) = (Sandbox::empty(), Ca::new("kube-ca"));
    node.write("m1/ssl/ca.pem", ca.cert());
    ca.sign(api_server(&["192.0.2.11"]))
        .write_pem(node.path("m1/ssl/apiserver"));
    ca.sign(kubelet("m1")).write_pem(node.path("m1/ssl/worker"));
    let config = |server| {
        by_paths(
            server,
            "/etc/kubernetes/ssl/ca.pem",
            "/etc/kubernetes/ssl/worker.pem",
            "/etc/kubernetes/ssl/worker-key.pem",
        )
    };
    node.write("m1/worker-kubeconfig.yaml", config(VIP));
    assert_eq!(node.findings("verify m1"), ["error san-missing m1"]);
    node.write("m1/worker-kubeconfig.yaml", config("https://192.0.2.11"));
    is_understood(&node, "m1", "m1/ssl/apiserver-key.pem");
}

#[test]
fn no_path_or_link_leads_out_of_the_copy() {
    let cluster = Foreign::new();
    let outside = cluster.path("elsewhere/ca.crt");
    cluster.write("elsewhere/ca.crt", "would be reported as damaged");
    cluster.link("w1/absolute.crt", &outside);
    cluster.link("w1/climbing.crt", "../elsewhere/ca.crt");
    for path in [
        outside.to_str().unwrap(),
        "absolute.crt",
        "climbing.crt",
        "../elsewhere/ca.crt",
        "/etc/passwd",
    ] {
        cluster.write(
            "w1/kubelet.flags",
            format!(
                "--kubeconfig=/etc/kubernetes/kubelet.conf\n--client-ca-file={}\n",
                std::path::Path::new("/etc/kubernetes").join(path).display()
            ),
        );
        let mut found = rows(&cluster.json("verify w1")["findings"], &["severity", "id"]);
        found.dedup();
        assert_eq!(found, ["note not-checked"], "{path}");
    }
}

#[test]
fn a_path_with_nothing_to_check_is_an_error() {
    let sandbox = Sandbox::empty();
    sandbox.write("home/notes.txt", "no certificates here");
    for path in ["home", "home/notes.txt"] {
        assert_contains(
            &sandbox.refused(&format!("verify {path}")),
            &format!("{path}: there is nothing to check here"),
        );
    }
    assert_contains(&sandbox.refused("verify absent"), "absent: cannot read");
}

/// A scheduler's unit with these flags, and its files in /opt/s.
fn scheduler(flags: &str) -> Sandbox {
    let (node, ca) = (Sandbox::empty(), Ca::new("kubernetes"));
    ca.sign(Spec::client("system:kube-scheduler"))
        .write(node.path("cp1/opt/s/client"));
    node.write("cp1/opt/s/ca.crt", ca.cert());
    node.write(
        "cp1/opt/s/kubeconfig",
        by_paths(VIP, "ca.crt", "client.crt", "client.key"),
    );
    node.write(
        "cp1/etc/systemd/system/kube-scheduler.service",
        format!("[Service]\nExecStart=/usr/bin/kube-scheduler {flags}\n"),
    );
    node
}

#[test]
fn paths_in_a_linked_kubeconfig_start_at_the_link() {
    let node = scheduler("--kubeconfig=/opt/s/kubeconfig");
    assert_eq!(node.findings("verify cp1"), [""; 0]);
    let node = scheduler("--kubeconfig=/opt/other/link");
    node.write("cp1/opt/other/README", "");
    node.link("cp1/opt/other/link", "../s/kubeconfig");
    assert_contains(
        &node.run("verify cp1").expect(1).stdout,
        "ca.crt on cp1 does not exist at /opt/other/ca.crt",
    );
}

#[test]
fn paths_in_the_schedulers_configuration_start_at_its_working_directory() {
    let node = scheduler("--config=/opt/s/config.yaml\nWorkingDirectory=/opt/s");
    node.write(
        "cp1/opt/s/config.yaml",
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nclientConnection: {kubeconfig: kubeconfig}\n",
    );
    assert_eq!(node.findings("verify cp1"), [""; 0]);
    node.write("cp1/opt/other/README", "");
    node.edit(
        "cp1/etc/systemd/system/kube-scheduler.service",
        "Directory=/opt/s",
        "Directory=/opt/other",
    );
    assert_contains(
        &node.run("verify cp1").expect(1).stdout,
        "does not exist at /opt/other/kubeconfig",
    );
}

#[test]
fn a_kubelet_with_only_tls_1_3_needs_no_older_cipher_suite() {
    let node = Sandbox::empty();
    let config = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\ntlsCipherSuites: [TLS_AES_128_GCM_SHA256]\n";
    node.write("w1/var/lib/kubelet/config.yaml", config);
    assert_eq!(node.findings("verify w1"), ["error ciphers-unusable w1"]);
    node.write(
        "w1/var/lib/kubelet/config.yaml",
        format!("{config}tlsMinVersion: VersionTLS13\n"),
    );
    assert_eq!(node.findings("verify w1"), [""; 0]);
}

#[test]
fn a_ca_that_is_named_as_k3s_names_it_does_not_excuse_an_expired_certificate() {
    let expired = |common_name| {
        let (node, ca) = (Sandbox::empty(), Ca::new("w1-ca@1700000000"));
        let serving = ca.sign(Spec::server(common_name, &["w1"]).days(-20, -10));
        node.write(
            "w1/var/lib/kubelet/pki/kubelet.crt",
            serving.cert + ca.cert(),
        );
        node.write("w1/var/lib/kubelet/pki/kubelet.key", serving.key);
        node.findings("verify w1")
    };
    assert_eq!(expired("w1@1700000000"), ["warning cert-expired w1"]);
    assert_eq!(expired("w1"), ["error cert-expired w1"]);
}
