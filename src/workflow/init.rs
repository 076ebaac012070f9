//! `init`: a new store.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use rayon::prelude::*;

use super::adopt::{self, Adoption};
use super::custody::{ExternalKeys, check_no_node_needs};
use super::import::EtcdPki;
use super::nodes::Listed;
use super::workspace::{Access, Workspace};
use super::{Context, Message, NewCa, NewKey, Outcome};
use crate::authority::{Authorities, Backend, CaBuilder, EncryptedFiles, PlainFiles, SigningKey};
use crate::error::{Error, Result};
use crate::identity::CaName;
use crate::inventory::{STARTER, is_starter};
use crate::ledger::LedgerEntry;
use crate::location::Location;
use crate::paths::Secrecy;
use crate::project::{DEFAULT_INVENTORY, Project, State};
use crate::reconcile::dropped_by_adoption;
use crate::store::{Store, create_file};
use crate::wording::{counted, listed};

pub(super) const LEFT_PLAIN: &str = "Not encrypted: nodes' and users' keys, the service-account key, and with csrSigner the nodes' copy of the cluster CA's key.";

#[derive(clap::Args, Default)]
pub struct Request {
    #[command(flatten)]
    new: NewCa,
    /// Adopt the CAs in nodes' files, on ssh://[USER@]HOST[:PORT] or in a CA's own folder, and write nodes.yaml from those nodes; may be repeated
    #[arg(long, value_name = "PATH", conflicts_with_all = ["pkcs11", "vault", "parent_cert"])]
    from: Vec<PathBuf>,
    /// Adopt the CAs of the inventory's nodes, which are read over SSH
    #[arg(long, conflicts_with_all = ["pkcs11", "vault", "parent_cert"])]
    deployed: bool,
    /// Encrypt the CA keys with a passphrase
    #[arg(long, conflicts_with_all = ["pkcs11", "vault"])]
    encrypt: bool,
    #[command(flatten)]
    external: ExternalKeys,
}

pub fn init(context: &Context, request: &Request) -> Result<Outcome> {
    if Store::exists(&context.store) {
        return confirm(context, request);
    }
    // An inventory that was not named, and only happens to be here, may be half written.
    let project = match context.project(None) {
        Err(error) if context.inputs.inventory.is_some() => return Err(error),
        loaded => loaded.ok(),
    };
    let new = prepare(context, request, project.as_ref())?;
    new.workspace.commit(|transaction| {
        (new.adopted.iter()).try_for_each(|entry| entry.append_to(transaction))?;
        new.state.save(transaction)
    })?;
    Ok(new.outcome)
}

/// A store that exists once its workspace commits, and else leaves nothing behind.
pub(super) struct NewStore<'c> {
    pub workspace: Workspace<'c>,
    pub state: State,
    /// The first lines of its ledger.
    adopted: Vec<LedgerEntry>,
    pub outcome: Outcome,
}

