//! A kubeconfig as one client of the API server.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use zeroize::Zeroizing;

use super::dial::dial;
use super::facts::{Client, Dial, File, Pair};
use super::faults::{ExpectedContent, ReadFault};
use super::opened::Opened;
use super::reader::{Reader, Reference};
use super::tokens::Token;
use crate::address::Url;
use crate::catalog::{Catalog, Program, Service, name_of};
use crate::formats::kubeconfig::edit::ENCODED_PEM;
use crate::formats::kubeconfig::{Cluster, FaultKind, Kubeconfig, Source, User};
use crate::place::{Place, SettingRef};

/// A value that is either a path or embedded data.
struct Field {
    path_key: &'static str,
    data_key: &'static str,
    name: &'static str,
    expected: ExpectedContent,
}

const CA: Field = Field {
    path_key: "certificate-authority",
    data_key: "certificate-authority-data",
    name: "CA",
    expected: ExpectedContent::Certificates,
};
const CERTIFICATE: Field = Field {
    path_key: "client-certificate",
    data_key: "client-certificate-data",
    name: "client certificate",
    ..CA
};
const KEY: Field = Field {
    path_key: "client-key",
    data_key: "client-key-data",
    name: "client key",
    expected: ExpectedContent::PrivateKey,
};

#[derive(Clone, Copy)]
pub enum Purpose {
    /// `None` for a file that no known program reads.
    Client(Option<&'static Program>),
    Bootstrap(&'static Program),
    /// The same, for text that was unpacked from the file, so that its lines are not the file's.
    Unpacked(&'static Program),
    /// It describes another server than the API server, which need not know its client.
    Webhook,
}

/// With `has_server`, a flag gives the address in place of the file.
pub fn follow(reader: &mut Reader<'_>, reference: &Reference, purpose: Purpose, has_server: bool) {
    if let Some((text, opened)) = reader.text(reference, true) {
        let text = Zeroizing::new(text.content);
        follow_text(reader, reference, &opened, &text, purpose, has_server);
    }
}

pub fn follow_text(
    reader: &mut Reader<'_>,
    reference: &Reference,
    opened: &Opened,
    text: &str,
    purpose: Purpose,
    has_server: bool,
) {
    let (program, is_bootstrap) = match purpose {
        Purpose::Client(program) => (program, false),
        Purpose::Bootstrap(program) | Purpose::Unpacked(program) => (Some(program), true),
        Purpose::Webhook => (None, false),
    };
    if reader
        .kubeconfigs
        .iter()
        .any(|(path, _)| *path == opened.resolved)
    {
        return share(reader, opened, program);
    }
    let is_webhook = matches!(purpose, Purpose::Webhook)
        || program.is_none() && name_of(&opened.path).contains("webhook");
    let mut file = KubeconfigFile {
        reader,
        opened,
        reference,
        has_lines: !matches!(purpose, Purpose::Unpacked(_)),
    };
    if text.trim().is_empty() {
        let place = file.place(1, None).used_by(reference.setting.clone());
        reader.record(place, ReadFault::Empty).is_fatal = true;
        return;
    }
    let mut config = Kubeconfig::read(text);
    config
        .faults
        .retain(|fault| !is_webhook || fault.kind != FaultKind::NoUser);
    let mut client = Client {
        is_bootstrap,
        kubeconfig: Some(opened.at.file.clone()),
        ..file.client(&mut config)
    };
    if is_webhook {
        config
            .cluster
            .iter()
            .for_each(|cluster| file.check_webhook(cluster));
        return reader.facts.other_pairs.extend(client.pair);
    }
    let cluster = config.cluster.as_ref().filter(|_| !has_server);
    client.dials = cluster
        .and_then(|cluster| file.server(cluster))
        .map_or_else(Vec::new, |dial| vec![dial]);
    client.program = program.or_else(|| {
        program_by_identity(reader.catalog, config.user.as_ref()?, client.pair.as_ref())
    });
    reader
        .kubeconfigs
        .push((opened.resolved.clone(), reader.facts.clients.len()));
    reader.facts.clients.push(client);
}

/// A second program that reads the same file presents the same identity.
fn share(reader: &mut Reader<'_>, opened: &Opened, program: Option<&'static Program>) {
    let clients = &mut reader.facts.clients;
    let readers = reader
        .kubeconfigs
        .iter()
        .filter(|(path, _)| *path == opened.resolved);
    let earlier = Vec::from_iter(readers.map(|(_, index)| &clients[*index]));
    let is_new = |own: &Program| {
        earlier
            .iter()
            .all(|one| one.program.is_none_or(|it| it.id != own.id))
    };
    if program.is_some_and(is_new) {
        let client = Client {
            program,
            ..earlier[0].clone()
        };
        reader
            .kubeconfigs
            .push((opened.resolved.clone(), clients.len()));
        clients.push(client);
    }
}

fn program_by_identity(
    catalog: &'static Catalog,
    user: &User,
    pair: Option<&Pair>,
) -> Option<&'static Program> {
    let common_name = pair.and_then(|pair| pair.leaf.subject().common_name());
    catalog.programs.iter().find(|program| {
        let mut entries = program.identity.iter().flat_map(|one| &one.user_entry);
        let of_node = common_name.zip(program.node_prefix());
        entries.any(|entry| *entry == user.name)
            || of_node.is_some_and(|(name, prefix)| name.starts_with(prefix))
    })
}

struct KubeconfigFile<'a, 'b> {
    reader: &'a mut Reader<'b>,
    opened: &'a Opened,
    /// Its path is as the program is given it, which may be a link.
    reference: &'a Reference,
    has_lines: bool,
}

impl KubeconfigFile<'_, '_> {
    fn line_in_file(&self, line: u32) -> u32 {
        if self.has_lines { line } else { 1 }
    }

    fn setting(&self, key: &'static str, line: u32) -> SettingRef {
        SettingRef::new(key, self.opened.at.on_line(self.line_in_file(line)))
    }

    fn place(&self, line: u32, key: Option<&'static str>) -> Place {
        self.reader
            .place(self.opened, Some(self.line_in_file(line)))
            .used_by(key.map(|key| self.setting(key, line)))
    }

    fn record(&mut self, line: u32, key: Option<&'static str>, cause: ReadFault) {
        // Without a CA the client trusts the system's, which a server may well have a certificate from.
        let is_fatal = !matches!(cause, ReadFault::NoCa);
        self.reader.record(self.place(line, key), cause).is_fatal = is_fatal;
    }

    fn client(&mut self, config: &mut Kubeconfig) -> Client {
        for fault in config.faults.drain(..) {
            self.record(fault.line, None, ReadFault::Kubeconfig(fault));
        }
        let mut users = config.user.iter().chain(&config.other_users);
        if users.any(|user| user.holds_secret) {
            self.reader
                .check_secret_mode(self.opened, self.reference.setting.as_ref());
        }
        let client = Client {
            ca: (config.cluster.as_mut()).and_then(|cluster| self.load(&mut cluster.ca, &CA)),
            pair: config.user.as_mut().and_then(|user| self.pair(user)),
            token: config
                .user
                .as_ref()
                .and_then(|user| self.token(user))
                .map(Box::new),
            ..Client::default()
        };
        // Data that the current context does not use can still expire, or be a CA that matters elsewhere.
        for cluster in &mut config.other_clusters {
            self.load_unused(&mut cluster.ca, "unused CA", CA);
        }
        for user in &mut config.other_users {
            self.load_unused(&mut user.certificate, "unused certificate", CERTIFICATE);
        }
        client
    }

    /// A token file wins over a token (`NewBearerAuthWithRefreshRoundTripper` in client-go's transport/round_trippers.go).
    fn token(&mut self, user: &User) -> Option<Token> {
        if let Some((path, line)) = &user.token_file {
            let place = self.place(*line, Some("tokenFile"));
            if Token::read(path, place.clone()).is_some() {
                self.reader.record(
                    place,
                    ReadFault::WrongType("a path: a token belongs under token"),
                );
                return None;
            }
            let file = self.locate(path, self.setting("tokenFile", *line))?;
            // A static token can have any shape, so a message names only what is plainly a path.
            let is_plain_path = path.starts_with(['/', '~']) || path.ends_with("token");
            if !is_plain_path && self.reader.peek(&file.path).is_err() {
                let expected = "the path of a file that exists: a token belongs under token";
                self.reader.record(place, ReadFault::WrongType(expected));
                return None;
            }
            let (text, opened) = self.reader.text(&file, false)?;
            let place = self.reader.place(&opened, None).used_by(file.setting);
            return Token::read(&Zeroizing::new(text.content), place);
        }
        let (token, line) = user.token.as_ref()?;
        let mut place = self.place(*line, Some("token"));
        place.label = format!("the token in {}", place.label);
        Token::read(token, place)
    }

    /// A relative path starts at the kubeconfig's folder (`ResolveLocalPaths` in client-go's tools/clientcmd/loader.go).
    fn locate(&mut self, path: &str, setting: SettingRef) -> Option<Reference> {
        let view = self.reference.view.clone();
        let on_node = match view.as_ref().filter(|_| Path::new(path).is_absolute()) {
            Some(view) => view.on_node(path),
            None => Ok(self.reference.path.parent()?.join(path)),
        };
        let place = |setting| Place::of_setting(&self.reader.facts.name, setting);
        match on_node {
            Ok(path) => Some(Reference {
                view,
                ..Reference::named(path, setting)
            }),
            Err(cause) => {
                self.reader.record(place(setting), cause);
                None
            }
        }
    }

    fn pair(&mut self, user: &mut User) -> Option<Pair> {
        let chain = self.load(&mut user.certificate, &CERTIFICATE);
        if matches!(user.certificate, Some(Source::Data { .. })) {
            self.reader.set_certificates(self.opened, chain.clone());
        }
        Pair::new(chain, self.load(&mut user.key, &KEY))
    }

    fn load_unused(&mut self, source: &mut Option<Source>, name: &'static str, mut field: Field) {
        if let Some(Source::Data { .. }) = source {
            (field.name, field.expected) = (name, ExpectedContent::Anything);
            self.load(source, &field);
        }
    }

    /// Takes embedded data out of `source`.
    fn load(&mut self, source: &mut Option<Source>, field: &Field) -> Option<File> {
        let (mut bytes, setting) = match source.as_mut()? {
            Source::Broken => return None,
            Source::Path { path, line } => {
                let reference = self.locate(path, self.setting(field.path_key, *line))?;
                return self.reader.load(reference, field.expected);
            }
            Source::Data { bytes, line } => {
                (std::mem::take(bytes), self.setting(field.data_key, *line))
            }
        };
        let label = ["the ", field.name, " in ", &self.opened.label].concat();
        let reader = &mut *self.reader;
        if bytes.starts_with(ENCODED_PEM.as_bytes()) {
            let place = Place::new(&reader.facts.name, &label, setting.at.clone());
            reader.record(place.used_by(setting.clone()), ReadFault::EncodedTwice);
            bytes.retain(|byte| !byte.is_ascii_whitespace());
            bytes = Zeroizing::new(STANDARD.decode(&*bytes).ok()?);
        }
        reader.load_embedded(bytes, label, setting, field.expected)
    }

    /// `New` in client-go's transport/transport.go refuses a CA beside insecure-skip-tls-verify.
    fn check_webhook(&mut self, cluster: &Cluster) {
        if cluster.server.is_none() {
            self.record(cluster.line, Some("server"), ReadFault::NoServer);
        } else if let Some(line) = cluster.skips_verification {
            let place = self.place(line, Some("insecure-skip-tls-verify"));
            self.reader
                .record(place, ReadFault::SkipsVerification)
                .is_fatal = cluster.ca.is_some();
        }
    }

    fn server(&mut self, cluster: &Cluster) -> Option<Dial> {
        let Some((url, line)) = &cluster.server else {
            self.record(cluster.line, Some("server"), ReadFault::NoServer);
            return None;
        };
        let place = self.place(*line, Some("server"));
        let mut dial = dial(self.reader, url, Service::Api, place, true)?;
        if let Some(line) = cluster.skips_verification {
            let key = Some("insecure-skip-tls-verify");
            self.record(line, key, ReadFault::SkipsVerification);
            return None;
        }
        if cluster.ca.is_none() {
            self.record(cluster.line, Some(CA.path_key), ReadFault::NoCa);
        }
        if let Some(name) = &cluster.server_name {
            dial.host = Url::parse(name)?.host;
        }
        Some(dial)
    }
}
