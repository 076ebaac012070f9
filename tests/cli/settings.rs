//! Settings as their programs read them: each fault gives its own finding, and each sound form gives none.

use crate::foreign::{api_server, kubelet};
use crate::forge::{Ca, Spec, chmod, key_pair, kubeconfig};
use crate::sandbox::{assert_contains, rows};
use crate::unit_roots::{
    API, Case, ETCD, KUBECONFIG, KUBELET, KUBELET_CONFIG, MANAGER, Roots, SERVER, assert_cases, jwt,
};

const HEADER: &str = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n";
const CNI: &str = "w1/etc/cni/net.d/plugin-kubeconfig";
const CURRENT: &str = "w1/var/lib/kubelet/pki/kubelet-client-current.pem";

fn sni(roots: &Roots, by: &Ca, value: &str) {
    roots.pair(
        "cp1TLS/named",
        &by.sign(Spec::server("lb", &["api.lb.test"])),
    );
    roots.flags(API, &format!("--tls-sni-cert-key={value}"));
    roots.change(KUBECONFIG, "192.0.2.11", "api.lb.test");
}

fn nested(roots: &Roots, flag: &str, text: &str) {
    roots.put("cp1/etc/kubernetes/nested.yaml", text);
    roots.flags(API, &format!("--{flag}=/etc/kubernetes/nested.yaml"));
}

fn egress(roots: &Roots, key: &str) {
    let tcp = format!(
        "{{url: 'https://127.0.0.1:8131', tlsConfig: {{caBundle: TLS/root.crt, clientCert: TLS/to-kubelets.crt, clientKey: TLS/{key}}}}}"
    );
    let text = format!(
        "egressSelections:\n- name: cluster\n  connection: {{transport: {{tcp: {tcp}}}}}\n"
    );
    nested(roots, "egress-selector-config-file", &text);
}

fn etcd_yaml(roots: &Roots, more: &str) {
    roots.unit(ETCD, "/usr/bin/etcd --config-file=/etc/etcd/etcd.yaml");
    roots.put("cp1/etc/etcd/etcd.yaml", &format!(
        "listen-client-urls: https://127.0.0.1:2379\nclient-transport-security:\n  cert-file: TLS/member.crt\n  key-file: TLS/member.key\n  \
         trusted-ca-file: TLS/members.crt\n  client-cert-auth: yes\n{more}\n"
    ));
}

fn renewed(roots: &Roots, by: &Ca) {
    let pair = by.sign(kubelet("w1"));
    roots.put(CURRENT, &(pair.cert + &pair.key));
    roots.append(KUBELET_CONFIG, "rotateCertificates: true\n");
}

/// A second API server, with the same settings and a pair of its own.
fn second_server(roots: &Roots, flags: &str) {
    roots.copy("cp1", "cp2");
    let unit = API.replace("cp1", "cp2");
    roots.remove(&ETCD.replace("cp1", "cp2"));
    roots.pair(
        "cp2TLS/api",
        &roots
            .ca
            .sign(api_server(&["cp2", "192.0.2.12", "192.0.2.11"])),
    );
    roots.change(&unit, "address=192.0.2.11", "address=192.0.2.12");
    roots.flags(&unit, flags);
}

fn static_pod(roots: &Roots, name: &str, flags: &str) {
    let pod = format!(
        "kind: Pod\nmetadata: {{name: etcd}}\nspec: {{containers: [{{name: etcd, image: 'registry.test/etcd:3.6.4-0', command: [etcd, --name=a{flags}]}}]}}\n"
    );
    roots.put(&format!("w1/etc/kubernetes/manifests/{name}"), &pod);
}

