//! What a planned kubeconfig must say, and how a stored one differs from that.

use zeroize::Zeroizing;

use super::comparison::Comparison;
use super::difference::Difference;
use super::model::{Packaging, into_bytes};
use crate::authority::Authorities;
use crate::error::{Error, Result};
use crate::formats::kubeconfig::{ClientKey, Embedded, UserEntry};
use crate::identity::CaName;
use crate::plan::{Artifact, Content, Plan};
use crate::store::Entry;
use crate::x509::{Certificate, PrivateKey};

const CA_FIELD: &str = "certificate-authority-data";

/// Without `key_pem` it names the key's file on the node.
pub fn kubeconfig(
    plan: &Plan<'_>,
    authorities: &Authorities,
    artifact: &Artifact,
    certificate: &Certificate,
    key_pem: Option<&str>,
) -> Result<Zeroizing<String>> {
    render(plan, authorities, artifact, certificate, key_pem, None)
}

fn render(
    plan: &Plan<'_>,
    authorities: &Authorities,
    artifact: &Artifact,
    certificate: &Certificate,
    key_pem: Option<&str>,
    entry: Option<UserEntry>,
) -> Result<Zeroizing<String>> {
    let Content::Kubeconfig {
        identity,
        server,
        user_entry,
    } = &artifact.content
    else {
        return Err(Error::new(format!("{} is not a kubeconfig", artifact.path)));
    };
    let cluster = &plan.inventory.cluster;
    let key_file = || format!("{}.key", cluster.install_dir.join(&artifact.path));
    let key_file = key_pem.is_none().then(key_file).unwrap_or_default();
    let embedded = Embedded {
        cluster: &cluster.name.value,
        server: &server.url(),
        user: &identity.subject.common_name,
        user_entry: entry.unwrap_or(*user_entry),
        ca_pem: &authorities.ca(&CaName::CLUSTER)?.bundle_pem(),
        certificate_pem: &certificate.to_pem(),
        key: key_pem.map_or(ClientKey::File(&key_file), ClientKey::Pem),
    };
    Ok(embedded.render())
}

impl Comparison<'_> {
    pub(super) fn kubeconfig(
        &self,
        artifact: &Artifact,
        certificate: &Certificate,
        key: Option<&PrivateKey>,
        entry: &Entry,
    ) -> Result<Packaging> {
        let key = key.map(PrivateKey::to_pem);
        let (plan, authorities) = (self.inputs.plan, self.inputs.authorities);
        let key = key.as_deref().map(String::as_str);
        let with = |entry| render(plan, authorities, artifact, certificate, key, entry);
        let (found, wanted) = (entry.bytes().unwrap_or_default(), with(None)?);
        // A user's kubeconfig from before the entry had the cluster's name stays until it must change anyway.
        if found == wanted.as_bytes() || found == with(Some(UserEntry::Name))?.as_bytes() {
            return Ok(None);
        }
        let found = Zeroizing::new(String::from_utf8_lossy(found).into_owned());
        let differs = |field| Embedded::field(&found, field) != Embedded::field(&wanted, field);
        let difference = if differs(CA_FIELD) {
            let bundle = Embedded::data(&found, CA_FIELD).unwrap_or_default();
            self.trust(&CaName::CLUSTER, &bundle)?
        } else if differs("server") {
            Difference::Server
        } else {
            Difference::Edited
        };
        Ok(Some((difference, vec![into_bytes(wanted)])))
    }
}
