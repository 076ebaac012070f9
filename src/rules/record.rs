//! How a family declares its rules, and how a check reports.

use super::cluster::Cluster;
use crate::catalog::{Tolerance, name_of};
use crate::finding::{Finding, Reissue, Repair, Rule, Severity};
use crate::place::{Fault, Place};

pub type Check = fn(&Cluster<'_>, &mut Report);

/// As `finding::rules!`, with each rule's check and any further arguments to it. `CHECKS` is in the order of `RULES`.
macro_rules! checked_rules {
    ($($name:ident = $id:literal, $severity:ident, check $check:ident $(($($argument:expr),+))? { $($fields:tt)* })+) => {
        $crate::finding::rules! { $($name = $id, $severity { $($fields)* })+ }

        pub static CHECKS: &[$crate::rules::record::Check] =
            &[$(|cluster, report| $check(cluster, report $($(, $argument)+)?)),+];
    };
}
pub(super) use checked_rules;

/// The findings of one rule. A check can raise no other.
pub struct Report {
    rule: &'static Rule,
    findings: Vec<Finding>,
}

impl Report {
    pub fn run(rule: &'static Rule, check: Check, cluster: &Cluster<'_>) -> Vec<Finding> {
        let findings = Vec::new();
        let mut report = Self { rule, findings };
        check(cluster, &mut report);
        for facts in cluster.facts().filter(|facts| !facts.distros.is_empty()) {
            let all = report.findings.iter_mut();
            let own = all.filter(|one| one.place.node.as_ref() == Some(&facts.name));
            for finding in own {
                let mut tolerances = facts.distros.iter().flat_map(|distro| &distro.tolerates);
                tolerances.any(|tolerance| tolerate(finding, tolerance));
            }
        }
        report.findings
    }

    pub fn add(&mut self, place: impl Into<Place>, problem: impl ToString) -> Raised<'_> {
        let finding = self.findings.push_mut(Finding::new(self.rule, "", problem));
        finding.place = place.into();
        Raised(finding)
    }

    /// A fault that is not fatal gives at most a warning.
    pub fn fault<C>(&mut self, fault: &Fault<C>, problem: impl ToString) -> Raised<'_> {
        let raised = self.add(fault.place.clone(), problem);
        match raised.0.severity {
            Severity::Error => raised.error_if(fault.is_fatal),
            _ => raised,
        }
    }

    /// Reports each fault for which `problem` has words.
    pub fn faults<'a, C: 'a>(
        &mut self,
        faults: impl IntoIterator<Item = &'a Fault<C>>,
        problem: impl Fn(&C) -> Option<String>,
    ) {
        for fault in faults {
            if let Some(problem) = problem(&fault.cause) {
                self.fault(fault, problem);
            }
        }
    }
}

/// Makes a finding milder if it is one that the node's distribution always causes.
fn tolerate(finding: &mut Finding, tolerance: &Tolerance) -> bool {
    let name = finding.place.file().map_or("", name_of);
    let is_meant = finding.rule.id == tolerance.finding
        && tolerance.severity.is_none_or(|own| own == finding.severity)
        && (tolerance.files.is_empty() || tolerance.files.iter().any(|one| one.matches(name)));
    if is_meant {
        finding.problem += &format!(" ({})", tolerance.because.trim_end_matches('.'));
        finding.severity = tolerance.to.unwrap_or(match finding.severity {
            Severity::Error => Severity::Warning,
            _ => Severity::Note,
        });
        if finding.severity == Severity::Note {
            finding.repair = Repair::Manual("Nothing needs to be done.".to_owned());
        }
    }
    is_meant
}

/// A finding that was just added.
pub struct Raised<'a>(&'a mut Finding);

impl Raised<'_> {
    /// An error where `is_certain`, else a warning.
    pub fn error_if(self, is_certain: bool) -> Self {
        self.0.severity = match is_certain {
            true => Severity::Error,
            false => Severity::Warning,
        };
        self
    }

    pub fn warning(self) -> Self {
        self.error_if(false)
    }

    pub fn repair(self, repair: Repair) -> Self {
        self.0.repair = repair;
        self
    }

    pub fn symptom(self, symptom: impl Into<String>) -> Self {
        self.0.symptom = Some(symptom.into());
        self
    }

    pub fn reissue(self, how: Reissue) -> Self {
        self.repair(Repair::Reissue(how))
    }

    pub fn fix(self, fix: impl Into<String>) -> Self {
        self.repair(Repair::Manual(fix.into()))
    }

    pub fn needed_by(self, reasons: impl IntoIterator<Item = impl ToString>) -> Self {
        self.0.needed_by = reasons.into_iter().map(|one| one.to_string()).collect();
        self
    }

    /// By the setting that uses the file.
    pub fn needed_by_setting(self) -> Self {
        let setting = self.0.place.setting.clone();
        self.needed_by(setting)
    }
}
