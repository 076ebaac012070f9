//! A program's release, as far as its behaviour depends on it.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::macros::deserialize_from_text;
use crate::wording::quoted;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Release {
    major: u16,
    minor: u16,
}
deserialize_from_text!(Release);

impl Release {
    pub const fn new(major: u16, minor: u16) -> Self {
        Self { major, minor }
    }

    /// From a tag such as `v1.34.3` or `3.5.16-0`.
    pub fn of_image(image: &str) -> Option<Self> {
        let name = image.split('@').next()?.rsplit('/').next()?;
        name.split_once(':')?.1.trim_start_matches('v').parse().ok()
    }

    /// `None` across major numbers, since the tag is then a vendor's own.
    pub fn has_reached(self, other: Self) -> Option<bool> {
        (self.major == other.major).then_some(self >= other)
    }
}

impl FromStr for Release {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut numbers = text.split(['.', '-']).map(|number| number.parse().ok());
        let release = numbers.next().flatten().zip(numbers.next().flatten());
        let malformed = || Error::new(format!("{} is not a release such as 1.24", quoted(text)));
        let (major, minor) = release.ok_or_else(malformed)?;
        Ok(Self { major, minor })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)
    }
}
