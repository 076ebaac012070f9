//! The real kubeadm on kpki's files. It checks kubeconfigs only in `/etc/kubernetes`, so it runs on a host.

use std::fs;

use crate::harness::lab::{Lab, Settings};
use crate::harness::{Host, SMALL, kpki, sealed};
use crate::pages::Page;
use crate::programs;

fn configure(algorithm: &str) -> String {
    let config = format!(
        "apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
nodeRegistration: {{name: cp1, criSocket: 'unix:///run/none.sock'}}
localAPIEndpoint: {{advertiseAddress: 192.0.2.11}}
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: v1.34.3
controlPlaneEndpoint: api.example.test:6443
encryptionAlgorithm: {algorithm}
"
    );
    fs::write("kubeadm.yaml", config).unwrap();
    kpki("import kubeadm.yaml")
}

fn kubeadm(host: &Host, arguments: &str) -> String {
    programs::stdout(
        host.command("kubeadm")
            .args(arguments.split(' '))
            .arg("--config")
            .arg(std::path::absolute("kubeadm.yaml").unwrap()),
    )
}

fn shell(script: &str) -> String {
    programs::stdout(programs::command("sh").args(["-euc", script]))
}

fn takes_it_and_adds_nothing(host: &Host) {
    let listing = || {
        shell(&format!(
            "cd {} && find . -type f -exec sha256sum {{}} + | sort",
            host.folder().display()
        ))
    };
    let before = listing();
    let said = kubeadm(host, "init phase certs all") + &kubeadm(host, "init phase kubeconfig all");
    assert!(
        said.contains("Using existing apiserver certificate and key on disk")
            && said.contains("scheduler.conf"),
        "{said}"
    );
    assert_eq!(listing(), before, "{said}");
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn kubeadm_takes_a_control_plane_folder_and_adds_nothing() {
    sealed(|| {
        let host = Host::new(SMALL[0]);
        for (algorithm, csr_signer) in [
            ("ECDSA-P256", false),
            ("RSA-2048", false),
            ("ECDSA-P256", true),
        ] {
            fs::write(
                "nodes.yaml",
                configure(algorithm).replace(
                    "cluster:\n",
                    &format!("cluster:\n  csrSigner: {csr_signer}\n"),
                ),
            )
            .unwrap();
            kpki("issue --init");
            shell(&format!(
                "rsync -ac --delete pki/nodes/cp1/ {}; rm -r pki",
                host.folder().display()
            ));
            takes_it_and_adds_nothing(&host);
        }
    });
}

#[test]
#[ignore = "needs namespaces: run scripts/test"]
fn kubeadm_takes_the_folder_that_sign_completed() {
    sealed(|| {
        let host = Host::new(SMALL[0]);
        let folder = host.folder().display();
        fs::write(
            "nodes.yaml",
            configure("ECDSA-P256") + "    keys: external\n",
        )
        .unwrap();
        kubeadm(&host, "certs generate-csr");
        let key = host.read("pki/apiserver.key");
        kpki("issue --init");
        assert!(
            kpki(&format!("sign {folder} --node cp1"))
                .contains("has no CSR for kubelet-serving, kube-proxy")
        );
        assert_eq!(host.read("pki/apiserver.key"), key);
        takes_it_and_adds_nothing(&host);
        kpki(&format!("verify --strict {folder}"));

        // Once the other two are signed, a copy from the store completes the node and costs it no key.
        for (name, key) in [
            ("kubelet-serving", "pki/kubelet.key"),
            ("kube-proxy", "kube-proxy.conf.key"),
        ] {
            shell(&format!(
                "openssl req -new -newkey rsa:2048 -nodes -subj /CN=any -keyout {folder}/{key} -out one.csr"
            ));
            kpki(&format!("sign one.csr --as {name} --node cp1"));
        }
        kpki("verify --strict");
        shell(&format!("rsync -ac pki/nodes/cp1/ {folder}"));
        kpki(&format!("verify --strict {folder}"));
    });
}

#[test]
#[ignore = "boots a real cluster: run scripts/test"]
fn the_documented_patch_keeps_the_kubelets_serving_certificate_through_an_upgrade() {
    let page = Page::read("docs/adoption.md");
    let path = "/etc/kubernetes/patches/kubeletconfiguration.yaml";
    let mut steps = page.section("Upgrade with kubeadm");
    steps.skip_because("kubeadm upgrade apply", "the lab has no later release");
    let command = &*steps.expect("kubeadm upgrade node").text;
    Lab::sealed(SMALL, |lab| {
        lab.up(Settings::default());
        let (worker, settings) = (lab.host("w1"), "grep ^tls /var/lib/kubelet/config.yaml");
        worker.write(path, page.file(path));
        // That check wants cgroup controllers, which the lab's hosts lack.
        let upgrade = |command| format!("{command} --ignore-preflight-errors=SystemVerification");
        worker.run(&upgrade(command)).exits(0);
        assert_eq!(
            worker.run(settings).exits(0),
            "tlsCertFile: /etc/kubernetes/pki/kubelet.crt\ntlsPrivateKeyFile: /etc/kubernetes/pki/kubelet.key\n"
        );
        worker.run(&upgrade("kubeadm upgrade node")).exits(0);
        worker.run(settings).exits(1);
    });
}
