//! `repair`: mends any cluster's files in place.

mod exchange;
mod folders;
mod options;
mod repaired;
mod restarts;
mod rounds;
mod run;
mod supplied;

use std::collections::HashSet;
use std::sync::Arc;

use time::OffsetDateTime;

pub use self::exchange::{Answer, request, sign};
pub use self::options::Request;
pub use self::repaired::{Progress, Repaired, RestartReport};

use self::folders::{Changed, Folders};
use self::rounds::Rounds;
use self::run::{Failures, Run};
use crate::error::{Error, Result};
use crate::host::{Overlay, Source};
use crate::repair::restart::observe;
use crate::repair::{Draft, Signing};
use crate::workflow::Context;
use crate::workflow::nodes::Nodes;
use crate::workflow::verify::PathCheck;

pub fn repair(context: &Context, request: &Request, progress: &dyn Progress) -> Result<Repaired> {
    let (paths, requests) = (request.check(context)?, request.requests()?);
    let check = PathCheck::new(context, &paths)?;
    // Standard input is read before any lock is taken, since its writer may be a run on this machine.
    let supplied = supplied::read(context, request)?;
    check_nodes(request, &check.nodes)?;
    let folders = Folders::lock(&check.nodes.sources)?;
    let mut repaired = Repaired {
        dry_run: context.dry_run,
        is_undo: request.undo,
        ..Repaired::default()
    };
    let mut run = Run {
        context,
        check: &check,
        supplied: &supplied,
        requests: &requests,
        failures: Failures::new(),
        made: HashSet::new(),
        is_stopped: false,
    };

    let (mut changed, mut overlay) = (HashSet::new(), None);
    let resumed_undo = folders.recover(context.dry_run, &mut repaired, &mut changed)?;
    if request.undo {
        folders.undo(resumed_undo, context.dry_run, &mut repaired, &mut changed)?;
    } else {
        overlay = mend(&mut run, request, &folders, &mut repaired, &mut changed)?;
    }

    let written_at = OffsetDateTime::now_utc();
    let mut daemons = run.verify_again(context.now, overlay, &mut repaired)?;
    observe(&mut daemons, context.catalog);
    let may_restart = request.restart && !run.is_stopped;
    let restarts = restarts::due(
        &daemons,
        &folders,
        &changed,
        &repaired,
        written_at,
        may_restart,
    )?;
    repaired.restarts = restarts.iter().map(RestartReport::new).collect();
    progress.written(&repaired)?;
    if may_restart && !context.dry_run {
        let timeout = request.timeout.duration().unsigned_abs();
        let reports = &mut repaired.restarts;
        restarts::run(
            &restarts,
            &daemons,
            &folders,
            context.catalog,
            timeout,
            progress,
            reports,
        )?;
        check.nodes.forget();
        run.verify_again(OffsetDateTime::now_utc(), None, &mut repaired)?;
    }
    Ok(repaired)
}

fn check_nodes(request: &Request, nodes: &Nodes) -> Result<()> {
    if request.restart && !nodes.sources.iter().any(Source::is_running) && nodes.check().is_ok() {
        let cause =
            "--restart restarts a running machine's programs, and no PATH has this machine's files";
        let help =
            "give / or ssh://HOST as the PATH, or leave --restart out to have the commands printed";
        return Err(Error::new(cause).help(help));
    }
    // The last repair may have been on the node that is missing, and then an earlier one would be undone.
    if request.undo {
        nodes.check()?;
    }
    Ok(())
}

/// Makes every change in memory, and then writes all or none. For a dry run it returns the files as they would be.
fn mend(
    run: &mut Run<'_>,
    request: &Request,
    folders: &Folders,
    repaired: &mut Repaired,
    changed: &mut Changed,
) -> Result<Option<Arc<Overlay>>> {
    let (context, by_path) = (run.context, folders.by_path());
    let mut draft = Draft::new(&by_path, Signing::new(context.now, request.validity));
    Rounds {
        run,
        draft: &mut draft,
        steps: &mut repaired.steps,
    }
    .until_done()?;
    repaired.refusals = run.stopping_refusals(&draft)?;
    run.check.nodes.sources.iter().try_for_each(Source::check)?;
    run.is_stopped = !repaired.refusals.is_empty();
    if run.is_stopped {
        repaired.steps.clear();
        return Ok(None);
    }
    folders.write(&draft, context.dry_run, repaired, changed)?;
    repaired.changes.append(&mut draft.changes);
    repaired.steps.sort_by_key(|step| step.commands.is_empty());
    run.made = draft.signing.made;
    Ok(context.dry_run.then(|| Arc::new(draft.overlay)))
}
