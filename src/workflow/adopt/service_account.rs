//! Finds the key that signs service-account tokens, and says which earlier tokens would be refused.

use itertools::Itertools;

use super::files::{Files, FoundKey, wrong_key};
use super::in_use::differs;
use super::{Adoption, by_name, partial};
use crate::catalog::{Meaning, ProgramId};
use crate::error::Result;
use crate::finding::Finding;
use crate::identity::CaName;
use crate::location::Location;
use crate::rules::CA_SHARED;
use crate::scan::{File, NodeFacts};
use crate::wording::quoted;
use crate::x509::PublicKey;

/// A file of keys that tokens are verified with.
type Verifier = (std::path::PathBuf, Vec<PublicKey>);

impl Adoption {
    pub(super) fn read_service_account(
        &mut self,
        files: &Files,
        nodes: &[NodeFacts],
    ) -> Result<()> {
        let mut verifiers = verifiers(nodes);
        let Some(key) = signing_key(files, nodes, &verifiers)? else {
            let problem = "was not found, so it is new and earlier tokens will be refused";
            self.warn("the service-account key", problem);
            return Ok(());
        };
        if verifiers.is_empty() {
            let beside = key.path.with_file_name("sa.pub");
            let public = files.materials().find(|(path, _)| *path == beside);
            let keys = public.map(|(_, public)| public.public_keys().cloned().collect());
            verifiers.extend(keys.map(|keys| (beside, keys)));
        }
        let own = key.key.public_key();
        if let Some((path, _)) = verifiers.first()
            && !verifiers.iter().any(|(_, keys)| keys.contains(own))
        {
            return Err(wrong_key(&key.path, path));
        }
        let others = verifiers
            .iter()
            .filter(|(_, keys)| keys.iter().any(|one| one != own));
        for (path, _) in
            others.unique_by(|(_, keys)| Vec::from_iter(keys.iter().map(PublicKey::der)))
        {
            self.warn(
                path.display(),
                "holds other keys too, whose tokens will be refused",
            );
        }
        self.check_shared_key(&key);
        self.check_issuer(nodes);
        self.service_account = Some(key);
        Ok(())
    }

    fn check_shared_key(&mut self, key: &FoundKey) {
        if let Some((name, _)) = self.cas.iter().find(|(_, ca)| ca.key.is_same_as(key)) {
            let problem = format!(
                "is the {name} CA's key, which is therefore unencrypted in the store and on every API server"
            );
            let finding = Finding::new(&CA_SHARED, "the service-account key", problem)
                .at(Location::file(&key.path))
                .fix(format!(
                    "Replace both keys: kpki ca rotate start {name} service-account."
                ));
            self.findings.push(finding.into_warning());
        }
    }

    /// An API server refuses a token whose issuer it is not given (`hasCorrectIssuer` in Kubernetes'
    /// pkg/serviceaccount/jwt.go).
    fn check_issuer(&mut self, nodes: &[NodeFacts]) {
        let configs = nodes.iter().flat_map(|node| &node.configs);
        let mut issuers = configs.filter_map(|config| config.first(Meaning::TokenIssuer));
        let is_usual = |issuer: &str| issuer.starts_with("https://kubernetes.default.svc.");
        if let Some(issuer) = issuers.find(|one| !is_usual(&one.value) && !one.is_unexpanded()) {
            let problem = format!(
                "is {}, and kpki's kube-apiserver.flags names another, under which earlier tokens are refused",
                quoted(&issuer.value)
            );
            let fix = "Keep that flag on each API server, before kpki's flags.";
            let finding = partial("the tokens' issuer", problem).at(issuer.at.clone());
            self.findings.push(finding.fix(fix));
        }
    }
}

fn verifiers(nodes: &[NodeFacts]) -> Vec<Verifier> {
    let files = nodes
        .iter()
        .flat_map(|node| &node.token_verifiers)
        .flatten();
    let verifier = |file: &File| (file.at.file.to_path_buf(), file.verifying_keys.clone());
    files.map(verifier).collect()
}

/// The key that the API server signs with, else the controller manager's, else one that tokens are verified with,
/// else one that is named like it. Another signing key must be one that API servers accept too.
fn signing_key(
    files: &Files,
    nodes: &[NodeFacts],
    verifiers: &[Verifier],
) -> Result<Option<FoundKey>> {
    let is_of_api_server = |file: &File| {
        let program = file.setting.as_ref().and_then(|setting| setting.program);
        program == Some(ProgramId::API_SERVER.as_str())
    };
    let signers = nodes.iter().flat_map(|node| &node.token_signers);
    let signers = signers.sorted_by_key(|file| !is_of_api_server(file));
    let mut paths = Vec::from_iter(signers.map(|file| &*file.at.file));
    if paths.is_empty() {
        for (path, keys) in verifiers {
            let mut found = keys.iter().filter_map(|key| files.key_of(key, path).ok()?);
            if let Some(key) = found.next() {
                return Ok(Some(key));
            }
        }
        paths.extend(by_name::service_account_keys(files));
    }
    let keys: Vec<FoundKey> = paths
        .iter()
        .map(|path| files.private_key(path))
        .try_collect()?;
    let is_accepted_by_all = |key: &FoundKey| {
        let accepts = |files: &Vec<File>| {
            let mut keys = files.iter().flat_map(|file| &file.verifying_keys);
            keys.contains(key.key.public_key())
        };
        !verifiers.is_empty()
            && nodes
                .iter()
                .flat_map(|node| &node.token_verifiers)
                .all(accepts)
    };
    match keys
        .iter()
        .find(|key| !key.is_same_as(&keys[0]) && !is_accepted_by_all(key))
    {
        Some(other) => Err(differs(
            &CaName::SERVICE_ACCOUNT,
            &other.path,
            &keys[0].path,
        )),
        None => Ok(keys.into_iter().next()),
    }
}
