//! The ways into each parser, for `fuzz/run`. None may panic, whatever the bytes.

mod files;
mod replies;
mod scratch;
mod server;
mod texts;

pub use scratch::Scratch;

pub type Target = fn(&[u8], &Scratch);

/// Each has a folder of this name in `fuzz/seeds`.
const TARGETS: [(&str, Target); 17] = [
    ("api", replies::api),
    ("catalog", files::catalog),
    ("inventory", files::inventory),
    ("journal", files::journal),
    ("kubeconfig", texts::kubeconfig),
    ("log", texts::log),
    ("material", texts::material),
    ("node", files::node),
    ("plugin", replies::plugin),
    ("profile", texts::profile),
    ("record", texts::record),
    ("ssh", replies::ssh),
    ("store", files::store),
    ("token", texts::token),
    ("value", texts::value),
    ("vault", replies::vault),
    ("yaml", texts::yaml),
];

pub fn target(name: &str) -> Target {
    let found = TARGETS.iter().find(|(own, _)| *own == name);
    found.expect("fuzz/seeds has a folder for each target").1
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use itertools::Itertools;

    use super::*;

    /// Each seed, and each input that once found a fault.
    #[test]
    fn the_seeds_and_past_finds_pass() {
        let folder = tempfile::tempdir().unwrap();
        let scratch = Scratch::new(folder.path());
        let list = |path: &Path| path.read_dir().unwrap().map(|entry| entry.unwrap());
        let seeds = Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds"));
        let folders = list(seeds).map(|entry| entry.file_name()).sorted();
        assert_eq!(folders.collect_vec(), TARGETS.map(|(name, _)| name));
        for (name, run) in TARGETS {
            for seed in list(&seeds.join(name)) {
                println!("{}", seed.path().display());
                run(&std::fs::read(seed.path()).unwrap(), &scratch);
            }
        }
    }
}
