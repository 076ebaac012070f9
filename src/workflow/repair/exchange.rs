//! `repair --request` and `repair --sign`, which write no file.

use super::options::Request;
use super::supplied;
use crate::error::Result;
use crate::repair::{Obstacle, Planner, Signing, answer, wanted};
use crate::workflow::Context;
use crate::workflow::verify::PathCheck;
use crate::x509::Certificate;

pub struct Answer {
    pub old: Certificate,
    pub new: Result<Certificate, Obstacle>,
}

fn with_each_cluster(
    context: &Context,
    request: &Request,
    mut act: impl FnMut(&Planner<'_>),
) -> Result<()> {
    let (paths, supplied) = (request.check(context)?, supplied::read(context, request)?);
    let check = PathCheck::new(context, &paths)?;
    check.nodes.check()?;
    let verdict = check.run(context.now, None, &mut |cluster, _| {
        act(&Planner::new(cluster, &supplied))
    });
    verdict.map(drop)
}

pub fn request(context: &Context, request: &Request) -> Result<Vec<Certificate>> {
    let mut all = Vec::new();
    with_each_cluster(context, request, |planner| {
        all.extend(wanted(planner, request.all))
    })?;
    Ok(all)
}

pub fn sign(context: &Context, request: &Request) -> Result<Vec<Answer>> {
    request.check(context)?;
    let unanswered = |old| Answer {
        old,
        new: Err(Obstacle::Foreign),
    };
    let mut answers = Vec::from_iter(supplied::from_standard_input()?.into_iter().map(unanswered));
    let mut signing = Signing::new(context.now, request.validity);
    with_each_cluster(context, request, |planner| {
        for Answer { old, new } in answers
            .iter_mut()
            .filter(|one| one.new == Err(Obstacle::Foreign))
        {
            *new = answer(planner, &mut signing, old);
        }
    })?;
    Ok(answers)
}
