//! From a log to the findings behind it, and the commands to run next.

mod advice;
mod bootstrap;
mod connection;
mod lines;
mod matcher;
mod message;
mod sample;
mod suspect;
mod tally;

pub use advice::{Advice, advise};
pub use suspect::Suspect;
pub use tally::{Diagnosis, diagnose, diagnose_text};

use regex::bytes::{Regex, RegexBuilder};

/// One of kpki's own expressions, in which letter case does not count.
fn expression(source: &str) -> Regex {
    let mut builder = RegexBuilder::new(source);
    let built = builder.unicode(false).case_insensitive(true).build();
    built.expect("the expression is valid")
}
