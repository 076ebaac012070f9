//! Answers requests as they come. Each round starts from the files and from a new list, so a restarted API server,
//! an expired watch and an edited inventory need no handling of their own.

use std::convert::Infallible;
use std::thread::sleep;
use std::time::Duration;

use super::decision::Answered;
use super::options::Options;
use super::round::Approver;
use crate::approve::State;
use crate::error::{Error, Result};
use crate::workflow::Context;

/// Requests that come together are answered together, with one write to the ledger.
const BATCH_PAUSE: Duration = Duration::from_millis(200);
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub trait Log {
    /// At the start, and again after each failure.
    fn watching(&self, signs: bool);
    fn decided(&self, answered: &Answered) -> Result<()>;
    /// Once for each new cause.
    fn failed(&self, error: &Error);
}

/// Ends only on a fault in the files that is there from the start, or if the log cannot be written.
pub fn watch(context: &Context, options: &Options, log: &dyn Log) -> Result<Infallible> {
    let inputs = [&context.inputs.inventory, &options.kubeconfig];
    let is_stream = |path: &&std::path::PathBuf| {
        path.as_os_str() == "-" || path.exists() && !path.is_file() && !path.is_dir()
    };
    if let Some(path) = inputs.into_iter().flatten().find(is_stream) {
        let error = Error::new("--watch reads this again and again, so it cannot be a pipe");
        return Err(error.in_file(path).help("save it to a file"));
    }
    let mut approver = Approver::new(context, options);
    approver.connect()?;
    approver.check_key()?;
    let (mut last_error, mut announced) = (None, None);
    loop {
        let mut answered = Answered::default();
        let result = (approver.connect())
            .and_then(|queue| Ok((approver.round(&queue, &mut answered)?, queue)));
        let signs = answered.signs;
        if result.is_ok() && announced.replace(signs) != Some(signs) {
            log.watching(signs);
        }
        log.decided(&answered)?;
        let waited = result.and_then(|(round, queue)| match round.is_settled {
            true => Ok(queue.wait(&round.version, |request| match request.state() {
                State::Pending => true,
                State::Approved => signs && !request.is_approved_by_kpki(),
                State::Issued => !request.is_approved_by_kpki(),
                State::Closed => false,
            })?),
            false => Ok(()),
        });
        let error = waited.err();
        if let Some(new) = error.as_ref().filter(|_| error != last_error) {
            log.failed(new);
            announced = None;
        }
        sleep(error.as_ref().map_or(BATCH_PAUSE, |_| RETRY_PAUSE));
        last_error = error;
    }
}
