//! minikube: its node, and the folder `~/.minikube` on the host.

use crate::foreign::IN_CLUSTER;
use crate::forge::{Ca, Pair, Spec, chmod};
use crate::roots::{CLEAN, Kubeadm, Roots, pod, split};

const CERTS: &str = "minikube/var/lib/minikube/certs";
const PROFILE: &str = "host/home/me/.minikube/profiles/minikube";
const SANS: &str =
    "127.0.0.1 10.0.0.1 192.0.2.2 localhost minikube minikubeCA control-plane.minikube.internal";
const MINIKUBE: Kubeadm = Kubeadm {
    pki: "/var/lib/minikube/certs",
    endpoint: "https://control-plane.minikube.internal:8443",
    service_range: "10.96.0.0/12",
    sans: "",
};

/// All that minikube issues is for both ends, and in `system:masters`.
fn spec(name: &str, sans: &[&str]) -> Spec {
    Spec::peer(name, sans).group("system:masters")
}

fn api_server(roots: &Roots, sans: &str) -> Pair {
    roots
        .ca
        .sign(spec("minikube", &[&split(sans)[..], &IN_CLUSTER].concat()))
}

fn kubeconfig(server: &str, ca: &str, stem: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Config\ncurrent-context: minikube\nclusters: [{{name: minikube, cluster: {{server: '{server}', certificate-authority: {ca}}}}}]\n\
         contexts: [{{name: minikube, context: {{cluster: minikube, user: minikube}}}}]\nusers: [{{name: minikube, user: {{client-certificate: {stem}.crt, client-key: {stem}.key}}}}]\n"
    )
}

pub fn node() -> Roots {
    let (roots, proxy_ca, pki) = (Roots::new(), Ca::new("proxyClientCA"), MINIKUBE.pki);
    roots.init("minikube", "192.0.2.2", MINIKUBE);
    roots.pair(&format!("{CERTS}/apiserver"), &api_server(&roots, SANS));
    roots.pair(&format!("{CERTS}/proxy-client-ca"), &proxy_ca.pair);
    roots.pair(
        &format!("{CERTS}/proxy-client"),
        &proxy_ca.sign(spec("aggregator", &[])),
    );
    let own = "minikube/var/lib/minikube/kubeconfig";
    roots.write(
        own,
        kubeconfig(
            "https://localhost:8443",
            &format!("{pki}/ca.crt"),
            &format!("{pki}/apiserver"),
        ),
    );
    chmod(roots.path(own), 0o644);
    roots.write("minikube/var/tmp/minikube/kubeadm.yaml", format!(
        "apiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\nlocalAPIEndpoint: {{advertiseAddress: 192.0.2.2, bindPort: 8443}}\n---\n\
         apiVersion: kubeadm.k8s.io/v1beta4\nkind: ClusterConfiguration\napiServer:\n  certSANs: [127.0.0.1, localhost, 192.0.2.2]\ncertificatesDir: {pki}\n\
         controlPlaneEndpoint: control-plane.minikube.internal:8443\nnetworking: {{dnsDomain: cluster.local, serviceSubnet: 10.96.0.0/12}}\n---\n\
         apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nauthentication: {{x509: {{clientCAFile: {pki}/ca.crt}}}}\n---\n\
         apiVersion: kubeproxy.config.k8s.io/v1alpha1\nkind: KubeProxyConfiguration\n"
    ));
    let addon = pod(
        "gcr.io/k8s-minikube/storage-provisioner:v5",
        "/storage-provisioner",
        "/tmp",
    );
    roots.write(
        "minikube/etc/kubernetes/addons/storage-provisioner.yaml",
        format!("apiVersion: v1\nkind: ServiceAccount\n---\n{addon}"),
    );
    roots
}

