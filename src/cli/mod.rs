//! The command line.

mod approve;
mod arguments;
mod audit;
mod ca;
mod ca_rotate;
mod command;
mod deploy;
#[cfg(test)]
mod documented;
mod explain;
mod export;
mod global;
mod groups;
mod import;
mod inspect;
mod invocation;
mod kubeconfig;
mod manual;
mod pending;
mod probe;
mod reference;
mod repair;
mod run;
mod secret_arguments;
mod session;
mod status;
mod verify;

use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser};
use time::OffsetDateTime;

use self::arguments::{DRY_RUN, INVENTORY, SSH_CONFIG};
use self::command::Command;
use self::global::{Global, Output};
use self::secret_arguments::Arguments;
use self::session::{Exit, Session};
use crate::authority::Secrets;
use crate::catalog::Catalog;
use crate::error::{Error, Result};
use crate::project::Inputs;
use crate::report::print_error;
use crate::ssh;
use crate::workflow::Context;

const EXIT_CODES: &str = "Exit codes:
  0  success
  1  verify or a probe found an error (or a warning, with --strict),
     pending or deploy left work undone, repair left a fault,
     approve denied a request or could not decide it,
     or status or audit could not read a node
  2  the command could not run";

/// A certificate authority for Kubernetes and etcd clusters
///
/// kpki computes what every node needs from one inventory, issues and rotates it, writes the matching
/// kubeconfigs and etcd env files, and verifies before you deploy that all of these fit together. It also
/// diagnoses and repairs clusters that it did not make. `kpki COMMAND --help` describes each command.
#[derive(Parser)]
#[command(name = "kpki", version)]
#[command(after_help = "Examples:
  kpki init
  kpki issue --inventory nodes.yaml
  kpki verify
  kpki verify /etc/kubernetes    # any cluster's files, whoever made them
  kpki repair / --restart        # renews and repairs them in place
  kpki ca rotate run             # replaces every CA while the cluster runs")]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

/// The whole command line, with the exit codes under each command's examples.
fn command() -> clap::Command {
    fn with_exit_codes(command: clap::Command) -> clap::Command {
        let examples = command.get_after_help().cloned().unwrap_or_default();
        let command = command.after_help(format!("{examples}\n\n{EXIT_CODES}"));
        command.mut_subcommands(with_exit_codes)
    }
    groups::with_grouped_help(with_exit_codes(Cli::command()))
}

pub fn run() -> ExitCode {
    let (arguments, tree) = (Arguments::of_process(), command());
    let fail = |error: Error, as_json: bool| {
        print_error(&error, as_json);
        ExitCode::from(2)
    };
    let matches = match arguments.parse(tree.clone()) {
        Ok(matches) => matches,
        Err(error) => return fail(error, arguments.ask_for_json()),
    };
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let wants_json = cli.global.output == Output::Json;
    match dispatch(cli, &tree, &matches, &arguments) {
        Ok(exit) => ExitCode::from(exit as u8),
        Err(error) => fail(arguments.redact(error), wants_json),
    }
}

fn dispatch(
    cli: Cli,
    tree: &clap::Command,
    matches: &ArgMatches,
    arguments: &Arguments,
) -> Result<Exit> {
    let output = cli.global.output;
    let context = context(cli.global, tree, matches, arguments)?;
    if output == Output::Prometheus && !matches!(cli.command, Command::Status(_)) {
        return Err(Error::new("only `kpki status` has --output prometheus"));
    }
    if output == Output::Html && !matches!(cli.command, Command::Audit(_)) {
        return Err(Error::new("only `kpki audit` has --output html"));
    }
    // This thread is one of them, so with RAYON_NUM_THREADS=1 there is no other.
    let threads = rayon::ThreadPoolBuilder::new().use_current_thread();
    if let Err(cause) = threads.build_global() {
        let cause = format!("cannot start a thread for each core: {cause}");
        return Err(Error::new(cause).help("set RAYON_NUM_THREADS=1"));
    }
    let session = Session { context, output };
    let result = cli.command.run(&session, tree);
    result.map_err(|error| session.with_completed_help(error))
}

fn context(
    global: Global,
    tree: &clap::Command,
    mut verb: &ArgMatches,
    arguments: &Arguments,
) -> Result<Context> {
    while let Some((_, below)) = verb.subcommand() {
        verb = below;
    }
    let inventory = verb.try_get_one(INVENTORY).ok().flatten().cloned();
    Ok(Context {
        catalog: Catalog::load(global.catalog.as_deref())?,
        invocation: invocation::of(tree, verb, &global),
        store: global.dir,
        inputs: Inputs {
            inventory,
            profiles: global.profile_folder,
        },
        secrets: Secrets::new(global.passphrase_file).into(),
        ssh: ssh::Client {
            config: verb.try_get_one(SSH_CONFIG).ok().flatten().cloned(),
        },
        now: OffsetDateTime::now_utc().truncate_to_second(),
        run: run::of(arguments, verb),
        dry_run: matches!(verb.try_get_one(DRY_RUN), Ok(Some(true))),
    })
}
