//! What a fault is about: a file or a setting on a node, and the setting that uses that file.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::location::Location;
use crate::wording::shown;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Place {
    pub node: Option<Arc<str>>,
    /// Its name in a sentence: `apiserver.crt`, `the CA in kubelet.conf`, `ETCD_CERT_FILE`.
    pub label: String,
    pub at: Option<Location>,
    /// The file at fault, where `at` is only the line that names it.
    pub about: Option<PathBuf>,
    pub setting: Option<SettingRef>,
}

impl Place {
    pub fn new(node: &Arc<str>, label: impl Into<String>, at: Location) -> Self {
        Self {
            node: Some(Arc::clone(node)),
            label: label.into(),
            at: Some(at),
            ..Self::default()
        }
    }

    pub fn without_node(label: impl ToString, at: impl Into<Option<Location>>) -> Self {
        Self {
            label: label.to_string(),
            at: at.into(),
            ..Self::default()
        }
    }

    /// The setting itself.
    pub fn of_setting(node: &Arc<str>, setting: SettingRef) -> Self {
        Self::new(node, &*setting.name, setting.at.clone()).used_by(setting)
    }

    pub fn used_by(mut self, setting: impl Into<Option<SettingRef>>) -> Self {
        self.setting = setting.into();
        self
    }

    /// Whether it is the setting itself or data written in it, and not a file that the setting names.
    pub fn is_at_setting(&self) -> bool {
        self.setting
            .iter()
            .any(|own| self.at.as_ref() == Some(&own.at))
    }

    /// The same, but data inside a kubeconfig goes by the kubeconfig's name.
    pub fn containing_file(&self) -> Self {
        let mut file = self.clone();
        if let Some(setting) = self.setting.as_ref().filter(|_| self.is_at_setting()) {
            file.label = setting.file_name();
        }
        file
    }

    /// The file at fault.
    pub fn file(&self) -> Option<&Path> {
        self.files().next()
    }

    /// The file at fault, and the file that names it.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        let named_in = self.at.as_ref().map(|at| &*at.file);
        self.about.as_deref().into_iter().chain(named_in)
    }
}

/// `ca.crt on cp1`.
impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.node {
            Some(node) => write!(f, "{} on {node}", self.label),
            None => f.write_str(&self.label),
        }
    }
}

/// A flag, a variable, or a key in a configuration file or kubeconfig.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SettingRef {
    /// As it is written: `--cert-file`, `ETCD_CERT_FILE`, `client-certificate`.
    pub name: Cow<'static, str>,
    /// `None` in a kubeconfig, and for what a unit itself reads.
    pub program: Option<&'static str>,
    pub at: Location,
    /// The distribution whose layout stands in for a configuration that was not found, or the program whose
    /// default it is.
    pub implied_by: Option<&'static str>,
}

impl SettingRef {
    pub fn new(name: impl Into<Cow<'static, str>>, at: Location) -> Self {
        Self {
            name: name.into(),
            program: None,
            at,
            implied_by: None,
        }
    }

    /// The name of the file that it is written in.
    pub fn file_name(&self) -> String {
        let name = self.at.file.file_name().unwrap_or_default();
        shown(&name.to_string_lossy())
    }
}

impl fmt::Display for SettingRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.program, self.implied_by) {
            (Some(program), Some(distro)) if program == distro => {
                write!(f, "the default for {} of {program}", self.name)
            }
            (Some(program), Some(distro)) => {
                write!(f, "{} of {program} (the default of {distro})", self.name)
            }
            (Some(program), None) => write!(f, "{} of {program}", self.name),
            (None, _) => write!(f, "{} in {}", self.name, self.file_name()),
        }
    }
}

/// Typed evidence, which a rule turns into a finding.
#[derive(Debug, Clone)]
pub struct Fault<C> {
    pub place: Place,
    pub cause: C,
    /// Whether something is sure to fail because of it. If not, its finding is at most a warning.
    pub is_fatal: bool,
}

impl<C> Fault<C> {
    pub fn new(place: impl Into<Place>, cause: C) -> Self {
        Self {
            place: place.into(),
            cause,
            is_fatal: true,
        }
    }

    pub fn fatal_if(self, is_fatal: bool) -> Self {
        Self { is_fatal, ..self }
    }
}