#[rustfmt::skip]
const FILES: &[Case] = &[
    ("", |_| {}),
    ("error file-missing cp1", |r| r.flags(API, "--oidc-issuer-url=https://id.test --oidc-client-id=k --oidc-ca-file=TLS/gone.crt")),
    ("error file-wrong-kind cp1", |r| r.flags(API, "--peer-ca-file=TLS/api.key")),
    ("error file-missing cp1", |r| r.flags(API, "--encryption-provider-config=TLS/gone.yaml")),
    ("error file-missing cp1", |r| r.flags(ETCD, "--auth-token=jwt,pub-key=TLS/tokens.pub,priv-key=TLS/gone.key")),
    ("error setting-missing cp1", |r| r.flags(ETCD, "--client-cert-file=TLS/to-etcd.crt")),
    ("error key-mismatch cp1", |r| r.flags(ETCD, "--client-cert-file=TLS/to-etcd.crt --client-key-file=TLS/api.key")),
    ("", |r| egress(r, "to-kubelets.key")),
    ("error key-mismatch cp1", |r| egress(r, "api.key")),
    ("error file-damaged cp1", |r| nested(r, "authentication-config", "jwt:\n- issuer: {certificateAuthority: /not/pem}\n")),
    ("error file-damaged cp1", |r| nested(r, "authentication-config", "jwt: [\n")),
    ("error file-missing cp1", |r| nested(r, "authorization-config", "authorizers:\n- webhook: {connectionInfo: {kubeConfigFile: TLS/gone.yaml}}\n")),
    ("error file-missing cp1", |r| { r.put("cp1TLS/users.yaml", "users: [{user: {client-certificate: TLS/gone.crt}}]"); nested(r, "admission-control-config-file", "plugins: [{configuration: {kubeConfigFile: TLS/users.yaml}}]") }),
    // A webhook is another server, under a CA of its own.
    ("", |r| { let ca = Ca::new("hooks"); r.put("cp1TLS/hook", &kubeconfig("https://hook.test", ca.cert(), &ca.sign(Spec::client("api")))); r.flags(API, "--audit-webhook-config-file=TLS/hook") }),
    ("error cert-expired cp1", |r| { r.kubeconfig("cp1TLS/hook", "https://hook.test", Spec::client("api").days(-9, -1)); r.flags(API, "--audit-webhook-config-file=TLS/hook") }),
    ("", |r| sni(r, &r.ca, "TLS/named.crt,TLS/named.key")),
    ("", |r| sni(r, &r.ca, "TLS/named.crt,TLS/named.key:*.lb.test")),
    ("error issuer-unknown cp1", |r| sni(r, &Ca::new("public"), "TLS/named.crt,TLS/named.key")),
    ("error san-missing cp1", |r| sni(r, &r.ca, "TLS/named.crt,TLS/named.key:other.test")),
    ("error key-mismatch cp1", |r| sni(r, &r.ca, "TLS/named.crt,TLS/api.key")),
    ("error usage-wrong cp1", |r| { sni(r, &r.ca, "TLS/named.crt,TLS/named.key"); r.pair("cp1TLS/named", &r.ca.sign(Spec::client("lb").dns("api.lb.test"))) }),
    ("error setting-invalid cp1", |r| r.flags(API, "--tls-sni-cert-key=TLS/api.crt")),
];

