#![no_main]

use std::env::var;
use std::sync::LazyLock;

use kpki::fuzzing::{Scratch, Target, target};

static CHOSEN: LazyLock<(Target, Scratch)> = LazyLock::new(|| {
    let setting = |name| var(name).expect("fuzz/run sets it");
    let scratch = Scratch::new(setting("KPKI_FUZZ_FOLDER").as_ref());
    (target(&setting("KPKI_FUZZ_TARGET")), scratch)
});

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| CHOSEN.0(bytes, &CHOSEN.1));