pub(super) fn prepare<'c>(
    context: &'c Context,
    request: &Request,
    project: Option<&Project>,
) -> Result<NewStore<'c>> {
    let (external, cluster) = (
        request.external.backend(Some(&CaName::CLUSTER))?,
        project.map(|it| &it.inventory.cluster),
    );
    if let (Some(backend), Some(project)) = (&external, project) {
        let plan = project.plan(&project.all_profiles(), None)?;
        check_no_node_needs(&plan, &CaName::STANDARD, backend.custody())?;
    }
    let parent = request.new.parent.load(context)?;
    let listed = match project.filter(|_| request.deployed) {
        Some(project) => Listed::all(project.real_inventory()?),
        None => Listed::if_deployed(context, request.deployed)?,
    };
    let adoption = adopt::read(context, &request.from, listed)?;
    let store = Store::create(&context.store)?;
    let backend: Backend = match external {
        Some(backend) => backend,
        None if request.encrypt => {
            context.secrets.new_passphrase()?;
            Arc::new(EncryptedFiles)
        }
        None => Arc::new(PlainFiles),
    };
    let of_inventory = cluster.and_then(|cluster| cluster.key_type);
    let key_type = of_inventory.or_else(|| adoption.cluster_key()?.key_type());
    let builder = (request.new).builder(context, &backend, parent.as_ref(), key_type);
    let authorities = create_authorities(&builder, &adoption)?;

    let workspace = Workspace::new(context, Access::Writing(store), authorities);
    let mut outcome = summary(&workspace, request, &adoption)?;
    let adopted = adoption.leaves(context, project.map(|it| &it.inventory));
    let count = adopted.iter().unique_by(|it| it.certificate_id()).count();
    if count > 0 {
        let certificates = counted(count, "unexpired certificate");
        outcome.say(format!("Recorded {certificates} that these CAs had signed. They stay valid until they expire or their CA is rotated: see `kpki audit --state adopted`."));
    }
    outcome.findings.splice(..0, adoption.findings);
    let mut state = adoption.state;
    state.key_type = builder.key_type;
    if let Some(project) = project {
        let plan = project.plan(&project.all_profiles(), None)?;
        outcome.findings.extend(dropped_by_adoption(&plan, &state));
    }
    Ok(NewStore {
        workspace,
        state,
        adopted,
        outcome,
    })
}

/// Adopts what was found, and generates the rest.
fn create_authorities(builder: &CaBuilder<'_>, adoption: &Adoption) -> Result<Authorities> {
    let ca = |name: CaName| {
        let adopted = adoption.ca(&name, builder);
        Ok((adopted.unwrap_or_else(|| builder.build(&name, None))?, name))
    };
    let key = || {
        let adopted = adoption.service_account_key();
        adopted.map_or_else(|| SigningKey::generate_plain(builder.key_type), Ok)
    };
    let cas = CaName::STANDARD.into_par_iter().map(ca);
    let (cas, key) = rayon::join(|| cas.collect::<Result<Vec<_>>>(), key);
    let mut authorities = Authorities::new(key?);
    for (generation, name) in cas? {
        authorities.add(name, generation);
    }
    Ok(authorities)
}

/// Never over another file, and not into the store itself, which a rerun would then find occupied.
fn write_inventory(context: &Context, text: &str) -> Result<bool> {
    let store = context.store.canonicalize();
    let is_inside = store.is_ok_and(|store| std::env::current_dir().is_ok_and(|cwd| cwd == store));
    let path = Path::new(DEFAULT_INVENTORY);
    Ok(!is_inside && create_file(path, text.as_bytes(), Secrecy::Public)?)
}

/// The starter's example addresses must never be issued under a running cluster's CA.
fn describe_adopted(
    context: &Context,
    from: &Path,
    adoption: &Adoption,
    outcome: &mut Outcome,
) -> Result<()> {
    const WRITE_ONE: &str = "Write one with `kpki import PATH… > nodes.yaml`, from the files of every node or from another tool's inventory.";
    if let Ok(existing) = std::fs::read(DEFAULT_INVENTORY) {
        if is_starter(&existing) {
            outcome.say(format!("{DEFAULT_INVENTORY} is still the example, and does not describe that cluster. {WRITE_ONE}"));
            outcome.next = None;
        }
        return Ok(());
    }
    let etcd = match adoption.state.etcd_is_foreign {
        true => EtcdPki::Foreign,
        false => EtcdPki::Managed,
    };
    let (scanned, at) = (&adoption.scanned, Location::file(from));
    let describe = || scanned.complete(Default::default(), &at, etcd);
    let cause = match scanned.has_nodes().then(describe) {
        Some(Ok(imported)) if write_inventory(context, &imported.yaml)? => {
            let nodes = listed(&imported.nodes);
            outcome.say(format!("Wrote {DEFAULT_INVENTORY} from the files of {nodes}. Check it, and add any other nodes."));
            outcome.findings.extend(imported.warnings);
            return Ok(());
        }
        Some(Ok(_)) => "it cannot be written here".to_owned(),
        Some(Err(error)) => error.cause,
        None => "these files describe no node".to_owned(),
    };
    outcome.say(format!("There is no inventory yet: {cause}. {WRITE_ONE}"));
    outcome.next = None;
    Ok(())
}

