//! `approve`: answers kubelets' CSRs by the inventory, once or for as long as it runs.
//!
//! The store is open only between calls to the API, so that a slow API server never blocks another command.

mod credentials;
mod decision;
mod options;
mod round;
mod signer;
mod watch;

pub use self::decision::{Answer, Answered, Decision};
pub use self::options::Options;
pub use self::watch::{Log, watch};

use self::round::Approver;
use super::Context;
use crate::error::{Error, Result};

/// Each further round follows a conflict with another writer, such as the controller manager's own approver.
const MAX_ROUNDS: usize = 5;

/// `answered` gets all that was done, even before an error.
pub fn approve(context: &Context, options: &Options, answered: &mut Answered) -> Result<()> {
    let mut approver = Approver::new(context, options);
    let queue = approver.connect()?;
    for _ in 0..MAX_ROUNDS {
        if approver.round(&queue, answered)?.is_settled {
            return Ok(());
        }
    }
    let cause = "another approver or signer keeps changing the requests, so some are not answered";
    Err(Error::new(cause).help("run `kpki approve` again"))
}
