//! What the targets share: a folder, a small store, and the keys that no seed may hold.

use std::fs;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};
use time::OffsetDateTime;

use super::server::Server;
use crate::catalog::Catalog;
use crate::ledger::Run;
use crate::workflow::Context;
use crate::workflow::issue::issue;

const INVENTORY: &str = "\
nodes:
  - {name: cp1, roles: [control-plane, etcd], ips: [192.0.2.11]}
  - {name: w1, roles: [worker], ips: [192.0.2.21]}
users: [{name: alice}]
workloads: [{name: hook, namespace: ops, services: [hook]}]
";
const WRITABLE: &str = "the scratch folder is writable";

pub struct Scratch {
    /// Its store is issued from [`INVENTORY`].
    pub(super) context: Context,
    /// Where an input's files go.
    pub(super) input: PathBuf,
    pub(super) server: Server,
    /// Each placeholder, such as `@ca@`, and what it stands for.
    samples: Vec<(String, String)>,
}

impl Scratch {
    /// `folder` must be empty.
    pub fn new(folder: &Path) -> Self {
        let context = issued(folder);
        let read = |file| fs::read_to_string(context.store.join("nodes/cp1/pki").join(file));
        let files = [
            ("ca", "ca.crt"),
            ("crt", "apiserver.crt"),
            ("key", "apiserver.key"),
            ("pub", "sa.pub"),
        ];
        let pems = files.map(|(name, file)| (name, read(file).expect("it was just issued")));
        let samples = pems.into_iter().chain([("csr", kubelet_csr())]);
        let samples = samples.flat_map(|(name, pem)| {
            [
                (format!("@{name}64@"), BASE64_STANDARD.encode(&pem)),
                (format!("@{name}\\n@"), pem.replace('\n', "\\n")),
                (format!("@{name}@"), pem),
            ]
        });
        Self {
            samples: samples.collect(),
            input: folder.join("input"),
            server: Server::start(),
            context,
        }
    }

    /// With each placeholder replaced: `@ca@` by PEM, `@ca64@` by that in base64, and `@ca\n@` by that on one line.
    pub(super) fn filled(&self, bytes: &[u8]) -> Vec<u8> {
        let fill = |text: String, (mark, sample): &(String, String)| text.replace(mark, sample);
        let chunks = bytes.utf8_chunks().flat_map(|chunk| {
            let text = self.samples.iter().fold(chunk.valid().to_owned(), fill);
            [text.as_bytes(), chunk.invalid()].concat()
        });
        chunks.collect()
    }

    /// The files in an input. A line `-- PATH` starts each, and what comes before the first is named `first`.
    pub(super) fn files(&self, bytes: &[u8], first: &str) -> Vec<(PathBuf, Vec<u8>)> {
        let mut files = vec![(PathBuf::from(first), Vec::new())];
        for line in self.filled(bytes).split_inclusive(|byte| *byte == b'\n') {
            match (path_in(line), files.last_mut()) {
                (None, Some((_, content))) => content.extend(line),
                (path, _) => files.extend(path.map(|path| (path, Vec::new()))),
            }
        }
        let is_unused = files.len() > 1 && files[0].1.is_empty();
        files.split_off(usize::from(is_unused))
    }

    /// Leaves only these files in [`Scratch::input`].
    pub(super) fn unpack(&self, files: &[(PathBuf, Vec<u8>)]) {
        if self.input.exists() {
            fs::remove_dir_all(&self.input).expect(WRITABLE);
        }
        fs::create_dir(&self.input).expect(WRITABLE);
        for (path, content) in files {
            // One file's name may be another's folder.
            let _ = fs::create_dir_all(self.input.join(path).with_file_name(""))
                .and_then(|()| fs::write(self.input.join(path), content));
        }
    }

    /// For a command on PATHs, which changes nothing.
    pub(super) fn without_store(&self) -> Context {
        Context {
            store: self.input.with_file_name("absent"),
            dry_run: true,
            ..self.context.clone()
        }
    }
}

/// A path that stays below its folder.
fn path_in(line: &[u8]) -> Option<PathBuf> {
    let path = str::from_utf8(line.strip_prefix(b"-- ")?).ok()?.trim_end();
    let mut parts = path.split('/');
    (parts.all(|part| !matches!(part, "" | "." | ".."))).then(|| path.into())
}

fn issued(folder: &Path) -> Context {
    let inventory = folder.join("nodes.yaml");
    fs::write(&inventory, INVENTORY).expect(WRITABLE);
    let context = Context {
        catalog: Catalog::load(None).expect("the built-in catalog loads"),
        store: folder.join("pki"),
        inputs: Default::default(),
        secrets: Default::default(),
        ssh: Default::default(),
        now: OffsetDateTime::now_utc().truncate_to_second(),
        invocation: Default::default(),
        run: Run {
            operator: "fuzzer".to_owned(),
            command: "kpki issue".to_owned(),
            reason: None,
        },
        dry_run: false,
    };
    let mut first = context.clone();
    first.inputs.inventory = Some(inventory);
    issue(&first, &options(&["--init"])).expect("the store is issued");
    context
}

/// A command's options, as its command line would give them.
pub(super) fn options<T: clap::Args>(words: &[&str]) -> T {
    let command = clap::Command::new("kpki").arg(clap::Arg::new("dry_run").long("dry-run"));
    let matches = T::augment_args(command.no_binary_name(true)).get_matches_from(words);
    T::from_arg_matches(&matches).expect("these are its options")
}

/// For the serving certificate of w1.
fn kubelet_csr() -> String {
    let make = || {
        let mut params = CertificateParams::new(["w1".to_owned(), "192.0.2.21".to_owned()])?;
        params.distinguished_name = DistinguishedName::new();
        let subject = &mut params.distinguished_name;
        subject.push(DnType::OrganizationName, "system:nodes");
        subject.push(DnType::CommonName, "system:node:w1");
        params.serialize_request(&KeyPair::generate()?)
    };
    let request = make().expect("rcgen makes a request");
    let csr = crate::x509::Csr::from_pem(request.der()).expect("it is a request");
    csr.to_pem()
}
