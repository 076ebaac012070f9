//! kOps, as nodeup and etcd-manager write a node.

use crate::foreign::kubelet;
use crate::forge::{Ca, Spec, as_sec1, key_pair};
use crate::roots::{CLEAN, Roots, pod, serving};

const API: &str = "cp/srv/kubernetes/kube-apiserver";
const SIDECAR: &str = "/etc/kubernetes/kube-apiserver-healthcheck/secrets";
const INTERNAL: &str = "api.internal.kops.test";

fn logged(roots: &Roots, node: &str, file: &str, command: &str, mounts: &str) {
    let program = command
        .split([' ', '\n'])
        .next()
        .unwrap()
        .rsplit('/')
        .next()
        .unwrap();
    let image = format!("registry.k8s.io/{program}");
    let command = format!("/go-runner --log-file=/var/log/{file}.log --also-stdout {command}");
    let path = format!("{node}/etc/kubernetes/manifests/{file}.manifest");
    roots.write(&path, pod(&image, &command, mounts));
}

fn node(roots: &Roots, node: &str, ip: &str, server: &str) {
    roots.write(&format!("{node}/srv/kubernetes/ca.crt"), roots.ca.cert());
    roots.pair(
        &format!("{node}/srv/kubernetes/kubelet-server"),
        &roots.ca.sign(Spec::server(node, &[node, ip])),
    );
    roots.kubeconfig(
        &format!("{node}/var/lib/kubelet/kubeconfig"),
        server,
        kubelet(node),
    );
    roots.write(
        &format!("{node}/var/lib/kubelet/kubelet.conf"),
        "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nauthentication:\n  anonymous: {enabled: false}\n  x509: {clientCAFile: /srv/kubernetes/ca.crt}\n\
         tlsCertFile: /srv/kubernetes/kubelet-server.crt\ntlsPrivateKeyFile: /srv/kubernetes/kubelet-server.key\n",
    );
    roots.write(
        &format!("{node}/etc/sysconfig/kubelet"),
        "DAEMON_ARGS=\"--cloud-provider=external --kubeconfig=/var/lib/kubelet/kubeconfig --config=/var/lib/kubelet/kubelet.conf\"\nHOME=\"/root\"\n",
    );
    roots.unit(
        node,
        "kubelet",
        "/usr/local/bin/kubelet \"$DAEMON_ARGS\"",
        "EnvironmentFile=/etc/sysconfig/kubelet",
    );
    roots.unit(
        node,
        "kops-configuration",
        "/opt/kops/bin/nodeup --conf=/opt/kops/conf/kube_env.yaml",
        "",
    );
    let own = "/var/lib/kube-proxy/kubeconfig";
    roots.kubeconfig(
        &format!("{node}{own}"),
        server,
        Spec::client("system:kube-proxy"),
    );
    logged(
        roots,
        node,
        "kube-proxy",
        &format!("/usr/local/bin/kube-proxy --kubeconfig={own} --master={server}"),
        own,
    );
}

fn api_server(roots: &Roots) {
    let mut server = roots.ca.sign(serving(&format!(
        "api.kops.test {INTERNAL} 100.64.0.1 127.0.0.1"
    )));
    server.cert += roots.ca.cert();
    for (stem, pair) in [
        ("server", server),
        ("kubelet-api", roots.ca.sign(Spec::client("kubelet-api"))),
        (
            "etcd-client",
            roots.etcd_ca.sign(Spec::client("kube-apiserver")),
        ),
        (
            "apiserver-aggregator",
            roots.proxy_ca.sign(Spec::client("aggregator")),
        ),
    ] {
        roots.pair(&format!("{API}/{stem}"), &pair);
    }
    roots.write(&format!("{API}/etcd-ca.crt"), roots.etcd_ca.cert());
    roots.write(
        &format!("{API}/apiserver-aggregator-ca.crt"),
        roots.proxy_ca.cert(),
    );
    roots.write(&format!("{API}/service-account.key"), &roots.token_keys.0);
    roots.write(
        &format!("{API}/service-account.pub"),
        roots.token_keys.1.replace("PUBLIC", "RSA PUBLIC"),
    );
    let command = format!(
        "/usr/local/bin/kube-apiserver --anonymous-auth=false --authorization-mode=Node,RBAC --client-ca-file=/srv/kubernetes/ca.crt --enable-admission-plugins=NodeRestriction
         --etcd-cafile=OWN/etcd-ca.crt --etcd-certfile=OWN/etcd-client.crt --etcd-keyfile=OWN/etcd-client.key --etcd-servers-overrides=/events#https://127.0.0.1:4002
         --etcd-servers=https://127.0.0.1:4001 --kubelet-client-certificate=OWN/kubelet-api.crt --kubelet-client-key=OWN/kubelet-api.key
         --kubelet-preferred-address-types=InternalIP,Hostname,ExternalIP --proxy-client-cert-file=OWN/apiserver-aggregator.crt --proxy-client-key-file=OWN/apiserver-aggregator.key
         --requestheader-allowed-names=aggregator --requestheader-client-ca-file=OWN/apiserver-aggregator-ca.crt --requestheader-username-headers=X-Remote-User --secure-port=443
         --service-account-issuer=https://{INTERNAL} --service-account-key-file=OWN/service-account.pub --service-account-signing-key-file=OWN/service-account.key
         --service-cluster-ip-range=100.64.0.0/13 --tls-cert-file=OWN/server.crt --tls-private-key-file=OWN/server.key"
    );
    let own = "/srv/kubernetes/kube-apiserver";
    logged(
        roots,
        "cp",
        "kube-apiserver",
        &command.replace("OWN", own),
        &format!("/srv/kubernetes/ca.crt {own}"),
    );
    roots.write(&format!("cp{SIDECAR}/ca.crt"), roots.ca.cert());
    roots.pair(
        &format!("cp{SIDECAR}/client"),
        &roots.ca.sign(Spec::client("kube-apiserver-healthcheck")),
    );
    let sidecar = format!(
        "  - image: registry.k8s.io/kops/kube-apiserver-healthcheck:1.34.0\n    args: [--ca-cert=/secrets/ca.crt, --client-cert=/secrets/client.crt, --client-key=/secrets/client.key]\n    \
         volumeMounts: [{{name: secrets, mountPath: /secrets}}]\n  volumes:\n  - {{name: secrets, hostPath: {{path: {SIDECAR}}}}}\n"
    );
    roots.edit(
        "cp/etc/kubernetes/manifests/kube-apiserver.manifest",
        "  volumes:\n",
        &sidecar,
    );
}

