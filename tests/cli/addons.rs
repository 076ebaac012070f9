//! Programs beside the control plane: kube-vip, konnectivity, Cilium, Calico, flannel and etcdctl.

use crate::distros_k3s::by_paths;
use crate::forge::{Ca, Spec};
use crate::roots::{CLEAN, KUBEADM, Roots, pod};
use crate::sandbox::{Sandbox, assert_contains};

const SERVING: &str = "error san-missing cp1/etc/kubernetes/pki/apiserver.crt";

/// The worker has a pair for etcd in `/etc/ssl/etcd`.
fn cluster() -> Roots {
    let roots = Roots::new();
    roots.init("cp1", "192.0.2.11", KUBEADM);
    roots.join("w1", KUBEADM);
    roots.write("w1/etc/ssl/etcd/ca.crt", roots.etcd_ca.cert());
    roots.pair(
        "w1/etc/ssl/etcd/client",
        &roots.etcd_ca.sign(Spec::client("w1")),
    );
    roots
}

/// The file is sound, and each edit gives just its findings. In these `FILE` is its path.
#[track_caller]
fn check(roots: &Roots, path: &str, sound: &str, faults: &[(&str, &str, &[&str])]) {
    roots.write(path, sound);
    assert_eq!(roots.verify("cp1 w1"), CLEAN);
    for (from, to, findings) in faults {
        roots.edit(path, from, to);
        let findings = Vec::from_iter(findings.iter().map(|one| one.replace("FILE", path)));
        assert_eq!(roots.verify("cp1 w1"), findings, "{to}");
        roots.write(path, sound);
    }
}

#[test]
fn kube_vip_needs_its_address_in_the_certificate_and_its_kubeconfig() {
    let env = "    env:\n    - {name: cp_enable, value: 'true'}\n    - {name: address, value: 192.0.2.5}\n    - {name: vip_arp, value: 'true'}\n    args:\n";
    let sound = pod(
        "ghcr.io/kube-vip/kube-vip:v1.0.0",
        "manager",
        "/etc/kubernetes/admin.conf",
    )
    .replace("    command:\n", env);
    check(
        &cluster(),
        "cp1/etc/kubernetes/manifests/kube-vip.yaml",
        &sound,
        &[
            ("192.0.2.5", "192.0.2.6", &[SERVING]),
            (
                "address, value: 192.0.2.5",
                "vip_address, value: 192.0.2.6",
                &[SERVING],
            ),
            // An address for Services alone is not the API server's.
            (
                "cp_enable, value: 'true'}\n    - {name: address, value: 192.0.2.5",
                "svc_enable, value: 'true'}\n    - {name: address, value: 192.0.2.6",
                &[],
            ),
            // Only the first control-plane node has this file.
            (
                "{path: /etc/kubernetes/admin.conf",
                "{path: /etc/kubernetes/super-admin.conf",
                &["error file-missing FILE:1"],
            ),
        ],
    );
}

fn kube_vip_with(kubeconfig: &str) -> String {
    let env = "    env: [{name: cp_enable, value: 'true'}, {name: address, value: 192.0.2.5}]\n    args:\n";
    let mount = format!("/etc/kubernetes/{kubeconfig}:/etc/kubernetes/admin.conf");
    pod("ghcr.io/kube-vip/kube-vip:v1.0.0", "manager", &mount).replace("    command:\n", env)
}

