use super::arguments::{dry_run, inventory, reason, ssh_config};
use super::deploy::Terminal;
use super::{Exit, Session};
use crate::error::{Error, Result};
use crate::report::print_error;
use crate::workflow::rotation::{self, Confirmation, Ending, Recovery, Step};
use crate::workflow::rotation_run;
use crate::workflow::successors::Replacement;

/// Replace the CAs and the service-account key while the cluster runs
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  kpki ca rotate run
  kpki ca rotate start
  kpki ca rotate promote --deployed --probe
  kpki ca rotate finish --deployed --probe")]
pub enum Rotate {
    /// Run the whole rotation: start, deploy, promote, deploy, finish, deploy
    ///
    /// Before each step it observes the nodes' files and processes, the servers' handshakes, the kubelets'
    /// leases and the ConfigMaps, and stops if any is behind. Run it again, and it goes on from there.
    #[command(arg = ssh_config(), after_help = "Examples:
  kpki ca rotate run --dry-run
  kpki ca rotate run --restart-workloads
  kpki ca rotate run --vault transit/prod
  kpki ca rotate run etcd --yes --confirm outside-clients")]
    Run(Chosen<rotation_run::Request>),
    /// Make new CAs, and trust both the old and the new ones
    #[command(after_help = "Examples:
  kpki ca rotate start
  kpki ca rotate start --vault transit/prod
  kpki ca rotate start etcd --key-type ecdsa-p384 --dry-run")]
    Start(Chosen<Replacement>),
    /// Let the new CAs sign, and reissue every certificate from them
    #[command(arg = ssh_config(), after_help = "Examples:
  kpki ca rotate promote --deployed --probe")]
    Promote(Chosen<Confirmation>),
    /// Stop trusting the old CAs
    #[command(arg = ssh_config(), after_help = "Examples:
  kpki ca rotate finish --deployed --probe")]
    Finish(Chosen<Confirmation>),
    /// Go back to the old CAs
    ///
    /// After start this is one step. After promote it is two: the first lets the old CAs sign again, and
    /// the second, with --deployed, drops the new ones.
    #[command(arg = ssh_config(), after_help = "Examples:
  kpki ca rotate abort
  kpki ca rotate abort --deployed --probe")]
    Abort(Chosen<Confirmation>),
    /// Replace expired CAs in one step, for a cluster that is down
    #[command(after_help = "Examples:
  kpki ca rotate recover")]
    Recover(Chosen<Recovery>),
    /// Show each CA's phase, and the steps that this phase needs
    #[command(arg = inventory(), after_help = "Examples:
  kpki ca rotate status --output json")]
    Status {
        /// CAs [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
    },
}

#[derive(clap::Args)]
#[command(args = [inventory(), dry_run(), reason()])]
pub struct Chosen<T: clap::Args> {
    /// cluster, etcd, front-proxy, service-account or one of your own [default: all that the step applies to]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    options: T,
}

impl Rotate {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let context = &session.context;
        let (step, names) = match self {
            Self::Run(Chosen { names, options }) => {
                let terminal = Terminal::new(&options.deploy);
                return session
                    .tell_deployed(rotation_run::run(context, options, &names, &terminal)?);
            }
            Self::Start(Chosen { names, options }) => (Step::Start(options), names),
            Self::Promote(Chosen { names, options }) => (Step::Promote(options), names),
            Self::Finish(Chosen { names, options }) => (Step::Finish(options), names),
            Self::Abort(Chosen { names, options }) => (Step::Abort(options), names),
            Self::Recover(Chosen { names, options }) => (Step::Recover(options), names),
            Self::Status { names } => return session.tell(rotation::status(context, &names)?),
        };
        match rotation::take(context, &step, &names)? {
            Ending::Done(outcome) => session.tell(outcome),
            Ending::Refused(probed) => {
                session.tell_probed(probed, false)?;
                let error = Error::new("the last runbook is not done, so nothing was changed")
                    .help("`kpki ca rotate status` repeats it");
                print_error(&session.with_completed_help(error), false);
                Ok(Exit::FoundFault)
            }
        }
    }
}
