//! The table of deliberate differences between `verify` and the real programs.

use serde::Deserialize;

use super::cases::Case;
use super::program::read_yaml;

#[derive(Deserialize)]
pub struct Differences(Vec<Difference>);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Difference {
    pub verify: Direction,
    pub because: String,
    /// Patterns of names. Every case that one matches must differ.
    cases: Vec<String>,
}

#[derive(Clone, Copy, Debug, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
pub enum Direction {
    /// It gives an error, and the program works.
    Stricter,
    /// It gives none, and the program fails.
    Milder,
}

impl Differences {
    pub fn load() -> Self {
        read_yaml("tests/cluster/generated/differences.yaml")
    }

    pub fn of(&self, case: &Case) -> Option<&Difference> {
        let mut rows = self.0.iter();
        rows.find(|row| row.cases.iter().any(|pattern| case.matches(pattern)))
    }

    pub fn without_a_case(&self, cases: &[Case]) -> Vec<String> {
        let patterns = self.0.iter().flat_map(|row| &row.cases);
        let unused = patterns.filter(|pattern| !cases.iter().any(|case| case.matches(pattern)));
        unused.cloned().collect()
    }
}
