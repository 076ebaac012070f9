//! Builds k3s and RKE2 nodes, whose files have the same names, as their source writes them.

use ring::digest::{SHA256, digest};

use super::{SERVICE_NAMES, by_paths, places};
use crate::forge::{Ca, Pair, Spec, as_sec1, base64, der, key_pair, kubeconfig};
use crate::sandbox::Sandbox;

const CAS: [&str; 5] = [
    "server-ca",
    "client-ca",
    "request-header-ca",
    "etcd/server-ca",
    "etcd/peer-ca",
];

pub struct Cluster {
    pub files: Sandbox,
    pub product: &'static str,
    pub data: String,
    cas: [Ca; 5],
    /// The CAs above each of them.
    parents: String,
    pub token: String,
    token_key: String,
}

impl Cluster {
    pub fn empty(product: &'static str, root: Option<&Ca>) -> Self {
        let ca = |name: &str| {
            let spec = Spec::ca(&format!("{product}-{}@1700000000", name.replace('/', "-")))
                .days(-30, 3000);
            root.map_or_else(
                || spec.clone().self_signed(),
                |root| root.sign_ca(spec.clone()),
            )
        };
        let cas = CAS.map(ca);
        let pinned = root.map_or_else(|| cas[0].cert().into(), |root| der(root.cert()));
        let hash: String = digest(&SHA256, &pinned)
            .as_ref()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        Self {
            files: Sandbox::in_memory(),
            product,
            data: format!("/var/lib/rancher/{product}"),
            cas,
            parents: root.map_or("", Ca::cert).to_owned(),
            token: format!("K10{hash}::server:made-up-secret"),
            token_key: as_sec1(&key_pair().0),
        }
    }

    /// The server s1 with its own etcd, and the agent a1.
    pub fn new(product: &'static str) -> Self {
        Self::empty(product, None).filled()
    }

    pub fn filled(self) -> Self {
        self.server("s1", "192.0.2.11", "tls-san: [api.example.test]\n");
        self.agent("a1", "192.0.2.21");
        self
    }

    pub fn at(&self, node: &str, below: &str) -> String {
        format!("{node}{}/{below}", self.data)
    }

    pub fn config(&self, node: &str) -> String {
        format!("{node}/etc/rancher/{}/config.yaml", self.product)
    }

    pub fn configure(&self, node: &str, lines: &str) {
        let path = self.config(node);
        self.files.write(&path, self.files.read(&path) + lines);
    }

    pub fn bundle(&self, ca: usize) -> String {
        [self.cas[ca].cert(), &self.parents].concat()
    }

    fn sign(&self, ca: usize, spec: Spec) -> Pair {
        let mut pair = self.cas[ca].sign(spec);
        pair.cert += &self.bundle(ca);
        pair
    }

    pub fn issue(&self, node: &str, stem: &str, ca: usize, spec: Spec) {
        self.sign(ca, spec)
            .write(self.files.path(&self.at(node, stem)));
    }

    pub fn issue_api(&self, node: &str, more: &[&str]) {
        let names = [
            &SERVICE_NAMES,
            &["localhost", "127.0.0.1", "::1", node][..],
            more,
        ]
        .concat();
        self.issue(
            node,
            "server/tls/serving-kube-apiserver",
            0,
            Spec::server("kube-apiserver", &names),
        );
    }

    fn user(&self, node: &str, folder: &str, stem: &str, file: &str, spec: Spec) {
        self.issue(node, &format!("{folder}/client-{stem}"), 1, spec);
        let [ca, cert, key] = [
            "server-ca.crt",
            &format!("client-{stem}.crt"),
            &format!("client-{stem}.key"),
        ]
        .map(|name| self.at("", &format!("{folder}/{name}")));
        let text = by_paths("https://127.0.0.1:6443", &ca, &cert, &key);
        self.files
            .write(&self.at(node, &format!("{file}.kubeconfig")), text);
    }

