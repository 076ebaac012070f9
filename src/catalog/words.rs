//! A long list of names, written as one text.

use serde::Deserialize;

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Words(String);

impl Words {
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.split_ascii_whitespace()
    }

    pub fn contains(&self, word: &str) -> bool {
        self.iter().any(|own| own == word)
    }
}
