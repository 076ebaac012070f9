//! Settings that few clusters have, old names of flags, and settings that no help text shows.

use crate::forge::{Ca, Spec};
use crate::unit_roots::{API, Case, ETCD, KUBELET, KUBELET_CONFIG, Roots, SERVER, assert_cases};

fn anonymous_in_file(roots: &Roots, flags: &str) {
    roots.put("cp1TLS/users.yaml", "anonymous: {enabled: false}\n");
    roots.flags(
        API,
        &format!("--authentication-config=TLS/users.yaml {flags}"),
    );
}

fn front_proxy(roots: &Roots, flags: &str) {
    let ca = Ca::new("front-proxy-ca");
    roots.put("cp1TLS/proxies.crt", ca.cert());
    roots.pair("cp1TLS/proxy", &ca.sign(Spec::client("proxy")));
    roots.flags(
        API,
        "--requestheader-client-ca-file=TLS/proxies.crt --requestheader-allowed-names=proxy",
    );
    roots.flags(
        API,
        &format!(
            "--proxy-client-cert-file=TLS/proxy.crt --proxy-client-key-file=TLS/proxy.key {flags}"
        ),
    );
}

fn etcd_clients(roots: &Roots, limits: &str) {
    roots.unit(ETCD, "/usr/bin/etcd --config-file=/etc/etcd/etcd.yaml");
    roots.put("cp1/etc/etcd/etcd.yaml", &format!(
        "listen-client-urls: https://127.0.0.1:2379\nsocket-options: {{reuse-port: true}}\nclient-transport-security: {{cert-file: TLS/member.crt, \
         key-file: TLS/member.key, trusted-ca-file: TLS/members.crt, client-cert-auth: true, {limits}}}\n"
    ));
}

fn extender(roots: &Roots, tls: &str) {
    roots.kubeconfig(
        "cp1TLS/scheduling",
        SERVER,
        Spec::client("system:kube-scheduler"),
    );
    roots.unit(
        &API.replace("apiserver", "scheduler"),
        "/usr/bin/kube-scheduler --config=TLS/scheduling.yaml",
    );
    roots.put("cp1TLS/scheduling.yaml", &format!(
        "apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nclientConnection: {{kubeconfig: TLS/scheduling}}\nextenders: [{{urlPrefix: 'https://a.test', tlsConfig: {{{tls}}}}}]\n"
    ));
}

#[rustfmt::skip]
const API_SERVER: &[Case] = &[
    ("", |r| anonymous_in_file(r, "")),
    ("error setting-conflict cp1", |r| anonymous_in_file(r, "--anonymous-auth=false")),
    ("error setting-conflict cp1", |r| r.flags(API, "--oidc-issuer-url=http://id.test --oidc-client-id=a")),
    ("error setting-conflict cp1", |r| r.flags(API, "--service-account-jwks-uri=http://api.test/keys")),
    ("error setting-conflict cp1", |r| r.flags(API, "--admission-control=A --enable-admission-plugins=B --disable-admission-plugins=C")),
    ("error setting-conflict cp1", |r| { r.put("cp1TLS/policy", "{}"); r.flags(API, "--authorization-policy-file=TLS/policy") }),
    ("", |r| front_proxy(r, "--requestheader-username-headers=X-Remote-User")),
    ("warning setting-missing cp1", |r| front_proxy(r, "")),
    ("", |r| r.flags(API, "--port=0 --kubelet-port=10250 --log_dir=/var/log")),
    ("error setting-missing cp1", |r| r.change(API, "--etcd-servers", "--external-hostname")),
    ("error setting-unsafe cp1", |r| r.flags(API, "--port=8080")),
    ("error file-missing cp1", |r| r.flags(API, "--basic-auth-file=TLS/gone.csv")),
    ("error file-missing cp1", |r| r.flags(API, "--experimental-encryption-provider-config=TLS/gone.yaml")),
];

#[rustfmt::skip]
const OTHERS: &[Case] = &[
    ("", |r| etcd_clients(r, "allowed-cn: [api, cp1]")),
    ("error identity-wrong cp1", |r| etcd_clients(r, "allowed-cn: [cp1]")),
    ("error file-missing cp1", |r| r.flags(ETCD, "--discovery-endpoints=a.test:2379 --discovery-cacert=TLS/gone.crt")),
    ("error setting-wrong-name cp1", |r| r.change(ETCD, "--trusted-ca-file", "--ca-file")),
    ("", |r| r.append(ETCD, "Environment=ETCD_UNSUPPORTED_ARCH=arm64 ETCD_IMAGE_TAG=v3.3.27 ETCD_PROXY=off\n")),
    ("", |r| extender(r, "caFile: TLS/root.crt, certFile: TLS/to-kubelets.crt, keyFile: TLS/to-kubelets.key")),
    ("error file-missing cp1", |r| extender(r, "caFile: TLS/gone.crt")),
    ("error key-mismatch cp1", |r| extender(r, "certFile: TLS/to-kubelets.crt, keyFile: TLS/api.key")),
    ("error setting-unsafe cp1", |r| { r.change(ETCD, "--cert-file=TLS/member.crt", "--auto-tls"); r.change(ETCD, "--key-file=TLS/member.key", "--pre-vote") }),
    ("error setting-missing w1", |r| r.change(KUBELET, "--kubeconfig", "--lock-file")),
    // A unit does not show the release, so a flag that only some releases have is no fault.
    ("", |r| r.flags(KUBELET, "--container-runtime=remote --network-plugin=cni")),
    ("", |r| r.append(KUBELET_CONFIG, "userNamespaces: {idsPerPod: 65536}\nevictionHard: {memory.available: 100Mi}\n")),
];

#[test]
fn of_the_api_server() {
    assert_cases(API_SERVER);
}

#[test]
fn of_etcd_the_scheduler_and_the_kubelet() {
    assert_cases(OTHERS);
}
