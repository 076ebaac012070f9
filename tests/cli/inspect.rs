//! `inspect` on standard input and on Secrets.

use serde_json::{Value, json};

use crate::forge::{self, Ca, Pair, Spec, base64};
use crate::sandbox::{Run, Sandbox, assert_contains, rows};

fn piped(arguments: &str, input: impl Into<Vec<u8>>) -> Run {
    Run::of(Sandbox::empty().command(arguments).write_stdin(input))
}

#[track_caller]
fn items(input: impl Into<Vec<u8>>) -> Value {
    let printed = piped("inspect - -o json", input).expect(0).stdout;
    serde_json::from_str::<Value>(&printed).unwrap()["items"].take()
}

#[track_caller]
fn secrets(input: impl Into<Vec<u8>>) -> Vec<String> {
    let mut items = items(input);
    (items.as_array_mut().unwrap()).retain(|item| item["kind"] == "secret");
    rows(&items, &["name", "keyMatches", "caVerifies", "faults"])
}

fn hook(ca: &Ca) -> Pair {
    ca.sign(Spec::server("hook", &["hook.ops.svc"]))
}

fn secret(name: &str, [certificate, key, ca]: [&str; 3]) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/tls",
        "metadata": {"name": name, "namespace": "ops", "annotations": {"applied": base64(key)}},
        "data": {"tls.crt": base64(certificate), "tls.key": base64(key), "ca.crt": base64(ca)},
    })
}

#[test]
fn standard_input_takes_each_form_of_a_certificate() {
    let ca = Ca::new("hooks");
    let pair = hook(&ca);
    let s_client = format!(
        "CONNECTED(00000003)\n---\nServer certificate\n{}subject=CN = hook\n---\n",
        pair.cert
    );
    for (input, description) in [
        (pair.cert.clone().into_bytes(), "A server certificate"),
        (forge::der(&pair.cert), "A server certificate"),
        (s_client.into(), "A server certificate"),
        (base64(&pair.cert).into(), "A server certificate, in base64"),
        (
            format!("'{}'\r\n", base64(&pair.cert)).into(),
            "A server certificate, in base64",
        ),
        (
            base64(&base64(&pair.cert)).into(),
            "A server certificate, in base64 twice",
        ),
    ] {
        let found = rows(&items(input), &["description", "sans"]);
        assert_eq!(found, [format!("{description} hook.ops.svc")]);
    }
    let config = forge::kubeconfig("https://192.0.2.5:6443", ca.cert(), &pair);
    for input in [base64(&config), config] {
        let kinds = rows(&items(input), &["kind"]);
        assert_eq!(
            kinds,
            ["kubeconfig", "certificate", "certificate", "privateKey"]
        );
    }
}

#[test]
fn each_secret_is_judged_and_no_key_is_printed() {
    let (ca, namesake) = (Ca::new("hooks"), Ca::new("hooks"));
    let (pair, other) = (hook(&ca), hook(&ca));
    let expired = ca.sign(Spec::server("old", &["old.ops.svc"]).days(-30, -3));
    let middle = ca.sign_ca(Spec::ca("middle"));
    let below = hook(&middle);
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [
        secret("sound", [&pair.cert, &pair.key, ca.cert()]),
        secret("chain", [&format!("{}{}", below.cert, middle.cert()), &below.key, ca.cert()]),
        secret("key", [&pair.cert, &other.key, ca.cert()]),
        secret("ca", [&pair.cert, &pair.key, namesake.cert()]),
        secret("alone", [&pair.cert, &pair.key, ""]),
        secret("old", [&expired.cert, &expired.key, ca.cert()]),
        secret("twice", [&base64(&pair.cert), &pair.key, ca.cert()]),
        secret("switched", [&pair.key, &pair.cert, ca.cert()]),
        secret("marked", [&format!("\u{feff}{}", pair.cert), &pair.key, ca.cert()]),
        secret("empty", ["", "", ""]),
        {"kind": "Secret", "metadata": {"name": "db"}, "data": {"password": base64("opensesame")}},
    ]})
    .to_string();
    assert_eq!(
        secrets(list.clone()),
        [
            "sound true true ",
            "chain true true ",
            "key false true tls.key is not the key of the first certificate in tls.crt",
            "ca true false under ca.crt, \"CN=hook\" is not signed by the key of the CA named \"CN=hooks\"",
            "alone true ",
            "old true true tls.crt is not valid now (expired 3 days ago)",
            "twice tls.crt at line 1: it is encoded in base64 once too often",
            "switched tls.crt at line 1: expected a certificate, found a private key,tls.key at line 1: expected a private key, found a certificate",
            "marked tls.crt at line 1: Go programs do not read it, because a byte order mark comes before the BEGIN line",
            "empty tls.crt is missing or empty,tls.key is missing or empty",
        ]
    );
    let text = piped("inspect -", list.clone()).expect(0).stdout;
    assert_contains(&text, "  key matches       no\n  CA verifies it    yes\n");
    assert_contains(
        &text,
        "A server certificate, in tls.crt of the Secret ops/sound\n",
    );
    assert_contains(&text, "1 Secret with no certificate or key\n");
    let printed = text + &items(list).to_string();
    for secret in [
        &pair.key[90..110],
        &base64(&pair.key)[120..140],
        "opensesame",
        &base64("opensesame"),
    ] {
        assert!(!printed.contains(secret), "{printed}");
    }
}

