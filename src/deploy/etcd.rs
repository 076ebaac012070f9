//! etcd's members and its quorum, asked from the members' own nodes through etcd's HTTP gateway.

use serde_json::{Value, json};

use super::node::{Node, Stop};
use crate::address::{Endpoint, Url};
use crate::catalog::ProgramId;
use crate::inventory::Inventory;
use crate::kube::{items, text};
use crate::principal::{NodeName, Role};
use crate::supervisor::{Answer, Request};
use crate::wording::{listed, shown};

pub struct Etcd<'a, 'g> {
    pub inventory: &'a Inventory,
    /// The control plane and the members.
    pub nodes: &'a mut [Node<'g>],
}

struct Member {
    /// A number, which the gateway writes as a string.
    id: String,
    /// Empty until it has started.
    name: String,
    peer_urls: Vec<String>,
    client_url: Option<String>,
    is_learner: bool,
}

impl Member {
    fn read(member: &Value) -> Self {
        let urls = |key: &str| items(&member[key]).map(|url| text(url).to_owned());
        Self {
            id: text(&member["ID"]).to_owned(),
            name: text(&member["name"]).to_owned(),
            peer_urls: urls("peerURLs").collect(),
            // At a loopback address, the member on the node that asks would answer.
            client_url: urls("clientURLs")
                .find(|url| Url::parse(url).is_some_and(|url| !Url::is_loopback(&url.host))),
            is_learner: member["isLearner"] == true,
        }
    }
}

impl Etcd<'_, '_> {
    /// Whether etcd goes on working while the member on this node restarts. A cluster of one or two members never
    /// does, so there it is enough that the other is healthy.
    pub fn check_quorum(&mut self, node: &NodeName) -> Result<(), Stop> {
        let mut voters = self.members().unwrap_or_else(|_| self.listed_members());
        voters.retain(|member| !member.is_learner);
        let count = voters.len();
        voters.retain(|member| !self.is_on(member, node));
        let others = voters.len();
        voters.retain(|member| !self.is_healthy(member));
        if others - voters.len() >= (count / 2 + 1).min(others) {
            return Ok(());
        }
        let name = |member: &Member| {
            shown(
                Some(&member.name)
                    .filter(|name| !name.is_empty())
                    .unwrap_or(&member.id),
            )
        };
        Err(Stop::Failed(format!(
            "etcd was not restarted, because it would lose its quorum: of its {count} members, these are not healthy: {}",
            listed(voters.iter().map(name))
        )))
    }

    /// As a learner, so that a member which cannot start costs no quorum.
    pub fn add(&mut self, peer: &Endpoint) -> Result<(), Stop> {
        match self.member_at(peer)? {
            Some(_) => Ok(()),
            None => self
                .call("add", &json!({"peerURLs": [peer.url()], "isLearner": true}))
                .map(drop),
        }
    }

    /// etcd refuses until the learner has caught up.
    pub fn promote(&mut self, peer: &Endpoint) -> Result<(), Stop> {
        match self.member_at(peer)?.filter(|member| member.is_learner) {
            Some(learner) => self.call("promote", &json!({"ID": learner.id})).map(drop),
            None => Ok(()),
        }
    }

    fn member_at(&mut self, peer: &Endpoint) -> Result<Option<Member>, Stop> {
        Ok(self
            .members()?
            .into_iter()
            .find(|member| member.peer_urls.contains(&peer.url())))
    }

    pub fn update(&mut self, node: &NodeName, peer: &Endpoint) -> Result<(), Stop> {
        let members = self.members()?;
        let member = members.iter().find(|member| self.is_on(member, node));
        let member = member.ok_or_else(|| {
            Stop::Waiting(format!(
                "etcd has no member called {node}, so give it its new peer address yourself"
            ))
        })?;
        self.call(
            "update",
            &json!({"ID": member.id, "peerURLs": [peer.url()]}),
        )
        .map(drop)
    }

