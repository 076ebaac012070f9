//! What a real program did, and the file that keeps it for later runs.

use std::collections::HashMap;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::{env, fmt};

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

/// Names a file of outcomes. Those in it are not observed again, and new ones are added.
const CACHE_VARIABLE: &str = "KPKI_TEST_OBSERVED";

/// Each text is the evidence: a log line or a reply.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub enum Outcome {
    Works,
    Exits(String),
    Refusal {
        connection: String,
        evidence: String,
    },
    Admits(String),
}

impl Outcome {
    pub fn is_failure(&self) -> bool {
        !matches!(self, Self::Works)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Works => f.write_str("works"),
            Self::Exits(line) => write!(f, "exits: {line}"),
            Self::Refusal {
                connection,
                evidence,
            } => write!(f, "{connection} fails: {evidence}"),
            Self::Admits(stranger) => write!(f, "lets in {stranger}"),
        }
    }
}

#[derive(Deserialize, Serialize)]
struct Entry {
    case: String,
    digest: String,
    outcome: Outcome,
}

/// Outcomes by the text of what was run. That leaves out the keys, which are new in each run.
pub struct Observed(HashMap<String, Outcome>);

impl Observed {
    pub fn load() -> Self {
        let file = env::var_os(CACHE_VARIABLE).and_then(|path| fs::read_to_string(path).ok());
        let entries = file.iter().flat_map(|text| text.lines());
        let entries = entries.map(|line| serde_json::from_str::<Entry>(line).unwrap());
        Self(entries.map(|entry| (entry.digest, entry.outcome)).collect())
    }

    pub fn get(&self, run: &str) -> Option<&Outcome> {
        self.0.get(&hash(run))
    }

    pub fn add(&mut self, case: &str, run: &str, outcome: Outcome) {
        let (case, digest) = (case.to_owned(), hash(run));
        let entry = Entry {
            case,
            digest,
            outcome,
        };
        if let Some(path) = env::var_os(CACHE_VARIABLE) {
            // A single append, so that tests that run at the same time do not mix their lines.
            let line = serde_json::to_string(&entry).unwrap() + "\n";
            let file = OpenOptions::new().create(true).append(true).open(path);
            file.unwrap().write_all(line.as_bytes()).unwrap();
        }
        self.0.insert(entry.digest, entry.outcome);
    }
}

fn hash(text: &str) -> String {
    let digest = digest(&SHA256, text.as_bytes());
    digest.as_ref()[..12]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}
