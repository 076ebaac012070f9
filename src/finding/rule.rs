//! The record of one kind of finding, with the log messages that point to it.

use std::fmt;

use itertools::Itertools;

use super::cis::Recommendation;
use super::log::{Next, Piece, ServerKind, Slot, pieces};
use super::repair::Repair;
use crate::macros::keyword_enum;

keyword_enum! {
    /// An error stops the cluster or opens it up, a warning will or may, a note is what went unchecked.
    pub enum Severity as "severity" {
        Error = "error",
        Warning = "warning",
        Note = "note",
    }
}

/// `kpki explain` and docs/findings.md print these. An id is never renamed or reused.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub id: &'static str,
    /// The usual severity; a finding may differ.
    pub severity: Severity,
    pub cause: &'static str,
    /// What the operator would see.
    pub symptom: &'static str,
    /// The repair in general terms. In a rule that `verify PATH` can raise, it names no command that needs a store.
    pub fix: &'static str,
    /// The messages by which `kpki explain` knows it in a log.
    pub logs: &'static [LogPattern],
    /// What a finding carries, unless its check gives a more exact one.
    pub repair: &'static Repair,
    pub in_store: StoreRepair,
    /// About the same file or setting, this rule says all that these would.
    pub hides: &'static [&'static Rule],
    /// Whether its check can reach one file in several ways, of which the first is enough.
    pub once_per_file: bool,
    /// Whether any other error in the same file says more.
    pub is_last_resort: bool,
    pub grouping: Grouping,
    /// The recommendations of the CIS benchmark that its findings can fall under.
    pub cis: &'static [Recommendation],
}

/// The repair where the file at fault is the store's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoreRepair {
    Issue,
    /// `issue` would leave a certificate that is only near its end.
    RotateExpiring,
    RotateAfterClock,
    Advice(&'static str),
    /// The same as anywhere else.
    Same,
}

/// Which findings of a rule the text reports as one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Grouping {
    /// One problem in the files of one name, on any number of nodes.
    SameFile,
    /// One problem in any files, since one CA lies in many.
    SameProblem,
    /// One symptom, since one outage silences many servers.
    SameSymptom,
    /// All of them, in a list under their count and these words.
    List(&'static str),
}

impl Rule {
    pub const DEFAULT: Self = Self {
        id: "",
        severity: Severity::Error,
        cause: "",
        symptom: "",
        fix: "",
        logs: &[],
        repair: &Repair::Advice,
        in_store: StoreRepair::Issue,
        hides: &[],
        once_per_file: false,
        is_last_resort: false,
        grouping: Grouping::SameFile,
        cis: &[],
    };

    /// The fix for any cluster, and then that for a store where it differs.
    pub fn full_fix(&self) -> String {
        match self.in_store {
            StoreRepair::Advice(advice) => format!("{} In a store: {advice}", self.fix),
            _ => self.fix.to_owned(),
        }
    }
}

/// A message as its program prints it.
///
/// Letter case, quotes and the length of a space do not count. `…` stands for any text, and a [`Slot`] is
/// written as `{name}`.
pub struct LogPattern {
    text: &'static str,
    /// Other causes of the same message, the more likely first.
    pub alternatives: &'static [&'static Rule],
    /// If there are any, it counts only in a line about one of these.
    pub servers: &'static [ServerKind],
    pub next: Next,
    /// It shows that the rule's earlier lines were only a step of a normal start.
    pub is_recovery: bool,
}

pub const fn log(text: &'static str) -> LogPattern {
    LogPattern {
        text,
        alternatives: &[],
        servers: &[],
        next: Next::Verify,
        is_recovery: false,
    }
}

impl LogPattern {
    pub const fn or(mut self, alternatives: &'static [&'static Rule]) -> Self {
        self.alternatives = alternatives;
        self
    }

    pub const fn at(mut self, servers: &'static [ServerKind]) -> Self {
        self.servers = servers;
        self
    }

    pub const fn then(mut self, next: Next) -> Self {
        self.next = next;
        self
    }

    pub const fn recovery(mut self) -> Self {
        self.is_recovery = true;
        self
    }

    pub fn pieces(&self) -> Vec<Piece> {
        pieces(self.text)
    }
}

impl fmt::Display for LogPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |piece| match piece {
            Piece::Words(words) => words.to_owned(),
            Piece::Gap => "…".to_owned(),
            Piece::Slot(Slot::Start | Slot::End) => String::new(),
            Piece::Slot(slot) => slot.as_str().to_uppercase(),
        };
        f.write_str(self.pieces().into_iter().map(shown).join("").trim())
    }
}

// Two rules may name each other as alternatives, so these do not follow them.
impl fmt::Debug for LogPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl PartialEq for LogPattern {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for LogPattern {}

/// Declares each rule of a family, and lists them in its `RULES`.
macro_rules! rules {
    ($($name:ident = $id:literal, $severity:ident {
        cause: $cause:literal,
        symptom: $symptom:literal,
        fix: $fix:literal,
        $($field:ident: $value:expr,)*
    })+) => {
        $(pub static $name: $crate::finding::Rule = $crate::finding::Rule {
            id: $id,
            severity: $crate::finding::Severity::$severity,
            cause: $cause,
            symptom: $symptom,
            fix: $fix,
            $($field: $value,)*
            ..$crate::finding::Rule::DEFAULT
        };)+

        pub static RULES: &[&$crate::finding::Rule] = &[$(&$name),+];
    };
}
pub(crate) use rules;
