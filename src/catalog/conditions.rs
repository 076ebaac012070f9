//! What a program demands of its settings, and when.

use std::str::FromStr;

use serde::Deserialize;

use super::files::Pattern;
use super::id::ProgramId;
use super::release::Release;
use crate::error::{Error, Result};
use crate::location::Located;
use crate::macros::deserialize_from_text;

/// `[PROGRAM:]SETTING[=VALUE]`.
#[derive(Debug)]
pub struct Condition {
    /// `None` for the program that the condition is written for.
    pub program: Option<ProgramId>,
    pub setting: String,
    /// Without one, the setting only has to be written.
    pub value: Option<Pattern>,
}
deserialize_from_text!(Condition);

pub type Conditions = Vec<Located<Condition>>;

impl FromStr for Condition {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (name, value) = text.split_once('=').unzip();
        let name = name.unwrap_or(text);
        let (program, setting) = name.split_once(':').unzip();
        Ok(Self {
            program: program.map(str::parse).transpose()?,
            setting: setting.unwrap_or(name).to_owned(),
            value: value.map(Pattern::from),
        })
    }
}

/// `PROGRAM:SETTING`, or `PROGRAM:*` for a list of whole flags.
#[derive(Debug)]
pub struct Destination {
    pub program: ProgramId,
    pub setting: Option<String>,
}
deserialize_from_text!(Destination);

impl FromStr for Destination {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || Error::new("expected PROGRAM:SETTING or PROGRAM:*");
        let (program, setting) = text.split_once(':').ok_or_else(malformed)?;
        Ok(Self {
            program: program.parse()?,
            setting: (setting != "*").then(|| setting.to_owned()),
        })
    }
}

/// A setting whose absence is a finding.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Expectation {
    pub setting: String,
    #[serde(default)]
    pub when: Conditions,
    #[serde(default)]
    pub unless: Conditions,
    /// What happens without it.
    pub otherwise: String,
    /// Without this, the setting is to be added.
    pub fix: Option<String>,
    #[serde(default)]
    pub fatal: bool,
    pub since: Option<Release>,
}

/// A value, or a combination of settings, that is a finding.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Refusal {
    pub setting: String,
    /// Without this, any value that is written counts.
    pub is: Option<Pattern>,
    #[serde(default)]
    pub when: Conditions,
    #[serde(default)]
    pub unless: Conditions,
    pub because: String,
    /// Without this, the setting is to be removed.
    pub fix: Option<String>,
    /// Whether the program runs with it, and lets others in.
    #[serde(default)]
    pub opens: bool,
    #[serde(default)]
    pub fatal: bool,
    pub since: Option<Release>,
}
