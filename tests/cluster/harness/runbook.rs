//! The `runbook` of kpki's JSON, as a deployment tool would read it.

use serde::Deserialize;
use serde_json::Value;

use super::component::Component;

#[derive(Clone, Debug, Deserialize, PartialEq)]
#[serde(
    tag = "action",
    rename_all = "camelCase",
    rename_all_fields = "camelCase"
)]
pub enum Step {
    Copy {
        commands: Vec<String>,
    },
    Restart {
        component: Component,
        nodes: Vec<String>,
        one_at_a_time: bool,
    },
    Manual {
        id: String,
        commands: Vec<String>,
    },
}

impl Step {
    pub fn is(&self, manual_id: &str) -> bool {
        matches!(self, Self::Manual { id, .. } if id == manual_id)
    }
}

#[track_caller]
pub fn runbook(report: &Value) -> Vec<Step> {
    Vec::deserialize(&report["runbook"]).unwrap_or_else(|error| panic!("{error}: {report:#}"))
}
