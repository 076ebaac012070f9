//! What holds for any inventory.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::sandbox::Sandbox;

fn node(index: usize, roles: u8, addresses: u8, is_ipv6: bool, has_hostname: bool) -> Value {
    let named = [(1, "control-plane"), (2, "etcd"), (4, "worker")];
    let roles: Vec<&str> = named
        .into_iter()
        .filter(|(bit, _)| roles & bit != 0)
        .map(|(_, role)| role)
        .collect();
    let mut ips = [
        format!("192.0.2.{}", 10 + index),
        format!("2001:db8::{}", 10 + index),
        format!("203.0.113.{}", 10 + index),
    ];
    ips.swap(0, usize::from(is_ipv6));
    let name = ["01", "no", "Node-2", "n3.example.test", "192.0.2.14", "1e3"][index];
    json!({"name": name, "roles": roles, "ips": ips[..usize::from(addresses)], "hostnames": has_hostname.then(|| format!("host{index}.example.test"))})
}

prop_compose! {
    fn inventory()(
        nodes in prop::collection::vec((1..8u8, 1..=3u8, any::<bool>()), 1..=6),
        family in 0..4usize,
        vips in prop::sample::subsequence(vec!["198.51.100.1", "198.51.100.2", "2001:db8:1::5"], 0..=3),
        endpoint in prop::sample::select(vec!["api.example.test", "https://198.51.100.9:8443/", "[2001:db8:1::9]:443"]),
        clients in prop::sample::subsequence(vec!["calico", "flannel"], 0..=2),
        install_dir in prop::sample::select(vec!["/etc/kubernetes", "/opt/k8s"]),
        validity in prop::sample::select(vec!["365d", "2h", "5y"]),
        users in prop::sample::subsequence(vec!["ci", "Ana María", "null"], 0..=3),
        csr_signer: bool,
        super_admin: bool,
    ) -> Value {
        let networks = [&["10.96.0.0/12"][..], &["fd00:10::/112"], &["10.96.0.0/12", "fd00:10::/112"], &["fd00:10::/112", "10.96.0.0/12"]][family];
        let nodes = nodes.into_iter().enumerate().map(|(index, (roles, addresses, has_hostname))| {
            node(index, if index == 0 { roles | 3 } else { roles }, addresses, family % 2 == 1, has_hostname)
        });
        json!({
            "cluster": {
                "vips": vips, "endpoint": endpoint, "serviceCIDRs": networks, "etcdClients": clients, "installDir": install_dir,
                "validity": validity, "csrSigner": csr_signer, "superAdmin": super_admin,
            },
            "nodes": nodes.collect::<Vec<_>>(),
            "users": users.iter().map(|name| json!({"name": name, "groups": ["a, b", "c: #d"]})).collect::<Vec<_>>(),
        })
    }
}

fn converges(sandbox: &Sandbox, inventory: &Value) {
    sandbox.write("nodes.yaml", inventory.to_string());
    sandbox.ok("issue --init --prune");
    sandbox.ok("verify --strict");
    let before = sandbox.snapshot("");
    sandbox.ok("issue");
    assert_eq!(sandbox.changed_since(&before), [""; 0]);
}

proptest! {
    #![proptest_config(Config { cases: 24, rng_seed: RngSeed::Fixed(2379), failure_persistence: None, max_shrink_iters: 40, ..Config::default() })]

    #[test]
    fn verify_is_clean_after_issue_and_a_second_issue_writes_nothing(first in inventory(), second in inventory()) {
        let sandbox = Sandbox::empty();
        converges(&sandbox, &first);
        converges(&sandbox, &second);
    }

    #[test]
    fn the_folders_verify_as_a_strangers_would(inventory in inventory()) {
        let sandbox = Sandbox::issued(&inventory.to_string());
        sandbox.copy("pki/nodes", "collected");
        sandbox.ok("verify --strict collected");
        sandbox.remove("pki");
        sandbox.remove("nodes.yaml");
        sandbox.ok("verify --strict collected");
    }

    #[test]
    fn import_prints_an_inventory_that_means_the_same(inventory in inventory()) {
        let sandbox = Sandbox::issued(&inventory.to_string());
        sandbox.ok("pending --done");
        sandbox.write("tidy.yaml", sandbox.ok("import nodes.yaml"));
        prop_assert_eq!(sandbox.ok("issue -i tidy.yaml"), "Nothing to do: every file is up to date.\n");
    }
}
