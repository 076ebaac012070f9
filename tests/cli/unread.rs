//! Nothing that `verify` has not read passes in silence.

use serde_json::json;

use crate::forge::{Ca, Spec};
use crate::sandbox::{Sandbox, assert_contains};
use crate::unit_roots::{API, Case, ETCD, KUBELET, KUBELET_CONFIG, Roots, SERVER, assert_cases};

const OTHER: &str = "w1/etc/systemd/system/exporter.service";

fn exporter(roots: &Roots, user: Spec, flags: &str) {
    roots.pair("w1/srv/metrics/own", &roots.ca.sign(user));
    roots.unit(
        OTHER,
        &format!(
            "/usr/bin/exporter {}",
            flags.replace("OWN", "/srv/metrics/own")
        ),
    );
}

fn sidecar(roots: &Roots, flag: &str) {
    let pod = format!(
        "kind: Pod\nspec: {{containers: [{{name: sidecar, command: [sidecar, {flag}]}}]}}\n"
    );
    roots.put("w1/etc/kubernetes/manifests/sidecar.yaml", &pod);
}

#[rustfmt::skip]
const UNKNOWN: &[Case] = &[
    ("note not-understood cp1", |r| r.flags(API, "--invented-limit=3")),
    ("note not-understood cp1", |r| r.append(ETCD, "Environment=ETCD_INVENTED_LIMIT=3\n")),
    ("note not-understood w1", |r| r.append(KUBELET_CONFIG, "inventedLimit: 3\n")),
    ("error file-missing cp1; note not-understood cp1", |r| r.flags(API, "--invented-ca-file=TLS/gone.crt")),
    ("error file-missing w1; note not-understood w1", |r| r.append(KUBELET_CONFIG, "invented: {caFile: TLS/gone.crt}\n")),
    // Only the file's name speaks of a certificate.
    ("warning file-missing cp1; note not-understood cp1", |r| r.flags(API, "--invented=TLS/gone.crt")),
    ("note not-understood w1", |r| exporter(r, Spec::client("a"), "--tls.cert=OWN.crt --tls.key=OWN.key")),
    ("error cert-expired w1; note not-understood w1", |r| exporter(r, Spec::client("a").days(-9, -1), "--cert OWN.crt --key OWN.key")),
    ("error key-mismatch w1; note not-understood w1", |r| exporter(r, Spec::client("a"), "--tls-cert-file=OWN.crt --tls-private-key-file=TLS/w1.key")),
    ("warning file-wrong-kind w1; note not-understood w1", |r| exporter(r, Spec::client("a"), "--ca-file=OWN.key")),
    ("error file-missing w1; note not-understood w1", |r| { r.unit(OTHER, "/usr/bin/exporter"); r.append(OTHER, "Environment=KUBECONFIG=TLS/gone\n") }),
    ("error issuer-unknown w1; note not-understood w1", |r| { r.put("w1/srv/access", &crate::forge::kubeconfig(SERVER, r.ca.cert(), &Ca::new("old").sign(Spec::client("a")))); r.unit(OTHER, "/usr/bin/exporter --kubeconfig=/srv/access") }),
    ("error path-not-mounted w1; note not-understood w1", |r| sidecar(r, "--ca-file=TLS/root.crt")),
    // It may be in the image.
    ("note not-understood w1; note not-checked w1", |r| sidecar(r, "--ca-file=/bundled/ca.crt")),
    ("", |r| { r.unit(OTHER, "/usr/bin/backup /var/lib/etcd --to=/srv"); r.append(OTHER, "EnvironmentFile=/etc/kubernetes/gone\n") }),
    ("warning cluster-unread w1", |r| r.pair("w1/var/lib/acme/certs/kube-apiserver", &r.ca.sign(Spec::server("api", &["api.test"])))),
    ("warning cluster-unread w1", |r| r.unit("w1/etc/systemd/system/kube-apiserver.service", "/opt/start.sh")),
    ("note not-understood cp1", |r| r.unit("cp1/etc/systemd/system/etcd-defrag.service", "/opt/defrag.sh")),
    // What cannot be resolved is unknown, not unset.
    ("note not-checked cp1", |r| { r.change(API, "--service-account-issuer=https://api.test", "$ARGS --kubelet-preferred-address-types=Hostname"); r.append(API, "EnvironmentFile=-/opt/api.env\n") }),
    ("note not-checked w1", |r| r.flags(KUBELET, "--tls-cert-file=TLS/%m.crt")),
];

#[test]
fn unknown_settings_and_programs_get_the_general_checks() {
    assert_cases(UNKNOWN);
}

#[test]
fn the_last_line_and_the_json_name_what_was_not_understood() {
    let roots = Roots::new();
    roots.flags(API, "--invented-limit=3");
    exporter(&roots, Spec::client("a"), "--cert=OWN.crt");
    let said = roots.ok("verify . --strict");
    let names = "Not understood: --invented-limit on cp1, the unit exporter on w1.";
    assert_contains(said.lines().last().unwrap(), names);
    assert_eq!(
        roots.json("verify .")["summary"]["notUnderstood"],
        json!(["--invented-limit on cp1", "the unit exporter on w1"])
    );
}

#[test]
fn a_root_whose_cluster_was_not_read_fails_strict() {
    let (sandbox, ca) = (Sandbox::empty(), Ca::new("acme"));
    ca.sign(Spec::server("api", &["api.test"]))
        .write(sandbox.path("a/var/lib/acme/kube-apiserver/serving"));
    let api = ca.sign(crate::foreign::api_server(&[]));
    api.write(sandbox.path("b/etc/kubernetes/secrets/front"));
    api.write(sandbox.path("d/opt/acme/front"));
    sandbox.write(
        "c/etc/systemd/system/snap.k8s.kube-apiserver.service",
        "[Service]\nExecStart=/usr/bin/snap run k8s.api\n",
    );
    for node in ["a", "b", "c", "d"] {
        let arguments = format!("verify {node}");
        assert_eq!(
            sandbox.findings(&arguments),
            [format!("warning cluster-unread {node}")]
        );
        assert_contains(
            sandbox.ok(&arguments).lines().last().unwrap(),
            "Not understood: ",
        );
        sandbox.run(&format!("{arguments} --strict")).expect(1);
    }
}

#[test]
fn a_unit_alone_is_read() {
    let sandbox = Sandbox::empty();
    let unit = "[Service]\nEnvironmentFile=-/etc/kubernetes/apiserver\nExecStart=/usr/bin/kube-apiserver $ARGS\n";
    sandbox.write("kube-apiserver.service", unit);
    let said = sandbox.ok("verify kube-apiserver.service");
    assert_contains(
        said.lines().last().unwrap(),
        "; /etc/kubernetes/apiserver on ",
    );
}
