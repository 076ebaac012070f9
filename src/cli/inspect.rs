use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

use super::{Exit, Session};
use crate::error::{Error, Result};
use crate::formats::secret::read_material_or_secrets;
use crate::formats::text::STANDARD_INPUT;
use crate::location::Location;
use crate::report::inspect;

/// Describe a certificate, key, CSR, CRL, kubeconfig or TLS Secret in plain words
///
/// It reads PEM, DER, the output of openssl s_client, and any of these in base64. For each Secret, in YAML or
/// JSON, it says whether the key matches the certificate and whether ca.crt verifies it. It also reads the
/// caBundles of webhook configurations, APIServices and CRDs, and the certificates and kubeconfigs in ConfigMaps.
/// It never prints a key.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  kpki inspect /etc/kubernetes/pki/apiserver.crt
  kpki inspect cp1/admin.conf
  kubectl get secret --all-namespaces -o yaml | kpki inspect -
  kubectl -n kube-public get configmap cluster-info -o yaml | kpki inspect -
  openssl s_client -connect 192.0.2.5:6443 </dev/null | kpki inspect -")]
pub struct Inspect {
    /// The file, or - for standard input; a path that does not exist is also looked for in the store and in its nodes folder
    file: PathBuf,
}

impl Inspect {
    pub(super) fn run(self, session: &Session) -> Result<Exit> {
        let (path, bytes) = self.read(&session.context.store)?;
        let parts = inspect::describe(&bytes, session.context.now)
            .map_err(|error| error.in_file(&Location::file(&path)))?;
        if parts.is_empty() {
            let cause = "this is not a certificate, key, CSR, CRL or kubeconfig, and has no Secret or caBundle";
            return Err(Error::new(cause).in_file(path));
        }
        session.print(|| inspect::text(&parts), || inspect::json(&parts))
    }

    fn read(&self, store: &Path) -> Result<(PathBuf, Zeroizing<Vec<u8>>)> {
        let file = &self.file;
        let (path, source, if_empty): (_, Box<dyn Read>, _) = if file == Path::new("-") {
            let if_empty =
                "standard input is empty, so the command before the pipe printed nothing";
            (STANDARD_INPUT.into(), Box::new(io::stdin()), if_empty)
        } else {
            let places = [
                file.clone(),
                store.join(file),
                store.join("nodes").join(file),
            ];
            let path = places.into_iter().find(|path| path.exists());
            let path = path.unwrap_or_else(|| file.clone());
            let opened =
                File::open(&path).map_err(|error| Error::unreadable(error).in_file(&path))?;
            (path, Box::new(opened), "this file is empty")
        };
        let bytes = read_material_or_secrets(source, &path)?;
        match bytes.is_empty() {
            true => Err(Error::new(if_empty).in_file(path)),
            false => Ok((path, bytes)),
        }
    }
}
