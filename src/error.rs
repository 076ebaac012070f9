//! Why a command could not run: the cause, where it lies, and what to do.

use std::fmt;
use std::path::Path;

use itertools::Itertools;

use crate::location::{Located, Location};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Ends a command with exit code 2.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub at: Option<Location>,
    pub cause: String,
    pub help: Option<String>,
}

impl Error {
    pub fn new(cause: impl fmt::Display) -> Self {
        Self {
            at: None,
            cause: cause.to_string(),
            help: None,
        }
    }

    pub fn at(mut self, location: &Location) -> Self {
        self.at = Some(location.clone());
        self
    }

    pub fn in_file(self, path: impl AsRef<Path>) -> Self {
        self.at(&Location::file(path.as_ref()))
    }

    pub fn help(mut self, text: impl fmt::Display) -> Self {
        self.help = Some(text.to_string());
        self
    }

    pub fn unreadable(cause: impl fmt::Display) -> Self {
        Self::new(format!("cannot read: {cause}"))
    }

    pub fn over_limit(limit: usize, what: &str) -> Self {
        Self::new(format!("more than the limit of {limit} {what}"))
    }

    /// `unknown role "wroker"`, with the near miss or else the whole choice as help.
    pub fn unknown<S: AsRef<str>>(
        what: &str,
        given: &str,
        known: impl IntoIterator<Item = S>,
    ) -> Self {
        const MAX_LISTED: usize = 20;
        let known: Vec<S> = known.into_iter().collect();
        let names = || known.iter().map(AsRef::as_ref);
        let error = Self::new(format!("unknown {what} {}", crate::wording::quoted(given)));
        match crate::wording::nearest(given, names()) {
            Some(near) => error.help(format!("did you mean \"{near}\"?")),
            None if (1..=MAX_LISTED).contains(&known.len()) => {
                error.help(format!("expected one of: {}", names().join(", ")))
            }
            None => error,
        }
    }
}

impl Location {
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error::new(cause).at(self)
    }
}

impl<T> Located<T> {
    pub fn error(&self, cause: impl fmt::Display) -> Error {
        Error {
            at: self.at.clone(),
            ..Error::new(cause)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(at) = &self.at {
            write!(f, "{at}: ")?;
        }
        f.write_str(&self.cause)?;
        self.help.iter().try_for_each(|help| write!(f, "; {help}"))
    }
}

impl std::error::Error for Error {}
