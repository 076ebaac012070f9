//! URIs as the real p11tool prints them, and the ways to name a module.

use super::{P256, assert_signs, import_key, p11tool, public_key_of_ca, refused, with_token};
use crate::sandbox::{Sandbox, assert_contains};
use crate::softhsm;

/// The one URL that p11tool prints with this part in it.
fn printed_url(sandbox: &Sandbox, options: &str, part: &str) -> String {
    let listing = p11tool(sandbox, options).unwrap();
    let urls = listing
        .lines()
        .filter_map(|line| line.trim().strip_prefix("URL: "));
    let urls: Vec<&str> = urls.filter(|url| url.contains(part)).collect();
    assert_eq!(urls.len(), 1, "{listing}");
    urls[0].to_owned()
}

fn init(uri: &str) -> String {
    format!("init --pkcs11 '{uri}' --passphrase-file pin")
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_tokens_url_needs_no_module() {
    for options in ["--list-tokens", "--list-tokens --detailed-url"] {
        let (sandbox, _) = with_token();
        let url = printed_url(&sandbox, options, "token=kpki");
        sandbox.ok(&init(&url));
        assert_signs(&sandbox);
        printed_url(
            &sandbox,
            "--list-privkeys pkcs11:token=kpki",
            "object=kpki-etcd;",
        );
        assert_contains(&sandbox.ok(&init(&url)), "already a store");
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn every_attribute_of_a_token_must_match() {
    let (sandbox, _) = with_token();
    let all = "PKCS11:library-manufacturer=SoftHSM;slot-manufacturer=SoftHSM%20project;token=kpki";
    sandbox.ok(&format!("--dir matched {}", init(all)));
    for name in [
        "library-description",
        "library-manufacturer",
        "library-version",
        "slot-description",
        "slot-manufacturer",
        "slot-id",
        "manufacturer",
        "model",
        "serial",
    ] {
        let error = refused(&sandbox, &init(&format!("pkcs11:token=kpki;{name}=9")));
        assert_contains(&error, "no PKCS#11 token matches");
        assert_contains(&error, &format!("\"kpki\" (its {name} is \""));
    }
    sandbox.program("softhsm2-util --init-token --free --label other --pin 1357 --so-pin 2468");
    let error = refused(&sandbox, &init("pkcs11:manufacturer=SoftHSM%20project"));
    assert_contains(&error, "several PKCS#11 tokens match");
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_module_is_found_by_its_registered_name_or_by_its_library() {
    let (sandbox, _) = with_token();
    // The sandbox is the home folder, in which p11-kit's files are looked for too.
    let run = |store: &str, query: &str| {
        let init = init(&format!("pkcs11:token=kpki{query}"));
        sandbox.shell(&format!(
            "XDG_CONFIG_HOME= HOME=$PWD $KPKI --dir {store} {init}"
        ))
    };
    let own = |file: &str, text: &str| sandbox.write(&format!(".config/pkcs11/{file}"), text);
    run("a", "?module-name=softhsm2").expect(0);
    run("b", "?module-name=p11-kit-proxy").expect(0);
    let error = run("none", "?module-name=acme").expect(2).stderr;
    assert_contains(&error, "there is no PKCS#11 module named \"acme\"");
    assert_contains(&error, "\"softhsm2\"");

    own("pkcs11.conf", "user-config: only\n");
    let error = run("none", "").expect(2).stderr;
    assert_contains(
        &error,
        "names no module, and none is registered with p11-kit",
    );
    run("c", "?module-name=SoftHSM2").expect(0);

    own("modules/absent.module", "module: /absent.so\n");
    let module = format!("module: {}\r\n", softhsm::module().display());
    own(
        "modules/acme.module",
        &format!("\u{feff}# Ours\r\n\r\n{module}"),
    );
    own("modules/again.module", &module);
    run("d", "?module-name=acme").expect(0);
    run("e", "").expect(0);
    assert_eq!(
        sandbox.read("d/ca/etcd/ca.pkcs11"),
        "pkcs11:token=kpki;object=kpki-etcd?module-name=acme\n"
    );

    own(
        "modules/acme.module",
        &format!("{module}disable-in: firefox, kpki\n"),
    );
    own(
        "modules/again.module",
        &format!("{module}enable-in: firefox\n"),
    );
    own("modules/other.module", "module: /other.so\n");
    let error = run("none", "").expect(2).stderr;
    assert_contains(&error, "tokens present: none; /absent.so: cannot load");
    own("modules/other.module", "# Ours\nmodule=/other.so\n");
    assert_contains(&run("none", "").expect(2).stderr, "other.module:2: ");
    assert!(!sandbox.path("none").exists());
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_store_opens_a_key_by_its_id() {
    let (sandbox, uri) = with_token();
    import_key(&sandbox, P256, "kpki-cluster", "c600ff3b");
    sandbox.ok(&init(&uri));
    let listed = |part| printed_url(&sandbox, "--list-all pkcs11:token=kpki", part);
    let (private, public) = (
        listed("cluster;type=private"),
        listed("cluster;type=public"),
    );
    let by_id = "pkcs11:token=kpki;id=%C6%00%FF%3B";
    let name = |uri: &str| sandbox.write("pki/ca/cluster/ca.pkcs11", format!("{uri}\r\n"));
    let sign = "kubeconfig alice --passphrase-file pin";
    for uri in [by_id, &private, &public] {
        name(uri);
        sandbox.ok(sign);
    }
    // Now only the id ties the halves together.
    p11tool(&sandbox, &format!("--set-label other '{public}'")).unwrap();
    for uri in [by_id, &private] {
        name(uri);
        sandbox.ok(sign);
    }
    for uri in [
        "pkcs11:token=kpki;id=%C6",
        &format!("{by_id};object=kpki-etcd"),
    ] {
        name(uri);
        assert_contains(&refused(&sandbox, sign), "no longer holds");
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_keys_url_gives_that_key_to_the_cluster_ca() {
    for (options, part) in [
        ("--list-privkeys", "type=private"),
        ("--list-all --detailed-url", "type=public"),
    ] {
        let (sandbox, _) = with_token();
        let key = import_key(&sandbox, P256, "our key", "c600ff3b");
        let url = printed_url(&sandbox, &format!("{options} pkcs11:token=kpki"), part);
        assert_contains(&sandbox.ok(&init(&url)), "our key-etcd");
        assert_eq!(public_key_of_ca(&sandbox, "cluster/ca"), key);
        assert_ne!(public_key_of_ca(&sandbox, "etcd/ca"), key);
        assert_contains(
            &sandbox.read("pki/ca/cluster/ca.pkcs11"),
            ";id=%C6%00%FF%3B;object=our%20key\n",
        );
        assert_signs(&sandbox);
        assert_contains(&sandbox.ok(&init(&url)), "already a store");
        let other = url.replace("%C6", "%C7");
        assert_contains(&refused(&sandbox, &init(&other)), "does not match --pkcs11");
        sandbox.ok("ca rotate start --passphrase-file pin");
        assert_ne!(public_key_of_ca(&sandbox, "cluster/next"), key);
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn an_id_must_name_a_key_and_an_object_need_not() {
    let (sandbox, _) = with_token();
    let key = import_key(&sandbox, P256, "kpki-etcd", "01");
    for attributes in ["id=%02", "id=%01;object=other"] {
        let error = refused(&sandbox, &init(&format!("pkcs11:token=kpki;{attributes}")));
        assert_contains(&error, "has no private key");
    }
    // By default the etcd CA would take this key too.
    sandbox.ok(&init("pkcs11:token=kpki;id=%01"));
    assert_eq!(public_key_of_ca(&sandbox, "cluster/ca"), key);
    assert_ne!(public_key_of_ca(&sandbox, "etcd/ca"), key);
    sandbox.remove("pki");
    sandbox.ok(&init("pkcs11:token=kpki;object=prod;type=private"));
    assert_eq!(
        sandbox.read("pki/ca/cluster/ca.pkcs11"),
        "pkcs11:token=kpki;object=prod-cluster\n"
    );
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_rotation_takes_a_named_key_once_and_for_one_ca() {
    let (sandbox, _) = with_token();
    sandbox.ok("issue --init");
    let (first, second) = (
        import_key(&sandbox, P256, "a", "01"),
        import_key(&sandbox, P256, "b", "02"),
    );
    let start = |names: &str, id: &str| {
        format!(
            "ca rotate start {names} --pkcs11 'pkcs11:token=kpki;id={id}' --passphrase-file pin"
        )
    };
    assert_contains(
        &refused(&sandbox, &start("etcd front-proxy", "%01")),
        "names one key",
    );
    sandbox.ok(&start("etcd", "%01"));
    assert_eq!(public_key_of_ca(&sandbox, "etcd/next"), first);
    assert_contains(
        &refused(&sandbox, &start("front-proxy", "%01")),
        "the new key for the front-proxy CA is or was the key of the etcd CA",
    );
    sandbox.ok(&start("front-proxy cluster", "%02"));
    assert_eq!(public_key_of_ca(&sandbox, "cluster/next"), second);
    assert_contains(
        &sandbox.read("pki/ca/front-proxy/next.pkcs11"),
        ";object=b-front-proxy-",
    );
    sandbox.ok("ca rotate promote --deployed --passphrase-file pin");
    assert_signs(&sandbox);
}
