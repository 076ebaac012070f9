//! A real Vault in development mode, with TLS, on a loopback address of its own.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::{Duration, Instant};

use crate::programs;

pub const ROOT_TOKEN: &str = "root-token-of-the-test";

pub struct Vault {
    process: Child,
    folder: PathBuf,
    /// `HOST:PORT`.
    pub socket: String,
}

impl Vault {
    /// Vault takes no port 0, so each server gets an address that no other running test has.
    pub fn start(folder: &Path) -> Self {
        static COUNT: AtomicU8 = AtomicU8::new(1);
        let [.., high, low] = std::process::id().to_be_bytes();
        let host = format!("127.{high}.{low}.{}", COUNT.fetch_add(1, Ordering::Relaxed));
        Self::start_at(folder, &host)
    }

    pub fn start_at(folder: &Path, host: &str) -> Self {
        fs::create_dir_all(folder).unwrap();
        let (log, socket) = (
            File::create(folder.join("log")).unwrap(),
            format!("{host}:8200"),
        );
        let process = programs::command("vault")
            .args([
                "server",
                "-dev-tls",
                "-dev-no-store-token",
                "-dev-tls-san",
                host,
            ])
            .args([
                "-dev-root-token-id",
                ROOT_TOKEN,
                "-dev-listen-address",
                &socket,
            ])
            .arg("-dev-tls-cert-dir")
            .arg(folder)
            .env("HOME", folder)
            .stdout(log.try_clone().unwrap())
            .stderr(log)
            .spawn()
            .unwrap();
        let (folder, start) = (folder.to_owned(), Instant::now());
        let mut vault = Self {
            process,
            folder,
            socket,
        };
        while !vault.log().contains("Root Token:") {
            let is_starting = vault.process.try_wait().unwrap().is_none();
            assert!(
                is_starting && start.elapsed() < Duration::from_secs(300),
                "{}",
                vault.log()
            );
            std::thread::sleep(Duration::from_millis(100));
        }
        vault
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.join("log")).unwrap()
    }

    pub fn ca_file(&self) -> PathBuf {
        self.folder.join("vault-ca.pem")
    }

    /// What a client needs, with the root token.
    pub fn variables(&self) -> [(&'static str, String); 3] {
        [
            ("VAULT_ADDR", format!("https://{}", self.socket)),
            ("VAULT_CACERT", self.ca_file().display().to_string()),
            ("VAULT_TOKEN", ROOT_TOKEN.to_owned()),
        ]
    }

    /// The `vault` command, as the administrator. The arguments are split as a shell would.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> String {
        let mut command = Command::new(programs::path("vault"));
        command.args(shlex::split(arguments).unwrap()).env_clear();
        command.envs(self.variables()).env("HOME", &self.folder);
        programs::stdout(&mut command).trim().to_owned()
    }

    pub fn unseal(&self) {
        let log = self.log();
        let key = log
            .lines()
            .find_map(|line| line.strip_prefix("Unseal Key: "));
        self.run(&format!("operator unseal {}", key.unwrap()));
    }
}

impl Drop for Vault {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
