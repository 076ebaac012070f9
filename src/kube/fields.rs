//! The fields of an object. One that is missing or has another type reads as empty.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use time::OffsetDateTime;
use time::format_description::well_known::Rfc3339;
use zeroize::Zeroizing;

use crate::wording::shown;

/// Empty unless the value is a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A field of bytes, which JSON has in base64. Empty if it is anything else.
pub fn decoded(field: &Value) -> Zeroizing<Vec<u8>> {
    STANDARD.decode(text(field)).unwrap_or_default().into()
}

/// Empty unless the value is a list.
pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub fn time_of(value: &Value) -> Option<OffsetDateTime> {
    OffsetDateTime::parse(value.as_str()?, &Rfc3339).ok()
}

/// `NAMESPACE/NAME` or `NAME`, fit for a terminal.
pub fn name_of(object: &Value) -> String {
    let part = |key: &str| shown(text(&object["metadata"][key]));
    match part("namespace").as_str() {
        "" => part("name"),
        namespace => format!("{namespace}/{}", part("name")),
    }
}
