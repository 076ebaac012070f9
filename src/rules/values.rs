//! The values of settings: those that a program refuses, those that open it up, and those that must agree.

use super::agreement::differs;
use super::cluster::Cluster;
use super::record::{Report, checked_rules};
use super::requirements::{applies, since};
use super::settings::CIPHERS_UNUSABLE;
use crate::catalog::{Refusal, SettingSpec};
use crate::finding::{Repair, cis, log};
use crate::scan::{Config, FlagFault, ReadFault, Setting, Via};
use crate::wording::{listed, nearest, quoted};

checked_rules! {
    SETTING_INVALID = "setting-invalid", Error, check invalid {
        cause: "A setting has a value that its program does not know, or quotes that no shell takes off, or is a flag that this release has removed.",
        symptom: "the program exits at start",
        fix: "Correct the value.",
        logs: &[
            log("unexpected TLS cipher suite"),
            log("Cipher suite … not supported or doesn't exist"),
            log("unknown tls version"),
            log("unknown flag: {setting}"),
            log("failed to parse kubelet flag"),
            log("flag provided but not defined: {setting}"),
        ],
        hides: &[&CIPHERS_UNUSABLE],
    }
    SETTING_UNSAFE = "setting-unsafe", Error, check refusals(true) {
        cause: "A setting lets strangers in, or gives a node more rights than it needs. Where it is only the program's default, or the risk is smaller, this is a warning.",
        symptom: "the cluster works, and others can use it or read from it",
        fix: "Turn that access off.",
        cis: &[cis::NODE_RESTRICTION, cis::ETCD_AUTO_TLS, cis::ETCD_PEER_AUTO_TLS, cis::KUBELET_ANONYMOUS, cis::KUBELET_ALWAYS_ALLOW, cis::KUBELET_READ_ONLY],
    }
    SETTING_DIFFERS = "setting-differs", Error, check differs {
        cause: "API servers or etcd members differ in a setting that they must share. Unless they are sure to refuse each other's work, this is a warning.",
        symptom: "requests fail or succeed depending on which server answers",
        fix: "Give all of them the same value.",
        logs: &[log("no matching prefix found")],
    }
}

fn invalid(cluster: &Cluster<'_>, report: &mut Report) {
    for fault in cluster.read_faults() {
        let (problem, right) = match fault.cause {
            ReadFault::Flag(cause) => {
                let (problem, fix) = describe(cause);
                report.fault(fault, problem).fix(fix);
                continue;
            }
            ReadFault::WrongType(right) => ("has a value of the wrong type", right),
            ReadFault::MalformedKey => (
                "is not base64 of a key of 16, 24 or 32 bytes",
                "the key that the data was encrypted with, in base64",
            ),
            ReadFault::MalformedPair => (
                "does not name two files",
                "CERTIFICATE,KEY or CERTIFICATE,KEY:NAMES",
            ),
            _ => continue,
        };
        report
            .fault(fault, problem)
            .repair(Repair::set_value(right));
    }
    for config in cluster.configs() {
        let settings = config.program.settings.iter();
        for (name, spec) in settings.filter(|(_, spec)| spec.switch || spec.one_of.is_some()) {
            for setting in config.each(name).filter(|one| !one.is_unexpanded()) {
                if let Some((value, right)) = unknown_value(setting, spec) {
                    let problem = format!(
                        "has the value {}, which {} does not know",
                        quoted(value),
                        config.program
                    );
                    report
                        .add(config.place(setting), problem)
                        .repair(Repair::SetValue(right.into()));
                }
            }
        }
        removed_flags(config, report);
    }
}

/// The problem and its fix.
fn describe(fault: FlagFault) -> (&'static str, &'static str) {
    match fault {
        FlagFault::Quoted => (
            "is in quotes, which no shell takes off here, so they are part of the value",
            "Remove the quotes.",
        ),
        FlagFault::SwitchWithArgument => (
            "is followed by a separate value, which a boolean flag does not take",
            "Put an equals sign before the value.",
        ),
        FlagFault::OneArgument => (
            "and its value are one argument, with a space between them",
            "Replace the space with an equals sign.",
        ),
        FlagFault::OneDash => ("is written with one dash", "Write it with two dashes."),
        FlagFault::Underscore => ("is written with underscores", "Write it with dashes."),
        FlagFault::StrayArgument => (
            "is followed by an argument that belongs to no flag",
            "Remove that argument, or join it to the list with a comma and no space.",
        ),
    }
}

/// The first item that is not known, and a description of what would be.
fn unknown_value<'a>(setting: &'a Setting, spec: &SettingSpec) -> Option<(&'a str, String)> {
    let Some(known) = &spec.one_of else {
        return setting
            .switch()
            .is_none()
            .then(|| (&*setting.value, "true or false".to_owned()));
    };
    let unknown = setting
        .value
        .split(',')
        .find(|item| !known.contains(item))?;
    let right = match nearest(unknown.trim(), known.iter()).filter(|_| known.iter().count() > 6) {
        Some(near) => format!("a list with {near} in its place"),
        None => format!("one of {}", listed(known.iter())),
    };
    Some((unknown, right))
}

fn removed_flags(config: &Config, report: &mut Report) -> Option<()> {
    let (release, program) = (config.release?, config.program);
    for (from, names) in &program.removed {
        let flags = config.settings.iter().filter(|one| one.via == Via::Flag);
        let removed = flags.filter(|one| names.contains(one.spelled.trim_start_matches('-')));
        for flag in removed.filter(|_| release.has_reached(*from) == Some(true)) {
            let problem =
                format!("was removed from {program} in {from}, and its image is of {release}");
            report
                .add(config.place(flag), problem)
                .repair(Repair::RemoveSetting);
        }
    }
    Some(())
}

/// A default that is refused gives at most a warning.
pub fn refusals(cluster: &Cluster<'_>, report: &mut Report, opens: bool) {
    for config in cluster.configs() {
        for one in config
            .program
            .refuses
            .iter()
            .filter(|one| one.opens == opens)
        {
            if let Some(setting) = refused_setting(config, one)
                && (one.fatal || cluster.context.store().is_none())
                && applies(cluster, config, &one.when, &one.unless)
                && let Some(since) = since(config, one.since)
            {
                let own = one.when.iter().filter(|it| it.value.program.is_none());
                let others = Vec::from_iter(own.filter_map(|it| config.get(&it.value.setting)));
                let is_written = !setting.is_implied() && others.iter().all(|it| !it.is_implied());
                let state = one.is.as_ref().map_or_else(
                    || "is set".to_owned(),
                    |value| format!("has the value {}", value.as_str()),
                );
                let by_default = if setting.is_implied() {
                    " by default"
                } else {
                    ""
                };
                let beside = others.iter().filter(|_| one.is.is_none());
                let beside: String = beside.map(|it| format!(" beside {}", it.spelled)).collect();
                let problem = format!("{state}{by_default} for {}{beside}{since}", config.program);
                let repair = one
                    .fix
                    .clone()
                    .map_or(Repair::RemoveSetting, Repair::Manual);
                report
                    .add(config.place(setting), problem)
                    .error_if(one.fatal && is_written)
                    .repair(repair)
                    .symptom(&one.because);
            }
        }
    }
}

fn refused_setting<'a>(config: &'a Config, refusal: &Refusal) -> Option<&'a Setting> {
    match &refusal.is {
        Some(value) => config
            .get(&refusal.setting)
            .filter(|_| config.has_value(&refusal.setting, value) == Some(true)),
        None => config
            .get(&refusal.setting)
            .filter(|setting| !setting.is_implied()),
    }
}