#[test]
fn kube_vip_has_no_rights_from_admin_conf_until_kubeadm_init_has_finished() {
    const MANIFEST: &str = "cp1/etc/kubernetes/manifests/kube-vip.yaml";
    let roots = cluster();
    let master = Spec::client("kubernetes-super-admin").group("system:masters");
    roots.kubeconfig(
        "cp1/etc/kubernetes/super-admin.conf",
        KUBEADM.endpoint,
        master,
    );
    roots.write(MANIFEST, kube_vip_with("super-admin.conf"));
    assert_eq!(roots.verify("cp1 w1"), CLEAN);

    roots.write(MANIFEST, kube_vip_with("admin.conf"));
    assert_eq!(
        roots.verify("cp1 w1"),
        ["warning identity-wrong cp1/etc/kubernetes/admin.conf:17"]
    );
    assert_contains(
        &roots.run("verify cp1").stdout,
        "fix: Give kube-vip super-admin.conf until kubeadm init has finished.",
    );

    let current = "/var/lib/kubelet/pki/kubelet-client-current.pem";
    let pair = roots
        .ca
        .sign(Spec::client("system:node:cp1").group("system:nodes"));
    roots.write(&format!("cp1{current}"), pair.cert + &pair.key);
    let finalized = by_paths(
        KUBEADM.endpoint,
        "/etc/kubernetes/pki/ca.crt",
        current,
        current,
    );
    roots.write("cp1/etc/kubernetes/kubelet.conf", finalized);
    assert_eq!(roots.verify("cp1 w1"), CLEAN);
}

#[test]
fn kube_vip_may_use_admin_conf_on_a_node_whose_files_kpki_issued() {
    let sandbox = Sandbox::issued(
        "cluster: {vips: [192.0.2.5]}\nnodes: [{name: cp1, roles: [control-plane, etcd], ips: [192.0.2.11]}]",
    );
    sandbox.copy("pki/nodes/cp1", "cp1");
    sandbox.write("cp1/manifests/kube-vip.yaml", kube_vip_with("admin.conf"));
    assert_eq!(sandbox.findings("verify cp1"), CLEAN);
    // The manifest was read: a kubeconfig that it names must exist.
    sandbox.write("cp1/manifests/kube-vip.yaml", kube_vip_with("gone.conf"));
    assert_contains(&sandbox.run("verify cp1").stdout, "file-missing");
}

const KONNECTIVITY: &str = "cp1/etc/kubernetes/manifests/konnectivity-server.yaml";

fn konnectivity_server(roots: &Roots, frontend: &str) -> String {
    let own = "/etc/kubernetes/konnectivity-server.conf";
    roots.kubeconfig(
        &format!("cp1{own}"),
        KUBEADM.endpoint,
        Spec::client("system:konnectivity-server"),
    );
    let command = format!(
        "/proxy-server {frontend} --cluster-cert=PKI/apiserver.crt --cluster-key=PKI/apiserver.key --agent-port=8132 --agent-namespace=kube-system
         --agent-service-account=konnectivity-agent --kubeconfig={own} --authentication-audience=system:konnectivity-server"
    );
    pod(
        "registry.k8s.io/kas-network-proxy/proxy-server:v0.33.0",
        &command,
        &format!("PKI {own}"),
    )
    .replace("PKI", KUBEADM.pki)
}

#[test]
fn konnectivity_server_on_a_socket() {
    let roots = cluster();
    let sound = konnectivity_server(
        &roots,
        "--mode=grpc --uds-name=/run/konnectivity.socket --server-port=0",
    );
    check(
        &roots,
        KONNECTIVITY,
        &sound,
        &[
            (
                "apiserver.key",
                "sa.key",
                &["error key-mismatch cp1/etc/kubernetes/pki/sa.key"],
            ),
            (
                "--mode=grpc",
                "--mode=GRPC",
                &["error setting-invalid FILE:9"],
            ),
            (
                "--mode=grpc",
                "--server-ca-cert=/etc/kubernetes/pki/ca.crt",
                &["error setting-conflict FILE:9"],
            ),
            (
                "--mode=grpc",
                "--cluster-ca-cert=/etc/kubernetes/pki/ca.crt",
                &["error setting-conflict FILE:9"],
            ),
        ],
    );
    // `kubeadm certs renew` does not know this file.
    let user = Spec::client("system:konnectivity-server").days(-20, -1);
    roots.kubeconfig(
        "cp1/etc/kubernetes/konnectivity-server.conf",
        KUBEADM.endpoint,
        user,
    );
    assert_eq!(
        roots.verify("cp1 w1"),
        ["error cert-expired cp1/etc/kubernetes/konnectivity-server.conf:17"]
    );
}

