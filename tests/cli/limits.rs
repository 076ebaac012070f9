//! Past a limit the refusal is quick and clear, within a cap on memory.

use crate::foreign::Foreign;
use crate::sandbox::{INVENTORY, Run, Sandbox, assert_contains};

/// With 1 GiB of data at most, where the system can enforce that.
fn capped(sandbox: &Sandbox, arguments: &str) -> Run {
    sandbox.shell(&format!(
        "ulimit -d 1048576 2>/dev/null; RAYON_NUM_THREADS=2 $KPKI {arguments}"
    ))
}

#[test]
fn an_inventory_past_a_limit_is_refused() {
    let sandbox = Sandbox::empty();
    let bomb: String = (1..40)
        .map(|level| format!("x-{level}: &a{level} [*a{0}, *a{0}]\n", level - 1))
        .collect();
    let sans: String = (0..1001)
        .map(|number| format!("n{number}.test, "))
        .collect();
    let doubling: String = (1..40)
        .map(|level| format!("v{level}={{{{ v{0} }}}}{{{{ v{0} }}}}\n", level - 1))
        .collect();
    let cases = [
        (
            format!("x-0: &a0 [x, x]\n{bomb}"),
            "aliases expand past the limit of 5000000 values",
        ),
        (
            format!("nodes: {}{}", "[".repeat(100), "]".repeat(100)),
            "nested past the limit of 64 levels",
        ),
        (
            INVENTORY.replace("name: prod", &format!("extraSANs: [{sans}]")),
            "more than the limit of 1000 names or addresses",
        ),
        (
            "[kube_node]\nw[0:99999][0:99999]\n".to_owned(),
            "expands past the limit of 100000 hosts",
        ),
        (
            "[kube_node]\na[1:60000]\nb[1:60000]\n".to_owned(),
            "more than the limit of 100000 hosts",
        ),
        (
            "[a:children]\nb\n[b:children]\na\n".to_owned(),
            "a group is its own child",
        ),
        (
            format!(
                "[kube_control_plane]\ncp1 ip=192.0.2.1\n[all:vars]\nv0=x\n{doubling}kube_vip_address={{{{ v39 }}}}\n"
            ),
            "too many variables",
        ),
    ];
    for (text, message) in cases {
        sandbox.write("big", text);
        assert_contains(&capped(&sandbox, "import big").expect(2).stderr, message);
    }
    assert_contains(
        &capped(&sandbox, "import /dev/zero").expect(2).stderr,
        "larger than the limit of 256 MiB",
    );
    assert_contains(
        &capped(&sandbox, "inspect /dev/zero").expect(2).stderr,
        "larger than the limit of 4 MiB",
    );
}

#[test]
fn strange_files_in_a_verified_folder_neither_hang_nor_exhaust_memory() {
    let cluster = Foreign::new();
    for file in [
        "apiserver.crt",
        "sa.pub",
        "etcd/peer.crt",
        "etcd/server.crt",
    ] {
        cluster.remove(&format!("cp1/pki/{file}"));
    }
    cluster
        .shell("mkfifo cp1/pki/apiserver.crt cp1/stray.conf")
        .expect(0);
    cluster.link("cp1/pki/sa.pub", "sa.pub");
    cluster.link("cp1/pki/etcd/peer.crt", "/dev/zero");
    cluster.link("cp1/pki/again", "..");
    std::fs::File::create(cluster.path("cp1/pki/etcd/server.crt"))
        .unwrap()
        .set_len(8 << 30)
        .unwrap();
    let text = capped(&cluster, "verify cp1").expect(1).stdout;
    for part in [
        "it is a FIFO, socket or device",
        "it is a loop of links",
        "it is larger than the limit of 4 MiB",
        "/etc/kubernetes/pki/etcd/peer.crt on cp1 lies outside",
    ] {
        assert_contains(&text, part);
    }
    capped(&cluster, "status cp1").expect(0);
    assert_contains(
        &capped(&cluster, "verify cp1/stray.conf").expect(1).stdout,
        "it is a FIFO",
    );
}