pub fn host() -> Roots {
    let (roots, docker, home) = (Roots::new(), Ca::new("me"), "host/home/me/.minikube");
    roots.write("host/etc/hostname", "host");
    roots.pair(&format!("{home}/ca"), &roots.ca.pair);
    roots.pair(&format!("{home}/proxy-client-ca"), &roots.proxy_ca.pair);
    let serving = api_server(&roots, SANS);
    roots.write(&format!("{PROFILE}/apiserver.crt.7fb57e3c"), &serving.cert);
    roots.write(&format!("{PROFILE}/apiserver.key.7fb57e3c"), &serving.key);
    roots.pair(&format!("{PROFILE}/apiserver"), &serving);
    roots.pair(
        &format!("{PROFILE}/client"),
        &roots.ca.sign(spec("minikube-user", &[])),
    );
    roots.pair(
        &format!("{PROFILE}/proxy-client"),
        &roots.proxy_ca.sign(spec("aggregator", &[])),
    );
    roots.write(
        &format!("{PROFILE}/config.json"),
        r#"{"Name": "minikube", "KubernetesConfig": {"ServiceCIDR": "10.96.0.0/12"}}"#,
    );
    // These are for the machine's Docker daemon and its SSH server.
    docker
        .pair
        .write_pem(roots.path(&format!("{home}/certs/ca")));
    let client = docker.sign(Spec::client("me"));
    for folder in [home, &format!("{home}/certs")] {
        roots.write(&format!("{folder}/ca.pem"), docker.cert());
        roots.write(&format!("{folder}/cert.pem"), &client.cert);
        roots.write(&format!("{folder}/key.pem"), &client.key);
    }
    docker
        .sign(Spec::peer("me.minikube", &["192.0.2.2"]))
        .write_pem(roots.path(&format!("{home}/machines/server")));
    roots.write(
        &format!("{home}/machines/minikube/id_rsa.pub"),
        "ssh-rsa AAAAB3NzaC1yc2E\n",
    );
    let config = kubeconfig(
        "https://192.0.2.2:8443",
        "/home/me/.minikube/ca.crt",
        "/home/me/.minikube/profiles/minikube/client",
    );
    roots.write("host/home/me/.kube/config", config);
    roots
}

#[test]
fn a_sound_node_has_no_finding_with_or_without_its_manifests() {
    let roots = node();
    assert_eq!(roots.verify("minikube"), CLEAN);
    assert_eq!(roots.verify(CERTS), CLEAN);
    roots.remove("minikube/etc/kubernetes/manifests");
    assert_eq!(roots.verify("minikube"), CLEAN);
}

#[test]
fn a_certificate_that_kubeadm_issued_under_an_earlier_ca() {
    let roots = node();
    let stale = Ca::new("kubernetes")
        .sign(Spec::client("kube-apiserver-kubelet-client").group("kubeadm:cluster-admins"));
    roots.pair(&format!("{CERTS}/apiserver-kubelet-client"), &stale);
    assert_eq!(
        roots.verify("minikube"),
        [format!(
            "error issuer-unknown {CERTS}/apiserver-kubelet-client.crt"
        )]
    );
}

#[test]
fn the_ca_keys_that_it_copies_to_every_worker_are_warnings() {
    let roots = node();
    roots.join("m02", MINIKUBE);
    for file in ["ca.key", "proxy-client-ca.crt", "proxy-client-ca.key"] {
        roots.copy(
            &format!("{CERTS}/{file}"),
            &format!("m02{}/{file}", MINIKUBE.pki),
        );
    }
    assert_eq!(
        roots.verify("minikube m02"),
        [
            "warning ca-key-on-worker m02/var/lib/minikube/certs/ca.key",
            "warning ca-key-on-worker m02/var/lib/minikube/certs/proxy-client-ca.key",
        ]
    );
}

#[test]
fn a_profile_is_checked_against_the_cas_above_it() {
    let roots = host();
    for path in ["host", "host/home/me/.minikube"] {
        assert_eq!(roots.verify(path), CLEAN);
    }
    roots.pair(
        &format!("{PROFILE}/client"),
        &Ca::new("kubernetes").sign(spec("minikube-user", &[])),
    );
    for path in ["host", "host/home/me/.minikube"] {
        assert_eq!(
            roots.verify(path),
            [format!("error issuer-unknown {PROFILE}/client.crt")]
        );
    }
}

#[test]
fn a_machine_that_came_back_with_another_address() {
    let roots = host();
    roots.edit("host/home/me/.kube/config", "192.0.2.2", "192.0.2.3");
    assert_eq!(
        roots.verify("host"),
        [format!("error san-missing {PROFILE}/apiserver.crt")]
    );
}
