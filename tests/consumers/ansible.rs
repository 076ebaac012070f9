//! An inventory means the same to kpki as to Ansible.

use serde_json::Value;

use crate::sandbox::Sandbox;

/// Each worker is named for the place whose `ip` must win. The losers are in 203.0.113.0/24.
const INVENTORY: &str = "\
[kube_control_plane]
cp ip=192.0.2.1
[etcd]
cp
[kube_node]
host-file ip=203.0.113.1
host-line ip=192.0.2.3
[kube_node:children]
with_file
parent
alpha
omega
favoured
plain
filed_parent
with_folder

[with_file]
host-line
group-file
[with_file:vars]
ip=203.0.113.2

[parent:children]
child
[parent:vars]
ip=203.0.113.3
[child]
child-group
[child:vars]
ip=192.0.2.5

[omega]
later-name
[omega:vars]
ip=192.0.2.6
[alpha]
later-name
[alpha:vars]
ip=203.0.113.4

[favoured]
priority
[favoured:vars]
ansible_group_priority=10
ip=192.0.2.7
[plain]
priority
[plain:vars]
ip=203.0.113.5

[filed_parent:children]
inline_child
[inline_child]
parents-file
[inline_child:vars]
ip=203.0.113.6

[with_folder]
last-file
";

const VARIABLE_FILES: [(&str, &str); 6] = [
    ("host_vars/host-file.yml", "192.0.2.2"),
    ("group_vars/with_file.yml", "192.0.2.4"),
    ("group_vars/filed_parent.yaml", "192.0.2.8"),
    ("group_vars/with_folder/a.yml", "203.0.113.7"),
    ("group_vars/with_folder/b.yml", "192.0.2.9"),
    ("group_vars/with_folder/c.txt", "203.0.113.8"),
];

const WINNERS: [(&str, &str); 9] = [
    ("cp", "192.0.2.1"),
    ("host-file", "192.0.2.2"),
    ("host-line", "192.0.2.3"),
    ("group-file", "192.0.2.4"),
    ("child-group", "192.0.2.5"),
    ("later-name", "192.0.2.6"),
    ("priority", "192.0.2.7"),
    ("parents-file", "192.0.2.8"),
    ("last-file", "192.0.2.9"),
];

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_variable_comes_from_where_ansible_takes_it() {
    let sandbox = Sandbox::empty();
    sandbox.write("hosts.ini", INVENTORY);
    for (file, address) in VARIABLE_FILES {
        sandbox.write(file, format!("ip: {address}\n"));
    }
    let listed = sandbox.program("env LC_ALL=C.UTF-8 ansible-inventory -i hosts.ini --list");
    let ansible: Value = serde_json::from_str(&listed).unwrap();
    let imported: Value = serde_saphyr::from_str(&sandbox.ok("import hosts.ini")).unwrap();
    let nodes = imported["nodes"].as_array().unwrap();
    assert_eq!(nodes.len(), WINNERS.len());
    for (host, address) in WINNERS {
        assert_eq!(ansible["_meta"]["hostvars"][host]["ip"], address, "{host}");
        let node = nodes.iter().find(|node| node["name"] == host).unwrap();
        assert_eq!(node["ips"][0], address, "{host}");
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_listing_means_what_its_inventory_does() {
    let sandbox = Sandbox::empty();
    sandbox.write("hosts.ini", INVENTORY);
    for (file, address) in VARIABLE_FILES {
        sandbox.write(file, format!("ip: {address}\n"));
    }
    let listed = sandbox.program("env LC_ALL=C.UTF-8 ansible-inventory -i hosts.ini --list");
    sandbox.write("list.json", listed);
    let imported: Value = serde_saphyr::from_str(&sandbox.ok("import list.json")).unwrap();
    let nodes = imported["nodes"].as_array().unwrap();
    assert_eq!(nodes.len(), WINNERS.len());
    for (host, address) in WINNERS {
        let node = nodes.iter().find(|node| node["name"] == host).unwrap();
        assert_eq!(node["ips"][0], address, "{host}");
    }
}

#[test]
#[ignore = "runs real programs: run scripts/test"]
fn a_variable_file_applies_only_in_ansibles_spelling() {
    for (file, applies) in [
        ("group_vars/kube-master.yml", true),
        ("group_vars/kube_master.yml", false),
        ("group_vars/k8s-cluster.yml", false),
        ("group_vars/ETCD.yml", false),
        ("group_vars/etcd.YML", false),
        ("group_vars/All.yml", false),
        ("host_vars/Cp1.yml", true),
        ("host_vars/cp1.yml", false),
    ] {
        let sandbox = Sandbox::empty();
        sandbox.write(
            "hosts.ini",
            "[kube-master]\nCp1 ip=192.0.2.11\n[etcd]\nCp1\n",
        );
        sandbox.write(file, "kube_service_addresses: 10.3.0.0/16\n");
        let listed = sandbox.program("env LC_ALL=C.UTF-8 ansible-inventory -i hosts.ini --list");
        let run = sandbox.run("import hosts.ini").expect(0);
        assert_eq!(listed.contains("10.3.0.0/16"), applies, "{file}");
        assert_eq!(run.stdout.contains("10.3.0.0/16"), applies, "{file}");
        assert_eq!(run.stderr.contains(file), !applies, "{file}");
    }
}
