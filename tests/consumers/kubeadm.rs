//! The real kubeadm as the maker of files that kpki reads.

use crate::programs::KUBEADM_SHARED;
use crate::sandbox::Sandbox;

const NODES: [(&str, &str); 3] = [
    ("cp1", "192.0.2.11"),
    ("cp2", "192.0.2.12"),
    ("cp3", "192.0.2.13"),
];

fn configure(sandbox: &Sandbox, (node, ip): (&str, &str), folder: &str, settings: &str) {
    let config = format!(
        "apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {{name: {node}, criSocket: 'unix:///run/none.sock'}}
localAPIEndpoint: {{advertiseAddress: {ip}}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
controlPlaneEndpoint: api.example.test:6443
certificatesDir: {}
{settings}
",
        sandbox.path(folder).join("pki").display()
    );
    sandbox.write(&format!("{node}.yaml"), config);
}

fn certs_and_kubeconfigs(sandbox: &Sandbox, node: &str, folder: &str) {
    sandbox.program(&format!(
        "kubeadm init phase certs all --config {node}.yaml"
    ));
    sandbox.program(&format!(
        "kubeadm init phase kubeconfig all --config {node}.yaml --kubeconfig-dir {}",
        sandbox.path(folder).display()
    ));
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn what_kubeadm_makes_raises_no_alarm() {
    for algorithm in ["ECDSA-P256", "RSA-2048"] {
        let sandbox = Sandbox::empty();
        for (node, ip) in NODES {
            for shared in KUBEADM_SHARED.iter().filter(|_| node != "cp1") {
                sandbox.copy(
                    &format!("made/cp1/pki/{shared}"),
                    &format!("made/{node}/pki/{shared}"),
                );
            }
            let settings = format!(
                "encryptionAlgorithm: {algorithm}\nnetworking: {{serviceSubnet: '10.96.0.0/12,fd00:10::/112'}}\napiServer: {{certSANs: [192.0.2.5]}}"
            );
            configure(&sandbox, (node, ip), &format!("made/{node}"), &settings);
            certs_and_kubeconfigs(&sandbox, node, &format!("made/{node}"));
        }
        sandbox.write(
            "listed.yaml",
            sandbox.ok("import cp1.yaml cp2.yaml cp3.yaml"),
        );
        let is_clean = || {
            for arguments in [
                "made/cp1 made/cp2 made/cp3",
                "made/cp2",
                "made -i listed.yaml",
                "made/cp3 -i cp3.yaml",
            ] {
                sandbox.ok(&format!("verify --strict {arguments}"));
            }
        };
        is_clean();
        assert_eq!(
            sandbox.findings("init --from made/cp1 -i listed.yaml --dir adopted"),
            [""; 0]
        );
        sandbox.ok("issue worker -i listed.yaml --dir adopted");
        sandbox.program(
            "openssl verify -CAfile made/cp2/pki/ca.crt adopted/nodes/cp3/pki/kubelet.crt",
        );
        for (node, _) in NODES {
            ["ca.key", "etcd/ca.key", "front-proxy-ca.key"]
                .iter()
                .for_each(|key| sandbox.remove(&format!("made/{node}/pki/{key}")));
        }
        is_clean();
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn kpkis_sans_include_all_that_kubeadm_computes() {
    let sandbox = Sandbox::empty();
    let settings = "encryptionAlgorithm: ECDSA-P256
networking: {serviceSubnet: '10.100.3.0/20,fd00:10::/112', dnsDomain: corp.test}
apiServer: {certSANs: [192.0.2.5, '2001:db8::5', extra.example.test, '*.api.example.test']}
etcd: {local: {serverCertSANs: [a.example.test, 198.51.100.1], peerCertSANs: [b.example.test]}}";
    configure(&sandbox, NODES[0], "made", settings);
    certs_and_kubeconfigs(&sandbox, "cp1", "made");
    sandbox.ok("issue --init -i cp1.yaml");
    for (file, count) in [
        ("apiserver.crt", 12),
        ("etcd/server.crt", 7),
        ("etcd/peer.crt", 6),
    ] {
        let (theirs, ours) = (
            sandbox.sans(&format!("made/pki/{file}")),
            sandbox.sans(&format!("pki/nodes/cp1/pki/{file}")),
        );
        assert_eq!(theirs.len(), count, "{theirs:?}");
        assert!(
            theirs.iter().all(|san| ours.contains(san)),
            "{file}: {theirs:?} against {ours:?}"
        );
    }
}
