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
        nodes: Vec<String>,
    },
    Restart {
        component: Component,
        nodes: Vec<String>,
        one_at_a_time: bool,
    },
    Manual {
        id: String,
        text: String,
    },
}

#[track_caller]
pub fn runbook(report: &Value) -> Vec<Step> {
    Vec::deserialize(&report["runbook"]).unwrap_or_else(|error| panic!("{error}: {report:#}"))
}