#[rustfmt::skip]
const VALUES: &[Case] = &[
    ("error setting-invalid cp1", |r| r.flags(API, "--tls-min-version=TLS1.2")),
    ("error setting-invalid cp1", |r| r.flags(ETCD, "--tls-min-version=VersionTLS12")),
    ("error setting-invalid w1", |r| r.append(KUBELET_CONFIG, "tlsCipherSuites: [ECDHE-RSA-AES128-GCM-SHA256]\n")),
    ("error setting-invalid cp1", |r| r.flags(ETCD, "--client-cert-auth=yes")),
    ("error setting-invalid w1", |r| r.flags(KUBELET, "--anonymous-auth false")),
    ("error setting-invalid w1", |r| static_pod(r, "etcd.yaml", ", '--tls-min-version=\"TLS1.2\"'")),
    ("", |r| r.flags(ETCD, "--tls-min-version=\"TLS1.2\"")),
    ("", |r| r.flags(API, "--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 --tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384")),
    ("error ciphers-unusable cp1", |r| r.flags(MANAGER, "--tls-cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384")),
    ("error setting-conflict cp1", |r| r.flags(ETCD, "--tls-min-version=TLS1.3 --cipher-suites=TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256")),
    ("error setting-conflict cp1", |r| r.flags(MANAGER, "--cluster-signing-kubelet-client-cert-file=TLS/root.crt --cluster-signing-kubelet-client-key-file=TLS/root.key")),
    ("error setting-conflict cp1", |r| r.change(API, "signing-key-file=TLS/tokens.key", "signing-endpoint=/run/signer.sock")),
    ("", |r| r.change(API, "key-file=TLS/tokens.pub \\\n  --service-account-signing-key-file=TLS/tokens.key", "signing-endpoint=/run/signer.sock")),
    ("error etcd-scheme cp1", |r| r.flags(ETCD, "--listen-client-http-urls=http://192.0.2.11:2381")),
    ("error identity-wrong cp1", |r| r.flags(ETCD, "--client-cert-allowed-hostname=clients.test")),
    ("", |r| etcd_yaml(r, "")),
    ("error identity-wrong cp1", |r| etcd_yaml(r, "  allowed-hostname: clients.test")),
    ("error setting-misplaced cp1", |r| etcd_yaml(r, "  crl-file: TLS/members.crl")),
    ("error setting-wrong-name cp1", |r| { etcd_yaml(r, ""); r.change("cp1/etc/etcd/etcd.yaml", "trusted-ca-file", "trusted_ca_file") }),
    ("warning setting-wrong-name cp1", |r| etcd_yaml(r, "  ca-file: TLS/members.crt")),
    ("error setting-wrong-name w1", |r| r.change(KUBELET_CONFIG, "clientCAFile", "clientCaFile")),
    ("error setting-misplaced w1", |r| r.change(KUBELET_CONFIG, "authentication:\n  x509: {clientCAFile: TLS/root.crt}", "clientCAFile: TLS/root.crt")),
    ("error setting-wrong-name cp1", |r| r.change(API, "--etcd-cafile", "--etcd-ca-file")),
    ("error setting-unsafe w1", |r| r.flags(KUBELET, "--anonymous-auth=true --authorization-mode=AlwaysAllow")),
    ("warning setting-unsafe w1", |r| r.append(KUBELET_CONFIG, "readOnlyPort: 10255\n")),
    ("warning setting-unsafe cp1", |r| r.flags(API, "--authorization-mode=Node,RBAC")),
    ("", |r| r.flags(API, "--authorization-mode=Node,RBAC --enable-admission-plugins=NodeRestriction --enable-admission-plugins=PodSecurity")),
];

#[rustfmt::skip]
const ABSENT_AND_SHARED: &[Case] = &[
    ("error san-missing cp1", |r| r.change(API, "--service-cluster-ip-range=10.96.0.0/12", "")),
    ("error setting-missing cp1", |r| r.change(API, "--service-account-issuer=https://api.test", "")),
    ("error setting-missing cp1", |r| r.change(API, "--kubelet-client-certificate=TLS/to-kubelets.crt \\\n  --kubelet-client-key=TLS/to-kubelets.key", "")),
    ("error setting-missing cp1", |r| r.change(API, "--client-ca-file=TLS/root.crt", "")),
    ("error setting-missing cp1", |r| r.change(API, "--tls-cert-file=TLS/api.crt \\\n  --tls-private-key-file=TLS/api.key", "")),
    ("error file-damaged cp1", |r| r.flags(ETCD, "--config-file=TLS/members.crt")),
    ("error setting-missing cp1", |r| r.change(ETCD, "--advertise-client-urls=https://127.0.0.1:2379", "")),
    ("error setting-missing cp1", |r| r.change(API, "--etcd-servers=https://127.0.0.1:2379", "")),
    ("warning setting-missing cp1", |r| { r.unit(MANAGER, "/usr/bin/kube-controller-manager --kubeconfig=TLS/manager.yaml --service-account-private-key-file=TLS/tokens.key"); r.flags(KUBELET, "--bootstrap-kubeconfig=TLS/joined") }),
    ("error sa-key-unset cp1", |r| r.change(API, "--service-account-signing-key-file=TLS/tokens.key", "")),
    ("warning sa-key-unset cp1", |r| r.change(API, "--service-account-signing-key-file=TLS/tokens.key", "--kubelet-https=true")),
    ("error setting-missing w1", |r| r.change(KUBELET_CONFIG, "tlsCertFile: TLS/w1.crt\ntlsPrivateKeyFile: TLS/w1.key", "")),
    ("warning setting-missing cp1", |r| { r.unit(MANAGER, "/usr/bin/kube-controller-manager --kubeconfig=TLS/manager.yaml --service-account-private-key-file=TLS/tokens.key"); r.append(KUBELET_CONFIG, "rotateCertificates: true\n") }),
    ("error san-missing w1", |r| r.pair("w1TLS/w1", &r.ca.sign(Spec::server("kubelet", &["192.0.2.21"])))),
    ("error san-missing w1", |r| r.flags(API, "--kubelet-preferred-address-types=InternalIP,Hostname")),
    ("error signer-untrusted cp1", |r| { r.pair("cp1TLS/signer", &Ca::new("other").pair); r.flags(MANAGER, "--cluster-signing-cert-file=TLS/signer.crt --cluster-signing-key-file=TLS/signer.key") }),
    ("", |r| second_server(r, "--service-account-issuer=https://old.test")),
    ("error setting-differs cp2", |r| { second_server(r, ""); r.change(&API.replace("cp1", "cp2"), "https://api.test", "https://cp2.test") }),
    ("warning setting-differs cp2", |r| second_server(r, "--api-audiences=other")),
    ("warning setting-differs cp2", |r| { nested(r, "encryption-provider-config", "secret: a"); second_server(r, ""); r.put("cp2/etc/kubernetes/nested.yaml", "secret: b") }),
    ("", |r| { nested(r, "encryption-provider-config", "secret: a"); second_server(r, ""); r.put("cp2/etc/kubernetes/nested.yaml", "{secret: 'a'} # ours") }),
    ("warning ca-differs w1", |r| for node in ["cp1", "w1"] { r.put(&format!("{node}TLS/registry.crt"), Ca::new("registry").cert()) }),
    // Any kubeconfig that dials this cluster counts, and one for another cluster does not.
    ("error trust-mismatch cp1", |r| r.put("cp1/root/.kube/config", &kubeconfig(SERVER, Ca::new("kubernetes").cert(), &r.ca.sign(Spec::client("me"))))),
    ("error cert-expired cp1", |r| r.kubeconfig("cp1/home/ops/.kube/config", SERVER, Spec::client("me").days(-9, -1))),
    ("warning cert-expired cp1", |r| { let ca = Ca::new("other"); r.put("cp1/root/.kube/config", &kubeconfig("https://other.test", ca.cert(), &ca.sign(Spec::client("me").days(-9, -1)))) }),
];

