//! Spans of time as people write them.

use std::fmt;
use std::str::FromStr;

use time::{Duration, OffsetDateTime};

use super::quoted;
use crate::error::{Error, Result};

const DAY: u64 = 86_400;
const YEAR: u64 = 365 * DAY;
const UNITS: [(char, u64); 6] = [
    ('y', YEAR),
    ('w', 7 * DAY),
    ('d', DAY),
    ('h', 3_600),
    ('m', 60),
    ('s', 1),
];

/// From one second to 100 years: `365d`, `10y`, or Go's `8760h0m0s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lifetime {
    seconds: u32,
}
serde_as_text!(Lifetime);

impl Lifetime {
    pub const fn days(days: u16) -> Self {
        Self {
            seconds: (days as u32).saturating_mul(DAY as u32),
        }
    }

    pub fn duration(self) -> Duration {
        Duration::seconds(self.seconds.into())
    }

    /// A certificate's start and end. It starts a little early, for clocks that lag.
    pub fn term_from(self, now: OffsetDateTime) -> (OffsetDateTime, OffsetDateTime) {
        let margin = Duration::seconds((self.seconds / 10).min(300).into());
        (now - margin, now + self.duration())
    }
}

impl FromStr for Lifetime {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refusal =
            |fault: &str| Error::new(format!("{} is not a duration{fault}", quoted(text)));
        let seconds = sum_of_parts(&text.trim().to_ascii_lowercase()).ok_or_else(|| {
            refusal("").help(
                "write a whole number and a unit (y, w, d, h, m for minutes, s), such as 365d",
            )
        })?;
        u32::try_from(seconds)
            .ok()
            .filter(|_| (1..=100 * YEAR).contains(&seconds))
            .map(|seconds| Self { seconds })
            .ok_or_else(|| refusal(" from 1s to 100y"))
    }
}

fn sum_of_parts(text: &str) -> Option<u64> {
    text.split_inclusive(|c: char| !c.is_ascii_digit())
        .try_fold(0u64, |sum, part| {
            let (count, unit) = UNITS
                .iter()
                .find_map(|(letter, unit)| Some((part.strip_suffix(*letter)?, *unit)))?;
            Some(sum.saturating_add(count.parse::<u64>().ok()?.saturating_mul(unit)))
        })
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = u64::from(self.seconds);
        let (letter, unit) = UNITS
            .into_iter()
            .find(|(_, unit)| *unit <= DAY && seconds % unit == 0)
            .unwrap_or(('s', 1));
        write!(f, "{}{letter}", seconds / unit)
    }
}

/// Whether a certificate is within `window` of its end, or past it.
/// The default window is 30 days or a third of its life, whichever is shorter.
pub fn is_expiring(
    not_before: OffsetDateTime,
    not_after: OffsetDateTime,
    now: OffsetDateTime,
    window: Option<Lifetime>,
) -> bool {
    let by_default = || Duration::days(30).min((not_after - not_before) / 3);
    not_after - now <= window.map_or_else(by_default, Lifetime::duration)
}

#[cfg(test)]
mod tests {
    use time::macros::datetime;

    use super::*;

    #[test]
    fn go_durations_and_days_mean_the_same() {
        for text in ["365d", "1y", "8760h0m0s", " 365D "] {
            assert_eq!(text.parse::<Lifetime>().unwrap().to_string(), "365d");
        }
    }

    #[test]
    fn a_bare_number_zero_and_overflow_are_refused() {
        for text in [
            "365",
            "",
            "0d",
            "-1d",
            "1.5y",
            "101y",
            "99999999999999999999d",
            "d",
            "1é",
        ] {
            assert!(text.parse::<Lifetime>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_short_certificate_is_expiring_only_in_its_last_third() {
        let (start, end) = (
            datetime!(2030-01-01 0:00 UTC),
            datetime!(2030-01-31 0:00 UTC),
        );
        assert!(!is_expiring(
            start,
            end,
            datetime!(2030-01-20 0:00 UTC),
            None
        ));
        assert!(is_expiring(
            start,
            end,
            datetime!(2030-01-22 0:00 UTC),
            None
        ));
    }
}
