//! A running node's files, read over SSH into memory. All that a node sends is untrusted, and bounded.
//!
//! A reader asks for one file at a time, as it would on a disk. To spare a round trip for each, [`Remote::gather`]
//! runs it again and again, and after each run fetches at once all that it has asked for in vain.

mod pool;
mod query;

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::net::IpAddr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use indexmap::IndexSet;
use rustix::fs::FileType;
use zeroize::Zeroizing;

pub use self::pool::Pool;
#[cfg(any(fuzzing, test))]
pub use self::query::fuzz;
pub use self::query::{Listing, MAX_ENTRIES, Stat, path_word};

use self::query::{Answer, Query, Topic};
use crate::error::{Error, Result};
use crate::ssh::{Destination, Failure, Login, Session};

/// Of one round trip.
const TIMEOUT: Duration = Duration::from_secs(120);
/// These three are for all the reading of one node.
const MAX_TIME: Duration = Duration::from_secs(600);
const MAX_BYTES: usize = 256 << 20;
const MAX_QUERIES: usize = 200_000;
/// After these many runs, [`Remote::gather`] fetches each file as it is asked for.
const MAX_RUNS: usize = 100;
/// Nearly every file is shorter, and so arrives with its size.
const FIRST_BYTES: u64 = 64 << 10;

/// Every path that it takes is an absolute one on the node, and no link at its end is followed.
pub struct Remote {
    login: Login,
    url: PathBuf,
    pool: Arc<Pool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    answers: HashMap<Query, Result<Answer, ErrorKind>>,
    /// `Some` while gathering.
    wanted: Option<IndexSet<Query>>,
    time: Duration,
    bytes: usize,
    /// Once there is one, the node is not tried again.
    failure: Option<Failure>,
}

/// `None` for a path on this machine.
pub fn destination_in(path: &Path) -> Option<Result<Destination>> {
    let text = path.to_string_lossy();
    let rest = Destination::without_scheme(&text)?;
    if rest.trim_end_matches('/').contains('/') {
        let error = Error::new("an ssh:// PATH is a whole node, and takes no folder");
        return Some(Err(error.help("write ssh://[USER@]HOST[:PORT]")));
    }
    Some(text.parse())
}

pub fn is_url(path: &Path) -> bool {
    destination_in(path).is_some()
}

impl Remote {
    /// It connects when it is first asked for something.
    pub fn new(login: Login, pool: &Arc<Pool>) -> Self {
        Self {
            url: format!("ssh://{}", login.destination).into(),
            login,
            pool: Arc::clone(pool),
            state: Mutex::default(),
        }
    }

    pub fn login(&self) -> &Login {
        &self.login
    }

    /// `ssh://HOST`, which stands for the node's `/`.
    pub fn url(&self) -> &Path {
        &self.url
    }

    /// The path on the node that `ssh://HOST/PATH` names, if it is this node's.
    pub fn path_in(&self, url: &Path) -> Option<PathBuf> {
        Some(Path::new("/").join(url.strip_prefix(&self.url).ok()?))
    }

    /// Why some or all of its files could not be read.
    pub fn failure(&self) -> Option<Failure> {
        self.state().failure.clone()
    }

    pub fn check(&self) -> Result<()> {
        let error = |cause| Error::new(format!("cannot be read: {cause}")).in_file(&self.url);
        self.failure().map_or(Ok(()), |cause| Err(error(cause)))
    }

    /// Gives the result of the first run of `read` that had an answer to everything. `read` must change nothing.
    pub fn gather<T>(&self, read: impl Fn() -> T) -> T {
        if self.state().wanted.is_some() {
            return read();
        }
        for _ in 0..MAX_RUNS {
            self.state().wanted = Some(IndexSet::new());
            let result = read();
            let mut state = self.state();
            match state.wanted.take().filter(|wanted| !wanted.is_empty()) {
                Some(wanted) => self.fetch(&mut state, &Vec::from_iter(wanted)),
                None => return result,
            }
        }
        read()
    }

    /// What is asked for next is read anew.
    pub fn forget(&self) {
        let mut state = self.state();
        (state.answers, state.bytes) = (HashMap::new(), 0);
    }

    /// Runs a script that may change files.
    pub fn change(&self, script: &str) -> Result<(), Failure> {
        self.forget();
        self.with_session(|session| session.run(script, TIMEOUT).map(drop))
    }

    pub fn with_session<T>(
        &self,
        work: impl FnOnce(&mut Session) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.run(&mut self.state(), work)
    }

    /// Whether a server there could not listen on it. Of a node that has no `ip`, that is not known.
    pub fn lacks_address(&self, ip: IpAddr) -> bool {
        let lines = || self.bytes(Topic::Address(ip), Path::new("/"));
        !ip.is_loopback() && !ip.is_unspecified() && lines().is_ok_and(|lines| lines.is_empty())
    }

