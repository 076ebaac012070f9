//! Whether the host that answers is the node that it should be, and can take its files.

use std::net::{IpAddr, Ipv6Addr};

use ipnet::IpNet;
use itertools::Itertools;

use super::TIMEOUT;
use crate::deploy::goal::{Goal, NodeGoal};
use crate::identity::CaName;
use crate::inventory::Node;
use crate::ssh::{Failure, Session};
use crate::wording::{is_number, listed, quoted, shown};
use crate::x509::{Certificate, Material};

const TOOLS: &str = "curl sha256sum stat sed grep";

/// Why the host must get none of the node's files, if there is a reason.
pub fn objection(
    session: &mut Session,
    goal: &Goal<'_>,
    own: &NodeGoal,
) -> Result<Option<String>, Failure> {
    let owners = own
        .files
        .iter()
        .map(|file| &file.owner)
        .filter(|owner| !is_number(owner));
    let (owners, dir) = (owners.unique().join(" "), goal.dir());
    let script = format!(
        r#"read -r name </proc/sys/kernel/hostname; printf 'name %s\n' "$name"
echo "user $(id -u)"
for tool in {TOOLS}; do command -v $tool >/dev/null || echo "tool $tool"; done
[ "$(command -v printf)" = printf ] || echo 'tool a shell with printf built in'
for owner in {owners}; do id -u $owner >/dev/null 2>&1 || echo "account $owner"; done
sed 's/^ */ipv4 /' /proc/net/fib_trie
[ ! -e /proc/net/if_inet6 ] || sed 's/^/ipv6 /' /proc/net/if_inet6
[ ! -f {dir}/pki/ca.crt ] || sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/s/^/ca /p' {dir}/pki/ca.crt"#
    );
    let text = session.text(&script, TIMEOUT)?;
    let facts = text
        .lines()
        .filter_map(|line| line.split_once(' '))
        .into_group_map();
    let all = |kind: &str| facts.get(kind).map_or(&[][..], Vec::as_slice);
    let name = all("name").concat().to_lowercase();
    let cas = Material::read(all("ca").join("\n").as_bytes()).certificates();
    let objections = [
        wrong_node(goal, &own.node, &name, &addresses(all("ipv4"), all("ipv6"))),
        wrong_cluster(goal, &cas),
        (all("user") != ["0"]).then(|| {
            "gives a shell that is not root's: set ssh.sudo, or log in as root".to_owned()
        }),
        all("tool")
            .first()
            .map(|tool| format!("lacks {}", shown(tool))),
        all("account")
            .first()
            .map(|account| format!("has no account {} for etcd.owner", quoted(account))),
    ];
    Ok(objections.into_iter().flatten().next())
}

/// A host name alone proves little, since two clusters often use the same ones.
fn wrong_node(goal: &Goal<'_>, node: &Node, name: &str, addresses: &[IpNet]) -> Option<String> {
    let has_name = |node: &Node| {
        let names = node.hostnames.iter().map(|san| san.value.to_string());
        names.chain([node.name.to_string()]).any(|own| {
            own == name
                || own.split('.').next() == Some(name)
                || name.split('.').next() == Some(&own)
        })
    };
    let ips = || node.ips.iter().map(|ip| ip.value);
    let is_not = |why: String| {
        Some(format!(
            "is not {}: {why}. Check the node's `ssh` and `ips` in the inventory",
            node.name
        ))
    };
    let other = || goal.inventory.nodes.iter().find(|other| has_name(other));
    if !node.ips.is_empty() && !ips().any(|ip| addresses.iter().any(|own| own.contains(&ip))) {
        is_not(format!(
            "it is called {}, and does not have the address {}",
            quoted(name),
            listed(ips())
        ))
    } else if has_name(node) {
        None
    } else if let Some(other) = other() {
        is_not(format!("it has the host name of {}", other.name))
    } else if node.ips.is_empty() {
        is_not(format!(
            "it is called {}, which is not among the node's hostnames",
            quoted(name)
        ))
    } else {
        None
    }
}

fn wrong_cluster(goal: &Goal<'_>, cas: &[Certificate]) -> Option<String> {
    let mut known = goal.authorities.ca(&CaName::CLUSTER).ok()?.history();
    let is_ours = known.any(|own| cas.iter().any(|ca| ca.public_key() == own.public_key()));
    let foreign = cas.first().filter(|_| !is_ours)?.quoted_subject();
    let dir = goal.dir();
    Some(format!(
        "belongs to another cluster: its {dir}/pki/ca.crt is a CA {foreign} that this store never had. To deploy to it anyway, delete that file"
    ))
}

/// In /proc/net/fib_trie each address of the host is followed by `/LENGTH host LOCAL`.
pub(super) fn addresses(fib_trie: &[&str], if_inet6: &[&str]) -> Vec<IpNet> {
    let (mut all, mut last) = (Vec::new(), None);
    for line in fib_trie {
        match line.split_whitespace().collect_vec()[..] {
            [.., "|--", address] => last = Some(address),
            [.., length, "host", "LOCAL"] => {
                all.extend(last.and_then(|ip| [ip, length].concat().parse::<IpNet>().ok()))
            }
            _ => {}
        }
    }
    let bits = if_inet6
        .iter()
        .filter_map(|line| u128::from_str_radix(line.split(' ').next()?, 16).ok());
    all.extend(bits.map(|bits| IpNet::from(IpAddr::from(Ipv6Addr::from_bits(bits)))));
    all
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_hosts_own_addresses_are_read() {
        let fib_trie = [
            "|-- 192.0.2.0",
            "/24 link UNICAST",
            "|-- 192.0.2.11",
            "/32 host LOCAL",
            "|-- 192.0.2.255",
            "/32 link BROADCAST",
        ];
        let read = super::addresses(
            &fib_trie,
            &["20010db8000000000000000000000011 02 40 00 80 eth0"],
        );
        assert_eq!(format!("{read:?}"), "[192.0.2.11/32, 2001:db8::11/128]");
    }
}
