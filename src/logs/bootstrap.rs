//! Whether a log is that of a kubelet that waits for a client certificate. Until it has one, it is anonymous
//! (`LoadClientConfig` in Kubernetes' pkg/kubelet/certificate/bootstrap/bootstrap.go).

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::sample::is_public;
use super::{Suspect, expression};
use crate::finding::Next;
use crate::finding::live::{CSR_DENIED, CSR_PENDING};
use crate::principal::NodeName;

#[derive(Default)]
pub(super) struct Bootstrap {
    has_started: bool,
    /// A kubelet that has no credential to ask with has no request that could wait.
    cannot_ask: bool,
    node: Option<NodeName>,
}

impl Bootstrap {
    pub fn read(&mut self, line: &str) {
        static STARTS: LazyLock<Regex> = LazyLock::new(|| {
            expression(
                "will bootstrap in background|Use the bootstrap credentials|Rotating certificates|client certificate rotation|Waiting for client certificate",
            )
        });
        self.has_started = self.has_started || STARTS.is_match(line.as_bytes());
    }

    /// For a line in which the API server refuses an anonymous client.
    pub fn read_refusal(&mut self, line: &str) {
        static NODE: LazyLock<Regex> =
            LazyLock::new(|| expression(r#"\b(?:node=|nodes )"([\w.-]+)""#));
        self.cannot_ask |= line.contains("certificatesigningrequests");
        let name = NODE.captures(line.as_bytes()).and_then(|groups| {
            let name = str::from_utf8(&groups[1]).ok()?;
            is_public(name).then(|| name.parse().ok())?
        });
        self.node = name.or(self.node.take());
    }

    /// Gives the anonymous lines their node, and blames a pending request where the kubelet has made one.
    pub fn refine(&self, suspects: &mut [Suspect]) {
        for suspect in suspects
            .iter_mut()
            .filter(|it| it.next == Next::Authenticate)
        {
            suspect.node = self.node.clone();
            if self.has_started && !self.cannot_ask {
                suspect.alternatives = vec![&CSR_DENIED, suspect.rule];
                suspect.rule = &CSR_PENDING;
            }
        }
    }
}