fn summary(workspace: &Workspace, request: &Request, adoption: &Adoption) -> Result<Outcome> {
    let (context, mut outcome) = (workspace.context, workspace.outcome());
    outcome.next = Some("kpki issue".to_owned());
    outcome.say(format!("Made a store in {}:", context.store.display()));
    for authority in workspace.authorities.iter() {
        let key = authority.signer;
        let parent = authority.ca.and_then(|ca| ca.signer().parents.first());
        outcome.messages.push(Message::NewKey(NewKey {
            kind: key.public_key.kind(),
            not_after: authority.not_after(),
            adopted_from: adoption.origin(&authority).map(Path::to_owned),
            parent: parent.map(|parent| parent.subject().clone()),
            place: key.place().filter(|place| place.custody.is_guarded),
            name: authority.name,
        }));
    }
    if request.encrypt {
        outcome.say(LEFT_PLAIN);
    }
    if adoption.state.csr_signer {
        outcome.say("That cluster signs CSRs with its CA's key, so csrSigner defaults to true in this store.");
    }
    if adoption.state.kubeadm {
        outcome.say("kubeadm made that cluster, so kubeadm defaults to true in this store, and control-plane nodes keep its CA keys.");
    }
    match &adoption.from {
        _ if context.inputs.inventory.is_some() => {}
        Some(from) => describe_adopted(context, from, adoption, &mut outcome)?,
        None if write_inventory(context, STARTER)? => outcome.say(format!(
            "Wrote {DEFAULT_INVENTORY}. Put your own nodes and addresses in it."
        )),
        None => {}
    }
    Ok(outcome)
}

/// A second `init` changes nothing, and succeeds if the store is what it asks for.
fn confirm(context: &Context, request: &Request) -> Result<Outcome> {
    let listed = Listed::if_deployed(context, request.deployed)?;
    let workspace = Workspace::open(context, false)?;
    workspace.authorities.check_keys()?;
    let ca = workspace.authorities.ca(&CaName::CLUSTER)?.signer();
    let signer = &ca.key;
    let parent = request.new.parent.load(context)?;
    let lifetime = ca.certificate.not_after() - ca.certificate.not_before();
    let other_key_type = request.new.key_type.is_some_and(|wanted| {
        State::load(workspace.store()).is_ok_and(|state| state.key_type != wanted)
    });
    let term = (request.new.ca_validity).map(|wanted| wanted.term_from(context.now));
    let other_validity = parent.is_none() && term.is_some_and(|(from, to)| lifetime != to - from);
    let other_parent = parent.is_some_and(|parent| ca.parents != parent.chain);
    let other_place = (request.external.backend(Some(&CaName::CLUSTER))?)
        .is_some_and(|it| !signer.is_in(it.as_ref()));
    let adoption = adopt::read(context, &request.from, listed)?;
    let other_key = (adoption.cluster_key()).is_some_and(|key| *key != signer.public_key);
    let differs = [
        ("--key-type", other_key_type),
        ("--ca-validity", other_validity),
        ("--encrypt", request.encrypt && !signer.is_encrypted()),
        (request.external.flag(), other_place),
        ("--parent-cert", other_parent),
        (
            if request.deployed {
                "--deployed"
            } else {
                "--from"
            },
            other_key,
        ),
    ];
    if let Some((flag, _)) = differs.into_iter().find(|(_, differs)| *differs) {
        let cause = format!("there is already a store here, and it does not match {flag}");
        let help = "init never replaces a CA, but `kpki ca rotate run` does, and can move the keys; for another store, name its folder with --dir";
        return Err(Error::new(cause).in_file(&context.store).help(help));
    }
    let store = context.store.display();
    let message = format!("{store} is already a store. Its CAs stay as they are.");
    Ok(workspace.outcome().saying(message))
}
