//! The targets whose input is one file or value.

use std::any::type_name;
use std::fmt::Display;
use std::path::Path;
use std::str::FromStr;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use itertools::Itertools;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Scratch;
use crate::address::{Endpoint, San, parse_cidr};
use crate::authority::Revocations;
use crate::catalog::{ProgramId, Release};
use crate::delivery::Deliveries;
use crate::formats::kubeconfig::edit::{self, Field};
use crate::formats::kubeconfig::{Kubeconfig, Source};
use crate::formats::text::Text;
use crate::formats::yaml::{self, Yaml};
use crate::formats::yaml_edit::Document;
use crate::identity::{CaName, ProfileName};
use crate::inventory::{Draft, EtcdUrl, STARTER, read_text, to_yaml};
use crate::ledger::LedgerEntry;
use crate::lifetime::Lifetime;
use crate::location::Location;
use crate::logs::{diagnose, diagnose_text};
use crate::paths::{NodePath, RelPath};
use crate::place::Place;
use crate::plan::{Plan, StoreFacts};
use crate::principal::{NodeName, UserName, WorkloadName};
use crate::profile::{Profiles, Sources};
use crate::project::State;
use crate::repair::AddressChange;
use crate::report::{inspect, logs};
use crate::scan::{CaPin, Token, TokenKind};
use crate::ssh::Destination;
use crate::store::Journal;
use crate::vault::{KeyVersion, TransitPath};
use crate::x509::{Certificate, Material, Serial, TokenUri, verify_chain};

fn input() -> Location {
    Location::file(Path::new("input"))
}

pub(super) fn plan_all(mut draft: Draft, own_profiles: &Sources) -> Option<()> {
    let file = input();
    draft.close_gaps().ok()?;
    let printed = to_yaml(&draft);
    let inventory = draft.validate(&file).ok()?;
    if let Err(error) = read_text(&printed, &file, None).and_then(|draft| draft.validate(&file)) {
        panic!("what import prints must read back: {error}\n{printed}");
    }
    let profiles = Profiles::new(own_profiles, Path::new("")).ok()?;
    let all = profiles.names();
    let plan = Plan::new(&inventory, &profiles, &all, StoreFacts::default()).ok()?;
    let mut principals = plan.principals().into_iter().take(3);
    principals.try_for_each(|principal| plan.folder(&principal).ok().map(drop))
}

pub fn profile(bytes: &[u8], _: &Scratch) {
    if let Ok(text) = Text::decode(bytes) {
        let draft = read_text(STARTER, &input(), None).expect("the starter is an inventory");
        plan_all(draft, &[("own.yaml".to_owned(), text.content)].into());
    }
}

/// Certificates, keys, CSRs and CRLs in PEM and DER, and the kubeconfigs and Secrets that hold them.
pub fn material(bytes: &[u8], scratch: &Scratch) {
    let (bytes, now) = (scratch.filled(bytes), scratch.context.now);
    inspect::text(&inspect::describe(&bytes, now).unwrap_or_default());
    let certificates = Material::read(&bytes).certificates();
    if let Some((leaf, others)) = certificates.split_first() {
        verify_chain(leaf, others, others, now);
    }
}

/// A log, and a line of one on the command line.
pub fn log(bytes: &[u8], _: &Scratch) {
    let text = String::from_utf8_lossy(bytes);
    for diagnosis in [diagnose(bytes), diagnose_text(&text)] {
        logs::text(&diagnosis.expect("memory can be read"));
    }
}

/// A kubeconfig's faults and their edits. What is embedded must read back.
pub fn kubeconfig(bytes: &[u8], _: &Scratch) {
    const PEM: &str = "-----BEGIN";
    let Ok(text) = str::from_utf8(bytes) else {
        return;
    };
    let read = |text: &str| {
        Some(Kubeconfig::read(
            &Text::decode(text.as_bytes()).ok()?.content,
        ))
    };
    let faults = read(text).into_iter().flat_map(|config| config.faults);
    for mend in faults.filter_map(|fault| fault.edit) {
        edit::apply(text, &mend);
    }
    edit::change_embedded(text, |old| Some(old.to_uppercase().into()));
    for field in [Field::Ca, Field::Certificate, Field::Key] {
        let Some(edited) = edit::embed(text, field, PEM) else {
            continue;
        };
        let source = read(&edited).and_then(|config| match field {
            Field::Ca => config.cluster?.ca,
            Field::Certificate => config.user?.certificate,
            Field::Key => config.user?.key,
        });
        let is_set = matches!(source, Some(Source::Data { bytes, .. }) if *bytes == PEM.as_bytes());
        assert!(is_set, "{field:?} must read back:\n{}", *edited);
    }
}