#[test]
fn secrets_are_read_however_they_are_written() {
    let ca = Ca::new("hooks");
    let pair = hook(&ca);
    let one = secret("hook", [&pair.cert, &pair.key, ca.cert()]);
    let block = |pem: &str| pem.trim_end().replace('\n', "\n    ");
    let yaml = format!(
        "kind: Secret\nmetadata: {{name: hook}}\ndata:\n  tls.crt: {}\n  tls.key: b2xk\nstringData:\n  tls.key: |\n    {}\n  ca.crt: |\n    {}\n",
        base64(&pair.cert),
        block(&pair.key),
        block(ca.cert())
    );
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    let large = json!({"kind": "Secret", "data": {"release": "QUJD".repeat(1_500_000)}});
    let calico = one
        .to_string()
        .replace("kubernetes.io/tls", "Opaque")
        .replace("tls.crt", "etcd-cert");
    let forms: [(Vec<u8>, usize); 8] = [
        (yaml.clone().into(), 1),
        (windows.encode_utf16().flat_map(u16::to_le_bytes).collect(), 1),
        (format!("{yaml}---\nkind: Service\n---\n{}", yaml.replace("Secret", "secret")).into(), 2),
        (format!("{one:#}\n{one:#}\n").into(), 2),
        (json!([one, one]).to_string().into(), 2),
        (json!({"kind": "SecretList", "items": [{"metadata": one["metadata"], "data": one["data"]}]}).to_string().into(), 1),
        (json!({"kind": "List", "items": [large, one]}).to_string().into(), 1),
        (calico.replace("tls.key", "etcd-key").replace("ca.crt", "etcd-ca").into(), 1),
    ];
    for (input, count) in forms {
        assert_eq!(secrets(input), vec!["hook true true "; count]);
    }
    assert_eq!(secrets(one["data"].to_string()), ["true true "]);
    assert_eq!(
        secrets(
            yaml.replace("stringData:\n", "")
                .replace("  tls.key: b2xk\n", "")
        )[0]
        .split(',')
        .next(),
        Some("hook tls.key at line 5: it is not base64; plain PEM belongs under stringData")
    );
}

#[test]
fn a_chain_in_the_wrong_order_and_a_server_without_sans_are_named() {
    let ca = Ca::new("hooks");
    let middle = ca.sign_ca(Spec::ca("middle"));
    let pair = hook(&middle);
    let reversed = format!("{}{}", middle.cert(), pair.cert);
    assert_eq!(
        secrets(secret("order", [&reversed, &pair.key, ca.cert()]).to_string()),
        [
            "order false true tls.crt is in the wrong order: certificate 2 belongs to tls.key and must come first"
        ]
    );
    let notes = |pair: Pair| {
        let one = secret("hook", [&pair.cert, &pair.key, ca.cert()]);
        rows(&items(one.to_string()), &["notes"]).remove(0)
    };
    assert_eq!(
        notes(ca.sign(Spec::server("hook.ops.svc", &[]))),
        "tls.crt has no DNS or IP SAN, so Go clients refuse it as a server's certificate"
    );
    assert_eq!(notes(hook(&ca)), "");
}

#[test]
fn each_ca_bundle_of_a_manifest_is_judged() {
    let ca = Ca::new("hooks");
    let expired = ca.sign_ca(Spec::ca("old").days(-30, -3));
    let sound = base64(ca.cert());
    let webhook = |name: &str, value: &str| json!({"name": format!("{name}.example.test"), "clientConfig": {"caBundle": value}});
    let list = json!({"apiVersion": "v1", "kind": "List", "items": [
        {"kind": "ValidatingWebhookConfiguration", "webhooks": [
            webhook("sound", &sound),
            webhook("old", &base64(expired.cert())),
            webhook("twice", &base64(&sound)),
            webhook("plain", ca.cert()),
        ]},
        {"kind": "APIService", "metadata": {"name": "v1.example.test"}, "spec": {"caBundle": sound}},
        {"kind": "CustomResourceDefinition", "metadata": {"name": "pets.example.test"},
            "spec": {"conversion": {"webhook": webhook("convert", "Cg==")}}},
    ]});
    let mut found = items(list.to_string());
    assert_eq!(
        found[1]["description"],
        "A CA certificate, in the caBundle of the webhook sound.example.test"
    );
    (found.as_array_mut().unwrap()).retain(|item| item["kind"] == "caBundle");
    assert_eq!(
        rows(&found, &["description", "faults"]),
        [
            "The caBundle of the webhook sound.example.test ",
            "The caBundle of the webhook old.example.test no certificate in it is valid now",
            "The caBundle of the webhook twice.example.test it is encoded in base64 once too often",
            "The caBundle of the webhook plain.example.test it is not base64",
            "The caBundle of the APIService v1.example.test ",
            "The caBundle of the CustomResourceDefinition pets.example.test it is empty or only a placeholder",
        ]
    );
}

