use std::io::{IsTerminal, stdin};

use super::arguments::{dry_run, inventory, ssh_config};
use super::{Exit, Session};
use crate::deploy;
use crate::error::{Error, Result};
use crate::report::{Screen, deploy as report};
use crate::workflow::deploy::{Deployed, EVERY_STEP, Operator, Options, deploy};

/// Copy the files to the nodes over SSH, and restart what needs it
///
/// It verifies the store, checks every node, shows the plan and asks for confirmation. Then it changes the control plane one
/// node at a time and the workers in parallel. A node that is not healthy afterwards gets its old files back.
/// Run it again after any interruption, and it goes on from there.
#[derive(clap::Args)]
#[command(args = [inventory(), dry_run(), ssh_config()], after_help = "Examples:
  kpki deploy --dry-run
  kpki deploy
  kpki deploy --node w1 --ssh-config ./ssh_config
  kpki issue && kpki deploy --yes")]
pub struct Deploy {
    #[command(flatten)]
    options: Options,
    /// Compare every node and every workload's Secret with the store, also those for which nothing is pending
    #[arg(long, conflicts_with = "node")]
    all: bool,
}

impl Deploy {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let terminal = Terminal::new(&self.options);
        session.tell_deployed(deploy(
            &session.context,
            &self.options,
            self.all,
            &terminal,
        )?)
    }
}

impl Session {
    pub(super) fn tell_deployed(&self, mut deployed: Deployed) -> Result<Exit> {
        deployed.next = deployed
            .next
            .map(|next| self.context.invocation.complete(&next));
        self.complete_fixes(&mut deployed.findings);
        self.print(|| report::text(&deployed), || report::json(&deployed))?;
        Ok(Exit::fault_if(!deployed.is_complete()))
    }
}

/// Progress and questions go to standard error, so that standard output has only the result.
pub(super) struct Terminal {
    has_agreed: bool,
    confirmed: Vec<String>,
}

impl Terminal {
    pub fn new(options: &Options) -> Self {
        Self {
            has_agreed: options.yes,
            confirmed: options.confirm.clone(),
        }
    }
}

impl deploy::Operator for Terminal {
    fn tell(&self, text: &str) {
        let mut screen = Screen::default();
        screen.line(text);
        screen.print_to_stderr();
    }

    fn is_done(&self, id: &str, text: &str) -> bool {
        if self
            .confirmed
            .iter()
            .any(|own| own == id || own == EVERY_STEP)
        {
            return true;
        }
        !self.has_agreed && stdin().is_terminal() && {
            self.tell(text);
            ask("Is that done, or not needed?")
        }
    }
}

impl Operator for Terminal {
    fn is_sure(&self, question: &str) -> bool {
        self.has_agreed || ask(question)
    }

    fn agrees(&self, plan: &Deployed) -> Result<bool> {
        report::plan(plan, !self.has_agreed).print_to_stderr();
        if !self.has_agreed && !stdin().is_terminal() {
            return Err(
                Error::new("there is no terminal to ask on, so nothing was changed")
                    .help("agree to the plan with --yes"),
            );
        }
        Ok(self.has_agreed || ask("Go on?"))
    }
}

fn ask(question: &str) -> bool {
    let mut screen = Screen::default();
    screen.prompt(format_args!("{question} [y/N] "));
    screen.print_to_stderr();
    let answer = stdin()
        .lines()
        .next()
        .and_then(Result::ok)
        .unwrap_or_default();
    ["y", "yes"].contains(&answer.trim().to_lowercase().as_str())
}
