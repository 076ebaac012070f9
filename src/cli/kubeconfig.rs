use std::io::IsTerminal;

use super::arguments::{inventory, reason};
use super::{Exit, Output, Session};
use crate::error::{Error, Result};
use crate::report::{outcome, print_bytes};
use crate::workflow::kubeconfig::{Request, kubeconfig};

/// Issue a short-lived kubeconfig for a person or a job
///
/// The inventory need not list the user. The ledger records the certificate, and its key is never stored.
/// Kubernetes cannot revoke a certificate, so keep its life short. RBAC bindings give it its rights.
#[derive(clap::Args)]
#[command(args = [inventory(), reason()], after_help = "Examples:
  kpki kubeconfig alice --group developers --out alice.conf
  kpki kubeconfig ci --validity 30m | ssh ci.example.test 'umask 077; cat > kubeconfig'
  kpki kubeconfig bob --group sre --validity 1h --reason 'incident 412' --out bob.conf")]
pub struct Kubeconfig {
    #[command(flatten)]
    request: Request,
}

impl Kubeconfig {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        if self.request.file().is_some() {
            return session.tell(kubeconfig(&session.context, &self.request)?.0);
        }
        if session.output == Output::Json {
            let cause = "the report and the kubeconfig cannot both go to standard output";
            return Err(Error::new(cause).help("give --out FILE"));
        }
        if self.request.out.is_none() && std::io::stdout().is_terminal() {
            let cause = "this would print a private key on the terminal";
            return Err(Error::new(cause).help("pipe it, or give --out FILE"));
        }
        let (done, text) = kubeconfig(&session.context, &self.request)?;
        print_bytes(text.as_bytes())?;
        outcome::text(&session.completed(done), &session.context.invocation).print_to_stderr();
        Ok(Exit::Fine)
    }
}