#[rustfmt::skip]
const TOKENS: &[Case] = &[
    ("", |r| r.token_kubeconfig(CNI, &jwt(&r.token_key, "https://api.test", false))),
    ("", |r| r.token_kubeconfig(CNI, "opaque")),
    ("error token-expired w1", |r| r.token_kubeconfig(CNI, &jwt(&r.token_key, "https://api.test", true))),
    ("error token-refused w1", |r| r.token_kubeconfig(CNI, &jwt(&key_pair().0, "https://api.test", false))),
    ("error token-refused w1", |r| r.token_kubeconfig(CNI, &jwt(&r.token_key, "https://old.test", false))),
    ("error token-refused w1", |r| r.token_kubeconfig(KUBECONFIG, "abcdef.0123456789abcdef")),
    ("", |r| { r.token_kubeconfig(KUBECONFIG, "abcdef.0123456789abcdef"); r.flags(API, "--enable-bootstrap-token-auth") }),
];

#[rustfmt::skip]
const AS_READ: &[Case] = &[
    ("", |r| r.change(KUBELET, "--config", "--hostname-override=%H --tls-cert-file=TLS/%H.crt --config")),
    ("error file-missing w1", |r| r.flags(KUBELET, "--tls-cert-file=TLS/%p.crt")),
    ("error file-missing w1", |r| { r.flags(KUBELET, "$MORE"); r.append(KUBELET, "EnvironmentFile=/etc/kubernetes/env/*.env\n"); r.put("w1/etc/kubernetes/env/a.env", "MORE=--client-ca-file=TLS/gone.crt\n") }),
    ("error file-missing w1", |r| { r.flags(KUBELET, "--config-dir=/opt/more"); r.put("w1/opt/more/10.conf", &format!("{HEADER}tlsCertFile: TLS/gone.crt\n")) }),
    ("", |r| { r.change(KUBELET_CONFIG, "w1.crt", "gone.crt"); r.flags(KUBELET, "--config-dir=/opt/more"); r.put("w1/opt/more/10.conf", &format!("{HEADER}tlsCertFile: TLS/w1.crt\n")); r.put("w1/opt/more/20.bak", &format!("{HEADER}tlsCertFile: TLS/gone.crt\n")) }),
    ("error file-damaged w1", |r| { r.flags(KUBELET, "--config-dir=/opt/more"); r.put("w1/opt/more/10.conf", "maxPods: 9\n") }),
    ("", |r| { r.change(ETCD, "ca-file=TLS/members.crt", "ca-file=${ETCD_CA}"); r.append(ETCD, "Environment=ETCD_CA=TLS/members.crt\n") }),
    ("", |r| { r.change("cp1/etc/kubernetes/tls/manager.yaml", SERVER, "''"); r.flags(MANAGER, &format!("--master={SERVER}")) }),
    ("error san-missing cp1", |r| r.flags(MANAGER, "--master=https://api.lb.test:6443")),
    ("warning manifest-duplicate w1", |r| { static_pod(r, "etcd.yaml", ""); static_pod(r, "etcd.yaml.bak", "") }),
    ("error manifest-duplicate w1", |r| { static_pod(r, "etcd.yaml", ""); static_pod(r, "etcd-20250131.yaml", ", --cert-file=/gone.crt") }),
    ("", |r| { static_pod(r, "etcd.yaml", ""); static_pod(r, ".etcd.yaml.swp", ", --cert-file=/gone.crt") }),
    ("error setting-invalid w1", |r| static_pod(r, "etcd.yaml", ", --enable-v2=false")),
    ("warning client-cert-superseded w1", |r| renewed(r, &r.ca)),
    ("error client-cert-superseded w1", |r| { renewed(r, &r.ca); r.kubeconfig(KUBECONFIG, SERVER, kubelet("w1").days(-9, -1)) }),
    ("error issuer-unknown w1; warning client-cert-superseded w1", |r| renewed(r, &Ca::new("kubernetes"))),
    ("warning file-missing w1", |r| { r.change(KUBELET_CONFIG, "tlsCertFile: TLS/w1.crt\ntlsPrivateKeyFile: TLS/w1.key", "serverTLSBootstrap: true"); r.put("w1/var/lib/kubelet/pki/.keep", "") }),
    ("error secret-exposed w1", |r| chmod(r.path("w1/etc/kubernetes/tls/w1.key"), 0o644)),
    ("", |r| { chmod(r.path("w1/etc/kubernetes/tls/w1.key"), 0o644); chmod(r.path("w1/etc/kubernetes/tls"), 0o700) }),
];