    fn node(&self, node: &str, ip: &str, command: &str, config: &str) {
        let (files, product) = (&self.files, self.product);
        files.write(&format!("{node}/etc/hostname"), node);
        files.write(&format!("{node}/etc/default/{product}-{command}"), "");
        files.write(&self.config(node), format!("node-ip: {ip}\n{config}"));
        files.write(
            &format!("{node}/etc/systemd/system/{product}-{command}.service"),
            format!("[Service]\nEnvironmentFile=-/etc/default/%N\nExecStartPre=-/sbin/modprobe overlay\nExecStart=/usr/local/bin/{product} \\\n    {command} \\\n\n"),
        );
        files.write(&self.at(node, "agent/server-ca.crt"), self.bundle(0));
        files.write(&self.at(node, "agent/client-ca.crt"), self.bundle(1));
        self.issue(
            node,
            "agent/serving-kubelet",
            0,
            Spec::server(node, &[node, "localhost", "127.0.0.1", ip]),
        );
        let kubelet = Spec::client(&format!("system:node:{node}")).group("system:nodes");
        self.user(node, "agent", "kubelet", "agent/kubelet", kubelet);
        self.user(
            node,
            "agent",
            "kube-proxy",
            "agent/kubeproxy",
            Spec::client("system:kube-proxy"),
        );
        let (stem, file) = (
            format!("{product}-controller"),
            format!("agent/{product}controller"),
        );
        self.user(
            node,
            "agent",
            &stem,
            &file,
            Spec::client(&format!("system:{stem}")),
        );
        if product == "rke2" {
            self.pod(
                node,
                "kube-proxy",
                "--kubeconfig=DATA/agent/kubeproxy.kubeconfig --cluster-cidr=10.42.0.0/16",
            );
        }
    }

    fn agent(&self, node: &str, ip: &str) {
        let join = format!("server: https://192.0.2.11:6443\ntoken: {}\n", self.token);
        self.node(node, ip, "agent", &join);
    }

    pub fn server(&self, node: &str, ip: &str, config: &str) {
        let (files, product) = (&self.files, self.product);
        let tls = |name: &str| self.at(node, &format!("server/tls/{name}"));
        self.node(node, ip, "server", config);
        for (index, name) in CAS.iter().enumerate() {
            files.write(&tls(&format!("{name}.crt")), self.bundle(index));
            files.write(&tls(&format!("{name}.key")), &self.cas[index].pair.key);
        }
        files.write(&tls("server-ca.nochain.crt"), self.cas[0].cert());
        files.write(&tls("client-ca.nochain.crt"), self.cas[1].cert());
        for name in ["service.key", "service.current.key"] {
            files.write(&tls(name), &self.token_key);
        }
        for name in ["client-kubelet.key", "serving-kubelet.key"] {
            files.write(&tls(name), key_pair().0);
        }
        self.issue_api(node, &[ip, "10.43.0.1", "api.example.test"]);
        self.issue(
            node,
            "server/tls/client-auth-proxy",
            2,
            Spec::client("system:auth-proxy"),
        );
        let master = |name: &str| Spec::client(name).group("system:masters");
        let cloud = format!("{product}-cloud-controller");
        for (stem, file, spec) in [
            ("admin", "admin", master("system:admin")),
            (
                "supervisor",
                "supervisor",
                master(&format!("system:{product}-supervisor")),
            ),
            ("kube-apiserver", "api-server", master("system:apiserver")),
            (
                "controller",
                "controller",
                Spec::client("system:kube-controller-manager"),
            ),
            (
                "scheduler",
                "scheduler",
                Spec::client("system:kube-scheduler"),
            ),
            (
                &cloud,
                "cloud-controller",
                Spec::client(&format!("{cloud}-manager")),
            ),
        ] {
            self.user(
                node,
                "server/tls",
                stem,
                &format!("server/cred/{file}"),
                spec,
            );
        }
        let admin = kubeconfig(
            "https://127.0.0.1:6443",
            &self.bundle(0),
            &self.sign(1, master("system:admin")),
        );
        files.write(
            &format!("{node}/etc/rancher/{product}/{product}.yaml"),
            admin,
        );
        files.write(&self.at(node, "server/token"), &self.token);
        files.write(
            &self.at(node, "server/cred/passwd"),
            "made-up-secret,node,node,k3s:agent\n",
        );
        self.listener(node, Spec::server(product, &[node, ip, "127.0.0.1"]));
        self.etcd(node, ip);
        if product == "rke2" {
            self.control_plane_pods(node, ip);
        }
    }

