//! Waiting for a change to a collection.

use std::io::BufReader;

use serde_json::{Deserializer, Value};
use ureq::http::{Method, StatusCode};

use super::client::{Client, Failure, JSON};
use super::fields::text;
use super::pruned::Pruned;

/// Within the limit on any request, so that a connection that has died in silence is given up.
const WATCH_SECONDS: u32 = 25;

impl Client {
    /// The collection's present resourceVersion.
    pub fn version_of(&self, path: &str) -> Result<String, Failure> {
        let Pruned(page) = self.send(&Method::GET, &format!("{path}?limit=1"), (JSON, ""))?;
        Ok(text(&page["metadata"]["resourceVersion"]).to_owned())
    }

    /// Returns at the first object that `is_wanted` accepts among those added or changed after `version`. It also
    /// returns when the watch ends, breaks or has expired. In each case the caller lists the collection again.
    pub fn watch(
        &self,
        path: &str,
        version: &str,
        is_wanted: impl Fn(&Value) -> bool,
    ) -> Result<(), Failure> {
        let path =
            format!("{path}?watch=1&resourceVersion={version}&timeoutSeconds={WATCH_SECONDS}");
        let body = match self.route().open(&Method::GET, &path, (JSON, "")) {
            Err(failure) if failure.has_status(StatusCode::GONE) => return Ok(()),
            result => result?,
        };
        let events = Deserializer::from_reader(BufReader::new(body.into_reader())).into_iter();
        for Pruned(event) in events.map_while(Result::ok) {
            match text(&event["type"]) {
                "ADDED" | "MODIFIED" if is_wanted(&event["object"]) => break,
                // Such as status 410, when etcd no longer has `version`.
                "ERROR" => break,
                _ => {}
            }
        }
        Ok(())
    }
}
