//! Arguments that several verbs share.

use std::path::PathBuf;

use clap::{Arg, arg, value_parser};
use time::format_description::well_known::Rfc3339;
use time::macros::format_description;
use time::{Date, OffsetDateTime};

use crate::error::{Error, Result};
use crate::lifetime::Lifetime;

/// A verb only declares these. Their values reach it in the `Context`.
pub const INVENTORY: &str = "inventory";
pub const DRY_RUN: &str = "dry_run";
pub const REASON: &str = "reason";
pub const SSH_CONFIG: &str = "ssh_config";

pub fn inventory() -> Arg {
    arg!(-i --inventory <FILE>)
        .id(INVENTORY)
        .value_parser(value_parser!(PathBuf))
        .help("The inventory, in any format that import reads, or - for standard input [default: the one last issued from, else nodes.yaml]")
}

pub fn dry_run() -> Arg {
    arg!(--"dry-run" "Show each change and its reason, and write nothing").id(DRY_RUN)
}

pub fn reason() -> Arg {
    arg!(--reason <TEXT> "Why the certificates are issued, such as a ticket number; recorded in the ledger").id(REASON)
}

pub fn ssh_config() -> Arg {
    arg!(--"ssh-config" <FILE> "The SSH configuration to use in place of ~/.ssh/config")
        .id(SSH_CONFIG)
        .value_parser(value_parser!(PathBuf))
}

#[derive(clap::Args)]
pub struct At {
    /// Check dates as of this time: 2030-01-31, 2030-01-31T12:00:00Z or +90d
    #[arg(long = "at", value_name = "TIME", value_parser = parse_time)]
    pub time: Option<OffsetDateTime>,
}

pub fn parse_time(text: &str) -> Result<OffsetDateTime> {
    if let Some(span) = text.strip_prefix('+') {
        return Ok(OffsetDateTime::now_utc() + span.parse::<Lifetime>()?.duration());
    }
    let day = Date::parse(text, format_description!("[year]-[month]-[day]"));
    day.map(|day| day.midnight().assume_utc())
        .or_else(|_| OffsetDateTime::parse(text, &Rfc3339))
        .map_err(|_| Error::new("expected 2030-01-31, 2030-01-31T12:00:00Z or +90d"))
}
