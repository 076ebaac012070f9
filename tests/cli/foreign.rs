//! A healthy cluster in kubeadm's layout, made without kpki, for tests to break.

use std::ops::Deref;

use crate::forge::{Ca, Pair, Spec, key_pair, kubeconfig};
use crate::sandbox::Sandbox;

pub const VIP: &str = "https://192.0.2.5:6443";
pub const IN_CLUSTER: [&str; 5] = [
    "10.96.0.1",
    "kubernetes",
    "kubernetes.default",
    "kubernetes.default.svc",
    "kubernetes.default.svc.cluster.local",
];
pub const CONTROL_PLANE: [(&str, &str); 3] = [
    ("cp1", "192.0.2.11"),
    ("cp2", "192.0.2.12"),
    ("cp3", "192.0.2.13"),
];

/// The nodes' folders are `cp1`, `cp2`, `cp3` and `w1`.
pub struct Foreign {
    sandbox: Sandbox,
    pub ca: Ca,
    pub etcd_ca: Ca,
    pub proxy_ca: Ca,
}

impl Deref for Foreign {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

pub fn kubelet(node: &str) -> Spec {
    Spec::client(&format!("system:node:{node}")).group("system:nodes")
}

pub fn api_server(own: &[&str]) -> Spec {
    Spec::server("kube-apiserver", &[own, &IN_CLUSTER].concat())
}

fn pod(program: &str, flags: &str) -> String {
    let flags: String = flags
        .split_whitespace()
        .map(|flag| format!("    - --{}\n", flag.replace("PKI", "/etc/kubernetes/pki")))
        .collect();
    format!(
        "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - command:\n    - {program}\n{flags}    volumeMounts:\n    - {{name: all, mountPath: /etc/kubernetes}}\n  \
         volumes:\n  - {{name: all, hostPath: {{path: /etc/kubernetes}}}}\n"
    )
}

impl Foreign {
    pub fn new() -> Self {
        Self::under(Ca::new("kubernetes"))
    }

    pub fn under(ca: Ca) -> Self {
        let cluster = Self {
            sandbox: Sandbox::empty(),
            ca,
            etcd_ca: Ca::new("etcd-ca"),
            proxy_ca: Ca::new("front-proxy-ca"),
        };
        let (token_key, token_public) = key_pair();
        for (node, ip) in CONTROL_PLANE {
            cluster.control_plane(node, ip);
            cluster.write(&format!("{node}/pki/sa.key"), &token_key);
            cluster.write(&format!("{node}/pki/sa.pub"), &token_public);
        }
        cluster.write("w1/pki/ca.crt", cluster.ca.cert());
        cluster.kubeconfig("w1/kubelet.conf", kubelet("w1"));
        cluster
    }

    pub fn pair(&self, stem: &str, pair: &Pair) {
        pair.write(self.path(stem));
    }

    /// From the cluster CA, dialling the VIP.
    pub fn kubeconfig(&self, path: &str, user: Spec) {
        self.write(path, kubeconfig(VIP, self.ca.cert(), &self.ca.sign(user)));
    }

    fn control_plane(&self, node: &str, ip: &str) {
        let pairs = [
            ("ca", self.ca.pair.clone()),
            ("etcd/ca", self.etcd_ca.pair.clone()),
            ("front-proxy-ca", self.proxy_ca.pair.clone()),
            (
                "apiserver",
                self.ca.sign(api_server(&[node, ip, "192.0.2.5"])),
            ),
            (
                "apiserver-kubelet-client",
                self.ca.sign(
                    Spec::client("kube-apiserver-kubelet-client").group("kubeadm:cluster-admins"),
                ),
            ),
            (
                "apiserver-etcd-client",
                self.etcd_ca
                    .sign(Spec::client("kube-apiserver-etcd-client")),
            ),
            (
                "front-proxy-client",
                self.proxy_ca.sign(Spec::client("front-proxy-client")),
            ),
            (
                "etcd/server",
                self.etcd_ca
                    .sign(Spec::peer(node, &[node, ip, "127.0.0.1"])),
            ),
            (
                "etcd/peer",
                self.etcd_ca.sign(Spec::peer(node, &[node, ip])),
            ),
        ];
        pairs
            .iter()
            .for_each(|(stem, pair)| self.pair(&format!("{node}/pki/{stem}"), pair));
        self.kubeconfig(
            &format!("{node}/admin.conf"),
            Spec::client("kubernetes-admin").group("kubeadm:cluster-admins"),
        );
        self.kubeconfig(&format!("{node}/kubelet.conf"), kubelet(node));
        for name in ["controller-manager", "scheduler"] {
            let user = self.ca.sign(Spec::client(&format!("system:kube-{name}")));
            self.write(
                &format!("{node}/{name}.conf"),
                kubeconfig(&format!("https://{ip}:6443"), self.ca.cert(), &user),
            );
        }
        let api_server = format!(
            "advertise-address={ip} service-cluster-ip-range=10.96.0.0/12 tls-cert-file=PKI/apiserver.crt tls-private-key-file=PKI/apiserver.key client-ca-file=PKI/ca.crt
             etcd-servers=https://127.0.0.1:2379 etcd-cafile=PKI/etcd/ca.crt etcd-certfile=PKI/apiserver-etcd-client.crt etcd-keyfile=PKI/apiserver-etcd-client.key
             kubelet-client-certificate=PKI/apiserver-kubelet-client.crt kubelet-client-key=PKI/apiserver-kubelet-client.key
             requestheader-client-ca-file=PKI/front-proxy-ca.crt requestheader-allowed-names=front-proxy-client requestheader-username-headers=X-Remote-User
             proxy-client-cert-file=PKI/front-proxy-client.crt proxy-client-key-file=PKI/front-proxy-client.key
             service-account-key-file=PKI/sa.pub service-account-signing-key-file=PKI/sa.key service-account-issuer=https://kubernetes.default.svc.cluster.local"
        );
        let etcd = format!(
            "name={node} listen-client-urls=https://127.0.0.1:2379,https://{ip}:2379 advertise-client-urls=https://{ip}:2379 listen-peer-urls=https://{ip}:2380
             initial-advertise-peer-urls=https://{ip}:2380 initial-cluster={node}=https://{ip}:2380
             cert-file=PKI/etcd/server.crt key-file=PKI/etcd/server.key trusted-ca-file=PKI/etcd/ca.crt client-cert-auth=true
             peer-cert-file=PKI/etcd/peer.crt peer-key-file=PKI/etcd/peer.key peer-trusted-ca-file=PKI/etcd/ca.crt peer-client-cert-auth=true"
        );
        let manager = "kubeconfig=/etc/kubernetes/controller-manager.conf root-ca-file=PKI/ca.crt service-account-private-key-file=PKI/sa.key
             cluster-signing-cert-file=PKI/ca.crt cluster-signing-key-file=PKI/ca.key";
        for (program, flags) in [
            ("kube-apiserver", api_server.as_str()),
            ("etcd", &etcd),
            ("kube-controller-manager", manager),
            (
                "kube-scheduler",
                "kubeconfig=/etc/kubernetes/scheduler.conf",
            ),
        ] {
            self.write(
                &format!("{node}/manifests/{program}.yaml"),
                pod(program, flags),
            );
        }
    }
}
