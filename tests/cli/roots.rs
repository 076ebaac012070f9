//! Copies of whole nodes as installers leave them, made without kpki.

use std::ops::Deref;

use crate::foreign::kubelet;
use crate::forge::{Ca, Pair, Spec, key_pair, kubeconfig};
use crate::sandbox::{Sandbox, words};

pub const CLEAN: [&str; 0] = [];

pub struct Roots {
    sandbox: Sandbox,
    pub ca: Ca,
    pub etcd_ca: Ca,
    pub proxy_ca: Ca,
    pub token_keys: (String, String),
}

impl Deref for Roots {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

/// What kubeadm is told, by its user or by the installer that runs it.
#[derive(Clone, Copy)]
pub struct Kubeadm {
    pub pki: &'static str,
    pub endpoint: &'static str,
    pub service_range: &'static str,
    /// Those beside the node's own and the `kubernetes` names.
    pub sans: &'static str,
}

pub const KUBEADM: Kubeadm = Kubeadm {
    pki: "/etc/kubernetes/pki",
    endpoint: "https://192.0.2.5:6443",
    service_range: "10.96.0.0/12",
    sans: "10.96.0.1 192.0.2.5",
};

/// An API server's certificate with the `kubernetes` names and these.
pub fn serving(sans: &str) -> Spec {
    let usual =
        "kubernetes kubernetes.default kubernetes.default.svc kubernetes.default.svc.cluster.local";
    Spec::server("kube-apiserver", &split(&format!("{usual} {sans}")))
}

pub fn split(words: &str) -> Vec<&str> {
    words.split_whitespace().collect()
}

/// Each word of the command has a line, from line 8. A mount is a path, or `ON_HOST:INSIDE`.
pub fn pod(image: &str, command: &str, mounts: &str) -> String {
    let lines = |text: &str, line: &dyn Fn(usize, &str) -> String| -> String {
        let words = text.split_whitespace().enumerate();
        words.map(|(index, word)| line(index, word)).collect()
    };
    let name = image.rsplit('/').next().unwrap().split(':').next().unwrap();
    let command = lines(command, &|_, word| format!("    - {word}\n"));
    let inside = lines(mounts, &|index, mount| {
        let path = mount.rsplit(':').next().unwrap();
        format!("    - {{name: v{index}, mountPath: {path}}}\n")
    });
    let on_host = lines(mounts, &|index, mount| {
        let path = mount.split(':').next().unwrap();
        format!("  - {{name: v{index}, hostPath: {{path: {path}}}}}\n")
    });
    format!(
        "apiVersion: v1\nkind: Pod\nspec:\n  containers:\n  - image: {image}\n    name: {name}\n    command:\n{command}    volumeMounts:\n{inside}  volumes:\n{on_host}"
    )
}

impl Roots {
    pub fn new() -> Self {
        Self {
            sandbox: Sandbox::empty(),
            ca: Ca::new("kubernetes"),
            etcd_ca: Ca::new("etcd-ca"),
            proxy_ca: Ca::new("front-proxy-ca"),
            token_keys: key_pair(),
        }
    }

    /// Every finding, notes too, as `severity id path[:line]`.
    #[track_caller]
    pub fn verify(&self, paths: &str) -> Vec<String> {
        let report = self.json(&format!("verify {paths}"));
        let row = |finding: &serde_json::Value| {
            let row = words(finding, &["severity", "id", "path"]);
            finding["line"]
                .as_u64()
                .map_or(row.clone(), |line| format!("{row}:{line}"))
        };
        let findings = report["findings"].as_array().unwrap();
        findings.iter().map(row).collect()
    }

    pub fn pair(&self, stem: &str, pair: &Pair) {
        pair.write(self.path(stem));
    }

    pub fn kubeconfig(&self, path: &str, server: &str, user: Spec) {
        self.write(
            path,
            kubeconfig(server, self.ca.cert(), &self.ca.sign(user)),
        );
    }

    /// `ExecStart` is on line 2, and each further word of the command has a line.
    pub fn unit(&self, node: &str, name: &str, command: &str, more: &str) {
        let command = split(command).join(" \\\n  ");
        let path = format!("{node}/etc/systemd/system/{name}.service");
        self.write(&path, format!("[Service]\nExecStart={command}\n{more}\n"));
    }

    /// What `kubeadm join` leaves on any node.
    pub fn join(&self, node: &str, how: Kubeadm) {
        let (pki, home) = (how.pki, format!("{node}/var/lib/kubelet"));
        self.write(&format!("{node}/etc/hostname"), node);
        self.write(&format!("{node}{pki}/ca.crt"), self.ca.cert());
        self.kubeconfig(
            &format!("{node}/etc/kubernetes/kubelet.conf"),
            how.endpoint,
            kubelet(node),
        );
        let own_ca = Ca::new(&format!("{node}-ca@1700000000"));
        let mut own = own_ca.sign(Spec::server(&format!("{node}@1700000000"), &[node]));
        own.cert += own_ca.cert();
        self.pair(&format!("{home}/pki/kubelet"), &own);
        self.write(&format!("{home}/config.yaml"), format!(
            "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\nauthentication:\n  anonymous: {{enabled: false}}\n  webhook: {{enabled: true}}\n  \
             x509: {{clientCAFile: {pki}/ca.crt}}\nauthorization: {{mode: Webhook}}\nclusterDomain: cluster.local\nstaticPodPath: /etc/kubernetes/manifests\n"
        ));
        let command = "/usr/bin/kubelet --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf --kubeconfig=/etc/kubernetes/kubelet.conf --config=/var/lib/kubelet/config.yaml";
        self.unit(node, "kubelet", command, "");
    }

