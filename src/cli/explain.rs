use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::path::Path;

use itertools::Itertools;

use super::arguments::inventory;
use super::{Exit, Session};
use crate::error::{Error, Result};
use crate::formats::text::STANDARD_INPUT;
use crate::invocation::shell_path;
use crate::logs::{Diagnosis, diagnose, diagnose_text};
use crate::report::{Screen, logs, plan, print_bytes, rules};
use crate::rules::all;
use crate::workflow::{Selection, lookup};

/// Explain a log line, a finding, or why a certificate has each SAN
///
/// For a log line or a whole log it gives the likely findings, the most frequent first, and the commands to run
/// next. That needs no store, and exits 0 whatever the log holds.
#[derive(clap::Args)]
#[command(arg = inventory(), after_help = "Examples:
  journalctl --unit kubelet | kpki explain -
  kpki explain 'x509: certificate is valid for 192.0.2.11, not 192.0.2.5'
  kpki explain apiserver --node cp1
  kpki explain san-missing
  kpki explain")]
pub struct Explain {
    /// A log line, - for a log on standard input, a finding id, a profile or a certificate's name [default: list the finding ids]
    #[arg(value_name = "WHAT")]
    what: Vec<OsString>,
    /// The node [default: the first that the profile serves]
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// The user
    #[arg(long, value_name = "NAME", conflicts_with = "node")]
    user: Option<String>,
    /// The workload
    #[arg(long, value_name = "NAMESPACE/NAME", conflicts_with_all = ["node", "user", "markdown"])]
    workload: Option<String>,
    /// Print every finding as a Markdown page
    #[arg(long, conflicts_with_all = ["what", "node", "user"])]
    markdown: bool,
}

impl Explain {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        if self.markdown {
            return print_bytes(rules::markdown().as_bytes()).map(|()| Exit::Fine);
        }
        let text = self.what.iter().map(|it| it.to_string_lossy()).join(" ");
        let has_principal = self.node.is_some() || self.user.is_some() || self.workload.is_some();
        let diagnosis = match text.trim() {
            _ if self.what.is_empty() && !has_principal => {
                return session.print(rules::index_text, rules::index_json);
            }
            _ if self.what.is_empty() => return self.certificates(session, None),
            name if name != "-" && !name.contains(char::is_whitespace) => {
                return self.name(session, name);
            }
            _ if has_principal => {
                return Err(Error::new(
                    "--node and --user go with one profile or certificate, and not with a log",
                ));
            }
            "-" => standard_input()?,
            text => diagnose_text(text).map_err(Error::unreadable)?,
        };
        session.print(|| logs::text(&diagnosis), || logs::json(&diagnosis))
    }

    fn name(self, session: &Session, name: &str) -> Result<Exit> {
        if let Some(rule) = all().find(|rule| rule.id.eq_ignore_ascii_case(name)) {
            return session.print(|| rules::rule_text(rule), || rules::rule_json(rule));
        }
        // A few messages are one word, such as "Unauthorized".
        let diagnosis = diagnose(name.as_bytes()).map_err(Error::unreadable)?;
        if !diagnosis.suspects.is_empty() {
            return session.print(|| logs::text(&diagnosis), || logs::json(&diagnosis));
        }
        let (path, result) = (Path::new(name), self.certificates(session, Some(name)));
        // No profile has a dot or a slash in its name.
        match name.contains(['.', '/']) && path.is_file() {
            true => result.map_err(|error| {
                let path = shell_path(path);
                error.help(format!("for a log, run `kpki explain - < {path}`, and for a certificate `kpki inspect {path}`"))
            }),
            false => result,
        }
    }

    fn certificates(self, session: &Session, what: Option<&str>) -> Result<Exit> {
        let mut principal = Selection::of_principal(self.node, self.user);
        principal.workloads.extend(self.workload);
        let folder = lookup::certificates(&session.context, what, &principal)?;
        let text = || plan::explain_text(&folder);
        session.print(text, || plan::explain_json(&folder))
    }
}

fn standard_input() -> Result<Diagnosis> {
    if io::stdin().is_terminal() {
        let mut screen = Screen::default();
        screen.line("Paste the log, and end it with Ctrl-D.");
        screen.print_to_stderr();
    }
    let read = diagnose(io::stdin().lock());
    let diagnosis = read.map_err(|error| Error::unreadable(error).in_file(STANDARD_INPUT))?;
    let error = if diagnosis.lines == 0 {
        Error::new("the log is empty")
            .help("many programs log to standard error, so put 2>&1 before the pipe")
    } else if diagnosis.starts_binary && diagnosis.suspects.is_empty() {
        Error::new("this is neither UTF-8 text nor UTF-16 text with a byte order mark").help(
            "unpack a compressed log with zcat, and read a journal file with journalctl --file",
        )
    } else {
        return Ok(diagnosis);
    };
    Err(error.in_file(STANDARD_INPUT))
}
