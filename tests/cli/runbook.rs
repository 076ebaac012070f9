//! The commands that a runbook prints.

use crate::sandbox::{INVENTORY, Sandbox, assert_contains, rows};

pub fn runbook(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    rows(
        &sandbox.json(arguments)["runbook"],
        &["action", "component", "id", "nodes"],
    )
}

#[test]
fn each_change_to_etcds_members_gets_its_command() {
    let sandbox = Sandbox::issued(INVENTORY);
    let manual = |arguments: &str| {
        runbook(&sandbox, arguments)
            .into_iter()
            .filter(|step| step.starts_with("manual"))
            .collect::<Vec<_>>()
    };
    sandbox.edit("nodes.yaml", "192.0.2.12", "192.0.2.99");
    assert_eq!(manual("issue"), ["manual etcd-member-update"]);
    sandbox.edit(
        "nodes.yaml",
        "name: cp2,",
        "name: cp2, etcdState: existing,",
    );
    assert_eq!(manual("issue"), ["manual etcd-member-add"]);
    sandbox.edit(
        "nodes.yaml",
        "cp3, roles: [control-plane, etcd]",
        "cp3, roles: [worker]",
    );
    assert_eq!(
        manual("issue"),
        ["manual etcd-member-remove", "manual delete-file"]
    );
    assert_eq!(
        manual("revoke --node cp2"),
        ["manual etcd-member-remove", "manual rotate-everything"]
    );
    assert_eq!(manual("rotate --node cp2"), ["manual etcd-member-add"]);
    sandbox.edit("nodes.yaml", "  - {name: cp2", "# - {name: cp2");
    assert_eq!(manual("issue --prune"), ["manual etcd-member-remove"]);
}

#[test]
fn the_copy_command_leaves_etcd_its_keys() {
    let sandbox = Sandbox::issued(&format!("{INVENTORY}etcd: {{owner: etcd}}\n"));
    assert_contains(
        &sandbox.ok("rotate etcd-peer"),
        "Copy to cp1, cp2, cp3: kpki export NODE --dir pki | ssh root@NODE tar -x -C /\n",
    );
    assert_contains(
        &sandbox.ok("rotate --node w1"),
        "Copy to w1: rsync -ac --delay-updates --chown=root:root --keep-dirlinks pki/nodes/NODE/ root@NODE:/etc/kubernetes/\n",
    );
}