const OTHER: &str = "cp1/etc/systemd/system/other.service";

fn in_docker(roots: &Roots, options: &str) {
    roots.change(
        ETCD,
        "/usr/bin/etcd",
        &format!("/usr/bin/docker run --name etcd {options} registry.test/etcd:v3.5.16"),
    );
}

fn encryption(roots: &Roots, secret: &str) {
    let text = format!(
        "resources: [{{providers: [{{aescbc: {{keys: [{{name: a, secret: '{secret}'}}]}}}}]}}]"
    );
    nested(roots, "encryption-provider-config", &text);
}

#[rustfmt::skip]
const COMMANDS: &[Case] = &[
    // These only speak of a program.
    ("", |r| r.unit(OTHER, "/usr/bin/systemctl restart kube-apiserver --no-block")),
    ("", |r| r.unit(OTHER, "/usr/bin/airflow scheduler --pid /run/a.pid")),
    ("", |r| r.unit(OTHER, "/usr/bin/install -o etcd -g etcd a b")),
    ("", |r| r.unit(OTHER, "/usr/bin/docker exec etcd etcdctl --cacert=/in/container.crt member list")),
    ("", |r| { r.unit(OTHER, "/usr/bin/app --keymap /etc/kubernetes/none --key-prefix=/services/web --certificate /etc/kubernetes/site.pfx"); r.append(OTHER, "Environment=SECRET_KEY=/k3$9-made_up\n") }),
    ("", |r| in_docker(r, "-v /data:/data --mount type=bind,source=/etc/kubernetes,target=/etc/kubernetes")),
    ("", |r| { r.put(ETCD, &r.read(ETCD).replace("/etc/kubernetes/tls/", "/etc/ssl/certs/")); r.append(ETCD, "Environment=ETCD_SSL_DIR=/etc/kubernetes/tls\n") }),
    ("", |r| { r.put(ETCD, &r.read(ETCD).replace("/etc/kubernetes/tls/", "/certs/")); r.append(ETCD, "BindReadOnlyPaths=/etc/kubernetes/tls:/certs\n") }),
    ("error file-missing cp1", |r| { r.put("cp1TLS/args", "--kubeconfig=TLS/gone --service-account-private-key-file=TLS/tokens.key\n"); r.unit(MANAGER, "/bin/sh -c 'exec kube-controller-manager --bind-address=$(hostname|cut -f1) $(cat TLS/args)'") }),
    ("note not-checked cp1", |r| r.unit(MANAGER, "/bin/sh -c 'kube-controller-manager --kubeconfig=TLS/$${HOSTNAME} $MORE'")),
    ("error file-missing w1", |r| { r.flags(KUBELET, "--client-ca-file=TLS/gone.crt"); r.put(&format!("{KUBELET}.d/a.conf"), ""); r.link(&format!("{KUBELET}.d/b.conf"), "/dev/null") }),
    ("error file-missing cp1", |r| r.put(&format!("{ETCD}.d/20.orig.conf"), "[Service]\nEnvironment=ETCD_CLIENT_CRL_FILE=TLS/gone.crl\n")),
    ("", |r| { r.change(ETCD, "--key-file=TLS/member.key", "--name=%i"); r.copy(ETCD, &ETCD.replace("etcd.", "etcd@.")); r.remove(ETCD); r.put(&ETCD.replace("etcd.service", "etcd@a.service.d/a.conf"), "[Service]\nEnvironment=ETCD_KEY_FILE=TLS/member.key\n") }),
    ("error file-damaged cp1", |r| r.change(API, "TLS/api.key \\", "TLS/api.key \\ ")),
    ("error setting-invalid cp1", |r| r.change(API, "--client-ca-file", "-client-ca-file")),
    ("error setting-invalid cp1", |r| r.change(ETCD, "--trusted-ca-file", "--trusted_ca_file")),
    ("", |r| { r.change(API, "--client-ca-file", "--client_ca_file"); r.change(ETCD, "--trusted-ca-file", "-trusted-ca-file") }),
    ("error setting-invalid cp1", |r| r.flags(API, "--api-audiences=a b")),
    ("error setting-invalid w1", |r| static_pod(r, "etcd.yaml", ", '--data-dir /data'")),
    ("error setting-invalid w1", |r| r.append(KUBELET_CONFIG, "serverTLSBootstrap: 'false'\n")),
    ("error setting-invalid w1", |r| r.append(KUBELET_CONFIG, "tlsCipherSuites: TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256\n")),
    ("error file-damaged w1", |r| r.put("w1/etc/kubernetes/manifests/etcd.yaml", "")),
    ("error file-damaged w1", |r| { static_pod(r, "etcd.yaml", ""); r.change("w1/etc/kubernetes/manifests/etcd.yaml", "command", "volumeMounts: [{name: a, mountPath: /a}], command") }),
    ("warning manifest-misplaced w1", |r| { static_pod(r, "../etcd.yaml", ""); r.append(KUBELET_CONFIG, "staticPodPath: /etc/kubernetes/manifests\n") }),
    // The unit does not name this file.
    ("", |r| r.put("cp1/etc/kubernetes/kube-apiserver.flags", "--client-ca-file=TLS/gone.crt\n")),
    ("", |r| encryption(r, "MDEyMzQ1Njc4OWFiY2RlZg==")),
    ("error setting-invalid cp1", |r| encryption(r, "${ENCRYPTION_KEY}")),
    ("warning setting-missing cp1", |r| r.flags(API, "--enable-aggregator-routing=true")),
    ("warning identity-wrong w1", |r| { r.flags(API, "--authorization-mode=RBAC"); r.kubeconfig(KUBECONFIG, SERVER, Spec::client("kubelet")) }),
    ("error server-url cp1", |r| { r.kubeconfig("cp1TLS/hook", "''", Spec::client("api")); r.flags(API, "--audit-webhook-config-file=TLS/hook") }),
    ("error ca-key-on-worker w1; warning cluster-unread w1", |r| { r.append(KUBELET_CONFIG, "staticPodPath: /etc/kubernetes/manifests\n"); r.pair("w1/etc/kubernetes/pki/ca", &r.ca.pair); r.pair("w1/etc/kubernetes/pki/apiserver", &r.ca.sign(api_server(&["cp1"]))) }),
];

