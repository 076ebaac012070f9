//! Plain `{{ variable }}` references. Anything that needs Jinja, a fact or a vault is unknown.

use std::cell::Cell;

use super::groups::{Host, Hosts};
use crate::error::Result;
use crate::formats::yaml::{Value, Yaml};
use crate::inventory::values::Parser;
use crate::location::{Located, Location};
use crate::wording::{is_plain, quoted};

/// Bounds the work for one variable, so references that loop or multiply end quickly.
const MAX_REFERENCES: usize = 200;
const MAX_VALUE_LENGTH: usize = 4096;
const MAX_ITEMS: usize = 10_000;
/// A value may be kept for every host, so it counts for more than looking into a group does.
const STEPS_FOR_A_VALUE: usize = 20;

/// A value that cannot be evaluated without running Ansible.
#[derive(Debug)]
pub struct Unknown {
    pub at: Location,
    /// Follows the variable's name in a sentence.
    pub why: String,
}

/// From Kubespray's role `kubespray_defaults`.
pub fn default_of(variable: &str) -> Option<&'static str> {
    Some(match variable {
        "cluster_name" => "cluster.local",
        "kube_service_addresses" => "10.233.0.0/18",
        "kube_service_addresses_ipv6" => "fd85:ee78:d8a6:8607::1000/116",
        "kube_apiserver_port" => "6443",
        // Unless there is an external balancer.
        "loadbalancer_apiserver_localhost" => "true",
        "ipv4_stack" => "true",
        "enable_dual_stack_networks" => "false",
        _ => return None,
    })
}

/// One host's variables, over the defaults of the playbooks.
pub struct Scope<'a> {
    pub hosts: &'a Hosts,
    pub host: &'a Host,
}

fn unknown(at: &Location, why: &str) -> Texts {
    let (at, why) = (at.clone(), why.to_owned());
    Err(Unknown { at, why })
}

/// How many more references may be followed.
type Budget = Cell<usize>;
pub type Text = Located<String>;
type Texts = Result<Vec<Text>, Unknown>;

pub fn parsed<T>(name: &str, text: &Text, parse: Parser<T>) -> Result<Located<T>> {
    let value = parse(text.value.trim()).map_err(|error| text.error(format!("{name}: {error}")))?;
    Ok(text.with(value))
}

