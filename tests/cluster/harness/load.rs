//! Steady reads and writes through the VIP, each on a new connection.
//!
//! The retry rule: a request is tried again, twice at most, only after status 429 or 5xx, with which an API
//! server says that it is stopping or that etcd is choosing a leader. A failed connection or handshake, a 401
//! or a 403 is never retried.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::json;

use super::clients::Credentials;
use super::topology::VIP;
use super::wait::progress;

pub struct Load {
    kubeconfig: PathBuf,
    credentials: Arc<Mutex<Arc<Credentials>>>,
    stop: Arc<AtomicBool>,
    worker: JoinHandle<Record>,
}

#[derive(Debug, Default)]
struct Record {
    requests: u32,
    retries: u32,
    failures: Vec<String>,
}

impl Load {
    /// Takes a copy of the kubeconfig, as a user would.
    pub fn start(kubeconfig: impl AsRef<Path>) -> Self {
        let credentials = Arc::new(Mutex::new(Arc::new(Credentials::from_kubeconfig(
            &kubeconfig,
        ))));
        let stop = Arc::new(AtomicBool::new(false));
        let (shared, stopped) = (Arc::clone(&credentials), Arc::clone(&stop));
        let worker = thread::spawn(move || {
            let mut record = Record::default();
            while !stopped.load(Ordering::Relaxed) {
                // Held for the round, so that a hand-over waits until the old copy is out of use.
                let client = shared.lock().unwrap();
                record.round(&client);
                drop(client);
                thread::sleep(Duration::from_millis(100));
            }
            record
        });
        Self {
            kubeconfig: kubeconfig.as_ref().to_owned(),
            credentials,
            stop,
            worker,
        }
    }

    /// The user is handed the store's current kubeconfig.
    pub fn hand_over(&self) {
        *self.credentials.lock().unwrap() =
            Arc::new(Credentials::from_kubeconfig(&self.kubeconfig));
    }

    pub fn assert_no_request_failed(self) {
        self.stop.store(true, Ordering::Relaxed);
        let Record {
            requests,
            retries,
            failures,
        } = self.worker.join().unwrap();
        progress(&format!(
            "{requests} requests, {retries} retries, {} failures",
            failures.len()
        ));
        assert_eq!(failures, Vec::<String>::new());
        assert!(requests >= 20, "only {requests} requests were made");
    }
}

impl Record {
    /// Writes a number, and reads it back.
    fn round(&mut self, client: &Credentials) {
        let url = format!("https://{VIP}:6443/api/v1/namespaces/default/configmaps/load");
        let written = format!("round-{}", self.requests);
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "load"}, "data": {"last": written}}).to_string();
        self.send(
            client,
            &format!("{url}?fieldManager=load"),
            &[
                "--request",
                "PATCH",
                "--header",
                "Content-Type: application/apply-patch+yaml",
                "--data",
                &body,
            ],
            &written,
        );
        self.send(client, &url, &[], &written);
    }

    fn send(&mut self, client: &Credentials, url: &str, arguments: &[&str], expected: &str) {
        self.requests += 1;
        for tries_left in [2, 1, 0] {
            match client.request(url, arguments) {
                Ok(response) if response.status < 300 && response.body.contains(expected) => return,
                Ok(response)
                    if tries_left > 0 && (response.status == 429 || response.status >= 500) =>
                {
                    self.retries += 1
                }
                failure => return self.failures.push(format!("{failure:?}")),
            }
            thread::sleep(Duration::from_secs(1));
        }
    }
}