#[test]
fn commands_as_systemd_shells_and_flag_parsers_read_them() {
    assert_cases(COMMANDS);
}

#[test]
fn any_setting_that_names_a_file() {
    assert_cases(FILES);
}

#[test]
fn values() {
    assert_cases(VALUES);
}

#[test]
fn absent_settings_and_agreement() {
    assert_cases(ABSENT_AND_SHARED);
}

#[test]
fn tokens() {
    assert_cases(TOKENS);
}

#[test]
fn as_the_program_reads_it() {
    assert_cases(AS_READ);
}

#[test]
fn no_part_of_a_token_is_printed() {
    let roots = Roots::new();
    let token = jwt(&roots.token_key, "https://api.test", true);
    roots.token_kubeconfig(CNI, &token);
    let said = roots.run("verify . --output json").stdout + &roots.run("verify .").stdout;
    assert_contains(
        &said,
        "the token in plugin-kubeconfig on w1 expired at 2001-09-09",
    );
    assert!(token.split('.').all(|part| !said.contains(part)));
}

/// Only a copy that root made shows the owners.
#[test]
fn an_account_that_cannot_read_its_key() {
    let roots = Roots::new();
    roots.append(ETCD, "User=etcd\n");
    assert_eq!(roots.all_findings(), ["note not-checked cp1"]);
    roots.put(
        "cp1/etc/passwd",
        "etcd:x:998:997::/var/lib/etcd:/sbin/nologin\n",
    );
    roots.put("cp1/etc/group", "etcd:x:997:\nroot:x:0:\n");
    if !rustix::process::geteuid().is_root() {
        return assert_eq!(roots.all_findings(), ["note not-checked cp1"]);
    }
    let [key, ca] = ["member.key", "members.crt"]
        .map(|name| roots.path(&format!("cp1/etc/kubernetes/tls/{name}")));
    chmod(ca, 0o644);
    chmod(key.with_extension("crt"), 0o644);
    let problem =
        "member.key on cp1 cannot be read by etcd: it has the owner 0:0 and the mode 0600";
    assert_contains(&roots.run("verify .").stdout, problem);
    std::os::unix::fs::chown(&key, Some(998), None).unwrap();
    assert_eq!(roots.all_findings(), [""; 0]);
    chmod(key.parent().unwrap(), 0o750);
    assert_contains(
        &roots.run("verify .").stdout,
        "Let etcd enter /etc/kubernetes/tls",
    );
    roots.append(ETCD, "SupplementaryGroups=root\n");
    assert_eq!(roots.all_findings(), [""; 0]);
}