    /// What the supervisor serves.
    pub fn listener(&self, node: &str, spec: Spec) {
        let Pair { cert, key } = self.sign(0, spec);
        let data = serde_json::json!({"tls.crt": base64(&cert), "tls.key": base64(&key)});
        let secret = serde_json::json!({"metadata": {}, "data": data, "type": "kubernetes.io/tls"});
        self.files.write(
            &self.at(node, "server/tls/dynamic-cert.json"),
            secret.to_string(),
        );
    }

    fn etcd(&self, node: &str, ip: &str) {
        let names = ["kine.sock", "localhost", "127.0.0.1", "::1", node, ip];
        self.issue(
            node,
            "server/tls/etcd/client",
            3,
            Spec::client("etcd-client"),
        );
        self.issue(
            node,
            "server/tls/etcd/server-client",
            3,
            Spec::peer("etcd-server", &names),
        );
        self.issue(
            node,
            "server/tls/etcd/peer-server-client",
            4,
            Spec::peer("etcd-peer", &names),
        );
        let (data, tls) = (&self.data, self.at("", "server/tls/etcd"));
        let config = format!(
            "advertise-client-urls: https://{ip}:2379
client-transport-security: {{cert-file: {tls}/server-client.crt, client-cert-auth: true, key-file: {tls}/server-client.key, trusted-ca-file: {tls}/server-ca.crt}}
data-dir: {data}/server/db/etcd
election-timeout: 5000
experimental-initial-corrupt-check: true
experimental-watch-progress-notify-interval: 5000000000
heartbeat-interval: 500
initial-advertise-peer-urls: https://{ip}:2380
initial-cluster: {node}-0a1b2c3d=https://{ip}:2380
initial-cluster-state: new
listen-client-http-urls: https://127.0.0.1:2382
listen-client-urls: https://127.0.0.1:2379,https://{ip}:2379
listen-metrics-urls: http://127.0.0.1:2381
listen-peer-urls: https://127.0.0.1:2380,https://{ip}:2380
log-outputs: [stderr]
logger: zap
name: {node}-0a1b2c3d
peer-transport-security: {{cert-file: {tls}/peer-server-client.crt, client-cert-auth: true, key-file: {tls}/peer-server-client.key, trusted-ca-file: {tls}/peer-ca.crt}}
snapshot-count: 10000
"
        );
        self.files
            .write(&self.at(node, "server/db/etcd/config"), config);
    }

