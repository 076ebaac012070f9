//! Secrets of the type kubernetes.io/service-account-token, whose tokens nothing renews.

use std::time::Duration;

use serde_json::{Value, json};

use crate::authority::Authorities;
use crate::deploy::node::key_id_of;
use crate::deploy::poll;
use crate::error::{Error, Result};
use crate::kube::{Client, Failure, decoded, name_of};
use crate::wording::listed;

const LEGACY: &str = "/api/v1/secrets?fieldSelector=type%3Dkubernetes.io%2Fservice-account-token";
/// Set with the change, so that a resumed deploy still names the Secret.
const RENEWED_FOR: &str = "kpki/token-key";

pub struct Secret {
    pub name: String,
    /// Whether its token is from the key that signs now. One that has none yet is not.
    pub is_current: bool,
    has_token: bool,
    was_renewed: bool,
}

pub fn legacy_tokens(api: &Client, authorities: &Authorities) -> Result<Vec<Secret>, Failure> {
    let signer = authorities.service_account.key_ids().remove(0);
    api.list(LEGACY, |secret: &Value| {
        let token = decoded(&secret["data"]["token"]);
        Some(Secret {
            name: name_of(secret),
            is_current: key_id_of(&String::from_utf8_lossy(&token)).as_ref() == Some(&signer),
            has_token: !token.is_empty(),
            was_renewed: secret["metadata"]["annotations"][RENEWED_FOR] == *signer,
        })
    })
}

/// The token controller fills in a Secret that has no token (`secretUpdateNeeded` in
/// pkg/controller/serviceaccount/tokens_controller.go). Gives the names of those that have a new one.
pub fn renew_legacy_tokens(
    api: &Client,
    authorities: &Authorities,
    timeout: Duration,
) -> Result<Vec<String>> {
    let signer = authorities.service_account.key_ids().remove(0);
    let patch =
        json!({"metadata": {"annotations": {RENEWED_FOR: signer}}, "data": {"token": null}});
    for secret in legacy_tokens(api, authorities)?
        .iter()
        .filter(|it| it.has_token && !it.is_current)
    {
        api.patch(
            &format!(
                "/api/v1/namespaces/{}",
                secret.name.replace('/', "/secrets/")
            ),
            &patch,
        )?;
    }
    let is_awaited = |secret: &&Secret| secret.was_renewed && !secret.is_current;
    let all = poll(
        timeout,
        || legacy_tokens(api, authorities),
        |all| !all.iter().flatten().any(|it| is_awaited(&it)),
    )?;
    match listed(all.iter().filter(is_awaited).map(|secret| &secret.name)) {
        awaited if awaited.is_empty() => Ok(all
            .into_iter()
            .filter(|it| it.was_renewed)
            .map(|it| it.name)
            .collect()),
        awaited => Err(Error::new(format!(
            "the controller manager has put no token of the new key into {awaited}"
        ))),
    }
}
