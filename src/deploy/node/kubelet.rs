//! The credentials that a kubelet has got for itself and for its pods.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use itertools::Itertools;
use zeroize::Zeroizing;

use super::TIMEOUT;
use super::files::{Change, Content};
use super::foreign_file::ForeignFile;
use crate::deploy::goal::{Goal, NodeGoal};
use crate::identity::CaName;
use crate::paths::{NodePath, Secrecy};
use crate::runbook::Task;
use crate::ssh::{Failure, Session};
use crate::supervisor::Service;
use crate::x509::{Material, Signature};

const ROOT_DIR: &str = "/var/lib/kubelet";
const CLIENT: &str = "kubelet-client-current.pem";
const SERVER: &str = "kubelet-server-current.pem";
/// The kubelet replaces the two above only if they are links (`updateSymlink` in client-go's certificate store).
const OWN_SERVER: &str = "kubelet-server-kpki.pem";

pub struct Kubelet {
    /// Only where another tool wrote it, and no flag names a serving certificate.
    pub config: Option<ForeignFile>,
    /// Its own certificates that are revoked, or come from a CA which no longer signs.
    pub stale_client: Option<NodePath>,
    pub stale_server: Option<NodePath>,
    /// The UIDs of its pods that have a token from a key which no longer signs. Read only in a rotation of that key.
    pub stale_tokens: Vec<String>,
    pub has_tokens: bool,
}

impl Kubelet {
    pub fn read(
        session: &mut Session,
        goal: &Goal<'_>,
        service: &Service,
    ) -> Result<Self, Failure> {
        let path = |name, usual: &str, file: &str| {
            let folder = service.setting(name).unwrap_or(usual);
            format!("{folder}/{file}").parse::<NodePath>().ok()
        };
        let mut stale = |file| match path("cert-dir", &format!("{ROOT_DIR}/pki"), file) {
            Some(path) => Ok::<_, Failure>(is_stale(session, goal, &path)?.then_some(path)),
            None => Ok(None),
        };
        let (stale_client, stale_server) = (stale(CLIENT)?, stale(SERVER)?);
        let is_wanted = goal.runbook.has(&Task::PodsTokens)
            || goal.authorities.service_account.phase.changed_signer()
                && goal.authorities.service_account.other.is_some();
        let tokens = match path("root-dir", ROOT_DIR, "pods").filter(|_| is_wanted) {
            Some(pods) => tokens(session, goal, &pods)?,
            None => Vec::new(),
        };
        let has_foreign_config = goal.is_foreign && service.setting("tls-cert-file").is_none();
        let config =
            path("config", &format!("{ROOT_DIR}/config.yaml"), "").filter(|_| has_foreign_config);
        Ok(Self {
            config: config
                .map(|path| ForeignFile::read(session, path))
                .transpose()?
                .flatten(),
            stale_client,
            stale_server,
            has_tokens: !tokens.is_empty(),
            stale_tokens: tokens
                .into_iter()
                .filter_map(|(pod, is_stale)| is_stale.then_some(pod))
                .unique()
                .collect(),
        })
    }

    /// Without its own client certificate it takes the one in kubelet.conf. In place of its own serving certificate
    /// it gets the store's, so that it serves while nobody has approved a new CSR.
    pub fn cache_changes(&self, own: &NodeGoal) -> Vec<Change> {
        let mut changes = Vec::new();
        if let Some(path) = self
            .stale_client
            .clone()
            .filter(|_| own.file("kubelet.conf").is_some())
        {
            changes.push(Change {
                path,
                content: Content::Absent,
            });
        }
        let Some(link) = self.stale_server.clone() else {
            return changes;
        };
        let beside = link.as_str().replace(SERVER, OWN_SERVER).parse().ok();
        match (
            own.file("pki/kubelet.crt").zip(own.file("pki/kubelet.key")),
            beside,
        ) {
            (Some((certificate, key)), Some(path)) => {
                let bytes = Zeroizing::new([&certificate.bytes[..], &key.bytes].concat());
                let (mode, owner) = (Secrecy::Secret.mode(), key.owner.clone());
                changes.push(Change {
                    path,
                    content: Content::File { bytes, mode, owner },
                });
                changes.push(Change {
                    path: link,
                    content: Content::Link(OWN_SERVER),
                });
            }
            _ => changes.push(Change {
                path: link,
                content: Content::Absent,
            }),
        }
        changes
    }
}

fn is_stale(session: &mut Session, goal: &Goal<'_>, path: &NodePath) -> Result<bool, Failure> {
    let script =
        format!("[ ! -f {path} ] || sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' {path}");
    let leaf = Material::read(&session.run(&script, TIMEOUT)?).certificate();
    let (Ok(leaf), Ok(ca)) = (leaf, goal.authorities.ca(&CaName::CLUSTER)) else {
        return Ok(false);
    };
    let has_signed = |issuer| leaf.signed_by(issuer) == Signature::Valid;
    let is_revoked = (goal.authorities.revocations.serials).contains_key(leaf.serial());
    Ok(is_revoked || !has_signed(ca.certificate()) && ca.history().any(has_signed))
}

/// Each token's pod, and whether the token is stale. Only a token's header leaves the node.
fn tokens(
    session: &mut Session,
    goal: &Goal<'_>,
    pods: &NodePath,
) -> Result<Vec<(String, bool)>, Failure> {
    let script = format!(
        "[ -d {pods} ] || exit 0; cd {pods}; set --\nfor file in */volumes/kubernetes.io~projected/*/*; do [ ! -f \"$file\" ] || set -- \"$@\" \"$file\"; done\n[ $# = 0 ] || grep -sHo -m 1 '^eyJ[A-Za-z0-9_-]*\\.' -- \"$@\" || true"
    );
    let known = goal.authorities.service_account.key_ids();
    let token = |line: &str| {
        let (file, header) = line.rsplit_once(':')?;
        let id = key_id_of(header)?;
        let position = known.iter().position(|own| *own == id);
        // Another volume may hold a token that the API server never made.
        (position.is_some() || file.contains("/kube-api-access-")).then_some(())?;
        Some((file.split('/').next()?.to_owned(), position != Some(0)))
    };
    Ok(session
        .text(&script, TIMEOUT)?
        .lines()
        .filter_map(token)
        .collect())
}

/// The `kid` in the header of a JSON Web Token.
pub fn key_id_of(token: &str) -> Option<String> {
    let header = URL_SAFE_NO_PAD.decode(token.split('.').next()?).ok()?;
    let header: serde_json::Value = serde_json::from_slice(&header).ok()?;
    Some(header["kid"].as_str()?.to_owned())
}
