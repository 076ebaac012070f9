//! A SoftHSM token in a folder of the test's own.

use std::fs;
use std::path::{Path, PathBuf};

use crate::programs;

pub const PIN: &str = "135790";

/// Makes the token `kpki`, and writes `softhsm2.conf` and `pin`. Returns the token's URI.
pub fn create(folder: &Path) -> String {
    fs::create_dir(folder.join("tokens")).unwrap();
    fs::write(
        folder.join("softhsm2.conf"),
        format!(
            "directories.tokendir = {}/tokens\nlog.level = ERROR\n",
            folder.display()
        ),
    )
    .unwrap();
    fs::write(folder.join("pin"), format!("{PIN}\n")).unwrap();
    let arguments = [
        "--init-token",
        "--free",
        "--label",
        "kpki",
        "--pin",
        PIN,
        "--so-pin",
        "246802",
    ];
    programs::stdout(
        programs::command("softhsm2-util")
            .env("SOFTHSM2_CONF", folder.join("softhsm2.conf"))
            .args(arguments),
    );
    uri()
}

pub fn uri() -> String {
    format!("pkcs11:token=kpki?module-path={}", module().display())
}

pub fn module() -> PathBuf {
    let prefix = programs::path("softhsm2-util")
        .ancestors()
        .nth(2)
        .unwrap()
        .to_owned();
    let places = ["lib/softhsm", "lib64/softhsm", "lib64/pkcs11"]
        .map(|folder| prefix.join(folder).join("libsofthsm2.so"));
    places
        .into_iter()
        .find(|path| path.exists())
        .expect("SoftHSM's module lies beside its program")
}