#[test]
fn wrapped_base64_is_a_fault_only_where_yaml_folds_it() {
    let ca = Ca::new("hooks");
    let pair = hook(&ca);
    let (certificate, key) = (base64(&pair.cert), base64(&pair.key));
    let wrapped = format!("{}\n    {}", &certificate[..76], &certificate[76..]);
    let faults = |style: &str| {
        let yaml = format!(
            "kind: Secret\ndata:\n  tls.crt: {style}{wrapped}\n  tls.key: {key}\n---\napiVersion: apiregistration.k8s.io/v1\nkind: APIService\nspec:\n  caBundle: {style}{wrapped}\n"
        );
        let mut faults = rows(&items(yaml), &["faults"]);
        faults.retain(|fault| !fault.is_empty());
        faults
    };
    assert_eq!(
        faults(""),
        [
            "tls.crt at line 3: its base64 has spaces, so the API server refuses it; put it on one line",
            "its base64 has spaces, so the API server refuses it; put it on one line",
        ]
    );
    assert_eq!(faults("|\n    "), [""; 0]);
}

#[test]
fn a_ca_bundle_is_found_in_a_large_list_of_crds() {
    let spec = json!({
        "conversion": {"webhook": {"clientConfig": {"caBundle": "Cg=="}}},
        "description": "word ".repeat(2_000_000),
    });
    let list = json!({"items": [{"apiVersion": "apiextensions.k8s.io/v1", "spec": spec}]});
    assert_eq!(rows(&items(list.to_string()), &["kind"]), ["caBundle"]);
}

#[test]
fn the_values_of_a_jsonpath_are_read_whatever_their_padding() {
    let ca = Ca::new("hooks");
    for end in ["", "\n", "\n\n"] {
        let value = base64(&format!("{}{end}", ca.cert()));
        assert_eq!(
            rows(&items(format!("{value} {value}")), &["description"]),
            ["A CA certificate, in base64"; 2]
        );
    }
}

#[test]
fn an_exported_secret_is_sound() {
    let sandbox = Sandbox::issued(crate::sandbox::INVENTORY);
    sandbox
        .shell("$KPKI export w1 --format secret > w1.yaml")
        .expect(0);
    assert_contains(
        &sandbox.ok("inspect w1.yaml"),
        "  key matches       yes\n  CA verifies it    yes\n",
    );
}

#[test]
fn input_that_cannot_be_read_is_refused_with_its_place() {
    for (input, message) in [
        ("", "<stdin>: standard input is empty"),
        (
            "no peer certificate available\n",
            "<stdin>: this is not a certificate",
        ),
        ("kind: List\nitems: []\n", "and has no Secret"),
        (
            "kind: Secret\ndata:\n\ttls.key: b3BlbnNlc2FtZQ==\n",
            "<stdin>:3: a tab is used",
        ),
    ] {
        let printed = piped("inspect -", input).expect(2).stderr;
        assert_contains(&printed, message);
        assert!(!printed.contains("b3Blbn"));
    }
}

#[test]
fn config_maps_show_the_certificates_and_kubeconfigs_in_their_values() {
    let ca = Ca::new("kubernetes");
    let config = format!(
        "apiVersion: v1\nclusters:\n- cluster:\n    certificate-authority-data: {}\n    server: https://192.0.2.5:6443\n  name: \"\"\ncontexts: null\ncurrent-context: \"\"\nkind: Config\nusers: null\n",
        base64(ca.cert())
    );
    let yaml = format!(
        "apiVersion: v1\ndata:\n  jws-kubeconfig-abcdef: e30..c2ln\n  kubeconfig: |\n    {}\nkind: ConfigMap\nmetadata:\n  name: cluster-info\n  namespace: kube-public\n",
        config.trim_end().replace('\n', "\n    ")
    );
    let metadata = json!({"name": "cluster-info", "namespace": "kube-public"});
    let object = json!({"kind": "ConfigMap", "metadata": metadata, "data": {"kubeconfig": config}});
    let windows = format!("\u{feff}{}", yaml.replace('\n', "\r\n"));
    for input in [yaml, windows, object.to_string()] {
        let items = items(input);
        assert_eq!(
            rows(&items, &["description"]),
            [
                "The ConfigMap kube-public/cluster-info",
                "A kubeconfig, in kubeconfig of the ConfigMap kube-public/cluster-info",
                "A CA certificate, embedded as its CA, in kubeconfig of the ConfigMap kube-public/cluster-info",
            ]
        );
        assert_eq!(items[1]["faults"], json!([]));
        assert_eq!(items[2]["subject"], "CN=kubernetes");
    }
    let list = json!({"kind": "ConfigMapList", "items": [
        {"metadata": {"name": "roots"}, "data": {"ca.crt": ca.cert()}, "binaryData": {"old": base64(ca.cert())}},
        {"metadata": {"name": "coredns"}, "data": {"Corefile": ".:53 {}"}},
    ]});
    assert_eq!(
        rows(&items(list.to_string()), &["kind"]),
        ["configMap", "certificate", "certificate", "otherConfigMaps"]
    );
}