    /// Returns whether etcd now has no member that could be this node's. One that never started has no name.
    pub fn remove(&mut self, node: &str) -> Result<bool, Stop> {
        let members = self.members()?;
        if let Some(member) = members.iter().find(|member| member.name == node) {
            return self.call("remove", &json!({"ID": member.id})).map(|_| true);
        }
        let is_listed = |member: &Member| {
            self.inventory
                .with_role(Role::Etcd)
                .any(|own| self.is_on(member, &own.name))
        };
        Ok(members.iter().all(is_listed))
    }

    fn is_on(&self, member: &Member, name: &NodeName) -> bool {
        let node = self
            .inventory
            .with_role(Role::Etcd)
            .find(|node| node.name == *name);
        let url = node.map(|node| node.endpoint(self.inventory.etcd.peer_port).url());
        member.name == name.as_str() || url.is_some_and(|url| member.peer_urls.contains(&url))
    }

    fn is_healthy(&mut self, member: &Member) -> bool {
        let listed = self
            .inventory
            .with_role(Role::Etcd)
            .find(|node| self.is_on(member, &node.name));
        let listed = listed.map(|node| node.endpoint(self.inventory.etcd.client_port).url());
        let Some(url) = member
            .client_url
            .clone()
            .or(listed)
            .map(|url| url + "/health")
        else {
            return false;
        };
        // A node whose own certificates have expired gets no answer from a healthy member.
        (0..self.nodes.len()).any(|index| {
            self.ask(index, Some(&url), "", None)
                .is_some_and(|it| it.status == 200)
        })
    }

    fn members(&mut self) -> Result<Vec<Member>, Stop> {
        let members =
            Vec::from_iter(items(&self.call("list", &json!({}))?["members"]).map(Member::read));
        Some(members)
            .filter(|all| !all.is_empty())
            .ok_or_else(|| Stop::Failed("etcd lists no members".to_owned()))
    }

    /// For an etcd whose gateway is off.
    fn listed_members(&self) -> Vec<Member> {
        let member = |node: &crate::inventory::Node| Member {
            id: String::new(),
            name: node.name.to_string(),
            peer_urls: Vec::new(),
            client_url: None,
            is_learner: false,
        };
        self.inventory.with_role(Role::Etcd).map(member).collect()
    }

    /// On the first member that does it.
    fn call(&mut self, verb: &str, body: &Value) -> Result<Value, Stop> {
        let (path, body) = (format!("/v3/cluster/member/{verb}"), body.to_string());
        let mut why = "no member answers".to_owned();
        for index in 0..self.nodes.len() {
            let Some(answer) = self.ask(index, None, &path, Some(&body)) else {
                continue;
            };
            match serde_json::from_str::<Value>(&answer.body) {
                Ok(value) if answer.status == 200 => return Ok(value),
                Ok(value) => why = shown(text(&value["message"])),
                Err(_) => why = format!("its gateway gives status {}", answer.status),
            }
        }
        Err(Stop::Failed(format!(
            "etcd's `member {verb}` failed: {why}"
        )))
    }

    /// From one node, at `url` or else at `path` of its own member.
    fn ask(
        &mut self,
        index: usize,
        url: Option<&str>,
        path: &str,
        body: Option<&str>,
    ) -> Option<Answer> {
        let node = Some(&mut self.nodes[index])
            .filter(|node| !matches!(node.stop, Some(Stop::Unreachable(_))))?;
        let (service, check) = (
            node.service(&ProgramId::ETCD)?,
            node.check_of(&ProgramId::ETCD),
        );
        let own = check.url(service)?.replace("/health", path);
        let credentials = &check.credentials(service);
        let request = Request {
            pin: None,
            url: url.unwrap_or(&own),
            body,
            ca: None,
            credentials,
        };
        request.send(node.session().ok()?).ok()
    }
}
