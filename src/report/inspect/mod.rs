//! One file in plain words. Of a private key it shows only the type.

mod ca_bundles;
mod config_maps;
mod contents;
mod part;
mod secrets;

use time::OffsetDateTime;

pub use self::part::{Part, json, text};

use self::contents::{decoded, file, text_of};
use crate::formats::secret;
use crate::formats::yaml::YamlError;

/// Empty if the file holds nothing that is known.
pub fn describe(bytes: &[u8], now: OffsetDateTime) -> Result<Vec<Part>, YamlError> {
    let Some(text) = text_of(bytes) else {
        return Ok(file(bytes, now));
    };
    if secret::has_secrets(&text) || secret::has_config_maps(&text) || ca_bundles::may_be_in(&text)
    {
        let documents = secret::documents(&text)?;
        let mut parts = secrets::describe(&secret::read(&documents), now);
        parts.extend(config_maps::describe(&documents, now));
        parts.extend(ca_bundles::describe(&documents, now));
        if !parts.is_empty() {
            return Ok(parts);
        }
    }
    let parts = plain_or_encoded(bytes, now);
    if !parts.is_empty() {
        return Ok(parts);
    }
    // A jsonpath with `[*]` puts a space between its values.
    let values = text.split_whitespace();
    let each = values.map(|value| plain_or_encoded(value.as_bytes(), now));
    let all: Option<Vec<_>> = each.map(|it| (!it.is_empty()).then_some(it)).collect();
    Ok(all.into_iter().flatten().flatten().collect())
}

fn plain_or_encoded(bytes: &[u8], now: OffsetDateTime) -> Vec<Part> {
    let (mut parts, mut encoded) = (file(bytes, now), decoded(bytes));
    for note in [", in base64", ", in base64 twice"] {
        if let Some(inner) = encoded.filter(|_| parts.is_empty()) {
            parts = file(&inner, now);
            parts.iter_mut().for_each(|part| part.title += note);
            encoded = decoded(&inner);
        } else {
            break;
        }
    }
    parts
}
