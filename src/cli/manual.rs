//! Man pages, from the command line's own help and the inventory's table of keys.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap_mangen::Man;

use super::{Exit, groups};
use crate::error::{Error, Result};
use crate::inventory::{STARTER, sections};
use crate::store::{create_folder, write_public_file};

/// Write the man pages
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kpki manual ~/.local/share/man")]
pub struct Manual {
    /// The folder for man1 and man5
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

impl Manual {
    pub(super) fn run(self, tree: clap::Command) -> Result<Exit> {
        let mut command = tree.disable_help_subcommand(true);
        command.build();
        write_commands(&command, &self.folder.join("man1"))?;
        let page = inventory_page().into_bytes();
        write(&self.folder.join("man5"), "kpki-inventory.5", &page)?;
        Ok(Exit::Fine)
    }
}

fn write(folder: &Path, name: &str, page: &[u8]) -> Result<()> {
    create_folder(folder)?;
    write_public_file(&folder.join(name), page)
}

fn write_commands(command: &clap::Command, folder: &Path) -> Result<()> {
    let man = Man::new(command.clone()).source("kpki");
    let page = command_page(&man, command).map_err(Error::new)?;
    write(folder, &man.get_filename(), &page)?;
    (command.get_subcommands()).try_for_each(|below| write_commands(below, folder))
}

fn command_page(man: &Man, command: &clap::Command) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    if command.get_bin_name().is_none_or(|name| name == "kpki") {
        render_groups(command, &mut page)?;
    } else if command.has_subcommands() {
        man.render_subcommands_section(&mut page)?;
    }
    // Each paragraph after the help is a heading and lines that must stay as they are.
    let after_help = command.get_after_help().cloned().unwrap_or_default();
    for paragraph in after_help.to_string().split("\n\n") {
        let (heading, lines) = paragraph.split_once(":\n").unwrap_or((paragraph, ""));
        let (heading, lines) = (heading.to_uppercase(), roff(lines));
        writeln!(page, ".SH \"{heading}\"\n.nf\n{lines}.fi")?;
    }
    writeln!(page, ".SH \"SEE ALSO\"\nkpki(1), kpki\\-inventory(5)")?;
    Ok(page)
}

fn render_groups(root: &clap::Command, page: &mut Vec<u8>) -> io::Result<()> {
    writeln!(page, ".SH COMMANDS")?;
    for (title, commands) in groups::of(root) {
        write!(page, ".SS\n{}", roff(title))?;
        for (words, command) in commands {
            let name = roff(&format!("kpki-{}(1)", words.replace(' ', "-")));
            let about = command.get_about().cloned().unwrap_or_default();
            write!(page, ".TP\n{name}{}", roff(&about.to_string()))?;
        }
    }
    Ok(())
}

fn roff(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-");
    let text = text.replace('\'', "\\(aq");
    text.lines().map(|line| format!("\\&{line}\n")).collect()
}

fn inventory_page() -> String {
    let description = "The inventory, by default nodes.yaml, is YAML or JSON. Keys and words are read in any letter case, and one value stands \
        for a list of one. Names lose their case and a trailing dot, and an address among names becomes an IP SAN. Top-level keys that start \
        with x- are ignored, so they can hold anchors.\nNo two nodes may share a name or address. Kubelets' serving certificates come from the \
        cluster CA, so a node outside the control plane may not claim a name or address of the API server.";
    let mut page = format!(
        ".TH kpki-inventory 5 \"\" kpki\n.SH NAME\nkpki\\-inventory \\- the description of a cluster for kpki\n.SH DESCRIPTION\n{}.SH KEYS\n",
        roff(description)
    );
    for (title, keys) in sections() {
        page += &format!(".SS \"{title}\"\n");
        for key in keys {
            let required = if key.required { " (required)" } else { "" };
            page += &format!(".TP\n\\fB{}\\fR{required}\n{}", key.name, roff(key.meaning));
        }
    }
    page + &format!(
        ".SH EXAMPLE\n.nf\n{}.fi\n.SH \"SEE ALSO\"\nkpki(1), kpki\\-import(1), kpki\\-explain(1)\n",
        roff(STARTER)
    )
}