#[test]
fn konnectivity_agent_verifies_its_server() {
    let roots = cluster();
    roots.write(
        KONNECTIVITY,
        konnectivity_server(
            &roots,
            "--uds-name=/run/konnectivity.socket --server-port=0",
        ),
    );
    let command = "/proxy-agent --ca-cert=/etc/kubernetes/pki/ca.crt --proxy-server-host=192.0.2.5 --proxy-server-port=8132";
    let sound = pod(
        "registry.k8s.io/kas-network-proxy/proxy-agent:v0.33.0",
        command,
        KUBEADM.pki,
    );
    roots.write("w1/etc/kubernetes/manifests/konnectivity-agent.yaml", sound);
    assert_eq!(roots.verify("cp1 w1"), CLEAN);
    let stem = "cp1/etc/kubernetes/pki/tunnel";
    roots.pair(
        stem,
        &Ca::new("konnectivity").sign(Spec::server("tunnel", &["192.0.2.5"])),
    );
    for _ in ["certificate", "key"] {
        roots.edit(KONNECTIVITY, "apiserver.", "tunnel.");
    }
    assert_eq!(
        roots.verify("cp1 w1"),
        [format!("error issuer-unknown {stem}.crt")]
    );
}

#[test]
fn the_api_server_reaches_konnectivity_over_tls() {
    let (roots, ca, pki) = (
        cluster(),
        Ca::new("konnectivity"),
        "/etc/kubernetes/pki/konnectivity",
    );
    roots.write(&format!("cp1{pki}/ca.crt"), ca.cert());
    roots.pair(
        &format!("cp1{pki}/frontend"),
        &ca.sign(Spec::server("proxy", &["127.0.0.1"])),
    );
    roots.pair(
        &format!("cp1{pki}/client"),
        &ca.sign(Spec::client("kube-apiserver")),
    );
    let frontend = format!(
        "--mode=http-connect --server-port=8131 --server-ca-cert={pki}/ca.crt --server-cert={pki}/frontend.crt --server-key={pki}/frontend.key"
    );
    roots.write(KONNECTIVITY, konnectivity_server(&roots, &frontend));
    let flag = format!("    - --egress-selector-config-file={pki}/egress.yaml\n    volumeMounts:");
    roots.edit(
        "cp1/etc/kubernetes/manifests/kube-apiserver.yaml",
        "    volumeMounts:",
        &flag,
    );
    let sound = format!(
        "apiVersion: apiserver.k8s.io/v1beta1\nkind: EgressSelectorConfiguration\negressSelections:\n- name: cluster\n  connection:\n    proxyProtocol: HTTPConnect\n    transport:\n      \
         tcp:\n        url: https://127.0.0.1:8131\n        tlsConfig: {{caBundle: {pki}/ca.crt, clientCert: {pki}/client.crt, clientKey: {pki}/client.key}}\n"
    );
    check(
        &roots,
        &format!("cp1{pki}/egress.yaml"),
        &sound,
        &[(
            "127.0.0.1",
            "localhost",
            &["error san-missing cp1/etc/kubernetes/pki/konnectivity/frontend.crt"],
        )],
    );
}

#[test]
fn ciliums_etcd_configuration_alone_and_named_by_its_unit() {
    let roots = cluster();
    let sound = "---\nendpoints:\n- https://192.0.2.11:2379\ntrusted-ca-file: /etc/ssl/etcd/ca.crt\ncert-file: /etc/ssl/etcd/client.crt\nkey-file: /etc/ssl/etcd/client.key\n";
    let faults: [(&str, &str, &[&str]); 3] = [
        (
            "/etc/ssl/etcd/ca.crt",
            "/etc/kubernetes/pki/ca.crt",
            &["error trust-mismatch w1/etc/kubernetes/pki/ca.crt"],
        ),
        ("client.key", "tls.key", &["error file-missing FILE:6"]),
        ("trusted-ca-file", "ca-file", &[]),
    ];
    check(&roots, "w1/var/lib/etcd-config/etcd.config", sound, &faults);
    roots.remove("w1/var/lib/etcd-config");
    roots.unit(
        "w1",
        "cilium",
        "/usr/bin/cilium-agent $CILIUM_OPTS",
        "EnvironmentFile=-/etc/sysconfig/cilium",
    );
    roots.write("w1/etc/sysconfig/cilium", "CILIUM_OPTS=--kvstore etcd --kvstore-opt etcd.config=/opt/etcd.yml --kvstore-opt etcd.qps=20\n");
    check(&roots, "w1/opt/etcd.yml", sound, &faults);
}