/// The first line is a value to set in the document below it. It must read back, and no other entry may change.
pub fn yaml(bytes: &[u8], _: &Scratch) {
    const KEY: &str = "key";
    let edit = || {
        let (value, text) = str::from_utf8(bytes).ok()?.split_once('\n')?;
        let (old, document) = (yaml::first_document(text).ok()??, Document::parse(text)?);
        Some((value, old, document.set(&document.root, KEY, value, None)?))
    };
    let Some((value, old, edited)) = edit() else {
        return;
    };
    let new = yaml::first_document(&edited).unwrap().unwrap();
    assert_eq!(new.text_at(&[KEY]), Some(value), "{}", *edited);
    let others = |document: &Yaml| {
        let entries = document.entries().iter().filter(|it| &*it.key != KEY);
        Vec::from_iter(entries.map(|it| (it.key.clone(), it.value.text().map(str::to_owned))))
    };
    assert_eq!(others(&new), others(&old), "{}", *edited);
}

/// Bearer and join tokens. The lines of the input are also taken for the parts of a JSON Web Token.
pub fn token(bytes: &[u8], scratch: &Scratch) {
    let signer = Certificate::from_pem(&scratch.filled(b"@ca@")).expect("it is a sample");
    let lines = bytes.split(|byte| *byte == b'\n');
    let jwt = lines
        .take(3)
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part));
    for text in [String::from_utf8_lossy(bytes).into(), { jwt }.join(".")] {
        let place = Place::without_node("input", input());
        CaPin::of_join_token(&text, place.clone());
        crate::deploy::key_id_of(&text);
        if let Some(TokenKind::Jwt(jwt)) = Token::read(&text, place).map(|token| token.kind) {
            jwt.signed_by(signer.public_key());
        }
    }
}

/// The values of options and inventory keys. Each must read back as it is printed.
pub fn value(bytes: &[u8], _: &Scratch) {
    fn reads_back<T: FromStr + Display>(text: &str) {
        let printed = |text: &str| Some(text.parse::<T>().ok()?.to_string());
        if let Some(first) = printed(text) {
            assert_eq!(printed(&first), Some(first), "{}", type_name::<T>());
        }
    }
    let text = &*String::from_utf8_lossy(bytes);
    let _ = (text.parse::<AddressChange>(), parse_cidr(text));
    let _ = (Endpoint::of_url(text), text.parse::<Release>());
    let checks = [
        reads_back::<CaName>,
        reads_back::<Destination>,
        reads_back::<Endpoint>,
        reads_back::<EtcdUrl>,
        reads_back::<Lifetime>,
        reads_back::<NodeName>,
        reads_back::<NodePath>,
        reads_back::<ProfileName>,
        reads_back::<ProgramId>,
        reads_back::<RelPath>,
        reads_back::<San>,
        reads_back::<Serial>,
        reads_back::<TokenUri>,
        reads_back::<TransitPath>,
        reads_back::<UserName>,
        reads_back::<WorkloadName>,
    ];
    checks.iter().for_each(|check| check(text));
}

/// kpki's own JSON files. What was read must be written, and read again as the same.
pub fn record(bytes: &[u8], _: &Scratch) {
    fn reads_back<T: DeserializeOwned + Serialize>(bytes: &[u8]) {
        let write = |record: T| serde_json::to_string(&record).unwrap();
        if let Ok(first) = serde_json::from_slice(bytes).map(write) {
            assert_eq!(serde_json::from_str(&first).map(write).ok(), Some(first));
        }
    }
    reads_back::<Deliveries>(bytes);
    reads_back::<Journal>(bytes);
    reads_back::<KeyVersion>(bytes);
    reads_back::<LedgerEntry>(bytes);
    reads_back::<Revocations>(bytes);
    reads_back::<State>(bytes);
}
