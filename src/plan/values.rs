//! What each placeholder of a profile stands for.

use std::borrow::Cow;
use std::net::Ipv4Addr;

use itertools::Itertools;

use super::{Plan, Recipient};
use crate::address::Endpoint;
use crate::inventory::{EtcdState, Node};
use crate::principal::Role;
use crate::profile::Placeholder;

impl Recipient<'_> {
    /// `None` where it makes no sense, such as a node's address for a user.
    pub(super) fn value(&self, placeholder: Placeholder) -> Option<Cow<'_, str>> {
        let (plan, node) = (self.plan, self.node);
        let (cluster, etcd) = (&plan.inventory.cluster, &plan.inventory.etcd);
        let cidrs = cluster.service_cidrs.iter();
        let member = || node.filter(|node| node.has(Role::Etcd));
        Some(match placeholder {
            Placeholder::Dir => cluster.install_dir.as_str().into(),
            Placeholder::Cluster => cluster.name.value.as_str().into(),
            Placeholder::Node => node?.name.as_str().into(),
            Placeholder::NodeIp => node?.ips.first()?.value.to_string().into(),
            Placeholder::NodeIps => plan.kubelet_addresses(node?)?.into(),
            Placeholder::User => self.user_name()?.into(),
            Placeholder::ApiPort => cluster.api_port.to_string().into(),
            Placeholder::ApiUrl => cluster.endpoint.value.url().into(),
            Placeholder::ServiceCidrs => cidrs.map(|cidr| cidr.value).join(",").into(),
            Placeholder::DnsDomain => cluster.dns_domain.value.as_str().into(),
            Placeholder::EtcdEndpoints => plan.etcd_endpoints().into(),
            Placeholder::EtcdClientUrl => member()?.endpoint(etcd.client_port).url().into(),
            Placeholder::EtcdListenClientUrls => {
                let own = member()?.endpoint(etcd.client_port);
                urls([own, plan.etcd_on_loopback()].iter().dedup()).into()
            }
            Placeholder::EtcdPeerUrl => member()?.endpoint(etcd.peer_port).url().into(),
            Placeholder::EtcdInitialCluster => plan.initial_cluster(member()?).into(),
            Placeholder::EtcdState => member()?.etcd_state.as_str().into(),
            Placeholder::ExternalEtcdCa => {
                etcd.external.as_ref()?.ca_file.as_ref()?.as_str().into()
            }
            Placeholder::ExternalEtcdCert => {
                etcd.external.as_ref()?.cert_file.as_ref()?.as_str().into()
            }
            Placeholder::ExternalEtcdKey => {
                etcd.external.as_ref()?.key_file.as_ref()?.as_str().into()
            }
        })
    }
}

impl Plan<'_> {
    /// The first address, and in a dual-stack cluster the first of the other family.
    fn kubelet_addresses(&self, node: &Node) -> Option<String> {
        let first = node.ips.first()?.value;
        let is_dual_stack = self.inventory.cluster.service_cidrs.len() > 1;
        let mut ips = node.ips.iter().map(|ip| ip.value);
        let other = ips.find(|ip| is_dual_stack && ip.is_ipv4() != first.is_ipv4());
        Some([first].into_iter().chain(other).join(","))
    }

    fn etcd_endpoints(&self) -> String {
        let (etcd, members) = (&self.inventory.etcd, &self.etcd_members);
        let client_url = |member: &&Node| member.endpoint(etcd.client_port).url();
        match &etcd.external {
            Some(external) => external.endpoints.iter().join(","),
            None if members.is_empty() => self.etcd_on_loopback().url(),
            None => members.iter().map(client_url).join(","),
        }
    }

    fn etcd_on_loopback(&self) -> Endpoint {
        Endpoint::of_ip(Ipv4Addr::LOCALHOST.into(), self.inventory.etcd.client_port)
    }

    /// etcd needs exactly the current members. For a member that joins, that is the initial members,
    /// those that joined before it, and itself.
    fn initial_cluster(&self, own: &Node) -> String {
        let (members, port) = (&self.etcd_members, self.inventory.etcd.peer_port);
        let own_position = members.iter().position(|member| member.name == own.name);
        let is_listed = |(position, member): &(usize, &&Node)| {
            member.etcd_state == EtcdState::New
                || own.etcd_state == EtcdState::Existing && Some(*position) <= own_position
        };
        let entry = |member: &Node| format!("{}={}", member.name, member.endpoint(port).url());
        let listed = members.iter().enumerate().filter(is_listed);
        listed.map(|(_, member)| entry(member)).join(",")
    }
}

fn urls<'a>(endpoints: impl IntoIterator<Item = &'a Endpoint>) -> String {
    endpoints.into_iter().map(Endpoint::url).join(",")
}
