//! Requests that outlast the restart of an API server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{Method, Request, StatusCode};
use zeroize::Zeroizing;

use super::credentials::Credentials;
use super::fields::{items, text};
use super::pruned::Pruned;
use crate::error::Error;
use crate::https::Settings;
use crate::ssh::Tunnel;
use crate::wording::shown_without;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_secs(60);
/// It answers in plain text.
const READY: &str = "/readyz";
const PAGE_ITEMS: usize = 100;
/// A page of the largest objects that etcd takes.
const MAX_RESPONSE_BYTES: u64 = 256 << 20;
const MAX_CONFLICTS: usize = 10;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("the Kubernetes API cannot be reached at {server}: {cause}")]
    Unreachable { server: String, cause: String },
    #[error("the Kubernetes API answers with status {}: {message}", .status.as_u16())]
    Status { status: StatusCode, message: String },
}

impl Failure {
    pub fn has_status(&self, wanted: StatusCode) -> bool {
        matches!(self, Self::Status { status, .. } if *status == wanted)
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::new(failure)
    }
}

/// One way to the API, with one identity.
pub struct Route {
    agent: ureq::Agent,
    server: String,
    token: Option<Zeroizing<String>>,
    _tunnel: Option<Arc<Tunnel>>,
}

impl Route {
    pub fn new(
        credentials: &Credentials,
        server: &str,
        tunnel: Option<Arc<Tunnel>>,
    ) -> Result<Self, Error> {
        let settings = Settings {
            trusted: Some(&credentials.trusted),
            credential: credentials
                .pair
                .as_ref()
                .map(|(chain, key)| (&chain[..], key)),
            server_name: (credentials.server_name.as_deref())
                .filter(|_| server == credentials.server),
            sends_sni: true,
            via: tunnel.as_ref().map(|tunnel| tunnel.address),
            timeout: REQUEST_TIMEOUT,
            // A tunnel must log in first.
            connect_timeout: tunnel.is_none().then_some(CONNECT_TIMEOUT),
        };
        Ok(Self {
            _tunnel: tunnel,
            ..Self::with(&settings, server, credentials.token.clone())?
        })
    }

    pub fn with(
        settings: &Settings<'_>,
        server: &str,
        token: Option<Zeroizing<String>>,
    ) -> Result<Self, Error> {
        Ok(Self {
            agent: settings.agent()?,
            server: server.to_owned(),
            token,
            _tunnel: None,
        })
    }

    fn send<T: Answer>(&self, method: &Method, path: &str, body: Body<'_>) -> Result<T, Failure> {
        match serde_json::from_slice(&self.read(self.open(method, path, body)?)?) {
            Ok(value) => Ok(value),
            Err(_) if path == READY => Ok(T::default()),
            Err(_) => Err(self.unreachable("its answer is not JSON")),
        }
    }

    /// The body of a successful answer, not yet read.
    pub(super) fn open(
        &self,
        method: &Method,
        path: &str,
        (media_type, body): Body<'_>,
    ) -> Result<ureq::Body, Failure> {
        let mut request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server));
        request = request
            .header("Content-Type", media_type)
            .header("Accept", "application/json");
        if let Some(token) = &self.token {
            request = request.header("Authorization", format!("Bearer {}", **token));
        }
        let request = request
            .body(body)
            .map_err(|cause| self.unreachable(cause))?;
        let response = self.agent.run(request);
        let (head, body) = response
            .map_err(|cause| self.unreachable(cause))?
            .into_parts();
        if head.status.is_success() {
            return Ok(body);
        }
        let value: Value = serde_json::from_slice(&self.read(body)?).unwrap_or_default();
        let token = self.token.as_ref().map(|token| token.as_str());
        let (status, message) = (head.status, shown_without(text(&value["message"]), token));
        Err(Failure::Status { status, message })
    }

    fn read(&self, body: ureq::Body) -> Result<Vec<u8>, Failure> {
        let limited = body.into_with_config().limit(MAX_RESPONSE_BYTES);
        limited
            .read_to_vec()
            .map_err(|cause| self.unreachable(cause))
    }

    fn unreachable(&self, cause: impl ToString) -> Failure {
        Failure::Unreachable {
            // A proxy's path may be its credential.
            server: Vec::from_iter(self.server.split('/').take(3)).join("/"),
            cause: cause.to_string(),
        }
    }
}

/// An object that is changed and written back must be read whole, as a [`Value`].
pub(super) trait Answer: DeserializeOwned + Default {}
impl Answer for Value {}
impl Answer for Pruned {}

/// The media type, and the text.
type Body<'a> = (&'static str, &'a str);
pub(super) const JSON: &str = "application/json";

pub struct Client {
    /// There is at least one.
    routes: Vec<Route>,
    /// The one that last answered.
    current: AtomicUsize,
    /// How long a request is repeated while no server gives a final answer.
    patience: Duration,
}

impl Client {
    /// The routes are tried in turn. `None` if there is none.
    pub fn new(routes: Vec<Route>) -> Option<Self> {
        let current = AtomicUsize::new(0);
        (!routes.is_empty()).then_some(Self {
            routes,
            current,
            patience: PATIENCE,
        })
    }

    /// For a diagnosis, which reports a server that is down and does not wait for it.
    pub fn impatient(route: Route) -> Self {
        Self {
            routes: vec![route],
            current: AtomicUsize::new(0),
            patience: Duration::from_secs(1),
        }
    }

