//! Whole clusters as Kubernetes the Hard Way leaves them, for adoption and import.

use std::ops::Deref;

use crate::foreign::{IN_CLUSTER, kubelet};
use crate::forge::{Ca, Spec, kubeconfig};
use crate::sandbox::Sandbox;

pub struct HardWay {
    sandbox: Sandbox,
    pub ca: Ca,
}

impl Deref for HardWay {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl HardWay {
    pub fn empty() -> Self {
        Self {
            sandbox: Sandbox::empty(),
            ca: Ca::new("kubernetes"),
        }
    }

    /// `DIR` in the flags stands for `folder`.
    pub fn unit(&self, node: &str, program: &str, folder: &str, flags: &str) {
        let flags = flags.split_whitespace().map(|flag| format!(" --{flag}"));
        let flags = flags.collect::<String>().replace("DIR", folder);
        self.write(
            &format!("{node}/etc/systemd/system/{program}.service"),
            format!("[Service]\nExecStart=/usr/local/bin/{program}{flags}\n"),
        );
    }

    fn kubeconfig(&self, path: &str, server: &str, user: Spec) {
        self.write(
            path,
            kubeconfig(server, self.ca.cert(), &self.ca.sign(user)),
        );
    }

    /// A worker whose kubelet serves these names.
    pub fn worker(&self, node: &str, server: &str, hosts: &[&str]) {
        let folder = format!("{node}/var/lib/kubelet");
        let serving = Spec::peer(&format!("system:node:{node}"), hosts);
        self.ca
            .sign(serving)
            .write(self.path(&format!("{folder}/kubelet")));
        self.write(&format!("{folder}/ca.crt"), self.ca.cert());
        self.kubeconfig(&format!("{folder}/kubeconfig"), server, kubelet(node));
        let flags = "kubeconfig=DIR/kubeconfig client-ca-file=DIR/ca.crt tls-cert-file=DIR/kubelet.crt tls-private-key-file=DIR/kubelet.key cluster-domain=cluster.local";
        self.unit(node, "kubelet", "/var/lib/kubelet", flags);
    }

    /// `server` and `node-0`. etcd serves plain http, no setting has an address, and /etc/etcd has copies.
    pub fn with_openssl() -> Self {
        const DIR: &str = "/var/lib/kubernetes";
        const SERVER: &str = "https://server.k8s.test:6443";
        let it = Self::empty();
        let at = |stem: &str| it.path(&format!("server{DIR}/{stem}"));
        let hosts = [
            "127.0.0.1",
            "10.32.0.1",
            "kubernetes",
            "kubernetes.default",
            "kubernetes.default.svc",
            "kubernetes.default.svc.cluster",
            "server.k8s.test",
            "api-server.k8s.test",
        ];
        let api = it.ca.sign(Spec::peer("kubernetes", &hosts));
        let tokens = it.ca.sign(Spec::client("service-accounts"));
        it.ca.pair.write(at("ca"));
        api.write(at("kube-api-server"));
        tokens.write(at("service-accounts"));
        api.write(it.path("server/etc/etcd/kube-api-server"));
        it.write("server/etc/etcd/ca.crt", it.ca.cert());
        it.write("server/etc/hostname", "server\n");
        it.write("server/etc/hosts", "127.0.1.1 server.k8s.test server\n192.0.2.10 server.k8s.test server\n192.0.2.20 node-0\n");
        it.unit("server", "etcd", DIR, "name=controller listen-peer-urls=http://127.0.0.1:2380 listen-client-urls=http://127.0.0.1:2379
            advertise-client-urls=http://127.0.0.1:2379 initial-cluster=controller=http://127.0.0.1:2380");
        it.unit("server", "kube-apiserver", DIR, &format!("bind-address=0.0.0.0 client-ca-file=DIR/ca.crt etcd-servers=http://127.0.0.1:2379
            kubelet-certificate-authority=DIR/ca.crt kubelet-client-certificate=DIR/kube-api-server.crt kubelet-client-key=DIR/kube-api-server.key
            service-account-key-file=DIR/service-accounts.crt service-account-signing-key-file=DIR/service-accounts.key service-account-issuer={SERVER}
            service-cluster-ip-range=10.32.0.0/24 tls-cert-file=DIR/kube-api-server.crt tls-private-key-file=DIR/kube-api-server.key"));
        it.unit("server", "kube-controller-manager", DIR, "kubeconfig=DIR/manager.kubeconfig root-ca-file=DIR/ca.crt cluster-signing-cert-file=DIR/ca.crt
            cluster-signing-key-file=DIR/ca.key service-account-private-key-file=DIR/service-accounts.key");
        let manager = Spec::client("system:kube-controller-manager");
        it.kubeconfig(&format!("server{DIR}/manager.kubeconfig"), SERVER, manager);
        it.worker("node-0", SERVER, &["node-0", "127.0.0.1"]);
        it.copy("server/etc/hosts", "node-0/etc/hosts");
        it
    }

    /// `controller-0`, `controller-1` and `worker-0`. One certificate serves every API server and etcd member.
    pub fn with_cfssl() -> Self {
        const DIR: &str = "/var/lib/kubernetes";
        let it = Self::empty();
        let own = [
            "10.32.0.1",
            "192.0.2.10",
            "192.0.2.11",
            "203.0.113.9",
            "127.0.0.1",
        ];
        let shared = it
            .ca
            .sign(Spec::peer("kubernetes", &[&own, &IN_CLUSTER[1..]].concat()));
        let tokens = it.ca.sign(Spec::client("service-accounts"));
        for (node, ip) in [
            ("controller-0", "192.0.2.10"),
            ("controller-1", "192.0.2.11"),
        ] {
            let at = |stem: &str| it.path(&format!("{node}{DIR}/{stem}"));
            it.ca.pair.write_pem(at("ca"));
            shared.write_pem(at("kubernetes"));
            tokens.write_pem(at("service-account"));
            shared.write_pem(it.path(&format!("{node}/etc/etcd/kubernetes")));
            it.write(&format!("{node}/etc/etcd/ca.pem"), it.ca.cert());
            it.unit(node, "etcd", "/etc/etcd", &format!("name={node} cert-file=DIR/kubernetes.pem key-file=DIR/kubernetes-key.pem trusted-ca-file=DIR/ca.pem
                peer-cert-file=DIR/kubernetes.pem peer-key-file=DIR/kubernetes-key.pem peer-trusted-ca-file=DIR/ca.pem client-cert-auth peer-client-cert-auth
                initial-advertise-peer-urls=https://{ip}:2380 listen-peer-urls=https://{ip}:2380 advertise-client-urls=https://{ip}:2379
                listen-client-urls=https://{ip}:2379,https://127.0.0.1:2379 initial-cluster=controller-0=https://192.0.2.10:2380,controller-1=https://192.0.2.11:2380"));
            it.unit(node, "kube-apiserver", DIR, &format!("advertise-address={ip} client-ca-file=DIR/ca.pem etcd-cafile=DIR/ca.pem etcd-certfile=DIR/kubernetes.pem
                etcd-keyfile=DIR/kubernetes-key.pem etcd-servers=https://192.0.2.10:2379,https://192.0.2.11:2379 service-cluster-ip-range=10.32.0.0/24
                service-account-key-file=DIR/service-account.pem service-account-signing-key-file=DIR/service-account-key.pem
                tls-cert-file=DIR/kubernetes.pem tls-private-key-file=DIR/kubernetes-key.pem"));
        }
        it.worker(
            "worker-0",
            "https://203.0.113.9:6443",
            &["worker-0", "192.0.2.20", "203.0.113.20"],
        );
        it
    }
}