    fn pod(&self, node: &str, name: &str, flags: &str) {
        let flags = flags
            .replace("TLS", "DATA/server/tls")
            .replace("DATA", &self.data);
        let pod = serde_json::json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": {
            "hostNetwork": true,
            "containers": [{
                "name": name, "image": "registry.test/rancher/hardened-kubernetes:v1.31.4-rke2r1-build20241212",
                "command": [name], "args": Vec::from_iter(flags.split_whitespace()),
                "volumeMounts": [{"name": "dir0", "mountPath": self.data}]}],
            "volumes": [{"name": "dir0", "hostPath": {"path": self.data}}]}});
        self.files.write(
            &self.at(node, &format!("agent/pod-manifests/{name}.yaml")),
            pod.to_string(),
        );
    }

    fn control_plane_pods(&self, node: &str, ip: &str) {
        let egress = r#"{"kind":"EgressSelectorConfiguration","apiVersion":"apiserver.k8s.io/v1beta1","egressSelections":[{"name":"cluster",
            "connection":{"proxyProtocol":"HTTPConnect","transport":{"tcp":{"url":"https://127.0.0.1:9345","tlsConfig":
            {"caBundle":"TLS/server-ca.crt","clientKey":"TLS/client-kube-apiserver.key","clientCert":"TLS/client-kube-apiserver.crt"}}}}}]}"#;
        let egress = egress.replace("TLS", &self.at("", "server/tls"));
        self.files.write(
            &self.at(node, "server/etc/egress-selector-config.yaml"),
            egress,
        );
        self.pod(node, "etcd", "--config-file=DATA/server/db/etcd/config");
        self.pod(node, "kube-apiserver", &format!(
            "--advertise-address={ip} --allow-privileged=true --anonymous-auth=false --authorization-mode=Node,RBAC --bind-address=0.0.0.0
             --api-audiences=https://kubernetes.default.svc.cluster.local,rke2 --cert-dir=TLS/temporary-certs --client-ca-file=TLS/client-ca.crt
             --egress-selector-config-file=DATA/server/etc/egress-selector-config.yaml --enable-admission-plugins=NodeRestriction
             --enable-aggregator-routing=true --enable-bootstrap-token-auth=true --etcd-cafile=TLS/etcd/server-ca.crt
             --etcd-certfile=TLS/etcd/client.crt --etcd-keyfile=TLS/etcd/client.key --etcd-servers=https://127.0.0.1:2379
             --kubelet-certificate-authority=TLS/server-ca.crt --kubelet-client-certificate=TLS/client-kube-apiserver.crt
             --kubelet-client-key=TLS/client-kube-apiserver.key --kubelet-preferred-address-types=InternalIP,ExternalIP,Hostname
             --proxy-client-cert-file=TLS/client-auth-proxy.crt --proxy-client-key-file=TLS/client-auth-proxy.key
             --requestheader-allowed-names=system:auth-proxy --requestheader-client-ca-file=TLS/request-header-ca.crt
             --requestheader-extra-headers-prefix=X-Remote-Extra- --requestheader-group-headers=X-Remote-Group
             --requestheader-username-headers=X-Remote-User --secure-port=6443 --service-account-issuer=https://kubernetes.default.svc.cluster.local
             --service-account-key-file=TLS/service.key --service-account-signing-key-file=TLS/service.current.key
             --service-cluster-ip-range=10.43.0.0/16 --storage-backend=etcd3 --tls-cert-file=TLS/serving-kube-apiserver.crt
             --tls-private-key-file=TLS/serving-kube-apiserver.key"));
        let client = |stem: &str| {
            ["", "authentication-", "authorization-"]
            .map(|kind| format!("--{kind}kubeconfig=DATA/server/cred/{stem}.kubeconfig --bind-address=127.0.0.1 "))
            .concat()
        };
        let signers = [("kube-apiserver-client", "client"), ("kubelet-client", "client"), ("kubelet-serving", "server"), ("legacy-unknown", "server")]
            .map(|(signer, ca)| format!("--cluster-signing-{signer}-cert-file=TLS/{ca}-ca.nochain.crt --cluster-signing-{signer}-key-file=TLS/{ca}-ca.key "));
        let own = "--root-ca-file=TLS/server-ca.crt --service-account-private-key-file=TLS/service.current.key --use-service-account-credentials=true";
        self.pod(
            node,
            "kube-controller-manager",
            &(client("controller") + &signers.concat() + own),
        );
        self.pod(node, "kube-scheduler", &client("scheduler"));
        self.pod(
            node,
            "cloud-controller-manager",
            &(client("cloud-controller") + "--cloud-provider=rke2"),
        );
    }

    pub fn verify(&self, paths: &str) -> Vec<String> {
        places(&self.files, paths)
    }

    pub fn says(&self, paths: &str) -> String {
        self.files.run(&format!("verify {paths}")).stdout
    }
}
