//! Command-line flags, and `.flags` files that hold one to a line.

use crate::error::{Error, Result};
use crate::names::quoted;

/// One `--name=value` line that stays one argument under `$(cat FILE)` and `xargs`.
pub fn line(name: &str, value: &str) -> Result<String> {
    let name = name.trim_start_matches('-');
    let is_name = !name.is_empty()
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    if !is_name {
        return Err(Error::new(format!("{} is not a flag name", quoted(name))));
    }
    match value
        .chars()
        .find(|c| !c.is_ascii_graphic() || "\"'\\".contains(*c))
    {
        None => Ok(format!("--{name}={value}\n")),
        Some(stray) => Err(Error::new(format!(
            "the value of --{name} holds {stray:?}, so it would not stay one argument"
        ))),
    }
}
