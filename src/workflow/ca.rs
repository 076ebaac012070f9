//! The other `ca` commands: extend, add, and those for an offline root.

use std::path::{Path, PathBuf};

use super::converge::Work;
use super::new_ca::{CA_VALIDITY, NewCa, ParentFiles};
use super::rotation::named_or;
use super::{Context, Outcome, Workspace, destination, restrictions};
use crate::authority::{Ca, Parent, Phase, read_certificates};
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::lifetime::Lifetime;
use crate::project::State;
use crate::runbook::Runbook;
use crate::store::{create_folder, write_public_file};
use crate::wording::day;
use crate::x509::{Certificate, ca_csr, extend_ca, stand_in};

#[derive(clap::Args)]
pub struct Extend {
    /// CAs [default: all]
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// How long from now they stay valid [default: 3650d]
    #[arg(long = "ca-validity", value_name = "SPAN")]
    validity: Option<Lifetime>,
    #[command(flatten)]
    parent: ParentFiles,
}

#[derive(clap::Args)]
pub struct Install {
    /// Each is matched to a CA by its public key
    #[arg(value_name = "CERT", required = true)]
    files: Vec<PathBuf>,
    /// The CA that signed them, with its own chain, unless each CERT contains that chain
    #[arg(long, value_name = "FILE")]
    parent_cert: Option<PathBuf>,
}

/// The named CAs, or all of them.
fn chosen_cas(workspace: &Workspace, names: &[String]) -> Result<Vec<CaName>> {
    let chosen = named_or(workspace, names, |authority| authority.ca.is_some())?;
    let checked = |name| workspace.authorities.ca(&name).map(|_| name);
    chosen.into_iter().map(checked).collect()
}

/// A new certificate for the same key and name, so that every leaf stays valid.
pub fn extend(context: &Context, request: &Extend) -> Result<Outcome> {
    let mut workspace = Workspace::open(context, context.dry_run)?;
    let project = workspace.issued_project()?;
    let parent = request.parent.load(context)?;
    let validity = request.validity.unwrap_or(CA_VALIDITY);
    let (_, end) = validity.term_from(context.now);
    let (mut extended, mut runbook) = (Outcome::default(), Runbook::default());
    for name in chosen_cas(&workspace, &request.names)? {
        let ca = workspace.authorities.ca_mut(&name)?;
        ca.check_clock(ca.signer(), context.now)?;
        let old = ca.certificate().clone();
        if end < old.not_after() {
            let cause = format!("the {name} CA already lasts until {}", day(old.not_after()));
            return Err(Error::new(cause).help("give a longer --ca-validity"));
        }
        runbook.all_at_once |= old.not_after() <= context.now;
        let new = match &parent {
            Some(parent) => parent.extend(&old, end)?,
            None if context.dry_run => stand_in(&old, end, None)?,
            None => extend_ca(&old, end, ca.signer().key.unlock(&context.secrets)?)?,
        };
        let until = day(new.not_after());
        extended.say(format!(
            "The {name} CA keeps its key and name, and lasts until {until}."
        ));
        ca.rotation.signer.certificate = new;
        ca.rotation.signer.parents = parent.as_ref().map_or(Vec::new(), |own| own.chain.clone());
    }
    let outcome = workspace.settle(project.as_ref(), runbook.into())?;
    Ok(outcome.after(extended.messages))
}

fn check_same_name(name: &CaName, old: &Certificate, new: &Certificate) -> Result<()> {
    if old.subject() == new.subject() {
        return Ok(());
    }
    let [old, new] = [old, new].map(|ca| ca.quoted_subject());
    Err(Error::new(format!("the {name} CA is named {old} and would become {new}, so nodes would refuse each other until all were copied to"))
        .help("change it in a rotation: `kpki ca rotate start`, then `kpki ca csr` and `kpki ca install`"))
}

/// OpenSSL finds no issuer for a certificate whose AKI differs from its CA's SKI. Go does, and some roots
/// always set the SKI themselves, so the change is allowed.
fn key_id_change(name: &CaName, old: &Certificate, new: &Certificate) -> Option<String> {
    let [old_id, new_id] = [old, new].map(Certificate::key_id);
    (new.subject_key_id().is_some() && new_id != old_id).then(|| {
        format!(
            "The root changed the {name} CA's subject key identifier from {old_id} to {new_id}. \
             OpenSSL refuses earlier certificates under the new CA certificate, so those in the store are replaced. \
             Replace any that were signed for use elsewhere, too."
        )
    })
}