fn controllers(roots: &Roots) {
    let signing = "--cluster-signing-cert-file=OWN/ca.crt --cluster-signing-key-file=OWN/ca.key --root-ca-file=/srv/kubernetes/ca.crt --service-account-private-key-file=OWN/service-account.key";
    for (program, more) in [("kube-controller-manager", signing), ("kube-scheduler", "")] {
        let (own, home) = (
            format!("/srv/kubernetes/{program}"),
            format!("/var/lib/{program}"),
        );
        let name = format!("{program}.kube-system.svc.cluster.local");
        roots.pair(
            &format!("cp{own}/server"),
            &roots.ca.sign(Spec::server(program, &[&name])),
        );
        roots.kubeconfig(
            &format!("cp{home}/kubeconfig"),
            "https://127.0.0.1",
            Spec::client(&format!("system:{program}")),
        );
        let command = format!(
            "/usr/local/bin/{program} --kubeconfig={home}/kubeconfig --tls-cert-file=OWN/server.crt --tls-private-key-file=OWN/server.key {more}"
        );
        logged(
            roots,
            "cp",
            program,
            &command.replace("OWN", &own),
            &format!("/srv/kubernetes/ca.crt {own} {home}"),
        );
    }
    roots.pair(
        "cp/srv/kubernetes/kube-controller-manager/ca",
        &roots.ca.pair,
    );
    roots.write(
        "cp/srv/kubernetes/kube-controller-manager/service-account.key",
        &roots.token_keys.0,
    );
    let own = "cp/etc/kubernetes/kops-controller";
    roots.pair(&format!("{own}/kubernetes-ca"), &roots.ca.pair);
    roots.pair(
        &format!("{own}/kops-controller"),
        &roots.ca.sign(Spec::server(
            "kops-controller",
            &["kops-controller.internal.kops.test"],
        )),
    );
    roots.write(
        &format!("{own}/keypair-ids.yaml"),
        "kubernetes-ca: \"3\"\nservice-account: \"2\"\n",
    );
    for (folder, name) in [("kubectl", "kubecfg"), ("kops", "kops")] {
        let user = Spec::client(name).group("system:masters");
        roots.kubeconfig(
            &format!("cp/var/lib/{folder}/kubeconfig"),
            "https://127.0.0.1",
            user,
        );
    }
}

fn etcd(roots: &Roots, name: &str, port: u16) {
    let pki = format!("/etc/kubernetes/pki/etcd-manager-{name}");
    let [manager, peers] =
        ["manager", "peers"].map(|kind| Ca::new(&format!("etcd-{kind}-ca-{name}")));
    let member = || {
        Spec::peer(
            "etcd-a",
            &["etcd-a", "etcd-a.internal.kops.test", "127.0.0.1"],
        )
    };
    for (stem, pair) in [
        ("etcd-clients-ca", roots.etcd_ca.pair.clone()),
        (
            "etcd-manager-client-etcd-a",
            manager.sign(Spec::client("etcd-manager-client-etcd-a")),
        ),
        (
            "etcd-manager-server-etcd-a",
            manager.sign(Spec::server(
                "etcd-manager-server-etcd-a",
                &["etcd-manager-server-etcd-a"],
            )),
        ),
        ("etcd-manager-ca", manager.pair),
        ("etcd-peers-ca", peers.pair.clone()),
    ] {
        roots.pair(&format!("cp{pki}/{stem}"), &pair);
    }
    for (folder, stem, ca) in [
        ("clients", "server", &roots.etcd_ca),
        ("peers", "me", &peers),
    ] {
        let folder = format!("cp/mnt/master-vol-{name}/pki/token/{folder}");
        roots.write(&format!("{folder}/ca.crt"), ca.cert());
        roots.pair(&format!("{folder}/{stem}"), &ca.sign(member()));
    }
    let command = format!(
        "/ko-app/etcd-manager --client-urls=https://__name__:{port} --cluster-name=etcd --containerized=true --volume-tag=k8s.io/etcd/{name}"
    );
    logged(
        roots,
        "cp",
        &format!("etcd-{name}"),
        &command,
        &format!("/:/rootfs {pki}:/etc/kubernetes/pki/etcd-manager"),
    );
}

