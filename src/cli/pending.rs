use super::{Exit, Session};
use crate::error::Result;
use crate::report::outcome;
use crate::workflow::Selection;
use crate::workflow::pending::pending;

/// List the copy and restart steps that are not yet done
///
/// The store records which files each node, user and workload last received. This prints the steps that bring
/// them up to date, whichever commands changed the files, and exits 1 while there are any.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kpki pending
  kpki pending --done --node w1
  kpki pending --done")]
pub struct Pending {
    /// Record that the steps are done
    #[arg(long)]
    done: bool,
    /// Only this node's steps; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    node: Vec<String>,
    /// Only this user's steps; may be repeated
    #[arg(long, value_name = "NAME")]
    user: Vec<String>,
    /// Only this workload's steps; may be repeated
    #[arg(long, value_name = "NAMESPACE/NAME")]
    workload: Vec<String>,
}

impl Pending {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let selection = Selection {
            profiles: Vec::new(),
            nodes: self.node,
            users: self.user,
            workloads: self.workload,
        };
        let found = pending(&session.context, &selection, self.done)?;
        if self.done {
            return session.tell(found);
        }
        let found = session.completed(found);
        session.print(|| outcome::whole_runbook(&found), || outcome::json(&found))?;
        Ok(Exit::fault_if(found.is_pending))
    }
}