    /// Whether an API server is ready, which includes its etcd. It tries each route once.
    pub fn ping(&self) -> Result<(), Failure> {
        self.try_routes::<Pruned>(&Method::GET, READY, (JSON, ""))
            .map(drop)
    }

    /// `None` if there is no such object.
    pub fn get(&self, path: &str) -> Result<Option<Value>, Failure> {
        found(self.send(&Method::GET, path, (JSON, "")))
    }

    /// What `keep` makes of each object. The list is read in pages, so it is never in memory as a whole.
    pub fn list<T>(
        &self,
        path: &str,
        mut keep: impl FnMut(&Value) -> Option<T>,
    ) -> Result<Vec<T>, Failure> {
        let separator = if path.contains('?') { '&' } else { '?' };
        let (mut kept, mut next) = (Vec::new(), String::new());
        loop {
            let page = format!("{path}{separator}limit={PAGE_ITEMS}&continue={next}");
            let Pruned(page) = self.send(&Method::GET, &page, (JSON, ""))?;
            kept.extend(items(&page["items"]).filter_map(&mut keep));
            next = utf8_percent_encode(text(&page["metadata"]["continue"]), NON_ALPHANUMERIC)
                .to_string();
            if next.is_empty() {
                return Ok(kept);
            }
        }
    }

    /// Reads an object, changes it and writes it back, again if another writer came between. Returns whether the
    /// object exists and was changed.
    pub fn edit(&self, path: &str, change: impl Fn(&mut Value)) -> Result<bool, Failure> {
        let mut conflicts = 0;
        loop {
            let Some(old) = self.get(path)? else {
                return Ok(false);
            };
            let mut new = old.clone();
            change(&mut new);
            if new == old {
                return Ok(false);
            }
            match self.send::<Pruned>(&Method::PUT, path, (JSON, &new.to_string())) {
                Err(failure)
                    if failure.has_status(StatusCode::CONFLICT) && conflicts < MAX_CONFLICTS =>
                {
                    conflicts += 1
                }
                result => return result.map(|_| true),
            }
        }
    }

    /// Asks a question such as a SelfSubjectReview, which the API server answers and does not store.
    pub fn review(&self, path: &str, question: &Value) -> Result<Value, Failure> {
        self.send(&Method::POST, path, (JSON, &question.to_string()))
    }

    /// A JSON merge patch (RFC 7386).
    pub fn patch(&self, path: &str, patch: &Value) -> Result<(), Failure> {
        let body = ("application/merge-patch+json", &*patch.to_string());
        found(self.send::<Pruned>(&Method::PATCH, path, body)).map(drop)
    }

    /// A server-side apply, which also creates the object.
    pub fn apply(&self, path: &str, object: &Value) -> Result<(), Failure> {
        let body = ("application/apply-patch+yaml", &*object.to_string());
        self.send::<Pruned>(
            &Method::PATCH,
            &format!("{path}?fieldManager=kpki&force=true"),
            body,
        )
        .map(drop)
    }

    pub fn delete(&self, path: &str) -> Result<(), Failure> {
        found(self.send::<Pruned>(&Method::DELETE, path, (JSON, ""))).map(drop)
    }

    /// Writes an object that was read earlier. `None` if another writer has changed or deleted it since.
    pub fn replace(&self, path: &str, object: &Value) -> Result<Option<Value>, Failure> {
        match self.send(&Method::PUT, path, (JSON, &object.to_string())) {
            Err(failure) if failure.has_status(StatusCode::CONFLICT) => Ok(None),
            result => found(result.map(|Pruned(answer)| answer)),
        }
    }

    /// The one that last answered.
    pub(super) fn route(&self) -> &Route {
        &self.routes[self.current.load(Ordering::Relaxed)]
    }

    /// Each of kpki's requests does no harm when it is sent twice.
    pub(super) fn send<T: Answer>(
        &self,
        method: &Method,
        path: &str,
        body: Body<'_>,
    ) -> Result<T, Failure> {
        let start = Instant::now();
        loop {
            match self.try_routes(method, path, body) {
                Err(failure) if is_transient(&failure) && start.elapsed() < self.patience => {
                    sleep(Duration::from_secs(1))
                }
                result => return result,
            }
        }
    }

    /// Gives the first route's failure if all fail.
    fn try_routes<T: Answer>(
        &self,
        method: &Method,
        path: &str,
        body: Body<'_>,
    ) -> Result<T, Failure> {
        let (first, count) = (self.current.load(Ordering::Relaxed), self.routes.len());
        let fails = |result: &Result<T, Failure>| {
            (result.as_ref())
                .is_err_and(|it| it.has_status(StatusCode::UNAUTHORIZED) || is_transient(it))
        };
        let result = self.routes[first].send(method, path, body);
        for index in (1..count)
            .map(|offset| (first + offset) % count)
            .filter(|_| fails(&result))
        {
            let other = self.routes[index].send(method, path, body);
            if !fails(&other) {
                self.current.store(index, Ordering::Relaxed);
                return other;
            }
        }
        result
    }
}

fn is_transient(failure: &Failure) -> bool {
    match failure {
        Failure::Unreachable { .. } => true,
        Failure::Status { status, .. } => {
            status.is_server_error() || *status == StatusCode::TOO_MANY_REQUESTS
        }
    }
}

fn found<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure) if failure.has_status(StatusCode::NOT_FOUND) => Ok(None),
        other => other.map(Some),
    }
}