const CALICO: &str = r#"{"type": "calico", "etcd_endpoints": "https://192.0.2.11:2379", "etcd_ca_cert_file": "/etc/ssl/etcd/ca.crt",
  "etcd_cert_file": "/etc/ssl/etcd/client.crt", "etcd_key_file": "/etc/ssl/etcd/client.key"}"#;

#[test]
fn calico_as_a_plugin_and_as_a_delegate() {
    for (file, sound) in [
        (
            "10-calico.conflist",
            format!(r#"{{"name": "pods", "plugins": [{CALICO}, {{"type": "portmap"}}]}}"#),
        ),
        (
            "calico.conf",
            format!(r#"{{"name": "pods", "type": "flannel", "delegate": {CALICO}}}"#),
        ),
        (
            "00-multus.conf",
            format!(
                r#"{{"name": "pods", "type": "multus", "delegates": [{{"plugins": [{CALICO}]}}]}}"#
            ),
        ),
    ] {
        check(
            &cluster(),
            &format!("w1/etc/cni/net.d/{file}"),
            &sound,
            &[("client.crt", "calico.crt", &["error file-missing FILE:2"])],
        );
    }
}

#[test]
fn calicos_plugin_reads_a_kubeconfig_under_either_datastore() {
    let (roots, own) = (cluster(), "w1/etc/cni/net.d/calico-kubeconfig");
    roots.kubeconfig(own, "https://[10.96.0.1]:443", Spec::client("calico-cni"));
    let sound = r#"{"plugins": [{"type": "calico", "datastore_type": "kubernetes", "etcd_ca_cert_file": "/unread.crt",
        "policy": {"type": "k8s"}, "kubernetes": {"kubeconfig": "/etc/cni/net.d/calico-kubeconfig"}}]}"#;
    check(
        &roots,
        "w1/etc/cni/net.d/10-calico.conflist",
        sound,
        &[(
            "calico-kubeconfig",
            "calico.kubeconfig",
            &["error file-missing FILE:2"],
        )],
    );
    roots.edit(own, "10.96.0.1", "10.233.0.1");
    assert_eq!(roots.verify("cp1 w1"), [SERVING]);
}

#[test]
fn calicos_variables_with_their_prefix_and_calicoctls_file() {
    let sound = "CALICO_ETCD_ENDPOINTS=https://192.0.2.11:2379\nCALICO_ETCD_CA_CERT_FILE=/etc/ssl/etcd/ca.crt\nETCD_CERT_FILE=/etc/ssl/etcd/client.crt\nCALICO_ETCD_KEY_FILE=/etc/ssl/etcd/client.key\n";
    check(
        &cluster(),
        "w1/etc/calico/calico.env",
        sound,
        &[
            ("client.key", "tls.key", &["error file-missing FILE:4"]),
            (
                "CALICO_ETCD_CA_CERT_FILE",
                "CALICO_ETCD_TRUSTED_CA_FILE",
                &["error setting-wrong-name FILE:2"],
            ),
        ],
    );
    let sound = "apiVersion: projectcalico.org/v3\nkind: CalicoAPIConfig\nspec:\n  datastoreType: etcdv3\n  etcdEndpoints: https://192.0.2.11:2379\n  \
        etcdCACertFile: /etc/ssl/etcd/ca.crt\n  etcdCertFile: /etc/ssl/etcd/client.crt\n  etcdKeyFile: /etc/ssl/etcd/client.key\n";
    check(
        &cluster(),
        "w1/etc/calico/calicoctl.cfg",
        sound,
        &[("client.key", "tls.key", &["error file-missing FILE:8"])],
    );
}

