//! Many questions about files in one script, and their answers.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use rustix::fs::FileType;
use zeroize::Zeroizing;

use crate::ssh::{Failure, Session, print_command};

const FUNCTIONS: &str = include_str!("query.sh");
/// Of one folder.
pub const MAX_ENTRIES: usize = 20_000;
/// As `PATH_MAX` in Linux.
const MAX_PATH_BYTES: usize = 4096;
const MAX_BATCH_BYTES: u64 = 32 << 20;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Topic {
    Name,
    Address(IpAddr),
    Stat,
    List,
    Link,
    Acl,
    /// At most these many bytes.
    Read(u64),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Query {
    topic: Topic,
    path: PathBuf,
}

#[derive(Clone)]
pub(super) enum Answer {
    Bytes(Arc<Zeroizing<Vec<u8>>>),
    Listing(Arc<Listing>),
}

pub type Listing = BTreeMap<OsString, FileType>;

#[derive(Clone, Copy)]
pub struct Stat {
    pub kind: FileType,
    /// The permission bits.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    pub size: u64,
    /// In seconds since 1970.
    pub modified: i64,
    /// With its device.
    pub inode: (u64, u64),
}

impl Stat {
    pub(super) fn parse(line: &[u8]) -> Option<Self> {
        let words = str::from_utf8(line).ok()?.split_whitespace();
        let (mode, uid, gid, size, modified, device, inode) = words.collect_tuple()?;
        let mode = u16::from_str_radix(mode, 16).ok()?;
        Some(Self {
            kind: FileType::from_raw_mode(mode.into()),
            mode: u32::from(mode) & 0o7777,
            uid: uid.parse().ok()?,
            gid: gid.parse().ok()?,
            size: size.parse().ok()?,
            modified: modified.parse().ok()?,
            inode: (device.parse().ok()?, inode.parse().ok()?),
        })
    }
}

/// A path as one word of a script, whatever bytes it has.
pub fn path_word(path: &Path) -> String {
    let word = |chunk: std::str::Utf8Chunk<'_>| {
        let quoted = format!("'{}'", chunk.valid().replace('\'', r"'\''"));
        match chunk.invalid() {
            [] => quoted,
            bytes => format!("{quoted}\"$({})\"", *print_command(bytes)),
        }
    };
    // A shell drops a NUL, which could make this another file's name. A slash and more make it no file's.
    let bytes = path.as_os_str().as_bytes();
    let bytes = if bytes.contains(&0) {
        b"/dev/null/0"
    } else {
        bytes
    };
    bytes.utf8_chunks().map(word).collect()
}

impl Query {
    pub fn new(topic: Topic, path: &Path) -> Self {
        let path = path.to_owned();
        Self { topic, path }
    }

    /// Refuses what this machine's system would.
    pub fn check(&self) -> io::Result<()> {
        match self.path.as_os_str().as_bytes() {
            bytes if bytes.contains(&0) || !bytes.starts_with(b"/") => {
                Err(ErrorKind::InvalidInput.into())
            }
            bytes if bytes.len() >= MAX_PATH_BYTES => Err(ErrorKind::InvalidFilename.into()),
            _ => Ok(()),
        }
    }

    fn command(&self) -> String {
        let path = path_word(&self.path);
        match self.topic {
            Topic::Name => "ask uname -n\n".to_owned(),
            Topic::Address(ip) => format!("ask address {ip}\n"),
            Topic::Stat => format!("ask status {path}\n"),
            Topic::List => format!("ask list {path} {MAX_ENTRIES}\n"),
            Topic::Link => format!("ask readlink {path}\n"),
            Topic::Acl => format!("ask acl {path}\n"),
            Topic::Read(bytes) => format!("ask content {path} {bytes}\n"),
        }
    }

    /// A guess, for a listing.
    fn answer_bytes(&self) -> u64 {
        match self.topic {
            Topic::Read(bytes) => bytes,
            _ => 16 << 10,
        }
    }

    /// The codes are those of query.sh.
    fn answer(&self, body: &[u8], code: u8) -> Result<Answer, ErrorKind> {
        match (code, self.topic) {
            (0, Topic::List) => Ok(Answer::Listing(Arc::new(listing(body)))),
            (0, _) if body.len() as u64 > self.answer_bytes() => Err(ErrorKind::InvalidData),
            (0, _) => Ok(Answer::Bytes(Arc::new(body.to_vec().into()))),
            (102, _) => Err(ErrorKind::NotFound),
            (113, _) => Err(ErrorKind::PermissionDenied),
            (120, _) => Err(ErrorKind::NotADirectory),
            (122, _) => Err(ErrorKind::InvalidInput),
            _ => Err(ErrorKind::Other),
        }
    }
}