    /// As `uname -n` gives it.
    pub fn name(&self) -> io::Result<String> {
        let bytes = self.bytes(Topic::Name, Path::new("/"))?;
        Ok(String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    pub fn kind(&self, path: &Path) -> io::Result<FileType> {
        if let Some((folder, name)) = path.parent().zip(path.file_name())
            && let Some(Ok(Answer::Listing(listing))) =
                self.state().answers.get(&Query::new(Topic::List, folder))
            && listing.len() < MAX_ENTRIES
        {
            return Ok(*listing.get(name).ok_or(ErrorKind::NotFound)?);
        }
        Ok(self.stat(path)?.kind)
    }

    pub fn stat(&self, path: &Path) -> io::Result<Stat> {
        Ok(Stat::parse(&self.bytes(Topic::Stat, path)?).ok_or(ErrorKind::InvalidData)?)
    }

    pub fn list(&self, folder: &Path) -> io::Result<Arc<Listing>> {
        match self.ask(Topic::List, folder)? {
            Answer::Listing(listing) => Ok(listing),
            Answer::Bytes(_) => Err(ErrorKind::InvalidData.into()),
        }
    }

    pub fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        let line = self.bytes(Topic::Link, path)?;
        let target = line.strip_suffix(b"\n").ok_or(ErrorKind::InvalidData)?;
        Ok(std::ffi::OsStr::from_bytes(target).into())
    }

    pub fn has_acl(&self, path: &Path) -> bool {
        self.bytes(Topic::Acl, path).is_ok()
    }

    /// A regular file. `check` sees its size and its start before the rest is fetched.
    pub fn read<E: From<io::Error>>(
        &self,
        path: &Path,
        check: impl FnOnce(u64, &[u8]) -> Result<(), E>,
    ) -> Result<(Zeroizing<Vec<u8>>, Stat), E> {
        let (stat, start) = (self.stat(path), self.bytes(Topic::Read(FIRST_BYTES), path));
        let (stat, start) = (stat?, start?);
        check(stat.size, &start)?;
        let bytes = match stat.size > FIRST_BYTES {
            true => self.bytes(Topic::Read(stat.size), path)?,
            false => start,
        };
        Ok((bytes.to_vec().into(), stat))
    }

    fn bytes(&self, topic: Topic, path: &Path) -> io::Result<Arc<Zeroizing<Vec<u8>>>> {
        match self.ask(topic, path)? {
            Answer::Bytes(bytes) => Ok(bytes),
            Answer::Listing(_) => Err(ErrorKind::InvalidData.into()),
        }
    }

    fn ask(&self, topic: Topic, path: &Path) -> io::Result<Answer> {
        let (query, mut state) = (Query::new(topic, path), self.state());
        query.check()?;
        if !state.answers.contains_key(&query) && state.failure.is_none() {
            match &mut state.wanted {
                Some(wanted) => drop(wanted.insert(query.clone())),
                None => self.fetch(&mut state, std::slice::from_ref(&query)),
            }
        }
        let answer = state.answers.get(&query).cloned();
        Ok(answer.unwrap_or(Err(ErrorKind::NotConnected))?)
    }

    fn fetch(&self, state: &mut State, queries: &[Query]) {
        let over = |limit: String| Failure::Disconnected(format!("reading it takes over {limit}"));
        let mut fetch_batch = |batch: &[Query]| {
            if state.answers.len() + batch.len() > MAX_QUERIES {
                return Err(over(format!("the limit of {MAX_QUERIES} files")));
            }
            let start = Instant::now();
            let (answers, bytes) = self.run(state, |to| query::ask(to, batch, TIMEOUT))?;
            state.answers.extend(batch.iter().cloned().zip(answers));
            state.bytes += bytes;
            state.time += start.elapsed();
            match (state.bytes > MAX_BYTES, state.time > MAX_TIME) {
                (true, _) => Err(over(format!("the limit of {} MiB", MAX_BYTES >> 20))),
                (_, true) => Err(over(format!("the limit of {} s", MAX_TIME.as_secs()))),
                _ => Ok(()),
            }
        };
        if let Err(failure) = query::batches(queries).try_for_each(&mut fetch_batch) {
            state.failure = Some(failure);
        }
    }

    fn run<T>(
        &self,
        state: &mut State,
        work: impl FnOnce(&mut Session) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if let Some(failure) = &state.failure {
            return Err(failure.clone());
        }
        let result = self.pool.with_session(&self.login, work);
        if let Err(failure @ (Failure::Disconnected(_) | Failure::TimedOut(_))) = &result {
            state.failure = Some(failure.clone());
        }
        result
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What was read is left out, since it may be a key.
impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.url.fmt(f)
    }
}
