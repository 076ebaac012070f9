//! The options that every command takes.

use std::path::PathBuf;

use clap::ValueEnum;

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The store: the folder with the CAs and the issued files
    #[arg(long, global = true, default_value = "pki", value_name = "DIR")]
    #[arg(env = "KPKI_DIR", hide_env_values = true)]
    pub dir: PathBuf,
    /// How results are printed; only status supports prometheus, and only audit html
    #[arg(short, long, global = true)]
    #[arg(default_value = "text", value_name = "FORMAT")]
    pub output: Output,
    /// A file whose first line is the CA keys' passphrase or the PKCS#11 token's PIN
    #[arg(long, global = true, value_name = "FILE")]
    pub passphrase_file: Option<PathBuf>,
    /// A folder of your own profiles, which the store then remembers
    #[arg(long = "profiles", global = true, value_name = "DIR")]
    pub profile_folder: Option<PathBuf>,
    /// A folder that describes your own programs and distributions, in programs/ and distros/
    #[arg(long, global = true, value_name = "DIR")]
    #[arg(env = "KPKI_CATALOG", hide_env_values = true)]
    pub catalog: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Output {
    Text,
    Json,
    Prometheus,
    Html,
}
