//! `verify`: of the store, or of any PATH.

mod check;
mod path_check;
mod store;
mod undeployed;

use std::path::Path;

pub use self::check::{Request, Verdict};
pub(super) use self::path_check::PathCheck;

use self::store::of_store;
use crate::error::Result;
use crate::finding::Mending;
use crate::invocation::{shell_path, shell_word};
use crate::remote::is_url;
use crate::repair::{Planner, Supplied};
use crate::rules::Review;
use crate::workflow::Context;

pub fn verify(context: &Context, request: &Request) -> Result<Verdict> {
    verify_reviewed(context, request, &mut |_, _| ())
}

pub(super) fn verify_reviewed(
    context: &Context,
    request: &Request,
    review: Review<'_>,
) -> Result<Verdict> {
    match request.paths.is_empty() && !request.deployed {
        true => of_store(context, request, review).map(Verdict::arranged),
        false => of_paths(context, request, review),
    }
}

fn path_word(path: &Path) -> String {
    match is_url(path) {
        true => shell_word(&path.to_string_lossy()).into_owned(),
        false => shell_path(path),
    }
}

/// Each finding that `kpki repair` can mend gets that command, and the others that it would try get the reason.
fn of_paths(context: &Context, request: &Request, review: Review<'_>) -> Result<Verdict> {
    const MAX_PATHS_SHOWN: usize = 50;
    let mut command = context.invocation.complete("kpki repair");
    match request.paths.len() > MAX_PATHS_SHOWN {
        true => command += " PATH…",
        false => command.extend(
            request
                .paths
                .iter()
                .map(|path| format!(" {}", path_word(path))),
        ),
    }
    command.extend(request.deployed.then_some(" --deployed"));
    command.extend(
        request
            .node
            .iter()
            .map(|name| format!(" --node {}", shell_word(name))),
    );
    command.extend(request.expiring.map(|span| format!(" --expiring {span}")));
    let (command, supplied) = (Mending::Command(command.into()), Supplied::default());
    let mut check = PathCheck::new(context, request)?;
    check.compares_store = true;
    check.run(request.at, None, &mut |cluster, findings| {
        review(cluster, findings);
        // A repair goes by today's date.
        if request.at == context.now && !findings.is_empty() {
            let planner = Planner::new(cluster, &supplied);
            for finding in findings {
                let planned = planner.mends(finding);
                finding.mending =
                    planned.map(|mends| mends.map_or_else(Mending::from, |_| command.clone()));
            }
        }
    })
}
