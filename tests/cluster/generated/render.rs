//! From settings to a command and its files. The real program and `verify` both get exactly this.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde_json::{Value, json};

use super::catalog::Kind;
use super::pki::{FOLDER, Pki};
use super::program::{Form, Id, Program, Setup};

/// Stands before a path in a document, for the text of that file.
const CONTENTS_OF: &str = "contents of ";

#[derive(Clone, Debug)]
pub struct Launch {
    pub id: Id,
    pub flags: Vec<String>,
    pub variables: Vec<(String, String)>,
    /// Configuration files, by path.
    pub documents: BTreeMap<String, Value>,
}

impl Launch {
    pub fn new(program: &Program, setup: &Setup) -> Self {
        let mut launch = Self {
            id: program.id,
            flags: Vec::new(),
            variables: Vec::new(),
            documents: BTreeMap::new(),
        };
        for (path, document) in &program.sound.documents {
            if setup
                .settings
                .values()
                .any(|value| path.starts_with(value) && value.starts_with(FOLDER))
            {
                launch.documents.insert(path.clone(), document.clone());
            }
        }
        for (name, value) in &setup.settings {
            launch.add(program, setup, name, value);
        }
        launch
    }

    fn add(&mut self, program: &Program, setup: &Setup, name: &str, value: &str) {
        let (catalog, setting) = (&program.catalog, program.catalog.settings.get(name));
        let key = setting.and_then(|setting| setting.key.as_deref());
        let is_in_config = setup.form == Form::File
            && catalog.config.as_deref() != Some(name)
            && (key.is_some() || catalog.config_replaces_flags);
        let inside = setting.and_then(|setting| setting.inside.as_ref());
        if let Some(file) = inside.or(catalog.config.as_ref().filter(|_| is_in_config)) {
            // Where the file's own setting is the faulty one, its keys go with it.
            if let Some(document) = setup
                .get(file)
                .and_then(|path| self.documents.get_mut(path))
            {
                let kind = setting.map(|setting| setting.kind).unwrap_or_default();
                *place(document, key.unwrap_or(name)) = typed(kind, value);
            }
        } else if setup.form == Form::Variables {
            self.variables
                .push((catalog.variable(name).unwrap(), value.to_owned()));
        } else {
            self.flags.push(format!("--{name}={value}"));
        }
    }

    /// Whether it names the path anywhere.
    pub fn names(&self, path: &str) -> bool {
        let values = self.variables.iter().map(|(_, value)| value);
        self.flags
            .iter()
            .chain(values)
            .any(|text| text.contains(path))
            || self
                .documents
                .values()
                .any(|document| document.to_string().contains(path))
    }

    pub fn document_files(&self, pki: &Pki) -> Vec<(String, Vec<u8>)> {
        let yaml = |document: &Value| {
            let mut document = document.clone();
            inline(&mut document, pki);
            serde_saphyr::to_string(&document).unwrap().into_bytes()
        };
        let documents = self.documents.iter();
        documents
            .map(|(path, document)| (path.clone(), yaml(document)))
            .collect()
    }

    /// The static pod or the unit that says to run this, and its path.
    pub fn description(&self) -> (String, Vec<u8>) {
        let name = self.id.name();
        let (path, text) = match self.id {
            Id::ApiServer | Id::ControllerManager => {
                (format!("{FOLDER}/manifests/{name}.yaml"), self.manifest())
            }
            Id::Etcd | Id::Kubelet => (format!("/etc/systemd/system/{name}.service"), self.unit()),
        };
        (path, text.into_bytes())
    }

    fn unit(&self) -> String {
        let variables = self.variables.iter();
        let environment = variables
            .map(|(name, value)| format!("Environment=\"{name}={value}\"\n"))
            .join("");
        let flags = self
            .flags
            .iter()
            .map(|flag| format!(" \\\n  {flag}"))
            .join("");
        format!(
            "[Service]\n{environment}ExecStart=/usr/bin/{}{flags}\n",
            self.id.name()
        )
    }

    fn manifest(&self) -> String {
        let name = self.id.name();
        let command: Vec<_> = [name]
            .into_iter()
            .chain(self.flags.iter().map(String::as_str))
            .collect();
        let pod = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"name": name, "namespace": "kube-system"},
            "spec": {
                "hostNetwork": true,
                "containers": [{
                    "name": name,
                    "image": format!("registry.example.test/{name}:v1.34.3"),
                    "command": command,
                    "volumeMounts": [{"name": "files", "mountPath": FOLDER}],
                }],
                "volumes": [{"name": "files", "hostPath": {"path": FOLDER}}],
            },
        });
        serde_saphyr::to_string(&pod).unwrap()
    }
}

/// The place of a catalog `key` in a document. In a list, that is the first item.
fn place<'a>(document: &'a mut Value, key: &str) -> &'a mut Value {
    key.split('.')
        .fold(document, |parent, part| match part.strip_suffix("[]") {
            Some(list) => &mut parent[list][0],
            None => &mut parent[part],
        })
}

fn typed(kind: Kind, value: &str) -> Value {
    match (kind, serde_json::from_str(value)) {
        (Kind::CipherSuites | Kind::AllowedNames, _) => value.split(',').collect(),
        (Kind::Inline, _) => format!("{CONTENTS_OF}{value}").into(),
        (_, Ok(plain)) => plain,
        (_, Err(_)) => value.into(),
    }
}

/// A missing file leaves its path there, which is how people get such a key wrong.
fn inline(value: &mut Value, pki: &Pki) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| inline(item, pki)),
        Value::Object(keys) => keys.values_mut().for_each(|item| inline(item, pki)),
        Value::String(text) => {
            if let Some(path) = text.strip_prefix(CONTENTS_OF) {
                let content = pki.files.get(path).map_or(path.as_bytes(), Vec::as_slice);
                *text = String::from_utf8_lossy(content).into_owned();
            }
        }
        _ => {}
    }
}
