//! Lists of values in which each value counts once.

use std::collections::HashSet;
use std::hash::Hash;

use crate::error::{Error, Result};
use crate::location::Located;

/// Appends the values that are not there yet.
pub fn join<T: Eq + Hash + Clone>(list: &mut Vec<Located<T>>, mut more: Vec<Located<T>>) {
    let mut seen: HashSet<T> = list.iter().map(|item| item.value.clone()).collect();
    more.retain(|item| seen.insert(item.value.clone()));
    list.extend(more);
}

/// Keeps the first of each value.
pub fn remove_repeats<T: Eq + Hash + Clone>(list: &mut Vec<Located<T>>) {
    let mut seen = HashSet::new();
    list.retain(|item| seen.insert(item.value.clone()));
}

/// In any one list. A handshake of more than 64 kB fails in many TLS stacks.
const MAX_SANS: usize = 1_000;

pub fn distinct<T: Eq + Hash + Clone>(mut list: Vec<Located<T>>) -> Result<Vec<Located<T>>> {
    remove_repeats(&mut list);
    let too_many = || Error::over_limit(MAX_SANS, "names or addresses in one list");
    match list.get(MAX_SANS) {
        Some(extra) => Err(extra.error(too_many())),
        None => Ok(list),
    }
}
