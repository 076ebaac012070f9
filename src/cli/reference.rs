//! The verbs that print what is built in.

use super::{Exit, Session};
use crate::error::Result;
use crate::inventory::json_schema;
use crate::report::{plan, print_bytes, print_json};
use crate::workflow::lookup;

/// List the profiles, or print one as YAML to start your own from
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kpki profiles
  kpki profiles worker > my-profiles/worker.yaml")]
pub struct Profiles {
    /// The profile to print
    name: Option<String>,
}

impl Profiles {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let profiles = lookup::profiles(&session.context)?;
        if let Some(name) = self.name {
            return print_bytes(profiles.named(&name)?.text.as_bytes()).map(|()| Exit::Fine);
        }
        let text = || plan::profiles_text(&profiles);
        session.print(text, || plan::profiles_json(&profiles))
    }
}

/// Print the inventory's JSON Schema, for editors
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kpki schema > nodes.schema.json")]
pub struct Schema {}

impl Schema {
    pub(super) fn run(self) -> Result<Exit> {
        print_json(&json_schema()).map(|()| Exit::Fine)
    }
}

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kpki completions bash > ~/.local/share/bash-completion/completions/kpki")]
pub struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub(super) fn run(self, mut tree: clap::Command) -> Result<Exit> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut tree, "kpki", &mut script);
        print_bytes(&script).map(|()| Exit::Fine)
    }
}
