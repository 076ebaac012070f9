//! Finds out what runs each program, from the node's /proc, its systemd and its static pods' manifests.

use std::collections::HashMap;
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use time::OffsetDateTime;

use super::service::{Process, Service, Supervisor};
use crate::catalog::{Catalog, Program, ProgramId, name_of};
use crate::formats::flags::{self, Word};
use crate::invocation::shell_word;
use crate::location::Location;
use crate::ssh::{Failure, Session};
use crate::wording::is_plain;

const TIMEOUT: Duration = Duration::from_secs(60);
/// The kernel keeps this much of a program's name.
const COMM_LENGTH: usize = 15;
/// The kubelet gives a static pod a hash as its UID. That of any other pod has dashes.
pub const STATIC_UID_DIGITS: usize = 32;

pub struct Services {
    /// In the order in which they restart.
    pub all: Vec<Service>,
    /// The node's clock.
    pub now: OffsetDateTime,
}

impl Services {
    pub fn get(&self, id: &ProgramId) -> Option<&Service> {
        self.all.iter().find(|service| service.id == *id)
    }
}

/// Gives one service for each of `ids`, whether or not the node has it.
pub fn discover(
    session: &mut Session,
    catalog: &'static Catalog,
    ids: &[ProgramId],
) -> Result<Services, Failure> {
    let names = ids
        .iter()
        .flat_map(|id| names_of(id, catalog.program(id)))
        .collect_vec();
    let pattern = names
        .iter()
        .map(|name| name.get(..COMM_LENGTH).unwrap_or(name))
        .join("|");
    let units = names.iter().map(|name| format!("{name}.service")).join(" ");
    let script = format!(
        "names={} units={}\n{}",
        shell_word(&pattern),
        shell_word(&units),
        include_str!("discover.sh")
    );
    let text = session.text(&script, TIMEOUT)?;
    let seen = Seen::read(&text);
    let now = seen
        .clock
        .ok_or_else(|| Failure::Disconnected("its `date` gives no time".to_owned()))?;
    let mut all = Vec::from_iter(
        ids.iter()
            .map(|id| seen.service(id, catalog.program(id), now)),
    );
    all.sort_by_key(|service| catalog.restart(&service.id).order);
    Ok(Services { all, now })
}

/// As a command, a unit or a manifest.
fn names_of<'a>(id: &'a ProgramId, program: Option<&'a Program>) -> impl Iterator<Item = &'a str> {
    let others = program
        .into_iter()
        .flat_map(|own| own.binaries.iter().chain(&own.restart.unit));
    std::iter::once(id.as_str())
        .chain(others.map(String::as_str))
        .unique()
}

/// What the script printed.
#[derive(Default)]
struct Seen<'a> {
    /// The script's own start, in hundredths of a second since the boot, and the clock just after it.
    ticks: u64,
    clock: Option<OffsetDateTime>,
    processes: Vec<SeenProcess<'a>>,
    manifests: Vec<&'a str>,
    units: HashMap<&'a str, Properties<'a>>,
}

type Properties<'a> = HashMap<&'a str, &'a str>;

#[derive(Default)]
struct SeenProcess<'a> {
    id: u32,
    ticks: u64,
    unit: &'a str,
    arguments: Vec<&'a str>,
    variables: Vec<(&'a str, &'a str)>,
    /// What is mounted, and where.
    mounts: Vec<(&'a str, &'a str)>,
}

