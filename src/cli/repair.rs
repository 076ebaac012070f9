use super::arguments::{dry_run, inventory, ssh_config};
use super::{Exit, Output, Session};
use crate::error::Result;
use crate::report::{Screen, print_bytes, repair as report};
use crate::workflow::repair::{self, Progress, Repaired, Request};
use crate::x509::bundle_pem;

/// Renew and repair certificates and kubeconfigs in place
///
/// It needs no store, inventory or Kubernetes API, only the CA's key. It renews what has expired or is about
/// to, adds the SANs that clients need, reissues a missing certificate, and corrects kubeconfigs, variable
/// names and file permissions. It never replaces a CA. It keeps a backup, verifies again, and exits 1 if a
/// fault remains.
#[derive(clap::Args)]
#[command(visible_alias = "renew", args = [inventory(), dry_run(), ssh_config()])]
#[command(
    override_usage = "kpki repair [OPTIONS] <PATH>...\n       kpki repair [OPTIONS] --deployed"
)]
#[command(after_help = "Examples:
  kpki repair / --dry-run
  kpki repair / --restart
  kpki repair / --add-san api.example.test --restart
  kpki repair / --undo
  kpki repair ssh://root@cp1 ssh://root@w1 --restart
  kpki repair collected/w1 --ca collected/cp1/pki
  ssh root@w1 kpki repair / --request | kpki repair / --sign |
    ssh root@w1 kpki repair / --signed --restart")]
pub struct Repair {
    #[command(flatten)]
    request: Request,
}

impl Progress for Session {
    fn written(&self, repaired: &Repaired) -> Result<()> {
        match self.output {
            Output::Json => Ok(()),
            _ => report::changes(repaired).print(),
        }
    }

    fn step(&self, text: &str) {
        let mut screen = Screen::default();
        screen.line(text);
        screen.print_to_stderr();
    }
}

impl Repair {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let (context, request) = (&session.context, &self.request);
        if request.request {
            return print_bytes(bundle_pem(&repair::request(context, request)?).as_bytes())
                .map(|()| Exit::Fine);
        }
        if request.sign {
            let answers = repair::sign(context, request)?;
            report::answers(&answers).print_to_stderr();
            let signed = Vec::from_iter(answers.iter().filter_map(|one| one.new.clone().ok()));
            print_bytes(bundle_pem(&signed).as_bytes())?;
            return Ok(Exit::fault_if(signed.len() < answers.len()));
        }
        let mut repaired = repair::repair(context, request, session)?;
        if let Some(verdict) = &mut repaired.verdict {
            session.complete_fixes(&mut verdict.checked.findings);
        }
        session.print(|| report::rest(&repaired), || report::json(&repaired))?;
        Ok(Exit::fault_if(repaired.has_fault()))
    }
}
