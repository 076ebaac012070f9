use std::path::PathBuf;

use super::arguments::{dry_run, inventory};
use super::ca_rotate::Rotate;
use super::{Exit, Session};
use crate::error::Result;
use crate::identity::CaName;
use crate::workflow::NewCa;
use crate::workflow::ca;
use crate::workflow::passphrase::{Protection, protect};

/// Rotate, extend, add or encrypt CAs, or have a root CA sign them
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  kpki ca rotate start
  kpki ca encrypt")]
pub enum Ca {
    #[command(subcommand)]
    Rotate(Rotate),
    /// Extend CAs with the same key and name, so that every issued certificate stays valid
    #[command(args = [inventory(), dry_run()], after_help = "Examples:
  kpki ca extend
  kpki ca extend etcd --ca-validity 5y")]
    Extend(ca::Extend),
    /// Create one more CA, for your own profiles
    #[command(after_help = "Examples:
  kpki ca add webhook")]
    Add {
        /// The name that a profile gives as its `ca`
        name: CaName,
        #[command(flatten)]
        new: NewCa,
    },
    /// Write a CSR for each CA's key, to take to an offline root
    ///
    /// Once a rotation has started, it is for the new key.
    #[command(after_help = "Examples:
  kpki ca csr --out requests")]
    Csr {
        /// CAs [default: all]
        #[arg(value_name = "NAME")]
        names: Vec<String>,
        /// The folder for NAME.csr
        #[arg(long, value_name = "DIR", default_value = ".")]
        out: PathBuf,
    },
    /// Install the CA certificates that an offline root has signed
    #[command(args = [inventory(), dry_run()], after_help = "Examples:
  kpki ca install cluster.crt etcd.crt front-proxy.crt --parent-cert root.crt")]
    Install(ca::Install),
    /// Encrypt the CA keys with a passphrase, or change the passphrase
    #[command(after_help = "Examples:
  kpki ca encrypt
  kpki ca encrypt --passphrase-file old.txt --new-passphrase-file new.txt")]
    Encrypt {
        /// A file whose first line is the new passphrase
        #[arg(long = "new-passphrase-file", value_name = "FILE")]
        file: Option<PathBuf>,
    },
    /// Remove the CA keys' passphrase
    #[command(after_help = "Examples:
  kpki ca decrypt")]
    Decrypt,
}

impl Ca {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let context = &session.context;
        session.tell(match self {
            Self::Rotate(step) => return step.run(session),
            Self::Extend(request) => ca::extend(context, &request)?,
            Self::Add { name, new } => ca::add(context, &name, &new)?,
            Self::Csr { names, out } => ca::csr(context, &names, &out)?,
            Self::Install(request) => ca::install(context, &request)?,
            Self::Encrypt { file } => protect(context, &Protection::Encrypt(file))?,
            Self::Decrypt => protect(context, &Protection::Decrypt)?,
        })
    }
}