impl<'a> Seen<'a> {
    fn read(text: &'a str) -> Self {
        let (mut seen, mut asked, mut blocks) =
            (Self::default(), Vec::new(), vec![Properties::new()]);
        for (kind, rest) in text.lines().filter_map(|line| line.split_once(' ')) {
            match (kind, seen.processes.last_mut()) {
                ("stat", _) => seen.ticks = SeenProcess::of_stat(rest).ticks,
                ("clock", _) => seen.clock = epoch_time(rest),
                ("process", _) => seen.processes.push(SeenProcess::of_stat(rest)),
                ("unit", Some(last)) => last.unit = rest,
                ("argument", Some(last)) => last.arguments.push(rest),
                ("variable", Some(last)) => last.variables.extend(rest.split_once('=')),
                ("mount", Some(last)) => last
                    .mounts
                    .extend(rest.split(' ').skip(3).next_tuple::<(_, _)>()),
                ("manifest", _) => seen.manifests.extend(rest.split('.').next()),
                ("asked", _) => asked.push(rest),
                ("property", _) => match (rest.split_once('='), blocks.last_mut()) {
                    (Some((name, value)), Some(block)) => drop(block.insert(name, value)),
                    _ => blocks.push(Properties::new()),
                },
                _ => {}
            }
        }
        seen.units = asked.into_iter().zip(blocks).collect();
        seen.units.retain(|name, unit| {
            is_plain(name, "-_.@:\\") && unit.get("LoadState") == Some(&"loaded")
        });
        seen
    }

    fn service(
        &self,
        id: &ProgramId,
        program: Option<&'static Program>,
        now: OffsetDateTime,
    ) -> Service {
        let names = names_of(id, program).collect_vec();
        let is_own = |one: &&SeenProcess<'_>| {
            let command = one.arguments.first().map(|first| name_of(Path::new(first)));
            one.id > 1 && command.is_some_and(|command| names.contains(&command))
        };
        let process = self
            .processes
            .iter()
            .filter(is_own)
            .min_by_key(|one| one.ticks);
        let by_name = names
            .iter()
            .filter_map(|name| self.unit(&format!("{name}.service")));
        let by_name = by_name.min_by_key(|unit| {
            !matches!(
                unit,
                Supervisor::Unit {
                    is_wanted: true,
                    ..
                }
            )
        });
        let has_manifest = self.manifests.iter().any(|stem| names.contains(stem));
        let supervisor = match (process, by_name) {
            (Some(process), by_name) => {
                // A unit may run the program in a container, whose process is then in no unit.
                let own = process.pod().or_else(|| self.unit_of(process));
                own.or(by_name.filter(Supervisor::is_active_unit))
            }
            (None, _) if has_manifest => Some(Supervisor::StaticPod),
            (None, by_name) => by_name,
        };
        Service {
            id: id.clone(),
            program,
            seen_at: now,
            supervisor: supervisor.unwrap_or(Supervisor::Unknown),
            process: process.and_then(|own| own.to_process(self.ticks, now)),
        }
    }

    /// A process that was started by hand is in the unit of sshd or cron, which must not be restarted for it.
    fn unit_of(&self, process: &SeenProcess<'_>) -> Option<Supervisor> {
        let main = self.units.get(process.unit)?.get("MainPID")?;
        self.unit(process.unit)
            .filter(|_| main.parse() == Ok(process.id))
    }

    fn unit(&self, name: &str) -> Option<Supervisor> {
        let property = |key| Some(*self.units.get(name)?.get(key)?);
        let state = property("ActiveState")?;
        let since = property("ActiveEnterTimestampMonotonic").filter(|_| state == "active");
        Some(Supervisor::Unit {
            name: name.to_owned(),
            is_wanted: state != "inactive",
            active_since: since.and_then(|since| since.parse().ok()),
        })
    }
}