    /// What `kubeadm init` leaves, with etcd on the node.
    pub fn init(&self, node: &str, ip: &str, how: Kubeadm) {
        self.join(node, how);
        let admins = "kubeadm:cluster-admins";
        let member = || {
            self.etcd_ca.sign(Spec::peer(
                node,
                &[node, ip, "localhost", "127.0.0.1", "::1"],
            ))
        };
        for (stem, pair) in [
            ("ca", self.ca.pair.clone()),
            (
                "apiserver",
                self.ca.sign(serving(&format!("{node} {ip} {}", how.sans))),
            ),
            (
                "apiserver-kubelet-client",
                self.ca
                    .sign(Spec::client("kube-apiserver-kubelet-client").group(admins)),
            ),
            ("front-proxy-ca", self.proxy_ca.pair.clone()),
            (
                "front-proxy-client",
                self.proxy_ca.sign(Spec::client("front-proxy-client")),
            ),
            (
                "apiserver-etcd-client",
                self.etcd_ca
                    .sign(Spec::client("kube-apiserver-etcd-client")),
            ),
            ("etcd/ca", self.etcd_ca.pair.clone()),
            ("etcd/server", member()),
            ("etcd/peer", member()),
            (
                "etcd/healthcheck-client",
                self.etcd_ca
                    .sign(Spec::client("kube-etcd-healthcheck-client")),
            ),
        ] {
            self.pair(&format!("{node}{}/{stem}", how.pki), &pair);
        }
        self.write(&format!("{node}{}/sa.key", how.pki), &self.token_keys.0);
        self.write(&format!("{node}{}/sa.pub", how.pki), &self.token_keys.1);
        let conf = |name: &str| format!("{node}/etc/kubernetes/{name}.conf");
        self.kubeconfig(
            &conf("admin"),
            how.endpoint,
            Spec::client("kubernetes-admin").group(admins),
        );
        for name in ["controller-manager", "scheduler"] {
            let user = Spec::client(&format!("system:kube-{name}"));
            self.kubeconfig(&conf(name), &format!("https://{ip}:6443"), user);
        }
        self.manifests(node, ip, how);
    }

    fn manifests(&self, node: &str, ip: &str, how: Kubeadm) {
        let range = how.service_range;
        let api_server = format!(
            "kube-apiserver --advertise-address={ip} --authorization-mode=Node,RBAC --client-ca-file=PKI/ca.crt --enable-admission-plugins=NodeRestriction
             --enable-bootstrap-token-auth=true --etcd-cafile=PKI/etcd/ca.crt --etcd-certfile=PKI/apiserver-etcd-client.crt --etcd-keyfile=PKI/apiserver-etcd-client.key
             --etcd-servers=https://127.0.0.1:2379 --kubelet-client-certificate=PKI/apiserver-kubelet-client.crt --kubelet-client-key=PKI/apiserver-kubelet-client.key
             --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname --proxy-client-cert-file=PKI/front-proxy-client.crt --proxy-client-key-file=PKI/front-proxy-client.key
             --requestheader-allowed-names=front-proxy-client --requestheader-client-ca-file=PKI/front-proxy-ca.crt --requestheader-group-headers=X-Remote-Group
             --requestheader-username-headers=X-Remote-User --service-account-issuer=https://kubernetes.default.svc.cluster.local --service-account-key-file=PKI/sa.pub
             --service-account-signing-key-file=PKI/sa.key --service-cluster-ip-range={range} --tls-cert-file=PKI/apiserver.crt --tls-private-key-file=PKI/apiserver.key"
        );
        let etcd = format!(
            "etcd --advertise-client-urls=https://{ip}:2379 --cert-file=PKI/etcd/server.crt --client-cert-auth=true --initial-advertise-peer-urls=https://{ip}:2380
             --initial-cluster={node}=https://{ip}:2380 --key-file=PKI/etcd/server.key --listen-client-urls=https://127.0.0.1:2379,https://{ip}:2379
             --listen-metrics-urls=http://127.0.0.1:2381 --listen-peer-urls=https://{ip}:2380 --name={node} --peer-cert-file=PKI/etcd/peer.crt --peer-client-cert-auth=true
             --peer-key-file=PKI/etcd/peer.key --peer-trusted-ca-file=PKI/etcd/ca.crt --trusted-ca-file=PKI/etcd/ca.crt"
        );
        let manager = "kube-controller-manager --client-ca-file=PKI/ca.crt --cluster-signing-cert-file=PKI/ca.crt --cluster-signing-key-file=PKI/ca.key
             --kubeconfig=/etc/kubernetes/controller-manager.conf --requestheader-client-ca-file=PKI/front-proxy-ca.crt --root-ca-file=PKI/ca.crt
             --service-account-private-key-file=PKI/sa.key --use-service-account-credentials=true";
        for (command, mounts) in [
            (api_server.as_str(), "PKI"),
            (&etcd, "PKI/etcd"),
            (manager, "PKI /etc/kubernetes/controller-manager.conf"),
            (
                "kube-scheduler --kubeconfig=/etc/kubernetes/scheduler.conf",
                "/etc/kubernetes/scheduler.conf",
            ),
        ] {
            let program = split(command)[0];
            let pod = pod(&format!("registry.k8s.io/{program}"), command, mounts);
            let path = format!("{node}/etc/kubernetes/manifests/{program}.yaml");
            self.write(&path, pod.replace("PKI", how.pki));
        }
    }
}