/// A name that no folder can have is dropped, since it could lead elsewhere.
fn listing(body: &[u8]) -> Listing {
    let entry = |entry: &[u8]| {
        let (kind, name) = entry.split_first()?;
        let kind = match kind {
            b'f' => FileType::RegularFile,
            b'd' => FileType::Directory,
            b'l' => FileType::Symlink,
            _ => FileType::Unknown,
        };
        let is_name = !matches!(name, b"" | b"." | b"..") && !name.contains(&b'/');
        (is_name && name.len() < MAX_PATH_BYTES).then(|| (OsStr::from_bytes(name).into(), kind))
    };
    let entries = body.split(|byte| *byte == 0);
    entries.filter_map(entry).take(MAX_ENTRIES).collect()
}

/// Parts whose answers each fit into one of a session's.
pub(super) fn batches(mut queries: &[Query]) -> impl Iterator<Item = &[Query]> {
    std::iter::from_fn(move || {
        let mut total = 0_u64;
        let fitting = queries.iter().take_while(|query| {
            total = total.saturating_add(query.answer_bytes());
            total <= MAX_BATCH_BYTES
        });
        let count = fitting.count().max(1);
        queries.split_off(..count)
    })
}

/// An answer for each query, and how many bytes they came in.
pub(super) fn ask(
    session: &mut Session,
    queries: &[Query],
    timeout: Duration,
) -> Result<(Vec<Result<Answer, ErrorKind>>, usize), Failure> {
    const NOT_FOUND: u8 = 127;
    let refusal = |cause: &str| Failure::Disconnected(cause.to_owned());
    // No file on the node contains it.
    let marker = getrandom::u64().map_err(|cause| refusal(&cause.to_string()))?;
    let marker = format!("end-{marker:016x}-");
    let commands: String = queries.iter().map(Query::command).collect();
    let output = session.run(&format!("marker={marker}\n{FUNCTIONS}{commands}"), timeout)?;
    let (mut rest, mut answers) = (&output[..], Vec::new());
    for query in queries {
        let (body, code) = split_answer(&mut rest, marker.as_bytes())
            .ok_or_else(|| refusal("its shell gave an answer that kpki does not understand"))?;
        if code == NOT_FOUND {
            return Err(refusal(
                "it lacks one of head, ls, readlink, stat and uname",
            ));
        }
        answers.push(query.answer(body, code));
    }
    Ok((answers, output.len()))
}

fn split_answer<'a>(rest: &mut &'a [u8], marker: &[u8]) -> Option<(&'a [u8], u8)> {
    let end = rest.windows(marker.len()).position(|at| at == marker)?;
    let body = rest.split_off(..end)?;
    let code = &rest.split_off(..marker.len() + 3)?[marker.len()..];
    Some((body, str::from_utf8(code).ok()?.parse().ok()?))
}

#[cfg(any(fuzzing, test))]
pub fn fuzz(mut output: &[u8]) {
    while let Some((body, code)) = split_answer(&mut output, b"end-") {
        Stat::parse(body);
        for topic in [Topic::List, Topic::Read(100)] {
            let _ = Query::new(topic, Path::new("/")).answer(body, code);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listing_keeps_no_name_that_leads_out_of_its_folder() {
        let names = listing(b"fa\0d..\0d.\0f\0f/etc/shadow\0la/b\0d\xff\n\0\0");
        let names = Vec::from_iter(names.keys().map(|name| name.as_bytes()));
        assert_eq!(names, [&b"a"[..], b"\xff\n"]);
    }

    #[test]
    fn an_answer_that_is_cut_short_or_too_long_is_refused() {
        let mut rest = &b"abcM000M102M1"[..];
        assert_eq!(split_answer(&mut rest, b"M"), Some((&b"abc"[..], 0)));
        assert_eq!(split_answer(&mut rest, b"M"), Some((&b""[..], 102)));
        assert_eq!(split_answer(&mut rest, b"M"), None);
        let query = Query::new(Topic::Read(2), Path::new("/a"));
        assert!(query.answer(b"ab", 0).is_ok() && query.answer(b"abc", 0).is_err());
    }
}
