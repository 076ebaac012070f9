//! Which libraries a URI stands for: its `module-path`, its `module-name`, or all that p11-kit has registered.

use std::collections::BTreeMap;
use std::env;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;

use super::TokenUri;
use crate::error::{Error, Result};
use crate::location::Location;
use crate::wording::{listed, quoted};

const SYSTEM_CONFIG: &str = "/etc/pkcs11";
const PACKAGE_CONFIG: &str = "/usr/share/p11-kit";
const GIVE_A_PATH: &str = "add ?module-path=/path/to/module.so to the URI";

/// The libraries in which to look for the token. There is at least one.
pub(super) fn libraries(uri: &TokenUri) -> Result<Vec<PathBuf>> {
    if let Some(path) = uri.get("module-path") {
        return Ok(vec![path.into()]);
    }
    let modules = registered()?;
    if let Some(name) = uri.get("module-name") {
        return Ok(vec![named(name, &modules)?]);
    }
    let searched = modules.values().filter(|config| config.may_hold_keys());
    let libraries = searched.filter_map(Config::library);
    let same_file = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
    let libraries: Vec<_> = libraries.unique_by(same_file).collect();
    if libraries.is_empty() {
        let cause = "the PKCS#11 URI names no module, and none is registered with p11-kit";
        return Err(Error::new(cause).help(GIVE_A_PATH));
    }
    Ok(libraries)
}

/// p11-kit means the name of a module's configuration file, and RFC 7512 the name of its library.
fn named(name: &str, modules: &BTreeMap<String, Config>) -> Result<PathBuf> {
    let mut same_name = (modules.iter()).filter(|(known, _)| known.eq_ignore_ascii_case(name));
    let configured = same_name.find_map(|(_, config)| config.library());
    let installed = library_folders().flat_map(|folder| files_in(&folder));
    let mut libraries = modules
        .values()
        .filter_map(Config::library)
        .chain(installed);
    let found = configured.or_else(|| libraries.find(|library| is_named(library, name)));
    found.ok_or_else(|| {
        let usable = modules.iter().filter(|(_, config)| config.may_hold_keys());
        let mut names: Vec<_> = usable.map(|(name, _)| quoted(name)).collect();
        names.extend(names.is_empty().then(|| "none".to_owned()));
        let help = format!(
            "registered modules: {}; or give module-path in its place",
            listed(names)
        );
        Error::new(format!("there is no PKCS#11 module named {}", quoted(name))).help(help)
    })
}

/// RFC 7512, section 2.4: in any letter case, and without the system's prefix and ending.
fn is_named(library: &Path, name: &str) -> bool {
    let file = library.file_name().unwrap_or_default().to_string_lossy();
    let Some(stem) = file.strip_suffix(".so").or(file.strip_suffix(".dylib")) else {
        return false;
    };
    let spellings = [&file, stem, stem.strip_prefix("lib").unwrap_or(stem)];
    spellings.iter().any(|it| it.eq_ignore_ascii_case(name))
}

fn library_folders() -> impl Iterator<Item = PathBuf> {
    let multiarch = format!("/usr/lib/{}-linux-gnu", env::consts::ARCH);
    let others = [
        "/usr/lib64",
        "/usr/lib",
        "/usr/local/lib",
        "/opt/homebrew/lib",
    ];
    let bases = [multiarch.into()]
        .into_iter()
        .chain(others.map(PathBuf::from));
    bases.flat_map(|base| [base.join("pkcs11"), base.join("softhsm"), base])
}

fn files_in(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.map(|entry| entry.path()).sorted()
}

/// By name. As in pkcs11.conf(5), a user's setting overrides the system's, and that one the package's.
fn registered() -> Result<BTreeMap<String, Config>> {
    let mut modules = BTreeMap::<String, Config>::new();
    for folder in config_folders()? {
        for path in files_in(&folder.join("modules")) {
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            if let Some(name) = file.strip_suffix(".module") {
                let config = modules.entry(name.to_owned()).or_default();
                config.0.extend(Config::read(&path)?.0);
            }
        }
    }
    Ok(modules)
}

/// The one that overrides comes last.
fn config_folders() -> Result<Vec<PathBuf>> {
    let mut folders = vec![PACKAGE_CONFIG.into(), SYSTEM_CONFIG.into()];
    let mut global = Config::read(&Path::new(SYSTEM_CONFIG).join("pkcs11.conf"))?;
    let Some(own) = user_config().filter(|_| global.get("user-config") != Some("none")) else {
        return Ok(folders);
    };
    global.0.extend(Config::read(&own.join("pkcs11.conf"))?.0);
    match global.get("user-config") {
        Some("none") => {}
        Some("only" | "override") => folders = vec![own],
        _ => folders.push(own),
    }
    Ok(folders)
}

/// sudo may keep another user's `HOME`, and root must not load the libraries that this user chose.
fn user_config() -> Option<PathBuf> {
    let xdg = env::var_os("XDG_CONFIG_HOME").filter(|value| !value.is_empty());
    let base = xdg.map(PathBuf::from);
    let base = base.or_else(|| Some(env::home_dir()?.join(".config")))?;
    let (folder, user) = (base.join("pkcs11"), rustix::process::geteuid());
    let is_own = |path: &Path| fs::symlink_metadata(path).is_ok_and(|it| it.uid() == user.as_raw());
    (!user.is_root() || folder.ancestors().all(is_own)).then_some(folder)
}

/// One of p11-kit's files of `name: value` lines.
#[derive(Default)]
struct Config(BTreeMap<String, String>);

impl Config {
    fn read(path: &Path) -> Result<Self> {
        use ErrorKind::{NotADirectory, NotFound, PermissionDenied};
        match fs::read(path) {
            Ok(bytes) => Self::parse(&encoding_rs::UTF_8.decode(&bytes).0, path),
            Err(cause) if matches!(cause.kind(), NotFound | NotADirectory | PermissionDenied) => {
                Ok(Self::default())
            }
            Err(cause) => Err(Error::unreadable(cause).in_file(path)),
        }
    }

    fn parse(text: &str, path: &Path) -> Result<Self> {
        let lines = (1..).zip(text.lines().map(str::trim));
        let settings = lines.filter(|(_, line)| !line.is_empty() && !line.starts_with('#'));
        let setting = |(number, line): (u32, &str)| {
            let at = Location::file(path).on_line(number);
            let malformed = || Error::new("p11-kit's files hold lines of the form `name: value`");
            let (name, value) = line.split_once(':').ok_or_else(|| malformed().at(&at))?;
            Ok((name.trim().to_ascii_lowercase(), value.trim().to_owned()))
        };
        settings.map(setting).collect::<Result<_>>().map(Self)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// A blank `module` switches a module off.
    fn library(&self) -> Option<PathBuf> {
        let module = self.get("module").filter(|module| !module.is_empty())?;
        let mut places = library_folders().map(|folder| folder.join(module));
        Some(
            places
                .find(|it| it.exists())
                .unwrap_or_else(|| module.into()),
        )
    }

    /// Not p11-kit's store of trusted CAs, and not a module that is reserved for other programs.
    fn may_hold_keys(&self) -> bool {
        let lists_kpki = |name| Some(self.get(name)?.split([',', ' ', '\t']).contains(&"kpki"));
        let is_enabled = lists_kpki("enable-in").unwrap_or(lists_kpki("disable-in") != Some(true));
        is_enabled && self.get("trust-policy") != Some("yes") && self.library().is_some()
    }
}