pub fn cluster() -> Roots {
    let roots = Roots::new();
    node(&roots, "cp", "192.0.2.11", "https://127.0.0.1");
    node(&roots, "w1", "192.0.2.21", &format!("https://{INTERNAL}"));
    api_server(&roots);
    controllers(&roots);
    etcd(&roots, "main", 4001);
    etcd(&roots, "events", 4002);
    roots
}

#[test]
fn a_sound_cluster_has_no_finding_with_or_without_its_manifests() {
    let roots = cluster();
    assert_eq!(roots.verify("cp w1"), CLEAN);
    for part in [
        "cp/etc/kubernetes/manifests",
        "cp/etc/systemd",
        "cp/etc/sysconfig",
    ] {
        roots.remove(part);
    }
    assert_eq!(roots.verify("cp w1"), CLEAN);
    roots.write(&format!("{API}/service-account.key"), key_pair().0);
    assert_eq!(roots.findings("verify cp w1"), ["error sa-key-mismatch cp"]);
}

#[test]
fn the_certificates_that_expire_after_a_year() {
    // etcd-manager leaves the folders of earlier cluster tokens, so one on the volume may be out of use.
    for (severity, stem) in [
        ("error", &*format!("{API}/etcd-client")),
        ("warning", "cp/mnt/master-vol-main/pki/token/clients/server"),
    ] {
        let roots = cluster();
        roots.pair(
            stem,
            &roots
                .etcd_ca
                .sign(Spec::peer("etcd-a", &["127.0.0.1"]).days(-20, -1)),
        );
        assert_eq!(
            roots.verify("cp w1"),
            [format!("{severity} cert-expired {stem}.crt")]
        );
    }
}

#[test]
fn a_client_of_etcd_manager_from_another_ca() {
    let roots = cluster();
    roots.pair(
        &format!("{API}/etcd-client"),
        &roots.ca.sign(Spec::client("kube-apiserver")),
    );
    assert_eq!(
        roots.verify("cp w1"),
        [format!("error issuer-unknown {API}/etcd-client.crt")]
    );
}

#[test]
fn a_sidecar_that_the_api_server_refuses() {
    let roots = cluster();
    roots.pair(
        &format!("cp{SIDECAR}/client"),
        &Ca::new("kubernetes").sign(Spec::client("kube-apiserver-healthcheck")),
    );
    assert_eq!(
        roots.verify("cp w1"),
        [format!("error issuer-unknown cp{SIDECAR}/client.crt")]
    );
}

#[test]
fn a_kops_controller_that_signs_with_another_ca() {
    let roots = cluster();
    roots.pair(
        "cp/etc/kubernetes/kops-controller/kubernetes-ca",
        &Ca::new("kubernetes").pair,
    );
    assert_eq!(
        roots.verify("cp w1"),
        ["error signer-untrusted cp/etc/kubernetes/kops-controller/kubernetes-ca.crt"]
    );
}

#[test]
fn a_certificate_without_the_name_that_workers_dial() {
    let roots = cluster();
    roots.pair(
        &format!("{API}/server"),
        &roots.ca.sign(serving("api.kops.test 100.64.0.1 127.0.0.1")),
    );
    assert_eq!(
        roots.verify("cp w1"),
        [format!("error san-missing {API}/server.crt")]
    );
}

#[test]
fn the_layout_until_kops_1_21() {
    let (roots, etcd) = (cluster(), "old/etc/kubernetes/pki/kube-apiserver");
    roots.copy(API, "old/srv/kubernetes");
    roots.write("old/srv/kubernetes/ca.crt", roots.ca.cert());
    roots.write(
        "old/srv/kubernetes/service-account.key",
        as_sec1(&roots.token_keys.0),
    );
    for file in ["etcd-ca.crt", "etcd-client.crt", "etcd-client.key"] {
        let moved = format!("old/srv/kubernetes/{file}");
        roots.write(&format!("{etcd}/{file}"), roots.read(&moved));
        roots.remove(&moved);
    }
    assert_eq!(roots.verify("old"), CLEAN);
    let expired = Spec::client("kube-apiserver").days(-20, -1);
    roots.pair(&format!("{etcd}/etcd-client"), &roots.etcd_ca.sign(expired));
    assert_eq!(
        roots.verify("old"),
        [format!("error cert-expired {etcd}/etcd-client.crt")]
    );
}
