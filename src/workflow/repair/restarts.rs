//! The restarts that this repair needs, and those that an earlier one still does.

use std::cell::LazyCell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use time::OffsetDateTime;

use super::folders::{Changed, Folders};
use super::repaired::{Progress, Repaired, RestartReport};
use crate::catalog::Catalog;
use crate::error::Result;
use crate::finding::Severity;
use crate::repair::restart::{self, Daemon, Need, Outcome, Restart, started};
use crate::store::NodeFolder;

/// When each file was last changed by a repair or an undo whose restarts were not carried out.
fn unfinished(folders: &Folders) -> Result<HashMap<PathBuf, OffsetDateTime>> {
    let mut all = HashMap::new();
    let of_folder = |folder: &NodeFolder| Ok((folder.path().to_owned(), folder.unrestarted()?));
    for (folder, files) in folders.each_running(of_folder)? {
        for (path, id) in files {
            let time = OffsetDateTime::from_unix_timestamp_nanos(i128::from(id) * 1000);
            all.extend(time.map(|time| (folder.join(path), time)));
        }
    }
    Ok(all)
}

/// On a running machine, a program also has old files if it started before an earlier repair, or before something else
/// renewed its certificate. With `checks_health`, an earlier repair's other programs are listed too.
pub fn due<'a>(
    daemons: &'a [Daemon],
    folders: &Folders,
    changed: &Changed,
    repaired: &Repaired,
    written_at: OffsetDateTime,
    checks_health: bool,
) -> Result<Vec<Restart<'a>>> {
    let earlier = unfinished(folders)?;
    let restart = |daemon: &'a Daemon| {
        let start = LazyCell::new(|| started(daemon));
        let renewed_by_other = |path: &Path| {
            let is_leaf = daemon.externally_renewed.contains(path);
            let time = is_leaf.then(|| daemon.modified(path))??;
            ((*start)? < time && time < written_at).then_some(time)
        };
        daemon.restart(|path, need| {
            if changed.contains(path) {
                return Some((need, written_at));
            }
            let noted = earlier.get(path).copied();
            let time = noted.max(renewed_by_other(path))?;
            // What a program takes up by itself is still due only if it is down.
            match start.map_or(daemon.supervisor.is_some(), |start| {
                start < time && need != Need::Reload
            }) {
                true => Some((need, time)),
                false => (checks_health && noted.is_some()).then_some((Need::Reload, time)),
            }
        })
    };
    let errors = repaired.changes.iter().filter(|one| {
        one.rule
            .is_some_and(|rule| rule.severity == Severity::Error)
    });
    let broken: HashSet<&Path> = errors.map(|one| &*one.path).collect();
    // Nothing tells any more why an earlier repair changed a file.
    let was_broken =
        |path: &&Path| repaired.is_undo || broken.contains(path) || !changed.contains(*path);
    let may_be_down = |one: &Restart<'_>| {
        one.files.iter().any(was_broken)
            || one.daemon.is_in_reach() && started(one.daemon).is_none()
    };
    Ok(restart::arrange(
        daemons.iter().filter_map(restart).collect(),
        may_be_down,
    ))
}

/// Runs those of this machine, and then those of the remote nodes.
pub fn run(
    restarts: &[Restart<'_>],
    daemons: &[Daemon],
    folders: &Folders,
    catalog: &'static Catalog,
    timeout: Duration,
    progress: &dyn Progress,
    reports: &mut [RestartReport],
) -> Result<()> {
    let tell = |text: &str| progress.step(text);
    let all = restarts.iter().zip(reports);
    let (own, others): (Vec<_>, Vec<_>) = all.partition(|(one, _)| one.daemon.runs_here);
    let (own, mut reports): (Vec<_>, Vec<_>) = own.into_iter().unzip();
    let others = others.into_iter().filter(|(_, report)| report.is_remote);
    let (remote, more): (Vec<_>, Vec<_>) = others.unzip();
    reports.extend(more);

    let own_daemons = Vec::from_iter(daemons.iter().filter(|one| one.runs_here));
    let mut outcomes = restart::run(&own, &own_daemons, timeout, &tell);
    let is_done = |all: &[Outcome]| !all.iter().any(|one| matches!(one, Outcome::Failed(_)));
    if is_done(&outcomes) {
        outcomes.extend(restart::run_over_ssh(
            &remote, daemons, catalog, timeout, &tell,
        ));
    }
    let is_done = is_done(&outcomes);
    for (report, outcome) in reports.into_iter().zip(outcomes) {
        report.outcome = Some(outcome);
    }
    match is_done {
        true => folders.each_running(NodeFolder::set_restarted).map(drop),
        false => Ok(()),
    }
}