impl Scope<'_> {
    /// For a variable without a default: a value that cannot be evaluated is an error.
    pub fn exact<T>(&self, name: &str, parse: Parser<T>) -> Result<Vec<Located<T>>> {
        let texts = self.texts(name).map_err(|Unknown { at, why }| {
            let cause = format!("{name} decides a certificate's names, but {why}");
            at.error(cause).help("write the value itself")
        })?;
        texts.iter().map(|text| parsed(name, text, parse)).collect()
    }

    pub fn is_set(&self, name: &str) -> bool {
        let variable = self.hosts.variable(self.host, name);
        variable.is_some_and(|variable| variable.value.value != Value::Null)
    }

    /// The text or texts at `name` or `name.key`; none if it is unset or empty.
    pub fn texts(&self, reference: &str) -> Texts {
        let path: Vec<&str> = reference.split('.').collect();
        let found = self.lookup(&path, &Cell::new(MAX_REFERENCES));
        let mut texts = found.transpose()?.unwrap_or_default();
        texts.retain(|text| !text.value.trim().is_empty());
        Ok(texts)
    }

    /// `None` if it is not defined.
    fn lookup(&self, path: &[&str], budget: &Budget) -> Option<Texts> {
        let own = |text: &str| Ok(vec![Located::new(text.to_owned(), self.host.at.clone())]);
        let (name, keys) = match path {
            ["inventory_hostname"] => return Some(own(&self.host.name)),
            ["inventory_hostname_short"] => return self.host.name.split('.').next().map(own),
            ["hostvars", host, rest @ ..] => {
                let host = match *host {
                    "inventory_hostname" => self.host,
                    name => self.hosts.host(name)?,
                };
                return Scope { host, ..*self }.lookup(rest, budget);
            }
            _ => path.split_first()?,
        };
        if let Some(variable) = self.hosts.variable(self.host, name) {
            return self.descend(&variable.value, keys, &variable.file, budget);
        }
        let default = default_of(name).filter(|_| keys.is_empty())?;
        Some(Ok(vec![Located::by_default(default.to_owned())]))
    }

    fn descend(&self, yaml: &Yaml, keys: &[&str], at: &Location, budget: &Budget) -> Option<Texts> {
        let at = &at.on_line(yaml.line);
        let unknown = |why| Some(unknown(at, why));
        let size = yaml.text().map_or(yaml.entries().len(), str::len);
        if !self.hosts.take_steps(STEPS_FOR_A_VALUE + size) {
            return unknown("takes too many steps to evaluate");
        }
        match (&yaml.value, keys) {
            (Value::Null, _) => Some(Ok(Vec::new())),
            (Value::Vault, _) => unknown("is a vault value"),
            (Value::Map(_), [key, rest @ ..]) => self.descend(yaml.get(key)?, rest, at, budget),
            (Value::Map(_), []) => unknown("is a mapping, where text is expected"),
            (Value::List(items), [index, rest @ ..]) => {
                self.descend(items.get(index.parse::<usize>().ok()?)?, rest, at, budget)
            }
            (Value::List(items), []) => {
                let mut all = Vec::new();
                for item in items.iter() {
                    match self.descend(item, &[], at, budget)? {
                        Ok(_) if all.len() > MAX_ITEMS => return unknown("has too many items"),
                        Ok(texts) => all.extend(texts),
                        unknown => return Some(unknown),
                    }
                }
                Some(Ok(all))
            }
            _ => self.render(yaml.text()?.trim(), keys, at, budget),
        }
    }

    fn render(&self, text: &str, keys: &[&str], at: &Location, budget: &Budget) -> Option<Texts> {
        let whole = || text.strip_prefix("{{")?.strip_suffix("}}");
        if let Some(expression) = whole().filter(|inside| !inside.contains("{{")) {
            return Some(self.evaluate(expression, keys, at, budget));
        }
        (keys.is_empty() || text.contains("{%")).then(|| self.interpolate(text, at, budget))
    }

    fn interpolate(&self, text: &str, at: &Location, budget: &Budget) -> Texts {
        if text.contains("{%") {
            return unknown(at, "is a template with a statement in it");
        }
        let (mut rendered, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once("{{") {
            let Some((expression, after)) = after.split_once("}}") else {
                return unknown(at, "has {{ without }}");
            };
            rendered += before;
            match &self.evaluate(expression, &[], at, budget)?[..] {
                [one] if rendered.len() < MAX_VALUE_LENGTH => rendered += &one.value,
                _ => return unknown(at, "refers to something other than a single short value"),
            }
            rest = after;
        }
        Ok(vec![Located::new(rendered + rest, at.clone())])
    }

    fn evaluate(&self, expression: &str, keys: &[&str], at: &Location, budget: &Budget) -> Texts {
        match budget.get() {
            0 => return unknown(at, "refers to itself, or to too many variables"),
            left => budget.set(left - 1),
        }
        let expression = expression.trim();
        if !is_plain(expression, "_.-[]'\"") {
            return unknown(at, "is a template that only Ansible can evaluate");
        }
        let mut path = Vec::new();
        for (index, part) in expression.split(['\'', '"']).enumerate() {
            match index % 2 {
                0 => path.extend(part.split(['.', '[', ']']).filter(|key| !key.is_empty())),
                _ => path.push(part),
            }
        }
        if let Some(texts) = self.lookup(&[&path, keys].concat(), budget) {
            return texts;
        }
        // The variable is there, and only lacks the key.
        if !keys.is_empty() && path.first().is_some_and(|name| self.is_set(name)) {
            return Ok(Vec::new());
        }
        let name = quoted(expression);
        let why = format!("refers to {name}, which the inventory does not set");
        unknown(at, &why)
    }
}
