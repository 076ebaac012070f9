use super::arguments::{dry_run, inventory};
use super::{Exit, Output, Session};
use crate::error::{Error, Result};
use crate::report::{approve as report, print_bytes, print_error};
use crate::workflow::approve::{Answered, Log, Options, approve, watch};

/// Approve or deny kubelets' CSRs by the inventory
///
/// A request is approved only if its requester, subject, usages and each SAN are one node's own. Others are denied
/// with the reason, and requests to other signers are left alone. Unless the inventory keeps the CA key on the
/// control plane (csrSigner or kubeadm), kpki also signs them, and records them in the ledger.
#[derive(clap::Args)]
#[command(args = [inventory(), dry_run().help("Show each decision, and change no request")], after_help = "Examples:
  kpki approve --dry-run
  kpki approve
  kpki approve --watch --kubeconfig pki/users/kpki-approver/kubeconfig")]
pub struct Approve {
    #[command(flatten)]
    options: Options,
    /// Keep running, and answer each request as it comes
    #[arg(long)]
    watch: bool,
}

impl Approve {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let (context, mut answered) = (&session.context, Answered::default());
        if self.watch {
            match watch(context, &self.options, session)? {}
        }
        if let Err(error) = approve(context, &self.options, &mut answered) {
            report::lines(&answered, &context.invocation).print_to_stderr();
            return Err(error);
        }
        let text = || report::text(&answered, &context.invocation);
        session.print(text, || report::json(&answered))?;
        Ok(Exit::fault_if(answered.has_fault()))
    }
}

/// Decisions go to standard output, as JSON one object to a line. All else goes to standard error.
impl Log for Session {
    fn watching(&self, signs: bool) {
        report::watching(signs).print_to_stderr();
    }

    fn decided(&self, answered: &Answered) -> Result<()> {
        if self.output != Output::Json {
            return report::lines(answered, &self.context.invocation).print();
        }
        let line = |decision| format!("{}\n", report::decision_json(decision));
        print_bytes(String::from_iter(answered.decisions.iter().map(line)).as_bytes())
    }

    fn failed(&self, error: &Error) {
        let mut error = self.with_completed_help(error.clone());
        let waits = "kpki answers no request until this is resolved, and keeps trying";
        error.help = Some(
            error
                .help
                .map_or(waits.to_owned(), |help| format!("{help} ({waits})")),
        );
        print_error(&error, false);
    }
}
