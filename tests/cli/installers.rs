//! Roots as Kubernetes the Hard Way, minikube and kOps leave them, for adoption and import.

use std::ops::Deref;

use crate::foreign::{IN_CLUSTER, api_server, kubelet};
use crate::forge::{Ca, Spec, as_sec1, key_pair, kubeconfig};
use crate::sandbox::Sandbox;

pub struct Installed {
    sandbox: Sandbox,
    pub ca: Ca,
}

impl Deref for Installed {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Installed {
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

    fn pod(&self, path: &str, program: &str, folder: &str, flags: &str) {
        let flags = flags.split_whitespace().map(|flag| format!(", --{flag}"));
        let flags = flags.collect::<String>().replace("DIR", folder);
        let manifest = format!(
            "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - command: [{program}{flags}]\n    volumeMounts: [{{name: all, mountPath: {folder}}}]\n  \
             volumes: [{{name: all, hostPath: {{path: {folder}}}}}]\n"
        );
        self.write(path, manifest);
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
    pub fn hard_way_with_openssl() -> Self {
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
    pub fn hard_way_with_cfssl() -> Self {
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

    /// The root `minikube`, and the folder `home/.minikube`, which also has the CA of the machine's Docker.
    pub fn minikube() -> Self {
        const DIR: &str = "/var/lib/minikube/certs";
        let it = Self::empty();
        let at = |stem: &str| it.path(&format!("minikube{DIR}/{stem}"));
        let (etcd, proxy, unused) = (
            Ca::new("etcd-ca"),
            Ca::new("front-proxy-ca"),
            Ca::new("proxyClientCA"),
        );
        let api = it.ca.sign(api_server(&[
            "192.0.2.2",
            "10.0.0.1",
            "minikube",
            "control-plane.minikube.test",
        ]));
        let member = etcd.sign(Spec::peer(
            "minikube",
            &["minikube", "192.0.2.2", "localhost"],
        ));
        for (stem, pair) in [
            ("ca", &it.ca.pair),
            ("apiserver", &api),
            ("front-proxy-ca", &proxy.pair),
            (
                "front-proxy-client",
                &proxy.sign(Spec::client("front-proxy-client")),
            ),
            ("proxy-client-ca", &unused.pair),
            ("etcd/ca", &etcd.pair),
            ("etcd/server", &member),
            (
                "apiserver-etcd-client",
                &etcd.sign(Spec::client("kube-apiserver-etcd-client")),
            ),
        ] {
            pair.write(at(stem));
        }
        it.token_keys(&format!("minikube{DIR}/sa"));
        let manifests = "minikube/etc/kubernetes/manifests";
        it.pod(&format!("{manifests}/kube-apiserver.yaml"), "kube-apiserver", DIR, "advertise-address=192.0.2.2 secure-port=8443 client-ca-file=DIR/ca.crt
            tls-cert-file=DIR/apiserver.crt tls-private-key-file=DIR/apiserver.key service-cluster-ip-range=10.96.0.0/12 etcd-servers=https://127.0.0.1:2379
            etcd-cafile=DIR/etcd/ca.crt etcd-certfile=DIR/apiserver-etcd-client.crt etcd-keyfile=DIR/apiserver-etcd-client.key
            requestheader-client-ca-file=DIR/front-proxy-ca.crt proxy-client-cert-file=DIR/front-proxy-client.crt proxy-client-key-file=DIR/front-proxy-client.key
            service-account-key-file=DIR/sa.pub service-account-signing-key-file=DIR/sa.key");
        it.pod(
            &format!("{manifests}/etcd.yaml"),
            "etcd",
            &format!("{DIR}/etcd"),
            "name=minikube advertise-client-urls=https://192.0.2.2:2379
            cert-file=DIR/server.crt key-file=DIR/server.key trusted-ca-file=DIR/ca.crt",
        );
        let server = "https://control-plane.minikube.test:8443";
        it.kubeconfig(
            "minikube/etc/kubernetes/admin.conf",
            server,
            Spec::client("kubernetes-admin"),
        );

        let at = |stem: &str| it.path(&format!("home/.minikube/{stem}"));
        let docker = Ca::new("docker");
        it.ca.pair.write(at("ca"));
        unused.pair.write(at("proxy-client-ca"));
        api.write(at("profiles/minikube/apiserver"));
        docker.pair.write_pem(at("certs/ca"));
        it.write("home/.minikube/ca.pem", docker.cert());
        it
    }

    /// The root `i-0a`. The front-proxy CA's key stays in kOps's state store, and etcd-manager runs etcd.
    pub fn kops() -> Self {
        const DIR: &str = "/srv/kubernetes";
        let it = Self::empty();
        let at = |stem: &str| it.path(&format!("i-0a{DIR}/{stem}"));
        let (etcd, proxy) = (
            Ca::new("etcd-clients-ca"),
            Ca::new("apiserver-aggregator-ca"),
        );
        let hosts = [
            "100.64.0.1",
            "192.0.2.10",
            "api.k8s.test",
            "api.internal.k8s.test",
            "127.0.0.1",
        ];
        let api = Spec::server("kubernetes-master", &[&hosts, &IN_CLUSTER[1..]].concat());
        it.ca.sign(api).write(at("kube-apiserver/server"));
        it.ca.pair.write(at("kube-controller-manager/ca"));
        etcd.sign(Spec::client("kube-apiserver"))
            .write(at("kube-apiserver/etcd-client"));
        proxy
            .sign(Spec::client("aggregator"))
            .write(at("kube-apiserver/apiserver-aggregator"));
        for (file, ca) in [
            ("ca", &it.ca),
            ("kube-apiserver/etcd-ca", &etcd),
            ("kube-apiserver/apiserver-aggregator-ca", &proxy),
        ] {
            it.write(&format!("i-0a{DIR}/{file}.crt"), ca.cert());
        }
        it.token_keys(&format!("i-0a{DIR}/kube-apiserver/service-account"));
        for cluster in ["main", "events"] {
            let at = |stem: &str| {
                it.path(&format!(
                    "i-0a/etc/kubernetes/pki/etcd-manager-{cluster}/{stem}"
                ))
            };
            etcd.pair.write(at("etcd-clients-ca"));
            Ca::new("etcd-peers-ca").pair.write(at("etcd-peers-ca"));
            Ca::new("etcd-manager-ca").pair.write(at("etcd-manager-ca"));
        }
        let flags = "secure-port=443 client-ca-file=DIR/ca.crt tls-cert-file=OWN/server.crt tls-private-key-file=OWN/server.key service-cluster-ip-range=100.64.0.0/13
            etcd-servers=https://127.0.0.1:4001 etcd-cafile=OWN/etcd-ca.crt etcd-certfile=OWN/etcd-client.crt etcd-keyfile=OWN/etcd-client.key
            requestheader-client-ca-file=OWN/apiserver-aggregator-ca.crt proxy-client-cert-file=OWN/apiserver-aggregator.crt proxy-client-key-file=OWN/apiserver-aggregator.key
            service-account-key-file=OWN/service-account.pub service-account-signing-key-file=OWN/service-account.key";
        let manifest = "i-0a/etc/kubernetes/manifests/kube-apiserver.manifest";
        it.pod(
            manifest,
            "kube-apiserver",
            DIR,
            &flags.replace("OWN", "DIR/kube-apiserver"),
        );
        it.kubeconfig(
            "i-0a/var/lib/kubelet/kubeconfig",
            "https://127.0.0.1",
            kubelet("i-0a"),
        );
        it.worker(
            "i-0b",
            "https://api.internal.k8s.test",
            &["i-0b", "192.0.2.20"],
        );
        it
    }

    fn token_keys(&self, stem: &str) {
        let (key, public) = key_pair();
        self.write(&format!("{stem}.key"), as_sec1(&key));
        self.write(&format!("{stem}.pub"), public);
    }
}
