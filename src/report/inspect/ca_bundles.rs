//! The `caBundle`s of webhook configurations, APIServices and CRDs.

use time::OffsetDateTime;

use super::contents::{decoded, file};
use super::part::Part;
use super::secrets::{SPACED, unread_by_go};
use crate::formats::secret::{decode, is_spaced};
use crate::formats::yaml::Yaml;
use crate::kube::callers::{IN_OBJECT, IN_WEBHOOK};
use crate::wording::shown;
use crate::x509::Certificate;

pub fn may_be_in(text: &str) -> bool {
    text.contains("caBundle") && text.contains("apiVersion")
}

pub fn describe(documents: &[Yaml], now: OffsetDateTime) -> Vec<Part> {
    let objects = documents.iter().flat_map(Yaml::one_or_more);
    let listed = objects.flat_map(|one| std::iter::once(one).chain(one.list_at(&["items"])));
    let bundles = listed.flat_map(bundles_in);
    bundles
        .flat_map(|(owner, value)| bundle(&owner, value, now))
        .collect()
}

/// Each with what it belongs to.
fn bundles_in(object: &Yaml) -> Vec<(String, &Yaml)> {
    let owner = |kind: Option<&str>, name: Option<&str>| {
        let (kind, name) = (kind.unwrap_or("object"), name.unwrap_or("without a name"));
        shown(&format!("{kind} {name}"))
    };
    let of_webhooks = object.list_at(&["webhooks"]).iter().filter_map(|hook| {
        let bundle = bundle_at(hook, &[IN_WEBHOOK])?;
        Some((owner(Some("webhook"), hook.text_at(&["name"])), bundle))
    });
    let (kind, name) = (
        object.text_at(&["kind"]),
        object.text_at(&["metadata", "name"]),
    );
    // One webhook may have been cut out of its configuration.
    let mut paths = [&[IN_WEBHOOK][..]].into_iter().chain(IN_OBJECT);
    let own = paths.find_map(|path| Some((owner(kind, name), bundle_at(object, path)?)));
    of_webhooks.chain(own).collect()
}

fn bundle_at<'a>(object: &'a Yaml, path: &[&str]) -> Option<&'a Yaml> {
    let config = path.iter().try_fold(object, |node, key| node.get(key))?;
    config.get("caBundle")
}

fn bundle(owner: &str, value: &Yaml, now: OffsetDateTime) -> Vec<Part> {
    let bytes = value.text().and_then(decode);
    let problem = match &bytes {
        Some(_) if value.text().is_some_and(is_spaced) => Some(SPACED.to_owned()),
        Some(bytes) => fault(bytes, now),
        None => Some("it is not base64".to_owned()),
    };
    let own = Part::new("caBundle", format!("The caBundle of the {owner}"))
        .fact("line", value.line)
        .list("faults", problem);
    let contents = bytes
        .iter()
        .flat_map(|bytes| file(bytes, now))
        .map(|mut part| {
            part.title += &format!(", in the caBundle of the {owner}");
            part
        });
    std::iter::once(own).chain(contents).collect()
}

fn fault(bytes: &[u8], now: OffsetDateTime) -> Option<String> {
    let is_valid = |one: &Certificate| (one.not_before()..=one.not_after()).contains(&now);
    let is_pem = |inner: &[u8]| Certificate::all_from_pem(inner).is_ok();
    Some(match Certificate::all_from_pem(bytes) {
        Ok(all) if !all.iter().any(is_valid) => "no certificate in it is valid now".to_owned(),
        Ok(_) => format!(
            "Go programs do not read it, because {}",
            unread_by_go(bytes)?
        ),
        Err(_) if bytes.trim_ascii().is_empty() => "it is empty or only a placeholder".to_owned(),
        Err(_) if decoded(bytes).is_some_and(|inner| is_pem(&inner)) => {
            "it is encoded in base64 once too often".to_owned()
        }
        Err(error) => error.to_string(),
    })
}
