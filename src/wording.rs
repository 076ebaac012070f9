//! How values appear inside sentences.

use std::borrow::Cow;
use std::fmt::Display;

use itertools::Itertools;
use time::format_description::well_known::Rfc3339;
use time::{OffsetDateTime, UtcOffset};

/// The first character that is neither an ASCII letter or digit nor one of `marks`.
pub fn stray_character(text: &str, marks: &str) -> Option<char> {
    let is_stray = |c: &char| !c.is_ascii_alphanumeric() && !marks.contains(*c);
    text.chars().find(is_stray)
}

/// Whether it has only ASCII letters, digits and `marks`.
pub fn is_plain(text: &str, marks: &str) -> bool {
    stray_character(text, marks).is_none()
}

pub fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|b| b.is_ascii_digit())
}

/// Escapes whatever would move the cursor, start a line or reorder text on a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let steers = |c: char| {
        c.is_control()
            || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.chars().any(steers) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if steers(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// A user's value for a message. One that may be a misplaced key is described, not shown.
pub fn quoted(text: &str) -> String {
    const LONGEST_SHOWN: usize = 100;
    if may_be_key_material(text) {
        return format!("(an encoded value of {} bytes, not shown)", text.len());
    }
    match text.char_indices().nth(LONGEST_SHOWN) {
        Some((end, _)) => format!("\"{}…\"", printable(&text[..end])),
        None => format!("\"{}\"", printable(text)),
    }
}

/// The same without quotes, for a name or path from a file that is being checked.
pub fn shown(text: &str) -> String {
    const LONGEST_SHOWN: usize = 300;
    match text.len() > LONGEST_SHOWN || may_be_key_material(text) {
        true => quoted(text),
        false => printable(text).into_owned(),
    }
}

/// A server's words. A proxy may repeat the token that it refuses.
pub fn shown_without(text: &str, token: Option<&str>) -> String {
    match token.filter(|token| !token.is_empty()) {
        Some(token) => shown(&text.replace(token, "[hidden]")),
        None => shown(text),
    }
}

/// Base64 mixes cases and digits over a long run, which names and paths do not.
fn may_be_key_material(text: &str) -> bool {
    const SHORTEST_RUN: usize = 40;
    let looks_encoded = |run: &str| {
        run.len() >= SHORTEST_RUN
            && run.bytes().filter(u8::is_ascii_uppercase).count() * 6 >= run.len()
            && run.bytes().any(|b| b.is_ascii_lowercase())
    };
    text.contains("PRIVATE KEY-----")
        || text
            .split(|c: char| !(c.is_ascii_alphanumeric() || matches!(c, '+' | '/')))
            .any(looks_encoded)
}

/// The known word that `given` most likely meant, if any is close.
pub fn nearest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const LONGEST_COMPARED: usize = 300;
    if given.len() > LONGEST_COMPARED {
        return None;
    }
    let given = given.to_lowercase();
    let distance = |word: &str| strsim::damerau_levenshtein(&given, &word.to_lowercase());
    let words = known.into_iter().map(|word| (distance(word), word));
    words
        .filter(|(distance, word)| *distance <= word.len().max(given.len()).div_ceil(3))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, word)| word)
}

/// `1 node`, `3 nodes`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// `a, b, c`, or on a large cluster the first few and how many more.
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_SHOWN: usize = 8;
    let mut items = items.into_iter();
    let shown = items.by_ref().take(MAX_SHOWN).join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// `2030-01-31`, in UTC.
pub fn day(time: OffsetDateTime) -> String {
    in_utc(time).date().to_string()
}

/// `2030-01-31T12:00:00Z`.
pub fn timestamp(time: OffsetDateTime) -> String {
    let time = in_utc(time).truncate_to_second();
    time.format(&Rfc3339).unwrap_or_else(|_| time.to_string())
}

fn in_utc(time: OffsetDateTime) -> OffsetDateTime {
    time.checked_to_offset(UtcOffset::UTC).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_controls_are_shown_as_text() {
        assert_eq!(quoted("a\n\u{1b}[31mb"), r#""a\n\u{1b}[31mb""#);
        assert_eq!(printable("a\u{202e}b"), r"a\u{202e}b");
    }

    #[test]
    fn a_line_of_base64_is_never_quoted_but_a_long_path_is() {
        let line = "QUJDREVGR0hJSktMTU5PUFFSU1RVVldYWVphYmNkZWZnaGlqa2xtbm9wcXJzdHV2";
        assert_eq!(quoted(line), "(an encoded value of 64 bytes, not shown)");
        let path = "/etc/kubernetes/pki/etcd/some/deeply/nested/folder/ca";
        assert_eq!(quoted(path), format!("\"{path}\""));
    }

    #[test]
    fn only_a_near_word_is_suggested() {
        let known = ["vips", "endpoint", "serviceCIDRs"];
        assert_eq!(nearest("vip", known), Some("vips"));
        assert_eq!(nearest("servicecidr", known), Some("serviceCIDRs"));
        assert_eq!(nearest("colour", known), None);
    }

    #[test]
    fn long_lists_are_cut_with_a_count() {
        assert_eq!(listed(1..=3), "1, 2, 3");
        assert_eq!(listed(1..=11), "1, 2, 3, 4, 5, 6, 7, 8 and 3 more");
    }
}