impl SeenProcess<'_> {
    fn of_stat(stat: &str) -> Self {
        Self {
            id: stat
                .split(' ')
                .next()
                .and_then(|id| id.parse().ok())
                .unwrap_or(0),
            ticks: start_ticks(stat).unwrap_or(0),
            ..Self::default()
        }
    }

    /// With any runtime, a container's termination log is a mount from the kubelet's `pods/UID/containers/NAME`
    /// (`makeMounts` in pkg/kubelet/kuberuntime/kuberuntime_container.go).
    fn pod(&self) -> Option<Supervisor> {
        let mut logs = self
            .mounts
            .iter()
            .filter(|(_, at)| *at == "/dev/termination-log");
        let (pod, _) = logs.find_map(|(root, _)| root.rsplit_once("/containers/"))?;
        let mounts = self
            .mounts
            .iter()
            .map(|(root, _)| (*root).to_owned())
            .collect();
        Some(match name_of(Path::new(pod)).len() {
            STATIC_UID_DIGITS => Supervisor::StaticPod,
            _ => Supervisor::Pod { mounts },
        })
    }

    fn to_process(&self, ticks_now: u64, now: OffsetDateTime) -> Option<Process> {
        // Each count is rounded down, so one more keeps the start from being early.
        let age = ticks_now.saturating_sub(self.ticks).saturating_sub(1);
        let age = time::Duration::milliseconds(age.checked_mul(10)?.try_into().ok()?);
        let at = Location::file(Path::new("/proc"));
        let words = self
            .arguments
            .iter()
            .skip(1)
            .map(|text| Word::new((*text).to_owned(), &at));
        let owned = |(name, value): &(&str, &str)| ((*name).to_owned(), (*value).to_owned());
        Some(Process {
            id: self.id,
            start: now.checked_sub(age)?,
            flags: flags::parse(&words.collect_vec()),
            variables: self.variables.iter().map(owned).collect(),
        })
    }
}

/// When a process started, in hundredths of a second since the boot. See proc_pid_stat(5).
pub fn start_ticks(stat: &str) -> Option<u64> {
    const START_FIELD: usize = 19;
    let (_, after_name) = stat.rsplit_once(") ")?;
    after_name.split(' ').nth(START_FIELD)?.parse().ok()
}

/// `SECONDS.NANOSECONDS`, where BusyBox may leave the second part out.
pub fn epoch_time(text: &str) -> Option<OffsetDateTime> {
    let (seconds, fraction) = text.split_once('.').unwrap_or((text, ""));
    let time = OffsetDateTime::from_unix_timestamp(seconds.parse::<u32>().ok()?.into()).ok()?;
    time.replace_nanosecond(fraction.parse().unwrap_or(0)).ok()
}

#[cfg(any(fuzzing, test))]
pub fn fuzz(output: &str, catalog: &'static Catalog) {
    let seen = Seen::read(output);
    for (program, now) in catalog.programs.iter().cartesian_product(seen.clock) {
        let service = seen.service(&program.id, Some(program), now);
        super::Check::default().url(&service);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn supervisor(process: &str, units: &str) -> Supervisor {
        let stat = "7 (etcd) S 1 1 1 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 500 0";
        let text = format!("process {stat}\nargument /usr/bin/etcd\n{process}\n{units}");
        let seen = Seen::read(&text);
        seen.service(&ProgramId::ETCD, None, OffsetDateTime::UNIX_EPOCH)
            .supervisor
    }

    #[test]
    fn only_a_unit_that_runs_the_program_is_taken_for_its_unit() {
        let unit = |name: &str, main: u32| {
            format!(
                "asked {name}\nproperty LoadState=loaded\nproperty ActiveState=active\nproperty MainPID={main}\nproperty ActiveEnterTimestampMonotonic=9\n"
            )
        };
        let active = |name: &str| Supervisor::Unit {
            name: name.to_owned(),
            is_wanted: true,
            active_since: Some(9),
        };
        assert_eq!(
            supervisor("unit db.service", &unit("db.service", 7)),
            active("db.service")
        );
        assert_eq!(
            supervisor("unit ssh.service", &unit("ssh.service", 3)),
            Supervisor::Unknown
        );
        assert_eq!(
            supervisor("unit ", &unit("etcd.service", 3)),
            active("etcd.service")
        );
    }

    #[test]
    fn a_static_pod_is_told_from_a_daemon_sets() {
        let log = |uid: &str| {
            format!("mount 2 1 8:1 /pods/{uid}/containers/etcd/1a /dev/termination-log rw")
        };
        assert_eq!(
            supervisor(&log("0123456789abcdef0123456789abcdef"), ""),
            Supervisor::StaticPod
        );
        let of_daemon_set = supervisor(&log("01234567-89ab-cdef-0123-456789abcdef"), "");
        assert!(matches!(of_daemon_set, Supervisor::Pod { .. }));
    }
}