/// One more CA, for an operator's own profiles.
pub fn add(context: &Context, name: &CaName, new: &NewCa) -> Result<Outcome> {
    let mut workspace = Workspace::open(context, false)?;
    if workspace.authorities.get(name).is_ok() {
        let message = format!("The store already has the {name} CA. It stays as it is.");
        return Ok(workspace.outcome().saying(message));
    }
    let backend = workspace.authorities.key_backend(&context.secrets)?;
    let parent = new.parent.load(context)?;
    let key_type = State::load(workspace.store())?.key_type;
    let builder = new.builder(context, &backend, parent.as_ref(), Some(key_type));
    let generation = builder.build(name, None)?;
    let mut message = format!("Made the {name} CA, until {}.", day(generation.not_after()));
    message.extend((generation.key.external_place()).map(|place| format!(" Its key is {place}.")));
    workspace.authorities.add(name.clone(), generation);
    workspace.commit(|_| Ok(()))?;
    Ok(workspace.outcome().saying(message))
}

pub fn csr(context: &Context, names: &[String], folder: &Path) -> Result<Outcome> {
    let workspace = Workspace::open(context, true)?;
    destination::check_folder(folder, &context.store)?;
    let mut requests = Vec::new();
    for name in chosen_cas(&workspace, names)? {
        let rotation = &workspace.authorities.ca(&name)?.rotation;
        // Once a rotation has started, it is the new key that the root must sign.
        let generation = match &rotation.other {
            Some(next) if rotation.phase == Phase::Started => next,
            _ => &rotation.signer,
        };
        let key = generation.key.unlock(&context.secrets)?;
        let csr = ca_csr(&generation.certificate, key)?;
        requests.push((folder.join(format!("{name}.csr")), csr));
    }
    (requests.iter()).try_for_each(|(path, _)| destination::check_content(path))?;
    create_folder(folder)?;
    let mut outcome = workspace.outcome();
    outcome.next = Some("kpki ca install CERT... --parent-cert ROOT".to_owned());
    for (path, csr) in requests {
        write_public_file(&path, csr.to_pem().as_bytes())?;
        outcome.say(format!("Wrote {}.", path.display()));
    }
    Ok(outcome.saying("Have the root sign each with CA:TRUE and keyCertSign, and keep the subject and the extensions that it asks for."))
}

/// Each certificate goes to the CA whose key it is for.
pub fn install(context: &Context, request: &Install) -> Result<Outcome> {
    let mut workspace = Workspace::open(context, context.dry_run)?;
    let project = workspace.issued_project()?;
    let parent_file = request.parent_cert.as_deref();
    let given_parents = parent_file.map(read_certificates).transpose()?;
    let mut installed = Outcome::default();
    for file in &request.files {
        let mut others = read_certificates(file)?;
        let new = others.remove(0);
        others.extend(given_parents.iter().flatten().cloned());
        let in_file = |error: Error| error.in_file(file);
        let parents = Parent::chain_above(&new, &others, 0, context.now).map_err(in_file)?;
        if parents.is_empty() {
            let cause = "the CA that signed this certificate was not given";
            let help = "name it with --parent-cert, so that its constraints can be enforced";
            return Err(Error::new(cause).in_file(file).help(help));
        }
        let owners = named_or(&workspace, &[], |each| {
            each.ca.is_some() && each.public_keys().any(|key| key == new.public_key())
        })?;
        if owners.is_empty() {
            let cause = "this certificate matches none of the store's CA keys";
            let help = "have the root sign the output of `kpki ca csr`";
            return Err(Error::new(cause).in_file(file).help(help));
        }
        for name in owners {
            let ca = workspace.authorities.ca_mut(&name)?;
            replace_certificate(ca, &new, &parents, project.is_some(), &mut installed)
                .map_err(in_file)?;
        }
    }
    let mut outcome = workspace.settle(project.as_ref(), Work::default())?;
    outcome.findings.extend(installed.findings);
    Ok(outcome.after(installed.messages))
}

/// `is_issued` says whether nodes may already trust the old certificate.
fn replace_certificate(
    Ca { name, rotation, .. }: &mut Ca,
    new: &Certificate,
    parents: &[Certificate],
    is_issued: bool,
    outcome: &mut Outcome,
) -> Result<()> {
    let is_signer = rotation.signer.key.public_key == *new.public_key();
    let other = rotation.other.as_mut().filter(|_| !is_signer);
    let generation = other.unwrap_or(&mut rotation.signer);
    let old = &generation.certificate;
    if is_issued && (is_signer || rotation.phase != Phase::Started) {
        check_same_name(name, old, new)?;
    }
    if let Some(warning) = key_id_change(name, old, new).filter(|_| is_issued && is_signer) {
        outcome.say(warning);
    }
    let dropped = restrictions::dropped(name, old, new);
    outcome.findings.extend(dropped);
    (generation.certificate, generation.parents) = (new.clone(), parents.to_vec());
    let (issuer, end) = (new.issuer(), day(generation.not_after()));
    outcome.say(format!("The {name} CA is under \"{issuer}\", until {end}."));
    Ok(())
}
