//! Loads modules, and finds the one token that a URI matches.

use std::path::Path;

use cryptoki::context::{CInitializeArgs, CInitializeFlags, Pkcs11};
use cryptoki::error::{Error as TokenError, RvError};
use cryptoki::slot::Slot;

use super::errors::failure;
use super::{TokenUri, modules};
use crate::error::{Error, Result};
use crate::wording::{listed, printable, quoted};

pub(super) fn find(uri: &TokenUri) -> Result<(Pkcs11, Slot)> {
    // A static glibc would load the module, and then crash in it.
    if cfg!(target_feature = "crt-static") {
        let error = Error::new("a static build of kpki cannot load a PKCS#11 module");
        return Err(error.help("use an ordinary build on the machine that holds the token"));
    }
    let (libraries, mut search) = (modules::libraries(uri)?, Search::default());
    for library in &libraries {
        match search.module(library, uri) {
            Ok(()) => {}
            Err(error) if libraries.len() == 1 => return Err(error.in_file(library)),
            // The module of some other device may well fail while that device is absent.
            Err(error) => search.failures.push(error.in_file(library)),
        }
    }
    search.only_match(uri)
}

#[derive(Default)]
struct Search {
    matches: Vec<(Pkcs11, Slot)>,
    /// The other tokens, for the message.
    others: Vec<String>,
    failures: Vec<Error>,
}

impl Search {
    fn module(&mut self, library: &Path, uri: &TokenUri) -> Result<()> {
        let module = Pkcs11::new(library)
            .map_err(|cause| Error::new(format!("cannot load the PKCS#11 module: {cause}")))?;
        let flags = CInitializeFlags::OS_LOCKING_OK;
        let is_in_use = match module.initialize(CInitializeArgs::new(flags)) {
            Ok(()) => false,
            Err(TokenError::Pkcs11(RvError::CryptokiAlreadyInitialized, _)) => true,
            Err(cause) => return Err(failure("start")(cause)),
        };
        let before = self.matches.len();
        let searched = self.slots(&module, uri).map_err(failure("be listed"));
        // Its threads must end before it is unloaded.
        if !is_in_use && self.matches.len() == before {
            let _ = module.finalize();
        }
        searched
    }

    fn slots(&mut self, module: &Pkcs11, uri: &TokenUri) -> Result<(), TokenError> {
        for slot in module.get_slots_with_initialized_token()? {
            let attributes = attributes(module, slot)?;
            let differs = |(name, fact): &&(&str, String)| {
                uri.get(name)
                    .is_some_and(|wanted| !is_same(name, wanted, fact))
            };
            let label = quoted(unpadded(&attributes[0].1));
            match attributes.iter().find(differs) {
                None => self.matches.push((module.clone(), slot)),
                Some(("token", _)) => self.others.push(label),
                Some((name, fact)) => {
                    let fact = quoted(unpadded(fact));
                    self.others.push(format!("{label} (its {name} is {fact})"));
                }
            }
        }
        Ok(())
    }

    fn only_match(mut self, uri: &TokenUri) -> Result<(Pkcs11, Slot)> {
        if self.matches.len() > 1 {
            return Err(Error::new(format!("several PKCS#11 tokens match {uri}"))
                .help("add token=, serial= or ?module-name="));
        }
        self.matches.pop().ok_or_else(|| {
            (self.others).extend(self.others.is_empty().then(|| "none".to_owned()));
            let mut help = format!("tokens present: {}", listed(self.others));
            for failure in self.failures {
                help += &format!("; {}", printable(&failure.to_string()));
            }
            help += "; a module may need a variable that names its configuration, such as SOFTHSM2_CONF";
            Error::new(format!("no PKCS#11 token matches {uri}")).help(help)
        })
    }
}

/// All that a URI can say of a token, its label first.
fn attributes(module: &Pkcs11, slot: Slot) -> Result<[(&'static str, String); 10], TokenError> {
    let (library, token) = (module.get_library_info()?, module.get_token_info(slot)?);
    let reader = module.get_slot_info(slot)?;
    let attributes = [
        ("token", token.label()),
        ("serial", token.serial_number()),
        ("manufacturer", token.manufacturer_id()),
        ("model", token.model()),
        ("slot-id", &slot.id().to_string()),
        ("slot-description", reader.slot_description()),
        ("slot-manufacturer", reader.manufacturer_id()),
        ("library-description", library.library_description()),
        ("library-manufacturer", library.manufacturer_id()),
        ("library-version", &library.library_version().to_string()),
    ];
    Ok(attributes.map(|(name, fact)| (name, fact.to_owned())))
}

fn is_same(name: &str, wanted: &str, fact: &str) -> bool {
    // RFC 7512, section 2.3: version 3 is version 3.0.
    let is_same_major = name == "library-version" && fact.strip_suffix(".0") == Some(wanted);
    is_same_major || unpadded(wanted) == unpadded(fact)
}

/// The standard pads with spaces, and some modules with zeros.
fn unpadded(text: &str) -> &str {
    text.trim_end_matches([' ', '\0'])
}
