//! The commands by job, for `kpki --help` and its man page.

use std::fmt::Write;

use clap::Command;
use clap::builder::StyledStr;

const MAX_WIDTH: usize = 110;

/// Each job's title and commands. A test fails if a command is in none.
const GROUPS: [(&str, &[&str]); 5] = [
    (
        "Build a cluster's PKI",
        &["init", "import", "issue", "pending", "deploy", "export"],
    ),
    (
        "Diagnose and repair any cluster",
        &["verify", "repair", "status", "probe", "explain", "inspect"],
    ),
    (
        "Rotate certificates and CAs while the cluster runs",
        &["rotate", "ca rotate", "ca"],
    ),
    (
        "Grant and review access",
        &["kubeconfig", "sign", "approve", "revoke", "audit"],
    ),
    (
        "Reference",
        &["profiles", "schema", "completions", "manual"],
    ),
];

/// Each job's title, and its commands with the words that call them.
pub fn of(root: &Command) -> impl Iterator<Item = (&'static str, Vec<(&'static str, &Command)>)> {
    let find = move |words: &&'static str| {
        let command = words.split(' ').try_fold(root, Command::find_subcommand);
        Some((*words, command?))
    };
    GROUPS
        .into_iter()
        .map(move |(title, all)| (title, all.iter().filter_map(find).collect()))
}

/// clap has one heading for all commands, so each group is rendered by itself into the template.
pub fn with_grouped_help(root: Command) -> Command {
    let heading = root.get_styles().get_header();
    let mut template = StyledStr::from("{about-with-newline}\n{usage-heading} {usage}\n\n");
    for (title, commands) in of(&root) {
        let list = list(&commands);
        let _ = writeln!(template, "{heading}{title}:{heading:#}\n{}", list.ansi());
    }
    let _ = write!(
        template,
        "{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    root.help_template(template).max_term_width(MAX_WIDTH)
}

fn list(commands: &[(&str, &Command)]) -> StyledStr {
    let all = GROUPS.iter().flat_map(|(_, all)| *all);
    let width = all.map(|words| words.len()).max().unwrap_or_default();
    let row = |(words, command): &(&str, &Command)| {
        Command::new(format!("{words:width$}"))
            .about(command.get_about().cloned().unwrap_or_default())
            .visible_aliases(command.get_visible_aliases().map(str::to_owned))
    };
    Command::new("")
        .subcommands(commands.iter().map(row))
        .disable_help_subcommand(true)
        .max_term_width(MAX_WIDTH)
        .help_template("{subcommands}")
        .render_help()
}