#[test]
fn flannel_with_etcd_or_a_kubeconfig() {
    let (roots, path) = (cluster(), "w1/etc/systemd/system/flanneld.service");
    let sound = "[Service]\nExecStart=/usr/bin/flanneld -etcd-endpoints=https://192.0.2.11:2379 -etcd-cafile=/etc/ssl/etcd/ca.crt \\\n  \
        -etcd-certfile=/etc/ssl/etcd/client.crt -etcd-keyfile=/etc/ssl/etcd/client.key -ip-masq\n";
    check(
        &roots,
        path,
        sound,
        &[(
            "-etcd-cafile",
            "-remote-cafile",
            &["error setting-missing FILE:2"],
        )],
    );
    roots.kubeconfig(
        "w1/opt/flannel.conf",
        KUBEADM.endpoint,
        Spec::client("flannel"),
    );
    let sound = "[Service]\nExecStart=/usr/bin/flanneld --kube-subnet-mgr --kubeconfig-file=/opt/flannel.conf\n";
    check(
        &roots,
        path,
        sound,
        &[(
            "flannel.conf",
            "flannel.conf --kube-api-url=https://api.example.test:6443",
            &[SERVING],
        )],
    );
}

#[test]
fn flannels_variables_may_have_any_name_that_its_command_expands() {
    let (roots, path) = (cluster(), "w1/etc/sysconfig/flanneld");
    let sound = "FLANNEL_ETCD_ENDPOINTS=\"https://192.0.2.11:2379\"\n\
        FLANNEL_OPTIONS=\"-etcd-cafile=/etc/ssl/etcd/ca.crt -etcd-certfile=/etc/ssl/etcd/client.crt -etcd-keyfile=/etc/ssl/etcd/client.key\"\n";
    for command in [
        "flanneld-start",
        "flanneld -etcd-endpoints=${FLANNEL_ETCD_ENDPOINTS}",
    ] {
        roots.unit(
            "w1",
            "flanneld",
            &format!("/usr/bin/{command} $FLANNEL_OPTIONS"),
            "EnvironmentFile=/etc/sysconfig/flanneld",
        );
        check(
            &roots,
            path,
            sound,
            &[("client.key", "tls.key", &["error file-missing FILE:2"])],
        );
    }
}

#[test]
fn kube_vip_as_a_daemon_set_among_a_nodes_files() {
    let sound = "kind: ServiceAccount\n---\nkind: DaemonSet\nspec:\n  template:\n    spec:\n      containers:\n      - image: ghcr.io/kube-vip/kube-vip:v1.0.0\n        \
        args: [manager]\n        env: [{name: cp_enable, value: 'true'}, {name: address, value: 192.0.2.5}]\n";
    check(
        &cluster(),
        "cp1/etc/kubernetes/addons/kube-vip.yaml",
        sound,
        &[("192.0.2.5", "192.0.2.6", &[SERVING])],
    );
}

#[test]
fn etcdctl_in_a_backup_unit() {
    let sound = "[Service]\nEnvironment=ETCDCTL_API=3\nExecStart=/usr/bin/etcdctl --endpoints=https://127.0.0.1:2379 --cacert=PKI/ca.crt \\\n  \
        --cert=PKI/healthcheck-client.crt --key=PKI/healthcheck-client.key snapshot save /var/backups/etcd.db\n";
    check(
        &cluster(),
        "cp1/etc/systemd/system/etcd-snapshot.service",
        &sound.replace("PKI", "/etc/kubernetes/pki/etcd"),
        &[
            (
                "etcd/ca.crt",
                "ca.crt",
                &["error trust-mismatch cp1/etc/kubernetes/pki/ca.crt"],
            ),
            (
                "ETCDCTL_API=3",
                "ETCDCTL_ENDPOINTS=https://127.0.0.1:2379",
                &["error setting-conflict FILE:2"],
            ),
        ],
    );
}
