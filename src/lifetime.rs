//! Spans of time as people write them.

use std::fmt;
use std::str::FromStr;

use time::{Duration, OffsetDateTime};

use crate::error::{Error, Result};
use crate::macros::serde_as_text;
use crate::wording::{counted, quoted};

const MINUTE: u64 = 60;
const HOUR: u64 = 3_600;
const DAY: u64 = 86_400;
const YEAR: u64 = 365 * DAY;
const UNITS: [(char, u64); 6] = [
    ('y', YEAR),
    ('w', 7 * DAY),
    ('d', DAY),
    ('h', HOUR),
    ('m', MINUTE),
    ('s', 1),
];

/// From one second to 100 years: `365d`, `10y`, or Go's `8760h0m0s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Lifetime {
    seconds: u32,
}
serde_as_text!(Lifetime, {"type": "string"});

impl Lifetime {
    /// How long before its end a certificate counts as expiring, unless it is short-lived.
    pub const RENEWAL_WINDOW: Self = Self::days(30);

    pub const fn days(days: u16) -> Self {
        let seconds = (days as u32).saturating_mul(DAY as u32);
        Self { seconds }
    }

    pub const fn seconds(seconds: u32) -> Self {
        Self { seconds }
    }

    pub fn duration(self) -> Duration {
        Duration::seconds(self.seconds.into())
    }

    /// A certificate's start and end. It is backdated a little, for clocks that are slow.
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
        let help = "write a whole number and a unit (y, w, d, h, m for minutes, s), such as 365d; write months as days";
        let parts = parts(text.trim()).ok_or_else(|| refusal("").help(help))?;
        let total = parts.iter().map(Part::seconds).fold(0, u64::saturating_add);
        if let Some(part) = may_be_months(&parts) {
            return Err(ambiguous(text, part, total));
        }
        match u32::try_from(total) {
            Ok(seconds) if (1..=100 * YEAR).contains(&total) => Ok(Self { seconds }),
            _ => Err(refusal(" from 1s to 100y")),
        }
    }
}

/// A number and its unit, such as the `30m` of `1h30m`.
struct Part {
    count: u64,
    /// In seconds.
    unit: u64,
    is_upper_case: bool,
}

impl Part {
    fn seconds(&self) -> u64 {
        self.count.saturating_mul(self.unit)
    }
}

fn parts(text: &str) -> Option<Vec<Part>> {
    let part = |text: &str| {
        let letter = text.chars().next_back()?;
        let is_its_unit = |(known, _): &(char, u64)| known.eq_ignore_ascii_case(&letter);
        let (_, unit) = UNITS.into_iter().find(is_its_unit)?;
        Some(Part {
            count: text.strip_suffix(letter)?.parse().ok()?,
            unit,
            is_upper_case: letter.is_ascii_uppercase(),
        })
    };
    let texts = text.split_inclusive(|c: char| !c.is_ascii_digit());
    texts.map(part).collect()
}

/// Many programs read `6M` as months, and people read the `m` of `1y6m` and `6m15d` so.
/// After hours or before seconds it can only be minutes.
fn may_be_months(parts: &[Part]) -> Option<&Part> {
    parts.iter().enumerate().find_map(|(index, part)| {
        let before = parts[..index].last().map(|part| part.unit);
        let after = parts.get(index + 1).map(|part| part.unit);
        let is_in_a_time = before == Some(HOUR) || after == Some(1);
        let is_in_a_date = before == Some(YEAR) || after.is_some_and(|unit| unit >= DAY);
        let is_unclear = !is_in_a_time && (part.is_upper_case || is_in_a_date);
        (part.unit == MINUTE && part.count > 0 && is_unclear).then_some(part)
    })
}

/// `total` is the whole duration in seconds, with `part` read as minutes.
fn ambiguous(text: &str, part: &Part, total: u64) -> Error {
    let months = (part.count.saturating_mul(365) / 12).saturating_mul(DAY);
    let days = months.saturating_add(total - part.seconds()) / DAY;
    let minutes = total / MINUTE;
    let help = format!("write {days}d for months, or {minutes}m for minutes");
    let count = usize::try_from(part.count).unwrap_or(usize::MAX);
    let [months, minutes] = ["month", "minute"].map(|unit| counted(count, unit));
    let text = quoted(text);
    let cause = format!("{text} is ambiguous: it could mean {months} or {minutes}");
    Error::new(cause).help(help)
}

impl fmt::Display for Lifetime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = u64::from(self.seconds);
        let divides = |(_, unit): &(char, u64)| *unit <= DAY && seconds % unit == 0;
        let (letter, unit) = UNITS.into_iter().find(divides).unwrap_or(('s', 1));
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
    let by_default = || {
        Lifetime::RENEWAL_WINDOW
            .duration()
            .min((not_after - not_before) / 3)
    };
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
    fn minutes_that_cannot_be_months_are_read() {
        for (text, read) in [
            ("6m", "6m"),
            ("1d30m", "1470m"),
            ("1H30M", "90m"),
            ("5M30S", "330s"),
            ("8760H0M0S", "365d"),
            ("1Y", "365d"),
        ] {
            assert_eq!(text.parse::<Lifetime>().unwrap().to_string(), read);
        }
    }

    #[test]
    fn minutes_that_may_be_months_are_refused_with_both_spellings() {
        for (text, help) in [
            ("12M", "write 365d for months, or 12m for minutes"),
            ("1Y6M", "write 547d for months, or 525606m for minutes"),
            ("1y6m", "write 547d for months, or 525606m for minutes"),
            ("1m15d", "write 45d for months, or 21601m for minutes"),
        ] {
            assert_eq!(text.parse::<Lifetime>().unwrap_err().help.unwrap(), help);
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
            "18446744073709551615M1y",
            "1é",
        ] {
            assert!(text.parse::<Lifetime>().is_err(), "{text:?}");
        }
    }

    #[test]
    fn a_short_certificate_is_expiring_only_in_its_last_third() {
        let start = datetime!(2030-01-01 0:00 UTC);
        let after = |days| start + Duration::days(days);
        assert!(!is_expiring(start, after(30), after(19), None));
        assert!(is_expiring(start, after(30), after(21), None));
    }
}
