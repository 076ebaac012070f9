//! The catalog's lists, read as plain YAML, against the programs' own words.

use std::collections::BTreeSet;
use std::fs;

use serde_json::Value;

use super::real::{self, Flag, Installed};
use crate::sandbox::{Sandbox, assert_contains};

/// Flags that speak of TLS and yet get no check, each with the reason.
const EXCEPTIONS: [(&str, &str); 7] = [
    (
        "allow-metric-labels docker-env-metadata-whitelist event-storage-age-limit event-storage-event-limit policy-configmap register-with-taints",
        "the keys are those of a map",
    ),
    (
        "authentication-skip-lookup controllers register-node",
        "the help only mentions a kubeconfig flag or a controller's name",
    ),
    (
        "cluster-signing-duration experimental-cluster-signing-duration self-signed-cert-validity",
        "it is the lifetime of certificates that do not exist yet, and any lifetime works",
    ),
    (
        "docker-tls docker-tls-ca docker-tls-cert docker-tls-key",
        "they were cAdvisor's, for its own connection to Docker",
    ),
    (
        "experimental-peer-skip-client-san-verification",
        "it only relaxes a check, and a peer's certificate must cover its advertised address anyway",
    ),
    (
        "listen-metrics-urls",
        "it serves no keys, and plain http is usual there",
    ),
    (
        "requestheader-allowed-names",
        "on the controller manager and the scheduler, which no front proxy dials",
    ),
];

fn file_of(program: &str) -> Value {
    let path = format!(
        "{}/catalog/programs/{program}.yaml",
        env!("CARGO_MANIFEST_DIR")
    );
    serde_saphyr::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_str().unwrap().split_whitespace()
}

/// Each flag under `removed`, after its release.
fn removed(file: &Value) -> impl Iterator<Item = ((u32, u32), &str)> {
    let lists = file["removed"].as_object().unwrap().iter();
    lists.flat_map(|(release, list)| {
        words(list).map(|flag| (real::release_of(release).unwrap(), flag))
    })
}

fn is_unchecked(file: &Value, flag: &str) -> bool {
    let settings = file["settings"].as_object().unwrap();
    let is_another_name = |spec: &Value| {
        spec["flags"]
            .as_array()
            .is_some_and(|all| all.contains(&flag.into()))
    };
    let is_setting = settings.contains_key(flag) || settings.values().any(is_another_name);
    words(&file["unrelated"]["flags"]).any(|listed| listed == flag)
        || !is_setting && removed(file).any(|(_, listed)| listed == flag)
}

fn speaks_of_tls(flag: &Flag) -> bool {
    let text = format!("{} {}", flag.name, flag.help).to_lowercase();
    let text = text.replace("key=value", "");
    let topics =
        "ca cert certs certificate certificates cipher key keyfile keys kubeconfig ssl tls x509";
    let mut words = text.split(|c: char| !c.is_ascii_alphanumeric());
    words.any(|word| topics.split(' ').any(|topic| topic == word))
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_flag_that_speaks_of_tls_is_checked_or_has_a_reason() {
    let mut unchecked = BTreeSet::new();
    for program in real::all() {
        let file = file_of(program.name);
        let flags = program.flags().into_iter().filter(speaks_of_tls);
        unchecked.extend(
            flags
                .map(|flag| flag.name)
                .filter(|name| is_unchecked(&file, name)),
        );
    }
    let excepted = EXCEPTIONS.iter().flat_map(|(flags, _)| flags.split(' '));
    assert_eq!(unchecked, excepted.map(str::to_owned).collect());
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_removed_flag_is_refused_from_its_release() {
    for program in real::all() {
        let (file, version, shown) = (file_of(program.name), program.version(), program.flags());
        for (_, flag) in removed(&file).filter(|(release, _)| *release <= version) {
            let is_shown = shown.iter().any(|one| one.name == flag);
            assert!(!is_shown, "{program:?} shows --{flag}");
            assert!(program.refuses(flag), "{program:?} takes --{flag}");
        }
        assert!(
            !program.refuses(&shown[0].name),
            "{program:?} refuses any flag"
        );
    }
}

fn accepted(program: &str, setting: &str) -> BTreeSet<String> {
    let spec = &file_of(program)["settings"][setting];
    match spec["valuesOf"].as_str() {
        Some(other) => accepted(other, setting),
        None => words(&spec["oneOf"]).map(str::to_owned).collect(),
    }
}

/// The words that start with the prefix in a flag's help, if the program has that flag.
fn offered(program: Installed, flag: &str, prefix: &str) -> Option<BTreeSet<String>> {
    let help = program
        .flags()
        .into_iter()
        .find(|one| one.name == flag)?
        .help;
    let words = help
        .split([' ', ',', '\''])
        .map(|word| word.trim_end_matches('.'));
    let values = words.filter(|word| word.starts_with(prefix));
    Some(values.map(str::to_owned).collect())
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn cipher_suites_and_tls_versions_are_those_in_the_help() {
    for program in real::components().filter(|one| one.name != "kube-proxy") {
        for (flag, prefix) in [
            ("tls-cipher-suites", "TLS_"),
            ("tls-min-version", "VersionTLS"),
        ] {
            let mut offered = offered(program, flag, prefix).unwrap();
            // The catalog has one list for all releases, and names have only been added.
            if program.release.is_some() && flag == "tls-cipher-suites" {
                offered.extend(ADDED_CIPHER_SUITES.map(str::to_owned));
            }
            assert_eq!(accepted(program.name, flag), offered, "{program:?}");
        }
    }
    let [_, etcd] = real::etcds();
    for flag in ["tls-min-version", "tls-max-version"] {
        assert_eq!(Some(accepted("etcd", flag)), offered(etcd, flag, "TLS1"));
    }
}

const ADDED_CIPHER_SUITES: [&str; 5] = [
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256",
    "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256",
];

/// etcd's help lists none, but it exits at the first name that it does not know, before it listens.
#[test]
#[ignore = "runs real programs: run scripts/test"]
fn etcd_knows_each_of_its_cipher_suites() {
    let (sandbox, names) = (Sandbox::empty(), accepted("etcd", "cipher-suites"));
    // Both take their names from Go's crypto/tls.
    assert_eq!(names, accepted("kube-apiserver", "tls-cipher-suites"));
    let suites = format!(
        "--cipher-suites={},INVENTED",
        Vec::from_iter(names).join(",")
    );
    let data = format!("--data-dir={}", sandbox.path("data").display());
    for etcd in real::etcds() {
        let answer = etcd.says(&[&suites, &data]).replace('\\', "");
        assert_contains(&answer, "unexpected TLS cipher suite \"INVENTED\"");
    }
}