#[test]
fn the_fix_for_a_missing_or_empty_signer_also_names_the_way_without_a_ca_key() {
    let manager = "/usr/bin/kube-controller-manager --kubeconfig=TLS/manager.yaml --service-account-private-key-file=TLS/tokens.key";
    let fix = |flag: &str| {
        format!(
            "Set --{flag}-cert-file and --{flag}-key-file to the cluster CA and its key. To keep that key off the nodes instead, \
             leave them unset, and run kpki approve --watch beside the cluster's store."
        )
    };
    let empty = "--cluster-signing-cert-file= --cluster-signing-key-file=";
    let serving = "--cluster-signing-kubelet-serving-cert-file=TLS/root.crt --cluster-signing-kubelet-serving-key-file=TLS/root.key";
    for (flags, kubelet, id, flag) in [
        (
            "",
            "rotateCertificates",
            "setting-missing",
            "cluster-signing",
        ),
        (
            empty,
            "rotateCertificates",
            "setting-empty",
            "cluster-signing",
        ),
        (
            empty,
            "serverTLSBootstrap",
            "setting-empty",
            "cluster-signing",
        ),
        (
            serving,
            "rotateCertificates",
            "setting-missing",
            "cluster-signing-kubelet-client",
        ),
    ] {
        let roots = Roots::new();
        roots.unit(MANAGER, &format!("{manager} {flags}"));
        roots.append(KUBELET_CONFIG, &format!("{kubelet}: true\n"));
        assert_eq!(
            rows(
                &roots.json("verify .")["findings"],
                &["severity", "id", "fix"]
            ),
            [format!("warning {id} {}", fix(flag))]
        );
    }
}
