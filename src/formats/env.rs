//! Env files.

use crate::error::{Error, Result};
use crate::names::quoted;

/// One `KEY=value` line that a shell, systemd and `docker --env-file` all read the same.
pub fn line(name: &str, value: &str) -> Result<String> {
    let is_name = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_name {
        return Err(Error::new(format!(
            "{} is not a variable name",
            quoted(name)
        )));
    }
    // A shell does not expand brackets in an assignment, so IPv6 URLs are safe.
    let plain = |c: char| c.is_ascii_alphanumeric() || "/._-+@:,=[]%".contains(c);
    match value.chars().find(|c| !plain(*c)) {
        None => Ok(format!("{name}={value}\n")),
        Some(stray) => Err(Error::new(format!(
            "the value of {name} holds {stray:?}, which shells, systemd and docker do not all read alike"
        ))),
    }
}
